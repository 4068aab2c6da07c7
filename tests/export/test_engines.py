import pytest

from tests.export.engines import RUNNERS, assert_agrees, run_fll
from tests.model.random_models import COMBINERS, KINDS, random_combiner, random_rows, random_rule_model

every_engine = pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)


@every_engine
@pytest.mark.parametrize("kind", KINDS)
def test_rule_models_agree_with_predict(runner, kind, tmp_path):
    for seed in range(4):
        model = random_rule_model(seed + 10 * KINDS.index(kind), kind)
        assert_agrees(runner, model, random_rows(model, seed), tmp_path)


@every_engine
@pytest.mark.parametrize("method", COMBINERS)
def test_combiners_agree_with_predict(runner, method, tmp_path):
    for seed in range(5):
        model = random_combiner(seed, method)
        assert_agrees(runner, model, random_rows(model, seed), tmp_path)


@pytest.mark.parametrize("kind", ["add", "regression"])
def test_fuzzylite_agrees_with_predict(kind, tmp_path):
    for seed in range(10):
        model = random_rule_model(seed, kind, categories=False)
        assert_agrees(run_fll, model, random_rows(model, seed), tmp_path)
