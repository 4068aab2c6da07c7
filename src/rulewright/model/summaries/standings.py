"""What a combiner remembers of its training rows, to tell when its models have changed.

Forecasts rise and fall together with the seasons, so each model is watched by where it stands among the others.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from rulewright.compiled import Floats
from rulewright.model.combiner_inference import medians, spreads
from rulewright.model.explaining.reasons import score_of
from rulewright.model.schema import Column
from rulewright.model.summaries.profiles import profiled
from rulewright.model.summaries.records import CombinerSummary

if TYPE_CHECKING:
    from rulewright.model.combiner import CombinerModel


def standings(predictions: Floats, wild: Any = False) -> Floats:
    """(members, rows), from -1 to 1: 0 at the row's median, and ±0.5 at the models' median distance from it.

    For classes it is taken on the one that the median favours. Members that are `wild` do not move the others.
    """
    sound = np.where(wild, np.nan, predictions)
    median = medians(sound)
    rows, favoured = np.arange(len(median)), np.nan_to_num(median).argmax(axis=1)
    predictions, median = predictions[rows, favoured], median[rows, favoured]
    departures = predictions.T - median
    scales = np.abs(departures) + spreads(sound[rows, favoured], median)
    # Rounded, since the models that set the distance stand at just ±0.5, where a cut may lie.
    return np.asarray(departures / np.where(scales > 0, scales, 1)).round(6)


def summary_of(model: "CombinerModel", predictions: Floats, answers: Floats) -> CombinerSummary:
    """From what `read` and `trace` give for the training rows, or for a large sample of them."""
    column, score = score_of(model.schema, answers)
    members = (
        profiled(Column(name), cells, ()) for name, cells in zip(model.positions, standings(predictions), strict=True)
    )
    return CombinerSummary(
        int(float(f"{len(answers):.1g}")), profiled(column, score, column.categories), tuple(members)
    )
