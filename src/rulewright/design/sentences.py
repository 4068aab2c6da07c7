"""From a sentence of a learner grammar to the recipe that it describes, and back."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from rulewright.errors import InputError, suggestion
from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.covering.recipe import CoveringRecipe
from rulewright.learning.family import Recipe, active_options, blocks_of, describe, options_of, read_block, write_block

Families = Sequence[type[Recipe]]

# A sentence belongs to the family whose opening word it starts with, or else to the first.
FAMILIES: Families = (CoveringRecipe, AdditiveRecipe)

# `formula { text }`, `gene=number` or a plain word. A grammar's range leaves a space after the equals sign.
_BLOCK = re.compile(r"(\w+) \{([^{}]*)\}|(\w+=) ?(\S*)|(\S+)")


def recipe_of(sentence: str, families: Families = ()) -> Recipe:
    """The canonical recipe of a sentence. Settings that it leaves out keep their defaults.

    Parameters
    ----------
    sentence : str
        Building blocks, separated by spaces.
    families : sequence of Recipe subclasses
        Your own, beside the shipped ones.
    """
    words = sentence.split()
    if not words:
        raise InputError("The sentence is empty, so it describes no learner.")
    known = with_shipped(families)
    family = next((each for each in known if each.opening == words[0]), known[0])
    fields: dict[str, Any] = {}
    spoken: dict[str, str] = {}
    for block in _BLOCK.finditer(" ".join(words[bool(family.opening) :])):
        formula, text, gene, number, plain = block.groups()
        word = f"{formula} {{" if formula else gene or plain
        if word not in _fields_by_block(family):
            raise InputError(_not_a_block(word, family, known))
        name = _fields_by_block(family)[word]
        value = read_block(options_of(family)[name], word, text if formula else number)
        if fields.setdefault(name, value) != value:
            raise InputError(f"The building blocks {spoken[name]!r} and {block[0]!r} contradict each other.")
        spoken[name] = block[0]
    return family(**fields).canonical()


def sentence_of(recipe: Recipe) -> str:
    """The one sentence for this recipe and all that learn alike."""
    words = (write_block(option, value) for option, value in active_options(recipe.canonical()))
    return " ".join(filter(None, (recipe.opening, *words)))


def pseudocode(recipe: Recipe) -> str:
    """What the learner does, in a few lines."""
    return describe(recipe.canonical())


def with_shipped(families: Families) -> Families:
    if not families:
        return FAMILIES
    if not isinstance(families, Sequence) or not all(isinstance(f, type) and issubclass(f, Recipe) for f in families):
        raise InputError(f"families is a list of subclasses of Recipe, not {families!r}.")
    known = list(dict.fromkeys([*FAMILIES, *families]))
    for place, family in enumerate(known):
        if any(family.opening == earlier.opening for earlier in known[:place]) or " " in family.opening:
            raise InputError(
                f"Give {family.__name__} an `opening`: one word that no other family's sentences begin with."
            )
    return known


@cache
def _fields_by_block(family: type[Recipe]) -> dict[str, str]:
    return {block: name for name, option in options_of(family).items() for block in blocks_of(option)}


def _not_a_block(word: str, family: type[Recipe], known: Families) -> str:
    for other in known:
        if word in _fields_by_block(other) or word == other.opening:
            start = f"start with {other.opening!r}" if other.opening else f"do not start with {family.opening!r}"
            return f"The building block {word!r} belongs in sentences that {start}."
    return f"Unknown building block {word.removesuffix(' {')!r}.{suggestion(word, _fields_by_block(family))}"
