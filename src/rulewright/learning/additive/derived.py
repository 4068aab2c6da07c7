"""Columns that the search may add to its table: derived ones, and lists of a number's single values."""

import logging
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats
from rulewright.data.dataset import Dataset
from rulewright.errors import InputError
from rulewright.learning.additive.binning import RARE_BIN, Table, prepare_table
from rulewright.learning.monotone import cells_by_name, direction_through
from rulewright.model.expressions import Expression, Operation, evaluate, operations, sources
from rulewright.model.schema import Column, folded

# Arithmetic on a column of fewer distinct values, such as a grade or a month, would be a code and not a quantity.
_FEWEST_VALUES = 25
# Columns are taken to have one unit, so that they can be added or compared, if their spreads are within this factor,
# and they have this correlation or a word in common.
_LIKE_SPREADS, _TIED = 3.0, 0.3
# With a correlation above this, what is left of one column beside the other is worth two operators.
_CLOSELY_TIED = 0.6
_MOST_OPERATORS = 2
# A reader has to make sense of a formula, so each operator must gain this much for each row.
# A product of columns seldom has a meaning, and AND multiplies already, so it pays several times.
_FEE, _PRODUCT_FEES = 0.001, 12
# A value is worth listing if so many rows have it, and a column if such values hold a share of its rows.
_ROWS_PER_VALUE, _LISTED_SHARE = 10, 0.5
_LONGEST_NAME = 48
_WORDS = {"sum": "plus", "difference": "minus", "product": "times", "ratio": "per"}


class Values(NamedTuple):
    """A number's commonest values, taken as categories."""

    name: str
    values: tuple[float, ...]  # In order.
    whole: bool  # The column has whole numbers only.


Extra = Operation | Values


class _Operand(NamedTuple):
    expression: Expression
    cells: Floats  # Without the extremes, and with the median where it is missing.
    lowest: float
    median: float
    spread: float


def date_parts(dataset: Dataset, spared: Collection[str]) -> list[Column]:
    """The hour, weekday and month of each date that is not `spared`, where they vary and are not there already."""
    present, parts = [column.expression for column in dataset.schema.derived_columns], []
    for column, days in zip(dataset.schema.columns, dataset.values.T, strict=True):
        for part in ("hour", "weekday", "month") if column.kind == "date" and column.name not in spared else ():
            expression = Operation(part, (column.name,))
            cells = evaluate(expression, {column.name: days})
            if expression not in present and np.fmin.reduce(cells) < np.fmax.reduce(cells):
                parts.append(expression)
    return named(parts, dataset.schema.positions)


def fixed_columns(formulas: str, dataset: Dataset, monotone: Mapping[str, int]) -> list[Column]:
    """Of a recipe's formulas, those that the table has the columns for, and that can keep them monotone."""
    if not formulas:
        return []
    from rulewright.model.text.parsing import parse_derived  # The parser takes a while to import.

    schema, expressions = dataset.schema, []
    for formula in formulas.split(";"):
        try:
            expressions.append(parse_derived(f'"\\u0000" = {formula}', schema).expression)
        except InputError:
            message = "The learner does without its derived column %s, for which this table lacks the columns."
            logging.getLogger(__name__).warning(message, formula.strip())
    cells, present = cells_by_name(dataset), [column.expression for column in schema.derived_columns]
    fresh = [each for each in dict.fromkeys(expressions) if each and each not in present]
    return named([each for each in fresh if direction_through(each, monotone, cells) is not None], schema.positions)


def value_list(name: str, cells: Floats) -> Values | None:
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    common = np.sort(
        np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts >= _ROWS_PER_VALUE), RARE_BIN - 1)]
    )
    if len(common) < 5 or counts[common].sum() < _LISTED_SHARE * counts.sum():
        return None
    return Values(name, tuple(values[common].tolist()), bool((values == values.round()).all()))


def value_codes(extra: Values, cells: Floats) -> Floats:
    """Each cell's place in the list. All other values share the place after the last."""
    values = np.array(extra.values)
    places = np.minimum(np.searchsorted(values, cells), len(values) - 1)
    return np.where(np.isnan(cells), np.nan, np.where(values[places] == cells, places, len(values)))


def _operand(expression: Expression, cells: Mapping[str, Floats], lowest: float) -> _Operand | None:
    values = evaluate(expression, cells)
    known = np.sort(values[~np.isnan(values)])
    if np.count_nonzero(np.diff(known)) + 1 < _FEWEST_VALUES:
        return None
    bottom, low, median, high, top = known[(np.array([0.01, 0.05, 0.5, 0.95, 0.99]) * len(known)).astype(int)].tolist()
    tame = np.where(np.isnan(values), median, values).clip(bottom, top)
    return _Operand(expression, tame, lowest, median, high - low) if high > low else None


def pairings(lowest: Mapping[Expression, float], cells: Mapping[str, Floats]) -> list[Operation]:
    """What can sensibly be made of two of these columns or expressions, whose lowest values are given."""
    operands = [operand for each, least in lowest.items() if (operand := _operand(each, cells, least))]
    made = (each for first, second in combinations(operands, 2) for each in _pairings(first, second))
    return [each for each in dict.fromkeys(made) if len(list(operations(each))) <= _MOST_OPERATORS]


def _pairings(first: _Operand, second: _Operand) -> Iterator[Operation]:
    left, right = first.expression, second.expression
    if sources(Operation("sum", (left,))).keys() & sources(Operation("sum", (right,))).keys():
        return
    (variance, covariance), (_, other_variance) = np.cov(first.cells / first.spread, second.cells / second.spread)
    correlation = covariance / np.sqrt(variance * other_variance)
    alike = 1 / _LIKE_SPREADS < first.spread / second.spread < _LIKE_SPREADS
    if share_a_unit(first.spread / second.spread, correlation, stems(left) & stems(right)):
        yield Operation("difference", (left, right))
        yield _folded("sum", left, right)
        if abs(first.median - second.median) < max(first.spread, second.spread) / 2:
            yield from (_folded("min", left, right), _folded("max", left, right))
    if min(first.lowest, second.lowest) >= 0:
        yield Operation("product", (left, right))
    if max(first.lowest, second.lowest) > 0:  # A denominator that was never 0 adds no missing values.
        turned = second.lowest <= 0 or (first.lowest > 0 and first.median > second.median)
        yield Operation("ratio", (right, left) if turned else (left, right))
    slope = float(f"{covariance / other_variance * first.spread / second.spread:.2g}")
    if alike and abs(correlation) > _CLOSELY_TIED and not 0.8 < abs(slope) < 1.25:
        yield Operation("difference" if slope > 0 else "sum", (left, Operation("product", (abs(slope), right))))


def share_a_unit(spread_ratio: float, correlation: float, shared_words: Collection[str]) -> bool:
    return 1 / _LIKE_SPREADS < spread_ratio < _LIKE_SPREADS and (abs(correlation) > _TIED or bool(shared_words))


def stems(expression: Expression) -> set[str]:
    """The words in its columns' names: `V13` and `V14` share one, as do `FloorArea` and `lot_area`."""
    names = " ".join(sources(Operation("sum", (expression,))))
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", names).casefold()))


def _folded(operator: str, *operands: Expression) -> Operation:
    """min(min(a, b), c) is min(a, b, c)."""
    parts = (
        each.operands if isinstance(each, Operation) and each.operator == operator else (each,) for each in operands
    )
    return Operation(operator, tuple(sorted((each for part in parts for each in part), key=str)))


def extra_table(
    extras: Sequence[Extra], dataset: Dataset, rows: int, cuts: str, first_place: int, directions: Sequence[int]
) -> Table:
    """For the dataset's first `rows`, as columns to stand from `first_place` on."""
    places, cells = dataset.schema.positions, cells_by_name(dataset, rows)
    values = [
        value_codes(each, cells[each.name]) if isinstance(each, Values) else evaluate(each, cells) for each in extras
    ]
    categories = [len(each.values) + 1 if isinstance(each, Values) else 0 for each in extras]
    table = prepare_table(np.array(values).T, dataset.weights[:rows], categories, cuts, unnamed_last=True)
    table.columns["source"] += first_place
    table.columns["monotone"] = directions
    for column, extra in zip(table.columns, extras, strict=True):
        if isinstance(extra, Values):
            column["listed"], column["source"] = True, places[extra.name]
        else:
            column["operators"] = len(list(operations(extra)))
            column["fee"] = _FEE * sum(_PRODUCT_FEES if _is_product(each) else 1 for each in operations(extra))
    return table


def _is_product(operation: Operation) -> bool:
    return operation.operator == "product" and not isinstance(operation.operands[0], float)


def named(expressions: Sequence[Operation], taken: Collection[str]) -> list[Column]:
    """Derived columns under names that say what they are, such as `debt_per_income`."""
    used, columns = set(map(folded, taken)), []
    for expression in expressions:
        name = _name(expression)
        if len(name) > _LONGEST_NAME:
            name = f"{_name(_shared_word(expression) or next(iter(sources(expression))))[:_LONGEST_NAME]}_index"
        name = next(
            each for n in range(1, len(used) + 2) if folded(each := f"{name}_{n}" if n > 1 else name) not in used
        )
        used.add(folded(name))
        columns.append(Column(name, expression=expression))
    return columns


def _shared_word(expression: Expression) -> str:
    words = [stems(name) for name in sources(Operation("sum", (expression,)))]
    return max(sorted(set.intersection(*words)), key=len, default="")


def _is_group(operands: Sequence[Expression], word: str) -> bool:
    """`own_income` and `partner_income` are one, while `x1` and `x2` are best named both."""
    return all(isinstance(each, str) for each in operands) and len(word) > (0 if len(operands) > 2 else 3)


def _name(expression: Expression) -> str:
    match expression:
        case Operation("sum" | "difference", (left, Operation("product", (float(), right)))):
            return f"{_name(left)}_net_of_{_name(right)}"
        case Operation("sum" | "min" | "max" as operator, operands) if _is_group(operands, _shared_word(expression)):
            return f"{operator.replace('sum', 'total')}_{_shared_word(expression)}"
        case Operation(operator, (only,)):
            return f"{_name(only)}_{operator}"
        case Operation(operator, operands) if operator in _WORDS:
            return f"_{_WORDS[operator]}_".join(map(_name, operands))
        case Operation(operator, operands):
            return "_".join([operator, *map(_name, operands)])
    return re.sub(r"\W+", "_", str(expression)).strip("_") or "x"
