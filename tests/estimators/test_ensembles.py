from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from rulewright import FuzzyEnsembleClassifier, FuzzyEnsembleRegressor, InputError
from rulewright.combining.pool.pools import mean_layer_size, paper_pool


def noisy_line(n_rows=200):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 2))
    return X, X[:, 0] + random.normal(size=n_rows)


class Witness(RegressorMixin, BaseEstimator):
    """Fails if it is asked about a row whose first cell `may_predict` rules out, given those it was trained on."""

    def __init__(self, may_predict):
        self.may_predict = may_predict

    def fit(self, X, y):
        self.seen_ = X[:, 0]
        return self

    def predict(self, X):
        assert self.may_predict(self.seen_, X[:, 0])
        return X[:, 1]


@parametrize_with_checks(
    [
        FuzzyEnsembleRegressor([Ridge(), ExtraTreeRegressor(max_depth=3)], cv=2),
        FuzzyEnsembleClassifier([RidgeClassifier(), DecisionTreeClassifier(max_depth=3)], cv=2),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_quick_pool_takes_text_and_gaps_in_any_column_order():
    table = pd.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv").sample(frac=1, random_state=0)
    X, y = table.drop(columns="target"), table["target"]
    fitted = FuzzyEnsembleClassifier(cv=2).fit(X[::2], y[::2])
    assert fitted.score(X[1::2], y[1::2]) > 0.95
    odd = X.assign(island="Atlantis", body_mass_g=np.inf)
    np.testing.assert_allclose(fitted.predict_proba(pl.from_pandas(odd.iloc[:, ::-1])), fitted.predict_proba(odd))


def test_the_quick_pool_beats_a_line_on_a_curve():
    X = np.random.default_rng(0).uniform(-2, 2, (400, 2))
    y = 1000 * np.sin(X[:, 0] * X[:, 1])
    assert FuzzyEnsembleRegressor(cv=2).fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.8


@pytest.mark.parametrize("cv", [5, "holdout"])
def test_a_member_that_memorises_gains_no_trust(cv):
    X, y = noisy_line(800)
    fitted = FuzzyEnsembleRegressor([("line", LinearRegression()), ("memory", KNeighborsRegressor(1))], cv=cv).fit(X, y)
    assert fitted.model_.importances(fitted.member_predictions(X))["line"] > 0.7


def test_only_members_in_use_are_kept_and_they_learn_from_all_rows():
    X, y = noisy_line()
    pool = [LinearRegression(), *(ExtraTreeRegressor() for _ in range(11))]
    steps = []
    fitted = FuzzyEnsembleRegressor(pool, progress=lambda *step: steps.append(step)).fit(X, X[:, 0] + y / 100)
    assert list(fitted.estimators_) == list(fitted.model_.used_columns)
    assert len(fitted.estimators_) < len(pool)
    np.testing.assert_allclose(
        fitted.estimators_["LinearRegression"].coef_, LinearRegression().fit(X, X[:, 0] + y / 100).coef_
    )
    assert steps[:60] == [(done, 60) for done in range(1, 61)]


@pytest.mark.parametrize("cv", [3, "holdout"])
@pytest.mark.parametrize(
    ("role", "may_predict"),
    [
        ("time", lambda seen, asked: seen.max() < asked.min()),
        ("groups", lambda seen, asked: not np.isin(asked, seen).any()),
    ],
)
def test_members_never_see_the_future_or_the_same_group(role, may_predict, cv):
    X, y = noisy_line()
    X[:, 0] = np.arange(200) % 40
    ensemble = FuzzyEnsembleRegressor([Witness(may_predict), Ridge()], cv=cv)
    assert ensemble.fit(X, y, **{role: X[:, 0]}).estimators_
    with pytest.raises(AssertionError):
        ensemble.fit(X, y)


def test_a_class_that_no_held_out_row_has_keeps_its_column():
    X, y = noisy_line()
    labels = np.where(np.arange(200) < 5, "early", np.where(y > 0, "up", "down"))
    fitted = FuzzyEnsembleClassifier([GaussianNB(), RidgeClassifier()]).fit(X, labels, time=np.arange(200))
    assert fitted.classes_.tolist() == ["down", "early", "up"]
    assert fitted.predict_proba(X).shape == (200, 3)


def test_threads_and_a_cluster_agree():
    distributed = pytest.importorskip("distributed")
    X, y = noisy_line()
    pool = [Ridge(), ExtraTreeRegressor(max_depth=3), ExtraTreeRegressor(max_depth=4)]
    with distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        settings = [{"n_jobs": 1}, {"n_jobs": 2}, {"scheduler": client}]
        fitted = [FuzzyEnsembleRegressor(pool, **each).fit(X, y) for each in settings]
        first, *others = (each.predict(X) for each in [*fitted, clone(fitted[-1]).fit(X, y), deepcopy(fitted[-1])])
    np.testing.assert_array_equal(others, [first] * 4)


def test_the_papers_pool_has_its_members_and_sizes():
    assert [round(mean_layer_size(*table)) for table in ((1000, 5), (69, 7), (139, 6), (337, 13))] == [29, 5, 9, 13]
    pool = paper_pool(False, 1000, 5, seed=0)
    sizes = np.array([member.model.sizes for name, member in pool.items() if name.startswith("N")])
    assert sizes.shape == (100, 2)
    assert 14 <= sizes.min() < 17 < 40 < sizes.max() <= 43
    assert len({member.random_state for member in pool.values()}) == 200


@pytest.mark.parametrize("ensemble", [FuzzyEnsembleRegressor, FuzzyEnsembleClassifier])
def test_the_papers_pool_learns(ensemble, monkeypatch):
    monkeypatch.setattr("rulewright.combining.pool.pools._PAPER_MEMBERS_PER_KIND", 8)
    X = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    y = X.prod(axis=1) if ensemble is FuzzyEnsembleRegressor else X.prod(axis=1) > 0
    assert ensemble("paper").fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pool": "fast"}, "at least two estimators"),
        ({"pool": [Ridge(), GaussianNB()]}, "'GaussianNB' is no scikit-learn estimator for regression"),
        ({"pool": [("a", Ridge()), ("a", Ridge())]}, "name of its own"),
        ({"pool": "paper"}, "at most 10,000 rows"),
        ({"cv": "loo"}, "number of folds"),
        ({"method": "best"}, "profess"),
    ],
)
def test_mistakes_are_refused_before_any_training(options, message):
    with pytest.raises(InputError, match=message):
        FuzzyEnsembleRegressor(progress=lambda *_: pytest.fail("trained"), **options).fit(*noisy_line(20_000))


def test_a_splitter_and_the_members_parameters_work_in_a_grid_search():
    random = np.random.default_rng(0)
    X = random.normal(size=(90, 2))
    pool = [("line", Ridge()), ("tree", ExtraTreeRegressor(max_depth=1))]
    ensemble = FuzzyEnsembleRegressor(pool, cv=ShuffleSplit(3, test_size=0.5, random_state=0))
    grid = GridSearchCV(ensemble, {"line__alpha": [1e12, 1e-3], "tree": [Ridge(1e12)]}, cv=2, error_score="raise")
    best = grid.fit(X, X @ [1, 2] + random.normal(size=90) / 9).best_estimator_
    assert best.estimators_["line"].alpha == best.get_params()["line__alpha"] == 1e-3
    assert best.get_params()["tree__alpha"] == 1e12 and pool[0][1].alpha == 1
