from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from rulewright import FuzzyCombinerClassifier, FuzzyCombinerRegressor, InputError

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, rows=None):
    table = pd.read_csv(EXAMPLES / f"{name}_predictions.csv").iloc[:: rows or 1]
    return table.drop(columns="target"), table["target"]


# The checks' targets are often a column of their inputs.
@parametrize_with_checks(
    [FuzzyCombinerRegressor(check_leaks=False)],
    expected_failed_checks=lambda _: {
        "check_dtype_object": "A cell that is no number is an InputError, not a TypeError.",
        "check_sample_weight_equivalence_on_dense_data": "A weight makes a row matter more, but is no more evidence.",
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", ["auto", "profess", "gradient"])
def test_each_method_beats_the_mean_and_explains_itself(method):
    X, y = example("concrete")
    estimator = FuzzyCombinerRegressor(method).fit(X[::2], y[::2])
    X, y = X[1::2], y[1::2]
    predictions = estimator.predict(X[list(reversed(estimator.model_.used_columns))])
    assert np.mean((predictions - y) ** 2) < 0.95 * np.mean((X.mean(axis=1) - y) ** 2)
    lines = estimator.model_.explain(X)
    weighted = sum(lines[f"weight: {name}"] * X[name] for name in estimator.model_.used_columns)
    np.testing.assert_allclose((weighted + lines["offset"]).clip(0 if method == "auto" else None), predictions)
    assert estimator.predict(X[3:4]) == pytest.approx(predictions[3])


@pytest.mark.parametrize("method", ["auto", "profess", "gradient"])
def test_classes(method):
    X, y = example("vehicle", 3)
    estimator = FuzzyCombinerClassifier(method).fit(X, y)
    chances = estimator.predict_proba(X)
    assert estimator.classes_.tolist() == ["bus", "opel", "saab", "van"]
    assert (estimator.predict(X) == estimator.classes_[chances.argmax(axis=1)]).all()
    assert estimator.score(X, y) > 0.78
    totals = estimator.model_.explain(X)["total"].to_numpy().reshape(-1, 4)
    expected = softmax(totals, axis=1) if method == "auto" else totals / totals.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(chances, expected, atol=1e-4)


def test_a_classifier_works_in_cross_validation_on_an_array():
    X, y = example("vehicle", 12)
    assert cross_val_score(FuzzyCombinerClassifier(), X.to_numpy(), y, cv=2, scoring="neg_log_loss").mean() > -0.8


def test_pandas_polars_and_numpy_give_one_model_for_one_seed():
    X, y = example("concrete", 20)
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    first, *others = (
        FuzzyCombinerRegressor(random_state=3).fit(each, y).predict(each)
        for each in (X, pl.from_pandas(X), X.to_numpy())
    )
    for other in others:
        np.testing.assert_array_equal(first, other)


@pytest.mark.parametrize("role", ["time", "groups"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_the_time_or_group_column_is_never_a_model(role, convert):
    X, y = example("concrete", 20)
    X = convert(X.assign(day=y.round(-1)))  # It would be by far the best.
    for given in ("day", X["day"]):
        estimator = FuzzyCombinerRegressor().fit(X, y, **{role: given})
        assert "day" not in estimator.model_.roles
        assert np.isfinite(estimator.predict(X)).all()


def test_mistakes_get_a_message():
    X, y = example("concrete", 20)
    with pytest.raises(InputError, match="Did you mean 'profess'"):
        FuzzyCombinerRegressor("proffes").fit(X, y)
    with pytest.raises(InputError, match="one time for each"):
        FuzzyCombinerRegressor().fit(X, y, time=[1, 2])
    with pytest.raises(InputError, match="'target' equals the target"):
        FuzzyCombinerRegressor().fit(X.assign(target=y), y)


def test_dates_in_text_give_the_time_and_the_gap():
    X, y = example("concrete", 5)
    days = pd.date_range("2024-01-01", periods=len(X))
    X = X.assign(issued=days.strftime("%Y-%m-%d"), target_date=(days + pd.Timedelta(days=3)).strftime("%Y-%m-%d"))
    verdict = FuzzyCombinerRegressor().fit(X, y).verdict_
    assert "'issued' is the time" in verdict and "only after its 'target_date'" in verdict
    assert X["issued"].dtype.kind == "O"


@pytest.mark.parametrize(
    ("metric", "loss"), [("brier", brier_score_loss), ("auc", lambda y, chance: 1 - roc_auc_score(y, chance))]
)
def test_brier_and_auc_beat_the_median_on_new_rows(metric, loss):
    random = np.random.default_rng(0)
    log_odds = random.normal(size=2000) * 2
    y = random.random(2000) < expit(log_odds)
    X = expit(log_odds[:, None] + random.normal(size=(2000, 4)) * [0.3, 3, 3, 3])
    chances = FuzzyCombinerClassifier(metric=metric).fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1]
    assert loss(y[1000:], chances) < 0.9 * loss(y[1000:], np.median(X[1000:], axis=1))
