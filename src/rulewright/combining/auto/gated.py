"""Whether gated rules earn their place, and the model that they then make."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from rulewright.combining.auto.candidates import Candidates, candidates
from rulewright.combining.auto.gating import SHRINKAGES, Gating
from rulewright.combining.auto.limits import MAX_RULES, WORTH_A_RULE
from rulewright.combining.auto.plain import cut_down, mixed
from rulewright.combining.auto.ramps import ALWAYS_CERTAINTY, Ramps
from rulewright.combining.auto.stack import Stack
from rulewright.combining.auto.validation import Validation
from rulewright.combining.auto.wording import Wording, rounded_gates
from rulewright.combining.table import PredictionTable
from rulewright.compiled import Floats
from rulewright.evaluation.verdict import significance
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_rules import BlendRule

# How many models gated rules may test and blend.
_PANEL = 14
# Gates must win by so many standard errors. Chosen wrongly, they cost a small table much and a large one little.
_SMALL_TABLE, _MARGIN_IF_SMALL, _MARGIN = 500, 2.0, 1.0
# Growth stops when going on as the last so many rules did would not lead to a new best.
_PATIENCE = 2


class Structure(NamedTuple):
    gating: Gating
    panel: list[int]  # The positions of the search's models among the table's.
    ramps: Ramps


class GatedChoice(NamedTuple):
    last_fold: Structure
    shrinkage: float
    losses: Floats  # On each validation row.

    def priced(self) -> float:
        return float(self.losses.mean()) * (1 + WORTH_A_RULE * self.last_fold.ramps.n_rules)


def _structures(stack: Stack, mixture: Floats, fitted: Candidates, seed: int) -> Iterator[Structure]:
    """With one rule, then two, and so on, over the models that matter most to the plain blend."""
    blend = mixed(fitted, mixture)
    panel = blend.prune(range(stack.n_members), _PANEL)
    cut_down(blend, stack, 1)
    always = Wording(replace(stack, noise=fitted.noise)).rounded(blend)[0]
    noise = max(float(stack.losses(stack.totals(always)).mean()), fitted.noise) if stack.n_outputs == 1 else 1.0
    always = np.concatenate([always[panel], always[stack.n_members :]])
    gating = Gating(replace(stack.select(panel), noise=noise), always)
    for _ in range(MAX_RULES - 1):
        yield Structure(gating, panel, gating.grow(seed))


def choose_gated(
    validation: Validation, mixture: Floats, fits: list[Candidates], plain_losses: Floats, seed: int
) -> GatedChoice | None:
    """Grow rules on every fold in step, each search seeing only its training rows. None if they do not pay."""
    trains, tests = zip(*validation.splits, strict=True)
    searches = (_structures(train, mixture, fitted, seed) for train, fitted in zip(trains, fits, strict=True))
    best, lowest = None, plain_losses.mean()
    path: list[float] = []
    for n_rules, structures in enumerate(zip(*searches, strict=True), 1):
        folds = [
            (gating, test.select(panel), ramps) for (gating, panel, ramps), test in zip(structures, tests, strict=True)
        ]
        if not path:
            path.append(np.concatenate([test.losses(test.totals(gating.always)) for gating, test, _ in folds]).mean())
        by_shrinkage = np.hstack([gating.losses(test, ramps) for gating, test, ramps in folds])
        options = (GatedChoice(structures[-1], *each) for each in zip(SHRINKAGES, by_shrinkage, strict=True))
        newest = min(options, key=GatedChoice.priced)
        path.append(newest.priced())
        if path[-1] < lowest:
            best, lowest = newest, path[-1]
        elif n_rules >= _PATIENCE:
            pace = max(path[-1 - _PATIENCE] - path[-1], 0) / _PATIENCE
            if path[-1] - pace * (MAX_RULES - 1 - n_rules) > lowest:
                break
    margin = _MARGIN_IF_SMALL if len(validation.table) < _SMALL_TABLE else _MARGIN
    return best if best and significance(plain_losses - best.losses, validation.clusters) > margin else None


def search_again(stack: Stack, mixture: Floats, gated: GatedChoice, seed: int) -> Structure:
    """As many rules as validation chose, found on all the rows."""
    *_, structure = islice(_structures(stack, mixture, candidates(stack), seed), gated.last_fold.ramps.n_rules)
    return structure


def gated_model(table: PredictionTable, structure: Structure, shrinkage: float, seed: int) -> CombinerModel:
    """Round the gates, and then fit the blends on the whole table."""
    gating, panel, ramps = structure
    names, units = [table.members[member].name for member in panel], gating.stack.units
    ramps, gates = rounded_gates(gating, ramps, names)
    table = table.only(names)
    stack = units.final_stack(table, ramps.n_rules, seed).select([table.names.index(name) for name in names])
    wording = Wording(gating.stack)
    blends = wording.rounded(gating.blends(replace(stack, noise=gating.stack.noise), ramps, shrinkage))
    rules = [BlendRule((), wording.linear(gating.always, names), ALWAYS_CERTAINTY)]
    rules += [BlendRule(premise, wording.linear(blend, names)) for premise, blend in zip(gates, blends, strict=True)]
    return table.model(rules, units.log_floor)
