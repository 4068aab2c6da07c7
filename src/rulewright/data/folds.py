"""Seeded folds: stratified, plain, by group, or forward in time."""

import heapq
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewright.data.dataset import Dataset, Rows, Seed
from rulewright.data.times import time_values
from rulewright.errors import InputError, concerning
from rulewright.model.schema import Task

Fold = tuple[Rows, Rows]  # Training rows and test rows, neither empty.


class FoldedTable(NamedTuple):
    name: str
    dataset: Dataset
    folds: list[Fold]


def make_folds(dataset: Dataset, cv: Any = 5, seed: Seed = 0) -> list[Fold]:
    """`cv` is a scikit-learn splitter, a list of (train, test) rows, or a number of folds.

    A number gives fewer if there are not enough rows, groups or dates. No group and no date is then on both sides of a
    fold. With times, the later half of the dates is tested in consecutive blocks, each trained on the truths known
    before it. Otherwise every row is tested once, classes are spread evenly, and copies of a row stay together.
    """
    if not isinstance(cv, int | np.integer):
        return _given_folds(dataset, cv)
    n_rows, n_folds = len(dataset), int(cv)
    if n_folds < 2:
        raise InputError(f"Validation needs at least 2 folds, not {n_folds}.")
    if n_rows < 2:
        raise InputError("Validation needs more than one sample: one row to test, and another to learn from.")
    random = np.random.default_rng(seed)
    strata = dataset.target if dataset.schema.classes else np.zeros(n_rows, np.intp)
    strata = strata if dataset.event is None else dataset.event
    originals = dataset.records() if dataset.time is None else None  # A copy has its original's time.
    if dataset.groups is None:
        group, part = None, _deal_rows(originals, strata, n_folds, random)
    else:
        group = _joined_by_copies(_varied(pd.factorize(dataset.groups)[0], "group"), originals)
        part = _deal_groups(group, strata, n_folds, random)
    if dataset.time is not None:
        return _forward_folds(dataset, n_folds, group, part)
    return [(np.flatnonzero(part != fold), np.flatnonzero(part == fold)) for fold in range(part.max() + 1)]


def fold_table(name: str, dataset: Dataset, cv: Any = 5, seed: Seed = 0) -> FoldedTable:
    with concerning(name):
        return FoldedTable(name, dataset, make_folds(dataset, cv, seed))


def common_task(tables: Mapping[str, Dataset]) -> Task:
    by_task = {dataset.schema.task: name for name, dataset in tables.items()}
    (task, name), *others = by_task.items()
    for other_task, other in others:
        raise InputError(
            f"{name} is a table for {task}, but {other} one for {other_task}. Take them apart, or state the task."
        )
    return task


def _given_folds(dataset: Dataset, cv: Any) -> list[Fold]:
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(f"cv is a number of folds, a splitter or a list of (train, test) rows, not {cv!r}.")
    rows = np.arange(len(dataset))
    pairs = cv.split(rows[:, None], dataset.target, dataset.groups) if hasattr(cv, "split") else cv
    try:
        folds = [(rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in pairs]
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(f"cv does not give folds of these {len(rows):,} rows: {error}") from error
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise InputError("cv must give at least one fold, and each needs rows to learn from and rows to test.")
    if any(np.isin(test, train).any() for train, test in folds):
        raise InputError("A fold of cv tests rows that it also learns from.")
    return folds


def _shuffled_within(strata: NDArray[Any], random: np.random.Generator) -> Rows:
    order = random.permutation(len(strata))
    return order[np.argsort(strata[order], kind="stable")]


def _varied(codes: Rows, role: str) -> Rows:
    if not codes.any():
        raise InputError(f"Every row has the same {role}, so nothing can be held out by {role}.")
    return codes


def _deal_rows(originals: Rows | None, strata: NDArray[Any], n_folds: int, random: np.random.Generator) -> Rows:
    """Each row's fold. A copy goes where its original does."""
    rows, part = np.arange(len(strata)), np.empty(len(strata), np.intp)
    dealt = rows if originals is None else rows[originals == rows]
    part[dealt[_shuffled_within(strata[dealt], random)]] = np.arange(len(dealt)) % n_folds
    return part if originals is None else part[originals]


def _joined_by_copies(group: Rows, originals: Rows | None) -> Rows:
    """Groups that share a row become one, as long as two are left."""
    if originals is None:
        return group
    from scipy.sparse import coo_matrix, csgraph  # Slow to import, and seldom needed.

    links = coo_matrix((np.ones(len(group)), (group, group[originals])), shape=(group.max() + 1,) * 2)
    count, joined = csgraph.connected_components(links, directed=False)
    return joined[group] if count > 1 else group


def _deal_groups(group: Rows, strata: NDArray[Any], n_folds: int, random: np.random.Generator) -> Rows:
    """Each row's fold. A group counts for its rarest class, and goes to the fold that has the fewest rows of that."""
    rarity = np.bincount(strata).argsort(kind="stable").argsort()[strata.astype(np.intp)]
    sizes, rarest = np.bincount(group), pd.Series(rarity).groupby(group).min().to_numpy()
    held = np.bincount(group, rarity == rarest[group])
    loads = [(0.0, 0, fold) for fold in range(n_folds)]
    part = np.empty(len(sizes), np.intp)
    for _, alike in groupby(_shuffled_within(rarest, random), rarest.__getitem__):
        loads = sorted((0.0, n_rows, fold) for _, n_rows, fold in loads)
        for index in alike:
            load, n_rows, part[index] = loads[0]
            heapq.heapreplace(loads, (load + held[index], n_rows + sizes[index], loads[0][2]))
    return part[group]


def _forward_folds(dataset: Dataset, n_folds: int, group: Rows | None, part: Rows) -> list[Fold]:
    dates, date = np.unique(time_values(dataset.time), return_inverse=True)
    _varied(date, "time")
    known_at = None if dataset.known_at is None else time_values(dataset.known_at)
    edges = np.unique((date.max() + 1) * np.arange(n_folds, 2 * n_folds + 1) // (2 * n_folds))
    folds = []
    for fold in range(len(edges) - 1):
        train, test = date < edges[fold], (date >= edges[fold]) & (date < edges[fold + 1])
        if known_at is not None:
            train &= known_at < dates[edges[fold]]
        if group is not None:
            # Groups that last over time take turns at being tested; otherwise none would be left to train on.
            test &= (part == fold) | ~np.isin(group, group[train])
            train &= ~np.isin(group, group[test])
        if train.any() and test.any():
            folds.append((np.flatnonzero(train), np.flatnonzero(test)))
    if not folds:
        raise InputError("No later rows can be tested on earlier rows of other groups. Validate by time or by group.")
    return folds
