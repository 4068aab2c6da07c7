"""Forecasts in long form with their truths, as a table that has a column for each model."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rulewright.errors import InputError, option
from rulewright.model.inputs.long_form import KIND, LEVEL, MODEL, VALUE, is_target_date, usable_lines, widened
from rulewright.model.schema import find_column, folded
from rulewright.model.text.words import counted

_TRUTH_NAMES = ("observation", "oracle_value", "observed", "truth", "true_value", "actual", "target", VALUE)


class LongProblem(NamedTuple):
    features: pd.DataFrame  # A row for each task: its columns, and then a column for each model.
    target: pd.Series
    tasks: tuple[str, ...]
    notes: list[str]


def _truth_name(frame: pd.DataFrame, target: str | None, others: Collection[str]) -> str | None:
    """A hub's column `target` is text that names the quantity, so a truth must hold numbers."""
    numeric = [name for name in frame.columns if name not in others and pd.api.types.is_numeric_dtype(frame[name])]
    if target is not None:
        if (name := find_column(target, list(frame.columns))) not in numeric:
            raise InputError(f"The truth {name!r} must be a column of numbers.")
        return name
    return next((name for wanted in _TRUTH_NAMES for name in numeric if folded(name) == wanted), None)


def _comparable(cells: pd.Series) -> Any:
    """As text, without what differs from file to file: the case, the zero of 06, and how a date is stored."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    texts = pd.Series(np.asarray(distinct.astype(object))).map(lambda cell: folded(str(cell)))
    return texts.str.replace(r"^0+(?=\d+$)|\.0$|[ t]00:00:00$", "", regex=True).to_numpy()[codes]


def _shared_columns(tasks: pd.DataFrame, truth: pd.DataFrame, name: str) -> dict[str, str]:
    """For each column to join on, what the truth's table calls it."""
    theirs = {folded(each): each for each in truth.columns if each != name}
    shared = {
        each: theirs[folded(each)] for each in tasks.columns if folded(each) in theirs and each not in (KIND, LEVEL)
    }
    due = next(filter(is_target_date, tasks.columns), None)
    if due is not None and due not in shared:
        # A truth is dated by when it happened, whatever `date` means in the forecasts.
        if (dated := theirs.get("date") or next(filter(is_target_date, theirs.values()), None)) is None:
            raise InputError(f"The truth needs a column {due!r} or 'date', to say when each value was observed.")
        shared = {ours: each for ours, each in shared.items() if each != dated} | {due: dated}
    if not shared:
        raise InputError("The forecasts and the truth share no column, such as a date or a place, to be joined on.")
    return shared


def joined_truth(tasks: pd.DataFrame, truth: pd.DataFrame, target: str | None) -> tuple[pd.Series, str]:
    """Each task's truth, NaN where it has none, and a note on the join."""
    if KIND in truth:  # A hub's oracle output has lines for each type of output.
        truth = truth[~truth[KIND].isin(["pmf", "cdf"])]
    spare = [each for each in truth.columns if each not in tasks and pd.api.types.is_numeric_dtype(truth[each])]
    name = _truth_name(truth, target, ()) or (spare[0] if len(spare) == 1 else None)
    if name is None:
        raise InputError(f"Cannot tell which column of the truth holds the values. Name it with {option('target')}.")
    shared, truth = _shared_columns(tasks, truth, name), truth[truth[name].notna()]
    known = pd.DataFrame({ours: _comparable(truth[theirs]) for ours, theirs in shared.items()})
    known = known.assign(**{VALUE: truth[name].to_numpy(float)}).drop_duplicates()
    if (repeated := known.duplicated(list(shared))).any():
        described = ", ".join(f"{each} = {known[each][repeated].iloc[0]}" for each in shared)
        raise InputError(f"The truth has two different values for {described}. Keep one, such as the latest revision.")
    keys = pd.DataFrame({each: _comparable(tasks[each]) for each in shared})
    values = keys.merge(known, how="left", on=list(shared))[VALUE].to_numpy()
    joined = ", ".join(map(repr, shared))
    if np.isnan(values).all():
        examples = [", ".join(each[list(shared)][:1].to_numpy().ravel()) for each in (keys, known)]
        raise InputError(
            f"No forecast has a truth with the same {joined}. "
            f"The first has {examples[0]}, and the first truth {examples[1]}."
        )
    return pd.Series(values, tasks.index, name=name), f"The truth is {name!r}, joined on {joined}."


def long_problem(
    forecasts: pd.DataFrame, truth: pd.DataFrame | None, target: str | None, aside: Collection[str | None] = ()
) -> LongProblem:
    """Without `truth`, it is a column of the forecasts. The columns `aside` are kept, but name no task."""
    lines, notes = usable_lines(forecasts)
    name = None if truth is not None else _truth_name(lines, target, (MODEL, VALUE, LEVEL))
    if truth is None and name is None:
        raise InputError(
            f"These forecasts have no column of true values. Give a table of them with {option('truth')}, "
            f"or name their column with {option('target')}."
        )
    tasks = tuple(each for each in lines.columns if each not in (MODEL, VALUE, KIND, name, *aside))
    if not set(tasks) - {LEVEL}:
        raise InputError("Forecasts in long form need a column, such as a date or a place, that says what each is for.")
    wide = widened(lines, tasks)
    if truth is None:
        truths = lines[name].groupby(wide.task_of_line).agg(["min", "max"])
        if (truths["min"] < truths["max"]).any():
            raise InputError(f"Lines for the same task differ in {name!r}. Add the column that tells them apart.")
        values = truths["min"].rename(name)
    else:
        values, note = joined_truth(wide.tasks, truth, target)
        notes.append(note)
    if len(wide.forecasts.columns) > 1 and wide.forecasts.count(axis=1).max() == 1:
        raise InputError(
            f"No two models forecast the same task, which these columns name: {', '.join(map(repr, tasks))}. "
            "Leave out any that differs from model to model."
        )
    known = values.notna().to_numpy()
    count = counted(len(wide.forecasts.columns), "model")
    notes.insert(
        0, f"{count} in long form, with {counted(len(values), 'quantile' if LEVEL in tasks else 'task')} to forecast."
    )
    notes.insert(1, f"A task is named by {', '.join(map(repr, tasks))}.")
    notes += [f"Left out {np.count_nonzero(~known):,} tasks, which have no truth yet."] * (not known.all())
    features = wide.frame().drop(columns=[KIND, name], errors="ignore")
    return LongProblem(features[known].reset_index(drop=True), values[known].reset_index(drop=True), tasks, notes)
