"""A model's predictions for a file, as CSV."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from rulewright.errors import InputError
from rulewright.files import PathLike
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import Column
from rulewright.model.storage import Model
from rulewright.model.summaries.bands import bands_of, exposures
from rulewright.model.text.words import counted, number_text
from rulewright.tables.grid import BLOCK_CELLS, distinct_names
from rulewright.tables.options import FileOptions
from rulewright.tables.rows import open_rows
from rulewright.tables.writing import csv_header, csv_lines, csv_numbers, csv_text


def write_predictions(
    model: Model,
    path: PathLike,
    options: FileOptions,
    keep: Sequence[str],
    stream: IO[bytes],
    at: Sequence[float] = (),
    interval: float | None = None,
) -> list[str]:
    """Write the kept columns, `prediction` and the probabilities. Returns notes on how the file was read."""
    own = ["prediction", *(f"probability_{label}" for label in model.schema.classes)]
    if at and not isinstance(model, RuleModel):
        raise InputError("A combiner predicts no time to an event, so it has no survival at a time.")
    hazards = model.baseline_hazards(at).tolist() if at and isinstance(model, RuleModel) else []
    own += [f"survival_at_{number_text(time)}" for time in at]
    bounds = None if interval is None else partial(bands_of(model).bounds, level=interval)
    schema, needed = model.schema, model.used_columns
    if bounds and schema.exposure:
        own.append("expected")
        if schema.exposure not in schema.source_positions:
            schema = replace(schema, columns=(*schema.columns, Column(schema.exposure)))
        needed = (*needed, str(schema.exposure))
    own += ["lower", "upper"] * bool(bounds)
    n_rows = n_unanswered = 0
    with open_rows(path, schema, needed, options, keep=keep) as rows:
        names = distinct_names([*own, *rows.kept_names], FileOptions(case="keep", rename_duplicates=True))
        stream.write(csv_header([*names[len(own) :], *own]))
        for block in rows.blocks:
            # A model without rules reads no column, and needs this one to know the number of rows.
            table = pa.table(block.columns or {"": np.zeros(block.n_rows)})
            step = BLOCK_CELLS // len(own)
            for start in range(0, block.n_rows, step):
                results = _result_cells(model, table.slice(start, step), hazards, bounds)
                stream.write(csv_lines([*(csv_text(cells.slice(start, step)) for cells in block.kept), *results]))
                n_unanswered += int(np.count_nonzero(pc.equal(results[0], "")))
            n_rows += block.n_rows
    unanswered = f" {n_unanswered:,} of them had no model's prediction, and have empty cells." if n_unanswered else ""
    return [*rows.notes, f"Predicted {counted(n_rows, 'row')}.{unanswered}"]


def _result_cells(
    model: Model, rows: pa.Table, hazards: Sequence[float], bounds: Callable[[Any], Any] | None
) -> list[pa.Array]:
    predicted = model.predict(rows)
    if bounds:
        expected = predicted * exposures(model.schema, rows)
        return list(map(csv_numbers, (predicted, *[expected] * bool(model.schema.exposure), *bounds(expected).T)))
    if not model.schema.classes:
        return [csv_numbers(predicted), *(csv_numbers(np.exp(-hazard * predicted)) for hazard in hazards)]
    labels = pa.array(predicted).dictionary_encode(null_encoding="encode")
    texts = pa.array([None if label is None else str(label) for label in labels.dictionary.to_pylist()], pa.string())
    return [csv_text(texts).take(labels.indices), *map(csv_numbers, model.predict_proba(rows).T)]
