"""What a model remembers of how its rules met the training rows. Every figure is coarse, and of many rows."""

import msgspec

from rulewright.model.schema import Column


class TrainingSummary(msgspec.Struct, frozen=True, omit_defaults=True):
    # How many rows the figures were taken from, to one digit.
    rows: int
    # For each condition, rule after rule: how well a typical row fits it.
    typical_fits: tuple[float, ...]
    # For each tested column: its part of the squared shares. Empty where shares are slow to work out.
    importances: tuple[float, ...] = ()
    # How the model's score was spread.
    score: Column | None = None


class Resampled(msgspec.Struct, frozen=True, omit_defaults=True):
    """How sure each rule is, by the bootstrap. A figure that does not apply is empty."""

    count: int
    # The 95% interval of each rule's weight, or of its factor where rules multiply.
    lower: tuple[float, ...] = ()
    upper: tuple[float, ...] = ()
    # In how many of the resamples the learner searched afresh, and for each rule the share of those that found it.
    searches: int = 0
    found: tuple[float, ...] = ()


class CombinerSummary(msgspec.Struct, frozen=True):
    rows: int
    score: Column
    # For each member, how its `standings` were spread.
    members: tuple[Column, ...]
