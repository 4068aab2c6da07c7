"""How many rows two tables share, whatever the order of their rows and columns."""

from collections.abc import Sequence

import numpy as np

from rulewright.compiled import Floats
from rulewright.data.copies import originals, row_hashes
from rulewright.data.dataset import Dataset
from rulewright.model.inputs.cells import category_key, category_text, recoded


def shared_rows(table: Dataset, other: Dataset) -> int:
    """The rows of `table` that are copies of rows of `other`. Rows that agree by chance are not counted."""
    pairs = _paired_columns(table, other)
    if not pairs:
        return 0
    ours, theirs = (
        _cells(each, columns) for each, columns in zip((table, other), zip(*pairs, strict=True), strict=True)
    )
    if np.array_equal(np.sort(row_hashes(ours, [])), np.sort(row_hashes(theirs, []))):
        return len(table)
    both = np.vstack([theirs, ours])
    first = originals(both[:, 1:], [both[:, 0]])
    return 0 if first is None else int(np.count_nonzero(first[len(other) :] < len(other)))


def _paired_columns(table: Dataset, other: Dataset) -> list[tuple[int, int]]:
    """By name if most names are shared, and otherwise by position if the widths are equal."""
    ours, theirs = table.schema.positions, other.schema.positions
    named = [(position, theirs[name]) for name, position in ours.items() if name in theirs]
    if 2 * len(named) > min(len(ours), len(theirs)):
        return named
    return [(position, position) for position in ours.values()] if len(ours) == len(theirs) else []


def _cells(dataset: Dataset, positions: Sequence[int]) -> Floats:
    """The target, and then these columns."""
    schema = dataset.schema
    target = _comparable(dataset.target, [*map(category_text, schema.classes)])
    return np.column_stack(
        [target, *(_comparable(dataset.values[:, at], schema.columns[at].categories) for at in positions)]
    )


def _comparable(cells: Floats, categories: Sequence[str]) -> Floats:
    """Each table numbers its categories in its own way, and file formats differ in a number's last digits."""
    if categories:
        return recoded(cells, [*map(category_key, categories)])
    with np.errstate(over="ignore"):
        return cells.astype(np.float32).astype(np.float64)
