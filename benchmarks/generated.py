"""Generated inputs, which nothing was tuned to."""

import numpy as np
import pandas as pd


def mixed_table(n_rows, n_columns, *, classes=True, seed=0):
    """Numbers, two columns of text and some gaps. The target is a noisy function of seven of the columns."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(n_columns - 2, n_rows))
    region, plan = random.integers(12, size=n_rows), random.integers(3, size=n_rows)
    signal = 2 * np.tanh(x[0]) + x[1] * (x[2] > 0) - abs(x[3]) + x[4] * (plan == 0) + (region % 4 == 0)
    signal += random.normal(0.5, 0.5, n_rows)
    x[1, random.random(n_rows) < 0.05] = np.nan
    return (
        pd.DataFrame(x.T.round(3))
        .add_prefix("x")
        .assign(
            region=pd.Categorical.from_codes(region, [f"region {letter}" for letter in "abcdefghijkl"]),
            plan=pd.Categorical.from_codes(plan, ["basic", "family", "premium"]),
            target=np.where(signal > 0, "yes", "no") if classes else signal.round(3),
        )
    )


def local_experts(n_rows, n_models, seed=0):
    """Predictions by models that are each precise in one part of the truth's range."""
    random = np.random.default_rng(seed)
    truth = random.normal(size=(n_rows, 1))
    spreads = 0.2 + 0.5 * abs(truth - random.normal(size=n_models))
    predictions = truth + random.normal(0, 0.2, (n_rows, 1)) + spreads * random.normal(size=(n_rows, n_models))
    return pd.DataFrame(predictions.round(4)).add_prefix("model").assign(target=truth.round(4))
