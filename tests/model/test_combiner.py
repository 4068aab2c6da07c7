import math

import numpy as np
import pandas as pd
import pytest

from rulewright import InputError, load
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_rules import Average, BlendRule, Gate, Linear, Member, Signal
from rulewright.model.schema import Column, Schema
from rulewright.model.sets import Falling, Gaussian, Rising

NAN = math.nan


def combiner(*rules, classes=(), **settings):
    schema = Schema(tuple(map(Column, "abcd")), classes=classes)
    return CombinerModel(schema, tuple(Member(name, (name,)) for name in "abc"), rules, ("d",), **settings)


def rows(*values):
    return pd.DataFrame(values, columns=list("abc"), dtype=float)


def only(name, offset=0.0):
    return Linear((name,), (1.0,), (offset,))


def always(blend, certainty=1.0):
    return BlendRule((), blend, certainty)


def test_blends_are_averaged_by_strength():
    gates = (Gate(Signal("prediction", "a"), Rising(0, 4)), Gate(Signal("prediction", "b"), Falling(0, 10)))
    model = combiner(always(Linear(("a", "b"), (0.5, 0.25), (1.0,)), 0.25), BlendRule(gates, only("c", -1)))
    # The first blend is 3.25 at strength 0.25, and the second is 8 at strength 0.5 x 0.5.
    assert model.predict(rows((2, 5, 9), (0, 4, 9))) == pytest.approx([5.625, 2.0])


@pytest.mark.parametrize(
    ("signal", "expected"),
    [
        (Signal("prediction", "b"), 2),
        (Signal("departure", "c"), 4.5),
        (Signal("blend"), 11),
        (Signal("disagreement"), math.sqrt(14 / 3)),
    ],
)
def test_signals(signal, expected):
    model = combiner(always(only("a", 10)), BlendRule((Gate(signal, Rising(0, 1)),), only("b")))
    assert model.trace(model.read(rows((1, 2, 6)))).signals[signal] == pytest.approx([expected])


@pytest.mark.parametrize(
    ("blend", "expected"),
    [
        (Average("mean", ("a", "b", "b", "c")), 5),
        (Average("median", ("c", "a", "b")), 4),
        (Average("median", ("a", "c")), 6),
        (Average("quad", ("a", "b")), 1 + math.sqrt(5)),
        (Average("mean", ("c", Average("median", ("a", "b")))), 6.5),
    ],
)
def test_averages(blend, expected):
    assert combiner(always(blend), origin=1.0).predict(rows((2, 4, 10))) == pytest.approx([expected])


def test_far_from_every_gaussian_the_nearest_rule_decides():
    low, high = (Gate(Signal("prediction", "a"), Gaussian(centre, 0.05)) for centre in (0, 1))
    model = combiner(BlendRule((low,), only("b")), BlendRule((high,), only("c"), 0.25))
    assert model.predict(rows((-500, 1, 6), (500, 1, 6), (0.5, 1, 6))) == pytest.approx([1, 6, 2])


def test_a_rule_that_is_off_does_not_silence_a_distant_gaussian():
    ramp, bell = (Gate(Signal("prediction", "a"), shape) for shape in (Falling(0, 1), Gaussian(0, 1)))
    model = combiner(BlendRule((ramp,), only("b")), BlendRule((bell,), only("c")))
    np.testing.assert_array_equal(model.predict(rows((5, 1, 6), (50, 1, 6), (NAN, NAN, NAN))), [6, 6, NAN])


def test_a_gap_is_the_mean_of_the_others_and_a_bare_row_is_missing():
    model = combiner(always(Linear(("a", "b"), (2.0, 1.0), (0.0,))))
    table = rows((NAN, 2, 4), (math.inf, 2, 4), (NAN, NAN, NAN))
    np.testing.assert_array_equal(model.predict(table), [8, 8, NAN])
    assert model.explain(table).loc[0, ["weight: a", "weight: b", "weight: c"]].tolist() == [0, 2, 1]


def test_log_pooling_multiplies_probabilities():
    model = combiner(always(Linear(("a", "b"), (1.0, 1.0), (0.0, math.log(2)))), classes=("no", "yes"), log_floor=0.1)
    table = rows((0.7, 0.2, 0.5), (NAN, NAN, NAN))
    no, yes = 0.4 * 0.9, 2 * 0.8 * 0.3
    np.testing.assert_allclose(model.predict_proba(table), [[no / (no + yes), yes / (no + yes)], [NAN, NAN]])
    assert model.predict(table).tolist() == ["yes", None]
    with pytest.raises(InputError, match="'b' holds 20, which is not a probability"):
        model.predict(rows((0.7, 20, 0.5)))


def test_roles_and_columns():
    gate = Gate(Signal("prediction", "a"), Rising(0, 1))
    twice = (gate, Gate(Signal("prediction", "b"), Rising(0, 1)), Gate(gate.signal, Falling(2, 3)))
    model = combiner(always(only("c")), BlendRule(twice, only("b")))
    assert model.roles == {"a": "selector", "b": "both", "c": "contributor", "d": "can be dropped"}
    assert (model.used_columns, model.n_rules, model.n_conditions) == (("a", "b", "c"), 2, 2)


def test_explanations_and_files_reproduce_predictions(tmp_path):
    nested = Average("quad", ("a", Average("median", ("a", "b", "c", "c")), Average("mean", ("b", "c"))))
    gate = Gate(Signal("departure", "b"), Gaussian(0.5, 2))
    model = combiner(always(Linear(("a", "c"), (1.5, -0.25), (3.0,))), BlendRule((gate,), nested, 0.5), origin=-1.0)
    values = np.random.default_rng(0).normal(size=(200, 3))
    values[::5, 1] = values[::7, 0] = NAN
    table, lines = rows(*values), model.explain(rows(*values))
    weighted = np.nansum(lines.filter(like="weight: ").to_numpy() * values, axis=1)
    shares = lines.filter(like="share: ").to_numpy()
    # The offset follows from the rules alone, so the weights must account for all the rest.
    quad_weight = lines.filter(like="weight: ").sum(axis=1) - 1.25 * shares[:, 0]
    np.testing.assert_allclose(weighted + 3 * shares[:, 0] - (shares[:, 1] - quad_weight), model.predict(table))
    np.testing.assert_allclose(weighted + lines["offset"], model.predict(table))
    model.save(tmp_path / "model.json")
    assert load(tmp_path / "model.json") == model


def test_weights_are_on_what_the_models_said_even_if_one_is_pulled_in():
    model = combiner(always(Linear(("a", "c"), (0.5, 0.3), (0.0,), 0.2)), shares_missing=True, reach=2.0)
    lines = model.explain(rows((1, 2, 6), (1, 2, 999)))
    # The median is b, and c counts as at most 2 from it: half of its distance, and then none of it.
    np.testing.assert_allclose(lines.filter(like="weight: "), [[0.5, 0.35, 0.15], [0.5, 0.5, 0]], atol=1e-12)
    np.testing.assert_allclose(lines[["offset", "total", "value: c"]], [[0, 2.1, 6], [0, 1.5, 999]], atol=1e-12)


def test_a_missing_model_leaves_its_weight_to_the_others_in_proportion():
    model = combiner(always(Linear(("a", "b"), (0.6, 0.3), (0.0,), 0.1)), shares_missing=True)
    table = rows((1, 2, 9), (NAN, 2, 10), (NAN, NAN, 7), (NAN, NAN, NAN))
    np.testing.assert_allclose(model.predict(table), [1.4, 0.75 * 2 + 0.25 * 6, 7, NAN])
    assert model.explain(table).filter(like="weight: ").loc[1].tolist() == pytest.approx([0, 0.875, 0.125])
    assert combiner(always(only("a")), shares_missing=True).predict(rows((NAN, 2, 4))) == [3]


def test_wild_predictions_are_pulled_in_and_answers_kept_above_zero():
    pulled = combiner(always(only("a")), shares_missing=True, reach=3.0, margin=1.0)
    assert pulled.predict(rows((50, 10, 8), (-50, 10, 8), (12, 10, 8), (9999, 10, 8))).tolist() == [17, 1, 12, 10]
    table = rows((1, 2, 3), (-1, -2, -3))
    assert combiner(always(only("a", -5)), nonnegative="always").predict(table).tolist() == [0, 0]
    assert combiner(always(only("a", -5)), nonnegative="with the median").predict(table).tolist() == [0, -2]


def test_a_typed_table_of_weights_with_context(tmp_path):
    (tmp_path / "model.txt").write_text(
        """demand: The answer is a weighted sum of the models' predictions.
        where day = day_of_year(issued)
        1 otherwise
        2 IF horizon is high (2 -> 4)
        3 IF place is north AND day >= 60
        a          | 1/2  0    1
        b          | 0.5  0.75 0
        the median | 0    0.25 0
        the offset | 0    0    100
        """
    )
    model = load(tmp_path / "model.txt")
    issued = pd.to_datetime(["2024-02-28", "2024-02-28", "2024-02-28", "2024-02-29"])
    table = pd.DataFrame({"a": 0, "b": 8, "horizon": [1, 3, 4, 1], "place": "north", "issued": issued})
    assert model.predict(table).tolist() == [4, 5.5, 7, 100]
    assert model.importances(table[2:3]).to_dict() == {"b": 0.75, "the median": 0.25, "a": 0}


def test_a_subtracted_model_is_the_least_trusted():
    model = combiner(always(Linear(("a", "b", "c"), (1.2, -0.5, 0.3), (0.0,))))
    assert model.importances(rows((1, 2, 3))).to_dict() == pytest.approx({"a": 0.6, "c": 0.15, "b": -0.25})
