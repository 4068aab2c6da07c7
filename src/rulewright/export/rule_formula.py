"""A rule model's inference as a program."""

from collections.abc import Sequence
from math import isnan
from typing import assert_never

import numpy as np

from rulewright.compiled import read_only
from rulewright.export.derived_formula import Derived, derive
from rulewright.export.formula import (
    Expression,
    Input,
    IsIn,
    IsMissing,
    Program,
    apply,
    first_position,
    fold,
    times,
    where,
)
from rulewright.model.combiner import CombinerModel
from rulewright.model.decisions import least_reaching
from rulewright.model.inference import MATCH_LEVEL, rule_fits, stretched_vote
from rulewright.model.inputs.cells import category_codes
from rulewright.model.inputs.notation import GAP_WORDS, missing_numbers
from rulewright.model.packed import pack_conditions
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition
from rulewright.model.schema import UNSEEN, Column
from rulewright.model.sets import AnyOf, Categories, Falling, Gaussian, Known, Missing, Rising, Trapezoid
from rulewright.model.text.conditions import Region, crisp_edge

# Below this, exp() is 0 in double precision.
_LEAST_EXPONENT = -745.0
# Databases and Python turn truth values into text in their own ways.
_TRUTH_TEXTS = ("True", "true", "1", "1.0", "False", "false", "0", "0.0")


def gaussian_exponent(value: Expression, bell: Gaussian) -> Expression:
    distance = apply("/", apply("-", value, float(bell.centre)), float(bell.width))
    return times(-1.0, distance, distance)


def membership(value: Expression, region: Region) -> Expression:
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
            return fold("min", [membership(value, side) for side in (Rising(start, top_start), Falling(top_end, end))])
        case AnyOf(parts):
            return fold("max", [membership(value, part) for part in parts])
        case Gaussian():
            exponent = gaussian_exponent(value, region)
            return where(apply("<", exponent, _LEAST_EXPONENT), 0.0, apply("exp", exponent))
    assert_never(region)


def known_spellings(column: Column) -> dict[str, float]:
    """Each text's code as `predict` reads it, NaN if missing. An export first turns a loose match into one of them."""
    if column.kind != "category":
        return {}
    whole_numbers = (f"{category}.0" for category in column.categories if category.lstrip("-").isdecimal())
    texts = [*column.codes, *whole_numbers, *_TRUTH_TEXTS, *sorted(GAP_WORDS), *column.missing]
    texts += map(repr, missing_numbers(column.missing))
    codes = category_codes(texts, column)
    return {text: code for text, code in zip(texts, codes, strict=True) if code != UNSEEN}


def _ordered_membership(condition: Condition, source: Input, spellings: dict[str, float]) -> Expression:
    """A list of the categories for each degree of membership. Any other text counts as missing."""
    places = read_only(np.arange(len(source.column.categories), dtype=np.float64)[:, None])
    (degrees,) = rule_fits(pack_conditions([[condition]], [source.column], True), places).tolist()
    texts: dict[float, list[str]] = {}
    for text, code in spellings.items():
        if not isnan(code) and degrees[int(code)] != condition.gap:
            texts.setdefault(degrees[int(code)], []).append(text)
    gap = float(condition.gap)
    return fold("+", [gap, *(where(IsIn(source, tuple(each)), degree - gap, 0.0) for degree, each in texts.items())])


def _condition_membership(condition: Condition, source: Input, spellings: dict[str, float]) -> Expression:
    tested, if_missing = condition.set, float(condition.gap)
    if source.column.ordered:
        return _ordered_membership(condition, source, spellings)
    if not isinstance(tested, Categories | Missing | Known):
        return where(IsMissing(source), if_missing, membership(source, tested))
    # The membership of a value that the condition does not list.
    unlisted: Expression = float(tested.negated if isinstance(tested, Categories) else isinstance(tested, Known))
    missing_words = tuple(text for text, code in spellings.items() if isnan(code))
    if missing_words:
        unlisted = where(IsIn(source, missing_words), if_missing, unlisted)
    otherwise = where(IsMissing(source), if_missing, unlisted)
    if isinstance(tested, Categories) and tested.values:
        listed = set(tested.values)
        codes = {code for code, category in enumerate(source.column.categories) if category in listed}
        texts = tuple(text for text, code in spellings.items() if code in codes)
        return where(IsIn(source, texts), float(not tested.negated), otherwise)
    return otherwise


def _joined(model: RuleModel, memberships: Sequence[Expression]) -> Expression:
    return fold("*" if model.conjunction == "product" else "min", memberships, empty=1.0)


def _stretched_vote(model: RuleModel, rule: int, memberships: Sequence[Expression]) -> Expression:
    """Used only where the whole rule does not fire."""
    vote: Expression = 0.0
    for kept in range(1, len(memberships)):
        strength, weight = _joined(model, memberships[:kept]), float(stretched_vote(model.packed, rule, kept, 1.0))
        vote = where(apply(">", strength, 0.0), times(weight, strength), vote)
    return vote


def _or_else(program: Program, name: str, votes: list[Expression], fallback: list[Expression]) -> list[Expression]:
    votes = program.each(name, votes)
    decided = apply(">", program.step(f"{name}_top", fold("max", votes)), 0.0)
    return [where(decided, vote, other) for vote, other in zip(votes, fallback, strict=True)]


def _derived_membership(condition: Condition, column: Derived) -> Expression:
    tested = condition.set
    if isinstance(tested, Categories | Missing | Known):
        known: Expression = float(isinstance(tested, Known))
    else:
        known = membership(column.value, tested)
    return where(apply(">", column.missing, 0.0), float(condition.gap), known)


def condition_memberships(program: Program, model: RuleModel | CombinerModel) -> list[list[Expression]]:
    """For each rule, for each of its conditions."""
    spellings = {name: known_spellings(source.column) for name, source in program.inputs.items()}
    derived = {column.name: derive(program, column.expression) for column in model.derived_columns if column.expression}

    def of(condition: Condition) -> Expression:
        if condition.column in derived:
            return _derived_membership(condition, derived[condition.column])
        return _condition_membership(condition, program.inputs[condition.column], spellings[condition.column])

    return [list(map(of, rule.conditions)) for rule in model.rules]


def _scores(program: Program, model: RuleModel) -> list[Expression]:
    memberships = condition_memberships(program, model)
    if model.stretching:
        memberships = [
            program.each(f"condition_{number}", each, optional=True) for number, each in enumerate(memberships, 1)
        ]
    strengths = program.each("rule", (_joined(model, each) for each in memberships), optional=True)
    if model.inference == "first_match":
        first = program.step("first_match", first_position([apply(">=", each, MATCH_LEVEL) for each in strengths]))
        strengths = [where(apply("=", first, float(position)), 1.0, 0.0) for position in range(model.n_rules)]
    weights = model.packed.weights.T.tolist()
    parts = [[times(weight, each) for weight, each in zip(row, strengths, strict=True) if weight] for row in weights]
    fallback: list[Expression] = model.packed.base.tolist()
    if model.inference == "add":
        return [fold("+", [base, *terms]) for base, terms in zip(fallback, parts, strict=True)]
    if model.stretching:
        cut = [_stretched_vote(model, rule, each) for rule, each in enumerate(memberships)]
        reached = [fold("max", [vote for weight, vote in zip(row, cut, strict=True) if weight]) for row in weights]
        fallback = _or_else(program, "stretched", reached, fallback)
    votes = [fold("max" if model.inference == "max_vote" else "+", terms) for terms in parts]
    return _or_else(program, "votes", votes, fallback)


def _choice(program: Program, model: RuleModel, scores: list[Expression], shares: list[Expression]) -> Expression:
    if model.threshold is None:
        return program.winner(shares if model.link == "ordinal" else scores)
    positive = model.schema.positive_index
    flagged = apply(">=", shares[positive], least_reaching(model.threshold))
    return program.step("winner", where(flagged, float(positive), float(1 - positive)))


def rule_program(model: RuleModel) -> Program:
    program = Program(model.schema, model.used_columns)
    scores = program.each("total", _scores(program, model))
    answers = model.link_function.formula(program, scores)
    if model.schema.classes:
        program.probabilities, program.answer = answers, _choice(program, model, scores, answers)
    else:
        program.answer = answers[0]
    return program
