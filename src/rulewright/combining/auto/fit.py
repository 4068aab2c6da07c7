"""The steps of method="auto". Choices are made on inner folds of a sample, and the last weights on all rows."""

from dataclasses import replace
from math import ceil

import numpy as np

from rulewright.combining.auto.candidates import candidates, usual_class_loss
from rulewright.combining.auto.gated import choose_gated, gated_rules, is_free, search_again
from rulewright.combining.auto.limits import LEAST_SPELLS
from rulewright.combining.auto.plain import PlainChoice, choose_plain, mixed
from rulewright.combining.auto.stack import LEAST_SAMPLE, Units, usual_size
from rulewright.combining.auto.validation import Record, Validation
from rulewright.combining.auto.wording import rounded_blend
from rulewright.combining.combination import Combination, mean_of, median_of
from rulewright.combining.table import PredictionTable
from rulewright.compiled import Floats
from rulewright.data.folds import Fold, make_folds
from rulewright.errors import InputError
from rulewright.evaluation.metrics import likelihood_losses
from rulewright.evaluation.verdict import significance
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_inference import fill_gaps, pooled, spreads
from rulewright.model.combiner_rules import BlendRule
from rulewright.model.rounding import rounded_to_grain
from rulewright.parallel.workers import native_pools

MAX_CLASSES = 200
_FOLDS = 4
# A small table is dealt into folds several times, or the luck of one deal would decide.
_VALIDATION_ROWS, _MOST_DEALS = 1_500, 3
# Of a larger pool, only the models that are best on their own are considered.
_MAX_MODELS = 256
# A pool of more models than this is cut down to those that get a weight, if they are at most half of it.
_SMALL_POOL = 24
# The rows on which choices are made. More than two classes share them out, since each class costs as much as a row.
_SEARCH_ROWS = 6_000
_LEAST_ROWS_TO_WEIGH, _LEAST_ROWS_TO_GATE, _MOST_CLASSES_TO_GATE = 8, 60, 20
_LOG_FLOORS = (0.0001, 0.003, 0.03, 0.3)
# In usual errors. The less the models' spread says of a row's error, the more is added to it to make the row's scale.
_LEAST_SCALES = (0.3, 1.0, 3.0, 10.0, 30.0)
# In units of a row's scale: how far from the median a prediction counts, unless going further clearly pays.
_REACH = 5.0
# In standard errors: by how much a longer reach must win.
_REACH_MARGIN = 2.0
# For classes, fitted weights must beat the plain averages by the first. For numbers they already lean on the median as
# far as validation asks, so they give way to it only if they are behind by the others.
_CLASS_MARGIN, _MARGIN, _MARGIN_OVER_TIME = 0.5, -2.0, -1.0
# On a short history, weights whose loss is within this share of the mean's are not worth having.
_SLIGHT = 0.01


def fit_auto(table: PredictionTable, seed: int) -> Combination:
    if len(table.schema.classes) > MAX_CLASSES:
        raise InputError(f"The auto method takes at most {MAX_CLASSES} classes, not {len(table.schema.classes)}.")
    # The matrices are small: threads would slow them severalfold, and let the core count change the last digits.
    with native_pools().limit(limits=1, user_api="blas"):
        return _fit(_strongest(table, seed), seed)


def _strongest(table: PredictionTable, seed: int) -> PredictionTable:
    if len(table.members) <= _MAX_MODELS:
        return table
    sample = table.sample(_SEARCH_ROWS, seed)
    order = likelihood_losses(fill_gaps(sample.predictions), sample.target).mean(axis=0).argsort(kind="stable")
    return table.only(table.members[member].name for member in order[:_MAX_MODELS])


def _with_likeliest_scales(table: PredictionTable, units: Units) -> Units:
    """By the likelihood of the median's errors under a Laplace distribution."""
    if units.log_floor is not None:  # Logs put the rows on their own scales already.
        return replace(units, least_scale=_LEAST_SCALES[-1])
    stack = replace(units, least_scale=0.0).stack(table)
    errors = np.abs(stack.target - stack.inputs[:, 0, -1]) + 1e-12

    def misfit(least: float) -> float:
        return float(np.log(np.mean(errors / (stack.scales + least))) + np.log(stack.scales + least).mean())

    return replace(units, least_scale=min(_LEAST_SCALES, key=misfit))


def _units(table: PredictionTable) -> tuple[Units, Units]:
    """For a fixed blend, and for rules. A rule may exist to trust a model just where it leaves the others."""
    if table.schema.classes:
        # Every floor has as many weights, so their training losses compare fairly.
        best = min(map(Units, _LOG_FLOORS), key=lambda units: usual_class_loss(units.stack(table)))
        return best, best
    log_floor, median = 1.0 if table.metric.name == "rmsle" else None, table.median[:, 0]
    truth = pooled(table.target, log_floor)
    scale = usual_size(truth - pooled(median, log_floor)) or 1.0
    least_scale = _LEAST_SCALES[0] * (usual_size(table.target - median) or 1.0)
    units = _with_likeliest_scales(table, Units(log_floor, centre=float(np.median(truth)), scale=scale))

    def reaching(reach: float) -> Units:
        reach, margin = (rounded_to_grain(each, each / 10) for each in (reach, reach * least_scale))
        return replace(units, reach=reach, margin=margin)

    # No good prediction lies much further from the median than the truth ever does.
    strays = np.abs(table.target - median) / (spreads(table.predictions, table.median)[:, 0] + least_scale)
    near, far = reaching(_REACH), reaching(max(2 * float(np.quantile(strays, 0.999)), _REACH))
    stacks = (replace(each.stack(table), time=None) for each in (near, far))
    near_losses, far_losses = (stack.losses(stack.blended(candidates(stack).coefficients[-2])) for stack in stacks)
    fixed = far if significance(near_losses - far_losses, table.clusters()) > _REACH_MARGIN else near
    return fixed, far if is_free(table) else fixed


def _inner_folds(sample: PredictionTable, seed: int) -> list[Fold]:
    deals = min(ceil(_VALIDATION_ROWS / len(sample)), _MOST_DEALS) if sample.truth.time is None else 1
    try:
        return [fold for deal in range(deals) for fold in make_folds(sample.truth, _FOLDS, [seed, deal])]
    except InputError:  # An outer fold may leave only one date or one group.
        return []


def _model(table: PredictionTable, rules: list[BlendRule], units: Units) -> CombinerModel:
    return table.weighing(rules, log_floor=units.log_floor, reach=units.reach, margin=units.margin)


def _fixed_model(table: PredictionTable, units: Units, mixture: Floats, seed: int) -> CombinerModel:
    stack = units.final_stack(table, 1, seed)
    blend = rounded_blend(stack, mixed(stack, candidates(stack), mixture), np.ones(len(stack)), table.names)
    return _model(table, [BlendRule((), blend)], units)


def _without_gates(
    table: PredictionTable, validation: Validation, plain: PlainChoice, seed: int
) -> tuple[CombinerModel, Record, str]:
    """The fixed blend if it beats the plain averages, its record, and what it is."""
    sample = validation.table
    averages = [
        (model, validation.of_answers(sample.answers_of(model(sample))), name)
        for model, name in ((median_of, "the median"), (mean_of, "the mean"))
    ]
    (_, median, _), (_, mean, _) = averages
    if sample.schema.classes:
        model, simple, name = min(averages, key=lambda each: each[1].losses.mean())
        gives_way = validation.lead(plain.record, simple) < _CLASS_MARGIN
    elif sample.spells() < LEAST_SPELLS and np.isclose(plain.record.losses.mean(), mean.losses.mean(), _SLIGHT, 0):
        (model, simple, name), gives_way = averages[1], True
    else:
        margin = _MARGIN if sample.truth.time is None else _MARGIN_OVER_TIME
        (model, simple, name), gives_way = averages[0], validation.lead(plain.record, median) <= margin
    if gives_way:
        return model(table), simple, name
    return _fixed_model(table, validation.stack.units, plain.mixture, seed), plain.record, "fixed weights"


def _fit(table: PredictionTable, seed: int) -> Combination:
    classes = len(table.schema.classes)
    sample = table.sample(max(_SEARCH_ROWS // (classes if classes > 2 else 1), LEAST_SAMPLE), seed)
    if len(table) < _LEAST_ROWS_TO_WEIGH or not (folds := _inner_folds(sample, seed)):
        return Combination(median_of(table), "Too few rows can be held out to test weights, so this is the median.")
    # Of a table with rows to spare, two folds test enough of them, and one has enough to find the gates on.
    plenty = _VALIDATION_ROWS <= len(sample) < len(table) and table.truth.time is None
    validation, for_rules = (Validation(sample, folds[:2] if plenty else folds, units) for units in _units(sample))
    plain = choose_plain(validation)
    fixed, record, kind = _without_gates(table, validation, plain, seed)
    weighted = fixed.rules[0].models
    if len(table.members) > max(_SMALL_POOL, 2 * len(weighted)) and weighted and not table.has_gaps:
        return _fit(table.only(weighted), seed)
    if len(sample) < _LEAST_ROWS_TO_GATE:
        reason = "There are too few rows to test rules with conditions"
    elif sample.spells() < LEAST_SPELLS or not (is_free(sample) or table.context):
        reason = "The history is too short to test rules with conditions"
    elif plain.seldom_there and not table.context:
        reason = "The best models are missing too often to test rules with conditions"
    elif classes > _MOST_CLASSES_TO_GATE:
        reason = "There are too many classes for rules with conditions"
    elif gated := choose_gated(for_rules, plain, record, seed):
        gain = 1 - gated.record.losses.mean() / record.losses.mean()
        rules = gated_rules(table, gated if plenty else search_again(for_rules, plain, gated, seed), seed)
        verdict = f"Rules with conditions were chosen: on validation rows they had {gain:.1%} less loss than {kind}."
        return Combination(_model(table, rules, for_rules.stack.units), verdict, fixed)
    else:
        reason = "Rules with conditions did not help on validation rows"
    return Combination(fixed, f"{reason}, so the answer is {'a blend with ' * (kind == 'fixed weights')}{kind}.")
