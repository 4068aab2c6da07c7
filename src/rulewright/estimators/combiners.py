"""scikit-learn estimators that combine models from their predictions alone."""

import re
import warnings
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from rulewright.combining.combination import count_nodes
from rulewright.combining.fit import fit_combiner
from rulewright.combining.long_tables import long_problem
from rulewright.combining.table import prediction_table
from rulewright.compiled import Floats
from rulewright.data.dataset import make_dataset
from rulewright.errors import InputError
from rulewright.estimators.base import TableEstimator, is_frame, seed_of
from rulewright.estimators.scorers import metric_of
from rulewright.model.inputs.long_form import as_pandas, is_long
from rulewright.model.schema import Task, find_column

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def _set_aside(predictions: Any, given: Any, role: str, needed: list[str]) -> tuple[Any, Any]:
    """The frame without the column that has this role, unless it is `needed`; and that column.

    It is given by name, or as a series of that name.
    """
    if not is_frame(predictions):
        if isinstance(given, str):
            raise InputError(f"An array has no column {given!r}. Give the {role} of each row instead.")
        return predictions, given
    name = getattr(given, "name", None)
    if isinstance(given, str):
        name = find_column(given, [column for column in predictions.columns if isinstance(column, str)])
        given = predictions[name]
    if name is not None and name in list(predictions.columns) and name not in needed:
        if isinstance(predictions, pd.DataFrame):
            return predictions.drop(columns=name), given
        return nw.from_native(predictions).drop(name).to_native(), given
    return predictions, given


def _with_dates(predictions: Any) -> Any:
    """pandas leaves ISO dates as text. Taken for categories, they would give neither a time nor a season."""
    for name, cells in predictions.items() if isinstance(predictions, pd.DataFrame) else ():
        if cells.dtype.kind == "O" and len(cells) and _ISO_DATE.match(str(cells.iloc[0])):
            dates = pd.to_datetime(cells.astype(object), format="ISO8601", errors="coerce", utc=True)
            if dates.count() == cells.count():
                predictions = predictions.copy(deep=False)
                predictions[name] = dates.dt.tz_localize(None)
    return predictions


def _from_long_form(X: Any, y: Any, roles: dict[str, Any]) -> tuple[Any, Any, tuple[str, ...]]:
    """The forecasts with a column for each model, their truths, and the columns that name a task."""
    for role, given in roles.items():
        if given is not None and not isinstance(given, str):
            raise InputError(f"With forecasts in long form, give {role} as the name of one of their columns.")
    forecasts, truth, target = as_pandas(X), as_pandas(y) if is_frame(y) else None, y if isinstance(y, str) else None
    if truth is None and target is None and y is not None:
        if len(y) != len(forecasts):
            raise InputError(f"X has {len(forecasts)} rows, but y has {len(y)}.")
        target = str(getattr(y, "name", None) or "observation")
        forecasts = forecasts.assign(**{target: np.asarray(y)})
    return long_problem(forecasts, truth, target, (roles["sample_weight"], roles["known_at"]))[:3]


class _Combiner(TableEstimator):
    _task: ClassVar[Task]
    # For an estimator that was stored before it had these parameters.
    metric: Any = None
    context: Any = None
    gap: int = 0
    quantile: float | None = None

    def __init__(
        self,
        method: str = "auto",
        *,
        metric: Any = None,
        context: Any = None,
        gap: int = 0,
        quantile: float | None = None,
        check_leaks: bool = True,
        random_state: Any = None,
    ) -> None:
        self.method = method
        self.metric = metric
        self.context = context
        self.gap = gap
        self.quantile = quantile
        self.check_leaks = check_leaks
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = False
        return tags

    def fit(
        self, X: Any, y: Any, time: Any = None, groups: Any = None, sample_weight: Any = None, known_at: Any = None
    ) -> Self:
        """Learn from predictions `X` that the models made for rows they were not trained on.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            The predictions, with NaN or an infinity where a model has none, and any columns of context. Or a frame
            of forecasts in long form, with the columns `model_id` and `value`.
        y : array-like of shape (rows,)
            The truth. For forecasts in long form, it may also be a column's name, or a frame to join on the columns
            that the two share.
        time, groups : str or array-like of shape (rows,), optional
            A column of `X` by name, or a value for each row. Validation then trains on the past only and never
            splits a date, or never splits a group. The column is not taken for a model.
        sample_weight : str or array-like of shape (rows,), optional
            How much each row counts, in the fit and in validation.
        known_at : str or array-like of shape (rows,), optional
            When each row's truth arrived, in the units of `time`. Validation keeps it out until then.

        Returns
        -------
        self
        """
        roles = {"time": time, "groups": groups, "sample_weight": sample_weight, "known_at": known_at}
        listed: Any = [self.context] if isinstance(self.context, str | int) else self.context
        context = [name if isinstance(name, str) else f"x{name}" for name in (() if listed is None else listed)]
        tasks: tuple[str, ...] = ()
        if self._task == "regression" and is_long(X):
            X, y, tasks = _from_long_form(X, y, roles)
        X = _with_dates(X)
        for role, given in roles.items():
            X, roles[role] = _set_aside(X, given, role, [*context, *tasks])
        dataset = make_dataset(*self._training_input(X, y), self._task, **roles, infinity_is_missing=True)
        table = prediction_table(
            dataset,
            metric=None if self.metric is None else metric_of(self.metric, dataset.schema),
            quantile=self.quantile,
            context=context,
            gap=self.gap or None,
            tasks=tasks,
            check_leaks=self.check_leaks,
        )
        for warning in table.warnings:
            warnings.warn(warning, stacklevel=2)
        self.model_, verdict, _ = fit_combiner(table, self.method, seed_of(self.random_state))
        self.verdict_ = " ".join([verdict, *table.notes])
        self.n_nodes_ = count_nodes(self.model_)
        return self

    def predict(self, X: Any) -> Any:
        """The combined number or class. A row with no prediction gets NaN, or None for a class.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            The models' predictions. A frame needs only `model_.used_columns`.

        Returns
        -------
        array of shape (rows,), or DataFrame
            Forecasts in long form are answered in that form, with a line for each task.
        """
        rows = self._prediction_input(X)
        return self.model_.forecast(rows) if is_long(rows) else self.model_.predict(rows)


class FuzzyCombinerRegressor(RegressorMixin, _Combiner):
    """Combine several models' numeric predictions, one column each, by rules that say when to trust whom.

    Parameters
    ----------
    method : {"auto", "profess", "gradient"}, default="auto"
        "auto" starts from the models' median, and adds weights and rules as far as validation supports them. The
        others evolve averages of models, with and without gates, as Tsakonas and Gabrys do.
    metric : str, function or scorer, optional
        What "auto" fits and chooses by: "rmse" (the default), "mae", "rmsle" or "pinball"; for classes "log_loss"
        (the default), "brier" or "auc". Any other metric only judges whether rules with conditions are kept.
    context : str or list of str, optional
        Columns that rules may test and that are never blended, such as a horizon, a place or a date.
    gap : int, default=0
        How many later dates are issued before a truth is known. At 0, a column of target dates or of horizons sets
        it, or else errors that overlap in time do.
    quantile : float, optional
        The quantile that the predictions are of. The metric is then "pinball".
    check_leaks : bool, default=True
        Refuse a model that equals the truth on every row. Turn it off for predictions known to be out of sample.
    random_state : int, RandomState or None, default=None
        None is the seed 0.

    Attributes
    ----------
    model_ : CombinerModel
        Prints as its rules, and has `roles`, `explain`, `to_frame` and `save`.
    verdict_ : str
        Whether the result is rules, fixed weights or a plain average, and why; and how the table was understood.
    n_nodes_ : int
        The model's size as a tree.
    """

    _task = "regression"


class FuzzyCombinerClassifier(ClassifierMixin, _Combiner):
    """Combine several models' class probabilities by rules that say when to trust whom.

    A frame has the columns MODEL_CLASS. An array has the models' `predict_proba` results side by side. With two
    classes, a model may give one column: the probability of the later class in sorted order.

    Parameters
    ----------
    method, metric, context, gap, check_leaks, random_state
        As for `FuzzyCombinerRegressor`, whose attributes it has too.
    quantile : None
        Classes have no quantiles, so any other value is refused.
    """

    _task = "classification"

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, in sorted order."""
        return np.array(self.model_.schema.classes)

    def predict_proba(self, X: Any) -> Floats:
        """The combined class probabilities.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            The models' probabilities.

        Returns
        -------
        array of shape (rows, classes)
            In the order of `classes_`.
        """
        rows = self._prediction_input(X)
        return self.model_.predict_proba(rows)
