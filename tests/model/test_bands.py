"""Prediction intervals, on errors whose spread is known."""

import numpy as np
import pandas as pd
import pytest

from rulewright import InputError, load
from rulewright.model.text.parsing import parse_model
from rulewright.model.text.printing import METHODS
from tests.model.random_models import random_rule_model

ECHO = parse_model(f"y: {METHODS['regression']}\nalways THEN y +0\nIF x is high (0 -> 1000) THEN y +1000")


def skewed(count, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 100, count)
    return pd.DataFrame({"x": x}), x * rng.gamma(2, 0.5, count)


@pytest.mark.parametrize("level", [0.5, 0.7, 0.9, 0.98])
def test_bounds_hold_as_often_as_they_say_in_each_fifth(level, tmp_path):
    rows, target = skewed(20_000, 0)
    ECHO.with_intervals(target, ECHO.predict(rows)).save(tmp_path / "model.json")
    rows, target = skewed(50_000, 1)
    lower, upper = load(tmp_path / "model.json").predict_interval(rows, level).T
    missed = pd.DataFrame({"below": target < lower, "above": target > upper}).groupby(pd.qcut(rows["x"], 5, False))
    np.testing.assert_allclose(missed.mean(), (1 - level) / 2, atol=0.02)
    assert lower.min() >= 0


def test_errors_that_grow_go_on_growing_past_the_held_out_rows():
    rows, target = skewed(5000, 0)
    bounds = ECHO.with_intervals(target, ECHO.predict(rows)).predict_interval({"x": [500.0]}, 0.5)
    np.testing.assert_allclose(bounds, [[500 * 0.481, 500 * 1.346]], rtol=0.15)


def test_few_errors_give_no_bounds_that_they_cannot_place():
    rows, target = skewed(60, 0)
    with pytest.raises(InputError, match=r"from 0\.5 to 0\.9, not 0\.99"):
        ECHO.with_intervals(target, rows["x"]).predict_interval(rows, 0.99)
    with pytest.raises(InputError, match="at least 40"):
        ECHO.with_intervals(target[:10], rows["x"][:10])
    with pytest.raises(InputError, match="no held-out errors"):
        ECHO.predict_interval(rows)
    with pytest.raises(InputError, match="for a number"):
        random_rule_model(0, "add").predict_interval(rows)


@pytest.mark.parametrize("grows", [True, False])
def test_a_single_band_widens_just_if_the_errors_do(grows):
    rng = np.random.default_rng(0)
    x = rng.uniform(20, 200, 300)
    model = ECHO.with_intervals(x + rng.normal(0, x / 20 if grows else 5, 300), x)
    narrow, wide = np.ptp(model.predict_interval({"x": [30.0, 180.0]}), axis=1)
    assert wide / narrow == pytest.approx(6 if grows else 1)
