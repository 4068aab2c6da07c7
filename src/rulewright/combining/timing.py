"""When each forecast was issued and when its truth arrived, so that a backtest learns only from what was known."""

from dataclasses import replace
from typing import Any

import numpy as np

from rulewright.combining.roles import Roles
from rulewright.compiled import Floats
from rulewright.data.dataset import Dataset, Rows
from rulewright.data.times import time_values
from rulewright.errors import InputError, option
from rulewright.model.combiner_inference import medians
from rulewright.model.inputs.encoding import MICROSECONDS_A_DAY
from rulewright.model.text.words import counted

# Errors are taken to overlap while their autocorrelation, which must start above the first, stays above the second.
_CLEAR_OVERLAP, _FADED_OVERLAP = 0.5, 0.1
# A delay that nobody stated may take at most this share of the dates.
_LONGEST_GUESS = 0.2
_LEAST_DATES = 15


def _overlap(misses: Floats, date: Rows) -> int:
    """For how many later dates the errors stay alike. Those of forecasts h steps ahead do for h - 1.

    `misses` is (rows, models). Signs are taken, so that large rows do not decide.
    """
    n_dates, known = int(date.max()) + 1, ~np.isnan(misses)
    if n_dates < _LEAST_DATES:
        return 0
    signs = np.where(known, np.sign(misses - np.nan_to_num(medians(misses.T))), 0)
    series = np.array([np.bincount(date, each) for each in signs.T]) / np.maximum(np.bincount(date), 1)
    series -= series.mean(axis=1, keepdims=True)
    longest, power = int(_LONGEST_GUESS * n_dates), np.sum(series**2) + 1e-300
    for lag in range(1, longest + 1):
        if np.sum(series[:, lag:] * series[:, :-lag]) / power < (_FADED_OVERLAP if lag > 1 else _CLEAR_OVERLAP):
            # A short series understates its own autocorrelation, and too long a delay is the safer mistake.
            return min(lag + lag // 2, longest) if lag > 1 else 0
    return longest


def _column(dataset: Dataset, name: str) -> Floats:
    return dataset.values[:, dataset.schema.positions[name]]


def _moments(dataset: Dataset, name: str | None) -> Floats | None:
    """A column of dates as `time_values` gives them, unless it has gaps."""
    if name is None or np.isnan(days := _column(dataset, name)).any():
        return None
    return np.round(days * MICROSECONDS_A_DAY)


def _last_date_before(known_at: Floats, dates: Floats, date: Rows) -> Any:
    return np.maximum(dates.searchsorted(known_at, "right") - 1, date)


def timed(dataset: Dataset, roles: Roles, gap: int | None, misses: Floats) -> tuple[Dataset, list[str]]:
    """With each row's time as its date's rank, and `known_at` as the last date that was issued without its truth."""
    notes, time = [], None if dataset.time is None else time_values(dataset.time)
    stated = bool(gap) or dataset.known_at is not None
    if gap is not None and (gap < 0 or gap != int(gap)):
        raise InputError(f"{option('gap')} is a number of dates, so it cannot be {gap}.")
    if gap and dataset.known_at is not None:
        raise InputError(f"Give {option('gap')} or {option('known_at')}, not both.")
    if time is None and (dataset.groups is None or stated):
        name = roles.issued or roles.due
        if (found := _moments(dataset, name)) is not None and len(np.unique(found)) >= 4:
            time = found
            notes.append(f"{name!r} is the time: validation learns from the past only.")
    if time is None and gap and dataset.groups is None:
        time = np.arange(len(dataset), dtype=float)
        notes.append("With no time given, each row is taken for a date, in the table's order.")
    if time is None:
        if dataset.known_at is not None:
            raise InputError(f"To keep out truths that had not arrived, name the time of issue with {option('time')}.")
        return dataset, notes + [f"{option('gap')} has no effect: whole groups are held out."] * stated
    dates, date = np.unique(time, return_inverse=True)
    due, longest = _moments(dataset, roles.due), _LONGEST_GUESS * len(dates)
    horizons = np.ceil(np.nan_to_num(_column(dataset, roles.horizon))).clip(0) if roles.horizon else None
    if dataset.known_at is not None:
        arrivals = time_values(dataset.known_at)
        if np.mean(arrivals < time) > 0.5 or arrivals.min() > dates[-1]:
            raise InputError(f"{option('known_at')} must say when each truth arrived, in the same units as the time.")
        known_at = _last_date_before(arrivals, dates, date)
    elif gap is not None:
        known_at = date + int(gap)
    elif due is not None and (due > time).any() and due.min() <= dates[-1]:
        known_at = _last_date_before(due, dates, date)
        notes.append(f"A truth counts as known only after its {roles.due!r}.")
    elif horizons is not None and horizons.max() <= longest:
        known_at = date + horizons.astype(np.intp)
        notes.append(f"A truth counts as known only after {roles.horizon!r} more dates.")
    elif overlap := _overlap(misses, date):
        known_at = date + overlap
        notes.append(
            f"The errors stay alike over time, as they do when horizons overlap, so a truth counts as known only after "
            f"{counted(overlap, 'more date')}. {option('gap')} or {option('known_at')} states the real delay."
        )
    else:
        known_at = date
    if known_at.min() >= date.max():
        raise InputError("No truth had arrived by the last date, so nothing can be tested on later rows.")
    return replace(dataset, time=date, known_at=known_at), notes
