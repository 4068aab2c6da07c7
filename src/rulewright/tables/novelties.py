"""What a column of new rows holds that training did not prepare the model for."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rulewright.model.inputs.cells import category_codes
from rulewright.model.inputs.encoding import encode_cells
from rulewright.model.inputs.frames import cells_of
from rulewright.model.schema import UNSEEN, Column
from rulewright.model.summaries.profiles import far_outside
from rulewright.model.text.words import date_text, number_text

_MOST_EXAMPLES, _MOST_KEPT = 5, 10_000
# Categories that a model leaves unlisted get a note if their share exceeds the training rows' by this much, and by
# this many of its standard errors.
_EXCESS, _ERRORS = 0.02, 3.0


@dataclass
class Novelties:
    column: Column
    counts: Counter[str] = field(default_factory=Counter)
    # Some spellings that the model does not list, each with the code that it was read as.
    examples: dict[str, float] = field(default_factory=dict)

    def add(self, cells: Any) -> None:
        column = self.column
        if column.categories:
            spellings, counts = (each.to_pylist() for each in cells.value_counts().flatten())
            for spelling, code, count in zip(spellings, category_codes(spellings, column), counts, strict=True):
                self.counts["blank" if np.isnan(code) else "unseen" if code == UNSEEN else "listed"] += count
                if spelling not in column.codes and code == code and len(self.examples) < _MOST_KEPT:
                    self.examples[spelling] = code
        elif column.gap_share is not None and column.kind != "category":
            values = encode_cells(cells_of(cells), column)
            self.counts.update(blank=int(np.isnan(values).sum()), far=far_outside(column, values))

    def notes(self) -> Iterator[str]:
        column, counts, where = self.column, self.counts, f"In {self.column.name!r},"
        if merged := [f"{a!r} as {column.categories[int(b)]!r}" for a, b in self.examples.items() if b != UNSEEN]:
            yield f"{where} read {', '.join(merged[: 10 * _MOST_EXAMPLES])}."
        unseen = [repr(spelling) for spelling, code in self.examples.items() if code == UNSEEN]
        found = f"{counts['unseen']:,} (such as {', '.join(unseen[:_MOST_EXAMPLES])})"
        if unseen and not column.unlisted:
            yield f"{where} rows with a category that training never saw: {found}."
        elif unseen and column.shares:  # Only their number tells new categories from those left unlisted.
            usual, known = column.shares[-1], counts["unseen"] + counts["listed"]
            if counts["unseen"] / known > usual + _EXCESS + _ERRORS * (usual * (1 - usual) / known) ** 0.5:
                yield f"{where} rows with a category that no rule names: {found}. In training they were {usual:.0%}."
        if (n_blank := counts["blank"]) and column.gap_share == 0:
            yield f"{where} rows with a gap, where training had none: {n_blank:,}. Each counts as a typical row."
        if n_far := counts["far"]:
            low, high = map(date_text if column.kind == "date" else number_text, column.span)
            yield f"{where} rows far outside the training rows' usual {low} to {high}: {n_far:,}. Check the unit."
