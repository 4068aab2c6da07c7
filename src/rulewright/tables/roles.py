"""The role of each of a file's columns: the target, a feature, or left out as an identifier, free text or a leak."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewright.data.limits import check_classes
from rulewright.data.targets import task_of
from rulewright.errors import InputError, concerning
from rulewright.model.inputs.cells import category_text
from rulewright.model.inputs.encoding import encode_cells
from rulewright.model.inputs.frames import cells_of
from rulewright.model.schema import Column, Task, folded
from rulewright.model.text.words import date_text
from rulewright.tables.grid import as_text
from rulewright.tables.reading import RawTable

_TARGET_NAMES = ("target", "class", "label")
_OF_NUMBERS: tuple[Task, ...] = ("regression", "survival")
_MOST_NUMERIC_CLASSES = 99
_WORD = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[^\W\d_A-Z]+|[A-Z]")
_IDENTIFIER_WORDS = frozenset({"id", "uuid", "guid"})
_COUNTER_NAMES = frozenset({"index", "idx", "key", "row", "rownames", "rowid", "rownumber", "no", "nr", "unnamed"})
_FEWEST_ROWS = 8
_MANY_VALUES = 20
_YEARS = range(1800, 2200)


def target_name(table: RawTable, taken: Collection[str]) -> tuple[str, str]:
    """The target, and why it is."""
    if table.options.target is not None:
        if (name := table.find(table.options.target)) in taken:
            raise InputError(f"The target {name!r} cannot also be ignored, or have a role such as --time or --weight.")
        return name, "as asked"
    free = [name for name in table.columns if name not in taken]
    if not free:
        raise InputError("No column is left to be the target.")
    if declared := [name for name in map(table.find, table.grid.declared_outputs) if name in free]:
        return declared[0], "the file's declared output"
    if named := [name for wanted in _TARGET_NAMES for name in free if folded(name) == wanted]:
        return named[0], "by its name; --target picks another"
    return free[-1], "the last column; --target picks another"


def target_and_task(
    cells: pd.Series, table: RawTable, stated: Task | None, lines: NDArray[np.int64], predictions: bool
) -> tuple[pd.Series, Task]:
    name, kind = str(cells.name), cells.dtype.kind
    if kind == "M":
        raise InputError(f"The target {name!r} holds dates. Pass --target to name a column of classes or numbers.")
    if kind == "O" and stated in _OF_NUMBERS:
        with concerning("Regression needs numbers"):
            cells, kind = pd.Series(encode_cells(cells_of(cells), Column(name)), name=name), "f"
    if kind == "f" and (infinite := np.isinf(cells.to_numpy())).any():
        raise InputError(f"In {table.grid.unit} {lines[infinite][0]}, the target {name!r} is infinite.")
    task = stated or ("regression" if predictions and _is_graded(cells, table) else task_of(cells))
    if task in _OF_NUMBERS:
        return cells, task
    n_classes = cells.nunique()
    if kind != "O" and n_classes > _MOST_NUMERIC_CLASSES:
        raise InputError(
            f"The target {name!r} has {n_classes:,} different numbers, which calls for --task regression. "
            f"If each really is a class, pass --categorical {name!r}."
        )
    if n_classes > max(20, 0.7 * len(cells)) and kind == "O":
        raise InputError(
            f"The target {name!r} has {n_classes:,} different values in {len(cells):,} rows, like an identifier. "
            "Pass --target to name the column to predict."
        )
    check_classes(name, n_classes)
    return cells if kind == "O" else _numeric_labels(cells, table, predictions), task


def _numeric_labels(cells: pd.Series, table: RawTable, predictions: bool) -> pd.Series:
    """Labels that print as the file spells them: 1, 1.0, +1 or 0.5."""
    if (cells != cells.round()).any() or cells.abs().max() >= 2**63:
        return cells.map(category_text).astype("category")
    spelled = {text.strip() for text in as_text(table.columns[str(cells.name)].cells).unique().to_pylist()}
    whole = cells.astype(np.int64)
    labels = whole.unique().tolist()
    if predictions or any(str(label) in spelled for label in labels if label > 0):
        return whole
    if all(f"{label}.0" in spelled for label in labels):
        return cells.astype(np.float64)
    signed = {label: f"+{label}" if f"+{label}" in spelled else str(label) for label in labels}
    return whole.map(signed).astype("category") if any("+" in text for text in signed.values()) else whole


def _is_graded(cells: pd.Series, table: RawTable) -> bool:
    """Models that give probabilities of over two classes have a column for each. Without such, 3 to 8 is a scale."""
    if cells.dtype.kind == "O" or cells.nunique() <= 2:
        return False
    endings = {name.rpartition("_")[2] for name in table.columns if "_" in name}
    return not all({category_text(label), str(float(label))} & endings for label in cells.unique())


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


def is_copy(name: str, cells: pd.Series, target: pd.Series, classes: bool) -> bool:
    """Whether the column is the target again: the same cells, or one value for each class under a related name."""
    if not classes:
        return cells.dtype.kind in "fiu" and np.array_equal(cells.to_numpy(), target.to_numpy())
    # Codes follow the order of first appearance, so equal codes mean the same partition of the rows.
    codes = ([pd.factorize(each.iloc[:stop])[0] for each in (cells, target)] for stop in (50, None))
    if len(cells) < _MANY_VALUES or not all(np.array_equal(ours, theirs) for ours, theirs in codes):
        return False
    ours, theirs = ({word.lower() for word in _WORD.findall(str(each))} for each in (name, target.name))
    same_cells = all(folded(str(a)) == folded(str(b)) or a == b for a, b in zip(cells[:200], target[:200], strict=True))
    return same_cells or bool(ours & theirs - {"column"})


def gives_away(cells: pd.Series, target: NDArray[Any], rows: NDArray[np.intp], classes: bool) -> bool:
    """Whether the column alone all but settles the target in these rows: by its value, its range or being blank."""
    values = cells.array[rows]
    if cells.dtype.kind == "O":
        bins = pd.factorize(values, use_na_sentinel=False)[0]
    else:
        numbers = np.where(pd.isna(values), np.inf, np.asarray(values).astype(np.float64))
        if not classes:
            # By ranks, since its logarithm gives it away too. They are slow, so only for a likely column.
            likely = np.isfinite(numbers).all() and np.ptp(numbers) and abs(np.corrcoef(numbers, target)[0, 1]) > 0.3
            return bool(likely and abs(pd.Series(numbers).rank().corr(pd.Series(target).rank())) > 0.9999)
        # Cut where each class starts and ends, but for a few strays.
        ordered, sizes = numbers[np.lexsort((numbers, target))], np.bincount(target)
        lows, highs = ordered[sizes.cumsum() - sizes + sizes // 100], ordered[sizes.cumsum() - 1 - sizes // 100]
        bins = np.searchsorted(np.sort(lows), numbers, "right") + np.searchsorted(np.sort(highs), numbers)
        bins = np.where(numbers == np.inf, 0, bins + 1)
    if not classes or len(np.unique(bins)) > max(len(rows) / 5, target.max() + 1):
        return False
    n_classes = target.max() + 1
    counts = np.bincount(bins * n_classes + target, minlength=(bins.max() + 1) * n_classes).reshape(-1, n_classes)
    n_rare = len(rows) - counts.sum(axis=0).max()
    return bool(n_rare >= _FEWEST_ROWS and len(rows) - counts.max(axis=1).sum() <= n_rare / 50)


def suspected_codes(cells: pd.Series) -> list[str]:
    """Values that recur far beyond all the others, as -200, 9999 or 9999-12-31 do where they mark a gap."""
    if cells.dtype.kind not in "fiuM" or len(cells) < _MANY_VALUES:
        return []
    dated = cells.dtype.kind == "M"
    values = encode_cells(cells.to_numpy(), Column("", "date" if dated else "number"))
    if not any(np.count_nonzero(values == end.reduce(values)) > 2 for end in (np.fmin, np.fmax)):
        return []
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if len(distinct) < 5:
        return []
    # Of the distinct values, so that a code in most rows does not set the scale.
    spread = float(distinct[3 * (len(distinct) - 1) // 4]) - float(distinct[len(distinct) // 4])
    runs = np.split(np.arange(len(distinct)), np.flatnonzero(np.diff(distinct.astype(np.float64)) > 3 * spread) + 1)
    lone = [run for run in runs if len(run) <= 3 and len(run) < len(distinct) / 2 and counts[run].min() > 2]
    codes = sorted((code for run in lone for code in distinct[run].tolist()), key=lambda code: (code > 0, -abs(code)))
    return [date_text(code) if dated else category_text(code) for code in codes if code or dated]
