"""Optimal Brain Surgeon: drop a weight from the minimum of a quadratic loss, and let the others take up its part.

Weights are (outputs, places), and the covariance, which is the hessian's inverse, is (outputs, places, places).
A place is dropped from all outputs at once.
"""

import numpy as np

from rulewright.compiled import Floats


def drop_weight(weights: Floats, covariance: Floats, place: int) -> None:
    """Both arrays are changed in place."""
    column = covariance[:, :, place].copy()
    weights -= column * (weights[:, place] / column[:, place])[:, None]
    covariance -= column[:, :, None] * column[:, None, :] / column[:, place, None, None]
    weights[:, place] = covariance[:, place, :] = covariance[:, :, place] = 0


def saliences(weights: Floats, covariance: Floats) -> Floats:
    """What the loss would rise by without each weight. It is 0 for one that has gone."""
    variances = np.abs(covariance.diagonal(axis1=1, axis2=2))  # Rounding can take a small one below 0.
    return np.asarray((weights**2 / np.maximum(variances, 1e-300)).sum(axis=0) / 2)
