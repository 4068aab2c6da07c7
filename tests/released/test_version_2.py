"""Files written by format version 2. They are never rewritten: every later release must open them, whole.

The models were learned from generated rows and from `examples/`. `answers.json` has what commands wrote for each.
"""

import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest

from rulewright import load, load_learner
from rulewright.cli.main import main
from rulewright.design.run_folder import read_run

KEPT = Path(__file__).with_name("version_2")
ROOT = Path(__file__).parents[2]


def document(path):
    return json.loads(path.read_text(encoding="utf-8"))


ANSWERS, RUNS = document(KEPT / "answers.json"), document(KEPT / "runs.json")


def assert_holds(opened, stored):
    """A later release may add fields, but must lose none."""
    if isinstance(stored, dict):
        for name in stored.keys() - {"version"}:
            assert_holds(opened[name], stored[name])
    elif isinstance(stored, list):
        for pair in zip(opened, stored, strict=True):
            assert_holds(*pair)
    else:
        assert opened == stored


@pytest.mark.parametrize("suffix", ["json", "txt"])
@pytest.mark.parametrize("name", ANSWERS)
def test_a_model_gives_the_answers_that_it_gave(name, suffix, tmp_path):
    path, kept, output = KEPT / "models" / f"{name}.{suffix}", ANSWERS[name], tmp_path / "answers.csv"
    assert (load(path).n_rules, load(path).n_conditions) == (kept["rules"], kept["conditions"])
    # The first is the plain prediction. The others need held-out errors or a typical row, which a text lacks.
    for command, answers in list(kept["answers"].items())[: 1 if suffix == "txt" else None]:
        verb, *options = command.split()
        assert main([verb, str(path), str(KEPT / "tables" / kept["table"]), *options, "-o", str(output)]) == 0
        expected = pd.DataFrame(
            {column: [np.nan if cell is None else cell for cell in cells] for column, cells in answers.items()}
        )
        pd.testing.assert_frame_equal(pd.read_csv(output)[list(answers)], expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_model_opens_whole(name, tmp_path):
    path = KEPT / "models" / f"{name}.json"
    load(path).save(tmp_path / "again.json")
    assert_holds(document(tmp_path / "again.json"), document(path))
    assert load(path.with_suffix(".txt")).to_text() == load(path).to_text()


def test_learners_keep_their_settings():
    additive, covering = (load_learner(KEPT / "learners" / f"{name}.json") for name in ("additive", "covering"))
    assert (additive.recipe.ridge, additive.recipe.limit, additive.recipe.deep_rows) == (0.7, 40, 3000)
    assert additive.recipe.derived == "water / cement"
    assert (covering.recipe.beam, covering.recipe.conjunction) == (3, "product")
    assert "quality{(p+2)/(n+length)}" in covering.sentence.replace(" ", "")


@pytest.mark.parametrize("name", RUNS)
def test_a_learner_carries_the_rules_that_it_carried(name, tmp_path):
    folder, kept = KEPT / "runs" / name, RUNS[name]
    path = folder / read_run(folder).winner.file
    rows = pd.read_csv(ROOT / "examples" / kept["table"])[:: kept["step"]]
    np.testing.assert_allclose(load_learner(path).rules.scores(rows), kept["totals"], atol=1e-8)
    load_learner(path).save(tmp_path / "again.json")
    assert_holds(document(tmp_path / "again.json")["carried"], document(path)["carried"])


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole_and_extends(name, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    folder, kept = shutil.copytree(KEPT / "runs" / name, tmp_path / "run"), RUNS[name]
    before, stored = read_run(folder), document(folder / "run.json")
    del stored["format"]
    assert_holds(msgspec.to_builtins(before), stored)
    assert before.verdict.word == kept["verdict"]
    more = ["--generations", str(kept["generations"] + 1), "--jobs", "1", "-o", str(folder)]
    assert main([*kept["command"].split(), *more]) == 0
    after = read_run(folder)
    assert (after.settings, after.history[:-1]) == (before.settings, before.history)
