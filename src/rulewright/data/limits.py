"""The largest tables that Rulewright accepts."""

from rulewright.errors import InputError

MAX_COLUMNS = 50_000
MAX_CATEGORIES = 100_000
MAX_CLASSES = 1_000


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(f"The table has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def check_categories(name: str, count: int) -> None:
    if count > MAX_CATEGORIES:
        raise InputError(
            f"The column {name!r} has {count:,} categories, and the limit is {MAX_CATEGORIES:,}. "
            "Leave it out, or group its rare values."
        )


def check_classes(name: str, count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(f"The target {name!r} has {count:,} classes, and the limit is {MAX_CLASSES:,}.")
