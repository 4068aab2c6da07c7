import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold

from rulewright import InputError
from rulewright.data import folds as cutting
from rulewright.data.dataset import make_dataset


def make_folds(n_rows, n_folds=5, seed=0, classes=None, **labels):
    target, task = (np.arange(n_rows), "regression") if classes is None else (classes, "classification")
    return cutting.make_folds(make_dataset(np.zeros((n_rows, 1)), target, task, **labels), n_folds, seed)


def as_lists(folds):
    return [(train.tolist(), test.tolist()) for train, test in folds]


@pytest.mark.parametrize("n_rows", [2, 3, 5, 23, 100])
def test_every_row_is_tested_once_and_trains_the_other_folds(n_rows):
    folds = make_folds(n_rows, 5)
    assert len(folds) == min(5, n_rows)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(n_rows))
    assert all(sorted([*train, *test]) == list(range(n_rows)) for train, test in folds)
    assert np.ptp([len(test) for _, test in folds]) <= 1


def test_the_seed_decides_the_folds():
    assert as_lists(make_folds(30, seed=1)) == as_lists(make_folds(30, seed=1)) != as_lists(make_folds(30, seed=2))


def test_classes_are_spread_evenly_even_when_rarer_than_the_folds():
    classes = np.random.default_rng(0).permutation(np.repeat([0, 1, 2, 3], [41, 13, 2, 1]))
    counts = np.array([np.bincount(classes[test], minlength=4) for _, test in make_folds(57, 5, classes=classes)])
    assert np.ptp(counts, axis=0).max() == 1


@pytest.mark.parametrize("n_groups", [2, 3, 40])
def test_a_group_is_never_split(n_groups):
    groups = np.array([f"g{code}" for code in np.random.default_rng(0).integers(n_groups, size=200)])
    folds = make_folds(200, 5, groups=groups)
    assert len(folds) == min(5, n_groups)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(200))
    assert all(set(groups[train]).isdisjoint(groups[test]) for train, test in folds)


@pytest.mark.parametrize("seed", range(5))
def test_groups_that_hold_a_rare_class_are_spread_over_the_folds(seed):
    groups = np.repeat(np.arange(100), np.r_[[4] * 5, np.random.default_rng(seed).integers(1, 60, 95)])
    classes = np.isin(np.arange(len(groups)), [3, 7, 11, 15, 19])  # The last visit of five patients.
    folds = make_folds(len(groups), 5, seed, classes, groups=groups)
    assert [classes[test].sum() for _, test in folds] == [1] * 5
    assert np.ptp([len(test) for _, test in folds]) < 60


def test_time_tests_the_later_half_on_its_past():
    time = [3, 0, 1, 2, 3, 2]
    assert as_lists(make_folds(6, 5, time=time)) == [([1, 2], [3, 5]), ([1, 2, 3, 5], [0, 4])]


@pytest.mark.parametrize(
    "time",
    [
        ["2020-10-01", "2020-9-30"],
        ["2024-Q1", "2023-Q4"],
        ["2024-W10", "2024-W09"],
        pd.period_range("2020-01", periods=2, freq="M")[::-1],
        pd.Series(pd.to_datetime(["2021-01-01", "2020-12-31"], utc=True)),
        pd.Series([10, 9], dtype=object),
        pd.to_datetime(["2021-01-01", "2020-12-31"]),
        pd.Series(pd.Categorical(["Feb", "Jan"], ["Jan", "Feb"], ordered=True)),
    ],
)
def test_time_is_in_the_calendars_order(time):
    assert as_lists(make_folds(2, time=time)) == [([1], [0])]


@pytest.mark.parametrize("lasting", [True, False])
def test_time_and_group_together_keep_both_promises(lasting):
    time = np.repeat(np.arange(20), 10)
    groups = np.tile(np.arange(10), 20) if lasting else np.arange(200) // 7
    folds = make_folds(200, 5, time=time, groups=groups)
    assert len(folds) == 5
    for train, test in folds:
        assert time[train].max() < time[test].min()
        assert set(groups[train]).isdisjoint(groups[test])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_folds": 1}, "at least 2 folds"),
        ({"n_folds": [([0, 1], [1, 2])]}, "also learns from"),
        ({"n_folds": [([0], [7])]}, "folds of these 3 rows"),
        ({"groups": [1, 1, 1]}, "same group"),
        ({"groups": [1, 2]}, "one group for each"),
        ({"time": [1, np.nan, 2]}, "missing in 1 of 3"),
        ({"time": ["May", "June", "July"]}, "'May' is neither"),
    ],
)
def test_what_cannot_be_split_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        make_folds(3, **options)


def test_only_truths_that_had_arrived_are_trained_on():
    time = np.arange(8)
    assert as_lists(make_folds(8, 2, time=time, known_at=time + 2)) == [([0, 1], [4, 5]), ([0, 1, 2, 3], [6, 7])]


def test_a_splitter_gets_the_groups():
    groups = np.arange(12) % 3
    assert as_lists(make_folds(12, GroupKFold(3), groups=groups)) == as_lists(GroupKFold(3).split(groups, None, groups))


def test_every_part_of_a_row_stays_with_it():
    rows = np.arange(1.0, 9)
    roles = dict.fromkeys(("exposure", "groups", "time", "known_at"), rows)
    dataset = make_dataset(rows[:, None], rows, "regression", sample_weight=rows * (rows != 3), **roles)
    part = dataset.sample(5, seed=0).take(np.array([3, 0]))
    for array in (part.values[:, 0], part.weights, part.kept + 1, *(getattr(part, role) for role in roles)):
        assert array.tolist() == part.target.tolist()


@pytest.mark.parametrize("measured", [True, False])
def test_a_record_that_is_there_under_several_dates_stays_in_one_fold(measured):
    random, record = np.random.default_rng(0), np.tile(np.arange(100), 3)
    cells = random.normal(size=(100, 3)) if measured else random.integers(0, 2, (100, 3))
    rows = pd.DataFrame(cells[record]).add_prefix("x").assign(exported=pd.date_range("2024", periods=300))
    dealt = cutting.make_folds(make_dataset(rows, random.integers(0, 2, 100)[record], "classification"))
    # Rows of three yes/no columns agree by chance, and are dealt one by one.
    assert all(set(record[train]).isdisjoint(record[test]) for train, test in dealt) == measured
