"""The smallest change to a row that gives it another class.

Smallest means the fewest columns, and among those the least movement: a number's move counts as a part of its
training span, and another category, or a value for a blank, counts 1. Between the corners of its fuzzy sets a rule's
fit is straight in each column. So the corners are tried, one more column at a time, and a change that works is then
drawn back toward the row for as long as it still does, and its moves are traded against each other.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import floor, isfinite, log10
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, read_only
from rulewright.errors import InputError, concerning
from rulewright.model.expressions import evaluate
from rulewright.model.inference import class_scores
from rulewright.model.inputs.encoding import interleave
from rulewright.model.packed import corners
from rulewright.model.rule_base import RuleBase
from rulewright.model.schema import UNSEEN, Column, find_column
from rulewright.model.sets import AnyOf, Falling, FuzzySet, Gaussian, Rising, Trapezoid

Status = Literal["already", "reached", "impossible", "not found"]

# The changes that are tried for each number of columns. Past this, only the most promising are carried on.
_MOST_TRIED = 20_000
_MOST_DRAWN_BACK = 300
# A call of the model costs about as much as this many rows in it, so few rows are each tried at several values.
_TRIED_AT_ONCE = 256
# The sets of columns within which one move is traded against another.
_MOST_TRADED = 3
# Where fits are not straight between corners, this many more values are tried across the span.
_GRID = 33


class Reach(NamedTuple):
    status: Status
    values: Floats  # The row's `used_columns`, changed if the class was reached.


class _Lever(NamedTuple):
    """A column that may change."""

    position: int
    stops: Floats  # The values to try.
    width: float = 0.0  # Of the span; 0 for categories in no order.
    digits: int = 0  # New values have this many decimals.


def _corners(fuzzy_set: FuzzySet) -> Iterator[float]:
    if isinstance(fuzzy_set, AnyOf):
        yield from (corner for part in fuzzy_set.parts for corner in _corners(part))
    elif isinstance(fuzzy_set, Gaussian):
        yield fuzzy_set.centre
    elif isinstance(fuzzy_set, Rising | Falling | Trapezoid):
        yield from filter(isfinite, corners(fuzzy_set))


def _lever(model: RuleBase, column: Column, cells: Floats, straight: bool) -> _Lever:
    """`cells` are those of the rows in question. They stand in for a span that the model does not hold."""
    position = model.used_columns.index(column.name)
    if column.kind == "category":
        # Categories that no rule names are not listed, and all act alike.
        other = column.unlisted and not column.ordered and (not column.shares or column.shares[-1] > 0)
        codes = np.array([*range(len(column.categories)), *[UNSEEN] * other], np.float64)
        return _Lever(position, codes, len(codes) - 1.0 if column.ordered else 0.0)
    tested = [each.set for rule in model.rules for each in rule.conditions if each.column == column.name]
    marks = np.array([corner for fuzzy_set in tested for corner in _corners(fuzzy_set)])
    known = np.array([*column.span, *column.cuts]) if column.span else np.r_[cells[np.isfinite(cells)], marks]
    if not len(known):
        return _Lever(position, known)
    low, high = known.min(), known.max()
    width = float(high - low) or 1.0
    seen = np.r_[column.cuts, column.span, cells[np.isfinite(cells)]]
    whole = column.kind == "date" or (len(seen) > 0 and not (seen % 1).any())
    digits = 0 if whole else 3 - floor(log10(width))
    steps = np.r_[marks, low, high, np.linspace(low, high, 0 if straight else _GRID)] * 10.0**digits
    # A step to either side as well, since a sharp edge belongs to one side only.
    stops = np.unique(np.round((np.round(steps) + np.array([[-1], [0], [1]])) / 10.0**digits, digits))
    return _Lever(position, stops[(stops >= low) & (stops <= high)], width, digits)


def _is_straight(model: RuleBase, names: Sequence[str]) -> bool:
    """Whether the best that these columns can do is sure to lie at corners."""
    numbers = {name for name in names if model.schema.by_name()[name].kind != "category"}
    if not numbers:
        return True
    if numbers.intersection(model.schema.sources_of(column.name for column in model.derived_columns)):
        return False
    for rule in model.rules:
        tested = [each for each in rule.conditions if each.column in numbers]
        if len({each.column for each in tested}) < len(tested) or any(isinstance(e.set, Gaussian) for e in tested):
            return False
    return model.inference == "add" and model.conjunction == "product" and len(model.schema.classes) == 2


class _Search:
    def __init__(self, model: RuleBase, goal: int, levers: Sequence[_Lever], straight: bool) -> None:
        self.model, self.goal, self.levers, self.straight = model, goal, levers, straight

    def scores(self, rows: Floats) -> Floats:
        if self.model.derived_columns:
            cells = dict(zip(self.model.used_columns, rows.T, strict=True))
            derived = [evaluate(column.expression or column.name, cells) for column in self.model.derived_columns]
            rows = interleave([*rows.T, *derived], len(rows))
        return class_scores(self.model.packed, read_only(np.ascontiguousarray(rows)))

    def arrived(self, rows: Floats) -> NDArray[np.bool_]:
        return np.asarray(self.model.choices(self.scores(rows)) == self.goal)

    def costs(self, rows: Floats, row: Floats) -> Floats:
        costs = np.zeros(len(rows))
        for position, _, width, _ in self.levers:
            cells, own = rows[:, position], row[position]
            costs += np.abs(cells - own) / width if width and isfinite(own) else differs(cells, own)
        return costs

    def widened(self, rows: Floats, row: Floats, in_order: bool) -> Floats:
        """Each of `rows` with one more column changed. `in_order` makes each set of changes only once."""
        changed, grown = differs(rows, row), []
        for position, stops, _, _ in self.levers:
            free = rows[~changed[:, position : None if in_order else position + 1].any(axis=1)]
            others = stops[stops != row[position]]
            grown.append(np.repeat(free, len(others), axis=0))
            grown[-1][:, position] = np.tile(others, len(free))
        return np.concatenate(grown)

    def drawn_back(self, rows: Floats, row: Floats, lever: _Lever) -> Floats:
        """By narrowing down among the lever's round values. Every row that is returned has been seen to arrive."""
        position, scale, rows = lever.position, 10.0**lever.digits, rows.copy()
        open_ = np.flatnonzero(rows[:, position] != row[position])
        far, own = np.round(rows[open_, position] * scale), row[position] * scale
        near = np.where(far > own, np.floor(own), np.ceil(own))
        # A double has no room for more halvings than these.
        for _ in range(64):
            if not (wide := np.abs(far - near) > 1).any():
                break
            open_, far, near = open_[wide], far[wide], near[wide]
            count = max(_TRIED_AT_ONCE // len(open_), 1)
            # (rows, count + 2), from the value that is known to fail to the one that is known to work.
            steps = near[:, None] + np.trunc((far - near)[:, None] * np.arange(count + 2) / (count + 1))
            trials = np.repeat(rows[open_], count, axis=0)
            trials[:, position] = np.round(steps[:, 1:-1].ravel() / scale, lever.digits)
            works = np.column_stack([self.arrived(trials).reshape(-1, count), np.ones(len(open_), bool)])
            first, each = works.argmax(axis=1), np.arange(len(open_))
            near, far, nearer = steps[each, first], steps[each, first + 1], first < count
            rows[open_[nearer]] = trials[(each * count + first)[nearer]]
        return rows

    def smallest(self, rows: Floats, row: Floats) -> Floats:
        rows = rows[np.argsort(self.costs(rows, row), kind="stable")[:_MOST_DRAWN_BACK]]
        sliding = [each for each in self.levers if each.width and isfinite(row[each.position])]
        moved = ((rows[rows[:, lever.position] != row[lever.position]], lever) for lever in sliding)
        rows = np.concatenate([rows, *(self.drawn_back(own, row, lever) for own, lever in moved if len(own))])
        rows = rows[np.argsort(self.costs(rows, row), kind="stable")]
        _, firsts = np.unique(differs(rows, row), axis=0, return_index=True)
        rows = np.array([self.traded(rows[first], row, sliding) for first in np.sort(firsts)[:_MOST_TRADED]])
        best = rows[[self.costs(rows, row).argmin()]]
        for lever in sliding:
            if best[0, lever.position] != row[lever.position]:
                best = self.drawn_back(best, row, lever)
        return np.asarray(best[0])

    def traded(self, best: Floats, row: Floats, sliding: Sequence[_Lever]) -> Floats:
        """Two columns of one rule multiply, so a part of each move may cost less than the whole of either."""
        moved = [lever for lever in sliding if best[lever.position] != row[lever.position]]
        for first, second in combinations(moved, 2):
            across = np.unique(np.linspace(first.stops[0], first.stops[-1], 2 * _GRID).round(first.digits))
            trials = np.tile(best, (len(across) * len(second.stops), 1))
            trials[:, first.position] = np.repeat(across, len(second.stops))
            trials[:, second.position] = np.tile(second.stops, len(across))
            trials = np.vstack([best, self.drawn_back(trials[self.arrived(trials)], row, second)])
            best = trials[self.costs(trials, row).argmin()]
        return best

    def reach(self, row: Floats) -> Reach:
        rows, exhaustive = row[None], True
        if self.arrived(rows)[0]:
            return Reach("already", row)
        carried = max(_MOST_TRIED // (sum(len(lever.stops) for lever in self.levers) or 1), 1)
        for _ in self.levers:
            if len(rows) > carried:
                chances = self.model.link_function.inverse(self.scores(rows))[:, self.goal]
                rows, exhaustive = rows[np.argsort(-chances, kind="stable")[:carried]], False
            rows = self.widened(rows, row, exhaustive)
            if (works := self.arrived(rows)).any():
                return Reach("reached", self.smallest(rows[works], row))
        return Reach("impossible" if exhaustive and self.straight else "not found", row)


def differs(cells: Any, own: Any) -> Any:
    return (cells != own) & ~(np.isnan(cells) & np.isnan(own))


def reaches(model: RuleBase, values: Floats, goal: int, change: Sequence[str] | None) -> list[Reach]:
    """`change` names the columns that may change; by default all may."""
    with concerning("Only the table's own columns can be changed"):
        named = {find_column(name, model.schema.source_positions) for name in change or ()}
    if change is not None and not named:
        raise InputError("Name at least one column that may change.")
    names = [name for name in model.used_columns if change is None or name in named]
    columns, straight = model.schema.by_name(), _is_straight(model, names)
    levers = [_lever(model, columns[name], values[:, model.used_columns.index(name)], straight) for name in names]
    search = _Search(model, goal, levers, straight)
    return [search.reach(row) for row in values[:, : len(model.used_columns)]]
