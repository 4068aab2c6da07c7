from functools import partial
from random import Random

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from rulewright import FuzzyRuleRegressor, LearnerSearch, load
from rulewright.cli.main import main
from rulewright.data.dataset import make_dataset
from rulewright.design.formulas.breeding import Errors, shared_numbers
from rulewright.design.formulas.forms import formula_grammar, formula_of, simplified
from rulewright.design.formulas.selection import Invention
from rulewright.design.search.loop import Budget, Search
from rulewright.evaluation.metrics import Outcomes
from rulewright.evolution.trees import Trees
from rulewright.model.expressions import OPERATORS, Operation, check_expression, evaluate
from rulewright.model.text.declarations import expression_text
from rulewright.model.text.syntax import parse_statement
from rulewright.parallel.workers import Cancelled


def planted(rows, columns):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(1, 4, (rows, columns))).add_prefix("x")
    return X, (X["x1"] * X["x3"] / X["x4"] + random.normal(0, 0.3, rows)).rename("target")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("c / (b / a)", "a × c / b"),
        ("a - (b - c) + b", "a + c"),
        ("max(b, max(a, b))", "max(a, b)"),
        ("distance(b, a)", "distance(a, b)"),
        ("a × b / a", "b"),
        ("a - a", None),
        ("b + a / a", None),
    ],
)
def test_simplifying(given, expected):
    formula = simplified(parse_statement(f"x = {given}", "definition").expression)
    assert (formula and expression_text(formula)) == expected


def test_a_bred_formula_is_valid_and_keeps_its_values_when_simplified():
    def plainly(words):
        word = next(words)
        if word not in OPERATORS:
            return "abcd"[word]
        return Operation(word, tuple(plainly(words) for _ in range(OPERATORS[word].arity)))

    trees, random, compared = Trees(formula_grammar(4), 19, 5, insertion=0.5), Random(0), 0
    cells = dict(zip("abcd", np.random.default_rng(0).uniform(1, 9, (4, 20)), strict=True))
    for _ in range(300):
        words = trees.change(trees.create(random), random).words
        if isinstance(formula := formula_of(words, "abcd"), Operation):
            check_expression(formula, dict.fromkeys("abcd", "number"))
            expected, compared = evaluate(plainly(iter(words)), cells), compared + 1
            known = ~np.isnan(expected)
            np.testing.assert_allclose(evaluate(formula, cells)[known], expected[known], rtol=1e-6, atol=1e-9)
    assert compared > 100


def test_a_gain_is_that_of_a_ridge_regression_on_the_bins_and_the_answers():
    random = np.random.default_rng(0)
    level, answers = random.integers(0, 2, 400), random.normal(size=400)
    truth = 1.5 * answers + level + random.normal(size=400)
    errors = Errors(make_dataset(level[:, None], truth, "regression"), Outcomes.of(truth, answers[:, None]))
    spread = (truth - answers).std()
    design = np.column_stack([level == 0, level == 1, (answers - answers.mean()) / spread])
    moments = design.T @ (truth - answers) / spread
    assert errors.gain("x0") == pytest.approx(moments @ np.linalg.solve(design.T @ design + np.eye(3), moments) - 2)


def test_only_quantities_of_every_table_are_used():
    X, y = planted(50, 5)
    one = X.assign(grade=np.arange(50) % 3, kind=list("ab") * 25).rename(columns={"x2": "a;b"})
    tables = [make_dataset(each, y, "regression") for each in (one, one.drop(columns="x0"))]
    assert shared_numbers(tables) == ("x1", "x3", "x4")


@pytest.mark.parametrize(
    ("options", "warning"),
    [("--generations 1 --no-breed", "its derived column x1 × x3 / x4"), ("--generations 2", "they need 'x4'")],
)
def test_a_planted_ratio_of_three_columns_among_twenty_is_found_and_printed(tmp_path, capsys, caplog, options, warning):
    X, y = planted(1200, 20)
    X.assign(target=y).to_csv(tmp_path / "t.csv", index=False)
    assert main(f"evolve {tmp_path}/t.csv -o {tmp_path}/run {options} --folds 3 --max-conditions 10".split()) == 0
    out = capsys.readouterr().out
    assert out.count("- invent the column") == out.count("- invent the column x1 × x3 / x4") == 1
    assert "Evolving paid" in out
    assert "= x1 × x3 / x4" in str(load(tmp_path / "run/model.json"))

    fitted = FuzzyRuleRegressor(tmp_path / "run").fit(X.drop(columns="x4"), y)
    assert fitted.model_.n_rules and warning in caplog.text


def test_noise_gives_no_columns():
    X, y = planted(600, 6)
    found = LearnerSearch(population=12, generations=1, folds=3).fit([(X.drop(columns=["x1", "x3", "x4"]), y)])
    assert found.run_.formulas == ()


def beyond_rules_that_multiply():
    X, y = planted(600, 5)
    return make_dataset(X, y - 3, "regression")


def test_a_search_resumes_exactly_from_within_and_after_its_inventing(tmp_path, monkeypatch):
    tables, choices = {"t": beyond_rules_that_multiply()}, {"population": 10, "folds": 2}
    whole = Search(tables, **choices).execute(Budget(2), 1)
    assert whole.formulas and "derive" in whole.winner.sentence

    def interrupt(*_):
        raise Cancelled

    with monkeypatch.context() as patch:
        patch.setattr(Invention, "_without_idle", interrupt)
        assert Search(tables, folder=tmp_path, **choices).execute(Budget(2), 2).formulas is None
    Search(tables, folder=tmp_path, **choices).execute(Budget(1), 2)
    assert Search(tables, folder=tmp_path, **choices).execute(Budget(2), 2) == whole


def test_a_cluster_invents_holds_heats_and_makes_models_as_threads_do(tmp_path, monkeypatch):
    monkeypatch.setattr("rulewright.design.search.tables.HEATS", {"first heat": 100})
    search = partial(Search, {"t": beyond_rules_that_multiply()}, population=10, folds=2)
    here = search(folder=tmp_path / "here").execute(Budget(2), 1)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, processes=True, **options) as cluster, Client(cluster) as client:
        assert search(folder=tmp_path / "there").execute(Budget(2), scheduler=client) == here
    assert here.formulas and load(tmp_path / "here/model.json") == load(tmp_path / "there/model.json")
