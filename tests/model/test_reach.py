"""The smallest change that gives a row another class."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from rulewright import FuzzyRuleClassifier, InputError
from rulewright.model.text.parsing import parse_model
from rulewright.model.text.printing import METHODS
from tests.model.random_models import KINDS, random_rows, random_rule_model

LOAN = parse_model(f"""risk: {METHODS["add"]}
always THEN bad +3
IF income is high (0 -> 100) THEN good +2
IF savings is high (0 -> 10) THEN good +2.5
IF home is own THEN good +0.4
column income: number
column savings: number
column home: category {{own, rent}}
column age: number
""")
ROWS = pd.DataFrame({"income": [51, 0, 100], "savings": [0, 0, 10], "home": "rent", "age": 30})


def changed(rows, reached):
    new = reached.filter(like="new: ").rename(columns=lambda name: name.removeprefix("new: "))
    return rows.assign(**{name: cells.where(cells.notna(), rows[name]) for name, cells in new.items()})


def test_the_fewest_columns_move_the_least():
    reached = LOAN.reach(ROWS, "good")
    assert reached["reach"].tolist() == ["reached", "reached", "already"]
    assert reached["changes"].tolist() == [1, 2, 0]
    np.testing.assert_array_equal(reached[["new: income", "new: savings"]], [[np.nan, 8], [26, 10], [np.nan] * 2])


def test_only_the_allowed_columns_change():
    assert LOAN.reach(ROWS, "good", ["income", "home", "age"])["reach"].tolist() == ["impossible"] * 2 + ["already"]
    assert LOAN.reach(ROWS.assign(savings=7), "good", "home")["new: home"].fillna("").tolist() == ["own", "", ""]
    with pytest.raises(InputError, match="Did you mean 'income'"):
        LOAN.reach(ROWS, "good", "incme")


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "regression"])
@pytest.mark.parametrize("seed", range(3))
def test_every_answer_crosses(seed, kind):
    model = random_rule_model(seed, kind, n_rules=10, derived=seed % 2)
    rows = random_rows(model, seed, 12)
    predicted = model.predict(rows)
    goal = min(set(predicted.tolist()), key=predicted.tolist().count)
    reached = model.reach(rows, goal)
    assert ((reached["reach"] == "already") == (predicted == goal)).all()
    crossed = model.predict(changed(rows, reached)) == goal
    assert (crossed == reached["reach"].isin(["already", "reached"])).all()


def test_no_change_on_the_whole_grid_is_smaller():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(0, 13, (2000, 3)), columns=list("abc"))
    risk = rows["a"] * rows["b"] / 12 + np.abs(rows["c"] - 6) + rng.normal(0, 1, 2000)
    model = FuzzyRuleClassifier().fit(rows, risk > 9).model_
    grid = pd.DataFrame(product(range(13), repeat=3), columns=list("abc"))
    goals = grid[model.predict(grid)].to_numpy()
    moves = np.abs(changed(rows[:60], model.reach(rows[:60], True)) - rows[:60]).to_numpy()
    assert {1, 2} <= set(np.count_nonzero(moves, axis=1))
    for row, move in zip(rows.to_numpy(), moves, strict=False):
        best = min((np.count_nonzero(each), each.sum()) for each in np.abs(goals - row))
        assert (np.count_nonzero(move), move.sum()) == best


def test_an_ordered_column_moves_to_the_nearest_grade_that_works():
    grades = pd.Categorical(np.repeat(list("ABCDE"), 40), ordered=True)
    model = FuzzyRuleClassifier().fit(pd.DataFrame({"grade": grades}), grades >= "D").model_
    assert model.reach({"grade": ["E"]}, False)["new: grade"].tolist() == ["C"]
