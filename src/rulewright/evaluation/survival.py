"""What censored times show: whether risks put them in order, and the share of rows that lasts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, kernel


def concordance(events: NDArray[Any], times: Floats, risks: Floats, weights: Floats) -> float:
    """Harrell's: how often, of two rows, the one whose event came first has the higher risk.

    A row that is censored at the time of an event outlasted it. Tied risks count half, and no pairs give 0.5.
    """
    order = np.lexsort((events, -times))
    ranks = np.unique(risks, return_inverse=True)[1].astype(np.int64)[order]
    tree = np.zeros(ranks.max() + 2)
    right, pairs = _count_pairs(events[order].astype(bool), times[order].astype(float), ranks, weights[order], tree)
    return right / pairs if pairs else 0.5


def kaplan_meier(events: NDArray[Any], times: Floats, at: Floats) -> Floats:
    """The share without the event at each time of `at`. NaN once no row is followed any more."""
    distinct, place = np.unique(times, return_inverse=True)
    lasting = np.r_[1, np.cumprod(1 - np.bincount(place, events) / np.bincount(place)[::-1].cumsum()[::-1])]
    return np.where((at <= distinct[-1]) | (lasting[-1] == 0), lasting[distinct.searchsorted(at, "right")], np.nan)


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
