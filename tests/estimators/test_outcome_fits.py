"""Each outcome's fit, against outside fits on the same rules and against what was planted."""

from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from msgspec.structs import astuple
from scipy.optimize import minimize
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, QuantileRegressor, TweedieRegressor
from sklearn.metrics import f1_score, mean_tweedie_deviance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, FuzzyRuleSurvival, InputError, compare
from rulewright.evaluation.metrics import METRICS, Outcomes, deviance
from rulewright.evaluation.survival import concordance, kaplan_meier

ROWS = 6000
X = pd.DataFrame(np.random.default_rng(0).random((ROWS, 3)), columns=["a", "b", "c"])
SCORE = (1.5 * (X["a"] > 0.6) - 1.2 * X["b"]).to_numpy()


@pytest.fixture
def random():
    return np.random.default_rng(1)


def fits_of(estimator):
    return estimator.model_.explain(X).filter(like="fit:").to_numpy()


def weights_of(estimator):
    assert estimator.model_.n_rules >= 2
    return np.array([rule.weights for rule in estimator.model_.rules])


def censored(random):
    times, ends = random.exponential(np.exp(-SCORE)), random.exponential(2, ROWS)
    return np.rec.fromarrays([times <= ends, np.minimum(times, ends)], names="died,days")


class UncensoredSurvival(FuzzyRuleSurvival):
    """The checks give plain numbers for y, which here are the times of events."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, self._timed(y), sample_weight)

    def score(self, X, y):
        return super().score(X, self._timed(y))

    def _timed(self, y):
        if y is None:
            return None
        times = np.abs(np.asarray(y)).astype(float)
        return np.rec.fromarrays([np.ones(times.shape, bool), times])


@parametrize_with_checks(
    [
        *(FuzzyRuleRegressor(loss=loss) for loss in ("poisson", "gamma", "tweedie", "absolute_error")),
        FuzzyRuleRegressor(quantile=0.9),
        UncensoredSurvival(),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_factors_match_a_generalised_linear_model(loss, power, random):
    exposure = random.uniform(0.2, 3, ROWS)
    y = random.gamma(2 * exposure, np.exp(SCORE)) if power == 2 else random.poisson(exposure * np.exp(SCORE))
    ours = FuzzyRuleRegressor(loss=loss, max_conditions=3).fit(X, y, exposure=exposure)  # Few, so none are alike.
    theirs = TweedieRegressor(power=power, link="log", alpha=0, tol=1e-8).fit(fits_of(ours), y / exposure, exposure)
    np.testing.assert_allclose(weights_of(ours)[:, 0], theirs.coef_, atol=0.03, rtol=0.02)  # Rounded, and with a ridge.
    np.testing.assert_allclose(ours.predict(X), theirs.predict(fits_of(ours)), rtol=0.04)
    scored = Outcomes.of(y / exposure, ours.predict(X)[:, None], exposure)
    expected = mean_tweedie_deviance(y / exposure, ours.predict(X), sample_weight=exposure, power=power)
    assert deviance(power).score(scored) == pytest.approx(expected)


def test_odds_ratios_match_logistic_regression(random):
    y = random.random(ROWS) < expit(SCORE - 2)
    ours = FuzzyRuleClassifier().fit(X, y)
    theirs = LogisticRegression(C=1e9).fit(fits_of(ours), y)
    np.testing.assert_allclose(np.diff(weights_of(ours))[:, 0], theirs.coef_[0], atol=0.1)
    assert ours.predict_proba(X)[:, 1].sum() == pytest.approx(y.sum(), rel=0.005)


@pytest.mark.parametrize("quantile", [0.1, 0.5, 0.9])
def test_quantiles_match_quantile_regression_and_cover_new_rows(quantile, random):
    y, fresh = SCORE + random.normal(size=(2, ROWS))
    ours = FuzzyRuleRegressor(quantile=quantile).fit(X, y)
    theirs = QuantileRegressor(quantile=quantile, alpha=0).fit(fits_of(ours), y)
    np.testing.assert_allclose(weights_of(ours)[:, 0], theirs.coef_, atol=0.08)
    assert np.mean(fresh <= ours.predict(X)) == pytest.approx(quantile, abs=0.02)


def test_grades_match_a_plain_proportional_odds_fit(random):
    names, ranks = ["none", "mild", "bad", "worst"], np.digitize(2 * SCORE + random.logistic(size=ROWS), [-2, 0, 2])
    ours = FuzzyRuleClassifier().fit(X, pd.Categorical.from_codes(ranks, names, ordered=True))
    fits = fits_of(ours)

    def chances(point):
        below = expit(np.r_[-np.inf, np.sort(point[:3]), np.inf] - (fits @ point[3:])[:, None])
        return np.diff(below)

    start = np.r_[-1, 0, 1, np.zeros(fits.shape[1])]
    best = minimize(lambda point: -np.log(chances(point)[np.arange(ROWS), ranks]).mean(), start).x
    np.testing.assert_allclose(weights_of(ours)[:, 0], best[3:], atol=0.08)
    assert ours.classes_.tolist() == sorted(names)
    np.testing.assert_allclose(ours.predict_proba(X), chances(best)[:, np.argsort(names)], atol=0.015)
    in_polars = pl.Series(np.array(names)[ranks], dtype=pl.Enum(names))
    assert FuzzyRuleClassifier().fit(X, in_polars).model_ == ours.model_


def test_hazard_ratios_and_survival_match_lifelines(random):
    lifelines = pytest.importorskip("lifelines")
    y = censored(random)
    ours = FuzzyRuleSurvival().fit(X, y)
    fits = pd.DataFrame(fits_of(ours)).add_prefix("rule")
    theirs = lifelines.CoxPHFitter().fit(fits.assign(days=y["days"], died=y["died"]), "days", "died")
    np.testing.assert_allclose(weights_of(ours)[:, 0], theirs.params_, atol=0.04)
    curves = theirs.predict_survival_function(fits, times=[0.3, 1, 3]).T
    np.testing.assert_allclose(ours.predict_survival(X, [0.3, 1, 3]), curves, atol=0.015)
    assert ours.score(X, y) == pytest.approx(lifelines.utils.concordance_index(y["days"], -ours.predict(X), y["died"]))


def test_survival_is_what_was_planted(random):
    y = censored(random)
    ours = FuzzyRuleSurvival().fit(X, y)
    assert np.abs(ours.predict_survival(X, [0.3, 1]) - np.exp(-np.outer(np.exp(SCORE), [0.3, 1]))).mean() < 0.02
    with pytest.raises(InputError, match="not at 1000"):
        ours.predict_survival(X, 1000)
    assert deepcopy(ours).model_ == clone(ours).fit(X, y[["days", "died"]]).model_
    search = GridSearchCV(FuzzyRuleSurvival(), {"max_conditions": [0, 3]}, cv=2).fit(X, y)
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(0.5) and search.best_score_ > 0.65


def test_concordance_and_kaplan_meier_against_counting(random):
    events, (times, risks), weights = random.random(200) < 0.6, random.integers(9, size=(2, 200)), random.random(200)
    earlier = events[:, None] & ((times[:, None] < times) | ((times[:, None] == times) & ~events))
    right = np.average((np.sign(risks[:, None] - risks) + 1) / 2, weights=earlier * np.outer(weights, weights))
    assert concordance(events, times, risks, weights) == pytest.approx(right)
    curve = kaplan_meier(np.array([1, 0, 1, 0]), np.array([1.0, 2, 3, 4]), np.array([0, 1, 3, 5]))
    np.testing.assert_allclose(curve, [1, 0.75, 0.375, np.nan])


@pytest.mark.parametrize("classes", [2, 3])
def test_f1_is_scikit_learns(classes, random):
    truth, weights = random.integers(classes, size=300) * (random.random(300) < 0.7), random.random(300)
    outcomes = Outcomes.of(truth, random.random((300, classes)), weights)
    expected = f1_score(truth, outcomes.predicted, average="binary" if classes == 2 else "macro", sample_weight=weights)
    assert METRICS["f1"].score(outcomes) == pytest.approx(expected)


def test_held_out_rows_choose_between_adding_and_multiplying(random):
    noise, (a, b) = random.normal(0, 0.1, ROWS), (X["a"], X["b"])
    for y, link in ((np.exp(3 * a + 3 * b) + noise, "log"), (1 + 3 * a + 3 * b + noise, None), (noise + 0.5, None)):
        fitted = FuzzyRuleRegressor().fit(X, y)
        assert fitted.model_.link == link
        assert fitted.predict(X).sum() == pytest.approx(y.sum(), rel=0.005)


def test_a_long_tail_does_not_hide_that_rules_multiply(random):
    y = random.poisson(np.exp(3 * X["a"] - 3 * X["b"] + 3 * X["c"]))
    assert FuzzyRuleRegressor().fit(X[:800], y[:800]).model_.link == "log"


@pytest.mark.parametrize("loss", ["auto", "squared_error", "poisson"])
@pytest.mark.parametrize("seed", range(3))
def test_a_rare_amount_is_never_negative_and_its_total_balances(loss, seed):
    random = np.random.default_rng(seed)
    y = random.poisson(np.exp(3 * SCORE - 5)) * random.gamma(1, 1000, ROWS)
    fitted = FuzzyRuleRegressor(loss=loss).fit(X, y)
    assert fitted.predict(X).sum() == pytest.approx(y.sum(), rel=0.005)
    assert fitted.predict(pd.DataFrame(random.normal(size=(999, 3)), columns=X.columns)).min() >= 0


def test_the_positive_class_turns_the_printout_and_only_when_given_the_directions(random):
    y = np.where(random.random(ROWS) < expit(SCORE - 2), "bad", "good")
    rarer, named = (FuzzyRuleClassifier(positive_class=each).fit(X, y) for each in (None, "good"))
    assert str(rarer.model_).startswith("Risk of target = bad") and "target = good" in str(named.model_)
    assert rarer.classes_.tolist() == named.classes_.tolist() == ["bad", "good"]
    np.testing.assert_allclose(rarer.predict_proba(X), named.predict_proba(X), atol=0.02)
    for positive, direction in ((None, -1), ("bad", 1), ("good", -1)):
        for sign in (1, -1):
            fitted = FuzzyRuleClassifier(positive_class=positive, monotonic_cst={"a": sign * direction}).fit(X, y)
            assert ("a" in fitted.model_.used_columns) == (sign == 1)
    assert FuzzyRuleClassifier(class_weight={"bad": 99}).fit(X, y).model_.schema.positive == "bad"
    flagging = FuzzyRuleClassifier(threshold=0.15).fit(X, y)
    np.testing.assert_array_equal(flagging.predict(X) == "bad", rarer.predict_proba(X)[:, 0] >= 0.15)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_ordered_column_gets_ramps_between_its_categories_and_can_be_monotone(library, random):
    levels, codes = ["nil", "low", "fair", "good", "best"], random.integers(5, size=ROWS)
    rows = pd.DataFrame({"grade": pd.Categorical.from_codes(codes, levels, ordered=True)})
    if library == "polars":
        rows = pl.DataFrame({"grade": pl.Series(np.array(levels)[codes], dtype=pl.Enum(levels))})
    y = np.array([0, 1, 2, 3, 2.8])[codes] + random.normal(size=ROWS)
    model = FuzzyRuleRegressor(monotonic_cst={"grade": 1}).fit(rows, y).model_
    np.testing.assert_allclose(model.predict({"grade": levels}), [0, 1, 2, 2.9, 2.9], atol=0.2)
    assert (np.diff(model.predict({"grade": levels})) >= 0).all()
    bounds = [bound for rule in model.rules for each in rule.conditions for bound in astuple(each.set)]
    assert set(bounds) <= {0, 1, 2, 3, 4} and '" → "' in str(model)


def test_compare_ranks_each_outcome_by_its_own_metric(random):
    rare, exposure = random.random(ROWS) < expit(SCORE - 4), random.uniform(0.5, 2, ROWS)
    grades = pd.qcut(SCORE + random.normal(size=ROWS), 4, labels=list("dcba"))
    counts = {"exposure": [exposure], "task": "regression"}
    for y, none, more, metric in (
        (rare, FuzzyRuleClassifier, {}, "log_loss"),
        (grades, FuzzyRuleClassifier, {}, "log_loss"),
        (censored(random), FuzzyRuleSurvival, {}, "concordance"),
        (random.poisson(exposure * np.exp(SCORE)), FuzzyRuleRegressor, counts, "deviance"),
    ):
        found = compare([(X, y)], ["default", none(max_conditions=0)], cv=2, **more).by_table
        assert found.columns[2] == metric and found["rank"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("estimator", "y", "more", "message"),
    [
        (FuzzyRuleClassifier(), "pairs", {}, "FuzzyRuleSurvival"),
        (FuzzyRuleRegressor(), "pairs", {}, "FuzzyRuleSurvival"),
        (FuzzyRuleSurvival(), SCORE, {}, "structured array"),
        (FuzzyRuleSurvival("furia"), "pairs", {}, "covering learner"),
        (FuzzyRuleRegressor(loss="poison"), SCORE, {}, "Did you mean 'poisson'"),
        (FuzzyRuleRegressor(loss="poisson"), SCORE, {}, "never negative"),
        (FuzzyRuleRegressor(loss="gamma"), SCORE.clip(0), {}, "has zeros"),
        (FuzzyRuleRegressor(loss="quantile"), SCORE, {}, "needs a level"),
        (FuzzyRuleRegressor(loss="gamma", quantile=0.5), SCORE, {}, "goes with"),
        (FuzzyRuleRegressor(loss="absolute_error"), SCORE**2, {"exposure": SCORE**2}, "exposure goes with"),
        (FuzzyRuleRegressor(), SCORE**2, {"exposure": SCORE.clip(0)}, "exposure is 0"),
        (FuzzyRuleClassifier(threshold=50), SCORE > 0, {}, "between 0 and 1"),
        (FuzzyRuleClassifier(threshold=0.5), SCORE.round(), {}, "for two classes"),
        (FuzzyRuleClassifier(positive_class="x"), SCORE > 0, {}, "no class 'x'"),
    ],
)
def test_refusals_name_the_cause(estimator, y, more, message, random):
    with pytest.raises(InputError, match=message):
        estimator.fit(X, censored(random) if isinstance(y, str) else y, **more)


def strong_effect(rows, seed):
    random = np.random.default_rng(seed)
    X = random.random((rows, 8))
    rates = 0.04 * np.where(X[:, 0] > 0.95, 25, 1) * np.exp(0.6 * X[:, 1])
    return X, rates, random.poisson(rates)


@pytest.mark.parametrize("seed", range(6))
def test_a_very_large_factor_on_a_rare_count_is_found(seed):
    X, rates, counts = strong_effect(12_000, seed)
    predicted = FuzzyRuleRegressor(loss="poisson").fit(X, counts).predict(X)
    assert np.mean(np.log(predicted / rates) ** 2) < 0.1


def test_a_search_on_thinned_zeros_finds_the_effects_and_little_else():
    for seed in range(3):
        X, rates, counts = strong_effect(40_000, seed)
        fitted = FuzzyRuleRegressor(loss="poisson").fit(X, counts)
        assert {"x0", "x1"} <= set(fitted.model_.used_columns) and fitted.model_.n_conditions <= 6
        assert np.mean(np.log(fitted.predict(X) / rates) ** 2) < 0.02
        assert fitted.predict(X).sum() == pytest.approx(counts.sum(), rel=0.005)


def test_a_quantile_that_the_columns_explain_gets_derived_columns_and_keeps_its_cover():
    random = np.random.default_rng(0)
    X = random.uniform(1, 10, (12_000, 5))
    y = 10 * (X[:, 0] - X[:, 1]).clip(0, 1) + X[:, 2] + random.normal(size=12_000) - 20
    fitted = FuzzyRuleRegressor(quantile=0.8).fit(X[:6000], y[:6000])
    errors = y[6000:] - fitted.predict(X[6000:])
    assert fitted.model_.derived_columns
    assert np.mean(errors <= 0) == pytest.approx(0.8, abs=0.02)
    assert np.maximum(0.8 * errors, -0.2 * errors).mean() < 0.31  # The noise alone gives 0.28.


def test_a_rate_is_scored_as_counts():
    X, rates, _ = strong_effect(3000, 0)
    years = np.random.default_rng(1).uniform(1, 30, 3000)
    counts = np.random.default_rng(2).poisson(rates * years)
    fitted = FuzzyRuleRegressor().fit(X, counts, exposure=years)
    left = np.mean((counts - fitted.predict(X) * years) ** 2) / counts.var()
    assert fitted.score(X, counts, exposure=years) == pytest.approx(1 - left)
    with pytest.raises(InputError, match="needs `exposure`"):
        fitted.score(X, counts)
    with config_context(enable_metadata_routing=True):
        routed = FuzzyRuleRegressor().set_fit_request(exposure=True).set_score_request(exposure=True)
        assert cross_val_score(routed, X, counts, params={"exposure": years}, cv=2).min() > 0.8
