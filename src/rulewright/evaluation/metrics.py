"""Every metric that a command can score by.

A metric is a weighted sum of losses, one for each row. That one form gives its value, its part in each fold, and the
standard error of a difference between two models on the same rows.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.errors import InputError, suggestion
from rulewright.evaluation.survival import concordance
from rulewright.learning.objectives.rates import POWERS, deviances
from rulewright.learning.training import Loss
from rulewright.model.inference import winners
from rulewright.model.schema import Schema, Task

# Log loss counts no probability as less than this.
LEAST_PROBABILITY = 1e-6


class Outcomes(NamedTuple):
    """Rows with both a truth and an answer. Classes are indices, and one that the model does not know is -1.

    With an exposure, truths and answers are rates, and weights include it. For survival the truth is (event, time).
    """

    truth: NDArray[Any]
    answers: Floats  # (rows, outputs): the number, or the class probabilities.
    weights: Floats
    predicted: NDArray[Any]  # The number, or the class that was chosen.
    folds: NDArray[Any] | None = None  # Each row's, if several models gave the answers.

    @classmethod
    def of(cls, truth: NDArray[Any], answers: Floats, weights: Floats | None = None) -> "Outcomes":
        """The likeliest class is chosen, and rows count equally unless they have `weights`."""
        weights = np.ones(len(truth)) if weights is None else weights
        if answers.shape[1] == 1:
            return cls(truth, answers, weights, answers[:, 0])
        return cls(truth.astype(np.intp), answers, weights, winners(np.ascontiguousarray(answers)))

    @classmethod
    def joined(cls, parts: "list[Outcomes]") -> "Outcomes":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True) if arrays[0] is not None))

    def take(self, rows: NDArray[Any]) -> "Outcomes":
        return Outcomes(*(array[rows] for array in self if array is not None))


def _plain_shares(truth: NDArray[Any], weights: Floats) -> Floats:
    return weights / weights.sum()


def _balanced_shares(truth: NDArray[Any], weights: Floats) -> Floats:
    totals = np.bincount(truth + 1, weights)
    return weights / (np.where(totals > 0, totals, 1) * np.count_nonzero(totals))[truth + 1]


def _ranked_shares(truth: NDArray[Any], weights: Floats) -> Floats:
    """A class that the model does not know has no probability to be ranked by."""
    return _balanced_shares(truth, weights * (truth >= 0) if truth.max() >= 0 else weights)


def _shares_of_variance(truth: NDArray[Any], weights: Floats) -> Floats:
    return _plain_shares(truth, weights) / (float(np.cov(truth, aweights=weights, ddof=0)) or 1.0)


@dataclass(frozen=True)
class Metric:
    name: str
    label: str
    tasks: tuple[Task, ...]
    # A metric of several parts gives (parts, rows), here and for its shares.
    row_losses: Callable[[Outcomes], Floats] = field(repr=False)
    # Each row's part in the sum, from the truth and the weights of all the rows that are scored together.
    shares: Callable[[NDArray[Any], Floats], Floats] = field(default=_plain_shares, repr=False)
    # From the sum, which is better when lower, to the figure that people quote.
    from_loss: Callable[[float], float] = field(default=float, repr=False)
    style: str = ".4g"
    # Otherwise it judges rows only together, and `row_losses` gives each the loss of all.
    by_row: bool = True
    # Whether it is a mean over pairs of rows. A row then has half of its pairs' losses, but moves all of them.
    by_pair: bool = False
    # Whether each class has a fixed share, so that only errors within a class can move it.
    by_class: bool = False

    def terms(self, outcomes: Outcomes) -> Floats:
        """What each row adds to the loss."""
        return np.atleast_2d(self.row_losses(outcomes) * self.shares(outcomes.truth, outcomes.weights)).sum(axis=0)

    def loss(self, outcomes: Outcomes) -> float:
        return float(self.terms(outcomes).sum())

    def score(self, outcomes: Outcomes) -> float:
        return float(self.from_loss(self.loss(outcomes)))

    @property
    def higher_is_better(self) -> bool:
        return self.from_loss(0) > self.from_loss(1)

    def text(self, score: float) -> str:
        """Large errors are written out in full."""
        return f"{score:,.0f}" if self.style == ".4g" and 1000 <= abs(score) < 1e15 else format(score, self.style)


def _complement(loss: float) -> float:
    return 1 - loss


def _errors(outcomes: Outcomes) -> Floats:
    return (outcomes.predicted != outcomes.truth).astype(np.float64)


def likelihood_losses(answers: Floats, truth: NDArray[Any]) -> Floats:
    """Squared error or log loss, from (rows, outputs) answers. Further axes, such as one of models, are kept."""
    if answers.shape[1] == 1:
        return (answers[:, 0].T - truth).T ** 2
    given = answers[np.arange(len(truth)), truth]
    given[truth < 0] = 0
    return -np.log(np.maximum(given, LEAST_PROBABILITY))


def _likelihood_losses(outcomes: Outcomes) -> Floats:
    return likelihood_losses(outcomes.answers, outcomes.truth)


def _brier_losses(outcomes: Outcomes) -> Floats:
    """Halved for two classes, where it is then the squared error of one probability."""
    happened = outcomes.truth[:, None] == np.arange(outcomes.answers.shape[1])
    return ((outcomes.answers - happened) ** 2).sum(axis=1) / (2 if happened.shape[1] == 2 else 1)


def _share_above(values: Floats, rivals: Floats, weights: Floats) -> Floats:
    """For each value, the weighted share of `rivals` above it. A tie counts half."""
    order = np.argsort(rivals)
    below, ranked = np.r_[0, weights[order].cumsum()] / weights.sum(), rivals[order]
    distinct, position = np.unique(values, return_inverse=True)  # Searching in order is several times as fast.
    return 1 - (below[ranked.searchsorted(distinct)] + below[ranked.searchsorted(distinct, "right")])[position] / 2


def _misrankings(outcomes: Outcomes) -> Floats:
    """Rows are paired within a fold, since one that holds more of a class was answered by a model that saw less of it.

    A row that has no rival in its fold counts as the others of its class do.
    """
    truth, weights, folds = outcomes.truth, outcomes.weights, outcomes.folds
    losses = np.full(len(truth), np.nan)
    for rows in () if folds is None else (folds == fold for fold in np.unique(folds)):
        if np.ptp(truth[rows]):
            losses[rows] = _placements(outcomes.take(rows))
    if not (paired := ~np.isnan(losses)).any():
        return _placements(outcomes)
    sums, totals = (np.bincount(truth + 1, weights * each) for each in (np.nan_to_num(losses), paired))
    return np.where(paired, losses, np.divide(sums, totals, out=np.full(len(sums), 0.5), where=totals > 0)[truth + 1])


def _placements(outcomes: Outcomes) -> Floats:
    """DeLong's placements: each row's share of the pairs that it is in, and that are ranked wrongly.

    With more than two classes it is Hand and Till's mean over the pairs of classes.
    """
    truth, answers, weights, *_ = outcomes
    members = {code: np.flatnonzero(truth == code) for code in np.unique(truth[truth >= 0])}
    losses = np.full(len(truth), 0.5)
    for code, own in members.items() if len(members) > 1 else ():
        rivals = {other: rows for other, rows in members.items() if other != code}
        wrong = [_share_above(answers[own, code], answers[rows, code], weights[rows]) for rows in rivals.values()]
        if answers.shape[1] > 2:  # A row is also in the pairs that its rivals' probabilities rank.
            wrong += [1 - _share_above(answers[own, c], answers[rows, c], weights[rows]) for c, rows in rivals.items()]
        losses[own] = np.mean(wrong, axis=0)
    return losses


def _blended_losses(outcomes: Outcomes) -> Floats:
    """Log loss moves with every row, so this separates close candidates with less noise than accuracy alone."""
    return np.array([_errors(outcomes), _likelihood_losses(outcomes)])


def _blended_shares(truth: NDArray[Any], weights: Floats) -> Floats:
    plain = _plain_shares(truth, weights)
    return np.array([3 * plain + _balanced_shares(truth, weights), plain]) / 4


def _absolute_errors(outcomes: Outcomes) -> Floats:
    return np.abs(outcomes.predicted - outcomes.truth)


def _squared_log_errors(outcomes: Outcomes) -> Floats:
    """A negative prediction counts as 0."""
    if (outcomes.truth < 0).any():
        raise InputError("rmsle needs a target that is never negative.")
    return (np.log1p(np.maximum(outcomes.predicted, 0)) - np.log1p(outcomes.truth)) ** 2


def _pinball_losses(quantile: float | Floats, outcomes: Outcomes) -> Floats:
    shortfall = outcomes.truth - outcomes.predicted
    return np.maximum(quantile * shortfall, (quantile - 1) * shortfall)


def _deviances(power: float, outcomes: Outcomes) -> Floats:
    if not power:
        return _likelihood_losses(outcomes)
    # As in log loss, no one row can be infinitely wrong.
    least = LEAST_PROBABILITY * np.abs(outcomes.truth).mean()
    return deviances(outcomes.truth, np.maximum(outcomes.predicted, least), power)


def _f1_shortfalls(positive: int | None, outcomes: Outcomes) -> Floats:
    """For two classes that of the positive one, by default the rarer. For more, the mean over those that occur."""
    truth, answers, weights, predicted, _ = outcomes
    true, called, right = (
        np.bincount(codes + 1, shares, answers.shape[1] + 1)[1:]
        for codes, shares in ((truth, weights), (predicted, weights), (truth, weights * (truth == predicted)))
    )
    scores, occur = 2 * right / np.maximum(true + called, 1e-300), true + called > 0
    if len(scores) == 2:
        return np.full(len(truth), 1 - scores[int(true[1] <= true[0]) if positive is None else positive])
    return np.full(len(truth), 1 - scores[occur].mean())


def _discordances(outcomes: Outcomes) -> Floats:
    truth = outcomes.truth
    return np.full(len(truth), 1 - concordance(truth["event"], truth["time"], outcomes.predicted, outcomes.weights))


_CLASSES: tuple[Task, ...] = ("classification", "ordinal")
_NUMBERS: tuple[Task, ...] = ("regression",)


def pinball(quantile: float | Floats) -> Metric:
    return Metric("pinball", "pinball loss", _NUMBERS, partial(_pinball_losses, quantile))


def deviance(power: float) -> Metric:
    """At power 0 it is the mean squared error."""
    return Metric("deviance", "deviance", _NUMBERS, partial(_deviances, power))


def f1(positive: int | None) -> Metric:
    return Metric("f1", "F1", _CLASSES, partial(_f1_shortfalls, positive), _plain_shares, _complement, "z.3f", False)


METRICS: Mapping[str, Metric] = {
    metric.name: metric
    for metric in (
        Metric("accuracy", "accuracy", _CLASSES, _errors, _plain_shares, _complement, ".1%"),
        Metric(
            "balanced_accuracy",
            "balanced accuracy",
            _CLASSES,
            _errors,
            _balanced_shares,
            _complement,
            ".1%",
            by_class=True,
        ),
        Metric("log_loss", "log loss", _CLASSES, _likelihood_losses, style=".4f"),
        Metric("auc", "AUC", _CLASSES, _misrankings, _ranked_shares, _complement, ".3f", by_pair=True, by_class=True),
        Metric("brier", "Brier score", _CLASSES, _brier_losses, style=".4f"),
        Metric("blend", "blend", _CLASSES, _blended_losses, _blended_shares, _complement, ".4f"),
        Metric("rmse", "RMSE", _NUMBERS, _likelihood_losses, _plain_shares, sqrt),
        Metric("mae", "MAE", _NUMBERS, _absolute_errors),
        Metric("rmsle", "RMSLE", _NUMBERS, _squared_log_errors, _plain_shares, sqrt),
        Metric("r2", "R²", _NUMBERS, _likelihood_losses, _shares_of_variance, _complement, ".4f"),
        pinball(0.5),
        deviance(0.0),
        f1(None),
        Metric("concordance", "concordance", ("survival",), _discordances, _plain_shares, _complement, ".3f", False),
    )
}


def named_metric(name: str, task: Task) -> Metric:
    key, usable = name.lower().replace("-", "_"), [each for each in METRICS if task in METRICS[each].tasks]
    if key not in usable:
        advice = "" if key in METRICS else suggestion(key, usable)
        raise InputError(f"{name!r} is not a metric for {task}.{advice} Choose from {', '.join(usable)}.")
    return METRICS[key]


def metric_for(name: str, schema: Schema, loss: Loss = Loss()) -> Metric:  # noqa: B008
    """With the table's positive class, and the loss's own deviance or quantile."""
    metric = named_metric(name, schema.task)
    if metric.name == "f1" and schema.positive is not None:
        return f1(schema.positive_index)
    if metric.name == "pinball" and loss.level is not None:
        return pinball(loss.level)
    return deviance(POWERS.get(loss.name, 0.0)) if metric.name == "deviance" else metric


def headlines(schema: Schema, loss: Loss = Loss()) -> tuple[str, ...]:  # noqa: B008
    """The metrics that are shown unasked. The first is what learners are ranked by."""
    if len(schema.classes) == 2:  # Where one class is rare, accuracy cannot tell good rules from none.
        return "log_loss", "auc", "accuracy", "balanced_accuracy"
    if schema.task != "regression":
        return _HEADLINES[schema.task]
    return _HEADLINES.get(loss.name, ("deviance", "rmse") if loss.name in POWERS else ("rmse", "mae"))


_HEADLINES = {
    "classification": ("accuracy", "balanced_accuracy"),
    "ordinal": ("log_loss", "accuracy"),
    "survival": ("concordance",),
    "absolute_error": ("mae", "rmse"),
    "quantile": ("pinball",),
}
