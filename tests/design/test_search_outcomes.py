"""A search on every kind of outcome, and by any metric."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import get_scorer, mean_absolute_error

from rulewright import InputError, LearnerSearch, load, write_report
from rulewright.cli.main import main

RANDOM = np.random.default_rng(0)
# Rows enough for columns to be invented.
X = pd.DataFrame(RANDOM.random((420, 2)).round(2), columns=["a", "b"])
SCORE = 4 * X["a"].to_numpy() - 2
Y, TIMES = SCORE + RANDOM.normal(size=420), RANDOM.exponential(np.exp(-SCORE))


def searched(y, metric, **more):
    return LearnerSearch(population=4, generations=1, folds=2, metric=metric, n_jobs=1, **more).fit([(X, y)])


def test_an_error_has_no_units_however_it_is_given():
    first, *others = (
        searched(scale * Y, metric).scores_.iloc[0, -2]
        for scale, metric in (
            (1, "mae"),
            (1000, "mae"),
            (1, mean_absolute_error),
            (1, get_scorer("neg_mean_absolute_error")),
        )
    )
    assert 0.4 < first < 0.9
    assert np.abs(others) == pytest.approx(first, rel=0.02)


def test_a_functions_figure_is_called_relative_only_if_it_is():
    assert "own:relative mean_absolute_error" in searched(Y, get_scorer("neg_mean_absolute_error")).scores_
    assert "own:r2_score" in searched(Y, get_scorer("r2")).scores_


def test_a_run_that_a_function_scores_is_reported_and_needs_it_to_resume(tmp_path):
    named, own = searched(Y > 1, "f1"), searched(Y > 1, get_scorer("f1"), run_dir=tmp_path / "run")
    assert own.scores_["own:f1_score"][0] == pytest.approx(named.scores_["f1"][0])
    write_report(tmp_path / "run", tmp_path / "page.html")
    assert "f1_score" in (tmp_path / "page.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="scored by a function"):
        searched(Y > 1, None, run_dir=tmp_path / "run")


@pytest.mark.parametrize(
    ("columns", "options", "label", "link"),
    [
        ({"y": Y > 0.5, "w": 1 + X["b"]}, "--weight w --metric auc", "AUC", "odds"),
        ({"y": RANDOM.poisson(np.exp(SCORE)), "e": 1 + X["b"]}, "--exposure e", "relative deviance", "log"),
        ({"y": Y}, "--quantile 0.8", "relative pinball loss", None),
        ({"y": np.digitize(Y, [-1, 1])}, "--task ordinal", "log loss", "ordinal"),
        ({"y": TIMES.clip(0, 2), "e": TIMES < 2}, "--event e", "concordance", "hazard"),
    ],
)
def test_the_command_evolves_each_outcome(columns, options, label, link, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X.assign(**columns).to_csv("table.csv", index=False)
    command = f"evolve table.csv -o run --population 4 --generations 1 --folds 2 --jobs 1 {options}"
    assert main(command.split()) == 0
    assert label in capsys.readouterr().out
    assert load("run/model.json").link == link
