"""Links: the step from a rule model's totals to its answers.

A link is one entry in `LINKS`. Prediction, explanations, the text and the exports all follow from the entry.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import log
from typing import Any, NamedTuple, Protocol

import numpy as np

from rulewright.compiled import Floats
from rulewright.errors import InputError
from rulewright.model.inference import probabilities
from rulewright.model.packed import ADD, SUM_VOTE
from rulewright.model.schema import Label, Schema

# Within this, exp() neither overflows nor underflows.
LARGEST_EXPONENT = 700.0
# Log odds beyond this change no probability that matters, and two such odds still multiply without overflow.
_FLAT = 200.0


class Formula(Protocol):
    """What a link may use of an export's program. Its values are the program's expressions, or floats."""

    def apply(self, operator: Any, *operands: Any) -> Any: ...
    def each(self, name: str, values: Iterable[Any]) -> list[Any]: ...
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
    # What the factors multiply, if that is not the target. Such a model has no `always` line.
    subject: str = ""


def _exponential(totals: Floats) -> Floats:
    return np.exp(totals.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))


def _exponential_formula(program: Formula, totals: list[Any]) -> list[Any]:
    clipped = (program.apply("min", program.apply("max", each, -LARGEST_EXPONENT), LARGEST_EXPONENT) for each in totals)
    return [program.apply("exp", each) for each in clipped]


def _with_ceiling(link: Link, ceiling: float) -> Link:
    def formula(program: Formula, totals: list[Any]) -> list[Any]:
        return [program.apply("min", each, ceiling) for each in link.formula(program, totals)]

    return link._replace(inverse=lambda totals: np.minimum(link.inverse(totals), ceiling), formula=formula)


def log_odds_of(percent: float) -> float:
    return log(percent / (100 - percent))


def class_weights(log_odds: float, positive: int) -> tuple[float, float]:
    """Log odds toward the class at position `positive`, as a weight for the class that they favour."""
    against, toward = max(0.0, -log_odds), max(0.0, log_odds)
    return (against, toward) if positive else (toward, against)


def between_cutpoints(totals: Floats, cutpoints: Floats) -> Floats:
    """From (rows, 1) totals, the probability of each grade from the lowest. A product keeps the tails exact."""
    under, over = (np.exp(each.clip(-_FLAT, _FLAT)) for each in (cutpoints - totals, totals - cutpoints))
    shares = np.tile(np.r_[1, -np.expm1(-np.diff(cutpoints)), 1], (len(totals), 1))
    shares[:, 1:] /= 1 + under
    shares[:, :-1] /= 1 + over
    return shares


def cutpoints_of(shares: Sequence[float]) -> Floats:
    """Those at which a total of 0 gives the grades these shares."""
    return np.log(np.cumsum(shares)[:-1] / np.cumsum(shares[::-1])[-2::-1])


def _ordinal_link(start: Sequence[tuple[Label, float]], ranks: Sequence[int]) -> Link:
    cutpoints = cutpoints_of([share for _, share in start])

    def formula(program: Formula, totals: list[Any]) -> list[Any]:
        def above(left: Any, right: Any) -> Any:
            clipped = program.apply("min", program.apply("max", program.apply("-", left, right), -_FLAT), _FLAT)
            return program.apply("+", 1.0, program.apply("exp", clipped))

        shares: list[Any] = np.r_[1, -np.expm1(-np.diff(cutpoints)), 1].tolist()
        for rank, cutpoint in enumerate(cutpoints.tolist()):
            shares[rank] = program.apply("/", shares[rank], above(totals[0], cutpoint))
            shares[rank + 1] = program.apply("/", shares[rank + 1], above(cutpoint, totals[0]))
        return program.each("probability", [shares[rank] for rank in ranks])

    def inverse(totals: Floats) -> Floats:
        return between_cutpoints(totals, cutpoints).take(ranks, axis=1)

    return LINKS["ordinal"]._replace(inverse=inverse, formula=formula)


def _needs_start(*_: Any) -> Any:
    raise InputError("a model of grades needs their shares, as in `start low = 0.2, medium = 0.5, high = 0.3`.")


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
        headings={"add": "Each rule multiplies the prediction, as far as it fits."},
        inverse=_exponential,
        formula=_exponential_formula,
        multiplies=True,
    ),
    # The softmax of two classes, shown on one scale. Its heading also gives the starting risk.
    "odds": Link(
        for_classes=True,
        headings={"add": "each rule multiplies the odds, as far as it fits."},
        inverse=lambda totals: probabilities(totals, ADD),
        formula=lambda program, totals: program.softmax("probability", totals),
        multiplies=True,
        subject="odds",
    ),
    # One total for all the grades. `link_for` gives it a model's cutpoints.
    "ordinal": Link(
        for_classes=True,
        headings={"add": "Each rule multiplies the odds of being above any one grade, as far as it fits."},
        inverse=_needs_start,
        formula=_needs_start,
        multiplies=True,
        subject="odds",
    ),
    "hazard": Link(
        for_classes=False,
        headings={"add": "Each rule multiplies the hazard, as far as it fits; the product is the hazard ratio."},
        inverse=_exponential,
        formula=_exponential_formula,
        multiplies=True,
        subject="hazard",
    ),
}


def link_for(
    name: str, schema: Schema, start: Sequence[tuple[Label, float]] = (), ceiling: float | None = None
) -> Link:
    """The entry in `LINKS`, with a model's own numbers."""
    if name == "ordinal" and start:
        return _ordinal_link(start, schema.ranks)
    return LINKS[name] if ceiling is None else _with_ceiling(LINKS[name], ceiling)


def usual_link(inference: str, for_classes: bool) -> str:
    """The link of a model that names none."""
    if not for_classes:
        return "identity"
    return "softmax" if inference == "add" else "shares"
