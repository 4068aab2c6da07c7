"""What a model keeps of a training column: enough to tell new rows from the old, and too little to find one of them."""

from collections.abc import Collection
from itertools import pairwise
from math import floor, log10

import numpy as np
from msgspec.structs import replace

from rulewright.compiled import Floats
from rulewright.model.inputs.cells import category_codes, has_exact_case
from rulewright.model.schema import UNSEEN, Column

# The span leaves out this many values at each end, since an extreme is one row's own.
EXTREMES = 4
FEWEST_ROWS = 20
_INTERVALS = 5
_SORTED_ROWS = 20_000
# A value is far outside the span if it is further from it than this many times its width.
_FAR = 1.0


def rounded_share(share: float) -> float:
    """To a hundredth, or to one digit if it is smaller. Further digits would tell what one more row had added."""
    return round(share, 2) if share >= 0.01 else float(f"{share:.1g}") if share >= 1e-6 else 0.0


def with_categories(column: Column, named: Collection[str]) -> Column:
    """Listing only the `named` categories. Rules treat the others as they treat one that training never saw."""
    if len(named) == len(column.categories):
        return column
    if len(named) == 1 and len(column.categories) == 2 and UNSEEN not in category_codes(["true", "false"], column):
        return column  # Only as a pair are `t` and `f` known for truth values.
    if not named:
        return replace(column, categories=(), spellings=(), unlisted=True, ordered=False)
    short = _only(replace(column, unlisted=True, exact_case=has_exact_case(column)), named)
    # One that would be taken for a named one, as 1.10 would for 1.1, or for a missing value, has to stay.
    others = [category for category in column.categories if category not in named]
    twins = [other for other, code in zip(others, category_codes(others, short), strict=True) if code != UNSEEN]
    return _only(replace(short, categories=column.categories), {*named, *twins}) if twins else short


def _only(column: Column, kept: Collection[str]) -> Column:
    categories = tuple(category for category in column.categories if category in kept)
    return replace(column, categories=categories, spellings=tuple(pair for pair in column.spellings if pair[1] in kept))


def profiled(column: Column, cells: Floats, named: Collection[str]) -> Column:
    """A column in use, with the spread of its encoded training `cells`, and only the `named` categories."""
    known = np.array(cells)  # A column of a table is slow to pass over, so that is done once.
    known = known[known == known]
    short = column if column.ordered else with_categories(column, named)  # A ramp goes by their places.
    gaps = rounded_share(1 - len(known) / len(cells))
    if len(known) < FEWEST_ROWS:
        return replace(short, gap_share=gaps)
    if column.kind == "category":
        counts = np.bincount(known.astype(np.intp), minlength=len(column.categories))
        listed = counts[[column.codes[category] for category in short.categories]].tolist()
        return replace(short, gap_share=gaps, shares=_shares([*listed, len(known) - sum(listed)]))
    if len(known) > 5 * _SORTED_ROWS:
        known.partition([EXTREMES, -1 - EXTREMES])
        low, high = known[EXTREMES], known[-1 - EXTREMES]
        known = np.sort(np.random.default_rng(0).choice(known, _SORTED_ROWS))
    else:
        known.sort()
        low, high = known[EXTREMES], known[-1 - EXTREMES]
    quantiles = [float(known[len(known) * step // _INTERVALS]) for step in range(1, _INTERVALS)]
    width = min(float(high - low), 1e300) or abs(float(high)) or 1.0
    cuts = sorted({_to_a_tenth_of(quantiles[-1] - quantiles[0] or width, quantile) for quantile in quantiles})
    ends = [0, *known.searchsorted(cuts, "right").tolist(), len(known)]
    shares = _shares([stop - start for start, stop in pairwise(ends)])
    span = (_to_a_tenth_of(width, float(low)), _to_a_tenth_of(width, float(high)))
    return replace(column, gap_share=gaps, span=span, cuts=tuple(cuts), shares=shares)


def _shares(counts: list[int]) -> tuple[float, ...]:
    return tuple(round(count / sum(counts), 2) for count in counts)


def _to_a_tenth_of(width: float, value: float) -> float:
    """`value`, with its last digit worth from a hundredth to a tenth of `width`."""
    return round(value, 1 - floor(log10(min(width, 1e300)))) + 0.0


def far_outside(column: Column, cells: Floats) -> int:
    """How many of the encoded cells lie far from the column's span. A column that hardly varied sets no scale."""
    if not column.span or column.span[0] == column.span[1]:
        return 0
    low, high = column.span
    return int(np.count_nonzero((cells < low - _FAR * (high - low)) | (cells > high + _FAR * (high - low))))
