"""A learner as users hold one: by name, as a file, or as a sentence of the grammar."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from rulewright.design.sentences import Families, pseudocode, recipe_of, sentence_of
from rulewright.errors import InputError, concerning, suggestion
from rulewright.files import PathLike, read_document, write_document
from rulewright.learning.additive.recipe import carried_by, holding
from rulewright.learning.carried import Carried
from rulewright.learning.family import Recipe
from rulewright.learning.named import named_learners
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import Task
from rulewright.model.validation import check_fingerprint, check_rule_model

LEARNER_FILE = "learner.json"  # In a run's folder.


class _Stored(msgspec.Struct, omit_defaults=True):
    """The sentence outlives any change in how recipes are laid out."""

    sentence: str
    carried: Carried | None = None


@dataclass(frozen=True, repr=False)
class Learner:
    """A rule-learning algorithm. Printing it shows its pseudocode, its sentence and any rules that it carries.

    Parameters
    ----------
    recipe : Recipe
        Its settings, whose class is its family.
    name : str, optional
        What to call it in results.
    """

    recipe: Recipe
    name: str = field(default="", compare=False)

    @property
    def sentence(self) -> str:
        """Its building blocks, which work wherever a learner's name does. They do not hold its `rules`."""
        return sentence_of(self.recipe)

    @property
    def rules(self) -> RuleModel | None:
        """The rules that it carries to each table, if it has any."""
        carried = carried_by(self.recipe)
        return carried.model if carried else None

    def steps(self) -> str:
        """Its pseudocode and its sentence."""
        return f"{pseudocode(self.recipe)}\n\nSentence: {self.sentence}"

    def save(self, path: PathLike) -> None:
        """Write a JSON file, which `load_learner` opens and `learner=` takes.

        Parameters
        ----------
        path : str or path
        """
        save_sentence(path, self.sentence, carried_by(self.recipe))

    def __str__(self) -> str:
        if not (carried := carried_by(self.recipe)):
            return self.steps()
        origin = f", from {carried.sites:,} sites" * (carried.sites > 1)
        return f"{self.steps()}\n\nThe carried rules{origin}:\n{carried.model}"

    def __repr__(self) -> str:
        return f"<Learner {self.name or self.sentence}>"


LearnerLike = PathLike | Learner | Recipe


def save_sentence(path: PathLike, sentence: str, carried: Carried | None = None) -> None:
    write_document(path, "learner", _Stored(sentence, carried))


def check_carried(carried: Carried | None, path: PathLike) -> None:
    """Kernels trust a model, so one from a file is checked first."""
    if carried:
        with concerning(f"{path} is damaged"):
            check_rule_model(carried.model)
            for trace in carried.traces:
                check_fingerprint(trace.fingerprint)


def named_recipes(task: Task) -> dict[str, Recipe]:
    """The named learners that suit a task."""
    return {name: recipe for name, recipe in named_learners().items() if task in recipe.tasks}


def load_learner(path: PathLike, families: Families = ()) -> Learner:
    """Open a learner's file, or the best learner in a run's folder.

    Parameters
    ----------
    path : str or path
    families : list of recipe classes, optional
        Your own, if the learner is of one. A file holds a sentence, perhaps rules, and never any code.

    Returns
    -------
    Learner
    """
    file = Path(path, LEARNER_FILE) if Path(path).is_dir() else Path(path)
    if not file.exists():
        raise InputError(f"There is no learner file {file}.")
    stored = read_document(file, "learner", _Stored)
    check_carried(stored.carried, file)
    try:
        return Learner(holding(recipe_of(stored.sentence, families), stored.carried), os.fspath(path))
    except InputError as error:
        raise InputError(f"{file}: {error} A family of your own opens by load_learner(path, families).") from error


def resolve_learner(learner: LearnerLike) -> Learner:
    """Text is a learner's name, else a path, else a sentence."""
    if isinstance(learner, Learner):
        return learner
    if isinstance(learner, os.PathLike):
        return load_learner(learner)
    if isinstance(learner, Recipe):
        # Kernels trust the ranges that sentences check.
        return Learner(holding(recipe_of(sentence_of(learner), [type(learner)]), carried_by(learner)))
    if not isinstance(learner, str):
        raise InputError(f"A learner is a name, a file, a sentence or a Learner, not {learner!r}.")
    named, name = named_learners(), learner.casefold()
    if name in named:
        return Learner(named[name], name)
    # Unlike Path.exists, this takes a sentence that is too long to be a file's name.
    if os.path.exists(learner) or learner.endswith(".json"):  # noqa: PTH110
        return load_learner(learner)
    if len(learner.split()) > 1:
        return Learner(recipe_of(learner))
    raise InputError(
        f"There is no learner or file named {learner!r}.{suggestion(learner, named)} "
        f"The named learners are {', '.join(named)}."
    )
