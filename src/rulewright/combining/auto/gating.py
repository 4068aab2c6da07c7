"""Growing gated rules beside an always-on blend, and fitting their blends."""

from typing import NamedTuple

import numpy as np

from rulewright.combining.auto.limits import MAX_MODELS_PER_RULE, MAX_RULES
from rulewright.combining.auto.premises import GATE_PRICE, PremiseSearch
from rulewright.combining.auto.pruning import Adjustable
from rulewright.combining.auto.ramps import LeastSquares, Ramps, Solution, tuned
from rulewright.combining.auto.stack import Stack, penalised_fit
from rulewright.compiled import Floats
from rulewright.model.combiner_inference import signal_values
from rulewright.model.combiner_rules import Signal, SignalKind

# Multiples of the penalty that pulls each rule's blend toward the always-on one.
SHRINKAGES = (1.0, 6.0, 36.0)
# The penalty, in rows' worth: on a change of weights, and on the change of answers that it makes.
_WEIGHT_PULL, _ANSWER_PULL = 3.0, 1.0
# What a weight must be worth, in units of the noise.
_WEIGHT_PRICE = 0.5


class Source(NamedTuple):
    """A signal, with its model as a position."""

    kind: SignalKind
    member: int | None
    output: int

    def signal(self, names: list[str]) -> Signal:
        return Signal(self.kind, "" if self.member is None else names[self.member], self.output)


def _sources(stack: Stack) -> list[Source]:
    outputs = [1] if stack.n_outputs == 2 else range(stack.n_outputs)
    several = stack.n_members > 1
    sources = [Source("blend", None, output) for output in outputs] + [Source("disagreement", None, 0)] * several
    kinds: tuple[SignalKind, ...] = ("prediction", "departure") if several else ()
    return sources + [
        Source(kind, each, output) for kind in kinds for each in range(stack.n_members) for output in outputs
    ]


class Gating:
    """A growing list of rules. `always` are the coefficients of the always-on blend, which stay as they are."""

    def __init__(self, stack: Stack, always: Floats) -> None:
        self.stack, self.always = stack, always
        self.sources = _sources(stack)
        raw = self._raw_signals(stack)
        self.means, self.spreads = raw.mean(axis=1), raw.std(axis=1)
        # A signal that only rounding moves must not be magnified into a gate.
        self.spreads[self.spreads <= 1e-9 * stack.units.scale] = stack.units.scale
        self._signals = (raw - self.means[:, None]) / self.spreads[:, None]
        self._search = PremiseSearch(self._signals)
        self._fixed = self._totals = stack.totals(always)
        design = stack.linearised(self._fixed)[0].reshape(len(always), -1)
        gram = design @ design.T / len(stack)
        self._penalty = np.diag(_WEIGHT_PULL + 1e-8 * np.diag(gram)) + _ANSWER_PULL * gram
        self.ramps: Ramps | None = None

    def _raw_signals(self, stack: Stack) -> Floats:
        blended, names = stack.answers(stack.totals(self.always)), [""] * stack.n_members
        return np.array(
            [signal_values(each.signal(names), stack.predictions, each.member or 0, blended) for each in self.sources]
        )

    def signals(self, stack: Stack) -> Floats:
        """(signals, rows), in standard deviations from the mean of the training rows."""
        if stack is self.stack:
            return self._signals
        return (self._raw_signals(stack) - self.means[:, None]) / self.spreads[:, None]

    def grow(self, seed: int) -> Ramps:
        """Add the rule that helps most, and tune the gates of all."""
        stack, penalty = self.stack, self._penalty
        design, residuals = stack.linearised(self._totals)
        response = residuals + stack.as_lines((self._totals - self._fixed).T, self._totals)
        problem = LeastSquares(self._signals, design, response, penalty)
        finalists = self._search.finalists(
            problem, residuals, seed * MAX_RULES + (self.ramps.n_rules if self.ramps else 0)
        )
        solutions = (Solution(problem, self.ramps.then(each) if self.ramps else each) for each in finalists)
        best = tuned(min(solutions, key=lambda each: each.objective + GATE_PRICE * len(each.ramps.rule)))
        self.ramps, shares = best.ramps, best.ramps.shares(self._signals)
        changes = best.changes.reshape(len(shares), -1)
        if stack.n_outputs > 1:  # For classes, least squares was only one step of Newton's method.
            changes = penalised_fit(stack, shares, self._fixed, penalty)[0]
        self._totals = self._fixed + stack.totals(changes, shares)
        return best.ramps

    def blends(self, stack: Stack, ramps: Ramps, shrinkage: float) -> Adjustable:
        """The rules' coefficients, rule after rule, with no rule naming too many models."""
        shares = ramps.shares(self.signals(stack))
        changes, curvature = penalised_fit(stack, shares, stack.totals(self.always), shrinkage * self._penalty)
        blends = Adjustable(self.always + changes, curvature)
        for rule in range(ramps.n_rules):
            first = rule * len(self.always)
            tested = {self.sources[signal].member for signal in ramps.signal[ramps.rule == rule]} - {None}
            others = [first + member for member in range(stack.n_members) if member not in tested]
            blends.prune(others, MAX_MODELS_PER_RULE - len(tested))
            blends.prune(range(first, first + stack.n_members), MAX_MODELS_PER_RULE, _WEIGHT_PRICE)
        return blends

    def losses(self, test: Stack, ramps: Ramps) -> Floats:
        """(shrinkages, rows)."""
        fixed, shares = test.totals(self.always), ramps.shares(self.signals(test))
        blends = (self.blends(self.stack, ramps, each).values.reshape(ramps.n_rules, -1) for each in SHRINKAGES)
        return np.array([test.losses(fixed + test.totals(each - self.always, shares)) for each in blends])
