"""Models that need complete, standardised numbers, made to take any table."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone

from rulewright.compiled import Floats
from rulewright.data.dataset import make_dataset
from rulewright.model.inputs.encoding import encode

# Rarer categories share the row of zeros with unseen ones.
_CATEGORIES_KEPT = 32
# In standard deviations. An infinity or a slip of the keyboard must not decide a prediction.
_FARTHEST = 20.0


class _Design(NamedTuple):
    """How encoded rows become inputs: standardised numbers, flags for their gaps, and flags for categories."""

    numbers: NDArray[np.intp]
    means: Floats
    spreads: Floats
    with_gaps: NDArray[np.intp]
    flagged_columns: NDArray[np.intp]
    flagged_codes: Floats

    @classmethod
    def of(cls, values: Floats, categorical: NDArray[np.bool_]) -> "_Design":
        known = np.ma.masked_invalid(values[:, ~categorical])
        flags = []
        for column in np.flatnonzero(categorical):
            codes, counts = np.unique(values[:, column], return_counts=True)
            flags += [(column, code) for code in codes[np.argsort(-counts, kind="stable")[:_CATEGORIES_KEPT]]]
        columns, codes = np.array([flag for flag in flags if not np.isnan(flag[1])]).reshape(-1, 2).T
        spreads = np.ma.filled(known.std(axis=0), 0)
        return cls(
            np.flatnonzero(~categorical),
            np.ma.filled(known.mean(axis=0), 0),
            np.where(np.ma.filled(known.max(axis=0) > known.min(axis=0), False), spreads, np.inf),
            np.flatnonzero(np.isnan(values).any(axis=0)),
            columns.astype(np.intp),
            codes,
        )

    def inputs(self, values: Floats) -> Floats:
        numbers = np.nan_to_num((values[:, self.numbers] - self.means) / self.spreads).clip(-_FARTHEST, _FARTHEST)
        gaps, categories = np.isnan(values[:, self.with_gaps]), values[:, self.flagged_columns] == self.flagged_codes
        return np.hstack([numbers, gaps, categories])


class _Prepared(BaseEstimator):
    """`model`, fitted to a random `share` of the rows and at most `max_rows` of them."""

    def __init__(self, model: Any, share: float = 1.0, max_rows: int | None = None, random_state: int = 0) -> None:
        self.model = model
        self.share = share
        self.max_rows = max_rows
        self.random_state = random_state

    def _sampled_inputs(self, X: Any, target: Any, order: NDArray[np.intp]) -> tuple[Floats, NDArray[np.intp]]:
        dataset = make_dataset(X, target, "regression")
        rows = np.sort(order[: max(2, min(round(self.share * len(order)), self.max_rows or len(order)))])
        values, self.schema_ = dataset.values[rows], dataset.schema
        self.design_ = _Design.of(values, np.array([column.kind == "category" for column in self.schema_.columns]))
        return self.design_.inputs(values), rows

    def _inputs(self, X: Any) -> Floats:
        return self.design_.inputs(encode(X, self.schema_, list(self.schema_.by_name())))


class PreparedRegressor(RegressorMixin, _Prepared):
    def fit(self, X: Any, y: Floats) -> Self:
        inputs, rows = self._sampled_inputs(X, y, np.random.default_rng(self.random_state).permutation(len(y)))
        self.mean_, self.spread_ = y[rows].mean(), y[rows].std() or 1.0
        self.model_ = clone(self.model).fit(inputs, (y[rows] - self.mean_) / self.spread_)
        return self

    def predict(self, X: Any) -> Floats:
        return self.mean_ + self.spread_ * self.model_.predict(self._inputs(X))


class PreparedClassifier(ClassifierMixin, _Prepared):
    def fit(self, X: Any, y: NDArray[Any]) -> Self:
        labels, codes = np.unique(y, return_inverse=True)
        order = np.random.default_rng(self.random_state).permutation(len(y))
        # One row of each class comes first, so that no sample is left with a single class.
        firsts = np.unique(codes[order], return_index=True)[1]
        inputs, rows = self._sampled_inputs(X, codes, np.concatenate([order[firsts], np.delete(order, firsts)]))
        self.model_ = clone(self.model).fit(inputs, codes[rows])
        self.classes_ = labels[self.model_.classes_]
        return self

    def predict_proba(self, X: Any) -> Floats:
        return self.model_.predict_proba(self._inputs(X))
