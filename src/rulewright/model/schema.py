"""What a model knows of its table: the columns, their kinds, and the target."""

import unicodedata
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any, Literal

import msgspec

from rulewright.errors import InputError, suggestion
from rulewright.model.expressions import Operation, check_expression, sources

Label = bool | int | float | str
Task = Literal["classification", "regression", "ordinal", "survival"]
LossName = Literal["auto", "squared_error", "absolute_error", "poisson", "gamma", "tweedie", "quantile"]

# The code of a category that training never saw. It is a value, not missing, and belongs to no listed set.
UNSEEN = -1
# The fields of a Column that say how its cells are read.
READING_FIELDS = ("missing", "decimal", "unit", "date_order", "first_year", "exact_case")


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
    """Encoded, a number is itself, a date is days since 1970, a category is its index, and a missing value is NaN."""

    name: str
    kind: Literal["number", "category", "date"] = "number"
    categories: tuple[str, ...] = ()
    # Other spellings seen in training, each with the category that it means.
    spellings: tuple[tuple[str, str], ...] = ()
    # If set, the column is a number that is worked out from the table's own columns, and is never read.
    expression: Operation | None = None
    # Further words and numbers that mark a missing value, such as -999.
    missing: tuple[str, ...] = ()
    # How the training table wrote its cells, where text could be read in another way. See `notation`.
    decimal: str = ""
    unit: str = ""
    date_order: str = ""
    first_year: int = 0
    # Whether `categories` go from the lowest to the highest. A category that is not among them then counts as missing.
    ordered: bool = False
    # Training saw more categories than are listed. Rules treat them as unseen ones. Of them, two may have differed in
    # case alone, so that case carries meaning.
    unlisted: bool = False
    exact_case: bool = False
    # For a column in use, rounded figures of the training rows (see `profiles`): the share that was missing, and the
    # range without its extremes. `shares` are of the known values: up to each cut and then above the last, or in each
    # listed category and then in all others.
    gap_share: float | None = None
    span: tuple[float, ...] = ()
    cuts: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()

    @cached_property
    def codes(self) -> dict[str, int]:
        """The index of each spelling that training saw."""
        codes = {category: code for code, category in enumerate(self.categories)}
        return {spelling: codes[category] for spelling, category in self.spellings} | codes

    @cached_property
    def reading(self) -> dict[str, Any]:
        """Those of the READING_FIELDS that are set."""
        return {field: value for field in READING_FIELDS if (value := getattr(self, field))}


class Schema(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    columns: tuple[Column, ...]
    target: str = "target"
    # In sorted order; empty for regression.
    classes: tuple[Label, ...] = ()
    # How the target was read, if that took more than the defaults.
    target_reading: Column | None = None
    # Of two classes, the event: what risks and thresholds are about. For survival, what `event` holds when it came.
    positive: Label | None = None
    # The classes from the lowest to the highest, if they have an order.
    grades: tuple[Label, ...] = ()
    # The columns that say whether the target, a time, ended in the event; and how long a count was at risk.
    event: str | None = None
    exposure: str | None = None

    @property
    def task(self) -> Task:
        if self.classes:
            return "ordinal" if self.grades else "classification"
        return "regression" if self.event is None else "survival"

    @property
    def positive_index(self) -> int:
        """Unless one is named, the later of two classes."""
        return 1 if self.positive is None else self.classes.index(self.positive)

    @property
    def ranks(self) -> tuple[int, ...]:
        """Each class's place among the grades."""
        return tuple(map(self.grades.index, self.classes))

    @property
    def n_outputs(self) -> int:
        return len(self.classes) or 1

    @cached_property
    def positions(self) -> dict[str, int]:
        return {column.name: position for position, column in enumerate(self.columns)}

    @cached_property
    def source_positions(self) -> dict[str, int]:
        """The table's own columns, which callers supply, and where an array has them."""
        names = (column.name for column in self.columns if not column.expression)
        return {name: position for position, name in enumerate(names)}

    @cached_property
    def derived_columns(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.expression)

    def sources_of(self, names: Iterable[str]) -> tuple[str, ...]:
        """The table's own columns that these are, or are derived from, in the table's order."""
        needed: set[str] = set()
        for name in names:
            expression = self.columns[self.positions[name]].expression
            needed.update(sources(expression) if expression else [name])
        return tuple(sorted(needed, key=self.positions.__getitem__))

    def with_derived(self, columns: Iterable[Column]) -> "Schema":
        """With these derived columns at the end. One that does not suit the table is an InputError."""
        extended = {column.name: column for column in self.columns}
        kinds = {name: extended[name].kind for name in self.source_positions}
        for column in columns:
            if column.name in extended:
                raise InputError(f"there is a column {column.name!r} already, so a derived one needs another name.")
            if not column.expression or column.kind != "number":
                raise InputError(f"{column.name!r} must be a number with an expression, to be a derived column.")
            check_expression(column.expression, kinds)
            extended[column.name] = column
        return msgspec.structs.replace(self, columns=tuple(extended.values()))

    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}
