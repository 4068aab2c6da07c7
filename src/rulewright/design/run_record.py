"""What a search reports, as plain data: the content of a run's `run.json`."""

import hashlib

import msgspec

from rulewright.compiled import Floats
from rulewright.design.fitness import CONDITIONS, Trials, log_costs
from rulewright.design.racing import WORK_UNIT
from rulewright.design.search_settings import SearchSettings
from rulewright.design.search_tables import Purpose


class TableRecord(msgspec.Struct, frozen=True):
    name: str
    rows: int
    columns: int
    fingerprint: str


class Generation(msgspec.Struct, frozen=True):
    """`evaluated`, `dropped` and `work` are totals so far. Times are left out, so equal runs have equal histories."""

    generation: int
    evaluated: int  # Distinct recipes.
    dropped: int  # Those of them that racing cut short.
    work: int
    distinct: int  # Recipes in the population.
    best_score: float  # The winner's so far, on the search's own folds.
    best_conditions: float


class TableScore(msgspec.Struct, frozen=True):
    table: str
    rows: int  # After sampling.
    scores: dict[str, float]  # By each metric of the task.
    conditions: float


class Measurement(msgspec.Struct, frozen=True):
    """Means over the tables: plain for scores, geometric for conditions and work."""

    scores: dict[str, float]
    conditions: float
    work: float  # Millions of cells visited by a fit.
    tables: tuple[TableScore, ...]


class FrontEntry(msgspec.Struct, frozen=True):
    sentence: str
    searched: Measurement  # On the folds that chose it, which flatter it.
    fresh: Measurement | None = None  # On new folds of the same tables, once the search has ended.

    @property
    def file(self) -> str:
        """Its learner file, within the run's folder."""
        return f"front/{hashlib.sha256(self.sentence.encode()).hexdigest()[:8]}.json"


class Run(msgspec.Struct, frozen=True):
    settings: SearchSettings
    grammar_fingerprint: str
    tables: tuple[TableRecord, ...]
    history: tuple[Generation, ...] = ()
    front: tuple[FrontEntry, ...] = ()  # Smallest first.
    winner_index: int = 0
    test: Measurement | None = None  # The winner's, on tables that the search never saw.
    grammar_text: str = ""  # Format version 1 kept only the fingerprint.

    @property
    def winner(self) -> FrontEntry:
        return self.front[self.winner_index]


def measurement(trials: Trials, purpose: Purpose, results: Floats) -> Measurement:
    tables, means = trials.tables[purpose], trials.table_means(purpose, results)

    def scores(row: Floats) -> dict[str, float]:
        return {metric.name: float(metric.from_loss(loss)) for metric, loss in zip(trials.metrics, row, strict=False)}

    conditions, work = map(float, 2 ** log_costs(means))
    by_table = tuple(
        TableScore(table.name, len(table.dataset), scores(row), float(row[CONDITIONS]))
        for table, row in zip(tables, means, strict=True)
    )
    return Measurement(scores(means.mean(axis=0)), conditions, work / WORK_UNIT, by_table)
