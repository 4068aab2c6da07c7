"""Prediction intervals from held-out errors. Errors are taken by the size of the prediction, so bounds follow them."""

from collections.abc import Iterable
from math import log
from typing import Any, Self

import msgspec
import numpy as np

from rulewright.compiled import Floats
from rulewright.errors import InputError
from rulewright.model.inputs.encoding import encode_cells, encode_target
from rulewright.model.inputs.frames import cells_of, column_beside
from rulewright.model.schema import Column, Schema

# The share of errors beyond each bound that is stored. A band needs some errors beyond a bound to place it.
_TAILS = (0.25, 0.1, 0.05, 0.025, 0.01, 0.005)
_CHECKED_TAIL = 0.05
_LEAST_BEYOND = 2
_ROWS_PER_BAND = 250
_MOST_BANDS = 20
_FEWEST_ERRORS = 40
# Errors are taken to go on growing with the prediction if the last band's are so many times the first's.
_GROWING = 2.0
_NO_INTERVALS = "Intervals are for a number, and not for classes, survival, or forecasts that have quantiles already."


class ErrorBands(msgspec.Struct, frozen=True, omit_defaults=True):
    # The middle prediction of each band, rising. Between them the errors' quantiles are interpolated.
    centres: tuple[float, ...]
    # Falling, each with the errors' lower and upper quantile in each band.
    tails: tuple[float, ...]
    lower: tuple[tuple[float, ...], ...]
    upper: tuple[tuple[float, ...], ...]
    # Whether an error is the truth over the prediction, and not their difference.
    relative: bool = False
    # Whether no truth was negative, so that no bound is.
    floored: bool = False
    # Whether the truths were counts, so that bounds are whole numbers.
    counts: bool = False

    def is_whole(self) -> bool:
        tables = (self.lower, self.upper)
        shaped = all([len(line) for line in table] == [len(self.centres)] * len(self.tails) for table in tables)
        ordered = list(self.centres) == sorted(self.centres) and list(self.tails) == sorted(self.tails, reverse=True)
        return bool(self.centres and self.tails) and shaped and ordered and 0 < self.tails[-1] <= self.tails[0] < 0.5

    @property
    def goes_on_growing(self) -> bool:
        """Whether errors past the last band are in proportion to the prediction."""
        first, last = (self.upper[0][band] - self.lower[0][band] for band in (0, -1))
        return self.floored and not self.relative and self.centres[-1] > 0 and last > _GROWING * first

    def gives(self, level: float) -> bool:
        return 1 - 2 * self.tails[0] - 1e-9 <= level <= 1 - 2 * self.tails[-1] + 1e-9

    def errors(self, level: float) -> list[list[float]]:
        """(2, bands): the lower and the upper error."""
        if not self.gives(level):
            least, most = 1 - 2 * self.tails[0], 1 - 2 * self.tails[-1]
            raise InputError(f"This model's held-out errors give intervals from {least:g} to {most:g}, not {level:g}.")
        place, places = -log((1 - level) / 2), -np.log(self.tails)
        return [
            [float(np.interp(place, places, band)) for band in zip(*side, strict=True)]
            for side in (self.lower, self.upper)
        ]

    def bounds(self, predicted: Floats, level: float) -> Floats:
        """(rows, 2). With an exposure, `predicted` is the rate times that."""
        errors = np.column_stack([np.interp(predicted, self.centres, side) for side in self.errors(level)])
        if self.goes_on_growing:
            errors *= np.maximum(predicted / self.centres[-1], 1)[:, None]
        bounds = predicted[:, None] * errors if self.relative else predicted[:, None] + errors
        bounds = bounds.round() if self.counts else bounds
        return np.maximum(bounds, 0) if self.floored else bounds

    def are_too_narrow(self, truth: Floats, predicted: Floats, weights: Floats) -> bool:
        level = 1 - 2 * max(self.tails[-1], _CHECKED_TAIL)
        lower, upper = self.bounds(predicted, level).T
        return bool(np.average((lower <= truth) & (truth <= upper), weights=weights) < level)


def _quantiles(errors: Floats, weights: Floats, shares: Floats) -> Floats:
    """At rank (n + 1) × share, where a new error falls below with just that probability."""
    order = np.argsort(errors)
    ranks = np.cumsum(weights[order]) + (weights.mean() - weights[order]) / 2
    return np.asarray(np.interp(shares, ranks / (weights.sum() + weights.mean()), errors[order]))


def _rounded(numbers: Iterable[Any]) -> tuple[float, ...]:
    return tuple(float(f"{number:.3g}") for number in numbers)


def _ratios_are_steadier(truth: Floats, predicted: Floats) -> bool:
    """Whether high and low predictions differ less in their relative errors than in their absolute ones."""
    misses, high = np.abs(truth - predicted), predicted > np.median(predicted)
    if truth.min() < 0 or not (misses[high].any() and misses[~high].any()):
        return False
    absolute, relative = (abs(log(each[high].mean() / each[~high].mean())) for each in (misses, misses / predicted))
    return relative < absolute


def error_bands(truth: Floats, predicted: Floats, weights: Floats, *, relative: bool) -> ErrorBands | None:
    """None if the rows are too few."""
    known = np.isfinite(truth) & np.isfinite(predicted)
    truth, predicted, weights = truth[known], predicted[known], weights[known]
    if len(truth) < _FEWEST_ERRORS:
        return None
    count = min(max(len(truth) // _ROWS_PER_BAND, 1), _MOST_BANDS)
    # A single band can follow the size of the prediction only by ratios.
    relative = bool((predicted > 0).all()) and (relative or (count == 1 and _ratios_are_steadier(truth, predicted)))
    errors = truth / predicted if relative else truth - predicted
    # Equal predictions are in no order, so that the table's own order cannot sort their errors.
    shuffled = np.random.default_rng(0).permutation(len(truth))
    parts = np.array_split(shuffled[np.argsort(predicted[shuffled], kind="stable")], count)
    merged: dict[float, list[Any]] = {}
    for rows in parts:
        merged.setdefault(float(f"{np.median(predicted[rows]):.6g}"), []).append(rows)
    tails = np.array([tail for tail in _TAILS if tail * len(parts[-1]) >= _LEAST_BEYOND])
    bands = [np.concatenate(each) for each in merged.values()]
    lower, upper = (
        tuple(map(_rounded, np.array([_quantiles(errors[rows], weights[rows], shares) for rows in bands]).T))
        for shares in (tails, 1 - tails)
    )
    return ErrorBands(tuple(merged), tuple(tails.tolist()), lower, upper, relative, bool(truth.min() >= 0))


def takes_intervals(model: Any) -> bool:
    return model.schema.task == "regression" and "output_type_id" not in getattr(model, "tasks", ())


def exposures(schema: Schema, rows: Any) -> Floats:
    """What each row's prediction is multiplied by, to stand beside its target. NaN where it is missing or negative."""
    if not schema.exposure:
        return np.ones(1)
    amounts = encode_cells(column_beside(rows, schema.exposure, "exposure"), Column(schema.exposure))
    return np.where(amounts >= 0, amounts, np.nan).astype(np.float64)


def with_bands(model: Any, truth: Floats, predicted: Floats, weights: Floats) -> Any:
    """The model with these held-out errors, if it takes intervals and they are enough. Rates come times exposure."""
    if not takes_intervals(model):
        return model
    bands = error_bands(truth, predicted, weights, relative=getattr(model, "link", None) == "log")
    if bands and model.schema.exposure and not (np.abs(truth - truth.round()) > 1e-9).any():
        bands = msgspec.structs.replace(bands, counts=True)
    return msgspec.structs.replace(model, bands=bands)


def bands_of(model: Any) -> ErrorBands:
    if not takes_intervals(model):
        raise InputError(_NO_INTERVALS)
    if not isinstance(bands := model.bands, ErrorBands):
        raise InputError(
            "This model holds no held-out errors to make intervals from. `learn` and `combine` save them in a JSON "
            f"file when they validate on {_FEWEST_ERRORS} rows or more. In Python, `with_intervals` adds them."
        )
    return bands


class Bounded(msgspec.Struct, frozen=True):
    """The intervals of a model with the field `bands`."""

    def with_intervals(self, target: Any, predicted: Any, exposure: Any = None) -> Self:
        """Take held-out errors, from which `predict_interval` makes its bounds.

        Parameters
        ----------
        target : array-like of shape (n_rows,)
            The true values of at least 40 rows.
        predicted : array-like of shape (n_rows,)
            What was predicted for them without their being learned from: by this model if they are new to it, or
            else by cross-validation.
        exposure : array-like of shape (n_rows,), optional
            Their exposures, for a model that predicts a rate.

        Returns
        -------
        model
            A copy that predicts the same.
        """
        model: Any = self
        if not takes_intervals(model):
            raise InputError(_NO_INTERVALS)
        truth, answers = (encode_target(each, model.schema) for each in (target, predicted))
        if len(truth) != len(answers):
            raise InputError(f"There are {len(answers):,} predictions but {len(truth):,} targets.")
        if (exposure is None) != (model.schema.exposure is None):
            raise InputError("Give the rows' exposure if the model was learned with one, and not otherwise.")
        if exposure is not None:
            amounts = encode_cells(cells_of(exposure), Column(model.schema.exposure))
            if len(amounts) != len(truth):
                raise InputError(f"There are {len(amounts):,} exposures but {len(truth):,} targets.")
            answers = answers * np.where(amounts > 0, amounts, np.nan)
        model = with_bands(model, truth, answers, np.ones(len(truth)))
        if model.bands is None:
            raise InputError(f"Intervals need at least {_FEWEST_ERRORS} rows with both a target and a prediction.")
        return model

    def predict_interval(self, rows: Any, level: float = 0.9) -> Floats:
        """Give bounds that the true number lies between, by the held-out errors of like predictions.

        Parameters
        ----------
        rows : data frame, mapping or array-like
            As for `predict`, with any column of exposures that the model was learned with.
        level : float, default=0.9
            The share of rows that the bounds are to hold for, from 0.5 to 0.99.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and the upper bound. They are on the target: with an exposure the count, and not the rate.
        """
        model: Any = self
        return bands_of(model).bounds(model.predict(rows) * exposures(model.schema, rows), level)
