"""What a reader may expect of a named learner's rules."""

import logging
from functools import cache
from itertools import groupby

import numpy as np
import pandas as pd
import pytest

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor
from rulewright.model.inference import rule_fits
from rulewright.model.packed import corners
from rulewright.model.sets import Categories, Falling, Rising, Trapezoid


@cache
def houses(rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"area": rng.gamma(4, 30, rows), "baths": rng.integers(1, 6, rows), "age": rng.uniform(0, 90, rows)}
    )
    X["pool"], X["town"] = rng.integers(2, size=rows), [f"town {each}" for each in rng.integers(40, size=rows)]
    y = X.area.clip(upper=70) + 15 * np.sqrt(X.baths) + 20 * X.pool + 20 * np.exp(-(((X.age - 40) / 15) ** 2))
    y += 10 * (X.town.str[-1] < "5") + 60 * (X.area.rank() > rows - 4) + rng.normal(0, 2, rows)
    return X, FuzzyRuleRegressor(loss="squared_error").fit(X, y).model_


@pytest.fixture(params=[1000, 3200])
def fitted(request):
    return houses(request.param)


def conditions_on(model, column):
    return [each for rule in model.rules for each in rule.conditions if each.column == column]


def test_high_and_low_are_true_of_half_the_rows_at_most(fitted):
    X, model = fitted
    ramps = [each for each in conditions_on(model, "area") if isinstance(each.set, Rising | Falling)]
    for ramp in ramps:
        above = (X.area > (ramp.set.start + ramp.set.end) / 2).mean()
        share, word = (above, "above") if isinstance(ramp.set, Rising) else (1 - above, "below")
        assert ramp.name == (word if share > 0.5 else "")
    assert ramps


def test_whole_numbers_flags_and_intervals_read_as_such(fitted):
    _, model = fitted
    ends = [end for each in conditions_on(model, "baths") for end in corners(each.set) if np.isfinite(end)]
    assert ends and all(end == round(end) for end in ends)
    assert "pool = " in str(model) and "pool >" not in str(model) and "pool <" not in str(model)
    assert any(isinstance(each.set, Trapezoid) for each in conditions_on(model, "age"))
    assert all(len({each.column for each in rule.conditions}) == len(rule.conditions) for rule in model.rules)


def test_rules_on_one_column_stand_together_and_lists_are_short(fitted):
    _, model = fitted
    openings = [name for name, _ in groupby(rule.conditions[0].column for rule in model.rules)]
    assert len(openings) == len(set(openings))
    assert max(len(each.set.values) for each in conditions_on(model, "town") if isinstance(each.set, Categories)) <= 12
    assert max(map(len, str(model).splitlines()[1:])) <= 120


def test_no_rule_rests_on_a_few_rows_or_copies_another(fitted):
    X, model = fitted
    fits = rule_fits(model.packed.conditions, model.read(X))
    assert fits.sum(axis=1).min() > 18  # 20, before the ends were rounded.
    assert np.triu(np.corrcoef(fits) ** 2, 1).max() < 0.91


@pytest.mark.parametrize("learner", ["default", "furia"])
def test_rules_on_missingness_can_be_barred(learner):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=600), "test": rng.normal(size=600), "ward": rng.choice(["a", "b"], 600)})
    y = X.dose + rng.normal(size=600) > 0
    X.loc[y & (X.index % 2 == 0), ["test", "ward"]] = None
    blank, known = (
        X.assign(test=np.nan, ward=None),
        X.assign(test=rng.normal(size=600), ward=rng.choice(["a", "b"], 600)),
    )

    def effect(model):
        return abs(model.predict_proba(blank)[:, 1].mean() - model.predict_proba(known)[:, 1].mean())

    free, barred = (FuzzyRuleClassifier(learner, missing_rules=each).fit(X, y).model_ for each in (True, False))
    assert not any(each.gap == 1 for rule in barred.rules for each in rule.conditions)
    assert effect(barred) < 0.05 < effect(free)


def test_hundreds_of_deciding_categories_get_short_lists_and_a_note(caplog):
    codes = np.random.default_rng(0).integers(500, size=10_000)
    X, y = pd.DataFrame({"code": [f"c{code}" for code in codes]}), codes % 2 == 0
    with caplog.at_level(logging.INFO, "rulewright"):
        fitted = FuzzyRuleClassifier().fit(X, y)
    assert "left unnamed" in caplog.text and fitted.score(X, y) > 0.76
    assert max(len(each.set.values) for each in conditions_on(fitted.model_, "code")) <= 12
