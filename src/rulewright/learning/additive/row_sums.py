"""The sums over rows from which `quadratic` builds its models, for the present rules and all candidates at once.

Most of the work is the hessian, Σ h·m·m' for each pair. It is taken on √h·m rounded to 16-bit whole numbers, which
multiply four times as quickly as floats that must be added in one order. What comes out is the exact hessian of
memberships that are off by a thousandth, so it stays positive definite.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, inlined, summing_helper
from rulewright.learning.additive.binning import Records, Table
from rulewright.learning.additive.rules import INTERCEPT, Candidates, write_membership
from rulewright.learning.objectives import Derivatives
from rulewright.learning.vectors import HALF, ONE, ZERO, Singles, absolute_sum, dot, padded

Shorts = NDArray[np.int16]

# Rows are taken so many at a time, so that their memberships stay in the CPU's cache.
_BLOCK = 1024
# What a block's hessians are scaled to add up to. Its root fits in 16 bits, and it fits in 32 with room for rounding.
_WHOLE_TOTAL = 1e9
# Among many classes, most rows have next to no hessian for any one. Those below this are pooled until they reach it.
_MANY_OUTPUTS, _LIGHT = 6, 0.02


class RowSums(NamedTuple):
    """With m for the membership of each present rule, and then of each candidate."""

    product: Floats  # (outputs, all, rules): Σ h·m·m', where m' is a present rule's that does not come after m
    square: Floats  # (outputs, all): Σ h·m²
    gradient: Floats  # (outputs, all): Σ g·m
    covered: Floats  # (all,): Σ m, over the user's rows
    # (all,): with d for the change in membership that a candidate makes, Σ g²·d² and Σ h·d² for the first output.
    moved_variance: Floats
    moved_hessian: Floats


@inlined
def sum_rows(candidates: Candidates, table: Table, rules: Records, derivatives: Derivatives, moves: bool) -> RowSums:
    """The last two of the sums are taken only if `moves`."""
    (outputs, rows), count = derivatives.gradient.shape, len(rules)
    size, pooling = count + len(candidates.rules), outputs >= _MANY_OUTPUTS and rows > 2 * _BLOCK
    block, whole_tiles = min(4 * _BLOCK if pooling else _BLOCK, rows), (size + 3) // 4 * 4
    product, lines = np.empty((outputs, whole_tiles, count + 1)), np.empty((2 * outputs + 3, size))
    _clear(product, lines)
    sums = RowSums(product, lines[:outputs], lines[outputs:-3], lines[-3], lines[-2], lines[-1])
    # The spare cells keep the rows of these from competing for the same lines of the cache.
    singles, shorts = np.empty((size + 3, block + 16), np.float32), np.empty((whole_tiles + 1, block + 32), np.int16)
    for first in range(0, rows, block):
        stop = min(first + block, rows)
        _add_block(candidates, table, rules, derivatives, moves, pooling, first, stop, singles, shorts, sums)
    return sums


@summing_helper
def _clear(product: Floats, lines: Floats) -> None:
    for output in range(len(product)):
        for place in range(product.shape[1]):
            for rule in range(product.shape[2]):
                product[output, place, rule] = 0.0
    for line in range(len(lines)):
        for place in range(lines.shape[1]):
            lines[line, place] = 0.0


@summing_helper
def _add_block(
    candidates: Candidates,
    table: Table,
    rules: Records,
    derivatives: Derivatives,
    moves: bool,
    pooling: bool,
    first: int,
    stop: int,
    singles: Singles,
    shorts: Shorts,
    sums: RowSums,
) -> None:
    """`singles` is a workspace for all memberships and three more rows, `shorts` for whole tiles of them and one."""
    count, size, rows, counts = len(rules), len(sums.covered), stop - first, table.counts[first:stop]
    lanes, variance, spare = singles[-1], singles[-2][:rows], singles[-3][:rows]
    gradient, hessian = derivatives.gradient[0][first:stop], derivatives.hessian[0][first:stop]
    for row in range(rows if moves else 0):
        variance[row] = gradient[row] * gradient[row] / (counts[row] + np.float32(1e-6))
    for place in range(size):
        membership, rule = singles[place][:rows], rules[place] if place < count else candidates.rules[place - count]
        write_membership(rule, table.scaled, table.bins, first, membership)
        sums.covered[place] += dot(membership, counts, lanes)
        for output in range(len(sums.gradient)):
            sums.gradient[output, place] += dot(derivatives.gradient[output][first:stop], membership, lanes)
        if moves and place >= count:
            replaced = candidates.changes[place - count].replaced
            old, share = singles[replaced], ZERO if replaced == INTERCEPT else ONE
            for row in range(rows):
                spare[row] = (membership[row] - share * old[row]) * (membership[row] - share * old[row])
            sums.moved_variance[place] += dot(spare, variance, lanes)
            sums.moved_hessian[place] += dot(spare, hessian, lanes)
    for output in range(len(sums.gradient)):
        hessian = derivatives.hessian[output][first:stop]
        unit, kept = _round_rows(singles[:size], hessian, pooling, spare, shorts)
        _add_products(shorts, kept, count, unit, sums.product[output], sums.square[output])


@summing_helper
def _round_rows(
    memberships: Singles, hessian: Singles, pooling: bool, roots: Singles, shorts: Shorts
) -> tuple[float, int]:
    """Write √h·m to `shorts`. Gives the unit of their products, and the number of rows, in whole vectors."""
    kept: Any
    pooled: Any
    total, kept, chosen, pooled = absolute_sum(hessian) + 1e-20, 0 if pooling else len(hessian), shorts[-1], ZERO
    for row in range(len(hessian) if pooling else 0):
        light = hessian[row] < _LIGHT
        pooled += hessian[row] if light else ZERO
        due = pooled >= _LIGHT
        roots[kept], chosen[kept] = pooled if due else hessian[row], row
        kept += due | (not light)
        pooled = ZERO if due else pooled
    for row in range(kept, padded(kept)):
        roots[row], chosen[row] = 0, 0
    kept, scale, source, squares = padded(kept), np.float32(_WHOLE_TOTAL / total), roots if pooling else hessian, 1e-9
    for row in range(kept):
        roots[row] = np.floor(np.sqrt(source[row] * scale) + HALF)
    for row in range(kept):
        squares += np.float64(roots[row]) * roots[row]
    for place in range(len(memberships)):
        membership, line = memberships[place], shorts[place]
        if pooling:
            for row in range(kept):
                line[row] = np.int32(roots[row] * membership[np.uint16(chosen[row])] + HALF)
        else:
            for row in range(kept):
                line[row] = np.int32(roots[row] * membership[row] + HALF)
    for place in range(len(memberships), len(shorts) - 1):
        line = shorts[place]
        for row in range(kept):
            line[row] = 0
    return (total - pooled) / squares, kept


@summing_helper
def _add_products(shorts: Shorts, rows: int, count: int, unit: float, product: Floats, square: Floats) -> None:
    """In tiles of four lines by two of the first `count`, whose eight sums stay in the CPU's registers."""
    for place in range(len(square)):
        line, total = shorts[place], np.int32(0)
        for row in range(rows):
            total = _plus(total, line[row], line[row])
        square[place] += unit * total
    for place in range(0, len(product), 4):
        a, b, c, d = shorts[place], shorts[place + 1], shorts[place + 2], shorts[place + 3]
        for rule in range(0, min(count, place + 4), 2):
            x, y = shorts[rule], shorts[rule + 1]
            ax = bx = cx = dx = ay = by = cy = dy = np.int32(0)
            for row in range(rows):
                ax, ay = _plus(ax, a[row], x[row]), _plus(ay, a[row], y[row])
                bx, by = _plus(bx, b[row], x[row]), _plus(by, b[row], y[row])
                cx, cy = _plus(cx, c[row], x[row]), _plus(cy, c[row], y[row])
                dx, dy = _plus(dx, d[row], x[row]), _plus(dy, d[row], y[row])
            for offset, (with_x, with_y) in enumerate(((ax, ay), (bx, by), (cx, cy), (dx, dy))):
                product[place + offset, rule] += unit * with_x
                product[place + offset, rule + 1] += unit * with_y


@summing_helper
def _plus(total: np.int32, left: np.int16, right: np.int16) -> np.int32:
    """Numba would widen the sum to 64 bits."""
    return np.int32(total + np.int32(left) * np.int32(right))
