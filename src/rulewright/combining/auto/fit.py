"""The steps of method="auto". Choices are made on inner folds of a sample; the last weights are fitted on all rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulewright.combining.auto.candidates import LOG_FLOORS, Candidates, candidates, class_blend
from rulewright.combining.auto.gating import SHRINKAGES, Gating
from rulewright.combining.auto.plain import MAX_MODELS_PER_RULE, MAX_RULES, PlainChoice, choose_plain, cut_down
from rulewright.combining.auto.ramps import ALWAYS_CERTAINTY
from rulewright.combining.auto.stack import Stack, Units
from rulewright.combining.auto.validation import Validation
from rulewright.combining.auto.wording import Wording, mean_rules, rounded_gates
from rulewright.combining.combination import Combination
from rulewright.combining.losses import row_losses, significance
from rulewright.combining.table import PredictionTable
from rulewright.compiled import Floats
from rulewright.errors import InputError
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_inference import fill_gaps
from rulewright.model.combiner_rules import BlendRule

MAX_CLASSES = 200
_FOLDS = 4
# Of a larger pool, only the models that are best on their own are considered.
_MAX_MODELS = 256
# The models that gated rules may test and blend.
_PANEL = 10
# Rows times outputs for the choices, and cells of the design for the last fit.
_SEARCH_LINES, _LEAST_SEARCH_ROWS, _FINAL_CELLS = 8_000, 400, 25_000_000
_LEAST_ROWS_TO_GATE, _MOST_CLASSES_TO_GATE = 60, 20
# Gates earn their place by so many standard errors, and each rule by this share of the loss.
_SIGNIFICANT, _WORTH_A_RULE = 1.5, 0.002
# Growth stops after so many rules in a row that do not lower the validation loss.
_PATIENCE = 2


class GatedChoice(NamedTuple):
    n_rules: int
    shrinkage: float
    losses: Floats  # On each validation row.


def fit_auto(table: PredictionTable, seed: int, *, gates: bool = True) -> Combination:
    """Without `gates`, the result is the plain blend or the mean."""
    if len(table.schema.classes) > MAX_CLASSES:
        raise InputError(f'method="auto" takes at most {MAX_CLASSES} classes, not {len(table.schema.classes)}.')
    table = _strongest(table, seed)
    result = _fit(table, seed, gates)
    # A gap counts as the mean of the models in use, so dropping models changes what the weights were fitted to.
    while len(result.model.members) < len(table.members):
        table = table.only(result.model.positions)
        if not np.isnan(table.predictions).any():
            break
        result = _fit(table, seed, gates)
    return result


def _strongest(table: PredictionTable, seed: int) -> PredictionTable:
    if len(table.members) <= _MAX_MODELS:
        return table
    sample = table.sample(_SEARCH_LINES, seed)
    order = row_losses(fill_gaps(sample.predictions), sample.target).mean(axis=0).argsort(kind="stable")
    return table.only(table.members[member].name for member in order[:_MAX_MODELS])


def _fit(table: PredictionTable, seed: int, gates: bool) -> Combination:
    outputs = table.schema.n_outputs
    sample = table.sample(max(_SEARCH_LINES // max(outputs, 2) * (1 + (outputs == 2)), _LEAST_SEARCH_ROWS), seed)
    units = _units(sample)
    try:
        folds = sample.folds(_FOLDS, seed)
    except InputError:  # One row; or, inside an outer fold, one date or one group.
        return Combination(
            _plain_model(table, units, PlainChoice(), seed), "No rows can be held out, so this is the plain blend."
        )
    validation = Validation(sample, folds, units)
    choice, losses, fits = choose_plain(validation)
    mean_losses = validation.losses_of_mean()
    use_mean = len(table.members) <= MAX_RULES * MAX_MODELS_PER_RULE and mean_losses.mean() <= losses.mean()
    losses = mean_losses if use_mean else losses
    result = "the mean of the models" if use_mean else "the plain blend"
    if len(sample) < _LEAST_ROWS_TO_GATE or outputs > _MOST_CLASSES_TO_GATE:
        reason = (
            f"There are too {'few rows' if len(sample) < _LEAST_ROWS_TO_GATE else 'many classes'} to test gated rules"
        )
    elif gates and (gated := _choose_gated(validation, choice, fits, losses, seed)):
        gain = 1 - gated.losses.mean() / losses.mean()
        verdict = (
            f"Gated rules earned their place: on validation rows their loss was {gain:.1%} below that of {result}."
        )
        return Combination(_gated_model(table, sample, units, choice, gated, seed), verdict)
    else:
        reason = "No gated rule earned its place on validation rows"
    if use_mean:
        return Combination(
            table.model(mean_rules(table.names)), f"{reason}, and no fitted weights beat the mean, so this is {result}."
        )
    return Combination(_plain_model(table, units, choice, seed), f"{reason}, so this is {result}.")


def _units(table: PredictionTable) -> Units:
    if not table.schema.classes:
        spread = float(table.target.std()) or float(np.nanstd(table.predictions)) or 1.0
        return Units(float(table.target.mean()), spread)

    def loss(units: Units) -> float:
        stack = units.stack(table)
        return float(stack.losses(stack.totals(class_blend(stack)[0])).mean())

    # Every floor has as many weights, so their training losses compare fairly.
    return min((Units(log_floor=floor) for floor in LOG_FLOORS), key=loss)


def _final_stack(table: PredictionTable, units: Units, n_rules: int, seed: int) -> Stack:
    outputs = table.schema.n_outputs
    cells = outputs * n_rules * (len(table.members) + outputs)
    return units.stack(table.sample(max(_FINAL_CELLS // cells, _LEAST_SEARCH_ROWS), seed))


def _plain_model(table: PredictionTable, units: Units, choice: PlainChoice, seed: int) -> CombinerModel:
    stack = _final_stack(table, units, 1, seed)
    fitted = candidates(stack)
    blend = choice.blend(fitted)
    members = cut_down(blend, stack, choice.n_rules)
    rules = Wording(replace(stack, noise=fitted.noise), table.names).always_on(blend, members)
    return table.only(name for rule in rules for name in rule.models).model(rules, units.log_floor)


def _gating(
    stack: Stack, choice: PlainChoice, fitted: Candidates, names: list[str], shrinkage: float
) -> tuple[Gating, list[int]]:
    """Set up the search on the models that matter most to the plain blend, and give their positions."""
    blend = choice.blend(fitted)
    panel = blend.prune(range(stack.n_members), _PANEL)
    cut_down(blend, stack, 1)
    always = Wording(replace(stack, noise=fitted.noise), names).rounded(blend)[0]
    noise = max(float(stack.losses(stack.totals(always)).mean()), fitted.noise) if stack.n_outputs == 1 else 1.0
    always = np.concatenate([always[panel], always[stack.n_members :]])
    return Gating(replace(stack.select(panel), noise=noise), always, shrinkage), panel


def _choose_gated(
    validation: Validation, choice: PlainChoice, fits: list[Candidates], plain_losses: Floats, seed: int
) -> GatedChoice | None:
    """Grow rules on every fold in step, each search seeing only its training rows. None if they do not pay."""
    folds = []
    for (train, test), fitted in zip(validation.splits, fits, strict=True):
        gating, panel = _gating(train, choice, fitted, validation.table.names, SHRINKAGES[0])
        test = test.select(panel)
        folds.append((gating, test, gating.signals(test)))

    def priced(option: GatedChoice) -> float:
        return float(option.losses.mean()) * (1 + _WORTH_A_RULE * option.n_rules)

    best = GatedChoice(0, SHRINKAGES[0], plain_losses)
    for n_rules in range(1, MAX_RULES):
        if n_rules > best.n_rules + _PATIENCE:
            break
        grown = [(gating, test, signals, gating.grow(seed * MAX_RULES + n_rules)) for gating, test, signals in folds]
        for shrinkage in SHRINKAGES:
            losses = np.concatenate([gating.losses(*fold, shrinkage) for gating, *fold in grown])
            best = min(best, GatedChoice(n_rules, shrinkage, losses), key=priced)
    return best if significance(plain_losses - best.losses, validation.clusters) > _SIGNIFICANT else None


def _gated_model(
    table: PredictionTable, sample: PredictionTable, units: Units, choice: PlainChoice, gated: GatedChoice, seed: int
) -> CombinerModel:
    stack = units.stack(sample)
    gating, panel = _gating(stack, choice, candidates(stack), table.names, SHRINKAGES[0])
    names = [table.names[member] for member in panel]
    for n_rules in range(1, gated.n_rules + 1):
        ramps = gating.grow(seed * MAX_RULES + n_rules)
    ramps, gates = rounded_gates(gating, ramps, names)
    table = table.only(names)
    stack = _final_stack(table, units, gated.n_rules, seed).select([table.names.index(name) for name in names])
    wording = Wording(gating.stack, names)
    blends = wording.rounded(gating.blends(replace(stack, noise=gating.stack.noise), ramps, gated.shrinkage))
    rules = [BlendRule((), wording.linear(gating.always), ALWAYS_CERTAINTY)]
    rules += [BlendRule(premise, wording.linear(blend)) for premise, blend in zip(gates, blends, strict=True)]
    if not any(gate.signal.kind in ("disagreement", "departure") for premise in gates for gate in premise):
        table = table.only(name for rule in rules for name in rule.models)
    return table.model(rules, units.log_floor)
