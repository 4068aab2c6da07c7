"""Scoring a generation of sentences in compiled code.

A sentence is read as it stands, as numbers: each keyword is an opcode below -1, and every other word is itself.
Kernels work on a bank of float32 lines, one per member and output on the [0, 1] scale, followed by scratch lines.
"""

import struct
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, inner_kernel, kernel
from rulewright.model.combiner_inference import LEAST_PROBABILITY

Singles = NDArray[np.float32]
Places = NDArray[np.int64]

KEYWORDS = ("LOW", "MEDIUM", "HIGH", "MEAN", "MEDIAN", "QUAD", "END", "RULE", "IF", "AND", "THEN", "RL")
_LOW, _MEDIUM, _HIGH, _MEAN, _MEDIAN, _QUAD, _END, _RULE, _IF = range(-20, -11)
_OPCODES = {keyword: float(_LOW + place) for place, keyword in enumerate(KEYWORDS)}
# Scratch lines, counted from the last member's: two constants, then the results of nested averages.
_BELOW_ALL, _ABOVE_ALL, _FIRST_FREE = range(3)


@kernel
def tuned_set(term: int, slide: float, skew: float) -> tuple[float, float]:
    """The centre and width of Low (0), Medium (1) or High (2) on the [0, 1] scale: the paper's Eq. 2 and 3."""
    return 0.5 * term + 0.125 * slide, 0.25 + 0.2 * skew


class Scorer:
    """Mean squared error on the [0, 1] scale; for classes, of the probabilities. Averages have at most 8 parts."""

    def __init__(self, predictions: Floats, truth: Floats, max_words: int) -> None:
        """`predictions` are (rows, outputs, members) and `truth` is (rows, outputs), both scaled."""
        rows, outputs, members = predictions.shape
        self._lines = members * outputs
        self._bank = np.zeros((self._lines + _FIRST_FREE + max_words, rows), np.float32)
        self._bank[: self._lines] = predictions.transpose(2, 1, 0).reshape(-1, rows)
        self._bank[self._lines + _BELOW_ALL], self._bank[self._lines + _ABOVE_ALL] = -np.inf, np.inf
        self._truth = np.ascontiguousarray(truth.T, np.float32)
        self._exponents = np.zeros((max_words // 8 + 1, rows), np.float32)
        self._sums = np.zeros((outputs + 3, rows), np.float32)

    def __call__(self, sentences: Sequence[Sequence[Any]]) -> Floats:
        words = list(chain.from_iterable(sentences))
        code = np.frombuffer(struct.pack(f"{len(words)}d", *map(_OPCODES.get, words, words)))
        starts = np.cumsum([0, *map(len, sentences)], dtype=np.int64)
        return _losses(code, starts, self._bank, self._lines, self._truth, self._exponents, self._sums)


@inner_kernel
def _ordered(first: np.float32, second: np.float32) -> tuple[np.float32, np.float32]:
    return (first if first < second else second), (first if first > second else second)


@inner_kernel
def _median(bank: Singles, parts: Places, first: int, count: int, scratch: int, result: Singles) -> None:
    """Pads the parts to eight with infinities on both sides, and sorts the middle of those without a branch."""
    for place in range(count, 8):
        parts[first + place] = scratch + (_BELOW_ALL if (place - count) % 2 else _ABOVE_ALL)
    line0, line1, line2, line3 = (
        bank[parts[first]],
        bank[parts[first + 1]],
        bank[parts[first + 2]],
        bank[parts[first + 3]],
    )
    first += 4
    line4, line5, line6, line7 = (
        bank[parts[first]],
        bank[parts[first + 1]],
        bank[parts[first + 2]],
        bank[parts[first + 3]],
    )
    odd = count % 2 == 1
    for row in range(len(result)):
        a, c = _ordered(line0[row], line2[row])
        b, d = _ordered(line1[row], line3[row])
        e, g = _ordered(line4[row], line6[row])
        f, h = _ordered(line5[row], line7[row])
        (a, e), (b, f), (c, g), (d, h) = _ordered(a, e), _ordered(b, f), _ordered(c, g), _ordered(d, h)
        (a, b), (c, d), (e, f), (g, h) = _ordered(a, b), _ordered(c, d), _ordered(e, f), _ordered(g, h)
        (c, e), (d, f) = _ordered(c, e), _ordered(d, f)
        lower, upper = _ordered(_ordered(b, e)[1], _ordered(d, g)[0])
        result[row] = lower if odd else np.float32(0.5) * (lower + upper)


@inner_kernel
def _power_mean(bank: Singles, parts: Places, first: int, count: int, quadratic: bool, result: Singles) -> None:
    for row in range(len(result)):
        result[row] = 0
    for place in range(first, first + count):
        line = bank[parts[place]]
        for row in range(len(result)):
            result[row] += line[row] * line[row] if quadratic else line[row]
    share = np.float32(1 / count)
    if quadratic:
        for row in range(len(result)):
            result[row] = np.sqrt(result[row] * share)
    else:
        for row in range(len(result)):
            result[row] *= share


@inner_kernel
def _average(code: Floats, at: int, bank: Singles, scratch: int, output: int, outputs: int, stacks: Places) -> int:
    """Work out the average that starts at `at`, and say which line holds it."""
    parts, functions, firsts = stacks[0], stacks[1], stacks[2]
    depth, top, free = 0, 0, scratch + _FIRST_FREE
    while True:
        word = int(code[at])
        if word >= 0:
            parts[top] = word * outputs + output
            top += 1
        elif word != _END:
            functions[depth], firsts[depth] = word, top
            depth += 1
        else:
            depth -= 1
            first = firsts[depth]
            if functions[depth] == _MEDIAN:
                _median(bank, parts, first, top - first, scratch, bank[free])
            else:
                _power_mean(bank, parts, first, top - first, functions[depth] == _QUAD, bank[free])
            if depth == 0:
                return free
            parts[first], top, free = free, first + 1, free + 1
        at += 1


@inner_kernel
def _read_rules(code: Floats, start: int, stop: int, bank: Singles, exponents: Singles, blend_starts: Places) -> int:
    """Leave the log of each rule's strength in `exponents`, and count the rules. A bare average counts as one."""
    if code[start] != _RULE and code[start] <= _QUAD:
        for row in range(bank.shape[1]):
            exponents[0, row] = 0
        blend_starts[0] = start
        return 1
    count = 0
    for at in range(start, stop):
        if code[at] == _RULE:
            exponent, certainty = exponents[count], np.float32(np.log(code[at + 1]))
            for row in range(len(exponent)):
                exponent[row] = certainty
            count += 1
        elif code[at] == _IF:
            exponent, line = exponents[count - 1], bank[int(code[at + 1])]
            centre, width = tuned_set(int(code[at + 2]) - _LOW, code[at + 3], code[at + 4])
            middle, narrowness = np.float32(centre), np.float32(1 / width)
            for row in range(len(exponent)):
                distance = (line[row] - middle) * narrowness
                exponent[row] -= distance * distance
        elif _MEAN <= code[at] <= _QUAD:
            blend_starts[count - 1] = at
    return count


@inner_kernel
def _exp_of_negative(value: np.float32) -> np.float32:
    """A polynomial raised to the 64th power, which vectorises where a call to exp does not. The error is under 1e-5."""
    x = (value if value > np.float32(-32) else np.float32(-32)) * np.float32(1 / 64)
    x = np.float32(1) + x * (np.float32(1) + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24))))
    for _ in range(6):
        x *= x
    return x


@inner_kernel
def _squared_error(sums: Singles, truth: Singles) -> float:
    """`sums` has a line of weighted totals for each output, then the line of weights."""
    outputs, rows = truth.shape
    divisor = sums[outputs]
    if outputs > 1:
        floor = sums[outputs + 1]
        for row in range(rows):
            floor[row], divisor[row] = np.float32(LEAST_PROBABILITY) * divisor[row], 0
        for output in range(outputs):
            for row in range(rows):
                sums[output, row] = max(sums[output, row], floor[row])
                divisor[row] += sums[output, row]
    total = 0.0
    for output in range(outputs):
        line, wanted = sums[output], truth[output]
        for row in range(rows):
            error = np.float64(line[row] / divisor[row] - wanted[row])
            total += error * error
    return total / rows


@kernel
def _losses(
    code: Floats, starts: Places, bank: Singles, scratch: int, truth: Singles, exponents: Singles, sums: Singles
) -> Floats:
    outputs, rows = truth.shape
    losses = np.empty(len(starts) - 1)
    stacks = np.empty((4, len(bank) - scratch + 8), np.int64)
    blend_starts, weights, highest, strength = stacks[3], sums[outputs], sums[outputs + 1], sums[outputs + 2]
    for sentence in range(len(losses)):
        count = _read_rules(code, starts[sentence], starts[sentence + 1], bank, exponents, blend_starts)
        for output in range(outputs + 2):
            line, initial = sums[output], np.float32(0 if output <= outputs else -np.inf)
            for row in range(rows):
                line[row] = initial
        for rule in range(count):
            line = exponents[rule]
            for row in range(rows):
                highest[row] = line[row] if line[row] > highest[row] else highest[row]
        for rule in range(count):
            line = exponents[rule]
            for row in range(rows):
                strength[row] = _exp_of_negative(line[row] - highest[row])
                weights[row] += strength[row]
            for output in range(outputs):
                values = bank[_average(code, blend_starts[rule], bank, scratch, output, outputs, stacks)]
                line = sums[output]
                for row in range(rows):
                    line[row] += strength[row] * values[row]
        losses[sentence] = _squared_error(sums, truth)
    return losses
