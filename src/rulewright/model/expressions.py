"""What a derived column is worked out from: a small tree of operators over the table's own columns and numbers.

An operator is an entry in `OPERATORS`, and one in `export/derived_formula.py`. Parsing, printing, checking and
counting follow from the entry.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from rulewright.errors import InputError, suggestion

Floats = NDArray[np.float64]

# An operand or a result beyond the first is missing, and one nearer to 0 than the second is 0. So no product or
# ratio can overflow or underflow, at which PostgreSQL would stop.
LARGEST_VALUE = 1e150
SMALLEST_VALUE = 1e-150
# Far more than anyone can read, and within every engine's limits.
MOST_OPERATORS = 30
MOST_OPERANDS = 100
MILLISECONDS_A_DAY = 86_400_000.0


class Operation(msgspec.Struct, frozen=True):
    operator: str  # A key of OPERATORS.
    operands: "tuple[str | float | Operation, ...]"


# Text is a column's name.
Expression = str | float | Operation


class Operator(NamedTuple):
    # On arrays. NaN must give NaN; where the result is undefined, it may give NaN or an infinity.
    compute: Callable[..., Floats]
    arity: int
    # Whether it also takes more operands than `arity`.
    variadic: bool = False
    takes: Literal["number", "date"] = "number"
    # Written between the operands; the first is the one printed. Without any, it is written `name(a, b)`.
    symbols: tuple[str, ...] = ()
    precedence: int = 0


def _folding(function: np.ufunc) -> Callable[..., Floats]:
    return lambda *operands: reduce(function, operands)


def _whole(days: Floats, per_day: int) -> Floats:
    """Whole units since 1970. A count of days can fall just short of the hour, so it is rounded first."""
    return np.floor(np.floor(days * MILLISECONDS_A_DAY + 0.5) / (MILLISECONDS_A_DAY / per_day))


def _month(days: Floats) -> Floats:
    months = _whole(days, 1).astype("datetime64[D]").astype("datetime64[M]")
    return np.where(np.isnat(months), np.nan, months.view(np.int64) % 12 + 1)


def _day_of_year(days: Floats) -> Floats:
    dates = _whole(days, 1).astype("datetime64[D]")
    return np.where(np.isnat(dates), np.nan, (dates - dates.astype("datetime64[Y]")).view(np.int64) + 1)


OPERATORS: Mapping[str, Operator] = {
    "sum": Operator(_folding(np.add), 2, variadic=True, symbols=("+",), precedence=1),
    "difference": Operator(np.subtract, 2, symbols=("-", "\N{MINUS SIGN}"), precedence=1),
    "product": Operator(np.multiply, 2, symbols=("×", "*"), precedence=2),
    "ratio": Operator(np.divide, 2, symbols=("/",), precedence=2),
    "log": Operator(np.log, 1),
    "min": Operator(_folding(np.minimum), 2, variadic=True),
    "max": Operator(_folding(np.maximum), 2, variadic=True),
    "distance": Operator(lambda first, second: np.abs(first - second), 2),
    "hour": Operator(lambda days: _whole(days, 24) % 24, 1, takes="date"),
    # Monday is 1, and 1970 began on a Thursday.
    "weekday": Operator(lambda days: (_whole(days, 1) + 3) % 7 + 1, 1, takes="date"),
    "month": Operator(_month, 1, takes="date"),
    "day_of_year": Operator(_day_of_year, 1, takes="date"),
}


def _bounded(values: Any) -> Floats:
    sizes = np.abs(values)
    return np.where(sizes > LARGEST_VALUE, np.nan, np.where(sizes < SMALLEST_VALUE, 0.0, values))


def evaluate(expression: Expression, columns: Mapping[str, Floats]) -> Floats:
    """One value for each row, from encoded columns: NaN where an operand is missing or the result is undefined."""
    if not isinstance(expression, Operation):
        return _bounded(np.asarray(columns[expression] if isinstance(expression, str) else expression, np.float64))
    operands = [evaluate(operand, columns) for operand in expression.operands]
    with np.errstate(all="ignore"):
        return _bounded(OPERATORS[expression.operator].compute(*operands))


def operations(expression: Expression) -> Iterator[Operation]:
    """Outermost first. Each counts as one condition of a model."""
    if isinstance(expression, Operation):
        yield expression
        for operand in expression.operands:
            yield from operations(operand)


def sources(expression: Operation) -> dict[str, Literal["number", "date"]]:
    """The columns that it reads, from left to right, each with the kind that it must have."""
    found: dict[str, Literal["number", "date"]] = {}
    for operand in expression.operands:
        if isinstance(operand, Operation):
            found |= sources(operand)
        elif isinstance(operand, str):
            found[operand] = operator_named(expression.operator).takes
    return found


def operator_named(name: str) -> Operator:
    if name not in OPERATORS:
        raise InputError(f"there is no operator {name!r}.{suggestion(name, OPERATORS)}")
    return OPERATORS[name]


def check_size(expression: Operation) -> None:
    """Stops at the limit, so it is safe on a tree too deep for the other functions here."""
    for count, _ in enumerate(operations(expression), 1):
        if count > MOST_OPERATORS:
            raise InputError(f"an expression can have at most {MOST_OPERATORS} operators.")


def check_expression(expression: Operation, kinds: Mapping[str, str]) -> None:
    """`kinds` has the kind of each of the table's own columns."""
    check_size(expression)
    for operation in operations(expression):
        name, count = operation.operator, len(operation.operands)
        operator = operator_named(name)
        if not operator.arity <= count <= (MOST_OPERANDS if operator.variadic else operator.arity):
            allowed = f"{operator.arity} to {MOST_OPERANDS}" if operator.variadic else operator.arity
            raise InputError(f"`{name}` is given {count} operands, but takes {allowed}.")
        if not any(isinstance(operand, str | Operation) for operand in operation.operands):
            raise InputError(f"`{name}` is given only numbers. Write its result instead.")
        for operand in operation.operands:
            _check_operand(operand, name, kinds)


def _check_operand(operand: Expression, operator: str, kinds: Mapping[str, str]) -> None:
    takes = OPERATORS[operator].takes
    if isinstance(operand, str):
        if operand not in kinds:
            raise InputError(f"the table has no column {operand!r} to derive from.{suggestion(operand, kinds)}")
        if kinds[operand] != takes:
            raise InputError(f"`{operator}` takes {takes}s, but {operand!r} is a {kinds[operand]} column.")
    elif takes != "number":
        raise InputError(f"`{operator}` takes a column of {takes}s.")
    elif not isinstance(operand, Operation) and operand and not SMALLEST_VALUE <= abs(operand) <= LARGEST_VALUE:
        raise InputError(f"a number must be 0, or from {SMALLEST_VALUE:g} to {LARGEST_VALUE:g} in size.")
