"""A table prepared for the search: scaled columns, their bins, and the candidate ramps of each."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, inner_kernel, summing_helper
from rulewright.learning.vectors import Singles, padded

Records = NDArray[Any]
Bins = NDArray[np.uint8]

CUTS = ("quantile", "range", "crisp")
QUANTILE, RANGE, CRISP = range(len(CUTS))
# Bin 0 holds the missing values. The rarest categories share the last bin, and count as unseen.
MISSING_BIN, RARE_BIN, ALL_BINS = 0, 255, 256
NUMBER_BINS = 32
RAMPS = 2 * NUMBER_BINS
_GRID = 128
# How far a ramp reaches to each side, and at every how manyth edge. Wide neighbours are much alike, and get tuned.
_RAMP_WIDTHS = ((0.0, 1), (0.1, 2), (0.25, 4), (0.5, 4))
# Scaled values are kept within this, so that float32 arithmetic on them stays finite.
EXTREME = 1e6
# A spread this many times that of the middle half of the distinct values comes from a far-off code, such as 99999999.
_FAR_OFF = 1000

COLUMN = np.dtype(
    [
        ("categorical", "?"),
        ("named", "?"),  # It holds the membership of a user's set...
        ("source", "i8"),  # ...on this column. Any other column is its own source.
        ("operators", "i8"),  # Of a derived column. They count as conditions while any rule tests it.
        ("fee", "f8"),  # What an invented column must gain for each row, meanwhile.
        ("listed", "?"),  # Its categories are single values of a number, so no condition can name "all others".
        ("monotone", "f8"),  # 1 if it may only raise the score, -1 if only lower it, or 0.
        ("bins", "i8"),  # That of missing values included.
        ("has_missing", "?"),
        ("whole", "?"),  # All its values are whole numbers.
        ("origin", "f8"),  # scaled = (value - origin) / spread
        ("spread", "f8"),
        ("lowest", "f8"),
        ("highest", "f8"),
        ("bin_value", "f4", NUMBER_BINS + 1),  # The mean of its scaled values.
        ("bin_category", "i4", ALL_BINS),
        ("ramps", "i8"),
        ("ramp_start", "f4", RAMPS),
        ("ramp_slope", "f4", RAMPS),
        ("ramp_excess", "f4", RAMPS),  # The log of its width over the column's spread near it.
    ],
    align=True,
)


# What lies between one bin of a number and the next.
_EDGE = np.dtype([("share_below", "f8"), ("last_value", "f8"), ("next_value", "f8")])


class Table(NamedTuple):
    columns: Records  # (columns,) of COLUMN
    scaled: Singles  # (columns, padded rows); NaN if missing. A category's cell holds its bin.
    bins: Bins  # (padded rows, columns)
    first_bins: NDArray[np.int64]  # (columns + 1,): where each starts in a histogram of all columns
    counts: Singles  # (padded rows,): how many of the user's rows each is


class _Workspace(NamedTuple):
    """For one column at a time. The first four are (rows,), with an entry for each distinct value, in order."""

    raw: Floats
    masses: Floats  # The weight of the rows that have it.
    scaled: Floats
    bins: Floats
    grid: Floats  # (_GRID + 1,): evenly spaced quantiles
    edges: Records  # (NUMBER_BINS + 1,) of _EDGE: that after each bin


def prepare_table(
    values: Floats, weights: Floats, categories: list[int], cuts: str, unnamed_last: bool = False
) -> Table:
    """`values` is (rows, columns). `categories` holds each column's number of categories, 0 for a number.

    With `unnamed_last`, each column's last category stands for all that cannot be named.
    """
    rows, width = values.shape
    table = Table(
        np.zeros(width, COLUMN),
        np.zeros((width, padded(rows)), np.float32),
        np.zeros((padded(rows), width), np.uint8),
        np.zeros(width + 1, np.int64),
        np.zeros(padded(rows), np.float32),
    )
    table.counts[:rows] = np.maximum(weights, 1)
    table.columns["source"] = np.arange(width)
    by_column = values.T.copy()
    for index, count in enumerate(categories):
        if count:
            _bin_categories(table, index, by_column[index], weights, count, unnamed_last)
    # Missing values are set aside by the kernel; without NaN, NumPy sorts several times faster.
    numbers, order = np.flatnonzero(~table.columns["categorical"]), np.empty((width, rows), np.intp)
    order[numbers] = np.argsort(np.fmin(by_column[numbers], np.inf), axis=1)
    raw, masses, scaled, bins = np.empty((4, rows))
    workspace = _Workspace(raw, masses, scaled, bins, np.empty(_GRID + 1), np.empty(NUMBER_BINS + 1, _EDGE))
    # The weights are copied because a read-only array is another type, for which the kernel would be compiled again.
    _bin_numbers(table, by_column, order, weights.copy(), CUTS.index(cuts), workspace)
    np.cumsum(table.columns["bins"], out=table.first_bins[1:])
    return table


def table_rows(table: Table, start: int, stop: int) -> Table:
    """A run of its rows, in the same bins. `start` is a whole number of vectors, as is `stop` unless it is the end."""
    rows = slice(start, padded(stop))
    return table._replace(
        scaled=np.ascontiguousarray(table.scaled[:, rows]), bins=table.bins[rows], counts=table.counts[rows]
    )


def table_sample(table: Table, chosen: NDArray[np.intp], chances: Singles) -> Table:
    """Rows that were drawn by these chances, and so stand for all."""
    rows, counts = np.resize(chosen, padded(len(chosen))), np.zeros(padded(len(chosen)), np.float32)
    counts[: len(chosen)] = table.counts[chosen] / chances
    return table._replace(scaled=table.scaled.take(rows, axis=1), bins=table.bins[rows], counts=counts)


def table_columns(table: Table, places: list[int]) -> Table:
    """Some of its columns. Their sources are left as they are."""
    columns = table.columns[places]
    bins = np.ascontiguousarray(table.bins[:, places])
    return Table(columns, table.scaled[places], bins, _first_bins(columns), table.counts)


def withhold(columns: Records, places: slice | list[int]) -> None:
    """From now on, these offer no condition to a search. Rules that test them still work."""
    for field in ("ramps", "categorical", "listed", "has_missing"):
        columns[field][places] = 0


def joined(left: Table, right: Table) -> Table:
    """Side by side. Memberships that end `left.scaled` keep their places, as columns that offer no condition."""
    fillers = np.zeros(len(left.scaled) - len(left.columns), COLUMN)
    fillers["bins"], fillers["source"] = 1, len(left.columns) + np.arange(len(fillers))
    columns = np.concatenate([left.columns, fillers, right.columns], dtype=COLUMN)
    bins = np.hstack([left.bins, np.zeros((len(left.bins), len(fillers)), np.uint8), right.bins])
    return Table(columns, np.vstack([left.scaled, right.scaled]), bins, _first_bins(columns), left.counts)


def on_other_rows(table: Table, cells: Iterable[tuple[int, Floats]], weights: Floats) -> Table:
    """Enough of a table to tune rules on: the columns whose places and cells are given, scaled as in `table`."""
    rows = len(weights)
    scaled, counts = np.zeros((len(table.scaled), padded(rows)), np.float32), np.zeros(padded(rows), np.float32)
    bins, counts[:rows] = np.zeros((padded(rows), len(table.columns)), np.uint8), np.maximum(weights, 1)
    for place, values in cells:
        column = table.columns[place] if place < len(table.columns) else None
        if column is None or column["named"] or not column["spread"] + column["categorical"]:  # A membership.
            scaled[place, :rows] = values
        elif column["categorical"]:
            named, codes = (
                column["bin_category"][1 : min(column["bins"], RARE_BIN)],
                (np.fmax(values, -1) + 1).astype(int),
            )
            bin_of = np.full(max(codes.max(), named.max(initial=0) + 1) + 1, RARE_BIN, np.uint8)
            bin_of[0], bin_of[named + 1] = MISSING_BIN, np.arange(1, len(named) + 1)
            bins[:rows, place] = bin_of[codes]
        else:
            scaled[place, :rows] = ((values - column["origin"]) / column["spread"]).clip(-EXTREME, EXTREME)
            bins[:rows, place] = ~np.isnan(values)
    return table._replace(scaled=scaled, bins=bins, counts=counts)


def _first_bins(columns: Records) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(columns["bins"])])


def _bin_categories(table: Table, index: int, cells: Floats, weights: Floats, count: int, unnamed_last: bool) -> None:
    codes = (np.fmax(cells, -1) + 1).astype(np.intp)
    totals = np.bincount(codes, weights, count + 1)
    commonest = np.argsort(-totals[1:], kind="stable")[: np.count_nonzero(totals[1:])]
    named = (commonest[commonest < count - 1] if unnamed_last else commonest)[: RARE_BIN - 1]
    bin_of = np.full(count + 1, RARE_BIN, np.uint8)
    bin_of[0], bin_of[named + 1] = MISSING_BIN, np.arange(1, len(named) + 1)
    table.scaled[index, : len(cells)] = table.bins[: len(cells), index] = bin_of[codes]
    column = table.columns[index]
    column["categorical"], column["has_missing"] = True, totals[0] > 0
    column["bins"] = ALL_BINS if len(named) < len(commonest) else len(named) + 1
    column["bin_category"][1 : len(named) + 1] = named


@summing_helper
def _quantile(grid: Floats, share: float) -> float:
    step = int(share * _GRID + 0.5)
    return grid[1 if step < 1 else (step if step < _GRID else _GRID - 1)]


@summing_helper
def _add_ramps(column: Any, grid: Floats, edges: Records, cuts: int) -> None:
    """List the column's candidate ramps: at each edge between bins, those of `_RAMP_WIDTHS` that differ."""
    for edge in range(1, column.bins - 1):
        share, left, right = edges[edge].share_below, edges[edge].last_value, edges[edge].next_value
        below, above = np.float64(column.bin_value[edge]), np.float64(column.bin_value[edge + 1])
        middle = (left + right) / 2
        nearby = _quantile(grid, share + 0.4) - _quantile(grid, share - 0.4) if cuts == QUANTILE else 1.0
        last_width = 0.0
        for reach, spacing in _RAMP_WIDTHS:
            if column.bins > NUMBER_BINS // 2 and edge % spacing != spacing // 2:
                continue
            if cuts == QUANTILE:
                start, end = _quantile(grid, share - reach), _quantile(grid, share + reach)
            else:
                start, end = max(middle - reach, column.lowest), min(middle + reach, column.highest)
            start, end = (left, right) if cuts == CRISP else (min(start, below), max(end, above))
            if end - start > last_width:
                last_width = end - start
                column.ramp_start[column.ramps], column.ramp_slope[column.ramps] = start, 1 / last_width
                column.ramp_excess[column.ramps] = np.log(last_width / max(nearby, above - below))
                column.ramps += 1


@summing_helper
def _split_into_bins(column: Any, values: Floats, masses: Floats, total: float, edges: Records, bins: Floats) -> None:
    """Bin sorted distinct `values`. Bins are narrower in the tails, where rare classes live."""
    column.bins = 2
    so_far = mass = weighted = 0.0
    due = 1
    for index in range(len(values)):
        bins[index] = column.bins - 1
        so_far, mass, weighted = so_far + masses[index], mass + masses[index], weighted + masses[index] * values[index]
        column.bin_value[column.bins - 1] = weighted / mass
        full = len(values) <= NUMBER_BINS
        ahead = (so_far + (masses[index + 1] / 2 if index + 1 < len(values) else 0.0)) / total
        while due < NUMBER_BINS and ahead >= _BIN_SHARES[due]:
            due, full = due + 1, True
        if full and index + 1 < len(values):
            edge = edges[column.bins - 1]
            edge.share_below, edge.last_value, edge.next_value = so_far / total, values[index], values[index + 1]
            column.bins += 1
            mass = weighted = 0.0


_EVEN = np.arange(NUMBER_BINS) / NUMBER_BINS
_BIN_SHARES = np.round(0.35 * _EVEN + 0.65 * (1 - np.cos(np.pi * _EVEN)) / 2, 6) + 1e-9


@summing_helper
def _tally(cells: Floats, order: NDArray[np.intp], weights: Floats, raw: Floats, masses: Floats) -> tuple[int, float]:
    """Write the distinct finite values in order, and their weights. Gives their count and the total weight."""
    count, total = 0, 0.0
    for row in order:
        if abs(cells[row]) < 1e300:
            if count == 0 or cells[row] > raw[count - 1]:
                raw[count], masses[count] = cells[row], 0.0
                count += 1
            masses[count - 1] += weights[row]
            total += weights[row]
    return count, total


@summing_helper
def _scale(column: Any, values: Floats, masses: Floats, total: float, grid: Floats) -> None:
    """Scale sorted distinct `values` in place by the spread of their middle 90%, and fill `grid` with quantiles."""
    index, so_far = 0, masses[0]
    for step in range(_GRID + 1):
        while index + 1 < len(values) and so_far < total * (step / _GRID - 1e-9):
            index += 1
            so_far += masses[index]
        grid[step] = values[index]
    spread = _quantile(grid, 0.95) - _quantile(grid, 0.05)
    spread = spread if spread > 0 else values[-1] - values[0]
    column.origin, column.spread = _quantile(grid, 0.5), spread if spread > 0 else 1.0
    middle_half = values[3 * (len(values) - 1) // 4] - values[len(values) // 4]
    if 0 < _FAR_OFF * middle_half < spread:
        column.origin, column.spread = values[len(values) // 2], 2 * middle_half
    for array in (values, grid):
        for index in range(len(array)):
            array[index] = min(max((array[index] - column.origin) / column.spread, -EXTREME), EXTREME)
    column.lowest, column.highest = values[0], values[-1]


@inner_kernel
def _bin_numbers(
    table: Table, by_column: Floats, order: NDArray[np.intp], weights: Floats, cuts: int, workspace: _Workspace
) -> None:
    """Fill in the table's numeric columns. `by_column` is (columns, rows), and `order` sorts each of them."""
    raw, masses, scaled, bins, grid, edges = workspace
    for index in range(len(table.columns)):
        column, cells = table.columns[index], by_column[index]
        if column.categorical:
            continue
        count, total = _tally(cells, order[index], weights, raw, masses)
        if count == 0:
            count, total, raw[0], masses[0] = 1, 1.0, 0.0, 1.0
        column.whole = True
        for value in range(count):
            scaled[value] = raw[value]
            column.whole &= raw[value] == np.floor(raw[value])
        _scale(column, scaled[:count], masses, total, grid)
        _split_into_bins(column, scaled[:count], masses, total, edges, bins)
        _add_ramps(column, grid, edges, cuts)
        value = 0
        for row in order[index]:
            if np.isnan(cells[row]):
                table.scaled[index, row], column.has_missing = np.nan, True
                continue
            while value + 1 < count and cells[row] > raw[value]:
                value += 1
            table.scaled[index, row], table.bins[row, index] = scaled[value], bins[value]
