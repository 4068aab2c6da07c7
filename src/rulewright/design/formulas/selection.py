"""The first part of a search: choosing the derived columns that its learners will carry.

Formulas are bred against the errors of the leader, which at first is `default`. The best are then tried in earnest, by
the search's own folds and metric. One that helps joins the leader, and the next are bred against what is still wrong.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from rulewright.design.formulas.breeding import Request, breed_formulas, shared_numbers
from rulewright.design.search.racing import WORK_UNIT, Outcome, Race
from rulewright.design.sentences import recipe_of, sentence_of
from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.family import Recipe
from rulewright.learning.named import named_learners
from rulewright.model.text.declarations import expression_text
from rulewright.parallel.workers import Workers

# With fewer, a formula that fits them is mostly luck.
_FEWEST_ROWS = 300
_MOST_ROUNDS = 6
# A column must gain this share of the loss, and this many standard errors.
_WORTHWHILE, _CLEAR = 0.01, 1.5
# Of the search's effort. No round begins once it is spent.
_SHARE_OF_EFFORT = 0.5


def with_formulas(recipe: Recipe, formulas: Sequence[str]) -> Recipe:
    """Only learners whose rules add up can carry any, and one that has its own keeps those."""
    if not (formulas and isinstance(recipe, AdditiveRecipe)) or recipe.derived:
        return recipe
    return replace(recipe, derived=" ; ".join(formulas))


class Invention:
    """Every learner that it measures goes into `known`, where an interrupted try has left its own."""

    def __init__(self, race: Race, workers: Workers, known: dict[str, Outcome]) -> None:
        self.race, self.workers, self.known = race, workers, known
        self.breeding_work = 0
        self._measured: dict[str, Outcome] = {}

    def formulas(self) -> tuple[str, ...]:
        settings, datasets = self.race.settings, [table.dataset for table in self.race.trials.tables["search"]]
        columns = shared_numbers(datasets)
        if len(columns) < 2 or sum(map(len, datasets)) < _FEWEST_ROWS:
            return ()
        kept: tuple[str, ...] = ()
        self._losses([kept])  # At once, so that even a short time limit has a result.
        for round_ in range(_MOST_ROUNDS):
            # The target itself is explained once too: a formula may do in one column what the leader does in many.
            recipes = [recipe_of(self._sentence(kept)), *([] if round_ else [None])]
            seed = settings.seed * _MOST_ROUNDS + round_
            offers = self._offers([Request(recipe, columns, settings, seed) for recipe in recipes])
            before, kept = kept, self._extended(kept, [each for each in offers if each not in kept])
            work = self.breeding_work + sum(each.work for each in self._measured.values())
            if kept == before or (settings.effort and work > _SHARE_OF_EFFORT * settings.effort * WORK_UNIT):
                break
        kept, leader = self._without_idle(kept), self.known[self._sentence(())]
        self.known[leader.sentence] = leader._replace(work=leader.work + self.breeding_work)  # It counts in the budget.
        return kept

    def _offers(self, requests: list[Request]) -> list[str]:
        results = list(self.workers.map(breed_formulas, requests))
        self.breeding_work += sum(each.work for each in results)
        return list(dict.fromkeys(expression_text(formula) for each in results for formula in each.formulas))

    def _extended(self, kept: tuple[str, ...], offers: list[str]) -> tuple[str, ...]:
        """With the best offer, or with all that help, if that is clearly better."""
        ranked = sorted(zip(self._losses([(*kept, each) for each in offers]), offers, strict=True))
        helpful = [offer for _, offer in ranked if self._clearly_better((*kept, offer), kept)]
        alone, together = (*kept, *helpful[:1]), (*kept, *helpful)
        return together if self._clearly_better(together, alone) else alone

    def _without_idle(self, kept: tuple[str, ...]) -> tuple[str, ...]:
        """A later column may have taken over an earlier one's part."""
        for formula in kept[:-1]:
            others = tuple(each for each in kept if each != formula)
            kept = kept if self._clearly_better(kept, others) else others
        return kept

    def _clearly_better(self, formulas: tuple[str, ...], others: tuple[str, ...]) -> bool:
        ours, theirs = self._losses([formulas, others])
        return theirs - ours > max(_WORTHWHILE * abs(theirs), _CLEAR * self._standard_error())

    def _standard_error(self) -> float:
        """Of a difference in loss. A greedy fit is lucky or not, which shows in how the gaps vary by fold."""
        losses = np.array([each.results for each in self._measured.values()])[..., self.race.metric_column]
        learners, folds = losses.shape
        luck = losses - losses.mean(axis=0) - losses.mean(axis=1, keepdims=True) + losses.mean()
        return math.sqrt(2 * (luck**2).sum() / max(1, (learners - 1) * (folds - 1)) / folds)

    def _sentence(self, formulas: Sequence[str]) -> str:
        return sentence_of(with_formulas(named_learners()["default"], formulas))

    def _losses(self, choices: list[tuple[str, ...]]) -> list[float]:
        sentences = [self._sentence(formulas) for formulas in choices]
        for outcome in self.race.in_full(self.workers, [s for s in dict.fromkeys(sentences) if s not in self.known]):
            self.known[outcome.sentence] = outcome
        self._measured |= {sentence: self.known[sentence] for sentence in sentences}
        # A formula may gain nothing in loss, and yet do the work of many conditions.
        return [self.race.cost(self.known[sentence]) for sentence in sentences]
