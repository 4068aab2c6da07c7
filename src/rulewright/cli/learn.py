"""`rulewright learn`: rules from one table, and how well such rules do on rows they have not seen."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulewright.cli.options import (
    Group,
    Knowledge,
    MetricName,
    Outcome,
    Output,
    Seed,
    TableOptions,
    Time,
    validation_manner,
)
from rulewright.errors import InputError


def learn(
    table: Path | None = None,
    *,
    output: Output = None,
    learner: str | None = None,
    list_learners: Annotated[bool, Parameter(negative=(), show_default=False)] = False,
    validate: bool = True,
    folds: int = 5,
    sizes: Annotated[bool, Parameter(negative=(), show_default=False)] = False,
    out_of_fold: Path | None = None,
    resamples: int | None = None,
    metric: MetricName = None,
    threshold: float | None = None,
    cost: Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)] = (),
    time: Time = None,
    group: Group = None,
    seed: Seed = 0,
    jobs: int | None = None,
    outcome: Outcome = Outcome(),  # noqa: B008
    knowledge: Knowledge = Knowledge(),  # noqa: B008
    reading: TableOptions = TableOptions(),  # noqa: B008
) -> None:
    """Learn a readable rule model from a table.

    Parameters
    ----------
    table
        The table's file, or - for standard input.
    output
        Where to save the model.
    learner
        A name, a learner's file or a sentence; it is also printed. Without a table it is only printed.
    list_learners
        Print the named learners.
    validate
        Measure by cross-validation how well the learner predicts this table.
    folds
        The folds of the cross-validation.
    threshold
        For two classes: the probability from which the model predicts the positive one.
    cost
        What a mistake costs, as missed=10 or false_alarm=2; the other costs 1. This sets the threshold.
    sizes
        Also cross-validate at 5, 10, 20 and 40 conditions, to help choose --max-conditions.
    out_of_fold
        A CSV file for each row's cross-validated prediction and its truth, in the form that combine takes.
    resamples
        Learn again from this many resamples, such as 200, to give each weight an interval and say how often each rule
        is found. The saved model keeps these figures for its report.
    jobs
        The number of threads. By default, one for each core.
    """
    if table is None and learner is None and not list_learners:
        raise InputError("Give a table to learn from, as in: rulewright learn table.csv")
    # Numerical libraries load only now, so that help is quick.
    from rulewright.cli.console import note
    from rulewright.cli.inputs import read_problems, refuse_overwrite, refuse_table_name
    from rulewright.cli.learn_inputs import (
        check_directions,
        check_out_of_fold,
        costs_of,
        make_plan,
        read_as_before,
        read_as_carried,
        shown_metrics,
    )
    from rulewright.cli.learn_steps import (
        learn_and_print,
        print_learners,
        print_resampled,
        print_sizes,
        save_out_of_fold,
    )
    from rulewright.cli.warm_up import compile_ahead
    from rulewright.data.folds import FoldedTable, make_folds
    from rulewright.design.learner_files import resolve_learner
    from rulewright.evaluation.resampling import check_resamples
    from rulewright.model.schema import folded

    if table is None or list_learners:
        print_learners(learner)
        return
    if sizes and (not validate or knowledge.refit):
        raise InputError("--sizes cross-validates a learner, so it goes with neither --no-validate nor --refit.")
    for written in (output, out_of_fold):
        refuse_overwrite(written, table, learner, knowledge.start_from, knowledge.refit, knowledge.fuzzy_sets)
    if out_of_fold is not None:
        check_out_of_fold(out_of_fold, output, validate=validate, survival=outcome.event is not None)
    if resamples is not None:
        check_resamples(resamples)
    refuse_table_name(output)
    chosen = None if learner is None else resolve_learner(learner)
    reading, outcome = read_as_before(knowledge.refit or knowledge.start_from, reading, outcome)
    reading = read_as_carried(chosen, reading)
    (problem,) = read_problems([table], reading, time=time, group=group, outcome=outcome)
    dataset = problem.dataset()
    unseen = set(map(folded, problem.left_out)) - set(map(folded, dataset.schema.positions))
    forbid = tuple(name for name in knowledge.forbid if folded(name) not in unseen)
    plan = make_plan(dataset.schema, chosen, replace(knowledge, forbid=forbid), seed, outcome)
    plan = replace(plan, threshold=threshold, costs=costs_of(cost))
    dataset = plan.with_positive(dataset)
    check_directions(plan, dataset, named=outcome.positive is not None)
    metrics = shown_metrics(plan, dataset.schema, metric)
    if validate and (cause := plan.flattery(dataset)):
        if sizes or out_of_fold is not None:
            raise InputError(f"{'--sizes' if sizes else '--out-of-fold'} needs rows that are held out, but {cause}.")
        note(f"There is no held-out figure, since {cause}.")
        validate = False
    with_folds = FoldedTable(problem.name, dataset, make_folds(dataset, folds, seed) if validate else [])
    compile_ahead([plan.method], jobs)
    model, held_out = learn_and_print(plan, with_folds, chosen, validation_manner(time, group), metrics, output, jobs)
    if out_of_fold is not None:
        save_out_of_fold(held_out, out_of_fold)
    if resamples is not None:
        print_resampled(plan, model, dataset, resamples, output, jobs)
    if sizes:
        print_sizes(plan, with_folds, metrics, jobs)
