"""What each column of a table of forecasts is: a model, context for the rules, or a time."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats
from rulewright.data.dataset import Dataset
from rulewright.errors import InputError, option
from rulewright.model.combiner_inference import medians
from rulewright.model.expressions import Operation, evaluate
from rulewright.model.inputs.long_form import LEVEL, is_target_date
from rulewright.model.schema import Column, find_column

_HORIZON = re.compile(r"(forecast_?)?(horizon|lead(_?time)?|(steps?|days|weeks|months|hours)_?ahead)(_\w+)?")
_CYCLES = {"day_of_year": 365, "weekday": 14, "hour": 3}  # Each with the days of history that it takes.
_SAMPLE = 2000
_LEAST_ROWS = 20
_MOST_CODES = 60


class Roles(NamedTuple):
    models: list[str]
    context: list[str]
    left_out: list[str]
    # Each is a column's name, if the table has such a one.
    issued: str | None
    due: str | None
    horizon: str | None
    notes: list[str]


def _is_code(cells: Floats) -> bool:
    """Whether it holds a few whole numbers, as a horizon, a month or a station does."""
    return bool((cells == cells.round()).all()) and 1 < len(np.unique(cells)) <= min(_MOST_CODES, len(cells) / 4)


def _least_median_error(truths: Floats) -> float:
    """Of any constant: half the shortest range that holds half the truths. If skewed, their median does worse."""
    ordered, half = np.sort(truths), len(truths) // 2
    return float((ordered[half:] - ordered[: len(ordered) - half]).min() / 2)


def _no_forecasts(dataset: Dataset, names: list[str]) -> dict[str, bool]:
    """The numeric columns that cannot be forecasts of the target, each with whether it holds codes.

    Such a column is no nearer to the truth than a constant, and far behind the best. It also says nothing of the
    truth, or else is in other units altogether.
    """
    rows = slice(None, None, 1 + len(dataset) // _SAMPLE)
    values, truth = dataset.values[rows][:, [dataset.schema.positions[name] for name in names]], dataset.target[rows]
    errors, found = medians(np.abs(values.T - truth)), {}
    best = np.fmin.reduce(errors, initial=np.inf)
    for name, cells, error in zip(names, values.T, errors, strict=True):
        known = ~np.isnan(cells)
        cells, truths = cells[known], truth[known]
        if len(cells) < _LEAST_ROWS or not np.ptp(cells) or not np.ptp(truths) or not error > best:
            continue
        constant, coded = np.abs(truths - np.median(truths)), _is_code(cells)
        ranks = (each.searchsorted(given) for each, given in ((np.sort(cells), cells), (np.sort(truths), truths)))
        silent = abs(np.corrcoef(*ranks)[0, 1]) < max(0.2, 3 / np.sqrt(len(cells)))
        lead = 1.5 if coded and not _is_code(truths) else 3
        behind = error > 0.9 * _least_median_error(truths) and error > lead * best
        if (silent and behind) or error > 10 * max(best, constant.mean()):
            found[name] = coded
    return found


def find_roles(dataset: Dataset, context: Sequence[str], tasks: Sequence[str]) -> Roles:
    """`tasks` are the columns of a long table that say what a row forecasts. The others are its models."""
    columns = {column.name: column for column in dataset.schema.columns}
    chosen = [find_column(name, columns) for name in context]
    dates = [name for name, column in columns.items() if column.kind == "date"]
    numbers = [name for name, column in columns.items() if column.kind == "number"]
    horizon = next((name for name in numbers if _HORIZON.fullmatch(re.sub(r"\W+", "_", name.lower()))), None)
    due = next(filter(is_target_date, dates), None)
    issued = [name for name in dates if name != due]
    unasked = [name for name in (horizon, LEVEL if LEVEL in tasks else None) if name and name not in chosen]
    models = [name for name in numbers if name not in (*chosen, *unasked, *tasks)]
    for name, cells in zip(columns, dataset.values.T, strict=True):
        if columns[name].kind == "category" and name not in (*chosen, *tasks) and not np.isnan(cells).all():
            raise InputError(
                f"Column {name!r} holds text, but predictions must be "
                f"{'class probabilities' if dataset.schema.classes else 'numbers'}. "
                f"Leave it out, or name it as the time, the group or {option('context')}."
            )
    unfit = {} if dataset.schema.classes or not models else _no_forecasts(dataset, models)
    unasked += [name for name, coded in unfit.items() if coded and not tasks]
    notes = [f"{name!r} is context: rules may test it, and it is never blended." for name in unasked if name != LEVEL]
    left_out = [name for name in unfit if name not in unasked]
    notes += [f"{name!r} cannot be a forecast of the target, so it is left out." for name in left_out]
    models = [name for name in models if name not in unfit]
    if not models:
        raise InputError("No column is left to hold a model's predictions.")
    return Roles(models, chosen + unasked, left_out, issued[0] if len(issued) == 1 else None, due, horizon, notes)


def context_columns(dataset: Dataset, names: Sequence[str]) -> tuple[list[Column], list[Floats]]:
    """What gates may test, with its values. A date gives its cycles: no later row will have the date itself."""
    known, columns, values = dataset.schema.by_name(), [], []
    for name in names:
        cells = dataset.values[:, dataset.schema.positions[name]]
        if known[name].kind != "date":
            columns.append(known[name])
            values.append(cells)
            continue
        for operator, days in _CYCLES.items():
            expression, derived = Operation(operator, (name,)), f"{name}_{operator}"
            if np.fmax.reduce(cells) - np.fmin.reduce(cells) >= days and derived not in known:
                columns.append(Column(derived, expression=expression))
                values.append(evaluate(expression, {name: cells}))
    return columns, values
