from functools import partial

import numpy as np
import pytest
from sklearn import metrics

from rulewright import InputError
from rulewright.estimators.scorers import metric_of
from rulewright.evaluation.metrics import METRICS, Outcomes, named_metric, pinball
from rulewright.evaluation.verdict import paired_verdict, score_error
from rulewright.model.schema import Schema

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.random(200) + 0.1


def classified(count, weights=WEIGHTS):
    """Probabilities that tie often."""
    truth = RANDOM.integers(count, size=200)
    votes = RANDOM.integers(1, 5, (200, count)) + 2 * np.eye(count)[truth]
    return Outcomes.of(truth, votes / votes.sum(axis=1, keepdims=True), weights)


@pytest.mark.parametrize(
    ("name", "theirs", "given"),
    [
        ("accuracy", metrics.accuracy_score, "predicted"),
        ("balanced_accuracy", metrics.balanced_accuracy_score, "predicted"),
        ("log_loss", metrics.log_loss, "probability"),
        ("auc", metrics.roc_auc_score, "probability"),
        ("brier", metrics.brier_score_loss, "probability"),
    ],
)
def test_metrics_of_classes_are_scikit_learns(name, theirs, given):
    outcomes = classified(2)
    answers = outcomes.predicted if given == "predicted" else outcomes.answers[:, 1]
    assert METRICS[name].score(outcomes) == pytest.approx(theirs(outcomes.truth, answers, sample_weight=WEIGHTS))


def test_auc_of_several_classes_is_hand_and_tills():
    outcomes = classified(4, None)
    expected = metrics.roc_auc_score(outcomes.truth, outcomes.answers, multi_class="ovo")
    assert METRICS["auc"].score(outcomes) == pytest.approx(expected)


def test_a_class_that_the_model_does_not_know_has_no_part_in_the_auc():
    truth, risks = np.array([0, 0, 1, 1, -1]), np.array([0.1, 0.6, 0.5, 0.9, 0.3])
    assert METRICS["auc"].score(Outcomes.of(truth, np.c_[1 - risks, risks])) == pytest.approx(3 / 4)


def test_held_out_rows_are_ranked_against_those_of_their_own_fold():
    truth, folds = np.array([0, 0, 1, 0, 0, 1, 0, 0]), np.array([0, 0, 0, 1, 1, 1, 2, 2])
    risks = np.array([0.1, 0.2, 0.3, 0.4, 0.6, 0.5, 0.8, 0.9])  # AUC 1 in the first fold, and 1/2 in the second.
    outcomes = Outcomes.of(truth, np.c_[1 - risks, risks])
    assert METRICS["auc"].score(outcomes._replace(folds=folds)) == pytest.approx(3 / 4)
    assert METRICS["auc"].score(outcomes._replace(folds=np.arange(8))) == pytest.approx(5 / 12)


def test_an_f1_of_nothing_has_no_minus_sign():
    f1, missed = METRICS["f1"], (Outcomes.of(np.arange(n) < 1, np.tile([0.9, 0.1], (n, 1))) for n in range(490, 510))
    assert {f1.text(f1.score(each)) for each in missed} == {"0.000"}


def test_the_blend_is_what_the_manual_says():
    outcomes = classified(3)
    accuracy, balanced, loss = (METRICS[name].score(outcomes) for name in ("accuracy", "balanced_accuracy", "log_loss"))
    assert METRICS["blend"].score(outcomes) == pytest.approx((3 * accuracy + balanced - loss) / 4)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (METRICS["rmse"], metrics.root_mean_squared_error),
        (METRICS["mae"], metrics.mean_absolute_error),
        (METRICS["rmsle"], metrics.root_mean_squared_log_error),
        (METRICS["r2"], metrics.r2_score),
        (pinball(0.9), partial(metrics.mean_pinball_loss, alpha=0.9)),
    ],
)
def test_metrics_of_numbers_are_scikit_learns(ours, theirs):
    truth, predicted = RANDOM.gamma(2, size=(2, 200))
    outcomes = Outcomes.of(truth, predicted[:, None], WEIGHTS)
    assert ours.score(outcomes) == pytest.approx(theirs(truth, predicted, sample_weight=WEIGHTS))


def test_a_metric_is_found_by_name_for_its_task():
    assert named_metric("Log-Loss", "classification") is METRICS["log_loss"]
    with pytest.raises(InputError, match=r"not a metric for regression\. Choose from rmse"):
        named_metric("auc", "regression")


@pytest.mark.parametrize(
    ("metric", "uneven"), [("rmse", False), ("mae", True), (lambda a, b: abs(a - b).mean(), False)]
)
def test_standard_errors_match_the_spread_over_fresh_samples(metric, uneven):
    def drawn():
        truth, weights = RANDOM.normal(size=300), RANDOM.exponential(size=300) if uneven else None
        return [Outcomes.of(truth, (truth + size * RANDOM.normal(size=300))[:, None], weights) for size in (1, 1.05)]

    samples, chosen, rows = [drawn() for _ in range(400)], metric_of(metric, Schema(())), np.arange(300)
    verdicts = [paired_verdict(chosen, *pair, rows) for pair in samples]
    spread, error = np.std([each.gain for each in verdicts]), np.mean([each.standard_error for each in verdicts])
    assert error == pytest.approx(spread, rel=0.1)
    own = np.mean([score_error(chosen, ours, rows) for ours, _ in samples])
    assert own == pytest.approx(np.std([each.score for each in verdicts]), rel=0.1)


def test_the_verdict_says_which_way():
    truth, rows = RANDOM.normal(size=100), np.arange(100)
    good, bad = (Outcomes.of(truth, (truth + size * RANDOM.normal(size=100))[:, None]) for size in (1, 3))
    for name in ("mae", "r2"):
        words = [paired_verdict(METRICS[name], *pair, rows).word for pair in ((good, bad), (bad, good), (good, good))]
        assert words == ["better", "worse", "level"]
    assert paired_verdict(METRICS["mae"], good, bad, np.zeros(100, int)).word == "level"
