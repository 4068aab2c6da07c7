import logging
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rulewright import FuzzyRuleClassifier, load
from rulewright.cli import progress
from rulewright.cli.main import main
from rulewright.design.learner_files import resolve_learner
from rulewright.learning.named import named_learners

EXAMPLES = Path(__file__).parents[2] / "examples"
PIMA, CONCRETE = EXAMPLES / "pima.csv", EXAMPLES / "concrete.csv"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        returned = main(list(map(str, arguments)))
        captured = capsys.readouterr()
        assert returned == code, captured.err
        return captured.err if code else captured.out

    return run


def accuracy_in(text):
    return float(re.search(r"[:,] accuracy ([\d.]+)%", text)[1])


def test_the_printout_the_file_and_the_estimator_are_one_model(run):
    Path("rules.txt").write_text(run("learn", PIMA, "-o", "model.json", "--learner", "furia"), encoding="utf-8")
    table = pd.read_csv(PIMA)
    expected = FuzzyRuleClassifier("furia").fit(table.drop(columns="target"), table["target"]).predict_proba(table)
    for path in ("rules.txt", "model.json"):
        np.testing.assert_array_equal(load(path).predict_proba(table), expected)
    assert resolve_learner("furia").sentence in Path("rules.txt").read_text(encoding="utf-8")


def test_the_score_stands_beside_the_trivial_guess_whatever_the_threads(run):
    text = run("learn", PIMA, "--jobs", 1)
    assert "base rate of positive, 34.9%: 0.6468, 0.500, 65.1% and 50.0%" in text  # 268 of 768
    assert 72 < accuracy_in(text) < 80
    assert run("learn", PIMA, "--jobs", 2) == text
    assert "Cross-validated" not in run("learn", PIMA, "--no-validate")
    assert "guessing the mean: 16.72 " in run("learn", CONCRETE, "--max-conditions", 3)  # The target's deviation.


def test_a_very_rare_class_gets_no_figures_that_the_folds_made_up(run):
    table = pd.DataFrame({"day": np.arange(500) // 2, "x": np.arange(500) % 2, "y": np.arange(500) < 2})
    table.to_csv("rare.csv", index=False)
    text = run("learn", "rare.csv", "--ignore", "day")
    assert "0 rules" in text and "AUC 0.500" in text
    assert 'No held-out row is "True"' in run("learn", "rare.csv", "--time", "day")


def test_a_group_that_gives_its_label_away_is_not_counted_as_skill(run):
    random = np.random.default_rng(0)
    patients = pd.DataFrame(random.random((200, 6)).round(3)).add_prefix("x")
    patients = patients.assign(patient=range(200), target=random.choice(["ill", "well"], 200))
    patients.loc[patients.index.repeat(10)].assign(pulse=random.random(2000)).to_csv("visits.csv", index=False)
    assert accuracy_in(run("learn", "visits.csv", "--learner", "furia", "--ignore", "patient")) > 90
    assert accuracy_in(run("learn", "visits.csv", "--learner", "furia", "--group", "patient")) < 60


def test_time_shows_that_the_past_misleads(run):
    x = np.random.default_rng(0).normal(size=400).round(2)
    day = np.arange(400) // 4
    pd.DataFrame({"day": day, "x": x, "target": (x > 0) ^ (day >= 75)}).to_csv("drift.csv", index=False)
    text = run("learn", "drift.csv", "--time", "day", "--folds", 2)
    assert "forward in day" in text
    assert 40 < accuracy_in(text) < 60


def test_knowledge_reaches_the_learner(run):
    Path("known.txt").write_text("IF Age is high (40 -> 60) THEN positive")
    Path("sets.json").write_text('{"Mass": {"heavy": [25, 35, null, null]}}')
    run(
        *("learn", PIMA, "-o", "model.json", "--no-validate", "--start-from", "known.txt", "--forbid", "Plas"),
        *("--decreasing", "Preg", "--increasing", "Pres", "--fuzzy-sets", "sets.json", "--max-conditions", 5),
        *("--class-weight", "positive=2"),
    )
    table = pd.read_csv(PIMA)
    expected = FuzzyRuleClassifier(
        max_conditions=5,
        class_weight={"positive": 2},
        monotonic_cst={"Preg": -1, "Pres": 1},
        forbidden=["Plas"],
        initial_rules="known.txt",
        fuzzy_sets="sets.json",
    ).fit(table.drop(columns="target"), table["target"])
    assert load("model.json").rules == expected.model_.rules


@pytest.mark.parametrize("source", ["rules.txt", "model.json"])
def test_refit_changes_weights_and_nothing_else(run, source):
    Path("rules.txt").write_text(run("learn", PIMA, "-o", "model.json", "--no-validate"), encoding="utf-8")
    assert "flatters" in run("learn", PIMA, "--refit", source, "--class-weight", "balanced", "-o", "new.json")
    old, new, table = load("model.json"), load("new.json"), pd.read_csv(PIMA)
    assert [rule.conditions for rule in new.rules] == [rule.conditions for rule in old.rules]
    assert new.predict_proba(table)[:, 1].mean() > old.predict_proba(table)[:, 1].mean() + 0.05


def test_learners_are_listed_and_shown(run):
    assert re.findall(r"^\S+", run("learn", "--list-learners"), re.MULTILINE) == list(named_learners())
    assert run("learn", "--learner", "ripper").strip() == str(resolve_learner("ripper"))


def test_learn_starts_without_scikit_learn():
    program = "import sys; from rulewright.cli.main import main; sys.exit(main() or 'sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, "learn", EXAMPLES / "iris.csv"], check=True, capture_output=True)


def test_compare_writes_what_it_prints(run):
    Path("=1+1.csv").write_bytes(PIMA.read_bytes())
    text = run(
        "compare", "=1+1.csv", EXAMPLES / "iris.csv", "--learner", "default", "--learner", "cn2", "-o", "out.csv"
    )
    results = pd.read_csv("out.csv")
    assert results["learner"].tolist() == ["default", "cn2"] * 3
    assert results["table"].fillna("").tolist()[::2] == ["'=1+1", "iris", ""]
    assert all(f"{accuracy:.1%}" in text for accuracy in results["accuracy"])
    assert round(100 * results["accuracy"][0], 1) == accuracy_in(run("learn", PIMA))


def test_compare_picks_the_learners_that_predict_numbers(run):
    text = run("compare", CONCRETE, "--folds", 2, "--max-conditions", 4)
    assert "default" in text
    assert "furia" not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["learn"], "Give a table"),
        (["learn", PIMA, "--learner", "nobody"], "named learners are"),
        (["learn", PIMA, "--folds", 1], "at least 2 folds"),
        (["learn", PIMA, "--class-weight", "positive"], "CLASS=WEIGHT"),
        (["learn", PIMA, "--class-weight", "positiv=2"], "positiv"),
        (["learn", PIMA, "--increasing", "Age", "--decreasing", "age"], "both"),
        (["learn", PIMA, "--refit", "x.json", "--forbid", "Age"], "only --class-weight"),
        (["learn", PIMA, "--fuzzy-sets", PIMA], "not a JSON file"),
        (["learn", CONCRETE, "--class-weight", "balanced"], "needs classes"),
        (["learn", CONCRETE, "--learner", "furia"], "predict a number"),
        (["compare"], "at least one table"),
        (["compare", PIMA, PIMA], "twice"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(run, arguments, message):
    assert message in run(*arguments, "-o", "out", code=2)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("command", "name", "message"),
    [
        ("learn", "test.csv", "is a table's name"),
        ("combine", "combined.csv", "rulewright predict model.json"),
        ("compare", "results.xlsx", "writes no .xlsx files"),
        ("compare", "-", "not to standard output"),
    ],
)
def test_an_output_of_another_format_is_left_alone(run, command, name, message):
    Path(name).write_text("mine")
    assert message in run(command, PIMA, "-o", name, code=2)
    assert Path(name).read_text() == "mine"


def test_a_model_does_not_replace_the_learner_in_a_run(run):
    Path("run").mkdir()
    resolve_learner("furia").save("run/learner.json")
    assert "would overwrite an input" in run("learn", PIMA, "--learner", "run", "-o", "run/learner.json", code=2)


def test_a_column_that_is_left_out_may_be_forbidden(run):
    pd.read_csv(PIMA).rename_axis("id").to_csv("numbered.csv")
    assert run("learn", "numbered.csv", "--forbid", "ID", "--no-validate") == run("learn", PIMA, "--no-validate")


def test_a_derived_column_is_learned_from_refitted_and_built_on(run):
    text = run(
        "learn",
        CONCRETE,
        "--derive",
        "wetness = water / cement",
        "--decreasing",
        "wetness",
        "-o",
        "a.json",
        "--no-validate",
    )
    assert "where  wetness = water / cement" in text
    for option in ("--refit", "--start-from"):
        assert "where  wetness = water / cement" in run("learn", CONCRETE, option, "a.json", "--folds", 2)


def test_sizes_are_compared_on_held_out_rows(run):
    text = run("learn", CONCRETE, "--sizes", "--folds", 2, "--max-rule-length", 1, "--no-missing-rules")
    rows = [line.split()[1:] for line in text.split("by size:\n")[1].splitlines()[1:]]
    assert [row[0] for row in rows] == ["5", "10", "20", "40"] and " AND " not in text
    assert all(float(row[1]) <= int(row[0]) for row in rows) and float(rows[0][2]) > float(rows[2][2])


def test_a_long_fit_shows_that_it_is_alive(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_FIRST_WAIT", 0.01)
    with progress.showing_progress("Learning"):
        logging.getLogger("rulewright.progress").debug("7 conditions so far")
        time.sleep(0.3)
    assert re.search(r"Learning: \d+ s, 7 conditions so far\.", capsys.readouterr().err)
