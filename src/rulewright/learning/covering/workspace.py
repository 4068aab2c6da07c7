"""Turns a recipe into the kernels' settings, and allocates the room that they work in."""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from rulewright.compiled import CancelFlag
from rulewright.learning.covering.formulas import DEEPEST_STACK, is_relative, program_of
from rulewright.learning.covering.preparation import Prepared
from rulewright.learning.covering.recipe import LONGEST_RULE, CoveringRecipe
from rulewright.learning.covering.scoring import LANES
from rulewright.learning.covering.search import LOOKAHEAD
from rulewright.learning.covering.state import (
    ACCEPT_ALL,
    ACCEPT_MAJORITY,
    ACCEPT_SHORT,
    CACHED_SELECTORS,
    CLASSES,
    DROP_ANY,
    DROP_FINAL_RUN,
    DROP_LAST,
    KEEP_WHOLE,
    LEAST_P,
    NONE,
    RULE,
    SET_COUNT,
    VARIABLE_COUNT,
    Candidates,
    Gathered,
    Settings,
    Table,
)

_PRUNING = {"none": KEEP_WHOLE, "last": DROP_LAST, "final_run": DROP_FINAL_RUN, "any": DROP_ANY}
_ACCEPTANCE = {"all": ACCEPT_ALL, "majority": ACCEPT_MAJORITY, "description_length": ACCEPT_SHORT}
_KNOWN_RULES = 251
_KNOWN_COUNTS = 1 << 16
# Candidates scored at once: a formula's stack stays in the first-level cache.
_BATCH = 128


@lru_cache(maxsize=256)
def settings_of(recipe: CoveringRecipe) -> Settings:
    return Settings(
        program=program_of(recipe.score),
        step_program=program_of(recipe.score, recipe.inverted),
        relative=is_relative(recipe.score),
        inverted=recipe.inverted,
        equals=recipe.selectors != "exclusion",
        differs=recipe.selectors != "single",
        include=recipe.include,
        remove=recipe.remove,
        beam=recipe.beam,
        max_length=recipe.max_length,
        enough_purity=float(recipe.enough_purity),
        min_cover=float(recipe.min_cover),
        min_purity=float(recipe.min_purity),
        # The chi-square quantile with one degree of freedom: the class against the rest.
        min_likelihood_ratio=NormalDist().inv_cdf(1 - recipe.significance / 2) ** 2,
        prune=_PRUNING[recipe.prune],
        accept=_ACCEPTANCE[recipe.accept],
        cover=float(recipe.cover),
        remove_negatives=recipe.remove_negatives or recipe.is_list,
    )


def room_to_gather(recipe: CoveringRecipe, prepared: Prepared, seed: int) -> Gathered:
    table = prepared.table
    terms, words, rows = table.terms, table.class_rows.shape[1], len(table.weights)
    slots = len(table.selectors.slot_group)
    places = min(CACHED_SELECTORS, 2 * slots)
    negatives_stay = not (recipe.is_list or recipe.remove_negatives or recipe.passes) and recipe.prune == "none"
    known = min(_KNOWN_RULES, _KNOWN_COUNTS // (terms + slots)) if negatives_stay else 0
    selector_rows = np.empty((terms + places, words), np.int64)
    selector_rows[:terms] = prepared.term_rows
    return Gathered(
        selector_rows=selector_rows,
        cached_selector=np.full(places, NONE, np.int32),
        sets=np.empty((SET_COUNT, words), np.int64),
        rows=np.empty(rows, np.uint32),
        fits=np.empty(rows, np.uint8),
        counts=np.empty((2, terms + slots)),
        term_sums=np.empty(terms, np.uint16),
        slot_sums=np.zeros(slots, np.int32),
        known_counts=np.empty((known, terms + slots)),
        known_rule=np.zeros(known, np.int64),
        counters=np.array([0, seed * 2654435761 % 2**32], np.int64),
    )


def room_for_candidates(table: Table, settings: Settings, cancel: CancelFlag) -> Candidates:
    slots = len(table.selectors.slot_group)
    most = table.terms + 2 * slots + LONGEST_RULE * (LONGEST_RULE + 1) // 2 + 1
    variables = np.empty(VARIABLE_COUNT)
    variables[CLASSES], variables[LEAST_P] = len(table.class_rows), settings.min_cover
    return Candidates(
        measures=np.zeros((4, most + LANES)),
        moves=np.empty(most, np.int64),
        cuts=np.full((4, slots + 2), np.nan),
        cut_slots=np.empty(slots + 2, np.int32),
        variables=variables,
        stack=np.empty((DEEPEST_STACK, _BATCH)),
        beams=np.empty((2, settings.beam + LOOKAHEAD), RULE),
        trial=np.empty(1, RULE),
        cancel=cancel,
    )
