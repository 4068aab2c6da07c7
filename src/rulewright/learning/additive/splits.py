"""The best condition on each column to add to a partial rule, from one histogram per column.

With g and h for a row's gradient and hessian, and m for its membership of the extended rule, a split gains
(Σ g·m)² / 2(Σ h·m² + ridge), after centring m, less its penalties.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, summing_helper
from rulewright.learning.additive.binning import ALL_BINS, MISSING_BIN, RAMPS, RARE_BIN, Bins, Records, Table
from rulewright.learning.additive.rules import CONDITION, NAMED, RAMP, SUBSET, Penalties, length, width_penalty
from rulewright.learning.vectors import ZERO, Singles, clip_to_unit

# "Or missing" is said only where it gains this much.
_MISSING_PENALTY = 0.5
# For each of a number's values on a list, in penalties for a category.
_VALUE_PENALTY = 8.0
# Rows that are fitted well, or lie outside the rule, decide nothing.
_NEGLIGIBLE = np.float32(2e-3)

# Σ g·p, Σ h·p and Σ h·p² over a bin's rows, where p is their membership of the partial rule.
HISTOGRAM_BIN = np.dtype([("gradient", "f4"), ("hessian", "f4"), ("square", "f4")])
# While so many rows are added up, the three sums are whole numbers of so many bits, which share one 64-bit word.
_PACKED_ROWS, _BITS = 4096, 21
_FIELD = (1 << _BITS) - 1
# What a block's values are scaled to add up to. Rounding can add one for each row.
_PACKED_TOTAL = _FIELD - 2 * _PACKED_ROWS
_Four = tuple[np.float32, np.float32, np.float32, np.float32]
# For the splits of one column. Each field is an array, so that a loop over ramps vectorises.
_SCAN = np.dtype(
    [
        # With r for a rising ramp's height: Σ g·p·r, Σ h·p·r, Σ h·p²·r and Σ h·p²·r².
        ("gradient", "f4", RAMPS),
        ("hessian", "f4", RAMPS),
        ("cross", "f4", RAMPS),
        ("square", "f4", RAMPS),
        ("gain", "f4", RAMPS),
        ("width_penalty", "f4", RAMPS),
        # A subset's bins in order of their Newton steps, and those steps.
        ("order", "i4", ALL_BINS),
        ("key", "f4", ALL_BINS),
    ]
)


class SplitWorkspace(NamedTuple):
    # For each padded row: the derivatives that the split is sought on, and its membership of the partial rule.
    gradient: Singles
    hessian: Singles
    membership: Singles
    spare: Singles
    histogram: Records  # (all columns' bins,) of HISTOGRAM_BIN
    packed_bins: NDArray[np.int64]  # (all columns' bins,)
    packed_rows: NDArray[np.int64]  # (2, _PACKED_ROWS): the rows of a block that count, and their words
    scan: Records  # (1,) of _SCAN
    conditions: Records  # (columns,): each column's best
    gains: Floats  # (columns,): their gains, or -inf where there is none
    promise: Floats  # (columns,): the best estimated gain of any change that added a condition on each


class Totals(NamedTuple):
    """Over all rows, in the rule or not."""

    gradient: float
    hessian: float
    weight_sign: float  # What the partial rule demands of its weight, or 0.


def split_workspace(table: Table) -> SplitWorkspace:
    gradient, hessian, membership, spare = np.empty((4, len(table.bins)), np.float32)
    histogram, width = np.empty(table.first_bins[-1], HISTOGRAM_BIN), len(table.columns)
    return SplitWorkspace(
        gradient,
        hessian,
        membership,
        spare,
        histogram,
        np.zeros(len(histogram), np.int64),
        np.empty((2, _PACKED_ROWS), np.int64),
        np.zeros(1, _SCAN),
        np.zeros(width, CONDITION),
        np.empty(width),
        np.zeros(width),
    )


@summing_helper
def fill_histogram(table: Table, workspace: SplitWorkspace) -> int:
    """From the workspace's derivatives and membership. Gives the number of rows that counted."""
    histogram, packed, first_bins = workspace.histogram, workspace.packed_bins, table.first_bins
    rows, words, visited = workspace.packed_rows[0], workspace.packed_rows[1], 0
    for bin in range(len(histogram)):
        sums = histogram[bin]
        sums.gradient = sums.hessian = sums.square = 0
    for first in range(0, len(table.bins), _PACKED_ROWS):
        stop, count = min(first + _PACKED_ROWS, len(table.bins)), 0
        gradient_unit, hessian_unit = _pack(
            workspace.membership[first:stop], workspace.gradient[first:stop], workspace.hessian[first:stop], words
        )
        for row in range(stop - first):  # Without a branch, which no CPU could predict.
            word, place = words[row], np.uint64(count)  # Unsigned: no check for a negative.
            rows[place], words[place] = first + row, word
            count += word != 0
        for index in range(count):
            word, bins = words[index], table.bins[np.uint64(rows[index])]
            for column in range(len(bins)):
                packed[np.uint64(first_bins[column] + bins[column])] += word
        for bin in range(len(histogram)):
            word, sums, packed[bin] = packed[bin], histogram[bin], 0
            sums.gradient += gradient_unit * np.float32(np.int32(word >> 2 * _BITS))
            sums.hessian += hessian_unit * np.float32(np.int32(word >> _BITS & _FIELD))
            sums.square += hessian_unit * np.float32(np.int32(word & _FIELD))
        visited += count
    return visited


@summing_helper
def _pack(
    membership: Singles, gradient: Singles, hessian: Singles, words: NDArray[np.int64]
) -> tuple[np.float32, np.float32]:
    """Write each row's g·p, h·p and h·p² as one word, since adding to a bin is what takes time. Gives their units."""
    all_gradient = all_hessian = 1e-6
    for row in range(len(membership)):
        all_gradient += np.float64(abs(gradient[row] * membership[row]))
        all_hessian += np.float64(hessian[row] * membership[row])
    per_gradient, per_hessian = np.float32(_PACKED_TOTAL / all_gradient), np.float32(_PACKED_TOTAL / all_hessian)
    for row in range(len(membership)):
        row_gradient, row_hessian = gradient[row] * membership[row], hessian[row] * membership[row]
        # Spread evenly over [0, 1) by the golden ratio, so that the rounding errors of equal values cancel.
        dither = np.float32(np.int32(row * 2531 & 4095)) * np.float32(1 / 4096)
        word = np.int64(np.int32(np.floor(row_gradient * per_gradient + dither))) << 2 * _BITS
        word += np.int64(np.int32(row_hessian * per_hessian + dither)) << _BITS
        word += np.int64(np.int32(row_hessian * per_hessian * membership[row] + dither))
        words[row] = word if abs(row_gradient) + row_hessian > _NEGLIGIBLE else 0
    return np.float32(all_gradient / _PACKED_TOTAL), np.float32(all_hessian / _PACKED_TOTAL)


@summing_helper
def best_conditions(
    table: Table, partial: Records, may_lengthen: bool, penalties: Penalties, totals: Totals, workspace: SplitWorkspace
) -> None:
    """Write each column's best condition to add to `partial`, and its gain, from the workspace's histogram.

    A column that has a ramp in the rule may only get the opposite one, to make an interval.
    """
    columns, gains, scan = table.columns, workspace.gains, workspace.scan[0]
    for index in range(len(columns)):
        column, best = columns[index], workspace.conditions[index]
        gains[index], best.column = -np.inf, index
        tested = closed = or_missing = False
        used_sign = 0.0
        for position in range(length(partial)):
            present = partial[position]
            if columns[present.column].source == column.source:
                closed = tested or present.kind != RAMP
                tested, used_sign, or_missing = True, present.sign, present.or_missing
        if closed or not (tested or may_lengthen):
            continue
        histogram = workspace.histogram[table.first_bins[index] : table.first_bins[index + 1]]
        if column.ramps:
            _scan_ramps(column, histogram, scan)
            gains[index] = _best_ramp(column, histogram, penalties, totals, used_sign, scan, best)
            best.or_missing |= or_missing
        if not tested and (column.listed or (column.categorical and column.bins > penalties.most_names + 2)):
            gains[index] = _best_list(column, histogram, penalties, totals, scan, best)
        elif not tested and (column.categorical or column.has_missing):
            gains[index] = _best_subset(column, histogram, penalties, totals, gains[index], scan, best)
        if column.categorical and penalties.name > 0 and gains[index] > -np.inf:
            _drop_doubtful(histogram, penalties, totals, best.members)


@summing_helper
def _gain(ridge: float, totals: Totals, demanded_sign: float, gradient: float, hessian: float, square: float) -> float:
    """From Σ g·m, Σ h·m and Σ h·m². It is -inf if the weight would go against `demanded_sign`."""
    mean = hessian * (1 / totals.hessian)
    gradient -= mean * totals.gradient
    spread = square - mean * hessian
    gain = gradient * gradient / (2 * ((spread if spread > 0 else 0.0) + ridge + 1e-3))
    return gain if gradient * demanded_sign <= 0 else -np.inf


@summing_helper
def _sum_bins(histogram: Records) -> tuple[float, float, float]:
    gradient = hessian = square = 0.0
    for bin in range(len(histogram)):
        gradient += histogram[bin].gradient
        hessian += histogram[bin].hessian
        square += histogram[bin].square
    return gradient, hessian, square


@summing_helper
def _scan_ramps(column: Any, histogram: Records, scan: Any) -> None:
    """Sum the bins under each of the column's ramps, as if it rose."""
    starts, slopes = column.ramp_start, column.ramp_slope
    gradients, hessians, crosses, squares = scan.gradient, scan.hessian, scan.cross, scan.square
    ramps = (column.ramps + 15) // 16 * 16  # Whole vectors: a scalar tail costs more than the spare ramps.
    for ramp in range(ramps):
        gradients[ramp] = hessians[ramp] = crosses[ramp] = squares[ramp] = 0
    for bin in range(MISSING_BIN + 1, column.bins, 4):  # Four at a time, to store the sums less often.
        a, b = _bin(column, histogram, bin), _bin(column, histogram, bin + 1)
        c, d = _bin(column, histogram, bin + 2), _bin(column, histogram, bin + 3)
        for ramp in range(ramps):
            sums = gradients[ramp], hessians[ramp], crosses[ramp], squares[ramp]
            sums = _with_bin(_with_bin(sums, a, starts[ramp], slopes[ramp]), b, starts[ramp], slopes[ramp])
            sums = _with_bin(_with_bin(sums, c, starts[ramp], slopes[ramp]), d, starts[ramp], slopes[ramp])
            gradients[ramp], hessians[ramp], crosses[ramp], squares[ramp] = sums


@summing_helper
def _bin(column: Any, histogram: Records, bin: int) -> _Four:
    """A number's bin as its value and its three sums. Past the last, it is empty."""
    if bin >= column.bins:
        return ZERO, ZERO, ZERO, ZERO
    return column.bin_value[bin], histogram[bin].gradient, histogram[bin].hessian, histogram[bin].square


@summing_helper
def _with_bin(sums: _Four, bin: _Four, start: np.float32, slope: np.float32) -> _Four:
    value, gradient, hessian, square = bin
    height = clip_to_unit((value - start) * slope)
    cross = square * height
    return sums[0] + gradient * height, sums[1] + hessian * height, sums[2] + cross, sums[3] + cross * height


@summing_helper
def _best_ramp(
    column: Any, histogram: Records, penalties: Penalties, totals: Totals, used_sign: float, scan: Any, best: Any
) -> float:
    """Write the best scanned ramp to `best`, and give its gain. One of `used_sign` (unless 0) is in the rule."""
    known, missing = _sum_bins(histogram[MISSING_BIN + 1 :]), histogram[MISSING_BIN]
    gradients, hessians, crosses, squares, gains = scan.gradient, scan.hessian, scan.cross, scan.square, scan.gain
    record, width_factor = -np.inf, 0.0 if column.named else penalties.width
    for ramp in range((column.ramps + 15) // 16 * 16):
        scan.width_penalty[ramp] = width_factor * width_penalty(column.ramp_excess[ramp] - penalties.log_softness)[0]
    for variant in range(4):
        falling, or_missing = variant % 2 == 1, variant >= 2
        sign = -1.0 if falling else 1.0
        demanded = column.monotone * sign if column.monotone != 0 else totals.weight_sign
        if (column.named and variant > 0) or (or_missing and (used_sign != 0 or not column.has_missing)):
            break
        if sign == used_sign or demanded * totals.weight_sign < 0:
            continue
        # A falling ramp is 1 - r on the known rows, and its square is 1 - 2r + r².
        gradient, hessian, square = known if falling else (0.0, 0.0, 0.0)
        cross_factor, penalty = -2.0 if falling else 0.0, 0.0
        if or_missing:
            gradient, hessian, square = gradient + missing.gradient, hessian + missing.hessian, square + missing.square
            penalty = _MISSING_PENALTY
        for ramp in range((column.ramps + 15) // 16 * 16):
            gain = _gain(
                penalties.ridge,
                totals,
                demanded,
                gradient + sign * gradients[ramp],
                hessian + sign * hessians[ramp],
                square + squares[ramp] + cross_factor * crosses[ramp],
            )
            gains[ramp] = gain - penalty - scan.width_penalty[ramp]
        top: Any = np.float32(-np.inf)
        for ramp in range(column.ramps):
            top = gains[ramp] if gains[ramp] > top else top
        if top > record:
            margin, winner = 1e-4 * min(abs(top), 1e30), 0  # It settles ties by order, and not by rounding.
            while not gains[winner] >= top - margin:
                winner += 1
            record = top + margin
            width = 1 / np.float64(column.ramp_slope[winner])
            best.kind, best.sign, best.or_missing = NAMED if column.named else RAMP, sign, or_missing
            best.centre, best.log_width = sign * (column.ramp_start[winner] + width / 2), np.log(width)
            best.log_usual_width = best.log_width - column.ramp_excess[winner] + penalties.log_softness
            best.lowest = -column.highest if falling else column.lowest
            best.highest = -column.lowest if falling else column.highest
            best.weight_sign, best.surcharge = column.monotone * sign, 0.0
    return record


@summing_helper
def _sort_bins(histogram: Records, totals: Totals, damping: float, scan: Any) -> int:
    """Put the bins that have rows in `scan.order`, by their damped Newton steps. Gives their number."""
    keys, order, count = scan.key, scan.order, 0
    for bin in range(len(histogram)):
        sums = histogram[bin]
        if sums.square > 0:  # An insertion sort, since NumPy's would allocate, and take seconds to compile.
            key = (sums.gradient - sums.hessian * totals.gradient / totals.hessian) / (sums.square + damping)
            rank = count
            while rank > 0 and keys[rank - 1] > key:
                keys[rank], order[rank] = keys[rank - 1], order[rank - 1]
                rank -= 1
            keys[rank], order[rank] = key, bin
            count += 1
    return count


@summing_helper
def _best_list(column: Any, histogram: Records, penalties: Penalties, totals: Totals, scan: Any, best: Any) -> float:
    """Write the best short list of a column's many categories, or all but such a list, to `best`. Gives its gain."""
    all_gradient, all_hessian, all_square = _sum_bins(histogram)
    # The places on the list are few, so a category needs rows as well as a strong effect to get one.
    order, count = scan.order, _sort_bins(histogram[:RARE_BIN], totals, 1 + all_square / len(histogram), scan)
    ridge, sign, record = penalties.ridge, totals.weight_sign, -np.inf
    for from_top in range(2):
        gradient = hessian = square = 0.0
        size, negated = 0, False
        for rank in range(min(count - 1, penalties.most_names)):
            sums = histogram[order[count - 1 - rank if from_top else rank]]
            gradient, hessian, square = gradient + sums.gradient, hessian + sums.hessian, square + sums.square
            # The second is about what the best list of this length gains by chance, on the first's scale.
            surcharge = penalties.category * min(count - 2.0, 3 * (rank + 1) * (1 + np.log(count / (rank + 1))))
            if column.listed:  # A number's values have an order, so each that is picked out of it must be clear.
                surcharge += penalties.category * _VALUE_PENALTY * (rank + 1)
            inside = _gain(ridge, totals, sign, gradient, hessian, square)
            outside = _gain(ridge, totals, sign, all_gradient - gradient, all_hessian - hessian, all_square - square)
            outside = -np.inf if column.listed else outside
            if max(inside, outside) - surcharge > record:
                record, size, best.surcharge = max(inside, outside) - surcharge, rank + 1, surcharge
                negated = outside > 1.001 * inside
        if size:
            best.kind, best.weight_sign, best.centre, best.log_width = SUBSET, 0.0, 0.0, 0.0
            for bin in range(column.bins):
                best.members[bin] = negated and (bin != MISSING_BIN or column.has_missing)
            for rank in range(size):
                best.members[order[count - 1 - rank if from_top else rank]] = not negated
    return record


@summing_helper
def _best_subset(
    column: Any, histogram: Records, penalties: Penalties, totals: Totals, record: float, scan: Any, best: Any
) -> float:
    """The best run of categories in order of gradient, or for a number "is missing" or "is known".

    It is written to `best` only if it beats `record`. Gives the record that then stands.
    """
    order, count = scan.order, _sort_bins(histogram[: column.bins if column.categorical else 1], totals, 1.0, scan)
    surcharge = penalties.category * (count - 2) if count > 2 else 0.0
    all_gradient, all_hessian, all_square = _sum_bins(histogram)
    ridge, sign = penalties.ridge, totals.weight_sign
    gradient = hessian = square = 0.0
    size, negated = 0, False
    for rank in range(count - 1 if column.categorical else count):  # A run of all categories would split nothing.
        sums = histogram[order[rank]]
        gradient, hessian, square = gradient + sums.gradient, hessian + sums.hessian, square + sums.square
        inside = _gain(ridge, totals, sign, gradient, hessian, square) - surcharge
        outside = (
            _gain(ridge, totals, sign, all_gradient - gradient, all_hessian - hessian, all_square - square) - surcharge
        )
        if max(inside, outside) > record:
            record, size = max(inside, outside), rank + 1
            tied = abs(inside - outside) <= 1e-3 * abs(inside)  # Then take the smaller side.
            negated = 2 * hessian > all_hessian if tied else outside > inside
    if size:
        best.kind, best.surcharge, best.weight_sign, best.centre, best.log_width = SUBSET, surcharge, 0.0, 0.0, 0.0
        for bin in range(column.bins):
            best.members[bin] = negated and bin != MISSING_BIN and not column.categorical
        for rank in range(count):
            best.members[order[rank]] = (rank < size) != negated
    return record


@summing_helper
def _drop_doubtful(histogram: Records, penalties: Penalties, totals: Totals, members: Bins) -> None:
    """A category stays on a subset's smaller side only if it gains its penalty: a rare one lands there by luck."""
    gradient = hessian = square = 0.0
    inside = outside = 0
    for bin in range(len(histogram)):
        sums = histogram[bin]
        if sums.square > 0 and members[bin]:
            gradient, hessian, square = gradient + sums.gradient, hessian + sums.hessian, square + sums.square
            inside += 1
        elif sums.square > 0:
            outside += 1
    # Only one side of many categories is short enough to name.
    many = max(inside, outside) > penalties.most_names
    listed = inside <= outside if many else 2 * hessian <= _sum_bins(histogram)[1]
    names, way = inside if listed else outside, -1.0 if listed else 1.0
    for bin in range(min(len(histogram), RARE_BIN)):
        sums = histogram[bin]
        if names > 1 and sums.square > 0 and (members[bin] > 0) == listed:
            moved = gradient + way * sums.gradient, hessian + way * sums.hessian, square + way * sums.square
            before = _gain(penalties.ridge, totals, totals.weight_sign, gradient, hessian, square)
            if before - _gain(penalties.ridge, totals, totals.weight_sign, *moved) < penalties.name:
                (gradient, hessian, square), members[bin], names = moved, not listed, names - 1
