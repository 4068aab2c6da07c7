"""The search for one rule: top-down, bottom-up or both ways, with a beam of any width."""

import numpy as np

from rulewright.compiled import Floats, helper
from rulewright.learning.covering.coverage import measure, weigh_rows
from rulewright.learning.covering.inclusions import list_inclusions, narrows
from rulewright.learning.covering.recipe import LONGEST_RULE
from rulewright.learning.covering.removals import list_removals, measure_removals
from rulewright.learning.covering.scoring import TINY, log2, put_candidate, score_candidates
from rulewright.learning.covering.state import (
    LEAST_P,
    NONE,
    PARENT_N,
    PARENT_P,
    SCORE,
    TOLERANCE,
    TOTAL_N,
    TOTAL_P,
    WORK,
    Bits,
    Candidates,
    Gathered,
    N,
    P,
    Rule,
    Rules,
    Selectors,
    Settings,
    Table,
    apply_move,
    copy_rule,
)
from rulewright.learning.covering.tally import tally

# A seed's own rule has at most this many selectors, so that wide tables cost no more than narrow ones.
SEED_LENGTH = 6
# When a step adds two selectors, the beam is this much wider after the first.
LOOKAHEAD = 2


@helper
def _beats(score: float, p: float, other_score: float, other_p: float) -> bool:
    """Between equal scores, the rule with more positives wins."""
    return score > other_score + TOLERANCE or (score >= other_score - TOLERANCE and p > other_p + TOLERANCE)


@helper
def is_eligible(settings: Settings, variables: Floats, rule: Rule) -> bool:
    """Pre-pruning: whether a rule is large, pure and significant enough to be chosen."""
    p, n = rule.p, rule.n
    if rule.length == 0 or p < variables[LEAST_P] - 1e-6 or p < settings.min_purity * (p + n) - TOLERANCE:
        return False
    if settings.min_likelihood_ratio == 0:
        return True
    share = variables[TOTAL_P] / (variables[TOTAL_P] + variables[TOTAL_N])
    bits = p * log2(p / ((p + n) * share) + TINY) + n * log2(n / ((p + n) * (1 - share) + TINY) + TINY)
    return p > (p + n) * share and 2 * np.log(2.0) * bits >= settings.min_likelihood_ratio


@helper
def _place_in_beam(beam: Rules, size: int, rank: float, p: float, n: float) -> int:
    """Where a candidate belongs. One that covers the same weights as a better one is taken for its duplicate."""
    for place in range(size):
        if _beats(rank, p, beam[place].rank, beam[place].p):
            return place
        if abs(beam[place].p - p) + abs(beam[place].n - n) <= 1e-6 * (p + n):
            return len(beam)
    return size


@helper
def _removal_floor(candidates: Candidates, parent: Rule) -> float:
    """A removal need only tie, and a rule that is too small to be chosen must widen at any price."""
    return -np.inf if parent.p < candidates.variables[LEAST_P] else parent.floor - TOLERANCE


@helper
def _admit(
    selectors: Selectors, settings: Settings, candidates: Candidates, count: int, parent: Rule, beam: Rules, size: int
) -> int:
    """Merge the scored refinements of `parent` into the beam, which is kept best first. Returns its new size."""
    halfway = settings.include == 2 and not parent.halfway
    # Where steps can be undone, or scores are gains, an added selector must do better than tie.
    tie = TOLERANCE if settings.remove or settings.relative else -TOLERANCE
    inclusion_floor = -np.inf if halfway or settings.inverted else parent.floor + tie
    removal_floor = _removal_floor(candidates, parent)
    earned = parent.rank if settings.relative else 0.0
    for index in range(count):
        rank, move = earned + candidates.measures[SCORE, index], candidates.moves[index]
        if not rank >= (removal_floor if move < 0 else inclusion_floor):
            continue
        p, n = candidates.measures[P, index], candidates.measures[N, index]
        if size == len(beam) and not _beats(rank, p, beam[size - 1].rank, beam[size - 1].p):
            continue
        place = _place_in_beam(beam, size, rank, p, n)
        if place < len(beam) and (move < 0 or narrows(selectors, parent, move)):
            size = min(size + 1, len(beam))
            for later in range(size - 1, place, -1):
                beam[later] = beam[later - 1]
            beam[place] = parent
            child = beam[place]
            apply_move(child, move)
            child.p, child.n, child.rank, child.value = p, n, rank, rank
            child.halfway = halfway and move >= 0
            child.floor = parent.floor if child.halfway else rank
    return size


@helper
def _take_seed_selectors(selectors: Selectors, candidates: Candidates, count: int, rule: Rule, longest: int) -> None:
    """Add the best-scoring candidates to the rule, one to a column."""
    scores, terms = candidates.measures[SCORE], len(selectors.term_column)
    while rule.length < longest:
        best, highest = NONE, -np.inf
        for index in range(count):
            if scores[index] > highest + TOLERANCE:
                best, highest = index, scores[index]
        if best == NONE:
            return
        chosen = candidates.moves[best]
        apply_move(rule, chosen)
        for index in range(count):
            other = candidates.moves[index]
            if other < terms and chosen < terms:
                if selectors.term_column[other] == selectors.term_column[chosen]:
                    scores[index] = -np.inf
            elif min(other, chosen) >= terms and (
                selectors.slot_group[(other - terms) >> 1] == selectors.slot_group[(chosen - terms) >> 1]
            ):
                scores[index] = -np.inf


@helper
def _score_rule(settings: Settings, candidates: Candidates, p: float, n: float, length: int) -> float:
    put_candidate(candidates, 0, p, n, length, 0)
    score_candidates(settings.program, candidates, 1)
    return candidates.measures[SCORE, 0]


@helper
def _may_grow(settings: Settings, candidates: Candidates, rule: Rule, best: Rule, found: bool) -> bool:
    if settings.include == 0 or rule.length >= settings.max_length or rule.n <= TOLERANCE:
        return False
    if rule.length > 0 and rule.p >= settings.enough_purity * (rule.p + rule.n):
        return False
    if not found:
        return True
    # No specialisation can do better than keep every positive and no negative.
    bound = _score_rule(settings, candidates, rule.p, 0.0, rule.length + 1) + settings.relative * rule.value
    return _beats(bound, rule.p, best.value, best.p)


@helper
def _update_best(settings: Settings, candidates: Candidates, beam: Rules, best: Rule, found: bool) -> bool:
    """Let an eligible member of the beam take the place of `best`. Returns whether there is a best rule by now."""
    for member in range(len(beam)):
        rule = beam[member]
        if settings.inverted:
            rule.value = _score_rule(settings, candidates, rule.p, rule.n, rule.length)
        shorter = rule.length < best.length and not _beats(best.value, best.p, rule.value, rule.p)
        better = not found or shorter or _beats(rule.value, rule.p, best.value, best.p)
        if better and is_eligible(settings, candidates.variables, rule):
            found = True
            copy_rule(rule, best)
    # With removals, the rest of the beam would otherwise spend its steps finding its way back to the best rule.
    for member in range(len(beam) if settings.remove and found else 0):
        beam[member].floor = max(beam[member].floor, best.value)
    return found


@helper
def search(
    table: Table, settings: Settings, room: Gathered, candidates: Candidates, within: Bits, seed: int, best: Rule
) -> bool:
    """Refine `best` in place, on the rows `within`. False if no rule is eligible."""
    variables, beams = candidates.variables, candidates.beams
    best.p, best.n = weigh_rows(table, within, best.target)
    variables[TOTAL_P] = variables[PARENT_P] = best.p
    variables[TOTAL_N] = variables[PARENT_N] = best.n
    if settings.remove and seed != NONE:
        tally(table, room, best, within)
        count = list_inclusions(table, settings, room, candidates, best, seed, 0)
        score_candidates(settings.step_program, candidates, count)
        _take_seed_selectors(table.selectors, candidates, count, best, min(SEED_LENGTH, settings.max_length))
    best.p, best.n = measure(table, room, best, within)
    best.value = 0.0 if settings.relative else _score_rule(settings, candidates, best.p, best.n, best.length)
    best.rank, best.floor, best.halfway = best.value, best.value, 0
    beams[0, 0] = best
    found, size = is_eligible(settings, variables, best), 1
    for step in range(2 * LONGEST_RULE):
        parents, size = beams[step & 1][:size], 0
        widened = settings.include == 2 and not parents[0].halfway
        children = beams[1 - (step & 1)][: settings.beam + LOOKAHEAD * widened]
        for member in range(len(parents)):
            if candidates.cancel[0]:
                return False
            parent, count = parents[member], 0
            variables[PARENT_P], variables[PARENT_N] = parent.p, parent.n
            grows = _may_grow(settings, candidates, parent, best, found)
            if settings.remove and parent.length > 1 and not parent.halfway:
                count = list_removals(table, room, candidates, parent, within, settings.remove)
            if count and table.terms:
                score_candidates(settings.program, candidates, count)
                last_place = children[size - 1].rank - TOLERANCE if size == len(children) else -np.inf
                least = max(_removal_floor(candidates, parent), last_place) - settings.relative * parent.rank
                count = measure_removals(table, room, candidates, parent, within, count, least)
            if grows:
                tally(table, room, parent, within)
                count = list_inclusions(table, settings, room, candidates, parent, seed, count)
            score_candidates(settings.step_program, candidates, count)
            size = _admit(table.selectors, settings, candidates, count, parent, children, size)
            room.counters[WORK] += 150 + count * (2 + len(settings.step_program) // 4)
        if size == 0:
            break
        found = _update_best(settings, candidates, children[:size], best, found)
    return found
