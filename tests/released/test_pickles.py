"""Estimators that release 0.1.0 fitted and pickled. They are never rewritten, and must always open and work."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier

from rulewright import FuzzyRuleClassifier, load
from rulewright.design.sentences import recipe_of

KEPT = Path(__file__).with_name("version_1") / "pickles"
EXAMPLES = Path(__file__).parents[2] / "examples"
ANSWERS = json.loads((KEPT / "answers.json").read_text(encoding="utf-8"))
PREDICTORS = [name for name in ANSWERS if name != "search"]

with_pandas_3 = pytest.mark.skipif(
    int(pd.__version__.split(".")[0]) < 3, reason="The search holds frames of pandas 3, which pandas 2 cannot open."
)


def opened(name):
    """The estimator, the table that it was fitted on, and the rows whose answers are kept."""
    table = pd.read_csv(EXAMPLES / ANSWERS[name]["table"])[:: ANSWERS[name]["step"]]
    X = table.drop(columns="target")
    return pickle.loads((KEPT / f"{name}.pickle").read_bytes()), X, table["target"], X[:: len(X) // 8]  # noqa: S301


@pytest.mark.parametrize("name", PREDICTORS)
def test_an_estimator_gives_the_answers_that_it_gave(name, tmp_path):
    (estimator, _, _, rows), kept = opened(name), ANSWERS[name]
    if is_classifier(estimator):
        assert estimator.predict(rows).tolist() == kept["predictions"]
        np.testing.assert_allclose(estimator.predict_proba(rows), kept["probabilities"], atol=1e-8)
    else:
        np.testing.assert_allclose(estimator.predict(rows), kept["predictions"], atol=1e-8)
    model = estimator.model_
    assert (model.n_rules, model.n_conditions) == (kept["rules"], kept["conditions"])
    model.save(tmp_path / "model.json")
    assert str(load(tmp_path / "model.json")) == str(model)


@pytest.mark.parametrize("name", PREDICTORS)
def test_an_estimator_and_its_clone_can_be_fitted_again(name):
    estimator, X, y, rows = opened(name)
    score, fresh = estimator.score(X, y), clone(estimator)
    assert repr(fresh) == repr(estimator) and not hasattr(fresh, "model_")
    np.testing.assert_array_equal(fresh.fit(X, y).predict(rows), estimator.fit(X, y).predict(rows))
    assert fresh.score(X, y) > score - 0.05


@with_pandas_3
def test_a_search_keeps_its_results():
    (search, X, y, rows), kept = opened("search"), ANSWERS["search"]
    assert search.run_.winner.sentence == kept["winner"]
    assert search.best_learner_.recipe == recipe_of(kept["winner"])
    assert search.front_.drop(columns="learner").to_dict("list") == kept["front"]
    assert (search.history_.to_dict("list"), search.scores_.to_dict("list")) == (kept["history"], kept["scores"])
    assert FuzzyRuleClassifier(search.best_learner_).fit(X, y).predict(rows).tolist() == kept["predictions"]


@with_pandas_3
def test_a_search_and_its_clone_can_be_run_again():
    search, X, y, _ = opened("search")
    fresh = clone(search).fit([(X, y)])
    assert (fresh.run_.settings.population, len(fresh.history_)) == (10, 2)
    assert fresh.run_ == search.fit([(X, y)]).run_
