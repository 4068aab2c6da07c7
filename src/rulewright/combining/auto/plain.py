"""The plain blend: the same weights on every row."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from rulewright.combining.auto.candidates import Candidates, candidates
from rulewright.combining.auto.limits import MAX_MODELS_PER_RULE, MAX_RULES
from rulewright.combining.auto.pruning import Adjustable
from rulewright.combining.auto.stack import Stack, Units
from rulewright.combining.auto.validation import Validation
from rulewright.combining.auto.wording import Wording
from rulewright.combining.table import PredictionTable
from rulewright.compiled import Floats
from rulewright.evaluation.verdict import significance
from rulewright.model.combiner import CombinerModel

# A weight stays only if it is worth this share of the loss. Validation is too noisy to choose how many stay.
_WORTH_A_WEIGHT = 2e-4
# A few wild errors hide a bad candidate from a significance test, so a loss this many times the best counts too.
_PLAINLY_WORSE = 2.0


def mixed(fitted: Candidates, mixture: Floats | None) -> Adjustable:
    """With a weight on every model. Where validation has given no mixture, the candidates' own odds decide."""
    shares = softmax(fitted.log_odds) if mixture is None else mixture
    return Adjustable(shares @ fitted.coefficients, fitted.curvature)


def cut_down(blend: Adjustable, stack: Stack, n_rules: int = MAX_RULES) -> list[int]:
    """Keep the models that so many rules can name, and that matter."""
    return blend.prune(range(stack.n_members), n_rules * MAX_MODELS_PER_RULE, _WORTH_A_WEIGHT * len(stack), least=1)


def choose_plain(validation: Validation) -> tuple[Floats, Floats, list[Candidates]]:
    """How to mix the candidates, the loss of that on each validation row, and each fold's candidates."""
    fits = [candidates(train) for train, _ in validation.splits]
    losses = validation.losses([fitted.coefficients for fitted in fits])
    means = losses.mean(axis=1) + 1e-300
    best = means.argmin()
    # Averaging the plausible candidates is steadier than taking the best.
    doubts = np.array([significance(each - losses[best], validation.clusters) for each in losses])
    excess = np.maximum(means / means[best] / _PLAINLY_WORSE, 1)
    mixture = softmax(fits[0].log_odds - np.minimum(doubts, 100) ** 2 / 3 - 5 * np.log(excess))
    blends = [mixed(fitted, mixture) for fitted in fits]
    for blend, (train, _) in zip(blends, validation.splits, strict=True):
        cut_down(blend, train)
    return mixture, validation.losses([blend.values[None] for blend in blends])[0], fits


def plain_model(table: PredictionTable, units: Units, mixture: Floats | None, seed: int) -> CombinerModel:
    stack = units.final_stack(table, 1, seed)
    fitted = candidates(stack)
    blend = mixed(fitted, mixture)
    members = cut_down(blend, stack)
    rules = Wording(replace(stack, noise=fitted.noise)).always_on(blend, members, table.names)
    return table.model(rules, units.log_floor)
