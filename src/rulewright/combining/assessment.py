"""A combiner's loss on held-out rows, beside the simple ways to use the same models."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulewright.combining.auto.fit import fit_auto
from rulewright.combining.fit import fit_combiner
from rulewright.combining.losses import row_losses, standard_error
from rulewright.combining.table import PredictionTable, without_empty
from rulewright.compiled import Floats
from rulewright.errors import InputError
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_inference import fill_gaps

CONTENDERS = ("these rules", "fixed blend", "mean of all models", "best single model")
_FOLDS = 5


class HeldOutLoss(NamedTuple):
    name: str
    loss: float
    standard_error: float
    # Of the difference from the combiner's loss. Both are measured on the same rows, so it is far smaller.
    paired_error: float


class Assessment(NamedTuple):
    losses: list[HeldOutLoss]  # The combiner's comes first.
    n_folds: int
    n_rows: int


def assess(table: PredictionTable, method: str, seed: int) -> Assessment:
    """Each fold repeats the whole fit, and the choice of the best model, on its training rows alone."""
    folds = table.folds(_FOLDS, seed)
    losses = np.hstack([list(_fold_losses(table.take(train), table.take(test), method, seed)) for train, test in folds])
    answered = ~np.isnan(losses).any(axis=0)
    if not answered.any():
        raise InputError("No held-out row has a prediction from the models that the training rows chose.")
    losses, clusters = losses[:, answered], table.clusters()[np.concatenate([test for _, test in folds])][answered]
    lines = [
        HeldOutLoss(
            name, float(each.mean()), standard_error(each, clusters), standard_error(each - losses[0], clusters)
        )
        for name, each in zip(CONTENDERS, losses, strict=True)
    ]
    return Assessment(lines, len(folds), len(clusters))


def _fold_losses(train: PredictionTable, test: PredictionTable, method: str, seed: int) -> Iterator[Floats]:
    seen = without_empty(train)
    model = fit_combiner(seen, method, seed).model
    is_fixed_blend = method == "auto" and not model.n_conditions
    for each in (model, model if is_fixed_blend else fit_auto(seen, seed, gates=False).model):
        yield _model_losses(each, test)
    filled = fill_gaps(test.predictions)
    yield row_losses(filled.mean(axis=2), test.target)
    best = row_losses(fill_gaps(train.predictions), train.target).mean(axis=0).argmin()
    yield row_losses(filled[:, :, best], test.target)


def _model_losses(model: CombinerModel, test: PredictionTable) -> Floats:
    predictions = test.predictions.compress([name in model.positions for name in test.names], axis=2)
    return row_losses(model.trace(predictions).answers, test.target)
