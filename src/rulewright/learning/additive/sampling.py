"""The rows that a fit works on, and their weights."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulewright.data.dataset import Dataset
from rulewright.learning.objectives import Objective, Targets, TargetScale, objective_for
from rulewright.learning.training import Training

SEARCH_ROWS = 16_000
REFIT_ROWS = 1_000_000
# Rows × classes, of which several arrays are held.
_MOST_SCORES = 20_000_000
# In a sample, each stratum keeps about this many rows if it has them.
_ROWS_PER_STRATUM = 500
# A larger table is spared the sort and the copies.
_CELLS_TO_TALLY = 300_000


class Sample(NamedTuple):
    dataset: Dataset
    objective: Objective
    targets: Targets
    scale: TargetScale


def training_sample(training: Training, most: int) -> Sample:
    """About `most` rows at most. All samples of a table have one scale, so that weights carry over between them."""
    whole, objective = training.dataset, objective_for(training.dataset, training.guidance.loss)
    most = min(most, _MOST_SCORES // whole.schema.n_outputs)

    def prepare() -> Sample:
        dataset = counted(sample(whole, objective, most, training.seed), objective)
        scale = objective.scale(dataset if len(whole) <= SEARCH_ROWS else whole)
        return Sample(dataset, objective, objective.targets(dataset, scale), scale)

    return training.shared(("additive rows", min(most, len(whole))), prepare)


def sample(dataset: Dataset, objective: Objective, rows: int, seed: int) -> Dataset:
    """About `rows` rows that stand for the table. Rare strata keep more than their share, at less weight."""
    if len(dataset) <= rows:
        return dataset
    strata = objective.strata(dataset)
    counts = np.maximum(np.bincount(strata), 1)
    share = rows / len(dataset)
    chances = np.clip(min(_ROWS_PER_STRATUM, rows / len(counts)) / counts, share, 1)
    chosen = np.flatnonzero(np.random.default_rng(seed).random(len(dataset)) < chances[strata])
    taken = dataset.take(chosen)
    return replace(taken, weights=taken.weights * (share / chances[strata[chosen]]))


def counted(dataset: Dataset, objective: Objective) -> Dataset:
    """On a small table, each distinct row once, in an order of their own.

    A greedy search magnifies rounding errors in sums. Without that order, shuffling a table, or giving a row weight 2
    in place of repeating it, would often change the rules.
    """
    if dataset.values.size > _CELLS_TO_TALLY:
        return dataset
    cells = np.column_stack([*objective.outcomes(dataset), dataset.values])
    _, first, which = np.unique(cells.view(f"V{cells[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
    return replace(dataset.take(first), weights=np.bincount(which, dataset.weights).astype(np.float64))
