"""Learners on tables under the same folds: their scores, ranks and paired tests."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from rulewright.compiled import CancelFlag, Floats
from rulewright.data.dataset import Dataset
from rulewright.data.folds import Fold
from rulewright.errors import InputError
from rulewright.evaluation.held_out import HeldOut, Trial, run_trial
from rulewright.learning.plan import Plan
from rulewright.parallel.workers import open_workers

Tables = Mapping[str, tuple[Dataset, list[Fold]]]

# Scores that agree to this many digits tie, so that the order of a sum decides no rank.
_DIGITS = 12


class Comparison(NamedTuple):
    """In both frames `p_value` is for the difference from the first learner, with Holm's correction."""

    by_table: pd.DataFrame  # A row for each table and learner.
    by_learner: pd.DataFrame


def compare_learners(
    tables: Tables,
    plans: Mapping[str, Plan],
    *,
    n_jobs: int | None = None,
    scheduler: Any = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Comparison:
    tasks = {bool(dataset.schema.classes): name for name, (dataset, _) in tables.items()}
    if len(tasks) > 1:
        raise InputError(f"{tasks[True]} has classes and {tasks[False]} a number to predict. Compare them apart.")
    classify = True in tasks
    jobs = [(table, name, fold) for table, name in product(tables, plans) for fold in range(len(tables[table][1]))]
    trials: dict[str, dict[str, list[Trial]]] = {table: {name: [] for name in plans} for table in tables}
    with open_workers((tables, plans), n_jobs, scheduler) as workers:
        for done, ((table, name, _), trial) in enumerate(zip(jobs, workers.map(_run, jobs), strict=True), 1):
            trials[table][name].append(trial)
            progress(done, len(jobs))
    frames = [_on_table(table, trials[table], tables[table][1], classify) for table in tables]
    by_table = pd.concat(frames, ignore_index=True)
    return Comparison(by_table, _over_tables(by_table, classify))


def _run(shared: tuple[Tables, Mapping[str, Plan]], job: tuple[str, str, int], cancel: CancelFlag) -> Trial:
    (tables, plans), (table, name, fold) = shared, job
    dataset, folds = tables[table]
    try:
        return run_trial(plans[name], dataset, folds[fold], cancel)
    except InputError as error:
        raise InputError(f"{name} on {table}: {error}") from error


def _on_table(table: str, trials: Mapping[str, list[Trial]], folds: list[Fold], classify: bool) -> pd.DataFrame:
    results = {name: HeldOut(each, classify) for name, each in trials.items()}
    frame = pd.DataFrame(
        {"table": table, "learner": name}
        | result.measures()
        | {
            "rules": np.mean([trial.rules for trial in result.trials]),
            "conditions": np.mean([trial.conditions for trial in result.trials]),
            # The median, since a process's first fit also loads the kernels.
            "seconds": np.median([trial.seconds for trial in result.trials]),
        }
        for name, result in results.items()
    )
    frame["rank"] = _badness(frame, classify).rank()
    first, *others = (result.fold_losses() for result in results.values())
    test_share = sum(len(test) for _, test in folds) / sum(len(train) for train, _ in folds)
    frame["p_value"] = [np.nan, *holm([corrected_t_test(losses - first, test_share) for losses in others])]
    return frame


def _badness(frame: pd.DataFrame, classify: bool) -> pd.Series:
    """Lower is better, and a difference means as much on one table as on another."""
    return (-frame["accuracy"] if classify else frame["rmse"].clip(1e-300).map(np.log)).round(_DIGITS)


def _over_tables(by_table: pd.DataFrame, classify: bool) -> pd.DataFrame:
    """Means of accuracies and ranks. What varies in scale gets a geometric mean, shifted by 1 for counts."""
    means: dict[Any, Any] = dict.fromkeys(by_table.columns.drop(["table", "learner", "p_value"]), "mean")
    means |= {column: stats.gmean for column in ("rmse", "mae", "seconds") if column in means}
    means |= dict.fromkeys(("rules", "conditions"), lambda counts: stats.gmean(counts + 1) - 1)
    frame = by_table.groupby("learner", sort=False).agg(means).reset_index()
    first, *others = _badness(by_table, classify).to_numpy().reshape(-1, len(frame)).T
    if len(first) == 1:
        return frame.assign(p_value=by_table["p_value"])
    return frame.assign(p_value=[np.nan, *holm([signed_rank_test(badness - first) for badness in others])])


def corrected_t_test(differences: Floats, test_share: float) -> float:
    """Nadeau and Bengio's paired test, which allows for the rows that the folds' training sets have in common."""
    if len(differences) < 2:
        return np.nan
    variance = differences.var(ddof=1) * (1 / len(differences) + test_share)
    if variance == 0:
        return float(differences[0] == 0)
    return float(2 * stats.t.sf(abs(differences.mean()) / np.sqrt(variance), len(differences) - 1))


def signed_rank_test(differences: Floats) -> float:
    unequal = differences[differences != 0].round(_DIGITS - 2)
    return float(stats.wilcoxon(unequal).pvalue) if unequal.any() else 1.0


def holm(p_values: list[float]) -> Floats:
    """Raise each p-value for the number of tests made."""
    order = np.argsort(p_values)
    raised = np.empty(len(order))
    raised[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return raised.clip(max=1)
