"""scikit-learn's input conventions for tables with text and gaps.

Its own checks cost more than a whole prediction, so they run only on input that a glance cannot accept.
"""

from collections.abc import Iterable, Mapping
from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from rulewright.data.dataset import Dataset, make_dataset
from rulewright.data.targets import is_survival, task_of
from rulewright.errors import InputError, concerning
from rulewright.model.schema import Task

Tables = Iterable[tuple[Any, Any]] | Mapping[str, tuple[Any, Any]]

_PLAIN_KINDS = "fiubOUM"  # Numbers, truth values, objects, text and dates.


def seed_of(random_state: Any) -> int:
    """None is seed 0, so that a fit is reproducible unless a generator is passed in."""
    if random_state is None or isinstance(random_state, Integral):
        if (random_state or 0) < 0:
            raise InputError(f"random_state must not be negative, but is {random_state}.")
        return int(random_state or 0)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))


def named_tables(tables: Tables, prefix: str) -> dict[str, tuple[Any, Any]]:
    pairs = tables if isinstance(tables, Mapping) else {f"{prefix} {n}": pair for n, pair in enumerate(tables, 1)}
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs.values()):
        raise InputError("Give the tables as a list of (X, y) pairs, such as [(X, y)], or as a dict of them.")
    return {str(name): (X, y) for name, (X, y) in pairs.items()}


def datasets_of(
    tables: list[tuple[str, tuple[Any, Any]]], task: Task | None, groups: Any, time: Any, **more: Any
) -> list[Dataset]:
    """`groups`, `time`, `sample_weight` and `exposure` are None, or hold an array or None for each table."""
    roles = {"groups": groups, "time": time, **more}
    for role, labels in roles.items():
        if labels is not None and len(labels) != len(tables):
            raise InputError(f"Give {role} as a list with an array or None for each of the {len(tables)} tables.")
    datasets = []
    for position, (name, (X, y)) in enumerate(tables):
        own = {role: labels[position] for role, labels in roles.items() if labels is not None}
        with concerning(name):
            datasets.append(make_dataset(X, y, task or task_of(y), **own))
    return datasets


def is_frame(rows: Any) -> bool:
    # Asked of the type, since a pandas Series answers for any of its labels.
    return hasattr(type(rows), "columns") and hasattr(rows, "shape")


class SchedulerMixin(BaseEstimator):
    """A Dask client can be neither stored nor copied, so its scheduler's address stands in."""

    scheduler: Any

    def __getstate__(self) -> dict[str, Any]:
        connection = getattr(self.scheduler, "scheduler", None)
        return super().__getstate__() | ({"scheduler": connection.address} if connection else {})

    def __sklearn_clone__(self) -> Self:
        return BaseEstimator.__sklearn_clone__(copy(self))


class TableEstimator(BaseEstimator):
    """The base of Rulewright's estimators. A fitted one has `model_`, which matches a frame's columns by name."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _training_input(self, X: Any, y: Any) -> tuple[Any, Any]:
        """A frame as it is or else a 2-D array, and a series as it is or else a 1-D array."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X, y = X if is_frame(X) else self._as_array(X), self._as_target(y)
        if len(X) != len(y):
            raise InputError(f"X has {len(X)} rows, but y has {len(y)}.")
        self.n_features_in_ = X.shape[1]
        self._fitted_on_frame = is_frame(X)
        self.__dict__.pop("feature_names_in_", None)
        if self._fitted_on_frame:
            names = np.asarray(X.columns, object)
            if all(isinstance(name, str) for name in names):
                self.feature_names_in_ = names
        return X, y

    def _prediction_input(self, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if is_frame(X) and self._fitted_on_frame:
            return X
        rows = self._as_array(X)
        if rows.shape[1] != self.n_features_in_ or is_frame(X) or self._fitted_on_frame:
            # Refuses another width, and warns that columns are taken by position.
            validate_data(self, X if is_frame(X) else rows, reset=False, skip_check_array=True)
        return rows

    def _as_array(self, X: Any) -> Any:
        if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in _PLAIN_KINDS:
            return X
        if type(X) is dict or hasattr(type(X), "collect"):
            raise InputError(f"X must be a data frame or an array, not a {type(X).__name__}. Make one of it first.")
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(float), np.nan)
        rows = check_array(X, dtype=None, ensure_all_finite=False, estimator=self, input_name="X")
        # NumPy turns every number in a list into text if one cell is text.
        return np.array(X, object) if rows.dtype.kind == "U" else rows

    def _as_target(self, y: Any) -> Any:
        if is_survival(y):
            raise InputError(f"y holds (event, time) pairs. They are for FuzzyRuleSurvival, not {type(self).__name__}.")
        if not hasattr(y, "dtype") or len(y.shape) != 1:
            y = column_or_1d(y, warn=True)
        # A polars type has no kind.
        kind = y.dtype.kind if hasattr(y.dtype, "kind") else np.asarray(y[:1]).dtype.kind
        if kind == "c":
            raise InputError("Complex data not supported.")
        if kind == "f" and isinstance(self, ClassifierMixin):
            labels = np.asarray(y, float)
            labels = labels[np.isfinite(labels)]  # `make_dataset` says more about the others.
            if (labels != np.trunc(labels)).any():
                check_classification_targets(labels)
        return y
