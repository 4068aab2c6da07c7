"""The steps that compile ahead must compile what fits then call, and keep apart, or they would cost time."""

from contextlib import nullcontext
from itertools import chain

import pandas as pd
import pytest

from rulewright import FuzzyRuleClassifier, FuzzyRuleRegressor
from rulewright.cli import warm_up
from rulewright.learning.additive import search
from rulewright.learning.additive.growing import grow_or_prune
from rulewright.learning.additive.optimiser import tune
from rulewright.learning.covering import fit
from rulewright.learning.covering.conditions import _write_conditions
from rulewright.learning.covering.loop import cover
from rulewright.learning.named import named_learners


def test_the_steps_call_the_kernels_as_fits_do():
    penguins, concrete = pd.read_csv("examples/penguins.csv"), pd.read_csv("examples/concrete.csv")
    for learner in ("default", "furia", "fuzzy-cn2"):
        FuzzyRuleClassifier(learner).fit(penguins.drop(columns="target"), penguins["target"])
    FuzzyRuleRegressor().fit(concrete.drop(columns="target"), concrete["target"])
    kernels = (grow_or_prune, tune, cover, _write_conditions)
    of_fits = [list(kernel.signatures) for kernel in kernels]
    steps = [step for _, halves in warm_up._FAMILIES.values() for step in chain(*halves)]
    assert set(steps) == set(chain(*warm_up._BOTH_FAMILIES_IN_TWO))
    for step in steps:
        step(warm_up._small_table())
    assert [kernel.signatures for kernel in kernels] == of_fits


@pytest.mark.parametrize(
    ("step", "module", "kernel"),
    [(warm_up._grow, search, "tune"), (warm_up._refit, search, "grow_or_prune"), (warm_up._finish, fit, "cover")],
)
def test_a_step_does_not_wait_for_the_others_kernel(monkeypatch, step, module, kernel):
    monkeypatch.setattr(module, kernel, lambda *_: pytest.fail(f"{kernel} was called."))
    step(warm_up._small_table())


@pytest.mark.parametrize(
    ("learners", "jobs", "expected"),
    [
        (["default"], 1, []),
        (["default", "compact"], 8, [("_refit",)]),
        (["furia"], 2, [("_finish", "_prune")]),
        (["furia", "default"], 3, [("_finish", "_cover")]),
        (["furia", "default"], 4, [("_refit",), ("_cover",), ("_finish", "_prune")]),
    ],
)
def test_there_are_no_more_processes_than_jobs(monkeypatch, learners, jobs, expected):
    started = []
    monkeypatch.setattr(warm_up, "is_worth_sharing", lambda _: True)
    monkeypatch.setattr(warm_up, "running_aside", lambda _, *steps: nullcontext(started.append(steps)))
    warm_up.compile_ahead([named_learners()[name] for name in learners], jobs)
    assert started == expected
