from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from rulewright.combining.auto.pruning import Adjustable
from rulewright.combining.auto.ramps import LeastSquares, Ramps, Solution
from rulewright.combining.auto.stack import Units, penalised_fit
from rulewright.combining.fit import fit_combiner
from rulewright.combining.table import prediction_table
from rulewright.data.dataset import make_dataset


def fitted(X, y, task="regression", **validation):
    return fit_combiner(prediction_table(make_dataset(X, y, task, **validation)))


def error(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


def noisy_copies(rows, models, seed=0):
    random = np.random.default_rng(seed)
    truth = random.normal(size=rows)
    return truth[:, None] + 0.5 * random.normal(size=(rows, models)), truth


def local_experts(rows, models=4):
    """Each model is nearly exact in its own part of the range."""
    random = np.random.default_rng(0)
    truth = random.uniform(0, models, rows)
    spread = np.where(truth.astype(int)[:, None] == np.arange(models), 0.02, 0.5)
    return truth[:, None] + spread * random.normal(size=(rows, models)), truth


def least_squares_error(X, y, train):
    design = np.column_stack([X, np.ones(len(X))])
    weights = np.linalg.lstsq(design[:train], y[:train])[0]
    return np.mean((design[train:] @ weights - y[train:]) ** 2)


def test_gates_beat_any_fixed_blend_of_local_experts():
    X, y = local_experts(4000)
    model, verdict = fitted(X[:2000], y[:2000])
    assert "earned their place" in verdict
    assert error(model, X[2000:], y[2000:]) < 0.7 * least_squares_error(X, y, 2000)


def test_gated_rules_over_sixteen_models_stay_within_the_limits():
    table = np.loadtxt(Path(__file__).parents[2] / "examples/concrete_predictions.csv", delimiter=",", skiprows=1)
    random = np.random.default_rng(0)
    X, y = np.hsplit(random.permutation(table), [8])
    X, y = np.hstack([X + random.normal(size=X.shape) for _ in range(2)]), y[:, 0]
    model = fitted(X[:800], y[:800]).model
    assert error(model, X[800:], y[800:]) < 0.8 * least_squares_error(X, y, 800)
    assert model.n_rules <= 8
    assert max(len(rule.models) for rule in model.rules) <= 7 < len(model.members)


def test_an_ordinary_pool_gets_no_gates_and_is_told_so():
    X, y = noisy_copies(4000, 5)
    model, verdict = fitted(X[:2000], y[:2000])
    assert (model.n_rules, model.n_conditions) == (1, 0)
    assert "No gated rule earned its place" in verdict
    assert error(model, X[2000:], y[2000:]) < 1.01 * least_squares_error(X, y, 2000)


def test_many_equal_models_share_several_always_on_rules():
    X, y = noisy_copies(3000, 20)
    model = fitted(X[:1500], y[:1500]).model
    assert sorted(len(rule.models) for rule in model.rules) == [6, 7, 7]
    assert error(model, X[1500:], y[1500:]) < np.mean((X[1500:].mean(axis=1) - y[1500:]) ** 2)


def test_a_shared_bias_is_removed_and_junk_is_dropped():
    X, y = noisy_copies(1600, 3)
    junk = np.random.default_rng(1).normal(size=(1600, 1))
    X, y = np.hstack([0.5 * X + 280, 1e9 * junk, np.full((1600, 1), np.nan)]), y + 290
    model = fitted(X, y).model
    assert error(model, X, y) < 0.085  # Three independent errors of 0.25 allow 0.077.
    assert {"x4"} <= set(model.dropped) <= {"x3", "x4"}


@pytest.mark.parametrize("scale", [1, 1000])
def test_many_junk_models_cost_a_small_table_little(scale):
    ratios = []
    for seed in range(8):
        good, y = noisy_copies(1120, 3, seed)
        X = np.hstack([good, scale * np.random.default_rng([seed, 1]).normal(size=(1120, 30))])
        with_junk, without = (error(fitted(each[:120], y[:120]).model, each[120:], y[120:]) for each in (X, good))
        ratios.append(with_junk / without)
    assert np.mean(ratios) < 1.05


def test_a_model_that_only_cancels_the_error_of_another_is_kept():
    truth, shared, own = np.random.default_rng(0).normal(size=(3, 2000))
    X = np.column_stack([truth + 0.5 * shared + 0.1 * own, shared])
    assert error(fitted(X[:1000], truth[:1000]).model, X[1000:], truth[1000:]) < 0.012  # 0.01 is left of 0.26.


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_units_do_not_matter(unit):
    X, y = local_experts(1500)
    assert error(fitted(X * unit, y * unit).model, X * unit, y * unit) / unit**2 == pytest.approx(
        error(fitted(X, y).model, X, y), rel=0.02
    )


def test_gaps_in_training_leave_every_row_an_answer():
    X, y = noisy_copies(1500, 3)
    X[:, 0] = y + 0.01 * (X[:, 0] - y)
    X[::3, 0] = X[1::3, 1] = X[:10] = np.nan
    answers = fitted(X, y).model.predict(X)
    assert np.isnan(answers).tolist() == [True] * 10 + [False] * 1490
    assert np.mean((answers - y)[10:] ** 2) < np.mean((np.nanmean(X[10:], axis=1) - y[10:]) ** 2)


def test_gates_that_only_recognise_a_group_do_not_earn_their_place():
    random = np.random.default_rng(0)
    groups = np.arange(900) % 9
    X = random.normal(size=(9, 4))[groups] + 0.01 * random.normal(size=(900, 4))
    y = X.mean(axis=1) + random.normal(size=9)[groups] + 0.01 * random.normal(size=900)
    assert fitted(X, y).model.n_conditions > 0
    assert fitted(X, y, groups=groups).model.n_conditions == 0


@pytest.mark.parametrize("classes", [2, 4])
def test_overconfident_classifiers_are_recalibrated(classes):
    random = np.random.default_rng(0)
    scores = 1.5 * random.normal(size=(3000, 1, classes))
    y = (scores[:, 0] + random.gumbel(size=(3000, classes))).argmax(axis=1)
    X = softmax(3 * (scores + 0.5 * random.normal(size=(3000, 4, classes))), axis=2).reshape(3000, -1)
    chances = fitted(X[:1500], y[:1500], "classification").model.predict_proba(X[1500:])
    rows = np.arange(1500), y[1500:]
    assert -np.log(chances[rows]).mean() < -1.05 * log_softmax(scores[1500:, 0], axis=1)[rows].mean()


@pytest.mark.parametrize("models", [3, 9])
def test_the_mean_of_classifiers_is_kept_when_nothing_beats_it(models):
    # Five rows share each set of predictions, and their mean is exactly the share of those rows in the later class.
    fifths = np.arange(20) % 4 + 1
    jitter = np.random.default_rng(0).uniform(-0.1, 0.1, (20, models))
    X = np.repeat(fifths[:, None] / 5 + jitter - jitter.mean(axis=1, keepdims=True), 5, axis=0)
    model, verdict = fitted(X, (np.arange(5) < fifths[:, None]).ravel(), "classification")
    assert verdict.endswith("so this is the mean.")
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], X.mean(axis=1))


@pytest.mark.parametrize(("rows", "models"), [(1, 3), (2, 1), (9, 2), (10, 40), (100, 1), (30, 300)])
def test_tiny_and_wide_tables(rows, models):
    X, y = noisy_copies(rows + 200, models)
    assert error(fitted(X[:rows], y[:rows]).model, X[rows:], y[rows:]) < 0.6


def test_constants_copies_and_exact_relations():
    X, y = noisy_copies(100, 2)
    assert error(fitted(X, np.full(100, 7.0)).model, X, 7) < 0.05
    assert error(fitted(np.ones((100, 3)), y).model, np.ones((100, 3)), y) < 1.01 * y.var()
    assert error(fitted(np.column_stack([X, X, X]), y).model, np.column_stack([X, X, X]), y) < 0.15
    assert error(fitted(X, X @ [2, -1] + 3).model, X, X @ [2, -1] + 3) < 0.01


@pytest.mark.parametrize("classes", [2, 3])
def test_newton_steps_reach_the_minimum_of_the_penalised_log_loss(classes):
    random = np.random.default_rng(0)
    X, y = random.dirichlet(np.ones(classes), (80, 2)), np.arange(80) % classes
    stack = Units(log_floor=0.01).stack(prediction_table(make_dataset(X.reshape(80, -1), y, "classification")))
    shares, fixed, width = random.random((2, 80)), 3 * random.normal(size=(80, classes)), 2 + classes

    def objective(flat):
        totals = fixed + sum(
            share[:, None] * (rule[:2] @ np.log(X + 0.01) + rule[2:])
            for share, rule in zip(shares, flat.reshape(2, width), strict=True)
        )
        return -2 * log_softmax(totals, axis=1)[np.arange(80), y].sum() + 2 * flat @ flat

    changes = penalised_fit(stack, shares, fixed, 2 * np.eye(width))[0]
    assert objective(changes.ravel()) == pytest.approx(minimize(objective, np.zeros(2 * width)).fun, abs=0.01)


def test_tuning_follows_the_slope_of_its_objective():
    random = np.random.default_rng(0)
    signals, design, response = (random.normal(size=shape) for shape in ((3, 200), (4, 2, 200), (2, 200)))
    problem = LeastSquares(signals, design, response, np.eye(4))
    ramps = Ramps(np.array([0, 1, 1]), np.array([2, 0, 1]), np.array([1.0, -1.0, 1.0]), *random.normal(0, 0.3, (2, 3)))
    solution, slopes = Solution(problem, ramps), []
    for field in ("centre", "log_width"):
        for nudge in 1e-7 * np.eye(3):
            moved = Solution(problem, replace(ramps, **{field: getattr(ramps, field) + nudge}))
            slopes.append((solution.objective - moved.objective) / 2e-7)
    np.testing.assert_allclose(solution.gauss_newton()[1], slopes, rtol=1e-3, atol=1e-4)


def test_pruning_is_least_squares_on_what_is_left():
    random = np.random.default_rng(0)
    design = random.normal(size=(60, 5)) + random.normal(size=(60, 1))
    y = design @ [2, 0, -1, 0, 0] + 0.1 * random.normal(size=60)
    weights = Adjustable(np.linalg.lstsq(design, y)[0], design.T @ design)
    assert weights.prune(range(5), limit=2) == [0, 2]
    np.testing.assert_allclose(weights.values, np.insert(np.linalg.lstsq(design[:, [0, 2]], y)[0], [1, 2, 2], 0))


def test_a_large_table_is_searched_on_a_sample_and_still_gated():
    X, y = local_experts(12_000)
    model = fitted(X[:9000], y[:9000]).model
    assert error(model, X[9000:], y[9000:]) < 0.7 * least_squares_error(X, y, 9000)
