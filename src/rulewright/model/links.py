"""Links: the step from a rule model's totals to its answers.

A link is one entry in `LINKS`. Prediction, explanations, the text and the exports all follow from the entry.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from rulewright.compiled import Floats
from rulewright.model.inference import probabilities
from rulewright.model.packed import ADD, SUM_VOTE

# Within this, exp() neither overflows nor underflows.
LARGEST_EXPONENT = 700.0


class Formula(Protocol):
    """What a link may use of an export's program. Its values are the program's expressions, or floats."""

    def apply(self, operator: Any, *operands: Any) -> Any: ...
    def shares(self, name: str, masses: Sequence[Any]) -> list[Any]: ...
    def softmax(self, name: str, totals: Sequence[Any]) -> list[Any]: ...


class Link(NamedTuple):
    for_classes: bool
    # For each inference that it goes with, the sentence at the head of the text. Loading goes by these.
    headings: Mapping[str, str]
    # From (rows, outputs) totals to the number or the class probabilities, in the same shape.
    inverse: Callable[[Floats], Floats]
    # The same step for exports, with one expression for each output.
    formula: Callable[[Formula, list[Any]], list[Any]]
    # Whether a weight w is shown as the factor exp(w).
    multiplies: bool = False


LINKS: Mapping[str, Link] = {
    "identity": Link(
        for_classes=False,
        headings={"add": "Each rule adds its weight times its fit; the total is the prediction."},
        inverse=lambda totals: totals,
        formula=lambda _, totals: totals,
    ),
    "floored": Link(
        for_classes=False,
        headings={"add": "Each rule adds its weight times its fit; the total is the prediction, but never below 0."},
        inverse=lambda totals: np.maximum(totals, 0.0),
        formula=lambda program, totals: [program.apply("max", total, 0.0) for total in totals],
    ),
    "softmax": Link(
        for_classes=True,
        headings={"add": "Each rule adds its weight times its fit; the class with the highest total wins."},
        inverse=lambda totals: probabilities(totals, ADD),
        formula=lambda program, totals: program.softmax("probability", totals),
    ),
    "shares": Link(
        for_classes=True,
        headings={
            "sum_vote": "Each rule votes its weight times its fit; the class with the highest total wins.",
            "max_vote": "Each rule votes its weight times its fit; the strongest vote wins.",
            "first_match": "The first rule that fits at least half decides.",
        },
        inverse=lambda votes: probabilities(votes, SUM_VOTE),
        formula=lambda program, votes: program.shares("probability", votes),
    ),
    "log": Link(
        for_classes=False,
        headings={"add": "Each rule multiplies by its factor to the power of its fit; the product is the prediction."},
        inverse=lambda totals: np.exp(totals.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)),
        formula=lambda program, totals: [
            program.apply("exp", program.apply("min", program.apply("max", total, -LARGEST_EXPONENT), LARGEST_EXPONENT))
            for total in totals
        ],
        multiplies=True,
    ),
}


def usual_link(inference: str, for_classes: bool) -> str:
    """The link of a model that names none."""
    if not for_classes:
        return "identity"
    return "softmax" if inference == "add" else "shares"
