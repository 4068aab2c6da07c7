"""What a search scores by. It averages over tables, so an error in the target's units is taken as a share."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rulewright.compiled import Floats
from rulewright.data.dataset import Dataset
from rulewright.design.search_settings import OWN_METRIC, SEARCH_METRICS, SearchSettings
from rulewright.evaluation.cross_validation import answered, constant_outcomes, truths
from rulewright.evaluation.metrics import METRICS, Metric, metric_for
from rulewright.learning.training import Loss
from rulewright.model.schema import Schema, Task

# A user's function or scorer, as a metric for one table.
Scorer = Callable[[Schema], Metric]


def recorded_metrics(task: Task, chosen: str | None) -> list[str]:
    """In the order of a fit's result."""
    return list(dict.fromkeys(filter(None, (*SEARCH_METRICS[task], chosen))))


def table_metric(name: str, dataset: Dataset, loss: Loss, scorer: Scorer | None) -> Metric:
    """An error is divided by that of the table's best constant."""
    schema = dataset.schema
    own = name.startswith(OWN_METRIC) and scorer
    metric = replace(own(schema), name=name) if own else metric_for(name, schema, loss)
    if schema.task != "regression" or name == "r2" or (own and _is_score(metric, dataset)):
        return metric
    rows = dataset.without_columns()
    level = 0.5 if name == "mae" or (name == "pinball" and loss.level is None) else loss.level
    constant = metric.loss(constant_outcomes(rows, rows, level if name in ("mae", "pinball") else None))
    return replace(metric, shares=partial(_scaled, metric.shares, 1 / (abs(constant) or 1.0)))


def _is_score(metric: Metric, dataset: Dataset) -> bool:
    """Unlike an error, it is best at other than 0."""
    rows = dataset.without_columns()
    return abs(metric.loss(answered(rows, truths(rows)[0][:, None]))) > 1e-9


def own_name(name: str, dataset: Dataset, scorer: Scorer) -> str:
    """For a user's metric. It says if the figures are shares, since a stored run cannot ask the function."""
    relative = dataset.schema.task == "regression" and not _is_score(scorer(dataset.schema), dataset)
    return OWN_METRIC + "relative " * relative + name.removeprefix(OWN_METRIC)


def _scaled(shares: Callable[[Any, Floats], Floats], factor: float, truth: Any, weights: Floats) -> Floats:
    return np.multiply(factor, shares(truth, weights))


def shown_metric(name: str) -> Metric:
    """For a stored run's labels and figures."""
    if name.startswith(OWN_METRIC):
        return replace(METRICS["mae"], name=name, label=name.removeprefix(OWN_METRIC))
    metric = METRICS[name]
    relative = "regression" in metric.tasks and name != "r2"
    return replace(metric, label=f"relative {metric.label}", style=".4f") if relative else metric


def loss_of(settings: SearchSettings) -> Loss:
    return Loss(settings.loss, settings.quantile, False if settings.loss == "squared_error" else None)
