"""A training set in the form that the covering kernels take, prepared once for all the recipes that can share it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.learning.covering.packing import Meanings
from rulewright.learning.covering.recipe import CoveringRecipe
from rulewright.learning.covering.state import FULL_FIT, Bits, Table
from rulewright.learning.covering.vocabulary import sets_key, vocabulary
from rulewright.learning.covering.votes import Labels
from rulewright.learning.training import Training
from rulewright.tables.dataset import Dataset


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


def _labels(dataset: Dataset) -> tuple[Labels, Bits]:
    """With each class's rows. Heuristics take weights for counts, so weights that average under 1 are scaled up."""
    weights, outputs = dataset.weights / min(1.0, float(dataset.weights.mean())), dataset.schema.n_outputs
    totals = np.bincount(dataset.target, weights, outputs)
    return Labels(dataset.target, weights, totals / totals.sum()), row_bits(
        dataset.target == np.arange(outputs)[:, None]
    )


def prepare(recipe: CoveringRecipe, training: Training) -> Prepared:
    key = (sets_key(recipe), recipe.selectors if recipe.has_terms else "")

    def with_alpha() -> Prepared:
        selectors, meanings = training.shared(("vocabulary", key), lambda: vocabulary(recipe, training))
        labels, class_rows = training.shared("labels", lambda: _labels(training.dataset))
        fits, alpha, every_row = (
            selectors.term_fits.T,
            int(recipe.alpha * FULL_FIT + 0.5),
            np.bitwise_or.reduce(class_rows),
        )
        support = training.shared(("support", key), lambda: np.vstack([row_bits(fits > 0), every_row]))
        table = Table(selectors, len(fits), class_rows, labels.weights, bool((labels.weights == 1).all()), alpha)
        return Prepared(table, meanings, training.dataset.values, labels, every_row, row_bits(fits >= alpha), support)

    return training.shared(("covering", key, recipe.alpha), with_alpha)
