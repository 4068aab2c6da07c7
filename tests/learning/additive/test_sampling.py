"""Large tables whose few telling rows a sample could lose, and far-off values that could swamp the rest."""

import numpy as np
import pytest

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor
from rulewright.learning.additive.sampling import _class_chances


@pytest.mark.parametrize("learner", ["default", "additive"])
@pytest.mark.parametrize("negatives", [3_000, 300_000])
def test_thirty_positives_are_found_among_any_number_of_negatives(learner, negatives):
    rng = np.random.default_rng(0)
    X = rng.random((negatives + 30, 3))
    y = np.arange(len(X)) < 30
    X[y, 0] = 1.02 + 0.05 * rng.random(30)
    fitted = FuzzyRuleClassifier(learner).fit(X, y)
    assert (fitted.predict(X) == y).all() and fitted.predict_proba(X)[:, 1].sum() == pytest.approx(30, abs=3)


def test_each_class_gets_an_equal_share_of_a_sample_if_it_has_the_rows():
    np.testing.assert_allclose(_class_chances(np.array([10_000, 30, 1000]), 830), [0.04, 1, 0.4])


@pytest.mark.parametrize(("learner", "seed"), [("default", 0), ("default", 1), ("additive", 2), ("additive", 3)])
def test_forty_rows_that_hold_most_of_the_variance_are_found(learner, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((1_000_000, 2))
    y = 3 * X[:, 0] + rng.normal(0, 0.5, len(X)) + 475 * (X[:, 1] > np.partition(X[:, 1], -41)[-41])
    least = 0.9 if learner == "default" else 0.8  # Only a deep search places the edge on all rows. Unfound, it is 0.08.
    assert FuzzyRuleRegressor(learner, random_state=seed, max_conditions=6).fit(X, y).score(X, y) > least


@pytest.mark.parametrize("share", [0.08, 0.6])
def test_a_far_off_code_in_a_column_leaves_its_other_values_readable(share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y, clean = X[:, 0] + X[:, 1] > 0, rng.random(2000) > share
    X[~clean, 0] = 99999999
    assert FuzzyRuleClassifier().fit(X, y).score(X[clean], y[clean]) > 0.93


def test_one_wild_target_does_not_cost_the_other_rows_their_model(caplog):
    rng = np.random.default_rng(0)
    X = rng.random((200_000, 3))
    y = 10 * X[:, 0] + rng.normal(size=len(X))
    y[0] = 999999
    assert FuzzyRuleRegressor().fit(X, y).score(X[1:], y[1:]) > 0.88
    assert "999999" in caplog.text
