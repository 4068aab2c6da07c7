"""The selectors that a recipe may use on a table. Each piece is prepared once and shared by all recipes."""

from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, Ints, read_only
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

# The count of terms is rounded up to this, so that the loop over them is whole vectors.
_TERM_BLOCK = 16
_CELLS_AT_ONCE = 1 << 20
# The distances between larger values may overflow, so their columns are cut.
_LARGEST = 1e300


class ColumnSets(NamedTuple):
    names: tuple[str, ...]
    corners: list[Corners]
    automatic: bool  # Automatic sets sum to 1, so neighbours can be united.


def _category_counts(training: Training) -> Ints:
    """For each column; -1 for numbers and dates."""
    columns = training.dataset.schema.columns
    counts = (len(column.categories) if column.kind == "category" else -1 for column in columns)
    return training.shared("category counts", lambda: np.fromiter(counts, np.int32))


def _own_sets(training: Training) -> dict[int, ColumnSets]:
    if not training.guidance.fuzzy_sets:
        return {}
    positions = {column.name: position for position, column in enumerate(training.dataset.schema.columns)}
    own = {}
    for name, sets in training.guidance.fuzzy_sets.items():
        position = positions[find_column(name, positions)]
        if _category_counts(training)[position] >= 0:
            raise InputError(f"The column {name!r} holds categories, and fuzzy sets need numbers.")
        if not 0 < len(sets) <= GAP_BIT:
            raise InputError(f"The column {name!r} has {len(sets)} fuzzy sets, and may have from 1 to {GAP_BIT}.")
        own[position] = ColumnSets(tuple(sets), [corners(each) for each in sets.values()], automatic=False)
    return own


def _summaries(training: Training) -> tuple[list[int], Floats]:
    """The numeric columns that have three values or more, and their quantiles. The others need only a cut."""
    positions, points = [], []
    for position in np.flatnonzero(_category_counts(training) < 0).tolist():
        cells = training.dataset.values[:, position]
        ordered = np.sort(cells[~np.isnan(cells)])
        if np.count_nonzero(ordered[1:] != ordered[:-1]) >= 2 and max(-ordered[0], ordered[-1]) < _LARGEST:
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


def slots_of(training: Training, columns: Ints, intervals: int) -> tuple[Slots, int]:
    dataset, categories = training.dataset, _category_counts(training)[columns]
    return training.shared(
        ("slots", columns.tobytes(), intervals),
        lambda: make_slots(dataset.values, columns, categories, dataset.target, intervals),
    )


def vocabulary(recipe: CoveringRecipe, training: Training) -> tuple[Selectors, Meanings]:
    values, sets, categories = training.dataset.values, fuzzy_sets(recipe, training), _category_counts(training)
    terms = [
        (column, mask)
        for column, each in sets.items()
        for mask in _term_masks(each, recipe.selectors, bool(np.isnan(values[:, column]).any()))
    ]
    padded = terms + [(0, 0)] * (-len(terms) % _TERM_BLOCK)
    set_counts = [len(sets[column].names) if column in sets else 0 for column in range(len(categories))]
    crisp = np.array([column for column, count in enumerate(set_counts) if not count], np.int32)
    slots, choices = slots_of(training, crisp, recipe.terms if recipe.sets == "intervals" else 0)
    meanings = Meanings(
        term_column=np.array([column for column, _ in padded], np.int32),
        term_mask=np.array([mask for _, mask in padded], np.int64),
        set_start=np.array([0, *accumulate(set_counts)], np.int32),
        corners=np.array([four for each in sets.values() for four in each.corners], np.float64).reshape(-1, 4),
        slot_column=crisp[slots.group],
        extremes=slots.extremes,
        categories=categories,
        most_numbers=max(4 * recipe.terms, 1 + max(categories.tolist())),
    )
    selectors = Selectors(
        term_fits=_term_fits(meanings, len(terms), values),
        term_column=meanings.term_column,
        term_mask=meanings.term_mask,
        slots=slots.by_row,
        slots_by_group=slots.by_group,
        slot_group=slots.group,
        group_start=slots.group_start,
        group_ordered=categories[crisp] < 0,
        choices=max(2, len(terms) + choices),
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
