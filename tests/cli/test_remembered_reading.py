"""A model reads later rows as its training table was read: with no options, in every form and every export."""

import csv
import datetime as dt
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

import rulewright
from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor, InputError, read_table
from rulewright.cli.main import main
from rulewright.export.formats import export_model
from rulewright.model.inputs.encoding import encode_target
from rulewright.model.links import LINKS
from rulewright.model.text.parsing import parse_model
from tests.export.engines import RUNNERS, run_fll

N_ROWS = 160


def day(level):
    return dt.date(1945, 1, 1) + dt.timedelta(190 * level)


def unclear_day(level):
    return dt.date(2020 + level // 12, 1 + level % 12, 1 + level % 7)


# How a level from 0 to 99 is written, what that stands for, and the options that it needs.
SPELLINGS = {
    "a code": (lambda n: "-200" if n % 5 == 0 else f"{n}.5", lambda n: n + 0.5 if n % 5 else None, "--missing=-200"),
    "a word": (lambda n: "void" if n % 5 == 0 else str(n), lambda n: n if n % 5 else None, "--missing=void"),
    "thousands points": (lambda n: f"{57 * n:,}".replace(",", "."), lambda n: 57 * n, "--decimal=,"),
    "thousands commas": (lambda n: f"{57 * n:,}", lambda n: 57 * n, "--decimal=."),
    "decimal commas": (lambda n: f"{n - 40},25", lambda n: float(f"{n - 40}.25")),
    "accounts": (lambda n: f"(${40 - n}.00)" if n < 40 else f"${n - 40}.00", lambda n: n - 40),
    "percent": (lambda n: f"{n}.5%", lambda n: (n + 0.5) / 100),
    "a unit": (lambda n: f"{n}.5 kg", lambda n: n + 0.5),
    "limits": (lambda n: "<0.3" if n < 30 else f"0.{n}", lambda n: max(n, 30) / 100),
    "a clock": (lambda n: f"{n // 5}:{n % 5 * 12:02}", lambda n: n / 5),
    "short years": (lambda n: f"{day(n):%d/%m/%y}", day),
    "month first": (lambda n: "{0.month}/{0.day}/{0.year}".format(unclear_day(n)), unclear_day, "--date-order=mdy"),
    "dotted, month first": (lambda n: f"{unclear_day(n):%m.%d.%Y}", unclear_day, "--date-order=mdy"),
    "dotted": (lambda n: f"{unclear_day(n):%d.%m.%Y}", unclear_day),
    "named months": (lambda n: f"{day(n):%a, %d %b %y}", day),
    "afternoons": (lambda n: f"{n // 5 % 12 or 12}:{n % 5 * 12:02} {'AP'[n >= 60]}M", lambda n: n / 5),
    "spans": (lambda n: f"{n // 24}d {n % 24}h 30min", lambda n: n + 0.5),
    "intervals": (lambda n: f"{n // 24} days {n % 24:02}:15:00", lambda n: n + 0.25),
    "truth": (lambda n: "ft"[n > 50], lambda n: n > 50),
    "versions": (lambda n: ["1.10", "1.2", "2.0", "1.1"][n // 25], None, "--categorical=x"),
    "case": (lambda n: ["aa", "Aa", "bb", "AA"][n // 25], None, "--case=keep"),
    "a coded category": (lambda n: ["low", "void", "high", ""][n // 25], None, "--missing=void"),
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, *rows, separator=","):
    with Path(name).open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream, delimiter=separator).writerows(rows)
    return name


def predicted(model, table):
    assert main(["predict", model, table, "-o", "out.csv"]) == 0
    return pd.read_csv("out.csv")["prediction"].to_numpy()


def learned(spelling, seed=0):
    """The cells as written, and as meant."""
    spell, mean, *options = SPELLINGS[spelling]
    random = np.random.default_rng(seed)
    levels = random.integers(0, 100, N_ROWS).tolist()
    target = [round(100 * (n > 50) + 60 * (n > 74) + 70 * (n % 5 == 0) + random.normal(0, 4)) for n in levels]
    texts = pd.DataFrame({"x": list(map(spell, levels))})
    write("table.csv", ["x", "y"], *zip(texts["x"], target, strict=True), separator=",;\t"[seed % 3])
    assert main(["learn", "table.csv", "-o", "model.json", "--no-validate", *options]) == 0
    meant = pd.DataFrame({"x": list(map(mean, levels))}) if mean else texts.replace("void", None)
    return texts, meant.apply(pd.to_datetime) if mean in (day, unclear_day) else meant


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_form_of_a_model_gives_the_fit_on_its_training_file(spelling, seed, capsys, tmp_path):
    texts, meant = learned(spelling, seed)
    Path("printout.txt").write_text(capsys.readouterr().out, encoding="utf-8")
    model = rulewright.load("model.json")
    model.save("saved.txt")
    fit = model.predict(meant)
    assert np.ptp(fit) > 50
    results = {name: predicted(name, "table.csv") for name in ("model.json", "printout.txt", "saved.txt")}
    results["a frame of text"] = model.predict(texts)
    typed = meant if spelling != "a code" else texts.astype(float)
    for engine in ("sqlite", "duckdb", "python"):
        results[f"{engine}, text"] = RUNNERS[engine](model, texts, tmp_path)[0]
        results[f"{engine}, typed"] = RUNNERS[engine](model, typed, tmp_path)[0]
    results["onnx"] = RUNNERS["onnx"](model, texts if spelling == "a coded category" else typed, tmp_path)[0]
    if shutil.which("fuzzylite") and model.schema.columns[0].kind != "category":
        results["fll"] = run_fll(model, typed, tmp_path)[0]
    for name, result in results.items():
        np.testing.assert_allclose(np.array(result, float), fit, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_postgresql_reads_text_and_typed_columns_as_predict_does(spelling, tmp_path):
    texts, meant = learned(spelling)
    model = rulewright.load("model.json")
    for rows in (texts, meant):
        np.testing.assert_allclose(RUNNERS["postgresql"](model, rows, tmp_path)[0], model.predict(meant), atol=1e-6)


@pytest.mark.parametrize(
    ("spelling", "cell", "meant"),
    [
        ("thousands points", "4.500", 4500),
        ("thousands points", "4000.5", 4000.5),
        ("decimal commas", "1.000", 1000),
        ("a code", "-200.0", np.nan),
        ("short years", "03/04/55", dt.date(1955, 4, 3)),
        ("short years", "12/25/1990", dt.date(1990, 12, 25)),
        ("a unit", "70", 70),
        ("limits", ">0.9", 0.9),
        ("a clock", "6:30 PM", 18.5),
    ],
)
def test_one_new_cell_is_read_as_training_was(spelling, cell, meant):
    learned(spelling)
    expected = rulewright.load("model.json").predict({"x": [meant]})
    np.testing.assert_allclose(predicted("model.json", write("new.csv", ["x"], [cell])), expected)


@pytest.mark.parametrize(
    ("spelling", "cell", "message"), [("percent", "6.5", "6.5% or 650%"), ("a unit", "9 lb", "kg")]
)
def test_a_cell_in_another_unit_stops_every_form(spelling, cell, message, capsys, tmp_path):
    learned(spelling)
    assert main(["predict", "model.json", write("new.csv", ["x"], [cell])]) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    model, rows = rulewright.load("model.json"), pd.DataFrame({"x": [cell]})
    with pytest.raises(InputError, match="'x'"):
        model.predict(rows)
    for engine in ("sqlite", "duckdb", "python"):
        with pytest.raises(Exception, match=cell[0]):
            RUNNERS[engine](model, rows, tmp_path)


def test_percent_points_in_a_frame_are_not_taken_for_fractions():
    learned("percent")
    with pytest.raises(InputError, match=r"'x'.*6500%.*pass 0\.65"):
        rulewright.load("model.json").predict(pd.DataFrame({"x": [65.0]}))


def test_read_table_hands_its_reading_to_an_estimator():
    texts, meant = learned("a code")
    frame = read_table("table.csv", missing=-200)
    fitted = FuzzyRuleRegressor().fit(frame.drop(columns="y")[:150], frame["y"][:150])
    np.testing.assert_array_equal(fitted.predict(texts.astype(float)), fitted.predict(meant))
    np.testing.assert_array_equal(fitted.model_.predict(texts.astype(float).to_numpy()), fitted.predict(meant))
    fitted.model_.save("model.txt")
    for model in (fitted.model_, rulewright.load("model.txt")):
        np.testing.assert_array_equal(encode_target([-200, 3], model.schema), [np.nan, 3])


def test_a_combiner_remembers_its_missing_code(capsys):
    random = np.random.default_rng(0)
    truth = random.normal(size=120)
    a, b = truth + random.normal(0, 0.3, (2, 120))
    write("table.csv", ["a", "b", "y"], *zip(np.where(np.arange(120) % 9, a, -999), b, truth, strict=True))
    assert main(["combine", "table.csv", "--missing=-999", "--no-validate", "-o", "model.json"]) == 0
    Path("printout.txt").write_text(capsys.readouterr().out, encoding="utf-8")
    write("new.csv", ["a", "b"], [-999, 1], ["", 1])
    export_model("model.json", "python", "exported.py")
    exported = runpy.run_path("exported.py")["predict"]({"a": "-999", "b": "1"})
    answers = [*predicted("model.json", "new.csv"), *predicted("printout.txt", "new.csv"), exported]
    assert np.ptp(answers) < 1e-9 and abs(answers[0] - 1) < 0.3


def test_a_model_with_a_byte_order_mark_opens():
    learned("truth")
    Path("marked.json").write_bytes(b"\xef\xbb\xbf" + Path("model.json").read_bytes())
    assert rulewright.load("marked.json") == rulewright.load("model.json")


def test_labels_in_python_are_left_as_they_are():
    x = np.arange(60.0).reshape(-1, 1) % 10
    y = np.where(x[:, 0] > 4, " yes", " no")
    assert FuzzyRuleClassifier().fit(x, y).classes_.tolist() == np.unique(y).tolist()
    assert cross_val_score(FuzzyRuleClassifier(), x, y, scoring="accuracy", cv=3).tolist() == [1, 1, 1]


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgresql"])
@pytest.mark.parametrize(
    ("order", "more"), [("", "03.04.2021"), ("dmy", "3/4/21 1:05 pm"), ("mdy", "3-4-2021 0:05"), ("ymd", "21/3/4")]
)
def test_sql_reads_each_spelling_of_a_date_as_predict_does(engine, order, more, tmp_path):
    cells = [
        *("31 Jan 2024", "Wed, 1st May 24", "March 5, 2021 12:07 AM", "Sept. 9, 2020 12:30:15 PM", "2022-Aug-09"),
        *("01JAN2020:10:30:00", "Oct-05", "2005 Dec", "2005M10", "10/2005", "2024-01", "2005Q4", "Q1 2006"),
        *("2021-W01", "2020W53", "2024/2/29 7:05", "2024-02-29 7:05", "2024-02-29 07:05 PM", "2024-02-29T07:05:01"),
        *("Mon, 5 Feb 2024 23:30:00 +02:00", "5 Feb 2024 23:30 GMT", "5 Feb 2024 23:30 -0330", "-", None, more),
        *("Thu Nov 14 23:00:05 2002", "3. Mai 2002", "14 févr. 2020", "1 juillet 2020", "ene-24", "4Q2001", "Q4 11"),
    ]
    text = "y: 1 rule, 1 condition. {}\n1  IF x is high (2000-01-01 → 2030-01-01) THEN y +10000\nread x: date"
    model = parse_model(text.format(LINKS["identity"].headings["add"]) + f" dates {{{order}}}" * bool(order))
    rows = pd.DataFrame({"x": cells}, dtype=object)
    np.testing.assert_allclose(np.array(RUNNERS[engine](model, rows, tmp_path)[0], float), model.predict(rows))
    for wrong in ("soon", "13/13/2021", "12", "12 maggio 2002"):
        with pytest.raises(Exception, match=r"1[23]|soon"):
            RUNNERS[engine](model, pd.DataFrame({"x": [wrong]}), tmp_path)


def test_one_column_with_decimal_commas_needs_no_quotes():
    learned("decimal commas")
    Path("new.csv").write_text("x\n30,5\n-2\n", encoding="utf-8")
    expected = rulewright.load("model.json").predict({"x": [30.5, -2]})
    np.testing.assert_allclose(predicted("model.json", "new.csv"), expected)


def test_a_far_off_date_is_named_and_is_then_a_gap_in_columns_of_any_type(capsys, tmp_path):
    dates = pd.Series([dt.date(9999, 12, 31) if n % 5 == 0 else day(n) for n in range(100)], dtype="datetime64[us]")
    rows = pd.DataFrame({"x": dates, "y": [-50 if n % 5 == 0 else n for n in range(100)]})
    rows.to_parquet("table.parquet")
    assert main(["learn", "table.parquet", "--no-validate"]) == 0
    assert "pass --missing 9999-12-31" in capsys.readouterr().err
    assert main(["learn", "table.parquet", "--no-validate", "--missing=9999-12-31", "-o", "model.json"]) == 0
    assert "20 gaps" in capsys.readouterr().err
    model = rulewright.load("model.json")
    expected = model.predict(rows.assign(x=dates.mask(rows["y"] < 0)))
    assert expected[0] < -40
    exported = (RUNNERS[engine](model, rows, tmp_path)[0] for engine in ("sqlite", "duckdb", "python", "onnx"))
    for answers in (model.predict(rows), predicted("model.json", "table.parquet"), *exported):
        np.testing.assert_allclose(answers, expected)
