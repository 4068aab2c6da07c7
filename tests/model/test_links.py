"""The log link, as a model that multiplies."""

import numpy as np
import pytest
from msgspec.structs import replace

from rulewright import InputError, load
from rulewright.model.links import LINKS
from rulewright.model.text.accounts import accounts
from rulewright.model.text.parsing import parse_model
from rulewright.model.text.printing import METHODS
from tests.model.random_models import random_rows, random_rule_model

SENTENCE = LINKS["log"].headings["add"]
TEXT = f"""claims: 2 rules, 2 conditions. {SENTENCE}
   always                    THEN claims × 0.1
1  IF age is low (30 → 20)   THEN claims × 1.44
2  IF bonus >= 5             THEN claims × 0.5
"""
MODEL = parse_model(TEXT)
ROWS = {"age": [20, 25, 40], "bonus": [0, 5, None]}


def test_factors_multiply_as_far_as_their_rules_fit():
    assert MODEL.link == "log"
    np.testing.assert_allclose(MODEL.predict(ROWS), [0.144, 0.1 * 1.2 * 0.5, 0.1])
    assert str(MODEL).startswith(TEXT)


def test_explanations_lead_to_the_prediction():
    explained = MODEL.explain(ROWS)
    np.testing.assert_allclose(explained.filter(regex="^part").sum(axis=1), explained["total"])
    np.testing.assert_allclose(np.exp(explained["total"]), explained["prediction"])
    lines = list(accounts(MODEL, ROWS))[1].splitlines()
    assert [line.split()[-1] for line in (lines[0], *lines[3:])] == ["0.06", "0.1", "1.2", "0.5", "0.06"]


def test_no_prediction_is_above_the_ceiling():
    model = parse_model(f"{TEXT}ceiling 0.12".replace("bonus", "ceiling"))
    rows = {"age": ROWS["age"], "ceiling": ROWS["bonus"]}
    np.testing.assert_allclose(model.predict(rows), [0.12, 0.06, 0.1])
    np.testing.assert_allclose(np.exp(model.explain(rows)["total"]), [0.144, 0.06, 0.1])
    assert ["held to the ceiling" in each for each in accounts(model, rows)] == [True, False, False]
    with pytest.raises(InputError, match="a ceiling is above 0"):
        parse_model(f"y: {METHODS['regression']}\nIF x > 0 THEN y +1\nceiling 5")


def test_any_weights_load_back_with_the_same_answers(tmp_path):
    for seed in range(10):
        model = replace(random_rule_model(seed, "regression"), link="log")
        rows = random_rows(model, seed)
        model.save(tmp_path / "model.json")
        assert load(tmp_path / "model.json") == model
        np.testing.assert_allclose(parse_model(model.to_text()).predict(rows), model.predict(rows), rtol=1e-14)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("× 1.44", "+1.44", "line 3: these rules multiply"),
        ("× 1.44", "× 0", "line 3: a factor must be above 0"),
        ("× 1.44", "× 1e308", "line 3: a factor is too large"),
        (SENTENCE, METHODS["regression"], "line 2: these rules have weights, not factors"),
        ("× 0.5", "× 0.5\nceiling 0", "a ceiling is above 0"),
        ("× 0.5", "× 0.5\nfloor 1", "line 5: this kind of model has no `floor`"),
    ],
)
def test_mistakes_are_reported_by_line(right, wrong, message):
    with pytest.raises(InputError, match=message):
        parse_model(TEXT.replace(right, wrong))


@pytest.mark.parametrize(("link", "message"), [("log", "does not go with classification"), ("probit", "no link")])
def test_a_link_must_suit_its_model(link, message, tmp_path):
    replace(random_rule_model(0, "add"), link=link).save(tmp_path / "model.json")
    with pytest.raises(InputError, match=message):
        load(tmp_path / "model.json")
