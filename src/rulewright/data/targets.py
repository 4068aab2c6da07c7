"""What is to be predicted: the task, and the classes or numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewright.data.kinds import category_column, cell_counts
from rulewright.data.limits import check_classes
from rulewright.errors import InputError
from rulewright.model.cells import is_gap, is_number
from rulewright.model.encoding import encode_cells
from rulewright.model.frames import NUMERIC_KINDS, Cells, Coded, cells_of, coded
from rulewright.model.schema import Column, Label, Task

_FEW_CLASSES = 10
# Whole numbers under one of these names are taken for classes up to this many.
_CLASS_NAMES = frozenset({"class", "label"})
_NAMED_CLASSES = 50


def name_of(target: Any) -> str:
    name = getattr(target, "name", None)
    return name if isinstance(name, str) and name else "target"


def task_of(target: Any) -> Task:
    """Regression for numbers, unless there are two of them, or a few whole ones that each recur."""
    cells = cells_of(target)
    if isinstance(cells, Coded):
        values = [cell for cell in cells.cells if not is_gap(cell)]
        if cells.declared or not all(map(is_number, values)):
            return "classification"
        cells = encode_cells(cells, Column(name_of(target)))
    if cells.dtype.kind not in NUMERIC_KINDS:
        return "classification"
    known = cells[~np.isnan(cells)]
    distinct = np.unique(known)
    most = _NAMED_CLASSES if name_of(target).casefold() in _CLASS_NAMES else _FEW_CLASSES
    few = len(distinct) <= max(2, min(most, len(known) // (2 if len(distinct) <= _FEW_CLASSES else 5)))
    return "classification" if few and (distinct == np.round(distinct)).all() else "regression"


def numbers_of(name: str, cells: Cells) -> NDArray[np.float64]:
    numbers = np.asarray(encode_cells(cells, Column(name)), np.float64)
    _refuse_unknown(name, ~np.isfinite(numbers))
    return numbers


def classes_of(name: str, cells: Cells) -> tuple[tuple[Label, ...], NDArray[np.int32]]:
    """The labels in sorted order, and each row's index among them."""
    if not isinstance(cells, Coded) and cells.dtype.kind == "M":
        raise InputError(f"The target {name!r} holds dates. Rulewright predicts classes or numbers.")
    distinct = coded(cells)
    counts = cell_counts(distinct)
    values = [cell.item() if isinstance(cell, np.generic) else cell for cell, _ in counts]
    classes: tuple[Label, ...]
    if all(isinstance(value, bool | int | float) for value in values):
        classes = tuple(sorted(value for value in values if abs(value) != np.inf))
        index = {label: code for code, label in enumerate(classes)}
        codes = distinct.spread([index.get(cell, np.nan) for cell in distinct.cells])
    else:
        column = category_column(name, counts, {})
        classes, codes = column.categories, encode_cells(distinct, column)
    _refuse_unknown(name, np.isnan(codes))
    check_classes(name, len(classes))
    return classes, codes.astype(np.int32)


def _refuse_unknown(name: str, unknown: NDArray[np.bool_]) -> None:
    if unknown.any():
        raise InputError(
            f"The target {name!r} is missing (NaN) or infinity in {unknown.sum():,} of its rows, "
            f"first in row {unknown.argmax() + 1}. Leave those rows out."
        )
