"""Tables that share their columns, as the sites of one family."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from rulewright.compiled import read_only
from rulewright.data.dataset import Dataset
from rulewright.data.times import time_values
from rulewright.design.search.tables import Tables
from rulewright.errors import InputError
from rulewright.learning.carried import same_columns
from rulewright.model.inputs.cells import category_codes, category_text, recoded
from rulewright.model.schema import UNSEEN, Column, Label, Schema, folded

MOST_SITES = 10_000


def site_codes(name: str, dataset: Dataset, others: int) -> tuple[np.ndarray, list[str]]:
    """Each row's site, and the sites' names. A table that has no labels is one site."""
    if dataset.sites is None:
        return np.zeros(len(dataset), np.intp), [name]
    codes, labels = pd.factorize(dataset.sites)
    if len(labels) > MOST_SITES:
        raise InputError(f"{name} has {len(labels):,} sites, and a search takes up to {MOST_SITES:,}.")
    return codes, [f"{name}: " * bool(others) + category_text(label) for label in labels]


def split_by_site(tables: Tables) -> Tables:
    """For a search that carries no rules, and so has no use for the sites together."""
    split = {}
    for name, dataset in tables.items():
        codes, names = site_codes(name, dataset, len(tables) - 1)
        for code, site in enumerate(names):
            split[site] = dataset if dataset.sites is None else dataset.take(np.flatnonzero(codes == code))
    return split


def unlike(tables: Tables) -> str:
    """Why these are no family, or nothing if they are one."""
    (first, one), *others = tables.items()
    for name, other in others:
        ours, theirs = one.schema, other.schema
        if folded(ours.target) != folded(theirs.target):
            return f"{first} predicts {ours.target!r}, and {name} {theirs.target!r}"
        if odd := set(map(folded, ours.positions)) ^ set(map(folded, theirs.positions)):
            return f"only one of {first} and {name} has the column {min(odd)!r}"
        if ours.classes and all(code == UNSEEN for code in _class_codes(theirs.classes, ours)):
            return f"{first} and {name} have other classes"
        if ours.grades and not _in_order(*sorted((ours.grades, theirs.grades), key=len)):
            return f"{first} and {name} have other grades"
        if (one.exposure is None) != (other.exposure is None):
            return f"only one of {first} and {name} has an exposure"
    return "" if _shared_columns([each.schema for each in tables.values()]) else "no column is of one kind in them all"


def stacked(tables: Tables) -> tuple[Dataset, list[str]]:
    """All the rows under one schema, with a number for each row's site; and the sites' names."""
    datasets, schemas = list(tables.values()), [each.schema for each in tables.values()]
    shared, schema = _shared_columns(schemas), _with_all_classes(schemas)
    parts = [[each.columns[at] for each, at in zip(schemas, places, strict=True)] for places in shared]
    schema = replace(schema, columns=tuple(map(_with_all_categories, parts)))
    values, targets, sites, groups, names = [], [], [], list[Any](), list[str]()
    for position, (name, dataset) in enumerate(tables.items()):
        values.append(dataset.values[:, [places[position] for places in shared]])
        for cells, own, column in zip(values[-1].T, parts, schema.columns, strict=True):
            if own[position].categories != column.categories:
                cells[:] = recoded(cells, category_codes(own[position].categories, column))
        classes = np.array(_class_codes(dataset.schema.classes, schema), np.int32)
        targets.append(classes[dataset.target] if schema.classes else dataset.target)
        codes, labels = site_codes(name, dataset, len(tables) - 1)
        sites.append(codes + len(names))
        names += labels
        # Each table numbers its own groups.
        own_groups = np.arange(len(dataset)) if dataset.groups is None else pd.factorize(dataset.groups)[0]
        groups.append(own_groups + sum(len(each) for each in groups))

    def joined(parts: Sequence[Any]) -> Any:
        return None if any(part is None for part in parts) else read_only(np.concatenate(parts))

    rows = Dataset(
        schema,
        *map(joined, (values, targets, [each.weights for each in datasets])),
        exposure=joined([each.exposure for each in datasets]),
        event=joined([each.event for each in datasets]),
        groups=joined(groups) if any(each.groups is not None for each in datasets) else None,
        time=joined([None if each.time is None else time_values(each.time) for each in datasets]),
        sites=joined(sites),
    )
    return rows.with_positive(), names


def _shared_columns(schemas: list[Schema]) -> list[list[int]]:
    """For each column that is of one kind in all the tables, its place in each."""
    places = [same_columns(schemas[0], schema) for schema in schemas]
    return [[each[name] for each in places] for name in places[0] if all(name in each for each in places)]


def _with_all_categories(columns: list[Column]) -> Column:
    whole = max(columns, key=lambda column: len(column.categories))
    for column in columns:
        codes = category_codes(column.categories, whole)
        if absent := [category for category, code in zip(column.categories, codes, strict=True) if not code >= 0]:
            whole = replace(whole, categories=(*whole.categories, *absent), ordered=False)
    return replace(whole, name=columns[0].name, missing=tuple(dict.fromkeys(m for c in columns for m in c.missing)))


def _class_codes(classes: Sequence[Label], schema: Schema) -> list[float]:
    labels = Column(schema.target, "category", tuple(map(category_text, schema.classes)))
    return category_codes(map(category_text, classes), labels)


def _with_all_classes(schemas: list[Schema]) -> Schema:
    whole = max(schemas, key=lambda schema: len(schema.classes))
    for schema in schemas:
        codes = _class_codes(schema.classes, whole)
        if absent := [label for label, code in zip(schema.classes, codes, strict=True) if not code >= 0]:
            classes = (*whole.classes, *absent)
            whole = replace(whole, classes=tuple(sorted(classes, key=lambda each: (isinstance(each, str), each))))
    agreed = len({schema.positive for schema in schemas}) == 1 and len(whole.classes) in (0, 2)
    return replace(whole, positive=whole.positive if agreed else None)


def _in_order(part: Sequence[Label], whole: Sequence[Label]) -> bool:
    return [each for each in whole if each in part] == list(part)
