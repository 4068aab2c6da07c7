"""Seeded folds: stratified, plain, by group, or forward in time."""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewright.data.dataset import Dataset
from rulewright.errors import InputError

Indices = NDArray[np.intp]
Fold = tuple[Indices, Indices]  # Training rows and test rows, both sorted and neither empty.
Seed = int | Sequence[int]


def dataset_folds(
    dataset: Dataset, n_folds: int = 5, seed: Seed = 0, *, groups: Any = None, time: Any = None
) -> list[Fold]:
    """`make_folds`, stratified if the dataset has classes."""
    classes = dataset.target if dataset.schema.classes else None
    return make_folds(len(dataset), n_folds, seed, classes=classes, groups=groups, time=time)


def make_folds(
    n_rows: int, n_folds: int = 5, seed: Seed = 0, *, classes: Any = None, groups: Any = None, time: Any = None
) -> list[Fold]:
    """At most `n_folds` folds: fewer if there are not enough rows, groups or dates.

    No group and no date is ever on both sides of a fold. With `time`, the later half of the dates is tested in
    consecutive blocks, each trained on its past. Otherwise every row is tested once, and `classes` are spread evenly.
    """
    if n_folds < 2:
        raise InputError(f"Validation needs at least 2 folds, not {n_folds}.")
    if n_rows < 2:
        raise InputError("Validation needs more than one sample: one row to test, and another to learn from.")
    random = np.random.default_rng(seed)
    strata = np.zeros(n_rows, np.intp) if classes is None else np.asarray(classes)
    if groups is None:
        group, part = None, np.empty(n_rows, np.intp)
        part[_shuffled_within(strata, random)] = np.arange(n_rows) % n_folds
    else:
        group = _codes(groups, n_rows, "group")
        part = _deal_groups(group, strata, n_folds, random)
    if time is not None:
        return _forward_folds(_codes(time, n_rows, "time"), n_folds, group, part)
    return [(np.flatnonzero(part != fold), np.flatnonzero(part == fold)) for fold in range(part.max() + 1)]


def _shuffled_within(strata: NDArray[Any], random: np.random.Generator) -> Indices:
    order = random.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")]


def _codes(values: Any, n_rows: int, role: str) -> Indices:
    """Number the distinct values from 0: times in their order, groups as they appear."""
    if np.ndim(values) != 1 or len(values) != n_rows:
        raise InputError(f"Give one {role} for each of the {n_rows} rows.")
    cells = values if isinstance(values, pd.Series) else pd.Series(np.asarray(values))
    if gaps := int(cells.isna().sum()):
        raise InputError(f"The {role} is missing in {gaps} of {n_rows} rows. Fill it in, or leave those rows out.")
    codes, distinct = pd.factorize(_in_time_order(cells), sort=True) if role == "time" else pd.factorize(cells)
    if len(distinct) < 2:
        raise InputError(f"Every row has the same {role}, so nothing can be held out by {role}.")
    return codes


def _in_time_order(cells: pd.Series) -> pd.Series:
    """Text sorts alphabetically, which would put some of the future among the training rows."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        if cells.dtype.ordered:
            return cells
        cells = cells.astype(object)
    if pd.api.types.infer_dtype(cells) not in ("string", "mixed", "mixed-integer"):
        return cells
    dates = pd.to_datetime(cells.astype(str), format="ISO8601", errors="coerce", utc=True)
    if dates.isna().any():
        raise InputError(f"A time must be a number or a date, and {cells[dates.isna()].iloc[0]!r} is neither.")
    return dates


def _deal_groups(group: Indices, strata: NDArray[Any], n_folds: int, random: np.random.Generator) -> Indices:
    """Each row's fold. Groups go, class by class, to the fold with the fewest rows so far."""
    _, first_rows, sizes = np.unique(group, return_index=True, return_counts=True)
    loads = [(0, fold) for fold in range(n_folds)]
    part = np.empty(len(sizes), np.intp)
    for index in _shuffled_within(strata[first_rows], random):
        load, part[index] = loads[0]
        heapq.heapreplace(loads, (load + sizes[index], loads[0][1]))
    return part[group]


def _forward_folds(date: Indices, n_folds: int, group: Indices | None, part: Indices) -> list[Fold]:
    edges = np.unique((date.max() + 1) * np.arange(n_folds, 2 * n_folds + 1) // (2 * n_folds))
    folds = []
    for fold in range(len(edges) - 1):
        train, test = date < edges[fold], (date >= edges[fold]) & (date < edges[fold + 1])
        if group is not None:
            # Groups that last over time take turns at being tested; otherwise none would be left to train on.
            test &= (part == fold) | ~np.isin(group, group[train])
            train &= ~np.isin(group, group[test])
        if train.any() and test.any():
            folds.append((np.flatnonzero(train), np.flatnonzero(test)))
    if not folds:
        raise InputError("No later rows can be tested on earlier rows of other groups. Validate by time or by group.")
    return folds
