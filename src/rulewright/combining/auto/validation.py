"""The inner folds on which every choice of method="auto" is made."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulewright.combining.auto.stack import Units
from rulewright.combining.table import PredictionTable
from rulewright.compiled import Floats
from rulewright.data.folds import Fold
from rulewright.evaluation.metrics import Outcomes
from rulewright.evaluation.verdict import significance


class Record(NamedTuple):
    """How something did on the test rows of all folds, one fold after another."""

    losses: Floats  # As `Stack.losses` counts them.
    answers: Floats


class Validation:
    def __init__(self, table: PredictionTable, folds: Sequence[Fold], units: Units) -> None:
        self.table, self.stack = table, units.stack(table)
        self.splits = [(self.stack.take(train), self.stack.take(test)) for train, test in folds]
        self.rows = np.concatenate([test for _, test in folds])
        self.clusters = table.clusters()[self.rows]
        self.tested = self.stack.take(self.rows)

    def of_totals(self, by_fold: Sequence[Floats]) -> Record:
        totals = np.concatenate(by_fold)
        return Record(self.tested.losses(totals), self.tested.answers(totals))

    def of_blends(self, by_fold: Sequence[Floats]) -> Record:
        return self.of_totals([test.blended(blend) for blend, (_, test) in zip(by_fold, self.splits, strict=True)])

    def of_answers(self, answers: Floats) -> Record:
        """From an answer for every row of the table."""
        answers, tested = answers[self.rows], self.tested
        losses = tested.class_losses(answers) if tested.n_outputs > 1 else tested.losses(tested.units.measured(answers))
        return Record(losses, answers)

    def lead(self, ours: Record, theirs: Record) -> float:
        """In standard errors."""
        return significance(theirs.losses - ours.losses, self.clusters)

    def loss(self, record: Record) -> float:
        """By the user's metric, in the user's units."""
        tested = self.table.take(self.rows)
        return tested.scorer.loss(Outcomes.of(tested.target, record.answers, tested.truth.weights))
