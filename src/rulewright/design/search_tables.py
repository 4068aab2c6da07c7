"""The tables of a search, sampled and cut into folds."""

import hashlib
from collections.abc import Mapping
from typing import Literal

import msgspec
import numpy as np
import pandas as pd

from rulewright.data.dataset import Dataset, sampled_rows
from rulewright.data.folds import FoldedTable, common_task, make_folds
from rulewright.design.search_settings import SearchSettings
from rulewright.errors import InputError, concerning
from rulewright.model.schema import Task

Tables = Mapping[str, Dataset]
# A searched table is cut once for the search and afresh for measuring its result. A test table is cut once.
Purpose = Literal["search", "fresh", "test"]
_STREAMS = {"search": 1, "fresh": 2, "test": 3}
# Larger tables get fewer repeats, in proportion: they cost the most, and their scores vary the least.
_NOISY_ROWS = 500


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
    names = {table_digest(dataset): name for name, dataset in searched.items()} if tested else {}
    for name, dataset in tested.items():
        if twin := names.get(table_digest(dataset)):
            raise InputError(f"The test table {name} holds the same rows as {twin}, which is searched.")
    return common_task({**searched, **{f"the test table {name}": dataset for name, dataset in tested.items()}})


def fold_tables(tables: Tables, settings: SearchSettings, purpose: Purpose) -> list[FoldedTable]:
    folded = []
    for position, (name, dataset) in enumerate(tables.items()):
        with concerning(name):
            folded.append(_fold(name, dataset, settings, purpose, (settings.seed, _STREAMS[purpose], position)))
    return folded


def _fold(
    name: str, dataset: Dataset, settings: SearchSettings, purpose: Purpose, seed: tuple[int, ...]
) -> FoldedTable:
    if dataset.time is not None and purpose != "test":
        # Another seed would give the same folds in time, so the search never sees the latest quarter of the dates.
        past, latest = make_folds(dataset, 2, [settings.seed])[-1]
        if purpose == "fresh":
            past, latest = (rows[sampled_rows(len(rows), settings.max_rows, seed)] for rows in (past, latest))
            rows = np.concatenate([past, latest])
            return FoldedTable(name, dataset.take(rows), [(np.arange(len(past)), np.arange(len(past), len(rows)))])
        dataset = dataset.take(past)
    dataset = dataset.sample(settings.max_rows, seed)
    share = min(1, _NOISY_ROWS / len(dataset)) if dataset.time is None else 0
    repeats = range(1, max(1, round(settings.repeats * share)) + 1)
    return FoldedTable(
        name, dataset, [fold for n in repeats for fold in make_folds(dataset, settings.folds, (*seed, n))]
    )
