import numpy as np
import pytest

from rulewright.combining.assessment import assess
from rulewright.combining.table import prediction_table
from rulewright.data.dataset import make_dataset
from rulewright.evaluation.metrics import METRICS
from rulewright.evaluation.verdict import standard_error


def test_standard_errors_count_clusters_not_rows():
    values = np.random.default_rng(0).normal(size=12)
    expected = values.std(ddof=1) / np.sqrt(12)
    assert standard_error(values, np.arange(12)) == pytest.approx(expected)
    assert standard_error(np.repeat(values, 50), np.repeat(np.arange(12) * 2, 50)) == pytest.approx(expected)


def test_everything_is_chosen_on_the_past():
    # The first model is far the best until the last date, which alone makes the second the best overall.
    time, truth = np.repeat(np.arange(10), 4), np.random.default_rng(0).normal(size=40)
    X = truth[:, None] + np.column_stack([np.where(time == 9, 10, 0.1), np.ones(40)])
    result = assess(prediction_table(make_dataset(X, truth, "regression", time=time)), "auto", 0)
    losses = {name: METRICS["rmse"].loss(each.outcomes) for name, each in result.items()}
    assert (len(result["these rules"].clusters), len(result["these rules"].trials)) == (20, 5)
    assert losses["best single model"] == pytest.approx((4 * 0.1**2 + 10**2) / 5)
    assert losses["mean of all models"] == pytest.approx((4 * 0.55**2 + 5.5**2) / 5)
    assert losses["these rules"] > 10


def test_two_groups_are_enough():
    random = np.random.default_rng(0)
    truth = random.normal(size=80)
    X = truth[:, None] + 0.1 * random.normal(size=(80, 3))
    table = prediction_table(make_dataset(X, truth, "regression", groups=np.arange(80) % 2))
    result = assess(table, "auto", 0)["these rules"]
    assert len(result.trials) == 2
    assert METRICS["rmse"].loss(result.outcomes) < 0.005
