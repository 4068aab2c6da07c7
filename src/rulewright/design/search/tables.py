"""The tables of a search, sampled and cut into folds."""

import hashlib
from collections.abc import Mapping
from itertools import product
from typing import Literal

import msgspec
import numpy as np
import pandas as pd

from rulewright.data.dataset import Dataset, Rows, sampled_rows
from rulewright.data.folds import Fold, FoldedTable, common_task, make_folds
from rulewright.data.overlap import shared_rows
from rulewright.design.search_settings import SearchSettings
from rulewright.errors import InputError, concerning
from rulewright.model.schema import Task

Tables = Mapping[str, Dataset]
# A searched table is cut once for the search and afresh for measuring its result. A test table is cut once.
# A heat is one of the search's folds with fewer rows. A whole table has no folds: it is for making models.
Purpose = Literal["search", "fresh", "test", "first heat", "second heat", "verdict", "whole"]
# The rows to learn from. A heat is held if some table's folds have half as many again.
HEATS: Mapping[Purpose, int] = {"first heat": 3_200, "second heat": 10_000}
_HEAT_SAVING = 1.5
# With heats, folds are left out once this many rows are tested. Two stay, since a fit has luck of its own.
# Beside rule sets, learners are worth less work.
_ENOUGH_TESTED, _ENOUGH_BESIDE_RULE_SETS = 4_000, 1_000
# For a verdict each learner is fitted this often, each time without another share of the rows.
_VERDICT_FITS, _LEFT_OUT = 4, 0.05
_STREAMS = {"search": 1, "fresh": 2, "test": 3, "held out": 4, "heat": 5, "verdict": 6}
# Larger tables get fewer repeats, in proportion: they cost the most, and their scores vary the least.
_NOISY_ROWS = 500
# A test table may share this part of its rows with a searched one: real tables have a few rows twice.
_NEGLIGIBLE_OVERLAP = 0.01
# A sample has this many rows of each class for each fold, if the table has.
_CLASS_ROWS_PER_FOLD = 4


def table_digest(dataset: Dataset, settings: SearchSettings) -> str:
    """Of all that a fit sees. Neither the table's name nor its file's format is part of it."""
    digest = hashlib.sha256(msgspec.json.encode([column.kind for column in dataset.schema.columns]))
    if settings.invent or settings.breed or settings.carry:  # Such a run keeps formulas or rules, which hold names.
        schema = dataset.schema
        names = [(schema.target, *schema.classes), *((column.name, *column.categories) for column in schema.columns)]
        digest.update(msgspec.json.encode([[*map(str, each)] for each in names]))
    for array in (dataset.values, dataset.target, dataset.weights):
        digest.update(pd.util.hash_array(array.ravel(), categorize=False).data)
    for labels in (dataset.groups, dataset.time):
        digest.update(b"-" if labels is None else pd.util.hash_array(np.asarray(labels)).data)
    if dataset.sites is not None:
        digest.update(pd.util.hash_array(np.asarray(dataset.sites)).data)
    for part in (*dataset.observed()[1:], *([np.array(dataset.schema.ranks)] if dataset.schema.grades else [])):
        digest.update(pd.util.hash_array(part).data)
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


def heat_tables(searched: list[FoldedTable], settings: SearchSettings) -> dict[Purpose, list[FoldedTable]]:
    """For each heat that would save work, every table with a sample of its last fold, which in time is the largest."""
    largest = max(len(table.folds[-1][0]) for table in searched) if settings.heats and settings.racing else 0

    def sampled(table: FoldedTable, count: int) -> FoldedTable:
        (train, test), seed = table.folds[-1], (settings.seed, _STREAMS["heat"], count)
        fold = (
            _sample(table.dataset, train, count, settings, seed),
            _sample(table.dataset, test, 2 * count, settings, seed),
        )
        return table._replace(folds=[fold])

    held = {heat: count for heat, count in HEATS.items() if largest >= _HEAT_SAVING * count}
    return {heat: [sampled(table, count) for table in searched] for heat, count in held.items()}


def verdict_tables(fresh: list[FoldedTable], settings: SearchSettings) -> list[FoldedTable]:
    """The held-out rows, tested several times. A few rows less send a greedy search another way, so its luck shows."""

    def repeated(table: FoldedTable) -> FoldedTable:
        ((seen, unseen),) = table.folds
        seeds = ((settings.seed, _STREAMS["verdict"], fit) for fit in range(_VERDICT_FITS))
        count = max(1, int((1 - _LEFT_OUT) * len(seen)))
        return table._replace(folds=[(_sample(table.dataset, seen, count, settings, seed), unseen) for seed in seeds])

    return [*map(repeated, fresh)] if settings.verdict else []


def _sample(dataset: Dataset, rows: Rows, count: int, settings: SearchSettings, seed: tuple[int, ...]) -> Rows:
    """At most `count` of these rows. Rare classes get places first, or ignoring them would cost nothing."""
    chosen = sampled_rows(len(rows), count, seed)
    if n_classes := len(dataset.schema.classes):
        classes, random = dataset.target[rows], np.random.default_rng((*seed, 0, 1))
        least = max(1, min(_CLASS_ROWS_PER_FOLD * settings.folds, count // (2 * n_classes)))
        # The plain sample comes first, so it stands if it has enough of every class.
        order = np.r_[random.permutation(chosen), random.permutation(np.delete(np.arange(len(rows)), chosen))]
        needed = pd.Series(order).groupby(classes[order]).cumcount().to_numpy() < least
        chosen = np.sort(np.r_[order[needed], order[~needed]][:count])
    return rows[chosen]


def _held_out(dataset: Dataset, settings: SearchSettings) -> Fold | None:
    """The rows that the search may see, and the quarter that it may not."""
    if dataset.time is not None:
        # Even without a verdict, since another seed would give the same folds in time.
        return make_folds(dataset, 2, [settings.seed])[-1]
    if not settings.verdict:
        return None
    folds = make_folds(dataset, 4, (settings.seed, _STREAMS["held out"]))
    if len(folds) < 3:
        raise InputError(
            "There are too few rows or groups to keep some for a verdict. Give more, or turn the verdict setting off."
        )
    return folds[0]


def _fold(
    name: str, dataset: Dataset, settings: SearchSettings, purpose: Purpose, seed: tuple[int, ...]
) -> FoldedTable:
    if purpose != "test" and (split := _held_out(dataset, settings)):
        if purpose == "fresh":
            seen, unseen = (_sample(dataset, rows, settings.max_rows, settings, seed) for rows in split)
            rows = np.concatenate([seen, unseen])
            return FoldedTable(name, dataset.take(rows), [(np.arange(len(seen)), np.arange(len(seen), len(rows)))])
        dataset = dataset.take(split[0])
    if len(dataset) > settings.max_rows:
        dataset = dataset.take(_sample(dataset, np.arange(len(dataset)), settings.max_rows, settings, seed))
    share = min(1, _NOISY_ROWS / len(dataset)) if dataset.time is None else 0
    repeats = range(1, max(1, round(settings.repeats * share)) + 1)
    folds = [fold for n in repeats for fold in make_folds(dataset, settings.folds, (*seed, n))]
    enough = _ENOUGH_BESIDE_RULE_SETS if settings.breed else _ENOUGH_TESTED
    if settings.heats and purpose == "search" and len(dataset) > enough:
        tested = np.cumsum([len(test) for _, test in reversed(folds)])
        folds = folds[-max(2, 1 + int(tested.searchsorted(enough))) :]
    return FoldedTable(name, dataset, folds)
