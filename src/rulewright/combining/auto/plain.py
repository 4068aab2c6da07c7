"""The plain blend: the same weights on every row."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from scipy.special import softmax

from rulewright.combining.auto.candidates import Candidates, candidates
from rulewright.combining.auto.limits import MAX_MODELS_PER_RULE, MAX_RULES, WORTH_A_RULE
from rulewright.combining.auto.pruning import Adjustable
from rulewright.combining.auto.stack import Stack, Units
from rulewright.combining.auto.validation import Validation
from rulewright.combining.auto.wording import Wording
from rulewright.combining.losses import significance
from rulewright.combining.table import PredictionTable
from rulewright.compiled import Floats
from rulewright.model.combiner import CombinerModel

# A weight stays only if it is worth this share of the loss.
_WORTH_A_WEIGHT = 2e-4
# A few wild errors hide a bad candidate from a significance test, so a loss this many times the best counts too.
_PLAINLY_WORSE = 2.0


@dataclass(frozen=True, eq=False)
class PlainChoice:
    """What validation settles: how to mix the candidates, and how many rules the blend may take."""

    mixture: Floats | None = None
    n_rules: int = MAX_RULES

    def blend(self, fitted: Candidates) -> Adjustable:
        """With a weight on every model."""
        mixture = softmax(fitted.log_odds) if self.mixture is None else self.mixture
        return Adjustable(mixture @ fitted.coefficients, fitted.curvature)


def cut_down(blend: Adjustable, stack: Stack, n_rules: int) -> list[int]:
    """Keep the models that so many rules can name, and that matter."""
    return blend.prune(range(stack.n_members), n_rules * MAX_MODELS_PER_RULE, _WORTH_A_WEIGHT * len(stack), least=1)


def choose_plain(validation: Validation) -> tuple[PlainChoice, Floats, list[Candidates]]:
    """The choice, its loss on each validation row, and each fold's candidates."""
    fits = [candidates(train) for train, _ in validation.splits]
    losses = validation.losses([fitted.coefficients for fitted in fits])
    means = losses.mean(axis=1) + 1e-300
    best = means.argmin()
    # Averaging the plausible candidates is steadier than taking the best.
    doubts = np.array([significance(each - losses[best], validation.clusters) for each in losses])
    excess = np.maximum(means / means[best] / _PLAINLY_WORSE, 1)
    choice = PlainChoice(softmax(fits[0].log_odds - np.minimum(doubts, 100) ** 2 / 4 - 5 * np.log(excess)))
    sizes = range(min(ceil(validation.splits[0][0].n_members / MAX_MODELS_PER_RULE), MAX_RULES), 0, -1)
    paths = []
    for fitted, (train, _) in zip(fits, validation.splits, strict=True):
        blend, path = choice.blend(fitted), []
        for size in sizes:
            cut_down(blend, train, size)
            path.append(blend.values.copy())
        paths.append(np.array(path))
    losses = validation.losses(paths)
    place = (np.log(losses.mean(axis=1) + 1e-300) + WORTH_A_RULE * np.array(sizes)).argmin()
    return PlainChoice(choice.mixture, sizes[place]), losses[place], fits


def plain_model(table: PredictionTable, units: Units, choice: PlainChoice, seed: int) -> CombinerModel:
    stack = units.final_stack(table, 1, seed)
    fitted = candidates(stack)
    blend = choice.blend(fitted)
    members = cut_down(blend, stack, choice.n_rules)
    rules = Wording(replace(stack, noise=fitted.noise)).always_on(blend, members, table.names)
    return table.model(rules, units.log_floor)
