"""Derived columns: their values, their text, and models that test them."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rulewright import InputError, load
from rulewright.model.expressions import Operation
from rulewright.model.inputs.encoding import append_derived, encode
from rulewright.model.schema import Column, Schema
from rulewright.model.text.accounts import accounts
from rulewright.model.text.declarations import expression_text
from rulewright.model.text.parsing import parse_derived, parse_model
from rulewright.model.text.printing import METHODS
from tests.model.random_models import KINDS, random_rows, random_rule_model
from tests.model.test_text import NAMES

nan = np.nan
SCHEMA = Schema((*map(Column, ("a", "b", "net pay", "a/b")), Column("day", "date"), Column("job", "category", ("x",))))
TEXT = f"""risk: 2 rules, 3 conditions. {METHODS["regression"]}
where  debt_share = debt / income
   always                              THEN risk +1
1  IF debt_share is high (0.2 → 0.6)   THEN risk +4
2  IF age >= 30                        THEN risk +10
"""
COLUMNS = "column age: number\ncolumn other: number\ncolumn income: number\ncolumn debt: number"
MODEL = parse_model(TEXT + COLUMNS)
ROWS = pd.DataFrame({"age": [20, 40, 20, 20], "other": 0, "income": [10, 10, 0, nan], "debt": [4, 9, 5, 5]})


def derived_values(expression, rows):
    schema = SCHEMA.with_derived([parse_derived(f"it = {expression}", SCHEMA)])
    return encode(rows, schema, ["it"])[:, 0]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("a / b", [3, nan, nan, -0.25, nan]),
        ("a - b", [4, 0, nan, -5, nan]),
        ("a * b", [12, 0, nan, -4, nan]),
        ("a + b + 1", [9, 1, nan, 4, nan]),
        ("a-b-1", [3, -1, nan, -6, nan]),
        ("1 + a / 2 × b", [7, 1, nan, -1, nan]),
        ("log(a)", [np.log(6), nan, nan, nan, nan]),
        ("min(a, b, 1)", [1, 0, nan, -1, nan]),
        ("max(a, b)", [6, 0, nan, 4, nan]),
        ("distance(a, b)", [4, 0, nan, 5, nan]),
        ("min(b, 1 / a)", [1 / 6, nan, nan, -1, nan]),
    ],
)
def test_values_worked_by_hand(expression, expected):
    rows = {"a": [6, 0, nan, -1, np.inf], "b": [2, 0, 1, 4, 1]}
    np.testing.assert_array_equal(derived_values(expression, rows), expected)


def test_the_parts_of_dates_are_those_of_pandas():
    hours = np.random.default_rng(0).integers(-2_500_000, 2_500_000, 3000)
    days = pd.Series(pd.to_datetime(np.r_[hours * 3600, hours * 3600 - 1], unit="s")).mask(lambda s: s.index == 0)
    for part, expected in {"hour": days.dt.hour, "weekday": days.dt.day_of_week + 1, "month": days.dt.month}.items():
        np.testing.assert_array_equal(derived_values(f"{part}(day)", {"day": days}), expected)


def test_callers_pass_only_the_tables_own_columns():
    assert MODEL.used_columns == ("age", "income", "debt")
    for rows in (ROWS, ROWS.to_numpy(), pd.DataFrame(ROWS.to_numpy()), ROWS.drop(columns="other").assign(debt_share=9)):
        np.testing.assert_allclose(MODEL.predict(rows), [3, 15, 1, 1])
    with pytest.raises(InputError, match="no column 'income'"):
        MODEL.predict(ROWS.drop(columns="income"))


def test_the_printout_defines_the_column_and_counts_its_operator():
    assert str(MODEL).startswith(TEXT)
    assert "debt / income" in MODEL._repr_html_()
    more = f"{TEXT}IF debt_share < 9 THEN risk +1\nwhere idle = log(age)".replace("debt /", "(debt + age + 1) /")
    assert parse_model(more).n_conditions == 3 + 2


def test_explanations_show_the_value_and_credit_the_sources():
    np.testing.assert_array_equal(MODEL.explain(ROWS)["value: debt_share"], [0.4, 0.9, nan, nan])
    assert "age = 20, income = 0, debt = 5, debt_share = missing" in list(accounts(MODEL, ROWS))[2]
    assert MODEL.importances().to_dict() == pytest.approx({"age": 5 / 7, "other": 0, "income": 1 / 7, "debt": 1 / 7})


def test_a_learner_gets_the_values_that_prediction_works_out():
    schema = Schema((Column("a"), Column("b")))
    values = np.array([[6.0, 2.0], [1.0, 0.0]])
    extended, wider = append_derived(values, schema, [parse_derived("ratio=a/b", schema)])
    np.testing.assert_array_equal(extended, [[6, 2, 3], [1, 0, nan]])
    np.testing.assert_array_equal(encode(values, wider, list(wider.positions)), extended)
    assert wider.columns[2] == Column("ratio", expression=Operation("ratio", ("a", "b")))


@pytest.mark.parametrize(
    "text",
    ["a - b + 1", "a - (b + 1)", "(a + b) + 1", "a + b + 1", "a / (b × -2)", '(net pay - 1e+20) / "a/b"', "a - -1"],
)
def test_expressions_print_as_they_are_read(text):
    assert expression_text(parse_derived(f"it = {text}", SCHEMA).expression) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("it = a / net pai", "no column 'net pai' to derive from. Did you mean 'net pay'"),
        ("a = a / b", "there is a column 'a' already"),
        ("it = it + 1", "no column 'it'"),
        ("it = a", "needs an operator"),
        ("it = a /", "expected .*a column.* where the line ends"),
        ("a / b", "expected `=`"),
        ("it = logg(a)", "no operator 'logg'. Did you mean 'log'"),
        ("it = log(a, b)", "`log` is given 2 operands, but takes 1"),
        ("it = hour(a)", "`hour` takes dates, but 'a' is a number column"),
        ("it = hour(a + b)", "takes a column of dates"),
        ("it = job + 1", "'job' is a category column"),
        ("it = a + 1 / 0", "only numbers"),
        ("it = a * 1e999", "a number must be"),
        pytest.param("it = " + "log(" * 3000 + "a" + ")" * 3000, "at most 30 operators", id="deep"),
        pytest.param("it = a" + " - b" * 3000, "too long", id="long"),
    ],
)
def test_a_bad_definition_is_refused_with_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_derived(text, SCHEMA)


def test_mistakes_in_files_are_located(tmp_path):
    with pytest.raises(InputError, match="line 2: the table has no column 'incom'"):
        parse_model(TEXT.replace("/ income", "/ incom") + COLUMNS)
    with pytest.raises(InputError, match="line 2: there is a column 'debt_share' already"):
        parse_model(TEXT, schema=Schema(tuple(map(Column, ("age", "debt", "income", "debt_share"))), "risk"))
    MODEL.save(path := tmp_path / "model.json")
    saved = path.read_text()
    assert json.loads(saved)["version"] == 2
    path.write_text(saved.replace('"ratio"', '"power"'))
    with pytest.raises(InputError, match="damaged: there is no operator 'power'"):
        load(path)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999), st.sampled_from(KINDS), st.lists(NAMES, min_size=6, max_size=6, unique_by=str.strip))
def test_models_load_back_whatever_the_names(seed, kind, names):
    model = random_rule_model(seed, kind, names=names, derived=4)
    assert parse_model(model.to_text()) == model


@pytest.mark.parametrize("kind", KINDS)
def test_json_and_the_bare_printout_change_no_prediction(kind, tmp_path):
    for seed in range(6):
        model = random_rule_model(seed, kind, derived=4)
        rows = random_rows(model, seed)
        model.save(tmp_path / "model.json")
        assert load(tmp_path / "model.json") == model
        np.testing.assert_array_equal(parse_model(str(model)).predict(rows), model.predict(rows))
