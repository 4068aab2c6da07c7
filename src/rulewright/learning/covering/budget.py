"""Spends a budget of conditions where it buys the most training accuracy, whatever the class."""

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import CancelFlag, Floats, read_only
from rulewright.learning.covering.conditions import SelectorTable, pack
from rulewright.learning.covering.preparation import Prepared, row_bits
from rulewright.learning.covering.votes import Labels, Premises, fire, firing_votes
from rulewright.learning.covering.workspace import Rules
from rulewright.model.packed import SUM_VOTE

# Larger tables are sampled.
_MOST_ROWS = 4000


def _prefixes(rules: Rules) -> Rules:
    """Every distinct beginning of a rule, in the rules' order and longest first."""
    found: dict[tuple[int, ...], tuple[int, int]] = {}
    for index, rule in enumerate(rules):
        for length in range(rule["length"], 0, -1):
            found.setdefault((rule["target"], *sorted(rule["selectors"][:length])), (index, length))
    indices, lengths = zip(*found.values(), strict=True)
    prefixes = rules[list(indices)]
    prefixes["length"] = lengths
    return prefixes


class _Choice:
    """A growing choice among rules, with the training accuracy that each other rule would add."""

    def __init__(
        self, selectors: SelectorTable, rules: Rules, columns: Floats, labels: Labels, inference: int, product: bool
    ) -> None:
        conditions, self.classes = pack(selectors, rules, product), rules["target"]
        every_row = row_bits(np.ones((1, len(labels.target)), np.bool_))
        firings = fire(Premises(conditions, rules, every_row, False), columns, labels)
        votes = firing_votes(firings, firings.prefix_certainties[conditions.rule_start[1:] - 1], inference)
        voting = np.flatnonzero(votes)
        self.rule = np.repeat(np.arange(len(rules)), np.diff(firings.rule_start))[voting]
        self.row, self.vote = firings.rows[voting].astype(np.intp), votes[voting]
        self.costs, self.labels = np.diff(conditions.rule_start), labels
        self.combine = np.add if inference == SUM_VOTE else np.maximum
        self.scores = np.zeros((len(labels.target), len(labels.priors)))

    def gains(self) -> Floats:
        target, weights, _ = self.labels
        rules, outputs = len(self.classes), self.scores.shape[1]
        highest = self.scores.max(axis=1)
        right = (highest > 0) & (self.scores.argmax(axis=1) == target)
        row, output = self.row, self.classes[self.rule]
        takes_over = self.combine(self.scores[row, output], self.vote) > highest[row]
        change = takes_over * weights[row] * (1.0 * (output == target[row]) - right[row])
        # Rows that no rule claims go to the largest class among them.
        loose = weights * (highest == 0)
        unclaimed = np.bincount(target, loose, outputs)
        claimed = np.bincount(self.rule * outputs + target[row], loose[row], rules * outputs).reshape(rules, outputs)
        return np.bincount(self.rule, change, rules) + (unclaimed - claimed).max(axis=1) - unclaimed.max()

    def add(self, rule: int) -> None:
        entries = self.rule == rule
        cells = self.row[entries], self.classes[rule]
        self.scores[cells] = self.combine(self.scores[cells], self.vote[entries])


def _choose(choice: _Choice, limit: int, thrift: float, cancel: CancelFlag) -> tuple[float, NDArray[np.bool_]]:
    """Greedily by gain / cost ** thrift. Returns the gain in all, and the rules chosen."""
    choice.scores[:] = 0
    total, chosen = 0.0, np.zeros(len(choice.costs), np.bool_)
    while True:
        gains = choice.gains() * (~chosen & (choice.costs <= limit))
        best = int(np.argmax(gains / choice.costs**thrift))
        if gains[best] <= 1e-9 or cancel[0]:
            return total, chosen
        choice.add(best)
        total, limit, chosen[best] = total + gains[best], limit - choice.costs[best], True


def within_budget(
    prepared: Prepared, rules: Rules, inference: int, product: bool, limit: int, cancel: CancelFlag
) -> Rules:
    """The best of the rules and their beginnings, with at most `limit` conditions in all."""
    selectors, columns, labels = prepared.selectors, prepared.columns, prepared.labels
    rows = np.sort(np.random.default_rng(0).permutation(len(labels.target))[:_MOST_ROWS])
    sample = Labels(read_only(labels.target[rows]), labels.weights[rows], labels.priors)
    prefixes = _prefixes(rules)
    choice = _Choice(selectors, prefixes, read_only(columns[:, rows]), sample, inference, product)
    # Short rules are the better buy under a tight limit, but their errors cannot be taken back under a loose one.
    _, chosen = max(
        (_choose(choice, limit, thrift, cancel) for thrift in (1.0, 0.4, 0.0)), key=lambda outcome: outcome[0]
    )
    return prefixes[chosen]
