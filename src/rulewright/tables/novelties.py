"""What a column of new rows holds that training did not prepare the model for."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from rulewright.model.cells import category_codes
from rulewright.model.encoding import encode_cells
from rulewright.model.frames import cells_of
from rulewright.model.profiles import far_outside
from rulewright.model.schema import UNSEEN, Column
from rulewright.model.text.words import date_text, number_text

_MOST_EXAMPLES = 5
# Categories that a model leaves unlisted get a note if their share exceeds the training rows' by this much, and by
# this many of its standard errors.
_EXCESS, _ERRORS = 0.02, 3.0


class Novelties:
    def __init__(self, column: Column) -> None:
        self._column = column
        self._merged: dict[str, str] = {}
        self._unseen: dict[str, None] = {}
        self._n_rows = self._n_blank = self._n_unseen = self._n_far = 0

    def add(self, cells: Any) -> None:
        column = self._column
        self._n_rows += len(cells)
        if column.categories:
            self._add_categories(cells)
        elif column.gap_share is not None and column.kind != "category":
            values = encode_cells(cells_of(cells), column)
            self._n_blank += int(np.count_nonzero(np.isnan(values)))
            self._n_far += far_outside(column, values)

    def _add_categories(self, cells: pa.ChunkedArray) -> None:
        counts = cells.value_counts()
        spellings = counts.field("values").to_pylist()
        codes = category_codes(spellings, self._column)
        for spelling, code, count in zip(spellings, codes, counts.field("counts").to_pylist(), strict=True):
            if np.isnan(code):
                self._n_blank += count
            elif code == UNSEEN:
                self._n_unseen += count
                if len(self._unseen) < _MOST_EXAMPLES:
                    self._unseen[spelling] = None
            elif spelling not in self._column.codes and len(self._merged) < 10 * _MOST_EXAMPLES:
                self._merged[spelling] = self._column.categories[int(code)]

    def notes(self) -> Iterator[str]:
        column, where = self._column, f"In {self._column.name!r},"
        if self._merged:
            yield f"{where} read {', '.join(f'{a!r} as {b!r}' for a, b in self._merged.items())}."
        if self._unseen:
            yield from self._unseen_notes(where, f"{self._n_unseen:,} (such as {', '.join(map(repr, self._unseen))})")
        if self._n_blank and column.gap_share == 0:
            yield f"{where} rows with a gap, where training had none: {self._n_blank:,}. Each counts as a typical row."
        if self._n_far:
            low, high = map(date_text if column.kind == "date" else number_text, column.span)
            yield f"{where} rows far outside the training rows' usual {low} to {high}: {self._n_far:,}. Check the unit."

    def _unseen_notes(self, where: str, found: str) -> Iterator[str]:
        """A model that lists only the categories in its rules cannot tell a new one, except by their number."""
        if not self._column.unlisted:
            yield f"{where} rows with a category that training never saw: {found}."
        elif self._column.shares:
            usual, known = self._column.shares[-1], self._n_rows - self._n_blank
            if self._n_unseen / known > usual + _EXCESS + _ERRORS * (usual * (1 - usual) / known) ** 0.5:
                yield f"{where} rows with a category that no rule names: {found}. In training they were {usual:.0%}."
