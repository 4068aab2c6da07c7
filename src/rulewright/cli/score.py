"""`rulewright score`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulewright.cli.console import note
from rulewright.cli.inputs import files_of, refuse_overwrite
from rulewright.cli.options import FormatOptions, Output
from rulewright.files import replacing


def score(
    model: Path,
    table: Path,
    /,
    *,
    by: str | None = None,
    metric: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    weight: str | None = None,
    target: str | None = None,
    truth: Path | None = None,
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
    truth
        For forecasts in long form: a table of the true values, as for combine.
    output
        A CSV file for the same figures, one on each line.
    """
    from rulewright.cli.scored_rows import read_scored_rows
    from rulewright.evaluation.score_sheet import score as scored
    from rulewright.model.storage import load
    from rulewright.tables.writing import csv_frame

    refuse_overwrite(output, model, truth, *files_of(table))
    loaded = load(model)
    read = read_scored_rows(loaded, table, reading, truth, target, by, weight)
    if read.target is None:
        advice = "--truth names a table of them" if getattr(loaded, "tasks", ()) else "--target names another column"
        note(f"The table has no values of {target or loaded.schema.target!r}, so only drift is measured. {advice}.")
    sheet = scored(loaded, read.rows, read.target, by=read.by, sample_weight=read.weights, metric=metric)
    print(sheet)
    if output is not None:
        with replacing(output) as stream:
            stream.write(csv_frame(sheet.to_frame()))
        note(f"Wrote {output}.")
