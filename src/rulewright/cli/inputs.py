"""How commands get their tables, and the guard on what they write."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rulewright.cli.console import note
from rulewright.cli.options import FormatOptions, TableOptions
from rulewright.errors import InputError
from rulewright.model.schema import Schema
from rulewright.tables.options import ReadingOptions

# The readers are imported where they are used: `export` needs only the guard, and starts faster without them.
if TYPE_CHECKING:
    import pandas as pd

    from rulewright.tables.problem import Problem


def refuse_overwrite(output: Path | None, *inputs: str | Path | None) -> None:
    """Stop before any work if `output` is one of the inputs, under any name, or cannot be written."""
    if output is None:
        return
    if output.is_dir():
        raise InputError(f"The output {output} is a folder. Name a file.")
    if not output.resolve().parent.is_dir():
        raise InputError(f"Cannot write {output}: there is no folder {output.parent}.")
    for source in filter(None, inputs):
        same = False
        with suppress(OSError, ValueError):  # An input may be a learner's name, or no file at all.
            status = os.fstat(sys.stdin.fileno()) if str(source) == "-" else Path(source).expanduser().stat()
            same = output.is_file() and os.path.samestat(status, output.stat())
        if same:
            raise InputError(f"The output {output} would overwrite an input of this command. Choose another name.")


def read_problems(
    paths: Sequence[Path],
    reading: TableOptions,
    *,
    time: str | None = None,
    group: str | None = None,
    predictions: bool = False,
) -> list["Problem"]:
    """Read each table for fitting, and say how."""
    from rulewright.tables.problem import load_problems

    if len(reading.target) not in (0, 1, len(paths)):
        raise InputError(
            f"--target is given {len(reading.target)} times. Give it once, or once per table ({len(paths)})."
        )
    if list(map(str, paths)).count("-") > 1:
        raise InputError("Standard input can be read only once.")
    targets = reading.target if len(reading.target) > 1 else (reading.target or (None,)) * len(paths)
    options = [replace(ReadingOptions(**asdict(reading)), target=target) for target in targets]
    problems = load_problems(paths, options, time=time, group=group, predictions=predictions)
    for problem in problems:
        note(*problem.notes)
    return problems


def read_problem(
    path: Path, reading: TableOptions, *, time: str | None = None, group: str | None = None, predictions: bool = False
) -> "Problem":
    return read_problems([path], reading, time=time, group=group, predictions=predictions)[0]


def read_rows(
    path: Path, schema: Schema, names: Sequence[str], reading: FormatOptions, *, optional: Sequence[str] = ()
) -> "pd.DataFrame":
    """The columns `names`, and those of `optional` that the file has, read as the schema says."""
    import pandas as pd

    from rulewright.tables.rows import open_rows

    with open_rows(path, schema, names, reading, optional=optional) as rows:
        frames = [pd.DataFrame(block.columns, index=range(block.n_rows)) for block in rows.blocks]
        if not frames:
            raise InputError("The table is empty: it has column names but no rows.")
    note(*rows.notes)
    return pd.concat(frames, ignore_index=True)
