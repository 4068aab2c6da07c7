"""What a model knows of its table: the columns, their kinds, and the target."""

from typing import Literal

import msgspec

Label = bool | int | float | str

# The code of a category that training never saw. It is a value, not a gap, and belongs to no listed set.
UNSEEN = -1


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """Encoded, a number is itself, a date is days since 1970, a category is its index, and a gap is NaN."""

    name: str
    kind: Literal["number", "category", "date"] = "number"
    categories: tuple[str, ...] = ()
    # Other spellings seen in training, each with the category that it means.
    spellings: tuple[tuple[str, str], ...] = ()


class Schema(msgspec.Struct, frozen=True, omit_defaults=True):
    columns: tuple[Column, ...]
    target: str = "target"
    # In sorted order; empty for regression.
    classes: tuple[Label, ...] = ()

    @property
    def n_outputs(self) -> int:
        return len(self.classes) or 1

    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}
