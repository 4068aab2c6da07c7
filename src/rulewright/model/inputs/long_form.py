"""Forecasts in long form, as forecast hubs keep them: a line for each model and task, and for each quantile of it."""

import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulewright.compiled import Floats
from rulewright.errors import InputError, concerning
from rulewright.model.combiner_rules import LEVEL as LEVEL
from rulewright.model.inputs.encoding import column_positions, encode_cells
from rulewright.model.inputs.frames import coded, frame_of
from rulewright.model.schema import Column, find_column, folded

if TYPE_CHECKING:
    from rulewright.model.combiner import CombinerModel

MODEL, VALUE, KIND = "model_id", "value", "output_type"
OUR_NAME = "rulewright-ensemble"
# The hubs' names, each with those that older hubs and scoring packages use.
_SPELLINGS = {
    MODEL: (MODEL, "model", "model_name", "team", "forecaster"),
    VALUE: (VALUE, "predicted", "prediction", "forecast"),
    KIND: (KIND, "type"),
    LEVEL: (LEVEL, "quantile_level", "quantile"),
}
_POINT_KINDS = ("median", "mean", "point")
_TARGET_DATE = re.compile(r"(target|valid)(_end)?_?(date|time|day|week)|(due|end)_?date")


def _key(name: Any) -> str:
    return re.sub(r"\W+", "_", folded(str(name)))


def is_target_date(name: str) -> bool:
    return bool(_TARGET_DATE.fullmatch(_key(name)))


def hub_names(names: Collection[Any]) -> dict[str, str]:
    """For each of the hubs' own columns that a table has, what the table calls it."""
    given = {_key(name): name for name in names}
    found = {role: next((given[each] for each in words if each in given), None) for role, words in _SPELLINGS.items()}
    if found[LEVEL] is None and _key(found[KIND]) != KIND:  # Alone, `type` may be anything.
        found[KIND] = None
    return {role: name for role, name in found.items() if name is not None}


def as_pandas(rows: Any) -> pd.DataFrame:
    if isinstance(rows, pd.DataFrame | dict):
        return pd.DataFrame(rows)
    import narwhals

    return narwhals.from_native(rows, eager_only=True).to_pandas()


def is_long(rows: Any) -> bool:
    """Whether a frame names its models in one column, and has their forecasts in another."""
    names = hub_names(getattr(rows, "columns", ()))
    if MODEL not in names or VALUE not in names:
        return False
    return _key(names[MODEL]) == MODEL or not pd.api.types.is_numeric_dtype(as_pandas(rows.head(1))[names[MODEL]])


def _levels(cells: pd.Series) -> Floats:
    """As numbers. The column is text where it also names the outcomes of other types of output."""
    codes, distinct = pd.factorize(cells)
    texts = pd.Series(np.asarray(distinct, object)).astype(str).str.replace(",", ".")
    # 0.025 is spelled a little differently by each program that has computed it.
    return np.append(pd.to_numeric(texts, errors="coerce").to_numpy(float).round(6), np.nan)[codes]


def usable_lines(rows: pd.DataFrame, quantiles: bool | None = None) -> tuple[pd.DataFrame, list[str]]:
    """The quantiles, or else the points, under the hubs' names; and notes. By default, quantiles if there are any."""
    names = hub_names(rows.columns)
    for role in (MODEL, VALUE):
        if role not in names:
            raise InputError(f"Forecasts in long form need a column {role!r}.")
    lines = rows.rename(columns={name: role for role, name in names.items()})
    if not pd.api.types.is_numeric_dtype(lines[VALUE]):
        raise InputError(f"The column {names[VALUE]!r} must hold numbers.")
    if unnamed := int(lines[MODEL].isna().sum()):
        raise InputError(f"The column {names[MODEL]!r} names no model in {unnamed:,} of {len(lines):,} lines.")
    levels = _levels(lines[LEVEL]) if LEVEL in lines else np.full(len(lines), np.nan)
    unstated = pd.Series(np.where(np.isnan(levels), "point", "quantile"))
    codes, kinds = pd.factorize(lines.get(KIND, unstated), use_na_sentinel=False)
    spelled = np.array([folded(str(kind)).rstrip(".") for kind in kinds])
    wanted = ["quantile"] * (quantiles is not False) + list(_POINT_KINDS) * (not quantiles)
    if (kind := next((each for each in wanted if each in spelled), None)) is None:
        raise InputError(f"No line has the output type {' or '.join(wanted)}, so there is nothing to combine.")
    kept = (spelled == kind)[codes]
    if kind == "quantile":
        if (wrong := kept & ~((levels > 0) & (levels < 1))).any():
            given = lines[LEVEL][wrong].iloc[0] if LEVEL in lines else None
            raise InputError(f"A quantile's {names.get(LEVEL, LEVEL)!r} must lie between 0 and 1, but one is {given}.")
        lines = lines.assign(**{LEVEL: levels})
    else:
        lines = lines.drop(columns=LEVEL, errors="ignore")
    if kept.all():
        return lines, []
    others = ", ".join(sorted(set(spelled) - {kind}))
    return lines[kept], [f"Left out {np.count_nonzero(~kept):,} lines whose output type is not {kind}: {others}."]


def numbered(frame: pd.DataFrame, columns: Sequence[str]) -> NDArray[np.intp]:
    """A number for each line, the same where these columns are, in order of first appearance."""
    if not columns:
        return np.zeros(len(frame), np.intp)
    return frame.groupby(list(columns), sort=False, dropna=False, observed=True).ngroup().to_numpy().astype(np.intp)


class Wide(NamedTuple):
    tasks: pd.DataFrame  # The first line of each task, without its model and value.
    forecasts: pd.DataFrame  # A column for each model.
    task_of_line: NDArray[np.intp]

    def frame(self) -> pd.DataFrame:
        for name in set(self.tasks) & set(self.forecasts):
            raise InputError(f"{name!r} is the name of both a model and a column. Rename one of them.")
        joined = pd.concat([self.tasks, self.forecasts], axis=1)
        joined.attrs = self.tasks.attrs
        return joined


def widened(lines: pd.DataFrame, tasks: Sequence[str]) -> Wide:
    """From `usable_lines`. A line that is repeated counts once."""
    task, (model, names) = numbered(lines, tasks), pd.factorize(lines[MODEL])
    values = lines[VALUE].to_numpy(float, na_value=np.nan)
    cells, given = np.full((task.max(initial=-1) + 1, len(names)), np.nan), ~np.isnan(values)
    cells[task[given], model[given]] = values[given]
    if len(clashes := np.flatnonzero(given & (cells[task, model] != values))):
        line = lines.iloc[clashes[0]]
        described = ", ".join(f"{name} = {str(line[name]).removesuffix(' 00:00:00')}" for name in tasks)
        raise InputError(
            f"{str(line[MODEL])!r} has two different forecasts for one task ({described}). "
            "Remove one, or add the column that tells them apart."
        )
    firsts = lines.iloc[np.unique(task, return_index=True)[1]].drop(columns=[MODEL, VALUE]).reset_index(drop=True)
    forecasts = pd.DataFrame(cells, columns=[str(name) for name in names])
    return Wide(firsts, forecasts.sort_index(axis=1), task)


def uncrossed(answers: Floats, tasks: pd.DataFrame) -> Floats:
    """Each forecast's quantiles put in order, which never raises their pinball loss. `tasks` has no other columns."""
    if LEVEL not in tasks:
        return answers
    forecast = numbered(tasks, [name for name in tasks.columns if name != LEVEL])
    rows, result = np.flatnonzero(~np.isnan(answers)), answers.copy()
    by_level, by_value = (rows[np.lexsort((key[rows], forecast[rows]))] for key in (tasks[LEVEL].to_numpy(), answers))
    result[by_level] = answers[by_value]
    return result


def tasks_of(model: "CombinerModel", rows: Any) -> pd.DataFrame:
    """Of rows that have a column for each model: a code for each one's task in each column, and its level."""
    frame = frame_of(rows)
    with concerning("To keep a forecast's quantiles in order, the rows must say which they belong to"):
        positions = column_positions(frame.names or list(model.schema.source_positions), model.tasks)
    cells = {name: frame.column(position) for name, position in zip(model.tasks, positions, strict=True)}
    return pd.DataFrame(
        {
            name: encode_cells(each, Column(name)) if name == LEVEL else coded(each).indices
            for name, each in cells.items()
        }
    )


def rows_for(model: "CombinerModel", rows: Any) -> pd.DataFrame:
    """A long table as the rows that the model reads: one for each task, with a column for each member."""
    if not model.tasks:
        raise InputError("This combiner was learned from a table with a column for each model, and needs one like it.")
    lines, _ = usable_lines(as_pandas(rows), quantiles=model.sorts_quantiles)
    lines = lines.rename(columns={find_column(name, list(map(str, lines.columns))): name for name in model.tasks})
    wide = widened(lines, model.tasks)
    if not set(wide.forecasts) & set(model.positions):
        known = ", ".join(map(repr, list(model.positions)[:3]))
        raise InputError(f"No forecast is by one of the combiner's models, such as {known}.")
    return wide._replace(forecasts=wide.forecasts.reindex(columns=list(model.positions))).frame()


def forecast(model: "CombinerModel", rows: Any) -> pd.DataFrame:
    rows = as_pandas(rows)
    wide, names = rows_for(model, rows), hub_names(rows.columns)
    values = model.predict(wide)
    lines = wide[[name for name in wide.columns if name in (*model.tasks, KIND)]].copy()
    lines[MODEL], lines[VALUE] = OUR_NAME, values
    if LEVEL in names and LEVEL not in lines:
        lines[LEVEL] = np.nan
    lines = lines.rename(columns=names)[~np.isnan(values)].reset_index(drop=True)
    places = {folded(str(name)): place for place, name in enumerate(rows.columns)}
    return lines[sorted(lines.columns, key=lambda name: places[folded(name)])]
