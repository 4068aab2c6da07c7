"""A model of a risk as a scorecard: its rules in whole points, and a table from score to risk."""

from math import ceil, exp, floor, isfinite, log
from typing import NamedTuple

from rulewright.errors import InputError, option
from rulewright.model.explaining.shares import contrasts
from rulewright.model.rule_model import RuleModel
from rulewright.model.storage import Model
from rulewright.model.text.conditions import blanks_text, premise_text, shape_notes
from rulewright.model.text.declarations import where_lines
from rulewright.model.text.printing import MINIMUM
from rulewright.model.text.words import aligned_lines, label_text, name_text, number_text

# The table stops at these log odds, a risk of about 1 in 20,000 either way.
_SUREST = 10.0
_WIDEST_ALIGNED = 90
_LARGEST = 1e9


class Scale(NamedTuple):
    """At `score` points the odds against the event are `odds` to 1, and each `pdo` points more double them."""

    score: float = 600
    odds: float = 50
    pdo: float = 20

    @property
    def unit(self) -> float:
        """The points for one unit of log odds."""
        return self.pdo / log(2)

    def points(self, log_odds: float) -> float:
        return self.score - self.unit * (log_odds + log(self.odds))

    def risk(self, points: float) -> float:
        return 1 / (1 + exp(min((points - self.score) / self.unit + log(self.odds), 700)))


def has_scorecard(model: RuleModel) -> bool:
    return model.n_totals == 2 and model.inference == "add"


def whole_points(model: RuleModel, scale: Scale) -> tuple[list[int], float]:
    """The start and each rule's points, and the most by which their rounding can move a score."""
    lead = contrasts(model)[model.schema.positive_index]
    exact = [scale.points(float(model.packed.base @ lead)), *(-scale.unit * (model.packed.weights @ lead)).tolist()]
    return [round(each) for each in exact], ceil(10 * sum(abs(round(each) - each) for each in exact)) / 10


def score_range(start: int, points: list[int]) -> tuple[int, int]:
    """The least and the most points that the rules could give."""
    return start + sum(each for each in points if each < 0), start + sum(each for each in points if each > 0)


def cut_off(model: RuleModel, scale: Scale) -> float:
    """The score below which the event is predicted."""
    return scale.points(0.0 if model.threshold is None else log(model.threshold / (1 - model.threshold)))


def scale_text(scale: Scale) -> str:
    return (
        f"At {number_text(scale.score)} points the odds against it are {number_text(scale.odds)} to 1, "
        f"and each {number_text(scale.pdo)} points more double them."
    )


def _checked(model: Model, scale: Scale) -> RuleModel:
    if not isinstance(model, RuleModel) or len(model.schema.classes) != 2 or model.n_totals != 2:
        raise InputError("A scorecard is for a rule model of two classes.")
    if model.inference != "add":
        raise InputError(
            "A scorecard needs rules that add, and these vote. Give them weights that add, as in: "
            "rulewright learn TABLE --refit MODEL -o model.json"
        )
    if not (isfinite(scale.odds) and scale.odds > 0 and 1 <= scale.pdo < _LARGEST and abs(scale.score) < _LARGEST):
        raise InputError(f"A scorecard needs {option('odds')} above 0, {option('pdo')} of at least 1, and a score.")
    return model


def _card(model: RuleModel, start: int, points: list[int]) -> list[str]:
    table = [["Rule", "", "Points", "Blanks"], ["", "start", str(start), ""]]
    for number, (rule, earned) in enumerate(zip(model.rules, points, strict=True), 1):
        blanks = blanks_text(rule.conditions)
        table.append([str(number), premise_text(rule.conditions, model.schema.by_name()), f"{earned:+d}", blanks])
    return aligned_lines(table, 2, _WIDEST_ALIGNED)


def _notes(model: RuleModel) -> list[str]:
    coded = (column for column in model.schema.columns if column.missing and column.name in model.used_columns)
    conjunction = "AND multiplies fits." if model.conjunction == "product" else MINIMUM
    return [
        f"Each rule gives its points times its fit. {conjunction}",
        *shape_notes([condition.set for rule in model.rules for condition in rule.conditions]),
        'A blank fits fully where it says "missing", else as Blanks says for each condition, and else not at all.',
        *(
            f"In {name_text(each.name)}, these are blanks too: {', '.join(map(name_text, each.missing))}."
            for each in coded
        ),
    ]


def _risk_table(scale: Scale, lowest: int, highest: int) -> list[str]:
    """At every half of `pdo`, between the least and the most points that the rules could give."""
    step = max(round(scale.pdo / 2), 1)
    low, high = (min(max(end, scale.points(_SUREST)), scale.points(-_SUREST)) for end in (lowest, highest))
    scores = range(floor(low / step) * step, ceil(high / step) * step + 1, step)
    return aligned_lines([["Score", "Risk"], *([str(each), f"{scale.risk(each):.3%}"] for each in scores)], 0)


def scorecard_text(given: Model, scale: Scale) -> str:
    model = _checked(given, scale)
    schema, ((start, *points), slack) = model.schema, whole_points(model, scale)
    event = f"{name_text(schema.target)} = {label_text(schema.classes[schema.positive_index])}"
    lines = [
        f"Scorecard for the risk of {event}. A higher score is safer.",
        scale_text(scale),
        *where_lines(model.derived_columns),
        "",
        *_card(model, start, points),
        "",
        *_notes(model),
        f"The model predicts {event} below {cut_off(model, scale):.1f} points.",
        f"Whole points move a score from the model's own by at most {slack}.",
        "",
        *_risk_table(scale, *score_range(start, points)),
    ]
    return "\n".join(lines) + "\n"
