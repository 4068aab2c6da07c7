"""`rulewright report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import replace

from rulewright.cli.console import note
from rulewright.cli.inputs import read_long_rows, read_rows, refuse_overwrite
from rulewright.cli.options import FormatOptions
from rulewright.errors import InputError


def report(
    subject: Annotated[Path, Parameter(name="MODEL|RUN_DIR")],
    table: Path | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    target: str | None = None,
    reading: FormatOptions = FormatOptions(),  # noqa: B008
) -> None:
    """Write an HTML page about a model or a run.

    Parameters
    ----------
    subject
        A saved model, or the folder of a run of `evolve`.
    table
        Rows to draw the model's sets over. If they hold the target, the model is scored on them.
    output
        The page to write. It needs no other file.
    target
        The table's column of true answers, if it is not named as in training.
    """
    from rulewright.model.schema import Column
    from rulewright.model.storage import load
    from rulewright.report.writing import write_report

    refuse_overwrite(output, subject, table)
    if target and table is None:
        raise InputError("--target names a column of a table, and no table is given.")
    if table is None or subject.is_dir():
        write_report(subject, output, table)
    else:
        model = load(subject)
        schema = replace(model.schema, target=target or model.schema.target)
        # The other columns let the report recognise training rows.
        others = [*schema.source_positions, schema.target, *filter(None, (schema.event, schema.exposure))]
        beside = {Column(schema.event or "", "category", unlisted=True), Column(schema.exposure or "")}
        schema = replace(schema, columns=(*schema.columns, *(each for each in beside if each.name)))
        if (rows := read_long_rows(table, model, reading)) is None:
            rows = read_rows(table, schema, model.used_columns, reading, optional=others)
        if target and target not in rows:
            raise InputError(f"{table} has no column {target!r}.")
        write_report(model, output, rows, rows.get(schema.target))
    note(f"Wrote {output}.")
