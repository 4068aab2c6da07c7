"""A combiner's loss on held-out rows, beside the simple ways to use the same models."""

from collections.abc import Iterator

import numpy as np

from rulewright.combining.auto.fit import fit_auto
from rulewright.combining.fit import fit_combiner
from rulewright.combining.table import PredictionTable, without_empty
from rulewright.compiled import Floats
from rulewright.data.folds import FoldedTable, make_folds
from rulewright.errors import InputError
from rulewright.evaluation.cross_validation import HeldOut, Trial
from rulewright.evaluation.metrics import Outcomes, likelihood_losses
from rulewright.model.combiner_inference import fill_gaps

CONTENDERS = ("these rules", "fixed blend", "mean of all models", "best single model")
_FOLDS = 5


def assess(table: PredictionTable, method: str, seed: int) -> dict[str, HeldOut]:
    """Each fold repeats the whole fit, and the choice of the best model, on its training rows alone."""
    folds, trials = [], []
    for train, test in make_folds(table.truth, _FOLDS, seed):
        answers = np.array(list(_fold_answers(table.take(train), table.take(test), method, seed)))
        answered = ~np.isnan(answers).any(axis=(0, 2))
        if answered.any():
            truth = table.truth.take(test[answered])
            folds.append((train, test[answered]))
            trials.append([Trial(Outcomes.of(truth.target, each[answered], truth.weights), 0.0) for each in answers])
    if not folds:
        raise InputError("No held-out row has a prediction from the models that the training rows chose.")
    folded = FoldedTable(table.schema.target, table.truth, folds)
    return {name: HeldOut(folded, own) for name, *own in zip(CONTENDERS, *trials, strict=True)}


def _fold_answers(train: PredictionTable, test: PredictionTable, method: str, seed: int) -> Iterator[Floats]:
    seen = without_empty(train)
    model = fit_combiner(seen, method, seed).model
    is_fixed_blend = method == "auto" and not model.n_conditions
    for each in (model, model if is_fixed_blend else fit_auto(seen, seed, gates=False).model):
        yield each.trace(test.predictions.compress([name in each.positions for name in test.names], axis=2)).answers
    filled = fill_gaps(test.predictions)
    yield filled.mean(axis=2)
    yield filled[:, :, likelihood_losses(fill_gaps(train.predictions), train.target).mean(axis=0).argmin()]
