"""The best condition on each column to add to a partial rule, from one histogram per column."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, summing_helper
from rulewright.learning.additive.columns import GAP_BIN, Records
from rulewright.learning.additive.drafts import NAMED, RAMP, SUBSET, length, width_penalty
from rulewright.learning.additive.lanes import add_to_line
from rulewright.learning.additive.vectors import Singles, clip_to_unit

# "Or missing" is said only where the gaps are worth it.
_GAP_PRICE = 0.5


class Scoring(NamedTuple):
    """A candidate with fits m gains (Σ g·m)² / 2(Σ h·m² + ridge), after centring m, less its penalties."""

    ridge: float
    pull: float
    log_softness: float
    category_price: float


# Σ g and Σ h over all rows, and the sign that the partial rule demands of its weight (or 0).
Totals = tuple[float, float, float]


@summing_helper
def fill_histogram(
    first_bins: NDArray[np.int64],
    bins: NDArray[np.uint8],
    fits: Singles,
    slope: Singles,
    curvature: Singles,
    histogram: Singles,
) -> int:
    """Per bin: Σ g·m, Σ h·m and Σ h·m², where m is the partial rule's fit. Gives the rows visited."""
    for place in range(len(histogram)):
        histogram[place, 0] = histogram[place, 1] = histogram[place, 2] = histogram[place, 3] = 0
    visited = 0
    for row in range(len(fits)):
        fit = fits[row]
        pressure, weight = slope[row] * fit, curvature[row] * fit
        if abs(pressure) + weight > np.float32(2e-3):  # Rows that are settled or outside the rule decide nothing.
            visited += 1
            amounts, cells = (pressure, weight, weight * fit), bins[row]
            for index in range(len(cells)):
                add_to_line(histogram, first_bins[index] + cells[index], amounts)
    return visited


@summing_helper
def _gain(scoring: Scoring, totals: Totals, sign: float, pressure: float, weight: float, square: float) -> float:
    mean = weight / totals[1]
    pressure -= mean * totals[0]
    spread = square - mean * weight
    gain = pressure * pressure / (2 * ((spread if spread > 0 else 0.0) + scoring.ridge + 1e-3))
    return gain if pressure * sign <= 0 else -np.inf


@summing_helper
def _sum_bins(histogram: Singles) -> tuple[float, float, float]:
    pressure = weight = square = 0.0
    for place in range(len(histogram)):
        pressure, weight, square = (
            pressure + histogram[place, 0],
            weight + histogram[place, 1],
            square + histogram[place, 2],
        )
    return pressure, weight, square


@summing_helper
def _best_ramp(
    column: Any, histogram: Singles, scoring: Scoring, totals: Totals, barred: float, sums: Singles, best: Any
) -> float:
    """Ramps of sign `barred` are in the rule already."""
    count, direction = column.ramps, column.monotone
    starts, slopes = column.ramp_start, column.ramp_slope
    pressures, weights, crosses, squares, gains = sums[0], sums[1], sums[2], sums[3], sums[4]
    whole_vectors = (count + 15) // 16 * 16
    for ramp in range(whole_vectors):
        pressures[ramp] = weights[ramp] = crosses[ramp] = squares[ramp] = 0
    for place in range(1, column.bins):
        value, pressure, weight, square = (
            column.bin_value[place],
            histogram[place, 0],
            histogram[place, 1],
            histogram[place, 2],
        )
        if weight != 0 or pressure != 0:
            for ramp in range(whole_vectors):
                height = clip_to_unit((value - starts[ramp]) * slopes[ramp])
                pressures[ramp] += pressure * height
                weights[ramp] += weight * height
                crosses[ramp] += square * height
                squares[ramp] += square * height * height
    all_pressure, all_weight, all_square = _sum_bins(histogram[1:])
    record, pull = -np.inf, 0.0 if column.named else scoring.pull
    for option in range(1 if column.named else 4 if column.has_gaps and barred == 0 else 2):
        falling, gap = option % 2, option // 2
        sign = 1.0 - 2 * falling
        demanded = direction * sign if direction != 0 else totals[2]
        if sign == barred or demanded * totals[2] < 0:
            continue
        pressure = falling * all_pressure + gap * histogram[GAP_BIN, 0]
        weight = falling * all_weight + gap * histogram[GAP_BIN, 1]
        square = falling * all_square + gap * histogram[GAP_BIN, 2]
        for ramp in range(whole_vectors):
            second = square + squares[ramp] - 2 * falling * crosses[ramp]
            gain = _gain(
                scoring, totals, demanded, pressure + sign * pressures[ramp], weight + sign * weights[ramp], second
            )
            gains[ramp] = (
                gain - _GAP_PRICE * gap - pull * width_penalty(column.ramp_excess[ramp] - scoring.log_softness)[0]
            )
        winner = -1
        for ramp in range(count):
            if gains[ramp] > record:
                record, winner = gains[ramp] + 1e-4 * abs(gains[ramp]), ramp
        if winner >= 0:
            width = 1 / np.float64(slopes[winner])
            best.kind, best.sign, best.gap, best.surcharge = NAMED if column.named else RAMP, sign, gap > 0, 0.0
            best.centre, best.log_width = sign * (starts[winner] + width / 2), np.log(width)
            best.log_usual_width = best.log_width - column.ramp_excess[winner] + scoring.log_softness
            best.lowest, best.highest = (
                (-column.highest, -column.lowest) if falling else (column.lowest, column.highest)
            )
            best.weight_sign = direction * sign
    return record


@summing_helper
def _best_subset(
    column: Any, histogram: Singles, scoring: Scoring, totals: Totals, record: float, sums: Singles, best: Any
) -> float:
    """The best run of categories in order of gradient, or "is missing" or "is known", if it beats `record`."""
    keys, order, count = sums[0], sums[1], 0
    for place in range(column.bins if column.categorical else 1):
        if histogram[place, 2] > 0:
            key = (histogram[place, 0] - histogram[place, 1] * totals[0] / totals[1]) / (histogram[place, 2] + 1)
            rank = count
            while rank > 0 and keys[rank - 1] > key:
                keys[rank], order[rank] = keys[rank - 1], order[rank - 1]
                rank -= 1
            keys[rank], order[rank] = key, place
            count += 1
    surcharge = scoring.category_price * (count - 2) if count > 2 else 0.0
    all_pressure, all_weight, all_square = _sum_bins(histogram)
    pressure = weight = square = 0.0
    size, complement = 0, False
    for rank in range(count - 1 if column.categorical else count):
        place = int(order[rank])
        pressure, weight, square = (
            pressure + histogram[place, 0],
            weight + histogram[place, 1],
            square + histogram[place, 2],
        )
        inside = _gain(scoring, totals, totals[2], pressure, weight, square) - surcharge
        outside = (
            _gain(scoring, totals, totals[2], all_pressure - pressure, all_weight - weight, all_square - square)
            - surcharge
        )
        tied = abs(inside - outside) <= 1e-3 * abs(inside)
        if max(inside, outside) > record:
            record = max(inside, outside)
            size, complement = rank + 1, 2 * weight > all_weight if tied else outside > inside
    if size:
        best.kind, best.surcharge, best.weight_sign, best.centre, best.log_width = SUBSET, surcharge, 0.0, 0.0, 0.0
        for place in range(column.bins):
            best.members[place] = complement and place != GAP_BIN and not column.categorical
        for rank in range(count):
            best.members[int(order[rank])] = (rank < size) != complement
    return record


@summing_helper
def best_conditions(
    columns: Records,
    partial: Records,
    may_lengthen: bool,
    histogram: Singles,
    scoring: Scoring,
    totals: Totals,
    sums: Singles,
    found: Records,
    gains: Floats,
) -> None:
    """Each column's best condition to add to `partial`, and its gain. A tested column may only become an interval."""
    for index in range(len(columns)):
        column, uses, barred, gap = columns[index], 0, 0.0, False
        for slot in range(length(partial)):
            if columns[partial[slot].column].source == column.source:
                uses, barred, gap = (
                    uses + (1 if partial[slot].kind == RAMP else 2),
                    partial[slot].sign,
                    partial[slot].gap,
                )
        gains[index], found[index].column = -np.inf, index
        if uses > 1 or (uses == 0 and not may_lengthen):
            continue
        bins = histogram[column.first_bin : column.first_bin + column.bins]
        if column.ramps:
            gains[index] = _best_ramp(column, bins, scoring, totals, barred, sums, found[index])
            found[index].gap |= gap
        if uses == 0 and (column.categorical or column.has_gaps):
            gains[index] = _best_subset(column, bins, scoring, totals, gains[index], sums, found[index])
