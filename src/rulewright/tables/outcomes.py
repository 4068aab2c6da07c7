"""A file's outcome beyond its target: orders, the columns that go with it, and signs that it was misread."""

import csv
import re
import shlex
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from rulewright.errors import InputError, option
from rulewright.model.inputs.cells import category_codes, category_text
from rulewright.model.schema import Column, Task
from rulewright.tables.options import OutcomeOptions

_EXPOSURE = re.compile(r"expo(sure)?|(person|policy|patient|vehicle|earned) ?(years?|days|months|time)|pyears|at risk")
_EVENT = re.compile(r"event|status|fustat|dead|deaths?|died|deceased|cens(or|ored)?|relapsed?|recurrence|observed")
_TIME = re.compile(r"time|days|weeks?|months|years|duration|tenure")
_TIME_TO_EVENT = re.compile(rf"{_TIME.pattern}|{_EVENT.pattern}|in|to|until|of|obs|observation")
_FOLLOW_UP = re.compile(r"futime|follow ?up|lenfol|surv(ival)? ?(time|days|months|years)|time to|time event")


def orders_of(outcome: OutcomeOptions, find: Callable[[str], str]) -> dict[str, list[str]]:
    """A category that holds a comma stands in double quotes."""
    orders = {}
    for setting in outcome.order:
        name, _, listed = setting.partition("=")
        levels = [level.strip() for level in next(csv.reader([listed], skipinitialspace=True), [])]
        if len(set(levels)) != len(levels) or len(levels) < 2 or not all(levels):
            example = option("order", "grade=I,II,III")
            raise InputError(f"An order lists each category once, as in {example}, and not {setting!r}.")
        orders[find(name.strip())] = levels
    return orders


def implied_task(stated: Task | None, outcome: OutcomeOptions, ordered: bool) -> Task | None:
    """`ordered` says whether the target has an order."""
    if stated == "survival" and outcome.event is None:
        raise InputError(f"Survival needs {option('event')}, the column of whether the event came.")
    implied: dict[Task, object] = {
        "survival": outcome.event is not None and option("event"),
        "regression": next((option(name) for name in ("exposure", "quantile") if getattr(outcome, name)), None)
        or (outcome.loss != "auto" and option("loss")),
        "ordinal": ordered and stated != "classification" and "an order of the target",
    }
    for task, cause in implied.items():
        if cause and stated not in (None, task):
            raise InputError(f"The task is {stated}, but {cause} is for {task}.")
        stated = task if cause else stated
    return stated


def in_order(cells: pd.Series, levels: Sequence[str]) -> pd.Series:
    """As an ordered type. Categories that the file has keep its spelling."""
    indices, distinct = pd.factorize(cells)
    places = category_codes(distinct.tolist(), Column(str(cells.name), "category", tuple(levels)))
    labels = list(levels)
    for cell, place in zip(distinct.tolist(), places, strict=True):
        if not place >= 0:
            raise InputError(f"The order of {cells.name!r} lacks its category {category_text(cell)!r}.")
        labels[int(place)] = cell
    codes = np.array([*places, -1], np.intp)[indices]
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels, dtype="object"), ordered=True), name=cells.name)


def _words(name: object) -> list[str]:
    return re.sub(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold().split()


def _named(pattern: re.Pattern[str], name: object) -> bool:
    return bool(re.search(rf"\b({pattern.pattern})\b", " ".join(_words(name))))


def _is_amount(cells: pd.Series) -> bool:
    return cells.dtype.kind in "fiu" and cells.min() >= 0 and cells.nunique() > 2


def _survival_pair(target: pd.Series, features: Mapping[str, pd.Series]) -> tuple[str, str] | None:
    """The names of a time and of an event, of which one is the target."""
    own = str(target.name)
    columns = {**features, own: target}
    for name in features:
        for time, event in ((name, own), (own, name)):
            follow_up = _named(_FOLLOW_UP, time)
            # os_months goes with os_status, but years_in_job is the time of something else.
            its_time = _named(_TIME, time) and all(map(_TIME_TO_EVENT.fullmatch, {*_words(time)} - {*_words(event)}))
            named = (follow_up and event == own) or ((follow_up or its_time) and _named(_EVENT, event))
            if named and _is_amount(columns[time]) and columns[event].nunique() == 2:
                return time, event
    return None


def outcome_notes(
    target: pd.Series, features: Mapping[str, pd.Series], task: Task, outcome: OutcomeOptions
) -> list[str]:
    """For a table that looks like survival or like counts, and is about to be learned as something else."""
    if task == "survival" or outcome.exposure is not None:
        return []
    if pair := _survival_pair(target, features):
        time, event = pair
        return [
            f"{time!r} and {event!r} look like a time and whether an event ended it. If so, neither is known "
            f"beforehand: pass --target {shlex.quote(time)} --event {shlex.quote(event)}."
        ]
    if target.dtype.kind not in "fiu" or target.min() != 0 or (target % 1).any():
        return []
    for name, cells in features.items():
        if _named(_EXPOSURE, name) and _is_amount(cells):
            return [
                f"{target.name!r} looks like a count, and {name!r} like its exposure. For the rate, pass "
                f"--loss poisson --exposure {shlex.quote(name)}."
            ]
    sizes = target.value_counts().sort_index().to_numpy()
    thins_out = len(sizes) > 2 and sizes[0] > sizes[1] > sizes[2] and sizes[-1] < 0.05 * sizes[0]
    if task == "classification" and thins_out:
        return [f"{target.name!r} looks like a count. If it is one, pass --loss poisson; for grades, --task ordinal."]
    return []
