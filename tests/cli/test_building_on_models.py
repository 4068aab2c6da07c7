"""A model that is refitted, extended or taken from its printout keeps what it knew of its table."""

import numpy as np
import pandas as pd
import pytest

from rulewright import load
from rulewright.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        code, printed = main(list(arguments)), capsys.readouterr()
        assert code == 0, printed.err
        return printed

    return run


def table(target):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"debt": random.uniform(1, 9, 400).round(2), "income": random.uniform(1, 9, 400).round(2)})
    rows["grade"] = random.choice(["low", "mid", "top"], 400)
    rows = rows.assign(**target(rows, random))
    rows.to_csv("table.csv", index=False)
    return rows


def risk(rows, random):
    return {"y": np.where(rows["debt"] / rows["income"] + random.normal(0, 0.4, 400) > 1.5, "bad", "good")}


def test_missing_codes_and_orders_are_kept(run):
    def amounts(rows, random):
        y = rows["debt"] + 3 * (rows["grade"] != "low") + random.normal(0, 0.3, 400)
        return {"y": y, "debt": rows["debt"].mask(rows.index % 9 == 0, -999)}

    rows = table(amounts)
    assert "other values of 'debt'" in run("learn", "table.csv", "--no-validate").err
    run("learn", "table.csv", "--missing=-999", "--order", "grade=low,mid,top", "--no-validate", "-o", "first.json")
    for option in ("--refit", "--start-from"):
        run("learn", "table.csv", option, "first.json", "--no-validate", "-o", "second.json")
        second, coded = load("second.json"), rows[rows["debt"] == -999]
        assert second.schema.by_name()["grade"].ordered
        np.testing.assert_array_equal(second.predict(coded), second.predict(coded.assign(debt=np.nan)))
        assert second.predict(coded).mean() == pytest.approx(coded["y"].mean(), abs=0.5)


def test_survival_keeps_the_value_that_means_the_event(run, tmp_path):
    rows = table(lambda rows, r: {"y": r.exponential(rows["debt"] ** -2.0), "censored": r.binomial(1, 0.2, 400)})
    options = ["table.csv", "--target", "y", "--event", "censored", "--no-validate"]
    printed = run("learn", *options, "--positive", "0", "-o", "first.json").out
    (tmp_path / "printout.txt").write_text(printed, encoding="utf-8")
    run("learn", *options, "--refit", "first.json", "-o", "second.json")
    first = load("first.json")
    assert [load(name).schema.positive for name in ("first.json", "printout.txt", "second.json")] == ["0"] * 3
    np.testing.assert_allclose(load("second.json").predict(rows), first.predict(rows), rtol=0.5)


def test_a_threshold_turns_with_the_positive_class(run):
    rows = table(risk)
    run("learn", "table.csv", "--cost", "missed=4", "--no-validate", "-o", "first.json")
    run("learn", "table.csv", "--refit", "first.json", "--positive", "good", "--no-validate", "-o", "second.json")
    run("learn", "table.csv", "--refit", "first.json", "--no-validate", "-o", "unturned.json")
    unturned, second = load("unturned.json"), load("second.json")
    assert (unturned.threshold, second.threshold) == (0.2, 0.8)
    assert (unturned.predict(rows) == second.predict(rows)).mean() > 0.99


def test_a_models_derived_column_can_be_made_monotone(run):
    table(risk)
    options = ["table.csv", "--no-validate", "--positive", "bad", "--increasing", "share"]
    run("learn", *options, "--derive", "share=debt/income", "-o", "first.json")
    assert "share may only raise" in run("learn", *options, "--start-from", "first.json").err


def test_a_printout_does_not_call_the_categories_that_it_leaves_out_new(run, tmp_path):
    table(lambda rows, random: {"y": 3 * (rows["grade"] == "top") + random.normal(0, 0.3, 400)})
    (tmp_path / "printout.txt").write_text(run("learn", "table.csv", "--no-validate").out, encoding="utf-8")
    assert "never saw" not in run("predict", "printout.txt", "table.csv").err
