"""A learner as users hold one: by name, as a file, or as a sentence of the grammar."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from rulewright.design.sentences import Families, pseudocode, recipe_of, sentence_of
from rulewright.errors import InputError, suggestion
from rulewright.files import PathLike, read_document, write_document
from rulewright.learning.family import Recipe
from rulewright.learning.named import named_learners
from rulewright.model.schema import Task

LEARNER_FILE = "learner.json"  # In a run's folder.


class _Stored(msgspec.Struct):
    """The sentence outlives any change in how recipes are laid out."""

    sentence: str


@dataclass(frozen=True, repr=False)
class Learner:
    """A rule-learning algorithm. Printing it shows its pseudocode and its sentence.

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
        """Its building blocks, which work wherever a learner's name does."""
        return sentence_of(self.recipe)

    def save(self, path: PathLike) -> None:
        """Write a JSON file, which `load_learner` opens and `learner=` takes.

        Parameters
        ----------
        path : str or path
        """
        save_sentence(path, self.sentence)

    def __str__(self) -> str:
        return f"{pseudocode(self.recipe)}\n\nSentence: {self.sentence}"

    def __repr__(self) -> str:
        return f"<Learner {self.name or self.sentence}>"


LearnerLike = PathLike | Learner | Recipe


def save_sentence(path: PathLike, sentence: str) -> None:
    write_document(path, "learner", _Stored(sentence))


def named_recipes(task: Task) -> dict[str, Recipe]:
    """The named learners that suit a task."""
    return {name: recipe for name, recipe in named_learners().items() if task in recipe.tasks}


def load_learner(path: PathLike, families: Families = ()) -> Learner:
    """Open a learner's file, or the best learner in a run's folder.

    Parameters
    ----------
    path : str or path
    families : list of recipe classes, optional
        Your own, if the learner is of one. A file holds a sentence and never any code.

    Returns
    -------
    Learner
    """
    file = Path(path, LEARNER_FILE) if Path(path).is_dir() else Path(path)
    if not file.exists():
        raise InputError(f"There is no learner file {file}.")
    sentence = read_document(file, "learner", _Stored).sentence
    try:
        return Learner(recipe_of(sentence, families), os.fspath(path))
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
        return Learner(recipe_of(sentence_of(learner), [type(learner)]))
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
