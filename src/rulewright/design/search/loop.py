"""The search for a learner: generations, checkpoints, and at the end the verdict and the models."""

import logging
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from rulewright.compiled import learning_code_digest
from rulewright.design.families.trials import FamilyTrials, family_rules
from rulewright.design.formulas.selection import Invention
from rulewright.design.rule_sets.champion import carrier
from rulewright.design.rule_sets.population import Genes, Population
from rulewright.design.run_folder import MODEL_FILE, Checkpoint, RunFolder
from rulewright.design.run_record import FrontEntry, Generation, Measurement, Run, measurement
from rulewright.design.search.fitness import measure, whole_models
from rulewright.design.search.metrics import Scorer
from rulewright.design.search.racing import WORK_UNIT, Outcome, Race
from rulewright.design.search.setup import set_up
from rulewright.design.search.tables import (
    Purpose,
    Tables,
)
from rulewright.design.search.verdict import judge
from rulewright.design.search_settings import default_generations
from rulewright.design.sentences import Families, with_shipped
from rulewright.errors import InputError
from rulewright.evolution.engine import State
from rulewright.evolution.front import WORST, Scored, front_of
from rulewright.files import PathLike
from rulewright.learning.family import Recipe
from rulewright.parallel.stopping import Reason, stopping
from rulewright.parallel.workers import Cancelled, Workers, open_workers, thread_count

# After an early stop, the time allowed for measuring on fresh folds.
_GRACE_SECONDS = 1.5
# The part of a time limit that is kept for the verdict and the models.
_CONCLUDING_SHARE = 0.1
# Of the work, beside rule sets, which gain far more from it.
_LEARNERS_SHARE = 0.1
# With no budget given, breeding ends after so many generations without a gain.
_PATIENCE = 25


@dataclass(frozen=True)
class Budget:
    """How far to search. Generations and work count from the run's beginning, seconds from this call."""

    generations: int | None = None
    seconds: float | None = None
    work: float | None = None  # In cells visited. The generation that passes it is the last.

    def __post_init__(self) -> None:
        for name, value in (("number of generations", self.generations), ("time limit", self.seconds)):
            if value is not None and not value > 0:
                raise InputError(f"The {name} must be above 0, not {value}.")


# Called at the start and after each generation, with the run so far and the generations expected.
Progress = Callable[[Run, int], None]


class Search:
    """`choices` are fields of `SearchSettings`. Without a folder, nothing is written."""

    def __init__(
        self,
        tables: Tables,
        tests: Tables | None = None,
        grammar: PathLike = "full",
        folder: PathLike | None = None,
        families: Families = (),
        scorer: Scorer | None = None,
        **choices: Any,
    ) -> None:
        self.folder, self.families = None if folder is None else RunFolder(folder), with_shipped(families)
        setup = set_up(tables, tests or {}, grammar, self.folder, self.families, scorer, choices)
        (self.run, self.space, self.trials), self.settings = setup, setup.run.settings
        self.race = Race(self.trials, self.settings, self.families)
        self.stale: list[str] = []  # Sentences that other code scored.
        self.evolution = self.space.evolution(None)
        self.front: list[Outcome] = []  # Of the finished generations.
        self.rule_sets: State[Genes, str] | None = None
        # Of the learner that carries the best rule set. Its rules saw every fold, so no learner races against it.
        self.bred: Outcome | None = None
        self.unfinished: dict[str, Outcome] = {}
        self.stopped: Reason | None = None
        self._judged = not self.settings.verdict  # In this sitting, whose test tables may be new.

    def execute(
        self, budget: Budget, n_jobs: int | None = None, scheduler: Any = None, progress: Progress | None = None
    ) -> Run:
        """Search, or resume the folder's run. An early stop gives the best so far, and its cause in `stopped`."""
        n_jobs, genome_type = thread_count(n_jobs), self.space.representation.genome_type
        with self.folder.claim(self.run, genome_type) if self.folder else nullcontext() as checkpoint:
            if checkpoint:
                self._restore(checkpoint)
            else:
                self._save()
            spare = _CONCLUDING_SHARE * (budget.seconds or 0) if self.settings.verdict else 0
            try:
                with (
                    stopping(budget.seconds and budget.seconds - spare) as stop,
                    open_workers(self.trials, n_jobs, scheduler, stop.flag) as workers,
                ):
                    if isinstance(self.trials, FamilyTrials):
                        self.run = replace(self.run, carried=family_rules(workers, self.trials, self.run.carried))
                    self._rescore(workers)
                    self._evolve(workers, budget, progress or (lambda *_: None))
                    self._judge(workers)
                    self._confirm(workers)
            except Cancelled:
                self.stopped = stop.reason
                self._conclude_early(n_jobs, spare)
            if self.folder:
                self.folder.publish(self.run)
        return self.run

    def _restore(self, checkpoint: Checkpoint[Any]) -> None:
        stored = checkpoint.run
        self.evolution = self.space.evolution(checkpoint.state, stored.formulas or ())
        kept = {name: getattr(stored, name) for name in ("history", "verdict", "formulas", "carried")}
        self.run, self.bred = replace(self.run, **kept), checkpoint.bred
        if checkpoint.code == learning_code_digest():
            self.front, self.unfinished = checkpoint.front, {each.sentence: each for each in checkpoint.unfinished}
            self.rule_sets = checkpoint.rule_sets
            self._report_front()
        else:
            self.stale = list(dict.fromkeys([*(each.sentence for each in checkpoint.front), *self.evolution.living]))

    def _rescore(self, workers: Workers) -> None:
        """Scores from other code cannot be compared with new ones, so the front and the population run again."""
        if self.stale:
            logging.getLogger(__name__).info("Another version of Rulewright began this run. Scoring it again.")
            outcomes = list(self.race.in_full(workers, self.stale))
            self.evolution.rescore([Scored(each.sentence, each.loss, each.size) for each in outcomes])
            self.bred = self.bred and self.race.of_recipe(workers, self.run.recipe(self.bred.sentence))
            self.front, self.stale = _front_of(outcomes), []
            self._report_front()
            self._save()

    def _evolve(self, workers: Workers, budget: Budget, progress: Progress) -> None:
        generations, work = budget.generations or default_generations(self.settings), budget.work or math.inf
        # A run that counts work has an end of its own only when it is given no other.
        if self.settings.effort and not budget.generations:
            generations = generations if budget == Budget() else sys.maxsize
            work = self.settings.effort * WORK_UNIT if budget == Budget() else work
        first, start = len(self.run.history), time.monotonic()
        generations = first if budget == Budget() and self._has_stalled() else generations
        progress(self.run, generations)
        self._invent(workers)
        while len(self.run.history) < generations and not (self.run.history and self.run.history[-1].work >= work):
            (self._rule_generation if self._rule_sets_are_due() else self._generation)(workers)
            self._save()
            done = len(self.run.history)
            generations = done if budget == Budget() and self._has_stalled() else generations
            expected = min(generations, done * work / max(1, self.run.history[-1].work))
            if budget.seconds and generations == sys.maxsize:
                expected = min(expected, first + (done - first) * budget.seconds / (time.monotonic() - start))
            progress(self.run, max(done, math.ceil(expected)))

    def _invent(self, workers: Workers) -> None:
        if self.settings.invent and not self.settings.breed and self.run.formulas is None:
            formulas = Invention(self.race, workers, self.unfinished).formulas()
            for formula in formulas:
                logging.getLogger(__name__).info("Invented the column %s.", formula)
            self.run, self.evolution = replace(self.run, formulas=formulas), self.space.evolution(None, formulas)
            self._report_front()
            self._save()

    def _generation(self, workers: Workers) -> None:
        asked = self.evolution.ask()
        for outcome in self.race.run(workers, asked, self.front, self.unfinished):
            self.unfinished[outcome.sentence] = outcome
        outcomes = [self.unfinished.pop(sentence) for sentence in asked]
        self.evolution.tell([outcome.loss for outcome in outcomes], [outcome.size for outcome in outcomes])
        outcomes += self.unfinished.values()  # The learners that chose the derived columns.
        self.front, self.unfinished = _front_of(self.front + outcomes), {}
        if not self.front:
            cause = "learns these tables" if self.settings.max_work is None else "stays within the cap on work"
            raise InputError(f"No candidate of the first generation {cause}.")
        self._report_front()
        dropped, work = sum(each.results is None for each in outcomes), sum(each.work for each in outcomes)
        entry = self._history_entry(
            len(asked), dropped, work, distinct=len(self.evolution.living), spread=self._spread()
        )
        self.run = replace(self.run, history=(*self.run.history, entry))

    def _has_stalled(self) -> bool:
        best = [each.rule_sets[0] for each in self.run.history if each.rule_sets]
        return len(best) > _PATIENCE and best[-1] > best[-1 - _PATIENCE] - 1e-4

    def _rule_sets_are_due(self) -> bool:
        history = self.run.history
        spent = np.diff([0, *(each.work for each in history)])
        on_learners = sum(work for work, each in zip(spent, history, strict=True) if not each.rule_sets)
        return self.settings.breed and bool(history) and on_learners >= _LEARNERS_SHARE * history[-1].work

    def _rule_generation(self, workers: Workers) -> None:
        """Nothing is kept until all is done, so that one that is cut short can be run again."""
        entries = map(self._recipe, reversed(self.run.front))
        population = Population(self.trials, self.settings, entries, self.rule_sets)
        before = population.best
        tried, work = population.generation(workers)
        if population.best != before and population.best is not None:
            recipe = next(workers.map(carrier, [population.best]))
            self.bred = self.race.of_recipe(workers, recipe)
            others = tuple(each for each in self.run.front if each.sentence != self.bred.sentence)
            self.run, work = replace(self.run, front=others, carried=recipe.carried), work + self.bred.work
        self.rule_sets = population.evolution.state
        self._report_front()
        entry = self._history_entry(tried, 0, work, distinct=len(population.ranked), rule_sets=population.spread())
        self.run = replace(self.run, history=(*self.run.history, entry))

    def _report_front(self) -> None:
        """The best so far includes what an unfinished generation has measured."""
        front = _front_of([*self.front, *self.unfinished.values(), *filter(None, [self.bred])])
        known = {entry.sentence: entry for entry in self.run.front}
        entries = tuple(
            known.get(each.sentence)
            or FrontEntry(each.sentence, measurement(self.trials, "search", np.array(each.results)))
            for each in front
        )
        costs = [*map(self.race.cost, front)]
        self.run = replace(self.run, front=entries, winner_index=int(np.argmin(costs)) if costs else 0)

    def _spread(self) -> tuple[float, ...]:
        losses = [member.loss for island in self.evolution.state.islands for member in island if member.loss < WORST]
        quartiles = np.quantile(losses, [0.25, 0.5, 0.75]) if losses else ()
        return tuple(float(self.trials.metrics[self.race.metric_column].from_loss(loss)) for loss in quartiles)

    def _history_entry(self, evaluated: int, dropped: int, work: int, **population: Any) -> Generation:
        best, last = self.run.winner.searched, (self.run.history or [Generation(0, 0, 0, 0, 0, 0.0, 0.0)])[-1]
        return Generation(
            generation=last.generation + 1,
            evaluated=last.evaluated + evaluated,
            dropped=last.dropped + dropped,
            work=last.work + work,
            best_score=best.scores[self.settings.metric],
            best_conditions=best.conditions,
            **population,
        )

    def _save(self) -> None:
        if self.folder:
            unfinished = list(self.unfinished.values())
            run, state = replace(self.run, front=()), self.evolution.state
            code = learning_code_digest()
            self.folder.save(Checkpoint(run, state, self.front, unfinished, code, self.rule_sets, self.bred))
            with suppress(PermissionError):  # On Windows a reader may hold run.json. The next generation tries again.
                self.folder.publish(self.run)

    def _judge(self, workers: Workers) -> None:
        """The verdict counts only once its model is made, so that the two files agree."""
        if not self._judged:
            judged = replace(self.run, verdict=judge(workers, self.trials, self.run, self.families))
            self._write_models(workers, {MODEL_FILE: judged.chosen_recipe(self.families)})
            self.run, self._judged = judged, True
            self._save()

    def _write_models(self, workers: Workers, recipes: dict[str, Recipe]) -> None:
        if self.folder and self.run.makes_models:
            models = whole_models(
                workers, self.trials, [*recipes.values()], self.settings.seed, with_errors=MODEL_FILE in recipes
            )
            for file, model in zip(recipes, models, strict=True):
                self.folder.save_model(file, model)

    def _confirm(self, workers: Workers) -> None:
        """Measure the front on fresh folds and the winner on the test tables. The winner goes first."""
        self._measure_afresh(workers, [self.run.winner_index])
        if self.trials.tables["test"] and not self.run.test:
            self.run = replace(self.run, test=next(self._measure(workers, [self.run.winner_index], "test")))
        self._measure_afresh(workers, range(len(self.run.front)))
        self._write_models(workers, {each.model_file: self._recipe(each) for each in self.run.front})

    def _measure_afresh(self, workers: Workers, places: Iterable[int]) -> None:
        front = list(self.run.front)
        places = [place for place in places if not front[place].fresh]
        for place, fresh in zip(places, self._measure(workers, places, "fresh"), strict=True):
            front[place] = replace(front[place], fresh=fresh)
            self.run = replace(self.run, front=tuple(front))

    def _measure(self, workers: Workers, places: list[int], purpose: Purpose) -> Iterator[Measurement]:
        recipes = [self._recipe(self.run.front[place]) for place in places]
        for results in measure(workers, recipes, purpose, self.trials.cells(purpose)):
            yield measurement(self.trials, purpose, results)

    def _recipe(self, entry: FrontEntry) -> Recipe:
        return self.run.recipe(entry.sentence, self.families)

    def _conclude_early(self, n_jobs: int, spare: float) -> None:
        self._report_front()
        if not self.stale:
            self._save()
        if not self.run.front:
            if self.stopped == "SIGINT":
                raise KeyboardInterrupt
            raise InputError(f"The search was ended by {self.stopped} before any learner had been measured in full.")
        timed, start = self.stopped == "time limit", time.monotonic()
        with suppress(Cancelled):
            # Without its verdict a run is of no use, so only a signal cuts that short.
            with self._grace(None if timed else _GRACE_SECONDS, n_jobs) as workers:
                self._judge(workers)
            with self._grace(max(0, _GRACE_SECONDS + spare * timed - (time.monotonic() - start)), n_jobs) as workers:
                self._confirm(workers)

    @contextmanager
    def _grace(self, seconds: float | None, n_jobs: int) -> Iterator[Workers]:
        with stopping(seconds) as grace, open_workers(self.trials, n_jobs, cancel=grace.flag) as workers:
            try:
                yield workers
            finally:
                self.stopped = grace.reason if grace.reason in ("SIGINT", "SIGTERM") else self.stopped


def _front_of(outcomes: list[Outcome]) -> list[Outcome]:
    complete = (Scored(each, each.loss, each.size) for each in outcomes if each.results is not None)
    return [scored.key for scored in front_of(complete)]
