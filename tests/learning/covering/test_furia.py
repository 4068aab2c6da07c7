"""Description length, fuzzification, certainty factors and stretching, by hand and against naive twins."""

import math

import numpy as np
import pandas as pd
import pytest

from rulewright.compiled import cancel_flag, kernel
from rulewright.design.sentences import recipe_of
from rulewright.learning.covering.classics import CLASSICS
from rulewright.learning.covering.conditions import fuzzify
from rulewright.learning.covering.preparation import row_bits
from rulewright.learning.covering.pruning import error_bits, rule_bits, shortest_description
from rulewright.learning.covering.workspace import IN_PLAY
from rulewright.learning.engine import learn
from rulewright.model.sets import Falling, Rising
from tests.learning.covering.naive import Bench, description_bits, make_rules, mixed_training, training_of

error_bits, rule_bits, shortest_description = map(kernel, (error_bits, rule_bits, shortest_description))
UNREVISED = recipe_of("foilGain descriptionLength removeNegatives fuzzify andProduct sumVote stretch")


def test_rule_bits_by_hand():
    assert rule_bits(0, 8.0) == 0
    assert rule_bits(1, 8.0) == pytest.approx((3 + 7 * math.log2(8 / 7)) / 2)
    assert rule_bits(4, 8.0) == pytest.approx((2 + 2 + 8) / 2)


def test_error_bits_by_hand():
    # 4 covered with 1 wrong; 11 uncovered with 3 missed, each expected with the chance (1 - 0.4) × 4 / 11.
    expected = 4 + (2 + 3 * math.log2(4 / 3)) + (3 * math.log2(11 / 2.4) + 8 * math.log2(11 / 8.6))
    assert error_bits(3.0, 1.0, 6.0, 9.0, 0.4) == pytest.approx(expected)
    # 11 covered with 5 wrong, each expected with the chance 0.4 × 5 / 11; none missed.
    assert error_bits(6.0, 5.0, 6.0, 9.0, 0.4) == pytest.approx(4 + 5 * math.log2(11 / 2) + 6 * math.log2(11 / 9))


@pytest.mark.parametrize(("first", "step"), [(6, 1), (1, 1), (5, -1)])
def test_description_length_and_deletion_match_their_twin(first, step):
    bench = Bench("cuts", mixed_training(6, 200))
    positive, rng = bench.target == 2, np.random.default_rng(1)
    pool = [[int(each)] for each in rng.permutation(bench.selector_count)[:150]]
    purest = sorted(pool, key=lambda each: np.subtract(*bench.counts(each, 2)), reverse=True)
    premises = [purest[9] + bench.broad_rule(rng, 1), purest[0], purest[30], purest[1], purest[-60], purest[4]]
    own_rows, taken = [], np.zeros(200, bool)
    for premise in premises:
        own_rows.append((bench.rule_fits(premise) > 0) & ~taken)
        taken |= own_rows[-1]

    choices = bench.table.choices
    assert choices == 2 * sum(len(set(cells[~np.isnan(cells)])) for cells in bench.prepared.columns[[0, 1, 2, 4]]) + 4

    def bits(kept):
        covered = np.any([np.zeros(200, bool), *(own_rows[index] for index in kept)], axis=0)
        return description_bits([len(premises[index]) for index in kept], covered, positive, 0.3, choices)

    kept = set(range(6))
    for index in range(first, 6 if step > 0 else -1, step):
        if bits(kept - {index}) <= bits(kept) or 2 * positive[own_rows[index]].sum() <= own_rows[index].sum():
            kept.remove(index)
    rules = make_rules(*premises, target=2)
    rule_rows, bench.workspace.sets[IN_PLAY] = (
        row_bits(np.array([bench.rule_fits(each) > 0 for each in premises])),
        bench.rows,
    )
    found = shortest_description(
        bench.table.classes, choices, bench.workspace.sets, bench.workspace.counters, rules, rule_rows, 0.3, first, step
    )
    assert found == pytest.approx(bits(kept))
    assert set(np.flatnonzero(~rules["deleted"])) == kept
    assert first == 6 or 0 < len(kept) < 6


def ramp_ends(bench, selectors, target):
    rules, extremes = make_rules(selectors, target=target), bench.prepared.selectors.extremes
    fuzzify(bench.table, bench.workspace, extremes, bench.rows, rules, cancel_flag())
    return extremes[0, rules["ramp_ends"][0, : len(selectors)]].tolist()


def test_fuzzification_by_hand():
    # x <= 3 has the purity 2/3. Ending at 5 gives 2.5/3.5, at 7 gives 3.25/4.25, and at 8 gives 3.4/4.6.
    bench = Bench("cuts", training_of({"x": [1, 2, 3, 4, 5, 7, 8]}, [1, 0, 1, 1, 1, 0, 0]))
    assert ramp_ends(bench, [2 * 2], 1) == [7]


def naive_ramp_ends(bench, selectors, target):
    selector_table, values = bench.prepared.selectors, bench.training.dataset.values
    # Each cut as "x <= v", by negating those that rise.
    signs = [1 - 2 * (each % 2) for each in selectors]
    cells = [
        sign * values[:, selector_table.bin_column[each // 2]] for sign, each in zip(signs, selectors, strict=True)
    ]
    cuts = [sign * selector_table.extremes[0, each // 2] for sign, each in zip(signs, selectors, strict=True)]
    ends = [x[x > cut].min() for x, cut in zip(cells, cuts, strict=True)]

    def purest(at):
        rows = np.all([~np.isnan(x) if index == at else x < ends[index] for index, x in enumerate(cells)], axis=0)
        x, weights, own = cells[at][rows], bench.weights[rows], bench.target[rows] == target
        amounts = {end: weights * np.clip((end - x) / (end - cuts[at]), 0, 1) for end in x[x > cuts[at]]}
        return max((round(each[own].sum() / each.sum(), 8), end) for end, each in amounts.items())

    still_open, last = list(range(len(selectors))), 0
    while still_open:
        at = max(still_open, key=lambda each: purest(each)[0])
        still_open.remove(at)
        if purest(at)[0] >= last:
            last, ends[at] = purest(at)
    return np.multiply(signs, ends).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_fuzzification_matches_its_twin(seed):
    rng = np.random.default_rng(seed)
    cells = pd.DataFrame(rng.integers(0, 15, (200, 3)) ** 1.5, columns=list("abc"))
    target = cells @ [1, 1, -1] + rng.normal(0, 15, 200) > 35
    cells = cells.mask(rng.random(cells.shape) < 0.05)
    bench = Bench("cuts", training_of(cells, target, rng.uniform(1, 3, 200)))
    a, b, c = bench.table.bins.group_start[:3].tolist()
    selectors = [2 * (a + 9) + 1, 2 * (b + 7) + 1, 2 * (c + 6)]
    assert ramp_ends(bench, selectors, 1) == naive_ramp_ends(bench, selectors, 1)


def test_certainty_factors_and_stretching_by_hand():
    # "in" needs x and y low. Of the 30 rows, 6 are "in"; 9 have x low, and 18 have y low.
    cells = [(0, 0)] * 6 + [(0, 10)] * 3 + [(10, 0)] * 12 + [(10, 10)] * 9
    x, y = np.transpose(cells)
    model = learn(UNREVISED, training_of({"x": x, "y": y}, np.where(x + y == 0, "in", "out")))
    inside, high_x, high_y = model.rules
    assert [(each.column, each.set) for each in inside.conditions] == [("x", Falling(0, 10)), ("y", Falling(0, 10))]
    assert [each.conditions[0].set for each in (high_x, high_y)] == [Rising(0, 10)] * 2
    assert inside.prefix_certainties == (round(6.4 / 11, 3), 6.4 / 8)
    assert high_x.weights == (0, round(22.6 / 23, 3))

    scores = model.scores(pd.DataFrame({"x": [2, 0, np.nan], "y": [5, np.nan, np.nan]}))
    assert scores[0] == pytest.approx([0.8 * 0.8 * 0.5, 0.983 * 0.2 + 0.971 * 0.5])
    # No rule fires on the second row. Cut to one condition of its two, the first votes CF × (1 + 1) / (2 + 2).
    assert scores[1] == pytest.approx([0.582 / 2, 0])
    assert scores[2] == pytest.approx([0.2, 0.8])


def test_ripper_takes_the_rarest_class_first_and_leaves_the_largest_as_default():
    x = np.arange(90)
    model = learn(CLASSICS["ripper"], training_of({"x": x}, np.select([x < 20, x < 80], ["mid", "big"], "rare")))
    assert [model.schema.classes[np.argmax(rule.weights)] for rule in model.rules] == ["rare", "mid"]
    assert model.predict(pd.DataFrame({"x": [5, 50, 88, np.nan]})).tolist() == ["mid", "big", "rare", "big"]


def test_optimisation_removes_the_rules_that_fit_noise():
    rng = np.random.default_rng(0)
    columns = pd.DataFrame(rng.random((600, 4)), columns=list("abcd"))
    training = training_of(columns, ((columns["a"] > 0.4) & (columns["b"] > 0.3)) ^ (rng.random(600) < 0.1))
    revised, unrevised = learn(CLASSICS["furia"], training), learn(UNREVISED, training)
    assert revised.n_conditions < unrevised.n_conditions / 3
    assert (revised.predict(columns) == ((columns["a"] > 0.4) & (columns["b"] > 0.3))).mean() > 0.96
