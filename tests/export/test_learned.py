"""Models as the learners really make them."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest

from rulewright import FuzzyCombinerClassifier, FuzzyCombinerRegressor, FuzzyRuleClassifier, FuzzyRuleRegressor, load
from rulewright.evolution.grammar import parse_grammar
from rulewright.evolution.trees import Trees
from rulewright.learning.named import named_learners
from rulewright.model.text.parsing import parse_model
from tests.export.engines import RUNNERS, assert_agrees, run_fll

EXAMPLES = Path(__file__).parents[2] / "examples"
SENTENCES = Trees(parse_grammar((files("rulewright.design") / "grammars" / "full.bnf").read_text(encoding="utf-8")))
CASES = {
    **{name: (FuzzyRuleClassifier(name), "penguins") for name in named_learners()},
    **{f"sentence {n}": (FuzzyRuleClassifier(SENTENCES.create(Random(n)).sentence), "penguins") for n in range(4)},
    "numeric": (FuzzyRuleClassifier(), "glass"),
    "regressor": (FuzzyRuleRegressor(), "concrete"),
    **{name: (FuzzyCombinerRegressor(name), "concrete_predictions") for name in ("auto", "profess", "gradient")},
    "probabilities": (FuzzyCombinerClassifier(), "vehicle_predictions"),
}


@cache
def learned(case):
    """The model, and rows with further gaps."""
    estimator, name = CASES[case]
    table = pd.read_csv(EXAMPLES / f"{name}.csv").sample(200, random_state=0).reset_index(drop=True)
    rows, target = table.drop(columns="target"), table["target"]
    rng = np.random.default_rng(0)
    model = estimator.fit(rows.mask(rng.random(rows.shape) < 0.02), target).model_
    return model, rows.mask(rng.random(rows.shape) < 0.1).replace("Dream", "Elsewhere")[:100]


@pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
@pytest.mark.parametrize("case", CASES)
def test_exports_agree_with_predict(case, runner, tmp_path):
    assert_agrees(runner, *learned(case), tmp_path)


@pytest.mark.parametrize("case", ["numeric", "regressor"])
def test_the_defaults_run_in_fuzzylite(case, tmp_path):
    assert_agrees(run_fll, *learned(case), tmp_path)


@pytest.mark.parametrize("case", CASES)
def test_text_and_json_load_back(case, tmp_path):
    model, rows = learned(case)
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json") == model
    loaded = parse_model(model.to_text())
    assert loaded.to_text() == model.to_text()
    pd.testing.assert_frame_equal(loaded.explain(rows), model.explain(rows), check_exact=True)
