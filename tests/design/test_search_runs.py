import errno
import json
import os
import signal
import subprocess
import sys
import time
from random import Random

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from rulewright import AdditiveRecipe, FuzzyRuleClassifier, FuzzyRuleRegressor, InputError, LearnerSearch
from rulewright.cli.main import main
from rulewright.design.learner_files import load_learner
from rulewright.design.run_folder import read_run
from rulewright.design.search.space import grammar_text
from rulewright.design.sentences import sentence_of
from rulewright.evolution.derivation import derive
from rulewright.evolution.grammar import parse_grammar
from rulewright.learning.named import named_learners


def example(name):
    frame = pd.read_csv(f"examples/{name}.csv")
    return frame.drop(columns="target"), frame["target"]


TABLES = {name: example(name) for name in ("iris", "haberman")}
SMALL = {"population": 12, "generations": 4, "folds": 2}
COMMAND = ["evolve", "examples/iris.csv", "examples/haberman.csv", "--population", "12", "--folds", "2"]


def search(grammar="full", tables=TABLES, progress=None, **changes):
    return LearnerSearch(grammar, **SMALL | changes).fit(tables, progress=progress)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def whole():
    return search(n_jobs=1).run_


@pytest.mark.parametrize("grammar", ["full", "fuagge", "agge"])
def test_workers_and_extending_change_nothing(grammar, tmp_path):
    search(grammar, run_dir=tmp_path, generations=2, n_jobs=3)
    extended = search(grammar, run_dir=tmp_path, n_jobs=2)
    assert extended.run_ == search(grammar, n_jobs=1).run_ == read_run(tmp_path)
    assert extended.run_ != search(grammar, random_state=1).run_
    assert load_learner(tmp_path) == extended.best_learner_
    assert search(grammar, run_dir=tmp_path, generations=1).run_ == extended.run_


def test_a_cluster_agrees_even_if_it_loses_a_worker(whole):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        victim = min(client.run(os.getpid).values())

        def kill(run, _):
            if len(run.history) == 2:
                os.kill(victim, signal.SIGKILL)

        assert search(scheduler=client, progress=kill).run_ == whole


def test_sigkill_loses_nothing(whole, tmp_path):
    script = "import sys; from rulewright.cli.main import main; main(sys.argv[1:])"
    command = [sys.executable, "-c", script, *COMMAND, "-o", tmp_path, "--generations", "4"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Generation"))
        time.sleep(Random().uniform(0, 0.02))
        process.kill()
    (tmp_path / ".checkpoint.json.0a1b2c3d.tmp").write_text("half")
    assert search(run_dir=tmp_path).run_ == whole
    assert not list(tmp_path.rglob("*.tmp"))


def stall(monkeypatch, after, action=lambda: None):
    """From the given fit on, fits end only when cancelled."""
    fit, calls = AdditiveRecipe.fit, iter(range(10**9))

    def stalling(recipe, training, cancel):
        if (call := next(calls)) == after:
            action()
        while call >= after and not cancel[0]:
            time.sleep(0.005)
        return fit(recipe, training, cancel)

    monkeypatch.setattr(AdditiveRecipe, "fit", stalling)


@pytest.mark.parametrize(("number", "after"), [(signal.SIGINT, 30), (signal.SIGTERM, 130)])
def test_a_signal_in_a_slow_candidate_keeps_the_best_so_far(whole, tmp_path, monkeypatch, number, after):
    usual = signal.getsignal(number)
    stall(monkeypatch, after, lambda: (time.sleep(0.2), os.kill(os.getpid(), number)))
    monkeypatch.setattr("rulewright.design.search.loop._GRACE_SECONDS", 0.05)
    with pytest.warns(UserWarning, match="best so far"):
        stopped = search(run_dir=tmp_path, n_jobs=1)
    assert stopped.stopped_ == number.name and len(stopped.history_) < 4
    assert load_learner(tmp_path) == stopped.best_learner_
    assert signal.getsignal(number) == usual
    monkeypatch.undo()
    assert search(run_dir=tmp_path).run_ == whole


def test_the_time_limit_ends_an_endless_search(whole):
    stopped = search(generations=10**6, time_limit=0.7)
    assert stopped.stopped_ == "time limit"
    assert list(stopped.scores_["table"]) == list(TABLES)


def test_a_stop_before_any_result_says_so(monkeypatch, tmp_path):
    stall(monkeypatch, 0)
    with pytest.raises(InputError, match="before any learner"):
        search(run_dir=tmp_path, time_limit=0.05)
    monkeypatch.undo()
    assert len(search(run_dir=tmp_path, generations=1, folds=3).history_) == 1


def test_other_data_settings_and_processes_are_refused(tmp_path):
    def intrude(run, _):
        with pytest.raises(InputError, match="Another process"):
            search(run_dir=tmp_path)

    search(run_dir=tmp_path, generations=1, progress=intrude)
    before, (X, y) = contents(tmp_path), TABLES["iris"]
    edited = X.copy()
    edited.iloc[7, 0] += 0.1
    for changes, message in [
        ({"folds": 3}, "its folds setting is 2, not 3"),
        ({"random_state": 2}, "its seed setting is 0, not 2"),
        ({"grammar": "agge"}, "its grammar setting is full, not agge"),
        ({"tables": TABLES | {"iris": (edited, y)}}, "other data in iris"),
        ({"tables": [(X, y)]}, "its tables are iris, haberman"),
    ]:
        with pytest.raises(InputError, match=message):
            search(run_dir=tmp_path, **changes)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("damage", [b"", b'{"format": "rulewright-checkpoint", "version": 1}', None])
def test_a_lost_checkpoint_never_starts_afresh_over_a_result(tmp_path, damage):
    search(run_dir=tmp_path, generations=1)
    checkpoint = tmp_path / "checkpoint.json"
    checkpoint.unlink() if damage is None else checkpoint.write_bytes(damage)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"checkpoint\.json"):
        search(run_dir=tmp_path)
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_the_last_checkpoint_good(whole, tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    def fill(run, _):
        if len(run.history) == 2:
            monkeypatch.setattr(os, "fsync", no_space)

    with pytest.raises(OSError, match="No space"):
        search(run_dir=tmp_path, progress=fill)
    monkeypatch.undo()
    assert len(read_run(tmp_path).history) == 2
    assert search(run_dir=tmp_path).run_ == whole


def test_a_reader_that_holds_the_runs_file_does_not_end_the_search(whole, tmp_path, monkeypatch):
    held, rename = [], os.replace

    def as_on_windows(draft, target):
        if held and target.name == "run.json":
            raise PermissionError(errno.EACCES, "Access is denied")
        rename(draft, target)

    def hold(run, _):
        held[:] = [True] * (len(run.history) == 1)

    monkeypatch.setattr(os, "replace", as_on_windows)
    monkeypatch.setattr("rulewright.files._PAUSES", ())
    assert search(run_dir=tmp_path, progress=hold).run_ == read_run(tmp_path) == whole


def test_the_front_is_on_disk_and_trades_size_for_score(tmp_path):
    found = search(run_dir=tmp_path, max_conditions=6, options={"work_price": 0})
    front = found.front_
    assert len(front) > 1 and front["conditions"].max() <= 6
    assert (np.diff(front["conditions"]) > 0).all() and (np.diff(front["search_score"]) < 0).all()
    assert [load_learner(tmp_path / entry.file) for entry in found.run_.front] == list(front["learner"])
    assert len(list((tmp_path / "front").iterdir())) == len(front)
    assert FuzzyRuleClassifier(learner=found.best_learner_).fit(*TABLES["iris"]).score(*TABLES["iris"]) > 0.9


def test_every_named_learner_can_start_a_search():
    grammar = parse_grammar(grammar_text("full"))
    assert [name for name, recipe in named_learners().items() if not derive(grammar, sentence_of(recipe))] == []


def test_a_run_keeps_its_grammar_and_settings_when_the_shipped_ones_change(whole, tmp_path, monkeypatch):
    search(run_dir=tmp_path, generations=2)
    monkeypatch.setattr("rulewright.design.search.setup.grammar_text", lambda _: "<learner> ::= addRules")
    assert LearnerSearch(generations=4, run_dir=tmp_path).fit(TABLES).run_ == whole
    assert len(search(generations=1).run_.front) == 1


def test_scores_from_other_code_are_measured_again(tmp_path):
    before = search(run_dir=tmp_path, generations=2).run_
    checkpoint = json.loads((tmp_path / "checkpoint.json").read_text())
    flattered = checkpoint["front"][0]
    flattered[1], flattered[4] = 0.0, np.zeros_like(flattered[4]).tolist()
    (tmp_path / "checkpoint.json").write_text(json.dumps(checkpoint))
    assert search(run_dir=tmp_path, generations=2).run_.winner.searched.scores["accuracy"] == 1
    (tmp_path / "checkpoint.json").write_text(json.dumps(checkpoint | {"code": "older"}))
    after = search(run_dir=tmp_path, generations=2).run_
    assert (after.winner, after.history) == (before.winner, before.history)


def test_regression():
    X, y = (part[::5] for part in example("concrete"))
    found = search(tables=[(X, y)], generations=2, folds=2)
    assert found.scores_["r2"][0] > 0.5
    assert FuzzyRuleRegressor(learner=found.best_learner_).fit(X, y).score(X, y) > 0.5


def test_a_grammar_of_ones_own(tmp_path):
    path = tmp_path / "mine.bnf"
    path.write_text("<learner> ::= forEachClass cuts <score> beam= <int[1,2]>\n<score> ::= laplace | mEstimate")
    assert search(path, run_dir=tmp_path / "run").history_["evaluated"].max() == 4
    path.write_text(path.read_text() + " | purity")
    with pytest.raises(InputError, match="its grammar has other rules"):
        search(path, run_dir=tmp_path / "run")
    path.write_text(path.read_text() + " | laplase")
    with pytest.raises(InputError, match="Unknown building block 'laplase'"):
        search(path)


def test_the_command_reports_searched_and_test_tables_apart(whole, tmp_path, capsys):
    tests = ["--test", "examples/wine.csv", "examples/bupa.csv", "--test", "examples/glass.csv"]
    assert main([*COMMAND, "-o", str(tmp_path), "--generations", "4", *tests]) == 0
    out, err = capsys.readouterr()
    searched, tested = out.split("Searched tables")[1].split("Test tables")
    assert "Generation 4/4" in err and whole.winner.sentence in out
    assert f"{whole.winner.fresh.scores['accuracy']:.1%}" in searched
    assert all(name in tested and name not in searched for name in ("wine", "bupa", "glass"))
    assert read_run(tmp_path).history == whole.history


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--grammar", "fuage"], "Did you mean 'fuagge'"),
        (["--metric", "r2"], "not a metric for classification"),
        (["--test", "examples/iris.csv"], "same rows as examples/iris.csv"),
        (["--test", "examples/concrete.csv"], "the test table concrete one for regression"),
        (["--generations", "0"], "above 0"),
        (["--repeats", "0"], "repeats must be at least 1"),
        (["--mutation", "3"], "from 0 to 1"),
        (["--jobs", "0"], "cannot be 0"),
    ],
)
def test_mistakes_get_one_message_and_no_folder(tmp_path, capsys, arguments, message):
    assert main([*COMMAND, "-o", str(tmp_path / "run"), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LearnerSearch().fit(TABLES["iris"]), r"list of \(X, y\) pairs"),
        (lambda: LearnerSearch().fit([]), "at least one table"),
        (lambda: search(options={"raceing": False}), "no search option 'raceing'"),
        (lambda: search(options={"start": "all"}), "start"),
        (lambda: search(options={"max_work": 1e-9}), "cap on work"),
        (lambda: search("fuagge", [example("concrete")]), "only classify"),
    ],
)
def test_mistakes_in_python(call, message):
    with pytest.raises(InputError, match=message):
        call()
