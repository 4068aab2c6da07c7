"""The work of `rulewright learn`. All but the model prints as comments, so that the output loads as the model."""

from pathlib import Path
from textwrap import fill, indent
from typing import TYPE_CHECKING, Any

import numpy as np

from rulewright.cli.console import note
from rulewright.compiled import CancelFlag
from rulewright.data.dataset import Dataset
from rulewright.data.folds import Fold
from rulewright.design.learner_files import Learner, resolve_learner
from rulewright.errors import InputError
from rulewright.evaluation.held_out import HeldOut, run_trial
from rulewright.learning.guidance import column_named, make_guidance
from rulewright.learning.named import named_learners
from rulewright.learning.plan import Plan
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import Schema
from rulewright.model.storage import load
from rulewright.model.text.words import label_text
from rulewright.parallel.workers import open_workers

if TYPE_CHECKING:
    from rulewright.cli.learn import Knowledge


def print_learners(chosen: str | None) -> None:
    if chosen is not None:
        print(resolve_learner(chosen))
        return
    for name, recipe in named_learners().items():
        print(fill(Learner(recipe).sentence, 110, initial_indent=f"{name:<11} ", subsequent_indent=" " * 12))
    note("For a learner's pseudocode: rulewright learn --learner NAME")


def make_plan(schema: Schema, learner: Learner | None, knowledge: "Knowledge", seed: int) -> Plan:
    class_weight = _class_weight(knowledge.class_weight, schema)
    if knowledge.refit is not None:
        if learner or knowledge != type(knowledge)(refit=knowledge.refit, class_weight=knowledge.class_weight):
            raise InputError("--refit keeps the rules as they are, so only --class-weight can guide it.")
        return Plan(_model_for(schema, knowledge.refit), class_weight=class_weight)
    rising, falling = (
        {column_named(name, schema) for name in names} for names in (knowledge.increasing, knowledge.decreasing)
    )
    if both := rising & falling:
        raise InputError(f"The column {min(both)!r} cannot be both increasing and decreasing.")
    monotone = dict.fromkeys(sorted(rising), 1) | dict.fromkeys(sorted(falling), -1)
    guidance = make_guidance(schema, knowledge.max_conditions, monotone, knowledge.start_from, knowledge.fuzzy_sets)
    outcome = f"the probability of {label_text(schema.classes[-1])}" if schema.classes else schema.target
    note(*(f"{name} may only {'raise' if sign > 0 else 'lower'} {outcome}." for name, sign in monotone.items()))
    return Plan((learner or resolve_learner("default")).recipe, seed, guidance, knowledge.forbid, class_weight)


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
    if isinstance(model, RuleModel) and model.schema != schema:
        model = parse_model(str(model), f"The rules of {path}", schema)
    if not isinstance(model, RuleModel):
        raise InputError(f"{path} is a combiner. To fit one, use rulewright combine.")
    return model


def _fit(shared: tuple[Plan, Dataset], fold: Fold | None, cancel: CancelFlag) -> Any:
    plan, dataset = shared
    return plan.learn(dataset, cancel) if fold is None else run_trial(plan, dataset, fold, cancel)


def learn_and_print(
    plan: Plan,
    dataset: Dataset,
    folds: list[Fold],
    learner: Learner | None,
    manner: str,
    output: Path | None,
    jobs: int | None,
) -> None:
    with open_workers((plan, dataset), jobs) as workers:
        results = workers.map(_fit, [None, *folds])
        model = next(results)
        # Saved at once: whoever stops a long validation keeps the model.
        if output is not None:
            model.save(output)
            note(f"Saved the model to {output}.")
        if learner is not None:
            print(_comment(str(learner)), end="\n\n")
        print(model, flush=True)
        trials = list(results)
    if trials:
        lines = _verdict(HeldOut(trials, bool(dataset.schema.classes)), dataset.schema, manner)
        if isinstance(plan.method, RuleModel) or plan.guidance.initial_rules:
            lines.append("If the given rules were made from these rows, this figure flatters them.")
        print("", *map(_comment, lines), sep="\n")


def _comment(text: str) -> str:
    return "\n".join(line.rstrip() for line in indent(text, "# ", lambda line: True).splitlines())


def _verdict(held_out: HeldOut, schema: Schema, manner: str) -> list[str]:
    ours, trivial, losses = held_out.measures(), held_out.trivial().measures(), held_out.fold_losses()
    heading = f"Cross-validated in {len(losses)} fold{'s' * (len(losses) > 1)}{manner}:"
    if not schema.classes:
        low, high, mean = (_digits(error) for error in (*np.sqrt([losses.min(), losses.max()]), ours["rmse"]))
        return [
            f"{heading} root mean squared error {mean} ({low} to {high} by fold), "
            f"mean absolute error {_digits(ours['mae'])}.",
            f"Always guessing the mean: {_digits(trivial['rmse'])} and {_digits(trivial['mae'])}.",
        ]
    return [
        f"{heading} accuracy {ours['accuracy']:.1%} ({1 - losses.max():.1%} to {1 - losses.min():.1%} by fold), "
        f"balanced accuracy {ours['balanced_accuracy']:.1%}.",
        f"Always guessing the largest class: {trivial['accuracy']:.1%} and {trivial['balanced_accuracy']:.1%}.",
    ]


def _digits(number: float) -> str:
    return f"{number:,.0f}" if 100 <= number < 1e15 else f"{number:.3g}"
