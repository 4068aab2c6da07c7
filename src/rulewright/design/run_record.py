"""What a search reports, as plain data: the content of a run's `run.json`."""

import hashlib
from typing import Literal

import msgspec
import numpy as np

from rulewright.compiled import Floats
from rulewright.data.folds import FoldedTable
from rulewright.design.search.fitness import CONDITIONS, Trials, log_costs
from rulewright.design.search.racing import WORK_UNIT
from rulewright.design.search.tables import Purpose
from rulewright.design.search_settings import SearchSettings
from rulewright.design.sentences import Families, recipe_of
from rulewright.learning.additive.recipe import holding
from rulewright.learning.carried import Carried
from rulewright.learning.family import Recipe


class TableRecord(msgspec.Struct, frozen=True):
    name: str
    rows: int
    columns: int
    fingerprint: str


class Generation(msgspec.Struct, frozen=True):
    """`evaluated`, `dropped` and `work` are totals so far. Times are left out, so equal runs have equal histories."""

    generation: int
    evaluated: int  # Distinct recipes, and rule sets.
    dropped: int  # Those of them that racing cut short.
    work: int
    distinct: int  # Recipes in the population.
    best_score: float  # The winner's so far, on the search's own folds.
    best_conditions: float
    spread: tuple[float, ...] = ()  # The quartiles of the population's scores, the best first.
    # In a generation of rule sets, and not of learners: the least penalised loss for each row, and then the quartiles.
    rule_sets: tuple[float, ...] = ()


class TableScore(msgspec.Struct, frozen=True):
    table: str
    rows: int  # After sampling. Of a single fold, those tested.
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
    fresh: Measurement | None = None  # Once the search has ended: on the held-out rows, or else on new folds.

    @property
    def file(self) -> str:
        """Its learner file, within the run's folder."""
        return f"front/{hashlib.sha256(self.sentence.encode()).hexdigest()[:8]}.json"

    @property
    def model_file(self) -> str:
        """Its model's, in a run that makes models."""
        return self.file.replace("front/", "models/")


class Stacking(msgspec.Struct, frozen=True):
    """The baseline on all the sites' rows together, with the site as a column."""

    score: float
    standard_error: float | None  # Of its difference from the winner's.
    word: Literal["better", "level", "worse"]  # For the winner.


class Judgement(msgspec.Struct, frozen=True):
    """A winner against the baseline, on rows that the search never saw. Scores are means over the tables."""

    sentence: str
    on_test_tables: bool  # Or else on the searched tables' held-out rows.
    rows: int
    score: float
    baseline_score: float
    standard_error: float | None  # Of their difference. None if a table's rows were of one group or date.
    word: Literal["better", "level", "worse"]
    beats_guessing: bool
    conditions: float
    baseline_conditions: float
    carried: Carried | None = None  # The rules that the winner then had.
    # In a search over sites: those tested that it never saw, and the most rows that one learned from.
    sites: int = 0
    site_rows: int = 0
    stacked: Stacking | None = None

    @property
    def paid(self) -> bool:
        """Where there is nothing to learn, the learner that learns least wins. That is no gain."""
        return self.word == "better" and self.beats_guessing


class Run(msgspec.Struct, frozen=True):
    settings: SearchSettings
    grammar_fingerprint: str
    tables: tuple[TableRecord, ...]
    history: tuple[Generation, ...] = ()
    front: tuple[FrontEntry, ...] = ()  # Smallest first.
    winner_index: int = 0
    test: Measurement | None = None  # The winner's, on tables that the search never saw.
    grammar_text: str = ""  # Format version 1 kept only the fingerprint.
    baseline: str = ""  # The sentence of `default`, in a run that gives a verdict.
    verdict: Judgement | None = None  # The latest. It stands until the search ends again.
    formulas: tuple[str, ...] | None = None  # Of the derived columns that learners carry, once they are chosen.
    carried: Carried | None = None  # The rules of every learner whose sentence says to carry some.

    @property
    def winner(self) -> FrontEntry:
        return self.front[self.winner_index]

    @property
    def chosen(self) -> str:
        """The sentence of the run's learner. A winner has to earn its place from the baseline."""
        return self.verdict.sentence if self.verdict and self.verdict.paid else self.baseline or self.winner.sentence

    @property
    def chosen_rules(self) -> Carried | None:
        return self.verdict.carried if self.verdict and self.verdict.paid else self.carried

    def recipe(self, sentence: str, families: Families = ()) -> Recipe:
        return holding(recipe_of(sentence, families), self.carried)

    def chosen_recipe(self, families: Families = ()) -> Recipe:
        return holding(recipe_of(self.chosen, families), self.chosen_rules)

    @property
    def fresh_name(self) -> str:
        return "held-out rows" if self.settings.verdict or self.settings.carry else "fresh folds"

    @property
    def makes_models(self) -> bool:
        return self.settings.verdict and len(self.tables) == 1 and not self.settings.carry


def measurement(trials: Trials, purpose: Purpose, results: Floats) -> Measurement:
    tables, means = trials.tables[purpose], trials.table_means(purpose, results)

    def scores(row: Floats) -> dict[str, float]:
        return {metric.name: float(metric.from_loss(loss)) for metric, loss in zip(trials.metrics, row, strict=False)}

    def rows(table: FoldedTable) -> int:
        tested = np.unique(np.concatenate([test for _, test in table.folds]))
        return len(table.dataset if len(table.folds) > 1 and trials.learns_from_all else tested)

    conditions, work = map(float, 2 ** log_costs(means))
    by_table = tuple(
        TableScore(table.name, rows(table), scores(row), float(row[CONDITIONS]))
        for table, row in zip(tables, means, strict=True)
    )
    return Measurement(scores(means.mean(axis=0)), conditions, work / WORK_UNIT, by_table)
