"""A column in SQL, read as the training table wrote it. Text that a query cannot read stops it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise, product
from string import ascii_lowercase

from rulewright.model.inputs import notation
from rulewright.model.inputs.cells import missing_values
from rulewright.model.schema import Column

_IS_TEXT = {
    "sqlite": "TYPEOF({0}) = 'text'",
    "duckdb": "TYPEOF({0}) = 'VARCHAR'",
    "postgresql": "CAST(PG_TYPEOF({0}) AS TEXT) IN ('text', 'character', 'character varying')",
}
_AROUND_NUMBERS = "".join(dict.fromkeys("".join(notation.CURRENCIES) + notation.LIMIT_SIGNS + "= \u00a0"))
_DIGITS = "0123456789"
_AROUND_DIGITS = f"{ascii_lowercase}äéûÄÉÛ ,./:_''-"
_WEEK = "named = 0 AND said LIKE '____%w__'"
_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
# Without an order, only points tell that the day is first.
_DOTTED = "after_a LIKE '.%' AND LENGTH(c) = 4"
# Of text that starts as ISO 8601 does: whether its time is written otherwise.
_LATE = "LOWER({0}) LIKE '%m%' OR {0} LIKE '____________:%'"


def _case(branches: Iterable[tuple[str, str]], otherwise: str) -> str:
    return f"CASE {' '.join(f'WHEN {test} THEN {value}' for test, value in branches)} ELSE {otherwise} END"


def _next_digits(text: str, digits: str, rest: str) -> dict[str, str]:
    """A stage that names the text's first run of digits, and what follows it."""
    start = f"LTRIM({text}, '{_AROUND_DIGITS}')"
    after = f"LTRIM({start}, '{_DIGITS}')"
    return {digits: f"SUBSTR({start}, 1, LENGTH({start}) - LENGTH({after}))", rest: after}


def _whole(digits: str) -> str:
    return f"CAST(NULLIF({digits}, '') AS INTEGER)"


def _two_digits(number: str) -> str:
    return _case([(f"{number} < 100", f"SUBSTR(CAST(100 + {number} AS TEXT), 2)")], "NULL")


def _of_day(hour: str, text: str) -> str:
    """12:15 am is 0:15, and 2:15 pm is 14:15."""
    halves = [(f"{text} LIKE '%am%' AND {hour} >= 12", "-12"), (f"{text} LIKE '%pm%' AND {hour} < 12", "12")]
    return f"({hour} + {_case(halves, '0')})"


@dataclass(frozen=True)
class CellReader:
    cell: str
    column: Column
    dialect: str
    literal: Callable[[str | float], str]
    # The dialect's own reading of a value of this kind.
    plain: Callable[[str], str]

    def read(self) -> str:
        column, text = self.column, f"TRIM(CAST({self.cell} AS TEXT))"
        if column.kind == "category" or not (column.reading or column.kind == "date"):
            return self.plain(self.cell)
        gaps = ", ".join(map(self.literal, [*sorted(notation.NO_NUMBER), *column.missing]))
        missing, is_text = (f"{text} IS NULL OR {text} IN ({gaps})", "NULL"), _IS_TEXT[self.dialect].format(self.cell)
        if column.kind == "date":
            spelled = (
                f"{is_text} AND {text} NOT IN ({gaps}) AND ({text} NOT LIKE '____-__-__%' OR {_LATE.format(text)})"
            )
            moment = _case([(spelled, self._date(_case([(spelled, f"LOWER({text})")], "NULL")))], self.plain(self.cell))
            value = _case([missing], f"COALESCE({moment}, {self._stop(text)})")
        elif column.unit in notation.CLOCKS:
            value = self._time(_case([missing], f"REPLACE(LOWER({text}), '.m.', 'm')"))
        elif column.decimal or column.unit:
            value = _case([missing, (is_text, self._number(text))], self.plain(self.cell))
        else:
            value = _case([missing], self.plain(self.cell))
        return reduce(lambda inner, code: f"NULLIF({inner}, {self.literal(code)})", missing_values(column), value)

    def _let(self, value: str, *stages: dict[str, str]) -> str:
        """`value`, which may use the names of all the stages, as each stage may use those before it."""
        # Without a fence the planner pastes each stage into its uses, which multiplies the query at every stage.
        fence = {"postgresql": " OFFSET 0", "sqlite": " LIMIT 1 OFFSET 0"}.get(self.dialect, "")
        selects = (", ".join(f"{part} AS {name}" for name, part in stage.items()) for stage in stages)
        chained = (f"*, {named} FROM cell_{at - 1}" if at else named for at, named in enumerate(selects))
        listed = ", ".join(f"cell_{at} AS (SELECT {select}{fence})" for at, select in enumerate(chained))
        return f"(WITH {listed} SELECT {value} FROM cell_{len(stages) - 1})"

    def _stop(self, text: str) -> str:
        """An error that quotes the cell. A query has no way of its own to raise one."""
        message = f"{self.literal(f'Cannot read {self.column.name}: ')} || {text}"
        return (
            f"JSON_EXTRACT('{{}}', {message})" if self.dialect == "sqlite" else f"CAST({message} AS DOUBLE PRECISION)"
        )

    def _double(self, text: str) -> str:
        if self.dialect != "sqlite":
            return f"CAST({text} AS DOUBLE PRECISION)"
        return _case([(f"{text} GLOB '*[^0-9.eE+-]*'", self._stop(self.cell))], f"CAST({text} AS REAL)")

    def _without(self, text: str, parts: Iterable[str]) -> str:
        return reduce(lambda inner, part: f"REPLACE({inner}, {self.literal(part)}, '')", parts, text)

    def _number(self, text: str) -> str:
        unit, thousands = self.column.unit, "." if self.column.decimal == "," else ","
        units = dict.fromkeys(filter(None, [unit and f"{unit.removesuffix('s')}s", unit, unit.removesuffix("s")]))
        bare = f"TRIM({self._without(text, [*units, *notation.GROUPING])}, {self.literal(_AROUND_NUMBERS + '()+-−')})"
        grouped = f"{bare} LIKE '%{thousands}___' OR {bare} LIKE '%{thousands}___{self.column.decimal or '.'}%'"
        size = self._double(f"REPLACE({_case([(grouped, self._without(bare, thousands))], bare)}, ',', '.')")
        opening = f"SUBSTR(LTRIM({text}, {self.literal(_AROUND_NUMBERS)}), 1, 1)"
        value = size + " * " + _case([(f"{opening} IN ('-', '−', '(') OR {text} LIKE '%-'", "-1")], "1")
        if unit != "%":
            return value
        return f"{value} / " + _case(
            [(f"{self._without(text, '%')} <> {text}", "100"), (f"{size} > 1", self._stop(text))], "1"
        )

    def _time(self, text: str) -> str:
        """A time of day, or a duration such as 1 day 02:03:04 or 1h 30m, whose parts are whole numbers."""
        unit, runs = notation.CLOCKS[self.column.unit], list(pairwise(["said", "a", "b", "c", "d"]))
        worded = "SUBSTR(LTRIM(after_a), 1, 1) IN ('d', 'h', 'm', 's') AND said NOT LIKE '-%'"
        clock = _case([(f"{worded} AND said LIKE '%:%'", "LTRIM(after_a, 'days, +')"), (worded, "'0'")], "said")
        seconds = " ".join(f"WHEN '{letter}' THEN {count}" for letter, count in _SECONDS.items())
        parts = [
            _case([(f"{run} = ''", "0")], f"1.0 * {_whole(run)} * CASE SUBSTR(LTRIM(after_{run}), 1, 1) {seconds} END")
            for _, run in runs
        ]
        spelled = _case([("said LIKE '%:%'", parts[0])], f"COALESCE({' + '.join(parts)}, {self._stop('said')})")
        return self._let(
            _case([(worded, f"hours + CAST({spelled} AS DOUBLE PRECISION) / {unit}")], _of_day("hours", "said")),
            {"said": text},
            *(_next_digits(last if last == "said" else f"after_{last}", run, f"after_{run}") for last, run in runs),
            {"bare": f"TRIM({self._without(clock, ['am', 'pm'])})"},
            {"hours": self._clock("bare")},
        )

    def _clock(self, text: str) -> str:
        """With up to three digits before the first colon, or as a plain number."""
        branches = []
        for width, n_parts in product((1, 2, 3), (3, 2)):
            ends = (
                [f"1, {width}", f"{width + 2}, 2", f"{width + 5}"] if n_parts == 3 else [f"1, {width}", f"{width + 2}"]
            )
            first = 3600 if n_parts == 3 else notation.CLOCKS[self.column.unit]
            seconds = (f"{self._double(f'SUBSTR({text}, {end})')} * {first // 60**at}" for at, end in enumerate(ends))
            pattern = "_" * width + ":__" * (n_parts - 1) + "%" * (n_parts == 3)
            test = f"{text} LIKE '{pattern}' AND {text} NOT LIKE '-%'"
            branches.append((test, f"({' + '.join(seconds)}) / {notation.CLOCKS[self.column.unit]}"))
        return _case(branches, self._double(text))

    def _date(self, text: str) -> str:
        """From the text's runs of digits and the name of a month, by way of ISO 8601. NULL if they make no date."""
        first = self.column.first_year or notation.USUAL_FIRST_YEAR
        order = "".join(dict.fromkeys(letter for letter in self.column.date_order.lower() if letter in "dmy"))
        stems = (name for name in notation.MONTHS if name[:-1] not in notation.MONTHS and len(name) < 5)
        months = [(f"said LIKE '%{stem}%'", str(notation.MONTHS[stem])) for stem in stems]
        a, b, c = map(_whole, "abc")
        # Each form's test, and its year, month, day and time.
        forms = [
            ("named > 0 AND b = ''", "a", "named", "1", "b"),
            ("named > 0 AND LENGTH(a) = 4", "a", "named", b, "after_b"),
            ("named > 0 AND said LIKE '% __:__:__ ____'", "SUBSTR(after_c, 5)", "named", a, "SUBSTR(after_a, 1, 9)"),
            ("named > 0", "b", "named", a, "after_b"),
            (_WEEK, "a", "1", "4", "c"),
            ("said LIKE '____%q_'", "a", f"3 * {b} - 2", "1", "c"),
            ("said LIKE 'q%' OR said LIKE '_q%'", "b", f"3 * {a} - 2", "1", "c"),
            ("c = '' AND LENGTH(a) = 4 AND LENGTH(said) <= 8", "a", b, "1", "c"),
            ("c = '' AND LENGTH(b) = 4 AND LENGTH(said) <= 7", "b", a, "1", "c"),
            ("LENGTH(a) = 4" if order != "ymd" else "c <> ''", "a", b, c, "after_c"),
            ("c <> ''", "c", a, b, "after_c")
            if order == "mdy"
            else ("c <> ''" if order else _DOTTED, "c", b, a, "after_c"),
        ]
        parts = {name: _case([(form[0], form[at]) for form in forms], "NULL") for at, name in enumerate("ymdt", 1)}
        year = _case([("LENGTH(y) = 2", f"CAST({first} + ({_whole('y')} + {100 - first % 100}) % 100 AS TEXT)")], "y")
        minutes = f"UPPER({self._without('after_h', ['am', 'pm', 'utc', 'gmt', ' '])})"
        colon = "SUBSTR(minutes, 1, LENGTH(minutes) - 2) || ':' || SUBSTR(minutes, LENGTH(minutes) - 1)"
        zoned = _case([("REPLACE(minutes, '-', '+') LIKE '%+____'", colon)], "minutes")
        time = _case([("h = ''", "''")], f"' ' || {_two_digits(_of_day(_whole('h'), 't'))} || {zoned}")
        # The first week is the one with 4 January in it, and day 0 was a Thursday.
        monday = f"days - (CAST(days AS INTEGER) + 700003) % 7 + 7 * ({b} - 1)"
        return self._let(
            _case([(_WEEK, monday)], "days"),
            {"said": text},
            {"named": _case(months, "0"), **_next_digits("said", "a", "after_a")},
            _next_digits("after_a", "b", "after_b"),
            _next_digits("after_b", "c", "after_c"),
            parts,
            _next_digits("t", "h", "after_h"),
            {"minutes": minutes},
            {"iso": f"{year} || '-' || {_two_digits('m')} || '-' || {_two_digits('d')} || {time}"},
            {"days": self.plain("iso")},
        )
