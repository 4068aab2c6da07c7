"""A table with its target, encoded for learning."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewright.compiled import Floats, read_only
from rulewright.data.copies import is_tally, originals
from rulewright.data.kinds import column_of, recorded_readings
from rulewright.data.limits import check_width
from rulewright.data.targets import (
    class_named,
    encoded_target,
    events_of,
    grades_of,
    is_survival,
    name_of,
    survival_parts,
    timed_events,
)
from rulewright.errors import InputError, concerning, suggestion
from rulewright.model.inputs.cells import category_text
from rulewright.model.inputs.encoding import append_derived, encode_cells, encode_target, interleave
from rulewright.model.inputs.frames import NUMERIC_KINDS, Cells, Coded, Frame, cells_of, frame_of
from rulewright.model.schema import Column, Schema, Task

Rows = NDArray[np.intp]
RowLabels = Any  # An array, or an ordered pandas Categorical.
Seed = int | Sequence[int]

_SURVIVAL_ALONE = "This target is an (event, time) pair. That is for FuzzyRuleSurvival, or the task 'survival'."
_SMALL_FRAME_CELLS = 200_000
# A frequency table of more observations is repeated to about this many rows, which are evidence enough.
_MOST_TALLIED_ROWS = 250_000
# Among fewer rows, as in a frequency table, it is no surprise if one outweighs the rest.
_ROWS_TO_OUTWEIGH = 50
# Beyond this, sums and squares of weights could overflow. Only their ratios count.
_EXTREME_WEIGHT = 1e30


@dataclass(frozen=True, eq=False)
class Dataset:
    """Every field but the schema has an entry for each row, or is None. `take` and `sample` keep them together."""

    schema: Schema
    # These three are read-only and C-ordered.
    values: Floats  # (rows, columns), encoded as `Column` says. None is infinite.
    target: NDArray[Any]  # int32 indices into the classes, or float64 numbers.
    weights: Floats
    _: KW_ONLY
    # Which of the caller's rows these are, if some had no weight and were left out, or were counts and were repeated.
    kept: Rows | None = None
    # How long each row was at risk, when the target is a count.
    exposure: Floats | None = None
    # Whether the event came, when the target is a time.
    event: NDArray[np.bool_] | None = None
    # These stay as they were given, since a stored run knows its tables by them. `time_values` reads a time.
    groups: RowLabels | None = None
    time: RowLabels | None = None
    known_at: RowLabels | None = None  # When each row's truth arrived.
    # Once `as_evidence` has made the weights counts of evidence: how much the row matters, for each unit of that.
    importance: Floats | None = None
    # Which table of a family the row belongs to, for a search.
    sites: RowLabels | None = None

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: NDArray[Any]) -> "Dataset":
        parts = {name: part[rows] for name, part in vars(self).items() if name != "schema" and part is not None}
        frozen: dict[str, Any] = {name: read_only(part) for name, part in parts.items() if isinstance(part, np.ndarray)}
        return replace(self, **parts | frozen)

    def sample(self, count: int, seed: Seed) -> "Dataset":
        return self if len(self) <= count else self.take(sampled_rows(len(self), count, seed))

    def with_derived(self, columns: Sequence[Column]) -> "Dataset":
        """To a learner they are columns like any other."""
        if not columns:
            return self
        values, schema = append_derived(self.values, self.schema, columns)
        return replace(self, schema=schema, values=read_only(values))

    def without_columns(self) -> "Dataset":
        """All that is known of the rows but their values, which are most of what `take` copies."""
        return replace(self, values=self.values[:, :0])

    def labels(self) -> NDArray[Any]:
        """The target as its user knows it."""
        if self.event is not None:
            return timed_events(self.event, self.target)
        return np.array(self.schema.classes)[self.target] if self.schema.classes else self.target

    def rates(self) -> tuple[Floats, Floats]:
        """The target for each unit of exposure, and the exposure."""
        if self.exposure is None:
            return self.target, np.ones(len(self))
        return self.target / np.where(self.exposure > 0, self.exposure, 1), self.exposure

    def with_positive(self, label: Any = None) -> "Dataset":
        """With one of two classes as the event: `label`, or the one that it is already, or else the rarer."""
        schema = self.schema
        if len(schema.classes) != 2 and label is not None:
            raise InputError(f"Only one of two classes can be positive, and {schema.target!r} is not two classes.")
        if len(schema.classes) != 2 or (label is None and schema.positive is not None):
            return self
        if label is None:
            earlier, later = np.bincount(self.target, self.weights, 2)
            label = schema.classes[int(later <= earlier * (1 + 1e-9))]
        return replace(self, schema=msgspec.structs.replace(schema, positive=class_named(label, schema)))

    def clusters(self) -> Rows:
        """A number for each row. Rows of one group, or else of one date, or else copies of one row, err together."""
        labels = self.time if self.groups is None else self.groups
        labels = self.records() if labels is None else labels
        return np.arange(len(self)) if labels is None else pd.factorize(labels)[0]

    def observed(self) -> list[NDArray[Any]]:
        """The target, and what belongs to it."""
        return [part for part in (self.target, self.exposure, self.event) if part is not None]

    def originals(self) -> Rows | None:
        """For each row, the first of which it is a copy, or else itself. None if there are no copies."""
        return originals(self.values, self.observed())

    def records(self) -> Rows | None:
        """As `originals`, where copies may differ in their dates, as when one record is exported on several days."""
        exact, undated = self.originals(), np.array([column.kind != "date" for column in self.schema.columns])
        if undated.all() or not undated.any() or len(undated) != self.values.shape[1]:
            return exact
        first = originals(np.ascontiguousarray(self.values[:, undated]), self.observed())
        return exact if first is None else first if exact is None else first[exact]


def sampled_rows(n_rows: int, count: int, seed: Seed) -> Rows:
    """At most `count` of the rows, in their order."""
    if n_rows <= count:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, count, replace=False))


def make_dataset(
    rows: Any,
    target: Any,
    task: Task,
    *,
    sample_weight: Any = None,
    class_weight: Any = None,
    exposure: Any = None,
    event: Any = None,
    positive: Any = None,
    groups: Any = None,
    time: Any = None,
    known_at: Any = None,
    sites: Any = None,
    infinity_is_missing: bool = False,
) -> Dataset:
    """Rows of weight zero count as absent. An infinity counts as its column's largest or smallest finite value."""
    if is_survival(target):
        event, target = survival_parts(target)
    if (event is not None) != (task == "survival"):
        raise InputError(_SURVIVAL_ALONE if event is not None else "Survival needs an event beside each time.")
    named = {
        role: name_of(given, role) for role, given in (("event", event), ("exposure", exposure)) if given is not None
    }
    if event is not None:
        event = events_of(named["event"], cells_of(event), positive)
    frame, truth, name = frame_of(rows), cells_of(target), name_of(target)
    _check_shape(frame, len(truth.indices if isinstance(truth, Coded) else truth))
    weights = sample_weights(sample_weight, frame.n_rows)
    roles = {"exposure": exposure, "event": event, "groups": groups, "time": time, "known_at": known_at, "sites": sites}
    parts = {role: _per_row(given, frame.n_rows, role) for role, given in roles.items() if given is not None}
    if exposure is not None:
        parts["exposure"] = _weights(parts["exposure"], "Exposures")
    if sample_weight is not None and not weights.all():
        kept = np.flatnonzero(weights)
        frame, truth, weights = _frame_rows(frame, kept), _cell_rows(truth, kept), weights[kept]
        parts = {role: part[kept] for role, part in parts.items()} | {"kept": kept}
    with concerning("Without the rows of weight 0") if "kept" in parts else nullcontext():
        classes, encoded = encoded_target(name, truth, task)
    columns, values = _features(rows, frame)
    read = recorded_readings(target).get(name)
    reading = Column(name, **read.reading) if read and read.reading else None
    arrays = map(read_only, (_finite(values, infinity_is_missing), encoded, weights))
    grades = grades_of(name, truth, classes, encoded) if task == "ordinal" else ()
    timed, positive = (positive, None) if task == "survival" else (None, positive)
    schema = Schema(columns, name, classes, reading, timed, grades, named.get("event"), named.get("exposure"))
    dataset = Dataset(schema, *arrays, **parts)
    _check_outcome(dataset)
    # The rarer class is settled before class weights can change which that is.
    dataset = dataset if positive is None and class_weight is None else dataset.with_positive(positive)
    return with_class_weights(dataset if sample_weight is None else _counts_repeated(dataset), class_weight)


def _check_outcome(dataset: Dataset) -> None:
    schema, target = dataset.schema, dataset.target
    if dataset.exposure is not None:
        if schema.task != "regression":
            raise InputError(f"An exposure goes with a count or an amount, and {schema.target!r} is for {schema.task}.")
        idle = dataset.exposure == 0
        if count := np.count_nonzero(idle if idle.all() else idle & (target != 0)):
            raise InputError(f"In {count:,} of the rows {schema.target!r} has no rate, since the exposure is 0.")
    if dataset.event is not None:
        if target.min() < 0:
            raise InputError(f"A time cannot be negative, but {schema.target!r} has {target.min():g}.")
        if not dataset.event.any():
            raise InputError(f"By {schema.event!r} the event came in no row, so there is nothing to learn.")


def _counts_repeated(dataset: Dataset) -> Dataset:
    """A frequency table as the rows that it counts, so that they are evidence and can fall in different folds."""
    counts = dataset.weights
    if (counts % 1).any() or not np.ptp(counts) or not is_tally(dataset.values, dataset.observed()):
        return dataset
    repeats = np.ceil(counts * min(1.0, _MOST_TALLIED_ROWS / counts.sum())).astype(np.intp)
    kept = np.arange(len(dataset)) if dataset.kept is None else dataset.kept
    return replace(dataset, weights=counts / repeats, kept=kept).take(np.repeat(np.arange(len(dataset)), repeats))


def _per_row(given: Any, n_rows: int, role: str) -> RowLabels:
    noun = {"groups": "group", "sites": "site", "known_at": "time when the truth was known"}.get(role, role)
    if np.ndim(given) != 1 or len(given) != n_rows:
        raise InputError(f"Give one {noun} for each of the {n_rows} rows.")
    ordered = getattr(getattr(given, "dtype", None), "ordered", False)
    labels = pd.Categorical(given) if ordered else np.asarray(given)
    if missing := np.count_nonzero(pd.isna(labels)):
        raise InputError(f"The {noun} is missing in {missing} of {n_rows} rows. Fill it in, or leave those rows out.")
    return labels


def with_class_weights(dataset: Dataset, class_weight: Any) -> Dataset:
    """`class_weight` is None, a mapping from labels, or "balanced", which gives each class the same total."""
    if class_weight is None:
        return dataset
    if not dataset.schema.classes:
        raise InputError("Class weights apply to classification, and this target is a number.")
    if isinstance(class_weight, Mapping):
        factors = _class_factors(dataset.schema, class_weight)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(dataset.target, dataset.weights)
        factors = totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, 1))
    else:
        raise InputError(f'class_weight must be "balanced" or a mapping from labels to weights, not {class_weight!r}.')
    weighted = replace(dataset, weights=read_only(dataset.weights * factors[dataset.target]))
    if weighted.weights.all():
        return weighted
    if np.count_nonzero(factors) < 2:
        raise InputError("At least two classes need a weight above zero.")
    numbered = replace(weighted, kept=np.arange(len(dataset)) if dataset.kept is None else dataset.kept)
    return numbered.take(np.flatnonzero(weighted.weights))


def _class_factors(schema: Schema, class_weight: Mapping[Any, Any]) -> Floats:
    codes = dict(zip(class_weight, encode_target(list(class_weight), schema), strict=True))
    given = {int(code): class_weight[label] for label, code in codes.items() if code >= 0}
    unknown = [label for label, code in codes.items() if not code >= 0]
    # As in scikit-learn, a spare label is no mistake if every class has a weight: a fold may lack a rare class.
    if unknown and len(given) < len(schema.classes):
        nearest = suggestion(str(unknown[0]), map(category_text, schema.classes))
        raise InputError(f"The target has no class {unknown[0]!r}.{nearest}")
    return _weights([given.get(code, 1) for code in range(len(schema.classes))], "Class weights")


def _check_shape(frame: Frame, n_targets: int) -> None:
    if not frame.n_rows:
        raise InputError("The table is empty: it has no rows.")
    if not frame.n_columns:
        raise InputError("The table has no columns to learn from, only its target.")
    if n_targets != frame.n_rows:
        raise InputError(f"The table has {frame.n_rows:,} rows, but the target has {n_targets:,}.")
    check_width(frame.n_columns)
    if frame.names and len(set(frame.names)) < frame.n_columns:
        raise InputError(f"The table has more than one column named {Counter(frame.names).most_common(1)[0][0]!r}.")


def _weights(given: Any, what: str) -> Floats:
    what += f" in {given.name!r}" if isinstance(given, pd.Series) and given.name is not None else ""
    if getattr(getattr(given, "dtype", None), "kind", "") == "M":  # NumPy would take their count of nanoseconds.
        raise InputError(f"{what} must be numbers, and these are dates.")
    try:
        weights = np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers.") from error
    if len(wrong := weights[~(np.isfinite(weights) & (weights >= 0))]):
        first = "missing" if np.isnan(wrong[0]) else f"{wrong[0]:g}"
        others = f", the first of {len(wrong):,} such" * (len(wrong) > 1)
        raise InputError(f"{what} must be finite and not negative, but one is {first}{others}.")
    return weights


def sample_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = _weights(sample_weight, "Sample weights")
    if weights.shape not in ((), (n_rows,)):
        raise InputError(f"sample_weight has the shape {weights.shape}, but the table has {n_rows:,} rows.")
    if not weights.any():
        raise InputError("Every sample weight is zero, so there is nothing to learn from.")
    weights = np.broadcast_to(weights, n_rows)
    share = 1 / (weights / weights.max()).sum()
    if share > 0.5 and np.count_nonzero(weights) >= _ROWS_TO_OUTWEIGH:
        logging.getLogger(__name__).warning(
            "One row has the weight %g, more than all the others together, so it decides most of the result.",
            weights.max(),
        )
    return weights if 1 / _EXTREME_WEIGHT < weights.max() < _EXTREME_WEIGHT else weights / weights.max()


def _cell_rows(cells: Cells, kept: Rows) -> Cells:
    return cells._replace(indices=cells.indices[kept]) if isinstance(cells, Coded) else cells[kept]


def _frame_rows(frame: Frame, kept: Rows) -> Frame:
    return frame._replace(
        n_rows=len(kept),
        column=lambda position: _cell_rows(frame.column(position), kept),
        matrix=None if frame.matrix is None else frame.matrix[kept],
    )


def _features(rows: Any, frame: Frame) -> tuple[tuple[Column, ...], Floats]:
    """`frame` holds those of the `rows` that have weight."""
    names = frame.names or [f"x{position}" for position in range(frame.n_columns)]
    readings = recorded_readings(rows)
    if not readings and (matrix := _matrix_of(rows, frame)) is not None:
        return tuple(map(Column, names)), np.ascontiguousarray(matrix, np.float64)
    untyped = isinstance(rows, np.ndarray) and rows.dtype.kind in "UST"
    columns, encoded = [], []
    for position, name in enumerate(names):
        cells = frame.column(position)
        columns.append(column_of(readings.get(name) or Column(name), cells, untyped=untyped))
        encoded.append(encode_cells(cells, columns[-1]))
    return tuple(columns), interleave(encoded, frame.n_rows)


def _matrix_of(rows: Any, frame: Frame) -> Floats | None:
    """Taking a small frame's columns one by one would cost a fifth of a fit. A large one is spared the extra copy."""
    if not isinstance(rows, pd.DataFrame) or rows.size > _SMALL_FRAME_CELLS or len(rows) > frame.n_rows:
        return frame.matrix
    plain = all(isinstance(dtype, np.dtype) and dtype.kind in NUMERIC_KINDS for dtype in rows.dtypes.tolist())
    return rows.to_numpy(np.float64) if plain else frame.matrix


def _finite(values: Floats, infinity_is_missing: bool) -> Floats:
    infinite = np.isinf(values)
    if not infinite.any():
        return values
    finite = np.where(infinite, np.nan, values)
    if not infinity_is_missing:
        np.copyto(finite, np.fmax.reduce(finite), where=values == np.inf)
        np.copyto(finite, np.fmin.reduce(finite), where=values == -np.inf)
    return finite
