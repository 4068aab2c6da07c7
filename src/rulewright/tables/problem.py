"""From a file to what a fit needs: features, target, task, times and groups, and how they were chosen."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewright.data.dataset import Dataset, make_dataset, sampled_rows
from rulewright.data.kinds import record_readings
from rulewright.data.limits import check_categories
from rulewright.data.sites import site_labels
from rulewright.data.times import time_values
from rulewright.errors import InputError, concerning, option
from rulewright.files import PathLike
from rulewright.model.cells import category_text
from rulewright.model.schema import Task
from rulewright.model.text.words import counted
from rulewright.tables.opening import label_of, naming
from rulewright.tables.options import OutcomeOptions, ReadingOptions
from rulewright.tables.outcomes import beside_target, implied_task, in_order, orders_of, outcome_notes
from rulewright.tables.reading import RawTable, frame_from, raw_table, typed_columns
from rulewright.tables.roles import (
    gives_away,
    identifier_reason,
    is_copy,
    suspected_codes,
    target_and_task,
    target_name,
)

_KIND_NAMES = {"O": "categorical", "M": "of dates"}
_READ_AS: dict[Task | None, Task] = {"ordinal": "classification", "survival": "regression"}
_MOST_CLASSES = 6
_MOST_LINES = 30
_ROWS_FOR_LEAKS = 3000


@dataclass(frozen=True, eq=False)
class Problem:
    name: str
    features: pd.DataFrame
    target: pd.Series
    task: Task
    # Numbers that put the rows in order of time, and a code for each row's group.
    time: NDArray[np.float64] | None
    groups: NDArray[np.intp] | None
    # How the file was read.
    notes: tuple[str, ...]
    left_out: tuple[str, ...]
    # The weights, exposures, events and positive class that there are, as keywords of `make_dataset`.
    outcome: Mapping[str, Any] = field(default_factory=dict)
    sites: NDArray[Any] | None = None

    def dataset(self, *, infinity_is_missing: bool = False) -> Dataset:
        return make_dataset(
            self.features,
            self.target,
            self.task,
            groups=self.groups,
            time=self.time,
            sites=self.sites,
            infinity_is_missing=infinity_is_missing,
            **self.outcome,
        )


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
    for number, (path, reading) in enumerate(zip(paths, options, strict=True), 1):
        with naming(path):
            table = raw_table(path, reading)
            if number == len(paths):
                table.find_all(sorted(unmatched))
            unmatched = {name for name in unmatched if not table.find_all([name], strict=False)}
            roles = [None if name is None else table.find(name) for name in (time, group)]
            site = min(table.find_all([table_by] if table_by else [], strict=False), default=None)
            problems.append(_problem(path, table, reading, *roles, predictions=False, outcome=outcome, site=site))
    return problems


def forecasts_problem(
    path: PathLike, table: RawTable, options: ReadingOptions, time: str | None, kept: Collection[str]
) -> Problem:
    """The features are models' outputs, which may well equal the target; dates; and the columns `kept`."""
    table.find_all([*options.ignore, *options.use, *options.categorical, *options.numeric])
    return _problem(path, table, options, time, None, predictions=True, outcome=OutcomeOptions(), kept=kept)


def _problem(
    path: PathLike,
    table: RawTable,
    options: ReadingOptions,
    time: str | None,
    group: str | None,
    *,
    predictions: bool,
    outcome: OutcomeOptions,
    kept: Collection[str] = (),
    site: str | None = None,
) -> Problem:
    beside = {role: table.find(given) for role, given in beside_target(outcome).items()}
    orders, roles = orders_of(outcome, table.find), {time, group, site, *beside.values(), *kept}
    ignored = table.find_all(options.ignore, strict=False) - roles
    name, chosen_as = target_name(table, options, ignored | roles)
    categorical = table.find_all(options.categorical, strict=False) | ({*filter(None, (group, site))} - {time})
    columns = typed_columns(table, options, ignored, categorical | orders.keys() - {name}, strict=False)
    notes = [*table.grid.notes, *table.merges[:_MOST_LINES]]
    if len(table.merges) > _MOST_LINES:
        notes.append(f"Merged {len(table.merges) - _MOST_LINES:,} more.")
    lines = table.columns[name].lines
    for needed in filter(None, (name, time, *beside.values())):
        if (gaps := pd.isna(columns[needed])).all():
            raise InputError(f"The column {needed!r} has no values. Pass --target if it is the wrong one.")
        if gaps.any():
            notes.append(
                f"Rows left out for having no {needed!r}: {gaps.sum():,}, first in {table.grid.unit} {lines[gaps][0]}."
            )
            columns, lines = {key: cells[~gaps] for key, cells in columns.items()}, lines[~gaps]
    stated = implied_task(options.task, outcome, name in orders)
    read_as = replace(options, task=_READ_AS.get(stated, stated))
    target, task = target_and_task(pd.Series(columns[name], name=name), table, read_as, lines, predictions)
    task = "classification" if predictions and task == "ordinal" else stated or task
    for key in orders.keys() & columns.keys() - {name}:
        columns[key] = in_order(pd.Series(columns[key], name=key), orders[key]).array
    target = in_order(target, orders[name]) if name in orders else target
    record_readings(target, [table.readings[name]])
    candidates = {
        key: pd.Series(cells, name=key, copy=False) for key, cells in columns.items() if key not in {name, *roles}
    }
    left_out = _unwanted(candidates, target, task, table, options, notes, predictions)
    candidates = {key: cells for key, cells in candidates.items() if key not in left_out}
    features = frame_from({key: cells for key, cells in columns.items() if key in candidates or key in kept}, table)
    named = (("time", time), ("group", group), ("table-by", site), *beside.items())
    left_out |= dict.fromkeys(sorted(ignored), "--ignore") | {
        key: f"--{role}" for role, key in named if key and key not in kept
    }
    if features.empty:
        raise InputError(" ".join([f"There is no column to learn {name!r} from.", *describe_left_out(left_out)]))
    notes += [] if predictions else outcome_notes(target, candidates, task, outcome)
    notes += _code_notes([target, *candidates.values()])
    summary = [describe_target(target, task, chosen_as), *describe_left_out(left_out), *notes]
    with concerning(f"The column {time!r}"):
        times = time_values(columns[time]) if time else None
    return Problem(
        "stdin" if str(path) == "-" else Path(Path(path).name.removesuffix(".gz")).stem,
        features,
        target,
        task,
        times,
        pd.factorize(columns[group], use_na_sentinel=False)[0] if group else None,
        (f"{label_of(path)}: {describe_columns(features)}", *(f"  {line}" for line in summary)),
        tuple(left_out),
        {"positive": outcome.positive}
        | {role.replace("weight", "sample_weight"): pd.Series(columns[key], name=key) for role, key in beside.items()},
        site_labels(columns[site]) if site else None,
    )


def _unwanted(
    candidates: dict[str, pd.Series],
    target: pd.Series,
    task: Task,
    table: RawTable,
    options: ReadingOptions,
    notes: list[str],
    predictions: bool,
) -> dict[str, str]:
    """The columns to leave out, each with the reason."""
    grid, insisted = table.grid, table.find_all([*options.use, *options.categorical, *options.numeric], strict=False)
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
        counts = [(label, count) for label, count in target.value_counts().items() if count]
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
