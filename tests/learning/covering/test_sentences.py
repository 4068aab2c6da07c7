import re
from importlib.resources import files

import pytest

from rulewright.design.sentences import pseudocode, recipe_of, sentence_of
from rulewright.errors import InputError
from rulewright.evolution.derivation import derive
from rulewright.evolution.grammar import parse_grammar
from rulewright.learning.covering.classics import CLASSICS
from rulewright.learning.covering.recipe import CoveringRecipe
from tests.learning.covering.test_learners import random_recipes

FULL = (files("rulewright.design") / "grammars" / "full.bnf").read_text("utf-8")


def test_words_genes_and_formulas_set_fields():
    recipe = recipe_of("trapezoids terms=7 alpha= 0.3\n quality { ( p + 1 ) / ( n ) } Include2Selectors maxVote")
    assert recipe == CoveringRecipe(sets="trapezoids", terms=7, alpha=0.3, score="(p + 1) / n", include=2, vote="max")


def test_a_sentence_gives_its_recipe_back():
    for recipe in [*CLASSICS.values(), *random_recipes(100)]:
        assert recipe_of(sentence_of(recipe)) == recipe == recipe.canonical()


def test_recipes_that_differ_have_different_pseudocode():
    recipes = set(random_recipes(100))
    assert len(set(map(pseudocode, recipes))) == len(recipes)


def test_settings_without_effect_are_dropped_and_idle_searches_repaired():
    assert recipe_of("rarestClassFirst cuts alpha=0.7 terms=3 maxVote andProduct") == recipe_of("rarestClassFirst")
    assert recipe_of("emptyRule IncludeNothing Remove1Selector").seed == "typical"
    assert recipe_of("IncludeNothing").include == 1


@pytest.mark.parametrize("name", CLASSICS)
def test_the_full_grammar_derives_each_classic(name):
    assert derive(parse_grammar(FULL), sentence_of(CLASSICS[name])) is not None


@pytest.mark.parametrize(
    ("sentence", "message"),
    [
        (" ", "empty"),
        ("cuts laplase", "Unknown building block 'laplase'. Did you mean 'laplace'"),
        ("bean=3", "Did you mean 'beam='"),
        ("beam=2.5", "beam takes a whole number from 1 to 100, not '2.5'"),
        ("alpha=nan", "alpha takes a number"),
        ("greedy beam=3", "'greedy' and 'beam=3' contradict"),
        ("quality { p / n", "Did you mean 'quality {'"),
        ("addRules maxVote", "'maxVote' belongs in sentences that do not start with 'addRules'"),
        ("cuts addRules", "belongs in sentences that start with 'addRules'"),
    ],
)
def test_bad_sentences_get_a_clear_message(sentence, message):
    with pytest.raises(InputError, match=re.escape(message)):
        recipe_of(sentence)
