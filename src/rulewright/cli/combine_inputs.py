"""How `combine` gets its table: from one with a column for each model, or from forecasts in long form."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from rulewright.cli.console import note
from rulewright.cli.options import TableOptions
from rulewright.combining.long_tables import long_problem
from rulewright.data.dataset import Dataset, make_dataset
from rulewright.errors import InputError
from rulewright.model.schema import Task, find_column
from rulewright.tables.forecasts import holds_long_form, read_forecasts, read_truth
from rulewright.tables.opening import naming
from rulewright.tables.options import ReadingOptions
from rulewright.tables.problem import forecasts_problem
from rulewright.tables.reading import raw_table


class Combining(NamedTuple):
    dataset: Dataset
    context: list[str]
    tasks: tuple[str, ...]
    rows: pd.DataFrame  # As they were read, with the columns that have a role.


def read_combining(
    files: Sequence[Path],
    truth: Path | None,
    reading: TableOptions,
    roles: Mapping[str, str | None],
    context: Sequence[str],
) -> Combining:
    """`roles` has a column's name, or None, for each of `make_dataset`'s keywords."""
    if len(reading.target) > 1:
        raise InputError(f"--target is given {len(reading.target)} times. Give it once.")
    options = replace(ReadingOptions(**asdict(reading)), target=next(iter(reading.target), None))
    with naming(files[0]):
        table = raw_table(files[0], options)
        named = {role: table.find(name) for role, name in roles.items() if name is not None}
        tested = [name for name in table.columns if name in table.find_all(context, strict=True)]
        is_long = len(files) > 1 or truth is not None or holds_long_form(table)
        if not is_long:
            problem = forecasts_problem(table, named.get("time"), {*named.values(), *tested})
    if is_long:
        lines, notes = read_forecasts(files, options, table)
        del table
        truths = None if truth is None else read_truth(truth, options)
        aside = [named.get("sample_weight"), named.get("known_at")]
        rows, target, tasks, more = long_problem(lines, truths, options.target, aside)
        task: Task = "regression"
        note(*notes, *(f"  {line}" for line in more))
    else:
        rows, target, tasks, task = problem.features, problem.target, (), problem.task
        note(*problem.notes)
    columns = {role: rows[find_column(name, list(rows.columns))] for role, name in named.items()}
    features = rows.drop(columns=list(set(named.values()) - {*tested, *tasks}))
    if "groups" in columns:  # Rows without a group are one group.
        columns["groups"] = pd.Series(pd.factorize(columns["groups"], use_na_sentinel=False)[0])
    return Combining(make_dataset(features, target, task, **columns, infinity_is_missing=True), tested, tasks, rows)
