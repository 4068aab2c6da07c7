"""Measuring recipes on folds that are prepared once and shared by all candidates."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

import numpy as np

from rulewright.compiled import CancelFlag, Floats
from rulewright.data.dataset import Dataset
from rulewright.data.folds import FoldedTable
from rulewright.design.search.metrics import Scorer, recorded_metrics, table_metric
from rulewright.design.search.tables import Purpose
from rulewright.design.search_settings import SEARCH_METRICS
from rulewright.evaluation.cross_validation import HeldOut, PlanContender, Trial, fit_outcomes, truths
from rulewright.evaluation.metrics import Metric, Outcomes
from rulewright.learning.additive.recipe import as_on_all
from rulewright.learning.family import Recipe
from rulewright.learning.plan import Plan
from rulewright.learning.training import Fit, Guidance, Loss, Training
from rulewright.model.packed import count_conditions
from rulewright.model.rule_base import count_operators
from rulewright.model.rule_model import RuleModel
from rulewright.model.summaries.bands import takes_intervals
from rulewright.parallel.workers import Workers

Cell = tuple[int, int]  # A table and one of its folds, by position.
# With fewer tasks than this, each fold is one, so that no thread is left alone with a slow table.
_TASKS_PER_THREAD = 50
# Results kept for each fold.
_REMEMBERED = 1000


# A fit's result is its loss by each of the task's search metrics, and then these.
CONDITIONS, WORK = -2, -1


class _PreparedFold(NamedTuple):
    training: Training
    test: Dataset
    metrics: list[Metric]
    shares: list[Floats]  # Each test row's part in each metric.
    # By their keys, the results of the second parts of fits.
    finished: OrderedDict[Hashable, list[float]]


class Trials:
    """What every worker holds. Each prepares a table's folds when it first meets them."""

    learns_from_all = True  # Of a table's rows that a fold does not test.

    def __init__(
        self,
        tables: Mapping[Purpose, Sequence[FoldedTable]],
        max_conditions: int | None,
        metric: str | None = None,
        loss: Loss = Loss(),  # noqa: B008
        scorer: Scorer | None = None,
    ) -> None:
        self.tables, self.guidance = tables, Guidance(max_conditions, loss=loss)
        first, self.scorer = tables["search"][0], scorer
        self.metric_names = recorded_metrics(first.dataset.schema.task, metric)
        self.metrics = [self.metric_on(first, name) for name in self.metric_names]
        self._prepared: dict[tuple[Purpose, int], list[_PreparedFold]] = {}
        self._whole: Training | None = None

    def metric_on(self, table: FoldedTable, name: str) -> Metric:
        return table_metric(name, table.dataset, self.guidance.loss, self.scorer)

    def recipe_for(self, recipe: Recipe, purpose: Purpose, table: int, cancel: CancelFlag) -> Recipe:
        """As it meets one of the tables. A reported figure is of the search that it would make of all the rows."""
        if purpose not in ("fresh", "verdict", "test"):
            return recipe
        _, dataset, folds = self.tables[purpose][table]
        return as_on_all(recipe, max(dataset.weights[train].sum() for train, _ in folds) / dataset.weights.sum())

    def cells(self, purpose: Purpose) -> list[Cell]:
        """In the order of the rows of a result."""
        tables = self.tables[purpose]
        return [(position, fold) for position, table in enumerate(tables) for fold in range(len(table.folds))]

    def prepared(self, purpose: Purpose, position: int) -> list[_PreparedFold]:
        if (purpose, position) not in self._prepared:
            self._prepared.setdefault((purpose, position), self._prepare(self.tables[purpose][position]))
        return self._prepared[purpose, position]

    def searched_whole(self) -> Training:
        """All the rows that the search may see of its first table."""
        if self._whole is None:
            self._whole = Training(self.tables["search"][0].dataset, 0, self.guidance)
        return self._whole

    def table_means(self, purpose: Purpose, results: Floats) -> Floats:
        """One row for each table, from one for each cell."""
        counts = np.array([len(table.folds) for table in self.tables[purpose]])
        return np.add.reduceat(results, counts.cumsum() - counts) / counts[:, None]

    def _prepare(self, table: FoldedTable) -> list[_PreparedFold]:
        """Shares make the mean over folds the loss over all test rows, even if a fold lacks a class."""
        dataset, tests = table.dataset, [test for _, test in table.folds]
        tested, ends = np.concatenate(tests), np.cumsum([len(test) for test in tests])[:-1]
        metrics, (truth, weights) = [self.metric_on(table, name) for name in self.metric_names], truths(dataset)
        pooled = (len(tests) * metric.shares(truth[tested], weights[tested]) for metric in metrics)
        by_fold = zip(*(np.split(shares, ends, axis=-1) for shares in pooled), strict=True)
        return [
            _PreparedFold(
                Training(dataset.take(train), seed, self.guidance),
                dataset.take(test),
                metrics,
                [*map(np.copy, shares)],
                OrderedDict(),
            )
            for seed, ((train, test), shares) in enumerate(zip(table.folds, by_fold, strict=True))
        ]


class _Task(NamedTuple):
    recipe: Recipe
    purpose: Purpose
    table: int
    folds: tuple[int, ...]


def _run_task(trials: Trials, task: _Task, cancel: CancelFlag) -> list[list[float]]:
    """Each stage runs on all the folds before the next, which keeps its code in the processor's cache."""
    prepared = trials.prepared(task.purpose, task.table)
    recipe = trials.recipe_for(task.recipe, task.purpose, task.table, cancel)
    folds = [prepared[fold] for fold in task.folds]
    begun = [recipe.begin(fold.training, cancel) for fold in folds]
    results = [fold.finished.pop(each.key, []) for fold, each in zip(folds, begun, strict=True)]
    new = [place for place, result in enumerate(results) if not result]
    fits = [begun[place].finish() for place in new if not cancel[0]]
    if cancel[0]:
        return []
    tried = [_trial(fit, folds[place].test) for place, fit in zip(new, fits, strict=True)]
    losses = _losses([folds[place] for place in new], [trial.outcomes for trial in tried]) if new else []
    for place, fit, trial, own in zip(new, fits, tried, losses, strict=True):
        results[place] = [*own, trial.conditions, fit.work]
    for fold, each, result in zip(folds, begun, results, strict=True):
        if each.key is not None:
            fold.finished[each.key] = result
            if len(fold.finished) > _REMEMBERED:
                fold.finished.popitem(last=False)
    return [[*result[:WORK], result[WORK] + each.work] for each, result in zip(begun, results, strict=True)]


def _losses(folds: list[_PreparedFold], outcomes: list[Outcomes]) -> list[tuple[float, ...]]:
    """For each fold of one table, by each metric. Those that judge each row by itself take all the folds at once."""
    joined, losses = Outcomes.joined(outcomes), []
    starts = [0, *accumulate(len(each.weights) for each in outcomes[:-1])]
    for index, metric in enumerate(folds[0].metrics):
        shares = [fold.shares[index] for fold in folds]
        if metric.name in SEARCH_METRICS["classification"]:
            terms = metric.row_losses(joined) * np.concatenate(shares, axis=-1)
            losses.append(np.add.reduceat(terms if terms.ndim == 1 else terms.sum(axis=0), starts).tolist())
        else:
            losses.append(
                [float(np.vdot(metric.row_losses(each), own)) for each, own in zip(outcomes, shares, strict=True)]
            )
    return list(zip(*losses, strict=True))


def _trial(fit: Fit, test: Dataset) -> Trial:
    """Its time is left out, so that equal runs are equal."""
    return Trial(fit_outcomes(fit, test), 0.0, conditions=_size(fit, len(test.schema.columns)))


def _size(fit: Fit, first_derived: int) -> int:
    """As `RuleModel.n_conditions` counts, without making the model."""
    conditions = fit.rules.conditions
    in_use = (column for position, column in enumerate(fit.derived, first_derived) if position in conditions.column)
    return count_conditions(conditions) + count_operators(in_use)


def measure(workers: Workers, recipes: Sequence[Recipe], purpose: Purpose, cells: Sequence[Cell]) -> Iterator[Floats]:
    """For each recipe in turn, a fit's result for each cell."""
    parts = [(table, tuple(fold for _, fold in group)) for table, group in groupby(cells, lambda cell: cell[0])]
    if len(recipes) * len(parts) < _TASKS_PER_THREAD * workers.count:
        parts = [(table, (fold,)) for table, fold in cells]
    results = workers.map(_run_task, [_Task(recipe, purpose, *part) for recipe in recipes for part in parts])
    for _ in recipes:
        yield np.array([row for _ in parts for row in next(results)])


def _answer(trials: Trials, task: _Task, cancel: CancelFlag) -> Trial | None:
    recipe = trials.recipe_for(task.recipe, task.purpose, task.table, cancel)
    fold = trials.prepared(task.purpose, task.table)[task.folds[0]]
    fit = recipe.fit(fold.training, cancel)
    return None if cancel[0] else _trial(fit, fold.test)


def held_out(workers: Workers, trials: Trials, recipes: Sequence[Recipe], purpose: Purpose) -> list[list[HeldOut]]:
    """For each recipe and table, the answers for the test rows."""
    tasks = [_Task(recipe, purpose, table, (fold,)) for recipe in recipes for table, fold in trials.cells(purpose)]
    results = filter(None, workers.map(_answer, tasks))
    return [[HeldOut(table, [next(results) for _ in table.folds]) for table in trials.tables[purpose]] for _ in recipes]


def _model(trials: Trials, task: tuple[Recipe, int, bool], cancel: CancelFlag) -> RuleModel:
    recipe, seed, with_errors = task
    model = Plan(recipe, seed, trials.guidance).learn(trials.tables["whole"][0].dataset, cancel)
    if not (with_errors and takes_intervals(model)):
        return model
    # Rules that add err otherwise than rules that multiply.
    plan = Plan(recipe, seed, trials.guidance.linked(model.link == "log"))
    (table,) = trials.tables["fresh"]
    return HeldOut(table, [PlanContender(plan)(table, fold, cancel) for fold in table.folds]).given_to(model)


def whole_models(
    workers: Workers, trials: Trials, recipes: Sequence[Recipe], seed: int, *, with_errors: bool
) -> Iterator[RuleModel]:
    """What `learn` makes of all the rows of a search's only table. Errors for intervals are of the held-out rows."""
    return workers.map(_model, [(recipe, seed, with_errors) for recipe in recipes])


def log_costs(results: Floats) -> Floats:
    """The mean log2 of conditions and of work, over the last axis but one."""
    return np.log2(np.maximum(results[..., [CONDITIONS, WORK]], 1)).mean(axis=-2)
