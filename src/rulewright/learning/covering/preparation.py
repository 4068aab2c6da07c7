"""A training set in the form that the covering kernels take, prepared once for all the recipes that can share it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.data.dataset import Dataset
from rulewright.learning.covering.packing import Meanings
from rulewright.learning.covering.recipe import CoveringRecipe
from rulewright.learning.covering.state import FULL_FIT, Bits, Table
from rulewright.learning.covering.vocabulary import sets_key, vocabulary
from rulewright.learning.covering.votes import Labels
from rulewright.learning.training import Training


class Prepared(NamedTuple):
    table: Table
    meanings: Meanings
    values: Floats
    labels: Labels
    every_row: Bits
    term_rows: Bits  # (terms, words): the rows in each term's alpha cut.
    term_support: Bits  # (terms + 1, words): the rows that fit each term at all; then every row.


def row_bits(members: NDArray[np.bool_]) -> Bits:
    """(sets, rows) as (sets, words)."""
    padded = np.zeros((len(members), -(-members.shape[1] // 64) * 64), np.bool_)
    padded[:, : members.shape[1]] = members
    return np.packbits(padded, axis=1, bitorder="little").view("<i8")


def _labels(dataset: Dataset) -> tuple[Labels, Bits, bool]:
    """With each class's rows, and whether the kernels may count in integers."""
    # Heuristics take weights for counts of rows, so weights that average under 1 are scaled up.
    weights = dataset.weights / min(1.0, dataset.weights.sum() / len(dataset))
    totals = np.bincount(dataset.target, weights, dataset.schema.n_outputs)
    class_rows = row_bits(dataset.target == np.arange(len(totals), dtype=np.int32)[:, None])
    unweighted = len(weights) * FULL_FIT < 2**31 and not np.count_nonzero(weights != 1)
    return Labels(dataset.target, weights, totals / totals.sum()), class_rows, unweighted


def prepare(recipe: CoveringRecipe, training: Training) -> Prepared:
    key = (sets_key(recipe), recipe.selectors if recipe.has_terms else "")

    def with_alpha() -> Prepared:
        selectors, meanings = training.shared(("vocabulary", key), lambda: vocabulary(recipe, training))
        labels, class_rows, unweighted = training.shared("labels", lambda: _labels(training.dataset))
        fits, alpha = selectors.term_fits.T, int(recipe.alpha * FULL_FIT + 0.5)
        rows = row_bits(np.concatenate([fits >= alpha, fits > 0, np.ones((1, fits.shape[1]), np.bool_)]))
        table = Table(selectors, len(fits), class_rows, labels.weights, unweighted, alpha)
        return Prepared(
            table, meanings, training.dataset.values, labels, rows[-1], rows[: len(fits)], rows[len(fits) :]
        )

    return training.shared(("covering", key, recipe.alpha), with_alpha)
