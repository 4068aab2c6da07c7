from pathlib import Path

import pytest

from rulewright.design.run_folder import read_run
from rulewright.design.sentences import recipe_of
from rulewright.learning.named import SHIPPED


@pytest.mark.parametrize("name", ["default", "compact"])
def test_a_shipped_learner_is_the_winner_of_its_kept_run(name):
    run = read_run(Path(__file__).parents[2] / "benchmarks" / "shipped" / name)
    assert recipe_of(run.winner.sentence) == SHIPPED[name].canonical()
