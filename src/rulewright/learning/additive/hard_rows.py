"""Growing rules for many classes on the rows that they still get wrong, and a few that stand for the others.

Each row costs as many times more as there are classes, and most rows are soon fitted too well to decide anything.
"""

from dataclasses import replace

import numpy as np

from rulewright.learning.additive.binning import table_sample
from rulewright.learning.additive.growing import Draft
from rulewright.learning.additive.optimiser import NO_STEPS, TunerSettings
from rulewright.learning.additive.sampling import Sample
from rulewright.learning.additive.search import Search

# A row is kept for certain if other classes get so much of its probability. No row has less than the least chance.
_HARD, _LEAST_CHANCE = 0.15, 0.15
# Rows are drawn anew after so many conditions, before the rules can go far wrong on those that were left out.
_CONDITIONS_PER_DRAW = 25
_SPARE_ROUNDS = 4
# Rounds tune for few steps, so this catches up, on all the rows.
_SETTLING = TunerSettings(30, 0.01, ramps=True, newest_only=False)
# With loose weights, several estimates in a row can be wild. That must not be taken for the end of all gains.
_LAST_PATIENCE = 6


def grown_on_hard_rows(search: Search, sample: Sample, rows: int, draft: Draft, price: float, budget: int) -> Draft:
    """The search is on the sample's first `rows`, and is left so."""
    table, targets = search.table, search.targets
    reweighting = False
    while draft.conditions < budget and not search.cancel[0]:
        before, size = draft.conditions, min(budget, draft.conditions + _CONDITIONS_PER_DRAW)
        errors = np.abs(draft.derivatives.gradient[:, :rows]).sum(axis=0) / (2 * targets.weights[:rows] + 1e-30)
        chances = (errors / _HARD).clip(_LEAST_CHANCE, 1)
        chosen = np.flatnonzero(np.random.default_rng(before).random(rows) < chances)
        drawn = sample.dataset.without_columns().take(chosen)
        search.targets = sample.objective.targets(replace(drawn, weights=drawn.weights / chances[chosen]), sample.scale)
        search.table = table_sample(table, chosen, chances[chosen])
        settings = search.settings(size - before + _SPARE_ROUNDS)
        settings = settings._replace(last_patience=_LAST_PATIENCE, reweighting=reweighting)
        draft = search.tuned(draft.rules, draft.weights, draft.conditions, NO_STEPS)
        draft = search.changed(draft, settings, search.penalties(price), size, growing=True)
        search.table, search.targets = table, targets
        draft = search.tuned(draft.rules, draft.weights, draft.conditions, _SETTLING)
        if 4 * (draft.conditions - before) < size - before:
            if reweighting:
                break
            reweighting = True  # Curvature proposes better rules, until it is led astray by mislabelled rows.
    return draft
