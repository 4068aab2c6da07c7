"""The spellings of a category that `predict` forgives, in a form that an export can look up."""

from math import inf
from typing import NamedTuple

from rulewright.model.inputs.cells import category_codes, has_exact_case, plain_number
from rulewright.model.schema import Column


class LooseMatches(NamedTuple):
    """A text that, without its surrounding spaces, is no known spelling may still mean a category."""

    in_any_case: tuple[str, ...]
    by_value: dict[float, str]


def loose_matches(column: Column) -> LooseMatches:
    numbers = {number for category in column.categories if (number := plain_number(category)) is not None}
    numbers -= {inf, -inf}
    codes = zip(numbers, category_codes([f"{number:.17e}" for number in numbers], column), strict=True)
    return LooseMatches(
        () if has_exact_case(column) else tuple(each for each in column.categories if each.lower() != each.upper()),
        {number: column.categories[int(code)] for number, code in sorted(codes) if code >= 0},
    )


def usual_cases(text: str) -> list[str]:
    return list(dict.fromkeys([text, text.lower(), text.upper(), text.title(), text.capitalize()]))


def with_variants(texts: tuple[str, ...], column: Column) -> tuple[str, ...]:
    """For an engine that can only compare texts: these, and their usual variants that mean the same."""
    meant = {str(code) for code in category_codes(texts, column)}  # As text, so that NaN equals itself.
    cased = [each for text in texts for each in usual_cases(text)]
    variants = [*cased, *(f" {text}" for text in texts), *(f"{text} " for text in texts)]
    codes = zip(variants, category_codes(variants, column), strict=True)
    return tuple(dict.fromkeys([*texts, *(variant for variant, code in codes if str(code) in meant)]))
