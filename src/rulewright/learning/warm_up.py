"""Compiles the two families' kernels at once. Numba compiles on one thread, so that takes a second process."""

import numpy as np

from rulewright.compiled import cancel_flag, is_cached, running_aside
from rulewright.data.dataset import make_dataset
from rulewright.learning.covering.classics import CLASSICS
from rulewright.learning.covering.loop import cover
from rulewright.learning.covering.recipe import CoveringRecipe
from rulewright.learning.engine import learn
from rulewright.learning.named import named_learners
from rulewright.learning.training import Training


def _small_training() -> Training:
    values = np.random.default_rng(0).random((200, 3))
    return Training(make_dataset(values, values.sum(axis=1) > 1.5, "classification"))


def compile_both_families() -> None:
    """Only a head start: whatever this leaves out, or fails to cache, is compiled when it is first called."""
    if not is_cached(cover):
        with running_aside(__name__):
            learn(named_learners()["default"], _small_training())


if __name__ == "__main__":
    for recipe in (CLASSICS["furia"], CoveringRecipe(post_prune="rules"), CoveringRecipe(post_prune="conditions")):
        recipe.fit(_small_training(), cancel_flag())
