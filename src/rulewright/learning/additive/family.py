"""The building blocks of learners whose rules add up."""

from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.family import Family, Setting

_CUTS = {
    "quantile": "ramps that span a share of the rows",
    "range": "ramps that span a share of the column's range",
    "crisp": "sharp cuts",
}
_COVERING = {"residuals": "the gradient of the loss", "reweighting": "rows weighted by their error"}
_REFIT = {"newest": "the changed rule's weights", "weights": "all weights", "ramps": "all weights and ramps"}


def _pseudocode(recipe: AdditiveRecipe) -> str:
    serves = "any classes" if recipe.shared_rules else "one class"
    pull = "" if recipe.cuts == "crisp" else f"; pull widths toward {recipe.softness:g} × the spread by {recipe.pull:g}"
    price = f"{recipe.discount:g} × " if recipe.prunings else ""
    lines = [
        f"price of a condition: {recipe.price:g} × (rows / 500)^{recipe.price_growth:g}"
        + (f", and {recipe.join_price:g} more after a rule's first" if recipe.join_price else ""),
        "set the ridge by the strength of the first few rules" if recipe.adapt else "",
        f"while one of the {recipe.patience} most promising changes gains {price}its price:",
        f"    grow rules of up to {recipe.length} column(s) on {_COVERING[recipe.covering]},",
        f"        from categories and {_CUTS[recipe.cuts]}; a rule serves {serves}",
        f"    branch new rules from {recipe.branches} of the present ones"
        if recipe.branches and recipe.length > 1
        else "",
        f"    extend or vary {recipe.revisit} of the present rules" if recipe.revisit else "",
        "    make the change that adds most to the present rules",
        f"    tune {_REFIT[recipe.refit]} for {recipe.steps} steps (ridge {recipe.ridge:g}{pull})",
        "drop conditions that do not gain their price" if recipe.prunings else "",
        f"grow and prune {recipe.prunings} times in all" if recipe.prunings > 1 else "",
        "round the numbers, then fit the weights on all rows",
        "predict by adding each rule's weight times its fit",
    ]
    return "\n".join(filter(None, lines))


ADDITIVE = Family(
    AdditiveRecipe,
    (
        Setting("cuts", {"quantileRamps": "quantile", "rangeRamps": "range", "crispCuts": "crisp"}),
        Setting("softness", gene="softness", low=0.001, high=100.0),
        Setting("pull", gene="pull", low=0.0, high=1000.0),
        Setting("refit", {"tuneRamps": "ramps", "refitWeights": "weights", "refitNewest": "newest"}),
        Setting("covering", {"onResiduals": "residuals", "reweightRows": "reweighting"}),
        Setting("shared_rules", {"oneClass": False, "sharedRules": True}),
        Setting("weight_price", gene="weightPrice", low=0.0, high=1000.0),
        Setting("length", gene="columns", low=1, high=6),
        Setting("beam", gene="starts", low=1, high=50),
        Setting("branches", gene="branches", low=0, high=50),
        Setting("shortlist", gene="shortlist", low=1, high=50),
        Setting("revisit", gene="revisit", low=0, high=50),
        Setting("patience", gene="patience", low=1, high=50),
        Setting("steps", gene="steps", low=1, high=200),
        Setting("ridge", gene="ridge", low=0.001, high=1000.0),
        Setting("adapt", gene="adapt", low=0.0, high=10.0),
        Setting("price", gene="price", low=0.01, high=1000.0),
        Setting("price_growth", gene="priceGrowth", low=0.0, high=1.0),
        Setting("category_price", gene="categoryPrice", low=0.0, high=100.0),
        Setting("join_price", gene="joinPrice", low=0.0, high=100.0),
        Setting("prunings", gene="prunings", low=0, high=10),
        Setting("discount", gene="discount", low=0.1, high=1.0),
    ),
    _pseudocode,
    opening="addRules",
    idle=AdditiveRecipe.idle,
)
