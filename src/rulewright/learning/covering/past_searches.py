"""Remembers what searches for one rule found, for later recipes on the same rows.

Recipes that differ only in when they stop, or in what they prune and accept, make many of the same searches.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulewright.compiled import helper
from rulewright.learning.covering.options import CoveringOptions
from rulewright.learning.covering.workspace import Bits, Rule, settings_of
from rulewright.learning.training import Training

# Longer rules are rare, and are not remembered.
_LONGEST = 9
_ENTRIES_A_ROW = 64
_MOST_ENTRIES = 1 << 16

# A length of 0 stands for a search that found no rule.
SEARCH = np.dtype(
    [
        ("key", np.int64),
        ("work", np.int64),
        ("value", np.float64),
        ("length", np.int32),
        ("selectors", np.int32, (_LONGEST,)),
    ],
    align=True,
)
Entry = Any  # A record of SEARCH.


@contextmanager
def past_searches(training: Training) -> Iterator[NDArray[np.void]]:
    """A hash table of fixed size, in which a new entry replaces an old one. One thread has it at a time.

    Most rows meet one recipe only, so the first gets a table of one entry, which takes no time to clear.
    """
    idle: list[NDArray[np.void]] = training.shared("searches", list)
    try:
        searches = idle.pop()
        if len(searches) == 1:
            searches = np.zeros(min(_ENTRIES_A_ROW * len(training.dataset), _MOST_ENTRIES), SEARCH)
    except IndexError:
        searches = np.zeros(1, SEARCH)
    yield searches
    idle.append(searches)


@lru_cache(maxsize=256)
def recipe_key(recipe: CoveringOptions) -> int:
    """A hash of all in a recipe that can change a search's result or work."""
    searching = replace(recipe, cover=1.0, accept="all", prune="none", passes=0, remove_negatives=False)
    text = repr((searching, settings_of(recipe).negatives_stay))
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little", signed=True)


@helper
def _mixed(key: np.uint64, word: int | np.int64) -> np.uint64:
    key = (key ^ np.uint64(word)) * np.uint64(0x5851F42D4C957F2D)
    key = (key ^ (key >> np.uint64(32))) * np.uint64(0x2545F4914F6CDD1D)
    return key ^ (key >> np.uint64(29))


@helper
def search_key(of_recipe: int, rows: Bits, target: int, seed: int, least_p: float) -> np.int64:
    """Positive and odd, so that an empty entry matches none."""
    key = _mixed(_mixed(_mixed(np.uint64(of_recipe), target), seed), np.float64(least_p).view(np.int64))
    for word in range(len(rows)):
        key = _mixed(key, rows[word])
    return np.int64(key >> np.uint64(1)) | 1


@helper
def remember(entry: Entry, key: np.int64, rule: Rule, found: bool, work: int) -> None:
    if rule.length <= _LONGEST:
        entry.key, entry.work, entry.value, entry.length = key, work, rule.value, rule.length * found
        for position in range(rule.length):
            entry.selectors[position] = rule.selectors[position]


@helper
def recall(entry: Entry, rule: Rule) -> bool:
    """Whether the search found a rule."""
    rule.value, rule.length = entry.value, entry.length
    for position in range(entry.length):
        rule.selectors[position] = entry.selectors[position]
    return entry.length > 0
