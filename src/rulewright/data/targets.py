"""What is to be predicted: the task, and the classes or numbers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewright.data.kinds import cell_counts
from rulewright.data.limits import check_classes
from rulewright.errors import InputError, option
from rulewright.model.inputs.cells import category_codes, category_text, is_gap, is_null, is_number, plain_number
from rulewright.model.inputs.encoding import encode_cells
from rulewright.model.inputs.frames import NUMERIC_KINDS, Cells, Coded, cells_of, coded
from rulewright.model.schema import UNSEEN, Column, Label, Schema, Task

_FEW_CLASSES = 10
# Whole numbers under one of these names are taken for classes up to this many.
_CLASS_NAMES = frozenset({"class", "label"})
_NAMED_CLASSES = 50


def name_of(target: Any, otherwise: str = "target") -> str:
    name = getattr(target, "name", None)
    return name if isinstance(name, str) and name else otherwise


def is_survival(target: Any) -> bool:
    """Whether it is an array of (event, time) records, as scikit-survival has them."""
    return isinstance(target, np.ndarray) and len(target.dtype.names or ()) == 2


def has_order(target: Any) -> bool:
    """Whether its type is an ordered one of categories."""
    is_text = getattr(getattr(target, "dtype", None), "name", "") in ("str", "string", "object")  # Slow to read.
    return not (is_text or isinstance(target, np.ndarray)) and getattr(cells_of(target), "ordered", False)


def survival_parts(target: Any) -> tuple[pd.Series, pd.Series]:
    """The events and the times. The field of truth values holds the events; of two numeric fields, the first does."""
    fields = sorted(target.dtype.names, key=lambda name: target.dtype[name].kind != "b")
    return pd.Series(target[fields[0]], name=fields[0]), pd.Series(target[fields[1]], name=fields[1])


def timed_events(events: NDArray[np.bool_], times: NDArray[np.float64]) -> NDArray[Any]:
    return np.rec.fromarrays([events, times], [("event", bool), ("time", float)])


def events_of(name: str, cells: Cells, positive: Label | None) -> NDArray[np.bool_]:
    """Whether the event came in each row. Any value but `positive` means that it had not come by the row's time."""
    labels = ("0", "1") if positive is None else (category_text(positive),)  # True and yes match 1 in any column.
    codes = encode_cells(cells, Column(name, "category", labels))
    if positive is None and UNSEEN in codes:
        seen = [category_text(cell) for cell, _ in cell_counts(coded(cells))]
        raise InputError(
            f"The event {name!r} holds {', '.join(map(repr, seen[:5]))}, and not 0 and 1 or true and false. "
            f"Say which value means that the event came, as in {option('positive', seen[-1])}."
        )
    if (unknown := np.isnan(codes)).any():
        raise InputError(
            f"The event {name!r} is missing in {unknown.sum():,} rows, first in row {unknown.argmax() + 1}."
        )
    return codes == len(labels) - 1


def grades_of(name: str, cells: Cells, classes: tuple[Label, ...], codes: NDArray[Any]) -> tuple[Label, ...]:
    """The classes from the lowest. Two classes need no order."""
    if len(classes) < 3:
        return ()
    if isinstance(cells, Coded) and cells.ordered:
        places = np.zeros(len(classes), np.intp)
        places[codes] = cells.indices
        return tuple(classes[code] for code in places.argsort())
    if None not in (numbers := [plain_number(str(label)) for label in classes]):
        return tuple(classes[code] for code in np.argsort(np.array(numbers), kind="stable"))
    example = option("order", f"{name}={','.join(map(str, classes[:3]))}")
    raise InputError(f"The target {name!r} is text, which has no order. Give it an ordered type, or pass {example}.")


def class_named(label: Any, schema: Schema) -> Label:
    names = tuple(map(category_text, schema.classes))
    (code,) = category_codes([label], Column(schema.target, "category", names))
    if not code >= 0:
        raise InputError(f"The target {schema.target!r} has no class {label!r}. It has {', '.join(names[:10])}.")
    return schema.classes[int(code)]


def weighted_quantile(values: NDArray[Any], weights: NDArray[Any], level: float) -> float:
    """The least value at or below which lies that share of the weight."""
    order = np.argsort(values)
    below = weights[order].cumsum()
    return float(values[order[below.searchsorted(level * below[-1] * (1 - 1e-9))]])


def task_of(target: Any) -> Task:
    """Regression for numbers, unless there are two of them, or a few whole ones that each recur."""
    if is_survival(target):
        return "survival"
    if has_order(target) and len(cell_counts(coded(cells_of(target)))) > 2:
        return "ordinal"
    cells = cells_of(target)
    if isinstance(cells, Coded):
        values = [cell for cell in cells.cells if not is_gap(cell)]
        if cells.declared or not all(map(is_number, values)):
            return "classification"
        cells = encode_cells(cells, Column(name_of(target)))
    if cells.dtype.kind not in NUMERIC_KINDS:
        return "regression" if cells.dtype.kind == "m" else "classification"
    known = cells[~np.isnan(cells)]
    distinct = np.unique(known)
    most = _NAMED_CLASSES if name_of(target).casefold() in _CLASS_NAMES else _FEW_CLASSES
    few = len(distinct) <= max(2, min(most, len(known) // (2 if len(distinct) <= _FEW_CLASSES else 5)))
    return "classification" if few and (distinct == np.round(distinct)).all() else "regression"


def encoded_target(name: str, cells: Cells, task: Task) -> tuple[tuple[Label, ...], NDArray[Any]]:
    """The classes, if the task has any, and the target as a Dataset holds it."""
    of_classes = task in ("classification", "ordinal")
    classes, values = _classes_of(name, cells) if of_classes else ((), encode_cells(cells, Column(name)))
    if (unknown := ~np.isfinite(values)).any():
        raise InputError(
            f"The target {name!r} is missing (NaN) or infinity in {unknown.sum():,} of its rows, "
            f"first in row {unknown.argmax() + 1}. Leave those rows out."
        )
    if len(classes) == 1:
        raise InputError(f"The target {name!r} has only one class, {classes[0]!r}, so there is nothing to learn.")
    check_classes(name, len(classes))
    return classes, np.asarray(values, np.int32 if classes else np.float64)


def _classes_of(name: str, cells: Cells) -> tuple[tuple[Label, ...], NDArray[np.float64]]:
    """The labels in sorted order, and each row's index among them."""
    if not isinstance(cells, Coded) and cells.dtype.kind == "M":
        raise InputError(f"The target {name!r} holds dates. Rulewright predicts classes or numbers.")
    distinct = coded(cells)
    counts = cell_counts(distinct)
    values = [cell.item() if isinstance(cell, np.generic) else cell for cell, _ in counts]
    # As `np.unique` has them: only the file reader tidies labels.
    label: Any = (lambda cell: cell) if all(isinstance(each, bool | int | float) for each in values) else category_text
    classes = tuple(sorted(set(map(label, values)) - {np.inf, -np.inf}))
    index = {each: code for code, each in enumerate(classes)}
    return classes, distinct.spread([np.nan if is_null(c) else index.get(label(c), np.nan) for c in distinct.cells])
