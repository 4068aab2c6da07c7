"""The classic learners. docs/learners.md says what follows a source and what is a reconstruction."""

from collections.abc import Mapping
from types import MappingProxyType

from rulewright.learning.covering.recipe import CoveringRecipe

CLASSICS: Mapping[str, CoveringRecipe] = MappingProxyType(
    {
        "furia": CoveringRecipe(
            score="foilGain",
            accept="description_length",
            remove_negatives=True,
            passes=2,
            fuzzify=True,
            conjunction="product",
            stretch=True,
        ),
        "ripper": CoveringRecipe(
            order="rarest_first", score="foilGain", prune="final_run", accept="description_length", passes=2
        ),
        "cn2": CoveringRecipe(order="best_first", beam=5, significance=0.01),
        "prism": CoveringRecipe(sets="intervals", score="purity", min_cover=0.0, vote="max"),
        "fuzzy-cn2": CoveringRecipe(sets="triangles", placement="clusters", beam=5, min_cover=0.0, vote="max"),
        "fuzzy-bexa": CoveringRecipe(
            sets="triangles", placement="clusters", selectors="exclusion", beam=3, min_cover=0.0, vote="max"
        ),
        "filsmr": CoveringRecipe(
            sets="triangles", placement="clusters", score="infoGain", enough_purity=0.9, min_cover=0.0, vote="max"
        ),
        "fuzzy-aqr": CoveringRecipe(
            sets="triangles", placement="clusters", seed="typical", beam=3, min_cover=0.0, vote="max"
        ),
    }
)
