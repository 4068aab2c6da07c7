"""What a line of text says, before it is checked against the columns and classes."""

import json
from collections.abc import Sequence
from itertools import islice, pairwise
from math import inf, log, nextafter
from typing import Any, NamedTuple

from lark import Token, Transformer, v_args
from msgspec.structs import replace

from rulewright.errors import InputError
from rulewright.model.combiner_rules import Average, models_in
from rulewright.model.expressions import (
    MOST_OPERANDS,
    MOST_OPERATORS,
    OPERATORS,
    Expression,
    Operation,
    check_size,
    operator_named,
)
from rulewright.model.rules import Condition
from rulewright.model.schema import Column
from rulewright.model.sets import AnyOf, Categories, Falling, FuzzySet, Gaussian, Known, Missing, Rising, Trapezoid
from rulewright.model.text.conditions import SHAPE_NAMES, Region
from rulewright.model.text.declarations import OF_COLUMNS, Entry, declare
from rulewright.model.text.words import Word, days_of

_MOST_REPEATS, _MOST_MENTIONS = 100, 100_000
INFIX = {symbol: name for name, operator in OPERATORS.items() for symbol in operator.symbols}


class Date(float):
    """Days since 1970 that were written as a date."""


class Level(float):
    """An ordered category. Until its column is known, its value only says where it stood in the line."""

    text: str


class Factor(float):
    """A weight that was written as `× exp(weight)`."""


class Heading(NamedTuple):
    target: str
    sentences: str
    positive: Word | None = None


class Declared(NamedTuple):
    keyword: str
    entries: tuple[Entry, ...]


class Reading(NamedTuple):
    column: Column


class Definition(NamedTuple):
    name: str
    expression: Operation


class RuleStatement(NamedTuple):
    opening: str  # "if", "always" or "otherwise".
    conditions: tuple[Condition, ...]
    outcomes: tuple[tuple[Word, float | None], ...]
    certainties: tuple[float, ...]
    coverage: float | None
    states_blanks: bool


class Models(NamedTuple):
    members: tuple[tuple[str, tuple[str, ...] | None], ...]


class GateStatement(NamedTuple):
    signal: tuple[bool, Word, Word | None]  # Whether it is a departure, the model or signal, and the class.
    test: tuple[FuzzySet, str]
    if_missing: float


class Weights(NamedTuple):
    """A line of a combiner's table: a model, the median or an offset, with a number for each rule."""

    subject: Word
    label: Word | None
    numbers: tuple[float, ...]


class Term(NamedTuple):
    """A model's weight, or else an offset for one class or for all."""

    number: float
    model: str | None = None
    label: Word | None = None


class BlendStatement(NamedTuple):
    gates: tuple[GateStatement, ...]
    blend: Average | tuple[Term, ...] | None
    certainty: float
    coverage: float | None
    otherwise: bool
    # Whether it starts with OR, so that a rule without a blend before it has this one's.
    shares: bool = False


def set_name(words: tuple[Word, ...], region: Region) -> str:
    name, usual = " or ".join(word.text for word in words), SHAPE_NAMES[type(region)]
    if words[0].is_quoted:
        return name
    if {name, usual} == {"low", "high"}:
        raise InputError(
            f"these bounds describe {usual} values, not {name} ones. The arrow points to where the fit is full, "
            "as in `high (1 -> 2)` and `low (2 -> 1)`."
        )
    return "" if name == usual else name


def _operation(operator: str, operands: Sequence[Expression]) -> Operation:
    operation = Operation(operator, tuple(operands))
    check_size(operation)
    return operation


def _grouped(operands: Sequence[Expression], operators: Sequence[str]) -> Expression:
    """The tree of a run such as `a + b / c`, in which operator i stands after operand i. Equals group from the left."""
    if not operators:
        return operands[0]
    loosest = min(OPERATORS[name].precedence for name in operators)
    *earlier, last = (at for at, name in enumerate(operators) if OPERATORS[name].precedence == loosest)
    name, cuts = operators[last], [last, len(operators)]
    while OPERATORS[name].variadic and earlier and operators[earlier[-1]] == name:
        cuts.insert(0, earlier.pop())
    parts = pairwise([-1, *cuts])
    return _operation(name, [_grouped(operands[cut + 1 : end + 1], operators[cut + 1 : end]) for cut, end in parts])


@v_args(inline=True)
class Statements(Transformer[Token, Any]):
    """One method for each rule or alias of the grammar."""

    def _sequence(self, *items: Any) -> tuple[Any, ...]:
        return items

    names = words = premise = outcomes = outcome = certainties = blanks = _sequence
    entries = entry = member = gates = offset = _sequence

    def label(self, token: Token) -> Word:
        if token.type != "QUOTED":
            return Word(" ".join(token.split()), False)
        try:
            return Word(json.loads(token), True)
        except json.JSONDecodeError:
            raise InputError(f"cannot read {token}. Between quotes, write a backslash as \\\\.") from None

    def name(self, token: Token) -> str:
        return self.label(token).text

    word, source = label, name

    def factor(self, factor: float) -> Factor:
        if factor <= 0:
            raise InputError("a factor must be above 0.")
        return Factor(log(factor))

    def number(self, token: Token) -> float:
        return float(token)

    def date(self, token: Token) -> Date:
        try:
            return Date(days_of(token))
        except ValueError as error:
            raise InputError(f"{token} is not a date: {error}.") from None

    def level(self, token: Token) -> Level:
        level = Level(token.start_pos or 0)
        level.text = self.name(token)
        return level

    def comparison(self, operator: Token, bound: float) -> Rising | Falling:
        if isinstance(bound, Level) and operator in (">", "<"):
            raise InputError("compare a category by `>=` or `<=`.")
        shape, inward = (Rising, inf) if operator[0] in ">≥" else (Falling, -inf)
        edge = type(bound)(nextafter(bound, inward)) if operator in (">", "<") else bound
        return shape(edge, edge)

    def ramp(self, outer: float, inner: float) -> Rising | Falling:
        if outer == inner:
            raise InputError("a ramp needs two different bounds. For a sharp edge, write `>=` or `<=`.")
        return Rising(outer, inner) if outer < inner else Falling(inner, outer)

    def ramp_back(self, inner: float, outer: float) -> Rising | Falling:
        return self.ramp(outer, inner)

    def trapezoid(self, start: float, top_start: float, top_end: float, end: float | None) -> Trapezoid:
        return Trapezoid(start, top_start, top_end, top_end if end is None else end)

    def triangle(self, start: float, top: float, end: float) -> Trapezoid:
        return Trapezoid(start, top, top, end)

    def interval(self, top_start: float, top_end: float, end: float | None) -> Trapezoid:
        return self.trapezoid(top_start, top_start, top_end, end)

    def point(self, value: float) -> Trapezoid:
        return Trapezoid(value, value, value, value)

    def equal(self, value: float) -> tuple[FuzzySet, str]:
        return self.point(value), ""

    def gaussian(self, centre: float, width: float) -> Gaussian:
        return Gaussian(centre, width)

    def unnamed(self, region: Region) -> tuple[FuzzySet, str]:
        return region, ""

    def named(self, words: tuple[Word, ...], *parts: Any) -> tuple[FuzzySet, str]:
        if len(parts) > 1 and any(isinstance(part, Gaussian) for part in parts):
            raise InputError("a set written with ± cannot be joined to another by `or`.")
        region = AnyOf(parts) if len(parts) > 1 or words == (Word(SHAPE_NAMES[AnyOf], False),) else parts[0]
        if isinstance(region, Rising) and isinstance(region.start, Level) and region.start < region.end:
            return region, " or ".join(word.text for word in words)  # Which way it goes is not known yet.
        return region, set_name(words, region)

    def one_of(self, names: tuple[str, ...]) -> tuple[FuzzySet, str]:
        return Categories(names), ""

    def one_of_words(self, words: tuple[Word, ...]) -> tuple[FuzzySet, str]:
        return self.one_of(tuple(word.text for word in words))

    def none_of(self, names: tuple[str, ...]) -> tuple[FuzzySet, str]:
        return Categories(names, negated=True), ""

    def not_one(self, name: str) -> tuple[FuzzySet, str]:
        return self.none_of((name,))

    def known(self) -> tuple[FuzzySet, str]:
        return Known(), ""

    def or_missing(self, share: float | None) -> float:
        return 1.0 if share is None else share

    def missing(self, column: str, share: float | None) -> Condition:
        return Condition(column, Missing(), self.or_missing(share))

    def condition(self, column: str, test: tuple[FuzzySet, str], if_missing: float | None) -> Condition:
        return Condition(column, test[0], if_missing or 0.0, test[1])

    def bracketed(self, condition: Condition) -> Condition:
        return condition

    def coverage(self, percent: float) -> float:
        return percent / 100

    def rule(self, premise: Any, outcomes: Any, certainties: Any, coverage: float | None, blanks: Any) -> RuleStatement:
        opening, conditions = (premise.lower(), ()) if isinstance(premise, Token) else ("if", premise)
        if blanks:
            if len(blanks) != len(conditions):
                raise InputError(
                    f"`blanks` needs a fit for each of the {len(conditions)} conditions, or can be left out."
                )
            fits = zip(conditions, blanks, strict=True)
            conditions = tuple(replace(condition, gap=condition.gap or fit) for condition, fit in fits)
        return RuleStatement(opening, conditions, outcomes or (), certainties or (), coverage, bool(blanks))

    def declaration(self, keyword: Token, entries: tuple[Entry, ...]) -> Declared:
        return Declared(keyword.lower(), entries)

    clause = declaration

    def column(self, name: str, kind: Any, categories: Any, *clauses: Declared) -> Column:
        fields: dict[str, Any] = {}
        for keyword, entries in clauses:
            declare(fields, OF_COLUMNS, keyword, entries)
        return Column(name, kind.value, categories or (), **fields)

    def reading(self, *parts: Any) -> Reading:
        return Reading(self.column(*parts))

    def definition(self, name: str, expression: Expression) -> Definition:
        if not isinstance(expression, Operation):
            raise InputError("a derived column needs an operator, as in `share = debt / income`.")
        return Definition(name, expression)

    def expression(self, *items: Any) -> Expression:
        if len(items) > 2 * (MOST_OPERANDS + MOST_OPERATORS):
            raise InputError("this expression is too long.")
        return _grouped(items[::2], [INFIX[symbol] for symbol in items[1::2]])

    def call(self, function: str, *operands: Expression) -> Operation:
        operator_named(function.lower())
        return _operation(function.lower(), operands)

    def models(self, *members: Any) -> Models:
        return Models(members)

    def signal(self, subject: Word, label: Word | None) -> tuple[bool, Word, Word | None]:
        return False, subject, label

    def departure(self, function: str, model: Word, label: Word | None) -> tuple[bool, Word, Word | None]:
        if function != "departure":
            raise InputError(f"expected `departure` where it says {function!r}.")
        return True, model, label

    def gate(self, signal: Any, test: tuple[FuzzySet, str], if_missing: float | None) -> GateStatement:
        return GateStatement(signal, test, if_missing or 0.0)

    def weights(self, subject: Word, label: Word | None, *numbers: float) -> Weights:
        return Weights(subject, label, numbers)

    def fraction(self, number: float, divisor: float | None) -> float:
        if divisor == 0:
            raise InputError("a weight cannot be divided by 0.")
        return number / (divisor or 1)

    def part(self, part: str | Average, count: float | None) -> list[str | Average]:
        if count is not None and count not in range(1, _MOST_REPEATS + 1):
            raise InputError(f"a part of an average counts a whole number of times, from 1 to {_MOST_REPEATS}.")
        return [part] * int(count or 1)

    def average(self, function: Any, *parts: list[str | Average]) -> Average:
        if function not in ("mean", "median", "quad"):
            raise InputError(f"expected `mean`, `median` or `quad` where it says {function!r}.")
        average = Average(function, tuple(part for repeats in parts for part in repeats))
        if len(list(islice(models_in(average), _MOST_MENTIONS + 1))) > _MOST_MENTIONS:
            raise InputError(f"an average can name models at most {_MOST_MENTIONS:,} times, repeats included.")
        return average

    def term(self, sign: Token | None, number: float, model: str | None) -> list[Term]:
        return [Term(-number if sign == "-" else number, model)]

    def offsets(self, sign: Token | None, *offsets: tuple[Word, float]) -> list[Term]:
        return [Term(-number if sign == "-" else number, label=label) for label, number in offsets]

    def linear(self, *terms: list[Term]) -> tuple[Term, ...]:
        return tuple(term for group in terms for term in group)

    def blend_rule(
        self, shares: Any, gates: Any, blend: Any, certainty: float | None, coverage: float | None
    ) -> BlendStatement:
        otherwise = isinstance(gates, Token) and gates.lower() == "otherwise"
        gates = () if isinstance(gates, Token) else gates
        return BlendStatement(gates, blend, 1.0 if certainty is None else certainty, coverage, otherwise, bool(shares))

    def heading(self, target: str, positive: Word | None, sentences: Token) -> Heading:
        return Heading(target, " ".join(sentences.split()), positive)
