"""Which repeated rows are copies of one observation, and which are observations that happen to agree.

Rows of a few yes/no columns must repeat, and each repeat is evidence. Rows of twenty measurements repeat only when they
were copied: by a join, by oversampling, or by pasting a file twice. So repeats count as copies where there are far more
of them than chance gives. Chance is the larger of two estimates:

- what independent columns with these shares of values would give;
- what the near misses suggest, which are rows that differ in one column alone. They allow for dependent columns.
"""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, helper, kernel, read_only

Hashes = NDArray[np.uint64]
Rows = NDArray[np.intp]

_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
# Repeats are copies if there are this many times more than chance gives, and this many of its deviations more again.
_EXCESS, _DEVIATIONS = 3.0, 4.0
# A row that makes up this share of a table, and is there this often, is a common case such as "all zero".
_COMMON_SHARE, _COMMON_COUNT = 1 / 16, 10
# Where chance would give this many pairs of equal rows, a table without any has been tallied.
_TELLING_PAIRS = 5.0


def originals(values: Floats, outcomes: Sequence[NDArray[Any]]) -> Rows | None:
    """For each row, the first row of which it is a copy, or else itself. None if the table has no copies.

    `outcomes` are the target, and whatever else was observed with it.
    """
    hashes = row_hashes(values, outcomes)
    if _all_differ(hashes):
        return None
    first = _first_with_key(hashes)
    counts = np.bincount(first, minlength=len(first))
    distinct = np.flatnonzero(counts)
    if len(distinct) ** 2 <= len(first):  # Each is there more often than there are rows to choose from.
        return None
    columns = _column_hashes(values, outcomes, distinct)
    copied = np.zeros(len(first), np.bool_)
    copied[distinct] = _copied(hashes[distinct], counts[distinct].astype(np.float64), columns)
    return np.where(copied[first], first, np.arange(len(first))) if copied.any() else None


def is_tally(values: Floats, outcomes: Sequence[NDArray[Any]]) -> bool:
    """Whether each row stands once although rows like these must repeat, as in a frequency table."""
    n_rows = len(values)
    if n_rows < 2 or not _all_differ(row_hashes(values, outcomes)):
        return False
    pairs, levels = n_rows * (n_rows - 1) / 2, []
    for column in _column_hashes(values, outcomes, np.arange(n_rows)):
        counts = np.unique(column, return_counts=True)[1]
        pairs *= float(counts @ (counts - 1)) / (n_rows * (n_rows - 1))
        levels.append(len(counts))
        if pairs < _TELLING_PAIRS and prod(levels) > 2 * n_rows:
            return False
    # A small table cannot surprise by its lack of repeats, but it can fill the grid of its columns' values.
    return pairs >= _TELLING_PAIRS or 2 * max(levels) <= n_rows


def _copied(hashes: Hashes, counts: Floats, columns: Iterator[Hashes]) -> NDArray[np.bool_]:
    """Of distinct rows, each there `counts` times. The first of `columns` is the target."""
    n_rows = counts.sum()
    suspect = (counts > 1) & (counts < max(_COMMON_COUNT, _COMMON_SHARE * n_rows))
    repeats = float((counts[suspect] - 1).sum())
    judged = suspect | (counts == 1)

    def explained(by_chance: float) -> bool:
        return bool(repeats <= _EXCESS * by_chance + _DEVIATIONS * by_chance**0.5)

    independent = np.full(len(counts), n_rows - 1)
    for position, column in enumerate(columns):
        shares = (_totals(column, counts) - 1) / (n_rows - 1)
        independent *= shares
        agreement = shares.mean()
        if agreement == 1:
            continue
        near_misses = (_totals(hashes - column, counts) - counts) * (agreement / (1 - agreement))
        if explained(near_misses[judged].sum()):
            return np.zeros_like(suspect)
        if not position:  # The same values with other outcomes show that this very row is met again and again.
            suspect &= counts > _EXCESS * near_misses
    return suspect & (not explained(independent[judged].sum()))


def _totals(keys: Hashes, counts: Floats) -> Floats:
    """For each entry, the sum of the counts of all that have its key."""
    first = _first_with_key(keys)
    return np.bincount(first, counts)[first].astype(np.float64, copy=False)


def _all_differ(hashes: Hashes) -> bool:
    ordered = np.sort(hashes)
    return not np.count_nonzero(ordered[1:] == ordered[:-1])


def row_hashes(values: Floats, outcomes: Sequence[NDArray[Any]]) -> Hashes:
    """A row's hash is the sum of its cells', so that a column is left out by subtracting it."""
    hashes = _summed_hashes(read_only(values), len(outcomes))
    for position, outcome in enumerate(outcomes):
        hashes += _one_column(outcome, position)
    return hashes


def _column_hashes(values: Floats, outcomes: Sequence[NDArray[Any]], rows: Rows) -> Iterator[Hashes]:
    for position, column in enumerate([*outcomes, *values.T]):
        yield _one_column(column[rows], position)


def _one_column(cells: NDArray[Any], position: int) -> Hashes:
    return _summed_hashes(read_only(cells.astype(np.float64).reshape(-1, 1)), position)


@helper
def _mixed(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(32))) * _SCRAMBLE
    bits = (bits ^ (bits >> np.uint64(29))) * _SCRAMBLE
    return bits ^ (bits >> np.uint64(32))


@kernel
def _summed_hashes(values: Floats, first_position: int) -> Hashes:
    hashes = np.zeros(len(values), np.uint64)
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value = values[row, column]
            cell = np.float64(np.inf if np.isnan(value) else value + 0.0)  # Zeros and NaNs get one pattern each.
            hashes[row] += _mixed(cell.view(np.uint64) + np.uint64(first_position + column + 1) * _SCRAMBLE)
    return hashes


@kernel
def _first_with_key(keys: Hashes) -> Rows:
    """For each entry, the first that has its key. Keys are hashes already, so their low bits choose the slot."""
    size = 2
    while size < 2 * len(keys):
        size *= 2
    slots, first = np.full(size, -1, np.int32), np.empty(len(keys), np.intp)
    for entry in range(len(keys)):
        slot = np.int64(keys[entry] & np.uint64(size - 1))
        while slots[slot] >= 0 and keys[slots[slot]] != keys[entry]:
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot] = entry
        first[entry] = slots[slot]
    return first
