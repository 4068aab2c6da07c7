"""Cuts and ramps keep clear of the training values, so that a table of float32 gets the same answers."""

import numpy as np
import pandas as pd
import pytest

from rulewright.learning.covering.classics import CLASSICS
from rulewright.learning.engine import learn
from rulewright.model.packed import corners
from tests.learning.covering.naive import training_of


def edges_of(model, column):
    sets = (each.set for rule in model.rules for each in rule.conditions if each.column == column)
    edges = np.array([edge for each in sets for edge in corners(each)])
    return edges[np.isfinite(edges)]


@pytest.mark.parametrize(
    ("name", "below", "above", "expected"),
    [
        ("ripper", 0.2, 0.3, [0.25]),
        ("ripper", 0.0, 0.1, [0.05]),
        ("ripper", -0.3, -0.2, [-0.25]),
        ("ripper", 1.9, 2.4, [2]),
        ("ripper", np.float32(0.2), np.float32(0.3), [0.25]),
        ("ripper", 2, 3, [2]),
        ("ripper", 100_000_000, 100_000_800, [100_000_400]),
        ("furia", 0.2, 0.3, [0.21, 0.29]),
        ("furia", 2, 3, [2, 3]),
    ],
)
def test_edges_by_hand(name, below, above, expected):
    x = np.array([below] * 10 + [above] * 20, np.float64)
    model = learn(CLASSICS[name], training_of({"x": x}, x > below))
    assert np.unique(edges_of(model, "x").round(12)).tolist() == expected


@pytest.mark.parametrize("name", ["ripper", "furia", "cn2", "prism"])
@pytest.mark.parametrize(("learned_as", "used_as"), [(np.float64, np.float32), (np.float32, np.float64)])
def test_a_copy_in_another_precision_gets_the_same_answers(name, learned_as, used_as):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.integers(-9, 9, 400) / 10, "b": rng.integers(0, 200, 400) / 100})
    target = table["a"].abs() + table["b"] / 2 + rng.normal(0, 0.15, 400) > 0.9
    model = learn(CLASSICS[name], training_of(table.astype(learned_as), target))
    for column in table:
        assert np.abs(edges_of(model, column)[:, None] - table[column].to_numpy()).min() > 1e-6
    assert model.scores(table.astype(used_as)) == pytest.approx(model.scores(table.astype(learned_as)), abs=1e-4)
