"""Conditions in words. An arrow points from where membership starts to where it is full."""

from collections.abc import Callable, Mapping, Sequence
from math import inf, nextafter
from typing import Literal, assert_never

from msgspec.structs import astuple, replace

from rulewright.model.rules import Condition
from rulewright.model.schema import Column
from rulewright.model.sets import AnyOf, Categories, Falling, FuzzySet, Gaussian, Known, Missing, Rising, Trapezoid
from rulewright.model.text.words import date_text, name_text, number_text, quoted

Region = Rising | Falling | Trapezoid | Gaussian | AnyOf
# What a set without a name of its own is called.
SHAPE_NAMES: Mapping[type, str] = {
    Rising: "high",
    Falling: "low",
    Trapezoid: "within",
    Gaussian: "near",
    AnyOf: "either",
}


def crisp_edge(edge: float, rising: bool) -> tuple[Literal["<", "<=", ">", ">="], float]:
    """A comparison and its bound. A strict bound is stored as the next float, and is shown as it was meant."""
    outside = nextafter(edge, -inf if rising else inf)
    if edge != 0 and (outside == 0 or len(repr(outside)) + 4 < len(repr(edge))):
        return ">" if rising else "<", outside
    return ">=" if rising else "<=", edge


def _region_text(region: Region, value_text: Callable[[float], str]) -> str:
    match region:
        case Rising(start, end) | Falling(start, end) if start == end:
            operator, bound = crisp_edge(start, isinstance(region, Rising))
            return f"{operator} {value_text(bound)}"
        case Rising(outer, inner) | Falling(inner, outer):
            return f"{value_text(outer)} → {value_text(inner)}"
        case Trapezoid(start, _, _, end) if start == end:
            return value_text(start)
        case Trapezoid(start, top_start, top_end, end):
            rise = f"{value_text(start)} → " if start < top_start else ""
            fall = f" ← {value_text(end)}" if top_end < end else ""
            peaked = rise and fall and top_start == top_end
            return rise + ("" if peaked else f"{value_text(top_start)} to ") + value_text(top_end) + fall
        case Gaussian(centre, width):
            return f"{value_text(centre)} ± {number_text(width)}"
        case AnyOf(parts):
            return " or ".join(_region_text(part, value_text) for part in parts)
    assert_never(region)


def _set_name(condition: Condition) -> str:
    usual = SHAPE_NAMES[type(condition.set)]
    name = condition.name or usual
    if {name, usual} == {"low", "high"}:  # Without quotes this would be taken for a ramp written backwards.
        return quoted(name)
    words = name.split(" or ")
    return name if all(name_text(word) == word for word in words) else quoted(name)


def listed(names: Sequence[str]) -> str:
    return "{" + ", ".join(map(name_text, names)) + "}"


def _bound_writer(region: Region, column: Column) -> Callable[[float], str]:
    """On an ordered column a bound is a place among the categories, from 0."""
    if column.ordered and all(bound in range(len(column.categories)) for bound in astuple(region)):
        return lambda bound: quoted(column.categories[int(bound)])
    return date_text if column.kind == "date" else number_text


def predicate_text(condition: Condition, column: Column) -> str:
    """All of a condition but its column: `is high (95 → 165) or missing`."""
    share = "" if condition.gap == 1 else f" ({number_text(condition.gap)})"
    or_missing = f" or missing{share}" if condition.gap else ""
    match condition.set:
        case Missing():
            return f"is missing{share}"
        case Known():
            return f"is known{or_missing}"
        case Categories((value,), negated):
            return f"is {'not ' if negated else ''}{name_text(value)}{or_missing}"
        case Categories(values, negated):
            return f"is {'none' if negated else 'one'} of {listed(values)}{or_missing}"
    region = _region_text(condition.set, _bound_writer(condition.set, column))
    if isinstance(condition.set, Rising | Falling) and region[0] in "<>" and not condition.name:
        return region + or_missing
    if isinstance(condition.set, Trapezoid) and condition.set.start == condition.set.end and not condition.name:
        return f"= {region}{or_missing}"
    return f"is {_set_name(condition)} ({region}){or_missing}"


def condition_text(condition: Condition, column: Column) -> str:
    return f"{name_text(condition.column)} {predicate_text(condition, column)}"


def blank_fit(condition: Condition) -> float:
    """The partial fit of a missing value. It stands after the rule, where it does not get in the way of reading."""
    return 0.0 if condition.gap == 1 or isinstance(condition.set, Missing) else condition.gap


def blanks_text(conditions: Sequence[Condition], unsaid: float = 0.0) -> str:
    """The fit of a missing value to each condition, unless their own words and the `unsaid` fit tell it all."""
    needed = any(blank_fit(condition) != unsaid for condition in conditions)
    return ", ".join(number_text(condition.gap) for condition in conditions) * needed


def premise_text(conditions: Sequence[Condition], columns: Mapping[str, Column]) -> str:
    """Beside others, a condition that ends in `or missing` stands in brackets."""
    texts = []
    for condition in conditions:
        condition = replace(condition, gap=0.0) if blank_fit(condition) else condition
        text = condition_text(condition, columns[condition.column])
        two_ways = condition.gap and not isinstance(condition.set, Missing)
        texts.append(f"({text})" if two_ways and len(conditions) > 1 else text)
    return " AND ".join(texts) or "always"


def _is_graded(part: FuzzySet) -> bool:
    if isinstance(part, Trapezoid):
        return part.start < part.top_start or part.top_end < part.end
    return not isinstance(part, Rising | Falling) or part.start < part.end


def shape_notes(sets: Sequence[FuzzySet]) -> list[str]:
    """What a reader needs to know of the notation that these sets use."""
    parts = [part for whole in sets for part in (whole.parts if isinstance(whole, AnyOf) else (whole,))]
    ramps = {type(part) for part in parts if _is_graded(part)}
    notes: dict[str, set[type]] = {
        "a → b fits not at all at a, and fully at b and beyond.": {Rising, Falling},
        "a → b to c ← d fits fully from b to c, and not at all beyond a and d.": {Trapezoid},
        "c ± w fits by exp(-((x - c) / w)²).": {Gaussian},
    }
    return [note for note, shapes in notes.items() if shapes & ramps]
