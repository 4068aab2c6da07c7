import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rulewright import InputError, load
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition, Rule
from rulewright.model.schema import Column, Schema
from rulewright.model.sets import AnyOf, Categories, Falling, Rising, Trapezoid
from rulewright.model.text.parsing import parse_model
from rulewright.model.text.rule_models import parse_rules
from tests.model.random_models import COMBINERS, KINDS, random_combiner, random_rows, random_rule_model

SCHEMA = Schema(
    (*map(Column, ("glucose", "bmi", "age")), Column("smoker", "category", ("daily", "never", "weekly"))),
    "diabetes",
    ("no", "yes"),
)
RULES = (
    Rule((Condition("glucose", Rising(95, 165)),), (0, 3.1), coverage=0.41),
    Rule((Condition("bmi", Rising(24, 32), gap=1), Condition("age", Falling(22, 34))), (0, 1.7), coverage=0.38),
    Rule((Condition("smoker", Categories(("daily", "weekly"))),), (0, 0.6), coverage=0.17),
)
MODEL = RuleModel(SCHEMA, RULES, (3.2, 0), "add", "product")
HEADING = (
    "diabetes: 3 rules, 4 conditions. Each rule adds its weight times its fit; the class with the highest total wins."
)
WORDS = (
    "if",
    "AND",
    "or",
    "then",
    "is",
    "not",
    "one of",
    "missing",
    "known",
    "high",
    "low",
    "either",
    "always",
    "covers",
)
WORDS += (
    "blend",
    "mean",
    "floor",
    "models",
    "column",
    "to",
    "1",
    "-1",
    "1e3",
    "True",
    "2020-01-01",
    "a",
    "b-",
    "x.y",
    "_",
)
NAMES = st.text(max_size=6) | st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(" ".join)
quick = settings(max_examples=80, deadline=None, derandomize=True, database=None)


def test_the_printout():
    assert str(MODEL).splitlines()[:5] == [
        HEADING,
        "   always                                                           THEN no +3.2",
        "1  IF glucose is high (95 → 165)                                    THEN yes +3.1   covers 41%",
        "2  IF (bmi is high (24 → 32) or missing) AND age is low (34 → 22)   THEN yes +1.7   covers 38%",
        "3  IF smoker is one of {daily, weekly}                              THEN yes +0.6   covers 17%",
    ]
    assert MODEL.to_text().startswith(str(MODEL))


def test_long_rules_wrap_within_120_characters_and_read_back():
    towns = tuple(f"town, AND or {number} on the river" for number in range(12))
    classes = tuple(f"a class called c{number}" for number in range(10))
    schema = Schema((Column("town", "category", (*towns, "z")), *SCHEMA.columns), "kind", classes)
    long = (Condition("town", Categories(towns), 1), *(each for rule in RULES for each in rule.conditions))
    rules = (Rule(long, tuple(range(10)), coverage=0.2), Rule(long[1:], (1,) + (0,) * 9, coverage=0.5))
    model = RuleModel(schema, rules, (0,) * 10, "add", "product")
    assert max(map(len, str(model).splitlines())) <= 120
    assert parse_model(model.to_text()) == model


def test_single_values_print_as_they_are():
    sets = Trapezoid(1, 1, 1, 1), AnyOf((Trapezoid(7, 7, 9, 9), Trapezoid(17, 17, 17, 17)))
    model = RuleModel(SCHEMA, (Rule(tuple(map(Condition, ("bmi", "age"), sets)), (0, 1)),), (0, 0), "add", "product")
    assert "IF bmi = 1 AND age is either (7 to 9 or 17)" in str(model)
    assert parse_model(model.to_text()) == model


def test_dates_print_as_dates():
    rule = Rule((Condition("day", Trapezoid(0, 1.5, 31, 31)),), (1.0,))
    model = RuleModel(Schema((Column("day", "date"),)), (rule,), (0.0,), "add", "product")
    assert "day is within (1970-01-01 → 1970-01-02T12:00 to 1970-02-01)" in str(model)


@quick
@given(st.integers(0, 999), st.sampled_from(KINDS), st.lists(NAMES, min_size=6, max_size=6, unique_by=str.strip))
def test_rule_models_load_back_whatever_the_names(seed, kind, names):
    model = random_rule_model(seed, kind, names=names)
    assert parse_model(model.to_text()) == model


@quick
@given(st.integers(0, 999), st.sampled_from(COMBINERS), st.lists(NAMES, min_size=5, max_size=5, unique=True))
def test_combiners_load_back_whatever_the_names(seed, method, names):
    model = random_combiner(seed, method, names=names)
    assert parse_model(model.to_text()) == model


@quick
@given(st.lists(st.floats(-1e99, 1e99), min_size=3, max_size=3), st.sampled_from(["number", "date"]))
def test_numbers_load_back_exactly(numbers, kind):
    low, high, weight = sorted(numbers)
    sets = (Rising(low, high), Falling(high, high), Rising(low, low), Trapezoid(low, low, high, weight))
    rule = Rule(tuple(Condition("x", each) for each in sets), (weight,))
    model = RuleModel(Schema((Column("x", kind),)), (rule,), (low,), "add", "product")
    assert parse_model(model.to_text()) == model


@pytest.mark.parametrize("kind", KINDS + COMBINERS)
def test_files_and_the_bare_printout_change_no_prediction(kind, tmp_path):
    for seed in range(6):
        model = (random_rule_model if kind in KINDS else random_combiner)(seed, kind)
        rows = random_rows(model, seed)
        model.save(tmp_path / "model.json")
        model.save(tmp_path / "model.txt")
        assert load(tmp_path / "model.json") == load(tmp_path / "model.txt") == model
        bare = parse_model(str(model))
        np.testing.assert_array_equal(bare.predict(rows), model.predict(rows))
        if model.schema.classes:
            np.testing.assert_allclose(bare.predict_proba(rows), model.predict_proba(rows), atol=1e-12)


def test_edits_by_hand_are_forgiven(tmp_path):
    text = f"""
        # Checked by the clinic.
        {HEADING.replace("3 rules", "9  rules")}
        always then no 3.2
        7) if glucose is high(95->165)then yes +3.1 covers 41 %   # was 170
        IF   bmi is high (24 -> 32) or  missing
           and age is low (22 <- 34)
           THEN yes 1.7   covers 38%

        1.\tIF smoker is daily or weekly THEN yes+.6 covers 17%
    """
    (tmp_path / "edited").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load(tmp_path / "edited", schema=SCHEMA) == MODEL


def test_an_edited_threshold_and_a_deleted_rule_change_the_answer():
    row = pd.DataFrame({"glucose": [130.0], "bmi": [40.0], "age": [20.0], "smoker": ["never"]})
    lines = MODEL.to_text().replace("165", "130").splitlines()
    assert MODEL.scores(row).tolist() == [[3.2, 1.55 + 1.7]]
    assert parse_model("\n".join(lines[:3] + lines[4:])).scores(row).tolist() == [[3.2, 3.1]]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("IF glucose", "IF glucse", "line 3: there is no column 'glucse'. Did you mean 'glucose'"),
        ("{daily, weekly}", "{daly}", "line 5: the column 'smoker' has no category 'daly'. Did you mean 'daily'"),
        ("yes +0.6", "yess +0.6", "line 5: there is no class 'yess'. Did you mean 'yes'"),
        ("(95 → 165)", "(165 → 95)", "line 3: these bounds describe low values"),
        ("(95 → 165)", "(95 → 95)", "line 3: a ramp needs two different bounds"),
        (
            "(95 → 165)",
            "(95 → )",
            r"line 3: expected a date, a name in double quotes or a number where it says '\) THEN",
        ),
        ("(95 → 165)", "(95 → 1e999)", "line 3: a number is beyond"),
        ("(95 → 165)", "(2020-01-01 → 2020-01-09)", "line 3: 'glucose' holds numbers, not dates"),
        ("(95 → 165)", "(2020-13-01 → 2021-01-09)", "line 3: 2020-13-01 is not a date"),
        ("high (95 → 165)", "within (9 to 1)", "line 3: the bounds on 'glucose' must go from smallest"),
        (" (95 → 165)", "", "line 3: 'glucose' holds numbers, so it needs bounds"),
        ("is one of {daily, weekly}", "> 3", "line 5: 'smoker' holds categories"),
        ("yes +3.1", "yes", "line 3: a weight is missing"),
        ("yes +3.1", "yes +3,1", "line 3: a weight is missing"),
        ("yes +3.1", "yes +3.1, yes +1", "line 3: 'yes' has two weights"),
        ("THEN yes +3.1   covers 41%", "THEN", "line 3: expected a name .*where the line ends"),
        ("or missing", "or missing (2)", "line 4: the fit of a gap"),
        ("always", "otherwise", "line 2: rules that add have `always`"),
        ("wins.", "wins. AND takes the least fit.", "line 1: cannot read 'AND takes the least"),
        ("Each rule adds", "Each rule does", "not a Rulewright model"),
    ],
)
def test_mistakes_are_reported_by_line(right, wrong, message):
    with pytest.raises(InputError, match=message):
        parse_model(MODEL.to_text().replace(right, wrong, 1))


def test_a_combiner_written_by_hand():
    text = """y: The answer is the mean of the rules' blends, each weighted by its fit times its certainty.
        always THEN mean(ridge, forest) certainty 0.5
        IF departure(forest) is high (0 -> 4) THEN 2*ridge -1
        models ridge, forest"""
    rows = pd.DataFrame({"ridge": [3.0], "forest": [4.0]})
    assert parse_model(text).predict(rows) == pytest.approx([(0.5 * 3.5 + 0.25 * 5) / 0.75])
    with pytest.raises(InputError, match=r"line 3: there is no listed model 'rigde'. Did you mean 'ridge'"):
        parse_model(text.replace("2*ridge", "2*rigde"))


def test_rules_to_start_from_need_no_heading_or_weights():
    rules = parse_rules("IF age >= 40 THEN yes\nIF smoker is not never", SCHEMA)
    assert [rule.weights for rule in rules] == [(0, 1), (0, 0)]
    assert rules[1].conditions == (Condition("smoker", Categories(("never",), negated=True)),)
    assert [rule.conditions for rule in parse_rules(MODEL.to_text(), SCHEMA)] == [rule.conditions for rule in RULES]


def test_the_notebook_view_shows_names_as_text():
    html = random_rule_model(0, "add", names=[f"<b>{number}" for number in range(6)])._repr_html_()
    assert "&lt;b&gt;" in html
    assert "<b>" not in html


@pytest.mark.parametrize("test", ["> 2021", "<= 2021", "is high (2020-06-01 -> 20210101)", "is near (2021 +- 5)"])
def test_a_year_is_not_taken_for_a_count_of_days(test):
    schema = Schema((Column("joined", "date"),))
    with pytest.raises(InputError, match="line 1: 'joined' holds dates, so it needs one such as"):
        parse_rules(f"IF joined {test}", schema)


def test_declarations_take_any_spelling_of_a_number_and_may_go_on():
    text = """y: The answer is the mean of the rules' blends, each weighted by its fit times its certainty.
        always THEN mean(a, b)
        models a, b
        classes 1, 2.5
        floor .001  # A remark.
        ORIGIN -1e+2
        unused 7up
        unused 1.10"""
    model = parse_model(text)
    assert (model.schema.classes, model.log_floor, model.origin) == ((1, 2.5), 0.001, -100)
    assert model.dropped == ("7up", "1.10")
    for wrong, message in {"low": "a number where it says 'low'", "1, 2": "one value", "1 = 2": "no `=`"}.items():
        with pytest.raises(InputError, match=f"line 5: expected {message}"):
            parse_model(text.replace(".001", wrong))


@pytest.mark.parametrize(
    ("method", "outcome"),
    [
        ("Each rule adds its weight times its fit; the total is the prediction, but never below 0.", "-2"),
        ("Each rule multiplies the prediction, as far as it fits.", "× 2"),
    ],
)
def test_a_long_heading_wraps_and_is_read_back(method, outcome):
    target = "median_house_value_in_dollars"
    model = parse_model(f"{target}: {method}\nIF age > 3 THEN {target} {outcome}")
    assert max(map(len, str(model).splitlines())) <= 120
    assert str(parse_model(str(model))) == str(model) and parse_model(str(model)).link == model.link
