"""From the options of `rulewright learn` to its plan: how the table is read, what is fitted, and what is shown."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from rulewright.cli.console import note
from rulewright.cli.options import Knowledge, Outcome, TableOptions
from rulewright.data.dataset import Dataset
from rulewright.design.learner_files import Learner, resolve_learner
from rulewright.errors import InputError, option
from rulewright.evaluation.metrics import Metric, headlines, metric_for
from rulewright.learning.guidance import column_named, make_guidance, make_loss
from rulewright.learning.plan import Plan
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import Schema, folded
from rulewright.model.storage import load
from rulewright.model.text.words import label_text


def read_as_before(path: Path | None, reading: TableOptions, outcome: Outcome) -> tuple[TableOptions, Outcome]:
    """A table that refits or extends a model is read as the model's own was, unless the user says otherwise."""
    try:
        model = load(path) if path else None
    except (InputError, OSError):  # Bare rules make sense only beside the table. Any fault is reported then.
        model = None
    if not isinstance(model, RuleModel):
        return reading, outcome
    schema = model.schema
    ordered = {folded(order.partition("=")[0]) for order in outcome.order}
    orders = [
        f"{column.name}={','.join(column.categories)}"
        for column in schema.columns
        if column.ordered and column.name in model.used_columns and folded(column.name) not in ordered
    ]
    if outcome.event and outcome.positive is None and schema.event and schema.positive is not None:
        outcome = replace(outcome, positive=str(schema.positive))
    if schema.task == "regression" and not outcome.event and folded(schema.target) not in ordered:
        reading = replace(reading, task=reading.task or "regression")  # Small counts would pass for classes.
    return _read_as(schema, reading), replace(outcome, order=(*outcome.order, *orders))


def read_as_carried(learner: Learner | None, reading: TableOptions) -> TableOptions:
    """A site is read as its family was, unless the user says otherwise."""
    return _read_as(learner.rules.schema, reading) if learner and learner.rules else reading


def _read_as(schema: Schema, reading: TableOptions) -> TableOptions:
    columns = [*schema.columns, *filter(None, [schema.target_reading])]
    codes = tuple(dict.fromkeys([*reading.missing, *(code for column in columns for code in column.missing)]))
    conventions: dict[str, Any] = {
        field: getattr(reading, field) or next(filter(None, (getattr(column, field) for column in columns)), None)
        for field in ("decimal", "date_order")
    }
    return replace(reading, missing=codes, **conventions)


def make_plan(schema: Schema, learner: Learner | None, knowledge: Knowledge, seed: int, outcome: Outcome) -> Plan:
    class_weight = _class_weight(knowledge.class_weight, schema)
    if knowledge.refit is not None:
        if learner or knowledge != type(knowledge)(refit=knowledge.refit, class_weight=knowledge.class_weight):
            raise InputError("--refit keeps the rules as they are, so only --class-weight can guide it.")
        model = _model_for(schema, knowledge.refit)
        _check_same_loss(model, schema, outcome)
        return Plan(model, class_weight=class_weight)
    widened = schema.with_derived(
        make_guidance(schema, initial_rules=knowledge.start_from, derive=knowledge.derive).derived
    )
    rising, falling = (
        {column_named(name, widened) for name in names} for names in (knowledge.increasing, knowledge.decreasing)
    )
    if both := rising & falling:
        raise InputError(f"The column {min(both)!r} cannot be both increasing and decreasing.")
    monotone = dict.fromkeys(sorted(rising), 1) | dict.fromkeys(sorted(falling), -1)
    guidance = make_guidance(
        schema,
        knowledge.max_conditions,
        monotone,
        knowledge.start_from,
        knowledge.fuzzy_sets,
        loss=outcome.loss,
        quantile=outcome.quantile,
        toward=outcome.positive,
        derive=knowledge.derive,
        max_rule_length=knowledge.max_rule_length,
        missing_rules=knowledge.missing_rules,
    )
    moved = "the hazard" if schema.task == "survival" else schema.target
    if len(schema.classes) == 2:
        moved = f"the probability of {label_text(schema.classes[schema.positive_index])}"
    note(*(f"{name} may only {'raise' if sign > 0 else 'lower'} {moved}." for name, sign in monotone.items()))
    return Plan((learner or resolve_learner("default")).recipe, seed, guidance, knowledge.forbid, class_weight)


def _check_same_loss(model: RuleModel, schema: Schema, outcome: Outcome) -> None:
    """The options that learned a model may be given again when it is refitted."""
    if outcome.loss == "auto" and outcome.quantile is None:
        return
    asked = make_loss(schema, outcome.loss, outcome.quantile)
    own = model.loss or ("auto" if model.link == "log" else "squared_error")
    if (asked.name, asked.quantile) != (own, model.quantile):
        raise InputError("--refit keeps the model's own loss. To build on its rules with another, use --start-from.")


def check_directions(plan: Plan, dataset: Dataset, *, named: bool) -> None:
    """Unless the positive class is `named`, directions are about the later class, while the risk is the rarer one's."""
    if named or not plan.guidance.monotone or len(dataset.schema.classes) != 2 or dataset.schema.positive_index:
        return
    event, later = map(label_text, dataset.schema.classes)
    advice = f"If you mean the risk of {event}, add --positive {event}."
    if plan.threshold is not None or plan.costs:
        raise InputError(f"The directions would be about {later}, but the threshold about {event}. {advice}")
    note(f"These directions are about {later}, though the rules give the risk of {event}. {advice}")


def costs_of(settings: tuple[str, ...]) -> tuple[tuple[str, float], ...]:
    costs = {}
    for setting in settings:
        name, _, cost = setting.partition("=")
        try:
            costs[name.strip().replace("-", "_")] = float(cost)
        except ValueError:
            raise InputError(f"--cost takes missed=COST or false_alarm=COST, not {setting!r}.") from None
    return tuple(costs.items())


def shown_metrics(plan: Plan, schema: Schema, chosen: str | None) -> list[Metric]:
    """The one that gives the verdict comes first."""
    metrics = [metric_for(name, schema, plan.loss) for name in filter(None, (chosen, *headlines(schema, plan.loss)))]
    return list({metric.name: metric for metric in metrics}.values())


def _class_weight(settings: tuple[str, ...], schema: Schema) -> Any:
    if not settings:
        return None
    if not schema.classes:
        raise InputError(f"--class-weight needs classes, but {schema.target} is a number.")
    if settings == ("balanced",):
        return "balanced"
    labels, weights = {str(label): label for label in schema.classes}, {}
    for setting in settings:
        name, equals, weight = setting.rpartition("=")
        try:
            weights[labels.get(name, name)] = float(weight if equals else "")
        except ValueError:
            raise InputError(f'--class-weight takes "balanced" or CLASS=WEIGHT, not {setting!r}.') from None
    return weights


def _model_for(schema: Schema, path: Path) -> RuleModel:
    """A saved model, checked against this table's columns and classes by way of its text."""
    from rulewright.model.text.parsing import parse_model

    model = load(path, schema=schema)
    if isinstance(model, RuleModel):
        for role in ("event", "exposure"):
            if (name := getattr(model.schema, role)) and not getattr(schema, role):
                raise InputError(f"{path} was learned with {option(role, name)}, so it needs that to be refitted.")
        if model.link == "ordinal" and not schema.grades:
            raise InputError(f"{path} predicts grades, so it needs --task ordinal or --order to be refitted.")
    if isinstance(model, RuleModel) and model.schema != schema:
        model = parse_model(str(model), f"The rules of {path}", schema)
    if not isinstance(model, RuleModel):
        raise InputError(f"{path} is a combiner. To fit one, use rulewright combine.")
    return model


def check_out_of_fold(path: Path, output: Path | None, *, validate: bool, survival: bool) -> None:
    if not validate or survival:
        raise InputError("--out-of-fold saves the cross-validation's answers. It takes no --no-validate or --event.")
    if output is not None and path.resolve() == output.resolve():
        raise InputError("--out-of-fold and -o each need a file of their own.")
