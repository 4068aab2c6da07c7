"""`rulewright predict` and the frame around every command, with a model written by hand."""

import csv
import gzip
import io
import logging
import subprocess
import sys

import numpy as np
import pytest

from rulewright.cli.console import showing_library_notes
from rulewright.cli.main import main
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition, Rule
from rulewright.model.schema import Column, Schema
from rulewright.model.sets import Categories, Rising
from rulewright.tables import delimited


def model_of(classes=(), names=("size", "code", "unused"), target="target"):
    """As a regressor: 1, plus size up to 10, plus 100 if the code is 007."""
    size, code, unused = names
    schema = Schema((Column(size), Column(code, "category", ("007", "7")), Column(unused)), target, classes)
    lead = (0.0,) if classes else ()
    rules = (
        Rule((Condition(size, Rising(0, 10)),), (*lead, 10.0)),
        Rule((Condition(code, Categories(("007",))),), (*lead, 100.0)),
    )
    return RuleModel(schema, rules, (5.0, 0.0) if classes else (1.0,), "add", "product")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, *options, model=None):
        (model or model_of()).save("model.json")
        (tmp_path / "rows.csv").write_text(text, encoding="utf-8")
        code = main(["predict", "model.json", "rows.csv", *options])
        printed = capsys.readouterr()
        return code, list(csv.reader(io.StringIO(printed.out))), printed.err

    return run


def numbers(rows):
    return [float(row[-1]) for row in rows[1:]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("size,code\n5,007\n", [106]),
        ("size,code\n5,7\n", [6]),
        ("extra, CODE ,Size\nx,007,2.5\ny,new,\n", [103.5, 1]),
        ("Next week\n\nsize;code\n2,5;007\n", [103.5]),
        ("size,code,unused\n5,7,nonsense\n,,\n5,7,1\n", [6, 1, 6]),
        ("size,code,target\n5,7,1\n,,\n\n5,7,1\n", [6, 6]),
        ("id,size,code\nA,5,7\nB,5,7\nC,5,7\nD,,\n", [6, 6, 6, 1]),
        ("id,size,code\n#A,5,7\n#B,5,7\n#C,,\n", [6, 6, 1]),
        ("id,size,code\nA,5,7\nB,5,7\nC,,\nTotal,10,\n", [6, 6, 1, 11]),
        ("size,code,note,note\n5,7,a,b\n", [6]),
        ("size;code;unused\n2,500;7;0,25\n", [3.5]),
        ("size,code\n", []),
    ],
)
def test_rows_are_read_as_the_schema_says(run, text, expected):
    code, rows, _ = run(text)
    assert (code, rows[0], numbers(rows)) == (0, ["prediction"], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sizes,code\n5,7\n", "no column 'size'. Did you mean 'sizes'?"),
        ("size,code\n5,7\nbig,7\n", "line 3, column 'size'"),
        ("size,code\n1,7\n2,7\n3,7\n4,7\nbig,\n", "line 6, column 'size'"),
        ("size;code\n2.500;7\n", "--decimal"),
        ("size,code,size\n1,7,2\n", "duplicate name 'size'"),
        ("5,7,1\n6,7,2\n", "--no-header"),
    ],
)
def test_a_mistake_prints_one_message_and_no_predictions(run, text, message):
    code, rows, said = run(text)
    assert (code, rows, said.count("\n")) == (2, [], 1)
    assert message in said


@pytest.mark.parametrize("text", ["9,5,1,007,0\n", "9,5,007,0\n"])
def test_a_file_without_a_header_may_lack_a_target_in_the_middle(run, text):
    model = model_of(names=("column2", "column4", "column5"), target="column3")
    assert numbers(run(text, model=model)[1]) == [106]


def test_a_blank_line_in_a_file_of_one_column_is_a_gap(run):
    model = model_of()
    model = RuleModel(model.schema, model.rules[:1], model.base, "add", "product")
    assert numbers(run("size\n2\n\n3\n\n\n", model=model)[1]) == [3, 1, 4]


def test_classes_come_with_probabilities_and_kept_columns(run):
    _, rows, _ = run("id,size,code\n0042,10,7\n", "--keep", "ID", model=model_of((-1, 1)))
    assert rows[0] == ["id", "prediction", "probability_-1", "probability_1"]
    assert rows[1][:2] == ["0042", "1"]
    assert float(rows[1][3]) == pytest.approx(1 / (1 + np.exp(-5)), abs=1e-12)


def test_formulas_stay_text_and_numbers_stay_numbers(run):
    kept = ["=SUM(A1)", "@x", "-1+2", " +cmd", "-1", "+1.5e3", 'a "b", c', "-"]
    stream = io.StringIO()
    csv.writer(stream).writerows([["=id", "size", "code"], *([cell, 0, 7] for cell in kept)])
    _, rows, _ = run(stream.getvalue(), "--keep", "=id", model=model_of(("=1+1", "b")))
    assert [row[0] for row in rows] == ["'=id", "'=SUM(A1)", "'@x", "'-1+2", "' +cmd", *kept[4:]]
    assert rows[1][1] == "'=1+1"


def test_new_spellings_and_categories_are_reported(run):
    said = run("size,code\n1,007 \n1,8\n1,8\n")[2]
    assert "read '007 ' as '007'" in said
    assert "never saw: 2 (such as '8')" in said


def test_blocks_keep_their_order_and_the_first_settles_the_decimal_mark(run, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 20)
    sizes = ["0,5", *(f"{n},125" for n in range(1, 10))]
    _, rows, _ = run("size;code\n" + "".join(f"{size};7\n" for size in sizes))
    assert numbers(rows) == pytest.approx([1 + float(size.replace(",", ".")) for size in sizes])


def test_a_late_mistake_leaves_the_old_output(run, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 20)
    (tmp_path / "out.csv").write_text("old")
    assert run("size,code\n" + "1,7\n" * 50 + "big,7\n", "-o", "out.csv")[0] == 2
    assert (tmp_path / "out.csv").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "out.csv", "rows.csv"]


@pytest.mark.parametrize("output", ["rows.csv", "./model.json", "link.csv"])
def test_an_input_is_never_overwritten(run, tmp_path, output):
    (tmp_path / "link.csv").symlink_to("rows.csv")
    code, _, said = run("size,code\n1,7\n", "-o", output)
    assert (code, "would overwrite" in said) == (2, True)
    assert (tmp_path / "rows.csv").read_text() == "size,code\n1,7\n"


def test_a_missing_optional_package_is_named_with_its_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    code, _, said = run("PK\x03\x04")
    assert (code, "rulewright[files]" in said) == (2, True)


def test_ctrl_c_ends_quietly(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(RuleModel, "predict", interrupt)
    assert run("size,code\n1,7\n") == (130, [], "Interrupted.\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["predict", "none.json", "x.csv"], "none.json: No such file"), (["lern"], "learn"), (["predict"], "MODEL")],
)
def test_a_wrong_call_exits_with_two(capsys, arguments, message):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


def test_a_library_note_is_shown_once(capsys):
    with showing_library_notes():
        for _ in range(3):
            logging.getLogger("rulewright.compiled").info("Compiling kernels")
    assert capsys.readouterr().err == "Compiling kernels\n"


def test_help_imports_no_numerical_library():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "rulewright", "--help"], capture_output=True, text=True
    )
    assert "predict" in shown.stdout
    assert "numpy._core" not in shown.stderr


def test_gzip_from_a_pipe_into_a_closed_pipe_is_quiet_and_needs_no_scikit_learn(tmp_path):
    model_of().save(tmp_path / "model.json")
    command = [sys.executable, "-X", "importtime", "-m", "rulewright", "predict", str(tmp_path / "model.json"), "-"]
    with (tmp_path / "log").open("w") as log:
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
    child.stdin.write(gzip.compress(b"size,code\n" + b"5,007\n" * 100_000))
    child.stdin.close()
    assert [child.stdout.readline(), child.stdout.readline()] == [b"prediction\n", b"106\n"]
    child.stdout.close()
    assert child.wait() == 141
    logged = (tmp_path / "log").read_text()
    assert "Traceback" not in logged
    assert "sklearn" not in logged


def test_a_last_row_that_holds_an_input_is_never_dropped(run):
    schema = Schema((Column("grade", "category", ("Average", "Good")), Column("size")))
    model = RuleModel(schema, (Rule((Condition("size", Rising(0, 10)),), (10.0,)),), (0.0,), "add", "product")
    rows = "grade,size\n" + "Good,1\n" * 4
    assert numbers(run(rows + "Average,7\n", model=model)[1]) == [1, 1, 1, 1, 7]
    assert numbers(run(rows + "Total,4\n", model=model)[1]) == [1, 1, 1, 1, 4]
    assert numbers(run(rows + "Source: the shop,\n", model=model)[1]) == [1, 1, 1, 1]


def test_keeping_a_column_drops_no_row(run):
    assert numbers(run("size,code\n5,7\n,\n5,7\n", "--keep", "code")[1]) == [6, 1, 6]
