"""Events, counts, grades and survival through the commands."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rulewright import FuzzyRuleRegressor, load
from rulewright.cli.main import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, rows = np.random.default_rng(0), 1500
    codes, x, years = random.integers(4, size=rows), random.random(rows).round(2), random.uniform(0.2, 2, rows).round(2)
    score, table = 2 * x + 0.5 * codes - 2, pd.DataFrame({"x": x, "band": np.array(["D", "A", "C", "B"])[codes]})
    latent, times = score + random.logistic(size=rows), random.exponential(100 * np.exp(-score)).round()
    for name, columns in {
        "events": {"w": np.where(latent > 2, 1, 3.5), "default": np.where(latent > 2, "bad", "good")},
        "counts": {"exposure": years, "claims": random.poisson(0.3 * years * np.exp(score))},
        "grades": {"pain": np.array(["none", "some", "much"])[np.digitize(latent, [-1, 1])]},
        "deaths": {"days": times.clip(0, 200), "status": np.where(times < 200, "dead", "alive")},
    }.items():
        table.assign(**columns).to_csv(f"{name}.csv", index=False)

    def run(command, code=0):
        returned = main(command.split())
        captured = capsys.readouterr()
        assert returned == code, captured.err
        return captured

    return run


def predictions(run, command):
    return pd.read_csv(io.StringIO(run(command).out))


def test_costs_set_a_threshold_that_the_saved_printout_and_a_refit_keep(run):
    printed = run("learn events.csv --ignore w --cost missed=9").out
    Path("model.txt").write_text(printed, encoding="utf-8")
    assert printed.startswith("Risk of default = bad:") and "AUC" in printed and "Calibration" in printed
    found = predictions(run, "predict model.txt events.csv")
    assert ((found["prediction"] == "bad") == (found["probability_bad"] >= 0.1)).all()
    flagged = float(re.search(r"threshold of 10% they flag ([\d.]+)%", printed)[1])
    assert flagged == pytest.approx(100 * (found["prediction"] == "bad").mean(), abs=4)
    run("learn events.csv --ignore w --positive good --threshold 0.8 -o good.json --no-validate")
    run("learn events.csv --refit good.json -o again.json --no-validate")
    assert (load("again.json").threshold, load("again.json").schema.positive) == (0.8, "good")


def test_weights_count_in_the_fit_and_the_figures_and_are_no_feature(run):
    table = pd.read_csv("events.csv")
    rate = np.average(table["default"] == "bad", weights=table["w"])
    printed = run("learn events.csv --weight w --metric f1 -o model.json").out
    assert f"base rate of bad, {rate:.1%}" in printed and "By F1" in printed
    risks = load("model.json").predict_proba(table)[:, 0]
    assert np.average(risks, weights=table["w"]) == pytest.approx(rate, rel=0.01)
    compared = run("compare events.csv --weight w --metric f1 --learner default --learner stumps").out
    assert compared.splitlines()[1].split()[:2] == ["f1", "log_loss"]


def test_counts_get_a_note_and_then_a_rate(run):
    assert "--loss poisson --exposure exposure" in run("learn counts.csv --no-validate").err
    assert "pass --loss poisson" in run("learn counts.csv --no-validate --ignore exposure").err
    captured, table = run("learn counts.csv --exposure exposure -o model.json"), pd.read_csv("counts.csv")
    assert "looks like" not in captured.err and "of the deviance" in captured.out
    expected = FuzzyRuleRegressor().fit(table[["x", "band"]], table["claims"], exposure=table["exposure"])
    rates = predictions(run, "predict model.json counts.csv")["prediction"]
    np.testing.assert_allclose(rates, expected.predict(table))
    assert (rates * table["exposure"]).sum() == pytest.approx(table["claims"].sum(), rel=0.005)
    assert "--exposure exposure" in run("learn counts.csv --refit model.json --task regression", 2).err
    run("report model.json counts.csv -o page.html")
    assert "deviance" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("--loss tweedie", "--loss poisson"),
        ("--quantile 0.9", "--quantile 0.8"),
        ("--loss squared_error", "--loss absolute_error"),
    ],
)
def test_a_refit_takes_the_models_own_loss_and_no_other(run, own, other):
    command = "learn counts.csv --no-validate"
    run(f"{command} {own} -o model.json")
    assert run(f"{command} {own} --refit model.json").out == run(f"{command} --refit model.json").out
    assert "keeps the model's own loss" in run(f"{command} {other} --refit model.json", 2).err


def test_orders_make_grades_and_ramps(run):
    orders = "--order pain=none,some,much --order band=D,A,C,B"
    printed = run(f"learn grades.csv {orders} --increasing band -o model.txt").out
    assert "order band = D, A, C, B" in printed and re.search("start none = .*, some = .*, much = ", printed)
    much = load("model.txt").predict_proba({"band": list("DACB"), "x": [0.5] * 4})[:, 0]
    assert (np.diff(much) >= 0).all() and much[-1] > 2 * much[0]
    assert "odds ×" in run(f"learn grades.csv {orders} --refit model.txt --no-validate").out


def test_survival_gets_a_note_and_then_hazard_ratios(run):
    for target in ("days", "status"):
        assert "--target days --event status" in run(f"learn deaths.csv --target {target} --no-validate").err
    assert "concordance 0.7" in run("learn deaths.csv --event status --positive dead -o model.txt").out
    found, table = predictions(run, "predict model.txt deaths.csv --at 50 --at 150"), pd.read_csv("deaths.csv")
    for time in (50, 150):
        assert found[f"survival_at_{time}"].mean() == pytest.approx((table["days"] > time).mean(), abs=0.02)
    assert "from time 0 to 200" in run("predict model.txt deaths.csv --at 300", 2).err
    assert "hazard ratio = " in run("explain model.txt deaths.csv --row 1").out
    assert "'status'" not in run("report model.txt deaths.csv -o page.html").err
    assert "concordance" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("learn events.csv --threshold 0.2 --cost missed=3", "give --threshold or --cost, not both"),
        ("learn events.csv --cost mised=3", "Did you mean 'missed'"),
        ("learn events.csv --cost 3", "missed=COST"),
        ("learn events.csv --metric rmse", "not a metric for classification"),
        ("learn events.csv --weight band", "must be numbers"),
        ("learn grades.csv --positive much", "two classes"),
        ("learn grades.csv --task ordinal", "--order"),
        ("learn grades.csv --order pain=none,much", "lacks its category 'some'"),
        ("learn grades.csv --order pain", "lists each category once"),
        ("learn grades.csv --increasing band", "--order"),
        ("learn deaths.csv --event status", "--positive"),
        ("learn deaths.csv --task survival", "needs --event"),
        ("learn deaths.csv --event status --loss gamma", "is for regression"),
        ("learn counts.csv --exposure claims --target claims", "cannot also be"),
    ],
)
def test_refusals_name_the_cause(run, command, message):
    assert message in run(command, 2).err
