"""Comparing our learners and any scikit-learn estimators, under the same folds."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from time import thread_time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import _safe_indexing

from rulewright.combining.pool.training import member_predictions
from rulewright.compiled import CancelFlag
from rulewright.data.folds import Fold, FoldedTable, common_task, fold_table
from rulewright.design.learner_files import named_recipes, resolve_learner
from rulewright.errors import InputError
from rulewright.estimators.base import Tables, datasets_of, named_tables, seed_of
from rulewright.estimators.rules import FuzzyRuleClassifier
from rulewright.estimators.scorers import metric_of
from rulewright.evaluation.comparison import Comparison, compare_contenders
from rulewright.evaluation.cross_validation import Contender, PlanContender, Trial, answered, truths
from rulewright.learning.guidance import make_guidance
from rulewright.learning.plan import Plan
from rulewright.model.inputs.encoding import encode_target
from rulewright.model.schema import LossName, Task


def compare(
    tables: Tables,
    learners: Iterable[Any] | Mapping[str, Any] | None = None,
    *,
    cv: Any = 5,
    metric: Any = None,
    task: Task | None = None,
    loss: LossName = "auto",
    quantile: float | None = None,
    max_conditions: int | None = None,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    n_jobs: int | None = None,
    scheduler: Any = None,
    random_state: Any = None,
) -> Comparison:
    """Cross-validate learners and estimators on tables, under the same folds, and test them against the first.

    Parameters
    ----------
    tables : list of (X, y), or dict of them by name
        All for one task.
    learners : list, or dict by name, optional
        Our learners, as names, files, sentences or `Learner` objects, and scikit-learn estimators. By default, every
        named learner that suits the task.
    cv : int, splitter or list of (train, test), default=5
        The folds of each table.
    metric : str, function or scorer, optional
        What ranks and tests go by. By default log loss for two classes and for grades, accuracy for more classes,
        concordance for survival, and for a number RMSE or the loss's own metric.
    task : {"classification", "regression", "ordinal", "survival"}, optional
        By default it is judged from the targets.
    loss : str, default="auto"
        For our learners, as for `FuzzyRuleRegressor`.
    quantile : float, optional
        Likewise.
    max_conditions : int, optional
        A limit on the models of our learners.
    groups, time : list of array-like or None, optional
        One for each table. No group is then split, and folds train on the past only.
    sample_weight, exposure : list of array-like or None, optional
        One for each table. With an exposure, an estimator is fitted to the rate, with the exposure as a weight.
    n_jobs : int, optional
        Threads; by default one for each core.
    scheduler : Dask client or str, optional
        A cluster to work on in place of threads.
    random_state : int, optional
        Seeds the folds and our learners. None is seed 0.

    Returns
    -------
    Comparison
        The frames `by_table` and `by_learner`.
    """
    named, seed = named_tables(tables, "table"), seed_of(random_state)
    if not named:
        raise InputError("Give at least one table, as in compare([(X, y)]).")
    listed = datasets_of(list(named.items()), task, groups, time, sample_weight=sample_weight, exposure=exposure)
    datasets = dict(zip(named, listed, strict=True))
    task, schema = common_task(datasets), next(iter(datasets.values())).schema
    guidance = make_guidance(schema, max_conditions, loss=loss, quantile=quantile)
    rows = {name: X for name, (X, _) in named.items()}
    contenders: dict[str, Contender] = {}
    for name, learner in (named_recipes(task) if learners is None else _by_name(learners)).items():
        if not hasattr(learner, "get_params"):
            contenders[name] = PlanContender(Plan(resolve_learner(learner).recipe, seed, guidance))
        elif is_classifier(learner) if schema.classes else task == "survival" or is_regressor(learner):
            contenders[name] = _EstimatorContender(learner, rows)
        else:
            raise InputError(f"{name} is no scikit-learn estimator for {task}.")
    cv = list(cv) if hasattr(cv, "__next__") else cv
    return compare_contenders(
        [fold_table(name, dataset.with_positive(), cv, seed) for name, dataset in datasets.items()],
        contenders,
        None if metric is None else partial(metric_of, metric, loss=guidance.loss),
        loss=guidance.loss,
        n_jobs=n_jobs,
        scheduler=scheduler,
    )


def _by_name(learners: Any) -> Mapping[str, Any]:
    if isinstance(learners, str) or not isinstance(learners, Iterable) or not (listed := list(learners)):
        raise InputError(f'learners is a list or a dict, such as ["default", Ridge()], not {learners!r}.')
    if isinstance(learners, Mapping):
        return learners
    seen: Counter[str] = Counter()
    named = {}
    for learner in listed:
        name = type(learner).__name__ if hasattr(learner, "get_params") else resolve_learner(learner).name or "sentence"
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} {seen[name]}"] = learner
    return named


@dataclass(frozen=True, eq=False)
class _EstimatorContender:
    """It gets each table's columns as they were given, since it may read them in its own way."""

    estimator: Any
    rows: Mapping[str, Any]

    def __call__(self, table: FoldedTable, fold: Fold, cancel: CancelFlag) -> Trial:
        schema, truth = table.dataset.schema, table.dataset.without_columns()
        training, test = map(truth.take, fold)
        given = fold if truth.kept is None else (training.kept, test.kept)
        X, X_test = (_safe_indexing(self.rows[table.name], rows) for rows in given)
        rates, weights = truths(training)
        y: Any = training.labels() if training.exposure is None else rates
        if schema.grades and isinstance(self.estimator, FuzzyRuleClassifier):
            y = pd.Categorical(y, schema.grades, ordered=True)
        start = thread_time()
        fitted = clone(self.estimator).fit(X, y, **({"sample_weight": weights} if np.ptp(weights) else {}))
        seconds = thread_time() - start
        outcomes = answered(test, member_predictions(fitted, X_test, schema.classes))
        if schema.classes:  # Its choice need not be the likeliest class.
            outcomes = outcomes._replace(predicted=encode_target(fitted.predict(X_test), schema).astype(np.intp))
        model = getattr(fitted, "model_", None)
        return Trial(outcomes, seconds, getattr(model, "n_rules", np.nan), getattr(model, "n_conditions", np.nan))
