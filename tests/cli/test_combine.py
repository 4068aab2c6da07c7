import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rulewright import FuzzyCombinerRegressor, load
from rulewright.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"
CONCRETE = pd.read_csv(EXAMPLES / "concrete_predictions.csv")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_printout_the_file_and_the_estimator_are_one_model(capsys):
    CONCRETE.to_csv("table.csv", index=False)
    assert main(["combine", "table.csv", "-o", "model.json", "--no-validate"]) == 0
    printed = capsys.readouterr().out
    Path("rules.txt").write_text(printed, encoding="utf-8")
    expected = FuzzyCombinerRegressor().fit(CONCRETE.drop(columns="target"), CONCRETE["target"]).predict(CONCRETE)
    for path in ("rules.txt", "model.json"):
        np.testing.assert_allclose(load(path).predict(CONCRETE), expected)
    assert "Gated rules earned their place" in printed
    assert "Held-out" not in printed


def test_time_gaps_roles_and_held_out_losses(capsys):
    table = CONCRETE[::15].reset_index(drop=True)
    table.insert(0, "day", pd.date_range("2020-01-01", periods=len(table)))
    table.iloc[0, 1:-1] = table.iloc[5, 2] = np.nan
    table.assign(silent=np.nan).to_csv("table.csv", index=False)
    assert main(["combine", "table.csv", "--time", "day", "-o", "model.json"]) == 0
    printed, notes = capsys.readouterr()
    assert "Left out 1 of 69 rows" in notes
    assert "34 rows, 5 folds, forward in day" in printed
    for name in ("these rules", "fixed blend", "mean of all models", "best single model"):
        assert re.search(rf"{name} +[\d.]+ ± [\d.]+", printed)
    assert re.search(r"contributor +site", printed)

    table[list(load("model.json").used_columns)].assign(id=1).to_csv("new.csv", index=False)
    assert main(["predict", "model.json", "new.csv", "-o", "out.csv"]) == 0
    assert pd.read_csv("out.csv", skip_blank_lines=False)["prediction"].isna().tolist() == [True] + [False] * 68


def test_a_leak_is_refused_and_nothing_is_written(capsys):
    CONCRETE.assign(oracle=CONCRETE["target"]).to_csv("table.csv", index=False)
    assert main(["combine", "table.csv", "-o", "model.json"]) == 2
    assert "'oracle' equals the target" in capsys.readouterr().err
    assert not Path("model.json").exists()
