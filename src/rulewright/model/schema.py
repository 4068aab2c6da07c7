"""What a model knows of its table: the columns, their kinds, and the target."""

import unicodedata
from collections.abc import Collection
from functools import cached_property
from typing import Literal

import msgspec

from rulewright.errors import InputError, suggestion

Label = bool | int | float | str
Task = Literal["classification", "regression"]

# The code of a category that training never saw. It is a value, not a gap, and belongs to no listed set.
UNSEEN = -1


def folded(text: str) -> str:
    """What is left of a name or a category once case, surrounding spaces and Unicode form are set aside."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def find_column(name: str, known: Collection[str]) -> str:
    """The one of `known` that `name` means."""
    if name in known:
        return name
    matches = [candidate for candidate in known if folded(candidate) == folded(name)]
    if len(matches) > 1:
        raise InputError(f"{name!r} could mean the column {matches[0]!r} or {matches[1]!r}. Rename one of them.")
    if not matches:
        raise InputError(f"The table has no column {name!r}.{suggestion(name, known)}")
    return matches[0]


class Column(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    """Encoded, a number is itself, a date is days since 1970, a category is its index, and a gap is NaN."""

    name: str
    kind: Literal["number", "category", "date"] = "number"
    categories: tuple[str, ...] = ()
    # Other spellings seen in training, each with the category that it means.
    spellings: tuple[tuple[str, str], ...] = ()

    @cached_property
    def codes(self) -> dict[str, int]:
        """The index of each spelling that training saw."""
        codes = {category: code for code, category in enumerate(self.categories)}
        return {spelling: codes[category] for spelling, category in self.spellings} | codes


class Schema(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    columns: tuple[Column, ...]
    target: str = "target"
    # In sorted order; empty for regression.
    classes: tuple[Label, ...] = ()

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "regression"

    @property
    def n_outputs(self) -> int:
        return len(self.classes) or 1

    @cached_property
    def positions(self) -> dict[str, int]:
        return {column.name: position for position, column in enumerate(self.columns)}

    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}
