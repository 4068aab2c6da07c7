"""The inference kernels on cases worked by hand."""

import numpy as np
import pandas as pd
import pytest

from rulewright.model.packed import pack_conditions, unpack_conditions
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition, Rule
from rulewright.model.schema import Column, Schema
from rulewright.model.sets import AnyOf, Categories, Falling, Gaussian, Known, Missing, Rising, Trapezoid

COLUMNS = (Column("x"), Column("y"), Column("kind", "category", ("cat", "dog", "eel")))
NUMBERS = [-np.inf, 0, 1, 2, 3, 5, np.inf, np.nan]
KINDS = ["cat", "dog", "eel", "fox", None]
FITS = [
    (Condition("x", Rising(1, 3)), [0, 0, 0, 0.5, 1, 1, 1, 0]),
    (Condition("x", Rising(2, 2), gap=0.25), [0, 0, 0, 1, 1, 1, 1, 0.25]),
    (Condition("x", Falling(1, 5)), [1, 1, 1, 0.75, 0.5, 0, 0, 0]),
    (Condition("x", Trapezoid(0, 2, 2, 4)), [0, 0, 0.5, 1, 0.5, 0, 0, 0]),
    (Condition("x", AnyOf((Falling(0, 2), Rising(1, 5)))), [1, 1, 0.5, 0.25, 0.5, 1, 1, 0]),
    (Condition("x", Gaussian(1, 2)), [0, np.exp(-0.25), 1, np.exp(-0.25), np.exp(-1), np.exp(-4), 0, 0]),
    (Condition("x", Missing(), gap=1), [0, 0, 0, 0, 0, 0, 0, 1]),
    (Condition("x", Known()), [1, 1, 1, 1, 1, 1, 1, 0]),
    (Condition("kind", Categories(("cat", "eel"))), [1, 0, 1, 0, 0]),
    (Condition("kind", Categories(("dog",), negated=True), gap=1), [1, 0, 1, 1, 1]),
]


@pytest.mark.parametrize(("condition", "expected"), FITS)
def test_memberships(condition, expected):
    model = RuleModel(Schema(COLUMNS), (Rule((condition,), (1.0,)),), (0.0,), "add", "product")
    rows = pd.DataFrame({condition.column: (NUMBERS if condition.column == "x" else KINDS) * 40})
    np.testing.assert_allclose(model.predict(rows), expected * 40)


def test_packing_loses_nothing():
    rules = [(condition,) for condition, _ in FITS]
    assert unpack_conditions(pack_conditions(rules, COLUMNS, True), COLUMNS) == rules


def three_rules(inference, conjunction, stretching=False):
    x, y = Condition("x", Rising(0, 10)), Condition("y", Rising(0, 10))
    premises = [((x, y), (0.8, 0), (0.6, 0.8)), ((y,), (0, 0.5), (0.5,)), ((y, x), (0.4, 0), (0.3, 0.4))]
    rules = tuple(Rule(premise, weights, prefixes if stretching else ()) for premise, weights, prefixes in premises)
    return RuleModel(Schema(COLUMNS, classes=("a", "b")), rules, (0.3, 0.7), inference, conjunction)


@pytest.mark.parametrize(
    ("model", "x", "y", "scores"),
    [
        (three_rules("add", "product"), 5, 8, [0.3 + 1.2 * 0.4, 0.7 + 0.4]),
        (three_rules("sum_vote", "minimum"), 5, 8, [1.2 * 0.5, 0.4]),
        (three_rules("max_vote", "product"), 5, 8, [0.32, 0.4]),
        (three_rules("first_match", "minimum"), 5, 8, [0.8, 0]),
        (three_rules("first_match", "minimum"), 4, 8, [0, 0.5]),
        (three_rules("sum_vote", "product"), 5, 0, [0.3, 0.7]),
        (three_rules("sum_vote", "product", stretching=True), 5, 0, [0.6 * 2 / 4 * 0.5, 0]),
        (three_rules("sum_vote", "product", stretching=True), 0, 0, [0.3, 0.7]),
    ],
)
def test_scores_probabilities_and_labels(model, x, y, scores):
    row = pd.DataFrame({"x": [x], "y": [y]})
    shares = np.exp(scores) if model.inference == "add" else np.array(scores)
    np.testing.assert_allclose(model.scores(row)[0], scores)
    np.testing.assert_allclose(model.predict_proba(row)[0], shares / shares.sum())
    assert model.predict(row)[0] == "ab"[np.argmax(scores)]


def test_a_tie_goes_to_the_first_class_whatever_the_rounding():
    model = RuleModel(Schema(COLUMNS, classes=("a", "b")), (), (0.3, 0.1 + 0.2), "add", "product")
    assert model.predict(pd.DataFrame({"x": [0]}))[0] == "a"
