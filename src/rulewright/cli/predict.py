"""`rulewright predict`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copyfileobj
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated

from cyclopts import Parameter

from rulewright.cli.console import note
from rulewright.cli.inputs import files_of, refuse_overwrite
from rulewright.cli.options import FormatOptions, Output
from rulewright.errors import InputError
from rulewright.files import replacing

_HELD_IN_MEMORY = 1 << 24


def predict(
    model: Path,
    table: Path,
    /,
    *,
    output: Output = None,
    keep: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    at: Annotated[tuple[float, ...], Parameter(show_default=False, negative=())] = (),
    interval: float | None = None,
    reading: FormatOptions = FormatOptions(),  # noqa: B008
) -> None:
    """Write CSV with one row for each of the table's, in order: the prediction, then each class's probability.

    Parameters
    ----------
    model
        A file saved by `learn` or `combine`.
    table
        The rows to predict, or - for standard input. It may be larger than memory. A combiner that learned from
        forecasts in long form takes a file or a folder of them, and answers in that form.
    output
        The CSV file to write, in place of standard output.
    keep
        A column to copy into the output, such as an identifier. Repeat for several.
    at
        For survival: a time, to write the probability that the event has not come by then. Repeat for several.
    interval
        For a number: also write bounds that hold for this share of rows, such as 0.9, by the held-out errors.
    """
    from rulewright.model.combiner import CombinerModel
    from rulewright.model.storage import load
    from rulewright.tables.predictions import write_predictions

    output = None if str(output) == "-" else output
    refuse_overwrite(output, model, *files_of(table))
    loaded = load(model)
    with replacing(output) if output else _printed_when_whole() as stream:
        if isinstance(loaded, CombinerModel) and loaded.tasks:
            from rulewright.tables.forecasts import write_forecasts

            if keep or at:
                raise InputError("Forecasts in long form keep their columns, and take no --keep or --at.")
            notes = write_forecasts(loaded, table, reading, stream, interval)
        else:
            notes = write_predictions(loaded, table, reading, keep, stream, at=at, interval=interval)
    note(*notes)


@contextmanager
def _printed_when_whole() -> Iterator[IO[bytes]]:
    """A mistake in a late row must not leave half the predictions in a redirected file."""
    with SpooledTemporaryFile(_HELD_IN_MEMORY) as held:
        yield held
        held.seek(0)
        copyfileobj(held, sys.stdout.buffer)
