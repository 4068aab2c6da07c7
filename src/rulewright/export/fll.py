"""An adding rule model in the FuzzyLite Language, as a Takagi-Sugeno engine."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from rulewright.errors import InputError
from rulewright.export.fll_terms import nested, numeral, term_text
from rulewright.model.decisions import least_reaching
from rulewright.model.inference import TIE_TOLERANCE
from rulewright.model.links import log_odds_of
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition
from rulewright.model.schema import Column, Label
from rulewright.model.storage import Model
from rulewright.model.text.conditions import SHAPE_NAMES
from rulewright.model.text.words import quoted

# Keywords, hedges, functions and constants of the language.
_RESERVED = (
    "if is then and or with any extremely not seldom somewhat very x nan inf infinity abs acos acosh asin asinh atan "
    "atan2 atanh ceil cos cosh eq exp fabs floor fmod ge gt le log log10 log1p lt max min neq pow round sin sinh sqrt "
    "tan tanh"
)
# FuzzyLite skips a rule that fires by less than 1e-6, so strengths are multiplied by this and weights divided by it.
_BOOST = 10**9
_FROM_TOTAL: dict[str | None, str] = {"log": "exp(total)", "hazard": "exp(total)", "floored": "max(0, total)"}


class _Names:
    """FLL's names are ASCII words, so the user's are kept where they can be, and always stated in a description."""

    def __init__(self, *taken: str) -> None:
        self._taken = {*_RESERVED.split(), *taken}

    def fresh(self, wanted: str) -> str:
        plain = unicodedata.normalize("NFKD", wanted.replace("ß", "ss")).encode("ascii", "ignore").decode()
        stem = re.sub(r"\W+", "_", plain).strip("_")
        name = stem = stem if stem[:1].isalpha() else f"v_{stem}"
        for number in range(2, len(self._taken) + 3):
            name = f"{stem}_{number}" if name in self._taken else name
        self._taken.add(name)
        return name


def _described(text: Label) -> str:
    return quoted(text).replace("#", "\\u0023") if isinstance(text, str) else str(text)  # "#" starts a comment.


def _variable(heading: str, description: str, terms: Iterable[str], *settings: str) -> list[str]:
    lines = [f"description: {description}", "enabled: true", "range: -inf inf", "lock-range: false", *settings]
    return [heading, *(f"  {line}" for line in [*lines, *(f"term: {term}" for term in terms)])]


def _output(name: str, description: str, terms: Iterable[str]) -> list[str]:
    settings = ("aggregation: none", "defuzzifier: WeightedSum TakagiSugeno", "default: nan", "lock-previous: false")
    return _variable(f"OutputVariable: {name}", description, terms, *settings)


def _decision(model: RuleModel, totals: Sequence[str], names: _Names) -> dict[str, tuple[str, str]]:
    """The description and formula of each output that follows from the totals."""
    classes = model.schema.classes
    highest, count = nested("max", totals), len(classes)
    lost = [f"max(0, min(1, (highest - {total} - {numeral(TIE_TOLERANCE)}) * 10 ^ 300))" for total in totals]
    if model.threshold is not None:
        positive, least = model.schema.positive_index, least_reaching(model.threshold)
        lead = f"{totals[positive]} - {totals[1 - positive]} - {numeral(log_odds_of(100 * least))}"
        lost[positive], lost[1 - positive] = (
            f"max(0, min(1, {side} * 10 ^ 300))" for side in (f"(0 - ({lead}))", f"({lead})")
        )
    labels = ", ".join(f"{position} = {_described(label)}" for position, label in enumerate(classes))
    outputs = {"highest": ("the highest total", highest)}
    for label, own in zip(classes, totals, strict=True):
        odds = " + ".join(f"exp({total} - {own})" for total in totals)
        outputs[names.fresh(f"probability_{label}")] = (f"the probability of {_described(label)}", f"1 / ({odds})")
    first = nested("min", (f"{position} + {count} * {each}" for position, each in enumerate(lost)))
    return outputs | {"prediction": (f"the winning class: {labels}", first)}


def _answers(model: RuleModel, totals: Sequence[str], names: _Names) -> dict[str, tuple[str, str]]:
    if model.schema.classes:
        return _decision(model, totals, names)
    formula = _FROM_TOTAL.get(model.link)
    if model.ceiling is not None:
        formula = f"min({formula}, {numeral(model.ceiling)})"
    return {"prediction": (_described(model.schema.target), formula)} if formula else {}


def _expressible(model: Model) -> RuleModel:
    if not isinstance(model, RuleModel):
        reason = "a combiner, whose stand-ins for gaps and derived signals are not fuzzy rules"
    elif model.inference != "add":
        reason = "rules that vote or form a list, since FuzzyLite has no match for what they do when no rule fits"
    elif model.link == "ordinal":
        reason = "grades, whose probabilities lie between cutpoints"
    elif texts := [name for name in model.used_columns if model.schema.by_name()[name].kind == "category"]:
        reason = f"the categories of {texts[0]!r}, since its inputs are numbers"
    else:
        return model
    raise InputError(f"FLL cannot express {reason}. SQL, Python and ONNX can.")


def _inputs(model: RuleModel, names: _Names) -> tuple[list[str], dict[Condition, str], str]:
    """The input variables, each condition as a proposition, and a proposition that always holds."""
    columns, lines, propositions = model.schema.by_name(), [], {}
    inputs = [columns[name] for name in model.used_columns] or [*model.schema.columns, Column("unused")][:1]
    variables = {column.name: names.fresh(column.name) for column in inputs}
    conditions = dict.fromkeys(condition for rule in model.rules for condition in rule.conditions)
    for column in inputs:
        variable, term_names, terms = variables[column.name], _Names(), []
        # A term can read only its own input, as x, and earlier ones. So a derived column's go with its last source.
        for condition in (each for each in conditions if model.schema.sources_of([each.column])[-1] == column.name):
            shape = type(condition.set)
            word = condition.name or SHAPE_NAMES.get(shape, shape.__name__.lower())
            name = term_names.fresh(word if condition.column == column.name else f"{condition.column} {word}")
            propositions[condition] = f"{variable} is {name}"
            terms.append(f"{name} {term_text(model, condition, variables | {column.name: 'x'})}")
        unit = ", in days since 1970" if column.kind == "date" else ""
        lines += _variable(f"InputVariable: {variable}", _described(column.name) + unit, terms)
    return lines, propositions, f"{variable} is any"


def _consequent(name: str, weight: float) -> str:
    return f"base Constant {weight!r}" if name == "base" else f"{name} Function {numeral(weight)} / {_BOOST}"


def fll_text(model: Model) -> str:
    model, names = _expressible(model), _Names("prediction", "highest", *["total"] * (model.link in _FROM_TOTAL))
    inputs, propositions, always = _inputs(model, names)
    classes, lines = model.schema.classes, [f"Engine: {_Names().fresh(model.schema.target)}", *inputs]
    totals = [names.fresh(f"total_{label}") for label in classes] or [
        "total" if model.link in _FROM_TOTAL else "prediction"
    ]
    # The base is a rule like the others. It names every total, so that none is left without a value.
    premises = {"base": always} | {
        f"rule_{number}": " and ".join(propositions[condition] for condition in rule.conditions) or always
        for number, rule in enumerate(model.rules, 1)
    }
    conclusions: dict[str, list[str]] = {name: [] for name in premises}
    weights = np.vstack([model.packed.base, model.packed.weights]).T.tolist()
    for total, label, column in zip(totals, classes or [model.schema.target], weights, strict=True):
        terms = {name: _consequent(name, w) for name, w in zip(premises, column, strict=True) if w or name == "base"}
        lines += _output(total, f"the total for {_described(label)}", terms.values())
        for name in terms:
            conclusions[name].append(f"{total} is {name}")
    for name, (description, formula) in _answers(model, totals, names).items():
        lines += _output(name, description, [f"value Function {formula}"])
        conclusions["base"].append(f"{name} is value")
    conjunction = "AlgebraicProduct" if model.conjunction == "product" else "Minimum"
    settings = ["enabled: true", f"conjunction: {conjunction}", "disjunction: none", "implication: none"]
    rules = [
        f"rule: if {premises[name]} then {' and '.join(each)}" + f" with {_BOOST}" * (name != "base")
        for name, each in conclusions.items()
        if each
    ]
    lines += ["RuleBlock: rules", *(f"  {line}" for line in [*settings, "activation: General", *rules])]
    return "\n".join([*lines, ""])
