"""The gates of a set of rules as arrays, and their tuning."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from rulewright.combining.auto.stack import spread_over_rules
from rulewright.compiled import Floats
from rulewright.data.dataset import Rows

# Log widths are pulled toward this. Steep ramps fit noise.
_USUAL_LOG_WIDTH, _WIDTH_PENALTY = 0.3, 2.0
_TUNING_STEPS, _TRIES = 8, 3


@dataclass(frozen=True, eq=False)
class Ramps:
    """One element per gate, rule after rule. Centres and widths are in standard deviations of the signal."""

    rule: Rows
    signal: Rows
    direction: Floats  # 1 rises, -1 falls.
    centre: Floats
    log_width: Floats

    @property
    def n_rules(self) -> int:
        return int(self.rule[-1]) + 1

    def then(self, other: "Ramps") -> "Ramps":
        other = replace(other, rule=other.rule + self.n_rules)
        return Ramps(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def fits(self, signals: NDArray[Any]) -> Floats:
        """(gates, rows), in the signals' precision."""
        slopes = self.direction * np.exp(-self.log_width)
        fits = signals[self.signal]
        fits *= slopes.astype(fits.dtype)[:, None]
        fits += (0.5 - slopes * self.centre).astype(fits.dtype)[:, None]
        return np.minimum(np.fmax(fits, 0, out=fits), 1, out=fits)  # A missing value does not fit.

    def strengths(self, fits: Floats) -> Floats:
        """(rules, rows). A rule has one or two gates."""
        second = np.flatnonzero(np.diff(self.rule) == 0) + 1
        strengths = np.delete(fits, second, axis=0)
        strengths[self.rule[second]] *= fits[second]
        return strengths

    def shares(self, signals: Floats) -> Floats:
        """(1 + rules, rows). The first is for `otherwise`, which fits as far as none of these does."""
        strengths = self.strengths(self.fits(signals))
        strengths = np.vstack([np.prod(1 - strengths, axis=0), strengths])
        return strengths / strengths.sum(axis=0)


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """Rules' changes to the fixed blend, fitted to `response`. The arrays are as `Stack.linearised` gives them."""

    signals: Floats
    design: Floats
    response: Floats
    penalty: Floats
    # The first rule that may change: 1 if `otherwise` must keep the fixed blend, or else 0.
    first: int


class Solution:
    """The best changes for given ramps."""

    def __init__(self, problem: LeastSquares, ramps: Ramps) -> None:
        self.problem, self.ramps = problem, ramps
        self.shares = ramps.shares(problem.signals)[problem.first :]
        self.columns = spread_over_rules(problem.design, self.shares)
        hessian = self.columns @ self.columns.T + np.kron(np.eye(len(self.shares)), problem.penalty)
        self.factor = cho_factor(hessian, check_finite=False)
        descent = self.columns @ problem.response.ravel()
        self.changes = cho_solve(self.factor, descent, check_finite=False)
        self.objective = _WIDTH_PENALTY * np.sum((ramps.log_width - _USUAL_LOG_WIDTH) ** 2) - descent @ self.changes

    def gauss_newton(self) -> tuple[Floats, Floats]:
        """The hessian and minus the gradient, by all centres, then all log widths, with the changes following."""
        problem, ramps = self.problem, self.ramps
        fits = ramps.fits(problem.signals)
        strengths = ramps.strengths(fits)
        fitted = self.changes @ self.columns
        blends = self.changes.reshape(len(self.shares), -1) @ problem.design.reshape(len(problem.design), -1)
        leads = (np.pad(blends, ((problem.first, 0), (0, 0))) - fitted).reshape(-1, *problem.response.shape)
        # What a rule gains in strength, `otherwise` loses as far as the other rules leave it any.
        rest = np.maximum(1 - strengths, 1e-9)
        otherwise = rest.prod(axis=0)
        leads = (leads[1:] - (otherwise / rest)[:, None] * leads[0])[ramps.rule]
        on_ramp = (fits > 0) & (fits < 1)
        other_gate = np.divide(strengths[ramps.rule], fits, out=np.zeros(fits.shape), where=on_ramp)
        by_fit = leads * (other_gate / (otherwise + strengths.sum(axis=0)))[:, None]
        by_centre = by_fit * (-ramps.direction * np.exp(-ramps.log_width))[:, None, None]
        jacobian = np.concatenate([by_centre, by_fit * (0.5 - fits)[:, None]]).reshape(2 * len(fits), -1)
        coupling = self.columns @ jacobian.T
        penalty = np.repeat([0, _WIDTH_PENALTY], len(fits))
        hessian = jacobian @ jacobian.T - coupling.T @ cho_solve(self.factor, coupling, check_finite=False)
        excess = np.tile(ramps.log_width - _USUAL_LOG_WIDTH, 2)
        descent = jacobian @ (problem.response.ravel() - fitted) - penalty * excess
        return hessian + np.diag(penalty), descent


def tuned(solution: Solution) -> Solution:
    """A few Levenberg-Marquardt steps on all ramps together."""
    damping = 3.0
    for _ in range(_TUNING_STEPS):
        hessian, descent = solution.gauss_newton()
        ramps = solution.ramps
        for _ in range(_TRIES):
            step = np.linalg.solve(hessian + damping * np.eye(len(descent)), descent)
            shift, widening = np.clip(step, -2, 2).reshape(2, -1)
            moved = replace(ramps, centre=ramps.centre + shift, log_width=ramps.log_width + widening)
            trial = Solution(solution.problem, moved)
            if trial.objective < solution.objective:
                solution, damping = trial, damping / 3
                break
            damping *= 8
        else:
            break
    return solution
