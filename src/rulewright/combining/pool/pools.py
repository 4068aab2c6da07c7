"""The pools that have a name: a quick varied one, and the PROFESS paper's."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR

from rulewright.combining.pool.perceptron import UNITS, PerceptronClassifier, PerceptronRegressor
from rulewright.combining.pool.prepared import PreparedClassifier, PreparedRegressor
from rulewright.compiled import Floats
from rulewright.errors import InputError

Pool = dict[str, Any]  # Unfitted estimators by name.

_PAPER_MEMBERS_PER_KIND = 100
_PAPER_SAMPLE = 0.6
_UNIT_SHARES = (0.5, 0.1, 0.3, 0.1)
# The paper's perceptrons grow with the table, so their training time grows with its square.
PAPER_ROW_LIMIT = 10_000


def quick_pool(classify: bool, n_rows: int, seed: int) -> Pool:
    """Models that err in different ways, for training sets of at least `n_rows`. The slower ones see a sample."""
    prepared, trees, boosting, neighbours, linear = (
        (PreparedClassifier, ExtraTreesClassifier, HistGradientBoostingClassifier, KNeighborsClassifier, _logistic)
        if classify
        else (PreparedRegressor, ExtraTreesRegressor, HistGradientBoostingRegressor, KNeighborsRegressor, Ridge)
    )
    waves = RBFSampler(gamma="scale", n_components=200, random_state=seed)
    leaf = min(20, max(n_rows // 20, 1))
    boosted = boosting(max_iter=80, max_leaf_nodes=15, min_samples_leaf=leaf, early_stopping=False, random_state=seed)
    return {
        "linear": prepared(linear()),
        "kernel": prepared(make_pipeline(waves, linear()), max_rows=20_000, random_state=seed),
        "neighbours": prepared(neighbours(min(10, n_rows), weights="distance"), max_rows=5_000, random_state=seed),
        "trees": prepared(trees(50, random_state=seed), max_rows=20_000, random_state=seed),
        "boosting": prepared(boosted),
    }


def _logistic() -> LogisticRegression:
    return LogisticRegression(max_iter=1000)


def paper_pool(classify: bool, n_rows: int, n_inputs: int, seed: int) -> Pool:
    """Perceptrons N000 to N099 and support vector machines S000 to S099, each to learn from its own 60% sample."""
    if n_rows > PAPER_ROW_LIMIT:
        raise InputError(
            f"The paper's pool trains on at most {PAPER_ROW_LIMIT:,} rows, not {n_rows:,}. "
            'Use pool="quick", or a sample of the rows.'
        )
    random = np.random.default_rng(seed)
    perceptron = PerceptronClassifier if classify else PerceptronRegressor
    models: Pool = {}
    for index in range(_PAPER_MEMBERS_PER_KIND):
        sizes = np.rint((0.5 + random.random(2)) * mean_layer_size(n_rows, n_inputs)).clip(1).astype(int)
        units = random.choice(UNITS, 2, p=_UNIT_SHARES)
        models[f"N{index:03}"] = perceptron(
            tuple(sizes.tolist()), tuple(units.tolist()), random_state=int(random.integers(2**31))
        )
    for index in range(_PAPER_MEMBERS_PER_KIND):
        # The paper's top gamma is lost, and it gives no C.
        settings = {"gamma": 10 ** random.uniform(-5, 0), "C": 10.0, "max_iter": 50_000}
        models[f"S{index:03}"] = _SoftmaxSVC(**settings) if classify else SVR(**settings)
    prepared = PreparedClassifier if classify else PreparedRegressor
    return {
        name: prepared(model, share=_PAPER_SAMPLE, random_state=int(random.integers(2**31)))
        for name, model in models.items()
    }


def mean_layer_size(n_rows: int, n_inputs: int) -> float:
    """The positive root of x² + (1 + inputs)·x - rows: about one weight for each row. Eq. 6, reconstructed."""
    return float(np.sqrt((1 + n_inputs) ** 2 + 4 * n_rows) - (1 + n_inputs)) / 2


class _SoftmaxSVC(SVC):
    """Platt scaling would train each machine six times, and fails on a rare class."""

    def predict_proba(self, X: Floats) -> Floats:
        margins = self.decision_function(X)
        return softmax(margins if margins.ndim == 2 else np.column_stack([-margins, margins]), axis=1)
