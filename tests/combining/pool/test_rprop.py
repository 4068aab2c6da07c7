import numpy as np
import pytest
from scipy.special import expit, softmax

from rulewright.combining.pool.perceptron import PerceptronClassifier, PerceptronRegressor
from rulewright.combining.pool.rprop import Shape, activate, backward, forward, train, workspace

CORNERS = np.array([-5, -3, -1, 0, 1, 3, 5])
UNITS = [
    expit,
    lambda x: np.interp(x, CORNERS, expit(CORNERS)),
    lambda x: np.exp(-((x / 2) ** 2)),
    lambda x: 0.5 + x / 4 / (1 + abs(x / 2)),
]


def naive_outputs(shape, weights, inputs):
    parts = np.split(weights, np.cumsum([units * width for units, width in shape.layers]))
    first, second, last = (part.reshape(size) for part, size in zip(parts, shape.layers, strict=False))
    ones = np.ones(inputs.shape[1])
    hidden = np.vstack([UNITS[shape.first_unit](first @ inputs), ones])
    outputs = last @ np.vstack([UNITS[shape.second_unit](second @ hidden), ones])
    return softmax(outputs, axis=0) if shape.softmax else outputs


def naive_gradient(shape, weights, inputs, targets):
    def loss(trial):
        outputs = naive_outputs(shape, trial, inputs)
        return -(targets * np.log(outputs)).sum() if shape.softmax else ((outputs - targets) ** 2).sum() / 2

    return np.array([(loss(weights + step) - loss(weights - step)) / 2e-6 for step in np.eye(len(weights)) * 1e-6])


def small_network(first_unit, second_unit, classify):
    random = np.random.default_rng(0)
    shape = Shape(2, 4, 3, 3, first_unit, second_unit, classify)
    weights = random.normal(size=sum(units * width for units, width in shape.layers))
    arrays = weights, np.vstack([random.normal(size=(2, 21)), np.ones(21)]), np.eye(3)[:, random.integers(3, size=21)]
    return shape, *(np.ascontiguousarray(array, np.float32) for array in arrays)


@pytest.mark.parametrize("unit", range(4))
def test_units_follow_their_formulas(unit):
    points = np.r_[np.linspace(-30, 30, 601), -1e10, 1e10]
    signals = points.astype(np.float32)
    activate(unit, signals, np.empty_like(signals))
    np.testing.assert_allclose(signals, UNITS[unit](points), atol=5e-4 if unit == 1 else 1e-5)


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("units", [(0, 2), (1, 3), (2, 1), (3, 0)])
def test_outputs_and_gradient_match_finite_differences(units, classify):
    shape, weights, inputs, targets = small_network(*units, classify)
    space, gradient = workspace(shape, 21), np.empty_like(weights)
    outputs = forward(shape, weights, inputs, space)
    np.testing.assert_allclose(outputs, naive_outputs(shape, weights, inputs), atol=2e-3)
    backward(shape, weights, inputs, targets, space, gradient)
    np.testing.assert_allclose(gradient, naive_gradient(shape, weights, inputs, targets), rtol=5e-3, atol=0.01)


def test_training_takes_the_steps_of_irprop():
    shape, weights, inputs, targets = small_network(0, 3, False)
    expected, steps, last = weights.astype(float), np.full(len(weights), 0.01), np.zeros(len(weights))
    turns = 0
    for _ in range(20):
        signs = np.sign(naive_gradient(shape, expected, inputs, targets))
        steps *= np.select([signs * last > 0, signs * last < 0], [1.2, 0.5], 1)
        turns += (signs * last < 0).sum()
        last = np.where(signs * last < 0, 0, signs)
        expected -= last * steps
    train(shape, weights, inputs, targets, workspace(shape, 21), 20)
    assert turns > 10
    np.testing.assert_allclose(weights, expected, atol=1e-4)


def test_perceptrons_learn_what_no_line_can():
    rows, unseen = np.random.default_rng(0).uniform(-1.5, 1.5, (2, 300, 2))
    regressor = PerceptronRegressor(iterations=500).fit(rows, rows.prod(axis=1))
    assert regressor.score(unseen, unseen.prod(axis=1)) > 0.98
    classifier = PerceptronClassifier(units=("gaussian", "elliott"), iterations=500).fit(rows, rows.prod(axis=1) > 0)
    assert np.mean(classifier.predict_proba(unseen).argmax(axis=1) == (unseen.prod(axis=1) > 0)) > 0.9
