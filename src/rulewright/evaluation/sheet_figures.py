"""The figures of a score sheet: which fit a model, and their estimates on any of its scored rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.data.dataset import Rows
from rulewright.evaluation.intervals import (
    Estimate,
    calibration_slope,
    estimate,
    observed_over_expected,
    separation,
    share_of,
)
from rulewright.evaluation.metrics import METRICS, Metric, Outcomes, headlines, metric_for, pinball
from rulewright.evaluation.scoring import quantile_tasks, scored_rows
from rulewright.learning.objectives.rates import POWERS
from rulewright.learning.training import Loss
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_inference import answers, medians
from rulewright.model.inputs.long_form import LEVEL, numbered
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import Schema
from rulewright.model.storage import Model
from rulewright.model.summaries.bands import exposures, takes_intervals

CHECKED_LEVEL = 0.9
_BESIDE_THE_MEDIAN = ("rmse", "mae", "pinball", "log_loss")
# The figures that are no metric, each with its label and the metric that it is written as.
_FURTHER = {
    "ks": ("KS", "auc"),
    "calibration_slope": ("calibration slope", "auc"),
    "observed": ("observed", "mae"),
    "expected": ("expected", "mae"),
    "observed_over_expected": ("observed / expected", "auc"),
    "at_or_below": ("truths at or below", "accuracy"),
    "within_interval": (f"within the {CHECKED_LEVEL:.0%} bounds", "accuracy"),
    **{f"{name}_over_median": (f"{METRICS[name].label} / the median's", "auc") for name in _BESIDE_THE_MEDIAN},
}


def figure_label(name: str) -> str:
    return METRICS[name].label if name in METRICS else _FURTHER[name][0]


def figure_text(name: str, value: float) -> str:
    return "-" if np.isnan(value) else METRICS[name if name in METRICS else _FURTHER[name][1]].text(value)


class Scored(NamedTuple):
    """Rows with a truth, and what is known of each."""

    outcomes: Outcomes
    # Their positions in the table.
    rows: Rows
    # The quantiles of one forecast err together. Other rows stand alone.
    clusters: Rows
    # The quantile that is predicted.
    levels: Floats | None = None
    # For a combiner, its models' median, in the shape of the answers.
    median: Floats | None = None
    # Whether the truth is within the model's bounds.
    within: Floats | None = None

    def take(self, rows: NDArray[Any]) -> "Scored":
        parts: Any = (None if each is None else each[rows] for each in self[1:])
        return Scored(self.outcomes.take(rows), *parts)


def loss_of(model: Model) -> Loss:
    if isinstance(model, RuleModel):
        return Loss.of(model)
    return Loss("quantile", model.quantile) if model.quantile else Loss()


def checked_bounds(model: Model, expected: Floats) -> Floats | None:
    """(rows, 2), if the model has bounds."""
    bands = model.bands if takes_intervals(model) else None
    return bands.bounds(expected, CHECKED_LEVEL) if bands and bands.gives(CHECKED_LEVEL) else None


def scored_for_sheet(model: Model, rows: Any, target: Any) -> Scored:
    outcomes, known = scored_rows(model, rows, target)
    scored = Scored(outcomes, np.flatnonzero(known), np.arange(len(outcomes.truth)))
    if (tasks := quantile_tasks(model, rows)) is not None:
        forecasts = numbered(tasks, [name for name in tasks.columns if name != LEVEL])
        scored = scored._replace(clusters=forecasts[known], levels=tasks[LEVEL].to_numpy(float)[known])
    elif (level := loss_of(model).quantile) is not None:
        scored = scored._replace(levels=np.full(len(outcomes.truth), level))
    if isinstance(model, CombinerModel) and len(model.members) > 1:
        scored = scored._replace(median=answers(medians(model.read(rows)), None)[known])
    if model.bands:
        exposure = np.broadcast_to(exposures(model.schema, rows), known.shape)[known]
        if (bounds := checked_bounds(model, outcomes.predicted * exposure)) is not None:
            truth = (outcomes.truth * exposure).round(9) if model.schema.exposure else outcomes.truth
            scored = scored._replace(within=1.0 * ((bounds[:, 0] <= truth) & (truth <= bounds[:, 1])))
    return scored


def fitting_metrics(model: Model, scored: Scored) -> list[str]:
    schema = model.schema
    if scored.levels is not None:  # A quantile is not meant to be near the truth.
        return ["pinball"]
    unfit = {
        "blend": True,
        "pinball": True,
        "deviance": loss_of(model).name not in POWERS,
        "rmsle": schema.task != "regression" or schema.exposure is not None or scored.outcomes.truth.min() < 0,
    }
    return [name for name, each in METRICS.items() if schema.task in each.tasks and not unfit.get(name)]


def headline_metrics(model: Model, scored: Scored) -> list[str]:
    """The few that a reader looks at first."""
    if scored.levels is not None:
        return ["pinball"]
    if getattr(model, "link", None) == "odds":
        return ["auc", "log_loss"]
    if model.schema.classes and getattr(model, "link", None) != "ordinal":
        return ["accuracy", "balanced_accuracy", "log_loss", *["auc"] * (len(model.schema.classes) == 2)]
    names = list(headlines(model.schema, loss_of(model)))
    return names[:1] if model.schema.exposure else names + ["r2"] * (names[0] == "rmse")


def metric_on(name: str, model: Model, scored: Scored) -> Metric:
    metric = metric_for(name, model.schema, loss_of(model))
    return pinball(scored.levels) if metric.name == "pinball" and scored.levels is not None else metric


def has_expectation(schema: Schema) -> bool:
    return schema.task == "regression" or len(schema.classes) == 2


def _over_median(metric: Metric, scored: Scored, median: Floats) -> Estimate:
    ours = scored.outcomes
    losses = (metric.row_losses(each) for each in (ours, Outcomes.of(ours.truth, median)))
    ratio = observed_over_expected(next(losses), next(losses), ours.weights, scored.clusters)
    return Estimate(*np.sqrt(ratio).tolist()) if metric.name == "rmse" else ratio


def _calibration(schema: Schema, outcomes: Outcomes, clusters: Rows) -> dict[str, Estimate]:
    observed, expected, weights, figures = outcomes.truth, outcomes.answers[:, 0], outcomes.weights, {}
    if schema.classes:
        observed, expected = 1.0 * (observed == schema.positive_index), outcomes.answers[:, schema.positive_index]
        for name, figure in (("ks", separation), ("calibration_slope", calibration_slope)):
            figures[name] = figure(observed, expected, weights, clusters) if np.ptp(observed) else Estimate()
    figures["observed"] = Estimate(float(np.average(observed, weights=weights)))
    figures["expected"] = Estimate(float(np.average(expected, weights=weights)))
    if observed.min() >= 0:
        figures["observed_over_expected"] = observed_over_expected(observed, expected, weights, clusters)
    return figures


def figures_of(model: Model, names: Sequence[str], scored: Scored) -> dict[str, Estimate]:
    """The metrics `names`, and then all further figures that fit."""
    schema, outcomes, clusters = model.schema, scored.outcomes, scored.clusters
    metrics = [metric_on(name, model, scored) for name in names]
    # Ranking takes two classes, and R² a truth that varies.
    varied = schema.task == "survival" or bool(np.ptp(outcomes.truth))
    usable = (each for each in metrics if varied or each.name not in ("auc", "r2", "balanced_accuracy"))
    figures = dict.fromkeys((each.name for each in metrics), Estimate())
    figures |= {each.name: estimate(each, outcomes, clusters) for each in usable}
    if (median := scored.median) is not None:
        compared = (each for each in metrics if each.name in _BESIDE_THE_MEDIAN)
        figures |= {f"{each.name}_over_median": _over_median(each, scored, median) for each in compared}
    if scored.levels is not None:
        figures["at_or_below"] = share_of(outcomes.truth <= outcomes.predicted, outcomes.weights, clusters)
    elif has_expectation(schema):
        figures |= _calibration(schema, outcomes, clusters)
    if scored.within is not None:
        # Bounds are to hold for a share of the rows, whatever their exposure.
        weights = np.ones(len(clusters)) if schema.exposure else outcomes.weights
        figures["within_interval"] = share_of(scored.within, weights, clusters)
    return figures
