"""What must hold of a model from a file before a kernel, which checks nothing, may run it."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import pairwise
from math import isclose
from typing import get_args

from msgspec.structs import astuple

from rulewright.errors import InputError, concerning, suggestion
from rulewright.model.combiner_rules import Blend, BlendRule, BlendRuleBase, Linear, NonNegative, Signal, models_in
from rulewright.model.decisions import threshold_of
from rulewright.model.fingerprint import Fingerprint
from rulewright.model.links import LARGEST_EXPONENT, LINKS
from rulewright.model.rule_base import RuleBase
from rulewright.model.rules import Condition, Rule
from rulewright.model.schema import Column, LossName, Schema
from rulewright.model.sets import AnyOf, Categories, Falling, Gaussian, Known, Missing, Rising, Trapezoid

# Sums, differences and products of numbers up to this cannot overflow.
_LARGEST = 1e100
# Far deeper than any search goes, and far from Python's limit on recursion.
_DEEPEST_BLEND = 100


def require(holds: object, problem: str) -> None:
    if not holds:
        raise InputError(problem)


def check_numbers(numbers: Iterable[float]) -> None:
    require(all(abs(number) <= _LARGEST for number in numbers), f"a number is beyond ±{_LARGEST:g}.")


def _check_distinct(items: Sequence[Hashable], noun: str) -> None:
    for item, count in Counter(items).most_common(1):
        require(count == 1, f"the {noun} {item!r} is listed twice.")


def _check_known(name: str, known: Collection[str], noun: str) -> None:
    if name not in known:
        raise InputError(f"there is no {noun} {name!r}.{suggestion(name, known)}")


def _check_categories(names: Iterable[str], column: Column) -> None:
    for name in sorted(set(names).difference(column.categories)):
        raise InputError(f"the column {column.name!r} has no category {name!r}.{suggestion(name, column.categories)}")


def check_column(column: Column) -> None:
    require(column.kind == "category" or not column.categories, f"{column.name!r} cannot have categories.")
    require(column.kind == "category" or not column.ordered, f"only categories can be ordered, not {column.name!r}.")
    _check_distinct([*column.categories, *(seen for seen, _ in column.spellings)], "category")
    _check_categories((meant for _, meant in column.spellings), column)
    require(column.decimal in ("", ".", ","), f"the decimal mark of {column.name!r} must be a point or a comma.")
    known_order = column.date_order in ("", "dmy", "mdy", "ymd") or "%" in column.date_order
    require(known_order, f"the dates of {column.name!r} must be dmy, mdy, ymd or a pattern such as %Y%m%d.")
    require(0 <= column.first_year < 9900, f"the years of {column.name!r} must have four digits.")
    require(len(column.span) in (0, 2), f"the span of {column.name!r} needs its two ends.")
    in_order = all(list(numbers) == sorted(numbers) for numbers in (column.span, column.cuts))
    require(in_order, f"the span and cuts of {column.name!r} must go from smallest to largest.")
    shares = (*column.shares, column.gap_share or 0)
    require(all(0 <= share <= 1 for share in shares), f"the shares of {column.name!r} must be from 0 to 1.")
    parts = len(column.categories or column.cuts) + 1
    require(len(column.shares) in (0, parts), f"{column.name!r} needs {parts} shares, or none.")


def check_schema(schema: Schema) -> None:
    _check_distinct([column.name for column in schema.columns], "column")
    _check_distinct(schema.classes, "class")
    require(len({isinstance(label, str) for label in schema.classes}) < 2, "the classes mix text and numbers.")
    for column in filter(None, (*schema.columns, schema.target_reading)):
        check_column(column)
    Schema(tuple(column for column in schema.columns if not column.expression)).with_derived(schema.derived_columns)


def check_fingerprint(trace: Fingerprint | None) -> None:
    if trace is not None:
        require(trace.majorities and 0 <= trace.agreement <= 1, "`trained_on` is incomplete.")


def _check_region(region: Rising | Falling | Trapezoid | Gaussian | AnyOf, name: str) -> None:
    if isinstance(region, AnyOf):
        require(region.parts, f"the union on {name!r} has no parts.")
        for part in region.parts:
            _check_region(part, name)
        return
    numbers = astuple(region)
    check_numbers(numbers)
    if isinstance(region, Gaussian):
        require(region.width > 0, f"the width on {name!r} must be above 0.")
    else:
        require(list(numbers) == sorted(numbers), f"the bounds on {name!r} must go from smallest to largest.")


def check_condition(condition: Condition, columns: Mapping[str, Column]) -> None:
    name = condition.column
    _check_known(name, columns, "column")
    column = columns[name]
    require(0 <= condition.gap <= 1, f"the fit of a gap in {name!r} must be from 0 to 1.")
    if isinstance(condition.set, Categories):
        require(column.kind == "category", f"{name!r} holds {column.kind}s, so it needs bounds, as in `high (1 → 2)`.")
        _check_categories(condition.set.values, column)
    elif not isinstance(condition.set, Missing | Known):
        require(
            column.kind != "category" or column.ordered,
            f"{name!r} holds categories, so it needs a list, as in `one of {{a, b}}`.",
        )
        _check_region(condition.set, name)


def _check_weights(weights: Sequence[float], model: RuleBase) -> None:
    outputs = model.n_totals
    require(len(weights) == outputs, f"there are {len(weights)} weights where {outputs} are needed.")
    check_numbers(weights)
    require(model.inference == "add" or min(weights) >= 0, "a vote cannot be negative.")
    if model.link_function.multiplies:
        require(max(map(abs, weights)) <= LARGEST_EXPONENT, "a factor is too large, or too near to 0.")


def _check_link(model: RuleBase) -> None:
    if model.link is not None:
        _check_known(model.link, LINKS, "link")
        link = model.link_function
        suits = link.for_classes == bool(model.schema.classes) and model.inference in link.headings
        require(suits, f"the link {model.link!r} does not go with {model.schema.task} by {model.inference!r}.")


def check_outcome(model: RuleBase) -> None:
    """What a threshold, grades and survival need."""
    schema, two = model.schema, len(model.schema.classes) == 2
    if schema.positive is not None and schema.event is None:
        require(two and schema.positive in schema.classes, f"{schema.positive!r} is not one of two classes.")
    require(
        model.link != "odds" or (two and schema.positive is not None), "odds need two classes, one of them positive."
    )
    if model.threshold is not None:
        require(two and schema.positive is not None, "a threshold needs two classes, and `positive` to name one.")
        require(0 < model.threshold < 1, "a threshold must lie between 0 and 1.")
    if model.costs:
        require(model.threshold is not None, "costs go with a threshold.")
        implied = threshold_of(dict(model.costs))
        require(isclose(implied, model.threshold or 0, rel_tol=1e-3), f"these costs give a threshold of {implied:.6g}.")
    if model.loss is not None:
        _check_known(model.loss, get_args(LossName), "loss")
    require((model.loss == "quantile") == (model.quantile is not None), "`quantile` goes with `loss quantile`.")
    require(model.quantile is None or 0 < model.quantile < 1, "a quantile must lie between 0 and 1.")
    require(
        schema.task == "regression" or not (model.loss or schema.exposure), "only a number has a loss or an exposure."
    )
    if model.ceiling is not None:
        check_numbers([model.ceiling])
        require(model.link == "log" and model.ceiling > 0, "a ceiling is above 0, for a number whose rules multiply.")
    if schema.grades:
        require(Counter(schema.grades) == Counter(schema.classes), "the grades and the classes differ.")
    grades, shares = zip(*model.start, strict=True) if model.start else ((), ())
    require(
        grades == (schema.grades if model.link == "ordinal" else ()), "`start` must list the grades in their order."
    )
    require(all(1e-101 < share <= 1 for share in shares), "each grade's share must be above 0, and at most 1.")
    require(model.link != "ordinal" or len(grades) > 1, "there must be two grades or more.")
    timed = (model.link == "hazard", schema.task == "survival", bool(model.survival))
    require(all(timed) or not any(timed), "rules for a hazard go with an `event` and `survival`.")
    times, shares = zip(*model.survival, strict=True) if model.survival else ((), ())
    check_numbers(times)
    require(
        all(a < b for a, b in pairwise(times)) and min(times, default=0) >= 0, "times of survival must rise from 0."
    )
    require(all(a >= b > 0 for a, b in pairwise([1, *shares])), "survival must fall from 1, and stay above 0.")


def check_base(model: RuleBase) -> None:
    require(model.schema.classes or model.inference == "add", "only classes can be voted for.")
    _check_link(model)
    _check_weights(model.base, model)
    require(model.link not in ("ordinal", "hazard") or not any(model.base), "this kind of model has a base of 0.")
    require(model.link != "odds" or abs(model.base[1] - model.base[0]) <= 36, "the starting risk is too near 0 or 1.")
    require(model.inference == "add" or max(model.base) > 0, "some class needs a share for when no rule fits.")


def check_rule(rule: Rule, model: RuleBase, columns: Mapping[str, Column], stretching: bool) -> None:
    for condition in rule.conditions:
        check_condition(condition, columns)
    _check_weights(rule.weights, model)
    shares = (*rule.prefix_certainties, rule.coverage or 0, rule.precision or 0)
    require(all(0 <= share <= 1 + 1e-6 for share in shares), "certainties, coverage and precision must be from 0 to 1.")
    if stretching:
        require(model.inference != "add", "only rules that vote have certainties.")
        require(
            len(rule.prefix_certainties) == len(rule.conditions),
            f"each of the {len(rule.conditions)} conditions needs one certainty, but {len(rule.prefix_certainties)} "
            "are given.",
        )


def _check_summary(model: RuleBase) -> None:
    if (summary := model.summary) is None:
        return
    whole = len(summary.typical_fits) == sum(len(rule.conditions) for rule in model.rules)
    whole &= len(summary.importances) in (0, len(model.tested_columns)) and summary.rows > 0
    shares = (*summary.typical_fits, *summary.importances)
    require(whole and all(0 <= share <= 1 for share in shares), "`summary` is not of these rules. Delete it.")
    if summary.score:
        check_column(summary.score)


def _check_resampled(model: RuleBase) -> None:
    if (sure := model.resampled) is not None:
        whole = len(sure.lower) == len(sure.upper) and {len(sure.lower), len(sure.found)} <= {0, model.n_rules}
        require(whole and all(0 <= share <= 1 for share in sure.found), "`resampled` is not of these rules. Delete it.")


def check_rule_model(model: RuleBase) -> None:
    check_schema(model.schema)
    check_fingerprint(model.trained_on)
    require(model.bands is None or model.bands.is_whole(), "`bands` is incomplete.")
    check_outcome(model)
    with concerning("the base"):
        check_base(model)
    columns, stretching = model.schema.by_name(), model.stretching
    for number, rule in enumerate(model.rules, 1):
        with concerning(f"rule {number}"):
            check_rule(rule, model, columns, stretching)
    _check_summary(model)
    _check_resampled(model)


def check_members(model: BlendRuleBase) -> None:
    _check_distinct([member.name for member in model.members], "model")
    columns, outputs = model.schema.by_name(), model.schema.n_outputs
    for member in model.members:
        count = len(member.columns)
        require(count == outputs or (count, outputs) == (1, 2), f"the model {member.name!r} needs {outputs} columns.")
        for name in member.columns:
            _check_known(name, columns, "column")
            require(columns[name].kind == "number", f"the column {name!r} must hold numbers.")
            require(not columns[name].expression, f"the column {name!r} is derived, so it is no model's prediction.")


def _check_signal(signal: Signal, model: BlendRuleBase) -> None:
    require(0 <= signal.output < model.schema.n_outputs, f"there is no class at position {signal.output}.")
    if signal.kind in ("prediction", "departure"):
        _check_known(signal.model, model.positions, "listed model")
    require(signal.kind != "departure" or len(model.members) > 1, "a departure needs two models or more.")
    require(signal.kind != "blend" or not model.rules[0].is_gated, "`blend` needs a first rule that is always on.")


def _check_blend(blend: Blend, outputs: int, depth: int = 0) -> None:
    if isinstance(blend, Linear):
        require(len(blend.models) == len(blend.weights), "each model needs one weight.")
        require(len(blend.offsets) == outputs, f"there are {len(blend.offsets)} offsets where {outputs} are needed.")
        check_numbers((*blend.weights, *blend.offsets, blend.median))
        return
    require(blend.parts, "an average needs something to average.")
    require(depth < _DEEPEST_BLEND, f"averages can nest at most {_DEEPEST_BLEND} deep.")
    for part in blend.parts:
        if not isinstance(part, str):
            _check_blend(part, outputs, depth + 1)


def check_blend_rule(rule: BlendRule, model: BlendRuleBase) -> None:
    for gate in rule.gates:
        _check_signal(gate.signal, model)
        _check_region(gate.set, gate.signal.model or gate.signal.kind)
    for condition in rule.conditions:
        check_condition(condition, model.schema.by_name())
        require(
            condition.column not in model.member_columns, f"{condition.column!r} is a model's, so it is no context."
        )
    _check_blend(rule.blend, model.schema.n_outputs)
    require(not (rule.otherwise and rule.is_gated), "a rule for `otherwise` has no conditions.")
    if model.shares_missing:
        require(isinstance(rule.blend, Linear), "with `shares_missing`, each blend is a weighted sum.")
    else:
        newer = rule.conditions or rule.otherwise or (isinstance(rule.blend, Linear) and rule.blend.median)
        require(not newer, "context, `otherwise` and a weight on the median need `shares_missing`.")
    for name in models_in(rule.blend):
        _check_known(name, model.positions, "listed model")
    require(0 <= rule.certainty <= _LARGEST, "a certainty cannot be negative.")


def check_combiner(model: BlendRuleBase) -> None:
    check_schema(model.schema)
    check_fingerprint(model.trained_on)
    require(model.bands is None or model.bands.is_whole(), "`bands` is incomplete.")
    require(model.members and model.rules, "a combiner needs at least one model and one rule.")
    require(len(model.schema.classes) != 1, "one class is too few.")
    check_members(model)
    if summary := model.summary:
        whole = [column.name for column in summary.members] == list(model.positions) and summary.rows > 0
        require(whole, "`summary` is not of these models. Delete it.")
        for column in (summary.score, *summary.members):
            check_column(column)
    check_numbers([model.origin, model.log_floor or 0, model.reach or 0, model.margin])
    require(min(model.reach or 0, model.margin) >= 0, "`reach` and `margin` cannot be negative.")
    require(model.nonnegative in get_args(NonNegative), "`nonnegative` is `always` or `with the median`.")
    require(model.quantile is None or 0 < model.quantile < 1, "a quantile must lie between 0 and 1.")
    for_numbers = model.reach is not None or model.nonnegative or model.tasks or model.quantile
    require(
        not (for_numbers and model.schema.classes),
        "`reach`, `nonnegative`, `quantile` and `tasks` are not for classes.",
    )
    if model.log_floor is not None:
        require(model.log_floor > 0, "a floor must be above 0.")
    for number, rule in enumerate(model.rules, 1):
        with concerning(f"rule {number}"):
            check_blend_rule(rule, model)
