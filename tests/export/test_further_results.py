"""Bounds and survival at a time, in each export's real engine."""

import runpy

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from rulewright import InputError, export_model
from tests.export.engines import connect, create_table, onnx_feeds, onnx_session
from tests.export.test_outcomes import GAPPY, ROWS, learned
from tests.model.random_models import random_combiner, random_rows
from tests.model.test_bands import ECHO, skewed

ENGINES = ("sqlite", "duckdb", "postgresql", "python", "onnx")


def results(engine, model, rows, folder, **options):
    if engine == "onnx":
        session = onnx_session(model, **options)
        columns = session.run(None, onnx_feeds(session, rows))
        return pd.DataFrame({each.name: cells for each, cells in zip(session.get_outputs(), columns, strict=True)})
    if engine == "python":
        export_model(model, "python", folder / "exported.py", **options)
        return pd.DataFrame(map(runpy.run_path(str(folder / "exported.py"))["results"], rows.to_dict("records")))
    with connect(engine) as database:
        create_table(database, rows)
        cursor = database.execute(export_model(model, "sql", dialect=engine, **options))
        return pd.DataFrame(cursor.fetchall(), columns=[each[0] for each in cursor.description])


def bounded_models():
    rng, (rows, target) = np.random.default_rng(0), skewed(2000, 0)
    yield ECHO.with_intervals(target, rows["x"]), pd.DataFrame({"x": np.arange(0.0, 300, 7)})
    factors = replace(learned("floored"), link="log", loss=None)
    yield factors.with_intervals(factors.predict(ROWS) * rng.gamma(4, 0.25, 800), factors.predict(ROWS)), GAPPY
    combiner = next(each for seed in range(9) if not (each := random_combiner(seed, "auto")).schema.classes)
    yield combiner.with_intervals(rng.normal(size=600), rng.normal(size=600)), random_rows(combiner, 0)


@pytest.mark.parametrize("engine", ENGINES)
def test_bounds_are_those_of_predict(engine, tmp_path):
    for model, rows in bounded_models():
        given = results(engine, model, rows, tmp_path, interval=0.85)[["prediction", "lower", "upper"]].astype(float)
        expected = np.column_stack([model.predict(rows), model.predict_interval(rows, 0.85)])
        np.testing.assert_allclose(given, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("engine", ENGINES)
def test_survival_is_that_of_predict(engine, tmp_path):
    given = results(engine, learned("survival"), GAPPY, tmp_path, at=[0, 0.5, 2])
    assert list(given) == ["prediction", "survival_at_0", "survival_at_0.5", "survival_at_2"]
    expected = learned("survival").predict_survival(GAPPY, [0, 0.5, 2])
    np.testing.assert_allclose(given.iloc[:, 1:].astype(float), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("case", "to", "options", "message"),
    [
        ("survival", "sql", {"at": 99}, "not at 99"),
        ("survival", "fll", {"at": 1}, "for SQL, Python and ONNX"),
        ("odds", "sql", {"at": 1}, "no survival"),
        ("floored", "python", {"interval": 0.9}, "no held-out errors"),
    ],
)
def test_what_a_model_cannot_give_is_refused(case, to, options, message):
    with pytest.raises(InputError, match=message):
        export_model(learned(case), to, **options)
