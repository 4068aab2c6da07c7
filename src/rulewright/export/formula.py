"""The small language in which a model's arithmetic is written once, for SQL, Python and ONNX to render.

An expression is one double-precision number, or one truth value, for each row. SQL and Python work out only the chosen
side of a `where`, and ONNX works out both, so whatever could fail or be missing stands behind one.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rulewright.model.inference import TIE_TOLERANCE
from rulewright.model.schema import Column, Schema

Operator = Literal[
    "+", "-", "*", "/", "<", "<=", ">", ">=", "=", "min", "max", "abs", "exp", "ln", "sqrt", "floor", "where"
]
# Engines limit the arguments of a call and the depth of an expression, so longer lists are taken in groups.
_MOST_OPERANDS = 50
# PostgreSQL allows 1,664 columns in a query.
_MOST_OPTIONAL_STEPS = 1000
# exp() of less than this changes no sum, and PostgreSQL would stop at its underflow.
_NEGLIGIBLE_EXPONENT = -100.0


@dataclass(frozen=True)
class Input:
    """A column: numbers, days since 1970 or text, by its kind. A value may be missing."""

    name: str
    column: Column = field(compare=False)


@dataclass(frozen=True)
class IsMissing:
    source: Input


@dataclass(frozen=True)
class IsIn:
    """False for a missing value."""

    source: Input
    texts: tuple[str, ...]


@dataclass(frozen=True)
class Step:
    """A number that is worked out once and has a name."""

    name: str
    value: "Expression" = field(compare=False)


@dataclass(frozen=True)
class Apply:
    operator: Operator
    operands: "tuple[Expression, ...]"


Expression = float | Input | IsMissing | IsIn | Step | Apply


def apply(operator: Operator, *operands: Expression) -> Expression:
    return Apply(operator, operands)


def where(test: Expression, then: Expression, otherwise: Expression) -> Expression:
    return then if then == otherwise else apply("where", test, then, otherwise)


def fold(operator: Literal["+", "*", "min", "max"], operands: Iterable[Expression], empty: float = 0.0) -> Expression:
    neutral = {"+": 0.0, "*": 1.0}.get(operator)
    kept = [operand for operand in operands if operand != neutral]
    if len(kept) > _MOST_OPERANDS:
        groups = range(0, len(kept), _MOST_OPERANDS)
        return fold(operator, [fold(operator, kept[first : first + _MOST_OPERANDS]) for first in groups])
    if not kept:
        return empty if neutral is None else neutral
    return apply(operator, *kept) if len(kept) > 1 else kept[0]


def times(*factors: Expression) -> Expression:
    return 0.0 if 0.0 in factors else fold("*", factors)


def mean(operands: Sequence[Expression]) -> Expression:
    return apply("/", fold("+", operands), float(len(operands)))


def relative_exp(exponent: Expression, highest: Expression) -> Expression:
    return apply("exp", apply("max", apply("-", exponent, highest), _NEGLIGIBLE_EXPONENT))


def references(expression: Expression) -> Iterator[Input | Step]:
    """The inputs and steps that an expression reads directly."""
    match expression:
        case Input() | Step():
            yield expression
        case IsMissing(source) | IsIn(source):
            yield source
        case Apply(_, operands):
            for operand in operands:
                yield from references(operand)


class Program:
    """Steps in an order in which they can be worked out, and the results that they lead to."""

    def __init__(self, schema: Schema, used_columns: Sequence[str]) -> None:
        columns = schema.by_name()
        self.schema = schema
        self.inputs = {name: Input(f"column_{number}", columns[name]) for number, name in enumerate(used_columns, 1)}
        self.steps: list[Step] = []
        # The number, or the winning class's position.
        self.answer: Expression = 0.0
        self.probabilities: list[Expression] = []
        # Numbers that were asked for beside the answer, by their titles.
        self.further: dict[str, Expression] = {}
        # A truth value; where it holds, the results mean nothing and the row gets none.
        self.unanswered: Expression | None = None
        # For SQL: each reason's position among the names, or one past them for none.
        self.reasons: list[Expression] = []
        self.reason_names: Sequence[str] = ()
        # For quantiles: the column of the level, then those that name a forecast. Its answers are put in their order.
        self.sorted_by: Sequence[str] = ()

    @property
    def results(self) -> list[Expression]:
        return [self.answer, *self.probabilities, *self.further.values()]

    def step(self, name: str, value: Expression, *, optional: bool = False) -> Expression:
        """Name a value. An optional name is left out of a very large program, whose value is then written in place."""
        if isinstance(value, float | int | Step) or (optional and len(self.steps) >= _MOST_OPTIONAL_STEPS):
            return value
        self.steps.append(Step(name, value))
        return self.steps[-1]

    def part(self, value: Expression) -> Expression:
        """Name a value that is used more than once, and means nothing on its own."""
        return self.step(f"part_{len(self.steps)}", value)

    def apply(self, operator: Operator, *operands: Expression) -> Expression:
        """For links, which cannot import this module."""
        return apply(operator, *operands)

    def each(self, name: str, values: Iterable[Expression], *, optional: bool = False) -> list[Expression]:
        return [self.step(f"{name}_{number}", value, optional=optional) for number, value in enumerate(values, 1)]

    def shares(self, name: str, masses: Sequence[Expression]) -> list[Expression]:
        total = self.step(f"{name}_sum", fold("+", masses))
        return self.each(name, (apply("/", mass, total) for mass in masses))

    def softmax(self, name: str, totals: Sequence[Expression]) -> list[Expression]:
        highest = self.step(f"{name}_top", fold("max", totals))
        return self.shares(name, self.each(f"{name}_odds", (relative_exp(total, highest) for total in totals)))

    def winner(self, scores: Sequence[Expression]) -> Expression:
        """The position of the first score that ties with the highest."""
        bar = self.step("winning_score", apply("-", fold("max", scores), TIE_TOLERANCE))
        return self.step("winner", first_position([apply(">=", score, bar) for score in scores]))


def first_position(tests: Sequence[Expression]) -> Expression:
    """Counted from 0; the number of tests if none holds."""
    return fold("min", (where(test, float(position), float(len(tests))) for position, test in enumerate(tests)))
