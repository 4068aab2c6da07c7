"""A rule model's inference as a program."""

from collections.abc import Sequence
from math import isnan
from typing import assert_never

from rulewright.export.formula import (
    Expression,
    Input,
    IsGap,
    IsIn,
    Program,
    apply,
    first_position,
    fold,
    times,
    where,
)
from rulewright.export.spellings import known_spellings
from rulewright.model.inference import MATCH_LEVEL
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition, Rule
from rulewright.model.sets import AnyOf, Categories, Falling, Gaussian, Known, Missing, Rising, Trapezoid
from rulewright.model.text.conditions import Region, crisp_edge

# Below this, exp() is 0 in double precision.
_LEAST_EXPONENT = -745.0


def gaussian_exponent(value: Expression, bell: Gaussian) -> Expression:
    distance = apply("/", apply("-", value, float(bell.centre)), float(bell.width))
    return times(-1.0, distance, distance)


def region_fit(value: Expression, region: Region) -> Expression:
    match region:
        case Rising(start, end) | Falling(start, end) if start == end:
            operator, bound = crisp_edge(start, isinstance(region, Rising))
            return where(apply(operator, value, float(bound)), 1.0, 0.0)
        case Rising(start, end):
            slope = apply("/", apply("-", value, float(start)), float(end - start))
            return where(apply("<=", value, float(start)), 0.0, where(apply(">=", value, float(end)), 1.0, slope))
        case Falling(start, end):
            slope = apply("/", apply("-", float(end), value), float(end - start))
            return where(apply("<=", value, float(start)), 1.0, where(apply(">=", value, float(end)), 0.0, slope))
        case Trapezoid(start, top_start, top_end, end):
            return fold("min", [region_fit(value, side) for side in (Rising(start, top_start), Falling(top_end, end))])
        case AnyOf(parts):
            return fold("max", [region_fit(value, part) for part in parts])
        case Gaussian():
            exponent = gaussian_exponent(value, region)
            return where(apply("<", exponent, _LEAST_EXPONENT), 0.0, apply("exp", exponent))
    assert_never(region)


def _condition_fit(condition: Condition, source: Input, spellings: dict[str, float]) -> Expression:
    tested, gap = condition.set, float(condition.gap)
    if not isinstance(tested, Categories | Missing | Known):
        return where(IsGap(source), gap, region_fit(source, tested))
    # What fits a value that the condition does not list.
    fit: Expression = float(tested.negated if isinstance(tested, Categories) else isinstance(tested, Known))
    gap_words = tuple(text for text, code in spellings.items() if isnan(code))
    otherwise = where(IsGap(source), gap, where(IsIn(source, gap_words), gap, fit) if gap_words else fit)
    if isinstance(tested, Categories) and tested.values:
        listed = set(tested.values)
        codes = {code for code, category in enumerate(source.column.categories) if category in listed}
        texts = tuple(text for text, code in spellings.items() if code in codes)
        return where(IsIn(source, texts), float(not tested.negated), otherwise)
    return otherwise


def _joined(model: RuleModel, fits: Sequence[Expression]) -> Expression:
    return fold("*" if model.conjunction == "product" else "min", fits, empty=1.0)


def _stretched_vote(model: RuleModel, rule: Rule, fits: Sequence[Expression]) -> Expression:
    """Used only where the whole rule does not fit."""
    vote: Expression = 0.0
    for kept, certainty in enumerate(rule.prefix_certainties[:-1], 1):
        fit = _joined(model, fits[:kept])
        vote = where(apply(">", fit, 0.0), times(certainty * (kept + 1) / (len(fits) + 2), fit), vote)
    return vote


def _or_else(program: Program, name: str, votes: list[Expression], fallback: list[Expression]) -> list[Expression]:
    votes = program.each(name, votes)
    decided = apply(">", program.step(f"{name}_top", fold("max", votes)), 0.0)
    return [where(decided, vote, other) for vote, other in zip(votes, fallback, strict=True)]


def _scores(program: Program, model: RuleModel) -> list[Expression]:
    spellings = {name: known_spellings(source.column) for name, source in program.inputs.items()}
    fits = [
        [_condition_fit(each, program.inputs[each.column], spellings[each.column]) for each in rule.conditions]
        for rule in model.rules
    ]
    if model.stretching:
        fits = [program.each(f"condition_{number}", each, optional=True) for number, each in enumerate(fits, 1)]
    strengths = program.each("rule", (_joined(model, each) for each in fits), optional=True)
    if model.inference == "first_match":
        first = program.step("first_match", first_position([apply(">=", fit, MATCH_LEVEL) for fit in strengths]))
        strengths = [where(apply("=", first, float(position)), 1.0, 0.0) for position in range(model.n_rules)]
    weights = model.packed.weights.T.tolist()
    parts = [[times(weight, fit) for weight, fit in zip(row, strengths, strict=True) if weight] for row in weights]
    fallback: list[Expression] = model.packed.base.tolist()
    if model.inference == "add":
        return [fold("+", [base, *terms]) for base, terms in zip(fallback, parts, strict=True)]
    if model.stretching:
        cut = [_stretched_vote(model, rule, each) for rule, each in zip(model.rules, fits, strict=True)]
        reached = [fold("max", [vote for weight, vote in zip(row, cut, strict=True) if weight]) for row in weights]
        fallback = _or_else(program, "stretched", reached, fallback)
    votes = [fold("max" if model.inference == "max_vote" else "+", terms) for terms in parts]
    return _or_else(program, "votes", votes, fallback)


def rule_program(model: RuleModel) -> Program:
    program = Program(model.schema, model.used_columns)
    scores = program.each("total", _scores(program, model))
    if not model.schema.classes:
        program.answer = scores[0]
        return program
    program.probabilities = (program.softmax if model.inference == "add" else program.shares)("probability", scores)
    program.answer = program.winner(scores)
    return program
