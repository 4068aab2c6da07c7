"""Bins, automatic fuzzy sets, and the numbers and names that rules are printed with."""

import numpy as np
import pandas as pd
import pytest

from rulewright.compiled import read_only
from rulewright.design.sentences import recipe_of
from rulewright.errors import InputError
from rulewright.learning.covering.binning import make_bins
from rulewright.learning.covering.conditions import pack
from rulewright.learning.covering.fuzzy_sets import cluster_centres, partition, set_names, summarise, union_name
from rulewright.learning.covering.preparation import seed_order
from rulewright.learning.engine import learn
from rulewright.model.inference import rule_fits, trapezoid_fit
from rulewright.model.rounding import shortest_decimal
from rulewright.model.sets import Falling, Missing, Rising, Trapezoid
from tests.learning.covering.naive import Bench, make_rules, mixed_training, training_of


@pytest.mark.parametrize(
    ("near", "far", "expected"),
    [
        (2.4371, 2.612, 2.5),
        (2.612, 2.4371, 2.6),
        (5.1, 5.15, 5.1),
        (-0.3, 0.2, 0),
        (-1234.5, -1190, -1200),
        (0.1 + 0.2, 0.3001, 0.3001),
        (3.17e-9, 3.9e-9, 3.2e-9),
        (1 / 3, 1 / 3, 1 / 3),
    ],
)
def test_shortest_decimal(near, far, expected):
    assert shortest_decimal(near, far) == expected


def numeric_bins(values, target, intervals):
    columns, target = np.arange(values.shape[1], dtype=np.int32), read_only(np.asarray(target, np.int32))
    return make_bins(values, columns, np.full(len(columns), -1, np.int32), target, intervals)[0]


@pytest.mark.parametrize(("intervals", "counts"), [(2, [2, 2, 2, 0]), (5, [5, 4, 2, 0]), (0, [256, 4, 2, 0])])
def test_bins_are_ordered_runs_of_about_equal_count(intervals, counts):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.random(600), rng.integers(0, 4, 600), np.arange(600) > 2, np.full(600, np.nan)])
    values[rng.random(600) < 0.1, 1] = np.nan
    bins = numeric_bins(values, np.arange(600), intervals)
    least, greatest = bins.extremes[:, bins.by_row]
    assert np.where(np.isnan(values), np.isnan(least), (least <= values) & (values <= greatest)).all()
    assert not (bins.extremes[1, :-1] >= bins.extremes[0, 1:]).any()
    assert (np.diff(bins.group_start) - 1).tolist() == counts
    assert np.ptp(np.bincount(bins.by_row[:, 0])) <= 1


def test_a_rare_value_at_either_end_keeps_a_bin():
    values = np.array([[1, 2, 3] + [9] * 97, [0] * 97 + [1, 2, 3]], float).T
    assert np.diff(numeric_bins(values, np.zeros(100), 3).group_start).tolist() == [3, 3]


def test_many_values_are_parted_only_where_the_class_changes():
    values = np.r_[np.arange(5000.0), 70][:, None]
    target = np.r_[np.arange(5000) >= 4997, 1]
    assert numeric_bins(values, target, 0).extremes[:, :-1].T.tolist() == [[0, 69], [70, 70], [71, 4996], [4997, 4999]]


def test_packed_crisp_selectors_cover_the_rows_that_the_search_saw():
    bench = Bench("cuts termRanges", mixed_training(0))
    selectors = [each for each in range(bench.selector_count) if bench.fits(each).sum() < 120]
    packed = pack(bench.prepared.selectors, make_rules(*([each] for each in selectors)))
    assert (rule_fits(packed, bench.training.dataset.values) == [bench.fits(each) for each in selectors]).all()


def test_the_two_sides_of_a_cut_share_no_value_and_leave_none_out():
    bench = Bench("cuts", training_of({"x": [-0.37, 0.61, 2.93, 3, 7.25, 7.31]}, [0, 1] * 3))
    probes = np.arange(-100, 800)[:, None] / 100
    probes.flags.writeable = False
    for bin in range(5):
        packed = pack(bench.prepared.selectors, make_rules([2 * bin], [2 * bin + 3]))
        assert (rule_fits(packed, probes).sum(axis=0) == 1).all()


@pytest.mark.parametrize("flat_topped", [False, True])
def test_a_partition_sums_to_one_and_has_round_corners(flat_topped):
    sets = partition([10.37, 10.37, 21.94, 48.11], flat_topped)
    assert len(sets) == 3
    for value in np.linspace(0, 60, 50):
        assert sum(trapezoid_fit(value, *corners) for corners in sets) == pytest.approx(1)
    assert sets[1] == ((13, 19, 30, 40) if flat_topped else (10, 22, 22, 48))


def test_clusters_are_found_where_quantiles_would_miss_them():
    rng = np.random.default_rng(0)
    cells = np.sort(np.r_[rng.normal(0, 1, 700), rng.normal(40, 1, 200), rng.normal(100, 1, 100)])
    assert cluster_centres(summarise(cells)[None], 3)[0] == pytest.approx([0, 40, 100], abs=0.5)


def test_unions_of_sets_have_names():
    members = [[2], [0, 1], [0, 1, 2], [2, 3, 4], [1, 2, 3], [0, 1, 3, 4], [0, 2, 3]]
    assert [union_name(set_names(5), each) for each in members] == [
        "medium",
        "very low or low",
        "at most medium",
        "at least medium",
        "low to high",
        "not medium",
        "very low or medium or high",
    ]


@pytest.mark.parametrize(("selectors", "outer"), [("singleTerms", ["high", "low"]), ("excludeTerms", ["not medium"])])
def test_learned_terms_are_named(selectors, outer):
    x = np.arange(90.0)
    model = learn(
        recipe_of(f"trapezoids terms=3 {selectors} acceptMajority"), training_of({"x": x}, (x > 30) & (x < 60))
    )
    names = [[rule.conditions[0].name for rule in model.rules if rule.weights[output]] for output in (0, 1)]
    assert (sorted(names[0]), names[1]) == (outer, ["medium"])


@pytest.mark.parametrize("sentence", ["cuts", "triangles excludeTerms"])
def test_own_sets_replace_automatic_ones(sentence):
    heat = np.linspace(35, 41, 60)
    sets = {"cold": Falling(35.5, 36.5), "normal": Trapezoid(35.5, 36.5, 37, 38), "feverish": Rising(37, 38)}
    model = learn(recipe_of(sentence), training_of({"heat": heat}, heat > 37.5, fuzzy_sets={"heat": sets}))
    assert {each.name: each.set for rule in model.rules for each in rule.conditions} == sets


def test_own_sets_need_a_numeric_column():
    with pytest.raises(InputError, match="'colour' holds categories"):
        learn(recipe_of("cuts"), mixed_training(0, fuzzy_sets={"colour": {"low": Falling(0, 1)}}))


@pytest.mark.parametrize("sentence", ["cuts", "triangles", "trapezoids termRanges"])
@pytest.mark.parametrize("known", [np.arange(40.0), list("abcd") * 10])
def test_an_informative_gap_becomes_is_missing(sentence, known):
    cells = pd.Series([*known, *[None] * 20])
    model = learn(recipe_of(sentence), training_of({"x": cells}, cells.isna()))
    assert [(rule.conditions[0].set, rule.conditions[0].gap) for rule in model.rules if rule.weights[1]] == [
        (Missing(), 1)
    ]
    assert (model.predict(cells.to_frame("x")) == cells.isna()).all()


def test_the_last_seeds_are_the_rows_unlike_their_class():
    x = np.arange(100)
    target = (x >= 40) ^ np.isin(x, [5, 90])
    assert sorted(seed_order("typical", training_of({"x": x}, target))[-2:]) == [5, 90]
