"""What additive learners make of tables whose truth is known."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from rulewright import InputError
from rulewright.compiled import cancel_flag
from rulewright.data.dataset import make_dataset
from rulewright.design.search.space import grammar_text
from rulewright.design.sentences import recipe_of
from rulewright.evolution.grammar import parse_grammar
from rulewright.evolution.trees import Trees
from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.additive.sampling import sample
from rulewright.learning.engine import learn, refit
from rulewright.learning.named import named_learners
from rulewright.learning.objectives import objective_for
from rulewright.learning.training import Guidance, Training
from rulewright.model.inference import rule_fits
from rulewright.model.rounding import roundest
from rulewright.model.rules import Condition, Rule
from rulewright.model.sets import Categories, Known, Missing, Trapezoid

DEFAULT = named_learners()["default"]


def learned(X, y, task="classification", recipe=DEFAULT, weights=None, **guidance):
    return learn(recipe, Training(make_dataset(X, y, task, sample_weight=weights), guidance=Guidance(**guidance)))


def mixed_table(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"dose": rng.uniform(0, 100, rows), "age": rng.uniform(20, 80, rows), "noise": rng.normal(size=rows)}
    )
    X["site"] = rng.choice(list("abcdef"), rows)
    return X, rng


def additive_recipes(count):
    trees, rng = Trees(parse_grammar(grammar_text("full"), source="full")), random.Random(0)
    recipes = (recipe_of(trees.create(rng).sentence) for _ in itertools.count())
    return list(itertools.islice((recipe for recipe in recipes if isinstance(recipe, AdditiveRecipe)), count))


def test_recovers_a_planted_rule_in_the_users_units():
    X, rng = mixed_table(2000)
    y = 50 + 20 * np.clip((X.dose - 30) / 40, 0, 1) * X.site.isin(["b", "e"]) + rng.normal(0, 1, len(X))
    first = learned(X, y, "regression").rules[0]
    sets = {condition.column: condition.set for condition in first.conditions}
    assert sets.keys() == {"dose", "site"} and sets["site"] == Categories(("b", "e"))
    assert (sets["dose"].start, sets["dose"].end, *first.weights) == pytest.approx((30, 70, 20), abs=2)


def test_finds_an_interaction_that_no_column_shows_alone():
    X, _ = mixed_table(1500)
    y = (X.dose > 50) ^ (X.age > 50)
    assert (learned(X[:1000], y[:1000]).predict(X[1000:]) == y[1000:]).mean() > 0.93


def test_says_is_missing_where_a_gap_is_informative():
    X, rng = mixed_table(600)
    y = rng.random(600) < 0.3
    X.loc[y, "noise"] = np.nan
    model = learned(X, y)
    assert model.rules[0].conditions[0] in (Condition("noise", Missing(), 1.0), Condition("noise", Known()))
    assert (model.predict(X) == y).all()


def test_a_column_of_many_meaningless_categories_is_left_out():
    X, rng = mixed_table(2000)
    X["code"] = rng.integers(150, size=2000).astype(str)
    assert "code" not in learned(X, X.dose + rng.normal(0, 20, 2000) > 50).used_columns


def test_refitted_weights_are_logistic_regressions():
    X, rng = mixed_table(3000)
    y = X.dose / 30 - X.age / 20 + rng.logistic(size=3000) > -1
    model = refit(learned(X, y, max_conditions=3), make_dataset(X, y, "classification"))
    fits = rule_fits(model.packed.conditions, model.read(X)).T
    peer = LogisticRegression(C=2 / AdditiveRecipe().ridge, tol=1e-8).fit(fits, y)
    np.testing.assert_allclose(np.diff(model.packed.weights)[:, 0], peer.coef_[0], atol=0.08)


@pytest.mark.parametrize("recipe", additive_recipes(25))
def test_every_sentence_keeps_its_promises(recipe):
    X, rng = mixed_table(300, seed=recipe.steps)
    wave = np.sin(X.dose / 12) + X.age / 40 + (X.site == "a") + rng.normal(0, 0.3, 300)
    X.loc[::7, "dose"], X["constant"], X["empty"] = np.nan, 1.0, np.nan
    X.loc[3, "noise"] = np.inf
    limit = int(rng.integers(1, 9))
    for y, task in ((wave, "regression"), (wave > 1.4, "classification"), (pd.qcut(wave, 4, False), "classification")):
        two_sided = y.nunique() != 4
        model = learned(X, y, task, recipe, max_conditions=limit, monotone={"dose": -1, "age": 1} if two_sided else {})
        assert 1 <= model.n_conditions <= limit and np.isfinite(model.scores(X)).all()
        assert len({frozenset(rule.conditions) for rule in model.rules}) == model.n_rules
        for column, step in (("dose", -9), ("age", 7)) if two_sided else ():
            change = model.scores(X.assign(**{column: X[column] + step})) - model.scores(X)
            assert (change[:, -1] - change[:, :-1].sum(axis=1) >= -1e-9).all()


def test_an_intervals_ramps_do_not_overlap():
    X, rng = mixed_table(1500)
    model = learned(X, np.exp(-(((X.dose - 40) / 12) ** 2)) + rng.normal(0, 0.05, 1500), "regression", max_conditions=1)
    (interval,) = (condition.set for condition in model.rules[0].conditions)
    assert interval.start < interval.top_start <= interval.top_end < interval.end and interval.start < 40 < interval.end


def test_given_rules_stay_and_count_toward_the_limit():
    X, rng = mixed_table(800)
    y = X.dose + X.age + rng.normal(0, 5, 800) > 100
    given = Rule((Condition("age", Trapezoid(30, 60, 80, 90), name="older"),), (0.0, 0.0))
    model = learned(X, y, initial_rules=(given,), max_conditions=2)
    assert model.rules[0].conditions == given.conditions and model.rules[0].weights[1] > 1
    assert model.n_conditions == 2 and "dose" in model.used_columns
    with pytest.raises(InputError, match="monotone"):
        learned(X, y, initial_rules=(given,), monotone={"age": 1})
    with pytest.raises(InputError, match="more than the limit"):
        learned(X, y, initial_rules=(given, given), max_conditions=1)


def test_whole_weights_are_repeated_rows_and_tiny_ones_still_learn():
    X, rng = mixed_table(300)
    y, counts = X.dose + rng.normal(0, 15, 300) > 50, rng.integers(1, 4, 300)
    weighted, repeated = learned(X, y, weights=counts), learned(X.loc[X.index.repeat(counts)], y.repeat(counts))
    assert weighted.rules == repeated.rules
    assert learned(X, y, weights=np.full(300, 1e-6)).rules == learned(X, y).rules


def test_a_large_table_of_few_distinct_rows_keeps_its_evidence():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(8000, 2))
    chances = 0.3 + 0.1 * X[:, 0]
    model = learned(X, rng.random(8000) < chances)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], chances, atol=0.03)


def test_a_sample_keeps_rare_classes_without_changing_the_odds():
    y = np.arange(100_000) < 40
    dataset = make_dataset(np.zeros((len(y), 1)), y, "classification")
    taken = sample(dataset, objective_for(dataset), 5000, seed=0)
    assert taken.target.sum() == 40 and 4500 < len(taken) < 5500
    assert np.average(taken.target, weights=taken.weights) == pytest.approx(y.mean(), rel=0.1)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e-9), (1e9, 1), (0, 1e30)])
def test_units_do_not_matter(offset, scale):
    X, rng = mixed_table(500)
    y = X.dose + rng.normal(0, 3, 500)
    X["dose"] = offset + scale * X.dose
    errors = (learned(X, offset + scale * y, "regression").predict(X) - offset) / scale - y
    assert np.sqrt(np.mean(errors**2)) < 3.3


def test_a_constant_target_is_predicted_as_it_is():
    X, _ = mixed_table(50)
    model = learned(X, np.full(50, 12.345), "regression")
    assert model.n_rules == 0 and model.predict(X[:1]) == pytest.approx(12.345, abs=1e-3)


def test_a_cancelled_fit_learns_nothing_more():
    X, _ = mixed_table(200)
    cancel = cancel_flag()
    cancel[0] = 1
    assert learn(DEFAULT, Training(make_dataset(X, X.dose > 50, "classification")), cancel).n_rules == 0


@pytest.mark.parametrize(
    ("value", "tolerance", "expected"), [(94.73, 2, 95), (98.7, 2, 100), (0.03141, 0.0005, 0.031), (-0.2, 1, 0)]
)
def test_rounding(value, tolerance, expected):
    assert roundest(value, tolerance) == expected


@pytest.mark.parametrize(("rows", "positives"), [(2000, 0.5), (2000, 0.03), (20_000, 0.5)])
def test_pure_noise_gets_no_rules_and_a_weak_effect_gets_one(rows, positives):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, chances = rng.normal(size=(rows, 8)), rng.random(rows)
        assert not learned(X, chances < positives).rules
    effect = 7 * np.sqrt((1 - positives) / (positives * rows))  # Seven standard errors.
    assert "x0" in learned(X, chances < positives * (1 + effect * np.sign(X[:, 0]))).used_columns


def test_a_rare_category_needs_evidence_for_a_place_on_a_list():
    rng = np.random.default_rng(0)
    sites = np.r_[rng.choice(list("abcdef"), 1500), list("ghijk")]
    y = np.isin(sites, ["a", "b"]) + rng.normal(size=len(sites))
    y[-5:] = 0.8  # Nearer to a and b than to the others, but each is one row.
    (rule,) = learned(pd.DataFrame({"site": sites}), y - 5, "regression", max_conditions=1).rules
    assert rule.conditions[0].set == Categories(("a", "b"))
