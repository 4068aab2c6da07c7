"""Guards on every option of every family, and a family of a user's own."""

import re
from functools import cache
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from rulewright import AdditiveRecipe, FuzzyRuleClassifier, InputError, LearnerSearch, Option, compare, load_learner
from rulewright.data.dataset import make_dataset
from rulewright.design.search.space import grammar_text
from rulewright.design.sentences import FAMILIES, pseudocode, recipe_of, sentence_of
from rulewright.learning.engine import learn
from rulewright.learning.family import blocks_of, options_of, write_block
from rulewright.learning.training import Training
from rulewright.model.text.parsing import parse_derived

# Between them, these leave no option idle.
DEEP = "addRules limit=8 deepFrom=1 invent=4 cycles=1"
BASES = [recipe_of(text) for text in ("addRules prunings=1", DEEP, "addRules carry=9", "triangles", "cuts fuzzify")]
CARRYING = ("carry", "firmness", "freedom", "carry_price", "retune")
OPTIONS = [(family, name) for family in FAMILIES for name in options_of(family)]


def variants(family, name):
    """A recipe in which the option acts, with each of its words, or with its gene at both ends."""
    option = options_of(family)[name]
    base = next(each for each in BASES if type(each) is family and not option.idle(each))
    values = {*option.words.values(), *((option.low, option.high) if option.gene else ())}
    values |= {"Mg / Al ; width / height"} if name == "derived" else set()
    return {replace(base, **{name: value}).canonical() for value in values}


@pytest.mark.parametrize(("family", "name"), OPTIONS)
def test_every_block_prints_differently_and_reads_back(family, name):
    recipes = variants(family, name)
    assert len(set(map(pseudocode, recipes))) == len(recipes) > 1
    assert {recipe_of(sentence_of(recipe)) for recipe in recipes} == recipes
    assert options_of(family)[name].step in family.outline


@pytest.mark.parametrize(("family", "name"), OPTIONS)
def test_every_block_is_in_the_full_grammar_and_in_the_docs(family, name):
    manual = "".join(Path("docs", page).read_text("utf-8") for page in ("grammar.md", "additive.md"))
    for block in blocks_of(options_of(family)[name]):
        assert all(re.search(rf"\b{block.rstrip('= {')}\b", text) for text in (grammar_text("full"), manual)), block


@cache
def training(name):
    if name == "large":  # With what the deep search looks for.
        rng = np.random.default_rng(0)
        table = pd.DataFrame(np.exp(rng.normal(size=(2600, 4))), columns=["width", "height", "a", "b"])
        table["day"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=2600), "D")
        y = np.log(table.width / table.height) + (table.day.dt.day_of_week > 4) + np.sin(3 * table.a) * (table.b > 1)
        return Training(make_dataset(table, y + rng.normal(size=2600), "regression"))
    table = pd.read_csv(f"examples/{name}.csv")
    if name == "glass":
        table["Mg"] = table["Mg"].round().astype(str)
    return Training(make_dataset(table.drop(columns="target"), table["target"], "classification"))


# The blocks for carried rules need some, and have this test in test_carried.py.
@pytest.mark.parametrize("name", [name for name in options_of(AdditiveRecipe) if name not in CARRYING])
def test_every_additive_block_changes_what_is_learned(name):
    recipes = variants(AdditiveRecipe, name)
    if options_of(AdditiveRecipe)[name].gene:  # To have no limit or threshold is to have one that is never reached.
        recipes = {recipe for recipe in recipes if write_block(options_of(AdditiveRecipe)[name], getattr(recipe, name))}
    if name == "bargains":
        recipes = {replace(recipe, limit=60) for recipe in recipes}
    tables = ("ecoli", "glass", "pima", "vehicle", "large")
    models = ({str(learn(recipe, training(table))) for recipe in recipes} for table in tables)
    assert any(len(distinct) == len(recipes) for distinct in models)


class Dearer(AdditiveRecipe, frozen=True):
    opening: ClassVar[str] = "dearer"
    factor: Annotated[int, Option(gene="factor", low=1, high=99, says="multiply the price by {}")] = 1

    def fit(self, training, cancel):
        return AdditiveRecipe.fit(replace(self, price=self.price * self.factor), training, cancel)


def test_a_family_of_ones_own_is_evolved_stored_and_opened(tmp_path):
    (tmp_path / "own.bnf").write_text("<learner> ::= dearer factor=1 | dearer factor=99")
    iris = pd.read_csv("examples/iris.csv")
    search = LearnerSearch(tmp_path / "own.bnf", population=6, generations=1, run_dir=tmp_path / "run")
    tables = [(iris.drop(columns="target"), iris["target"])]
    with pytest.raises(InputError, match="Unknown building block 'dearer'"):
        search.fit(tables)
    search.set_params(families=[Dearer]).fit(tables)
    assert [each.recipe.factor for each in search.front_["learner"]] == [99, 1]
    assert load_learner(tmp_path / "run", [Dearer]) == search.best_learner_
    assert str(search.best_learner_).startswith("multiply the price by 1\n")
    with pytest.raises(InputError, match="family of your own"):
        load_learner(tmp_path / "run")


class Ratio(AdditiveRecipe, frozen=True):
    opening: ClassVar[str] = "ratio"

    def fit(self, training, cancel):
        derived = (parse_derived("share = x0 / x1", training.dataset.schema),)
        return super().fit(training.on(training.dataset.with_derived(derived)), cancel)._replace(derived=derived)


def test_a_block_can_derive_a_column(tmp_path):
    X = np.exp(np.random.default_rng(0).normal(size=(300, 3)))
    y = X[:, 0] > X[:, 1]
    fitted = FuzzyRuleClassifier(Ratio(length=1), forbidden=[2]).fit(X, y)
    assert fitted.model_.tested_columns == ("share",) and fitted.score(X, y) > 0.98
    (tmp_path / "own.bnf").write_text("<learner> ::= ratio columns=1")
    search = LearnerSearch(tmp_path / "own.bnf", population=2, generations=1, families=[Ratio]).fit([(X, y)])
    for scores in (search.scores_, compare([(X, y)], [Ratio(length=1)]).by_table):
        assert scores["accuracy"][0] > 0.97 and 2 <= scores["conditions"][0] < 5


def test_a_family_needs_its_own_opening_and_an_option_on_each_field():
    class Twin(AdditiveRecipe, frozen=True):
        pass

    class Bare(AdditiveRecipe, frozen=True):
        opening: ClassVar[str] = "bare"
        extra: int = 0

    for sentence, family, message in (("addRules", Twin, "Give Twin an `opening`"), ("bare", Bare, "'extra' of Bare")):
        with pytest.raises(InputError, match=message):
            recipe_of(sentence, [family])
