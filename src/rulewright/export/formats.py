"""Exporting a model to any of the formats."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from rulewright.errors import InputError, option
from rulewright.export import Format
from rulewright.export.combiner_formula import combiner_program
from rulewright.export.fll import fll_text
from rulewright.export.formula import Program
from rulewright.export.further_results import add_bounds, add_survival
from rulewright.export.python import python_text
from rulewright.export.reason_formula import add_reasons
from rulewright.export.rule_formula import rule_program
from rulewright.export.scorecard import Scale, scorecard_text
from rulewright.export.sql import sql_text
from rulewright.files import PathLike, replacing
from rulewright.model.rule_model import RuleModel
from rulewright.model.storage import Model, model_of


def _program(model: Model, reasons: int | None, toward: Any, interval: float | None, at: Sequence[float]) -> Program:
    program = rule_program(model) if isinstance(model, RuleModel) else combiner_program(model)
    if reasons is not None:
        add_reasons(program, model, reasons, toward)
    if interval is not None:
        add_bounds(program, model, interval)
    if at:
        add_survival(program, model, at)
    return program


def _rendered(program: Program, model: Model, to: Format, dialect: str, table: str, keep: Sequence[str]) -> str | bytes:
    if to == "sql":
        return sql_text(program, dialect, table, [keep] if isinstance(keep, str) else keep)
    if to == "python":
        return python_text(program, str(model))
    if program.sorted_by:
        raise InputError("ONNX answers each row alone, so it cannot keep quantiles in order. Export SQL or Python.")
    from rulewright.export.onnx import onnx_bytes  # Only this format needs a further package.

    return onnx_bytes(program, str(model))


def export_model(
    model: Any,
    to: Format,
    path: PathLike | None = None,
    *,
    dialect: str = "sqlite",
    table: str = "data",
    keep: Sequence[str] = (),
    reasons: int | None = None,
    toward: Any = None,
    interval: float | None = None,
    at: float | Sequence[float] = (),
    score: float = 600,
    odds: float = 50,
    pdo: float = 20,
) -> str | bytes:
    """Write a model in a form that runs without Rulewright.

    Parameters
    ----------
    model : RuleModel, CombinerModel, fitted estimator, str or path-like
        The model, or its file.
    to : {"text", "sql", "python", "onnx", "fll", "scorecard"}
        The format. ONNX needs the extra `rulewright[export]`.
    path : str or path-like, optional
        Where to write the export as well. A failed write leaves an old file as it was.
    dialect : {"sqlite", "duckdb", "postgresql"}, default="sqlite"
        For SQL: the database.
    table : str, default="data"
        For SQL: the table or view to read. A dot separates a schema from it.
    keep : sequence of str, default=()
        For SQL: columns to return beside the prediction.
    reasons : int, optional
        For SQL: also return so many of each row's reasons, as `RuleModel.reasons` names them.
    toward : label, optional
        The class that those reasons speak for.
    interval : float, optional
        For a number, in SQL, Python and ONNX: also give `lower` and `upper`, as `predict_interval` does at this level.
    at : float or sequence of float, default=()
        For survival, in the same formats: also give `survival_at_TIME`, as `predict_survival` does.
    score, odds, pdo : float, default=600, 50, 20
        For a scorecard: at `score` points the odds against the event are `odds` to 1, and `pdo` more double them.

    Returns
    -------
    str or bytes
        The export: bytes for ONNX, and otherwise text.

    Raises
    ------
    InputError
        If the format cannot express the model exactly. The message gives the reason.
    """
    if to not in get_args(Format):
        raise InputError(f"There is no format {to!r}; choose from {', '.join(get_args(Format))}.")
    if (reasons is not None and to != "sql") or (toward is not None and reasons is None):
        raise InputError(f"{option('reasons')} is for SQL, and {option('toward')} is for its reasons.")
    times, runs = np.ravel(at).tolist(), to in ("sql", "python", "onnx")
    if not runs and (interval is not None or times):
        raise InputError(f"{option('interval')} and {option('at')} are for SQL, Python and ONNX.")
    if to != "scorecard" and Scale(score, odds, pdo) != Scale():
        raise InputError(f"{option('score')}, {option('odds')} and {option('pdo')} are for a scorecard.")
    loaded = model_of(model)
    if runs:
        exported = _rendered(_program(loaded, reasons, toward, interval, times), loaded, to, dialect, table, keep)
    elif to == "scorecard":
        exported = scorecard_text(loaded, Scale(score, odds, pdo))
    else:
        exported = fll_text(loaded) if to == "fll" else loaded.to_text()
    if path is not None:
        with replacing(path) as stream:
            stream.write(exported.encode() if isinstance(exported, str) else exported)
    return exported
