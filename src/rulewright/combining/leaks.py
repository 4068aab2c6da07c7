"""Columns that are the truth again, or so near to it that they cannot have been made without it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.errors import InputError

# On fewer rows, a good model may equal the truth by luck.
_LEAST_ROWS = {"number": 5, "class": 20}
_SAMPLE = 2000
# A model is suspect if its error is under these shares of the target's own spread, and of most other models' errors.
_OF_THE_SPREAD, _OF_THE_OTHERS = 0.02, 0.05


def leak_warnings(names: Sequence[str], predictions: Floats, target: NDArray[Any]) -> list[str]:
    """A copy is refused, and a near copy gets a warning."""
    if predictions.shape[1] > 1:
        cells, truth, kind = predictions[np.arange(len(target)), target], np.ones(len(target)), "class"
        spread = 1 - np.bincount(target).max() / len(target)
    else:
        cells, truth, kind = predictions[:, 0], target, "number"
        spread = np.abs(target - np.median(target)).mean()
    # A copy that went through single precision is still a copy.
    tolerance = np.minimum(1e-7 * np.abs(truth), 1e-5 * np.ptp(truth))
    for name, column in zip(names, cells.T, strict=True):
        if (np.abs(column[:100] - truth[:100]) > tolerance[:100]).any():  # Spares a pass over an honest column.
            continue
        present = ~np.isnan(column)
        equal = (np.abs(column - truth) <= tolerance)[present].all()
        if equal and present.sum() >= _LEAST_ROWS[kind] and np.ptp(target[present]) > 0:
            raise InputError(
                f"{name!r} equals the target on every row, so it is a copy of the truth or a model predicting "
                "its own training rows. Leave it out, or give predictions for rows that the model has not seen."
            )
    rows = slice(None, None, 1 + len(truth) // _SAMPLE)
    misses = np.abs(cells[rows] - truth[rows, None])
    counts = np.count_nonzero(~np.isnan(misses), axis=0)
    errors = np.nansum(misses, axis=0) / np.maximum(counts, 1)
    bar = min(_OF_THE_SPREAD * spread, _OF_THE_OTHERS * np.sort(errors)[len(errors) // 2])
    return [
        f"{names[at]!r} is almost exactly the target, and far nearer to it than the other models are. If it is a copy "
        "of the truth, or a model predicting its own training rows, leave it out: it will not do so on new rows."
        for at in np.flatnonzero((errors < bar) & (counts >= _LEAST_ROWS[kind])).tolist()
    ]
