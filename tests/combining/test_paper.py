from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from rulewright.combining.combination import count_nodes
from rulewright.combining.fit import fit_combiner
from rulewright.combining.grammars import combiner_grammar
from rulewright.combining.paper.search import MAX_WORDS, Scale, decoded_model, make_scorer, scale_of
from rulewright.combining.paper.simplest import rounded, simplest
from rulewright.combining.table import prediction_table
from rulewright.data.dataset import make_dataset
from rulewright.evolution.trees import Trees
from rulewright.model.combiner_rules import Average, BlendRule, Gate, Signal
from rulewright.model.sets import Gaussian
from rulewright.model.text.parsing import parse_model


def table_of(classes, rows=67, models=9):
    random = np.random.default_rng(classes)
    if classes:
        chances = random.dirichlet(np.full(classes, 0.3), (rows, models)).reshape(rows, -1)
        return prediction_table(make_dataset(chances, np.arange(rows) % classes, "classification"))
    truth = np.linspace(0, 1, rows)
    return prediction_table(make_dataset(truth[:, None] + random.normal(size=(rows, models)), truth, "regression"))


@pytest.mark.parametrize("method", ["profess", "gradient"])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_compiled_fitness_is_the_error_of_the_decoded_model(method, classes):
    table, scale = table_of(classes), Scale(0.0, 1.0)
    grammar = combiner_grammar(method, members=9, outputs=9 * (classes or 1))
    trees, random = Trees(grammar, max_words=MAX_WORDS[method]), Random(0)
    sentences = [trees.create(random).words for _ in range(60)]
    truth = np.eye(classes)[table.target] if classes else table.target[:, None]
    for words, loss in zip(sentences, make_scorer(table, method, scale)(sentences), strict=True):
        model = decoded_model(words, table, scale)
        answers = model.trace(table.only(model.positions).predictions).answers
        # The model's centres are rounded to a thousandth of the range, and the kernel's are not.
        assert loss == pytest.approx(
            ((answers - truth) ** 2).sum(axis=1).mean(), rel=1e-5 if method == "gradient" else 2e-2
        )
        np.testing.assert_allclose(table.answers_of(replace(model, rules=simplest(model.rules))), answers, atol=1e-9)
        assert count_nodes(model) == len(words) - words.count("END")


def test_a_sentence_in_the_users_units():
    words = ("RULE", 0.5, "IF", 2, "HIGH", -0.4, 0.5, "THEN", "MEDIAN", 0, 1, 0, "END")
    gate = Gate(Signal("prediction", "x2"), Gaussian(10 + 200 * (1 - 0.05), 200 * 0.35), "high")
    model = decoded_model(words, table_of(0), Scale(10.0, 200.0))
    assert model.rules == (BlendRule((gate,), Average("median", ("x0", "x1", "x0")), 0.5),)
    assert model.used_columns == ("x0", "x1", "x2")


def test_profess_finds_a_selector_that_gradient_cannot_use():
    random = np.random.default_rng(0)
    truth, noise = random.uniform(0, 100, 600), random.normal(0, 20, (2, 600))
    X = np.column_stack([truth + noise[0] * (truth > 50), truth + noise[1] * (truth < 50), 100.0 * (truth < 50)])
    table = prediction_table(make_dataset(X[:300], truth[:300], "regression"))
    models = {method: fit_combiner(table, method).model for method in MAX_WORDS}
    errors = {method: np.mean((model.predict(X[300:]) - truth[300:]) ** 2) for method, model in models.items()}
    assert errors["profess"] < 0.1 * errors["gradient"]
    assert models["profess"].roles["x2"] in ("selector", "both")
    assert models["gradient"].n_conditions == 0
    assert all(count_nodes(model) <= MAX_WORDS[method] for method, model in models.items())
    assert scale_of(table).span == pytest.approx(np.ptp(truth[:300]), rel=1e-3)


def test_twin_rules_and_repeats_are_printed_once():
    low, high = (Gate(Signal("prediction", "x0"), Gaussian(centre, 1)) for centre in (0, 1))
    rules = [
        BlendRule((low,), Average("median", ("x1", "x2", "x1", "x0", "x1")), 0.25),
        BlendRule((high,), Average("median", ("x2", "x0", "x1", "x0")), 0.5),
        BlendRule((low,), Average("mean", ("x1", "x1")), 0.5),
    ]
    model = table_of(0).averaging(simplest(rules), 0.0)
    assert model.to_frame()[["outcome", "certainty"]].to_numpy().tolist() == [
        ["mean(x1)", 0.75],
        ["median(x0 × 2, x1, x2)", 0.5],
    ]


def test_two_bells_on_one_model_are_one_and_a_shared_blend_is_printed_once():
    def bell(name, centre, width):
        return Gate(Signal("prediction", name), Gaussian(centre, width))

    rules = [
        BlendRule((bell("x0", 0, 3), bell("x0", 5, 4)), Average("mean", ("x1", "x2")), 0.5),
        BlendRule((bell("x1", 1, 2),), Average("mean", ("x0",)), 0.25),
        BlendRule((bell("x2", 0, 1),), Average("mean", ("x2", "x1")), 0.75),
    ]
    table = table_of(0)
    model = table.averaging(rounded(simplest(rules), lambda value: round(value, 2)), 0.0)
    # 1 / w² = 1/9 + 1/16, c = w² × 5/16, and the height is exp(-25 / (9 + 16)).
    assert model.rules[0] == BlendRule((bell("x0", 1.8, 2.4),), Average("mean", ("x1", "x2")), 0.1839)
    np.testing.assert_allclose(table.answers_of(model), table.answers_of(table.averaging(rules, 0.0)), atol=1e-3)
    assert str(model).count("mean(x1, x2)") == 1 and "\n2  OR IF x2" in str(model)
    assert parse_model(str(model)).rules == model.rules
