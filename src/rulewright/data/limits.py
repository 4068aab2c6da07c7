"""The largest tables that Rulewright accepts."""

from rulewright.errors import InputError

MAX_COLUMNS = 50_000
MAX_CATEGORIES = 100_000
MAX_CLASSES = 1_000
MAX_LINE_CHARACTERS = 10_000_000
MAX_SPARSE_CELLS = 50_000_000
# A compressed file may unpack to this many bytes, or to this many times its size, whichever is more.
_UNPACKED_BYTES, _UNPACKED_RATIO = 100_000_000, 100


def check_unpacked(n_bytes: int, n_packed: int) -> None:
    if n_bytes > max(_UNPACKED_BYTES, _UNPACKED_RATIO * n_packed):
        raise InputError(
            f"This file unpacks to over {_UNPACKED_BYTES // 10**6} MB and over {_UNPACKED_RATIO} times its size, "
            "which is the limit. If you trust it, unpack it or save it as CSV first."
        )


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
