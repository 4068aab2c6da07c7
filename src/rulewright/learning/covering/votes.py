"""What finished rules vote, measured with their rounded numbers, and which of them the model needs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, Ints, as_int, exact_kernel, helper
from rulewright.learning.covering.coverage import list_rows
from rulewright.learning.covering.workspace import POSITIVES, Bits, Rule, Rules
from rulewright.model.inference import MATCH_LEVEL, TIE_TOLERANCE, condition_fits
from rulewright.model.packed import FIRST_MATCH, SUM_VOTE, PackedConditions, PackedRules

# A certainty factor starts from this much weight, divided as the classes are.
PRIOR_WEIGHT = 2.0
# Memberships are taken past the last row to a multiple of this, since part of a vector is slower than a whole one.
_LANES = 16


class Labels(NamedTuple):
    target: Ints
    weights: Floats
    priors: Floats


class Premises(NamedTuple):
    conditions: PackedConditions
    rules: Rules
    term_support: Bits  # (terms + 1, words): the rows with any membership in each term; then every row.
    prefixes: bool  # Whether each beginning of a rule needs a certainty factor, or only the whole.


class Firings(NamedTuple):
    """Rule r fires on the rows from rule_start[r] up to rule_start[r + 1], each with a strength above 0."""

    rule_start: NDArray[np.int64]
    rows: NDArray[np.uint32]
    strengths: Floats
    prefix_certainties: Floats  # For each condition, of its rule up to there.


@helper
def _three_digits(share: float) -> float:
    return max(np.floor(1000 * share + 0.5), 1.0) / 1000


@helper
def _find_possible(term_support: Bits, rule: Rule, length: int, possible: Bits) -> None:
    """The rows that the terms among a rule's first selectors let through."""
    for word in range(len(possible)):
        possible[word] = -1
    for position in range(length):
        support = term_support[min(rule.selectors[position], len(term_support) - 1)]
        for word in range(len(possible)):
            possible[word] &= support[word]


@helper
def _close_up(rows: NDArray[np.uint32], strengths: Floats, count: int) -> None:
    """Leave out the rows with no strength."""
    kept = 0
    for at in range(count):
        row, strength = rows[at], strengths[at]
        rows[np.uint64(kept)], strengths[np.uint64(kept)] = row, strength
        kept += strength > 0


@exact_kernel
def _fire(
    premises: Premises, columns: Floats, labels: Labels, scratch: Floats, possible: Bits, firings: Firings, rule: int
) -> int:
    """Fill in the firings from this rule on while they have capacity, and return the first rule that is not done."""
    conditions, rules, cells, memberships = premises.conditions, premises.rules, scratch[0], scratch[1]
    while rule < len(rules) and firings.rule_start[rule] + len(cells) <= len(firings.rows):
        start, target = firings.rule_start[rule], rules[rule].target
        rows, strengths = firings.rows[start:], firings.strengths[start:]
        _find_possible(premises.term_support, rules[rule], 1 if premises.prefixes else rules[rule].length, possible)
        count = list_rows(possible, possible, as_int(POSITIVES), rows)
        for at in range(count):
            strengths[at] = 1.0
        for index in range(conditions.rule_start[rule], conditions.rule_start[rule + 1]):
            values, kept = columns[conditions.column[index]], 0
            for at in range(count):
                cells[at] = values[rows[at]]
            condition_fits(conditions, index, cells, count + -count % _LANES, memberships)
            for at in range(count):
                lower = memberships[at] if memberships[at] < strengths[at] else strengths[at]
                strengths[at] = strengths[at] * memberships[at] if conditions.product else lower
                kept += strengths[at] > 0
            if kept < count:
                _close_up(rows, strengths, count)
            count, own, total = kept, PRIOR_WEIGHT * labels.priors[target], PRIOR_WEIGHT
            if premises.prefixes or index == conditions.rule_start[rule + 1] - 1:
                for at in range(count):
                    amount = labels.weights[rows[at]] * strengths[at]
                    own, total = own + amount * (labels.target[rows[at]] == target), total + amount
            firings.prefix_certainties[index] = _three_digits(own / total)
        rule += 1
        firings.rule_start[rule] = start + count
    return rule


def fire(premises: Premises, columns: Floats, labels: Labels) -> Firings:
    """Like the inference kernel's `rule_fits`, but a condition sees only the rows that those before it let through."""
    padded, count = columns.shape[1] + _LANES, len(premises.rules)
    capacity, certainties, done = 12 * padded, np.empty(len(premises.conditions.column)), 0
    scratch, possible = np.zeros((2, padded)), np.empty(premises.term_support.shape[1], np.int64)
    firings = Firings(np.zeros(count + 1, np.int64), np.empty(capacity, np.uint32), np.empty(capacity), certainties)
    while (done := _fire(premises, columns, labels, scratch, possible, firings, done)) < count:
        capacity, used = 2 * capacity, firings.rule_start[done]
        rows, strengths = np.empty(capacity, np.uint32), np.empty(capacity)
        rows[:used], strengths[:used] = firings.rows[:used], firings.strengths[:used]
        firings = Firings(firings.rule_start, rows, strengths, certainties)
    return firings


@helper
def _to_shares(totals: Floats, priors: Floats) -> None:
    weight = PRIOR_WEIGHT
    for output in range(len(totals)):
        weight += totals[output]
    for output in range(len(totals)):
        totals[output] = _three_digits((totals[output] + PRIOR_WEIGHT * priors[output]) / weight)


@exact_kernel
def weigh(firings: Firings, learned: Rules, labels: Labels, claimed: NDArray[np.bool_], rules: PackedRules) -> None:
    """Fill in the weights and the base, which start at zero, as `claimed` does.

    In a list a rule has the class shares of the rows that it decides; otherwise, its certainty factor. The base is the
    class shares of the rows that no rule claims, or with stretching, of all.
    """
    for rule in range(len(learned)):
        rows = firings.rows[firings.rule_start[rule] : firings.rule_start[rule + 1]]
        if rules.inference == FIRST_MATCH:
            for at in range(len(rows)):
                if not claimed[rows[at]] and firings.strengths[firings.rule_start[rule] + at] >= MATCH_LEVEL:
                    claimed[rows[at]] = True
                    rules.weights[rule, labels.target[rows[at]]] += labels.weights[rows[at]]
            _to_shares(rules.weights[rule], labels.priors)
        else:
            for at in range(len(rows)):
                claimed[rows[at]] = True
            certainty = firings.prefix_certainties[rules.conditions.rule_start[rule + 1] - 1]
            rules.weights[rule, learned[rule].target] = certainty
    if len(rules.prefix_certainties) == 0:
        for row in range(len(claimed)):
            if not claimed[row]:
                rules.base[labels.target[row]] += labels.weights[row]
    _to_shares(rules.base, labels.priors)


@helper
def _is_right(before: Floats, after: Floats, summing: bool, default: int, target: int) -> bool:
    """Whether the votes of the rules before and after, together, name the target."""
    winner, highest = default, 0.0
    for output in range(len(before)):
        score = before[output] + after[output] if summing else max(before[output], after[output])
        if score > highest + TIE_TOLERANCE:
            winner, highest = output, score
    return winner == target


@exact_kernel
def _mark_needed(
    firings: Firings,
    classes: Ints,
    votes: Floats,
    replaced: Floats,
    labels: Labels,
    summing: bool,
    default: int,
    scores: Floats,
    needed: NDArray[np.bool_],
) -> None:
    """`replaced` takes the score that each firing's vote replaces. `scores` is (2, rows, outputs), and starts at 0."""
    before, after = scores[0], scores[1]
    for rule in range(len(classes)):
        for entry in range(firings.rule_start[rule], firings.rule_start[rule + 1]):
            old = replaced[entry] = before[firings.rows[entry], classes[rule]]
            before[firings.rows[entry], classes[rule]] = old + votes[entry] if summing else max(old, votes[entry])
    for rule in range(len(classes) - 1, -1, -1):
        loss, output = 0.0, classes[rule]
        for entry in range(firings.rule_start[rule], firings.rule_start[rule + 1]):
            row = firings.rows[entry]
            loss += labels.weights[row] * _is_right(before[row], after[row], summing, default, labels.target[row])
            before[row, output] = replaced[entry]
            loss -= labels.weights[row] * _is_right(before[row], after[row], summing, default, labels.target[row])
        needed[rule] = loss > TIE_TOLERANCE
        if needed[rule]:
            for entry in range(firings.rule_start[rule], firings.rule_start[rule + 1]):
                old = after[firings.rows[entry], output]
                after[firings.rows[entry], output] = old + votes[entry] if summing else max(old, votes[entry])


def firing_votes(firings: Firings, certainties: Floats, inference: int) -> Floats:
    """What each firing votes. A list is a maximum vote in which earlier rules vote more."""
    counts, strengths = np.diff(firings.rule_start), firings.strengths[: firings.rule_start[-1]]
    if inference == FIRST_MATCH:
        return np.repeat(np.arange(len(counts), 0.0, -1), counts) * (strengths >= MATCH_LEVEL)
    return np.repeat(certainties, counts) * strengths


def needed_rules(rules: PackedRules, firings: Firings, labels: Labels) -> NDArray[np.bool_]:
    """From the last rule to the first, drop each one without which the model is no worse on the training rows."""
    votes = firing_votes(firings, rules.weights.max(axis=1), rules.inference)
    replaced, needed = np.empty(len(votes)), np.empty(len(rules.weights), np.bool_)
    # With stretching the base seldom decides, so a row left to it is not counted as right.
    default = -1 if len(rules.prefix_certainties) else int(rules.base.argmax())
    classes, scores = rules.weights.argmax(axis=1).astype(np.int32), np.zeros((2, len(labels.target), len(rules.base)))
    _mark_needed(firings, classes, votes, replaced, labels, rules.inference == SUM_VOTE, default, scores, needed)
    return needed
