"""Evolving the premise of the next rule: which signals it tests, in which direction, where and how softly."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulewright.combining.auto.ramps import LeastSquares, Ramps
from rulewright.combining.grammars import combiner_grammar
from rulewright.compiled import Floats
from rulewright.evolution.engine import Breeding, Evolution, spelling
from rulewright.evolution.grammar import Words, sentence
from rulewright.evolution.trees import Trees

_BREEDING = Breeding(population=40, crossover=0.7, mutation=0.6, tournament=3, elite=4, unseen=True)
_GENERATIONS = 6
_STARTERS = 8
_FINALISTS = 6
_QUANTILES = np.arange(21) / 20
# What a gate must gain, in units of the noise.
GATE_PRICE = 3.0


class PremiseSearch:
    def __init__(self, signals: Floats, crisp: NDArray[np.bool_]) -> None:
        self._signals = signals.astype(np.float32)
        quantile = np.nanquantile if np.isnan(signals).any() else np.quantile
        self._quantiles = np.where(crisp, 0, quantile(signals, _QUANTILES, axis=1)).T
        self._trees = Trees(combiner_grammar("premise", signals=len(signals)))
        # The best of these start each search.
        self._singles: list[Words] = list(product(range(len(signals)), ("LOW", "HIGH"), (2, 6, 10, 14, 18), (1.5,)))
        self._single_fits = self.ramps(self._singles).fits(self._signals)

    def ramps(self, premises: Sequence[Words]) -> Ramps:
        gates: list[Any] = [
            (rule, *words[start : start + 4])
            for rule, words in enumerate(premises)
            for start in range(0, len(words), 5)
        ]
        rule, signal, direction, quantile, width = map(np.array, zip(*gates, strict=True))
        return Ramps(
            rule, signal, np.where(direction == "HIGH", 1.0, -1.0), self._quantiles[signal, quantile], np.log(width)
        )

    def finalists(self, problem: LeastSquares, residuals: Floats, seed: int) -> list[Ramps]:
        """Premises under which a blend of their own would best explain `residuals`, no two on the same signals."""
        gain = _Gain(problem, residuals)
        scores = dict(zip(self._singles, gain(self._single_fits) - GATE_PRICE, strict=True))
        starters = spelling(self._trees, map(sentence, _best_of_each(scores, _STARTERS)))
        evolution = Evolution(self._trees, _BREEDING, seed, starters=starters)
        for _ in range(_GENERATIONS):
            if not (asked := evolution.ask()):
                break
            ramps = self.ramps(asked)
            gains = gain(ramps.strengths(ramps.fits(self._signals))) - GATE_PRICE * np.bincount(ramps.rule)
            # Two gates on one signal must make an interval.
            gains[[words[:2] == words[5:7] for words in asked]] = -np.inf
            evolution.tell((-gains).tolist())
            scores.update(zip(asked, gains, strict=True))
        return [self.ramps([words]) for words in _best_of_each(scores, _FINALISTS)]


def _best_of_each(scores: dict[Words, float], count: int) -> list[Words]:
    """The best premises that differ in their signals or directions."""
    best: dict[frozenset[Words], Words] = {}
    for words in sorted(scores, key=scores.__getitem__, reverse=True):
        best.setdefault(frozenset([words[:2], words[5:7]]), words)
        if len(best) == count:
            break
    return list(best.values())


class _Gain:
    """A score test for a new rule: its gradient squared, over the hessian that its coverage would have.

    The design is whitened, so that a number stands in for each premise's matrix and a generation is one product.
    """

    def __init__(self, problem: LeastSquares, residuals: Floats) -> None:
        design = problem.design.reshape(len(problem.design), -1)
        rows = residuals.shape[1]
        factor = np.linalg.cholesky((design @ design.T + 10 * problem.penalty) / rows)
        white = (np.linalg.inv(factor) @ design).reshape(problem.design.shape)
        self._gradients = (white * residuals).sum(axis=1).T.astype(np.float32)
        self._leverage = ((white**2).sum(axis=1).mean(axis=0) + 1e-12).astype(np.float32)

    def __call__(self, strengths: Floats) -> Floats:
        coverage = strengths @ self._leverage
        # The rules so far already fit most of whatever is the same on all rows.
        hessian = (strengths * strengths) @ self._leverage - 0.8 * coverage**2 / self._leverage.sum()
        return ((strengths @ self._gradients) ** 2).sum(axis=1, dtype=np.float64) / (hessian + 5)
