"""A training set in the form that the covering kernels take. Each piece is shared by all the recipes that can."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, Ints, read_only
from rulewright.data.dataset import Dataset
from rulewright.learning.covering.binning import Binning, make_bins
from rulewright.learning.covering.conditions import MISSING_BIT, SelectorTable, pack
from rulewright.learning.covering.edges import SortedValues
from rulewright.learning.covering.fuzzy_sets import ColumnSets, category_counts, fuzzy_sets, sets_key
from rulewright.learning.covering.options import CoveringOptions
from rulewright.learning.covering.votes import Labels
from rulewright.learning.covering.workspace import BLOCK_ROWS, FULL_MEMBERSHIP, RULE, Bins, Bits, Classes, Table, Terms
from rulewright.learning.training import Training
from rulewright.model.inference import rule_fits

# The count of terms is rounded up to this, so that the loop over them is whole vectors.
_TERM_BLOCK = 16
# A row's memberships take up whole vectors of this many bytes, none of which straddles two cache lines.
_VECTOR = 32
_CELLS_AT_ONCE = 1 << 20
# Rows are alike, for the choice of seeds, if they fall in the same one of this many intervals.
_SEED_INTERVALS = 5


class Prepared(NamedTuple):
    table: Table
    selectors: SelectorTable
    columns: Floats  # (columns, rows): the values.
    labels: Labels
    every_row: Bits
    term_rows: Bits  # (terms, words): the rows in each term's alpha cut.
    term_support: Bits  # (terms + 1, words): the rows with any membership in each term; then every row.


def row_bits(members: NDArray[np.bool_]) -> Bits:
    """(sets, rows) as (sets, words)."""
    padded = np.zeros((len(members), -(-members.shape[1] // 64) * 64), np.bool_)
    padded[:, : members.shape[1]] = members
    return np.packbits(padded, axis=1, bitorder="little").view("<i8")


def _labels(dataset: Dataset) -> tuple[Labels, Classes]:
    weights = dataset.weights.copy()  # Kernels are compiled for weights that can be written.
    totals = np.bincount(dataset.target, weights, dataset.schema.n_outputs)
    class_rows = row_bits(dataset.target == np.arange(len(totals), dtype=np.int32)[:, None])
    unweighted = len(weights) * FULL_MEMBERSHIP < 2**31 and not np.count_nonzero(weights != 1)
    return Labels(dataset.target, weights, totals / totals.sum()), Classes(class_rows, weights, unweighted)


def _term_masks(sets: ColumnSets, selectors: str, has_missing: bool) -> list[int]:
    count, every = len(sets.names), (1 << len(sets.names)) - 1
    if selectors == "single" or not sets.automatic:
        masks = [1 << index for index in range(count)]
    elif selectors == "exclusion":
        masks = [every ^ (1 << index) for index in range(count)]
    else:
        masks = [mask for index in range(1, count) for mask in ((1 << index) - 1, every >> index << index)]
    if has_missing:
        masks += [1 << MISSING_BIT, every] if sets.automatic else [1 << MISSING_BIT]
    return masks


def _term_memberships(selectors: SelectorTable, count: int, values: Floats) -> NDArray[np.uint8]:
    """From the inference kernel, so that a term means in the search what it means in the model."""
    padded = len(values) + -len(values) % BLOCK_ROWS
    memberships = np.zeros((len(selectors.terms.column) + 1, padded), np.uint8)
    memberships[-1] = FULL_MEMBERSHIP
    if count:
        rules = np.zeros(count, RULE)
        rules["length"], rules["selectors"][:, 0] = 1, np.arange(count)
        conditions, step = pack(selectors, rules), max(128, _CELLS_AT_ONCE // count)
        for first in range(0, len(values), step):
            block = rule_fits(conditions, read_only(values[first : first + step]))
            memberships[:count, first : first + block.shape[1]] = np.maximum(
                (block * FULL_MEMBERSHIP + 0.5).astype(np.uint8), block > 0
            )
    return memberships


def _by_row(by_term: NDArray[np.uint8]) -> NDArray[np.uint8]:
    terms, rows = by_term.shape
    width = terms + -terms % _VECTOR
    memory = np.zeros(rows * width + _VECTOR, np.uint8)
    by_row = memory[-memory.ctypes.data % _VECTOR if terms else 0 :][: rows * width].reshape(rows, width)
    by_row[:, :terms] = by_term.T
    return by_row


def _columns_of(training: Training) -> Floats:
    return training.shared("columns", lambda: read_only(training.dataset.values.T))


def _bins_of(training: Training, columns: Ints, intervals: int) -> tuple[Binning, SortedValues, int]:
    dataset, categories = training.dataset, category_counts(training)[columns]
    return training.shared(
        ("bins", columns.tobytes(), intervals),
        lambda: make_bins(_columns_of(training).T, columns, categories, dataset.target, intervals),
    )


def _encode(recipe: CoveringOptions, training: Training, classes: Classes) -> tuple[Table, SelectorTable]:
    """The selectors that a recipe may use, and the rows as they see them. The alpha cut is left to the caller."""
    values, sets, categories = training.dataset.values, fuzzy_sets(recipe, training), category_counts(training)
    terms = [
        (column, mask)
        for column, each in sets.items()
        for mask in _term_masks(each, recipe.selectors, bool(np.isnan(values[:, column]).any()))
    ]
    padded = terms + [(0, 0)] * (-len(terms) % _TERM_BLOCK)
    set_counts = [len(sets[column].names) if column in sets else 0 for column in range(len(categories))]
    crisp = np.array([column for column, count in enumerate(set_counts) if not count], np.int32)
    bins, ordered, choices = _bins_of(training, crisp, recipe.terms if recipe.sets == "intervals" else 0)
    selectors = SelectorTable(
        terms=Terms(
            np.array([column for column, _ in padded], np.int32), np.array([mask for _, mask in padded], np.int64)
        ),
        set_start=np.array([0, *accumulate(set_counts)], np.int32),
        corners=np.array([four for each in sets.values() for four in each.corners], np.float64).reshape(-1, 4),
        bin_column=crisp[bins.group],
        bin_group=bins.group,
        ordered=ordered,
        extremes=bins.extremes,
        categories=categories,
        most_numbers=max(4 * recipe.terms, 1 + max(categories.tolist())),
    )
    by_term = _term_memberships(selectors, len(terms), values)
    table = Table(
        memberships=_by_row(by_term[:-1, : len(values)]),
        by_term=by_term,
        bins=Bins(bins.by_group, bins.by_row, bins.group, bins.group_start, group_ordered=categories[crisp] < 0),
        classes=classes,
        terms=len(padded),
        alpha=0,
        choices=max(2, len(terms) + choices),
    )
    return table, selectors


def prepare(recipe: CoveringOptions, training: Training) -> Prepared:
    key = (sets_key(recipe), recipe.selectors if recipe.has_terms else "")

    def with_alpha() -> Prepared:
        labels, classes = training.shared("labels", lambda: _labels(training.dataset))
        table, selectors = training.shared(("selectors", key), lambda: _encode(recipe, training, classes))
        memberships, alpha = table.by_term[:-1, : len(training.dataset)], int(recipe.alpha * FULL_MEMBERSHIP + 0.5)
        every_row = np.ones((1, len(training.dataset)), np.bool_)
        rows = row_bits(np.concatenate([memberships >= alpha, memberships > 0, every_row]))
        term_rows, term_support = rows[: table.terms], rows[table.terms :]
        return Prepared(
            table._replace(alpha=alpha), selectors, _columns_of(training), labels, rows[-1], term_rows, term_support
        )

    return training.shared(("covering", key, recipe.alpha), with_alpha)


def _typical_first(training: Training) -> Ints:
    """A row is typical if, column by column, the other rows with values like its own are of its class."""
    dataset = training.dataset
    bins, *_ = _bins_of(training, np.arange(dataset.values.shape[1], dtype=np.int32), _SEED_INTERVALS)
    typicality = np.zeros(len(dataset))
    for cells, first in zip(bins.by_row.T, bins.group_start.tolist(), strict=False):
        bin = cells.astype(np.intp) - first
        with_class = bin * dataset.schema.n_outputs + dataset.target
        alike = np.bincount(with_class, dataset.weights)[with_class] - dataset.weights
        typicality += alike / np.bincount(bin, dataset.weights)[bin]
    return np.argsort(-typicality, kind="stable").astype(np.int32)


def seed_order(kind: str, training: Training) -> Ints:
    """The order in which rows serve as seeds."""

    def prepare() -> Ints:
        if kind == "typical":
            return _typical_first(training)
        return np.random.default_rng(training.seed).permutation(len(training.dataset)).astype(np.int32)

    return training.shared(("seeds", kind), prepare) if kind != "none" else np.empty(0, np.int32)
