import re

import numpy as np
import pandas as pd
import pytest

from rulewright import InputError
from rulewright.cli.main import main
from rulewright.data.dataset import make_dataset
from rulewright.data.folds import make_folds
from rulewright.design.search.tables import checked_task, fold_tables
from rulewright.design.search_settings import search_settings


def noise(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    return table.assign(kind=rng.integers(60, size=rows).astype(str), y=rng.integers(2, size=rows))


def bits(seed):
    X = np.random.default_rng(seed).integers(2, size=(400, 3))
    return pd.DataFrame(X, columns=list("abc")).assign(y=X[:, 0] & X[:, 1])


def dataset(table, **roles):
    return make_dataset(table.drop(columns="y"), table["y"], "classification", **roles)


@pytest.mark.parametrize("grouped", [False, True])
def test_copies_share_a_fold(grouped):
    table = pd.concat([noise()] * 3).sample(frac=1, random_state=0)
    folds = make_folds(dataset(table, groups=np.arange(len(table)) if grouped else None))
    assert [len(test) for _, test in folds] == [180] * 5
    assert not any(set(table.index[train]) & set(table.index[test]) for train, test in folds)


def test_copied_noise_validates_as_noise_and_few_distinct_rows_as_they_should(tmp_path, capsys):
    for table, expected in [(pd.concat([noise()] * 3), pytest.approx(50, abs=8)), (bits(0), 100)]:
        table.to_csv(tmp_path / "table.csv", index=False)
        assert not main(["learn", str(tmp_path / "table.csv"), "--learner", "furia"])
        assert float(re.search(r"accuracy ([\d.]+)%", capsys.readouterr().out)[1]) == expected


def test_a_searched_table_is_refused_as_a_test_in_any_arrangement():
    table = noise()
    for test, message in [
        (table[::-1], "the same rows as"),
        (table[table.columns[::-1]].astype({"a": "float32"}), "the same rows as"),
        (table.rename(columns=dict(zip("abcd", "pqrs", strict=True))), "the same rows as"),
        (table[:40].drop(columns="d"), "40 rows that are also in"),
        (pd.concat([noise(seed=1), table[:30]]), "30 rows that are also in"),
    ]:
        with pytest.raises(InputError, match=message):
            checked_task({"searched": dataset(table)}, {"test": dataset(test)})
    with pytest.raises(InputError, match="the same rows as"):
        checked_task({"searched": dataset(bits(0))}, {"test": dataset(bits(0)[::-1])})


@pytest.mark.parametrize("make", [bits, lambda seed: noise(seed=seed)])
def test_other_rows_of_the_same_kind_are_a_fair_test(make):
    assert checked_task({"searched": dataset(make(0))}, {"test": dataset(make(1))}) == "classification"


@pytest.mark.parametrize("purpose", ["search", "fresh", "test"])
def test_every_class_is_in_every_fold_of_a_sample(purpose):
    rows = np.arange(200_000)
    table = make_dataset(rows[:, None], rows % 3600 == 7, "classification")
    settings = search_settings("full", "classification", max_rows=2000)
    (folded,) = fold_tables({"rare": table}, settings, purpose)
    assert all(len(part) <= 2000 for fold in folded.folds for part in fold)
    assert all(folded.dataset.target[part].any() for fold in folded.folds for part in fold)
