"""Each row's reasons as steps of a program: the arithmetic of `shares` and `reasons` in `model/explaining/`."""

from collections.abc import Sequence
from typing import Any

from rulewright.errors import InputError
from rulewright.export.formula import Expression, Program, apply, first_position, fold, times, where
from rulewright.export.rule_formula import condition_memberships
from rulewright.model.explaining.reasons import check_count, fixed_direction, ranked_by_size
from rulewright.model.explaining.shares import contrasts, factors, is_sum_of_products, quadrature, typical_fits
from rulewright.model.inference import TIE_TOLERANCE
from rulewright.model.rule_model import RuleModel


def _weight(program: Program, by_class: Sequence[float], direction: int | None) -> Expression:
    if direction is not None:
        return by_class[direction]
    chosen = (where(apply("=", program.answer, float(at)), weight, 0.0) for at, weight in enumerate(by_class))
    return program.part(fold("+", chosen))


def _shares(program: Program, model: RuleModel, direction: int | None) -> list[Expression]:
    memberships = [each for rule in condition_memberships(program, model) for each in rule]
    typical = typical_fits(model)
    terms: list[list[Expression]] = [[] for _ in model.tested_columns]
    for by_class, rule in zip((model.packed.weights @ contrasts(model).T).tolist(), factors(model), strict=True):
        weight = _weight(program, by_class, direction)
        usual = {player: float(typical[indices].prod()) for player, indices in rule.items()}
        steps = {
            player: program.part(apply("-", fold("*", [memberships[at] for at in indices]), usual[player]))
            for player, indices in rule.items()
        }
        for player in rule:
            others = [other for other in rule if other != player]
            along = (
                times(mass, *(fold("+", [usual[other], times(point, steps[other])]) for other in others))
                for point, mass in quadrature(len(rule))
            )
            terms[player].append(times(weight, steps[player], fold("+", along)))
    return program.each("share", (fold("+", each) for each in terms))


def add_reasons(program: Program, model: Any, count: int, toward: Any) -> None:
    check_count(count)
    if not isinstance(model, RuleModel) or not is_sum_of_products(model):
        raise InputError("SQL can give reasons only for rules that add their weights and multiply their fits.")
    if model.summary is None:
        raise InputError(
            "Reasons need a typical row, which a model's text does not hold, nor a file of an earlier release. "
            "Fit its weights again, as in: rulewright learn TABLE --refit MODEL -o model.json"
        )
    shares = _shares(program, model, fixed_direction(model, toward))
    strengths = [apply("abs", share) for share in shares] if ranked_by_size(model) else shares
    left = program.each("left_0", (where(apply(">", each, 2 * TIE_TOLERANCE), each, -1.0) for each in strengths))
    program.reason_names = model.tested_columns
    for rank in range(1, count + 1):
        bar = program.step(f"bar_{rank}", apply("-", fold("max", [*left, 0.0]), TIE_TOLERANCE))
        chosen = program.step(f"ranked_{rank}", first_position([apply(">=", each, bar) for each in left]))
        program.reasons.append(chosen)
        if rank < count:
            taken = (where(apply("=", chosen, float(at)), -1.0, each) for at, each in enumerate(left))
            left = program.each(f"left_{rank}", taken)
