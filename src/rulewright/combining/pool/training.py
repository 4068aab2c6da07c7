"""Training a pool in parallel, for the out-of-sample predictions that a combiner learns from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils import _safe_indexing

from rulewright.compiled import CancelFlag, Floats
from rulewright.data.dataset import Rows
from rulewright.data.folds import Fold
from rulewright.model.schema import Label
from rulewright.parallel.workers import native_pools, open_workers

Classes = Sequence[Label]  # Empty for regression.


def member_predictions(member: Any, rows: Any, classes: Classes) -> Floats:
    """(rows, outputs). A class that the member never saw gets probability 0."""
    if not classes:
        return np.asarray(member.predict(rows), np.float64).reshape(-1, 1)
    positions = pd.Index(classes).get_indexer(member.classes_)
    shares = np.zeros((len(rows), len(classes)))
    if hasattr(member, "predict_proba"):
        shares[:, positions] = member.predict_proba(rows)
    else:
        shares[:, positions] = np.asarray(member.predict(rows)).reshape(-1, 1) == member.classes_
    return shares


def predictions_table(predictions: Mapping[str, Floats], classes: Classes) -> pd.DataFrame:
    """The table that combiners take: a column for each model, or for each `MODEL_CLASS`."""
    names = [f"{name}_{label}" for name, label in product(predictions, classes)] if classes else list(predictions)
    return pd.DataFrame(np.hstack(list(predictions.values())), columns=names, copy=False)


class OutOfSample(NamedTuple):
    rows: Rows  # The training rows that were held out, in order.
    predictions: pd.DataFrame
    members: dict[str, Any]  # With a single fold, the members that made the predictions.


@dataclass(frozen=True)
class _Work:
    pool: Mapping[str, Any]
    rows: Any
    target: NDArray[Any]
    classes: Classes
    folds: Sequence[Fold]


@dataclass(frozen=True)
class PoolTrainer:
    """`progress` is called with the fits done and the fits in all."""

    pool: Mapping[str, Any]
    rows: Any
    target: NDArray[Any]  # Labels or numbers.
    classes: Classes
    n_jobs: int | None = None
    scheduler: Any = None
    progress: Callable[[int, int], None] | None = None

    def out_of_sample(self, folds: Sequence[Fold]) -> OutOfSample:
        results = self._run(list(self.pool), folds)
        # A row that several folds test is kept once, or its copies would be on both sides of the combiner's folds.
        rows, order = np.unique(np.concatenate([test for _, test in folds]), return_index=True)
        predictions = {name: np.vstack([each for _, each in fits])[order] for name, fits in results.items()}
        members = {name: fits[0][0] for name, fits in results.items() if len(folds) == 1}
        return OutOfSample(rows, predictions_table(predictions, self.classes), members)

    def on_all_rows(self, names: Sequence[str]) -> dict[str, Any]:
        everything = np.arange(len(self.target))
        return {name: fits[0][0] for name, fits in self._run(names, [(everything, everything[:0])]).items()}

    def _run(self, names: Sequence[str], folds: Sequence[Fold]) -> dict[str, list[tuple[Any, Any]]]:
        work = _Work(self.pool, self.rows, self.target, self.classes, folds)
        jobs = list(product(names, range(len(folds))))
        results: dict[str, list[tuple[Any, Any]]] = {name: [] for name in names}
        with open_workers(work, self.n_jobs, self.scheduler) as workers:
            for done, ((name, _), result) in enumerate(zip(jobs, workers.map(_train, jobs), strict=True), 1):
                results[name].append(result)
                if self.progress:
                    self.progress(done, len(jobs))
        return results


def _train(work: _Work, job: tuple[str, int], cancel: CancelFlag) -> tuple[Any, Floats | None]:
    """The member, unless it is one of many folds' and would only fill memory, and its predictions for the test rows."""
    name, fold = job
    train, test = work.folds[fold]
    target = work.target[train]
    member = DummyClassifier() if work.classes and (target == target[0]).all() else clone(work.pool[name])
    # One thread for each member: the cores are taken, and no sum then depends on their number.
    with native_pools().limit(limits=1):
        try:
            member.fit(_safe_indexing(work.rows, train), target)
            predicted = member_predictions(member, _safe_indexing(work.rows, test), work.classes) if len(test) else None
        except Exception as error:
            error.add_note(f"This came from the pool's member {name!r}.")
            raise
    return member if len(work.folds) == 1 else None, predicted
