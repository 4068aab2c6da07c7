from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, InputError, compare
from rulewright.evaluation.comparison import corrected_t_test, holm, signed_rank_test


def example(name):
    table = pd.read_csv(Path(__file__).parents[2] / "examples" / f"{name}.csv")
    return table.drop(columns="target"), table["target"]


def tables_of(*names):
    return {name: example(name) for name in names}


FOLDS = KFold(3, shuffle=True, random_state=0)


def test_the_corrected_t_test_by_hand():
    # Mean 2 and variance 1, so t = 2 / sqrt(1/3 + 1/2); with 2 degrees of freedom p = 1 - t / sqrt(t² + 2).
    assert corrected_t_test(np.array([1.0, 2, 3]), 0.5) == pytest.approx(1 - np.sqrt(4.8 / 6.8))
    assert corrected_t_test(np.zeros(3), 0.5) == 1
    assert corrected_t_test(np.full(5, 0.1), 0.25) == 2 / 2**5


def test_the_signed_rank_test_by_hand():
    assert signed_rank_test(np.array([1.0, 2, 3, 4, 5, 6, 0])) == pytest.approx(2 / 2**6)
    assert signed_rank_test(np.zeros(4)) == 1
    # The ranks are 2, 2, 2, 4 and 5, and 4 of the 32 ways to sign them give the negative ones 2 or less.
    assert signed_rank_test(np.array([1.0, -1, 1, 2, 3])) == pytest.approx(2 * 4 / 32)
    differences = np.random.default_rng(0).normal(0.3, size=20)
    assert signed_rank_test(differences) == pytest.approx(stats.wilcoxon(differences).pvalue)


def test_holms_correction_by_hand():
    np.testing.assert_allclose(holm([0.04, 0.01, 0.03, 0.9]), [0.09, 0.04, 0.09, 0.9])


def test_accuracies_are_scikit_learns_on_the_same_folds():
    tables, (X, y) = tables_of("iris", "glass"), example("glass")
    by_table, by_learner = compare(tables, ["furia", "default"], cv=FOLDS)
    glass = by_table[by_table["table"] == "glass"].set_index("learner")
    for name, row in glass.iterrows():
        predicted = cross_val_predict(FuzzyRuleClassifier(name), X, y, cv=FOLDS)
        assert row["accuracy"] == pytest.approx(metrics.accuracy_score(y, predicted))
        assert row["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, predicted))
    assert glass["rank"].idxmin() == glass["accuracy"].idxmax()
    assert by_learner["accuracy"][0] == pytest.approx(by_table["accuracy"][[0, 2]].mean())


def test_errors_are_scikit_learns_and_a_clear_loser_is_found():
    tables, (X, y) = tables_of("concrete"), example("concrete")
    summary = compare(tables, {"default": "default", "tiny": FuzzyRuleRegressor(max_conditions=1)}, cv=FOLDS).by_learner
    assert summary["conditions"][1] == pytest.approx(1)
    predicted = cross_val_predict(FuzzyRuleRegressor(), X, y, cv=FOLDS)
    assert summary["rmse"][0] == pytest.approx(metrics.root_mean_squared_error(y, predicted))
    assert summary["mae"][0] == pytest.approx(metrics.mean_absolute_error(y, predicted))
    assert summary["rank"].tolist() == [1, 2]
    assert summary["p_value"][1] < 0.05


def test_threads_and_a_cluster_agree():
    distributed = pytest.importorskip("distributed")
    arguments = tables_of("iris", "wine"), ["default", "ripper", GaussianNB()]
    results = [compare(*arguments, n_jobs=jobs) for jobs in (1, 2)]
    with distributed.LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        results.append(compare(*arguments, scheduler=cluster.scheduler_address))
    for result in results[1:]:
        pd.testing.assert_frame_equal(*(each.by_table.drop(columns="seconds") for each in (results[0], result)))


def test_what_cannot_be_compared_is_named():
    with pytest.raises(InputError, match="iris is a table for classification, but concrete one for regression"):
        compare(tables_of("iris", "concrete"), ["default"])
    with pytest.raises(InputError, match="furia on concrete"):
        compare(tables_of("concrete"), ["furia"])
    with pytest.raises(InputError, match="GaussianNB is no scikit-learn estimator for regression"):
        compare(tables_of("concrete"), [GaussianNB()])


@pytest.mark.parametrize(
    ("metric", "sign"), [("log_loss", 1), (metrics.log_loss, 1), (metrics.get_scorer("neg_log_loss"), -1)]
)
def test_any_estimator_is_ranked_by_any_metric(metric, sign):
    (X, y), rivals = example("pima"), [LinearDiscriminantAnalysis(priors=each) for each in (None, [0.01, 0.99])]
    result = compare([(X, y)], rivals, cv=FOLDS, metric=metric).by_table
    expected = metrics.log_loss(y, cross_val_predict(rivals[0], X, y, cv=FOLDS, method="predict_proba"))
    assert result.iloc[0, 2] == pytest.approx(sign * expected)
    assert result["learner"].tolist() == ["LinearDiscriminantAnalysis", "LinearDiscriminantAnalysis 2"]
    assert result["rank"].tolist() == [1, 2]
