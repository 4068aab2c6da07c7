"""A dataset's rows, target and weights, as the loss takes them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.data.dataset import Dataset
from rulewright.learning.additive.columns import padded
from rulewright.learning.additive.loss import Goal

# Weights count as repeated rows, which sets how much evidence a condition needs. Beyond these means they are
# taken for shares or survey weights, and rescaled.
_MEAN_WEIGHT = (1.0, 4.0)
# In a sample, each class keeps about this many rows if it has them.
_ROWS_PER_CLASS = 500
# A larger table is spared the sort and the copies.
_CELLS_TO_TALLY = 300_000
# By number of classes. Log odds w are two class weights ±w/2; a standardised number takes far smaller weights.
_WEIGHT_SCALES = {0: 8.0, 2: 0.5}


class TargetScale(NamedTuple):
    mean: float
    deviation: float


def target_scale(dataset: Dataset) -> TargetScale:
    if dataset.schema.classes:
        return TargetScale(0.0, 1.0)
    mean = float(np.average(dataset.target, weights=dataset.weights))
    largest = float(np.abs(dataset.target - mean).max())
    if largest <= 1e-14 * abs(mean):
        return TargetScale(mean, abs(mean) or 1.0)
    variance = np.average(((dataset.target - mean) / largest) ** 2, weights=dataset.weights)
    return TargetScale(mean, largest * float(np.sqrt(variance)))


def plain_goal(dataset: Dataset, scale: TargetScale) -> Goal:
    """The goal without penalties."""
    rows, classes = len(dataset), len(dataset.schema.classes)
    target = np.zeros((classes if classes > 2 else 1, padded(rows)), np.float32)
    if classes > 2:
        target[dataset.target, np.arange(rows)] = 1
    else:
        target[0, :rows] = (dataset.target - scale.mean) / scale.deviation
    weights = np.zeros(padded(rows), np.float32)
    weights[:rows] = dataset.weights
    return Goal(target, weights, float(dataset.weights.sum()), classes == 0, _WEIGHT_SCALES.get(classes, 1.0))


def sample(dataset: Dataset, rows: int, seed: int) -> Dataset:
    """About `rows` rows that stand for the table. Rare classes keep more than their share, at less weight."""
    if len(dataset) <= rows:
        return dataset
    strata: NDArray[np.int32] = dataset.target if dataset.schema.classes else np.zeros(len(dataset), np.int32)
    counts = np.maximum(np.bincount(strata), 1)
    share = rows / len(dataset)
    chances = np.clip(min(_ROWS_PER_CLASS, rows / len(counts)) / counts, share, 1)
    taken = dataset.take(np.flatnonzero(np.random.default_rng(seed).random(len(dataset)) < chances[strata]))
    weights = taken.weights * (share / chances[taken.target]) if dataset.schema.classes else taken.weights
    return Dataset(taken.schema, taken.values, taken.target, weights)


def counted(dataset: Dataset) -> Dataset:
    """Weights as counts of evidence; and on a small table each distinct row once, in an order of their own.

    A greedy search magnifies rounding errors in sums. Without that order, shuffling a table, or giving a row weight 2
    in place of repeating it, would often change the rules.
    """
    mean_weight = float(dataset.weights.sum()) / len(dataset)
    weights = dataset.weights * (min(max(mean_weight, _MEAN_WEIGHT[0]), _MEAN_WEIGHT[1]) / mean_weight)
    if dataset.values.size > _CELLS_TO_TALLY:
        return replace(dataset, weights=weights)
    cells = np.column_stack([dataset.target, dataset.values])
    _, first, which = np.unique(cells.view(f"V{cells[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
    return replace(dataset.take(first), weights=np.bincount(which, weights).astype(np.float64))
