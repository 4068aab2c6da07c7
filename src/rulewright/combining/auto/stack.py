"""Predictions as a regression problem: what least squares sees, for numbers and for classes alike.

A blend's coefficients are a weight for each member, then an offset for each output.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewright.combining.table import PredictionTable
from rulewright.compiled import Floats
from rulewright.data.dataset import Rows
from rulewright.evaluation.metrics import likelihood_losses
from rulewright.model.combiner_inference import LEAST_PROBABILITY, answers, fill_gaps, pooled

LEAST_SAMPLE = 400
# The last fit takes a sample only if its design would have more cells than this.
_FINAL_CELLS = 25_000_000
# A design is built so many cells at a time.
_BLOCK_CELLS = 400_000
_NEWTON_STEPS = 12
# Newton's method stops once a step promises less than this, in units of twice the log likelihood.
_SETTLED = 0.05


@dataclass(frozen=True)
class Units:
    """Numbers are measured from `centre` in units of `scale`; probabilities become log(probability + log_floor)."""

    centre: float = 0.0
    scale: float = 1.0
    log_floor: float | None = None

    def stack(self, table: PredictionTable) -> "Stack":
        predictions = fill_gaps(table.predictions) if table.has_gaps else table.predictions
        if self.log_floor is not None:
            return Stack(self, predictions, pooled(predictions, self.log_floor), table.target)
        inputs = predictions - self.centre
        inputs /= self.scale
        return Stack(self, predictions, inputs, (table.target - self.centre) / self.scale)

    def final_stack(self, table: PredictionTable, n_rules: int, seed: int) -> "Stack":
        outputs = table.schema.n_outputs
        cells = outputs * n_rules * (len(table.members) + outputs)
        return self.stack(table.sample(max(_FINAL_CELLS // cells, LEAST_SAMPLE), seed))


@dataclass(frozen=True, eq=False)
class Stack:
    units: Units
    predictions: Floats  # (rows, outputs, members), in the user's units with gaps filled.
    inputs: Floats  # The same, in `units`.
    target: NDArray[Any]
    # The variance of a good blend's errors, which penalties are measured in. It is 1 for classes.
    noise: float = 1.0

    def __len__(self) -> int:
        return len(self.target)

    @property
    def n_outputs(self) -> int:
        return self.inputs.shape[1]

    @property
    def n_members(self) -> int:
        return self.inputs.shape[2]

    def take(self, rows: Rows | slice) -> "Stack":
        return replace(self, predictions=self.predictions[rows], inputs=self.inputs[rows], target=self.target[rows])

    def select(self, members: list[int]) -> "Stack":
        return replace(self, predictions=self.predictions.take(members, 2), inputs=self.inputs.take(members, 2))

    def totals(self, coefficients: Floats, shares: Floats | None = None) -> Floats:
        """(rows, outputs), for one blend; or for a blend per rule, given the rules' (rules, rows) shares."""
        count = self.n_members
        blends = (self.inputs.reshape(-1, count) @ coefficients[..., :count].T).reshape(len(self), self.n_outputs, -1)
        blends += np.atleast_2d(coefficients)[:, count:].T
        return blends[:, :, 0] if shares is None else np.einsum("rob,br->ro", blends, shares)

    def answers(self, totals: Floats) -> Floats:
        """In the user's units."""
        return answers(self.units.centre + self.units.scale * totals, self.units.log_floor)

    def losses(self, totals: Floats) -> Floats:
        return likelihood_losses(answers(totals, self.units.log_floor), self.target)

    def linearised(self, totals: Floats) -> tuple[Floats, Floats]:
        """A design (coefficients, lines, rows) and residuals (lines, rows) whose least squares is a Newton step.

        Numbers and two classes take one line per row, and more classes one line for each class.
        """
        count, outputs = self.n_members, self.n_outputs
        effects = np.empty((count + outputs, outputs, len(self)))
        effects[:count], effects[count:] = self.inputs.T, np.eye(outputs)[:, :, None]
        if outputs == 1:
            return self.as_lines(effects, totals), self.as_lines(self.target - totals.T, totals)
        chances = answers(totals, self.units.log_floor).T
        misses = (np.arange(outputs)[:, None] == self.target) - chances
        return self.as_lines(effects, totals), misses[1 if outputs == 2 else 0 :] / _spread(chances)

    def as_lines(self, changes: Floats, totals: Floats) -> Floats:
        """Changes to the totals, as (..., outputs, rows), in the units of `linearised`."""
        if self.n_outputs == 1:
            return changes / np.sqrt(self.noise)
        chances = answers(totals, self.units.log_floor).T
        if self.n_outputs == 2:
            return (changes[..., 1:, :] - changes[..., :1, :]) * _spread(chances)
        return (changes - np.einsum("...or,or->...r", changes, chances)[..., None, :]) * _spread(chances)


def _spread(chances: Floats) -> Floats:
    return np.sqrt(np.maximum(chances[0] * chances[1] if len(chances) == 2 else chances, LEAST_PROBABILITY))


def spread_over_rules(design: Floats, shares: Floats) -> Floats:
    """The design for a blend per rule, as (rules x coefficients, lines x rows)."""
    return (shares[:, None, None, :] * design).reshape(-1, design[0].size)


def _normal_equations(stack: Stack, shares: Floats, totals: Floats) -> tuple[Floats, Floats]:
    width = len(shares) * (stack.n_members + stack.n_outputs)
    step = 1 + _BLOCK_CELLS // (width * stack.n_outputs)
    curvature, slope = np.zeros((width, width)), np.zeros(width)
    for start in range(0, len(stack), step):
        rows = slice(start, start + step)
        design, residuals = stack.take(rows).linearised(totals[rows])
        columns = spread_over_rules(design, shares[:, rows])
        curvature += columns @ columns.T
        slope += columns @ residuals.ravel()
    return curvature, slope


def penalised_fit(
    stack: Stack, shares: Floats, fixed: Floats, penalty: Floats, start: Floats | None = None
) -> tuple[Floats, Floats]:
    """Each rule's change to the totals `fixed`, as (rules, coefficients), and the curvature of the objective.

    The objective is the squared error over the noise, or twice the log loss, plus each rule's change'·penalty·change.
    """
    changes = np.zeros((len(shares), len(penalty))) if start is None else start
    stiffness = np.kron(np.eye(len(shares)), penalty)

    def objective(changes: Floats) -> float:
        loss = 2 * stack.losses(fixed + stack.totals(changes, shares)).sum()
        return loss + changes.ravel() @ stiffness @ changes.ravel()

    for _ in range(_NEWTON_STEPS):
        curvature, slope = _normal_equations(stack, shares, fixed + stack.totals(changes, shares))
        curvature, slope = curvature + stiffness, slope - stiffness @ changes.ravel()
        step = np.linalg.solve(curvature, slope).reshape(changes.shape)
        if stack.n_outputs == 1 or slope @ step.ravel() < _SETTLED:
            return changes + step, curvature
        before = objective(changes)
        while objective(changes + step) > before and np.abs(step).max() > 1e-6:
            step /= 2
        changes = changes + step
    return changes, curvature
