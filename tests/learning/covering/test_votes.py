"""Certainty factors, class shares and dropped rules, against the inference kernel."""

import msgspec
import numpy as np
import pytest

from rulewright.compiled import cancel_flag
from rulewright.design.sentences import recipe_of
from rulewright.learning.covering.fit import fit_covering
from rulewright.learning.engine import learn
from rulewright.model.inference import class_scores, rule_fits, winners
from rulewright.model.packed import PackedRules, pack_conditions
from tests.learning.covering.naive import mixed_training


def priors(dataset):
    return np.bincount(dataset.target, dataset.weights) / dataset.weights.sum()


def shares(dataset, fits):
    totals = np.bincount(dataset.target, dataset.weights * fits) + 2 * priors(dataset)
    return totals / totals.sum()


@pytest.mark.parametrize(
    "sentence",
    ["triangles termRanges andProduct stretch", "trapezoids excludeTerms stretch", "cuts fuzzify andProduct stretch"],
)
def test_certainty_factors_are_those_of_the_printed_prefixes(sentence):
    training = mixed_training(0, weighted=True)
    model, dataset = learn(recipe_of(sentence), training), training.dataset
    for rule in model.rules:
        prefixes = [rule.conditions[: length + 1] for length in range(len(rule.conditions))]
        packed = pack_conditions(prefixes, dataset.schema.columns, model.conjunction == "product")
        expected = [shares(dataset, fits)[np.argmax(rule.weights)] for fits in rule_fits(packed, dataset.values)]
        assert rule.prefix_certainties == pytest.approx(expected, abs=6e-4)
        assert max(rule.weights) == rule.prefix_certainties[-1]
    assert model.base == pytest.approx(priors(dataset), abs=6e-4)


def test_the_base_is_the_shares_of_the_rows_that_no_rule_fits():
    training = mixed_training(1, weighted=True)
    rules = fit_covering(recipe_of("trapezoids minCover=6 minPurity=0.8"), training, cancel_flag()).rules
    fits = rule_fits(rules.conditions, training.dataset.values)
    assert rules.base == pytest.approx(shares(training.dataset, fits.max(axis=0) == 0), abs=6e-4)
    for weights, rule_fit in zip(rules.weights, fits, strict=True):
        assert weights.max() == pytest.approx(shares(training.dataset, rule_fit)[weights.argmax()], abs=6e-4)


@pytest.mark.parametrize("sentence", ["bestRuleFirst", "rarestClassFirst triangles andProduct"])
def test_a_list_gives_the_shares_of_the_rows_that_each_rule_decides(sentence):
    training = mixed_training(2, weighted=True)
    rules, left = fit_covering(recipe_of(sentence), training, cancel_flag()).rules, np.ones(150, bool)
    for weights, fits in zip(rules.weights, rule_fits(rules.conditions, training.dataset.values), strict=True):
        assert weights == pytest.approx(shares(training.dataset, left & (fits >= 0.5)), abs=1e-3)
        left &= fits < 0.5
    assert rules.base == pytest.approx(shares(training.dataset, left), abs=1e-3)


@pytest.mark.parametrize("sentence", ["triangles sumVote", "triangles maxVote", "cuts", "bestRuleFirst intervals"])
def test_dropping_rules_matches_its_twin(sentence):
    training = mixed_training(3, weighted=True)
    whole, dataset = learn(recipe_of(sentence), training), training.dataset

    def accuracy(rules):
        conditions = pack_conditions((rule.conditions for rule in rules), dataset.schema.columns, False)
        weights = np.reshape([rule.weights for rule in rules], (-1, 3))
        packed = PackedRules(conditions, weights, np.array(whole.base), np.empty(0), whole.packed.inference)
        return dataset.weights @ (winners(class_scores(packed, dataset.values)) == dataset.target)

    kept = list(whole.rules)
    for index in reversed(range(len(kept))):
        if accuracy(kept[:index] + kept[index + 1 :]) >= accuracy(kept) - 1e-9:
            del kept[index]
    pruned = learn(msgspec.structs.replace(recipe_of(sentence), post_prune="rules"), training)
    assert [rule.conditions for rule in pruned.rules] == [rule.conditions for rule in kept]
    assert len(kept) < whole.n_rules
