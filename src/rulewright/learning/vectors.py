"""Loops over rows that vectorise.

Rows are stored as float32, and added up in float64, as whole numbers or in a fixed order, so that sums agree across
CPUs. Kernels use these and plain loops, where NumPy's array expressions and slice assignments would allocate, and cost
a large part of a second each to compile. Constants are float32, since one float64 would widen the whole loop.
"""

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, helper, kernel, summing_helper

Singles = NDArray[np.float32]
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
# A weight that is in use but has no effect.
TINY = 1e-9
# The running sums of `dot`.
LANES = 32
# So many rows of a hundred lines stay in the processor's cache.
_BLOCK = 2048


@summing_helper
def padded(rows: int) -> int:
    """Whole vectors, so that loops have no scalar tail. The extra rows have no weight."""
    return -(-rows // 64) * 64


@summing_helper
def fill(target: Singles, value: float) -> None:
    for row in range(len(target)):
        target[row] = value


@summing_helper
def add_scaled(target: Singles, source: Singles, factor: float) -> None:
    single = np.float32(factor)
    for row in range(len(target)):
        target[row] += single * source[row]


@helper
def combine(target: Singles, lines: Singles, first: int, factors: Floats, scale: float) -> None:
    """Write the sum of `scale` × `factors` × `lines`, from their cell `first` on. Four lines are added at a time."""
    fill(target, 0.0)
    whole = len(factors) // 4 * 4
    for line in range(0, whole, 4):
        a, b, c, d = lines[line][first:], lines[line + 1][first:], lines[line + 2][first:], lines[line + 3][first:]
        per_a, per_b = np.float32(scale * factors[line]), np.float32(scale * factors[line + 1])
        per_c, per_d = np.float32(scale * factors[line + 2]), np.float32(scale * factors[line + 3])
        for row in range(len(target)):
            target[row] += per_a * a[row] + per_b * b[row] + per_c * c[row] + per_d * d[row]
    for line in range(whole, len(factors)):
        add_scaled(target, lines[line][first:], scale * factors[line])


@helper
def dot(left: Singles, right: Singles, lanes: Singles) -> float:
    """The dot product, in float32 and in one order whatever the CPU's vector width.

    Row i goes to running sum i % LANES, in `lanes`: a workspace of at least that length, apart from the other two.
    """
    for lane in range(LANES):
        lanes[lane] = 0
    # Odd for the compiler's sake: a sum that takes several rows before it is stored waits less on memory, and
    # unsigned indices spare the check for a negative one, which would keep the loops over lanes from vectorising.
    done = 0
    while done + 8 * LANES <= len(left):
        for lane in range(LANES):
            total = lanes[lane]
            for term in range(8):
                index = np.uint64(done + term * LANES + lane)
                total += left[index] * right[index]
            lanes[lane] = total
        done += 8 * LANES
    while done < len(left):
        for lane in range(min(LANES, len(left) - done)):
            index = np.uint64(done + lane)
            lanes[lane] += left[index] * right[index]
        done += LANES
    for half in (16, 8, 4, 2, 1):
        for lane in range(half):
            lanes[lane] += lanes[lane + half]
    return np.float64(lanes[0])


@kernel
def cross_products(lines: Singles, weights: Singles) -> Floats:
    """The weighted dot product of each pair of lines. BLAS would round it otherwise on another number of cores."""
    products = np.empty((len(lines), len(lines)), np.float64)
    weighted, lanes = np.empty(_BLOCK, np.float32), np.empty(LANES, np.float32)
    for first in range(0, len(weights), _BLOCK):
        block = weights[first : first + _BLOCK]
        for one in range(len(lines)):
            line = lines[one][first:]
            for row in range(len(block)):
                weighted[row] = block[row] * line[row]
            for other in range(one + 1):
                part = dot(weighted[: len(block)], lines[other][first:], lanes)
                products[other, one] = products[one, other] = part + (products[one, other] if first else 0.0)
    return products


@summing_helper
def absolute_sum(values: Singles) -> float:
    total = 0.0
    for row in range(len(values)):
        total += np.float64(abs(values[row]))
    return total


@summing_helper
def inner(left: Floats, right: Floats) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@summing_helper
def clearly_above(value: float, other: float) -> bool:
    """By more than rounding errors could explain."""
    return value - 1e-4 * abs(value) > other


@summing_helper
def largest(values: Floats) -> int:
    """The index of the largest value; of those that tie to rounding, the first."""
    top = 0
    for index in range(len(values)):
        if clearly_above(values[index], values[top]):
            top = index
    return top


@summing_helper
def moments(weights: Singles, values: Singles) -> tuple[float, float]:
    """The weighted sum of `values` and of their squares."""
    first = second = 0.0
    for row in range(len(weights)):
        weighted = weights[row] * values[row]
        first += np.float64(weighted)
        second += np.float64(weighted * values[row])
    return first, second


@summing_helper
def clip_to_unit(value: np.float32) -> np.float32:
    value = value if value > ZERO else ZERO
    return value if value < ONE else ONE


@summing_helper
def negative_exp(value: np.float32) -> np.float32:
    """exp(-value) for value >= 0, to six digits. The C library's would keep the loop around it from vectorising."""
    power = (value if value < np.float32(30) else np.float32(30)) * np.float32(-1.4426950408889634)
    whole = np.floor(power + HALF)
    x = (power - whole) * np.float32(0.6931471805599453)
    tail = np.float32(1 / 24) + x * (np.float32(1 / 120) + x * np.float32(1 / 720))
    series = ONE + x * (ONE + x * (HALF + x * (np.float32(1 / 6) + x * tail)))
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@summing_helper
def logarithm(value: np.float32) -> np.float32:
    """log(value) for value >= 1, to six digits, likewise."""
    bits = np.float32(value).view(np.int32)
    mantissa = np.int32((bits & 0x7FFFFF) | 0x3F800000).view(np.float32)
    x = (mantissa - ONE) / (mantissa + ONE)
    square = x * x
    tail = np.float32(2 / 7) + square * (np.float32(2 / 9) + square * np.float32(2 / 11))
    series = x * (np.float32(2) + square * (np.float32(2 / 3) + square * (np.float32(2 / 5) + square * tail)))
    return series + np.float32(np.int32((bits >> 23) - 127)) * np.float32(0.6931471805599453)
