"""Measuring recipes on folds that are prepared once and shared by all candidates."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from rulewright.compiled import CancelFlag, Floats
from rulewright.data.dataset import Dataset
from rulewright.design.search_tables import FoldedTable, Purpose
from rulewright.evaluation.metrics import CONDITIONS, WORK, class_losses
from rulewright.learning.engine import fit
from rulewright.learning.recipe import Recipe
from rulewright.learning.training import Guidance, Training
from rulewright.model.inference import class_scores
from rulewright.model.packed import count_conditions
from rulewright.parallel.workers import Workers

Cell = tuple[int, int]  # A table and one of its folds, by position.
# With fewer tasks than this, each fold is one, so that no thread is left alone with a slow table.
_TASKS_PER_THREAD = 50


class _PreparedFold(NamedTuple):
    training: Training
    test: Dataset
    shares: Floats


class Trials:
    """What every worker holds. Each prepares a table's folds when it first meets them."""

    def __init__(self, tables: Mapping[Purpose, Sequence[FoldedTable]], max_conditions: int | None) -> None:
        self.tables, self.guidance = tables, Guidance(max_conditions)
        self._prepared: dict[tuple[Purpose, int], list[_PreparedFold]] = {}

    def cells(self, purpose: Purpose) -> list[Cell]:
        """In the order of the rows of a result."""
        tables = self.tables[purpose]
        return [(position, fold) for position, table in enumerate(tables) for fold in range(len(table.folds))]

    def prepared(self, purpose: Purpose, position: int) -> list[_PreparedFold]:
        if (purpose, position) not in self._prepared:
            self._prepared.setdefault((purpose, position), _prepare(self.tables[purpose][position], self.guidance))
        return self._prepared[purpose, position]

    def table_means(self, purpose: Purpose, results: Floats) -> Floats:
        """One row for each table, from one for each cell."""
        counts = np.array([len(table.folds) for table in self.tables[purpose]])
        return np.add.reduceat(results, counts.cumsum() - counts) / counts[:, None]


def _prepare(table: FoldedTable, guidance: Guidance) -> list[_PreparedFold]:
    shares = _row_shares(table)
    return [
        _PreparedFold(Training(table.dataset.take(train), seed, guidance), table.dataset.take(test), shares[test])
        for seed, (train, test) in enumerate(table.folds)
    ]


def _row_shares(table: FoldedTable) -> Floats:
    """Scaled so that the mean over folds is the loss over all test rows, even if a fold lacks a class."""
    dataset = table.dataset
    tested = np.concatenate([test for _, test in table.folds])
    weights, target = dataset.weights, dataset.target
    plain = weights * len(table.folds) / weights[tested].sum()
    if not dataset.schema.classes:
        variance = float(np.cov(target[tested], aweights=weights[tested], ddof=0))
        return plain / (variance or 1.0)
    totals = np.bincount(target[tested], weights[tested], len(dataset.schema.classes))
    balanced = weights * len(table.folds) / (np.where(totals > 0, totals, 1) * np.count_nonzero(totals))[target]
    return np.column_stack([plain, balanced])


class _Task(NamedTuple):
    recipe: Recipe
    purpose: Purpose
    table: int
    folds: tuple[int, ...]


def _run_task(trials: Trials, task: _Task, cancel: CancelFlag) -> list[tuple[float, ...]]:
    prepared = trials.prepared(task.purpose, task.table)
    results: list[tuple[float, ...]] = []
    for fold in task.folds:
        training, test, shares = prepared[fold]
        rules, work = fit(task.recipe, training, cancel)
        if cancel[0]:
            break
        scores = class_scores(rules, test.values)
        if test.schema.classes:
            losses = class_losses(scores, rules.inference, test.target, shares)
        else:
            losses = (float((shares * (scores[:, 0] - test.target) ** 2).sum()), 0.0, 0.0)
        results.append((*losses, count_conditions(rules.conditions), work))
    return results


def measure(workers: Workers, recipes: Sequence[Recipe], purpose: Purpose, cells: Sequence[Cell]) -> Iterator[Floats]:
    """For each recipe in turn, a row for each cell, with the columns that `metrics` names."""
    parts = [(table, tuple(fold for _, fold in group)) for table, group in groupby(cells, lambda cell: cell[0])]
    if len(recipes) * len(parts) < _TASKS_PER_THREAD * workers.count:
        parts = [(table, (fold,)) for table, fold in cells]
    results = workers.map(_run_task, [_Task(recipe, purpose, *part) for recipe in recipes for part in parts])
    for _ in recipes:
        yield np.array([row for _ in parts for row in next(results)])


def log_costs(results: Floats) -> Floats:
    """The mean log2 of conditions and of work, over the last axis but one."""
    return np.log2(np.maximum(results[..., [CONDITIONS, WORK]], 1)).mean(axis=-2)
