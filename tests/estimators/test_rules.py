import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import ShuffleSplit, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, InputError
from rulewright.model.sets import Falling, Rising, Trapezoid

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name):
    table = pd.read_csv(EXAMPLES / f"{name}.csv")
    return table.drop(columns="target"), table["target"]


def conditions_of(estimator):
    return [condition for rule in estimator.model_.rules for condition in rule.conditions]


@parametrize_with_checks([FuzzyRuleClassifier(), FuzzyRuleRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("learner", ["default", "furia"])
def test_a_table_with_text_and_gaps_predicts_unseen_rows(learner):
    X, y = example("penguins")
    assert cross_val_score(FuzzyRuleClassifier(learner), X, y, cv=ShuffleSplit(3, random_state=0)).mean() > 0.9


def test_fits_are_reproducible_without_a_seed():
    X, y = example("glass")
    first, second, other = (FuzzyRuleClassifier("ripper", random_state=seed).fit(X, y) for seed in (None, None, 1))
    assert first.model_ == second.model_ != other.model_


def test_frames_are_matched_by_name_and_arrays_by_position():
    X, y = example("penguins")
    fitted = FuzzyRuleClassifier().fit(X, y)
    expected = fitted.predict_proba(X)
    shuffled = X[list(fitted.model_.used_columns)[::-1]].assign(extra=1)
    np.testing.assert_array_equal(fitted.predict_proba(shuffled), expected)
    np.testing.assert_array_equal(fitted.predict_proba(pl.from_pandas(shuffled)), expected)
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(fitted.predict_proba(X.to_numpy().tolist()), expected)


def test_a_model_of_an_array_takes_a_frame_by_position_with_a_warning():
    X, y = example("iris")
    fitted = FuzzyRuleClassifier().fit(X.to_numpy(), y)
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(fitted.predict(X), fitted.predict(X.to_numpy()))


@pytest.mark.parametrize("series", [np.array, pd.Series, pl.Series])
def test_measurements_are_not_taken_for_classes(series):
    with pytest.raises(ValueError, match="continuous"):
        FuzzyRuleClassifier().fit([[1], [2], [3]], series([0.5, 1.5, 2.5]))


@pytest.mark.parametrize("estimator", [FuzzyRuleClassifier, FuzzyRuleRegressor])
@pytest.mark.parametrize("seed", range(5))
def test_shuffled_and_repeated_rows_give_the_rules_of_weighted_ones(estimator, seed):
    random = np.random.default_rng(seed)
    X, counts = random.random((40, 30)), random.integers(5, size=40)
    y, rows = (2 * X[:, 0] + X[:, 1]).astype(int), random.permutation(np.repeat(np.arange(40), counts))
    assert estimator().fit(X[rows], y[rows]).model_.rules == estimator().fit(X, y, counts).model_.rules != ()


def test_a_large_table_gives_the_same_model_in_its_thread(monkeypatch):
    X, y = example("pima")
    direct = FuzzyRuleClassifier().fit(X, y).model_
    monkeypatch.setattr("rulewright.estimators.rules._CELLS_TO_WAIT_FOR", 0)
    assert FuzzyRuleClassifier().fit(X, y).model_ == direct


@pytest.mark.parametrize("learner", ["default", "furia"])
@pytest.mark.parametrize("limit", [0, 3])
def test_max_conditions_is_a_hard_limit(learner, limit):
    fitted = FuzzyRuleClassifier(learner, max_conditions=limit).fit(*example("vehicle"))
    assert min(limit, 1) <= fitted.model_.n_conditions <= limit


def test_a_class_weight_draws_predictions_to_its_class():
    X, y = example("pima")
    plain, weighted = (FuzzyRuleClassifier(class_weight=each).fit(X, y).predict(X) for each in (None, {"positive": 5}))
    assert np.mean(weighted == "positive") > np.mean(plain == "positive") + 0.15


@pytest.mark.parametrize("forbidden", ["Plas", {"plas"}, np.array([1])])
def test_a_forbidden_column_is_not_used_but_keeps_its_place(forbidden):
    X, y = example("pima")
    assert "Plas" in FuzzyRuleClassifier().fit(X, y).model_.used_columns
    fitted = FuzzyRuleClassifier(forbidden=forbidden).fit(X, y)
    without = FuzzyRuleClassifier().fit(X.drop(columns="Plas"), y)
    np.testing.assert_array_equal(fitted.model_.predict_proba(X.to_numpy()), without.predict_proba(X))
    assert fitted.feature_importances_[1] == 0


@pytest.mark.parametrize("constraint", [{"x0": 1, 1: -1}, [1, -1], pd.Series({"x1": -1, "x0": 1})])
def test_monotone_columns_hold_against_the_data(constraint):
    random = np.random.default_rng(0)
    X, probes = random.uniform(-3, 3, (2, 500, 2))
    y = X[:, 0] - X[:, 1] + 2 * np.sin(3 * X).sum(axis=1)

    def smallest_change(estimator, step):
        return (estimator.predict(probes + step) - estimator.predict(probes)).min()

    free, bound = FuzzyRuleRegressor().fit(X, y), FuzzyRuleRegressor(monotonic_cst=constraint).fit(X, y)
    for step in ([0.3, 0], [0, -0.3]):
        assert smallest_change(free, step) < -0.1
        assert smallest_change(bound, step) > -1e-9
    assert bound.score(X, y) > 0.4


def test_initial_rules_come_as_text_a_file_or_a_model(tmp_path):
    X, y = example("pima")
    text = "IF Age is high (41 -> 63) THEN positive"
    (tmp_path / "my rules.txt").write_text(text, encoding="utf-8-sig")
    seed = FuzzyRuleClassifier(initial_rules=text, max_conditions=1).fit(X, y).model_
    seed.save(tmp_path / "seed.json")
    for source in (text, str(tmp_path / "my rules.txt"), tmp_path / "seed.json", seed):
        first, *others = conditions_of(FuzzyRuleClassifier(initial_rules=source).fit(X, y))
        assert (first.column, first.set) == ("Age", Rising(41, 63))
        assert others


@pytest.mark.parametrize("learner", ["default", "fuzzy-cn2"])
def test_own_fuzzy_sets_replace_the_automatic_ones(learner, tmp_path):
    sets = {"plas": {"fasting": [None, None, 95, 125], "raised": [95, 125, 160], "diabetic": [125, 160, None, None]}}
    (tmp_path / "sets.json").write_text(json.dumps(sets))
    meant = {("fasting", Falling(95, 125)), ("raised", Trapezoid(95, 125, 125, 160)), ("diabetic", Rising(125, 160))}
    for source in (sets, tmp_path / "sets.json"):
        fitted = FuzzyRuleClassifier(learner, fuzzy_sets=source).fit(*example("pima"))
        used = {(each.name, each.set) for each in conditions_of(fitted) if each.column == "Plas"}
        assert used
        assert used <= meant


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learner": "furya"}, "Did you mean 'furia'"),
        ({"max_conditions": 2.5}, "whole number"),
        ({"random_state": -1}, "negative"),
        ({"forbidden": ["iland"]}, "'island'"),
        ({"forbidden": [6]}, "from 0 to 5"),
        ({"forbidden": [True, False]}, "not as a mask"),
        ({"forbidden": range(6)}, "Every column"),
        ({"forbidden": "sex", "initial_rules": "IF sex is male THEN Adelie"}, "forbidden, yet"),
        ({"monotonic_cst": {"sex": 1}}, "no order"),
        ({"monotonic_cst": {"body_mass_g": 2}}, "1, -1 or 0"),
        ({"monotonic_cst": {"body_mass_g": 1}}, "two classes"),
        ({"monotonic_cst": [1]}, "6 directions"),
        ({"initial_rules": 3}, "must be a rule model"),
        ({"fuzzy_sets": {"body_mass_g": [1, 2, 3]}}, "by column and name"),
        ({"fuzzy_sets": {"body_mass_g": {"odd": [3, 2, 1]}}}, "lowest to highest"),
        ({"fuzzy_sets": {"body_mass_g": {"odd": [None, 1, 2]}}}, "three corners"),
    ],
)
def test_mistakes_get_a_clear_message(options, message):
    with pytest.raises(InputError, match=message):
        FuzzyRuleClassifier(**options).fit(*example("penguins"))


def test_the_corners_of_a_fuzzy_set_are_of_their_columns_kind():
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=40), "size": np.arange(40) % 3})
    y, dates = X.index >= 20, ["2020-01-19", "2020-01-22", None, None]
    assert "day is late (2020-01-19" in str(FuzzyRuleClassifier(fuzzy_sets={"day": {"late": dates}}).fit(X, y).model_)
    for column, corners, kind in (("day", [2020, 2021, None, None], "dates"), ("size", dates, "numbers")):
        with pytest.raises(ValueError, match=f"Its corners are {kind}"):
            FuzzyRuleClassifier(fuzzy_sets={column: {"late": corners}}).fit(X, y)


def test_score_keeps_apart_the_labels_that_fit_keeps_apart():
    X, y = np.arange(40.0)[:, None], ["no", "No "] * 10 + ["yes", "YES"] * 10
    fitted = FuzzyRuleClassifier().fit(X, y)
    assert len(fitted.classes_) == 4 and fitted.score(X, y) == np.mean(fitted.predict(X) == np.array(y)) < 1


def test_a_dict_of_columns_is_refused_by_name():
    with pytest.raises(InputError, match="not a dict"):
        FuzzyRuleClassifier().fit({"a": [1, 2]}, [0, 1])
