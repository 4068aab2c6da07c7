"""Rule models as scikit-learn estimators."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_consistent_length

from rulewright.compiled import CancelFlag, Floats
from rulewright.data.dataset import Dataset, make_dataset
from rulewright.data.targets import has_order, is_survival
from rulewright.design.learner_files import LearnerLike, resolve_learner
from rulewright.errors import InputError
from rulewright.estimators.base import TableEstimator, seed_of
from rulewright.evaluation.metrics import METRICS
from rulewright.evaluation.resampling import resampled_frame, with_resamples
from rulewright.evaluation.scoring import outcomes_of
from rulewright.learning.guidance import make_guidance
from rulewright.learning.plan import Plan
from rulewright.model.inputs.encoding import encode_target
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import LossName, Task
from rulewright.parallel.workers import open_workers

# A fit on more cells runs in a thread, so that Ctrl-C can end it. A smaller one would notice the thread's cost.
_CELLS_TO_WAIT_FOR = 50_000


def _learn(plan: Plan, dataset: Dataset, cancel: CancelFlag) -> RuleModel:
    return plan.learn(dataset, cancel)


@dataclass(eq=False, repr=False)
class _FuzzyRules(TableEstimator):
    learner: LearnerLike = "default"
    _: KW_ONLY
    max_conditions: int | None = None
    monotonic_cst: Any = None
    forbidden: Any = None
    initial_rules: Any = None
    fuzzy_sets: Any = None
    derive: Any = None
    max_rule_length: int | None = None
    missing_rules: bool = True
    resamples: int | None = None
    random_state: Any = None

    def _fit(self, dataset: Dataset, threshold: float | None = None, **wishes: Any) -> None:
        """`wishes` are keywords of `make_guidance`."""
        learner = resolve_learner(self.learner)
        wishes |= {"derive": self.derive, "max_rule_length": self.max_rule_length, "missing_rules": self.missing_rules}
        guidance = make_guidance(
            dataset.schema, self.max_conditions, self.monotonic_cst, self.initial_rules, self.fuzzy_sets, **wishes
        )
        forbidden: Any = [self.forbidden] if np.isscalar(self.forbidden) else self.forbidden
        forbidden = () if forbidden is None else forbidden
        plan = Plan(learner.recipe, seed_of(self.random_state), guidance, forbidden, threshold=threshold)
        if dataset.values.size <= _CELLS_TO_WAIT_FOR:
            self.model_ = plan.learn(dataset)
        else:
            with open_workers(plan, n_jobs=1) as workers:
                (self.model_,) = workers.map(_learn, [dataset])
        self.learner_ = learner
        if self.resamples is not None:
            self.model_ = with_resamples(plan, self.model_, dataset, self.resamples, n_jobs=None)
            self.resampled_ = resampled_frame(self.model_)
        elif hasattr(self, "resampled_"):
            del self.resampled_

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's class, or its number.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            A frame's columns are matched by name, and an array's by position.

        Returns
        -------
        array of shape (rows,)
        """
        rows = self._prediction_input(X)
        return self.model_.predict(rows)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share in moving the totals, on the training rows."""
        return np.asarray(self.model_.importances(), np.float64)


@dataclass(eq=False, repr=False)
class FuzzyRuleClassifier(ClassifierMixin, _FuzzyRules):
    """A few readable fuzzy rules that predict a class, from numbers, categories, dates and gaps.

    Parameters
    ----------
    learner : str, path or Learner, default="default"
        A name such as "default" or "furia", a learner's file, a sentence, or a `LearnerSearch.best_learner_`.
    max_conditions : int, optional
        A hard limit on the conditions in all rules together.
    class_weight : "balanced" or dict, optional
        "balanced", or a weight by class.
    positive_class : label, optional
        Of two classes, the event whose risk the rules state. By default the rarer.
    threshold : float, optional
        The probability from which `predict` gives the positive class. By default it gives the likelier class.
    monotonic_cst : dict or list, optional
        1 where a column may only raise the grade, or the probability of `positive_class` if that is given, or else
        of the later of two classes; -1 where it may only lower it.
        A dict by column, or a list with 0 for the free columns.
    forbidden : list, optional
        Columns that no rule may test, by name or by position.
    initial_rules : RuleModel, path or str, optional
        Rules to keep and build on: a model, a file, or text such as "IF age is high (30 -> 50) THEN yes".
    fuzzy_sets : dict or path, optional
        Named sets to use in place of automatic ones, as {column: {name: corners}} or a JSON file of that. Three
        corners make a triangle, four a trapezoid, and [None, None, 18, 25] or [50, 70, None, None] a shoulder.
    derive : str, list or dict, optional
        Columns to work out from the table's own, which rules may then test: "share = debt / income", a list of such
        definitions, or a dict of expressions by name.
    max_rule_length : int, optional
        The most columns that one rule may test. With 1, each column's effect can be read by itself.
    missing_rules : bool, default=True
        Whether rules may draw on which values are missing. If not, a missing value counts as a typical one.
    resamples : int, optional
        Also learn from so many bootstrap resamples, such as 200, on all cores, to say how sure each rule is.
    random_state : int, optional
        None is seed 0.

    Attributes
    ----------
    model_ : RuleModel
        The rules: print, save, explain or export them.
    learner_ : Learner
        The learner that made them.
    resampled_ : pandas.DataFrame
        With `resamples`: each rule's `weight`, its 95% interval from `lower` to `upper`, and how often it is `found`.
    """

    _: KW_ONLY
    class_weight: Any = None
    positive_class: Any = None
    threshold: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the rules.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            Numbers, text, dates and missing values, as they come.
        y : array-like of shape (rows,)
            The classes. If they have an ordered pandas or polars type they are grades, and each rule has one weight.
        sample_weight : array-like of shape (rows,), optional
            A row of weight 0 counts as absent.

        Returns
        -------
        self
        """
        X, y = self._training_input(X, y)
        task: Task = "ordinal" if has_order(y) else "classification"
        weights = {"sample_weight": sample_weight, "class_weight": self.class_weight}
        dataset = make_dataset(X, y, task, positive=self.positive_class, **weights)
        self._fit(dataset, self.threshold, toward=self.positive_class)
        self.classes_ = np.array(self.model_.schema.classes)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Each row's class probabilities.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            A frame's columns are matched by name, and an array's by position.

        Returns
        -------
        array of shape (rows, classes)
            In the order of `classes_`.
        """
        rows = self._prediction_input(X)
        return self.model_.predict_proba(rows)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
        y : array-like of shape (rows,)
        sample_weight : array-like of shape (rows,), optional

        Returns
        -------
        float
        """
        predicted, schema = self.predict(X), self.model_.schema
        check_consistent_length(predicted, y, sample_weight)
        return float(np.average(encode_target(predicted, schema) == encode_target(y, schema), weights=sample_weight))


@dataclass(eq=False, repr=False)
class FuzzyRuleRegressor(RegressorMixin, _FuzzyRules):
    """A few readable fuzzy rules that add up, or multiply, to a number.

    Parameters
    ----------
    learner, max_conditions, forbidden, initial_rules, fuzzy_sets, derive, max_rule_length, missing_rules, random_state
        As for `FuzzyRuleClassifier`. The learner's rules must add up.
    resamples : int, optional
        As for `FuzzyRuleClassifier`.
    loss : str, default="auto"
        "auto" is squared error with rules that add or multiply, as held-out rows decide; with an exposure it is
        "poisson". With "squared_error" they add, and with "poisson", "gamma" and "tweedie" (power 1.5) they multiply.
        "absolute_error" predicts the median, and "quantile" any other.
    quantile : float, optional
        The share of true values that the prediction should lie above.
    monotonic_cst : dict or list, optional
        1 where a column may only raise the number, -1 where it may only lower it.

    Attributes
    ----------
    model_ : RuleModel
        The rules: print, save, explain or export them.
    learner_ : Learner
        The learner that made them.
    resampled_ : pandas.DataFrame
        With `resamples`: each rule's `weight`, its 95% interval from `lower` to `upper`, and how often it is `found`.
    """

    _: KW_ONLY
    loss: LossName = "auto"
    quantile: float | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in ("poisson", "gamma", "tweedie")
        tags.regressor_tags.poor_score = self.quantile not in (None, 0.5)  # The score is R², which is for a middle.
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Learn the rules.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            Numbers, text, dates and missing values, as they come.
        y : array-like of shape (rows,)
            The numbers.
        sample_weight : array-like of shape (rows,), optional
            A row of weight 0 counts as absent.
        exposure : array-like of shape (rows,), optional
            How long each row was at risk. `y` is then a total over that time, and `predict` gives the rate.

        Returns
        -------
        self
        """
        X, y = self._training_input(X, y)
        dataset = make_dataset(X, y, "regression", sample_weight=sample_weight, exposure=exposure)
        self._fit(dataset, loss=self.loss, quantile=self.quantile)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """R² of the predictions, which for a rate are first multiplied by the exposure.

        Parameters
        ----------
        X, y, sample_weight, exposure
            As for `fit`. A model that was fitted with an exposure needs one here.

        Returns
        -------
        float
        """
        predicted = self.predict(X)
        if exposure is None and self.model_.schema.exposure:
            raise InputError(
                "This model predicts a rate, so `score` needs `exposure` to set it beside counts. To cross-validate, "
                "use rulewright.compare, or route `exposure` to both fit and score."
            )
        if exposure is not None:
            check_consistent_length(predicted, exposure)
            predicted = predicted * np.asarray(exposure, np.float64)
        return float(r2_score(y, predicted, sample_weight=sample_weight))


class FuzzyRuleSurvival(_FuzzyRules):
    """A few readable fuzzy rules that multiply the hazard of an event, which some rows have not had yet.

    `predict` gives the hazard ratio: the higher, the sooner.

    Parameters
    ----------
    learner, max_conditions, forbidden, initial_rules, fuzzy_sets, derive, max_rule_length, missing_rules, random_state
        As for `FuzzyRuleClassifier`. The learner's rules must add up.
    resamples : int, optional
        As for `FuzzyRuleClassifier`.
    monotonic_cst : dict or list, optional
        1 where a column may only raise the hazard, -1 where it may only lower it.

    Attributes
    ----------
    model_ : RuleModel
        The rules: print, save, explain or export them.
    learner_ : Learner
        The learner that made them.
    resampled_ : pandas.DataFrame
        With `resamples`: each rule's `weight`, its 95% interval from `lower` to `upper`, and how often it is `found`.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _as_target(self, y: Any) -> Any:
        if not is_survival(y):
            raise InputError(
                "y must be a structured array of (event, time), such as "
                'np.rec.fromarrays([died, days], names="died,days") or scikit-survival\'s Surv.from_arrays gives.'
            )
        return y

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the rules.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
            Numbers, text, dates and missing values, as they come.
        y : structured array of shape (rows,)
            Two fields: whether the event came, and the time of that or else of the row's last observation.
        sample_weight : array-like of shape (rows,), optional
            A row of weight 0 counts as absent.

        Returns
        -------
        self
        """
        self._fit(make_dataset(*self._training_input(X, y), "survival", sample_weight=sample_weight))
        return self

    def predict_survival(self, X: Any, times: Any) -> Floats:
        """Each row's probability that the event has not come by each time.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
        times : float or array-like of shape (times,)
            Up to the longest that a training row was followed.

        Returns
        -------
        array of shape (rows, times)
        """
        rows = self._prediction_input(X)
        return self.model_.predict_survival(rows, times)

    def score(self, X: Any, y: Any) -> float:
        """Harrell's concordance: 0.5 for a guess, and 1 if every earlier event had the higher hazard.

        Parameters
        ----------
        X : frame or array of shape (rows, columns)
        y : structured array of shape (rows,)

        Returns
        -------
        float
        """
        rows = self._prediction_input(X)
        return METRICS["concordance"].score(outcomes_of(self.model_, rows, self._as_target(y)))
