import numpy as np
import pandas as pd
import pytest

from rulewright import FuzzyRuleRegressor
from rulewright.compiled import cancel_flag
from rulewright.data.dataset import make_dataset
from rulewright.data.folds import FoldedTable, make_folds
from rulewright.evaluation.cross_validation import HeldOut, PlanContender
from rulewright.learning.named import SHIPPED
from rulewright.learning.plan import Plan


def ratios(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.lognormal(1, 0.5, (rows, 3)), columns=list("abc"))
    return X, 40 * (X["a"] / X["b"] - 1).clip(-0.2, 0.2) + random.normal(0, 2, rows)


def held_out(X, y):
    dataset = make_dataset(X, y, "regression")
    table, contender = FoldedTable("table", dataset, make_folds(dataset, 3)), PlanContender(Plan(SHIPPED["default"]))
    return HeldOut(table, [contender(table, fold, cancel_flag()) for fold in table.folds])


def test_a_fold_gets_the_deep_search_that_the_whole_table_would():
    """That finds the ratio, from 3,000 rows on. The folds have 2,200."""
    outcomes, (X, y) = held_out(*ratios(3300, 0)).outcomes, ratios(5000, 1)
    on_new_rows = np.mean((FuzzyRuleRegressor().fit(*ratios(3300, 0)).predict(X) - y) ** 2)
    assert np.mean((outcomes.predicted - outcomes.truth) ** 2) == pytest.approx(on_new_rows, rel=0.15)


def test_a_model_that_is_worse_than_those_of_the_folds_gets_bounds_that_hold():
    (X, y), (new, truth) = ratios(900, 0), ratios(5000, 1)
    model = held_out(X, y).given_to(FuzzyRuleRegressor(max_conditions=1).fit(X, y).model_)
    lower, upper = model.predict_interval(new).T
    assert truth.between(lower, upper).mean() == pytest.approx(0.9, abs=0.03)
