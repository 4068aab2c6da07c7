"""Whether gated rules earn their place, and the model that they then make."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulewright.combining.auto.candidates import Candidates, candidates
from rulewright.combining.auto.gating import SHRINKAGES, Gating
from rulewright.combining.auto.limits import MAX_RULES, WORTH_A_RULE
from rulewright.combining.auto.plain import PlainChoice, cut_down
from rulewright.combining.auto.ramps import ALWAYS_CERTAINTY
from rulewright.combining.auto.stack import Stack
from rulewright.combining.auto.validation import Validation
from rulewright.combining.auto.wording import Wording, rounded_gates
from rulewright.combining.losses import significance
from rulewright.combining.table import PredictionTable
from rulewright.compiled import Floats
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_rules import BlendRule

# How many models gated rules may test and blend.
_PANEL = 14
# Gates must win by so many standard errors. Chosen wrongly, they cost a small table much and a large one little.
_SMALL_TABLE, _MARGIN_IF_SMALL, _MARGIN = 500, 2.0, 1.0
# Growth stops when going on as the last so many rules did would not lead to a new best.
_PATIENCE = 2


class GatedChoice(NamedTuple):
    n_rules: int
    shrinkage: float
    losses: Floats  # On each validation row.

    def priced(self) -> float:
        return float(self.losses.mean()) * (1 + WORTH_A_RULE * self.n_rules)


def _set_up(stack: Stack, choice: PlainChoice, fitted: Candidates) -> tuple[Gating, list[int]]:
    """A search on the models that matter most to the plain blend, and their positions."""
    blend = choice.blend(fitted)
    panel = blend.prune(range(stack.n_members), _PANEL)
    cut_down(blend, stack, 1)
    always = Wording(replace(stack, noise=fitted.noise)).rounded(blend)[0]
    noise = max(float(stack.losses(stack.totals(always)).mean()), fitted.noise) if stack.n_outputs == 1 else 1.0
    always = np.concatenate([always[panel], always[stack.n_members :]])
    return Gating(replace(stack.select(panel), noise=noise), always), panel


def choose_gated(
    validation: Validation, choice: PlainChoice, fits: list[Candidates], plain_losses: Floats, seed: int
) -> GatedChoice | None:
    """Grow rules on every fold in step, each search seeing only its training rows. None if they do not pay."""
    folds = []
    for (train, test), fitted in zip(validation.splits, fits, strict=True):
        gating, panel = _set_up(train, choice, fitted)
        folds.append((gating, test.select(panel)))
    best = GatedChoice(0, SHRINKAGES[0], plain_losses)
    path = [np.concatenate([test.losses(test.totals(gating.always)) for gating, test in folds]).mean()]
    for n_rules in range(1, MAX_RULES):
        by_shrinkage = np.hstack([gating.losses(test, gating.grow(seed)) for gating, test in folds])
        newest = min(
            (GatedChoice(n_rules, *each) for each in zip(SHRINKAGES, by_shrinkage, strict=True)), key=GatedChoice.priced
        )
        best = min(best, newest, key=GatedChoice.priced)
        path.append(newest.priced())
        if n_rules >= _PATIENCE:
            pace = max(path[-1 - _PATIENCE] - path[-1], 0) / _PATIENCE
            if best is not newest and path[-1] - pace * (MAX_RULES - 1 - n_rules) > best.priced():
                break
    margin = _MARGIN_IF_SMALL if len(validation.table) < _SMALL_TABLE else _MARGIN
    return best if significance(plain_losses - best.losses, validation.clusters) > margin else None


def gated_model(
    table: PredictionTable, sample: Stack, choice: PlainChoice, gated: GatedChoice, seed: int
) -> CombinerModel:
    """Search again on the whole sample, round the gates, and fit the blends on the whole table."""
    gating, panel = _set_up(sample, choice, candidates(sample))
    names = [table.members[member].name for member in panel]
    for _ in range(gated.n_rules):
        ramps = gating.grow(seed)
    ramps, gates = rounded_gates(gating, ramps, names)
    table = table.only(names)
    stack = sample.units.final_stack(table, gated.n_rules, seed).select([table.names.index(name) for name in names])
    wording = Wording(gating.stack)
    blends = gating.blends(replace(stack, noise=gating.stack.noise), ramps, gated.shrinkage)
    rules = [BlendRule((), wording.linear(gating.always, names), ALWAYS_CERTAINTY)]
    rules += [
        BlendRule(premise, wording.linear(blend, names))
        for premise, blend in zip(gates, wording.rounded(blends), strict=True)
    ]
    return table.model(rules, sample.units.log_floor)
