"""`rulewright report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulewright.cli.console import note
from rulewright.cli.inputs import files_of, refuse_overwrite
from rulewright.cli.options import FormatOptions
from rulewright.errors import InputError


def report(
    subject: Annotated[Path, Parameter(name="MODEL|RUN_DIR")],
    table: Path | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    target: str | None = None,
    by: str | None = None,
    truth: Path | None = None,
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
    by
        A column whose groups are scored as well.
    truth
        For forecasts in long form: a table of the true values, as for combine.
    """
    from rulewright.cli.scored_rows import read_scored_rows
    from rulewright.design.run_folder import model_files
    from rulewright.model.storage import load
    from rulewright.report.writing import write_report

    refuse_overwrite(output, subject, *model_files(subject), truth, *files_of(table))
    if (target or by or truth) and table is None:
        raise InputError("--target, --by and --truth go with a table, and no table is given.")
    if table is None or subject.is_dir():
        write_report(subject, output, table)
    else:
        model = load(subject)
        read = read_scored_rows(model, table, reading, truth, target, by)
        write_report(model, output, read.rows, read.target, by=read.by)
    note(f"Wrote {output}.")
