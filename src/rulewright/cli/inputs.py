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
from rulewright.files import check_writable
from rulewright.model.schema import Schema
from rulewright.tables.options import OutcomeOptions, ReadingOptions

# The readers are imported where they are used: `export` needs only the guard, and starts faster without them.
if TYPE_CHECKING:
    import pandas as pd

    from rulewright.model.storage import Model
    from rulewright.tables.problem import Problem


# No command writes these formats, so such a name would mislead, or cost the user a table.
_NEVER_WRITTEN = frozenset({".xlsx", ".xls", ".ods", ".parquet", ".arff", ".gz", ".bz2", ".xz"})
_RUN_FILES = ("run.json", "learner.json", "checkpoint.json", "front/*.json")


def refuse_overwrite(output: Path | None, *inputs: str | Path | None) -> None:
    """Stop before any work if `output` is one of the inputs, under any name, or cannot be written."""
    if output is None:
        return
    if str(output) == "-":
        raise InputError("This command writes its output to a file, not to standard output. Name one.")
    if output.is_dir():
        raise InputError(f"The output {output} is a folder. Name a file.")
    if not output.resolve().parent.is_dir():
        raise InputError(f"Cannot write {output}: there is no folder {output.parent}.")
    if output.is_file() and any(_holds(source, output.stat()) for source in filter(None, inputs)):
        raise InputError(f"The output {output} would overwrite an input of this command. Choose another name.")
    if output.suffix.lower() in _NEVER_WRITTEN:
        raise InputError(
            f"Cannot write {output}: Rulewright writes no {output.suffix} files. Its tables are plain CSV."
        )
    check_writable(output)


def files_of(table: Path | None) -> list[Path]:
    """What a command reads when it is given this table, or this folder of forecasts."""
    if table is None or not table.is_dir():
        return [table] if table else []
    from rulewright.tables.forecasts import forecast_files

    return forecast_files([table])


def refuse_table_name(model: Path | None) -> None:
    """Whoever names a table expects predictions, or has mistyped and would lose that table."""
    if model is not None and model.suffix.lower() in (".csv", ".tsv"):
        raise InputError(
            f"-o names the model's file, and {model} is a table's name. "
            f"Use -o model.json, and then for predictions: rulewright predict model.json TABLE -o {model}"
        )


def _holds(source: str | Path, file: os.stat_result) -> bool:
    """Whether the input is that file, or a run's folder with that file in it."""
    with suppress(OSError, ValueError):  # An input may be a learner's name, or no file at all.
        if str(source) == "-":
            return os.path.samestat(os.fstat(sys.stdin.fileno()), file)
        path = Path(source).expanduser()
        of_run = (each for pattern in _RUN_FILES for each in path.glob(pattern))
        return any(os.path.samestat(each.stat(), file) for each in (path, *of_run))
    return False


def read_problems(
    paths: Sequence[Path],
    reading: TableOptions,
    *,
    time: str | None = None,
    group: str | None = None,
    table_by: str | None = None,
    outcome: OutcomeOptions = OutcomeOptions(),  # noqa: B008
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
    problems = load_problems(paths, options, time=time, group=group, table_by=table_by, outcome=outcome)
    for problem in problems:
        note(*problem.notes)
    return problems


def table_names(paths: Sequence[Path], problems: Sequence["Problem"]) -> list[str]:
    """Short where that tells the tables apart, and always distinct."""
    names = [problem.name for problem in problems]
    names = names if len(set(names)) == len(names) else list(map(str, paths))
    return [f"{name} ({place + 1})" if name in names[:place] else name for place, name in enumerate(names)]


def read_long_rows(path: Path, model: "Model", reading: FormatOptions) -> "pd.DataFrame | None":
    """For a combiner that learned from forecasts in long form, a row for each of the file's tasks. Otherwise None."""
    from rulewright.model.combiner import CombinerModel

    if not (isinstance(model, CombinerModel) and model.tasks):
        return None
    from rulewright.tables.forecasts import read_tasks

    rows, notes = read_tasks(model, path, reading)
    note(*notes)
    return rows


def read_rows(
    path: Path, schema: Schema, names: Sequence[str], reading: FormatOptions, *, optional: Sequence[str] = ()
) -> "pd.DataFrame":
    """The columns `names`, and those of `optional` that the file has, read as the schema says."""
    return read_rows_keeping((), path, schema, names, reading, optional)[0]


def read_rows_keeping(
    keep: Sequence[str],
    path: Path,
    schema: Schema,
    names: Sequence[str],
    reading: FormatOptions,
    optional: Sequence[str] = (),
) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """What `read_rows` gives, and the file's columns `keep` as they were written."""
    import pandas as pd

    from rulewright.tables.rows import open_rows

    frames, kept = [], []
    with open_rows(path, schema, names, reading, optional=optional, keep=keep) as rows:
        for block in rows.blocks:
            frames.append(pd.DataFrame(block.columns, index=range(block.n_rows)))
            texts = {name: cells.to_pandas() for name, cells in zip(rows.kept_names, block.kept, strict=True)}
            kept.append(pd.DataFrame(texts, index=range(block.n_rows)))
        if not frames:
            raise InputError("The table is empty: it has column names but no rows.")
    note(*rows.notes)
    return pd.concat(frames, ignore_index=True), pd.concat(kept, ignore_index=True)
