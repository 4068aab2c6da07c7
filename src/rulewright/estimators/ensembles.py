"""Estimators that train a pool of models on features, and then combine it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin, clone, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags

from rulewright.combining.combination import Combination
from rulewright.combining.fit import METHODS, fit_combiner
from rulewright.combining.pool.pools import Pool, paper_pool, quick_pool
from rulewright.combining.pool.training import OutOfSample, PoolTrainer, member_predictions, predictions_table
from rulewright.combining.table import PredictionTable, prediction_table
from rulewright.compiled import Floats, read_only
from rulewright.data.dataset import Dataset, make_dataset
from rulewright.data.folds import Fold, make_folds
from rulewright.errors import InputError
from rulewright.estimators.base import SchedulerMixin, TableEstimator, is_frame, seed_of
from rulewright.estimators.rules import FuzzyRuleClassifier, FuzzyRuleRegressor
from rulewright.model.inputs.encoding import interleave
from rulewright.model.inputs.frames import coded, frame_of
from rulewright.model.schema import Column, Task, find_column

# A pool this large is trained once, not once for each fold.
_LARGE_POOL = 50


def _named(pool: Any) -> Pool:
    """Estimators without a name are called after their class."""
    pairs = list(pool.items() if isinstance(pool, dict) else pool) if isinstance(pool, dict | list | tuple) else []
    if len(pairs) < 2:
        raise InputError(f'pool is "quick", "paper", or a list of at least two estimators, not {pool!r}.')
    seen: Counter[str] = Counter()
    named = {}
    for item in pairs:
        name, member = item if isinstance(item, tuple) else (type(item).__name__, item)
        seen[name] += 1
        named[name if seen[name] == 1 or isinstance(item, tuple) else f"{name}{seen[name]}"] = member
    if len(named) < len(pairs):
        raise InputError("Each member of the pool needs a name of its own.")
    return named


def _seeded(member: Any, seed: int) -> Any:
    unset = [key for key, value in member.get_params().items() if key.endswith("random_state") and value is None]
    return clone(member).set_params(**dict.fromkeys(unset, seed))


def _told_apart(X: Any) -> Floats:
    """A number for each distinct cell of a column, so that folds can keep copies of a row together."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "fiub":
        return read_only(X.astype(np.float64, copy=False))
    frame = frame_of(X)
    try:
        codes = [coded(frame.column(position)).indices for position in range(frame.n_columns)]
    except (TypeError, ValueError):  # Cells such as lists, which only a member's own pipeline can read.
        codes = [np.arange(len(X))]
    return read_only(interleave(codes, len(X)))


def _combiners_table(held_out: OutOfSample, truth: Dataset) -> PredictionTable:
    """It keeps all the classes of the truth, even one that no held-out row has."""
    schema = msgspec.structs.replace(truth.schema, columns=tuple(map(Column, held_out.predictions.columns)))
    dataset = replace(truth.take(held_out.rows), schema=schema, values=read_only(held_out.predictions.to_numpy()))
    return prediction_table(dataset, check_leaks=False)


def _lean_combiner(table: PredictionTable, method: str, seed: int) -> Combination:
    """A member costs memory and time, so one that only feeds the median is not kept if a third of them are such."""
    fitted = fit_combiner(table, method, seed)
    named = {name for rule in fitted.model.rules for name in rule.models}
    is_wasteful = 0 < len(named) <= 2 / 3 * len(fitted.model.members)
    return fit_combiner(table.only(named), method, seed) if is_wasteful else fitted


@dataclass(eq=False, repr=False)
class _FuzzyEnsemble(SchedulerMixin, TableEstimator):
    _task: ClassVar[Task]
    _rules: ClassVar[type]

    pool: Any = "quick"
    _: KW_ONLY
    method: str = "auto"
    cv: Any = "auto"
    n_jobs: int | None = None
    scheduler: Any = None
    progress: Callable[[int, int], None] | None = None
    random_state: Any = None

    def fit(self, X: Any, y: Any, time: Any = None, groups: Any = None) -> Self:
        """Train the pool, and combine its out-of-sample predictions.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            Whatever the members take.
        y : array-like of shape (rows,)
        time : array-like of shape (rows,), optional
            Members then predict later rows from earlier ones only.
        groups : array-like of shape (rows,), optional
            No group is then split. A splitter given as `cv` receives them.

        Returns
        -------
        self
        """
        X, y = self._training_input(X, y)
        if self.method not in METHODS:  # Said now, not after the pool has trained.
            raise InputError(f"method is one of {', '.join(METHODS)}, not {self.method!r}.")
        seed = seed_of(self.random_state)
        # X is the members' business: a pipeline may take what no rule learner would.
        truth = make_dataset(np.zeros((len(y), 1)), y, self._task, groups=groups, time=time)
        folds = self._folds(replace(truth, values=_told_apart(X)), seed)
        pool = self._pool(min(len(train) for train, _ in folds), seed)
        trainer = PoolTrainer(pool, X, truth.labels(), truth.schema.classes, self.n_jobs, self.scheduler, self.progress)
        held_out = trainer.out_of_sample(folds)
        model, verdict, _ = _lean_combiner(_combiners_table(held_out, truth), self.method, seed)
        used = [member.name for member in model.members]
        members = held_out.members or trainer.on_all_rows(used)
        self.estimators_ = {name: members[name] for name in used}
        self._schema = truth.schema
        self._columns = list(X.columns) if is_frame(X) else []
        self.model_, self.verdict_ = model, verdict
        return self

    def _folds(self, truth: Dataset, seed: int) -> list[Fold]:
        large = self.pool == "paper" if isinstance(self.pool, str) else len(_named(self.pool)) >= _LARGE_POOL
        if not isinstance(self.cv, str):
            return make_folds(truth, self.cv, seed)
        if self.cv not in ("auto", "holdout"):
            raise InputError(f'cv is "auto", "holdout", a number of folds or a splitter, not {self.cv!r}.')
        if self.cv == "auto" and not large:
            return make_folds(truth, 5, seed)
        # Either way, about a quarter of the rows.
        return make_folds(truth, 4 if truth.time is None else 2, seed)[-1:]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name.

        Parameters
        ----------
        deep : bool, default=True
            Also each member of a listed pool by its name, and its parameters as ``NAME__PARAMETER``.

        Returns
        -------
        dict
        """
        parameters = super().get_params(deep)
        for name, member in self._members().items() if deep else ():
            nested = member.get_params() if hasattr(member, "get_params") else {}
            parameters = {name: member} | {f"{name}__{key}": value for key, value in nested.items()} | parameters
        return parameters

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as `get_params` names them.

        Parameters
        ----------
        **params
            A member's name replaces that member.

        Returns
        -------
        self
        """
        self.pool = params.pop("pool", self.pool)
        members, own = self._members(), self.get_params(deep=False)
        if replaced := {name: params.pop(name) for name in members if name in params and name not in own}:
            self.pool = list((members | replaced).items())
        return super().set_params(**params)

    def _members(self) -> Pool:
        """Of a listed pool. Whatever else `pool` is, `fit` is the place to refuse it."""
        try:
            return _named(self.pool)
        except ValueError:
            return {}

    def _pool(self, n_rows: int, seed: int) -> Pool:
        classify = self._task == "classification"
        if self.pool == "quick":
            return quick_pool(classify, n_rows, seed) | {"rules": self._rules(random_state=seed)}
        if self.pool == "paper":
            return paper_pool(classify, n_rows, self.n_features_in_, seed)
        pool = _named(self.pool)
        for name, member in pool.items():
            if not hasattr(member, "__sklearn_tags__") or not (is_classifier if classify else is_regressor)(member):
                raise InputError(f"The pool's member {name!r} is no scikit-learn estimator for {self._task}.")
        return {name: _seeded(member, seed + index) for index, (name, member) in enumerate(pool.items())}

    def member_predictions(self, X: Any) -> pd.DataFrame:
        """The table that `model_` takes, for `model_.explain` or a saved combiner.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            A frame's columns are matched by name, and an array's by position.

        Returns
        -------
        DataFrame
            A column for each member in use, or for each of its classes.
        """
        rows, classes = self._prediction_input(X), self._schema.classes
        if is_frame(rows) and list(rows.columns) != self._columns:
            rows = rows[[find_column(name, rows.columns) if isinstance(name, str) else name for name in self._columns]]
        predictions = {name: member_predictions(member, rows, classes) for name, member in self.estimators_.items()}
        return predictions_table(predictions, classes)

    def predict(self, X: Any) -> NDArray[Any]:
        """The members' combined number or class.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            A frame's columns are matched by name, and an array's by position.

        Returns
        -------
        array of shape (rows,)
        """
        predictions = self.member_predictions(X)
        return self.model_.predict(predictions)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if not isinstance(self.pool, str):
            members = [get_tags(member).input_tags for member in _named(self.pool).values()]
            for tag in ("allow_nan", "string", "categorical"):
                setattr(tags.input_tags, tag, all(getattr(member, tag) for member in members))
        return tags


class FuzzyEnsembleRegressor(RegressorMixin, _FuzzyEnsemble):
    """Trains a pool of regressors, and learns from their out-of-sample predictions when to trust which.

    Parameters
    ----------
    pool : {"quick", "paper"} or list, default="quick"
        "quick" for six varied models, "paper" for PROFESS's 100 perceptrons and 100 support vector machines, or a
        list of estimators or of (name, estimator) pairs. The named pools take categories, dates and gaps.
    method : str, default="auto"
        The combiner: "auto", "profess" or "gradient".
    cv : int, splitter or {"auto", "holdout"}, default="auto"
        A number of folds or a scikit-learn splitter, after which the members in use are trained again on all rows; or
        "holdout", which trains each member once on three quarters of the rows. "auto" is 5 folds, or a hold-out from
        50 members.
    n_jobs : int, optional
        Threads that train members. None is all cores.
    scheduler : Dask client or str, optional
        A Dask client or a scheduler's address, to train them on a cluster.
    progress : callable, optional
        Called with the number of fits done and the number in all.
    random_state : int, optional
        None is seed 0. It also seeds members that have no seed.

    Attributes
    ----------
    model_ : CombinerModel
        The combiner alone.
    estimators_ : dict
        The fitted members that it uses, by name.
    verdict_ : str
        Whether the combiner is rules, fixed weights or a plain average, and why.
    """

    _task, _rules = "regression", FuzzyRuleRegressor


class FuzzyEnsembleClassifier(ClassifierMixin, _FuzzyEnsemble):
    """Trains a pool of classifiers, and combines their probabilities.

    A member without `predict_proba` gives its answer probability 1.

    Parameters
    ----------
    pool, method, cv, n_jobs, scheduler, progress, random_state
        As for `FuzzyEnsembleRegressor`, whose attributes it has too.
    """

    _task, _rules = "classification", FuzzyRuleClassifier

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in sorted order."""
        return np.array(self._schema.classes)

    def predict_proba(self, X: Any) -> Floats:
        """The members' combined class probabilities.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            A frame's columns are matched by name, and an array's by position.

        Returns
        -------
        array of shape (rows, classes)
            In the order of `classes_`.
        """
        predictions = self.member_predictions(X)
        return self.model_.predict_proba(predictions)
