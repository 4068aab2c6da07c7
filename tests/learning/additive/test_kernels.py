"""The additive kernels against slow, obvious twins."""

import itertools
from functools import partial

import numba
import numpy as np
import pytest
from scipy.special import expit, logit, logsumexp
from sklearn.metrics import mean_tweedie_deviance

from rulewright.data.dataset import make_dataset
from rulewright.learning.additive.binning import prepare_table
from rulewright.learning.additive.optimiser import BLOCK, TunerSettings, tune
from rulewright.learning.additive.penalised_loss import penalised_loss
from rulewright.learning.additive.quadratic import estimate_gains
from rulewright.learning.additive.row_sums import sum_rows
from rulewright.learning.additive.rules import CHANGE, CONDITION, POSITIONS, RAMP, Candidates, Penalties, ramp_inputs
from rulewright.learning.additive.splits import Totals, best_conditions, fill_histogram, split_workspace
from rulewright.learning.objectives import Derivatives, objective_for
from rulewright.learning.training import Loss
from rulewright.learning.vectors import LANES, cross_products, dot, logarithm, negative_exp

ROWS = 1088  # More than one block.
# Helpers have no entry from Python.
BEST_CONDITIONS, ESTIMATE_GAINS, FILL_HISTOGRAM, LOSS, SUM_ROWS = map(
    numba.njit, (best_conditions, estimate_gains.py_func, fill_histogram, penalised_loss, sum_rows.py_func)
)


def gaussian_loss(scores, y, weights):
    standardised = (y - np.average(y, weights=weights)) / np.sqrt(np.cov(y, aweights=weights, ddof=0))
    return weights.sum() / 2 * np.log(np.average((scores[0] - standardised) ** 2, weights=weights) + 1e-4)


def log_gaussian_loss(scores, y, weights):
    mean, deviation = np.average(y, weights=weights), np.sqrt(np.cov(y, aweights=weights, ddof=0))
    errors = (mean * np.exp(scores[0] * deviation / mean) - y) / deviation
    return weights.sum() / 2 * np.log(np.average(errors**2, weights=weights) + 1e-4)


def pinball_loss(scores, y, weights):
    centre = np.quantile(y, 0.8, weights=weights, method="inverted_cdf")
    errors = scores[0] - (y - centre) / np.average(abs(y - centre), weights=weights)
    return weights.sum() * np.log(np.average(np.hypot(errors, 0.02) - 0.6 * errors, weights=weights) + 1e-4)


def tweedie_loss(power, scores, y, weights):
    y = y / np.average(y, weights=weights)
    null, deviance = (
        mean_tweedie_deviance(y, means, sample_weight=weights, power=power) for means in (0 * y + 1, np.exp(scores[0]))
    )
    return weights.sum() / 2 * np.log(deviance + 1e-4) * null / np.average((y - 1) ** 2, weights=weights)


def ordinal_loss(scores, y, weights):
    """Less the part that depends on the cutpoints alone."""
    edges = np.r_[-np.inf, logit(np.bincount(y, weights).cumsum()[:-1] / weights.sum()), np.inf]
    chances = expit(edges[y + 1] - scores[0]) - expit(edges[y] - scores[0])
    return -weights @ np.log(chances / -np.expm1(edges[y] - edges[y + 1]))


def cox_loss(scores, y, weights):
    at_risk = (y["time"] >= y["time"][:, None]) @ (weights * np.exp(scores[0]))
    return (weights * y["event"]) @ (np.log(at_risk) - scores[0])


def tied_times(rng):
    return np.rec.fromarrays([rng.random(ROWS) < 0.7, rng.integers(60, size=ROWS)], names="event,time")


# For every objective: its task, the user's loss, how to draw a target, and the loss in plain NumPy.
TWINS = {
    "squared_error": ("regression", Loss(), lambda rng: rng.normal(5, 3, ROWS), gaussian_loss),
    "multiplied": ("regression", Loss(multiplies=True), lambda rng: rng.gamma(9, size=ROWS), log_gaussian_loss),
    "quantile": ("regression", Loss("quantile", 0.8), lambda rng: rng.normal(size=ROWS), pinball_loss),
    "poisson": ("regression", Loss("poisson"), lambda rng: rng.poisson(1, ROWS), partial(tweedie_loss, 1)),
    "tweedie": ("regression", Loss("tweedie"), lambda rng: rng.poisson(1, ROWS) * 2.5, partial(tweedie_loss, 1.5)),
    "gamma": ("regression", Loss("gamma"), lambda rng: rng.gamma(2, size=ROWS), partial(tweedie_loss, 2)),
    "logistic": (
        "classification",
        Loss(),
        lambda rng: rng.integers(2, size=ROWS),
        lambda scores, y, weights: weights @ (np.logaddexp(0, scores[0]) - y * scores[0]),
    ),
    "softmax": (
        "classification",
        Loss(),
        lambda rng: rng.integers(4, size=ROWS),
        lambda scores, y, weights: weights @ (logsumexp(scores, axis=0) - scores[y, np.arange(ROWS)]),
    ),
    "proportional_odds": ("ordinal", Loss(), lambda rng: rng.integers(4, size=ROWS), ordinal_loss),
    "cox": ("survival", Loss(), tied_times, cox_loss),
}
OBJECTIVES = list(TWINS)
SEPARABLE = [name for name in TWINS if name != "cox"]
# The others give a stand-in that is never negative.
EXACT_HESSIANS = ("squared_error", "logistic", "softmax", "proportional_odds")


def ramp_rules(rng, lengths, width):
    rules = np.zeros((len(lengths) + 1, POSITIONS), CONDITION)
    for rule, size in zip(rules[1:], lengths, strict=True):
        used = rule[:size]
        used["kind"], used["column"] = RAMP, rng.choice(width, size, replace=False)
        used["sign"], used["or_missing"] = rng.choice([-1, 1], size), rng.random(size) < 0.5
        used["centre"], used["log_width"] = rng.normal(0, 0.1, size), rng.normal(-0.7, 0.3, size)
        used["lowest"], used["highest"] = -9, 9
    return rules


def naive_membership(rule, scaled):
    fit = np.ones(scaled.shape[1])
    for condition in rule[rule["kind"] == RAMP]:
        cells = condition["sign"] * scaled[condition["column"]].astype(float)
        height = np.clip((cells - condition["centre"]) / np.exp(condition["log_width"]) + 0.5, 0, 1)
        fit *= np.where(np.isnan(cells), condition["or_missing"], height)
    return fit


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


@pytest.mark.parametrize("rows", [64, 2048, 5056])
def test_cross_products_are_those_of_the_matrices(rows):
    lines, weights = np.split(np.random.default_rng(rows).random((6, rows), np.float32), [5])
    exact = lines.astype(float) * weights @ lines.astype(float).T
    np.testing.assert_allclose(cross_products(lines, weights[0]), exact, rtol=1e-6)


def test_dot_counts_every_row_and_adds_in_one_order():
    compiled, rng, lanes = numba.njit(dot), np.random.default_rng(0), np.empty(LANES, np.float32)
    assert compiled(np.ones(40, np.float32), np.ones(40, np.float32), lanes) == 40
    for rows in (0, 1, 33, 64, 100, 1088):
        left, right = rng.normal(size=(2, rows)).astype(np.float32)
        sums = np.zeros(LANES, np.float32)
        np.add.at(sums, np.arange(rows) % LANES, left * right)
        while len(sums) > 1:
            sums = np.add(*np.split(sums, 2))
        assert compiled(left, right, lanes) == sums[0] == pytest.approx(left.astype(float) @ right, abs=1e-4)


class Problem:
    """Random rules and weights under one objective."""

    def __init__(self, name):
        rng = np.random.default_rng(0)
        task, loss, draw, self.twin = TWINS[name]
        values, self.table = gappy_table(rng)
        self.y = draw(rng)
        self.dataset = make_dataset(values, self.y, task, sample_weight=rng.uniform(0.5, 2, ROWS))
        objective = objective_for(self.dataset, loss)
        self.targets = objective.targets(self.dataset, objective.scale(self.dataset))
        self.rules, self.weights = ramp_rules(rng, [1, 2, 3], 4), rng.normal(size=(4, self.targets.outputs))
        self.penalties, self.inputs = Penalties(0.35, 2.0), ramp_inputs(self.rules, self.table.scaled, self.table.bins)

    def evaluate(self, block=BLOCK):
        block = block if self.targets.separable else ROWS
        gradient, workspace = np.empty(self.weights.size + 12), np.empty((6, block), np.float32)
        derivatives = Derivatives(*np.empty((2, self.targets.outputs, ROWS), np.float32))
        arguments = self.targets, self.penalties, self.rules, self.weights, self.inputs
        return LOSS(*arguments, True, gradient, derivatives, workspace), gradient, derivatives

    def scores(self):
        return self.weights.T @ np.array([naive_membership(rule, self.table.scaled) for rule in self.rules])

    def naive_loss(self, scores):
        rules, weights = self.rules, self.weights[1:]
        centred = weights - (weights.mean(axis=1, keepdims=True) if len(scores) > 1 else 0)
        widths = (np.sqrt(1 + rules["log_width"][rules["kind"] == RAMP] ** 2) - 1).sum()
        penalty = self.penalties.ridge * (centred**2).sum() / 2 + self.penalties.width * widths
        return self.twin(scores, self.y, self.dataset.weights) + penalty


@pytest.mark.parametrize("name", OBJECTIVES)
def test_each_rows_gradient_and_hessian_match_finite_differences(name):
    problem, step = Problem(name), 1e-2 if name in EXACT_HESSIANS else 1e-4
    loss, _, derivatives = problem.evaluate()
    scores = problem.scores()
    middle = problem.naive_loss(scores)
    assert loss == pytest.approx(middle, rel=1e-5)
    for cell in itertools.product(range(len(scores)), range(0, ROWS, 53)):
        nudge = np.zeros_like(scores)
        nudge[cell] = step
        above, below = problem.naive_loss(scores + nudge), problem.naive_loss(scores - nudge)
        assert derivatives.gradient[cell] == pytest.approx((above - below) / (2 * step), abs=1e-4, rel=1e-4)
        assert derivatives.hessian[cell] >= 0
        if name not in EXACT_HESSIANS:
            continue
        # The hessian holds a profiled dispersion still, which one row of many hardly moves.
        assert derivatives.hessian[cell] == pytest.approx((above - 2 * middle + below) / step**2, rel=0.03)


@pytest.mark.parametrize("block", [BLOCK, ROWS])
@pytest.mark.parametrize("name", OBJECTIVES)
def test_the_gradient_by_weights_and_ramps_matches_finite_differences(name, block):
    problem = Problem(name)
    _, gradient, _ = problem.evaluate(block)
    rules, weights = problem.rules, problem.weights
    places = [(weights, place) for place in np.ndindex(weights.shape)]
    for place in np.argwhere(rules["kind"] == RAMP):
        places += [(rules["centre"], tuple(place)), (rules["log_width"], tuple(place))]
    expected = []
    for array, place in places:
        array[place] += 1e-7
        above = problem.naive_loss(problem.scores())
        array[place] -= 1e-7
        expected.append((above - problem.naive_loss(problem.scores())) / 1e-7)
    np.testing.assert_allclose(gradient, expected, rtol=1e-3, atol=2e-3)


@pytest.mark.parametrize("name", [name for name in SEPARABLE if name != "quantile"])
def test_tuning_on_all_rows_at_once_ends_where_tuning_in_blocks_does(name):
    losses = []
    for separable in (True, False):
        problem = Problem(name)
        start, targets = problem.evaluate()[0], problem.targets._replace(separable=separable)
        settings = TunerSettings(50, 1e-4, False, False)
        losses.append(tune(targets, problem.penalties, problem.rules, problem.weights, problem.inputs, settings)[1])
    assert losses[0] == pytest.approx(losses[1], abs=0.01) and losses[0] < start - 10


def test_all_objectives_are_one_type_to_the_compiler():
    assert len({numba.typeof(Problem(name).targets) for name in OBJECTIVES}) == 1


@pytest.mark.parametrize("name", ["squared_error", "logistic", "softmax", "proportional_odds", "cox"])
def test_the_target_chooses_the_objective(name):
    assert objective_for(Problem(name).dataset).name == name


def test_bins_keep_order_and_set_gaps_apart():
    values, table = gappy_table(np.random.default_rng(0))
    known = ~np.isnan(values[:, 0])
    assert (table.bins[~known, 0] == 0).all()
    in_order = table.bins[known, 0][np.argsort(values[known, 0])].astype(int)
    assert in_order[0] == 1 and in_order[-1] == 32 and set(np.diff(in_order)) == {0, 1}
    column = table.columns[0]
    np.testing.assert_allclose(column["origin"] + column["spread"] * table.scaled[0], values[:, 0], atol=1e-6)


def centred_gain(fit, gradient, hessian, ridge):
    centred = fit - hessian @ fit / hessian.sum()
    return (gradient @ centred) ** 2 / (2 * (hessian @ centred**2 + ridge))


@pytest.mark.parametrize("seed", range(3))
def test_histogram_search_finds_what_trying_everything_finds(seed):
    rng = np.random.default_rng(seed)
    values, table = gappy_table(rng, (0, 5))
    gradient = (
        rng.normal(size=ROWS) + np.nan_to_num(np.tanh(values[:, 0]), nan=1) + rng.normal(size=5)[table.bins[:, 1] - 1]
    )
    derivatives = np.array([[gradient], [rng.uniform(0.5, 1, ROWS)]], np.float32)
    workspace, totals = split_workspace(table), Totals(*derivatives[:, 0].sum(axis=1, dtype=float), 0.0)

    workspace.membership[:], (workspace.gradient[:], workspace.hessian[:]) = 1, derivatives[:, 0]
    FILL_HISTOGRAM(table, workspace)
    BEST_CONDITIONS(table, np.zeros(POSITIONS, CONDITION), True, Penalties(1.0), totals, workspace)

    column = table.columns[0]
    binned = np.where(table.bins[:, 0], column["bin_value"][table.bins[:, 0]], np.nan)
    ramps = [
        np.nan_to_num(np.clip((binned - start) * rise, 0, 1), nan=gap)
        for start, rise in zip(column["ramp_start"], column["ramp_slope"][: column["ramps"]], strict=False)
        for gap in (0, 1)
    ]
    subsets = [(mask >> table.bins[:, 1].astype(int) & 1).astype(float) for mask in range(0, 64, 2)]
    chosen_subset = workspace.conditions[1]["members"][table.bins[:, 1]].astype(float)
    for chosen, every in ((naive_membership(workspace.conditions[:1], binned[None]), ramps), (chosen_subset, subsets)):
        best = max(centred_gain(fit, *derivatives[:, 0], 1.0) for fit in every)
        assert centred_gain(chosen, *derivatives[:, 0], 1.0) == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize(("replaced", "added"), [(0, True), (2, True), (1, False)])
def test_the_quadratic_model_is_exact_for_ridge_regression(replaced, added):
    rng = np.random.default_rng(1)
    _, table = gappy_table(rng)
    pool, target, ridge = ramp_rules(rng, [1, 2, 2, 2], 4), rng.normal(size=ROWS), 0.8
    fits = np.array([naive_membership(rule, table.scaled) for rule in pool])
    target += fits[4] + 2 * fits[1]

    def solved(chosen):
        design, penalty = fits[chosen], ridge * (np.array(chosen) > 0)
        weights = np.linalg.solve(design @ design.T + np.diag(penalty), design @ target)
        errors = weights @ design - target
        return weights, errors, (errors @ errors + penalty @ weights**2) / 2

    weights, errors, before = solved([0, 1, 2, 3])
    kept = [rule for rule in range(4 + added) if rule != replaced or not rule]
    expected, _, after = solved(kept)
    candidates = Candidates(pool[[4 if added else 0]], np.zeros(1, CHANGE))
    candidates.changes["replaced"] = replaced
    derivatives = Derivatives(*np.array([[errors], [np.ones(ROWS)]], np.float32))

    estimated = ESTIMATE_GAINS(
        candidates, table, pool[:4], weights[:, None].copy(), derivatives, Penalties(ridge), 1.0, True
    )

    assert candidates.changes["gain"][0] == pytest.approx(before - after, rel=1e-3, abs=1e-2)
    np.testing.assert_allclose(estimated[0, 0, kept], expected, atol=2e-3)


def test_packed_histograms_are_the_plain_sums():
    """Over several blocks, with a far-off gradient, and a hessian that is the same in every row."""
    rng, rows = np.random.default_rng(0), 9024
    table = prepare_table(rng.normal(size=(rows, 2)), np.ones(rows), [0, 0], "range")
    gradient, hessian, membership = (workspace := split_workspace(table))[:3]
    gradient[:], hessian[:], membership[:] = rng.normal(size=rows), 0.7, rng.normal(0.5, 1, rows).clip(0, 1)
    gradient[membership.argmax()] = -3000

    assert FILL_HISTOGRAM(table, workspace) == pytest.approx(np.count_nonzero(membership), rel=0.01)

    terms = {"gradient": gradient * membership, "hessian": hessian * membership, "square": hessian * membership**2}
    for name, term in terms.items():
        expected = np.concatenate([np.bincount(bins, term) for bins in table.bins.T])
        np.testing.assert_allclose(workspace.histogram[name], expected, atol=0.06)


@pytest.mark.parametrize(("outputs", "tolerance"), [(1, 2e-4), (3, 2e-4), (7, 5e-3)])
def test_row_sums_are_the_plain_sums(outputs, tolerance):
    """With seven outputs, light rows are pooled."""
    rng, rows = np.random.default_rng(0), 4544
    table = prepare_table(rng.normal(size=(rows, 4)), np.ones(rows), [0] * 4, "range")
    pool = ramp_rules(rng, [1, 2, 1, 2, 3, 1, 2, 2], 4)
    candidates = Candidates(pool[5:], np.zeros(4, CHANGE))
    candidates.changes["replaced"] = 0, 2, 0, 4
    gradient, hessian = np.float32([rng.normal(size=(outputs, rows)), rng.random((outputs, rows)) ** 8])

    sums = SUM_ROWS(candidates, table, pool[:5], Derivatives(gradient, hessian), True)

    fits = np.array([naive_membership(rule, table.scaled) for rule in pool])
    products, earlier = np.einsum("kn,an,bn->kab", hessian, fits, fits), np.tri(9, 5, dtype=bool)
    leeway = tolerance * products.max()
    np.testing.assert_allclose(sums.product[:, :9, :5][:, earlier], products[:, :, :5][:, earlier], atol=leeway)
    np.testing.assert_allclose(sums.square, products.diagonal(axis1=1, axis2=2), atol=leeway)
    np.testing.assert_allclose(sums.gradient, gradient @ fits.T, atol=1e-3)
    np.testing.assert_allclose(sums.covered, fits.sum(axis=1), rtol=1e-5)
    moved = (fits[5:] - fits[[0, 2, 0, 4]] * [[0], [1], [0], [1]]) ** 2
    np.testing.assert_allclose(sums.moved_variance[5:], moved @ gradient[0] ** 2, rtol=1e-5)
    np.testing.assert_allclose(sums.moved_hessian[5:], moved @ hessian[0], rtol=1e-5)
