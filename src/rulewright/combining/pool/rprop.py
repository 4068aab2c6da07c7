"""Kernels for perceptrons with two hidden layers, trained by resilient backpropagation.

All arrays are float32. Signals are (units, rows), and a layer's input ends in a row of ones that carries the bias.
The weights of all three layers lie in one vector, each layer as (its units, its inputs + 1).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import kernel

Singles = NDArray[np.float32]

SIGMOID, STEPWISE, GAUSSIAN, ELLIOTT = range(4)

# A bare literal would widen a loop to float64, and halve its speed.
_ZERO, _HALF, _ONE, _TWO = np.array([0, 0.5, 1, 2], np.float32)
_TAYLOR = tuple(np.array([1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1, 1], np.float32))
_LARGEST_EXPONENT, _SIXTEENTH = np.array([16, 1 / 16], np.float32)
# The stepwise sigmoid meets the sigmoid at 0, 1, 3 and 5, and is flat beyond. Each pair is (reach, slope added).
_STEPS = tuple(tuple(step) for step in np.array([(1, 0.1203), (3, 0.0904), (5, 0.0204)], np.float32))
_GROW, _SHRINK, _SMALLEST_STEP, _LARGEST_STEP = np.array([1.2, 0.5, 1e-6, 1], np.float32)


class Shape(NamedTuple):
    inputs: int
    first: int
    second: int
    outputs: int
    first_unit: int
    second_unit: int
    softmax: bool

    @property
    def layers(self) -> list[tuple[int, int]]:
        return [(self.first, self.inputs + 1), (self.second, self.first + 1), (self.outputs, self.second + 1)]


@kernel
def _exp(x: Any) -> Any:
    """exp(min(x, 16)) for x >= 0, as a polynomial: a call to the C library would keep loops from vectorising."""
    reduced = (x if x < _LARGEST_EXPONENT else _LARGEST_EXPONENT) * _SIXTEENTH
    power = _ZERO
    for coefficient in _TAYLOR:
        power = power * reduced + coefficient
    for _ in range(4):
        power *= power
    return power


@kernel
def activate(unit: int, signals: Singles, slopes: Singles) -> None:
    """Replace each of the flat `signals` by the unit's output, and leave its derivative in `slopes`."""
    if unit == SIGMOID:
        for cell in range(len(signals)):
            lower = _ONE / (_ONE + _exp(abs(signals[cell])))
            signals[cell], slopes[cell] = lower if signals[cell] < 0 else _ONE - lower, lower * (_ONE - lower)
    elif unit == GAUSSIAN:
        for cell in range(len(signals)):
            half = signals[cell] * _HALF
            height = _ONE / _exp(half * half)
            signals[cell], slopes[cell] = height, -half * height
    elif unit == ELLIOTT:
        for cell in range(len(signals)):
            inverse = _ONE / (_TWO + abs(signals[cell]))
            signals[cell], slopes[cell] = _HALF + _HALF * signals[cell] * inverse, inverse * inverse
    else:
        for cell in range(len(signals)):
            size, rise, slope = abs(signals[cell]), _ZERO, _ZERO
            for reach, added in _STEPS:
                rise += added * (size if size < reach else reach)
                slope += added if size < reach else _ZERO
            signals[cell], slopes[cell] = _HALF - rise if signals[cell] < 0 else _HALF + rise, slope


@kernel
def _layers(shape: Shape, flat: Singles) -> tuple[Singles, Singles, Singles]:
    first_end = shape.first * (shape.inputs + 1)
    second_end = first_end + shape.second * (shape.first + 1)
    return (
        flat[:first_end].reshape(shape.first, shape.inputs + 1),
        flat[first_end:second_end].reshape(shape.second, shape.first + 1),
        flat[second_end:].reshape(shape.outputs, shape.second + 1),
    )


def workspace(shape: Shape, n_rows: int) -> tuple[Singles, ...]:
    """For each hidden layer its signals, slopes and errors; then the outputs."""
    sizes = [shape.first + 1] * 3 + [shape.second + 1] * 3 + [shape.outputs]
    return tuple(np.ones((size, n_rows), np.float32) for size in sizes)


@kernel
def forward(shape: Shape, weights: Singles, inputs: Singles, space: tuple[Singles, ...]) -> Singles:
    """The outputs, as numbers or as class probabilities."""
    first, first_slopes, _, second, second_slopes, _, outputs = space
    into_first, into_second, into_outputs = _layers(shape, weights)
    np.dot(into_first, inputs, first[:-1])
    activate(shape.first_unit, first[:-1].reshape(-1), first_slopes.reshape(-1))
    np.dot(into_second, first, second[:-1])
    activate(shape.second_unit, second[:-1].reshape(-1), second_slopes.reshape(-1))
    np.dot(into_outputs, second, outputs)
    for row in range(outputs.shape[1] if shape.softmax else 0):
        highest, total = outputs[0, row], _ZERO
        for output in range(shape.outputs):
            highest = max(highest, outputs[output, row])
        for output in range(shape.outputs):
            outputs[output, row] = _ONE / _exp(highest - outputs[output, row])
            total += outputs[output, row]
        for output in range(shape.outputs):
            outputs[output, row] /= total
    return outputs


@kernel
def _pass_back(weights: Singles, later_errors: Singles, slopes: Singles, errors: Singles) -> None:
    np.dot(weights.T, later_errors, errors)
    for unit in range(len(errors) - 1):
        for row in range(errors.shape[1]):
            errors[unit, row] *= slopes[unit, row]


@kernel
def backward(
    shape: Shape, weights: Singles, inputs: Singles, targets: Singles, space: tuple[Singles, ...], gradient: Singles
) -> None:
    """After `forward`: the gradient of half the squared error, or with softmax of the log loss."""
    first, first_slopes, first_errors, second, second_slopes, second_errors, errors = space
    _, into_second, into_outputs = _layers(shape, weights)
    for_first, for_second, for_outputs = _layers(shape, gradient)
    for output in range(shape.outputs):
        for row in range(errors.shape[1]):
            errors[output, row] -= targets[output, row]
    np.dot(errors, second.T, for_outputs)
    _pass_back(into_outputs, errors, second_slopes, second_errors)
    np.dot(second_errors[:-1], first.T, for_second)
    _pass_back(into_second, second_errors[:-1], first_slopes, first_errors)
    np.dot(first_errors[:-1], inputs.T, for_first)


@kernel
def train(
    shape: Shape, weights: Singles, inputs: Singles, targets: Singles, space: tuple[Singles, ...], iterations: int
) -> None:
    """iRprop-: a weight's step grows while its gradient keeps its sign; when that turns, it shrinks and waits once."""
    gradient, last_signs = np.empty_like(weights), np.zeros_like(weights)
    steps = np.full_like(weights, 0.01)
    for _ in range(iterations):
        forward(shape, weights, inputs, space)
        backward(shape, weights, inputs, targets, space, gradient)
        for index in range(len(weights)):
            sign = _ONE if gradient[index] > 0 else (-_ONE if gradient[index] < 0 else _ZERO)
            agreement = sign * last_signs[index]
            step = steps[index] * (_GROW if agreement > 0 else (_SHRINK if agreement < 0 else _ONE))
            steps[index] = (
                _SMALLEST_STEP if step < _SMALLEST_STEP else (step if step < _LARGEST_STEP else _LARGEST_STEP)
            )
            last_signs[index] = _ZERO if agreement < 0 else sign
            weights[index] -= last_signs[index] * steps[index]
