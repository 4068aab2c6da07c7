"""The search for one rule: top-down, bottom-up or both ways, with a beam of any width."""

import math

import numpy as np

from rulewright.compiled import Floats, Ints, helper, hot_helper, inlined
from rulewright.learning.covering.coverage import focus_on, measure, weigh_rows
from rulewright.learning.covering.formulas import (
    PARENT_N,
    PARENT_P,
    SCORE,
    TINY,
    TOTAL_N,
    TOTAL_P,
    N,
    P,
    log2,
    run_program,
)
from rulewright.learning.covering.histogram import is_estimated, tally
from rulewright.learning.covering.options import LONGEST_RULE
from rulewright.learning.covering.refinements import (
    list_inclusions,
    list_removals,
    measure_removals,
    narrows,
    put_candidate,
)
from rulewright.learning.covering.workspace import (
    GROWING,
    LOOKAHEAD,
    NONE,
    POSITIVES,
    TOLERANCE,
    WORK,
    Bits,
    Candidates,
    Rule,
    Rules,
    Search,
    Settings,
    Steps,
    Table,
    Terms,
    Workspace,
    add_selector,
    copy_rule,
    remove_selectors,
)

# A seed's own rule has at most this many selectors, so that wide tables cost no more than narrow ones.
SEED_LENGTH = 6
_LN_2 = math.log(2.0)


@helper
def _beats(score: float, p: float, other_score: float, other_p: float) -> bool:
    """Between equal scores, the rule with more positives wins."""
    return score > other_score + TOLERANCE or (score >= other_score - TOLERANCE and p > other_p + TOLERANCE)


@helper
def is_eligible(settings: Settings, variables: Floats, least_p: float, rule: Rule) -> bool:
    """Pre-pruning: whether a rule is large, pure and significant enough to be chosen."""
    p, n = rule.p, rule.n
    if rule.length == 0 or p < least_p - 1e-6 or p < settings.min_purity * (p + n) - TOLERANCE:
        return False
    if settings.min_likelihood_ratio == 0:
        return True
    share = variables[TOTAL_P] / (variables[TOTAL_P] + variables[TOTAL_N])
    bits = p * log2(p / ((p + n) * share) + TINY) + n * log2(n / ((p + n) * (1 - share) + TINY) + TINY)
    return p > (p + n) * share and 2 * _LN_2 * bits >= settings.min_likelihood_ratio


@helper
def _place_in_beam(beam: Steps, size: int, rank: float, p: float, n: float) -> int:
    """Where a candidate belongs. One that covers the same weights as a better one is taken for its duplicate."""
    for place in range(size):
        if _beats(rank, p, beam[place].rank, beam[place].p):
            return place
        if abs(beam[place].p - p) + abs(beam[place].n - n) <= 1e-6 * (p + n):
            return len(beam)
    return size


@helper
def _removal_floor(parent: Rule, least_p: float) -> float:
    """A removal need only tie, and a rule that is too small to be chosen must widen whatever it scores."""
    return -np.inf if parent.p < least_p else parent.floor - TOLERANCE


@hot_helper
def _admit(
    terms: Terms,
    settings: Settings,
    candidates: Candidates,
    removals: int,
    count: int,
    parents: Rules,
    member: int,
    least_p: float,
    beam: Steps,
    size: int,
) -> int:
    """Merge the scored refinements of one parent into the beam, which is kept best first. Returns its new size."""
    parent = parents[member]
    halfway = settings.include == 2 and not parent.halfway
    # Where steps can be undone, or scores are gains, an added selector must do better than tie.
    tie = TOLERANCE if settings.remove or settings.relative else -TOLERANCE
    inclusion_floor = -np.inf if halfway or settings.inverted else parent.floor + tie
    removal_floor = _removal_floor(parent, least_p)
    earned = parent.rank if settings.relative else 0.0
    scores, last_place = candidates.measures[SCORE], beam[size - 1].rank - TOLERANCE if size == len(beam) else -np.inf
    for index in range(count):
        rank, is_removal = earned + scores[np.uint64(index)], index < removals
        # Most candidates fail this one test, which the processor therefore predicts. A score may be NaN.
        if not rank >= max(removal_floor if is_removal else inclusion_floor, last_place):
            continue
        p, n, move = candidates.measures[P, index], candidates.measures[N, index], candidates.moves[index]
        if size == len(beam) and not _beats(rank, p, beam[size - 1].rank, beam[size - 1].p):
            continue
        place = _place_in_beam(beam, size, rank, p, n)
        if place < len(beam) and (is_removal or narrows(terms, parent, move)):
            size = min(size + 1, len(beam))
            for later in range(size - 1, place, -1):
                beam[later] = beam[later - 1]
            step = beam[place]
            step.p, step.n, step.rank, step.move, step.parent, step.is_removal = p, n, rank, move, member, is_removal
            last_place = beam[size - 1].rank - TOLERANCE if size == len(beam) else -np.inf
    return size


@helper
def _take_steps(include: int, parents: Rules, beam: Steps, children: Rules) -> None:
    for member in range(len(beam)):
        step, child = beam[member], children[member]
        parent = parents[step.parent]
        copy_rule(parent, child)
        if step.is_removal:
            remove_selectors(child, step.move)
        else:
            add_selector(child, step.move)
        child.p, child.n, child.rank, child.value = step.p, step.n, step.rank, step.rank
        child.halfway = include == 2 and not (parent.halfway or step.is_removal)
        child.floor = parent.floor if child.halfway else step.rank


@helper
def _take_seed_selectors(
    term_column: Ints, bin_group: Ints, scores: Floats, selectors: Bits, count: int, rule: Rule, longest: int
) -> None:
    """Add the best-scoring selectors to the rule, one to a column."""
    terms = len(term_column)
    while rule.length < longest:
        best, highest = NONE, -np.inf
        for index in range(count):
            if scores[index] > highest + TOLERANCE:
                best, highest = index, scores[index]
        if best == NONE:
            return
        chosen = selectors[best]
        add_selector(rule, chosen)
        for index in range(count):
            other = selectors[index]
            if other < terms and chosen < terms:
                if term_column[other] == term_column[chosen]:
                    scores[index] = -np.inf
            elif min(other, chosen) >= terms and bin_group[(other - terms) >> 1] == bin_group[(chosen - terms) >> 1]:
                scores[index] = -np.inf


@inlined
def _score(program: Floats, candidates: Candidates, count: int) -> None:
    run_program(program, candidates.measures, candidates.variables, candidates.results, count)


@inlined
def _score_rule(program: Floats, candidates: Candidates, p: float, n: float, length: int) -> float:
    put_candidate(candidates.measures, candidates.moves, 0, p, n, length, 0)
    run_program(program, candidates.measures, candidates.variables, candidates.results, 1)
    return candidates.measures[SCORE, 0]


@inlined
def _may_grow(settings: Settings, candidates: Candidates, rule: Rule, best: Rule, found: bool) -> bool:
    if settings.include == 0 or rule.length >= settings.max_length or rule.n <= TOLERANCE:
        return False
    if rule.length > 0 and rule.p >= settings.enough_purity * (rule.p + rule.n):
        return False
    if not found:
        return True
    # No specialisation can do better than keep every positive and no negative.
    bound = _score_rule(settings.program, candidates, rule.p, 0.0, rule.length + 1) + settings.relative * rule.value
    return _beats(bound, rule.p, best.value, best.p)


@helper
def _update_best(settings: Settings, variables: Floats, least_p: float, beam: Rules, best: Rule, found: bool) -> bool:
    """Let an eligible member of the beam take the place of `best`. Returns whether there is a best rule by now."""
    for member in range(len(beam)):
        rule = beam[member]
        shorter = rule.length < best.length and not _beats(best.value, best.p, rule.value, rule.p)
        better = not found or shorter or _beats(rule.value, rule.p, best.value, best.p)
        if better and is_eligible(settings, variables, least_p, rule):
            found = True
            copy_rule(rule, best)
    if settings.remove and found:
        # The rest of the beam would otherwise spend its steps finding its way back to the best rule.
        for member in range(len(beam)):
            beam[member].floor = max(beam[member].floor, best.value)
    return found


@inlined
def _open_search(
    table: Table, settings: Settings, workspace: Workspace, candidates: Candidates, rule: Rule, within: Bits
) -> None:
    """Measure and score the rule that the search starts from. It comes with the counts of the empty rule."""
    if table.terms and (settings.remove or rule.length):
        focus_on(within, table.classes.rows[rule.target], workspace.dense)
    if rule.length:
        rule.p, rule.n = measure(table, workspace, rule, within)
    rule.value = 0.0 if settings.relative else _score_rule(settings.program, candidates, rule.p, rule.n, rule.length)
    rule.rank, rule.floor, rule.halfway = rule.value, rule.value, False


@helper
def find_rule(
    table: Table,
    terms: Terms,
    settings: Settings,
    workspace: Workspace,
    search: Search,
    least_p: float,
    seed: int,
    best: Rule,
    spare: Rule,
) -> bool:
    """Refine `best` in place, on the GROWING rows. False if no rule is eligible.

    Step 0 only opens the search. It is in the loop because a seed's own rule is built from scored inclusions too, and
    a second call of those steps would be compiled a second time.
    """
    histogram, cuts, candidates, beams, steps, cancel = search
    within, variables, counts = workspace.sets[GROWING], candidates.variables, histogram.counts
    best.p, best.n = weigh_rows(table.classes, within, best.target)
    variables[TOTAL_P], variables[TOTAL_N], best.halfway = best.p, best.n, False
    beams[0, 0] = best
    found, size, from_seed = False, 1, settings.remove > 0 and seed != NONE
    for step in range(1 + 2 * LONGEST_RULE):
        parents, size, estimated, count = beams[step & 1][:size], 0, False, 0
        widened = settings.include == 2 and not parents[0].halfway
        children, beam = beams[1 - (step & 1)], steps[: settings.beam + (LOOKAHEAD if widened else 0)]
        for member in range(len(parents)):
            if cancel[0]:
                return False
            parent, removals = parents[member], 0
            variables[PARENT_P], variables[PARENT_N] = parent.p, parent.n
            grows = _may_grow(settings, candidates, parent, best, found) if step else from_seed
            if step and settings.remove and parent.length > 1 and not parent.halfway:
                removals = list_removals(table, workspace, candidates, parent, within, settings.remove)
            if removals and table.terms:
                _score(settings.program, candidates, removals)
                last_place = beam[size - 1].rank - TOLERANCE if size == len(beam) else -np.inf
                least = max(_removal_floor(parent, least_p), last_place) - settings.relative * parent.rank
                removals = measure_removals(table, workspace, candidates, parent, spare, within, removals, least)
            count = removals
            if grows:
                negatives = counts[tally(table, workspace, histogram, parent, within)]
                estimated |= is_estimated(histogram.sampled, parent)
                count = list_inclusions(
                    table, settings, counts[POSITIVES], negatives, cuts, candidates, parent, least_p, seed, count
                )
            if count:
                _score(settings.step_program, candidates, count)
            if step:
                size = _admit(terms, settings, candidates, removals, count, parents, member, least_p, beam, size)
                workspace.counters[WORK] += 150 + count * (2 + len(settings.step_program) // 2)
        if step == 0:
            scores, longest = candidates.measures[SCORE], min(SEED_LENGTH, settings.max_length)
            _take_seed_selectors(terms.column, table.bins.group, scores, candidates.moves, count, best, longest)
            _open_search(table, settings, workspace, candidates, best, within)
            children[0] = best
            found, size = is_eligible(settings, variables, least_p, best), 1
            continue
        if size == 0:
            break
        _take_steps(settings.include, parents, beam[:size], children)
        for member in range(size if estimated or settings.inverted else 0):
            child = children[member]
            if estimated:  # Only the choice of a step may rest on a sample.
                child.p, child.n = measure(table, workspace, child, within)
            else:  # The beam is ranked by the step, but a rule is chosen by its own score.
                child.value = _score_rule(settings.program, candidates, child.p, child.n, child.length)
        found = _update_best(settings, variables, least_p, children[:size], best, found)
    return found
