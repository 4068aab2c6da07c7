"""The order in which rows serve as seeds."""

import numpy as np

from rulewright.compiled import Ints
from rulewright.learning.covering.vocabulary import slots_of
from rulewright.learning.training import Training

_INTERVALS = 5


def _typical_first(training: Training) -> Ints:
    """A row is typical if, column by column, the other rows with values like its own are of its class."""
    dataset = training.dataset
    slots, _ = slots_of(training, np.arange(dataset.values.shape[1], dtype=np.int32), _INTERVALS)
    typicality = np.zeros(len(dataset))
    for cells, first in zip(slots.by_group, slots.group_start.tolist(), strict=False):
        slot = cells.astype(np.intp) - first
        with_class = slot * dataset.schema.n_outputs + dataset.target
        alike = np.bincount(with_class, dataset.weights)[with_class] - dataset.weights
        typicality += alike / np.bincount(slot, dataset.weights)[slot]
    return np.argsort(-typicality, kind="stable").astype(np.int32)


def seed_order(kind: str, training: Training) -> Ints:
    def prepare() -> Ints:
        if kind == "typical":
            return _typical_first(training)
        return np.random.default_rng(training.seed).permutation(len(training.dataset)).astype(np.int32)

    return training.shared(("seeds", kind), prepare) if kind != "none" else np.empty(0, np.int32)
