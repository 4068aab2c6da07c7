"""`rulewright score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from rulewright.cli.console import note
from rulewright.cli.inputs import read_rows, refuse_overwrite
from rulewright.cli.options import FormatOptions, Output
from rulewright.errors import InputError
from rulewright.files import replacing

if TYPE_CHECKING:
    from rulewright.model.schema import Schema


def score(
    model: Path,
    table: Path,
    /,
    *,
    by: str | None = None,
    metric: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    weight: str | None = None,
    target: str | None = None,
    output: Output = None,
    reading: FormatOptions = FormatOptions(),  # noqa: B008
) -> None:
    """Score a model on a table, with intervals, and measure how far the table has drifted from the training rows.

    Parameters
    ----------
    model
        A saved model, as JSON or text.
    table
        The rows, or - for standard input. Without the target they are checked for drift alone.
    by
        A column whose groups are scored as well.
    metric
        A metric to show, in place of all that fit the model. Repeat for several.
    weight
        A column that says how much each row counts in the metrics.
    target
        The table's column of true answers, if it is not named as in training.
    output
        A CSV file for the same figures, one on each line.
    """
    from msgspec.structs import replace

    from rulewright.evaluation.score_sheet import score as scored
    from rulewright.model.storage import load
    from rulewright.tables.writing import csv_frame

    refuse_overwrite(output, model, table)
    loaded = load(model)
    schema = replace(loaded.schema, target=target or loaded.schema.target)
    schema, exposure = _with_column(schema, schema.exposure, numeric=True)
    schema, event = _with_column(schema, schema.event, numeric=False)
    schema, weight = _with_column(schema, weight, numeric=True)
    schema, by = _with_column(schema, by, numeric=False)
    # The other columns tell whether the rows were trained on.
    others = [*loaded.schema.source_positions, *filter(None, (schema.target, exposure, event, weight, by))]
    rows = read_rows(table, schema, loaded.used_columns, reading, optional=others)
    for name in filter(None, (weight, by, target)):
        if name not in rows:
            raise InputError(f"{table} has no column {name!r}.")
    truth = rows.get(schema.target)
    if truth is None or truth.isna().all():
        truth = None
        note(f"The table has no values of {schema.target!r}, so only drift is measured. --target names another column.")
    sheet = scored(loaded, rows, truth, by=rows.get(by), sample_weight=rows.get(weight), metric=metric)
    print(sheet)
    if output is not None:
        with replacing(output) as stream:
            stream.write(csv_frame(sheet.to_frame()))
        note(f"Wrote {output}.")


def _with_column(schema: "Schema", name: str | None, *, numeric: bool) -> tuple["Schema", str | None]:
    """A schema that reads this column too, and the name that it has there."""
    from msgspec.structs import replace

    from rulewright.model.schema import Column, find_column, folded

    known = [*schema.source_positions, schema.target]
    if name is None or folded(name) in map(folded, known):
        return schema, name and find_column(name, known)
    return replace(schema, columns=(*schema.columns, Column(name, "number" if numeric else "category"))), name
