"""How well a method does on rows that it did not learn from, beside the answer that needs no columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import nan
from time import thread_time
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import CancelFlag, Floats, Ints, brief_kernel, read_only
from rulewright.data.dataset import Dataset, Rows
from rulewright.data.folds import Fold, FoldedTable
from rulewright.data.targets import timed_events, weighted_quantile
from rulewright.evaluation.metrics import Metric, Outcomes
from rulewright.evaluation.verdict import Verdict, paired_verdict
from rulewright.learning.plan import Plan
from rulewright.learning.training import Fit
from rulewright.model.inference import class_scores, probabilities, winners
from rulewright.model.inputs.cells import category_codes, recoded
from rulewright.model.links import LINKS, Link
from rulewright.model.packed import PackedRules
from rulewright.model.rule_model import RuleModel
from rulewright.model.summaries.bands import with_bands


class Trial(NamedTuple):
    """A fit on one fold, and its answers for the fold's test rows."""

    outcomes: Outcomes
    seconds: float  # Processor time of the fit.
    rules: float = nan
    conditions: float = nan
    link: str | None = None


# Anything that can be cross-validated. It may be sent to other processes.
Contender = Callable[[FoldedTable, Fold, CancelFlag], Trial]


@dataclass(frozen=True)
class PlanContender:
    plan: Plan

    def __call__(self, table: FoldedTable, fold: Fold, cancel: CancelFlag) -> Trial:
        training, test = map(table.dataset.take, fold)
        start = thread_time()
        model = self.plan.for_part(training, table.dataset).learn(training, cancel)
        seconds = thread_time() - start
        return Trial(model_outcomes(model, test), seconds, model.n_rules, model.n_conditions, model.link)


def model_outcomes(model: RuleModel, test: Dataset) -> Outcomes:
    """`test` has the columns of the table that the model was learned from."""
    values = matrix_for(model, test)
    outcomes = rule_outcomes(model.packed, model.link_function if model.link else None, values, test)
    if model.threshold is None:
        return outcomes
    return outcomes._replace(predicted=model.choices(class_scores(model.packed, values)))


def answered(test: Dataset, answers: Floats) -> Outcomes:
    """The rows' truths beside these (rows, outputs) answers."""
    truth, weights = truths(test)
    return Outcomes.of(truth, answers, weights)


def truths(test: Dataset) -> tuple[NDArray[Any], Floats]:
    """As `Outcomes` holds them, with their weights."""
    if test.event is not None:
        return timed_events(test.event, test.target), test.weights
    if test.exposure is not None:
        return test.rates()[0], test.weights * test.exposure
    return test.target, test.weights


def matrix_for(model: RuleModel, dataset: Dataset) -> Floats:
    """What `model.read` gives for these rows. A model lists fewer categories than its table, under other codes."""
    dataset, columns = dataset.with_derived(model.derived_columns), model.schema.by_name()
    used = [dataset.schema.positions[name] for name in model.matrix_columns]
    values = dataset.values[:, used]
    for cells, column in zip(values.T, (dataset.schema.columns[position] for position in used), strict=True):
        if column.categories != columns[column.name].categories:
            cells[:] = recoded(cells, category_codes(column.categories, columns[column.name]))
    return read_only(values)


def fit_outcomes(fit: Fit, test: Dataset) -> Outcomes:
    return rule_outcomes(fit.rules, fit.link_function(test.schema), test.with_derived(fit.derived).values, test)


def rule_outcomes(rules: PackedRules, link: Link | None, values: Floats, test: Dataset) -> Outcomes:
    """`values` holds the columns of `test` that the rules were packed for. Without a `link`, the usual one is taken."""
    scores = class_scores(rules, values)
    if link is LINKS["hazard"]:  # Each fold's ratios are to a baseline of its own, so only centred ones can be pooled.
        scores -= scores.mean() if np.ptp(scores) else scores[0]
    if link or not test.schema.classes:
        return answered(test, link.inverse(scores) if link else scores)
    chances, chosen = _decided(scores, rules.inference)
    return Outcomes(test.target, chances, test.weights, chosen)


@brief_kernel
def _decided(scores: Floats, inference: int) -> tuple[Floats, Ints]:
    return probabilities(scores, inference), winners(scores)


def constant_outcomes(training: Dataset, test: Dataset, quantile: float | None = None) -> Outcomes:
    """The training rows' mean or `quantile`, or their shares of the classes, for every test row."""
    if count := len(training.schema.classes):
        answer = np.bincount(training.target, training.weights, count) / training.weights.sum()
    elif training.event is not None:
        answer = np.ones(1)
    elif quantile is not None:
        answer = np.array([weighted_quantile(training.target, training.weights, quantile)])
    else:
        truth, weights = truths(training)
        answer = np.average(truth, weights=weights, keepdims=True)
    return answered(test, np.tile(answer, (len(test), 1)))


@dataclass(frozen=True)
class HeldOut:
    """One contender's trials on all the folds of a table."""

    table: FoldedTable
    trials: Sequence[Trial]

    @property
    def outcomes(self) -> Outcomes:
        parts = [trial.outcomes for trial in self.trials]
        return Outcomes.joined(parts)._replace(folds=np.arange(len(parts)).repeat([len(each.truth) for each in parts]))

    @property
    def clusters(self) -> Rows:
        return self.table.dataset.clusters()[np.concatenate([test for _, test in self.table.folds])]

    def fold_losses(self, metric: Metric) -> Floats:
        return np.array([metric.loss(trial.outcomes) for trial in self.trials])

    def constant(self, quantile: float | None = None) -> "HeldOut":
        """The same rows, answered without looking at them."""
        dataset = self.table.dataset.without_columns()
        trials = [
            Trial(constant_outcomes(dataset.take(train), dataset.take(test), quantile), 0.0)
            for train, test in self.table.folds
        ]
        return HeldOut(self.table, trials)

    def given_to(self, model: RuleModel) -> RuleModel:
        """The model with these errors, from which it makes intervals.

        It may be worse than the folds' models. If their bounds miss too many of its own rows, its errors there stand.
        """
        rows = np.concatenate([test for _, test in self.table.folds])
        tested = self.table.dataset.without_columns().take(rows)
        truth, weights, exposure = tested.target, tested.weights, 1 if tested.exposure is None else tested.exposure
        bounded = with_bands(model, truth, self.outcomes.predicted * exposure, weights)
        own = model_outcomes(model, self.table.dataset).predicted[rows] * exposure
        if bounded.bands and bounded.bands.are_too_narrow(truth, own, weights):
            bounded = with_bands(model, truth, own, weights)
        return cast(RuleModel, bounded)

    def against(self, baseline: "HeldOut", metric: Metric) -> Verdict:
        return paired_verdict(metric, self.outcomes, baseline.outcomes, self.clusters)
