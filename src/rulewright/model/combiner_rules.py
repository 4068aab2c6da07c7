"""What a combiner is made of: the models it combines, what its rules test, and the blends they choose."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import msgspec

from rulewright.model.fingerprint import Fingerprint
from rulewright.model.packed import PackedConditions, pack_conditions
from rulewright.model.rules import Condition
from rulewright.model.schema import Column, Schema
from rulewright.model.sets import Falling, Gaussian, Rising
from rulewright.model.summaries.bands import ErrorBands
from rulewright.model.summaries.records import CombinerSummary

SignalKind = Literal["prediction", "departure", "blend", "disagreement"]
NonNegative = Literal["", "always", "with the median"]
# The task of a long table that says which quantile a line gives.
LEVEL = "output_type_id"


class Member(msgspec.Struct, frozen=True):
    """A model whose predictions are combined."""

    name: str
    # One column, or one per class in the schema's order. Of two classes, a lone column is the later one's probability.
    columns: tuple[str, ...]


class Signal(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a gate tests, in the predictions' own units.

    prediction    the model's prediction
    departure     the model's prediction less the mean of the other members'
    blend         the answer of the first rule alone, which has no gates
    disagreement  the members' standard deviation; for classes, the root of the variance's mean over the classes
    """

    kind: SignalKind
    model: str = ""
    # The class whose probability is meant, as an index.
    output: int = 0


class Gate(msgspec.Struct, frozen=True, omit_defaults=True):
    signal: Signal
    set: Rising | Falling | Gaussian
    # The set's name, such as "medium". Without one it is named after its shape.
    name: str = ""


class Linear(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="form", tag="linear"):
    """The sum of each model's prediction times its weight, plus an offset."""

    models: tuple[str, ...]
    weights: tuple[float, ...]
    # One per class, or one in all for regression.
    offsets: tuple[float, ...]
    # The weight on the median of the members that the row has.
    median: float = 0.0


class Average(msgspec.Struct, frozen=True, tag_field="form", tag="average"):
    """An average of models and of further averages. `quad` is origin + sqrt(mean((part - origin)²))."""

    function: Literal["mean", "median", "quad"]
    parts: "tuple[str | Average, ...]"


Blend = Linear | Average


class BlendRule(msgspec.Struct, frozen=True, omit_defaults=True):
    """Its strength on a row is its certainty times the memberships of its gates and conditions, if it has any."""

    gates: tuple[Gate, ...]
    blend: Blend
    certainty: float = 1.0
    # Its mean share of the training rows.
    coverage: float | None = None
    # On columns that are no model's predictions: the context.
    conditions: tuple[Condition, ...] = ()
    # If set, it has no premise, and fits as far as none of the rules that have one does.
    otherwise: bool = False

    @property
    def is_gated(self) -> bool:
        return bool(self.gates or self.conditions)

    @property
    def models(self) -> frozenset[str]:
        """The models that it names, before or after THEN."""
        return frozenset(models_in(self.blend)) | {gate.signal.model for gate in self.gates if gate.signal.model}


def models_in(blend: Blend) -> Iterator[str]:
    """Each mention of a model, repeats included."""
    for part in blend.models if isinstance(blend, Linear) else blend.parts:
        if isinstance(part, str):
            yield part
        else:
            yield from models_in(part)


class BlendRuleBase(msgspec.Struct, frozen=True, dict=True, omit_defaults=True):
    """The fields of a `CombinerModel`, which describes them. Pickles go by position: append only, with a default."""

    schema: Schema
    members: tuple[Member, ...]
    rules: tuple[BlendRule, ...]
    dropped: tuple[str, ...] = ()
    log_floor: float | None = None
    origin: float = 0.0
    trained_on: Fingerprint | None = None
    shares_missing: bool = False
    reach: float | None = None
    margin: float = 0.0
    nonnegative: NonNegative = ""
    tasks: tuple[str, ...] = ()
    bands: ErrorBands | None = None
    summary: CombinerSummary | None = None
    quantile: float | None = None

    @property
    def n_rules(self) -> int:
        """The number of rules. An always-on rule counts."""
        return len(self.rules)

    @property
    def n_conditions(self) -> int:
        """The number of conditions. An interval on one signal or column counts once."""
        return sum(
            len({gate.signal for gate in rule.gates}) + len({condition.column for condition in rule.conditions})
            for rule in self.rules
        )

    @property
    def sorts_quantiles(self) -> bool:
        """Whether a row is one of a forecast's quantiles, whose answers are put in order."""
        return LEVEL in self.tasks

    @cached_property
    def member_columns(self) -> tuple[str, ...]:
        """The columns that hold the members' predictions."""
        return self.schema.sources_of(column for member in self.members for column in member.columns)

    @cached_property
    def context_columns(self) -> tuple[Column, ...]:
        """The columns that conditions name, derived or not."""
        tested = {condition.column for rule in self.rules for condition in rule.conditions}
        return tuple(column for column in self.schema.columns if column.name in tested)

    @cached_property
    def derived_columns(self) -> tuple[Column, ...]:
        """The derived columns that conditions name."""
        return tuple(column for column in self.context_columns if column.expression)

    @cached_property
    def used_columns(self) -> tuple[str, ...]:
        """The columns that the input must have."""
        return self.schema.sources_of([*self.member_columns, *(column.name for column in self.context_columns)])

    @cached_property
    def packed_conditions(self) -> PackedConditions:
        """The rules' conditions as arrays, for a matrix of `context_columns`."""
        return pack_conditions((rule.conditions for rule in self.rules), self.context_columns, True)

    @cached_property
    def uses_median(self) -> bool:
        """Whether any answer depends on the members' median."""
        return self.shares_missing or self.reach is not None or self.nonnegative == "with the median"

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each member's position, by its name."""
        return {member.name: position for position, member in enumerate(self.members)}

    @cached_property
    def signals(self) -> tuple[Signal, ...]:
        """What the gates test, each once."""
        return tuple(dict.fromkeys(gate.signal for rule in self.rules for gate in rule.gates))
