"""Files of forecasts in long form: one for all the models, or one for each team and round, as a hub keeps them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import pandas as pd

from rulewright.errors import InputError
from rulewright.model.combiner import CombinerModel
from rulewright.model.inputs.cells import category_text
from rulewright.model.inputs.long_form import KIND, LEVEL, MODEL, VALUE, hub_names, is_long, rows_for
from rulewright.model.schema import folded
from rulewright.model.summaries.bands import bands_of
from rulewright.model.text.words import counted
from rulewright.tables.opening import label_of, naming
from rulewright.tables.options import FileOptions
from rulewright.tables.reading import RawTable, raw_table, typed_frame
from rulewright.tables.writing import csv_frame

# Codes of places look like numbers in a file that happens to have no 06 and no US.
_PLACES = ("location", "fips")
_IN_FOLDERS = ("*.csv", "*.csv.gz", "*.parquet")
# A hub's file is named ROUND-TEAM-MODEL.
_FILE_NAME = re.compile(
    r"(?:\d{4}-\d\d-\d\d[-_])?(.+?)(?:\.(?:csv|tsv|txt|parquet|xlsx?|gz|bz2|xz|zip))*", re.IGNORECASE
)


def forecast_files(paths: Sequence[Path]) -> list[Path]:
    """A folder stands for the tables in it, and in the folders below it."""
    files = []
    for path in paths:
        found = sorted(each for pattern in _IN_FOLDERS for each in path.rglob(pattern)) if path.is_dir() else [path]
        if not found:
            raise InputError(f"The folder {path} holds no CSV or Parquet file.")
        files += found
    return files


def holds_long_form(table: RawTable) -> bool:
    names = hub_names(table.columns)
    if VALUE in names and KIND in names and LEVEL in names:
        return True
    if VALUE not in names or MODEL not in names:
        return False
    return is_long(typed_frame(table, set(table.columns) - {names[MODEL]}).assign(**{names[VALUE]: 0}))


def _frame(table: RawTable) -> pd.DataFrame:
    names = hub_names(table.columns)
    texts = {name for role, name in names.items() if role != VALUE} | {n for n in table.columns if folded(n) in _PLACES}
    return typed_frame(table, table.find_all(table.options.ignore), texts)


def _team_frame(path: Path, table: RawTable) -> pd.DataFrame:
    frame = _frame(table)
    names = hub_names(frame.columns)
    if VALUE not in names:
        raise InputError(f"Forecasts in long form need a column {VALUE!r}.")
    if not pd.api.types.is_numeric_dtype(frame[names[VALUE]]):
        raise InputError(f"The column {names[VALUE]!r} must hold numbers.")
    if MODEL not in names and (named := _FILE_NAME.fullmatch(path.name)):
        frame[MODEL] = pd.Series(named[1], frame.index, "category")
    return frame


def _stacked(parts: list[pd.Series]) -> pd.Series:
    """A column that is text in any file is text in all, and 6 is then the 06 of the others."""
    if not any(part.dtype.kind == "O" for part in parts):
        return pd.concat(parts, ignore_index=True)
    codes, distinct = pd.factorize(pd.concat([part.astype(object) for part in parts], ignore_index=True))
    texts = pd.Series([category_text(cell) for cell in distinct], dtype=object)
    longest = {text.lstrip("0"): text for text in sorted(texts, key=len) if text.isdecimal()}
    merged, categories = pd.factorize(texts.map(lambda text: longest[text.lstrip("0")] if text.isdecimal() else text))
    return pd.Series(pd.Categorical.from_codes(pd.Series([*merged, -1]).to_numpy()[codes], categories))


def read_forecasts(
    files: Sequence[Path], given: FileOptions, first: RawTable | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """All the files' lines, and notes. A file without `model_id` is one model's, which is named after it.

    `first` is the first file, if it has been opened already. `ignore` may name models as well as columns.
    """
    frames: list[pd.DataFrame] = []
    notes, unused, n_named = [], {part for each in getattr(given, "ignore", ()) for part in each.split(",")}, 0
    for path in files:
        with naming(path):
            table = first if first is not None and not frames else raw_table(path, given)
            frames.append(_team_frame(path, table))
            ours, theirs = ({folded(name): name for name in frame.columns} for frame in (frames[0], frames[-1]))
            for odd in sorted(ours.keys() ^ theirs.keys()):
                raise InputError(f"The column {(ours | theirs)[odd]!r} is in only one of this file and {files[0]}.")
            frames[-1] = frames[-1].rename(columns={theirs[key]: name for key, name in ours.items()})
        notes += [*table.grid.notes, *table.merges]
        unused = {name for name in unused if not table.find_all([name])}
        n_named += MODEL in hub_names(table.columns)
    lines = frames[0]
    if len(frames) > 1:
        lines = pd.DataFrame({name: _stacked([frame[name] for frame in frames]) for name in lines.columns})
    models = lines[hub_names(lines.columns)[MODEL]]
    for unknown in sorted(unused - set(models.unique())):
        raise InputError(f"There is no column and no model {unknown!r} to ignore.")
    lines = lines[~models.isin(unused)].reset_index(drop=True) if unused else lines
    lines.attrs["names_models"] = n_named > 0
    source = label_of(files[0]) if len(files) == 1 else counted(len(files), "file")
    return lines, [f"{source}: {counted(len(lines), 'line')} of forecasts.", *dict.fromkeys(notes)]


def read_truth(path: Path, given: FileOptions) -> pd.DataFrame:
    with naming(path):
        return _frame(raw_table(path, given))


def write_forecasts(
    model: CombinerModel, path: Path, given: FileOptions, stream: IO[bytes], interval: float | None = None
) -> list[str]:
    """The combined forecasts, in the form in which the models' came. Returns notes on how those were read."""
    lines, notes = read_forecasts(forecast_files([path]), given)
    combined = model.forecast(lines)
    if interval is not None:
        values = combined[hub_names(combined.columns)[VALUE]].to_numpy()
        combined[["lower", "upper"]] = bands_of(model).bounds(values, interval)
    stream.write(csv_frame(combined if lines.attrs["names_models"] else combined.drop(columns=MODEL)))
    given_models, known = set(map(str, lines[hub_names(lines.columns)[MODEL]].unique())), {*model.positions}
    if unknown := sorted(given_models - known - {*model.dropped}):
        notes.append(f"Passed over {', '.join(map(repr, unknown))}, which the combiner does not know.")
    if absent := sorted(known - given_models):
        notes.append(f"There is no forecast by {', '.join(map(repr, absent))}. The others make up for it.")
    return [*notes, f"Combined them into {counted(len(combined), 'line')}."]


def read_tasks(model: CombinerModel, path: Path, given: FileOptions) -> tuple[pd.DataFrame, list[str]]:
    """Forecasts in long form as the rows that the model reads, one for each task; and notes."""
    lines, notes = read_forecasts(forecast_files([path]), given)
    return rows_for(model, lines), notes
