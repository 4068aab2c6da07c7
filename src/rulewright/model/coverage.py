"""How much of a table each rule covers, and how often it is right there."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.model.inference import rule_fits
from rulewright.model.packed import PackedRules

_CHUNK = 16384


def coverage_and_precision(
    rules: PackedRules, values: Floats, truth: NDArray[Any] | None, weights: Floats
) -> list[tuple[float, float | None]]:
    """Each rule's mean fit, and the share of that fit in the class that it favours. A gap in `truth` is NaN."""
    favoured = rules.weights.argmax(axis=1)[:, None]
    fitting, labelled, right = np.zeros((3, len(favoured)))
    for first in range(0, len(values), _CHUNK):
        rows = slice(first, first + _CHUNK)
        fits = rule_fits(rules.conditions, values[rows]) * weights[rows]
        fitting += fits.sum(axis=1)
        if truth is not None:
            labelled += np.einsum("rn,n->r", fits, truth[rows] == truth[rows])
            right += np.einsum("rn,rn->r", fits, truth[rows] == favoured)
    total = float(weights.sum())
    sums = zip(fitting.tolist(), labelled.tolist(), right.tolist(), strict=True)
    return [(round(fit / total, 6), round(hits / known, 6) if known else None) for fit, known, hits in sums]
