"""scikit-learn estimators that combine models from their predictions alone."""

from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from rulewright.combining.combination import count_nodes
from rulewright.combining.fit import fit_combiner
from rulewright.combining.table import prediction_table
from rulewright.compiled import Floats
from rulewright.data.dataset import make_dataset
from rulewright.errors import InputError
from rulewright.estimators.base import TableEstimator, is_frame, seed_of
from rulewright.model.schema import Task, find_column


def _set_aside(predictions: Any, given: Any, role: str) -> tuple[Any, Any]:
    """The frame without its time or group column, and that column. It is given by name, or as a series of that name."""
    if not is_frame(predictions):
        if isinstance(given, str):
            raise InputError(f"An array has no column {given!r}. Give the {role} of each row instead.")
        return predictions, given
    name = getattr(given, "name", None)
    if isinstance(given, str):
        name = find_column(given, [column for column in predictions.columns if isinstance(column, str)])
        given = predictions[name]
    if name is not None and name in list(predictions.columns):
        if isinstance(predictions, pd.DataFrame):
            return predictions.drop(columns=name), given
        return nw.from_native(predictions).drop(name).to_native(), given
    return predictions, given


class _Combiner(TableEstimator):
    _task: ClassVar[Task]

    def __init__(self, method: str = "auto", *, check_leaks: bool = True, random_state: Any = None) -> None:
        self.method = method
        self.check_leaks = check_leaks
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = False
        return tags

    def fit(self, X: Any, y: Any, time: Any = None, groups: Any = None) -> Self:
        """Learn from predictions `X` that the models made for rows they were not trained on.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            The predictions, with NaN or an infinity where a model has none.
        y : array-like of shape (rows,)
            The truth.
        time, groups : str or array-like of shape (rows,), optional
            A column of `X` by name, or a value for each row. Validation then trains on the past only and never
            splits a date, or never splits a group. The column is not taken for a model.

        Returns
        -------
        self
        """
        X, time = _set_aside(X, time, "time")
        X, groups = _set_aside(X, groups, "group")
        dataset = make_dataset(
            *self._training_input(X, y), self._task, time=time, groups=groups, infinity_is_missing=True
        )
        table = prediction_table(dataset, check_leaks=self.check_leaks)
        self.model_, self.verdict_ = fit_combiner(table, self.method, seed_of(self.random_state))
        self.n_nodes_ = count_nodes(self.model_)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """The combined number or class. A row with no prediction gets NaN, or None for a class.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            The models' predictions. A frame needs only `model_.used_columns`.

        Returns
        -------
        array of shape (rows,)
        """
        rows = self._prediction_input(X)
        return self.model_.predict(rows)


class FuzzyCombinerRegressor(RegressorMixin, _Combiner):
    """Combine several models' numeric predictions, one column each, by rules that say when to trust whom.

    Parameters
    ----------
    method : {"auto", "profess", "gradient"}, default="auto"
        "auto" fits a linear blend, and gated rules where validation shows that they help. The others evolve
        averages of models, with and without gates, as Tsakonas and Gabrys do.
    check_leaks : bool, default=True
        Refuse a model that equals the truth on every row. Turn it off for predictions known to be out of sample.
    random_state : int, RandomState or None, default=None
        None is the seed 0.

    Attributes
    ----------
    model_ : CombinerModel
        Prints as its rules, and has `roles`, `explain`, `to_frame` and `save`.
    verdict_ : str
        Whether the result is gated rules, the plain blend or the mean, and why.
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
    method, check_leaks, random_state
        As for `FuzzyCombinerRegressor`, whose attributes it has too.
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
