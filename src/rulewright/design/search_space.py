"""The learners that a grammar describes, set up for the evolution engine."""

import hashlib
from functools import lru_cache
from random import Random
from typing import Any

from rulewright.design.search_settings import GRAMMARS, SearchSettings, grammar_text
from rulewright.design.sentences import recipe_of, sentence_of
from rulewright.errors import InputError
from rulewright.evolution.codons import Codons
from rulewright.evolution.engine import REMEMBERED, Evolution, State
from rulewright.evolution.grammar import Words, parse_grammar, sentence
from rulewright.evolution.trees import Trees
from rulewright.files import PathLike
from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.named import EVOLVED, named_learners

# A learner has many settings that act together, so one offspring often changes several.
_REPEAT = 0.5
_CHECKED_SENTENCES = 500


class SearchSpace:
    def __init__(self, grammar: PathLike, settings: SearchSettings, regression: bool) -> None:
        self.settings, self.regression = settings, regression
        self.grammar = parse_grammar(grammar_text(grammar), str(grammar))
        self.representation: Codons | Trees = Trees(self.grammar, repeat=_REPEAT)
        if settings.strategy == "codons":
            self.representation = Codons(self.grammar, initialisation=settings.initialisation)
        if grammar not in GRAMMARS:
            self._check_blocks(grammar)

    def fingerprint(self) -> str:
        """Comments and layout are not part of it."""
        return hashlib.sha256(repr([rule.choices for rule in self.grammar.rules]).encode()).hexdigest()

    def evolution(self, state: State[Any, str] | None) -> Evolution[Any]:
        settings, key = self.settings, lru_cache(REMEMBERED // 5)(self._canonical)
        return Evolution(
            self.representation, settings.breeding(), settings.seed, starters=self._starters(), key=key, state=state
        )

    def _canonical(self, words: Words) -> str | None:
        """The one sentence for all that describe the same learner; None if it cannot learn these tables."""
        try:
            recipe = recipe_of(sentence(words))
        except InputError:
            return None
        return sentence_of(recipe) if isinstance(recipe, AdditiveRecipe) or not self.regression else None

    def _starters(self) -> list[str]:
        """Additive ones first: they are the quicker, and the first few run in full to set the pace."""
        start = self.settings.start
        if start == "none":
            return []
        recipes = [recipe for name, recipe in named_learners().items() if start == "named" or name not in EVOLVED]
        additive = [recipe for recipe in recipes if isinstance(recipe, AdditiveRecipe)]
        return [sentence_of(recipe) for recipe in dict.fromkeys(additive + ([] if self.regression else recipes))]

    def _check_blocks(self, source: PathLike) -> None:
        """A misspelt block would otherwise only make its sentences lose, and nobody would know."""
        trees, random = Trees(self.grammar), Random(0)
        for text in dict.fromkeys(trees.create(random).sentence for _ in range(_CHECKED_SENTENCES)):
            try:
                recipe_of(text)
            except InputError as error:
                raise InputError(f"{source} gives a sentence that is not a learner. {error}") from error
