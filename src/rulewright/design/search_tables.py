"""The tables of a search, sampled and cut into folds."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np
import pandas as pd

from rulewright.data.dataset import Dataset
from rulewright.data.folds import Fold, Indices, dataset_folds
from rulewright.design.search_settings import SearchSettings
from rulewright.errors import InputError

# A searched table is cut once for the search and afresh for measuring its result. A test table is cut once.
Purpose = Literal["search", "fresh", "test"]
_STREAMS = {"search": 1, "fresh": 2, "test": 3}
# Larger tables get fewer repeats, in proportion: they cost the most, and their scores vary the least.
_NOISY_ROWS = 500


@dataclass(frozen=True, eq=False)
class SearchTable:
    name: str
    dataset: Dataset
    groups: Any = None
    time: Any = None

    def fingerprint(self) -> str:
        """Of all that a fit sees. Neither the table's name nor its file's format is part of it."""
        digest = hashlib.sha256(msgspec.json.encode([column.kind for column in self.dataset.schema.columns]))
        for array in (self.dataset.values, self.dataset.target, self.dataset.weights):
            digest.update(pd.util.hash_array(array.ravel(), categorize=False).data)
        for labels in (self.groups, self.time):
            digest.update(b"-" if labels is None else pd.util.hash_array(np.asarray(labels)).data)
        return digest.hexdigest()

    def take(self, rows: Indices) -> "SearchTable":
        groups, time = (None if part is None else pd.Series(part).iloc[rows] for part in (self.groups, self.time))
        return SearchTable(self.name, self.dataset.take(rows), groups, time)

    def folds(self, count: int, seed: Sequence[int]) -> list[Fold]:
        return dataset_folds(self.dataset, count, seed, groups=self.groups, time=self.time)


@dataclass(frozen=True, eq=False)
class FoldedTable:
    name: str
    dataset: Dataset
    folds: list[Fold]


def check_tables(searched: Sequence[SearchTable], tested: Sequence[SearchTable]) -> None:
    if not searched:
        raise InputError("A search needs at least one table.")
    by_task = {bool(table.dataset.schema.classes): table.name for table in (*searched, *tested)}
    if len(by_task) > 1:
        raise InputError(
            f"{by_task[True]} has classes to predict, but {by_task[False]} has numbers. "
            "One search serves one task: search them apart, or state the task."
        )
    names = {table.fingerprint(): table.name for table in searched} if tested else {}
    for table in tested:
        if twin := names.get(table.fingerprint()):
            raise InputError(f"The test table {table.name} holds the same rows as {twin}, which is searched.")


def fold_tables(tables: Sequence[SearchTable], settings: SearchSettings, purpose: Purpose) -> list[FoldedTable]:
    folded = []
    for position, table in enumerate(tables):
        try:
            folded.append(_fold(table, settings, purpose, (settings.seed, _STREAMS[purpose], position)))
        except InputError as error:
            raise InputError(f"{table.name}: {error}") from error
    return folded


def _fold(table: SearchTable, settings: SearchSettings, purpose: Purpose, seed: tuple[int, ...]) -> FoldedTable:
    for role, labels in (("group", table.groups), ("time", table.time)):
        if labels is not None and len(labels) != len(table.dataset):
            raise InputError(f"Give one {role} for each of the {len(table.dataset)} rows.")
    if table.time is not None and purpose != "test":
        # Another seed would give the same folds in time, so the search never sees the latest quarter of the dates.
        past, latest = table.folds(2, [settings.seed])[-1]
        if purpose == "fresh":
            past, latest = (_sample(rows, settings.max_rows, seed) for rows in (past, latest))
            rows = np.concatenate([past, latest])
            fold = np.arange(len(past)), np.arange(len(past), len(rows))
            return FoldedTable(table.name, table.dataset.take(rows), [fold])
        table = table.take(past)
    if len(table.dataset) > settings.max_rows:
        table = table.take(_sample(np.arange(len(table.dataset)), settings.max_rows, seed))
    share = min(1, _NOISY_ROWS / len(table.dataset)) if table.time is None else 0
    repeats = max(1, round(settings.repeats * share))
    folds = [fold for repeat in range(repeats) for fold in table.folds(settings.folds, (*seed, repeat + 1))]
    return FoldedTable(table.name, table.dataset, folds)


def _sample(rows: Indices, count: int, seed: Sequence[int]) -> Indices:
    return rows if len(rows) <= count else np.sort(np.random.default_rng(seed).choice(rows, count, replace=False))
