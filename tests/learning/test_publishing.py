import numpy as np
import pandas as pd
import pytest

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, load
from rulewright.cli.main import main
from rulewright.data.dataset import make_dataset
from rulewright.evaluation.cross_validation import matrix_for
from rulewright.evaluation.scoring import training_overlap
from rulewright.model.inputs.cells import category_codes
from rulewright.model.links import LINKS
from rulewright.model.packed import corners
from rulewright.model.schema import Column
from rulewright.model.summaries.profiles import with_categories
from rulewright.model.text.parsing import parse_model
from tests.export.engines import RUNNERS, assert_agrees, run_fll


def patients(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "name": [f"secret{seed}x{row}" for row in range(rows)],
            "ward": rng.choice(["north", "hidden_south", "hidden_east", "hidden_west"], rows),
            "age": rng.uniform(20, 90, rows),
            "salary": rng.normal(50_000, 9_000, rows),
        }
    )
    return X, ((X["ward"] == "north") | (X["age"] > 75)).astype(int)


def test_a_file_names_only_what_its_rules_name(tmp_path):
    X, y = patients()
    model = FuzzyRuleClassifier(forbidden=["name"]).fit(X, y).model_
    assert model.used_columns == ("ward", "age")
    assert model.schema.by_name()["salary"] == Column("salary")
    for name in ("model.json", "model.txt"):
        model.save(tmp_path / name)
        text = (tmp_path / name).read_text("utf-8")
        assert "north" in text and "secret" not in text and "hidden" not in text
        assert load(tmp_path / name).schema == model.schema
    assert (model.predict(X) == y).mean() > 0.98
    assert model.explain(X)["value: ward"].tolist() == X["ward"].tolist()
    np.testing.assert_array_equal(matrix_for(model, make_dataset(X, y, "classification")), model.read(X))
    edited = parse_model(model.to_text().replace(" north ", " hidden_east "))
    assert edited.predict(X[:1].assign(ward="hidden_east", age=30)) == [1]


@pytest.mark.parametrize(
    ("categories", "named"),
    [
        (("a", "b", "c"), {"a"}),
        (("A", "a", "b"), {"a"}),
        (("B", "a", "b"), {"a"}),
        (("1", "1.1", "1.10", "2"), {"1.1", "2"}),
        (("NA", "a", "b"), {"a"}),
        (("f", "t"), {"t"}),
        (("False", "True"), {"False"}),
    ],
)
def test_leaving_categories_unlisted_changes_no_match(categories, named):
    def meanings(column):
        codes = category_codes([*categories, "A", " a ", "B", "z", "1.100", 2.0, 1.1, True, 0, "NA", None], column)
        found = (column.categories[int(code)] if code >= 0 else code for code in codes)
        return [each if each in named else "missing" if each != each else "other" for each in found]

    whole = Column("c", "category", categories)
    assert meanings(with_categories(whole, named)) == meanings(whole)


def test_training_rows_are_still_recognised():
    X, y = patients(2000)
    model = FuzzyRuleClassifier(forbidden=["name"]).fit(X, y).model_
    assert training_overlap(model, X[::-1]).reason.startswith("They are the training table.")
    assert "were trained on" in training_overlap(model, X[:900]).verdict
    assert training_overlap(model, patients(2000, seed=1)[0]).verdict == "These rows were not trained on."


def test_two_models_do_not_point_to_the_row_between_them():
    X, y = patients(2001)
    X.loc[2000, "age"] = 117.0
    without, whole = (FuzzyRuleClassifier(forbidden=["name"]).fit(X[:n], y[:n]).model_ for n in (2000, 2001))
    bits = [np.unpackbits(np.frombuffer(model.trained_on.majorities, np.uint8)) for model in (without, whole)]
    assert 0.4 < np.mean(bits[0] != bits[1]) < 0.6
    assert without.schema.by_name()["age"].span == whole.schema.by_name()["age"].span == (20, 90)
    assert all(rule.coverage == round(rule.coverage, 2) for rule in whole.rules)


def test_a_profile_by_hand():
    X = pd.DataFrame({"x": [*range(1, 101), *[np.nan] * 25]})
    (column,) = FuzzyRuleRegressor().fit(X, X["x"].fillna(0)).model_.schema.columns
    assert column == Column("x", gap_share=0.2, span=(5, 96), cuts=(21, 41, 61, 81), shares=(0.21, 0.2, 0.2, 0.2, 0.19))


@pytest.mark.parametrize("shape", [np.positive, np.negative, np.abs, np.sign, lambda x: 1.0 * (abs(x) < 0.5)])
def test_a_blank_that_training_never_had_adds_what_rows_add_on_average(shape):
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=1000)})
    fitted = FuzzyRuleRegressor().fit(X, 10 * shape(X["x"]))
    answers = fitted.predict(X)
    assert fitted.predict(pd.DataFrame({"x": [np.nan]})) == pytest.approx(answers.mean(), abs=0.02 * np.ptp(answers))


@pytest.mark.parametrize("learner", ["default", "furia", "ripper"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_blank_gets_the_usual_class_in_every_form(learner, sign, tmp_path):
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=600)})
    model = FuzzyRuleClassifier(learner).fit(X, (sign * X["x"] > 0.6).astype(int)).model_
    rows = pd.DataFrame({"x": [np.nan, -2, 2]})
    assert model.predict(rows)[0] == 0
    np.testing.assert_array_equal(parse_model(str(model)).predict_proba(rows), model.predict_proba(rows))
    for runner in (RUNNERS[name] for name in ("sqlite", "python", "onnx")):
        assert_agrees(runner, model, rows, tmp_path)


def test_predict_names_what_training_did_not_prepare_it_for(tmp_path, capsys):
    def notes(rows):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        assert not main(["predict", str(tmp_path / "model.json"), str(tmp_path / "rows.csv")])
        return [line for line in capsys.readouterr().err.splitlines() if line.startswith("In ")]

    X, y = patients()
    FuzzyRuleClassifier(forbidden=["name"]).fit(X, y).model_.save(tmp_path / "model.json")
    assert notes(X) == notes(patients(seed=1)[0].assign(salary=None)) == []
    odd = X[:100].assign(ward="N", age=[None, 400, 9999, *[50] * 97])
    assert notes(odd) == [
        "In 'ward', rows with a category that no rule names: 100 (such as 'N'). In training they were 77%.",
        "In 'age', rows with a gap, where training had none: 1. Each counts as a typical row.",
        "In 'age', rows far outside the training rows' usual 20 to 89: 2. Check the unit.",
    ]


def test_a_bare_printout_tells_cases_apart_as_the_model_does():
    X = pd.DataFrame({"gene": ["AA", "Aa", "aa"] * 40})
    model = FuzzyRuleClassifier().fit(X, X["gene"] == "Aa").model_
    assert parse_model(str(model)).predict(X[:3]).tolist() == model.predict(X[:3]).tolist() == [False, True, False]


def test_fuzzylite_gives_a_blank_the_same_answer(tmp_path):
    X, y = patients()
    model = FuzzyRuleClassifier().fit(X[["age"]], y).model_
    assert_agrees(run_fll, model, pd.DataFrame({"age": [np.nan, 80]}), tmp_path)


def test_what_was_learned_or_stated_of_blanks_stays():
    X, y = patients()
    stated = FuzzyRuleClassifier(initial_rules="IF age > 75 or missing THEN 1").fit(X[["age"]], y).model_
    assert stated.rules[0].conditions[0].gap == 1
    gapped = FuzzyRuleClassifier().fit(X[["age"]].mask(X["salary"] < 40_000), y).model_
    assert {condition.gap for rule in gapped.rules for condition in rule.conditions} <= {0, 1}


@pytest.mark.parametrize("rows", [40, 100])
def test_an_outlier_gets_no_fuzzy_set_of_its_own(rows):
    X = pd.DataFrame({"salary": [943_712, *np.random.default_rng(0).uniform(20_000, 90_000, rows)]})
    model = FuzzyRuleClassifier("fuzzy-cn2").fit(X, X["salary"] > 50_000).model_
    bounds = [bound for rule in model.rules for each in rule.conditions for bound in corners(each.set)]
    assert 50_000 < max(filter(np.isfinite, bounds)) < 100_000


def test_blanks_that_fit_as_their_rules_cover_are_said_once():
    heading = "y: " + LINKS["identity"].headings["add"]
    rules = [
        "IF a > 0 THEN y +1  covers 41%  blanks (0.41)",
        "IF b > 0 THEN y +10  covers 7%  blanks (0.07)",
        "IF c > 0 THEN y +100  covers 0.3%  blanks (0.003)",
        "IF d > 0 THEN y +1000  covers 20%",
        "IF e > 0 or missing THEN y +10000  covers 20%",
    ]
    model = parse_model("\n".join([heading, *rules]))
    assert [
        line[line.index("blanks") :] for line in str(model).splitlines() if "blanks " in line and line[0] != "#"
    ] == [
        "blanks (0)",
        "blanks as covered",
    ]
    assert parse_model(str(model)).predict(dict.fromkeys("abcde")) == pytest.approx(0.41 + 0.7 + 0.3 + 10_000)


@pytest.mark.parametrize("first", ["(a > 0 or missing)", "a is missing"])
@pytest.mark.parametrize("written", [0, 1])
def test_blanks_agree_with_a_condition_that_says_missing(first, written):
    rule = f"IF {first} AND b > 0 THEN y +1  blanks ({written}, 0.94)"
    model = parse_model(f"y: {LINKS['identity'].headings['add']}\n{rule}")
    assert "blanks (1, 0.94)" in str(model)
    assert parse_model(str(model)).predict(dict.fromkeys("ab")) == pytest.approx(0.94)


@pytest.mark.parametrize("form", [lambda model: model, str])
def test_rules_to_start_from_keep_their_positive_class(form):
    X, y = patients()
    X, y = X[["age", "ward"]], y.map({0: "well", 1: "ill"})
    first = FuzzyRuleClassifier(positive_class="well").fit(X, y).model_
    assert FuzzyRuleClassifier().fit(X, y).model_.schema.positive == "ill"
    assert FuzzyRuleClassifier(initial_rules=form(first)).fit(X, y).model_.schema.positive == "well"
