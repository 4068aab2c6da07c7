import math

import numpy as np
import pytest

from rulewright.compiled import kernel
from rulewright.errors import InputError
from rulewright.learning.covering.formulas import (
    BATCH,
    CLASSES,
    HEURISTICS,
    SCORE,
    TOTAL_P,
    program_of,
    run_program,
    simplest_alike,
    tidy_formula,
)
from tests.learning.covering.naive import Bench, mixed_training

score_all = kernel(run_program)


def scores(formula, p, n, length=2, inverted=False):
    """With P = 10, N = 30 and three classes, after a rule that covered 8 and 7."""
    candidates = Bench("greedy", mixed_training(0)).candidates
    count = np.size(p)
    candidates.variables[TOTAL_P : CLASSES + 1] = 10, 30, 8, 7, 3
    candidates.measures[0, :count], candidates.measures[1, :count], candidates.measures[2, :count] = p, n, length
    program = program_of(formula, inverted)
    score_all(program, candidates.measures, candidates.variables, np.empty((len(program), BATCH)), count)
    return candidates.measures[SCORE, :count]


# For a rule that covers 6 positives and 2 negatives.
BY_HAND = {
    "laplace": 7 / 11,
    "purity": 0.75,
    "entropy": 1 - 0.811278,
    "lsContent": (7 / 12) / (3 / 32),
    "accuracy": 4,
    "infoGain": 1.584963,
    "foilGain": 6 * (math.log2(7 / 9) - math.log2(9 / 16)),
    "mEstimate": 11.6165 / 30.466,
    "relativeCost": 0.2052 - 0.0438667,
    "cost": 2.622 - 1.126,
    "kloesgen": 0.498695 * 0.5,
    "fMeasure": 1.25 * 0.75 * 0.6 / (0.25 * 0.75 + 0.6),
    "correlation": 160 / 277.12813,
    "c2": (20 / 30) * 0.8,
    "rss": 0.6 - 2 / 30,
}


@pytest.mark.parametrize("name", HEURISTICS)
def test_each_heuristic_by_hand(name):
    assert scores(name, 6, 2) == pytest.approx([BY_HAND[name]], rel=1e-5)


def test_entropy_needs_the_class_to_lead():
    assert scores("entropy", [5, 4, 2], [0, 4, 6]) == pytest.approx([1, 0, -0.188722], abs=1e-6)


def test_inversion_counts_what_is_shed():
    # The step sheds 5 of 7 negatives and loses 2 of 8 positives.
    assert scores("purity", 6, 2, inverted=True) == pytest.approx([5 / 7])
    assert scores("mEstimate", 6, 2, inverted=True) == pytest.approx([(5 + 22.466 * 7 / 15) / 29.466])


def test_a_formula_agrees_with_numpy_over_several_batches():
    rng = np.random.default_rng(0)
    p, n, length = 10 ** rng.uniform(-3, 6, 300), rng.uniform(0, 9, 300), rng.integers(1, 9, 300)
    found = scores("log(p) - sqrt(n) / length + sign(n - 4) * -K + (n / N) ** 1.5", p, n, length)
    assert found == pytest.approx(np.log2(p) - np.sqrt(n) / length - 3 * np.sign(n - 4) + (n / 30) ** 1.5, abs=1e-10)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("n", 2),
        ("K", 3),
        ("7", 7),
        ("(p + n) * (p + n) - (p + n)", 56),
        ("p - (" * 41 + "n" + ")" * 41, 4),
        ("-" * 399 + "p", -6),
    ],
    ids=range(6),
)
def test_bare_repeated_and_deep_formulas(formula, expected):
    assert scores(formula, 6, 2) == pytest.approx([expected])


@pytest.mark.parametrize("name", HEURISTICS)
def test_the_simplest_alike_orders_rules_alike(name):
    p, n = np.random.default_rng(0).uniform(0.1, 10, (2, 200))
    assert scores(name, p, n).argsort().tolist() == scores(simplest_alike(name, 3), p, n).argsort().tolist()


def test_zero_divides_and_takes_logarithms():
    assert scores("p / n + n * log(n)", [0, 1, 2], 0) == pytest.approx([0, 1e12, 2e12])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("p +", "not a complete expression"),
        ("p / lenght", "Did you mean 'length'"),
        ("__import__('os')", "cannot hold"),
        ("p % 2", "cannot hold"),
        ("p + " * 200 + "n", "may have 400 characters"),
    ],
)
def test_bad_formulas_are_refused(formula, message):
    with pytest.raises(InputError, match=message):
        tidy_formula(formula)
