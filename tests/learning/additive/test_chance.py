import numpy as np
import pytest

from rulewright import FuzzyRuleRegressor, FuzzyRuleSurvival
from rulewright.data.targets import timed_events

OUTCOMES = {
    "poisson": (FuzzyRuleRegressor(loss="poisson"), lambda rng, means: rng.poisson(means)),
    "gamma": (FuzzyRuleRegressor(loss="gamma"), lambda rng, means: rng.gamma(2, means)),
    "survival": (FuzzyRuleSurvival(), lambda rng, means: timed_events(rng.random(2000) < 0.7, rng.exponential(means))),
}


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("seed", range(3))
def test_a_loss_with_a_lower_price_finds_nothing_in_noise_and_still_a_weak_effect(outcome, seed):
    (estimator, draw), rng = OUTCOMES[outcome], np.random.default_rng(seed)
    X = rng.normal(size=(2000, 20))
    assert estimator.fit(X, draw(rng, np.ones(2000))).model_.n_rules == 0
    assert "x0" in estimator.fit(X, draw(rng, np.exp(0.2 * X[:, 0]))).model_.used_columns
