"""The commands explain, export and report."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rulewright import load
from rulewright.cli.main import main
from rulewright.export.formats import export_model
from rulewright.model.text.printing import METHODS
from tests.model.random_models import random_combiner, random_rows

TEXT = f"""größe: {METHODS["add"]}
always THEN "=no()" +1
IF "a=b" is high (0 -> 10) AND day >= 2024-01-02 THEN "<b>" +4
IF kind is "it's" THEN "<b>" +0.5
"""
TABLE = "id,a=b,day,kind,größe\n1,5,2024-01-02,it's,<b>\n2,,2024-01-01,other,=no()\n3,10,2024-03-01,,=no()\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.txt").write_text(TEXT, encoding="utf-8")
    Path("table.csv").write_text(TABLE, encoding="utf-8")


def test_explain_one_row(capsys):
    assert main(["explain", "model.txt", "table.csv", "--row", "3"]) == 0
    assert capsys.readouterr().out.splitlines()[:2] == [
        'Row 3: größe = "<b>", with probability 95.3%',
        '"a=b" = 10, day = 2024-03-01, kind = missing',
    ]


def test_explanations_as_csv_keep_formulas_as_text():
    assert main(["explain", "model.txt", "table.csv", "-o", "out.csv"]) == 0
    written = pd.read_csv("out.csv")
    assert written["row"].tolist() == [1, 2, 3]
    assert written["prediction"].tolist() == ["<b>", "'=no()", "<b>"]
    assert written["part: 1 for <b>"].tolist() == [2, 0, 4]
    assert written["value: day"].tolist() == ["2024-01-02", "2024-01-01", "2024-03-01"]


def test_explain_a_combiner(capsys):
    model = random_combiner(1, "auto", names=list("abcde"))
    rows = random_rows(model, 0, 8)[1:]
    model.save("model.json")
    rows.to_csv("table.csv", index=False)
    assert main(["explain", "model.json", "table.csv", "--row", "6", "--row", "4", "-o", "out.csv"]) == 0
    written = pd.read_csv("out.csv")
    assert written["row"].tolist() == [6, 6, 4, 4]
    np.testing.assert_allclose(written["probability"], model.predict_proba(rows.iloc[[5, 3]]).ravel())
    assert main(["explain", "model.json", "table.csv"]) == 0
    assert "These are 5 of 7 rows" in capsys.readouterr().err


@pytest.mark.parametrize("to", ["text", "sql", "python", "onnx"])
def test_export_to_a_file_or_standard_output(to, capsysbinary):
    assert main(["export", "model.txt", "--to", to]) == main(["export", "model.txt", "--to", to, "-o", "out"]) == 0
    exported = export_model(load("model.txt"), to)
    assert (
        capsysbinary.readouterr().out == Path("out").read_bytes() == (exported if to == "onnx" else exported.encode())
    )


def test_report_scores_the_table_and_manages_without_a_target():
    assert main(["report", "model.txt", "table.csv", "-o", "page.html"]) == 0
    assert "66.7%" in Path("page.html").read_text(encoding="utf-8")
    Path("table.csv").write_text(TABLE.replace("größe", "size"), encoding="utf-8")
    assert main(["report", "model.txt", "table.csv", "-o", "page.html"]) == 0
    assert "not scored" in Path("page.html").read_text(encoding="utf-8")
    assert main(["report", "model.txt", "table.csv", "-o", "page.html", "--target", "size"]) == 0
    assert "66.7%" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("explain model.txt table.csv --row 0", "numbered from 1 to 3"),
        ("explain model.txt table.csv --row 4", "numbered from 1 to 3"),
        ("explain table.csv model.txt", "not a Rulewright model"),
        ("explain model.txt table.csv -o table.csv", "overwrite"),
        ("export model.txt --to text -o model.txt", "overwrite"),
        ("export model.txt --to fll", "FLL cannot express"),
        ("export model.txt --to python --dialect duckdb", "for --to sql"),
        ("report model.txt table.csv -o table.csv", "overwrite"),
        ("report model.txt table.csv -o page.html --target nothing", "no column 'nothing'"),
        ("report model.txt table.csv -o page.html --target id", "one of the model's classes"),
        ("report . table.csv -o page.html", "takes no table"),
    ],
)
def test_mistakes_get_one_message_and_change_nothing(command, message, capsys):
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err
    assert {path.name: path.read_text(encoding="utf-8") for path in Path().iterdir()} == {
        "model.txt": TEXT,
        "table.csv": TABLE,
    }


def test_scikit_learn_is_never_imported():
    script = (
        "import sys; from rulewright.cli.main import main;"
        "assert main(['explain', 'model.txt', 'table.csv']) == main(['export', 'model.txt', '--to', 'sql']) == 0;"
        "assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
