"""A scorecard, read back from its text as a person with a pencil would."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rulewright import FuzzyRuleClassifier, InputError, export_model
from rulewright.cli.main import main
from rulewright.model.text.parsing import parse_model
from rulewright.model.text.printing import METHODS
from tests.model.random_models import random_rule_model

PIMA = pd.read_csv(Path(__file__).parents[2] / "examples" / "pima.csv")


def test_a_card_worked_by_hand():
    rules = f"always THEN no +{np.log(50)}\nIF late >= 1 THEN yes +{np.log(4)}\nIF age is high (20 -> 60) THEN no +0.5"
    card = export_model(parse_model(f"default: {METHODS['add']}\n{rules}"), "scorecard")
    lines = [line.split() for line in card.splitlines()]
    for line in ("start 600", "1 late >= 1 -40", "2 age is high (20 → 60) +14", "600 1.961%", "560 7.407%"):
        assert line.split() in lines
    assert "predicts default = yes below 487.1 points" in card


@pytest.mark.parametrize("rare", ["a", "z"])
def test_points_give_the_models_risk_within_the_stated_rounding(rare, tmp_path, capsys):
    model = FuzzyRuleClassifier().fit(PIMA.iloc[:, :-1], np.where(PIMA["target"] == "positive", rare, "m")).model_
    model.save(tmp_path / "model.json")
    options = ["--to", "scorecard", "--score", "500", "--odds", "10", "--pdo", "40"]
    assert main(["export", str(tmp_path / "model.json"), *options]) == 0
    card = capsys.readouterr().out
    points = np.array(re.findall(r"^\d+ .*  ([+-]\d+)\b", card, re.MULTILINE), float)
    scores = float(re.search(r"start +(\d+)", card)[1]) + model.explain(PIMA).filter(like="fit: ") @ points
    risks = model.predict_proba(PIMA)[:, model.schema.classes.index(rare)]
    slack = float(re.search(r"at most (\d+\.\d)", card)[1])
    assert np.abs(scores - (500 + 40 * np.log2((1 - risks) / risks / 10))).max() <= slack
    listed, percents = np.array(re.findall(r"^ *(\d+) +([\d.]+)%$", card, re.MULTILINE), float).T
    assert np.interp(scores, listed, percents / 100) == pytest.approx(risks, abs=0.015)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (random_rule_model(0, "regression"), {}, "two classes"),
        (parse_model(f"y: {METHODS['sum_vote']}\nIF a >= 1 THEN yes 1\notherwise THEN no 1"), {}, "--refit"),
        (parse_model(f"y: {METHODS['add']}\nIF a >= 1 THEN yes +1\nalways THEN no +1"), {"odds": 0}, "above 0"),
    ],
)
def test_what_has_no_scorecard_is_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        export_model(model, "scorecard", **options)
