"""A table with its target, encoded for learning."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, read_only
from rulewright.data.kinds import column_of
from rulewright.data.limits import check_width
from rulewright.data.targets import classes_of, name_of, numbers_of
from rulewright.errors import InputError, suggestion
from rulewright.model.cells import category_codes, category_text
from rulewright.model.encoding import encode_cells, interleave
from rulewright.model.frames import Cells, Coded, Frame, cells_of, frame_of
from rulewright.model.schema import Column, Schema, Task

Rows = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Dataset:
    """All arrays are read-only and C-ordered."""

    schema: Schema
    values: Floats  # (rows, columns), encoded as `Column` says. None is infinite.
    target: NDArray[Any]  # int32 indices into the classes, or float64 numbers.
    weights: Floats
    # Which of the caller's rows these are, if some had no weight and were left out.
    kept: Rows | None = None

    def __len__(self) -> int:
        return len(self.target)

    def take(self, rows: NDArray[Any]) -> "Dataset":
        values, target, weights = (read_only(array[rows]) for array in (self.values, self.target, self.weights))
        return Dataset(self.schema, values, target, weights, None if self.kept is None else self.kept[rows])


def make_dataset(
    rows: Any,
    target: Any,
    task: Task,
    *,
    sample_weight: Any = None,
    class_weight: Any = None,
    infinity_is_gap: bool = False,
) -> Dataset:
    """Rows of weight zero count as absent. An infinity counts as its column's largest or smallest finite value."""
    frame, truth, name = frame_of(rows), cells_of(target), name_of(target)
    _check_shape(frame, len(truth.indices if isinstance(truth, Coded) else truth))
    weights = _sample_weights(sample_weight, frame.n_rows)
    kept = None if sample_weight is None or weights.all() else np.flatnonzero(weights)
    if kept is not None:
        frame, truth, weights = _frame_rows(frame, kept), _cell_rows(truth, kept), weights[kept]
    classes, encoded = classes_of(name, truth) if task == "classification" else ((), numbers_of(name, truth))
    if len(classes) == 1:
        raise InputError(f"The target {name!r} has only one class, {classes[0]!r}, so there is nothing to learn.")
    columns, values = _features(rows, frame)
    values = _finite(values, infinity_is_gap)
    dataset = Dataset(Schema(columns, name, classes), read_only(values), read_only(encoded), read_only(weights), kept)
    return with_class_weights(dataset, class_weight)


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
    labels = Column(schema.target, "category", tuple(map(category_text, schema.classes)))
    codes = dict(zip(class_weight, category_codes(class_weight, labels), strict=True))
    given = {int(code): class_weight[label] for label, code in codes.items() if code >= 0}
    unknown = [label for label, code in codes.items() if not code >= 0]
    # As in scikit-learn, a spare label is no mistake if every class has a weight: a fold may lack a rare class.
    if unknown and len(given) < len(schema.classes):
        raise InputError(f"The target has no class {unknown[0]!r}.{suggestion(str(unknown[0]), labels.categories)}")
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
    try:
        weights = np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers.") from error
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"{what} must be finite and not negative.")
    return weights


def _sample_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = _weights(sample_weight, "Sample weights")
    if weights.shape not in ((), (n_rows,)):
        raise InputError(f"sample_weight has the shape {weights.shape}, but the table has {n_rows:,} rows.")
    if not weights.any():
        raise InputError("Every sample weight is zero, so there is nothing to learn from.")
    return np.broadcast_to(weights, n_rows)


def _cell_rows(cells: Cells, kept: Rows) -> Cells:
    return cells._replace(indices=cells.indices[kept]) if isinstance(cells, Coded) else cells[kept]


def _frame_rows(frame: Frame, kept: Rows) -> Frame:
    return frame._replace(
        n_rows=len(kept),
        column=lambda position: _cell_rows(frame.column(position), kept),
        matrix=None if frame.matrix is None else frame.matrix[kept],
    )


def _features(rows: Any, frame: Frame) -> tuple[tuple[Column, ...], Floats]:
    names = frame.names or [f"x{position}" for position in range(frame.n_columns)]
    if frame.matrix is not None:
        return tuple(map(Column, names)), np.ascontiguousarray(frame.matrix, np.float64)
    # `read_table` leaves the spellings that it merged on the frame.
    spellings = getattr(rows, "attrs", {}).get("spellings", {})
    untyped = isinstance(rows, np.ndarray) and rows.dtype.kind in "UST"
    columns, encoded = [], []
    for position, name in enumerate(names):
        cells = frame.column(position)
        columns.append(column_of(name, cells, spellings.get(name, {}), untyped=untyped))
        encoded.append(encode_cells(cells, columns[-1]))
    return tuple(columns), interleave(encoded, frame.n_rows)


def _finite(values: Floats, infinity_is_gap: bool) -> Floats:
    infinite = np.isinf(values)
    if not infinite.any():
        return values
    finite = np.where(infinite, np.nan, values)
    if not infinity_is_gap:
        np.copyto(finite, np.fmax.reduce(finite), where=values == np.inf)
        np.copyto(finite, np.fmin.reduce(finite), where=values == -np.inf)
    return finite
