"""A run that release 0.1.0 made with the shipped grammar. It is never rewritten, and must always resume."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from rulewright.cli.main import main
from rulewright.design.learner_files import load_learner
from rulewright.design.run_folder import read_run
from rulewright.design.sentences import recipe_of

RUN = Path(__file__).with_name("version_1") / "shipped_run"
KEPT = json.loads(RUN.with_suffix(".json").read_text(encoding="utf-8"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    return shutil.copytree(RUN, tmp_path / "run")


def evolve(folder, *changes):
    """The command that made the run, with the options in `changes` set otherwise."""
    words = [str(folder) if word == "RUN" else word for word in KEPT["command"].split()[1:]]
    for option, value in changes:
        words[words.index(option) + 1] = value
    return main(words)


def test_the_same_command_finds_the_run_finished(folder):
    assert evolve(folder) == 0
    before, after = read_run(RUN), read_run(folder)
    assert (after.settings, after.history) == (before.settings, before.history)
    assert load_learner(folder).recipe == load_learner(RUN).recipe


def test_more_generations_search_its_own_grammar(folder, monkeypatch):
    monkeypatch.setattr("rulewright.design.search.setup.grammar_text", lambda _: "<learner> ::= addRules")
    assert evolve(folder, ("--generations", "3")) == 0
    before, after, expected = read_run(RUN), read_run(folder), KEPT["with_3_generations"]
    assert after.grammar_fingerprint == before.grammar_fingerprint
    assert after.settings == before.settings
    assert (after.settings.population, after.settings.folds, after.settings.seed) == (12, 3, 4)
    assert after.history[:2] == before.history
    # Work is a count of cells visited, which a faster kernel may lower.
    last = {name: value for name, value in expected["history"][2].items() if name != "work"}
    assert len(after.history) == 3
    assert {name: msgspec.structs.asdict(after.history[2])[name] for name in last} == pytest.approx(last)
    assert load_learner(folder).recipe == recipe_of(expected["winner"])


def test_other_settings_are_refused_and_the_run_is_untouched(folder, capsys):
    assert evolve(folder, ("--population", "14")) == 2
    assert "12, not 14" in capsys.readouterr().err
    assert (folder / "checkpoint.json").read_bytes() == (RUN / "checkpoint.json").read_bytes()
