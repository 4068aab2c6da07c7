"""What every fit takes and gives."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from rulewright.data.dataset import Dataset
from rulewright.data.evidence import as_evidence
from rulewright.model.links import Link, link_for
from rulewright.model.packed import PackedRules
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Rule
from rulewright.model.schema import Column, Label, Schema
from rulewright.model.sets import Falling, Rising, Trapezoid

Prepared = TypeVar("Prepared")


@dataclass(frozen=True)
class Loss:
    """What rules for a number minimise."""

    name: str = "auto"
    quantile: float | None = None
    # Whether rules multiply or add. None leaves it to held-out rows, if the loss allows both.
    multiplies: bool | None = None
    # For grades: where a pilot fit puts the borders between them.
    cutpoints: tuple[float, ...] = ()

    @property
    def level(self) -> float | None:
        """The quantile that is predicted, if one is."""
        return 0.5 if self.name == "absolute_error" else self.quantile

    @classmethod
    def of(cls, model: RuleModel) -> "Loss":
        """The reverse of `stated`."""
        return cls(model.loss or "auto", model.quantile)

    def stated(self) -> dict[str, Any]:
        """As the fields of a model."""
        return {"loss": None if self.name in ("auto", "squared_error") else self.name, "quantile": self.quantile}


@dataclass(frozen=True)
class Guidance:
    """What the user requires of a model, whichever learner makes it."""

    max_conditions: int | None = None
    # Column name -> 1 if it may only raise the outcome (of two classes, the later), -1 if it may only lower it.
    monotone: Mapping[str, int] = field(default_factory=dict)
    # Rules to keep and build on. Their weights are fitted anew.
    initial_rules: tuple[Rule, ...] = ()
    # Column name -> set name -> set, in place of automatic ones.
    fuzzy_sets: Mapping[str, Mapping[str, Rising | Falling | Trapezoid]] = field(default_factory=dict)
    loss: Loss = Loss()
    max_rule_length: int | None = None  # The columns that one rule may test.
    derived: tuple[Column, ...] = ()
    # Whether rules may draw on which values are missing.
    missing_rules: bool = True
    # The class whose risk the initial rules stated.
    positive: Label | None = None

    def linked(self, multiplies: bool) -> "Guidance":
        """With a number's rules bound to multiply, or to add."""
        return replace(self, loss=replace(self.loss, multiplies=multiplies))


@dataclass(eq=False)
class Training:
    """Training rows, with the bins, sort orders and membership tables that all candidates share.

    Its dataset holds each observation once, with weights that count evidence, whatever it was given.
    """

    dataset: Dataset
    seed: int = 0
    guidance: Guidance = field(default_factory=Guidance)
    _prepared: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        self.dataset = as_evidence(self.dataset)

    def on(self, dataset: Dataset) -> "Training":
        """The same seed and guidance, for other rows or columns."""
        return self if dataset is self.dataset else Training(dataset, self.seed, self.guidance)

    def shared(self, key: Hashable, prepare: Callable[[], Prepared]) -> Prepared:
        """`prepare()`, once per key. Keys must be few. Two threads may both prepare, and get equal results."""
        if key not in self._prepared:
            self._prepared[key] = prepare()
        return self._prepared[key]


class Fit(NamedTuple):
    rules: PackedRules  # For a matrix of all the dataset's columns, followed by the `derived` ones.
    work: int  # Cells visited, roughly nanoseconds. It depends on the recipe and the rows alone.
    link: str | None = None  # None is the usual one for the rules' inference.
    derived: tuple[Column, ...] = ()
    details: Mapping[str, Any] = {}  # Further fields of the `RuleModel`, such as a baseline.

    def link_function(self, schema: Schema) -> Link | None:
        """As the model will have it, unless it is the usual one."""
        start, ceiling = self.details.get("start", ()), self.details.get("ceiling")
        return link_for(self.link, schema, start, ceiling) if self.link else None
