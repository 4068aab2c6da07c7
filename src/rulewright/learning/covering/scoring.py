"""Runs a formula's program over all the refinements of a rule, one instruction at a time, so that each vectorises."""

import numpy as np

from rulewright.compiled import Floats, helper
from rulewright.learning.covering.formulas import ADD, CONSTANT, DIVIDE, LOG, MULTIPLY, POWER, SQRT, SUBTRACT, VARIABLE
from rulewright.learning.covering.state import LENGTH, SCORE, Candidates, N, P

# Stands in for zero as a divisor and under a logarithm, so that 0 / 0 and 0 × log 0 are 0.
TINY = 1e-12
# Scoring runs on past the last candidate to a multiple of this, since part of a vector is slower than a whole one.
LANES = 8
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


@helper
def log2(value: float) -> float:
    """Of a positive number, to 12 digits. Unlike the library's, it vectorises and is the same on every machine."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    series = 1 / 9 + square * (1 / 11 + square * (1 / 13 + square * (1 / 15)))
    series = 1 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square * series)))
    return np.int32(exponent) + 2.8853900817779268 * ratio * series


@helper
def _combine(operation: int, left: Floats, right: Floats, count: int) -> None:
    if operation == ADD:
        for index in range(count):
            left[index] += right[index]
    elif operation == SUBTRACT:
        for index in range(count):
            left[index] -= right[index]
    elif operation == MULTIPLY:
        for index in range(count):
            left[index] *= right[index]
    elif operation == DIVIDE:
        for index in range(count):
            left[index] /= right[index] if abs(right[index]) > TINY else TINY
    else:
        for index in range(count):
            left[index] = abs(left[index]) ** right[index]


@helper
def _transform(operation: int, values: Floats, count: int) -> None:
    if operation == LOG:
        for index in range(count):
            values[index] = log2(values[index] if values[index] > TINY else TINY)
    elif operation == SQRT:
        for index in range(count):
            values[index] = np.sqrt(abs(values[index]))
    else:
        for index in range(count):
            values[index] = 1.0 if values[index] > 0 else (-1.0 if values[index] < 0 else 0.0)


@helper
def score_candidates(program: Floats, candidates: Candidates, total: int) -> None:
    """Fill in the score of the first `total` candidates."""
    stack = candidates.stack
    for first in range(0, total, stack.shape[1]):
        count, depth = min(stack.shape[1], (total - first + LANES - 1) & -LANES), 0
        for step in range(len(program)):
            operation, number = int(program[step, 0]), program[step, 1]
            if operation == VARIABLE and number <= LENGTH:
                top, source = stack[depth], candidates.measures[int(number)][first:]
                for index in range(count):
                    top[index] = source[index]
                depth += 1
            elif operation <= VARIABLE:
                top, shared = stack[depth], number if operation == CONSTANT else candidates.variables[int(number)]
                for index in range(count):
                    top[index] = shared
                depth += 1
            elif operation <= POWER:
                depth -= 1
                _combine(operation, stack[depth - 1], stack[depth], count)
            else:
                _transform(operation, stack[depth - 1], count)
        scores = candidates.measures[SCORE][first:]
        for index in range(count):
            scores[index] = stack[0, index]


@helper
def put_candidate(candidates: Candidates, index: int, p: float, n: float, length: int, move: int) -> None:
    at = np.uint64(index)
    candidates.measures[P, at], candidates.measures[N, at], candidates.measures[LENGTH, at] = p, n, length
    candidates.moves[at] = move
