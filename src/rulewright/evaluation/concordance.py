"""Harrell's concordance: how often, of two rows, the one whose event came first was given the higher risk."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, kernel


def concordance(events: NDArray[Any], times: Floats, risks: Floats, weights: Floats) -> float:
    """A row that is censored at the time of an event outlasted it. Tied risks count half, and no pairs give 0.5."""
    order = np.lexsort((events, -times))
    ranks = np.unique(risks, return_inverse=True)[1].astype(np.int64)[order]
    tree = np.zeros(ranks.max() + 2)
    right, pairs = _count_pairs(events[order].astype(bool), times[order].astype(float), ranks, weights[order], tree)
    return right / pairs if pairs else 0.5


@kernel
def _count_pairs(
    events: NDArray[np.bool_], times: Floats, ranks: NDArray[np.int64], weights: Floats, tree: Floats
) -> tuple[float, float]:
    """Rows come latest first. `tree` is Fenwick's, of the weight at each rank of the rows that lasted longer."""
    right = pairs = later = 0.0
    added = 0
    for row in range(len(times)):
        if not events[row]:
            continue
        while times[added] > times[row] or not events[added]:
            node = ranks[added] + 1
            while node < len(tree):
                tree[node] += weights[added]
                node += node & -node
            later += weights[added]
            added += 1
        for tied in range(2):
            node = ranks[row] + tied
            while node > 0:
                right += weights[row] * tree[node] / 2
                node -= node & -node
        pairs += weights[row] * later
    return right, pairs
