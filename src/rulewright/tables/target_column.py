"""Which of a file's columns is the target, and whether it holds classes or numbers."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewright.data.limits import check_classes
from rulewright.data.targets import task_of
from rulewright.errors import InputError
from rulewright.model.cells import category_text
from rulewright.model.schema import Task, folded
from rulewright.tables.grid import as_text
from rulewright.tables.options import ReadingOptions
from rulewright.tables.reading import RawTable

_TARGET_NAMES = ("target", "class", "label")
_MOST_NUMERIC_CLASSES = 99


def target_name(table: RawTable, options: ReadingOptions, taken: Collection[str | None]) -> tuple[str, str]:
    """The target, and why it is."""
    if options.target is not None:
        if (name := table.find(options.target)) in taken:
            raise InputError(f"The target {name!r} cannot also be given to --ignore, --time or --group.")
        return name, "as asked"
    free = [name for name in table.columns if name not in taken]
    if not free:
        raise InputError("No column is left to be the target.")
    if declared := [name for name in map(table.find, table.grid.declared_outputs) if name in free]:
        return declared[0], "the file's declared output"
    for wanted in _TARGET_NAMES:
        for name in free:
            if folded(name) == wanted:
                return name, "by its name; --target picks another"
    return free[-1], "the last column; --target picks another"


def target_and_task(
    cells: pd.Series, table: RawTable, options: ReadingOptions, lines: NDArray[np.int64], predictions: bool
) -> tuple[pd.Series, Task]:
    name, kind = str(cells.name), cells.dtype.kind
    if kind == "M":
        raise InputError(f"The target {name!r} holds dates. Pass --target to name a column of classes or numbers.")
    if kind == "O" and options.task == "regression":
        numbers = pd.to_numeric(cells.astype("str"), errors="coerce")
        if numbers.hasnans:
            raise InputError(
                f"Regression needs numbers, but the target {name!r} has {cells[numbers.isna()].iloc[0]!r}."
            )
        return numbers, "regression"
    if kind == "f" and (infinite := np.isinf(cells.to_numpy())).any():
        raise InputError(f"In {table.grid.unit} {lines[infinite][0]}, the target {name!r} is infinite.")
    task = options.task or ("regression" if predictions and _is_graded(cells, table) else task_of(cells))
    if task == "regression":
        return cells, task
    n_classes = cells.nunique()
    if kind != "O" and n_classes > _MOST_NUMERIC_CLASSES:
        raise InputError(
            f"The target {name!r} has {n_classes:,} different numbers, which calls for --task regression. "
            f"If each really is a class, pass --categorical {name!r}."
        )
    if n_classes > max(20, 0.7 * len(cells)) and kind == "O":
        raise InputError(
            f"The target {name!r} has {n_classes:,} different values in {len(cells):,} rows, like an identifier. "
            "Pass --target to name the column to predict."
        )
    check_classes(name, n_classes)
    return cells if kind == "O" else _numeric_labels(cells, table, predictions), task


def _numeric_labels(cells: pd.Series, table: RawTable, predictions: bool) -> pd.Series:
    """Labels that print as the file spells them: 1, 1.0, +1 or 0.5."""
    if (cells != cells.round()).any() or cells.abs().max() >= 2**63:
        return cells.map(category_text).astype("category")
    spelled = {text.strip() for text in as_text(table.columns[str(cells.name)].cells).unique().to_pylist()}
    whole = cells.astype(np.int64)
    labels = whole.unique().tolist()
    if predictions or any(str(label) in spelled for label in labels if label > 0):
        return whole
    if all(f"{label}.0" in spelled for label in labels):
        return cells.astype(np.float64)
    signed = {label: f"+{label}" if f"+{label}" in spelled else str(label) for label in labels}
    return whole.map(signed).astype("category") if any("+" in text for text in signed.values()) else whole


def _is_graded(cells: pd.Series, table: RawTable) -> bool:
    """Models that give probabilities of over two classes have a column for each. Without such, 3 to 8 is a scale."""
    if cells.dtype.kind == "O" or cells.nunique() <= 2:
        return False
    endings = {name.rpartition("_")[2] for name in table.columns if "_" in name}
    return not all({category_text(label), str(float(label))} & endings for label in cells.unique())
