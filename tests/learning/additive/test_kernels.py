"""The additive kernels against slow, obvious twins."""

import numba
import numpy as np
import pytest
from scipy.special import logsumexp

from rulewright.learning.additive.candidates import Breadth, Changes, extensions, shortenings
from rulewright.learning.additive.columns import prepare_table
from rulewright.learning.additive.cuts import Scoring
from rulewright.learning.additive.drafts import CONDITION, RAMP, SLOTS, SUBSET, Prices, all_cells
from rulewright.learning.additive.foresight import GAIN, foresee
from rulewright.learning.additive.loss import BLOCK, Goal, penalised_loss
from rulewright.learning.additive.vectors import logarithm, negative_exp

ROWS = 1088  # More than one block.
# Helpers have no entry from Python.
EXTENSIONS, FORESEE, LOSS, SHORTENINGS = map(numba.njit, (extensions, foresee, penalised_loss, shortenings))


def ramp_rules(rng, lengths, width):
    rules = np.zeros((len(lengths) + 1, SLOTS), CONDITION)
    for rule, size in zip(rules[1:], lengths, strict=True):
        used = rule[:size]
        used["kind"], used["column"] = RAMP, rng.choice(width, size, replace=False)
        used["sign"], used["gap"] = rng.choice([-1, 1], size), rng.random(size) < 0.5
        used["centre"], used["log_width"] = rng.normal(0, 0.1, size), rng.normal(-0.7, 0.3, size)
        used["lowest"], used["highest"] = -9, 9
    return rules


def naive_fit(rule, scaled):
    fit = np.ones(scaled.shape[1])
    for condition in rule[rule["kind"] == RAMP]:
        cells = condition["sign"] * scaled[condition["column"]].astype(float)
        height = np.clip((cells - condition["centre"]) / np.exp(condition["log_width"]) + 0.5, 0, 1)
        fit *= np.where(np.isnan(cells), condition["gap"], height)
    return fit


def naive_loss(goal, rules, weights, scaled):
    scores = weights.T @ np.array([naive_fit(rule, scaled) for rule in rules])
    if goal.regression:
        variance = goal.weights @ (scores[0] - goal.target[0]) ** 2 / goal.total_weight
        loss = goal.total_weight / 2 * np.log(variance + 1e-4)
    elif len(scores) == 1:
        loss = goal.weights @ (np.logaddexp(0, scores[0]) - goal.target[0] * scores[0])
    else:
        loss = goal.weights @ (logsumexp(scores, axis=0) - (goal.target * scores).sum(axis=0))
    centred = weights[1:] - (weights[1:].mean(axis=1, keepdims=True) if len(scores) > 1 else 0)
    pull = (np.sqrt(1 + rules["log_width"][rules["kind"] == RAMP] ** 2) - 1).sum()
    return loss + goal.ridge * goal.weight_scale * (centred**2).sum() / 2 + goal.pull * pull


def gappy_table(rng, categories=(0, 0, 0, 0)):
    values = rng.normal(size=(ROWS, len(categories)))
    for column, count in enumerate(categories):
        values[:, column] = rng.integers(count, size=ROWS) if count else values[:, column]
    values[rng.random(ROWS) < 0.1, 0] = np.nan
    return values, prepare_table(values, np.ones(ROWS), list(categories), "quantile")


def test_fast_exponential_and_logarithm():
    for value in np.linspace(0, 29, 200, dtype=np.float32):
        assert negative_exp(value) == pytest.approx(np.exp(-float(value)), rel=5e-6)
    for value in np.geomspace(1, 1000, 200, dtype=np.float32):
        assert logarithm(value) == pytest.approx(np.log(float(value)), abs=2e-6)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_loss_and_gradient_match_finite_differences(classes):
    rng = np.random.default_rng(classes)
    _, table = gappy_table(rng)
    labels = rng.integers(classes or 1, size=ROWS)
    target = {0: rng.normal(size=(1, ROWS)), 2: labels[None], 4: np.eye(4)[:, labels]}[classes]
    row_weights = rng.uniform(0.5, 2, ROWS).astype(np.float32)
    goal = Goal(
        target.astype(np.float32, order="C"), row_weights, float(row_weights.sum()), classes == 0, 0.5, 0.7, 2.0
    )
    rules, weights = ramp_rules(rng, [1, 2, 3], 4), rng.normal(size=(4, len(target)))
    cells, gradient = all_cells(rules, table.scaled, table.bins), np.empty(weights.size + 12)
    slopes, scratch = np.empty((2, *target.shape), np.float32), np.empty((6, BLOCK), np.float32)

    loss = LOSS(goal, rules, weights, cells, True, gradient, slopes, scratch)

    assert loss == pytest.approx(naive_loss(goal, rules, weights, table.scaled), rel=1e-5)
    places = [(weights, place) for place in np.ndindex(weights.shape)]
    for place in np.argwhere(rules["kind"] == RAMP):
        places += [(rules["centre"], tuple(place)), (rules["log_width"], tuple(place))]
    expected = []
    for array, place in places:
        array[place] += 1e-7
        above = naive_loss(goal, rules, weights, table.scaled)
        array[place] -= 1e-7
        expected.append((above - naive_loss(goal, rules, weights, table.scaled)) / 1e-7)
    np.testing.assert_allclose(gradient, expected, rtol=1e-3, atol=2e-3)


def test_bins_keep_order_and_set_gaps_apart():
    values, table = gappy_table(np.random.default_rng(0))
    known = ~np.isnan(values[:, 0])
    assert (table.bins[~known, 0] == 0).all()
    in_order = table.bins[known, 0][np.argsort(values[known, 0])].astype(int)
    assert in_order[0] == 1 and in_order[-1] == 32 and set(np.diff(in_order)) == {0, 1}
    column = table.columns[0]
    np.testing.assert_allclose(column["origin"] + column["spread"] * table.scaled[0], values[:, 0], atol=1e-6)


def centred_gain(fit, slope, curvature, ridge):
    centred = fit - curvature @ fit / curvature.sum()
    return (slope @ centred) ** 2 / (2 * (curvature @ centred**2 + ridge))


@pytest.mark.parametrize("seed", range(3))
def test_histogram_search_finds_what_trying_everything_finds(seed):
    rng = np.random.default_rng(seed)
    values, table = gappy_table(rng, (0, 5))
    slope = (
        rng.normal(size=ROWS) + np.nan_to_num(np.tanh(values[:, 0]), nan=1) + rng.normal(size=5)[table.bins[:, 1] - 1]
    )
    slopes = np.array([[slope], [rng.uniform(0.5, 1, ROWS)]], np.float32)
    rules, weights = np.zeros((1, SLOTS), CONDITION), np.ones((1, 1))
    nothing = SHORTENINGS(rules, weights), np.empty(0)

    found, _ = EXTENSIONS(
        Breadth(1, 1, 2, 0, 0, False),
        Scoring(1.0, 0.0, 0.0, 0.0),
        table,
        rules,
        weights,
        slopes,
        1.0,
        0,
        np.zeros(1),
        *nothing,
    )

    by_kind = {rule[0]["kind"]: rule for rule in found.rules}
    column = table.columns[0]
    binned = np.where(table.bins[:, 0], column["bin_value"][table.bins[:, 0]], np.nan)
    ramps = [
        np.nan_to_num(np.clip((binned - start) * rise, 0, 1), nan=gap)
        for start, rise in zip(column["ramp_start"], column["ramp_slope"][: column["ramps"]], strict=False)
        for gap in (0, 1)
    ]
    subsets = [(mask >> table.bins[:, 1].astype(int) & 1).astype(float) for mask in range(0, 64, 2)]
    chosen_subset = by_kind[SUBSET][0]["members"][table.bins[:, 1]].astype(float)
    for chosen, every in ((naive_fit(by_kind[RAMP], binned[None]), ramps), (chosen_subset, subsets)):
        best = max(centred_gain(fit, *slopes[:, 0], 1.0) for fit in every)
        assert centred_gain(chosen, *slopes[:, 0], 1.0) == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(("replaced", "added"), [(0, True), (2, True), (1, False)])
def test_foresight_is_exact_for_ridge_regression(replaced, added):
    rng = np.random.default_rng(1)
    _, table = gappy_table(rng)
    pool, target, ridge = ramp_rules(rng, [1, 2, 2, 2], 4), rng.normal(size=ROWS), 0.8
    fits = np.array([naive_fit(rule, table.scaled) for rule in pool])
    target += fits[4] + 2 * fits[1]

    def solved(chosen):
        design, penalty = fits[chosen], ridge * (np.array(chosen) > 0)
        weights = np.linalg.solve(design @ design.T + np.diag(penalty), design @ target)
        errors = weights @ design - target
        return weights, errors, (errors @ errors + penalty @ weights**2) / 2

    weights, errors, before = solved([0, 1, 2, 3])
    kept = [rule for rule in range(4 + added) if rule != replaced or not rule]
    expected, _, after = solved(kept)
    change = Changes(pool[[4 if added else 0]], np.array([[replaced, 0, 0]]))
    slopes, prices = np.array([[errors], [np.ones(ROWS)]], np.float32), Prices(0.0, 0.0, 0.0, ridge, 1.0, True)

    verdicts, foreseen = FORESEE(
        change, table.scaled, table.bins, pool[:4], weights[:, None].copy(), slopes, prices, np.zeros(1)
    )

    assert verdicts[0, GAIN] == pytest.approx(before - after, rel=1e-3, abs=1e-2)
    np.testing.assert_allclose(foreseen[0, 0, kept], expected, atol=2e-3)
