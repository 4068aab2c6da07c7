"""The deep search, and derived columns, on tables whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, InputError
from rulewright.design.sentences import recipe_of
from rulewright.learning.additive.binning import table_sample
from rulewright.learning.additive.derived import named
from rulewright.learning.monotone import direction_through
from rulewright.learning.named import named_learners
from rulewright.model.expressions import Operation
from rulewright.model.sets import AnyOf
from rulewright.model.text.parsing import parse_derived, parse_model

DEFAULT = named_learners()["default"]


def loans(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(np.exp(rng.normal(size=(rows, 4)) / 2), columns=["debt", "income", "rent", "tenure"])
    return X, 10 * np.clip(X.debt / X.income - 0.7, 0, 1) + rng.normal(0, 0.5, rows), rng


def error(fitted, X, y):
    return np.sqrt(np.mean((fitted.predict(X) - y) ** 2))


def test_a_planted_ratio_is_found_named_paid_for_and_read_back():
    (X, y, _), (new, truth, _) = loans(3200), loans(2000, 1)
    fitted = FuzzyRuleRegressor(max_conditions=2).fit(X, y)
    (column,) = fitted.model_.derived_columns
    assert column.name in ("debt_per_income", "income_per_debt") and fitted.model_.n_conditions == 2
    assert error(FuzzyRuleRegressor().fit(X, y), new, truth) < 0.53
    np.testing.assert_array_equal(parse_model(str(fitted.model_)).predict(new), fitted.predict(new))
    assert not FuzzyRuleRegressor(max_conditions=1).fit(X, y).model_.derived_columns
    assert "income" not in FuzzyRuleRegressor(forbidden=["income"], max_conditions=6).fit(X, y).model_.used_columns


@pytest.mark.parametrize("options", [{}, {"derive": "share = debt / income"}])
def test_a_column_stays_monotone_through_derived_ones(options):
    X, y, _ = loans(3200)
    y += 2 * np.sin(4 * X.debt / X.income)
    model = FuzzyRuleRegressor(monotonic_cst={"income": -1}, max_conditions=12, **options).fit(X, y).model_
    assert any("income" in column.expression.operands for column in model.derived_columns)
    assert (model.predict(X.assign(income=X.income * 1.1)) <= model.predict(X) + 1e-9).all()


@pytest.mark.parametrize(
    ("formula", "monotone", "expected"),
    [
        ("debt - 2 * rent", {"rent": 1}, -1),
        ("debt / income", {"debt": 1, "income": -1}, 1),
        ("debt / income", {"debt": 1, "income": 1}, None),
        ("debt * log(rent)", {"debt": 1}, None),
        ("distance(debt, rent)", {"rent": 1}, None),
        ("min(debt, rent)", {"income": 1}, 0),
    ],
)
def test_directions_through_expressions(formula, monotone, expected):
    X, y, _ = loans(100)
    expression = parse_derived(f"x = {formula}", FuzzyRuleRegressor().fit(X, y).model_.schema).expression
    assert direction_through(expression, monotone, {name: X[name].to_numpy() for name in X}) == expected


@pytest.mark.parametrize("learner", ["default", "furia"])
def test_a_users_column_counts_toward_the_limit(learner):
    X, y, _ = loans(300)
    fitted = FuzzyRuleClassifier(learner, derive={"share": "debt / income"}, max_conditions=3).fit(X, y > 4)
    assert "share" in fitted.model_.tested_columns and fitted.model_.n_conditions <= 3 and fitted.score(X, y > 4) > 0.93


def test_rules_with_derived_columns_can_be_built_on():
    X, y, _ = loans(300)
    first = FuzzyRuleRegressor(derive="share = debt / income", max_conditions=2).fit(X, y).model_
    second = FuzzyRuleRegressor(initial_rules=first, max_conditions=3).fit(X, y + 3 * (X.rent > 1)).model_
    assert set(second.tested_columns) == {"share", "rent"} and second.n_conditions == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"derive": "share = debt / incom"}, "no column 'incom'"),
        ({"derive": "debt = rent / income"}, "already"),
        ({"derive": 3}, "takes definitions"),
        ({"derive": "share = debt / income", "forbidden": ["debt"]}, "forbidden"),
        ({"derive": "gap = distance(debt, rent)", "monotonic_cst": {"debt": 1}}, "monotone"),
        ({"max_rule_length": 0}, "whole number from 1"),
    ],
)
def test_mistakes_get_a_clear_message(options, message):
    X, y, _ = loans(50)
    with pytest.raises(InputError, match=message):
        FuzzyRuleRegressor(**options).fit(X, y)


def test_a_recipe_carries_columns_to_the_tables_that_have_their_sources():
    X, y, _ = loans(300)
    recipe = recipe_of("addRules derive { debt/income ; width * height }")
    assert recipe.derived == "debt / income ; width × height"
    assert "debt_per_income" in FuzzyRuleRegressor(recipe).fit(X, y).model_.tested_columns
    assert not FuzzyRuleRegressor(recipe).fit(X.drop(columns="debt"), y).model_.derived_columns


def test_names_say_what_a_column_is_and_never_clash():
    expressions = [Operation("ratio", ("a b", "c")), Operation("min", ("x1", "x2")), Operation("hour", ("start",))]
    assert [each.name for each in named(expressions, ["Start_Hour"])] == ["a_b_per_c", "min_x1_x2", "start_hour_2"]


def test_a_weekend_is_found_in_a_years_dates():
    days = pd.Series(pd.date_range("2023-01-01", periods=365))
    y = 50 + 20 * (days.dt.day_of_week >= 5) + np.random.default_rng(0).normal(size=365)
    assert "IF day_weekday >= 6" in str(FuzzyRuleRegressor().fit(pd.DataFrame({"day": days}), y).model_)


def test_a_product_is_invented_only_where_it_clearly_pays():
    X, _, rng = loans(6000)
    noise = rng.normal(size=len(X))
    for strength, expected in ((3.0, ["debt_times_rent"]), (0.25, [])):
        y = 4 * (X.tenure > 1) + strength * (X.debt * X.rent > 1) + noise
        model = FuzzyRuleRegressor(max_conditions=8).fit(X, y).model_
        assert [column.name for column in model.derived_columns] == expected


def test_spikes_at_single_values_are_listed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"gain": 100 * rng.integers(80, size=4000), "other": rng.normal(size=4000)})
    model = (
        FuzzyRuleRegressor().fit(X, 5 * X.gain.isin([1100, 3100, 5200, 6400]) + X.other + rng.normal(size=4000)).model_
    )
    (spikes,) = (each.set for rule in model.rules for each in rule.conditions if each.column == "gain")
    assert isinstance(spikes, AnyOf) and [part.start for part in spikes.parts] == [1100, 3100, 5200, 6400]


def test_the_deep_search_finds_long_rules_unless_they_are_barred():
    rng = np.random.default_rng(0)
    X = rng.random((5000, 7))
    y = 10 * (X[:, :5] > 0.25).all(axis=1) + rng.normal(size=5000)
    deep, shallow = (
        FuzzyRuleRegressor(replace(DEFAULT, deep_rows=rows, invented=0), max_conditions=8).fit(X[:3500], y[:3500])
        for rows in (3000, 0)
    )
    assert error(deep, X[3500:], y[3500:]) < 1.2 < 2 < error(shallow, X[3500:], y[3500:])
    single = FuzzyRuleRegressor(max_rule_length=1, max_conditions=8).fit(X, y).model_
    assert {len(rule.conditions) for rule in single.rules} == {1} and not single.derived_columns


def twelve_cells(rows, seed):
    """A class for each cell of a 4 × 3 grid, but for one row in fifty, which is mislabelled."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 4))
    y = (4 * X[:, 0]).astype(int) * 3 + (3 * X[:, 1]).astype(int)
    return X, np.where(rng.random(rows) < 0.02, rng.integers(0, 12, rows), y)


def test_many_classes_are_learned_from_their_hard_rows_at_their_true_rates(monkeypatch):
    drawn = []

    def spy(table, chosen, chances):
        sample = table_sample(table, chosen, chances)
        drawn.append((len(chosen), sample.counts.sum()))
        return sample

    monkeypatch.setattr("rulewright.learning.additive.hard_rows.table_sample", spy)
    (X, y), (new, truth) = twelve_cells(4000, 0), twelve_cells(4000, 1)
    given = FuzzyRuleClassifier().fit(X, y).predict_proba(new)[np.arange(4000), truth]
    # The true probabilities have a log loss of 0.135.
    assert -np.log(given).mean() < 0.2
    rows, stood_for = min(drawn)
    assert rows < 2000 and stood_for == pytest.approx(4000, rel=0.1)


def test_ramps_are_tuned_on_rows_beyond_the_sample():
    """With given rules, named sets, categories and missing values, each of which is worked out anew for those rows."""
    X, y, rng = loans(90_000)
    X["kind"], X["age"] = rng.choice(list("abc"), len(X)), rng.uniform(20, 80, len(X))
    y += 2 * (X.kind == "b") + 3 * np.clip((X.age - 50) / 20, 0, 1) + 2 * (X.rent > 1) + 2 * (X.index % 9 == 0)
    X.loc[::9, "tenure"] = np.nan
    sets = {"age": {"old": [50, 70, None, None]}}
    fitted = FuzzyRuleRegressor(max_conditions=7, fuzzy_sets=sets, initial_rules="IF rent > 1", loss="squared_error")
    assert error(fitted.fit(X, y), X, y) < 0.6
