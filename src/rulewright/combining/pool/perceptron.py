"""The perceptrons of the PROFESS paper, as scikit-learn estimators over standardised numbers."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from rulewright.combining.pool.rprop import Shape, Singles, forward, train, workspace
from rulewright.compiled import Floats

UNITS = ("sigmoid", "stepwise", "gaussian", "elliott")  # In the order of the kernels' codes.


def _as_signals(rows: Floats) -> Singles:
    signals = np.ones((rows.shape[1] + 1, len(rows)), np.float32)
    signals[:-1] = rows.T
    return signals


class _Perceptron(BaseEstimator):
    def __init__(
        self,
        sizes: tuple[int, int] = (10, 10),
        units: tuple[str, str] = ("sigmoid", "sigmoid"),
        iterations: int = 3000,
        random_state: int = 0,
    ) -> None:
        self.sizes = sizes
        self.units = units
        self.iterations = iterations
        self.random_state = random_state

    def _train(self, rows: Floats, targets: NDArray[Any], softmax: bool) -> Self:
        (first, second), (first_unit, second_unit) = map(int, self.sizes), map(UNITS.index, self.units)
        self.shape_ = Shape(rows.shape[1], first, second, len(targets), first_unit, second_unit, softmax)
        random = np.random.default_rng(self.random_state)
        layers = [random.uniform(-1, 1, units * inputs) / np.sqrt(inputs) for units, inputs in self.shape_.layers]
        self.weights_ = np.concatenate(layers).astype(np.float32)
        space = workspace(self.shape_, len(rows))
        train(self.shape_, self.weights_, _as_signals(rows), np.array(targets, np.float32), space, self.iterations)
        return self

    def _outputs(self, rows: Floats) -> Floats:
        # A copy, since weights that were stored and mapped back are read-only, and would compile anew.
        outputs = forward(self.shape_, self.weights_.copy(), _as_signals(rows), workspace(self.shape_, len(rows)))
        return outputs.T.astype(np.float64)


class PerceptronRegressor(RegressorMixin, _Perceptron):
    def fit(self, X: Floats, y: Floats) -> Self:
        return self._train(X, y[np.newaxis], softmax=False)

    def predict(self, X: Floats) -> Floats:
        return self._outputs(X)[:, 0]


class PerceptronClassifier(ClassifierMixin, _Perceptron):
    def fit(self, X: Floats, y: NDArray[Any]) -> Self:
        self.classes_ = np.unique(y)
        return self._train(X, self.classes_[:, np.newaxis] == y, softmax=True)

    def predict_proba(self, X: Floats) -> Floats:
        shares = self._outputs(X)
        return shares / shares.sum(axis=1, keepdims=True)
