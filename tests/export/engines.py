"""Each export run in its real engine. A runner returns the predictions, and the probabilities as (rows, classes)."""

import io
import os
import runpy
import shutil
import sqlite3
import subprocess
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import psycopg
import pytest

from rulewright.export.formats import export_model

_TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "M": "TIMESTAMP", "b": "BOOLEAN", "O": "TEXT"}


def needed(found, what):
    if not found:
        (pytest.fail if os.environ.get("RULEWRIGHT_TEST_ALL_ENGINES") else pytest.skip)(f"{what} is not available")
    return found


def program(name):
    return needed(shutil.which(name), name)


def connect(dialect):
    if dialect == "postgresql":
        return closing(psycopg.connect(needed(os.environ.get("RULEWRIGHT_TEST_POSTGRESQL"), "A PostgreSQL server")))
    return closing(sqlite3.connect(":memory:") if dialect == "sqlite" else duckdb.connect(config={"threads": 1}))


def create_table(database, rows):
    """A temporary table named `data`."""
    columns = (f'"{name.replace(chr(34), 2 * chr(34))}" {_TYPES[cells.dtype.kind]}' for name, cells in rows.items())
    database.execute(f"CREATE TEMPORARY TABLE data ({', '.join(columns)})")
    if isinstance(database, duckdb.DuckDBPyConnection):
        database.register("frame", rows.set_axis([f"c{at}" for at in range(rows.shape[1])], axis=1))
        database.execute("INSERT INTO data SELECT * FROM frame")
        return
    records = rows.astype(object).where(rows.notna(), None).to_numpy().tolist()
    records = [[str(cell) if isinstance(cell, pd.Timestamp) else cell for cell in record] for record in records]
    mark = "?" if isinstance(database, sqlite3.Connection) else "%s"
    database.cursor().executemany(f"INSERT INTO data VALUES ({', '.join([mark] * rows.shape[1])})", records)


def _split(results):
    return [result[0] for result in results], np.array([result[1:] for result in results], float)


def _run_sql(dialect):
    def run(model, rows, folder):
        with connect(dialect) as database:
            create_table(database, rows)
            return _split(database.execute(export_model(model, "sql", dialect=dialect)).fetchall())

    return run


def run_python(model, rows, folder):
    export_model(model, "python", folder / "exported.py")
    module = runpy.run_path(str(folder / "exported.py"))
    chances = module.get("predict_proba", lambda row: {})
    return _split([(module["predict"](row), *chances(row).values()) for row in rows.to_dict("records")])


def _numbers(cells):
    if cells.dtype.kind == "M":
        return (cells.to_numpy("datetime64[us]") - np.datetime64(0, "D")) / np.timedelta64(1, "D")
    return cells.to_numpy(float)


def onnx_session(model, **asked):
    exported = export_model(model, "onnx", **asked)
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(exported, options, providers=["CPUExecutionProvider"])


def onnx_feeds(session, rows):
    return {
        each.name: _numbers(rows[each.name])
        if each.type == "tensor(double)"
        else rows[each.name].map(str, na_action="ignore").fillna("").to_numpy(object)
        for each in session.get_inputs()
    }


def run_onnx(model, rows, folder):
    session = onnx_session(model)
    predictions, *chances = session.run(None, onnx_feeds(session, rows))
    if not chances:
        return predictions.tolist(), np.empty((len(rows), 0))
    return np.where(np.isnan(chances[0][:, 0]), None, predictions.astype(object)).tolist(), chances[0]


def run_fll(model, rows, folder):
    export_model(model, "fll", folder / "model.fll")
    inputs = [_numbers(rows[name]) for name in model.used_columns or [model.schema.columns[0].name]]
    np.savetxt(folder / "rows.fld", np.column_stack(inputs), fmt="%.17g")
    command = [program("fuzzylite"), "-i", "model.fll", "-of", "fld", "-d", "rows.fld", "-decimals", "12"]
    printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True, timeout=60).stdout
    results, classes = pd.read_csv(io.StringIO(printed), sep=" "), model.schema.classes
    predictions = [classes[int(each)] for each in results["prediction"]] if classes else results["prediction"].tolist()
    return predictions, results.filter(regex="^probability_").to_numpy()


RUNNERS = {name: _run_sql(name) for name in ("sqlite", "duckdb", "postgresql")} | {
    "python": run_python,
    "onnx": run_onnx,
}


def assert_agrees(runner, model, rows, folder):
    predictions, chances = runner(model, rows, folder)
    if model.schema.classes:
        assert predictions == model.predict(rows).tolist()
        np.testing.assert_allclose(chances, model.predict_proba(rows), rtol=0, atol=1e-9)
    else:
        np.testing.assert_allclose(np.array(predictions, float), model.predict(rows), rtol=1e-12, atol=1e-9)
