"""The search's kernels against their naive twins."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from rulewright.compiled import cancel_flag, kernel
from rulewright.learning.covering.codes import rules_of
from rulewright.learning.covering.coverage import find_coverage, focus_on
from rulewright.learning.covering.fit import covered
from rulewright.learning.covering.formulas import SCORE, TOTAL_N, TOTAL_P, VARIABLES
from rulewright.learning.covering.histogram import tally
from rulewright.learning.covering.pruning import hold_out, prune
from rulewright.learning.covering.refinements import list_inclusions, list_removals, measure_removals
from rulewright.learning.covering.search import is_eligible
from rulewright.learning.covering.workspace import (
    COVERAGE,
    DROP_ANY,
    DROP_FINAL_RUN,
    DROP_LAST,
    GROWING,
    HELD_OUT,
    NONE,
    POSITIVES,
    REMAINING,
)
from tests.learning.covering.naive import Bench, make_rules, mixed_training, training_of

focus_on, tally, list_inclusions, list_removals, measure_removals, hold_out, prune, is_eligible = map(
    kernel,
    (
        focus_on,
        tally,
        list_inclusions,
        list_removals,
        measure_removals.py_func,
        hold_out,
        prune,
        is_eligible,
    ),
)
find_coverage = kernel(find_coverage)
VOCABULARIES = ["cuts termRanges", "triangles termRanges alpha=0.3", "trapezoids atClusters excludeTerms"]
every_kind = pytest.mark.parametrize(
    ("sets", "weighted"), [(sets, weighted) for sets in VOCABULARIES for weighted in (False, True)]
)


def counted_rule(bench, selectors, target=1):
    rule = make_rules(selectors, target=target)[0]
    rule["p"], rule["n"] = bench.counts(selectors, target)
    return rule


def listed(bench, count):
    p, n = bench.candidates.measures[:2, :count]
    return dict(zip(bench.candidates.moves[:count].tolist(), zip(p, n, strict=True), strict=True))


def unpack(bits, rows):
    return np.unpackbits(bits.view(np.uint8), bitorder="little")[:rows].astype(bool)


@every_kind
@pytest.mark.parametrize("seed_row", [NONE, 7])
def test_inclusions_have_true_counts_and_miss_nothing_better(sets, weighted, seed_row):
    bench = Bench(f"{sets} minCover=0", mixed_training(1, 600, weighted))
    target = int(bench.target[7])
    keeping = (bench.broad_rule(np.random.default_rng(seed), 2) for seed in range(99))
    selectors = next(each for each in keeping if bench.rule_fits(each)[7])
    rule = counted_rule(bench, selectors, target)
    for _ in range(2):  # The second time, the negatives' counts are remembered.
        negatives = tally(bench.table, bench.workspace, bench.histogram, rule, bench.rows)
        sides = bench.histogram.counts[[POSITIVES, negatives]]
        count = list_inclusions(
            bench.table, bench.settings, *sides, bench.cuts, bench.candidates, rule, 0.0, seed_row, 0
        )
        found = listed(bench, count)
        for selector, counts in found.items():
            assert counts == pytest.approx(bench.counts([*selectors, selector], target), abs=1e-6)
            assert seed_row == NONE or bench.fits(selector)[seed_row]
    first_bin = bench.table.terms + 2 * bench.table.bins.group_start[-2]
    allowed = [each for each in range(bench.selector_count) if seed_row == NONE or bench.fits(each)[seed_row]]
    for selector in allowed:
        if "exclude" in sets and bench.table.terms <= selector < first_bin and selector % 2 == 0:
            continue
        p, n = bench.counts([*selectors, selector], target)
        if p > 0 and n < rule["n"] - 0.01 and p * rule["n"] > n * rule["p"] + 0.01:
            assert any(other_p >= p - 1e-6 and other_n <= n + 1e-6 for other_p, other_n in found.values())


@every_kind
def test_removals_are_bounded_then_measured(sets, weighted):
    bench = Bench(sets, mixed_training(2, 300, weighted))
    selectors = bench.broad_rule(np.random.default_rng(0), 4)
    rule = counted_rule(bench, selectors)
    expected = {
        sum(1 << position for position in removed): bench.counts(np.delete(selectors, removed), 1)
        for size in (1, 2)
        for removed in combinations(range(4), size)
    }
    count = list_removals(bench.table, bench.workspace, bench.candidates, rule, bench.rows, 2)
    bounds = listed(bench, count)
    assert bounds.keys() == expected.keys()
    for move, (p, n) in expected.items():
        assert bounds[move][0] >= p - 1e-9 and bounds[move][1] <= n + 1e-9
        assert bench.table.terms or bounds[move] == pytest.approx((p, n))
    bench.candidates.measures[SCORE, :count] = np.arange(count)
    focus_on(bench.rows, bench.table.classes.rows[1], bench.workspace.dense)
    kept = measure_removals(
        bench.table, bench.workspace, bench.candidates, rule, make_rules([])[0], bench.rows, count, 3.0
    )
    assert listed(bench, kept) == {move: pytest.approx(expected[move]) for move in list(bounds)[3:]}


def test_a_sample_gives_close_counts_on_sorted_and_periodic_rows():
    rows = np.arange(40_000)
    bench = Bench("cuts foilGain", training_of({"day": rows // 4000, "hour": rows % 24}, rows % 24 < 4 + rows // 4000))
    negatives = tally(bench.table, bench.workspace, bench.histogram, counted_rule(bench, []), bench.rows)
    sides = bench.histogram.counts[[POSITIVES, negatives]]
    for estimated, members in zip(sides, (bench.target == 1, bench.target == 0), strict=True):
        exact = np.bincount(bench.table.bins.row_bins[members].ravel(), minlength=len(estimated))
        assert estimated.sum() == pytest.approx(exact.sum()) and not np.allclose(estimated, exact)
        assert np.abs(estimated - exact).max() < 0.02 * members.sum()


def test_categories_that_16_bits_would_confuse_are_told_apart():
    codes = np.arange(66_000)
    column = pd.Categorical.from_codes(codes, [f"c{code:05}" for code in codes])
    bench = Bench("cuts termRanges", training_of({"name": column}, codes % 2))
    for selector in (2 * 7, 2 * 7 + 1, 2 * 65_543, 2 * 65_535 + 1):
        find_coverage(bench.table.bins, 0, bench.workspace, make_rules([selector])[0], bench.rows)
        assert (unpack(bench.workspace.sets[COVERAGE], len(codes)) == bench.fits(selector)).all()


def naive_greedy_rule(bench, target, within):
    """By Laplace accuracy, to the end of the path; the best rule on it, if any."""

    def key(selectors):
        p, n = bench.counts(selectors, target, within)
        return round((p + 1) / (p + n + 3), 9), round(p, 9)

    path = [[]]
    while True:
        p, n = bench.counts(path[-1], target, within)
        options = [[*path[-1], selector] for selector in range(bench.selector_count)]
        counted = ((option, *bench.counts(option, target, within)) for option in options)
        useful = [option for option, new_p, new_n in counted if new_p >= 2 and new_n < n and new_p * n >= new_n * p]
        best = max(useful, key=key, default=None)
        if best is None or key(best)[0] < key(path[-1])[0]:
            return max(path[1:], key=key, default=None)
        path.append(best)


def test_greedy_covering_matches_its_twin():
    # With continuous weights no two rules tie unless they cover the same rows.
    bench = Bench("cuts termRanges laplace greedy minCover=2", mixed_training(3, 60, weighted=True))
    rules = rules_of(covered(bench.recipe, bench.training, cancel_flag())[0])
    assert len(rules) > 6
    for target in range(3):
        within = np.ones(60)
        for rule in rules[rules["target"] == target]:
            selectors = rule["selectors"][: rule["length"]]
            expected = bench.counts(naive_greedy_rule(bench, target, within), target, within)
            assert bench.counts(selectors, target, within) == pytest.approx(expected)
            within[(bench.rule_fits(selectors) > 0) & (bench.target == target)] = 0
        assert naive_greedy_rule(bench, target, within) is None


def first_rule_counts(sentence, columns, target):
    bench = Bench(sentence, training_of(columns, target))
    rules = rules_of(covered(bench.recipe, bench.training, cancel_flag())[0])
    rule = rules[rules["target"] == 1][0]
    return *bench.counts(rule["selectors"][: rule["length"]], 1), rule["length"]


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("greedy", (10, 0, 3)),
        ("beam=3", (16, 0, 2)),
        ("Include2Selectors", (16, 0, 2)),
        ("Remove1Selector", (16, 0, 2)),
        ("bestSeed IncludeNothing Remove1Selector", (16, 0, 2)),
        ("bestSeed IncludeNothing Remove2Selectors", (16, 0, 2)),
    ],
)
def test_wider_searches_escape_a_decoy(search, expected):
    # The class is a AND b. The decoy is the purest single test, but holds only 10 of its 16 rows.
    cells = [(1, 1, 1)] * 10 + [(1, 1, 0)] * 6 + [(1, 0, 1), (0, 1, 1)] + [(1, 0, 0), (0, 1, 0)] * 12
    a, b, decoy = np.transpose(cells)
    assert first_rule_counts(f"laplace {search}", {"a": a, "b": b, "decoy": decoy}, a & b) == expected


def test_significance_is_the_likelihood_ratio_against_chi_square():
    # Where half of the rows are positive, 3 of 3 gives 2 × 3 ln 2 = 4.16: above 3.84, below 6.63.
    rule = make_rules([0])[0]
    rule["p"], rule["n"] = 3, 0
    variables = np.zeros(len(VARIABLES))
    variables[[TOTAL_P, TOTAL_N]] = 50
    levels = {level: Bench(f"significance={level}", mixed_training(0)).settings for level in (0.05, 0.01)}
    assert is_eligible(levels[0.05], variables, 0.0, rule)
    assert not is_eligible(levels[0.01], variables, 0.0, rule)
    rule["p"], rule["n"] = 2, 40
    assert not is_eligible(levels[0.05], variables, 0.0, rule)


def test_a_third_of_each_side_is_held_out():
    bench = Bench("cuts", mixed_training(4, 200))
    bench.workspace.sets[REMAINING] = bench.rows
    splits = []
    for _ in range(2):
        hold_out(bench.table.classes, bench.workspace.sets, bench.workspace.counters, 1)
        held, growing = unpack(bench.workspace.sets[HELD_OUT], 200), unpack(bench.workspace.sets[GROWING], 200)
        assert (held != growing).all()
        for side in (bench.target == 1, bench.target != 1):
            assert abs(held[side].sum() - side.sum() / 3) < 1
        splits.append(held)
    assert (splits[0] != splits[1]).any()


@every_kind
@pytest.mark.parametrize("method", [DROP_LAST, DROP_FINAL_RUN, DROP_ANY])
def test_pruning_matches_its_twin(sets, weighted, method):
    bench, rng, shortened = Bench(sets, mixed_training(5, 120, weighted)), np.random.default_rng(method), 0

    def worth(selectors):
        p, n = bench.counts(selectors, 2)
        return round((p + 1) / (p + n + 2), 9)

    def pruned(selectors):
        if method != DROP_ANY:
            return max((selectors[:length] for length in range(3 if method == DROP_LAST else 1, 5)), key=worth)
        others = [selectors[:at] + selectors[at + 1 :] for at in range(len(selectors)) if len(selectors) > 1]
        best = max([*others, selectors], key=worth)
        return best if best == selectors or worth(best) <= worth([]) else pruned(best)

    for _ in range(40):
        selectors = bench.broad_rule(rng, 4)
        rule, spare = make_rules(selectors, [], target=2)
        helps = prune(bench.table, bench.workspace, rule, spare, bench.rows, method, False)
        assert helps == (worth(pruned(selectors)) > worth([]))
        assert rule["selectors"][: rule["length"]].tolist() == (pruned(selectors) if helps else selectors)
        shortened += rule["length"] < 4
    assert shortened
