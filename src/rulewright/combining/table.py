"""Several models' predictions with the truth, checked and arranged for combining."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewright.combining.members import find_members
from rulewright.compiled import Floats
from rulewright.data.dataset import Dataset, Rows, sampled_rows
from rulewright.data.folds import make_folds
from rulewright.errors import InputError
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_inference import arrange
from rulewright.model.combiner_rules import BlendRule, Member
from rulewright.model.fingerprint import Fingerprint, fingerprint
from rulewright.model.schema import Schema

# Past this, sums of squares lose every other model.
_LARGEST = 1e30
# On fewer rows, a good model may equal the truth by luck.
_LEAST_ROWS_OF_A_LEAK = {"number": 5, "class": 20}


@dataclass(frozen=True, eq=False)
class PredictionTable:
    """Every row has at least one prediction."""

    truth: Dataset  # Without its values, which are arranged as `predictions`.
    members: tuple[Member, ...]
    predictions: Floats  # (rows, outputs, members), with NaN where one is missing.
    # Of the table as it was given, whatever is taken from it later.
    all_models: tuple[str, ...]
    fingerprint: Fingerprint | None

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

    def take(self, rows: Rows) -> "PredictionTable":
        return replace(self, truth=self.truth.take(rows), predictions=self.predictions[rows])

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

    def model(self, rules: Sequence[BlendRule], log_floor: float | None = None, origin: float = 0.0) -> CombinerModel:
        """A combiner with as few of this table's models as the rules need."""
        if any(gate.signal.kind in ("disagreement", "departure") for rule in rules for gate in rule.gates):
            members = self.members
        else:
            named = {name for rule in rules for name in rule.models}
            members = tuple(self.members[position] for position in self._covering(named))
        used = {member.name for member in members}
        dropped = tuple(name for name in self.all_models if name not in used)
        return CombinerModel(self.schema, members, tuple(rules), dropped, log_floor, origin, self.fingerprint)


def prediction_table(dataset: Dataset, *, check_leaks: bool = True) -> PredictionTable:
    """Rows and models with no prediction at all are left out."""
    members, schema = find_members(dataset), dataset.schema
    names = [column.name for column in schema.columns]
    extremes = np.fmax(np.fmax.reduce(dataset.values), -np.fmin.reduce(dataset.values))
    if (extremes >= _LARGEST).any():
        name = names[int((extremes >= _LARGEST).argmax())]
        raise InputError(
            f"Column {name!r} holds a prediction past {_LARGEST:g}. Leave a cell empty if the model has none."
        )
    if np.isnan(extremes).all():
        raise InputError("The table holds no predictions: every cell beside the target is empty.")
    if dataset.time is not None or dataset.groups is not None:
        make_folds(dataset)  # Refuses now what no validation could use.
    predictions = arrange(dataset.values, names, members, len(schema.classes))
    models = tuple(member.name for member in members)
    trace = fingerprint(dataset.values)
    table = PredictionTable(dataset.without_columns(), members, predictions, models, trace)
    table = without_empty(table)
    if check_leaks:
        _refuse_leaks(table)
    return table


def without_empty(table: PredictionTable) -> PredictionTable:
    if not table.has_gaps:
        return table
    present = ~np.isnan(table.predictions[:, 0])
    if not (rows := present.any(axis=1)).all():
        table = table.take(np.flatnonzero(rows))
    return table.only(table.members[member].name for member in np.flatnonzero(present.any(axis=0)))


def _refuse_leaks(table: PredictionTable) -> None:
    if table.schema.classes:
        cells, truth, kind = table.predictions[np.arange(len(table)), table.target], np.ones(len(table)), "class"
    else:
        cells, truth, kind = table.predictions[:, 0], table.target, "number"
    # A copy that went through single precision is still a copy.
    tolerance = np.minimum(1e-7 * np.abs(truth), 1e-5 * np.ptp(truth))
    for member, column in zip(table.members, cells.T, strict=True):
        if (np.abs(column[:100] - truth[:100]) > tolerance[:100]).any():  # Spares a pass over an honest column.
            continue
        present = ~np.isnan(column)
        equal = (np.abs(column - truth) <= tolerance)[present].all()
        if equal and present.sum() >= _LEAST_ROWS_OF_A_LEAK[kind] and np.ptp(table.target[present]) > 0:
            raise InputError(
                f"{member.name!r} equals the target on every row, so it is a copy of the truth or a model predicting "
                "its own training rows. Leave it out, or give predictions for rows that the model has not seen."
            )
