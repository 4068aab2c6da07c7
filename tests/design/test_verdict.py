import shlex

import numpy as np
import pandas as pd
import pytest

from rulewright import (
    AdditiveRecipe,
    FuzzyRuleClassifier,
    FuzzyRuleRegressor,
    InputError,
    LearnerSearch,
    load,
    load_learner,
)
from rulewright.cli.main import main
from rulewright.data.dataset import make_dataset
from rulewright.design.run_folder import read_run
from rulewright.design.search.loop import Budget, Search
from rulewright.design.search.racing import Race
from rulewright.design.sentences import recipe_of
from rulewright.learning.family import differences
from rulewright.learning.named import named_learners
from rulewright.parallel.workers import Cancelled
from rulewright.report.runs import run_page

DEFAULT = named_learners()["default"]
SMALL = {"population": 8, "generations": 2, "folds": 2, "n_jobs": 1}


def table(rows, seed=0, signal=3.0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    return X, pd.Series(signal * (X["a"] + X["b"] * (X["c"] > 0)) + random.logistic(size=rows) > 0, name="target")


@pytest.fixture
def weak_default(monkeypatch):
    """One that is easy to beat."""
    weak = AdditiveRecipe(length=1, price=150.0)
    monkeypatch.setattr("rulewright.design.search.setup.named_learners", lambda: {"default": weak})
    return weak


def seen_rows(search, purpose):
    (folded,) = search.trials.tables[purpose]
    return [[set(folded.dataset.values[rows, 0]) for rows in fold] for fold in folded.folds]


def test_no_part_of_the_search_sees_the_rows_of_the_verdict():
    search = Search({"t": make_dataset(*table(28_000), "classification")})
    ((learned, judged),) = seen_rows(search, "fresh")
    assert (len(learned), len(judged)) == (21_000, 7_000)
    parts = [seen_rows(search, purpose) for purpose in ("first heat", "second heat", "search")]
    assert all(train < learned and test == judged for train, test in seen_rows(search, "verdict"))
    assert [[len(train) for train, _ in folds] for folds in parts] == [[3_200], [10_000], [16_800] * 2]
    assert all(not train & test and train | test <= learned for folds in parts for train, test in folds)


def test_a_winner_that_pays_is_delivered_with_its_models(tmp_path, weak_default):
    X, y = table(800)
    found = LearnerSearch(run_dir=tmp_path, **SMALL).fit([(X, y)])
    run, verdict = found.run_, found.run_.verdict
    assert verdict.paid and found.verdict_.startswith("Evolving paid") and verdict.rows == 200
    assert load_learner(tmp_path).recipe == found.best_learner_.recipe == run.recipe(run.winner.sentence)

    folds = seen_rows(Search({"t": make_dataset(X, y, "classification")}), "verdict")
    assert len({frozenset(learned) for learned, _ in folds}) == 4
    losses = np.empty((2, 4, 200))
    for fit, (seen, unseen) in enumerate(map(X["a"].isin, fold) for fold in folds):
        for side, learner in enumerate((found.best_learner_, weak_default)):
            # Odds are rounded toward the class that is rarer in the whole table.
            estimator = FuzzyRuleClassifier(learner, random_state=fit, positive_class=bool(y.mean() <= 0.5))
            chances = estimator.fit(X[seen], y[seen]).predict_proba(X[unseen])
            losses[side, fit] = -np.log(np.where(y[unseen], chances[:, 1], chances[:, 0]))
    assert (verdict.score, verdict.baseline_score) == pytest.approx(losses.mean(axis=(1, 2)), rel=1e-4)
    of_rows = (losses[0] - losses[1]).mean(axis=0).var(ddof=1) / 200
    of_fits = losses.mean(axis=2).var(axis=1, ddof=1).sum() / 4
    assert verdict.standard_error == pytest.approx(np.sqrt(of_rows + of_fits), rel=1e-3)

    files = {"model.json": "learner.json"} | {entry.model_file: entry.file for entry in run.front}
    for file, learner in files.items():
        assert str(load(tmp_path / file)) == str(FuzzyRuleClassifier(tmp_path / learner).fit(X, y).model_)
    assert run_page(run, "run").sections[0].text.startswith("Evolving paid")


def test_a_winner_that_loses_gives_way_to_default(tmp_path, capsys):
    pd.concat(table(800), axis=1).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "poor.bnf").write_text("<learner> ::= addRules columns=1 price=150")
    command = f"evolve {tmp_path}/t.csv -o {tmp_path}/run --grammar {tmp_path}/poor.bnf --generations 1 --verdict"
    assert main(command.split()) == 0
    assert "did not pay: the winner is worse than `default`" in capsys.readouterr().out
    assert load_learner(tmp_path / "run").recipe == DEFAULT != recipe_of(read_run(tmp_path / "run").winner.sentence)
    assert load(tmp_path / "run/model.json").n_conditions > 2


def test_learning_least_from_noise_is_no_gain(monkeypatch):
    monkeypatch.setattr(
        "rulewright.design.search.setup.named_learners", lambda: {"default": AdditiveRecipe(price=0.05)}
    )
    found = LearnerSearch(**SMALL).fit([table(800, signal=0)])
    assert found.run_.verdict.word == "better" and "did not pay" in found.verdict_


def test_a_sure_gain_within_the_margin_is_level(monkeypatch, weak_default):
    def word(margin):
        monkeypatch.setattr("rulewright.design.search.verdict._SLIGHT", margin)
        verdict = LearnerSearch(**SMALL).fit([table(800)]).run_.verdict
        return verdict.word, 1 - verdict.score / verdict.baseline_score

    clear, gain = word(0.01)
    assert (clear, word(0.99 * gain)[0], word(1.01 * gain)[0]) == ("better", "better", "level")


def test_test_tables_give_the_verdict_when_there_are_any():
    verdict = LearnerSearch(**SMALL).fit([table(200)], test=[table(150, 1), table(100, 2)]).run_.verdict
    assert verdict.on_test_tables and verdict.rows == 250


@pytest.mark.parametrize("grammar", ["fuagge", "agge"])
def test_the_papers_searches_see_every_row_and_give_their_winner(grammar, tmp_path):
    found = LearnerSearch(grammar, run_dir=tmp_path, **SMALL).fit([table(100)])
    assert (found.run_.settings.metric, found.verdict_, found.run_.winner.searched.tables[0].rows) == (
        "accuracy",
        None,
        100,
    )
    assert found.best_learner_.sentence == found.run_.winner.sentence and not (tmp_path / "model.json").exists()


def test_a_model_of_ones_own_is_not_replaced(tmp_path):
    (tmp_path / "model.json").write_text("mine")
    with pytest.raises(InputError, match=r"holds model\.json"):
        LearnerSearch(run_dir=tmp_path, **SMALL).fit([table(100)])
    assert (tmp_path / "model.json").read_text() == "mine"


def test_differences_name_only_what_changed():
    ours, theirs = recipe_of("addRules steps=3 revisit=2"), recipe_of("addRules steps=9")
    assert differences(ours, theirs, "it") == [
        "extend or vary 2 of the present rules [new]",
        "tune all weights and ramps, for 3 [it: 9] steps, with a ridge of 0.3",
    ]
    assert differences(ours, ours, "it") == []


def test_heats_send_few_to_the_final_and_resume_exactly(monkeypatch, tmp_path):
    monkeypatch.setattr("rulewright.design.search.tables.HEATS", {"first heat": 40, "second heat": 80})
    tables, choices = (
        {"t": make_dataset(*table(400), "classification")},
        {"population": 19, "folds": 2, "repeats": 1, "invent": False},
    )
    whole = Search(tables, **choices).execute(Budget(2), 1)
    assert (whole.history[0].evaluated, whole.history[0].dropped) == (19, 16)  # One pacemaker, and 18 -> 6 -> 2.

    def interrupted(*arguments):
        yield next(final(*arguments))
        raise Cancelled

    final = Race._final
    with monkeypatch.context() as patch:
        patch.setattr(Race, "_final", interrupted)
        assert not Search(tables, folder=tmp_path, **choices).execute(Budget(2), 1).history
    assert Search(tables, folder=tmp_path, **choices).execute(Budget(2), 2) == whole


def test_work_ends_a_search_that_has_no_other_budget():
    tables, small = [table(200)], SMALL | {"generations": None}
    history = LearnerSearch(**small, options={"effort": 15}).fit(tables).history_
    assert history["work"].iloc[-2] < 15e6 <= history["work"].iloc[-1]
    timed = LearnerSearch(**small, time_limit=1, options={"effort": 0.001}).fit(tables)
    assert timed.stopped_ == "time limit" and timed.run_.verdict.sentence == timed.run_.winner.sentence


def test_default_is_judged_by_the_search_that_it_would_make_of_all_the_rows():
    """It searches deeply, and finds the ratio, from 3,000 rows on. The verdict's fits have fewer."""

    def ratios(rows, seed):
        random = np.random.default_rng(seed)
        X = pd.DataFrame(random.lognormal(1, 0.5, (rows, 3)), columns=list("abc"))
        return X, 40 * (X["a"] / X["b"] - 1).clip(-0.2, 0.2) + random.normal(0, 2, rows)

    search = LearnerSearch(**SMALL | {"generations": 1, "population": 4}).fit([ratios(3600, 0)])
    on_new_rows = FuzzyRuleRegressor().fit(*ratios(3600, 0)).score(*ratios(5000, 1))
    assert search.run_.verdict.baseline_score == pytest.approx(on_new_rows, abs=0.012)
    assert not search.run_.verdict.paid


def test_the_printed_command_learns_the_outcome_that_was_searched(tmp_path, capsys):
    (X, _), random = table(300), np.random.default_rng(1)
    rows = X.assign(**{"has left": random.integers(0, 2, 300), "days": random.exponential(np.exp(X["a"]))})
    rows.to_csv(file := tmp_path / "stays.csv", index=False)
    options = ["--event", "has left", "--positive", "1", "--max-conditions=3", "--generations=1", "--population=4"]
    assert main(["evolve", str(file), "-o", str(tmp_path / "my run"), *options]) == 0
    command = shlex.split(capsys.readouterr().out.split("To use it: rulewright ")[1].splitlines()[0])
    assert main([str(file) if word == "TABLE" else word for word in command] + ["-o", str(tmp_path / "m.json")]) == 0
    assert load(tmp_path / "m.json").schema.task == "survival"
    assert str(load(tmp_path / "m.json")) == str(load(tmp_path / "my run" / "model.json"))
