import csv
import io
import runpy
import sqlite3
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rulewright import FuzzyRuleClassifier, InputError
from rulewright.export.formats import export_model
from rulewright.model.text.parsing import parse_model
from rulewright.model.text.printing import METHODS
from tests.export.engines import RUNNERS, assert_agrees, connect, create_table, run_fll
from tests.model.random_models import random_combiner, random_rows, random_rule_model

every_engine = pytest.mark.parametrize("runner", [*RUNNERS.values(), run_fll], ids=[*RUNNERS, "fll"])
MODEL = parse_model(f"""y: {METHODS["add"]}
    always THEN no +1
    IF size is low (2 -> 1) THEN yes +2
    IF kind is NA THEN yes +2
    IF kind is missing THEN no +2""")


@every_engine
def test_a_tie_goes_to_the_first_class_whatever_the_rounding(runner, tmp_path):
    model = parse_model(f"""y: {METHODS["add"]}
        always THEN a +0.3, b +0.1
        IF x >= 1 THEN b +0.2
        IF x > 1 THEN b +0.00000001""")
    rows = pd.DataFrame({"x": [1.0, np.nextafter(1, 2), np.inf, -np.inf][: 2 if runner is run_fll else 4]})
    assert runner(model, rows, tmp_path)[0] == ["a", "b", "b", "a"][: len(rows)]


@every_engine
@pytest.mark.parametrize("kind", ["add", "regression"])
def test_a_model_without_rules_answers_every_row(runner, kind, tmp_path):
    model = random_rule_model(0, kind, n_rules=0)
    assert_agrees(runner, model, random_rows(model, 0, 3), tmp_path)


@pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
def test_categories_stored_as_numbers_or_truth_values(runner, tmp_path):
    model = parse_model(f"""y: {METHODS["regression"]}
        IF code is 7 THEN y +1
        IF level is 2 THEN y +10
        IF flag is True THEN y +100""")
    rows = pd.DataFrame({"code": [7, 8], "level": [np.nan, 2.0], "flag": [True, False]})
    assert runner(model, rows, tmp_path)[0] == model.predict(rows).tolist() == [101, 10]


@pytest.mark.parametrize("runner", [RUNNERS["sqlite"], RUNNERS["python"]], ids=["sqlite", "python"])
def test_more_rules_than_a_query_can_have_columns(runner, tmp_path):
    lines = (f"IF x <= {number} THEN {'ab'[number % 2]} 1" for number in range(2100))
    model = parse_model("\n".join([f"y: {METHODS['first_match']}", *lines, "otherwise THEN c 1"]))
    assert runner(model, pd.DataFrame({"x": [0.0, 2098.5, 3000.0]}), tmp_path)[0] == ["a", "b", "c"]


def test_rows_straight_from_a_csv_file(tmp_path):
    text = "size,kind\n,x\n1,x\n?,NA\n3,?\n"
    export_model(MODEL, "python", tmp_path / "exported.py")
    predict = runpy.run_path(str(tmp_path / "exported.py"))["predict"]
    assert list(map(predict, csv.DictReader(io.StringIO(text)))) == ["no", "yes", "yes", "no"]
    with connect("sqlite") as database:
        create_table(database, pd.read_csv(io.StringIO(text), dtype=object, keep_default_na=False))
        assert [row[0] for row in database.execute(export_model(MODEL, "sql"))] == ["no", "yes", "yes", "no"]


@pytest.mark.parametrize("dialect", ["duckdb", "postgresql"])
def test_nan_in_a_database_is_a_gap(dialect):
    model = parse_model(f"y: {METHODS['regression']}\nIF x >= 0 THEN y +1")
    with connect(dialect) as database:
        database.execute("CREATE TEMPORARY TABLE data AS SELECT CAST('NaN' AS DOUBLE PRECISION) AS x")
        assert database.execute(export_model(model, "sql", dialect=dialect)).fetchall() == [(0,)]


def test_the_query_keeps_columns_and_fails_on_a_missing_one():
    with connect("sqlite") as database:
        database.execute("""CREATE TABLE "it's; --" AS SELECT 7 AS "the ""key", 1 AS size, 'x' AS kind""")
        query = export_model(MODEL, "sql", table="main.it's; --", keep=['the "key'])
        database.execute(f"CREATE VIEW scored AS {query}")
        assert database.execute('SELECT "the ""key", prediction FROM scored').fetchall() == [(7, "yes")]
        database.execute("CREATE TABLE data AS SELECT 1 AS size")
        with pytest.raises(sqlite3.OperationalError, match="kind"):
            database.execute(export_model(MODEL, "sql"))


def test_the_python_file_needs_no_package(tmp_path):
    export_model(random_rule_model(1, "stretching"), "python", tmp_path / "exported.py")
    subprocess.run([sys.executable, "-I", "-S", tmp_path / "exported.py"], check=True)


@pytest.mark.parametrize(
    ("model", "to", "options", "message"),
    [
        (MODEL, "fll", {}, "the categories of 'kind'"),
        (random_rule_model(0, "first_match"), "fll", {}, "rules that vote or form a list"),
        (random_combiner(0, "auto"), "fll", {}, "a combiner"),
        (MODEL, "pmml", {}, "no format 'pmml'"),
        (MODEL, "sql", {"dialect": "oracle"}, "no dialect 'oracle'"),
        (MODEL, "sql", {"table": "a\0"}, "NUL"),
        (FuzzyRuleClassifier(), "sql", {}, "fitted estimator"),
    ],
)
def test_refusals_give_the_reason_and_write_nothing(model, to, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        export_model(model, to, tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
