"""The data that the covering kernels pass around, and the arrays that they work in.

A set of rows is a bitset of int64 words. A selector is a number: below the count of fuzzy terms it is that term;
above, it is twice a bin plus a side. A bin is one category, one run of a numeric column's values, or the rows where a
column is missing.

                 side 0        side 1
    number       up to here    from here on
    category     is            is not
    missing      is missing    is known

Numba passes a tuple as every word of every array in it, so tuples are small and a function takes only those it uses.
"""

from functools import lru_cache
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import CancelFlag, Floats, Ints, helper
from rulewright.learning.covering.formulas import (
    BATCH,
    CLASSES,
    LANES,
    VARIABLES,
    is_relative,
    program_of,
)
from rulewright.learning.covering.options import LONGEST_RULE, CoveringOptions

Bits = NDArray[np.int64]
Rule = Any  # A record of RULE.
Rules = NDArray[np.void]

# Memberships are bytes, so that many terms go in a vector register and a whole table in the cache.
FULL_MEMBERSHIP = 255
# Scores closer than this are tied.
TOLERANCE = 1e-9
NONE = -1
# The rows of this many crisp selectors are kept at a time.
CACHED_SELECTORS = 509
# When a step adds two selectors, the beam is this much wider after the first.
LOOKAHEAD = 2
# Rows that are read as bytes are padded to a multiple of this. So many bytes add up within 16 bits.
BLOCK_ROWS = 256
# Rows are listed and added up this many at a time.
AT_ONCE = 4
# Past this many rows a table is large. There a gain is estimated from about so many positives, and as many negatives.
LARGE_TABLE = 10_000
SAMPLED_ROWS = 3000
# The negatives' histograms are kept for at most this many rules, in at most this many cells.
_KEPT_RULES = 251
_KEPT_CELLS = 1 << 16

RULE = np.dtype(
    [
        ("selectors", np.int32, (LONGEST_RULE,)),
        ("ramp_ends", np.int32, (LONGEST_RULE,)),  # After fuzzification, the bin where each cut's membership is 0.
        ("length", np.int64),
        ("target", np.int64),
        ("p", np.float64),
        ("n", np.float64),
        ("value", np.float64),  # What the final rule is chosen by.
        ("rank", np.float64),  # What the beam is ordered by.
        ("floor", np.float64),  # The rank that the next step must reach.
        ("halfway", np.bool_),  # Whether the rule has the first of a step's two selectors.
        ("deleted", np.bool_),  # Whether the description is shorter without it.
    ],
    align=True,
)


@helper
def copy_rule(source: Rule, into: Rule) -> None:
    """Copy what a rule tests and predicts, and its counts."""
    for position in range(LONGEST_RULE):
        into.selectors[position] = source.selectors[position]
    into.length, into.target = source.length, source.target
    into.p, into.n, into.value = source.p, source.n, source.value


@helper
def add_selector(rule: Rule, selector: int) -> None:
    rule.selectors[rule.length] = selector
    rule.length += 1


@helper
def remove_selectors(rule: Rule, positions: int) -> None:
    """`positions` has a bit set for each selector that goes."""
    kept = 0
    for position in range(rule.length):
        if not (positions >> position) & 1:
            rule.selectors[kept] = rule.selectors[position]
            kept += 1
    rule.length = kept


class Terms(NamedTuple):
    """The fuzzy selectors."""

    column: Ints
    mask: Bits  # Which of its column's fuzzy sets each term unites.


class Bins(NamedTuple):
    """The crisp selectors. A group is a column that has bins; its last bin holds the missing values."""

    # (groups, 16, quarters of words): each row's bin, from its group's first, laid out as the bits of a set of rows.
    by_group: NDArray[np.uint16]
    row_bins: NDArray[np.uint32]  # (rows, groups): the same, counted from the first of all.
    group: Ints  # Of each bin.
    group_start: Ints
    group_ordered: NDArray[np.bool_]


class Classes(NamedTuple):
    rows: Bits  # (classes, words)
    weights: Floats
    unweighted: bool  # Every weight is 1, and the rows are few enough for their memberships to add up in 31 bits.


class Table(NamedTuple):
    """The training rows, as the selectors see them."""

    memberships: NDArray[np.uint8]  # (rows, padded terms)
    by_term: NDArray[np.uint8]  # (terms + 1, padded rows): the same; then full membership.
    bins: Bins
    classes: Classes
    terms: int
    alpha: int  # As a byte.
    choices: int  # For description length: each term and category once, and each value of a number twice.


class Settings(NamedTuple):
    """A recipe as numbers."""

    program: Floats  # Scores a rule.
    step_program: Floats  # Scores a refinement.
    relative: bool
    inverted: bool
    equals: bool  # Whether a selector may keep one category, and whether it may exclude one.
    differs: bool
    include: int
    remove: int
    beam: int
    max_length: int
    enough_purity: float
    min_cover: float
    min_purity: float
    min_likelihood_ratio: float
    prune: int
    accept: int
    cover: float
    remove_negatives: bool
    passes: int
    is_list: bool
    negatives_stay: bool  # Every search for a class has the same negatives.


KEEP_WHOLE, DROP_LAST, DROP_FINAL_RUN, DROP_ANY = range(4)
ACCEPT_ALL, ACCEPT_MAJORITY, ACCEPT_SHORT = range(3)
_PRUNING = {"none": KEEP_WHOLE, "last": DROP_LAST, "final_run": DROP_FINAL_RUN, "any": DROP_ANY}
_ACCEPTANCE = {"all": ACCEPT_ALL, "majority": ACCEPT_MAJORITY, "description_length": ACCEPT_SHORT}


@lru_cache(maxsize=256)
def settings_of(recipe: CoveringOptions) -> Settings:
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
        passes=recipe.passes,
        is_list=recipe.is_list,
        negatives_stay=not (recipe.remove_negatives or recipe.is_list or recipe.passes) and recipe.prune == "none",
    )


class Workspace(NamedTuple):
    """For finding the rows that a rule covers."""

    selector_rows: Bits  # (places, words): the rows of each term's alpha cut, then of the crisp selectors last used.
    cached_selector: Ints  # For each place, one more than its selector; 0 for none.
    sets: Bits  # Sets of rows, named below.
    rows: NDArray[np.uint32]  # The covered positives or negatives as a list, and their memberships in the rule.
    memberships: NDArray[np.uint8]
    dense: NDArray[np.uint8]  # (4, padded rows): masks of the POSITIVES and NEGATIVES in focus, and scratch.
    counters: Bits  # Named below.


COVERAGE, FAILING_ONE, FAILING_TWO, REGAINED, IN_PLAY, REMAINING, GROWING, HELD_OUT, LEFT, SET_COUNT = range(10)
WORK, RANDOM = range(2)


def new_workspace(table: Table, term_rows: Bits, seed: int) -> Workspace:
    words, rows = table.classes.rows.shape[1], len(table.classes.weights)
    places = min(CACHED_SELECTORS, 2 * len(table.bins.group))
    # Only the places of crisp selectors are written to.
    selector_rows = np.empty((table.terms + places, words), np.int64) if places else term_rows
    if places:
        selector_rows[: table.terms] = term_rows
    return Workspace(
        selector_rows=selector_rows,
        cached_selector=np.zeros(places, np.int32),
        sets=np.empty((SET_COUNT, words), np.int64),
        rows=np.empty(rows + AT_ONCE, np.uint32),
        memberships=np.empty(rows + AT_ONCE, np.uint8),
        dense=np.zeros((4, table.by_term.shape[1]), np.uint8),
        counters=np.array([0, seed * 2654435761 % 2**32], np.int64),
    )


class Histogram(NamedTuple):
    """The weight that one rule covers in each term and bin."""

    # (2 + places, terms + bins): two are named below. While negatives stay, the rest has their counts under rules met.
    counts: Floats
    term_sums: NDArray[np.uint16]  # These two are zero between tallies.
    bin_sums: Ints
    kept_rule: Bits  # A hash of each place's rule.
    sampled: bool  # Whether the counts of a rule that covers many rows are estimates.


POSITIVES, NEGATIVES, FIRST_KEPT = range(3)


def new_histogram(table: Table, settings: Settings) -> Histogram:
    cells = table.terms + len(table.bins.group)
    places = min(_KEPT_RULES, _KEPT_CELLS // cells) if settings.negatives_stay else 0
    # A gain favours refinements that keep many rows, which a sample judges well. Other scores may favour a few.
    may_sample = settings.relative and not settings.inverted and table.terms == 0 and table.classes.unweighted
    return Histogram(
        counts=np.empty((FIRST_KEPT + places, cells)),
        term_sums=np.zeros(table.memberships.shape[1], np.uint16),
        bin_sums=np.zeros(len(table.bins.group), np.int32),
        kept_rule=np.zeros(places, np.int64),
        sampled=may_sample and len(table.classes.weights) > LARGE_TABLE,
    )


class Cuts(NamedTuple):
    """A histogram's running sums, at each bin of a numeric column that holds a positive."""

    sums: Floats  # (4, cuts): p and n up to the bin, and from it on.
    bin: Ints


LOW_P, LOW_N, HIGH_P, HIGH_N = range(4)


class Candidates(NamedTuple):
    """The refinements of one rule: first its removals, then its inclusions."""

    measures: Floats  # (4, candidates): p, n, length and score.
    moves: Bits  # For a removal, the bit mask of its positions; for an inclusion, its selector.
    variables: Floats  # Those of a formula that all candidates share.
    results: Floats  # (instructions, BATCH): of a formula's parts.


# A refinement that has a place in the beam. Most lose it again, so only at a step's end are rules made of them.
STEP = np.dtype(
    [("p", float), ("n", float), ("rank", float), ("move", np.int64), ("parent", np.int32), ("is_removal", bool)],
    align=True,
)
Steps = NDArray[np.void]


class Search(NamedTuple):
    """What the search for one rule works in."""

    histogram: Histogram
    cuts: Cuts
    candidates: Candidates
    beams: Rules  # (2, width): the parents and the children, by turns.
    steps: Steps
    cancel: CancelFlag


def new_search(table: Table, settings: Settings, cancel: CancelFlag) -> Search:
    bins = len(table.bins.group)
    most = table.terms + 2 * bins + LONGEST_RULE * (LONGEST_RULE + 1) // 2 + 1
    variables = np.empty(len(VARIABLES))
    variables[CLASSES] = len(table.classes.rows)
    results = np.empty((max(len(settings.program), len(settings.step_program)), BATCH))
    return Search(
        new_histogram(table, settings),
        Cuts(np.empty((4, bins + 2)), np.empty(bins + 2, np.int32)),
        Candidates(np.zeros((4, most + LANES)), np.empty(most, np.int64), variables, results),
        np.empty((2, settings.beam + LOOKAHEAD), RULE),
        np.empty(settings.beam + LOOKAHEAD, STEP),
        cancel,
    )
