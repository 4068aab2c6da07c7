"""A fit that starts from carried rules.

1. The carried weights are the mean of a prior, in which the table's level, a factor on all weights and each weight may
   differ as far as the known sites did. The table's own evidence widens or narrows that.
2. The rules that the learner finds by itself, and a few that it finds in their errors, join them,
   and stay if they still gain their price.
3. Rules that hardly move this table's answers go, and more until the model is within its limit.
4. If the learner's own rules promise a lower loss on new rows, they are the model.
"""

import logging
from collections.abc import Callable
from dataclasses import replace

import msgspec
import numpy as np

from rulewright.compiled import CancelFlag, Floats, read_only
from rulewright.data.dataset import Dataset
from rulewright.learning.additive.adaptation import Adaptation
from rulewright.learning.additive.carried_rules import Premises, unsuited, usable_rules
from rulewright.learning.additive.drafting import Found
from rulewright.learning.additive.fit import fit_additive
from rulewright.learning.additive.guidance import condition_budget
from rulewright.learning.additive.options import AdditiveOptions
from rulewright.learning.additive.pilots import after_pilots
from rulewright.learning.additive.readable import Premise
from rulewright.learning.carried import Carried
from rulewright.learning.training import Fit, Loss, Training
from rulewright.model.packed import unpack_conditions
from rulewright.model.schema import Schema

# A small search on what the carried rules leave unexplained. Its rules are weighed again, so they may come cheaply.
_RESIDUAL_PRICE, _RESIDUAL_LIMIT = 0.5, 12
# Of the mean: the least weight of a row there. A sure prediction that is wrong has a huge working response.
_LEAST_WEIGHT = 0.2


def linked(training: Training, link: str | None) -> Training:
    """With rules that add or multiply as those of this link do."""
    guidance, multiplies = training.guidance, link == "log"
    if training.dataset.schema.task != "regression" or bool(guidance.loss.multiplies) == multiplies:
        return training
    guidance = guidance.linked(multiplies)
    return training.shared(("linked", multiplies), lambda: Training(training.dataset, training.seed, guidance))


def fit_carried(recipe: AdditiveOptions, training: Training, fit_alone: Callable[[], Fit], cancel: CancelFlag) -> Fit:
    """`fit_alone` gives what the learner makes of the table without its rules."""
    carried, guidance = recipe.carried, training.guidance
    cause = unsuited(carried.model, training.dataset, guidance.loss) if carried else "a sentence does not hold them"
    if cause or not carried:
        logging.getLogger(__name__).warning("The learner does without its carried rules: %s.", cause)
        return fit_alone()
    places, rules = usable_rules(carried.model, training)
    if not places and (carried.model.rules or recipe.freedom or recipe.retune):
        return fit_alone()
    condition_budget(training, 0, 0)  # It refuses given rules that are over the limit by themselves.
    if recipe.retune:
        (settled, work), kept = after_pilots(training), rules.premises[len(guidance.initial_rules) :]
        limited = msgspec.structs.replace(recipe, limit=recipe.carry, per_class=0)
        fit = fit_additive(limited, linked(settled, carried.model.link), cancel, Found(kept, rules.derived))
        return fit._replace(work=fit.work + work)
    adaptation = Adaptation(recipe, linked(training, carried.model.link), rules, carried, places)
    if not recipe.freedom:
        return adaptation.fit()[0]
    alone, given = fit_alone(), len(guidance.initial_rules)
    found = _premises(alone, training)[given:]
    both, work = rules.joined(found, alone.derived, training), alone.work
    if adaptation.rows.targets.outputs == 1:
        more = _fit_errors(recipe, adaptation, cancel)
        both, work = both.joined(_premises(more, training), more.derived, training), work + more.work
    fit, promised = Adaptation(recipe, adaptation.training, both, carried, places).fit(len(found))
    work += fit.work + int(adaptation.rows.work)
    own = Premises(rules.premises[:given], {}).joined(found, alone.derived, training)
    if Adaptation(recipe, linked(training, alone.link), own, None, []).promise_unchanged() < promised:
        return alone._replace(work=work)
    return fit._replace(work=work)


def _premises(fit: Fit, training: Training) -> list[Premise]:
    return unpack_conditions(fit.rules.conditions, (*training.dataset.schema.columns, *fit.derived))


def _fit_errors(recipe: AdditiveOptions, adaptation: Adaptation, cancel: CancelFlag) -> Fit:
    """Rules for the working response of one Newton step, by weighted least squares, whatever the objective is."""
    rows, training, point = adaptation.rows.dataset, adaptation.training, adaptation.carried_mode()
    gradient, hessian = (each[0, : len(rows)].astype(np.float64) for each in point.by_row)
    weights = np.maximum(hessian, _LEAST_WEIGHT * hessian.mean() * rows.weights / rows.weights.mean()) + 1e-30
    errors = Dataset(
        Schema(rows.schema.columns),
        rows.values,
        read_only(-gradient / weights),
        read_only(weights * (rows.weights.sum() / weights.sum())),
        importance=np.ones(len(rows)),
    )
    guidance = replace(training.guidance, max_conditions=_RESIDUAL_LIMIT, initial_rules=(), loss=Loss())
    small = msgspec.structs.replace(recipe, price=_RESIDUAL_PRICE, deep_rows=0)
    return fit_additive(small, Training(errors, training.seed, guidance), cancel)


def site_differences(carried: Carried, training: Training) -> Floats | None:
    """What one site says of the spreads, as `Adaptation.differences` gives it. None if it cannot take all the rules."""
    if unsuited(carried.model, training.dataset, training.guidance.loss):
        return None
    places, rules = usable_rules(carried.model, training)
    if len(places) < carried.model.n_rules:
        return None
    return Adaptation(AdditiveOptions(), linked(training, carried.model.link), rules, carried, places).differences()
