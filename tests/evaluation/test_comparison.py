from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import cross_val_predict

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, InputError
from rulewright.data.dataset import make_dataset
from rulewright.data.folds import dataset_folds
from rulewright.evaluation.comparison import compare_learners, corrected_t_test, holm, signed_rank_test
from rulewright.learning.named import named_learners
from rulewright.learning.plan import Plan
from rulewright.learning.training import Guidance


def example(name):
    table = pd.read_csv(Path(__file__).parents[2] / "examples" / f"{name}.csv")
    return table.drop(columns="target"), table["target"]


def tables_of(*names):
    datasets = {
        name: make_dataset(*example(name), "regression" if name == "concrete" else "classification") for name in names
    }
    return {name: (dataset, dataset_folds(dataset, 3)) for name, dataset in datasets.items()}


def plans_of(*names):
    return {name: Plan(named_learners()[name]) for name in names}


def test_the_corrected_t_test_by_hand():
    # Mean 2 and variance 1, so t = 2 / sqrt(1/3 + 1/2); with 2 degrees of freedom p = 1 - t / sqrt(t² + 2).
    assert corrected_t_test(np.array([1.0, 2, 3]), 0.5) == pytest.approx(1 - np.sqrt(4.8 / 6.8))
    assert corrected_t_test(np.zeros(3), 0.5) == 1


def test_the_signed_rank_test_by_hand():
    assert signed_rank_test(np.array([1.0, 2, 3, 4, 5, 6, 0])) == pytest.approx(2 / 2**6)
    assert signed_rank_test(np.zeros(4)) == 1


def test_holms_correction_by_hand():
    np.testing.assert_allclose(holm([0.04, 0.01, 0.03, 0.9]), [0.09, 0.04, 0.09, 0.9])


def test_accuracies_are_scikit_learns_on_the_same_folds():
    tables, (X, y) = tables_of("iris", "glass"), example("glass")
    by_table, by_learner = compare_learners(tables, plans_of("furia", "default"))
    glass = by_table[by_table["table"] == "glass"].set_index("learner")
    for name, row in glass.iterrows():
        predicted = cross_val_predict(FuzzyRuleClassifier(name), X, y, cv=tables["glass"][1])
        assert row["accuracy"] == pytest.approx(metrics.accuracy_score(y, predicted))
        assert row["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, predicted))
    assert glass["rank"].idxmin() == glass["accuracy"].idxmax()
    assert by_learner["accuracy"][0] == pytest.approx(by_table["accuracy"][[0, 2]].mean())


def test_errors_are_scikit_learns_and_a_clear_loser_is_found():
    tables, (X, y) = tables_of("concrete"), example("concrete")
    plans = plans_of("default") | {"tiny": Plan(named_learners()["default"], guidance=Guidance(max_conditions=1))}
    summary = compare_learners(tables, plans).by_learner
    predicted = cross_val_predict(FuzzyRuleRegressor(), X, y, cv=tables["concrete"][1])
    assert summary["rmse"][0] == pytest.approx(metrics.root_mean_squared_error(y, predicted))
    assert summary["mae"][0] == pytest.approx(metrics.mean_absolute_error(y, predicted))
    assert summary["rank"].tolist() == [1, 2]
    assert summary["p_value"][1] < 0.05


def test_threads_and_a_cluster_agree():
    distributed = pytest.importorskip("distributed")
    arguments = tables_of("iris", "wine"), plans_of("default", "ripper")
    results = [compare_learners(*arguments, n_jobs=jobs) for jobs in (1, 2)]
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        results.append(compare_learners(*arguments, scheduler=cluster.scheduler_address))
    for result in results[1:]:
        pd.testing.assert_frame_equal(*(each.by_table.drop(columns="seconds") for each in (results[0], result)))


def test_what_cannot_be_compared_is_named():
    with pytest.raises(InputError, match="iris has classes and concrete a number"):
        compare_learners(tables_of("iris", "concrete"), plans_of("default"))
    with pytest.raises(InputError, match="furia on concrete"):
        compare_learners(tables_of("concrete"), plans_of("furia"))
