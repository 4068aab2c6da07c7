"""The rows as a user's guidance would have a learner see them: with derived columns, or with nothing missing."""

from dataclasses import replace

import numpy as np

from rulewright.compiled import read_only
from rulewright.data.dataset import Dataset
from rulewright.learning.monotone import directions_of
from rulewright.learning.training import Training


def with_users_columns(training: Training) -> Training:
    """With the user's derived columns, which take on the monotone directions of their sources."""
    guidance = training.guidance
    if not guidance.derived:
        return training
    dataset = training.dataset.with_derived(guidance.derived)
    return Training(dataset, training.seed, replace(guidance, monotone=directions_of(dataset, guidance.monotone)))


def without_missing(dataset: Dataset, seed: int) -> Dataset:
    """Each missing value is replaced by one from a random row, so that no rule can learn where values are missing.

    A median would not do, since a rule could pick out the rows that have it.
    """
    values, random = dataset.values.copy(), np.random.default_rng(seed)
    for cells in values.T:
        missing = np.isnan(cells)
        if missing.any() and not missing.all():
            cells[missing] = random.choice(cells[~missing], np.count_nonzero(missing))
    return replace(dataset, values=read_only(values))
