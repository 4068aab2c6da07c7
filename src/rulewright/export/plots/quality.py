"""How well a model does on rows with known answers."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rulewright.compiled import Floats
from rulewright.errors import InputError
from rulewright.evaluation.metrics import Outcomes
from rulewright.evaluation.scoring import outcomes_of
from rulewright.evaluation.survival import kaplan_meier
from rulewright.export.plots.style import MUTED, binned_means, colour, draw_matrix, panels, short
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import Label
from rulewright.model.storage import model_of

_MOST_CLASSES = 15
_MOST_POINTS = 1000


def confusion_figure(outcomes: Outcomes, classes: tuple[Label, ...], grades: tuple[Label, ...] = ()) -> Figure:
    """The rarest classes, and any that the model does not know, share one line."""
    truth, predicted = outcomes.truth, outcomes.predicted
    sizes = np.bincount(truth[truth >= 0], minlength=len(classes))
    shown = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_CLASSES])
    shown = np.array(sorted(shown, key=lambda code: grades.index(classes[code]))) if grades else shown
    places = np.full(len(classes) + 1, len(shown))
    places[shown] = range(len(shown))
    names = [short(classes[code], 16) for code in shown] + ["(other)"] * bool(
        len(shown) < len(classes) or truth.min() < 0
    )
    counts = np.bincount(places[truth] * len(names) + places[predicted], minlength=len(names) ** 2)
    counts = counts.reshape(len(names), len(names))
    shades = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1) * (2 * np.eye(len(names)) - 1)
    with panels(width=max(3.5, 1.3 + 0.45 * len(names)), height=max(3.1, 1.2 + 0.33 * len(names))) as (figure, (axes,)):
        draw_matrix(axes, shades, np.where(counts, counts.astype(str), ""), names, names)
        axes.set(title="Confusion", xlabel="Predicted", ylabel="True")
    return figure


def calibration_figure(outcomes: Outcomes, classes: tuple[Label, ...], positive: int = 1) -> Figure:
    """Two classes are shown in tenths of the rows, up to the highest risk, so that a rare event fills the plot too."""
    top = 1.0
    if len(classes) == 2:
        stated, happened = outcomes.answers[:, positive], outcomes.truth == positive
        name = short(classes[positive], 16)
        labels = {"xlabel": f"Predicted probability of {name}", "ylabel": f"Share that is {name}"}
        bins = np.quantile(stated, np.arange(1, 10) / 10).searchsorted(stated)
    else:
        stated, happened = outcomes.answers.max(axis=1), outcomes.predicted == outcomes.truth
        labels = {"xlabel": "Probability of the predicted class", "ylabel": "Share that is right"}
        bins = np.minimum((10 * stated).astype(int), 9)
    sums: Any = (np.bincount(bins, each)[np.unique(bins)] for each in (None, stated, happened))
    counts, stated, happened = sums
    if len(classes) == 2:
        top = min(1.0, 1.15 * (np.maximum(stated, happened) / counts).max()) or 1.0
    with panels() as (figure, (axes,)):
        axes.plot([0, 1], [0, 1], "--", color=MUTED, lw=1)
        axes.plot(stated / counts, happened / counts, color=colour(0), lw=1)
        axes.scatter(stated / counts, happened / counts, 12 + 180 * counts / counts.max(), color=colour(0), lw=0)
        axes.set(title="Calibration", **labels)
        axes.set(xlim=(-0.03 * top, 1.03 * top), ylim=(-0.03 * top, 1.05 * top))
    return figure


def roc_figure(outcomes: Outcomes, classes: tuple[Label, ...], positive: int) -> Figure:
    """The dot is where the model's own answers stand."""
    _, position = np.unique(-outcomes.answers[:, positive], return_inverse=True)
    happened, flagged = outcomes.truth == positive, outcomes.predicted == positive
    sides = [side / max(side.sum(), 1) for side in (~happened, happened)]
    alarms, found = (np.r_[0, np.bincount(position, side).cumsum()] for side in sides)
    shown = np.unique(np.linspace(0, len(found) - 1, _MOST_POINTS).astype(np.intp))
    with panels() as (figure, (axes,)):
        axes.plot([0, 1], [0, 1], "--", color=MUTED, lw=1)
        axes.plot(alarms[shown], found[shown], color=colour(0))
        axes.plot(*(side @ flagged for side in sides), "o", color=colour(1))
        axes.set(title="ROC", xlabel="Share of the other rows flagged")
        axes.set(ylabel=f"Share of {short(classes[positive], 16)} found")
    return figure


def survival_figure(outcomes: Outcomes, model: RuleModel) -> Figure:
    """For each third of the rows by risk: what the model says, and Kaplan and Meier's estimate of what happened."""
    ratios, truth, times = outcomes.predicted, outcomes.truth, np.linspace(0, model.survival[-1][0], 200)
    thirds = np.quantile(ratios, [1 / 3, 2 / 3]).searchsorted(ratios)
    with panels(width=4.6, height=3.4) as (figure, (axes,)):
        for third in np.unique(thirds):
            own, shade = truth[thirds == third], colour(third)
            typical = np.quantile(ratios[thirds == third], np.arange(0.005, 1, 0.01))
            label = f"{('Low', 'Middle', 'High')[third]} risk"
            axes.step(times, kaplan_meier(own["event"], own["time"], times), color=shade, label=label, where="post")
            axes.plot(times, np.exp(-np.outer(typical, model.baseline_hazards(times))).mean(axis=0), "--", color=shade)
        axes.set(title="Observed, and predicted (dashed)", xlabel=short(model.schema.target))
        axes.set(ylabel="Share without the event")
        axes.legend()
    return figure


def _by_tenths(outcomes: Outcomes, *series: Floats) -> list[Floats]:
    """The mean of each series, in tenths of the weight by prediction."""
    cuts = np.quantile(outcomes.predicted, np.arange(1, 10) / 10, weights=outcomes.weights, method="inverted_cdf")
    return binned_means(cuts.searchsorted(outcomes.predicted), outcomes.weights, *series)


def means_figure(outcomes: Outcomes) -> Figure:
    """For rates, where a single row's error says little."""
    predicted, observed = _by_tenths(outcomes, outcomes.predicted, outcomes.truth)
    with panels() as (figure, (axes,)):
        axes.axline((predicted[0], predicted[0]), slope=1, ls="--", color=MUTED, lw=1)
        axes.plot(predicted, observed, "o-", color=colour(0), lw=1)
        axes.set(title="Calibration", xlabel="Predicted rate", ylabel="Observed rate")
        axes.locator_params(nbins=5)
    return figure


def quantiles_figure(outcomes: Outcomes, levels: Floats) -> Figure:
    """The share of truths at or below the prediction: by level if there are several, and else by prediction."""
    below = (outcomes.truth <= outcomes.predicted).astype(np.float64)
    with panels() as (figure, (axes,)):
        if np.ptp(levels):
            axes.plot([0, 1], [0, 1], "--", color=MUTED, lw=1)
            axes.plot(*binned_means(levels, outcomes.weights, levels, below), "o-", color=colour(0), lw=1, ms=4)
        else:
            axes.axhline(levels[0], ls="--", color=MUTED, lw=1)
            axes.plot(*_by_tenths(outcomes, outcomes.predicted, below), "o-", color=colour(0), lw=1)
        axes.set(title="Calibration", xlabel="Quantile" if np.ptp(levels) else "Predicted, in tenths of the rows")
        axes.set(ylabel="Share of truths at or below", ylim=(0, 1.02))
    return figure


def residuals_figure(outcomes: Outcomes) -> Figure:
    sample = np.random.default_rng(0).permutation(len(outcomes.truth))[:_MOST_POINTS]
    predicted, errors = outcomes.predicted[sample], outcomes.truth - outcomes.predicted
    widest = np.abs(errors).max() or 1
    dots: Any = {"marker": "o", "ms": 3, "mew": 0, "ls": "", "alpha": 0.5, "color": colour(0)}
    with panels(3) as (figure, (against, residuals, spread)):
        against.plot(predicted, outcomes.truth[sample], **dots)
        against.axline((predicted[0], predicted[0]), slope=1, ls="--", color=MUTED, lw=1)
        against.set(title="Truth against prediction", xlabel="Predicted", ylabel="True")
        residuals.plot(predicted, errors[sample], **dots)
        residuals.axhline(0, ls="--", color=MUTED, lw=1)
        residuals.set(title="Residuals", xlabel="Predicted", ylabel="True less predicted")
        spread.stairs(*np.histogram(errors, 31, (-widest, widest)), fill=True, color=colour(0), alpha=0.6)
        spread.set(title="Their spread", xlabel="True less predicted", ylabel="Rows")
        for axes in (against, residuals, spread):  # Prices have long labels.
            axes.locator_params(axis="x", nbins=4)
    return figure


def _outcomes(model: Any, rows: Any, target: Any, *, of_classes: bool) -> tuple[Outcomes, tuple[Label, ...]]:
    model = model_of(model)
    if bool(model.schema.classes) != of_classes or model.schema.task == "survival":
        raise InputError(f"This plot is for a model that predicts {'classes' if of_classes else 'a number'}.")
    return outcomes_of(model, rows, target), model.schema.classes


def plot_confusion(model: Any, rows: Any, target: Any) -> Figure:
    return confusion_figure(*_outcomes(model, rows, target, of_classes=True), model_of(model).schema.grades)


def plot_calibration(model: Any, rows: Any, target: Any) -> Figure:
    return calibration_figure(*_outcomes(model, rows, target, of_classes=True), model_of(model).schema.positive_index)


def plot_roc(model: Any, rows: Any, target: Any) -> Figure:
    outcomes, classes = _outcomes(model, rows, target, of_classes=True)
    if len(classes) != 2:
        raise InputError("This plot is for a model of two classes.")
    return roc_figure(outcomes, classes, model_of(model).schema.positive_index)


def plot_residuals(model: Any, rows: Any, target: Any) -> Figure:
    """The dots are a sample of the rows; the histogram counts them all."""
    return residuals_figure(_outcomes(model, rows, target, of_classes=False)[0])
