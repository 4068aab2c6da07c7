"""Dropping weights, while the weights that are still free make up for it."""

from collections.abc import Collection

import numpy as np

from rulewright.compiled import Floats
from rulewright.learning.brain_surgeon import drop_weight, saliences


class OptimalBrainSurgeon:
    """Coefficients at the minimum of a quadratic objective. Dropping one moves the others to the new minimum."""

    def __init__(self, coefficients: Floats, hessian: Floats) -> None:
        self.values = coefficients.flatten()
        self.free = np.ones(len(self.values), bool)
        self._inverse = np.asarray(np.linalg.inv(hessian), np.float64)

    def drop(self, index: int) -> None:
        drop_weight(self.values[None], self._inverse[None], index)
        self.free[index] = False

    def cheapest(self, among: Collection[int]) -> tuple[int, float]:
        """The coefficient whose loss would raise the objective least, and by how much."""
        indices = np.fromiter(among, np.intp)
        # The objective is a sum of squares, and `hessian` half of its second derivative.
        costs = 2 * saliences(self.values[None], self._inverse[None])[indices]
        return int(indices[costs.argmin()]), float(costs.min())

    def prune(self, among: Collection[int], limit: int, price: float = 0.0, least: int = 0) -> list[int]:
        """Zero coefficients until at most `limit` are left, each worth `price`, or only `least`. Gives the rest."""
        left = [index for index in among if self.free[index]]
        while len(left) > least:
            index, cost = self.cheapest(left)
            if len(left) <= limit and cost >= price:
                break
            self.drop(index)
            left.remove(index)
        return left
