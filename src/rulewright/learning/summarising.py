"""Taking a model's summary from its training rows."""

import numpy as np

from rulewright.compiled import Floats
from rulewright.model.explaining.reasons import squared_shares, watched_score
from rulewright.model.explaining.shares import is_sum_of_products, mean_fits
from rulewright.model.rule_base import RuleBase
from rulewright.model.summaries.profiles import profiled, rounded_share
from rulewright.model.summaries.records import TrainingSummary


def summary_of(model: RuleBase, values: Floats, means: list[float] | None = None) -> TrainingSummary:
    """`values` is what `model.read` gives for the training rows, or a large sample. `means` are their `mean_fits`."""
    typical = tuple(map(rounded_share, mean_fits(model, values).tolist() if means is None else means))
    sizes = squared_shares(model, values, np.array(typical)).tolist() if is_sum_of_products(model) else []
    column, score = watched_score(model, values)
    return TrainingSummary(
        int(float(f"{len(values):.1g}")),
        typical,
        tuple(map(rounded_share, sizes)),
        profiled(column, score, column.categories),
    )
