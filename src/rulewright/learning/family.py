"""Building blocks: the tables that say which word of a sentence sets which field of a recipe."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rulewright.errors import InputError, suggestion


@dataclass(frozen=True)
class Setting:
    """One field of a recipe, and the ways to write it."""

    field: str
    # Words that each stand for one value. The empty word marks a value that goes unsaid: the recipe's default.
    words: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    # Numbers from `low` to `high` are written `gene=number`. They are whole if both bounds are.
    gene: str = ""
    low: float = 0
    high: float = 0
    # Formulas are written `formula { ... }`. `tidy` checks one and returns what the recipe holds.
    formula: str = ""
    tidy: Callable[[str], Any] = str

    def read_number(self, text: str) -> float:
        whole = isinstance(self.low, int) and isinstance(self.high, int)
        try:
            number = int(text) if whole else float(text)
            if self.low <= number <= self.high:
                return number
        except ValueError:
            pass
        kind = "whole number" if whole else "number"
        raise InputError(f"{self.gene} takes a {kind} from {self.low:g} to {self.high:g}, not {text!r}.")

    def write(self, value: Any) -> str:
        for word, meaning in self.words.items():
            if meaning == value:
                return word
        if self.formula:
            return f"{self.formula} {{ {value} }}"
        if not self.gene:
            raise InputError(f"No building block sets {self.field} to {value!r}.")
        return f"{self.gene}={str(value).removesuffix('.0')}"


@dataclass(frozen=True)
class Family:
    """The blocks of one type of recipe. A sentence gives the settings in this order; those left out keep defaults."""

    recipe: type
    settings: tuple[Setting, ...]
    pseudocode: Callable[[Any], str]
    # The word that each of the family's sentences starts with, if any.
    opening: str = ""
    # The fields that have no effect in a given recipe, and so go unsaid.
    idle: Callable[[Any], Collection[str]] = lambda recipe: ()

    @cached_property
    def _by_word(self) -> dict[str, Setting]:
        """Genes are listed as `gene=` and formulas as `formula {`."""
        return {
            word: setting
            for setting in self.settings
            for word in (*setting.words, f"{setting.gene}=", f"{setting.formula} {{")
            if word not in ("", "=", " {")
        }

    def knows(self, word: str) -> bool:
        return word in self._by_word

    def read(self, word: str, argument: str) -> tuple[str, Any]:
        """The field that a block sets, and its value. `argument` is a gene's number or a formula's text."""
        if word not in self._by_word:
            raise InputError(f"Unknown building block {word.removesuffix(' {')!r}.{suggestion(word, self._by_word)}")
        setting = self._by_word[word]
        if word.endswith("="):
            return setting.field, setting.read_number(argument)
        return setting.field, setting.tidy(argument) if word.endswith("{") else setting.words[word]

    def write(self, recipe: Any) -> str:
        idle = self.idle(recipe)
        words = (each.write(getattr(recipe, each.field)) for each in self.settings if each.field not in idle)
        return " ".join(filter(None, (self.opening, *words)))
