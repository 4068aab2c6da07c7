"""How sure each rule is, on planted rules."""

import numpy as np
import pandas as pd
import pytest

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, InputError, load
from rulewright.evaluation import resampling


def planted(count, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"flag": rng.integers(0, 2, count), "noise": rng.random(count)})
    return rows, 2.0 * rows["flag"], rng


def test_an_interval_is_as_wide_as_theory_says_and_an_idle_rules_holds_0():
    rows, signal, rng = planted(800, 0)
    fitted = FuzzyRuleRegressor(loss="squared_error", resamples=150).fit(rows, signal + rng.normal(0, 1, 800))
    first = fitted.resampled_.loc[1]
    assert first["lower"] < np.copysign(2, first["weight"]) < first["upper"]
    assert first["upper"] - first["lower"] == pytest.approx(2 * 1.96 * (4 / 800) ** 0.5, rel=0.2)
    assert first["found"] > 0.9
    given = FuzzyRuleRegressor(initial_rules="IF noise >= 0.5", resamples=100).fit(rows, signal + rng.normal(0, 1, 800))
    assert given.resampled_.loc[1, "lower"] < 0 < given.resampled_.loc[1, "upper"]


def test_odds_are_factors_toward_the_positive_class():
    rows, signal, rng = planted(1500, 1)
    target = np.where(signal - 2 + rng.logistic(size=1500) > 0, "bad", "good")
    fitted = FuzzyRuleClassifier(initial_rules="IF flag >= 1", resamples=40, class_weight="balanced").fit(rows, target)
    assert fitted.resampled_.loc[1, "lower"] < np.exp(2) < fitted.resampled_.loc[1, "upper"]


def test_votes_have_no_interval_and_no_rules_have_no_lines():
    rows, signal, rng = planted(300, 2)
    votes = FuzzyRuleClassifier("ripper", resamples=20).fit(rows, signal + rng.normal(0, 0.5, 300) > 1).resampled_
    assert votes["lower"].isna().all()
    assert votes["found"].max() > 0.8
    assert FuzzyRuleRegressor(resamples=20).fit(rows[["flag"]] * 0, rng.random(300)).resampled_.empty


def test_costly_searches_are_fewer_and_leave_the_intervals_as_they_are(monkeypatch):
    rows, signal, rng = planted(300, 3)
    target = signal + rng.normal(0, 1, 300)
    ample = FuzzyRuleRegressor(resamples=30).fit(rows, target).model_.resampled
    monkeypatch.setattr(resampling, "_WORK_PER_ROW", 1)
    scant = FuzzyRuleRegressor(resamples=30).fit(rows, target).model_.resampled
    assert (ample.searches, scant.searches) == (30, 20)
    assert (scant.count, scant.lower, scant.upper) == (30, ample.lower, ample.upper)


def test_the_figures_are_saved_with_the_rules_that_they_are_of(tmp_path):
    rows, signal, rng = planted(300, 4)
    fitted = FuzzyRuleRegressor(resamples=20).fit(rows, signal + rng.normal(0, 1, 300))
    fitted.model_.save(path := tmp_path / "model.json")
    pd.testing.assert_frame_equal(resampling.resampled_frame(load(path)), fitted.resampled_)
    path.write_text(path.read_text().replace('"found": [', '"found": [0.5, '))
    with pytest.raises(InputError, match="`resampled` is not of these rules"):
        load(path)
