from pathlib import Path

from rulewright.design.run_folder import read_run
from rulewright.design.sentences import recipe_of
from rulewright.learning.named import EVOLVED


def test_the_evolved_settings_of_the_shipped_learners_are_on_the_front_of_the_kept_run():
    run = read_run(Path(__file__).parents[2] / "benchmarks" / "shipped")
    sizes = {recipe_of(entry.sentence): entry.fresh.conditions for entry in run.front}
    assert sizes[EVOLVED["compact"]] < sizes[EVOLVED["default"]] < sizes[EVOLVED["accurate"]]
    assert run.settings.start == "classic"
