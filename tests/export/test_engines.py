import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from rulewright.model.expressions import OPERATORS
from rulewright.model.links import LINKS
from rulewright.model.text.parsing import parse_model
from rulewright.model.text.printing import METHODS
from tests.export.engines import RUNNERS, assert_agrees, run_fll
from tests.model.random_models import COMBINERS, KINDS, random_combiner, random_rows, random_rule_model

every_engine = pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
with_fuzzylite = pytest.mark.parametrize("runner", [*RUNNERS.values(), run_fll], ids=[*RUNNERS, "fll"])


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
@pytest.mark.parametrize("derived", [0, 4])
def test_fuzzylite_agrees_with_predict(kind, derived, tmp_path):
    for seed in range(10):
        model = random_rule_model(seed, kind, categories=False, derived=derived)
        assert_agrees(run_fll, model, random_rows(model, seed), tmp_path)


@every_engine
@pytest.mark.parametrize("kind", ["add", "regression", "stretching"])
def test_models_with_derived_columns_agree_with_predict(runner, kind, tmp_path):
    for seed in range(3):
        model = random_rule_model(seed + 10 * KINDS.index(kind), kind, derived=4)
        assert_agrees(runner, model, random_rows(model, seed), tmp_path)


@with_fuzzylite
@pytest.mark.parametrize("name", OPERATORS)
def test_each_operator_agrees_with_predict_on_awkward_values(runner, name, tmp_path):
    if OPERATORS[name].takes == "date":
        hours = np.random.default_rng(0).integers(-2_000_000, 2_000_000, 60)
        firsts = pd.date_range("1899-12", "1900-04", freq="MS").union(pd.date_range("2000", "2001", freq="MS"))
        moments = pd.to_datetime(hours, unit="h").union(firsts)
        rows = pd.DataFrame({"a": [None, *moments, *(moments - pd.Timedelta(seconds=1))]})
    else:
        # FLL has no bounds on a derived column's size, as the manual says.
        values = [np.nan, 0, 3, -0.5, np.inf, *[1e-300, 1e-140, 1e140, -1e300] * (runner is not run_fll)]
        rows = pd.DataFrame([(a, b) for a in values for b in values], columns=["a", "b"])
    model = parse_model(f"""y: {METHODS["regression"]}
        where it = {name}({", ".join("ab"[: OPERATORS[name].arity])})
        IF it is high (-50 -> 50) THEN y +100
        IF it > 0 THEN y +1000
        IF it is missing THEN y -1""")
    assert_agrees(runner, model, rows, tmp_path)


@with_fuzzylite
def test_a_source_that_holds_its_missing_code_leaves_the_derived_column_missing(runner, tmp_path):
    model = parse_model(f"""y: {METHODS["regression"]}
        where it = min(a, b)
        IF it < 0 THEN y +10
        IF it is missing THEN y -1""")
    columns = tuple(each if each.expression else replace(each, missing=("-999",)) for each in model.schema.columns)
    model = replace(model, schema=replace(model.schema, columns=columns))
    rows = pd.DataFrame({"a": [-999.0, 1, -5, 1], "b": [1.0, -999, 1, 1]})
    assert runner(model, rows, tmp_path)[0] == pytest.approx([-1, -1, 10, 0])


@every_engine
def test_the_log_link_agrees_with_predict(runner, tmp_path):
    model = replace(random_rule_model(0, "regression"), link="log")
    assert_agrees(runner, model, random_rows(model, 0), tmp_path)
    rules = "IF x > 0 THEN y * 1e300\nIF x < 0 THEN y * 1e-300\n" * 2
    extreme = parse_model(f"y: {LINKS['log'].headings['add']}\n{rules}")
    assert_agrees(runner, extreme, pd.DataFrame({"x": [-1.0, 0.0, 1.0]}), tmp_path)
