"""Bounds, and survival at a time, as further results of a program."""

from collections.abc import Sequence
from itertools import pairwise

from rulewright.errors import InputError
from rulewright.export.formula import Expression, Program, apply, fold, relative_exp, times
from rulewright.model.rule_model import RuleModel
from rulewright.model.storage import Model
from rulewright.model.summaries.bands import bands_of
from rulewright.model.text.words import number_text


def _interpolated(value: Expression, knots: Sequence[float], heights: Sequence[float]) -> Expression:
    """Linear between the knots, and level beyond them."""
    rises = (
        times((high - low) / (end - start), apply("-", apply("min", apply("max", value, start), end), start))
        for (start, low), (end, high) in pairwise(zip(map(float, knots), heights, strict=True))
    )
    return fold("+", [heights[0], *rises])


def add_bounds(program: Program, model: Model, level: float) -> None:
    """The arithmetic of `ErrorBands.bounds`."""
    bands, answer = bands_of(model), program.step("answer", program.answer)
    if model.schema.exposure:
        raise InputError("An export gives the rate and reads no exposure, so it has no bounds. `predict` gives them.")
    growth = apply("max", apply("/", answer, float(bands.centres[-1])), 1.0) if bands.goes_on_growing else 1.0
    program.answer = answer
    for name, errors in zip(("lower", "upper"), bands.errors(level), strict=True):
        error = times(_interpolated(answer, bands.centres, errors), growth)
        bound = times(answer, error) if bands.relative else fold("+", [answer, error])
        program.further[name] = program.step(f"{name}_bound", apply("max", bound, 0.0) if bands.floored else bound)


def add_survival(program: Program, model: Model, at: Sequence[float]) -> None:
    if not isinstance(model, RuleModel):
        raise InputError("A combiner predicts no time to an event, so it has no survival at a time.")
    hazards, ratio = model.baseline_hazards(at).tolist(), program.step("ratio", program.answer)
    program.answer = ratio
    lasting = program.each("survival", (relative_exp(0.0, times(hazard, ratio)) for hazard in hazards))
    program.further |= {f"survival_at_{number_text(float(time))}": each for time, each in zip(at, lasting, strict=True)}
