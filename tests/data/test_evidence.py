from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.class_weight import compute_sample_weight

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor
from rulewright.data.dataset import make_dataset
from rulewright.data.evidence import as_evidence


def noise(rows=2000, positives=0.5, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, 8)), (rng.random(rows) < positives).astype(int), rng


def signal(rows=1500):
    X, _, rng = noise(rows)
    return X, (X[:, 0] + X[:, 1] + rng.logistic(size=rows) > 3).astype(int)


def fuzzy_sets(model):
    return {frozenset((each.column, each.set) for each in rule.conditions) for rule in model.rules}


def originals(X, y):
    return make_dataset(X, y, "classification").originals()


def test_weights_add_up_to_the_effective_sample_size():
    X, _, _ = noise(4)
    evidence = as_evidence(make_dataset(X, X[:, 0], "regression", sample_weight=[10, 10, 20, 40]))
    np.testing.assert_allclose(evidence.weights, np.array([1, 1, 2, 4]) * 8 / 22, rtol=1e-6)


@pytest.mark.parametrize("learner", ["default", "furia", "ripper"])
def test_equal_weights_and_equal_copies_change_nothing(learner):
    X, y = signal(400)
    plain = FuzzyRuleClassifier(learner).fit(X, y).model_
    assert plain.n_rules
    for weight in (1000, 0.001):
        assert FuzzyRuleClassifier(learner).fit(X, y, np.full(len(y), weight)).model_ == plain
    assert FuzzyRuleClassifier(learner).fit(np.tile(X, (3, 1)), np.tile(y, 3)).model_ == plain


@pytest.mark.parametrize("spread", [0.5, 1.0, 2.0])
def test_survey_weights_find_as_little_in_noise_as_no_weights(spread):
    extra = []
    for seed, learner in product(range(4), ("default", "ripper")):
        X, y, rng = noise(seed=seed)
        weights = np.ceil(500 * rng.lognormal(0, spread, len(y)))
        plain, weighted = (FuzzyRuleClassifier(learner).fit(X, y, each).model_.n_conditions for each in (None, weights))
        extra.append(weighted - plain)
    assert np.mean(extra) < 2
    amounts = rng.normal(size=len(y))
    constant = FuzzyRuleRegressor(max_conditions=0).fit(X, amounts, weights)
    assert constant.predict(X[:1]) == pytest.approx(np.average(amounts, weights=weights), abs=0.003)


def survey(seed, spread, effect, rows=2000):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 40))
    return X, effect * X[:, 0] + rng.logistic(size=rows), rng.lognormal(0, spread, rows)


@pytest.mark.parametrize("spread", [2, 3])
def test_very_uneven_weights_find_nothing_in_wide_noise(spread):
    tables = (survey(seed, spread, effect=0) for seed in range(10))
    assert sum(FuzzyRuleClassifier().fit(X, y > 0, weights).model_.n_rules > 0 for X, y, weights in tables) <= 1


def test_light_rows_show_an_effect_that_is_too_weak_for_the_heavy_ones():
    for X, y, weights in (survey(seed, 2, effect=0.5) for seed in range(4)):
        assert "x0" in FuzzyRuleClassifier().fit(X, y > 0, weights).model_.used_columns
        assert "x0" in FuzzyRuleRegressor().fit(X, y, weights).model_.used_columns


def test_balancing_finds_no_more_in_noise_however_it_is_asked_for():
    X, y, _ = noise(positives=0.03)
    oversampled = np.repeat(np.arange(len(y)), np.where(y, round((1 - y.mean()) / y.mean()), 1))
    plain = FuzzyRuleClassifier().fit(X, y).model_
    for fitted in (
        FuzzyRuleClassifier(class_weight="balanced").fit(X, y),
        FuzzyRuleClassifier().fit(X, y, compute_sample_weight("balanced", y)),
        FuzzyRuleClassifier().fit(X[oversampled], y[oversampled]),
    ):
        assert fuzzy_sets(fitted.model_) == fuzzy_sets(plain)
        assert np.median(fitted.predict_proba(X)[:, 1]) == pytest.approx(0.5, abs=0.1)


def test_a_class_weight_multiplies_the_odds_and_keeps_the_rules():
    X, y = signal()
    plain, weighted = (FuzzyRuleClassifier(class_weight=each).fit(X, y).predict_proba(X) for each in (None, {1: 5}))
    factors = (weighted[:, 1] / weighted[:, 0]) / (plain[:, 1] / plain[:, 0])
    assert np.ptp(plain[:, 1]) > 0.5 and np.ptp(factors) < 1e-6
    assert factors[0] == pytest.approx(5, rel=0.1)


def test_weights_choose_between_rows_that_disagree():
    X, _, _ = noise()
    first = np.arange(len(X)) < 1000
    y = np.where(first, X[:, 0] > 0, X[:, 1] > 0)
    for rows in (first, ~first):
        assert FuzzyRuleClassifier().fit(X, y, np.where(rows, 100, 1)).score(X[rows], y[rows]) > 0.95


@pytest.mark.parametrize("learner", ["default", "ripper"])
def test_a_frequency_table_is_the_rows_that_it_counts(learner):
    X, y, counts = np.array([[0], [0], [1], [1]]), np.array([0, 1, 0, 1]), [400, 100, 50, 300]
    tallied = FuzzyRuleClassifier(learner).fit(X, y, counts)
    assert tallied.model_ == FuzzyRuleClassifier(learner).fit(X.repeat(counts, 0), y.repeat(counts)).model_
    np.testing.assert_allclose(tallied.predict_proba([[0], [1]])[:, 1], [0.2, 6 / 7], atol=0.03)


def test_whole_survey_weights_on_few_distinct_rows_are_no_counts():
    _, y, rng = noise()
    X, weights = rng.integers(2, size=(len(y), 4)), rng.integers(100, 5000, len(y))
    assert FuzzyRuleClassifier().fit(X, y, weights).model_.n_conditions == 0


@pytest.mark.parametrize("times", [2, 3, 20])
def test_copies_are_traced_to_their_first_row(times):
    X, y, rng = noise(200)
    for table in (X, X[:, :2], rng.integers(5, size=(200, 10)), np.where(X > 1, np.nan, X)):
        np.testing.assert_array_equal(originals(np.tile(table, (times, 1)), np.tile(y, times)), [*range(200)] * times)


@pytest.mark.parametrize("seed", range(5))
def test_rows_that_repeat_by_chance_are_no_copies(seed):
    X, y, rng = noise(seed=seed)
    for columns in (1, 3, 8, 12, 16):
        bits = rng.random((len(y), columns)) < rng.uniform(0.1, 0.9, columns)
        assert originals(bits, y) is None and originals(bits, bits[:, 0]) is None
    kinds = rng.integers(150, size=len(y))
    assert originals(X[kinds], y) is None  # Products, each with its measurements and many sales.
    assert originals(pd.get_dummies(pd.DataFrame(rng.integers(6, size=(len(y), 4)).astype(str))), y) is None
    idle = np.arange(len(y)) < 600
    assert originals(np.where(idle[:, None], 0, X), y * ~idle) is None
    truth_table = np.tile([*product([0, 1], repeat=5)], (10, 1))
    assert originals(truth_table, truth_table.sum(axis=1) > 2) is None
