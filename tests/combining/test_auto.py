from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from rulewright.combining.auto.pruning import OptimalBrainSurgeon
from rulewright.combining.auto.ramps import LeastSquares, Ramps, Solution
from rulewright.combining.auto.stack import Units, penalised_fit
from rulewright.combining.fit import fit_combiner
from rulewright.combining.table import prediction_table
from rulewright.data.dataset import make_dataset
from rulewright.evaluation.metrics import METRICS, Outcomes


def fitted(X, y, task="regression", metric=None, context=(), quantile=None, **rows):
    dataset = make_dataset(X, y, task, **rows)
    return fit_combiner(prediction_table(dataset, metric=METRICS.get(metric), context=context, quantile=quantile))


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
    model, verdict, _ = fitted(X[:2000], y[:2000])
    assert "were chosen" in verdict
    assert error(model, X[2000:], y[2000:]) < 0.7 * least_squares_error(X, y, 2000)


def test_gated_rules_over_sixteen_models_stay_within_the_limits():
    table = np.loadtxt(Path(__file__).parents[2] / "examples/concrete_predictions.csv", delimiter=",", skiprows=1)
    random = np.random.default_rng(0)
    X, y = np.hsplit(random.permutation(table), [8])
    X, y = np.hstack([X + random.normal(size=X.shape) for _ in range(2)]), y[:, 0]
    model = fitted(X[:800], y[:800]).model
    assert error(model, X[800:], y[800:]) < 0.8 * least_squares_error(X, y, 800)
    assert model.n_rules <= 8
    assert max(len(rule.blend.models) for rule in model.rules[1:]) <= 7 < len(model.members)


def test_an_ordinary_pool_gets_no_gates_and_is_told_so():
    X, y = noisy_copies(4000, 5)
    model, verdict, _ = fitted(X[:2000], y[:2000])
    assert (model.n_rules, model.n_conditions) == (1, 0)
    assert "did not help" in verdict
    assert error(model, X[2000:], y[2000:]) < 1.01 * least_squares_error(X, y, 2000)


def test_many_equal_models_get_their_real_weights_in_one_rule():
    X, y = noisy_copies(3000, 20)
    model = fitted(X[:1500], y[:1500]).model
    (rule,) = model.rules
    assert rule.blend.weights == pytest.approx([0.05] * 20, abs=0.035)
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
    model, verdict, _ = fitted(X, (np.arange(5) < fifths[:, None]).ravel(), "classification")
    assert verdict.endswith("the answer is the mean.")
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
    shares, fixed, width = random.random((2, 80)), 3 * random.normal(size=(80, classes)), 3 + classes

    logs = np.log(np.concatenate([X, np.median(X, axis=1, keepdims=True)], axis=1) + 0.01)

    def objective(flat):
        totals = fixed + sum(
            share[:, None] * (rule[:3] @ logs + rule[3:])
            for share, rule in zip(shares, flat.reshape(2, width), strict=True)
        )
        return -2 * log_softmax(totals, axis=1)[np.arange(80), y].sum() + 2 * flat @ flat

    changes = penalised_fit(stack, shares, fixed, 2 * np.eye(width))[0]
    assert objective(changes.ravel()) == pytest.approx(minimize(objective, np.zeros(2 * width)).fun, abs=0.01)


@pytest.mark.parametrize("first", [0, 1])
def test_tuning_follows_the_slope_of_its_objective(first):
    random = np.random.default_rng(0)
    signals, design, response = (random.normal(size=shape) for shape in ((3, 200), (4, 2, 200), (2, 200)))
    problem = LeastSquares(signals, design, response, np.eye(4), first)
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
    weights = OptimalBrainSurgeon(np.linalg.lstsq(design, y)[0], design.T @ design)
    assert weights.prune(range(5), limit=2) == [0, 2]
    np.testing.assert_allclose(weights.values, np.insert(np.linalg.lstsq(design[:, [0, 2]], y)[0], [1, 2, 2], 0))


def test_a_large_table_is_searched_on_a_sample_and_still_gated():
    X, y = local_experts(12_000)
    model = fitted(X[:9000], y[:9000]).model
    assert error(model, X[9000:], y[9000:]) < 0.7 * least_squares_error(X, y, 9000)


def unequal(rows, seed=0):
    random = np.random.default_rng(seed)
    truth = random.normal(100, 10, rows)
    return truth[:, None] + [1, 2, 3] * random.normal(size=(rows, 3)), truth


def test_a_wild_cell_costs_neither_the_other_rows_nor_its_own():
    X, y = unequal(2000)
    wild = X.copy()
    wild[0, 0] = 9999
    model = fitted(wild, y).model
    assert error(model, X, y) < 1.01 * error(fitted(X, y).model, X, y)
    assert abs(model.predict(wild[:1])[0] - y[0]) < 20


@pytest.mark.parametrize("timed", [False, True])
def test_a_late_joiner_gets_its_weight_and_the_others_share_it_when_it_is_away(timed):
    random = np.random.default_rng(0)
    y = random.normal(100, 20, 2000)
    X = y[:, None] + [10, 10, 10, 1] * random.normal(size=(2000, 4))
    X[:600, 3] = X[1400:, 3] = np.nan
    model = fitted(X[:800], y[:800], time=np.arange(800) if timed else None).model
    assert error(model, X[800:1400], y[800:1400]) < 1.15
    assert error(model, X[1400:], y[1400:]) < 1.12 * np.mean((X[1400:, :3].mean(axis=1) - y[1400:]) ** 2)


def test_a_few_large_rows_do_not_decide_the_weights():
    # The first model is the best on every scale, but has bad luck on the three largest rows.
    random = np.random.default_rng(0)
    y = np.exp(random.normal(3, 1.5, 3000))
    X = y[:, None] * np.exp([0.1, 0.3, 0.3, 0.3] * random.normal(size=(3000, 4)))
    largest = np.argsort(y[:600])[-3:]
    X[largest, 0] = 1.6 * y[largest]
    answers = fitted(X[:600], y[:600], time=np.arange(600) // 10).model.predict(X[600:])
    assert np.abs(answers - y[600:]).mean() < 0.8 * np.abs(np.median(X[600:], axis=1) - y[600:]).mean()


def test_recent_rows_count_more_when_skill_has_changed_hands():
    random = np.random.default_rng(0)
    time, y = np.repeat(np.arange(110), 20), random.normal(size=2200)
    X = y[:, None] + np.where(time[:, None] < 35, [0.2, 1, 1], [1, 0.2, 1]) * random.normal(size=(2200, 3))
    fits = (fitted(X[:2000], y[:2000], time=each) for each in (time[:2000], None))
    timed, untimed = (error(fit.fixed or fit.model, X[2000:], y[2000:]) for fit in fits)
    assert timed < 0.75 * untimed


def test_no_answer_is_negative_for_a_target_that_never_is():
    random = np.random.default_rng(0)
    y = random.poisson(3, 1000).astype(float)
    X = y[:, None] + 5 + random.normal(size=(1000, 3))
    assert fitted(X, y).model.predict(np.array([[1.0, 2, 1], [-3, -4, -5]])).tolist() == [0, 0]
    # A summer's temperatures say nothing against a frost that the models foresee.
    X, y = unequal(300)
    assert fitted(X, y).model.predict(np.array([[-30.0, -31, -30]]))[0] < -25


@pytest.mark.parametrize(("metric", "quantile", "best"), [("rmse", None, 3), ("mae", None, 2.08), (None, 0.9, 6.91)])
def test_the_metric_decides_which_middle_of_a_skewed_error_is_aimed_at(metric, quantile, best):
    random = np.random.default_rng(0)
    level = random.normal(0, 10, 4000)
    X, y = level[:, None] + 0.1 * random.normal(size=(4000, 3)), level + random.exponential(3, 4000)
    model = fitted(X, y, metric=metric, quantile=quantile).model
    assert np.mean(model.predict(X) - level) == pytest.approx(best, abs=0.35)


def test_rmsle_trusts_the_model_that_is_good_on_small_values():
    random = np.random.default_rng(0)
    y = np.exp(random.uniform(0, 8, 1000))
    X = np.column_stack([y * np.exp(0.2 * random.normal(size=1000)), y + 20 * random.normal(size=1000)])

    def score(answers):
        return METRICS["rmsle"].score(Outcomes.of(y[500:], answers[:, None]))

    fits = (fitted(X[:500], y[:500], metric=metric) for metric in ("rmsle", "rmse"))
    logs, squares = (score((fit.fixed or fit.model).predict(X[500:])) for fit in fits)
    assert logs < 0.5 * squares and logs < 1.02 * score(X[500:, 0])


def test_weights_say_whose_rows_matter():
    random = np.random.default_rng(0)
    y, first = random.normal(size=1000), np.arange(1000) % 2 == 0
    X = y[:, None] + np.where(first[:, None], [0.1, 1], [1, 0.1]) * random.normal(size=(1000, 2))
    model = fitted(X, y, sample_weight=np.where(first, 1, 0.01)).model
    assert error(model, X[first], y[first]) < 0.03


@pytest.mark.parametrize("kind", ["number", "category", "date"])
def test_rules_test_context_and_never_blend_it(kind):
    random = np.random.default_rng(0)
    y, step = random.normal(1000, 200, 2000), random.integers(0, 8, 2000)
    days = pd.Timestamp("2000-01-01") + pd.to_timedelta(random.integers(0, 3650, 2000), unit="D")
    cells, first = {
        "number": (step, step < 3),
        "category": (np.array(list("abcdefgh"))[step], step % 2 == 0),
        "date": (days, days.day_of_year < 180),
    }[kind]
    errors = np.where(first[:, None], [5, 50], [50, 5]) * random.normal(size=(2000, 2))
    X = pd.DataFrame(y[:, None] + errors, columns=["a", "b"]).assign(when=cells)
    model = fitted(X[:1500], y[:1500], context=["when"]).model
    assert list(model.positions) == ["a", "b"]
    assert error(model, X[1500:], y[1500:]) < (200 if kind == "date" else 30)  # Fixed weights leave 630.
    assert model.n_rules <= (5 if kind == "date" else 2)


def test_no_ramp_runs_past_the_values_of_its_signal():
    X, y = local_experts(1500)
    model = fitted(X, y).model
    signals = model.trace(model.read(X)).signals
    for gate in (gate for rule in model.rules for gate in rule.gates):
        slack, values = 0.1 * (gate.set.end - gate.set.start), signals[gate.signal]
        assert values.min() - slack <= gate.set.start < gate.set.end <= values.max() + slack


def test_rules_from_a_few_seasons_do_not_rescale_the_forecasts():
    # The models' bias differs with the context too, but an offset would be wild once the level is another.
    random = np.random.default_rng(0)
    time, first = np.repeat(np.arange(30), 60), np.arange(1800) % 2 == 0
    level = 100 + 50 * random.random(1800)
    X = level[:, None] + np.where(first[:, None], [1, 20], [20, 1]) * random.normal(size=(1800, 2))
    y = level + np.where(first, 3, -3)
    model = fitted(pd.DataFrame(X, columns=["a", "b"]).assign(odd=1.0 * first), y, context=["odd"], time=time).model
    sums = [sum(rule.blend.weights) + rule.blend.median for rule in model.rules]
    assert model.n_conditions and np.ptp(sums) < 0.011
    assert np.ptp([rule.blend.offsets for rule in model.rules]) < 1
