"""Numbers, durations and dates as people write them.

This module needs only the standard library, since the Python export carries it whole.
"""

import contextlib
import datetime
import functools
import re

# Matched with their case, since "Na" is sodium and "Nan" is a name. "None" is too often a real answer.
GAP_WORDS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "Null", "null", "<null>", "\\N"}
)
# Missing values among numbers or dates, where the rest could be categories.
NO_NUMBER = GAP_WORDS.union(
    {"-", "--", "---", "–", "—", ".", "..", "na", "n.a.", "N.A.", "N/a", "NAN", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!"},
    {"#NAME?", "#NULL!", "#NV"},
)
# The units of times of day and of durations, each with the seconds that 1 stands for.
CLOCKS = {"h:mm": 3600, "m:ss": 60}
CURRENCIES = ("US$", "R$", "USD", "EUR", "GBP", "CHF", *"$€£¥₹₽₩₺")
GROUPING = " \u00a0\u202f\u2009'’"
LIMIT_SIGNS = "<>≤≥"

_CURRENCY = "|".join(map(re.escape, CURRENCIES))
_UNIT = r"[%‰]|[°µ]?[^\W\d_](?:[^\W\d_]|[/.^][\w]){0,11}\.?"
_NUMBERS = {
    decimal: re.compile(
        rf"(?:[{LIMIT_SIGNS}]=?\s*)?(\()?([-+−]?)\s*(?:(?:{_CURRENCY})\s*([-−]?))?"
        rf"((?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})(?:[{decimal}]\d*)?"
        rf"|[{decimal}]\d+)([eE][-+]?\d+)?\s*(?:{_CURRENCY}|({_UNIT}))?(?(1)\)|(-?))"
    )
    for decimal, group in ((".", f"[,{GROUPING}]"), (",", f"[.{GROUPING}]"))
}
_DIGITS = {".": str.maketrans("", "", f",{GROUPING}"), ",": str.maketrans(",", ".", f".{GROUPING}")}
_CLOCK = re.compile(
    r"(-?)(?:(-?\d+) days?,? \+?)?(\d+)(?::([0-5]\d)|(?= ?[ap]))(?::([0-5]\d))?([.,]\d+)? ?([ap]\.?m\.?)?"
)
_SPAN = re.compile(
    r"p?(?:([\d.]+) ?d(?:ays?)?,? ?)?t?(?:([\d.]+) ?h(?:ours?|rs?)?,? ?)?"
    r"(?:([\d.]+) ?m(?:in(?:ute)?s?)?,? ?)?(?:([\d.]+) ?s(?:ec(?:ond)?s?)?)?"
)

# In English, German, French, Spanish and Dutch. Italian and Portuguese have gen and set, which are also words.
_MONTH_NAMES = (
    "january januar janvier enero januari, february februar février febrero februari, march märz mrz mars marzo maart "
    "mrt, april avril abril, may mai mayo mei, june juni juin junio, july juli juillet julio, august août agosto "
    "augustus, september septembre septiembre, october oktober octobre octubre, november novembre noviembre, december "
    "dezember décembre diciembre"
)
MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES.split(","), 1)
    for name in names.split()
    for length in (3, 4, 5, 10)
    if name[:length] != "jui"
}
_MOMENT = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(.{4,30}?)(?:(?:[t_:]|,? +)(\d\d?:\d\d[\d:.]*(?: ?[ap]m)?)"
    r" ?(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?)?"
)
_YEAR, _DAY, _MONTH = r"(?P<year>\d{4}|\d\d)", r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-zäéû]{3,10})\.?"
_FULL_YEAR = r"(?P<year>(?:19|20)\d\d)"
_CLEAR_FORMS = (
    rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?|[a-z]{{3,9}})[-/.]{_DAY}",
    rf"{_DAY}\.?[-/ ]?{_MONTH}[-/, ]*{_YEAR}",
    rf"{_MONTH}[-/ ] ?{_DAY}[-/, ]+{_YEAR}",
    rf"{_MONTH}[-/, ']*{_YEAR}",
    rf"{_FULL_YEAR}[-/ ]?{_MONTH}",
    rf"{_FULL_YEAR}(?:[-/](?=\d\d)|-?m)(?P<month>\d\d?)",
    rf"(?P<month>\d\d?)[-/]{_FULL_YEAR}",
    rf"{_FULL_YEAR}[-/ ]?q(?P<quarter>[1-4])",
    rf"q(?P<quarter>[1-4])(?:[-/ ']+|(?=\d{{4}})){_YEAR}",
    rf"(?P<quarter>[1-4])q[-/ ']?{_YEAR}",
    rf"{_FULL_YEAR}-?w(?P<week>\d\d)",
)
DATE_ORDERS = {
    "dmy": rf"(?P<day>\d\d?)[-/.] ?(?P<month>\d\d?)[-/.] ?{_YEAR}",
    "mdy": rf"(?P<month>\d\d?)[-/.] ?(?P<day>\d\d?)[-/.] ?{_YEAR}",
    "ymd": rf"{_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
}
# Where nothing else is known, two digits are a year from this one on, as POSIX has it.
USUAL_FIRST_YEAR = 1969


def number_and_unit(text: str, decimal: str) -> tuple[float, str] | None:
    """12% is 0.12, (5) and 5- are -5 as in accounts, and <0.01 is its limit."""
    if not (parts := _NUMBERS[decimal].fullmatch(text)):
        return (float(text), "") if text.lower().removeprefix("-") in ("inf", "+inf", "infinity") else None
    bracket, sign, inner_sign, digits, exponent, unit, last_sign = parts.groups("")
    value = float(digits.translate(_DIGITS[decimal]) + exponent)
    value = round(value / 100, 14) if unit == "%" else value
    return -value if bracket or inner_sign or last_sign or sign in ("-", "−") else value, unit


def seconds_in(text: str, clock: str = "h:mm") -> float | None:
    """Of a time of day or a duration: 14:54, 2:54 PM, 1 day 02:03:04, 1h 30m or PT1H30M."""
    if parts := _CLOCK.fullmatch(text := text.lower()):
        sign, days, first, second, third, fraction, half = parts.groups("")
        lead = int(first) % 12 + 12 * (half[0] == "p") if half else int(first)
        sixtieths = lead * 60 + int(second or 0)
        seconds = sixtieths * 60 + int(third or 0) if third or half or (clock == "h:mm" and not fraction) else sixtieths
        total = int(sign + (days or "0")) * 86400 + seconds + float("0." + fraction[1:])
        return -total if sign and not days else total
    if (parts := _SPAN.fullmatch(text)) and parts.lastindex:
        try:
            return sum(float(part) * (86400, 3600, 60, 1)[at] for at, part in enumerate(parts.groups("0")))
        except ValueError:
            return None
    return None


def strict_number(text: str, decimal: str, unit: str) -> float | None:
    """None unless the text is a number with this decimal mark, in this unit or in none."""
    if unit in CLOCKS and (seconds := seconds_in(text, unit)) is not None:
        return seconds / CLOCKS[unit]
    if not (found := number_and_unit(text, decimal)):
        return None
    value, written = found
    if unit == "%" and not written and abs(value) > 1:  # 12 could be 12% or 1200%.
        return None
    return value if written in ("", "%", unit) or unit_stem(written) == unit_stem(unit) else None


def read_number(text: str, decimal: str = "", unit: str = "") -> float | None:
    """`decimal` settles text that reads two ways. Without it, 1.234 has a decimal point and 1,234 is unclear."""
    marks = ",." if decimal == "," else ".,"
    found = [value for mark in marks if (value := strict_number(text, mark, unit)) is not None]
    return found[0] if found and (decimal or "," not in text or len(set(found)) == 1) else None


def unit_stem(unit: str) -> str:
    """The same for `year` and `years`, and for `Kg` and `kg`."""
    return unit.rstrip(".").lower().removesuffix("s" * (len(unit) > 2)) if len(unit) > 1 else unit


@functools.lru_cache(1 << 16)
def _read_day(text: str, order: str, first_year: int) -> datetime.datetime | None:
    # No country puts the month first between points.
    for form in (*_CLEAR_FORMS, DATE_ORDERS.get(order) or rf"(?=.*\..*\d{{4}}$){DATE_ORDERS['dmy']}"):
        if match := re.fullmatch(form, text):
            parts = match.groupdict()
            year, month = int(parts["year"]), parts.get("month") or str(3 * int(parts.get("quarter", 1)) - 2)
            year = year if len(parts["year"]) > 2 else first_year + (year - first_year) % 100
            try:
                if "week" in parts:
                    return datetime.datetime.fromisocalendar(year, int(parts["week"]), 1)
                return datetime.datetime(year, int(MONTHS.get(month, month)), int(parts.get("day", 1)))
            except ValueError:
                continue
    return None


def read_date(text: str, order: str = "", first_year: int = 0) -> datetime.datetime | None:
    """In UTC, if the text has a zone. `order` is one of DATE_ORDERS, or a pattern for `strptime`."""
    if "%" in order or text[4:5] == text[7:8] == "-":
        with contextlib.suppress(ValueError, OverflowError, re.error):
            moment = datetime.datetime.strptime(text, order) if "%" in order else datetime.datetime.fromisoformat(text)
            if "%y" in order and first_year:
                moment = moment.replace(year=first_year + (moment.year - first_year) % 100)
            return moment.replace(tzinfo=None) - (moment.utcoffset() or datetime.timedelta())
    parts = _MOMENT.fullmatch(re.sub(r"( \d\d:\d\d:\d\d)( \d{4})$", r"\2\1", text.lower()))  # C puts the year last.
    if not parts or not (day := _read_day(parts[1], order, first_year or USUAL_FIRST_YEAR)):
        return None
    seconds = seconds_in(parts[2]) if parts[2] else 0
    if not seconds and not parts[3]:
        return None if seconds is None else day
    if seconds is None or seconds > 86400 or not 1 < day.year < 9999:
        return None
    east = int(parts[3] + "60") * (60 * int(parts[4]) + int(parts[5] or 0)) if parts[3] else 0
    return day + datetime.timedelta(seconds=seconds - east)


@functools.lru_cache
def missing_numbers(missing: tuple[str, ...]) -> tuple[float, ...]:
    """The code -200 also marks -200.0."""
    found = (number_and_unit(word, ".") or number_and_unit(word, ",") for word in missing)
    return tuple(each[0] for each in found if each and each[1] in ("", "%"))


@functools.lru_cache
def missing_days(missing: tuple[str, ...], order: str = "") -> tuple[float, ...]:
    """The code 9999-12-31 also marks that date in a typed column. These are days since 1970."""
    moments = filter(None, (read_date(word, order) for word in missing))
    return tuple((moment - datetime.datetime(1970, 1, 1)) / datetime.timedelta(1) for moment in moments)
