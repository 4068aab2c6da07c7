"""Columns that a model should not learn from: identifiers, free text, and copies of the target."""

import re

import numpy as np
import pandas as pd

from rulewright.model.schema import folded

_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[^\W\d_A-Z]+|[A-Z]")
_IDENTIFIER_WORDS = frozenset({"id", "uuid", "guid"})
_COUNTER_NAMES = frozenset({"index", "idx", "key", "row", "rownames", "rowid", "rownumber", "no", "nr", "unnamed"})
_FEWEST_ROWS = 8
_MANY_VALUES = 20
_YEARS = range(1800, 2200)


def identifier_reason(name: str, cells: pd.Series, *, position: int, named: bool, has_header: bool) -> str | None:
    """Why the column names rows rather than describes them; None if it may be a feature."""
    kind = cells.dtype.kind
    known = cells.dropna() if cells.hasnans else cells
    if kind == "M" or len(known) < _FEWEST_ROWS:
        return None
    words = [word.lower() for word in _WORD.findall(name)]
    called_id = bool(words) and bool(_IDENTIFIER_WORDS & {words[0], words[-1]})
    if kind == "O":
        return _text_reason(known, called_id)
    values = known.to_numpy()
    if (values != np.round(values)).any() or np.isinf(values).any():
        return None
    if has_header and not named and position == 0:  # As pandas and R write a frame's index, also of a sample.
        return "numbers the rows"
    # 1, 2, 3 in any column; 1001, 1002, 1003 only in the first, where it is not a year.
    counts_rows = (
        len(values) == len(cells) and values[-1] - values[0] == len(values) - 1 and (np.diff(values) == 1).all()
    )
    if counts_rows and (
        values[0] in (0, 1) or (position == 0 and int(values[0]) >= 100 and int(values[0]) not in _YEARS)
    ):
        return "numbers the rows" if len(values) >= _MANY_VALUES or position == 0 else None
    long_and_early = not named and position < 3 and values.min() >= 10_000 and np.median(values) >= 100_000
    if not (called_id or long_and_early or "".join(words) in _COUNTER_NAMES or (not named and position == 0)):
        return None
    n_distinct = known.nunique()
    if called_id:
        return _repeated_identifier(n_distinct, len(values))
    if not named and not long_and_early:  # A frame's index, shuffled.
        return "numbers the rows" if n_distinct == len(values) and values.max() <= len(values) else None
    return "an identifier" if n_distinct >= 0.9 * len(values) else None


def _text_reason(known: pd.Series, called_id: bool) -> str | None:
    n_distinct = known.nunique()
    if n_distinct >= max(_MANY_VALUES, 0.3 * len(known)) and np.mean([len(text.split()) for text in known[:200]]) >= 4:
        return "free text"
    if n_distinct == len(known) or n_distinct >= max(_MANY_VALUES, 0.7 * len(known)):
        return f"an identifier: {n_distinct:,} values in {len(known):,} rows"
    return _repeated_identifier(n_distinct, len(known)) if called_id else None


def _repeated_identifier(n_distinct: int, n_rows: int) -> str | None:
    """A few stores are a feature. Many patients with a few rows each would only be learned by heart."""
    if n_distinct >= 0.9 * n_rows:
        return "an identifier"
    return "an identifier that repeats: see --group" if n_distinct > max(_MANY_VALUES, n_rows / 20) else None


def mirrors(cells: pd.Series, target: pd.Series, classes: bool) -> bool:
    """Whether the column is the target again: the same numbers, or one value for each class."""
    if not classes:
        return cells.dtype.kind in "fiu" and np.array_equal(cells.to_numpy(), target.to_numpy())
    # Codes follow the order of first appearance, so equal codes mean the same partition of the rows.
    codes = ([pd.factorize(each.iloc[:stop])[0] for each in (cells, target)] for stop in (50, None))
    return len(cells) >= _MANY_VALUES and all(np.array_equal(ours, theirs) for ours, theirs in codes)


def is_copy(name: str, cells: pd.Series, target: pd.Series) -> bool:
    """Of a column that mirrors the target: whether it is a recoding of it rather than a perfect predictor."""
    ours, theirs = ({word.lower() for word in _WORD.findall(str(each))} for each in (name, target.name))
    same_cells = all(folded(str(a)) == folded(str(b)) or a == b for a, b in zip(cells[:200], target[:200], strict=True))
    return same_cells or bool(ours & theirs - {"column"})
