"""How well a plan does on rows that it did not learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import thread_time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import CancelFlag, Floats, read_only
from rulewright.data.dataset import Dataset
from rulewright.data.folds import Fold
from rulewright.learning.plan import Plan
from rulewright.model.inference import class_scores, winners


class Trial(NamedTuple):
    """One fold's test rows. Classes are indices."""

    truth: NDArray[Any]
    predicted: NDArray[Any]
    trivial: float  # The training rows' largest class, or their mean.
    rules: int
    conditions: int
    seconds: float  # Processor time of the fit.


def run_trial(plan: Plan, dataset: Dataset, fold: Fold, cancel: CancelFlag) -> Trial:
    training, test = dataset.take(fold[0]), fold[1]
    start = thread_time()
    model = plan.learn(training, cancel)
    seconds = thread_time() - start
    names = list(dataset.schema.by_name())
    used = np.array([names.index(name) for name in model.used_columns], np.intp)
    scores = class_scores(model.packed, read_only(dataset.values[np.ix_(test, used)]))
    predicted: NDArray[Any]
    if dataset.schema.classes:
        predicted, trivial = winners(scores), float(np.bincount(training.target).argmax())
    else:
        predicted, trivial = scores[:, 0], float(training.target.mean())
    return Trial(dataset.target[test], predicted, trivial, model.n_rules, model.n_conditions, seconds)


@dataclass(frozen=True)
class HeldOut:
    """The trials of all folds. Each test row counts once, whatever its weight in training."""

    trials: Sequence[Trial]
    classify: bool

    def trivial(self) -> "HeldOut":
        """The same rows, answered without looking at them."""
        guesses = [trial._replace(predicted=np.full(len(trial.truth), trial.trivial)) for trial in self.trials]
        return HeldOut(guesses, self.classify)

    def fold_losses(self) -> Floats:
        """Each fold's error rate, or mean squared error."""
        return np.array([self._losses(trial.truth, trial.predicted).mean() for trial in self.trials])

    def measures(self) -> dict[str, float]:
        truth = np.concatenate([trial.truth for trial in self.trials])
        losses = self._losses(truth, np.concatenate([trial.predicted for trial in self.trials]))
        if not self.classify:
            return {"rmse": float(np.sqrt(losses.mean())), "mae": float(np.sqrt(losses).mean())}
        counts = np.bincount(truth)
        misses = np.bincount(truth, losses)[counts > 0] / counts[counts > 0]
        return {"accuracy": float(1 - losses.mean()), "balanced_accuracy": float(1 - misses.mean())}

    def _losses(self, truth: NDArray[Any], predicted: NDArray[Any]) -> Floats:
        return (truth != predicted).astype(np.float64) if self.classify else (truth - predicted) ** 2
