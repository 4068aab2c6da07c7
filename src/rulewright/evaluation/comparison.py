"""Contenders on tables under the same folds: their scores, ranks and paired tests."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from rulewright.compiled import CancelFlag, Floats
from rulewright.data.folds import FoldedTable, common_task
from rulewright.errors import InputError, concerning
from rulewright.evaluation.cross_validation import Contender, HeldOut, PlanContender, Trial
from rulewright.evaluation.metrics import Metric, headlines, metric_for
from rulewright.learning.training import Loss
from rulewright.model.schema import Schema
from rulewright.parallel.workers import open_workers

# Scores that agree to this many digits tie, so that the order of a sum decides no rank.
_DIGITS = 12
# Up to this many tables, the signed-rank test counts every way to sign their ranks.
_EXACT_TABLES = 200


class Comparison(NamedTuple):
    """What `compare` found. In both frames, `p_value` is for the difference from the first learner.

    Attributes
    ----------
    by_table : DataFrame
        A row for each table and learner: scores over all test rows, mean `rules` and `conditions`, the median
        `seconds` of a fit, `rank`, and a corrected t-test over the folds.
    by_learner : DataFrame
        A row for each learner: means over the tables, and Wilcoxon's signed-rank test.
    """

    by_table: pd.DataFrame
    by_learner: pd.DataFrame


def compare_contenders(
    tables: Sequence[FoldedTable],
    contenders: Mapping[str, Contender],
    metric: Callable[[Schema], Metric] | None = None,
    *,
    loss: Loss = Loss(),  # noqa: B008
    n_jobs: int | None = None,
    scheduler: Any = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Comparison:
    """Ranks and tests go by what `metric` gives for each table, or else by the first of the tables' headlines."""
    common_task({table.name: table.dataset for table in tables})
    schemas = [table.dataset.schema for table in tables]
    names = headlines(max(schemas, key=lambda schema: len(schema.classes)), loss)
    shown = [[metric_for(name, schema, loss) for name in names] for schema in schemas]
    firsts = [each[0] for each in shown] if metric is None else list(map(metric, schemas))
    metrics = [[first, *(m for m in rest if m.name != first.name)] for first, rest in zip(firsts, shown, strict=True)]
    pairs = list(product(range(len(tables)), contenders))
    for table, name in pairs:
        contender = contenders[name]
        if isinstance(contender, PlanContender) and (cause := contender.plan.flattery(tables[table].dataset)):
            raise InputError(
                f"{name} cannot be measured fairly on {tables[table].name}: {cause}. Leave one of them out."
            )
    jobs = [(table, name, fold) for table, name in pairs for fold in range(len(tables[table].folds))]
    trials: dict[tuple[int, str], list[Trial]] = {pair: [] for pair in pairs}
    with open_workers((tables, contenders), n_jobs, scheduler) as workers:
        for done, ((table, name, _), trial) in enumerate(zip(jobs, workers.map(_run, jobs), strict=True), 1):
            trials[table, name].append(trial)
            progress(done, len(jobs))
    frames = [
        _on_table(table, {name: HeldOut(table, trials[position, name]) for name in contenders}, metrics[position])
        for position, table in enumerate(tables)
    ]
    by_table = pd.concat(frames, ignore_index=True)
    return Comparison(by_table, _over_tables(by_table, metrics[0]))


def _run(
    shared: tuple[Sequence[FoldedTable], Mapping[str, Contender]], job: tuple[int, str, int], cancel: CancelFlag
) -> Trial:
    (tables, contenders), (position, name, fold) = shared, job
    table = tables[position]
    with concerning(f"{name} on {table.name}"):
        return contenders[name](table, table.folds[fold], cancel)


def _on_table(table: FoldedTable, results: Mapping[str, HeldOut], metrics: list[Metric]) -> pd.DataFrame:
    frame = pd.DataFrame(
        {"table": table.name, "learner": name}
        | {metric.name: metric.score(result.outcomes) for metric in metrics}
        | {
            "rules": np.mean([trial.rules for trial in result.trials]),
            "conditions": np.mean([trial.conditions for trial in result.trials]),
            # The median, since a process's first fit also loads the kernels.
            "seconds": np.median([trial.seconds for trial in result.trials]),
        }
        for name, result in results.items()
    )
    frame["rank"] = _badness(frame, metrics[0]).rank()
    first, *others = (result.fold_losses(metrics[0]) for result in results.values())
    test_share = sum(len(test) for _, test in table.folds) / sum(len(train) for train, _ in table.folds)
    frame["p_value"] = [np.nan, *holm([corrected_t_test(losses - first, test_share) for losses in others])]
    return frame


def _has_units(frame: pd.DataFrame, metric: Metric) -> bool:
    """Whether it is an error in the target's units, of which only ratios compare across tables."""
    return "regression" in metric.tasks and not metric.higher_is_better and bool((frame[metric.name] >= 0).all())


def _badness(frame: pd.DataFrame, metric: Metric) -> pd.Series:
    """Lower is better, and a difference means as much on one table as on another."""
    scores = frame[metric.name]
    if _has_units(frame, metric):
        scores = scores.clip(1e-300).map(np.log)
    return (-scores if metric.higher_is_better else scores).round(_DIGITS)


def _over_tables(by_table: pd.DataFrame, metrics: list[Metric]) -> pd.DataFrame:
    """Means of scores and ranks. What varies in scale gets a geometric mean, shifted by 1 for counts."""
    means: dict[Any, Any] = dict.fromkeys(by_table.columns.drop(["table", "learner", "p_value"]), "mean")
    means |= {metric.name: stats.gmean for metric in metrics if _has_units(by_table, metric)} | {"seconds": stats.gmean}
    means |= dict.fromkeys(("rules", "conditions"), lambda counts: stats.gmean(counts + 1) - 1)
    frame = by_table.groupby("learner", sort=False).agg(means).reset_index()
    first, *others = _badness(by_table, metrics[0]).to_numpy().reshape(-1, len(frame)).T
    if len(first) == 1:
        return frame.assign(p_value=by_table["p_value"])
    return frame.assign(p_value=[np.nan, *holm([signed_rank_test(badness - first) for badness in others])])


def corrected_t_test(differences: Floats, test_share: float) -> float:
    """Nadeau and Bengio's paired test, which allows for the rows that the folds' training sets have in common."""
    if len(differences) < 2:
        return np.nan
    if np.ptp(differences) <= 1e-9 * np.abs(differences).max():
        # Equal differences say nothing of their spread. The sign test needs none.
        return min(1.0, 2 * 0.5 ** len(differences)) if differences[0] else 1.0
    variance = differences.var(ddof=1) * (1 / len(differences) + test_share)
    return float(2 * stats.t.sf(abs(differences.mean()) / np.sqrt(variance), len(differences) - 1))


def signed_rank_test(differences: Floats) -> float:
    """Wilcoxon's test, exact with ties too, which SciPy's is not at every version."""
    unequal = differences.round(_DIGITS - 2)
    unequal = unequal[unequal != 0]
    if len(unequal) > _EXACT_TABLES:
        return float(stats.wilcoxon(unequal).pvalue)
    ranks = (2 * stats.rankdata(np.abs(unequal))).astype(int)  # Doubled, since tied ranks may be halves.
    chances = np.eye(1, ranks.sum() + 1)[0]
    for rank in ranks:
        chances = (chances + np.roll(chances, rank)) / 2
    return min(1.0, 2 * float(chances[: min(ranks[unequal > 0].sum(), ranks[unequal < 0].sum()) + 1].sum()))


def holm(p_values: list[float]) -> Floats:
    """Raise each p-value for the number of tests made."""
    order = np.argsort(p_values)
    raised = np.empty(len(order))
    raised[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return raised.clip(max=1)
