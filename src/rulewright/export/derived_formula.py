"""Derived columns as steps of a program.

Not every engine has NaN, and some stop at a division by zero. So a value is always a harmless number, and whether it
is missing travels beside it.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from rulewright.export.formula import Expression, IsMissing, Program, apply, fold, where
from rulewright.model import expressions
from rulewright.model.expressions import LARGEST_VALUE, MILLISECONDS_A_DAY, SMALLEST_VALUE, Operation


class Derived(NamedTuple):
    value: Expression
    missing: Expression = 0.0  # 1 or 0.


def _flag(test: Expression) -> Expression:
    return where(test, 1.0, 0.0)


def _ratio(_: Program, dividend: Expression, divisor: Expression) -> Derived:
    undefined = apply("=", divisor, 0.0)
    return Derived(apply("/", dividend, where(undefined, 1.0, divisor)), _flag(undefined))


def _log(_: Program, value: Expression) -> Derived:
    undefined = apply("<=", value, 0.0)
    return Derived(apply("ln", where(undefined, 1.0, value)), _flag(undefined))


def _quotient(value: Expression, divisor: float) -> Expression:
    return apply("floor", apply("/", value, float(divisor)))


def _remainder(program: Program, value: Expression, divisor: float) -> Expression:
    value = program.part(value)
    return apply("-", value, apply("*", _quotient(value, divisor), float(divisor)))


def _whole(days: Expression, per_day: int) -> Expression:
    milliseconds = apply("floor", apply("+", apply("*", days, MILLISECONDS_A_DAY), 0.5))
    return _quotient(milliseconds, MILLISECONDS_A_DAY / per_day)


def _weekday(program: Program, days: Expression) -> Derived:
    return Derived(apply("+", _remainder(program, apply("+", _whole(days, 1), 3.0), 7), 1.0))


def _days_into_year(program: Program, days: Expression, epoch: int) -> Expression:
    """Years are counted from `epoch` days before 1970, so that a leap year ends its four years and its 400."""
    quarter_days = apply("+", apply("*", _whole(days, 1), 4.0), 4 * epoch + 3.0)
    day_of_century = _quotient(_remainder(program, quarter_days, 146_097), 4)
    return _quotient(_remainder(program, apply("+", apply("*", day_of_century, 4.0), 3.0), 1461), 4)


def _day_of_year(program: Program, days: Expression) -> Derived:
    """Counted from 1 January of the year 1."""
    return Derived(apply("+", _days_into_year(program, days, 719_162), 1.0))


def _month(program: Program, days: Expression) -> Derived:
    """Counted from 1 March of the year 0."""
    day_of_year = _days_into_year(program, days, 719_468)
    # From March on, every five months have 153 days.
    since_march = _quotient(apply("+", apply("*", day_of_year, 5.0), 2.0), 153)
    return Derived(apply("+", _remainder(program, apply("+", since_march, 2.0), 12), 1.0))


# For each of `model.expressions.OPERATORS`: from the program and the operands' values, the result.
FORMULAS: Mapping[str, Callable[..., Derived]] = {
    "sum": lambda _, *terms: Derived(apply("+", *terms)),
    "difference": lambda _, first, second: Derived(apply("-", first, second)),
    "product": lambda _, first, second: Derived(apply("*", first, second)),
    "ratio": _ratio,
    "log": _log,
    "min": lambda _, *operands: Derived(fold("min", operands)),
    "max": lambda _, *operands: Derived(fold("max", operands)),
    "distance": lambda _, first, second: Derived(apply("abs", apply("-", first, second))),
    "hour": lambda program, days: Derived(_remainder(program, _whole(days, 24), 24)),
    "weekday": _weekday,
    "month": _month,
    "day_of_year": _day_of_year,
}


def _bounded(value: Expression) -> Derived:
    huge, tiny = apply(">", apply("abs", value), LARGEST_VALUE), apply("<", apply("abs", value), SMALLEST_VALUE)
    return Derived(where(huge, 0.0, where(tiny, 0.0, value)), _flag(huge))


def derive(program: Program, expression: expressions.Expression) -> Derived:
    if isinstance(expression, str):
        source = program.inputs[expression]
        value, missing = _bounded(source)
        absent = IsMissing(source)
        return Derived(program.part(where(absent, 0.0, value)), program.part(where(absent, 1.0, missing)))
    if not isinstance(expression, Operation):
        return Derived(float(expression))
    operands = [derive(program, operand) for operand in expression.operands]
    result, undefined = FORMULAS[expression.operator](program, *(operand.value for operand in operands))
    value, huge = _bounded(program.part(result))
    flags = [flag for flag in (*(operand.missing for operand in operands), undefined, huge) if flag != 0.0]
    return Derived(program.part(value), program.part(fold("max", flags)))
