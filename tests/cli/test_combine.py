import re
import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rulewright import FuzzyCombinerRegressor, InputError, export_model, load
from rulewright.cli.main import main
from rulewright.model.inputs.long_form import rows_for
from rulewright.model.text.combiners import BLENDING
from rulewright.model.text.parsing import parse_model
from tests.export.engines import RUNNERS, connect, create_table

EXAMPLES = Path(__file__).parents[2] / "examples"
CONCRETE = pd.read_csv(EXAMPLES / "concrete_predictions.csv")
TEAMS = {"a-good": 0.05, "b-poor": 0.3, "c-poor": 0.4}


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
    assert "Rules with conditions were chosen" in printed
    assert "Backtest" not in printed


def test_time_gaps_roles_and_held_out_losses(capsys):
    table = CONCRETE[::15].reset_index(drop=True)
    table.insert(0, "day", pd.date_range("2020-01-01", periods=len(table)))
    table.iloc[0, 1:-1] = table.iloc[5, 2] = np.nan
    table.assign(silent=np.nan).to_csv("table.csv", index=False)
    assert main(["combine", "table.csv", "--time", "day", "-o", "model.json"]) == 0
    printed, notes = capsys.readouterr()
    assert "Left out 1 of 69 rows" in notes
    assert "34 rows in 5 folds, forward in time" in printed
    for name in ("the fitted combiner", "the median", "the mean", r"best single model \(site.*\)"):
        assert re.search(rf"{name} +[\d.]+ ± [\d.]+", printed)
    assert "Not needed: silent." in printed

    table[list(load("model.json").used_columns)].assign(id=1).to_csv("new.csv", index=False)
    assert main(["predict", "model.json", "new.csv", "-o", "out.csv"]) == 0
    assert pd.read_csv("out.csv", skip_blank_lines=False)["prediction"].isna().tolist() == [True] + [False] * 68


def test_a_leak_is_refused_and_nothing_is_written(capsys):
    CONCRETE.assign(oracle=CONCRETE["target"]).to_csv("table.csv", index=False)
    assert main(["combine", "table.csv", "-o", "model.json"]) == 2
    assert "'oracle' equals the target" in capsys.readouterr().err
    assert not Path("model.json").exists()


def test_the_backtest_is_saved_and_decides_what_is_kept(capsys):
    # The first model is the best until the last tenth of the days, when it fails.
    random = np.random.default_rng(0)
    day, truth = np.repeat(np.arange(50), 4), random.normal(size=200)
    errors = np.where(day[:, None] < 45, [0.3, 1, 1], [8, 1, 1]) * random.normal(size=(200, 3))
    table = pd.DataFrame(truth[:, None] + errors, columns=list("abc")).assign(day=day, size=1.5 + day % 2, target=truth)
    table.to_csv("table.csv", index=False)
    options = ["--time", "day", "--metric", "mae", "--weight", "size", "--backtest", "tested.csv", "-o", "model.json"]
    assert main(["combine", "table.csv", *options]) == 0
    printed, tested, medians = capsys.readouterr().out, pd.read_csv("tested.csv"), table[list("abc")].median(axis=1)
    assert "so the combiner is the median" in printed
    np.testing.assert_allclose(load("model.json").predict(table), medians)
    assert tested["row"].tolist() == list(range(101, 201))
    np.testing.assert_allclose(tested[["truth", "median"]], np.column_stack([truth, medians])[100:])
    error = np.average((medians - truth).abs()[100:], weights=table["size"][100:])
    assert re.search(rf"the median +{error:.4g} ±", printed)


@pytest.mark.parametrize("validation", ["--validate", "--no-validate"])
def test_a_combiner_of_one_quantile_is_scored_by_it(capsys, validation):
    table = CONCRETE[::40]
    table.to_csv("table.csv", index=False)
    assert main(["combine", "table.csv", "--quantile", "0.9", validation, "-o", "model.json"]) == 0
    assert load("model.json").quantile == parse_model(capsys.readouterr().out).quantile == 0.9
    assert main(["score", "model.json", "table.csv"]) == 0
    shortfall, printed = table["target"] - load("model.json").predict(table), capsys.readouterr().out
    loss = np.maximum(0.9 * shortfall, -0.1 * shortfall).mean()
    assert float(re.search(r"pinball loss +([\d.]+)", printed)[1]) == pytest.approx(loss, rel=1e-3)
    assert "RMSE" not in printed
    assert main(["report", "model.json", "table.csv", "-o", "page.html"]) == 0


def hub(weeks=40):
    """Three teams' quantiles, of which the first's are right; and the truth."""
    random = np.random.default_rng(0)
    dates = pd.date_range("2023-10-07", periods=weeks + 2, freq="7D")
    truth = pd.MultiIndex.from_product([dates, ["06", "12", "US"]], names=["date", "location"]).to_frame(index=False)
    truth["value"] = np.tile([100, 30, 2000], len(dates)) * random.uniform(0.5, 1.5, len(truth))
    known, lines = truth.set_index(["date", "location"])["value"], []
    for (team, spread), week, horizon, place in product(TEAMS.items(), range(weeks), (1, 2), ("06", "12", "US")):
        due, miss = dates[week + horizon], random.normal()
        for level, score in ((0.1, -1.28), (0.5, 0), (0.9, 1.28)):
            value = round(known[due, place] * np.exp(spread * (miss + score)), 1)
            lines.append((team, dates[week], "wk inc flu hosp", horizon, due, place, "quantile", level, value))
    names = "model_id reference_date target horizon target_end_date location output_type output_type_id value"
    forecasts = pd.DataFrame(lines, columns=names.split())
    return forecasts[(forecasts["model_id"] != "a-good") | (forecasts["reference_date"] != dates[5])], truth


def test_a_hub_is_answered_in_its_own_form_from_one_file_or_one_for_each_team(capsys):
    forecasts, truth = hub()
    forecasts.to_csv("all.csv", index=False)
    truth.assign(location=truth["location"].str.lstrip("0")).to_csv("truth.csv", index=False)
    for team, lines in forecasts.groupby("model_id"):
        Path("hub", team).mkdir(parents=True)
        other = lines[:1].assign(output_type="pmf", output_type_id="large_increase", value=0.2)
        pd.concat([lines, other]).drop(columns="model_id").to_csv(f"hub/{team}/2023-10-07-{team}.csv", index=False)
    assert main(["combine", "all.csv", "--truth", "truth.csv", "-o", "one.json", "--backtest", "tested.csv"]) == 0
    printed = capsys.readouterr().out
    assert "better than the median" in printed and "best single model (a-good)" in printed
    assert "with truths up to 2 dates late" in printed
    tested = pd.read_csv("tested.csv")
    miss, level = tested["truth"] - tested["median"], tested["output_type_id"]
    assert re.search(rf"the median +{np.maximum(level * miss, (level - 1) * miss).mean():.4g} ±", printed)

    Path("printed.txt").write_text(printed, encoding="utf-8")
    assert main(["combine", "hub", "--truth", "truth.csv", "-o", "teams.json", "--no-validate"]) == 0
    estimator = FuzzyCombinerRegressor().fit(forecasts, truth)
    expected = estimator.predict(forecasts)
    assert list(expected.columns) == list(forecasts.columns) and len(expected) == 40 * 2 * 3 * 3
    for model, source in (("one.json", "all.csv"), ("printed.txt", "all.csv"), ("teams.json", "hub")):
        assert main(["predict", model, source, "-o", "out.csv"]) == 0
        out = pd.read_csv("out.csv", dtype={"location": str}, parse_dates=["reference_date", "target_end_date"])
        wanted = expected.drop(columns=["model_id"] * (source == "hub"))
        pd.testing.assert_frame_equal(out, wanted, check_dtype=False)
    assert main(["explain", "one.json", "all.csv", "--row", "1"]) == 0
    assert f"= {expected['value'][0]:.6g}" in capsys.readouterr().out
    assert main(["report", "one.json", "all.csv", "-o", "page.html"]) == 0


@pytest.mark.parametrize("command", ["predict", "explain", "score", "report"])
def test_no_command_overwrites_a_file_in_its_folder_of_forecasts(command, capsys):
    forecasts, truth = hub(weeks=6)
    FuzzyCombinerRegressor().fit(forecasts, truth).model_.save("hub.json")
    Path("week").mkdir()
    forecasts.to_csv("week/teams.csv", index=False)
    before = Path("week/teams.csv").read_bytes()
    assert main([command, "hub.json", "week", "-o", "week/teams.csv"]) == 2
    assert "would overwrite an input" in capsys.readouterr().err
    assert Path("week/teams.csv").read_bytes() == before


def test_combined_quantiles_never_cross():
    forecasts, truth = hub(12)
    estimator = FuzzyCombinerRegressor().fit(forecasts, truth)
    crossed = forecasts.assign(output_type_id=1 - forecasts["output_type_id"]).sample(frac=1, random_state=0)
    answers = estimator.predict(crossed).sort_values("output_type_id")
    assert answers.groupby(["reference_date", "horizon", "location"])["value"].is_monotonic_increasing.all()


def test_points_in_long_form_with_their_truth_beside_them(capsys):
    wide = CONCRETE[::10].assign(mix=lambda table: [f"mix {number}" for number in range(len(table))])
    wide.melt(["mix", "target"], var_name="model_id").to_csv("long.csv", index=False)
    assert main(["combine", "long.csv", "--ignore", "site1_svr", "-o", "model.json", "--no-validate"]) == 0
    models = sorted(wide.columns.drop(["mix", "target", "site1_svr"]))
    assert main(["predict", "model.json", "long.csv", "-o", "out.csv"]) == 0
    assert "Passed over 'site1_svr'" in capsys.readouterr().err
    expected = FuzzyCombinerRegressor().fit(wide[models], wide["target"]).predict(wide)
    np.testing.assert_allclose(pd.read_csv("out.csv")["value"], expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines, truth: (pd.concat([lines, lines[:1].assign(value=1)]), truth), "two different forecasts"),
        (lambda lines, truth: (lines, pd.concat([truth, truth[:1].assign(value=1)])), "two different values"),
        (lambda lines, truth: (lines, truth.assign(location="x" + truth["location"])), "No forecast has a truth"),
        (lambda lines, truth: (lines, truth.rename(columns={"date": "day"})), "needs a column 'target_end_date'"),
        (lambda lines, truth: (lines.assign(output_type_id=100 * lines["output_type_id"]), truth), "between 0 and 1"),
        (lambda lines, truth: (lines.assign(author=lines["model_id"]), truth), "No two models forecast the same"),
    ],
)
def test_mistakes_in_a_hub_are_named(capsys, change, message):
    for name, table in zip(("all.csv", "truth.csv"), change(*hub(6)), strict=True):
        table.to_csv(name, index=False)
    assert main(["combine", "all.csv", "--truth", "truth.csv"]) == 2
    assert message in capsys.readouterr().err


@pytest.fixture
def crossing():
    """A saved combiner of quantiles; forecasts whose quantiles cross; their rows; and what `predict` answers."""
    forecasts, truth = hub(12)
    model = FuzzyCombinerRegressor().fit(forecasts, truth).model_
    model.save("model.json")
    crossed = forecasts.assign(output_type_id=forecasts["output_type_id"].map({0.1: 0.9, 0.5: 0.1, 0.9: 0.5}))
    crossed = crossed.sample(frac=0.9, random_state=0)
    crossed.to_csv("crossed.csv", index=False)
    rows, expected = rows_for(model, crossed), model.forecast(crossed)["value"].to_numpy()
    assert (model.trace(model.read(rows), model.read_context(rows)).answers[:, 0] != expected).mean() > 0.5
    return model, rows, expected


def test_explanations_give_the_sorted_quantiles(crossing, capsys):
    model, rows, expected = crossing
    np.testing.assert_array_equal(model.explain(rows)["prediction"], expected)
    assert main(["explain", "model.json", "crossed.csv", "--row", "9", "--row", "2", "-o", "out.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], expected[[8, 1]])
    assert main(["explain", "model.json", "crossed.csv"]) == 0
    assert re.findall(r"Row \d: .* = (.*)", capsys.readouterr().out) == [f"{each:.6g}" for each in expected[:5]]
    with pytest.raises(InputError, match=r"in order.*'location'"):
        model.predict(rows.drop(columns="location"))


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgresql"])
def test_sql_sorts_quantiles(crossing, engine):
    model, rows, expected = crossing
    rows.loc[len(rows)] = rows.loc[0, list(model.tasks)].to_dict() | {"output_type_id": 0.3}  # No model answers it.
    with connect(engine) as database:
        create_table(database, rows)
        found = database.execute(export_model(model, "sql", dialect=engine, keep=["location"])).fetchall()
    assert [place for place, _ in found] == rows["location"].tolist()
    np.testing.assert_allclose(np.array([answer for _, answer in found], float), [*expected, np.nan])


def test_python_sorts_quantiles_and_onnx_refuses(crossing):
    model, rows, expected = crossing
    export_model(model, "python", "exported.py")
    np.testing.assert_allclose(runpy.run_path("exported.py")["predict"](rows.to_dict("records")), expected)
    with pytest.raises(InputError, match="cannot keep quantiles in order"):
        export_model(model, "onnx")


@pytest.mark.parametrize("ordered", [False, True])
def test_every_form_reads_the_context_as_training_did(ordered, capsys):
    random = np.random.default_rng(0)
    truth, version = random.normal(size=400), random.choice(["1.1", "1.10", "secret 2", "secret 3"], 400)
    a, b = (truth + random.normal(size=400) * np.where(good, 0.05, 1) for good in (version == "1.1", version != "1.1"))
    table = pd.DataFrame({"version": pd.Categorical(version, ordered=ordered), "a": a, "b": b, "target": truth})
    table.to_parquet("table.parquet")
    assert main(["combine", "table.parquet", "--context", "version", "--no-validate", "-o", "model.json"]) == 0
    Path("printed.txt").write_text(capsys.readouterr().out, encoding="utf-8")
    assert "secret" not in Path("model.json").read_text("utf-8")
    answers = load("model.json").predict(table)
    assert np.std(answers - truth) < 0.1
    np.testing.assert_allclose(load("printed.txt").predict(table), answers)


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgresql", "python", "onnx"])
def test_an_export_does_not_answer_for_what_are_no_probabilities(engine, tmp_path):
    model = parse_model(f"y: {BLENDING}\nalways THEN mean(a, b)\nmodels a, b {{b0, b1}}\nclasses 0, 1")
    rows = pd.DataFrame({"a": [0.2, 20, np.nan, 0.2], "b0": [0.4, 0.4, 0.4, 0.9], "b1": 0.6})
    np.testing.assert_allclose(RUNNERS[engine](model, rows, tmp_path)[1][:, 1], [0.4, np.nan, 0.6, np.nan])
