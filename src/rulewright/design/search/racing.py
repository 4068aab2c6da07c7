"""Scoring a generation, and dropping hopeless candidates on small samples or after a few folds.

In a heat, all candidates run before any is dropped. After the heats they race against the front of the finished
generations, never against each other. So the order in which workers finish decides nothing.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.design.search.fitness import WORK, Cell, Trials, log_costs, measure
from rulewright.design.search.tables import HEATS, Purpose
from rulewright.design.search_settings import REACH, SearchSettings
from rulewright.design.sentences import Families, recipe_of, sentence_of
from rulewright.evolution.front import WORST, front_order
from rulewright.learning.family import Recipe
from rulewright.parallel.workers import Workers

WORK_UNIT = 1e6
# With no front to race against, this many candidates run in full to set the pace.
_PACEMAKERS = 6
_FIRST_ROUND = 4
# A candidate is dropped when it trails a rival that is no larger by this many standard errors.
_MARGIN = 1.5
# Until every table has been run: a learner for large tables may well trail on the small ones, which come first.
_EARLY_MARGIN = 3.0
# An estimate of work from a few folds may be this much too high.
_WORK_SLACK = 1.5
# Of this many in a heat, one goes on.
_HEAT_RATIO = 3


class Outcome(NamedTuple):
    sentence: str
    loss: float  # With the price of work. WORST past the cap on work.
    size: float
    work: int  # Spent on it.
    results: list[list[float]] | None  # None if it was dropped, in which case loss and size are estimates.


class Race:
    def __init__(self, trials: Trials, settings: SearchSettings, families: Families = ()) -> None:
        self.trials, self.settings, self.families = trials, settings, families
        self.metric_column = [metric.name for metric in trials.metrics].index(settings.metric)
        self.cells = trials.cells("search")
        self.tables = np.array([table for table, _ in self.cells])
        self.rounds = _rounds(self.cells, [table.dataset.values.size for table in trials.tables["search"]])

    def outcome(self, sentence: str, results: Floats, purpose: Purpose = "search") -> Outcome:
        """Of a candidate that ran on every fold. Each table counts equally."""
        means = self.trials.table_means(purpose, results)
        log_size, log_work = log_costs(means)
        loss = means[:, self.metric_column].mean() + self.settings.work_price * (log_work - math.log2(WORK_UNIT))
        loss = WORST if self._too_costly(log_work) else round(float(loss), 12)  # Equal scores tie exactly.
        return Outcome(sentence, loss, float(2**log_size), int(results[:, WORK].sum()), results.tolist())

    def cost(self, outcome: Outcome) -> float:
        """What a winner has least of."""
        return outcome.loss + self.settings.size_price * math.log2(outcome.size)

    def of_recipe(self, workers: Workers, recipe: Recipe) -> Outcome:
        """For one that holds more than its sentence says."""
        return self.outcome(sentence_of(recipe), next(measure(workers, [recipe], "search", self.cells)))

    def in_full(self, workers: Workers, sentences: list[str], purpose: Purpose = "search") -> Iterator[Outcome]:
        recipes = [recipe_of(sentence, self.families) for sentence in sentences]
        measured = measure(workers, recipes, purpose, self.trials.cells(purpose))
        for sentence, results in zip(sentences, measured, strict=True):
            yield self.outcome(sentence, results, purpose)

    def run(
        self, workers: Workers, entrants: list[str], rivals: list[Outcome], known: Mapping[str, Outcome]
    ) -> Iterator[Outcome]:
        """The outcome of each entrant that is not `known` from an interrupted try, as soon as it is settled."""
        heats, known = [heat for heat in HEATS if heat in self.trials.tables], dict(known)
        if heats and entrants and not rivals:
            # One runs at once, so that even a short time limit has a result.
            first, *entrants = entrants
            if first not in known:
                known[first] = next(self.in_full(workers, [first]))
                yield known[first]
            rivals = [known[first]] if known[first].loss < WORST else []
        yield from self._heats(workers, heats, entrants, rivals, known)

    def _heats(
        self,
        workers: Workers,
        heats: list[Purpose],
        entrants: list[str],
        rivals: list[Outcome],
        known: dict[str, Outcome],
    ) -> Iterator[Outcome]:
        """Those who go out trail the last who went on by as much as they trailed the heat's leader."""
        if not (heats and entrants):
            yield from self._final(workers, entrants, rivals, known)
            return
        heat = {each.sentence: each for each in self.in_full(workers, entrants, heats[0])}
        order = [entrants[place] for place in front_order([(each.loss, each.size) for each in heat.values()], REACH)]
        count = math.ceil(len(order) / _HEAT_RATIO)
        losses = [known[sentence].loss for sentence in order[:count] if sentence in known]
        for outcome in self._heats(workers, heats[1:], order[:count], rivals, known):
            losses.append(outcome.loss)
            yield outcome._replace(work=outcome.work + heat[outcome.sentence].work)
        last = max((loss for loss in losses if loss < WORST), default=WORST)
        for out in (heat[sentence] for sentence in order[count:] if sentence not in known):
            yield out._replace(loss=min(WORST, last + (out.loss - heat[order[0]].loss)), results=None)

    def _final(
        self, workers: Workers, entrants: list[str], rivals: list[Outcome], known: Mapping[str, Outcome]
    ) -> Iterator[Outcome]:
        outcomes = dict(known)
        while entrants and not (rivals and self.settings.racing):
            count = _PACEMAKERS if self.settings.racing else len(entrants)
            batch, entrants = entrants[:count], entrants[count:]
            for outcome in self.in_full(workers, [sentence for sentence in batch if sentence not in outcomes]):
                outcomes[outcome.sentence] = outcome
                yield outcome
            rivals = [outcomes[sentence] for sentence in batch if outcomes[sentence].loss < WORST]
        running = {sentence: recipe_of(sentence, self.families) for sentence in entrants if sentence not in outcomes}
        yield from self._race(workers, running, rivals)

    def _race(self, workers: Workers, running: dict[str, Recipe], rivals: list[Outcome]) -> Iterator[Outcome]:
        results = {sentence: np.zeros((len(self.cells), len(self.trials.metrics) + 2)) for sentence in running}
        rival_results = np.array([rival.results for rival in rivals])
        done: list[int] = []
        for rows in self.rounds:
            done += rows
            measured = measure(workers, list(running.values()), "search", [self.cells[row] for row in rows])
            for sentence, part in zip(list(running), measured, strict=True):
                results[sentence][rows] = part
                if len(done) == len(self.cells):
                    yield self.outcome(sentence, results[sentence])
                elif dropped := self._drop(sentence, results[sentence][done], rivals, rival_results, done):
                    del running[sentence]
                    yield dropped

    def _drop(
        self, sentence: str, own: Floats, rivals: list[Outcome], whole: Floats, done: list[int]
    ) -> Outcome | None:
        """An outcome estimated from the rival that beats it most clearly on the same folds; None if it stays."""
        theirs, work = whole[:, done], int(own[:, WORK].sum())
        size_gap, work_gap = (log_costs(own) - log_costs(theirs)).T
        if self._too_costly((log_costs(whole)[:, 1] + work_gap).mean() - math.log2(_WORK_SLACK)):
            return Outcome(sentence, WORST, 0.0, work, None)
        gaps = (own - theirs)[..., self.metric_column]
        behind, error = _mean_gap(gaps, self.tables[done], np.bincount(self.tables))
        behind += self.settings.work_price * work_gap
        margin = _MARGIN if len(done) >= len(self.trials.tables["search"]) else _EARLY_MARGIN
        lead = np.where(size_gap >= 0, behind - margin * error, -math.inf)
        best = int(lead.argmax())
        if lead[best] < 0:
            return None
        rival = rivals[best]
        return Outcome(sentence, float(rival.loss + behind[best]), float(rival.size * 2 ** size_gap[best]), work, None)

    def _too_costly(self, log_work: float) -> bool:
        return self.settings.max_work is not None and 2**log_work > self.settings.max_work * WORK_UNIT


def _mean_gap(gaps: Floats, tables: NDArray[np.intp], folds: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """For each row of (rivals, cells run), an estimate of its mean over all the tables, and the standard error.

    `tables` gives each cell's table, and `folds` each table's number of folds. Folds already run are known exactly.
    """
    seen, table, counts = np.unique(tables, return_inverse=True, return_counts=True)
    means = np.array([np.bincount(table, row) for row in gaps]) / counts
    spare = len(tables) - len(seen)
    # Tables differ in what suits them, but once each has a second fold that need not count as noise.
    noise = ((gaps - means[:, table]) ** 2).sum(axis=1) / spare if spare else gaps.var(axis=1, ddof=1)
    unknown = (1 / counts - 1 / folds[seen]).sum() / len(seen) ** 2
    return means.mean(axis=1), np.sqrt(noise * unknown)


def _rounds(cells: list[Cell], table_sizes: list[int]) -> list[list[int]]:
    """Rows of a result, in rounds of ever more folds. Of many tables, the smaller half goes first."""
    order = sorted(range(len(cells)), key=lambda row: (cells[row][1], table_sizes[cells[row][0]]))
    marks = [len(table_sizes) // 2, *(sum(fold < count for _, fold in cells) for count in (1, 2, 4, 10, 25))]
    stops = [*sorted({mark for mark in marks if _FIRST_ROUND <= mark < len(cells)}), len(cells)]
    return [sorted(order[start:stop]) for start, stop in pairwise([0, *stops])]
