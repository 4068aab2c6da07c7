"""How `score` and `report` get their rows, with the truth and whatever else stands beside them."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from msgspec.structs import replace

from rulewright.cli.console import note
from rulewright.cli.inputs import read_long_rows, read_rows
from rulewright.cli.options import FormatOptions
from rulewright.errors import InputError
from rulewright.model.schema import Column, Schema, find_column, folded
from rulewright.model.storage import Model


class ScoredRows(NamedTuple):
    rows: pd.DataFrame
    # Each is a column, or None.
    target: Any
    by: Any
    weights: Any


def _with_column(schema: Schema, name: str | None, *, numeric: bool) -> tuple[Schema, str | None]:
    """A schema that reads this column too, and the name that it has there."""
    known = [*schema.source_positions, schema.target]
    if name is None or folded(name) in map(folded, known):
        return schema, name and find_column(name, known)
    return replace(schema, columns=(*schema.columns, Column(name, "number" if numeric else "category"))), name


def _from_table(
    model: Model, table: Path, reading: FormatOptions, target: str | None, by: str | None, weight: str | None
) -> ScoredRows:
    schema = replace(model.schema, target=target or model.schema.target)
    schema, exposure = _with_column(schema, schema.exposure, numeric=True)
    schema, event = _with_column(schema, schema.event, numeric=False)
    schema, weight = _with_column(schema, weight, numeric=True)
    schema, by = _with_column(schema, by, numeric=False)
    # The other columns tell whether the rows were trained on.
    others = [*model.schema.source_positions, *filter(None, (schema.target, exposure, event, weight, by))]
    rows = read_rows(table, schema, model.used_columns, reading, optional=others)
    for name in filter(None, (weight, by, target)):
        if name not in rows:
            raise InputError(f"{table} has no column {name!r}.")
    return ScoredRows(rows, rows.get(schema.target), rows.get(by), rows.get(weight))


def _joined(model: Model, tasks: pd.DataFrame, truth: Path, reading: FormatOptions, target: str | None) -> pd.Series:
    from rulewright.combining.long_tables import joined_truth
    from rulewright.tables.forecasts import read_truth

    values, how = joined_truth(tasks[list(getattr(model, "tasks", ()))], read_truth(truth, reading), target)
    waiting = int(values.isna().sum())
    note(how + f" {waiting:,} of {len(values):,} rows have no truth yet." * bool(waiting))
    return values


def read_scored_rows(
    model: Model,
    table: Path,
    reading: FormatOptions,
    truth: Path | None,
    target: str | None,
    by: str | None,
    weight: str | None = None,
) -> ScoredRows:
    """The target is None if the rows have no value of it."""
    if (tasks := read_long_rows(table, model, reading)) is None:
        if truth is not None:
            raise InputError("--truth is for forecasts in long form. This model takes a table with its target in it.")
        read = _from_table(model, table, reading, target, by, weight)
    else:
        asked = (None if truth else target, by, weight)
        values, groups, weights = (name and tasks[find_column(name, list(tasks.columns))] for name in asked)
        if truth is not None:
            values = _joined(model, tasks, truth, reading, target)
        read = ScoredRows(tasks, tasks.get(model.schema.target) if values is None else values, groups, weights)
    return read if read.target is not None and read.target.notna().any() else read._replace(target=None)
