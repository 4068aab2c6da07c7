"""The selectors that a recipe may use on a table. Each piece is prepared once and shared by all recipes."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, read_only
from rulewright.errors import InputError
from rulewright.learning.covering.packing import GAP_BIT, Meanings, pack
from rulewright.learning.covering.partitions import (
    Corners,
    cluster_centres,
    partition,
    quantile_centres,
    set_names,
    summarise,
    union_name,
)
from rulewright.learning.covering.recipe import CoveringRecipe
from rulewright.learning.covering.slots import Slots, make_slots
from rulewright.learning.covering.state import FULL_FIT, RULE, Selectors
from rulewright.learning.training import Training
from rulewright.model.inference import rule_fits
from rulewright.model.packed import corners
from rulewright.model.rules import Condition
from rulewright.model.schema import find_column
from rulewright.model.sets import AnyOf, Falling, Rising, Trapezoid

# A column with more distinct values than this is cut at this many quantiles.
MOST_CUTS = 1024
# The count of terms is rounded up to this, so that the loop over them is whole vectors.
_TERM_BLOCK = 16
_CELLS_AT_ONCE = 1 << 20


class ColumnSets(NamedTuple):
    names: tuple[str, ...]
    corners: list[Corners]
    automatic: bool  # Automatic sets sum to 1, so neighbours can be united.


def _category_counts(training: Training) -> NDArray[np.int32]:
    columns = training.dataset.schema.columns
    return training.shared("categories", lambda: np.array([len(column.categories) for column in columns], np.int32))


def _numeric_columns(training: Training) -> NDArray[np.bool_]:
    columns = training.dataset.schema.columns
    return training.shared("numeric", lambda: np.array([column.kind != "category" for column in columns], np.bool_))


def _own_sets(training: Training) -> dict[int, ColumnSets]:
    if not training.guidance.fuzzy_sets:
        return {}
    positions = {column.name: position for position, column in enumerate(training.dataset.schema.columns)}
    own = {}
    for name, sets in training.guidance.fuzzy_sets.items():
        position = positions[find_column(name, positions)]
        if not _numeric_columns(training)[position]:
            raise InputError(f"The column {name!r} holds categories, and fuzzy sets need numbers.")
        if not 0 < len(sets) <= GAP_BIT:
            raise InputError(f"The column {name!r} has {len(sets)} fuzzy sets, and may have from 1 to {GAP_BIT}.")
        own[position] = ColumnSets(tuple(sets), [corners(each) for each in sets.values()], automatic=False)
    return own


def _summaries(training: Training) -> tuple[list[int], Floats]:
    """The numeric columns that have three values or more, and their quantiles. The others need only a cut."""
    positions, points = [], []
    for position in np.flatnonzero(_numeric_columns(training)).tolist():
        cells = training.dataset.values[:, position]
        ordered = np.sort(cells[~np.isnan(cells)])
        if np.count_nonzero(ordered[1:] != ordered[:-1]) >= 2:
            positions.append(position)
            points.append(summarise(ordered))
    return positions, np.array(points)


def _automatic_sets(recipe: CoveringRecipe, training: Training) -> dict[int, ColumnSets]:
    positions, points = training.shared("summaries", lambda: _summaries(training))
    if not positions:
        return {}
    place = quantile_centres if recipe.placement == "quantiles" else cluster_centres
    centres = training.shared(("centres", recipe.placement, recipe.terms), lambda: place(points, recipe.terms))
    partitions = (partition(each, recipe.sets == "trapezoids") for each in centres.tolist())
    return {
        position: ColumnSets(set_names(len(sets)), sets, automatic=True)
        for position, sets in zip(positions, partitions, strict=True)
        if len(sets) > 1
    }


def sets_key(recipe: CoveringRecipe) -> tuple[str, str, int]:
    return recipe.sets, recipe.placement, recipe.terms


def fuzzy_sets(recipe: CoveringRecipe, training: Training) -> Mapping[int, ColumnSets]:
    """The columns that have fuzzy sets, by position."""

    def prepare() -> dict[int, ColumnSets]:
        automatic = _automatic_sets(recipe, training) if recipe.has_terms else {}
        return dict(sorted((automatic | _own_sets(training)).items()))

    return training.shared(("fuzzy sets", sets_key(recipe)), prepare)


def _term_masks(sets: ColumnSets, selectors: str, has_gaps: bool) -> list[int]:
    count, every = len(sets.names), (1 << len(sets.names)) - 1
    if selectors == "single" or not sets.automatic:
        masks = [1 << index for index in range(count)]
    elif selectors == "exclusion":
        masks = [every ^ (1 << index) for index in range(count)]
    else:
        masks = [mask for index in range(1, count) for mask in ((1 << index) - 1, every >> index << index)]
    if has_gaps:
        masks += [1 << GAP_BIT, every] if sets.automatic else [1 << GAP_BIT]
    return masks


def _term_fits(meanings: Meanings, count: int, values: Floats) -> NDArray[np.uint8]:
    """From the inference kernel, so that a term means in the search what it means in the model."""
    fits = np.zeros((len(values), len(meanings.term_column)), np.uint8)
    if count:
        rules = np.zeros(count, RULE)
        rules["length"], rules["selectors"][:, 0] = 1, np.arange(count)
        conditions, step = pack(meanings, rules), max(128, _CELLS_AT_ONCE // count)
        for first in range(0, len(values), step):
            block = rule_fits(conditions, read_only(values[first : first + step]))
            fits[first : first + step, :count] = np.maximum((block * FULL_FIT + 0.5).astype(np.uint8), block > 0).T
    return fits


def slots_of(training: Training, columns: NDArray[np.int32], most: int) -> Slots:
    def prepare() -> Slots:
        limits = np.where(_numeric_columns(training), most, _category_counts(training) + 1).astype(np.int32)
        return make_slots(training.dataset.values, columns, limits[columns])

    return training.shared(("slots", columns.tobytes(), most), prepare)


def vocabulary(recipe: CoveringRecipe, training: Training) -> tuple[Selectors, Meanings]:
    values, sets = training.dataset.values, fuzzy_sets(recipe, training)
    numeric, categories = _numeric_columns(training), _category_counts(training)
    terms = [
        (column, mask)
        for column, each in sets.items()
        for mask in _term_masks(each, recipe.selectors, bool(np.isnan(values[:, column]).any()))
    ]
    columns, masks = np.array(terms + [(0, 0)] * (-len(terms) % _TERM_BLOCK), np.int64).reshape(-1, 2).T
    set_counts = np.zeros(len(numeric) + 1, np.int32)
    set_counts[1:][list(sets)] = [len(each.names) for each in sets.values()]
    crisp = np.flatnonzero(set_counts[1:] == 0).astype(np.int32)
    slots = slots_of(training, crisp, recipe.terms if recipe.sets == "intervals" else MOST_CUTS)
    slot_group = np.repeat(np.arange(len(crisp), dtype=np.int32), np.diff(slots.group_start))
    meanings = Meanings(
        term_column=columns.astype(np.int32),
        term_mask=masks.copy(),
        set_start=np.cumsum(set_counts, dtype=np.int32),
        corners=np.array([four for each in sets.values() for four in each.corners], np.float64).reshape(-1, 4),
        slot_column=crisp[slot_group],
        extremes=slots.extremes,
        categories=categories,
        numeric=numeric,
        most_numbers=max(4 * recipe.terms, 1 + int(categories.max())),
    )
    fits = _term_fits(meanings, len(terms), values)
    selectors = Selectors(
        fits, meanings.term_column, meanings.term_mask, slots.of_cells, slot_group, slots.group_start, numeric[crisp]
    )
    return selectors, meanings


def name_set(condition: Condition, sets: ColumnSets) -> Condition:
    """The condition with the name of the set, or of the union of sets, that it tests."""
    if not isinstance(condition.set, Rising | Falling | Trapezoid | AnyOf):
        return condition
    parts = [corners(part) for part in (condition.set.parts if isinstance(condition.set, AnyOf) else (condition.set,))]
    if not sets.automatic:
        return msgspec.structs.replace(condition, name=sets.names[sets.corners.index(parts[0])])
    members = [index for index, own in enumerate(sets.corners) if any(part[1] <= own[1] <= part[2] for part in parts)]
    return msgspec.structs.replace(condition, name=union_name(sets.names, members))
