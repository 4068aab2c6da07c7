import numpy as np
import pandas as pd
import pytest

from rulewright.model.text.accounts import accounts
from rulewright.model.text.parsing import parse_model
from rulewright.model.text.printing import METHODS
from tests.model.random_models import COMBINERS, KINDS, random_combiner, random_rows, random_rule_model

ROWS = pd.DataFrame({"a": [5.0, 0.0, 10.0, np.nan], "b": [1.0, 1.0, 0.0, 0.0], "c": ["u", "v", "new", None]})
MODEL = parse_model(f"""y: {METHODS["add"]}
    always THEN no +1
    IF a is high (0 -> 10) THEN yes +4
    IF b >= 1 AND c is u THEN no +2
    column a: number
    column unused: number
    column b: number
    column c: category {{u, v}}""")


@pytest.mark.parametrize("kind", KINDS)
def test_the_parts_add_up_to_the_prediction(kind):
    for seed in range(8):
        model = random_rule_model(seed, kind)
        rows = random_rows(model, seed)
        explained = model.explain(rows)
        parts = explained.filter(regex="^part: ")
        endings = [f" for {label}" for label in model.schema.classes] or [""]
        totals = np.column_stack([parts.loc[:, parts.columns.str.endswith(end)].sum(axis=1) for end in endings])
        np.testing.assert_allclose(totals, model.scores(rows), rtol=0, atol=1e-12)
        np.testing.assert_array_equal(explained["prediction"], model.predict(rows))


def test_a_hand_worked_explanation():
    explained = MODEL.explain(ROWS)
    assert explained["fit: 1"].tolist() == [0.5, 0, 1, 0]
    assert explained["part: 1 for yes"].tolist() == [2, 0, 4, 0]
    assert explained["total: no"].tolist() == [3, 1, 1, 1]
    assert explained["value: c"].fillna("gap").tolist() == ["u", "v", "(unseen)", "gap"]
    assert next(accounts(MODEL, ROWS)).splitlines() == [
        "y = no, with probability 73.1%",
        "a = 5, b = 1, c = u",
        "Rule                      Fit  no  yes",
        "      always                   +1",
        "1     a is high (0 → 10)  0.5       +2",
        "2     b >= 1 AND c is u     1  +2",
        "      total                    +3   +2",
    ]


def test_a_stretched_rule_is_named():
    model = parse_model(f"""y: {METHODS["sum_vote"]}
        IF a is high (0 -> 10) AND b >= 2 THEN yes 0.9 certainties (0.8, 0.9)
        otherwise THEN no 1""")
    explained = model.explain(ROWS)
    assert explained["stretched"].tolist() == [True, False, True, False]
    assert explained["part: 1 for yes"].tolist() == [0.8 * 2 / 4 * 0.5, 0, 0.8 * 2 / 4, 0]
    assert explained["part: base for no"].tolist() == [0, 1, 0, 1]
    assert "stretched" in next(accounts(model, ROWS))


@pytest.mark.parametrize("kind", KINDS + COMBINERS)
def test_each_row_has_an_account_that_opens_with_its_answer(kind):
    model = (random_rule_model if kind in KINDS else random_combiner)(0, kind)
    rows = random_rows(model, 0, 20)
    for account, answer in zip(accounts(model, rows), model.predict(rows).tolist(), strict=True):
        if pd.isna(answer):
            assert account == "no answer, since no model has a prediction"
        else:
            assert (str(answer) if model.schema.classes else f"{answer:.6g}") in account.splitlines()[0].replace(
                "\\", ""
            )


def test_coverage_precision_and_importances():
    frame = MODEL.to_frame(ROWS, ["no", "no", "yes", "yes"])
    assert frame["conditions"].tolist() == ["a is high (0 → 10)", "b >= 1 AND c is u"]
    assert frame[["class", "weight", "coverage"]].to_numpy().tolist() == [["yes", 4, 0.375], ["no", 2, 0.25]]
    assert frame["precision"].tolist() == pytest.approx([1 / 1.5, 1], abs=1e-6)
    first, second = 4 * (0.375 * 0.625) ** 0.5, 2 * (0.25 * 0.75) ** 0.5
    expected = np.array([first, 0, second / 2, second / 2]) / (first + second)
    np.testing.assert_allclose(MODEL.measured(ROWS).importances()[["a", "unused", "b", "c"]], expected)
    sizes = MODEL.reasons(ROWS, typical=ROWS).filter(like="share: ").pow(2).mean()
    np.testing.assert_allclose(MODEL.importances(ROWS)[["a", "b", "c"]], sizes / sizes.sum())


def test_an_explanation_joins_to_shuffled_rows():
    shuffled = ROWS.iloc[[2, 0, 1]]
    joined = shuffled.join(MODEL.explain(shuffled))
    assert joined["value: a"].tolist() == [10, 5, 0]
    assert joined["value: c"].tolist() == ["(unseen)", "u", "v"]


@pytest.mark.parametrize("kind", COMBINERS)
def test_a_combiners_explanation_has_the_rows_index(kind):
    model = random_combiner(0, kind)
    rows = random_rows(model, 0)[::-1]
    explained = model.explain(rows)
    assert explained.index.tolist() == rows.index[explained["row"]].tolist()


def test_precision_is_not_measured_on_labels_of_another_kind():
    with pytest.raises(ValueError, match="No label is one of the model's classes"):
        MODEL.to_frame(ROWS, [3, 4, 4, 3])
