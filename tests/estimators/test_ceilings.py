"""Rules that multiply stop at a ceiling."""

import numpy as np
import pytest

from rulewright import FuzzyRuleRegressor
from rulewright.data.dataset import make_dataset
from rulewright.learning.additive.optimiser import TunerSettings, tune
from rulewright.learning.additive.rules import Penalties, given_rules
from rulewright.learning.additive.sampling import training_sample
from rulewright.learning.training import Guidance, Loss, Training

RANDOM = np.random.default_rng(0)
# Each of four causes multiplies by 30, and no row has two.
CAUSES = np.eye(5)[RANDOM.integers(5, size=1000)][:, :4]
AMOUNTS = 30 ** CAUSES.sum(axis=1) * RANDOM.uniform(0.8, 1.2, 1000)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_rules_that_never_met_give_no_wild_answer(loss):
    model = FuzzyRuleRegressor(loss=loss).fit(CAUSES, AMOUNTS).model_
    assert np.exp(model.scores(np.ones((1, 4)))) > 10 * AMOUNTS.max()
    assert 33 < model.predict(np.ones((1, 4)))[0] == model.ceiling <= 40


def test_a_bound_is_the_ceiling_and_totals_still_balance():
    X = np.random.default_rng(1).random((1500, 4))
    y = np.exp(3 * X.sum(axis=1) - 5).clip(0, 100)
    for loss in ("auto", "poisson"):
        model = FuzzyRuleRegressor(loss=loss, max_conditions=4).fit(X, y).model_
        assert model.link == "log"
        assert model.predict(X).max() == model.ceiling == 100
        assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.005)


def test_the_largest_targets_do_not_set_it():
    largest, ceilings = AMOUNTS.argsort()[-4:], set()
    for value in (37, 41, 52):
        y = AMOUNTS.copy()
        y[largest] = value
        ceilings.add(FuzzyRuleRegressor(loss="gamma").fit(CAUSES, y).model_.ceiling)
    assert ceilings == {40}


def test_a_few_rows_that_a_rule_explains_are_not_cut_off():
    X, y = np.c_[CAUSES, np.arange(1000) < 4], np.where(np.arange(1000) < 4, 5000, AMOUNTS)
    predicted = FuzzyRuleRegressor(loss="poisson").fit(X, y).predict(X)
    assert predicted[:4].min() > 2500
    assert predicted.sum() == pytest.approx(y.sum(), rel=0.005)


def test_rates_over_brief_exposures_do_not_set_it():
    random = np.random.default_rng(2)
    years, causes = random.choice([0.01, 1], 20_000), np.tile(CAUSES, (20, 1))
    counts = random.poisson(0.1 * 5 ** causes.sum(axis=1) * years)
    assert 0.9 < FuzzyRuleRegressor().fit(causes, counts, exposure=years).model_.ceiling < 1.5


@pytest.mark.parametrize("loss", [Loss(multiplies=True), Loss("poisson"), Loss("quantile", 0.9, True)])
def test_rows_held_out_of_a_search_are_judged_at_the_ceiling(loss):
    rows = training_sample(Training(make_dataset(CAUSES, AMOUNTS, "regression"), 0, Guidance(loss=loss)), 1000)
    held, still = rows.held_out(512, 1000), TunerSettings(0, 0.0, False, False)

    def loss_at(prediction):
        score = np.log(prediction / rows.scale.centre) / (held.growth or 1)
        inputs = np.ones((0, len(held.weights)), np.float32)
        return tune(held, Penalties(0.0), given_rules([], 0), np.array([[score]]), inputs, still)[1]

    assert loss_at(39) < loss_at(4000) == pytest.approx(loss_at(40), rel=1e-4)
