"""What a family of learners is: a recipe class, whose fields are its options and whose methods fit and describe it."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from textwrap import fill
from typing import Any, ClassVar, NamedTuple, Self, get_type_hints

import msgspec

from rulewright.compiled import CancelFlag
from rulewright.errors import InputError
from rulewright.learning.training import Fit, Training
from rulewright.model.packed import unpack_conditions
from rulewright.model.rules import Condition, Rule
from rulewright.model.schema import Task

_INDENT = "    "
_LINE_WIDTH = 112

_MOST_DIFFERENCES = 4


@dataclass(frozen=True, eq=False)
class Option:
    """All there is to say about one field of a recipe, as in ``beam: Annotated[int, Option(gene="beam", ...)] = 1``.

    Parameters
    ----------
    words : mapping
        Words that each stand for one value. The empty word marks a value that goes unsaid.
    gene : str
        Numbers are written ``gene=number``.
    low, high : int or float
        The gene's range, ends included. Its numbers are whole if both ends are.
    formula : str
        Formulas are written ``formula { text }``.
    tidy : callable
        Checks a formula's text, and returns what the recipe holds.
    idle : callable
        Whether the option has no effect in a recipe. It is then reset to its default, and goes unsaid.
    says : str, mapping or callable
        Its part of the pseudocode: a template for the value, a text for each value, or a function of the recipe.
    silent_at : object
        A value for which the template says nothing.
    step : str
        The line of the family's `outline` that it joins. By default it has a line of its own, at the top.
    after : str
        The field that it follows in a sentence, if not the one declared before it. Pickled recipes fix the fields'
        order, and stored runs the sentences'.
    held : bool
        Whether the field is data that the recipe holds beside its sentence, and no building block.
    """

    words: Mapping[str, Any] = field(default_factory=dict)
    gene: str = ""
    low: float = 0
    high: float = 0
    formula: str = ""
    tidy: Callable[[str], Any] = str
    idle: Callable[[Any], object] = lambda recipe: False
    says: str | Mapping[Any, str] | Callable[[Any], str] = ""
    silent_at: object = None
    step: str = ""
    after: str = ""
    held: bool = False


class Begun(NamedTuple):
    """A fit that has gone far enough to tell whether it will end as another did."""

    finish: Callable[[], Fit]  # Its work does not include that so far.
    work: int = 0
    key: Hashable = None  # On one training set, fits with the same key finish alike. None is like no other.


class Recipe(msgspec.Struct, frozen=True):
    """A learner's frozen settings. Each subclass is a family of learners.

    To add a building block, subclass a family with ``frozen=True``, give it an `opening` of its own and a field that is
    annotated with an `Option`, and override `fit`.

    Attributes
    ----------
    opening : str
        The word that the family's sentences start with.
    tasks : tuple of str
        What it can learn.
    outline : mapping
        The lines of its pseudocode by name, each as its depth and its fixed words. Options add to them.
    """

    opening: ClassVar[str] = ""
    tasks: ClassVar[tuple[Task, ...]] = ()
    outline: ClassVar[Mapping[str, tuple[int, str]]] = {}

    def fit(self, training: Training, cancel: CancelFlag) -> Fit:
        """Learn rules from the training rows.

        Parameters
        ----------
        training : Training
            The rows, the seed and what the user requires.
        cancel : array of shape (1,)
            Once it is not 0, the result is not wanted any more.

        Returns
        -------
        Fit
            The rules as arrays over all of the dataset's columns, and the work that they took.
        """
        raise NotImplementedError

    def begin(self, training: Training, cancel: CancelFlag) -> Begun:
        """`fit` in two parts, so that a search can skip the second where it knows the result. By default, all of it.

        Parameters
        ----------
        training : Training
        cancel : array of shape (1,)
        """
        return Begun(partial(self.fit, training, cancel))

    def premises(self, training: Training, fit: Fit) -> list[tuple[Condition, ...]]:
        """The conditions of each rule that `fit` gave, with any names that their fuzzy sets have.

        Parameters
        ----------
        training : Training
        fit : Fit
        """
        return unpack_conditions(fit.rules.conditions, training.dataset.schema.columns)

    def arranged(self, training: Training, rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
        """The finished rules, in the order to print them.

        Parameters
        ----------
        training : Training
        rules : tuple of Rule
        """
        return rules

    def canonical(self) -> Self:
        """The one recipe that stands for all that learn alike."""
        defaults = type(self)()
        idle = {name: getattr(defaults, name) for name, option in options_of(type(self)).items() if option.idle(self)}
        return msgspec.structs.replace(self, **idle)


@cache
def options_of(family: type[Recipe]) -> dict[str, Option]:
    """Each field's option, in the order of a sentence."""
    hints = get_type_hints(family, include_extras=True)
    order: list[str] = []
    options = {}
    for name in family.__struct_fields__:
        option = next((note for note in getattr(hints[name], "__metadata__", ()) if isinstance(note, Option)), None)
        if option is None:
            raise InputError(f"The field {name!r} of {family.__name__} must be annotated with an Option.")
        if not option.held:
            order.insert(order.index(option.after) + 1 if option.after else len(order), name)
            options[name] = option
    return {name: options[name] for name in order}


def blocks_of(option: Option) -> list[str]:
    """Its words, with a gene as `gene=` and a formula as `formula {`."""
    return [
        *filter(None, (*option.words, option.gene and f"{option.gene}=", option.formula and f"{option.formula} {{"))
    ]


def read_block(option: Option, block: str, argument: str) -> Any:
    """`argument` is a gene's number or a formula's text."""
    if block in option.words:
        return option.words[block]
    if block.endswith("{"):
        return option.tidy(argument)
    whole = isinstance(option.low, int) and isinstance(option.high, int)
    try:
        number = int(argument) if whole else float(argument)
        if option.low <= number <= option.high:
            return number
    except ValueError:
        pass
    kind = "whole number" if whole else "number"
    raise InputError(f"{option.gene} takes a {kind} from {option.low:g} to {option.high:g}, not {argument!r}.")


def write_block(option: Option, value: Any) -> str:
    for word, meaning in option.words.items():
        if meaning == value:
            return word
    if option.formula:
        return f"{option.formula} {{ {value} }}"
    if not option.gene:
        raise InputError(f"None of the building blocks {', '.join(blocks_of(option))} stands for {value!r}.")
    return f"{option.gene}={str(value).removesuffix('.0')}"


def _clause(option: Option, recipe: Recipe, value: Any) -> str:
    if not isinstance(option.says, str):
        return option.says.get(value, "") if isinstance(option.says, Mapping) else option.says(recipe)
    if value == option.silent_at or not write_block(option, value):
        return ""
    return option.says.format(f"{value:g}" if isinstance(value, float) else value)


def active_options(recipe: Recipe) -> list[tuple[Option, Any]]:
    """Those that have an effect, each with its value."""
    options = options_of(type(recipe)).items()
    return [(option, getattr(recipe, name)) for name, option in options if not option.idle(recipe)]


def _contrasted(own: str, usual: str, name: str) -> str:
    """As in `for 14 [default: 6] steps`."""
    if not (own and usual):
        return f"{own} [new]" if own else f"[only {name}: {usual}]"
    ours, theirs, ending = own.split(), usual.split(), list[str]()
    while min(len(ours), len(theirs)) > 1 and ours[-1] == theirs[-1]:
        ending.insert(0, ours.pop())
        theirs.pop()
    shared = next(at for at in range(len(theirs)) if ours[at : at + 1] != [theirs[at]] or at == len(theirs) - 1)
    return " ".join([*ours, f"[{name}: {' '.join(theirs[shared:])}]", *ending])


def differences(recipe: Recipe, other: Recipe, name: str) -> list[str]:
    """The lines of a recipe's pseudocode that differ most from the `other`'s, each change with what that one does."""
    if not isinstance(recipe, type(other)):
        return [f"it is of another family than {name}, so every step differs"]
    ours, theirs = (
        {option: _clause(option, each, value) for option, value in active_options(each)} for each in (recipe, other)
    )
    steps: dict[str, list[str]] = {step: [fixed] for step, (_, fixed) in recipe.outline.items()}
    changes: dict[str, float] = {}
    for key, option in options_of(type(recipe)).items():
        own, usual = ours.get(option, ""), theirs.get(option, "")
        if own != usual:
            size = _change(getattr(recipe, key), getattr(other, key)) if own and usual else 1.0
            changes[option.step] = changes.get(option.step, 0.0) + size
            own = _contrasted(own, usual, name)
        steps.setdefault(option.step, []).append(own)
    shown = sorted(changes, key=changes.__getitem__, reverse=True)[:_MOST_DIFFERENCES]
    lines = [", ".join(filter(None, clauses)) for step, clauses in steps.items() if step in shown]
    return lines + [f"and differ less in {len(changes) - len(shown)} more of its steps"] * (len(changes) > len(shown))


def _change(one: Any, other: Any) -> float:
    """From 0 to 1, which a number reaches when it doubles."""
    numbers = all(isinstance(each, int | float) and each > 0 for each in (one, other))
    return min(abs(math.log2(one / other)), 1.0) if numbers else 1.0


def describe(recipe: Recipe) -> str:
    """The family's outline, filled in by the options."""
    said = [(option.step, _clause(option, recipe, value)) for option, value in active_options(recipe)]
    lines = [(0, text) for step, text in said if text and step not in recipe.outline]
    for name, (depth, fixed) in recipe.outline.items():
        if clauses := [*filter(None, (fixed, *(text for step, text in said if step == name)))]:
            lines.append((depth, ", ".join(clauses)))
    return "\n".join(
        fill(
            text + ":" * (next_depth > depth),
            _LINE_WIDTH,
            initial_indent=_INDENT * depth,
            subsequent_indent=_INDENT * depth + "  ",
            break_on_hyphens=False,
        )
        for (depth, text), (next_depth, _) in zip(lines, [*lines[1:], (0, "")], strict=True)
    )
