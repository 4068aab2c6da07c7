"""Growing gated rules from the fixed blend, and fitting their blends."""

from dataclasses import replace

import numpy as np

from rulewright.combining.auto.limits import MAX_MODELS_PER_RULE, MAX_RULES
from rulewright.combining.auto.premises import GATE_PRICE, PremiseSearch
from rulewright.combining.auto.pruning import OptimalBrainSurgeon
from rulewright.combining.auto.ramps import LeastSquares, Ramps, Solution, tuned
from rulewright.combining.auto.signals import Context, context_sources, output_sources
from rulewright.combining.auto.stack import Stack, penalised_fit
from rulewright.compiled import Floats
from rulewright.model.schema import Column

# Multiples of the penalty that pulls each rule's blend toward the fixed one.
SHRINKAGES = (1.0, 6.0, 36.0)
# How many inputs gated rules may test and weigh differently.
_PANEL = 14
# The penalty, in rows' worth: on a change of weights, and on the change of answers that it makes.
_WEIGHT_PENALTY, _ANSWER_PENALTY = 3.0, 0.25
# A penalty so many times the data's own hessian holds a coefficient where it is.
_FREEZING_FACTOR = 1e3
# What a weight must be worth, in units of the noise.
_WEIGHT_PRICE = 0.5


class Gating:
    """A growing list of rules, after one for `otherwise`. Each changes the fixed blend on a panel of inputs."""

    def __init__(self, stack: Stack, fixed: Floats, hessian: Floats, context: tuple[Column, ...], free: bool) -> None:
        """Unless rules are `free`, they test context alone, and keep the fixed blend's offset and sum of weights."""
        count = stack.n_inputs
        # The first rule keeps the fixed blend if it says who stands in for a missing model, or if gates may test its
        # answer. That is the best signal there is, unless the table has context.
        self.first = int(stack.has_gaps or not context)
        narrowed = OptimalBrainSurgeon(fixed, hessian)
        self.panel = narrowed.prune(range(count), _PANEL)
        # With gaps, a small weight may be all that some rows have.
        self.fixed = fixed if stack.has_gaps else narrowed.values
        self._changing = [*self.panel, *range(count, len(fixed))]
        stack, self._base = self._prepared(stack)
        self.stack, self._totals = stack.with_noise(self._base), self._base
        design, residuals = self.stack.linearised(self._base)
        flat = design.reshape(len(design), -1)
        gram = flat @ flat.T / len(stack)
        penalties = np.full(len(gram), _WEIGHT_PENALTY)
        if stack.n_outputs == 1:  # An offset as large as the answers' own spread is as bold as a weight of 1.
            penalties[-1] /= max(self._base.var(), 1)
        self._penalty = np.diag(penalties + 1e-8 * np.diag(gram)) + _ANSWER_PENALTY * gram
        whitening = np.linalg.inv(np.linalg.cholesky(gram + self._penalty / len(stack)))
        if not free and stack.n_outputs == 1:
            stiff = _FREEZING_FACTOR * len(stack) * np.diag(gram).max()
            self._penalty[:-1, :-1] += stiff
            self._penalty[-1, -1] += stiff
        members = [member for member in self.panel if member < count - 1]
        gradients = whitening @ (design * residuals).sum(axis=1)
        self.sources = context_sources(stack, context, gradients)
        if free or not self.sources:
            self.sources = output_sources(stack, members, bool(self.first)) + self.sources
        raw = np.array([source.values(stack, self._base) for source in self.sources])
        crisp = np.array([isinstance(source, Context) and source.is_crisp for source in self.sources])
        self.means = np.where(crisp, 0, np.nanmean(raw, axis=1))
        self.spreads = np.where(crisp, 1, np.nanstd(raw, axis=1))
        # A signal that only rounding moves must not be magnified into a gate.
        self.spreads[self.spreads <= 1e-9 * np.abs(self.means)] = np.inf
        self._signals = (raw - self.means[:, None]) / self.spreads[:, None]
        self.ranges = np.array([np.nanmin(self._signals, axis=1), np.nanmax(self._signals, axis=1)])
        self._search = PremiseSearch(self._signals, crisp)
        self.ramps: Ramps | None = None

    def _prepared(self, stack: Stack) -> tuple[Stack, Floats]:
        """The panel's inputs without gaps, and the fixed blend's totals."""
        stack = stack.filled(self.fixed)
        return stack.select(self.panel), stack.totals(self.fixed)

    def _shares(self, stack: Stack, base: Floats, ramps: Ramps) -> Floats:
        used, signal = np.unique(ramps.signal, return_inverse=True)
        raw = np.array([self.sources[each].values(stack, base) for each in used])
        return replace(ramps, signal=signal).shares((raw - self.means[used, None]) / self.spreads[used, None])

    def grow(self, seed: int) -> Ramps:
        """Add the rule that helps most, and tune the gates of all."""
        stack, penalty = self.stack, self._penalty
        design, residuals = stack.linearised(self._totals)
        response = residuals + stack.as_lines((self._totals - self._base).T, self._totals)
        problem = LeastSquares(self._signals, design, response, penalty, self.first)
        finalists = self._search.finalists(
            problem, residuals, seed * MAX_RULES + (self.ramps.n_rules if self.ramps else 0)
        )
        solutions = (Solution(problem, self.ramps.then(each) if self.ramps else each) for each in finalists)
        best = tuned(min(solutions, key=lambda each: each.objective + GATE_PRICE * len(each.ramps.rule)))
        self.ramps, changes = best.ramps, best.changes.reshape(len(best.shares), -1)
        if stack.n_outputs > 1:  # For classes, least squares was only one step of Newton's method.
            changes = penalised_fit(stack, best.shares, self._base, penalty)[0]
        self._totals = self._base + stack.totals(changes, best.shares)
        return self._within_range(best.ramps)

    def _within_range(self, ramps: Ramps) -> Ramps:
        """No ramp starts or ends at a value that its signal never has, such as a negative deviation."""
        half, (lowest, highest) = np.exp(ramps.log_width) / 2, self.ranges[:, ramps.signal]
        start, end = (np.clip(ramps.centre + side * half, lowest, highest) for side in (-1, 1))
        return replace(ramps, centre=(start + end) / 2, log_width=np.log(np.maximum(end - start, 1e-3)))

    def _changes(self, stack: Stack, base: Floats, shares: Floats, shrinkage: float) -> Floats:
        """To the panel's weights and the offsets, rule after rule, with no rule naming too many models."""
        start = self.fixed[self._changing]
        changes, hessian = penalised_fit(stack, shares[self.first :], base, shrinkage * self._penalty)
        blends = OptimalBrainSurgeon(start + changes, hessian)
        for rule in range(len(changes)):
            first = rule * len(start)
            blends.prune(range(first, first + len(self.panel)), MAX_MODELS_PER_RULE, _WEIGHT_PRICE)
        return np.pad(blends.values.reshape(changes.shape) - start, ((self.first, 0), (0, 0)))

    def tested(self, test: Stack, ramps: Ramps) -> list[Floats]:
        """The totals of other rows, for each shrinkage."""
        test, base = self._prepared(test)
        shares, theirs = ramps.shares(self._signals), self._shares(test, base, ramps)
        changes = (self._changes(self.stack, self._base, shares, shrinkage) for shrinkage in SHRINKAGES)
        return [base + test.totals(each, theirs) for each in changes]

    def blends(self, stack: Stack, ramps: Ramps, shrinkage: float) -> tuple[Floats, Floats]:
        """The rules' coefficients, fitted to these rows, and their shares in them."""
        stack, base = self._prepared(stack)
        shares, blends = self._shares(stack, base, ramps), np.tile(self.fixed, (1 + ramps.n_rules, 1))
        blends[:, self._changing] += self._changes(replace(stack, noise=self.stack.noise), base, shares, shrinkage)
        return blends, shares
