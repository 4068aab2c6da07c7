"""A pytest plugin: the whole suite runs on every core, and a chosen few tests in one process. `-n` overrides both."""

from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    options = config.option
    whole_suite = not (options.file_or_dir or options.keyword or options.markexpr or options.usepdb)
    # The option exists only where pytest-xdist is installed.
    if whole_suite and getattr(options, "numprocesses", 0) is None and not hasattr(config, "workerinput"):
        # A file's tests stay together, since they share fitted models and clusters.
        options.numprocesses, options.dist = "logical", "loadfile"
    return (yield)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Fills Numba's cache before the workers start, or each would compile the same kernels."""
    import pandas as pd

    from rulewright import FuzzyCombinerRegressor, FuzzyRuleClassifier, FuzzyRuleRegressor

    for estimator, name in [
        (FuzzyRuleClassifier(), "penguins"),
        (FuzzyRuleClassifier("furia"), "penguins"),
        (FuzzyRuleClassifier("ripper"), "penguins"),
        (FuzzyRuleRegressor(), "concrete"),
        (FuzzyCombinerRegressor(), "concrete_predictions"),
    ]:
        table = pd.read_csv(EXAMPLES / f"{name}.csv")
        X = table.drop(columns="target")
        estimator.fit(X, table["target"]).predict(X)
