"""A quadratic picture of the loss around a draft, which says what a rule is worth beside those already there."""

from typing import NamedTuple

import numpy as np

from rulewright.compiled import Floats, inner_kernel
from rulewright.learning.additive.tuning import TINY
from rulewright.learning.additive.vectors import Singles, dot, inner, multiply


class Outlook(NamedTuple):
    fits: Singles  # (rules, rows)
    weights: Floats  # (rules, outputs)
    slopes: Singles  # (2, outputs, rows): gradient and curvature
    inverse: Floats  # (outputs, rules, rules): of each output's Hessian
    newton: Floats  # (outputs, rules): the inverse times the gradient
    ridge: float
    # Outputs are taken one by one. A rule that serves several would count each confusion twice without this.
    stiffness: float


@inner_kernel
def _invert(matrix: Floats) -> None:
    """Gauss-Jordan in place; the ridge makes pivoting needless."""
    for pivot in range(len(matrix)):
        line = matrix[pivot]
        scale, line[pivot] = 1 / max(line[pivot], TINY), 1.0
        for column in range(len(line)):
            line[column] *= scale
        for row in range(len(matrix)):
            if row != pivot:
                other = matrix[row]
                factor, other[pivot] = other[pivot], 0.0
                for column in range(len(line)):
                    other[column] -= factor * line[column]


@inner_kernel
def survey(outlook: Outlook, scratch: Singles, gradient: Floats) -> None:
    """Fill in `inverse` and `newton`."""
    fits, weights = outlook.fits, outlook.weights
    for output in range(len(outlook.inverse)):
        matrix = outlook.inverse[output]
        for rule in range(len(fits)):
            ridge, served = outlook.ridge if rule else 1e-3, weights[rule, output] != 0
            multiply(scratch, outlook.slopes[1, output], fits[rule])
            for other in range(rule + 1):
                both = served and weights[other, output] != 0
                matrix[rule, other] = matrix[other, rule] = (
                    outlook.stiffness * dot(scratch, fits[other]) if both else 0.0
                )
            matrix[rule, rule] += ridge + 1e-3
            gradient[rule] = (
                dot(outlook.slopes[0, output], fits[rule]) + ridge * weights[rule, output] if served else 0.0
            )
        _invert(matrix)
        for rule in range(len(fits)):
            outlook.newton[output, rule] = inner(matrix[rule], gradient)


@inner_kernel
def foresee(
    outlook: Outlook,
    fit: Singles,
    empty: bool,
    replaced: int,
    output: int,
    scratch: Singles,
    spare: Floats,
    after: Floats,
) -> float:
    """The fall in loss for one output if a rule with `fit` is added (unless `empty`) and `replaced` (unless 0) goes.

    `after`, (rules + 1, outputs), receives the weights that would follow, the new rule's last.
    """
    count, inverse, newton = len(outlook.fits), outlook.inverse[output], outlook.newton[output]
    overlap, explained = spare[0][:count], spare[1][:count]
    weight, unexplained = 0.0, 1.0
    for rule in range(count):
        overlap[rule] = explained[rule] = 0.0
    if not empty:
        multiply(scratch, outlook.slopes[1, output], fit)
        for rule in range(count):
            if outlook.weights[rule, output] != 0:
                overlap[rule] = outlook.stiffness * dot(scratch, outlook.fits[rule])
        for rule in range(count):
            explained[rule] = inner(inverse[rule], overlap)
        unexplained = max(outlook.stiffness * dot(scratch, fit) - inner(overlap, explained), 0.0) + outlook.ridge + 1e-3
        weight = (inner(overlap, newton) - dot(outlook.slopes[0, output], fit)) / unexplained
    gain = weight * weight * unexplained / 2
    for rule in range(count):
        after[rule, output] = outlook.weights[rule, output] - explained[rule] * weight
    after[count, output] = weight
    if replaced:
        leaving = after[replaced, output]
        pull = leaving / (inverse[replaced, replaced] + explained[replaced] * explained[replaced] / unexplained)
        for rule in range(count):
            after[rule, output] -= pull * (
                inverse[replaced, rule] + explained[rule] * explained[replaced] / unexplained
            )
        after[count, output] += pull * explained[replaced] / unexplained
        gain -= pull * leaving / 2
    return gain
