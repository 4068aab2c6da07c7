"""`rulewright export`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulewright.cli.console import note
from rulewright.cli.inputs import refuse_overwrite
from rulewright.cli.options import Output
from rulewright.errors import InputError
from rulewright.export import Format


def export(
    model: Path,
    *,
    to: Format,
    output: Output = None,
    dialect: str | None = None,
    table: str | None = None,
    keep: tuple[str, ...] = (),
    reasons: int | None = None,
    toward: str | None = None,
    interval: float | None = None,
    at: Annotated[tuple[float, ...], Parameter(show_default=False, negative=())] = (),
    score: float = 600,
    odds: float = 50,
    pdo: float = 20,
) -> None:
    """Write a model as text, SQL, Python, ONNX, FLL or a scorecard.

    Parameters
    ----------
    model
        A saved model, as JSON or text.
    to
        The format. Text can be edited and used as a model again.
    output
        The file to write, in place of standard output.
    dialect
        For SQL: sqlite (the default), duckdb or postgresql.
    table
        For SQL: the table or view that holds the rows; by default, data.
    keep
        For SQL: a column to return beside the prediction, such as a key. Repeat for several.
    reasons
        For SQL: also return this many of each row's reasons, as explain names them.
    toward
        The class that those reasons speak for. By default the positive one of two, or else the row's own.
    interval
        For a number: also give bounds that hold for this share of rows, such as 0.9, as predict does.
    at
        For survival: a time, to give the probability that the event has not come by then. Repeat for several.
    score
        For a scorecard: the points at which the odds against the event are those of --odds.
    odds
        For a scorecard: the odds against the event, to 1, at --score.
    pdo
        For a scorecard: the points that double the odds.
    """
    from rulewright.export.formats import export_model

    output = None if str(output) == "-" else output
    refuse_overwrite(output, model)
    if to != "sql" and (dialect or table or keep):
        raise InputError("--dialect, --table and --keep are for --to sql.")
    if to == "onnx" and output is None and sys.stdout.isatty():
        raise InputError("ONNX is not text. Name a file for it, as in -o model.onnx.")
    exported = export_model(
        model,
        to,
        output,
        dialect=dialect or "sqlite",
        table=table or "data",
        keep=keep,
        reasons=reasons,
        toward=toward,
        interval=interval,
        at=at,
        score=score,
        odds=odds,
        pdo=pdo,
    )
    if output is not None:
        note(f"Wrote {output}.")
    else:
        sys.stdout.buffer.write(exported.encode() if isinstance(exported, str) else exported)
