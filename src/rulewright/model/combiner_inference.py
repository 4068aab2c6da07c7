"""A combiner's arithmetic. Predictions are arrays of (rows, outputs, members); regression has one output.

What blends work on has one more column than there are members: their median.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats, kernel
from rulewright.errors import InputError
from rulewright.model.combiner_rules import (
    Average,
    Blend,
    BlendRule,
    BlendRuleBase,
    Linear,
    Member,
    NonNegative,
    Signal,
)
from rulewright.model.inference import gaussian_log_membership, trapezoid_fit
from rulewright.model.links import LARGEST_EXPONENT
from rulewright.model.packed import corners
from rulewright.model.sets import Gaussian

# Averaged probabilities are raised to this, since the medians of all classes can be 0 at once.
LEAST_PROBABILITY = 1e-6
# Probabilities that were rounded for a file miss 0 and 1 by a little, and their sum misses 1 by more.
RANGE_TOLERANCE = 1e-6
SUM_TOLERANCE = 0.05
# A prediction so many times the limit from the median is taken for an accident.
WILD = 10.0


def arrange(values: Floats, names: Sequence[str], members: Sequence[Member], n_classes: int) -> Floats:
    """Predictions from a matrix with the columns `names`. A model that lacks one class on a row lacks them all."""
    if not n_classes and [member.columns[0] for member in members] == list(names):
        return values[:, None, :]
    positions = {name: position for position, name in enumerate(names)}
    predictions = np.empty((len(values), n_classes or 1, len(members)))
    for index, member in enumerate(members):
        cells = values[:, [positions[column] for column in member.columns]]
        if n_classes:
            _require_probabilities(cells, member)
            cells = np.hstack([1 - cells, cells]) if cells.shape[1] == 1 else cells
            cells[np.isnan(cells).any(axis=1)] = np.nan
        predictions[:, :, index] = cells
    return predictions


def _require_probabilities(cells: Floats, member: Member) -> None:
    rows, columns = np.nonzero((cells < -RANGE_TOLERANCE) | (cells > 1 + RANGE_TOLERANCE))
    if len(rows):
        raise InputError(
            f"Column {member.columns[columns[0]]!r} holds {cells[rows[0], columns[0]]:g}, which is not a probability. "
            "To combine classifiers, give probabilities from 0 to 1, not labels, scores, odds or percentages."
        )
    if cells.shape[1] > 1:
        sums = cells.sum(axis=1)
        wrong = sums[np.abs(sums - 1) > SUM_TOLERANCE]
        if len(wrong):
            raise InputError(
                f"The columns of model {member.name!r} are not class probabilities: "
                f"on {len(wrong):,} of {len(sums):,} rows they do not add up to 1 (the first gives {wrong[0]:g})."
            )


def medians(predictions: Floats) -> Floats:
    """Over the last axis, of the values that are there; NaN if none is. It is many times faster than NumPy's."""
    ordered = np.sort(predictions, axis=-1)
    count = predictions.shape[-1] - np.count_nonzero(np.isnan(ordered), axis=-1, keepdims=True)
    lower, upper = (np.take_along_axis(ordered, middle, -1)[..., 0] for middle in ((count - 1) // 2, count // 2))
    return (lower + upper) / 2


def spreads(predictions: Floats, median: Floats) -> Floats:
    """The members' median distance from their median, which no minority of wild predictions can move."""
    return medians(np.abs(predictions - median[..., None]))


def within(predictions: Floats, median: Floats, limit: Floats) -> Floats:
    """A prediction beyond the limit counts as at it, and one that is far beyond as the median."""
    median, limit = median[..., None], limit[..., None]
    pulled = np.minimum(np.maximum(predictions, median - limit), median + limit)
    return np.where(np.abs(predictions - median) > WILD * limit, median, pulled)


def stand_in_shares(present: NDArray[np.bool_], weights: Floats) -> Floats:
    """Each column's part in what stands in for a missing one. If none with a weight is there, it is the median."""
    shares = present * np.maximum(weights, 0)
    shares[..., -1] += ~shares.any(axis=-1)
    return shares / shares.sum(axis=-1, keepdims=True)


def filled(columns: Floats, weights: Floats) -> Floats:
    """A missing member counts as the mean, by these weights, of the columns that the row has."""
    missing = np.isnan(columns)
    if not missing.any():
        return columns
    stand_in = (stand_in_shares(~missing, weights) * columns).sum(axis=-1, where=~missing, keepdims=True)
    return np.where(missing, np.where(missing[..., -1:], np.nan, stand_in), columns)


def with_median(predictions: Floats, median: Floats) -> Floats:
    return np.concatenate([predictions, median[..., None]], axis=-1)


def fill_gaps(predictions: Floats) -> Floats:
    """A missing prediction counts as the plain mean of those that the row has. A row with none stays missing."""
    columns = with_median(predictions, np.fmax.reduce(predictions, axis=-1))
    return filled(columns, equal_weights(predictions.shape[-1]))[..., :-1]


def equal_weights(count: int) -> Floats:
    return np.append(np.full(count, 1 / count), 0.0)


def stand_in_weights(model: BlendRuleBase) -> Floats:
    """By these, the members and their median stand in for a missing one."""
    first, count = model.rules[0].blend, len(model.members)
    if model.shares_missing and isinstance(first, Linear):
        return weight_vector(first, model.positions)
    return equal_weights(count)


def pooled(predictions: Floats, log_floor: float | None) -> Floats:
    """The values that blends work on."""
    return predictions if log_floor is None else np.log(np.maximum(predictions, 0) + log_floor)


def answers(totals: Floats, log_floor: float | None) -> Floats:
    """The number, or the class probabilities, that (rows, outputs) totals stand for."""
    if totals.shape[1] == 1:
        return totals if log_floor is None else np.exp(np.minimum(totals, LARGEST_EXPONENT)) - log_floor
    if log_floor is None:
        masses = np.maximum(totals, LEAST_PROBABILITY)
    else:
        masses = np.exp(totals - totals.max(axis=1, keepdims=True))
    return masses / masses.sum(axis=1, keepdims=True)


def bounded(answered: Floats, median: Floats, nonnegative: NonNegative) -> Floats:
    if not nonnegative:
        return answered
    return np.maximum(answered, 0 if nonnegative == "always" else np.minimum(median, 0))


def signal_values(signal: Signal, columns: Floats, member: int) -> Floats:
    """One value per row, for any signal but `blend`. `member` is the position of the signal's model."""
    if signal.kind == "disagreement":
        return np.sqrt(columns[:, :, :-1].var(axis=2).mean(axis=1))
    cells = columns[:, signal.output, :-1]
    if signal.kind == "prediction":
        return cells[:, member]
    return cells[:, member] - (cells.sum(axis=1) - cells[:, member]) / (cells.shape[1] - 1)


@kernel
def _multiply_by_ramp(strength: Floats, values: Floats, edges: tuple[float, float, float, float]) -> None:
    for row in range(len(values)):
        strength[row] *= trapezoid_fit(values[row], edges[0], edges[1], edges[2], edges[3])


@kernel
def _add_gaussian(exponent: Floats, values: Floats, centre: float, width: float) -> None:
    for row in range(len(values)):
        exponent[row] += gaussian_log_membership(values[row], centre, width)


def rule_shares(rules: Sequence[BlendRule], signals: Mapping[Signal, Floats], strengths: Floats) -> Floats:
    """Each rule's strength over the sum of all, as (rules, rows); NaN where no rule fires.

    `strengths` holds the memberships of the rules' conditions, and is overwritten.
    """
    exponents = np.zeros(strengths.shape)
    for rule, strength, exponent in zip(rules, strengths, exponents, strict=True):
        for gate in rule.gates:
            values = np.array(signals[gate.signal])  # A plain copy, so that each kernel has one signature.
            if isinstance(gate.set, Gaussian):
                _add_gaussian(exponent, values, float(gate.set.centre), float(gate.set.width))
            else:
                start, top_start, top_end, end = map(float, corners(gate.set))
                _multiply_by_ramp(strength, values, (start, top_start, top_end, end))
    if any(otherwise := [rule.otherwise for rule in rules]):
        gated = [rule.is_gated for rule in rules]
        strengths[otherwise] = np.prod(1 - strengths[gated] * np.exp(exponents[gated]), axis=0)
    strengths *= np.array([[rule.certainty] for rule in rules])
    if exponents.any():
        # Far from every centre memberships all round to 0, but their ratios do not. A rule that is off sets no scale.
        exponents = np.where(strengths > 0, exponents, exponents.min(axis=0))
        strengths *= np.exp(exponents - exponents.max(axis=0))
    with np.errstate(invalid="ignore"):
        return strengths / strengths.sum(axis=0)


def part_values(blend: Average, inputs: Floats, positions: Mapping[str, int], origin: float) -> Floats:
    return np.stack(
        [
            inputs[:, :, positions[part]] if isinstance(part, str) else blend_values(part, inputs, positions, origin)
            for part in blend.parts
        ]
    )


def blend_values(blend: Blend, inputs: Floats, positions: Mapping[str, int], origin: float) -> Floats:
    """(rows, outputs), from the `pooled` predictions."""
    if isinstance(blend, Linear):
        return np.einsum("rom,m->ro", inputs, weight_vector(blend, positions)) + blend.offsets
    parts = part_values(blend, inputs, positions, origin)
    if blend.function == "quad":
        return origin + np.sqrt(np.mean((parts - origin) ** 2, axis=0))
    return parts.mean(axis=0) if blend.function == "mean" else np.median(parts, axis=0)


def weight_vector(blend: Linear, positions: Mapping[str, int]) -> Floats:
    """For each member, and then for their median."""
    weights = np.append(np.zeros(len(positions)), blend.median)
    for name, weight in zip(blend.models, blend.weights, strict=True):
        weights[positions[name]] += weight
    return weights
