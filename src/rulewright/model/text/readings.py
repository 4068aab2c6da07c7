"""The `read` lines of a bare printout: what its rules do not imply of their columns, but its answers depend on."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from rulewright.model.inputs.cells import category_codes
from rulewright.model.rules import Condition
from rulewright.model.schema import UNSEEN, Column, Schema, folded
from rulewright.model.sets import Categories, Known, Missing
from rulewright.model.text.declarations import column_line


def _meanings(texts: Sequence[str], column: Column, named: set[str]) -> list[str | bool]:
    """For each text, the category that a rule names, or else whether it is missing."""
    codes = category_codes(texts, column)
    found = [column.categories[int(code)] if code >= 0 else code != UNSEEN for code in codes]
    return [each if isinstance(each, bool) or each in named else False for each in found]


def _needed_categories(column: Column, named: set[str]) -> Column | None:
    """Those that the named ones alone would misread, such as 1.10 beside 1.1. None if there are none."""
    bare = Column(column.name, "category", tuple(sorted(named)), missing=column.missing)
    texts = [*column.codes, "true", "false"]
    readings = zip(texts, _meanings(texts, column, named), _meanings(texts, bare, named), strict=True)
    misread = {text for text, ours, theirs in readings if ours != theirs}
    alike = Counter(map(folded, column.categories))
    misread |= {category for category in column.categories if alike[folded(category)] > 1}
    if not misread:
        return None
    spellings = tuple(pair for pair in column.spellings if pair[0] in misread)
    needed = named | misread | {meant for _, meant in spellings}
    listed = tuple(each for each in column.categories if each in needed or len(column.categories) == 2)
    return replace(bare, categories=listed, spellings=spellings, exact_case=column.exact_case)


def reading_lines(schema: Schema, used: Iterable[str], conditions: Sequence[Condition] = ()) -> list[str]:
    lines, columns = [], schema.by_name()
    for name in used:
        column, sets = columns[name], [condition.set for condition in conditions if condition.column == name]
        shown, needed = Column(name, column.kind, **column.reading), None
        if column.ordered:  # Its `order` line lists them all.
            shown = replace(shown, categories=column.categories, spellings=column.spellings)
        elif column.kind == "category":
            named = {value for each in sets if isinstance(each, Categories) for value in each.values}
            needed = _needed_categories(column, named)
        elif sets and all(isinstance(each, Missing | Known) for each in sets):  # That would imply categories.
            needed = shown
        if needed or column.reading:
            lines.append(column_line(needed or shown, "read"))
    return lines
