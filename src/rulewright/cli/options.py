"""Options that several commands share. Importing this loads no numerical library."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import cyclopts
from cyclopts import Parameter

from rulewright.tables.options import FileOptions, OutcomeOptions, ReadingOptions

Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]
Seed = Annotated[
    int,
    Parameter(help="The same seed gives the same result.", validator=cyclopts.validators.Number(gte=0, lt=2**32)),
]
Time = Annotated[str | None, Parameter(help="A column of dates or numbers: validation then trains on the past only.")]
Group = Annotated[str | None, Parameter(help="A column whose groups are never split between training and validation.")]
MetricName = Annotated[
    str | None,
    Parameter(
        help="What to judge by. For classes: accuracy, balanced_accuracy, log_loss, auc, brier, f1 or blend. For a "
        "number: rmse, mae, rmsle, r2, deviance or pinball. For survival: concordance."
    ),
]


def validation_manner(time: str | None, group: str | None) -> str:
    """What follows the number of folds in a heading, as in ", forward in day"."""
    return "".join(f", {how} {name}" for how, name in (("forward in", time), ("grouped by", group)) if name)


_flattened = Parameter(
    name="*", group=cyclopts.Group("Reading tables", sort_key=1), show_default=False, negative_iterable=()
)


@_flattened
@dataclass(frozen=True, kw_only=True)
class FormatOptions(FileOptions):
    """For commands that read rows for an existing model."""


@_flattened
@dataclass(frozen=True, kw_only=True)
class TableOptions(ReadingOptions):
    """For commands that fit.

    Parameters
    ----------
    target
        The column to predict, given once or once per table. By default the file's declared output, else one named
        target, class or label, else the last.
    """

    target: tuple[str, ...] = ()  # type: ignore[assignment]


@Parameter(name="*", group=cyclopts.Group("The outcome", sort_key=0), show_default=False, negative_iterable=())
@dataclass(frozen=True, kw_only=True)
class Outcome(OutcomeOptions):
    """For commands that learn rules."""


@Parameter(name="*", group=cyclopts.Group("Your own knowledge", sort_key=0), show_default=False, negative_iterable=())
@dataclass(frozen=True, kw_only=True)
class Knowledge:
    """What the user requires of the model.

    Parameters
    ----------
    max_conditions
        A hard limit on the conditions in all rules together.
    class_weight
        "balanced", or CLASS=WEIGHT. Repeat for several classes.
    forbid
        A column that no rule may test. Repeat for several.
    increasing
        A column that may only raise the outcome: the number, grade or hazard, or the probability of --positive if that
        is given, or else of the later of two classes. Repeat for several.
    decreasing
        A column that may only lower the outcome. Repeat for several.
    start_from
        A model or a text file whose rules are kept and built on.
    refit
        A model or its edited text. Its rules stay as they are, and only their weights are fitted.
    fuzzy_sets
        A JSON file of named sets, such as {"age": {"old": [50, 70, null, null]}}.
    derive
        A column to work out for rules to test, such as "share = debt / income". Repeat for several.
    max_rule_length
        The most columns that one rule may test.
    missing_rules
        Let rules draw on which values are missing. Otherwise a missing value counts as a typical one.
    """

    max_conditions: int | None = None
    class_weight: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    start_from: Path | None = None
    refit: Path | None = None
    fuzzy_sets: Path | None = None
    derive: tuple[str, ...] = ()
    max_rule_length: int | None = None
    missing_rules: Annotated[bool, Parameter(negative="--no-missing-rules")] = True
