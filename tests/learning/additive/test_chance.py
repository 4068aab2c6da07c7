import numpy as np
import pytest

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, FuzzyRuleSurvival
from rulewright.data.targets import timed_events

OUTCOMES = {
    "poisson": (FuzzyRuleRegressor(loss="poisson"), lambda rng, means: rng.poisson(means)),
    "gamma": (FuzzyRuleRegressor(loss="gamma"), lambda rng, means: rng.gamma(2, means)),
    "quantile": (FuzzyRuleRegressor(quantile=0.9), lambda rng, means: rng.normal(2 * means)),
    "six classes": (
        FuzzyRuleClassifier(),
        lambda rng, means: (rng.gumbel(size=(2000, 6)) + np.outer(np.log(means), [2.5, 0, 0, 0, 0, 0])).argmax(axis=1),
    ),
    "survival": (FuzzyRuleSurvival(), lambda rng, means: timed_events(rng.random(2000) < 0.7, rng.exponential(means))),
}


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("seed", range(3))
def test_each_loss_finds_nothing_in_noise_and_still_a_weak_effect(outcome, seed):
    (estimator, draw), rng = OUTCOMES[outcome], np.random.default_rng(seed)
    X = rng.normal(size=(2000, 20))
    assert estimator.fit(X, draw(rng, np.ones(2000))).model_.n_rules == 0
    assert "x0" in estimator.fit(X, draw(rng, np.exp(0.2 * X[:, 0]))).model_.used_columns
