"""Predictions as a weighted regression problem: what least squares sees, for every loss alike.

A blend's coefficients are a weight for each member, one for their median, and then an offset for each output.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewright.combining.table import PredictionTable
from rulewright.compiled import Floats
from rulewright.data.dataset import Rows
from rulewright.evaluation.metrics import METRICS, Outcomes, likelihood_losses, pinball
from rulewright.model.combiner_inference import (
    LEAST_PROBABILITY,
    answers,
    filled,
    pooled,
    spreads,
    with_median,
    within,
)

LEAST_SAMPLE = 400
LEAST_NOISE = 1e-12
# The last fit takes a sample only if its design would have more cells than this.
_FINAL_CELLS = 5_000_000
# A design is built so many cells at a time.
_BLOCK_CELLS = 400_000
_NEWTON_STEPS = 12
# Newton's method stops once a step promises less than this, in units of twice the log likelihood.
_SETTLED = 0.05
# The pinball loss is rounded off within this share of a usual error, so that least squares can follow it.
_SMOOTHING = 0.15


def usual_size(values: Floats) -> float:
    """The median size of those that are not 0, as most are on the dry days of a rain gauge."""
    sizes = np.abs(values[values != 0])
    return float(np.median(sizes)) if len(sizes) else 0.0


@dataclass(frozen=True)
class Units:
    """How predictions become a fit's inputs. The first three are the model's own."""

    log_floor: float | None = None
    reach: float | None = None
    margin: float = 0.0
    # Numbers are then measured from `centre`, in units of `scale`: the usual error of the median.
    centre: float = 0.0
    scale: float = 1.0
    # A row's own scale is its models' spread, plus this.
    least_scale: float = 1.0

    def measured(self, values: Floats) -> Floats:
        return (pooled(values, self.log_floor) - self.centre) / self.scale

    def stack(self, table: PredictionTable) -> "Stack":
        predictions, median, target, scales = table.predictions, table.median, table.target, np.ones(len(table))
        if not table.schema.classes:
            spread = spreads(predictions, median)
            if self.reach is not None:
                predictions = within(predictions, median, self.reach * spread + self.margin)
            target, scales = self.measured(target), (self.measured(median + spread) - self.measured(median))[:, 0]
            scales += self.least_scale
        columns = with_median(predictions, median)
        weights = table.truth.weights / table.truth.weights.mean()
        rows = (columns, self.measured(columns), target, scales, weights, table.truth.values, table.levels)
        return Stack(self, table.metric.name, *rows, table.truth.time)

    def final_stack(self, table: PredictionTable, n_rules: int, seed: int) -> "Stack":
        outputs = table.schema.n_outputs
        cells = outputs * n_rules * (len(table.members) + outputs)
        return self.stack(table.sample(max(_FINAL_CELLS // cells, LEAST_SAMPLE), seed))


@dataclass(frozen=True, eq=False)
class Stack:
    """Rows count by their own scale, halfway: on the scale of the user's units, a few large rows would decide every
    weight, and on their own scale alone, the many rows that matter least would."""

    units: Units
    metric: str
    columns: Floats  # (rows, outputs, members + 1), in the user's units, with NaN where a member is missing.
    inputs: Floats  # The same, in `units`.
    target: NDArray[Any]
    scales: Floats
    weights: Floats
    context: Floats
    levels: Floats | None  # Each row's quantile, if the loss is pinball or absolute error.
    time: Rows | None
    # The weighted variance of a good blend's errors, which penalties are measured in. It is 1 for classes.
    noise: float = 1.0

    def __len__(self) -> int:
        return len(self.target)

    @property
    def n_outputs(self) -> int:
        return self.inputs.shape[1]

    @property
    def n_inputs(self) -> int:
        return self.inputs.shape[2]

    @cached_property
    def present(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.inputs[:, 0])

    @cached_property
    def has_gaps(self) -> bool:
        return not self.present.all()

    def take(self, rows: Rows | slice) -> "Stack":
        names = ("columns", "inputs", "target", "scales", "weights", "context", "levels", "time")
        parts: dict[str, Any] = {name: part[rows] for name in names if (part := getattr(self, name)) is not None}
        return replace(self, **parts)

    def select(self, inputs: list[int]) -> "Stack":
        """Only these inputs can be blended. Gates still see every column."""
        return replace(self, inputs=self.inputs.take(inputs, 2))

    def filled(self, coefficients: Floats) -> "Stack":
        """Without gaps, as a model whose first rule is this blend sees the rows."""
        if not self.has_gaps:
            return self
        columns = filled(self.columns, coefficients[: self.n_inputs])
        return replace(self, columns=columns, inputs=self.units.measured(columns))

    def totals(self, coefficients: Floats, shares: Floats | None = None) -> Floats:
        """(rows, outputs), for one blend; or for a blend per rule, given the rules' (rules, rows) shares."""
        count = self.n_inputs
        blends = (self.inputs.reshape(-1, count) @ coefficients[..., :count].T).reshape(len(self), self.n_outputs, -1)
        blends += np.atleast_2d(coefficients)[:, count:].T
        return blends[:, :, 0] if shares is None else np.einsum("rob,br->ro", blends, shares)

    def blended(self, coefficients: Floats) -> Floats:
        """The totals of a model that has this one blend."""
        return self.filled(coefficients).totals(coefficients)

    def answers(self, totals: Floats) -> Floats:
        """In the user's units."""
        return answers(self.units.centre + self.units.scale * totals, self.units.log_floor)

    def losses(self, totals: Floats) -> Floats:
        """What each row adds to the loss by which blends are chosen."""
        if self.n_outputs > 1:
            return self.class_losses(self.answers(totals))
        if self.levels is None:
            return self.weights / self.scales * likelihood_losses(totals, self.target)
        losses = pinball(self.levels).row_losses(Outcomes.of(self.target, totals))
        return losses * self.weights / np.sqrt(self.scales)

    def class_losses(self, chances: Floats) -> Floats:
        """Accuracy and its like are too coarse to choose by, so log loss stands in for them."""
        metric = METRICS[self.metric if self.metric in ("brier", "auc") else "log_loss"]
        return len(self) * metric.terms(Outcomes.of(self.target, chances, self.weights))

    def row_weights(self, errors: Floats) -> Floats:
        """For numbers: with these, least squares takes a step toward the minimum of `losses`."""
        if self.levels is None:
            return self.weights / self.scales
        smoothing = (_SMOOTHING * np.abs(errors / self.scales).mean() + LEAST_NOISE) * self.scales
        side = np.where(errors > 0, self.levels, 1 - self.levels)
        return self.weights / np.sqrt(self.scales) * side / np.hypot(errors, smoothing)

    def with_noise(self, totals: Floats) -> "Stack":
        if self.n_outputs > 1:
            return self
        errors = self.target - totals[:, 0]
        return replace(self, noise=max(float(np.mean(self.row_weights(errors) * errors**2)), LEAST_NOISE))

    def linearised(self, totals: Floats) -> tuple[Floats, Floats]:
        """A design (coefficients, lines, rows) and residuals (lines, rows) whose least squares is a Newton step.

        Numbers and two classes take one line per row, and more classes one line for each class.
        """
        count, outputs = self.n_inputs, self.n_outputs
        effects = np.empty((count + outputs, outputs, len(self)))
        effects[:count], effects[count:] = self.inputs.T, np.eye(outputs)[:, :, None]
        if outputs == 1:
            return self.as_lines(effects, totals), self.as_lines(self.target - totals.T, totals)
        chances = self.answers(totals).T
        misses = ((np.arange(outputs)[:, None] == self.target) - chances)[1 if outputs == 2 else 0 :]
        return self.as_lines(effects, totals), misses * np.sqrt(self.weights) / _spread(chances)

    def as_lines(self, changes: Floats, totals: Floats) -> Floats:
        """Changes to the totals, as (..., outputs, rows), in the units of `linearised`."""
        if self.n_outputs == 1:
            return changes * np.sqrt(self.row_weights(self.target - totals[:, 0]) / self.noise)
        chances = self.answers(totals).T
        roots = _spread(chances) * np.sqrt(self.weights)
        if self.n_outputs == 2:
            return (changes[..., 1:, :] - changes[..., :1, :]) * roots
        return (changes - np.einsum("...or,or->...r", changes, chances)[..., None, :]) * roots


def _spread(chances: Floats) -> Floats:
    return np.sqrt(np.maximum(chances[0] * chances[1] if len(chances) == 2 else chances, LEAST_PROBABILITY))


def spread_over_rules(design: Floats, shares: Floats) -> Floats:
    """The design for a blend per rule, as (rules x coefficients, lines x rows)."""
    return (shares[:, None, None, :] * design).reshape(-1, design[0].size)


def _normal_equations(stack: Stack, shares: Floats, totals: Floats) -> tuple[Floats, Floats]:
    width = len(shares) * (stack.n_inputs + stack.n_outputs)
    step = 1 + _BLOCK_CELLS // (width * stack.n_outputs)
    hessian, descent = np.zeros((width, width)), np.zeros(width)
    for start in range(0, len(stack), step):
        rows = slice(start, start + step)
        design, residuals = stack.take(rows).linearised(totals[rows])
        columns = spread_over_rules(design, shares[:, rows])
        hessian += columns @ columns.T
        descent += columns @ residuals.ravel()
    return hessian, descent


def penalised_fit(
    stack: Stack, shares: Floats, fixed: Floats, penalty: Floats, start: Floats | None = None
) -> tuple[Floats, Floats]:
    """Each rule's change to the totals `fixed`, as (rules, coefficients), and the hessian of the objective.

    The objective is the loss over the noise, or twice the log loss, plus each rule's change'·penalty·change.
    """
    changes = np.zeros((len(shares), len(penalty))) if start is None else start
    all_penalties = np.kron(np.eye(len(shares)), penalty)

    def objective(changes: Floats) -> float:
        chances = stack.answers(fixed + stack.totals(changes, shares))
        loss = 2 * stack.weights @ likelihood_losses(chances, stack.target)
        return float(loss + changes.ravel() @ all_penalties @ changes.ravel())

    for _ in range(_NEWTON_STEPS if stack.n_outputs > 1 else 1 if stack.levels is None else 3):
        hessian, descent = _normal_equations(stack, shares, fixed + stack.totals(changes, shares))
        hessian, descent = hessian + all_penalties, descent - all_penalties @ changes.ravel()
        step = np.linalg.solve(hessian, descent).reshape(changes.shape)
        if descent @ step.ravel() < _SETTLED:
            return changes + step, hessian
        if stack.n_outputs > 1:
            before = objective(changes)
            while objective(changes + step) > before and np.abs(step).max() > 1e-6:
                step /= 2
        changes = changes + step
    return changes, hessian
