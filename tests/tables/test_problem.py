"""The choice of target, task and features."""

import numpy as np
import pandas as pd
import pytest

from rulewright import InputError
from rulewright.data.dataset import make_dataset
from rulewright.tables.options import ReadingOptions
from rulewright.tables.problem import forecasts_problem, load_problems
from rulewright.tables.reading import raw_table

N = 200
RANDOM = np.random.default_rng(0)
SIZE = RANDOM.normal(size=N).round(2)
LABELS = RANDOM.choice(["no", "yes"], N)


@pytest.fixture
def load(saved):
    def load(columns, *, time=None, group=None, predictions=False, **options):
        path = saved(pd.DataFrame(columns).to_csv(index=False))
        reading = ReadingOptions(**options)
        if predictions:
            return forecasts_problem(raw_table(path, reading), time, ())
        return load_problems([path], [reading], time=time, group=group)[0]

    return load


@pytest.mark.parametrize(
    ("names", "asked", "chosen"),
    [
        ("a b c", None, "c"),
        ("a Class c", None, "Class"),
        ("label b target", None, "target"),
        ("a b c", " B", "b"),
        ("a b c", "1", "a"),
    ],
)
def test_the_target_is_chosen_and_shown(load, names, asked, chosen):
    problem = load({name: RANDOM.permutation(SIZE) for name in names.split()}, target=asked)
    assert problem.target.name == chosen
    assert chosen not in problem.features
    assert f"Target {chosen!r}" in problem.notes[1]


@pytest.mark.parametrize(
    ("target", "task"),
    [
        (LABELS, "classification"),
        (np.arange(N) % 5, "classification"),
        (np.arange(N) % 18, "regression"),
        (np.arange(N) % 116, "regression"),
        (np.arange(N) % 4 / 2, "regression"),
    ],
)
def test_the_task_follows_the_target(load, target, task):
    assert load({"size": SIZE, "y": target}).task == task


@pytest.mark.parametrize(
    ("labels", "classes"),
    [(["-1", "1"], (-1, 1)), (["0.0", "1.0"], (0.0, 1.0)), (["-1", "+1"], ("+1", "-1")), (["01", "02"], ("01", "02"))],
)
def test_labels_print_as_the_file_spells_them(load, labels, classes):
    problem = load({"size": SIZE, "y": labels * (N // 2)})
    found = make_dataset(problem.features, problem.target, problem.task).schema.classes
    assert list(map(repr, found)) == list(map(repr, classes))


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        (np.arange(N) % 116, {"task": "classification"}, "116 different numbers"),
        (LABELS, {"task": "regression"}, "Regression needs numbers"),
        ([f"id{n}" for n in range(N)], {}, "like an identifier"),
        (pd.date_range("2020", periods=N), {}, "holds dates"),
        (LABELS, {"target": "sise"}, "Did you mean 'size'"),
        (LABELS, {"ignore": ("sise",)}, "Did you mean 'size'"),
        (LABELS, {"ignore": ("size",)}, "no column to learn"),
    ],
)
def test_an_unusable_choice_is_refused(load, target, options, message):
    with pytest.raises(InputError, match=message):
        load({"size": SIZE, "y": target}, **options)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("n", np.arange(N)),
        ("PassengerId", RANDOM.permutation(N) * 7),
        ("patient_id", RANDOM.integers(0, 50, N)),
        ("customer", [f"{n}-VHVEG" for n in range(N)]),
        ("comment", [f"this is remark number {n % 90}" for n in range(N)]),
        ("outcome", LABELS),
        ("churn value", (LABELS == "yes").astype(int)),
    ],
)
def test_a_leak_is_left_out_by_name_and_can_be_brought_back(load, name, cells):
    table = {"size": SIZE, name: cells, "Churn": LABELS}
    problem = load(table)
    assert list(problem.features) == ["size"]
    assert f"Left out: {name!r}" in "".join(problem.notes)
    assert list(load(table, use=(name,)).features) == ["size", name]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("income", RANDOM.permutation(N) * 997 + 100_000),
        ("year", np.arange(N) + 1820),
        ("acid", RANDOM.permutation(N)),
        ("store_id", RANDOM.integers(0, 8, N)),
        ("town", [f"town {n % 60}" for n in range(N)]),
        ("day", pd.date_range("2020", periods=N)),
        ("colour", np.where(LABELS == "yes", "red", "blue")),
    ],
)
def test_a_real_feature_stays(load, name, cells):
    assert list(load({name: cells, "size": SIZE, "y": LABELS}).features) == [name, "size"]


def test_rows_without_a_target_are_left_out_and_counted(saved):
    (problem,) = load_problems([saved("x,y\n1.5,a\n2.5,?\n3.5,b\n,a\n")], [ReadingOptions()])
    assert problem.target.tolist() == ["a", "b", "a"]
    assert "3 rows, 1 column to learn from (1 numeric), 1 gap in 1 column" in problem.notes[0]
    assert "no 'y': 1, first in line 3" in problem.notes[2]


def test_time_and_group_are_never_features_or_the_target(saved):
    text = "a,note,y,day,site\n1.5,u,2.5,2024-03-01,7\n2.5,v,1.5,2024-01-01,8\n3.5,u,4.5,2024-03-01,7\n"
    (problem,) = load_problems([saved(text)], [ReadingOptions()], time="Day", group="site")
    assert (list(problem.features), problem.target.name) == (["a", "note"], "y")
    dataset = problem.dataset()
    assert dataset.time[1] < dataset.time[0] == dataset.time[2]
    assert dataset.groups.tolist() == [0, 1, 0]


@pytest.mark.parametrize(("names", "task"), [("m_a m_b m_c", "regression"), ("m_3 m_4 m_5", "classification")])
def test_grades_are_classes_only_if_the_models_give_their_probabilities(load, names, task):
    table = dict.fromkeys(names.split(), SIZE) | {"target": np.arange(N) % 3 + 3}
    assert load(table, predictions=True).task == task


def test_time_in_words_is_refused(load):
    with pytest.raises(InputError, match=r"column .*: A time must be a number or a date"):
        load({"size": SIZE, "month": ["May", "June"] * (N // 2), "y": LABELS}, time="month")


def test_an_ignored_column_needs_to_be_in_one_table_only_and_is_not_parsed(saved):
    paths = [saved("x,messy,y\n1.5,1.5,a\n2.5,oops,b\n3,2,a\n", "1.csv"), saved("z,y\n1.5,a\n2.5,b\n", "2.csv")]
    problems = load_problems(paths, [ReadingOptions(ignore=("messy",))] * 2)
    assert [list(problem.features) for problem in problems] == [["x"], ["z"]]


def test_the_schema_keeps_the_files_spellings(saved):
    (problem,) = load_problems([saved("smoker,y\nyes,1\nYes ,0\nyes,0\nno,1\n")], [ReadingOptions()])
    (column,) = make_dataset(problem.features, problem.target, problem.task).schema.columns
    assert (column.categories, column.spellings) == (("no", "yes"), (("Yes ", "yes"),))


def test_ten_thousand_categories_are_a_feature(load):
    problem = load({"shop": [f"s{n % 10_000}" for n in range(30_000)], "y": ["a", "b", "b"] * 10_000})
    assert len(make_dataset(problem.features, problem.target, problem.task).schema.columns[0].categories) == 10_000


def test_the_saved_index_of_a_sample_is_left_out(tmp_path):
    """It gives the class away when the whole table was sorted by class."""
    table = pd.DataFrame({"size": np.arange(100) % 7, "target": ["a"] * 50 + ["b"] * 50})
    table.sample(60, random_state=0).to_csv(tmp_path / "train.csv")
    (problem,) = load_problems([tmp_path / "train.csv"], [ReadingOptions()])
    assert (list(problem.features), problem.left_out) == (["size"], ("column1",))


def test_a_rising_function_of_a_numeric_target_is_named(load):
    price = np.exp(np.random.default_rng(1).normal(size=N)).round(4)
    notes = load({"size": SIZE, "log": np.log(price).round(4), "price": price}).notes
    assert [note.split()[0] for note in notes if "gives the target away" in note] == ["'log'"]


@pytest.mark.parametrize(
    ("time", "event", "hinted"),
    [
        ("years_in_job", "status", False),
        ("MonthsAtAddress", "died", False),
        ("time", "status", True),
        ("OS_MONTHS", "OS_STATUS", True),
        ("days_to_death", "vital_status", True),
        ("follow_up_years", "status", True),
    ],
)
def test_survival_is_suggested_only_for_a_time_of_the_event(load, time, event, hinted):
    for target in (time, event):
        notes = load({"size": SIZE, time: np.arange(N) % 30, event: LABELS}, target=target).notes
        assert any(f"--target {time} --event {event}" in note for note in notes) == hinted


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "csv.bz2", "csv.xz", "csv.zip", "CSV.ZIP"])
def test_a_table_is_titled_without_its_endings(ending, tmp_path):
    pd.DataFrame({"size": SIZE, "target": LABELS}).to_csv(path := tmp_path / f"loans.v2.{ending}", index=False)
    assert load_problems([path], [ReadingOptions()])[0].name == "loans.v2"
