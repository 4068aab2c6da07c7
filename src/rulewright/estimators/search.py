"""Evolving a learner from Python."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from rulewright.data.dataset import make_dataset
from rulewright.data.targets import task_of
from rulewright.design.learner_files import Learner
from rulewright.design.run_record import Measurement, Run
from rulewright.design.search import Budget, Progress, Search
from rulewright.design.search_settings import SearchSettings
from rulewright.design.search_tables import SearchTable
from rulewright.design.sentences import recipe_of
from rulewright.errors import InputError
from rulewright.estimators.base import seed_of
from rulewright.files import PathLike
from rulewright.model.schema import Task

Tables = Iterable[tuple[Any, Any]] | Mapping[str, tuple[Any, Any]]


class LearnerSearch(BaseEstimator):
    """Evolve a rule learner that suits a family of tables.

    A setting left at None takes the grammar's default. docs/evolve.md lists the defaults and the `options`.

    Parameters
    ----------
    grammar : "full", "fuagge", "agge" or the path of a BNF file.
    population, generations, folds : The size of the search, and of each candidate's cross-validation.
    metric : "accuracy", "balanced_accuracy", "log_loss" or "blend"; for regression, "r2".
    task : "classification" or "regression". By default it is judged from the targets.
    max_conditions : A limit on every model that a candidate makes.
    run_dir : A folder for checkpoints. Fitting again resumes it, and more generations extend it.
    time_limit : Seconds after which `fit` returns the best so far, as it does on Ctrl-C and SIGTERM.
    n_jobs : Threads; by default one for each core. The result does not depend on it.
    scheduler : A Dask client, or a scheduler's address, to work on in place of threads.
    options : Further settings, such as {"repeats": 3, "start": "none"}.

    Attributes
    ----------
    best_learner_ : The winner, to pass as `learner` to `FuzzyRuleClassifier` or `FuzzyRuleRegressor`.
    front_ : A frame of the learners that no smaller one beats, smallest first.
    history_ : A frame with a row for each generation.
    scores_ : A frame of the winner's scores by table, on fresh folds of the searched tables and on the test tables.
    stopped_ : "time limit", "SIGINT" or "SIGTERM" if the search ended early, otherwise None.
    run_ : All of these as plain data, as in the folder's run.json.
    """

    def __init__(
        self,
        grammar: PathLike = "full",
        *,
        population: int | None = None,
        generations: int | None = None,
        folds: int | None = None,
        metric: str | None = None,
        task: Task | None = None,
        max_conditions: int | None = None,
        run_dir: PathLike | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        scheduler: Any = None,
        random_state: Any = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.grammar, self.population, self.generations, self.folds = grammar, population, generations, folds
        self.metric, self.task, self.max_conditions, self.run_dir = metric, task, max_conditions, run_dir
        self.time_limit, self.n_jobs, self.scheduler = time_limit, n_jobs, scheduler
        self.random_state, self.options = random_state, options

    def fit(
        self,
        tables: Tables,
        test: Tables = (),
        *,
        groups: Any = None,
        time: Any = None,
        progress: Progress | None = None,
    ) -> "LearnerSearch":
        """`tables` and `test` are lists of (X, y), or dicts of them by name.

        `groups` and `time` hold an array or None for each table, searched ones first.
        `progress(run, generations)` is called at the start and after each generation.
        """
        searched, tested = _named(tables, "table"), _named(test, "test")
        count = len(searched) + len(tested)
        parts = zip(
            [*searched, *tested], _per_table(groups, count, "groups"), _per_table(time, count, "time"), strict=True
        )
        prepared = [_search_table(name, X, y, self.task, group, date) for (name, X, y), group, date in parts]
        search = Search(
            prepared[: len(searched)], prepared[len(searched) :], self.grammar, self.run_dir, **self._choices()
        )
        self.run_ = run = search.execute(
            Budget(self.generations, self.time_limit), self.n_jobs, self.scheduler, progress
        )
        self.stopped_ = search.stopped
        self.best_learner_ = Learner(recipe_of(run.winner.sentence))
        self.front_, self.scores_ = _front_frame(run), _score_frame(run)
        self.history_ = pd.DataFrame(msgspec.to_builtins(run.history))
        if search.stopped in ("SIGINT", "SIGTERM"):
            warnings.warn(f"{search.stopped} ended the search. best_learner_ is the best so far.", stacklevel=2)
        return self

    def _choices(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("population", "folds", "metric", "max_conditions")}
        own["seed"] = seed_of(self.random_state)
        known = [name for name in SearchSettings.__struct_fields__ if name not in (*own, "grammar")]
        for name in self.options or {}:
            if name not in known:
                raise InputError(f"There is no search option {name!r}. The options are {', '.join(known)}.")
        return own | dict(self.options or {})


def _named(tables: Tables, prefix: str) -> list[tuple[str, Any, Any]]:
    pairs = tables if isinstance(tables, Mapping) else {f"{prefix} {n}": pair for n, pair in enumerate(tables, 1)}
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs.values()):
        raise InputError("Give the tables as a list of (X, y) pairs, such as fit([(X, y)]), or as a dict of them.")
    return [(str(name), X, y) for name, (X, y) in pairs.items()]


def _per_table(labels: Any, count: int, role: str) -> list[Any]:
    if labels is not None and len(labels) != count:
        raise InputError(f"Give {role} as a list with an array or None for each of the {count} tables.")
    return [None] * count if labels is None else list(labels)


def _search_table(name: str, X: Any, y: Any, task: Task | None, groups: Any, time: Any) -> SearchTable:
    try:
        return SearchTable(name, make_dataset(X, y, task or task_of(y)), groups, time)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _front_frame(run: Run) -> pd.DataFrame:
    metric = run.settings.metric
    return pd.DataFrame(
        {
            "conditions": entry.searched.conditions,
            "search_score": entry.searched.scores[metric],
            "fresh_score": entry.fresh.scores[metric] if entry.fresh else np.nan,
            "work": entry.searched.work,
            "chosen": entry is run.winner,
            "learner": Learner(recipe_of(entry.sentence)),
        }
        for entry in run.front
    )


def _score_frame(run: Run) -> pd.DataFrame:
    parts: dict[str, Measurement | None] = {"searched": run.winner.fresh, "test": run.test}
    return pd.DataFrame(
        {"table": row.table, "role": role, **row.scores, "conditions": row.conditions}
        for role, measured in parts.items()
        for row in (measured.tables if measured else ())
    )
