"""Every kind of outcome through text, JSON, explanations, the report and each export."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, FuzzyRuleSurvival, InputError, load, write_report
from rulewright.model.text.accounts import accounts
from rulewright.model.text.parsing import parse_model
from tests.export.engines import RUNNERS, assert_agrees, run_fll

STAGES = ["none", "mild", "10", "2", "very bad"]
RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(RANDOM.random((800, 3)).round(3), columns=["a", "b", "years"])
ROWS["stage"] = pd.Categorical.from_codes(RANDOM.integers(5, size=800), STAGES, ordered=True)
SCORE = (3 * ROWS["a"] - 3 * ROWS["b"] + 0.8 * ROWS["stage"].cat.codes - 2).to_numpy()
LATENT, TIMES = SCORE + RANDOM.logistic(size=800), RANDOM.exponential(np.exp(-SCORE)).round(3)
EVENTS, COUNTS = np.where(LATENT > 1, "bad", "good"), RANDOM.poisson(np.exp(SCORE) * ROWS["years"])
# The estimator, the target, and the link that they must give.
CASES = {
    "odds": (FuzzyRuleClassifier(), EVENTS, "odds"),
    "threshold": (FuzzyRuleClassifier(threshold=0.1), EVENTS, "odds"),
    "later class": (FuzzyRuleClassifier(threshold=0.9, positive_class=True), LATENT < 1, "odds"),
    "votes": (FuzzyRuleClassifier("furia", threshold=0.2), EVENTS, None),
    "floored": (FuzzyRuleRegressor(loss="squared_error"), (4 * SCORE - 2).clip(0).round(1), "floored"),
    "rate": (FuzzyRuleRegressor(), COUNTS, "log"),
    "ceiling": (FuzzyRuleRegressor(loss="gamma"), np.exp(SCORE).clip(0, 2), "log"),
    "quantile": (FuzzyRuleRegressor(quantile=0.9), LATENT, None),
    "grades": (
        FuzzyRuleClassifier(),
        pd.cut(LATENT, [-99, -1, 0, 2, 99], labels=["low", "mid", "high", "7"]),
        "ordinal",
    ),
    "survival": (FuzzyRuleSurvival(), np.rec.fromarrays([TIMES < 3, TIMES.clip(0, 3)], names="died,days"), "hazard"),
}
GAPPY = ROWS[:150].astype({"stage": object}).replace("mild", "unheard of").mask(RANDOM.random((150, 4)) < 0.1)


@cache
def learned(case, columns=("a", "b", "stage")):
    estimator, target, link = CASES[case]
    more = {"exposure": ROWS["years"]} if case == "rate" else {}
    model = estimator.fit(ROWS[list(columns)], target, **more).model_
    assert model.link == link and set(model.used_columns) == set(columns)
    assert case != "ceiling" or 2 == model.ceiling < np.exp(model.scores(ROWS)).max()
    return model


@pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
@pytest.mark.parametrize("case", CASES)
def test_exports_agree_with_predict(case, runner, tmp_path):
    assert_agrees(runner, learned(case), GAPPY, tmp_path)


@pytest.mark.parametrize("case", ["odds", "threshold", "later class", "floored", "rate", "ceiling", "survival"])
def test_fuzzylite_agrees_with_predict(case, tmp_path):
    assert_agrees(run_fll, learned(case, ("a", "b")), GAPPY, tmp_path)


@pytest.mark.parametrize("case", CASES)
def test_the_printout_the_text_and_the_json_are_the_model(case, tmp_path):
    model = learned(case)
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json") == model
    assert parse_model(model.to_text()).to_text() == model.to_text()
    for loaded in map(parse_model, (str(model), model.to_text())):
        assert str(loaded) == str(model)
        np.testing.assert_array_equal(loaded.predict(GAPPY), model.predict(GAPPY))
        if model.schema.classes:
            np.testing.assert_array_equal(loaded.predict_proba(GAPPY), model.predict_proba(GAPPY))
        if model.survival:
            np.testing.assert_array_equal(loaded.predict_survival(GAPPY, 1.0), model.predict_survival(GAPPY, 1.0))


@pytest.mark.parametrize("case", CASES)
def test_explanations_give_predicts_answer(case):
    model = learned(case)
    frame = model.explain(GAPPY)
    np.testing.assert_array_equal(frame["prediction"], model.predict(GAPPY))
    np.testing.assert_allclose(frame.filter(like="part:").sum(axis=1), model.scores(GAPPY).sum(axis=1), atol=1e-9)
    for account, answer in zip(accounts(model, GAPPY), model.predict(GAPPY).tolist(), strict=True):
        assert (str(answer) if model.schema.classes else f"{answer:.6g}") in account.splitlines()[0]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("threshold", "threshold of 10%"),
        ("rate", "deviance"),
        ("ceiling", "before the ceiling"),
        ("quantile", "pinball"),
        ("grades", "odds ×"),
        ("survival", "concordance"),
    ],
)
def test_the_report_scores_each_by_its_own_figures(case, words, tmp_path):
    write_report(learned(case), tmp_path / "page.html", ROWS, CASES[case][1])
    assert words in (tmp_path / "page.html").read_text(encoding="utf-8")


RISK = """Risk of default = yes: Start at 20%; each rule multiplies the odds, as far as it fits.
order grade = A, B, C, D
IF grade is high ("A" -> "C") THEN odds * 4
IF grade is low ("B" -> "A") THEN odds * 0.5
classes no, yes
threshold 0.5
"""
GRADES = """pain: Each rule multiplies the odds of being above any one grade, as far as it fits.
IF x >= 1 THEN odds * 3
start none = 0.5, some = 0.25, much = 0.25
"""
HAZARD = """days: Each rule multiplies the hazard, as far as it fits; the product is the hazard ratio.
IF x >= 1 THEN hazard * 2
event died
survival 10 = 0.81, 20 = 0.5
"""


def test_hand_worked_models():
    risk, rows = parse_model(RISK), {"grade": ["A", "B", "C", "D", "E"]}
    np.testing.assert_allclose(risk.predict_proba(rows)[:, 1], [1 / 9, 1 / 3, 1 / 2, 1 / 2, 1 / 5])
    assert risk.predict(rows).tolist() == ["no", "no", "yes", "yes", "no"]
    # The classes are sorted: much, none, some.
    np.testing.assert_allclose(parse_model(GRADES).predict_proba({"x": [0, 1]}), [[0.25, 0.5, 0.25], [0.5, 0.25, 0.25]])
    survival = parse_model(HAZARD).predict_survival({"x": [0, 1]}, [0, 5, 20])
    np.testing.assert_allclose(survival, [[1, 0.9, 0.5], [1, 0.81, 0.25]])


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (RISK, "20%", "120%", "between 0 and 100%"),
        (RISK, "classes no, yes", "", "must name the two classes"),
        (RISK, "= yes:", "= maybe:", "no class 'maybe'"),
        (RISK, "odds * 4", "odds +4", "THEN odds × 1.5"),
        (RISK, "threshold 0.5", "threshold 5", "between 0 and 1"),
        (RISK, "threshold 0.5", "threshold 0.5\ncosts missed = 9", "threshold of 0.1"),
        (RISK, '"C"', '"Z"', "no category 'Z'"),
        (RISK, '"A" -> "C"', '"C" -> "A"', "describe low values"),
        (RISK, "order grade = A, B, C, D", "", "has no order"),
        (GRADES, "some = 0.25", "some = 0", "above 0"),
        (GRADES, "start", "# start", "must give the grades"),
        (HAZARD, "20 = 0.5", "20 = 0.9", "must fall"),
        (HAZARD, "event died", "", "go with an `event`"),
    ],
)
def test_mistakes_in_edited_text_are_named(text, old, new, message):
    with pytest.raises(InputError, match=message):
        parse_model(text.replace(old, new))
