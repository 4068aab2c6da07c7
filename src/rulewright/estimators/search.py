"""Evolving a learner from Python."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from rulewright.data.sites import site_labels
from rulewright.design.learner_files import Learner
from rulewright.design.run_record import Measurement, Run
from rulewright.design.search.loop import Budget, Progress, Search
from rulewright.design.search.verdict import verdict_text
from rulewright.design.search_settings import OWN_METRIC, SearchSettings
from rulewright.design.sentences import Families
from rulewright.errors import InputError
from rulewright.estimators.base import SchedulerMixin, Tables, datasets_of, is_frame, named_tables, seed_of
from rulewright.estimators.scorers import metric_of, name_of_function
from rulewright.files import PathLike
from rulewright.model.schema import Task, find_column, folded


class LearnerSearch(SchedulerMixin):
    """Evolve a rule learner that suits a table, or a family of them.

    A setting left at None takes the grammar's default. docs/evolve.md lists the defaults and the `options`.

    Parameters
    ----------
    grammar : {"full", "fuagge", "agge"} or path, default="full"
        A shipped grammar, or a BNF file.
    population, generations, folds : int, optional
        The size of the search, and of each candidate's cross-validation.
    metric : str, function or scorer, optional
        What candidates are scored by. The "full" grammar's default is log loss, concordance, R², or the loss's own.
        An error in the target's units is divided by that of the table's best constant.
    task : {"classification", "regression", "ordinal", "survival"}, optional
        By default it is judged from the targets.
    max_conditions : int, optional
        A limit on every model that a candidate makes.
    run_dir : path, optional
        A folder for checkpoints. Fitting again resumes it, and more generations extend it.
    time_limit : float, optional
        Seconds to search for. `fit` then returns the best so far, as it does on Ctrl-C and SIGTERM.
    n_jobs : int, optional
        Threads; by default one for each core. The result does not depend on it.
    scheduler : Dask client or str, optional
        A cluster to work on in place of threads.
    random_state : int, optional
        None is seed 0.
    options : dict, optional
        Further settings, such as ``{"repeats": 3, "start": "none"}`` or ``{"loss": "gamma"}``.
    families : list of recipe classes, optional
        Your own, whose building blocks the grammar may then use.
    table_by : str or int, optional
        A column that divides a table into the sites of a family, such as hospitals. The learner then carries the
        family's rules, as it does when several tables have the same columns.

    Attributes
    ----------
    best_learner_ : Learner
        To pass as `learner` to `FuzzyRuleClassifier` or `FuzzyRuleRegressor`: the winner, or "default" if the
        verdict is that the winner is no better.
    verdict_ : str or None
        How the winner compares with "default" on rows that the search never saw. `run_.verdict` has the figures.
    front_ : DataFrame
        The learners that no smaller one beats, smallest first.
    history_ : DataFrame
        A row for each generation.
    scores_ : DataFrame
        The winner's scores by table, on held-out rows or fresh folds of the searched tables, and on the test tables.
    stopped_ : str or None
        "time limit", "SIGINT" or "SIGTERM" if the search ended early.
    run_ : Run
        All of these as plain data, as in the folder's run.json.
    """

    families: Families = ()
    table_by: str | int | None = None
    verdict_: str | None

    def __init__(
        self,
        grammar: PathLike = "full",
        *,
        population: int | None = None,
        generations: int | None = None,
        folds: int | None = None,
        metric: Any = None,
        task: Task | None = None,
        max_conditions: int | None = None,
        run_dir: PathLike | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
        scheduler: Any = None,
        random_state: Any = None,
        options: Mapping[str, Any] | None = None,
        families: Families = (),
        table_by: str | int | None = None,
    ) -> None:
        self.grammar, self.population, self.generations, self.folds = grammar, population, generations, folds
        self.metric, self.task, self.max_conditions, self.run_dir = metric, task, max_conditions, run_dir
        self.time_limit, self.n_jobs, self.scheduler = time_limit, n_jobs, scheduler
        self.random_state, self.options, self.families = random_state, options, families
        self.table_by = table_by

    def fit(
        self,
        tables: Tables,
        test: Tables = (),
        *,
        groups: Any = None,
        time: Any = None,
        sample_weight: Any = None,
        exposure: Any = None,
        progress: Progress | None = None,
    ) -> "LearnerSearch":
        """Search, or resume the run in `run_dir`.

        Parameters
        ----------
        tables : list of (X, y), or dict of them by name
            The tables to search on.
        test : list of (X, y), or dict of them by name, optional
            Tables that the search never sees, to measure the winner on.
        groups, time : list of array-like or None, optional
            One for each table, searched ones first. No group is then split, and folds train on the past only.
        sample_weight, exposure : list of array-like or None, optional
            Likewise one for each table.
        progress : callable, optional
            Called with the run and the generations expected, at the start and after each generation.

        Returns
        -------
        self
        """
        searched, tested = named_tables(tables, "table"), named_tables(test, "test")
        pairs, sites = _without_sites([*searched.items(), *tested.items()], self.table_by)
        more = {"sample_weight": sample_weight, "exposure": exposure, "sites": sites}
        datasets = iter(datasets_of(pairs, self.task, groups, time, **more))
        to_search, to_test = ({name: next(datasets) for name in names} for names in (searched, tested))
        scorer = partial(metric_of, self.metric) if callable(self.metric) else None
        search = Search(to_search, to_test, self.grammar, self.run_dir, self.families, scorer, **self._choices())
        self.run_ = run = search.execute(
            Budget(self.generations, self.time_limit), self.n_jobs, self.scheduler, progress
        )
        self.stopped_ = search.stopped
        self.best_learner_ = Learner(run.chosen_recipe(self.families))
        self.verdict_ = verdict_text(run) if run.baseline else None
        self.front_, self.scores_ = _front_frame(run, self.families), _score_frame(run)
        self.history_ = pd.DataFrame(msgspec.to_builtins(run.history))
        if search.stopped in ("SIGINT", "SIGTERM"):
            warnings.warn(f"{search.stopped} ended the search. best_learner_ is the best so far.", stacklevel=2)
        return self

    def _choices(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("population", "folds", "metric", "max_conditions")}
        if callable(self.metric):
            own["metric"] = OWN_METRIC + name_of_function(self.metric)
        own["seed"] = seed_of(self.random_state)
        known = [name for name in SearchSettings.__struct_fields__ if name not in (*own, "grammar")]
        for name in self.options or {}:
            if name not in known:
                raise InputError(f"There is no search option {name!r}. The options are {', '.join(known)}.")
        return own | dict(self.options or {})


def _without_sites(tables: list[tuple[str, Any]], table_by: str | int | None) -> tuple[list[tuple[str, Any]], Any]:
    """The tables without that column, and its labels. A table that lacks it is one site."""
    if table_by is None:
        return tables, None
    pairs, sites = list[tuple[str, Any]](), list[Any]()
    for name, (X, y) in tables:
        rows = X if is_frame(X) else pd.DataFrame(X).infer_objects().add_prefix("x")
        names = {str(column): column for column in rows.columns}
        wanted = table_by if isinstance(table_by, str) else next(iter([*names][table_by:]), str(table_by))
        # The first table must have it.
        lacks = bool(pairs) and folded(wanted) not in map(folded, names)
        column = None if lacks else names[find_column(wanted, names)]
        pairs.append((name, (X if lacks else rows[[each for each in names.values() if each != column]], y)))
        sites.append(None if lacks else site_labels(rows[column]))
    return pairs, sites


def _front_frame(run: Run, families: Families) -> pd.DataFrame:
    metric = run.settings.metric
    return pd.DataFrame(
        {
            "conditions": entry.searched.conditions,
            "search_score": entry.searched.scores[metric],
            "fresh_score": entry.fresh.scores[metric] if entry.fresh else np.nan,
            "work": entry.searched.work,
            "chosen": entry is run.winner,
            "learner": Learner(run.recipe(entry.sentence, families)),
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
