import numpy as np
import pandas as pd
import pytest

from rulewright.combining.backtest import BEST, FIXED, MEAN, MEDIAN, RULES, Backtest, backtest
from rulewright.combining.table import prediction_table
from rulewright.data.dataset import make_dataset
from rulewright.data.folds import make_folds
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
    result = backtest(prediction_table(make_dataset(X, truth, "regression", time=time)), "auto", 0)
    losses = {name: METRICS["rmse"].loss(result.outcomes(name)) for name in result.answers}
    assert (len(result.table), result.best_models) == (20, {"x0": 5})
    assert losses[BEST] == pytest.approx((4 * 0.1**2 + 10**2) / 5)
    assert losses[MEAN] == losses[MEDIAN] == pytest.approx((4 * 0.55**2 + 5.5**2) / 5)
    assert losses[RULES] > losses[MEDIAN]
    assert result.winner() == MEDIAN


@pytest.mark.parametrize(("fixed_error", "winner"), [(0.5, FIXED), (1.5, MEDIAN)])
def test_a_model_without_conditions_is_judged_as_fixed_weights(fixed_error, winner):
    truth, noise = np.random.default_rng(0).normal(size=(2, 50, 1))
    table = prediction_table(make_dataset(truth + noise * [1, 2], truth[:, 0], "regression"))
    answers = {
        name: truth + size * noise for name, size in {RULES: 0.1, FIXED: fixed_error, MEDIAN: 1, MEAN: 2}.items()
    }
    result = Backtest(table, np.zeros(50, int), np.arange(50), answers, {})
    assert (result.winner(), result.winner(conditions=False)) == (RULES, winner)


def test_two_groups_are_enough():
    random = np.random.default_rng(0)
    truth = random.normal(size=80)
    X = truth[:, None] + 0.1 * random.normal(size=(80, 3))
    table = prediction_table(make_dataset(X, truth, "regression", groups=np.arange(80) % 2))
    result = backtest(table, "auto", 0)
    assert result.best_models.total() == 2
    assert METRICS["rmse"].loss(result.outcomes(RULES)) < 0.005


def weekly(overlap=1, weeks=60):
    """Forecasts that miss the sum of the next `overlap` weeks' shocks."""
    random = np.random.default_rng(1)
    week = np.repeat(np.arange(weeks), 10)
    shocks = np.convolve(random.normal(size=weeks + overlap - 1), np.ones(overlap), "valid")
    level = random.normal(100, 10, len(week))
    frame = pd.DataFrame({name: level + 0.3 * random.normal(size=len(week)) for name in "abc"})
    return frame, level + shocks[week], week


def weeks_left_out(table):
    return {
        int(table.truth.time[test].min() - table.truth.time[train].max() - 1) for train, test in make_folds(table.truth)
    }


@pytest.mark.parametrize("told", ["gap", "known_at", "target date", "horizon"])
def test_truths_that_had_not_arrived_are_kept_out(told):
    X, y, week = weekly()
    X["issued"] = pd.Timestamp("2024-01-06") + pd.to_timedelta(7 * week, unit="D")
    due = X["issued"] + pd.Timedelta(days=21)
    X = X.assign(**{"target date": {"target_end_date": due}, "horizon": {"horizon": 3}}.get(told, {}))
    dataset = make_dataset(X, y, "regression", known_at=due if told == "known_at" else None)
    assert weeks_left_out(prediction_table(dataset, gap=3 if told == "gap" else None)) == {3}


def test_errors_that_overlap_set_the_gap_and_say_so():
    X, y, week = weekly(overlap=6, weeks=120)
    dataset = make_dataset(X, y, "regression", time=week)
    table = prediction_table(dataset)
    assert 5 <= min(weeks_left_out(table)) <= 15
    assert "horizons overlap" in table.notes[0]
    assert weeks_left_out(prediction_table(dataset, gap=0)) == {0}
    X, y, week = weekly()
    assert weeks_left_out(prediction_table(make_dataset(X, y, "regression", time=week))) == {0}


def test_a_shared_error_that_lasts_a_few_weeks_is_not_learned_as_a_bias():
    X, y, week = weekly(overlap=8, weeks=40)
    result = backtest(prediction_table(make_dataset(X, y, "regression", time=week), gap=8), "auto", 0)
    assert result.verdict(RULES).score < 1.01 * result.verdict(RULES).baseline


def test_copies_of_a_row_share_a_fold():
    random = np.random.default_rng(0)
    X, y = np.repeat(random.random((100, 4)), 3, axis=0), np.repeat(random.integers(2, size=100), 3)
    for train, test in make_folds(prediction_table(make_dataset(X, y, "classification")).truth):
        assert not set(train // 3) & set(test // 3)
