"""The tables of a search, sampled and cut into folds."""

import hashlib
from collections.abc import Mapping
from itertools import product
from typing import Literal

import msgspec
import numpy as np
import pandas as pd

from rulewright.data.dataset import Dataset, Rows, sampled_rows
from rulewright.data.folds import FoldedTable, common_task, make_folds
from rulewright.data.overlap import shared_rows
from rulewright.design.search_settings import SearchSettings
from rulewright.errors import InputError, concerning
from rulewright.model.schema import Task

Tables = Mapping[str, Dataset]
# A searched table is cut once for the search and afresh for measuring its result. A test table is cut once.
Purpose = Literal["search", "fresh", "test"]
_STREAMS = {"search": 1, "fresh": 2, "test": 3}
# Larger tables get fewer repeats, in proportion: they cost the most, and their scores vary the least.
_NOISY_ROWS = 500
# A test table may share this part of its rows with a searched one: real tables have a few rows twice.
_NEGLIGIBLE_OVERLAP = 0.01
# A sample has this many rows of each class for each fold, if the table has.
_CLASS_ROWS_PER_FOLD = 4


def table_digest(dataset: Dataset) -> str:
    """Of all that a fit sees. Neither the table's name nor its file's format is part of it."""
    digest = hashlib.sha256(msgspec.json.encode([column.kind for column in dataset.schema.columns]))
    for array in (dataset.values, dataset.target, dataset.weights):
        digest.update(pd.util.hash_array(array.ravel(), categorize=False).data)
    for labels in (dataset.groups, dataset.time):
        digest.update(b"-" if labels is None else pd.util.hash_array(np.asarray(labels)).data)
    return digest.hexdigest()


def checked_task(searched: Tables, tested: Tables) -> Task:
    if not searched:
        raise InputError("A search needs at least one table.")
    for (name, test), (twin, dataset) in product(tested.items(), searched.items()):
        if (shared := shared_rows(test, dataset)) > _NEGLIGIBLE_OVERLAP * len(test):
            rows = "the same rows as" if shared == len(test) == len(dataset) else f"{shared:,} rows that are also in"
            raise InputError(f"The test table {name} holds {rows} {twin}, which is searched. Test on other rows.")
    return common_task({**searched, **{f"the test table {name}": dataset for name, dataset in tested.items()}})


def fold_tables(tables: Tables, settings: SearchSettings, purpose: Purpose) -> list[FoldedTable]:
    folded = []
    for position, (name, dataset) in enumerate(tables.items()):
        with concerning(name):
            folded.append(_fold(name, dataset, settings, purpose, (settings.seed, _STREAMS[purpose], position)))
    return folded


def _sample(dataset: Dataset, rows: Rows, settings: SearchSettings, seed: tuple[int, ...]) -> Rows:
    """At most `max_rows` of these rows. Rare classes get places first, or ignoring them would cost nothing."""
    chosen = sampled_rows(len(rows), settings.max_rows, seed)
    if n_classes := len(dataset.schema.classes):
        classes, random = dataset.target[rows], np.random.default_rng((*seed, 0, 1))
        least = max(1, min(_CLASS_ROWS_PER_FOLD * settings.folds, settings.max_rows // (2 * n_classes)))
        # The plain sample comes first, so it stands if it has enough of every class.
        order = np.r_[random.permutation(chosen), random.permutation(np.delete(np.arange(len(rows)), chosen))]
        needed = pd.Series(order).groupby(classes[order]).cumcount().to_numpy() < least
        chosen = np.sort(np.r_[order[needed], order[~needed]][: settings.max_rows])
    return rows[chosen]


def _fold(
    name: str, dataset: Dataset, settings: SearchSettings, purpose: Purpose, seed: tuple[int, ...]
) -> FoldedTable:
    if dataset.time is not None and purpose != "test":
        # Another seed would give the same folds in time, so the search never sees the latest quarter of the dates.
        past, latest = make_folds(dataset, 2, [settings.seed])[-1]
        if purpose == "fresh":
            past, latest = (_sample(dataset, rows, settings, seed) for rows in (past, latest))
            rows = np.concatenate([past, latest])
            return FoldedTable(name, dataset.take(rows), [(np.arange(len(past)), np.arange(len(past), len(rows)))])
        dataset = dataset.take(past)
    if len(dataset) > settings.max_rows:
        dataset = dataset.take(_sample(dataset, np.arange(len(dataset)), settings, seed))
    share = min(1, _NOISY_ROWS / len(dataset)) if dataset.time is None else 0
    repeats = range(1, max(1, round(settings.repeats * share)) + 1)
    return FoldedTable(
        name, dataset, [fold for n in repeats for fold in make_folds(dataset, settings.folds, (*seed, n))]
    )
