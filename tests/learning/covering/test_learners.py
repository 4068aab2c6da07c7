"""What holds for every covering learner."""

import random
import threading
from importlib.resources import files

import msgspec
import numpy as np
import pandas as pd
import pytest

from rulewright.compiled import cancel_flag
from rulewright.design.sentences import recipe_of, sentence_of
from rulewright.evolution.grammar import parse_grammar
from rulewright.evolution.trees import Trees
from rulewright.learning.covering.classics import CLASSICS
from rulewright.learning.covering.fit import fit_covering
from rulewright.learning.covering.recipe import CoveringRecipe
from rulewright.learning.engine import learn
from rulewright.model.inference import class_scores, probabilities, rule_fits, winners
from rulewright.model.packed import count_conditions
from rulewright.model.storage import load
from tests.learning.covering.naive import mixed_training, training_of


def random_recipes(count, seed=0):
    """That many covering recipes from each shipped grammar."""
    rng, recipes = random.Random(seed), []
    for name in ("fuagge", "agge", "full"):
        trees = Trees(parse_grammar((files("rulewright.design") / "grammars" / f"{name}.bnf").read_text("utf-8")))
        drawn = (recipe_of(trees.create(rng).sentence) for _ in range(20 * count))
        covering = (recipe for recipe in drawn if isinstance(recipe, CoveringRecipe))
        recipes += [next(covering) for _ in range(count)]
    return recipes


def scores_of(recipe, training):
    return class_scores(fit_covering(recipe, training, cancel_flag()).rules, training.dataset.values)


def awkward_training(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    match kind:
        case "constant":
            return training_of({"x": np.ones(40), "word": ["a"] * 40, "empty": np.full(40, np.nan)}, x > 0)
        case "two rows":
            return training_of({"x": [0.0, 1.0]}, [0, 1])
        case "one-row classes":
            return training_of({"x": x, "y": -x}, np.arange(40))
        case "extremes":
            return training_of(
                {"x": np.r_[-np.inf, x[2:], np.inf], "tiny": x * 1e-300, "huge": np.tanh(x) * 1.7e308}, x > 0
            )
        case "nearly equal":
            return training_of({"x": 1 + np.arange(40) * 2.0**-52, "rare": np.r_[1, 2, np.zeros(38)]}, x > 0)
        case "uneven weights":
            return training_of({"x": x, "y": rng.random(40)}, x > 0, 10 ** rng.uniform(-12, 12, 40))
        case "absent class":
            training = mixed_training(0)
            return type(training)(training.dataset.take(np.flatnonzero(training.dataset.target == 1)))
        case "wide":
            return training_of(pd.DataFrame(rng.normal(size=(20, 5000))).add_prefix("x"), np.arange(20) % 2)
    return training_of({"code": np.arange(10_000).astype(str), "x": np.arange(10_000) % 7}, np.arange(10_000) % 7 < 3)


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        *(
            (kind, 30)
            for kind in ("constant", "two rows", "extremes", "nearly equal", "uneven weights", "absent class")
        ),
        ("one-row classes", 10),
        ("wide", 1),
        ("many categories", 2),
    ],
)
def test_every_sentence_ends_and_predicts(kind, count):
    training = awkward_training(kind)
    probes = np.vstack([training.dataset.values[:50], np.full(training.dataset.values.shape[1], np.nan)])
    probes.flags.writeable = False
    for recipe in [CLASSICS["furia"], *random_recipes(count)]:
        rules = fit_covering(recipe, training, cancel_flag()).rules
        shares = probabilities(class_scores(rules, probes), rules.inference)
        assert (shares >= 0).all() and np.allclose(shares.sum(axis=1), 1), sentence_of(recipe)


def test_rules_read_well_and_load_back(tmp_path):
    training = mixed_training(0)
    for recipe in [*CLASSICS.values(), *random_recipes(8, seed=1)]:
        model = learn(recipe, training)
        fits = rule_fits(fit_covering(recipe, training, cancel_flag()).rules.conditions, training.dataset.values)
        assert fits.any(axis=1).all(), sentence_of(recipe)
        assert len({(frozenset(rule.conditions), np.argmax(rule.weights)) for rule in model.rules}) == model.n_rules
        assert recipe.stretch or model.n_conditions == sum(len(rule.conditions) for rule in model.rules)
        (tmp_path / "rules.txt").write_text(model.to_text(), "utf-8")
        assert load(tmp_path / "rules.txt").to_text() == model.to_text()


@pytest.mark.parametrize("name", CLASSICS)
def test_classics_generalise(name):
    table = pd.read_csv("examples/wine.csv")
    train, test = table[table.index % 3 > 0], table[table.index % 3 == 0]
    model = learn(CLASSICS[name], training_of(train.drop(columns="target"), train["target"]))
    assert (model.predict(test) == test["target"]).mean() > 0.8


@pytest.mark.parametrize("limit", [1, 3, 10])
def test_the_limit_on_conditions_is_hard(limit):
    training = mixed_training(1, max_conditions=limit)
    for recipe in [*CLASSICS.values(), *random_recipes(8)]:
        assert count_conditions(fit_covering(recipe, training, cancel_flag()).rules.conditions) <= limit


@pytest.mark.parametrize("name", CLASSICS)
def test_a_tight_limit_is_spent_across_classes(name):
    table = pd.read_csv("examples/iris.csv")
    model = learn(CLASSICS[name], training_of(table.drop(columns="target"), table["target"], max_conditions=4))
    assert (model.predict(table) == table["target"]).mean() > 0.85


def test_results_and_work_do_not_depend_on_what_was_fitted_before():
    shared = mixed_training(2)
    for recipe in random_recipes(8):
        fit_covering(msgspec.structs.replace(recipe, post_prune="conditions", vote="max"), shared, cancel_flag())
        fresh, later = (fit_covering(recipe, training, cancel_flag()) for training in (mixed_training(2), shared))
        assert fresh.work == later.work
        assert np.array_equal(*(class_scores(each.rules, shared.dataset.values) for each in (fresh, later)))


@pytest.mark.parametrize("start", ["cuts", "triangles termRanges beam=2", "trapezoids randomSeed Remove1Selector"])
def test_recipes_that_share_searches_learn_as_they_do_alone(start):
    shared = mixed_training(3)
    for ending in (
        *("covered=0.8", "allCovered", "acceptMajority", "removeNegatives", "dropLast", "dropFinalRun", "optimise=1"),
        *("minPurity=0.8", "minCover=5", "rarestClassFirst", "bestRuleFirst"),
    ):
        recipe = recipe_of(f"{start} {ending}")
        alone, later = (fit_covering(recipe, training, cancel_flag()) for training in (mixed_training(3), shared))
        assert alone.work == later.work, ending
        assert np.array_equal(*(class_scores(each.rules, shared.dataset.values) for each in (alone, later))), ending


@pytest.mark.parametrize("name", ["furia", "ripper", "cn2"])
def test_a_large_table_does_not_hide_a_small_pocket(name):
    columns = pd.DataFrame(np.random.default_rng(0).integers(0, 30, (30_000, 3)), columns=list("abc"))
    truth = (columns["a"] > 17) | ((columns["b"] == 3) & (columns["c"] < 2))
    assert (learn(CLASSICS[name], training_of(columns, truth)).predict(columns) == truth).all()


@pytest.mark.parametrize("sentence", ["cuts termRanges beam=3 dropRules", "bestRuleFirst", "foilGain fuzzify"])
def test_a_weight_of_two_is_the_row_twice(sentence):
    rng = np.random.default_rng(0)
    columns, weights = pd.DataFrame(rng.random((80, 3)), columns=list("abc")), rng.integers(1, 4, 80)
    target, rows = (columns["a"] + rng.random(80) > 1).to_numpy(), np.repeat(np.arange(80), weights)
    weighted = learn(recipe_of(sentence), training_of(columns, target, weights))
    repeated = learn(recipe_of(sentence), training_of(columns.iloc[rows], target[rows]))
    assert weighted.scores(columns) == pytest.approx(repeated.scores(columns))


def test_weights_that_sum_to_one_learn_as_unit_weights_do():
    x = np.arange(64)
    assert (winners(scores_of(CLASSICS["furia"], training_of({"x": x}, x > 20, np.full(64, 1 / 64)))) == (x > 20)).all()


@pytest.mark.parametrize(
    "change",
    [
        *("rarestClassFirst", "bestRuleFirst", "trapezoids", "intervals", "atClusters", "terms=3", "alpha=0.7"),
        *("termRanges", "excludeTerms", "randomSeed", "bestSeed", "Include2Selectors", "Remove1Selector", "beam=3"),
        *("mEstimate", "inverted", "maxLength=2", "enoughPurity=0.7", "minCover=9", "minPurity=0.9", "covered=0.8"),
        *("significance=0.001", "dropLast", "dropFinalRun", "dropAny", "acceptMajority", "descriptionLength"),
        *("removeNegatives", "optimise=1", "dropRules", "dropConditions", "andProduct", "maxVote"),
    ],
)
def test_every_block_changes_what_is_learned(change):
    training, base = mixed_training(4, 400), recipe_of("triangles")
    changed = recipe_of(change if change in ("trapezoids", "intervals") else f"triangles {change}")
    assert not np.array_equal(scores_of(base, training), scores_of(changed, training))


def test_a_large_noisy_table_does_not_use_up_the_rules_on_specks():
    rng = np.random.default_rng(0)
    columns = pd.DataFrame(rng.random((32_000, 8))).add_prefix("x")
    truth = columns["x0"] + columns["x1"] > 1
    model = learn(CLASSICS["prism"], training_of(columns[2000:], truth[2000:] ^ (rng.random(30_000) < 0.1)))
    assert (model.predict(columns[:2000]) == truth[:2000]).mean() > 0.85


def test_a_cancelled_fit_stops_and_is_not_remembered():
    rng = np.random.default_rng(0)
    # Uncancelled, this would take many minutes.
    noise = training_of(pd.DataFrame(rng.random((40_000, 30))).add_prefix("x"), rng.integers(0, 9, 40_000))
    cancel = cancel_flag()
    threading.Timer(0.2, cancel.fill, [1]).start()
    assert len(fit_covering(recipe_of("bestRuleFirst beam=100 fuzzify"), noise, cancel).rules.weights) == 0

    training = mixed_training(0)
    fit_covering(CLASSICS["cn2"], training, cancel)
    assert np.array_equal(scores_of(CLASSICS["cn2"], training), scores_of(CLASSICS["cn2"], mixed_training(0)))
