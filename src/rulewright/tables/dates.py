"""Dates and times as people write them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:length]: str(number) for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:t|,? +|_)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<zone_sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_NAMED_MONTH = r"(?P<month>[a-z]{3,9})\.?"
_CLEAR_FORMS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"{_DAY}\.?[-/ ]?{_NAMED_MONTH}[-/, ]*{_YEAR}",
    rf"{_NAMED_MONTH}[-/ ]{_DAY}[-/, ]+{_YEAR}",
    r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
    rf"{_NAMED_MONTH}[- ](?P<year>\d{{4}})",
    # No country puts the month first between points.
    r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
)
_FORM_OF_ORDER = {
    "dmy": rf"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.]{_YEAR}",
    "mdy": rf"(?P<month>\d\d?)[-/.](?P<day>\d\d?)[-/.]{_YEAR}",
    "ymd": rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
}
# Looser than the forms, but a version such as 1.2.10 does not pass.
_RESEMBLES_DATE = (
    r"(?i)^\W*([a-z]+\W+)?(\d\d?(/\d\d?/|-\d\d?-)\d\d|\d{4}[-/.]\d\d?[-/.]\d|\d\d\.\d\d\.\d\d|\d\d?\. ?\d\d?\. ?\d{4})"
    r"|^(19|20)\d\d[-/]\d\d$"
    rf"|({'|'.join(name[:3] for name in _MONTHS.split())})[a-z]*[-/., ]*\d\d?[a-z]*[-/, ]*\d"
)
_MOMENT = "datetime64[us]"


class Dates(NamedTuple):
    values: NDArray[np.datetime64]
    # The cells that are neither dates nor missing.
    unread: NDArray[np.bool_]


def resembles_dates(text: pa.ChunkedArray) -> bool:
    """Judged by the first cells of a column that has no nulls."""
    return (pc.mean(pc.match_substring_regex(text.slice(0, 200), _RESEMBLES_DATE)).as_py() or 0) > 0.5


def iso_dates(text: pa.ChunkedArray) -> NDArray[np.datetime64] | None:
    """The values, if every cell is null or an ISO 8601 date without a time zone."""
    try:
        text.slice(0, 64).cast(pa.timestamp("us"))
        return text.cast(pa.timestamp("us")).to_numpy()
    except pa.ArrowInvalid:
        return None


def plausible_readings(text: pa.ChunkedArray) -> dict[str, Dates]:
    """By order. 24/02/01 starts with the year only if the other orders scatter the column over far more time."""
    readings = {order: spelled_dates(text, order) for order in _FORM_OF_ORDER}
    spans = {
        order: np.ptp(known.view(np.int64))
        for order, each in readings.items()
        if not each.unread.any() and len(known := each.values[~np.isnat(each.values)])
    }
    if "ymd" not in spans or any(span <= 2 * spans["ymd"] for order, span in spans.items() if order != "ymd"):
        del readings["ymd"]
    return readings


def spelled_dates(text: pa.ChunkedArray, order: str, *, insisted: bool = False) -> Dates:
    """`text` is trimmed, with nulls for missing values. A time with a zone becomes UTC."""
    encoded = text.combine_chunks().dictionary_encode()
    distinct = pc.utf8_lower(encoded.dictionary)
    moments = np.full(len(distinct) + 1, "NaT", _MOMENT)
    ordered = _FORM_OF_ORDER[order]
    for form in (ordered, *_CLEAR_FORMS) if insisted else (*_CLEAR_FORMS, ordered):
        pending = np.flatnonzero(np.isnat(moments[:-1]))
        parts = pc.extract_regex(distinct.take(pending), f"^{_WEEKDAY}{form}{_TIME}$")
        found = parts.is_valid()
        moments[pending[found.to_numpy(zero_copy_only=False)]] = _assembled(parts.filter(found))
    indices = encoded.indices.fill_null(-1).to_numpy()
    values = moments[indices]
    return Dates(values, np.isnat(values) & (indices >= 0))


def _assembled(parts: pa.StructArray) -> NDArray[np.datetime64]:
    """NaT where the parts make no real date."""

    def number(name: str) -> NDArray[np.float64]:
        return pc.ascii_lpad(parts.field(name), 1, "0").cast(pa.float64()).to_numpy()

    months = [_MONTH_NUMBERS.get(name, name) for name in parts.field("month").to_pylist()]
    month = np.array([int(name) if name.isdecimal() else 0 for name in months], np.int64)
    year = number("year").astype(np.int64)
    year = np.where(year >= 100, year, np.where(year < 69, year + 2000, year + 1900))  # As POSIX has it.
    day = number("day").astype(np.int64) if parts.type.get_field_index("day") >= 0 else np.ones_like(year)
    first = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = first.astype("datetime64[D]") + (day - 1)
    half, hour = parts.field("half").to_numpy(zero_copy_only=False), number("hour")
    real = (
        (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == first) & (hour <= 24) & (number("minute") < 60)
    )
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "pm"))
    east = np.where(parts.field("zone_sign").to_numpy(zero_copy_only=False) == "-", -1, 1)
    minutes = 60 * hour + number("minute") - east * (60 * number("zone_hour") + number("zone_minute"))
    microseconds = np.round((60 * minutes + number("second")) * 1e6).astype("timedelta64[us]")
    return np.where(real, days.astype(_MOMENT) + microseconds, np.datetime64("NaT", "us"))
