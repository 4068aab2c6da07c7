"""`rulewright combine`: rules that say when to trust which models, and how they do on rows they have not seen."""

from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rulewright.cli.console import note, save_model
from rulewright.cli.options import Group, Output, Seed, TableOptions, Time, validation_manner

if TYPE_CHECKING:
    from rulewright.evaluation.cross_validation import HeldOut
    from rulewright.model.combiner import CombinerModel


def combine(
    table: Path,
    *,
    output: Output = None,
    method: Literal["auto", "profess", "gradient"] = "auto",
    validate: bool = True,
    time: Time = None,
    group: Group = None,
    seed: Seed = 0,
    reading: TableOptions = TableOptions(),  # noqa: B008
) -> None:
    """Combine several models from a table of their predictions and the truth.

    Parameters
    ----------
    table
        The table's file, or - for standard input. Each model has a column, or for classes the columns MODEL_CLASS.
    output
        Where to save the combiner.
    method
        auto fits a blend, and gated rules where they help. The others evolve averages, with and without gates.
    validate
        Measure the loss on held-out rows, beside the fixed blend, the mean and the best single model.
    """
    # Numerical libraries load only now, so that help is quick.
    from rulewright.cli.inputs import read_problem, refuse_overwrite, refuse_table_name
    from rulewright.combining.assessment import assess
    from rulewright.combining.fit import fit_combiner
    from rulewright.combining.table import prediction_table

    refuse_overwrite(output, table)
    refuse_table_name(output)
    problem = read_problem(table, reading, time=time, group=group, predictions=True)
    dataset = problem.dataset(infinity_is_missing=True)
    predictions = prediction_table(dataset)
    if bare := len(dataset) - len(predictions):
        note(f"Left out {bare:,} of {len(dataset):,} rows, which have no prediction from any model.")
    classes = dataset.schema.classes
    if classes and any(len(member.columns) == 1 for member in predictions.members):
        note(f"A model with one column gives the probability of {classes[1]}.")
    model, verdict = fit_combiner(predictions, method, seed)
    if output is not None:
        save_model(model, output, "combiner")
    print(model)
    _print_comment([verdict])
    _print_comment(_role_lines(model))
    if validate and len(predictions) > 1:
        manner = validation_manner(time, group)
        _print_comment(_loss_lines(assess(predictions, method, seed), bool(classes), manner))


def _print_comment(lines: list[str]) -> None:
    """All but the model prints as comments, so that the output loads as the model."""
    print("", *(f"# {line}" for line in lines), sep="\n", flush=True)


def _role_lines(model: "CombinerModel") -> list[str]:
    from rulewright.model.text.combiners import model_name

    lines = ["Roles: a selector helps to choose the rule, and a contributor is blended."]
    for role in ("both", "selector", "contributor", "can be dropped"):
        if names := [model_name(name) for name, its_role in model.roles.items() if its_role == role]:
            lines.append(f"  {role:<16}{', '.join(names)}")
    return lines


def _loss_lines(results: dict[str, "HeldOut"], of_classes: bool, manner: str) -> list[str]:
    from rulewright.evaluation.metrics import METRICS
    from rulewright.evaluation.verdict import score_error

    def with_error(value: str, error: float, style: str) -> str:
        return f"{value} ± {error:{style}}" if isfinite(error) else value

    metric, (our_name, ours) = METRICS["log_loss" if of_classes else "rmse"], next(iter(results.items()))
    folds = f"{len(ours.trials)} fold{'s' * (len(ours.trials) > 1)}"
    lines = [f"Held-out {metric.label} ± its standard error ({len(ours.clusters):,} rows, {folds}{manner}):"]
    for name, each in results.items():
        verdict, error = each.against(ours, metric), score_error(metric, each.outcomes, each.clusters)
        line = f"  {name:<20}{with_error(f'{verdict.score:.5g}', error, '.2g'):<24}"
        if each is not ours and verdict.baseline > 0:
            excess = f"{-verdict.gain / verdict.baseline:+.1%}"
            excess = with_error(excess, verdict.standard_error / verdict.baseline, ".1%")
            line += f"{excess} against {our_name}" if verdict.gain else "the same"
        lines.append(line.rstrip())
    return lines
