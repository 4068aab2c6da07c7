"""Columns' shares, against Shapley values worked out from the definition."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, InputError, export_model, load
from rulewright.learning.summarising import summary_of
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition, Rule
from rulewright.model.schema import Column, Schema
from rulewright.model.sets import Rising
from rulewright.model.text.parsing import parse_model
from rulewright.model.text.printing import METHODS
from tests.export.engines import connect, create_table
from tests.model.random_models import KINDS, random_rows, random_rule_model

LOAN = parse_model(f"""risk: {METHODS["add"]}
always THEN good +1
IF debt is high (0 -> 10) THEN overdue +0.4
IF savings is high (0 -> 10) THEN good +4
IF debt is high (0 -> 10) AND late >= 1 THEN overdue +2
""")
APPLICANTS = pd.DataFrame({"debt": [10, 0, 0, 10], "savings": [0, 10, 10, 0], "late": [1, 1, 0, 0]})


def shapley(worth, players):
    orders = list(permutations(players))
    gains = dict.fromkeys(players, 0.0)
    for order in orders:
        for place, player in enumerate(order):
            gains[player] += (worth(frozenset(order[: place + 1])) - worth(frozenset(order[:place]))) / len(orders)
    return list(gains.values())


def lead(scores, toward):
    others = np.delete(scores, toward, axis=1)
    return scores[:, toward] - (others.mean(axis=1) if others.size else 0)


def shares_in(frame):
    return frame.filter(like="share: ").to_numpy()


def test_a_good_rule_that_does_not_fit_is_the_first_reason():
    first = LOAN.reasons(APPLICANTS, 4, typical=APPLICANTS).iloc[0]
    assert first[["reason_1", "reason_2", "reason_3"]].tolist() == ["savings", "debt", "late"]
    assert pd.isna(first["reason_4"])
    assert first[["typical", "share: savings", "share: debt", "share: late", "total"]].tolist() == pytest.approx(
        [-2.3, 2, 0.95, 0.75, 1.4]
    )
    other_way = LOAN.reasons(APPLICANTS, 1, toward="good", typical=APPLICANTS)
    assert other_way["reason_1"].fillna("").tolist() == ["", "savings", "savings", "late"]


@pytest.mark.parametrize("seed", range(8))
def test_shares_are_the_shapley_values_with_other_columns_drawn_from_the_typical_rows(seed):
    model = replace(random_rule_model(seed, KINDS[seed % 2], n_rules=8), conjunction="product")
    rows, players = random_rows(model, seed, 8), model.tested_columns
    background = rows[4:7]
    draws = np.array(list(product(range(3), repeat=len(players))))
    frame = model.reasons(rows, typical=background)
    for row in range(4):
        toward = model.schema.classes.index(frame["toward"][row]) if model.schema.classes else 0
        worths = {}
        for kept in product([False, True], repeat=len(players)):
            picks = np.where(kept, row, draws + 4)
            mixed = pd.DataFrame({name: rows[name].to_numpy()[picks[:, at]] for at, name in enumerate(players)})
            worths[frozenset(np.compress(kept, players).tolist())] = lead(model.scores(mixed), toward).mean()
        np.testing.assert_allclose(shares_in(frame)[row], shapley(worths.get, players), atol=1e-12)
        assert frame["typical"][row] == pytest.approx(worths[frozenset()])


@pytest.mark.parametrize("inference", ["add", "sum_vote", "max_vote", "first_match"])
def test_other_models_have_the_shapley_values_of_their_own_answer(inference):
    """Each condition's fit is the value itself, so the column's mean stands for the typical fit."""
    a, b, c = (Condition(name, Rising(0, 1)) for name in "abc")
    rules = (Rule((a, b), (0.0, 0.9)), Rule((c,), (0.7, 0.0)), Rule((b, c, a), (0.2, 0.5)))
    model = RuleModel(Schema(tuple(map(Column, "abc")), "y", (0, 1)), rules, (0.6, 0.4), inference, "minimum")
    rows = pd.DataFrame(np.random.default_rng(0).normal(0.4, 0.6, (30, 3)).clip(0, 1), columns=list("abc"))

    def worth(kept):
        mixed = rows.assign(**{name: rows[name].mean() for name in "abc" if name not in kept})
        return lead(model.scores(mixed), 1) if inference == "add" else model.predict_proba(mixed)[:, 1]

    np.testing.assert_allclose(shares_in(model.reasons(rows, typical=rows)).T, shapley(worth, "abc"), atol=1e-12)


@pytest.mark.parametrize("derived", [0, 7])
@pytest.mark.parametrize("kind", KINDS)
def test_shares_add_up_to_the_difference_from_a_typical_row(kind, derived):
    model = random_rule_model(3, kind, n_rules=25, derived=derived)
    rows = random_rows(model, 3, 40)
    frame, scores = model.reasons(rows, typical=rows), model.scores(rows)
    toward = [model.schema.classes.index(label) for label in frame["toward"]] if model.schema.classes else [0] * 40
    answers = [lead(scores, at) if model.inference == "add" else model.predict_proba(rows)[:, at] for at in toward]
    np.testing.assert_allclose(frame["typical"] + shares_in(frame).sum(axis=1), np.diag(answers), atol=1e-12)


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql"])
@pytest.mark.parametrize("seed", range(8))
def test_sql_gives_the_same_reasons(seed, dialect):
    model = replace(random_rule_model(seed, KINDS[seed % 2], derived=seed // 6), conjunction="product")
    rows = random_rows(model, seed)
    model = replace(model, summary=summary_of(model, model.read(rows)))
    with connect(dialect) as database:
        create_table(database, rows)
        results = database.execute(export_model(model, "sql", dialect=dialect, reasons=3)).fetchall()
    expected = model.reasons(rows, 3).filter(like="reason_").astype(object)
    assert [list(result[-3:]) for result in results] == expected.where(expected.notna(), None).to_numpy().tolist()


def test_a_fitted_model_holds_its_typical_row_and_its_importances(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.random((3000, 3)), columns=["large", "small", "idle"])
    fitted = FuzzyRuleRegressor().fit(rows, 3 * rows["large"] + rows["small"] + rng.normal(0, 0.05, 3000))
    fitted.model_.save(tmp_path / "model.json")
    frame = load(tmp_path / "model.json").reasons(rows, 1)
    assert frame["typical"][0] == pytest.approx(fitted.model_.scores(rows).mean(), abs=0.05)
    assert fitted.feature_importances_ == pytest.approx([0.9, 0.1, 0], abs=0.02)
    assert fitted.model_.importances(rows).tolist() == pytest.approx([0.9, 0.1, 0], abs=0.02)


def test_what_cannot_be_answered_is_refused():
    with pytest.raises(InputError, match="no typical row"):
        LOAN.reasons(APPLICANTS)
    with pytest.raises(InputError, match="--refit"):
        export_model(LOAN, "sql", reasons=2)
    with pytest.raises(InputError, match="Did you mean 'good'"):
        LOAN.reasons(APPLICANTS, toward="god", typical=APPLICANTS)
    with pytest.raises(InputError, match="from 1 to"):
        LOAN.reasons(APPLICANTS, 0, typical=APPLICANTS)
    votes = FuzzyRuleClassifier("furia").fit(APPLICANTS, [0, 1, 1, 0])
    with pytest.raises(InputError, match="rules that add"):
        export_model(votes, "sql", reasons=2)
