"""A user's function or scikit-learn scorer, as one of our metrics."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from rulewright.compiled import Floats
from rulewright.data.targets import timed_events
from rulewright.evaluation.metrics import Metric, Outcomes, metric_for
from rulewright.learning.training import Loss
from rulewright.model.schema import Schema


def metric_of(metric: Any, schema: Schema, loss: Loss = Loss()) -> Metric:  # noqa: B008
    """From a name, a scorer, or a function of the truth and the predictions.

    A function is given probabilities if its second parameter is named for them, as `y_proba` and `y_score` are.
    """
    return _Function(metric, schema).metric() if callable(metric) else metric_for(str(metric), schema, loss)


def name_of_function(function: Any) -> str:
    """A scorer goes by the function that it wraps."""
    return str(getattr(getattr(function, "_score_func", function), "__name__", "score"))


@dataclass(eq=False)
class _Replay(BaseEstimator):
    """Gives a scorer the answers that are already known."""

    classes_: NDArray[Any]
    predicted: NDArray[Any]
    probabilities: Floats

    def predict(self, X: Any) -> NDArray[Any]:
        return self.predicted

    def predict_proba(self, X: Any) -> Floats:
        return self.probabilities

    def __sklearn_tags__(self) -> Tags:
        return replace(super().__sklearn_tags__(), estimator_type="classifier" if len(self.classes_) else "regressor")


@dataclass(frozen=True)
class _Function:
    """A user's metric. It judges rows together, so each row is given the loss of all."""

    function: Callable[..., float]
    schema: Schema
    sign: int = 1  # -1 if higher is better.

    def metric(self) -> Metric:
        """Which way is better is found by trial, since scikit-learn's own functions go both ways."""
        count = len(self.schema.classes)
        truth: NDArray[Any] = np.arange(2 * count) % count if count else np.arange(1.0, 5.0)
        right = 0.9 * np.eye(count)[truth] + 0.1 / count if count else truth[:, None]
        if self.schema.task == "survival":
            truth, right = timed_events(np.ones(len(truth), bool), truth), 1 / right
        good, bad = (self._value(Outcomes.of(truth, answers)) for answers in (right, np.roll(right, 1, axis=0)))
        sign, name = -1 if good > bad else 1, name_of_function(self.function)
        losses = replace(self, sign=sign).row_losses
        return Metric(name, name, (self.schema.task,), losses, from_loss=partial(np.multiply, sign), by_row=False)

    def row_losses(self, outcomes: Outcomes) -> Floats:
        return np.full(len(outcomes.truth), self.sign * self._value(outcomes))

    def _value(self, outcomes: Outcomes) -> float:
        labels, parameters = np.array(self.schema.classes), list(inspect.signature(self.function).parameters)
        truth, predicted = (labels[part] if len(labels) else part for part in (outcomes.truth, outcomes.predicted))
        weights = {"sample_weight": outcomes.weights} if np.ptp(outcomes.weights) else {}
        if parameters[0] == "estimator":
            replay = _Replay(labels, predicted, outcomes.answers)
            return float(self.function(replay, np.zeros((len(truth), 1)), truth, **weights))
        if len(labels) and any(word in "".join(parameters[1:2]) for word in ("prob", "score")):
            predicted = outcomes.answers[:, 1] if len(labels) == 2 else outcomes.answers
        return float(self.function(truth, predicted, **weights))
