"""The data that the covering kernels pass around.

A set of rows is a bitset of int64 words. A selector is a number: below the count of fuzzy terms it is that term;
above, it is twice a slot plus a side. A slot is one category, one run of a numeric column's values, or a column's gaps.

                 side 0        side 1
    number       up to here    from here on
    category     is            is not
    gap          is missing    is known
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import CancelFlag, Floats, Ints, helper
from rulewright.learning.covering.recipe import LONGEST_RULE

Bits = NDArray[np.int64]
Rule = Any  # A record of RULE.
Rules = NDArray[np.void]

# Memberships are bytes, so that many terms fit in a vector register and a whole table in the cache.
FULL_FIT = 255
# Scores closer than this are tied.
TOLERANCE = 1e-9
NONE = -1
# The rows of this many crisp selectors are kept at a time.
CACHED_SELECTORS = 509

RULE = np.dtype(
    [
        ("selectors", np.int32, (LONGEST_RULE,)),
        ("ramp_ends", np.int32, (LONGEST_RULE,)),  # After fuzzification, the slot where each cut's fit reaches 0.
        ("length", np.int64),
        ("target", np.int64),
        ("p", np.float64),
        ("n", np.float64),
        ("value", np.float64),  # What the final rule is chosen by.
        ("rank", np.float64),  # What the beam is ordered by.
        ("floor", np.float64),  # The rank that the next step must reach.
        ("halfway", np.int64),  # 1 if the rule has the first of a step's two selectors.
    ]
)


class Selectors(NamedTuple):
    """Every test that a rule can make, and how the training rows meet it."""

    term_fits: NDArray[np.uint8]  # (rows, terms)
    term_column: Ints
    term_mask: Bits  # Which of its column's fuzzy sets each term unites.
    slots: NDArray[np.uint32]  # (rows, groups). A group is a column that has slots; its last slot holds the gaps.
    slots_by_group: NDArray[np.uint32]  # The same, as (groups, rows).
    slot_group: Ints
    group_start: Ints
    group_ordered: NDArray[np.bool_]
    choices: int  # For description length: each term and category once, and each value of a number twice.


class Table(NamedTuple):
    selectors: Selectors
    terms: int
    class_rows: Bits  # (classes, words)
    weights: Floats
    unweighted: bool  # Every weight is 1, and the rows are few enough for their fits to add up in 31 bits.
    alpha: int  # As a byte.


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


KEEP_WHOLE, DROP_LAST, DROP_FINAL_RUN, DROP_ANY = range(4)
ACCEPT_ALL, ACCEPT_MAJORITY, ACCEPT_SHORT = range(3)


class Gathered(NamedTuple):
    """Room for finding and counting the rows that a rule covers."""

    selector_rows: Bits  # (places, words): the rows of each term's alpha cut, then of the crisp selectors last used.
    cached_selector: Ints
    sets: Bits  # Sets of rows, named below.
    rows: NDArray[np.uint32]
    fits: NDArray[np.uint8]
    counts: Floats  # (2, terms + slots): the positive and the negative weight.
    term_sums: NDArray[np.uint16]
    slot_sums: Ints  # Zero between tallies.
    known_counts: Floats  # (places, terms + slots): while negatives stay, their counts under rules met before.
    known_rule: Bits  # A hash of each place's rule.
    counters: Bits  # Named below.


COVERAGE, FAILING_ONE, FAILING_TWO, REGAINED, IN_PLAY, REMAINING, GROWING, HELD_OUT, LEFT, SET_COUNT = range(10)
WORK, RANDOM = range(2)


class Candidates(NamedTuple):
    """Room for the refinements of one rule, and for the beam."""

    measures: Floats  # (4, candidates): p, n, length and score.
    moves: Bits  # A selector to add, or minus the bit mask of the positions to remove.
    cuts: Floats  # (4, slots): p and n up to each slot that holds a positive, then p and n from there on.
    cut_slots: Ints
    variables: Floats  # Named below: a formula's variables that all candidates share, and the least p of a rule.
    stack: Floats
    beams: Rules  # (2, width)
    trial: Rules  # One.
    cancel: CancelFlag


P, N, LENGTH, SCORE = range(4)
TOTAL_P, TOTAL_N, PARENT_P, PARENT_N, CLASSES, LEAST_P, VARIABLE_COUNT = range(3, 10)


@helper
def copy_rule(source: Rule, into: Rule) -> None:
    """Copy what a rule tests and predicts, and its counts."""
    for position in range(LONGEST_RULE):
        into.selectors[position] = source.selectors[position]
    into.length, into.target, into.p, into.n, into.value = (
        source.length,
        source.target,
        source.p,
        source.n,
        source.value,
    )


@helper
def apply_move(rule: Rule, move: int) -> None:
    """Add a selector, or for a negative move, remove those at the positions that its bits name."""
    if move >= 0:
        rule.selectors[rule.length] = move
        rule.length += 1
        return
    kept = 0
    for position in range(rule.length):
        rule.selectors[kept] = rule.selectors[position]
        kept += 1 - ((-move >> position) & 1)
    rule.length = kept
