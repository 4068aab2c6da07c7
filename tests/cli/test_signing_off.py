"""Reasons, scores, scorecards and intervals, through the command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rulewright import load
from rulewright.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"
PIMA = str(EXAMPLES / "pima.csv")


@pytest.fixture(autouse=True)
def learned(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["learn", PIMA, "--no-validate", "-o", "model.json"]) == 0
    capsys.readouterr()


def test_reasons_in_words_and_in_a_file(capsys):
    expected = load("model.json").reasons(pd.read_csv(PIMA), 2)
    assert main(["explain", "model.json", PIMA, "--reasons", "2", "-o", "out.csv"]) == 0
    written = pd.read_csv("out.csv")
    assert written["reason_2"].fillna("").tolist() == expected["reason_2"].fillna("").tolist()
    assert main(["explain", "model.json", PIMA, "--reasons", "2", "--row", "1"]) == 0
    assert f"Reasons: {expected['reason_1'][0]}, {expected['reason_2'][0]}." in capsys.readouterr().out


def test_an_identifier_stays_with_its_reasons():
    rows = pd.read_csv(PIMA)
    rows.assign(id=[f"{number:04}" for number in rows.index], row="=1+1").to_csv("named.csv", index=False)
    options = ["--reasons", "1", "--row", "9", "--row", "2", "--keep", "id", "--keep", "row", "-o", "out.csv"]
    assert main(["explain", "model.json", "named.csv", *options]) == 0
    written = pd.read_csv("out.csv", dtype={"id": str})
    assert written.iloc[:, :3].to_numpy().tolist() == [[9, "0008", "'=1+1"], [2, "0001", "'=1+1"]]
    assert written["reason_1"].tolist() == load("model.json").reasons(rows)["reason_1"][[8, 1]].tolist()


def test_directions_and_a_threshold_are_never_about_different_classes(capsys):
    pd.read_csv(PIMA).replace({"positive": "ill", "negative": "well"}).to_csv("named.csv", index=False)
    command = ["learn", "named.csv", "--no-validate", "--increasing", "Plas", "-o", "ill.json"]
    assert main([*command, "--cost", "missed=3"]) == 2
    assert "add --positive ill" in capsys.readouterr().err
    assert main([*command, "--cost", "missed=3", "--positive", "ill"]) == 0
    assert load("ill.json").importances().idxmax() == "Plas"


def test_a_models_text_is_explained_beside_the_tables_average(capsys):
    load("model.json").save("model.txt")
    assert main(["explain", "model.txt", PIMA, "--reasons", "1", "-o", "out.csv"]) == 0
    assert "this table's average" in capsys.readouterr().err
    expected = load("model.json").reasons(pd.read_csv(PIMA))["total"]
    assert pd.read_csv("out.csv")["total"].tolist() == pytest.approx(expected.tolist())


def test_a_change_that_is_written_reaches_the_class(capsys):
    assert main(["explain", "model.json", PIMA, "--reach", "negative", "--change", "plas", "-o", "out.csv"]) == 0
    written, rows = pd.read_csv("out.csv"), pd.read_csv(PIMA)
    reached = written["reach"] == "reached"
    assert reached.sum() > 100
    assert set(load("model.json").predict(rows.assign(Plas=written["new: Plas"])[reached])) == {"negative"}
    assert main(["explain", "model.json", PIMA, "--reach", "negative", "--change", "Plas", "--row", "1"]) == 0
    assert f"change Plas from {rows['Plas'][0]:g} to {written['new: Plas'][0]:g}." in capsys.readouterr().out
    assert main(["explain", "model.json", PIMA, "--change", "Plas"]) == 2


def test_score_by_a_column_that_the_model_does_not_know_and_without_a_target(capsys):
    rows = pd.read_csv(PIMA).assign(site=["=north", "south"] * 384, count=[1, 3, 2] * 256)
    rows.to_csv("sites.csv", index=False)
    assert main(["score", "model.json", "sites.csv", "--by", "site", "--weight", "count", "-o", "out.csv"]) == 0
    assert "These rows were trained on." in capsys.readouterr().out
    south = rows[rows["site"] == "south"]
    right = load("model.json").predict(south) == south["target"]
    written = pd.read_csv("out.csv").set_index(["figure", "of"])["value"]
    assert written["accuracy", "south"] == pytest.approx(right @ south["count"] / south["count"].sum())
    assert ("accuracy", "'=north") in written
    rows.drop(columns="target").assign(Plas=rows["Plas"] / 18).to_csv("new.csv", index=False)
    assert main(["score", "model.json", "new.csv"]) == 0
    printed = capsys.readouterr().out.splitlines()
    assert [line.split()[-1] for line in printed if line.startswith("  Plas")] == ["large"]
    assert main(["score", "model.json", "new.csv", "--by", "town"]) == 2


@pytest.mark.parametrize(("command", "table"), [("learn", "concrete.csv"), ("combine", "concrete_predictions.csv")])
def test_intervals_hold_on_rows_that_were_kept_back(command, table):
    rows = pd.read_csv(EXAMPLES / table).sample(frac=1, random_state=0)
    rows[:700].to_csv("seen.csv", index=False)
    rows[700:].to_csv("unseen.csv", index=False)
    assert main([command, "seen.csv", "-o", "number.json"]) == 0
    assert main(["predict", "number.json", "unseen.csv", "--interval", "0.9", "--keep", "target", "-o", "out.csv"]) == 0
    written = pd.read_csv("out.csv")
    assert list(written) == ["target", "prediction", "lower", "upper"]
    assert written["target"].between(written["lower"], written["upper"]).mean() == pytest.approx(0.9, abs=0.05)
    assert main(["predict", "model.json", PIMA, "--interval", "0.9"]) == 2


@pytest.mark.parametrize("table", ["pima.csv", "concrete.csv", "iris.csv"])
def test_out_of_fold_predictions_are_those_that_were_scored_and_combine_takes_them(table, capsys):
    rows = pd.read_csv(EXAMPLES / table)
    metric = "mae" if table == "concrete.csv" else "accuracy"
    assert main(["learn", str(EXAMPLES / table), "--out-of-fold", "own.csv", "--metric", metric]) == 0
    written = pd.read_csv("own.csv")
    assert written.pop("target").tolist() == rows["target"].tolist()
    if metric == "mae":
        figure = f"{(written['own'] - rows['target']).abs().mean():.4g}"
    else:
        figure = f"{(written.idxmax(axis=1).str.removeprefix('own_') == rows['target']).mean():.1%}"
    assert figure in capsys.readouterr().out.partition("Cross-validated")[2]
    assert main(["learn", str(EXAMPLES / table), "--out-of-fold", "other.csv", "--max-conditions", "3"]) == 0
    written.join(pd.read_csv("other.csv")).to_csv("both.csv", index=False)
    assert main(["combine", "both.csv", "--no-validate"]) == 0
    assert main(["learn", PIMA, "--out-of-fold", "own.csv", "--no-validate"]) == 2


def test_resamples_print_as_comments_and_do_not_depend_on_the_workers(capsys):
    printed = []
    for jobs in "12":
        assert main(["learn", PIMA, "--no-validate", "--resamples", "20", "--jobs", jobs]) == 0
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
    assert "95% interval" in printed[0]
    Path("printed.txt").write_text(printed[0], encoding="utf-8")
    assert load("printed.txt").n_rules == load("model.json").n_rules
    assert main(["learn", PIMA, "--resamples", "3"]) == 2


def test_a_model_without_rules_has_no_reasons(capsys):
    assert main(["learn", PIMA, "--no-validate", "--max-conditions", "0", "-o", "bare.json"]) == 0
    assert main(["explain", "bare.json", PIMA, "--row", "1", "--reasons", "2", "--reach", "positive"]) == 0
    assert "Reasons: none.\nNo change to its columns reaches" in capsys.readouterr().out


def test_a_rule_that_adds_to_a_class_can_stand_among_odds():
    model, rows = load("model.json"), pd.read_csv(PIMA)
    Path("edited.txt").write_text(f"{model.to_text()}\nIF Age >= 60 THEN positive +0.5\n", encoding="utf-8")
    gains = (load("edited.txt").scores(rows) - model.scores(rows)) @ [-1, 1]
    assert gains.tolist() == pytest.approx((0.5 * (rows["Age"] >= 60)).tolist())


def test_bounds_on_a_count_follow_its_exposure():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(4000), "years": rng.lognormal(1.5, 1, 4000)})
    table["claims"] = rng.poisson(table["years"] * np.exp(2 * table["x"]))
    table[:2000].to_csv("old.csv", index=False)
    (new := table[2000:].reset_index(drop=True)).to_csv("new.csv", index=False)
    assert main(["learn", "old.csv", "--target", "claims", "--exposure", "years", "-o", "model.json"]) == 0
    assert main(["predict", "model.json", "new.csv", "--interval", "0.9", "-o", "out.csv"]) == 0
    out = pd.read_csv("out.csv")
    np.testing.assert_allclose(out["expected"], out["prediction"] * new["years"])
    np.testing.assert_array_equal(out[["lower", "upper"]], load("model.json").predict_interval(new))
    covered = new["claims"].between(out["lower"], out["upper"])
    assert covered.groupby(pd.qcut(new["years"], 4, False)).mean().between(0.87, 0.98).all()
    assert main(["score", "model.json", "new.csv", "-o", "figures.csv"]) == 0
    figures = pd.read_csv("figures.csv", index_col="figure")["value"]
    assert figures["within_interval"] == pytest.approx(covered.mean())
    assert main(["export", "model.json", "--to", "sql", "--interval", "0.9"]) == 2


def test_points_in_long_form_get_bounds_and_are_scored_against_a_table_of_truths():
    wide = pd.read_csv(EXAMPLES / "concrete_predictions.csv")[:400].reset_index(names="mix")
    wide[["mix", "target"]].to_csv("truth.csv", index=False)
    lines = wide.drop(columns="target").melt("mix", var_name="model_id")
    lines.query("mix % 2 == 0").to_csv("old.csv", index=False)
    lines.query("mix % 2 == 1").to_csv("new.csv", index=False)
    assert main(["combine", "old.csv", "--truth", "truth.csv", "-o", "model.json"]) == 0
    assert main(["predict", "model.json", "new.csv", "--interval", "0.9", "-o", "out.csv"]) == 0
    out = pd.read_csv("out.csv").merge(wide[["mix", "target"]])
    covered = out["target"].between(out["lower"], out["upper"]).mean()
    assert 0.82 < covered < 0.98
    assert main(["score", "model.json", "new.csv", "--truth", "truth.csv", "-o", "figures.csv"]) == 0
    figures = pd.read_csv("figures.csv", index_col="figure")["value"]
    expected = [covered, (out["target"] - out["value"]).abs().mean()]
    assert figures[["within_interval", "mae"]].tolist() == pytest.approx(expected)
    assert main(["explain", "model.json", "new.csv", "-o", "parts.csv"]) == 0
    assert pd.read_csv("parts.csv")["mix"].tolist() == out["mix"].tolist()
