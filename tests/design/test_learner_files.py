import json

import pytest

from rulewright import InputError
from rulewright.design.learner_files import resolve_learner
from rulewright.learning.covering.recipe import CoveringRecipe
from rulewright.learning.named import named_learners


@pytest.mark.parametrize("name", named_learners())
def test_a_name_its_file_its_folder_and_its_sentence_are_one_learner(name, tmp_path):
    learner = resolve_learner(name.upper())
    learner.save(tmp_path / "learner.json")
    for form in (tmp_path / "learner.json", str(tmp_path), learner.sentence, learner.recipe, learner):
        assert resolve_learner(form).recipe.canonical() == named_learners()[name].canonical()
    assert learner.sentence in str(learner)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "Upgrade"),
        ({"format": "rulewright-model"}, "a learner is needed"),
        ({"sentence": 3}, "damaged"),
        ({"sentence": "noSuchBlock"}, "learner.json.*noSuchBlock"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(change, message, tmp_path):
    path = tmp_path / "learner.json"
    resolve_learner("furia").save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        resolve_learner(path)


@pytest.mark.parametrize(
    ("learner", "message"), [("my run/learner.json", "no learner file"), ("riper", "'ripper'"), (None, "not None")]
)
def test_an_unknown_learner_is_refused(learner, message):
    with pytest.raises(InputError, match=message):
        resolve_learner(learner)


@pytest.mark.parametrize("recipe", [CoveringRecipe(max_length=50), CoveringRecipe(beam=0)])
def test_a_recipe_built_by_hand_keeps_to_the_ranges_of_sentences(recipe):
    with pytest.raises(InputError, match="whole number from"):
        resolve_learner(recipe)
