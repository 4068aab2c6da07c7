"""The query on columns as databases really declare them."""

import numpy as np
import pandas as pd
import pytest

from rulewright import export_model
from rulewright.model.text.parsing import parse_model
from rulewright.model.text.printing import METHODS
from tests.export.engines import RUNNERS, assert_agrees, connect

every_dialect = pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgresql"])


def adding(rules):
    return parse_model(f"y: {METHODS['regression']}\n{rules}")


def answers(dialect, model, declared, cells, *settings):
    with connect(dialect) as database:
        for setting in settings:
            database.execute(setting)
        database.execute(f"CREATE TEMPORARY TABLE data (id INTEGER, x {declared})")
        database.execute(f"INSERT INTO data VALUES {', '.join(f'({at}, {cell})' for at, cell in enumerate(cells))}")
        query = export_model(model, "sql", dialect=dialect, keep=["id"])
        return [answer for _, answer in sorted(database.execute(query).fetchall())]


@every_dialect
@pytest.mark.parametrize(
    ("declared", "cells", "expected"),
    [
        *((each, ["0.2", "0.3", "NULL"], [1, 0, 10]) for each in ("REAL", "DOUBLE PRECISION", "DECIMAL(5, 2)")),
        *((each, ["0", "1", "NULL"], [1, 0, 10]) for each in ("SMALLINT", "INTEGER", "BIGINT")),
        ("BOOLEAN", ["FALSE", "TRUE", "NULL"], [1, 0, 10]),
        ("VARCHAR(9)", ["'0.2'", "' 3 '", "''", "'NA'"], [1, 0, 10, 10]),
    ],
)
def test_numbers(dialect, declared, cells, expected):
    assert answers(dialect, adding("IF x <= 0.2 THEN y +1\nIF x is missing THEN y +10"), declared, cells) == expected


@every_dialect
@pytest.mark.parametrize(
    ("declared", "cells"),
    [
        ("DATE", ["'2024-02-29'", "'2024-03-01'"]),
        ("TIMESTAMP", ["'2024-02-29 23:59:59'", "'2024-03-01 00:00:00'"]),
        ("TIMESTAMPTZ", ["'2024-03-01 01:00:00+02:00'", "'2024-02-29 23:00:00-02:00'"]),
        ("TEXT", ["'2024-03-01T01:00:00+02:00'", "'2024-02-29T23:00:00-02:00'"]),
        ("TEXT", ["'2024-02-29T23:30:00Z'", "'2024-03-01 00:30:00'"]),
        ("TEXT", ["'2024-02-29'", "'2024-03-01'"]),
    ],
)
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Lima"])
def test_moments_in_any_session_zone(dialect, declared, cells, zone):
    model = adding("IF x >= 2024-03-01 THEN y +1\nIF x is missing THEN y +10")
    settings = [f"SET TimeZone = '{zone}'"] * (dialect != "sqlite")
    gap = "''" if declared == "TEXT" else "NULL"
    assert answers(dialect, model, declared, [*cells, gap], *settings) == [0, 1, 10]


@every_dialect
def test_a_case_blind_collation_merges_nothing(dialect):
    model = adding("IF x is AA THEN y +1\nIF x is aa THEN y +10")
    blind = "CREATE COLLATION pg_temp.nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
    declared, settings = ("pg_temp.nocase", [blind]) if dialect == "postgresql" else ("NOCASE", [])
    assert answers(dialect, model, f"TEXT COLLATE {declared}", ["'AA'", "'aa'", "'Aa'"], *settings) == [1, 10, 0]


@every_dialect
def test_categories_in_other_types(dialect):
    model = adding('IF x is "2.5" THEN y +1\nIF x is "10" THEN y +10')
    for declared in ("DECIMAL(5, 2)", "REAL"):
        assert answers(dialect, model, declared, ["2.5", "10", "1", "100"]) == [1, 10, 0, 0]
    assert answers(dialect, adding("IF x is ab THEN y +1"), "CHAR(5)", ["'ab'", "'abc'"]) == [1, 0]


@pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
def test_new_spellings_are_forgiven_as_predict_forgives_them(runner, tmp_path):
    model = adding('IF x is one of {"Zürich", Na} THEN y +1\nIF x is missing THEN y +10')
    rows = pd.DataFrame({"x": ["Zürich", "ZÜRICH", "zürich", " Zürich", "Zurich", "na", "NA", " "]}, dtype=object)
    assert model.predict(rows).tolist() == [1, 1, 1, 1, 0, 1, 10, 10]
    assert_agrees(runner, model, rows, tmp_path)


@every_dialect
def test_fits_too_small_to_multiply(dialect, tmp_path):
    model = adding("IF a is high (0 -> 1) AND b is high (0 -> 1) THEN y +0.01\nIF c is near (0 ± 1) THEN y +0.01")
    rows = pd.DataFrame({"a": [1e-200, 1e-160, 0.5], "b": [1e-200, 1e-163, 0.5], "c": [27.28, 1e-200, 1.0]})
    assert_agrees(RUNNERS[dialect], model, rows, tmp_path)


@every_dialect
def test_no_result_hides_another(dialect):
    long = "é" * 40
    model = parse_model(f"y: {METHODS['add']}\nIF x > 0 THEN {long}a +1, {long}b +2, A +3, a +4")
    with connect(dialect) as database:
        database.execute("CREATE TEMPORARY TABLE data AS SELECT 1 AS x, 'old' AS prediction")
        query = export_model(model, "sql", dialect=dialect, keep=["prediction"])
        database.execute(f"CREATE TEMPORARY VIEW scored AS {query}")
        assert database.execute("SELECT prediction, prediction_2 FROM scored").fetchall() == [("a", "old")]
        (row,) = database.execute("SELECT * FROM scored").fetchall()
    np.testing.assert_allclose(row[2:], model.predict_proba({"x": [1]})[0])


@pytest.mark.parametrize("dialect", ["sqlite", "postgresql"])
def test_one_row_of_a_view_is_found_by_its_index(dialect):
    model = parse_model(f"y: {METHODS['add']}\nIF x is high (0 -> 9) THEN a +1\nalways THEN b +0.5")
    with connect(dialect) as database:
        database.execute("CREATE TEMPORARY TABLE data (id INTEGER PRIMARY KEY, x REAL)")
        database.execute(f"CREATE TEMPORARY VIEW scored AS {export_model(model, 'sql', dialect=dialect, keep=['id'])}")
        explain = "EXPLAIN QUERY PLAN" if dialect == "sqlite" else "EXPLAIN"
        plan = str(database.execute(f"{explain} SELECT * FROM scored WHERE id = 5").fetchall())
    assert ("USING INTEGER PRIMARY KEY" if dialect == "sqlite" else "Index Scan") in plan
