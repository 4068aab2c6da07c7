"""The inner folds on which every choice of method="auto" is made."""

from collections.abc import Sequence

import numpy as np

from rulewright.combining.auto.stack import Units
from rulewright.combining.table import PredictionTable
from rulewright.compiled import Floats
from rulewright.data.folds import Fold
from rulewright.evaluation.metrics import likelihood_losses


class Validation:
    """Losses are given for the test rows of all folds, one fold after another."""

    def __init__(self, table: PredictionTable, folds: Sequence[Fold], units: Units) -> None:
        self.table, stack = table, units.stack(table)
        self.splits = [(stack.take(train), stack.take(test)) for train, test in folds]
        self.clusters = table.truth.clusters()[np.concatenate([test for _, test in folds])]

    def losses(self, blends: Sequence[Floats]) -> Floats:
        """(blends, rows), given each fold's (blends, coefficients)."""
        return np.hstack(
            [
                [test.losses(test.totals(blend)) for blend in fold]
                for fold, (_, test) in zip(blends, self.splits, strict=True)
            ]
        )

    def losses_of_mean(self) -> Floats:
        """Of the mean of the predictions themselves, not of their logs."""
        means = [(test.inputs if test.n_outputs == 1 else test.predictions).mean(axis=2) for _, test in self.splits]
        return likelihood_losses(np.concatenate(means), np.concatenate([test.target for _, test in self.splits]))
