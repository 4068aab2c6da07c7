"""Awkward tables, from the file through a command that fits to `predict`."""

import numpy as np
import pandas as pd
import pytest

from rulewright.cli.main import main


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predictions(table, later=None, *command):
    table.to_csv("table.csv", index=False)
    (table if later is None else later).to_csv("later.csv", index=False)
    assert main([*(command or ["learn"]), "table.csv", "-o", "model.json"]) == 0
    assert main(["predict", "model.json", "later.csv", "-o", "out.csv"]) == 0
    return pd.read_csv("out.csv")["prediction"]


def separable(n_rows):
    size = np.random.default_rng(0).uniform(1, 2, n_rows).round(2) * np.resize([1, -1], n_rows)
    return pd.DataFrame({"size": size, "target": np.where(size > 0, "big", "small")})


def test_constants_empty_columns_infinities_and_a_class_of_one_row():
    table = separable(80).assign(constant=3, word="same", empty=np.nan)
    table.loc[[0, 1], "size"] = [np.inf, -np.inf]
    table.loc[79, "target"] = "lone"
    assert predictions(table)[:79].tolist() == table["target"][:79].tolist()


def test_five_thousand_columns():
    noise = pd.DataFrame(np.random.default_rng(1).integers(0, 9, (60, 5000))).add_prefix("g")
    table = pd.concat([noise, separable(60)], axis=1)
    assert predictions(table, table.iloc[:, ::-1]).tolist() == table["target"].tolist()


def test_ten_thousand_categories():
    table = separable(20_000).assign(shop=[f"s{n // 2}" for n in range(20_000)])
    assert predictions(table).tolist() == table["target"].tolist()


def test_a_row_without_any_models_prediction_gets_an_empty_result(capsys):
    random = np.random.default_rng(2)
    truth = random.normal(size=200)
    table = pd.DataFrame({name: truth + random.normal(0, 0.3, 200) for name in "ab"} | {"target": truth})
    later = pd.DataFrame({"a": [1.0, np.nan, 1.0], "b": [1.0, np.nan, np.nan]})
    assert predictions(table, later, "combine").isna().tolist() == [False, True, False]
    assert "1 of them had no model's prediction" in capsys.readouterr().err
