"""Conditions as terms of the FuzzyLite Language, in which a missing value is NaN."""

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import assert_never

import numpy as np

from rulewright.export.derived_formula import FORMULAS
from rulewright.export.formula import Apply, Expression, Input, Program, Step, apply
from rulewright.model import expressions
from rulewright.model.expressions import Operation
from rulewright.model.inputs.cells import missing_values
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition
from rulewright.model.sets import AnyOf, Categories, Falling, Gaussian, Known, Missing, Rising, Trapezoid
from rulewright.model.text.conditions import Region, crisp_edge


def numeral(number: float) -> str:
    """For a formula, which reads the signs in `-1` and `1e-9` as operators."""
    digits = np.format_float_positional(abs(number), trim="-")
    return f"(0 - {digits})" if number < 0 else digits


def nested(function: str, operands: Iterable[str]) -> str:
    return reduce(lambda left, right: f"{function}({left}, {right})", operands)


def _unclipped(region: Region, x: str) -> str:
    """The membership, not yet clipped to 0 and 1. FuzzyLite's comparisons are good only to 1e-6, so none is used."""
    match region:
        case Rising(start, end) | Falling(start, end) if start == end:
            operator, bound = crisp_edge(start, isinstance(region, Rising))
            inside = f"{x} - {numeral(bound)}" if operator[0] == ">" else f"{numeral(bound)} - {x}"
            return f"({inside}) * 10 ^ 300" + " + 1" * operator.endswith("=")
        case Rising(outer, inner) | Falling(inner, outer):
            return f"({x} - {numeral(outer)}) / {numeral(inner - outer)}"
        case Trapezoid(start, top_start, top_end, end):
            return f"min({_unclipped(Rising(start, top_start), x)}, {_unclipped(Falling(top_end, end), x)})"
        case AnyOf(parts):
            return nested("max", (_unclipped(part, x) for part in parts))
        case Gaussian(centre, width):
            return f"exp(0 - (({x} - {numeral(centre)}) / {numeral(width)}) ^ 2)"
    assert_never(region)


def _arithmetic(program: Program, expression: expressions.Expression) -> Expression:
    if not isinstance(expression, Operation):
        return program.inputs[expression] if isinstance(expression, str) else float(expression)
    operands = [_arithmetic(program, operand) for operand in expression.operands]
    # FuzzyLite does not stop where these are undefined, so they need none of the other engines' care.
    if expression.operator in ("ratio", "log"):
        return apply("/" if expression.operator == "ratio" else "ln", *operands)
    return FORMULAS[expression.operator](program, *operands).value


def _written(expression: Expression, variables: Mapping[str, str]) -> str:
    match expression:
        case Input():
            return variables[expression.column.name]
        case Step():
            return _written(expression.value, variables)
        case Apply(operator, operands):
            parts = [_written(operand, variables) for operand in operands]
            if not operator.isalpha():
                return f"({f' {operator} '.join(parts)})"
            return nested(operator, parts) if parts[1:] else f"{'log' if operator == 'ln' else operator}({parts[0]})"
    assert isinstance(expression, float)
    return numeral(expression)


def _reading(model: RuleModel, name: str, variables: Mapping[str, str]) -> tuple[str, list[str]]:
    """A column's value, and numbers of which one is NaN or infinite where that is missing."""
    columns = model.schema.by_name()
    derived = columns[name].expression
    sources = {source: variables[source] for source in model.schema.sources_of([name])}
    codes = [
        f"log(abs({x} - {numeral(code)}))" for source, x in sources.items() for code in missing_values(columns[source])
    ]
    if not derived:
        return sources[name], codes
    program = Program(model.schema, list(sources))
    # Each part, since min and max pass over NaN, and 1 / inf is 0.
    parts = [_written(_arithmetic(program, part), variables) for part in expressions.operations(derived)]
    return parts[0], [*codes, *sources.values(), *parts]


def term_text(model: RuleModel, condition: Condition, variables: Mapping[str, str]) -> str:
    """`variables` has what the term calls each of the table's columns."""
    x, signs_of_gaps = _reading(model, condition.column, variables)
    # FuzzyLite's own ramp snaps to an end within 1e-6, and gives NaN for NaN, which only a product takes as 0.
    plain = model.conjunction == "product" and not signs_of_gaps and not condition.gap
    match condition.set:
        case Rising(outer, inner) | Falling(inner, outer) if plain and abs(inner - outer) >= 1:
            return f"Ramp {outer!r} {inner!r}"
        case Missing():
            membership = f"0 - abs({x})"
        case Known():
            membership = f"1 + abs({x})"
        case Categories():
            raise AssertionError("Categories are refused before terms are written.")
        case region:
            membership = _unclipped(region, x)
    membership += "".join(f" + 0 * {sign}" for sign in signs_of_gaps)  # 0 × inf is NaN.
    # min and max pass over NaN, so the order of clipping decides what a missing value counts as.
    clipped = {f"min(1, max(0, {membership}))": 1 - condition.gap, f"max(0, min(1, {membership}))": condition.gap}
    shares = [each if share == 1 else f"{numeral(share)} * {each}" for each, share in clipped.items() if share]
    return f"Function {' + '.join(shares)}"
