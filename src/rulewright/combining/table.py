"""Several models' predictions with the truth, checked and arranged for combining."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from rulewright.combining.leaks import leak_warnings
from rulewright.combining.members import find_members
from rulewright.combining.roles import context_columns, find_roles
from rulewright.combining.timing import timed
from rulewright.compiled import Floats, read_only
from rulewright.data.dataset import Dataset, Rows, sampled_rows
from rulewright.data.folds import make_folds
from rulewright.errors import InputError
from rulewright.evaluation.metrics import METRICS, Metric, pinball
from rulewright.model.combiner import CombinerModel, Trace
from rulewright.model.combiner_inference import arrange, medians
from rulewright.model.combiner_rules import BlendRule, Member, NonNegative
from rulewright.model.fingerprint import Fingerprint, fingerprint
from rulewright.model.inputs.cells import category_codes, recoded
from rulewright.model.inputs.encoding import interleave
from rulewright.model.inputs.long_form import LEVEL
from rulewright.model.schema import Column, Schema
from rulewright.model.sets import Categories
from rulewright.model.summaries.profiles import with_categories

# Past this, sums of squares lose every other model.
_LARGEST = 1e30
# Errors last, so the dates are taken in at most so many spells when standard errors are worked out.
_MOST_SPELLS = 100
_SIGNED_COLUMNS = 30


@dataclass(frozen=True, eq=False)
class PredictionTable:
    """Every row has at least one prediction."""

    # Its values are those of `context`, and then `_signatures`. Its times are as `timed` gives them, and `kept`
    # numbers the caller's rows.
    truth: Dataset
    members: tuple[Member, ...]
    predictions: Floats  # (rows, outputs, members), with NaN where one is missing.
    context: tuple[Column, ...]
    metric: Metric
    levels: Floats | None  # Each row's quantile, if the metric is pinball or absolute error.
    # Of the table as it was given, whatever is taken from it later.
    all_models: tuple[str, ...]
    fingerprint: Fingerprint | None
    tasks: tuple[str, ...]
    # How the table was understood, and what looks wrong with it.
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.target)

    @property
    def names(self) -> list[str]:
        return [member.name for member in self.members]

    @property
    def schema(self) -> Schema:
        return self.truth.schema

    @property
    def target(self) -> NDArray[Any]:
        return self.truth.target

    @property
    def scorer(self) -> Metric:
        """The metric for just these rows, in their order."""
        return pinball(self.levels) if self.metric.name == "pinball" and self.levels is not None else self.metric

    @cached_property
    def median(self) -> Floats:
        return medians(self.predictions)

    def _delay(self) -> int:
        """The number of dates that most truths take to arrive."""
        date, known_at = self.truth.time, self.truth.known_at
        return 0 if date is None or known_at is None else int(np.quantile(known_at - date, 0.9))

    def spells(self) -> float:
        """How many stretches of time the rows cover whose errors do not overlap. Without a time, there is no end."""
        return np.inf if self.truth.time is None else (np.ptp(self.truth.time) + 1) / (self._delay() + 1)

    def clusters(self) -> Rows:
        """Rows of one group err together, or else those of a spell that lasts until its truths are known."""
        if (date := self.truth.time) is None or self.truth.groups is not None:
            return self.truth.clusters()
        return (date - date.min()) // max(min(self._delay() + 1, np.ptp(date) // 10), 1 + np.ptp(date) // _MOST_SPELLS)

    def take(self, rows: Rows) -> "PredictionTable":
        levels = None if self.levels is None else self.levels[rows]
        return replace(self, truth=self.truth.take(rows), predictions=self.predictions[rows], levels=levels)

    def sample(self, count: int, seed: int) -> "PredictionTable":
        return self if len(self) <= count else self.take(sampled_rows(len(self), count, seed))

    @cached_property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.predictions.min()))

    def _covering(self, names: Iterable[str]) -> list[int]:
        """The positions of these models, and of as few others as it takes to leave every row a prediction."""
        kept = np.isin(self.names, list(names))
        if self.has_gaps:
            present = ~np.isnan(self.predictions[:, 0])
            while (bare := ~present[:, kept].any(axis=1)).any():
                kept[present[bare].sum(axis=0).argmax()] = True
        kept[0] |= not kept.any()
        return np.flatnonzero(kept).tolist()

    def only(self, names: Iterable[str]) -> "PredictionTable":
        """These models, and any others that are needed to stand in for their gaps."""
        kept = self._covering(names)
        if len(kept) == len(self.members):
            return self
        members = tuple(self.members[position] for position in kept)
        return replace(self, members=members, predictions=self.predictions.take(kept, axis=2))

    def trace(self, model: CombinerModel) -> Trace:
        """Of a model that was fitted to any rows of the same table."""
        members, columns = {name: at for at, name in enumerate(self.names)}, [each.name for each in self.context]
        predictions = self.predictions.take([members[name] for name in model.positions], axis=2)
        context = self.truth.values[:, [columns.index(column.name) for column in model.context_columns]]
        for cells, column in zip(context.T, model.context_columns, strict=True):
            if column.kind == "category":  # The model lists fewer categories, so its codes differ.
                own = self.context[columns.index(column.name)]
                cells[:] = recoded(cells, category_codes(own.categories, column))
        return model.trace(predictions, context)

    def answers_of(self, model: CombinerModel) -> Floats:
        return self.trace(model).answers

    def _nonnegative(self) -> NonNegative:
        """A target that touches 0, or stays above it where models do not, has a floor. Others may just be high."""
        if self.schema.classes or (lowest := self.target.min()) < 0:
            return ""
        floored = lowest == 0 or self.metric.name == "rmsle" or np.fmin.reduce(self.predictions, axis=None) < 0
        return "always" if floored else "with the median"

    def _combiner(self, members: tuple[Member, ...], rules: Sequence[BlendRule], **settings: Any) -> CombinerModel:
        used = {member.name for member in members}
        dropped = tuple(name for name in self.all_models if name not in used)
        conditions = [condition for rule in rules for condition in rule.conditions]
        tested = {condition.column for condition in conditions}
        named = [(each.column, each.set.values) for each in conditions if isinstance(each.set, Categories)]
        # A model keeps no value that its rules do not name, and so no order, in which an unlisted one would be a gap.
        columns = (
            with_categories(
                msgspec.structs.replace(column, ordered=False),
                {value for name, values in named if name == column.name for value in values},
            )
            for column in self.schema.columns
        )
        derived = (column for column in self.context if column.expression and column.name in tested)
        schema = msgspec.structs.replace(self.schema, columns=(*columns, *derived))
        if self.metric.name == "pinball" and self.levels is not None and LEVEL not in self.tasks:
            settings["quantile"] = float(self.levels[0])
        return CombinerModel(
            schema, members, tuple(rules), dropped, trained_on=self.fingerprint, tasks=self.tasks, **settings
        )

    def weighing(self, rules: Sequence[BlendRule], **settings: Any) -> CombinerModel:
        """A combiner over all these models, in which the weight of a missing one is shared among the others."""
        return self._combiner(self.members, rules, shares_missing=True, nonnegative=self._nonnegative(), **settings)

    def averaging(self, rules: Sequence[BlendRule], origin: float) -> CombinerModel:
        """A combiner as the paper has them, with as few of these models as the rules need."""
        needed = self._covering(name for rule in rules for name in rule.models)
        return self._combiner(tuple(self.members[position] for position in needed), rules, origin=origin)


def _only_columns(dataset: Dataset, names: list[str]) -> Dataset:
    schema = dataset.schema
    if len(names) == len(schema.columns):
        return dataset
    positions = [schema.positions[name] for name in names]
    columns = tuple(schema.columns[position] for position in positions)
    return replace(
        dataset, schema=msgspec.structs.replace(schema, columns=columns), values=dataset.values[:, positions]
    )


def _arranged(models: Dataset) -> tuple[tuple[Member, ...], Floats]:
    members, names = find_members(models), list(models.schema.positions)
    extremes = np.fmax(np.fmax.reduce(models.values), -np.fmin.reduce(models.values))
    if (extremes >= _LARGEST).any():
        name = names[int((extremes >= _LARGEST).argmax())]
        raise InputError(
            f"Column {name!r} holds a prediction past {_LARGEST:g}. Leave a cell empty if the model has none."
        )
    if np.isnan(extremes).all():
        raise InputError("The table holds no predictions: every cell beside the target is empty.")
    return members, arrange(models.values, names, members, len(models.schema.classes))


def _signatures(predictions: Floats) -> list[Floats]:
    """A few columns in place of the many predictions, by which folds tell copies of a row from rows that differ."""
    cells = predictions.reshape(len(predictions), -1)[:, :_SIGNED_COLUMNS]
    mixing = np.random.default_rng(0).random((3, cells.shape[1]))
    return [np.nansum(cells * each, axis=1) for each in mixing]


def _scoring(
    dataset: Dataset, metric: Metric | None, quantile: float | None, tasks: Sequence[str]
) -> tuple[Metric, Floats | None]:
    """The metric, and each row's quantile if it has one."""
    of_quantiles = LEVEL in tasks or quantile is not None
    metric = metric or METRICS["log_loss" if dataset.schema.classes else "pinball" if of_quantiles else "rmse"]
    if of_quantiles and dataset.schema.classes:
        raise InputError("Classes have no quantiles.")
    if of_quantiles and metric.name != "pinball":
        raise InputError(f"Forecasts of quantiles are judged by pinball, not by {metric.name}.")
    if metric.name == "rmsle" and dataset.target.min() < 0:
        raise InputError("rmsle needs a target that is never negative.")
    if LEVEL in tasks:
        return metric, dataset.values[:, dataset.schema.positions[LEVEL]]
    if quantile is not None and not 0 < quantile < 1:
        raise InputError(f"A quantile lies between 0 and 1, and {quantile} does not.")
    return metric, np.full(len(dataset), quantile or 0.5) if metric.name in ("mae", "pinball") else None


def prediction_table(
    dataset: Dataset,
    *,
    metric: Metric | None = None,
    quantile: float | None = None,
    context: Sequence[str] = (),
    gap: int | None = None,
    tasks: Sequence[str] = (),
    check_leaks: bool = True,
) -> PredictionTable:
    """Rows and models with no prediction at all are left out. Without a `gap`, the table itself may imply one."""
    metric, levels = _scoring(dataset, metric, quantile, tasks)
    roles = find_roles(dataset, context, tasks)
    members, predictions = _arranged(_only_columns(dataset, roles.models))
    truth = dataset.target == 0 if dataset.schema.classes else dataset.target
    dataset, notes = timed(dataset, roles, gap, predictions[:, 0, :20] - truth[:, None])
    if dataset.time is not None or dataset.groups is not None:
        make_folds(dataset)  # Refuses now what no validation could use.
    columns, values = context_columns(dataset, roles.context)
    values += _signatures(predictions)
    kept = np.arange(len(dataset)) if dataset.kept is None else dataset.kept
    rows = replace(dataset, values=read_only(interleave(values, len(dataset))), kept=kept)
    models = (*(member.name for member in members), *roles.left_out)
    trace = fingerprint(dataset.values, dataset.schema.columns)
    table = PredictionTable(rows, members, predictions, tuple(columns), metric, levels, models, trace, tuple(tasks))
    table = without_empty(table)
    warnings = leak_warnings(table.names, table.predictions, table.target) if check_leaks else ()
    return replace(table, notes=(*roles.notes, *notes), warnings=tuple(warnings))


def without_empty(table: PredictionTable) -> PredictionTable:
    if not table.has_gaps:
        return table
    present = ~np.isnan(table.predictions[:, 0])
    if not (rows := present.any(axis=1)).all():
        table = table.take(np.flatnonzero(rows))
    return table.only(table.members[member].name for member in np.flatnonzero(present.any(axis=0)))
