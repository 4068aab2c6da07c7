"""The building blocks of learners whose rules add up."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from rulewright.errors import concerning
from rulewright.learning.carried import Carried
from rulewright.learning.family import Option, Recipe


def _is_crisp(options: "AdditiveOptions") -> bool:
    return options.cuts == "crisp"


def _has_single_columns(options: "AdditiveOptions") -> bool:
    return options.length == 1


def _is_shallow(options: "AdditiveOptions") -> bool:
    return not options.deep_rows


def _carries_nothing(options: "AdditiveOptions") -> bool:
    return not options.carry


def _has_no_prior(options: "AdditiveOptions") -> bool:
    return not options.carry or options.retune


def _tidy_formulas(text: str) -> str:
    """Expressions with semicolons between them."""
    from rulewright.model.text.declarations import expression_text
    from rulewright.model.text.syntax import parse_statement  # The parser takes a while to import.

    with concerning(f"Cannot derive {text.strip()!r}"):
        expressions = (parse_statement(f"x = {formula}", "definition").expression for formula in text.split(";"))
        return " ; ".join(dict.fromkeys(map(expression_text, expressions)))


class AdditiveOptions(Recipe, frozen=True):
    """Prices and penalties are in the units of the loss: natural logarithms of likelihood, summed over rows.

    A new option goes last, with the empty word for a default that changes nothing, so that stored learners stay as
    they were.
    """

    outline: ClassVar[Mapping[str, tuple[int, str]]] = {
        "offer": (0, ""),
        "price": (0, ""),
        "pilot": (0, ""),
        "loop": (0, ""),
        "grow": (1, ""),
        "revisit": (1, ""),
        "change": (1, "make the change that adds most to the present rules"),
        "tune": (1, ""),
        "prune": (0, ""),
        "deep": (0, ""),
        "long": (1, ""),
        "invent": (1, ""),
        "hold": (1, ""),
        "cycle": (1, ""),
        "tidy": (0, ""),
        "carry": (0, ""),
        "retune": (1, ""),
        "firm": (1, ""),
        "free": (1, ""),
        "shed": (1, ""),
        "finish": (0, "round the numbers, then fit the weights on all rows"),
        "predict": (0, "predict by adding each rule's weight times its fit"),
    }

    cuts: Annotated[
        Literal["quantile", "range", "crisp"],
        Option(
            {"quantileRamps": "quantile", "rangeRamps": "range", "crispCuts": "crisp"},
            says={
                "quantile": "offer categories and ramps that span a share of the rows",
                "range": "offer categories and ramps that span a share of the column's range",
                "crisp": "offer categories and sharp cuts",
            },
            step="offer",
        ),
    ] = "quantile"
    softness: Annotated[
        float,
        Option(gene="softness", low=0.001, high=100.0, idle=_is_crisp, says="aiming at {} × its spread", step="offer"),
    ] = 1.0
    pull: Annotated[
        float, Option(gene="pull", low=0.0, high=1000.0, idle=_is_crisp, says="with a pull of {}", step="offer")
    ] = 3.0
    covering: Annotated[
        Literal["residuals", "reweighting"],
        Option(
            {"onResiduals": "residuals", "reweightRows": "reweighting"},
            says={
                "residuals": "grow rules on the gradient of the loss",
                "reweighting": "grow rules on rows weighted by their error",
            },
            step="grow",
        ),
    ] = "residuals"
    shared_rules: Annotated[
        bool,
        Option(
            {"oneClass": False, "sharedRules": True},
            says={False: "each for one class", True: "each for any classes"},
            step="grow",
        ),
    ] = True
    length: Annotated[int, Option(gene="columns", low=1, high=6, says="of up to {} column(s)", step="grow")] = 2
    beam: Annotated[
        int,
        Option(gene="starts", low=1, high=50, idle=_has_single_columns, says="from {} first condition(s)", step="grow"),
    ] = 1
    shortlist: Annotated[
        int, Option(gene="shortlist", low=1, high=50, says="weighing the best {} from each", step="grow")
    ] = 3
    branches: Annotated[
        int,
        Option(
            gene="branches",
            low=0,
            high=50,
            idle=_has_single_columns,
            says="and from {} of the present rules",
            silent_at=0,
            step="grow",
            after="beam",
        ),
    ] = 1
    revisit: Annotated[
        int,
        Option(
            gene="revisit", low=0, high=50, says="extend or vary {} of the present rules", silent_at=0, step="revisit"
        ),
    ] = 0
    refit: Annotated[
        Literal["newest", "weights", "ramps"],
        Option(
            {"tuneRamps": "ramps", "refitWeights": "weights", "refitNewest": "newest"},
            says={
                "ramps": "tune all weights and ramps",
                "weights": "tune all weights",
                "newest": "tune the changed rule's weights",
            },
            step="tune",
            after="pull",
        ),
    ] = "ramps"
    steps: Annotated[int, Option(gene="steps", low=1, high=200, says="for {} steps", step="tune")] = 8
    ridge: Annotated[float, Option(gene="ridge", low=0.001, high=1000.0, says="with a ridge of {}", step="tune")] = 0.3
    adapt: Annotated[
        float,
        Option(
            gene="adapt",
            low=0.0,
            high=10.0,
            says="multiply the ridge by (usual strength / the first few rules' strength)^{}",
            silent_at=0,
            step="pilot",
        ),
    ] = 0.0
    price: Annotated[
        float, Option(gene="price", low=0.01, high=1000.0, says="price a condition at {}", step="price")
    ] = 2.0
    price_growth: Annotated[
        float, Option(gene="priceGrowth", low=0.0, high=1.0, says="times (rows / 500)^{}", silent_at=0, step="price")
    ] = 0.3
    category_price: Annotated[
        float,
        Option(
            gene="categoryPrice",
            low=0.0,
            high=100.0,
            says="plus {} for each category beyond two",
            silent_at=0,
            step="price",
        ),
    ] = 0.5
    join_price: Annotated[
        float,
        Option(gene="joinPrice", low=0.0, high=100.0, says="plus {} after a rule's first", silent_at=0, step="price"),
    ] = 0.0
    patience: Annotated[
        int,
        Option(
            gene="patience",
            low=1,
            high=50,
            says="while one of the {} most promising changes gains its price",
            step="loop",
            after="revisit",
        ),
    ] = 2
    prunings: Annotated[
        int,
        Option(
            gene="prunings",
            low=0,
            high=10,
            says="drop conditions that do not gain their whole price; grow and prune {} time(s) in all",
            silent_at=0,
            step="prune",
        ),
    ] = 0
    discount: Annotated[
        float,
        Option(
            gene="discount",
            low=0.1,
            high=1.0,
            idle=lambda options: not options.prunings,
            says="discounted to {} of it",
            step="loop",
        ),
    ] = 0.7
    weight_price: Annotated[
        float,
        Option(
            gene="weightPrice",
            low=0.0,
            high=1000.0,
            idle=lambda options: not options.shared_rules,
            says="dropping a class's weight unless it gains {}",
            step="finish",
            after="shared_rules",
        ),
    ] = 0.5
    limit: Annotated[
        int,
        Option(
            {"": 0},
            gene="limit",
            low=1,
            high=1000,
            says="up to {} conditions",
            step="loop",
        ),
    ] = 0
    plain: Annotated[
        bool,
        Option(
            {"": False, "plainRules": True},
            says={True: "drop rules that rest on a few rows, or copy or cancel another, and keep lists short"},
            step="tidy",
        ),
    ] = False
    deep_rows: Annotated[
        int,
        Option(
            {"": 0},
            gene="deepFrom",
            low=1,
            high=1_000_000,
            says="from {} rows on, search deeply, by the gain for each condition",
            step="deep",
        ),
    ] = 0
    deep_length: Annotated[
        int,
        Option(
            gene="deepColumns",
            low=1,
            high=6,
            idle=_is_shallow,
            says="grow and vary rules of up to {} column(s)",
            step="long",
        ),
    ] = 5
    invented: Annotated[
        int,
        Option(
            gene="invent",
            low=0,
            high=50,
            idle=_is_shallow,
            says="at each stage, offer the {} most promising derived columns or lists of values",
            silent_at=0,
            step="invent",
        ),
    ] = 0
    operator_price: Annotated[
        float,
        Option(
            gene="operatorPrice",
            low=0.0,
            high=100.0,
            idle=lambda options: _is_shallow(options) or not options.invented,
            says="with an operator dearer than a condition by {} times its price",
            silent_at=0,
            step="invent",
        ),
    ] = 1.0
    bargains: Annotated[
        int,
        Option(
            gene="bargains",
            low=0,
            high=10,
            idle=_is_shallow,
            says="lower the price up to {} time(s), and choose the ridge, by the loss on held-out rows",
            silent_at=0,
            step="hold",
        ),
    ] = 0
    cycles: Annotated[
        int,
        Option(
            gene="cycles",
            low=0,
            high=50,
            idle=_is_shallow,
            says="up to {} time(s), grow past the limit and prune back, keeping the best",
            silent_at=0,
            step="cycle",
        ),
    ] = 0
    overshoot: Annotated[
        float,
        Option(
            gene="overshoot",
            low=1.0,
            high=4.0,
            idle=lambda options: _is_shallow(options) or not options.cycles,
            says="growing to {} times the limit",
            step="cycle",
        ),
    ] = 1.5
    dates: Annotated[
        bool,
        Option(
            {"": False, "dateParts": True},
            says={True: "and each date's hour, weekday and month"},
            step="offer",
            after="plain",
        ),
    ] = False
    derived: Annotated[
        str,
        Option(
            {"": ""},
            formula="derive",
            tidy=_tidy_formulas,
            says="and where the table has their columns, {}",
            step="offer",
            after="dates",
        ),
    ] = ""
    per_class: Annotated[
        int,
        Option(
            {"": 0},
            gene="perClass",
            low=1,
            high=120,
            idle=lambda options: not options.limit,
            says="or {} for each class if that is more",
            step="loop",
            after="limit",
        ),
    ] = 0
    carry: Annotated[
        int,
        Option(
            {"": 0},
            gene="carry",
            low=1,
            high=1000,
            says="make a model of up to {} conditions from the carried rules",
            step="carry",
        ),
    ] = 0
    firmness: Annotated[
        float,
        Option(
            gene="firmness",
            low=0.0,
            high=100.0,
            idle=_has_no_prior,
            says=lambda options: (
                f"let their weights move as far as those of the known sites differ, divided by {options.firmness:g}"
                if options.firmness
                else "fit their weights afresh"
            ),
            step="firm",
        ),
    ] = 1.0
    freedom: Annotated[
        float,
        Option(
            gene="freedom",
            low=0.0,
            high=100.0,
            idle=_has_no_prior,
            says=lambda options: (
                f"add the table's own rules where they gain enough, with a freedom of {options.freedom:g}, "
                "or use those alone if they promise more"
                if options.freedom
                else "add none of the table's own rules, unless no carried rule suits it"
            ),
            step="free",
        ),
    ] = 0.5
    carry_price: Annotated[
        float,
        Option(
            gene="carryPrice",
            low=0.0,
            high=1000.0,
            idle=_has_no_prior,
            says="drop rules that move the fit by less than {} for each condition",
            silent_at=0,
            step="shed",
        ),
    ] = 0.02
    carried: Annotated[Carried | None, Option(held=True)] = None
    retune: Annotated[
        bool,
        Option(
            {"": False, "retuneRules": True},
            idle=_carries_nothing,
            says={True: "tune their ramps and weights to the table, then prune and grow them as above"},
            step="retune",
        ),
    ] = False
