"""From a file to what a fit needs: features, target, task, times and groups, and how they were chosen."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rulewright.data.dataset import Dataset, make_dataset, sampled_rows
from rulewright.data.limits import check_categories
from rulewright.data.sites import site_labels
from rulewright.data.times import time_values
from rulewright.errors import InputError, concerning, option
from rulewright.files import PathLike
from rulewright.model.inputs.cells import category_text
from rulewright.model.schema import Task
from rulewright.model.text.words import counted
from rulewright.tables.opening import label_of, naming
from rulewright.tables.options import OutcomeOptions, ReadingOptions
from rulewright.tables.outcomes import implied_task, in_order, orders_of, outcome_notes
from rulewright.tables.reading import RawTable, raw_table, typed_frame
from rulewright.tables.roles import (
    gives_away,
    identifier_reason,
    is_copy,
    suspected_codes,
    target_and_task,
    target_name,
)

_KIND_NAMES = {"O": "categorical", "M": "of dates"}
# By the option that gives a column its role: the keyword of `make_dataset`, and what that takes of the column.
_ROLES: dict[str, tuple[str, Callable[[pd.Series], Any]]] = {
    "time": ("time", time_values),
    "group": ("groups", lambda cells: pd.factorize(cells, use_na_sentinel=False)[0]),
    "table-by": ("sites", site_labels),
    "weight": ("sample_weight", pd.Series),
    "exposure": ("exposure", pd.Series),
    "event": ("event", pd.Series),
}
# These are read as categories, and the rows that have none are one more of them.
_LABELS = ("group", "table-by")
_MOST_CLASSES = 6
_MOST_LINES = 30
_ROWS_FOR_LEAKS = 3000


@dataclass(frozen=True, eq=False)
class Problem:
    name: str
    features: pd.DataFrame
    target: pd.Series
    task: Task
    # How the file was read.
    notes: tuple[str, ...]
    left_out: tuple[str, ...]
    # The positive class and the columns that have a role, as keywords of `make_dataset`.
    beside: Mapping[str, Any]

    def dataset(self) -> Dataset:
        return make_dataset(self.features, self.target, self.task, **self.beside)


def load_problems(
    paths: Sequence[PathLike],
    options: Sequence[ReadingOptions],
    *,
    time: str | None = None,
    group: str | None = None,
    table_by: str | None = None,
    outcome: OutcomeOptions = OutcomeOptions(),  # noqa: B008
) -> list[Problem]:
    """A column that the options name needs to be in one of the tables only."""
    problems = []
    unmatched = {name for each in options for name in (*each.ignore, *each.use, *each.categorical, *each.numeric)}
    unmatched |= {table_by} if table_by else set()
    given = asdict(outcome) | {"time": time, "group": group}
    for number, (path, reading) in enumerate(zip(paths, options, strict=True), 1):
        with naming(path):
            table = raw_table(path, reading)
            unmatched = {name for name in sorted(unmatched) if not table.find_all([name], strict=number == len(paths))}
            roles = {role: table.find(name) for role in _ROLES if (name := given.get(role)) is not None}
            roles |= {"table-by": min(found)} if table_by and (found := table.find_all([table_by])) else {}
            problems.append(_problem(table, roles, outcome))
    return problems


def forecasts_problem(table: RawTable, time: str | None, kept: Collection[str]) -> Problem:
    """The features are models' outputs, which may well equal the target; dates; and the columns `kept`."""
    options = table.options
    table.find_all([*options.ignore, *options.use, *options.categorical, *options.numeric], strict=True)
    return _problem(table, {"time": time} if time else {}, OutcomeOptions(), kept, predictions=True)


def _problem(
    table: RawTable,
    roles: dict[str, str],
    outcome: OutcomeOptions,
    kept: Collection[str] = (),
    predictions: bool = False,
) -> Problem:
    orders, taken = orders_of(outcome, table.find), {*roles.values(), *kept}
    ignored = table.find_all(table.options.ignore) - taken
    name, chosen_as = target_name(table, ignored | taken)
    labels = {key for role, key in roles.items() if role in _LABELS} - {roles.get("time")}
    frame, lines = typed_frame(table, ignored, labels | orders.keys() - {name}), table.columns[name].lines
    notes = [*table.grid.notes, *table.merges[:_MOST_LINES]]
    if len(table.merges) > _MOST_LINES:
        notes.append(f"Merged {len(table.merges) - _MOST_LINES:,} more.")
    for needed in (name, *(key for role, key in roles.items() if role not in _LABELS)):
        if (gaps := frame[needed].isna().to_numpy()).all():
            raise InputError(f"The column {needed!r} has no values. Pass --target if it is the wrong one.")
        if gaps.any():
            notes.append(
                f"Rows left out for having no {needed!r}: {gaps.sum():,}, first in {table.grid.unit} {lines[gaps][0]}."
            )
            frame, lines = frame[~gaps].reset_index(drop=True), lines[~gaps]
    stated = implied_task(table.options.task, outcome, name in orders)
    ordered_numbers = table.columns[name].known.ordered and frame[name].dtype.kind != "O"
    if stated is None and ordered_numbers and not predictions and frame[name].nunique() > 2:
        stated = "ordinal"
    frame[name], task = target_and_task(frame[name], table, stated, lines, predictions)
    task = "classification" if predictions and task == "ordinal" else task
    for key in orders.keys() & {*frame}:
        frame[key] = in_order(frame[key], orders[key])
    target, candidates = frame[name], {str(key): cells for key, cells in frame.items() if key not in {name, *taken}}
    left_out = _unwanted(candidates, target, task, table, notes, predictions)
    candidates = {key: cells for key, cells in candidates.items() if key not in left_out}
    features = frame[[key for key in frame if key in candidates or key in kept]]
    left_out |= dict.fromkeys(sorted(ignored), "--ignore")
    left_out |= {key: f"--{role}" for role, key in roles.items() if key not in kept}
    if features.empty:
        raise InputError(" ".join([f"There is no column to learn {name!r} from.", *describe_left_out(left_out)]))
    notes += [] if predictions else outcome_notes(target, candidates, task, outcome)
    notes += _code_notes([target, *candidates.values()])
    summary = [describe_target(target, task, chosen_as), *describe_left_out(left_out), *notes]
    notes = [f"{label_of(table.path)}: {describe_columns(features)}", *(f"  {line}" for line in summary)]
    beside: dict[str, Any] = {"positive": outcome.positive}
    for role, key in roles.items():
        with concerning(f"The column {key!r}"):
            keyword, convert = _ROLES[role]
            beside[keyword] = convert(frame[key])
    unpacked = re.sub(r"(?i)(?<=.)\.(gz|bz2|xz|zip)$", "", Path(table.path).name)
    title = "stdin" if str(table.path) == "-" else Path(unpacked).stem
    return Problem(title, features, target, task, tuple(notes), tuple(left_out), beside)


def _unwanted(
    candidates: dict[str, pd.Series],
    target: pd.Series,
    task: Task,
    table: RawTable,
    notes: list[str],
    predictions: bool,
) -> dict[str, str]:
    """The columns to leave out, each with the reason."""
    grid, options = table.grid, table.options
    insisted = table.find_all([*options.use, *options.categorical, *options.numeric])
    inputs = set(table.columns) if grid.declared_inputs is None else set(map(table.find, grid.declared_inputs))
    inputs |= set(map(table.find, grid.declared_outputs)) if target.name in inputs else set()
    named = set(grid.names)
    positions = {name: position for position, name in enumerate(table.columns)}
    left_out, classes = {}, task in ("classification", "ordinal")
    truth = pd.factorize(target)[0] if classes else target.to_numpy(np.float64)
    rows = sampled_rows(len(truth), _ROWS_FOR_LEAKS, 0)
    if classes:  # Rare classes are all looked at.
        rows = np.union1d(rows, np.flatnonzero(np.bincount(truth)[truth] < _ROWS_FOR_LEAKS / 10))
    for name, cells in candidates.items():
        reason = None
        if predictions and cells.dtype.kind not in "fiuM":
            reason = "no model's numbers"
        elif name not in insisted:
            reason = identifier_reason(
                name, cells, position=positions[name], named=name in named, has_header=grid.has_header
            )
            reason = reason if name in inputs else "not among the file's declared inputs"
            if not (reason or predictions) and is_copy(name, cells, target, classes):
                reason = "a copy of the target"
            elif not (reason or predictions) and gives_away(cells, truth[rows], rows, classes):
                notes.append(f"{name!r} alone gives the target away. If it is not known beforehand, --ignore it.")
        if reason:
            left_out[name] = reason
        elif cells.dtype.kind == "O":
            check_categories(name, cells.nunique())
    return left_out


def _code_notes(columns: Sequence[pd.Series]) -> list[str]:
    names: dict[str, list[str]] = defaultdict(list)
    for cells in columns:
        for code in suspected_codes(cells):
            names[code].append(repr(cells.name))
    return [
        f"{code} recurs far from the other values of {', '.join(found)}. "
        f"If it marks a gap, pass {option('missing', code)}."
        for code, found in list(names.items())[:_MOST_LINES]
    ]


def describe_columns(features: pd.DataFrame) -> str:
    kinds = Counter(_KIND_NAMES.get(dtype.kind, "numeric") for dtype in features.dtypes)
    missing = features.isna().to_numpy().sum(axis=0)
    listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    n_missing, n_incomplete = int(missing.sum()), int((missing > 0).sum())
    where = f"{counted(n_missing, 'gap')} in {counted(n_incomplete, 'column')}" if n_missing else "no gaps"
    return f"{counted(len(features), 'row')}, {counted(features.shape[1], 'column')} to learn from ({listed}), {where}."


def describe_target(target: pd.Series, task: Task, chosen_as: str) -> str:
    if task in ("regression", "survival"):
        detail = f"from {target.min():.6g} to {target.max():.6g}"
    else:
        sizes = target.value_counts().sort_index() if task == "ordinal" else target.value_counts()
        counts = [(label, count) for label, count in sizes.items() if count]
        detail = ", ".join(f"{category_text(label)} ({count:,})" for label, count in counts[:_MOST_CLASSES])
        detail += f" and {len(counts) - _MOST_CLASSES:,} more classes" if len(counts) > _MOST_CLASSES else ""
    return f"Target {target.name!r} ({chosen_as}): {task}, {detail}."


def describe_left_out(reasons: Mapping[str, str]) -> list[str]:
    """Every column is named, so that none is dropped silently."""
    if not reasons:
        return []
    listed = ", ".join(f"{name!r} ({reason})" for name, reason in reasons.items())
    guessed = any(not reason.startswith(("--", "no model")) for reason in reasons.values())
    return [f"Left out: {listed}.{' --use COLUMN brings one back.' if guessed else ''}"]
