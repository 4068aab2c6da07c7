"""From a sentence of a learner grammar to the recipe that it describes, and back."""

import re
from typing import Any

from rulewright.errors import InputError
from rulewright.learning.additive.family import ADDITIVE
from rulewright.learning.covering.family import COVERING
from rulewright.learning.family import Family
from rulewright.learning.recipe import Recipe

# A sentence belongs to the family whose opening word it starts with, or else to the first.
FAMILIES = (COVERING, ADDITIVE)

# `formula { text }`, `gene=number` or a plain word. A grammar's range leaves a space after the equals sign.
_BLOCK = re.compile(r"(\w+) \{([^{}]*)\}|(\w+=) ?(\S*)|(\S+)")


def recipe_of(sentence: str) -> Recipe:
    """The canonical recipe. Settings that the sentence leaves out keep their defaults."""
    words = sentence.split()
    if not words:
        raise InputError("The sentence is empty, so it describes no learner.")
    family = next((each for each in FAMILIES if each.opening == words[0]), FAMILIES[0])
    fields: dict[str, Any] = {}
    spoken: dict[str, str] = {}
    for block in _BLOCK.finditer(" ".join(words[bool(family.opening) :])):
        formula, text, gene, number, plain = block.groups()
        word = f"{formula} {{" if formula else gene or plain
        _refuse_foreign(word, family)
        name, value = family.read(word, text if formula else number)
        if fields.setdefault(name, value) != value:
            raise InputError(f"The building blocks {spoken[name]!r} and {block[0]!r} contradict each other.")
        spoken[name] = block[0]
    return family.recipe(**fields).canonical()


def _refuse_foreign(word: str, family: Family) -> None:
    if family.knows(word):
        return
    for other in FAMILIES:
        if other.knows(word) or word == other.opening:
            start = f"start with {other.opening!r}" if other.opening else f"do not start with {family.opening!r}"
            raise InputError(f"The building block {word!r} belongs in sentences that {start}.")


def _family_of(recipe: Recipe) -> Family:
    return next(family for family in FAMILIES if isinstance(recipe, family.recipe))


def sentence_of(recipe: Recipe) -> str:
    """The one sentence for this recipe and all that learn alike."""
    return _family_of(recipe).write(recipe.canonical())


def pseudocode(recipe: Recipe) -> str:
    """What the learner does, in a few lines."""
    return _family_of(recipe).pseudocode(recipe.canonical())
