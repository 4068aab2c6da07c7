"""A column of text as pandas categories, with its spellings merged."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rulewright.data.limits import MAX_CATEGORIES
from rulewright.data.spellings import describe_merges, merge_spellings
from rulewright.errors import InputError, option
from rulewright.model.cells import GAP_WORDS
from rulewright.tables.columns import Request, spread_sample
from rulewright.tables.numbers import has_byte


class Categories(NamedTuple):
    cells: Any
    # Spelling -> the category that it was merged into.
    spellings: dict[str, str]
    notes: list[str]


def categories_of(request: Request, cells: pa.ChunkedArray, unit: str, case: str | None) -> Categories:
    if len(cells) > MAX_CATEGORIES and len(set(sample := spread_sample(cells))) == len(sample):
        return Categories(_plain_text(cells), {}, [])
    encoded = cells.dictionary_encode()
    spellings = encoded.chunk(0).dictionary.to_pylist()  # The chunks share it.
    indices = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks], dtype=np.intp)
    merged = merge_spellings(dict.fromkeys(spellings, 1), merge_short_codes=case == "ignore")
    if merged.others():  # Only then do the counts matter, to choose the commonest spelling.
        counts = dict(zip(spellings, np.bincount(indices).tolist(), strict=True))
        merged = merge_spellings(counts, merge_short_codes=case == "ignore")
    if merged.doubtful and case is None:
        forms = merged.doubtful[0]
        row = max(pc.index(pc.utf8_trim_whitespace(cells), form).as_py() for form in forms[:2])
        raise InputError(
            f"In {unit} {request.lines[row]}, column {request.name!r}: {' and '.join(map(repr, forms))} differ only "
            f"by case. Pass {option('case', 'keep')} if they are different codes, "
            f"or {option('case', 'ignore')} if they are the same."
        )
    codes = {category: code for code, category in enumerate(sorted(set(merged.category_of.values())))}
    others = dict(merged.others())
    notes = describe_merges(request.name, merged.category_of) if others else []
    notes += [
        f"In {request.name!r}, {each!r} may be a slip for {each[:-1]!r}. They are kept apart."
        for each in codes
        if each.endswith(".") and each[:-1] in codes
    ]
    of_spelling = [codes.get(merged.category_of.get(each, ""), -1) for each in spellings]
    # The width that pandas would convert them to.
    narrow = np.array(of_spelling, np.min_scalar_type(-len(codes) - 2))
    categories = pd.Index(list(codes), dtype="str")
    return Categories(pd.Categorical.from_codes(narrow.take(indices), categories, validate=False), others, notes)


def _plain_text(cells: pa.ChunkedArray) -> Any:
    """For identifiers and free text: listing their categories would take longer than reading the file."""
    text = pc.utf8_trim_whitespace(cells) if has_byte(cells, " ") else cells
    short = text.filter(pc.less_equal(pc.binary_length(text), max(map(len, GAP_WORDS))))
    if pc.any(pc.is_in(short, gaps := pa.array(GAP_WORDS))).as_py():
        text = pc.if_else(pc.is_in(text, gaps), None, text)
    return pd.array(text, dtype="str")
