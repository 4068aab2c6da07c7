"""Files written by format version 1. They are never rewritten: every later release must open them, whole."""

import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

from rulewright import load
from rulewright.data.dataset import make_dataset
from rulewright.design.learner_files import load_learner
from rulewright.design.run_folder import read_run
from rulewright.design.search.loop import Budget, Search
from rulewright.design.sentences import recipe_of

KEPT = Path(__file__).with_name("version_1")
EXAMPLES = Path(__file__).parents[2] / "examples"
ANSWERS = json.loads((KEPT / "answers.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("suffix", ["json", "txt"])
@pytest.mark.parametrize("name", ANSWERS)
def test_a_model_gives_the_answers_that_it_gave(name, suffix):
    model, kept = load(KEPT / "models" / f"{name}.{suffix}"), ANSWERS[name]
    rows = pd.read_csv(EXAMPLES / kept["table"]).iloc[kept["rows"]]
    answers = model.predict_proba(rows) if model.schema.classes else model.predict(rows)
    np.testing.assert_allclose(answers, kept["answers"], atol=1e-8)
    assert (model.n_rules, model.n_conditions) == (kept["rules"], kept["conditions"])


def test_learners_keep_their_settings():
    additive, covering = (load_learner(KEPT / f"{name}.json").recipe for name in ("additive", "covering"))
    assert (additive.cuts, additive.covering, additive.ridge, additive.price) == ("range", "reweighting", 0.4, 1.5)
    assert covering.fuzzify and covering.stretch and covering.conjunction == "product"


def test_a_run_opens_and_extends(tmp_path):
    folder = shutil.copytree(KEPT / "run", tmp_path / "run")
    run = read_run(folder)
    winner = recipe_of(run.winner.sentence)
    assert load_learner(folder).recipe == load_learner(folder / run.winner.file).recipe == winner
    choices = msgspec.structs.asdict(run.settings) | {"grammar": KEPT / "grammar.bnf"}
    iris = pd.read_csv(EXAMPLES / "iris.csv")
    table = make_dataset(iris.drop(columns="target"), iris["target"], "classification")
    extended = Search({"iris": table}, folder=folder, **choices).execute(Budget(generations=2))
    assert len(extended.history) == 2 and extended.history[0] == run.history[0]
