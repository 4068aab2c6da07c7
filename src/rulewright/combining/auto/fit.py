"""The steps of method="auto". Choices are made on inner folds of a sample, and the last weights on all rows."""

from functools import cache
from math import ceil

from threadpoolctl import ThreadpoolController

from rulewright.combining.auto.candidates import best_units
from rulewright.combining.auto.gated import choose_gated, gated_model, search_again
from rulewright.combining.auto.limits import MAX_MODELS_PER_RULE, MAX_RULES
from rulewright.combining.auto.plain import choose_plain, plain_model
from rulewright.combining.auto.stack import LEAST_SAMPLE
from rulewright.combining.auto.validation import Validation
from rulewright.combining.auto.wording import mean_rules
from rulewright.combining.combination import Combination
from rulewright.combining.table import PredictionTable
from rulewright.data.folds import make_folds
from rulewright.errors import InputError
from rulewright.evaluation.metrics import likelihood_losses
from rulewright.evaluation.verdict import significance
from rulewright.model.combiner_inference import fill_gaps

MAX_CLASSES = 200
_FOLDS = 4
# A small table is dealt into folds several times, or the luck of one deal would decide.
_VALIDATION_ROWS, _MOST_DEALS = 1_500, 3
# Of a larger pool, only the models that are best on their own are considered.
_MAX_MODELS = 256
# The rows on which choices are made. More than two classes share them out, since each class costs as much as a row.
_SEARCH_ROWS = 6_000
_LEAST_ROWS_TO_WEIGH, _LEAST_ROWS_TO_GATE, _MOST_CLASSES_TO_GATE = 8, 60, 20
# In standard errors. Fitted weights must beat the mean by the first for classes and on very few rows. Elsewhere the
# blend already leans toward the mean as far as validation asks, so the mean must win clearly.
_WARY_MARGIN, _MARGIN = 0.5, -1.5


def fit_auto(table: PredictionTable, seed: int, *, gates: bool = True) -> Combination:
    """Without `gates`, the result is the plain blend or the mean."""
    if len(table.schema.classes) > MAX_CLASSES:
        raise InputError(f"The auto method takes at most {MAX_CLASSES} classes, not {len(table.schema.classes)}.")
    # The matrices are small: threads would slow them severalfold, and let the core count change the last digits.
    with _thread_pools().limit(limits=1, user_api="blas"):
        return _fit_to_models_in_use(_strongest(table, seed), seed, gates)


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the libraries takes longer than a small fit. NumPy's and SciPy's are loaded by now."""
    return ThreadpoolController()


def _fit_to_models_in_use(table: PredictionTable, seed: int, gates: bool) -> Combination:
    result = _fit(table, seed, gates)
    # A gap counts as the mean of the models in use, so dropping models changes what the weights were fitted to.
    while table.has_gaps and len(result.model.members) < len(table.members):
        table = table.only(result.model.positions)
        if table.has_gaps:
            result = _fit(table, seed, gates)
    return result


def _strongest(table: PredictionTable, seed: int) -> PredictionTable:
    if len(table.members) <= _MAX_MODELS:
        return table
    sample = table.sample(_SEARCH_ROWS, seed)
    order = likelihood_losses(fill_gaps(sample.predictions), sample.target).mean(axis=0).argsort(kind="stable")
    return table.only(table.members[member].name for member in order[:_MAX_MODELS])


def _fit(table: PredictionTable, seed: int, gates: bool) -> Combination:
    if len(table) < _LEAST_ROWS_TO_WEIGH and len(table.members) <= MAX_RULES * MAX_MODELS_PER_RULE:
        return Combination(
            table.model(mean_rules(table.names)), "There are too few rows to fit weights, so this is the mean."
        )
    classes = len(table.schema.classes)
    sample = table.sample(max(_SEARCH_ROWS // (classes if classes > 2 else 1), LEAST_SAMPLE), seed)
    units = best_units(sample)
    deals = min(ceil(_VALIDATION_ROWS / len(sample)), _MOST_DEALS) if sample.truth.time is None else 1
    try:
        folds = [fold for deal in range(deals) for fold in make_folds(sample.truth, _FOLDS, [seed, deal])]
    except InputError:  # An outer fold may leave only one date or one group.
        model = plain_model(table, units, None, seed)
        return Combination(model, "No rows can be held out, so this is the plain blend.")
    # Of a table with rows to spare, two folds test enough of them, and one has enough to find the gates on.
    plenty = _VALIDATION_ROWS <= len(sample) < len(table) and table.truth.time is None
    validation = Validation(sample, folds[:2] if plenty else folds, units)
    mixture, losses, fits = choose_plain(validation)
    mean_losses = validation.losses_of_mean()
    behind = significance(mean_losses - losses, validation.clusters)
    margin = _WARY_MARGIN if classes or len(sample) < _LEAST_ROWS_TO_GATE else _MARGIN
    use_mean = behind < margin and len(table.members) <= MAX_RULES * MAX_MODELS_PER_RULE
    losses, result = (mean_losses, "the mean") if use_mean else (losses, "the plain blend")
    if len(sample) < _LEAST_ROWS_TO_GATE:
        reason = "There are too few rows to test gated rules"
    elif classes > _MOST_CLASSES_TO_GATE:
        reason = "There are too many classes for gated rules"
    elif gates and (gated := choose_gated(validation, mixture, fits, losses, seed)):
        gain = 1 - gated.losses.mean() / losses.mean()
        verdict = f"Gated rules earned their place: on validation rows their loss was {gain:.1%} below {result}'s."
        structure = gated.last_fold if plenty else search_again(units.stack(sample), mixture, gated, seed)
        return Combination(gated_model(table, structure, gated.shrinkage, seed), verdict)
    else:
        reason = "No gated rule earned its place on validation rows"
    if use_mean:
        return Combination(
            table.model(mean_rules(table.names)),
            f"{reason}, and fitted weights did not beat the mean, so this is {result}.",
        )
    return Combination(plain_model(table, units, mixture, seed), f"{reason}, so this is {result}.")
