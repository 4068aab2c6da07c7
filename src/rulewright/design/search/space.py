"""The learners that a grammar describes, set up for the evolution engine."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache, partial
from importlib.resources import files
from pathlib import Path
from random import Random
from typing import Any

from msgspec.structs import replace

from rulewright.design.formulas.selection import with_formulas
from rulewright.design.learner_files import named_recipes
from rulewright.design.run_record import Run
from rulewright.design.search_settings import GRAMMARS, SearchSettings
from rulewright.design.sentences import Families, recipe_of, sentence_of
from rulewright.errors import InputError, suggestion
from rulewright.evolution.codons import Codons
from rulewright.evolution.engine import REMEMBERED, Evolution, State, spelling
from rulewright.evolution.grammar import Grammar, Words, parse_grammar, sentence
from rulewright.evolution.trees import Trees
from rulewright.files import PathLike
from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.named import SHIPPED, named_learners
from rulewright.model.schema import Task

# A learner has many settings that act together, so one offspring often changes several.
_REPEAT = 0.5
_CHECKED_SENTENCES = 500
_CARRYING_RULE = "\n<carrying>"
# Where a search over sites begins.
_USUAL_CARRYING = "carry=60 firmness=1.5 freedom=0.6 carryPrice=0.02"
_SHIPPED = files("rulewright.design") / "grammars"


def grammar_text(grammar: PathLike) -> str:
    """The BNF of a shipped grammar, or of a file."""
    if grammar in GRAMMARS:
        return (_SHIPPED / f"{grammar}.bnf").read_text(encoding="utf-8")
    if not Path(grammar).is_file():
        raise InputError(
            f"There is no grammar or file named {str(grammar)!r}.{suggestion(str(grammar), GRAMMARS)} "
            f"The shipped grammars are {', '.join(GRAMMARS)}."
        )
    return Path(grammar).read_text(encoding="utf-8-sig", errors="replace")


def for_sites(full: str) -> str:
    """Of the full grammar, the blocks for carried rules. The others are `default`'s, so that a large site has those."""
    start = f"<learner> ::= {sentence_of(named_learners()['default'])} <carrying>"
    return f"{start}\n{full[full.index(_CARRYING_RULE) :]}"


def grammar_of(run: Run) -> str | None:
    """The text that a stored run searches. Version 1 kept only its fingerprint, by which a shipped one is found."""
    if run.grammar_text:
        return run.grammar_text
    released = (file.read_text(encoding="utf-8") for file in (_SHIPPED / "released").iterdir())
    return next((text for text in released if _fingerprint(parse_grammar(text)) == run.grammar_fingerprint), None)


def _fingerprint(grammar: Grammar) -> str:
    """Comments and layout are not part of it."""
    return hashlib.sha256(repr([rule.choices for rule in grammar.rules]).encode()).hexdigest()


class SearchSpace:
    def __init__(self, text: str, source: str, settings: SearchSettings, task: Task, families: Families) -> None:
        self.settings, self.task, self.families = settings, task, families
        self.grammar = parse_grammar(text, source)
        self.fingerprint = _fingerprint(self.grammar)
        self.representation: Codons | Trees = Trees(self.grammar, repeat=_REPEAT)
        if settings.strategy == "codons":
            self.representation = Codons(self.grammar, initialisation=settings.initialisation)
        if settings.grammar not in GRAMMARS:
            self._check_blocks(source)

    def evolution(self, state: State[Any, str] | None, formulas: Sequence[str] = ()) -> Evolution[Any]:
        """Every learner that can carries the `formulas`."""
        settings, key = self.settings, lru_cache(REMEMBERED // 5)(partial(self._canonical, formulas))
        return Evolution(
            self.representation,
            settings.breeding(),
            settings.seed,
            starters=spelling(self.representation, self._starters()),
            key=key,
            state=state,
        )

    def _canonical(self, formulas: Sequence[str], words: Words) -> str | None:
        """The one sentence for all that describe the same learner; None if it cannot learn these tables."""
        try:
            recipe = recipe_of(sentence(words), self.families)
        except InputError:
            return None
        if isinstance(recipe, AdditiveRecipe) and not self.settings.carry:  # There are no rules to carry.
            recipe = replace(recipe, carry=0)
        if isinstance(recipe, AdditiveRecipe) and self.settings.grammar == "full" and self.settings.verdict:
            recipe = replace(recipe, plain=True)  # A winner is not to gain by rules that nobody would accept.
        return sentence_of(with_formulas(recipe, formulas)) if self.task in recipe.tasks else None

    def _starters(self) -> list[str]:
        start = self.settings.start
        names = [name for name in named_recipes(self.task) if start == "named" or name not in SHIPPED]
        sentences = list(dict.fromkeys(sentence_of(named_learners()[name]) for name in names))
        carrying = [f"{sentence_of(named_learners()['default'])} {_USUAL_CARRYING}"] * self.settings.carry
        return [] if start == "none" else carrying + sentences

    def _check_blocks(self, source: PathLike) -> None:
        """A misspelt block would otherwise only make its sentences lose, and nobody would know."""
        trees, random = Trees(self.grammar), Random(0)
        for text in dict.fromkeys(trees.create(random).sentence for _ in range(_CHECKED_SENTENCES)):
            try:
                recipe_of(text, self.families)
            except InputError as error:
                raise InputError(f"{source} gives a sentence that is not a learner. {error}") from error
