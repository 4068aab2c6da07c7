"""`rulewright learn`: rules from one table, and how well such rules do on rows they have not seen."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import cyclopts
from cyclopts import Parameter

from rulewright.cli.options import Group, Output, Seed, TableOptions, Time, validation_manner
from rulewright.errors import InputError


@Parameter(name="*", group=cyclopts.Group("Your own knowledge", sort_key=0), show_default=False, negative_iterable=())
@dataclass(frozen=True, kw_only=True)
class Knowledge:
    """What the user requires of the model.

    Parameters
    ----------
    max_conditions
        A hard limit on the conditions in all rules together.
    class_weight
        "balanced", or CLASS=WEIGHT. Repeat for several classes.
    forbid
        A column that no rule may test. Repeat for several.
    increasing
        A column that may only raise the outcome: the number, or the later of two classes. Repeat for several.
    decreasing
        A column that may only lower the outcome. Repeat for several.
    start_from
        A model or a text file whose rules are kept and built on.
    refit
        A model or its edited text. Its rules stay as they are, and only their weights are fitted.
    fuzzy_sets
        A JSON file of named sets, such as {"age": {"old": [50, 70, null, null]}}.
    """

    max_conditions: int | None = None
    class_weight: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    start_from: Path | None = None
    refit: Path | None = None
    fuzzy_sets: Path | None = None


def learn(
    table: Path | None = None,
    *,
    output: Output = None,
    learner: str | None = None,
    list_learners: Annotated[bool, Parameter(negative=(), show_default=False)] = False,
    validate: bool = True,
    folds: int = 5,
    time: Time = None,
    group: Group = None,
    seed: Seed = 0,
    jobs: int | None = None,
    knowledge: Knowledge = Knowledge(),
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
    jobs
        The number of threads. By default, one for each core.
    """
    if table is None and learner is None and not list_learners:
        raise InputError("Give a table to learn from, as in: rulewright learn table.csv")
    # Numerical libraries load only now, so that help is quick.
    from rulewright.cli.inputs import read_problem, refuse_overwrite, refuse_table_name
    from rulewright.cli.learn_steps import learn_and_print, make_plan, print_learners
    from rulewright.data.dataset import make_dataset
    from rulewright.data.folds import dataset_folds
    from rulewright.design.learner_files import resolve_learner
    from rulewright.model.schema import folded

    if table is None or list_learners:
        print_learners(learner)
        return
    refuse_overwrite(output, table, learner, knowledge.start_from, knowledge.refit, knowledge.fuzzy_sets)
    refuse_table_name(output)
    chosen = None if learner is None else resolve_learner(learner)
    problem = read_problem(table, reading, time=time, group=group)
    dataset = make_dataset(problem.features, problem.target, problem.task)
    unseen = set(map(folded, problem.left_out)) - set(map(folded, dataset.schema.positions))
    forbid = tuple(name for name in knowledge.forbid if folded(name) not in unseen)
    plan = make_plan(dataset.schema, chosen, replace(knowledge, forbid=forbid), seed)
    splits = dataset_folds(dataset, folds, seed, groups=problem.groups, time=problem.time) if validate else []
    manner = validation_manner(time, group)
    learn_and_print(plan, dataset, splits, chosen, manner, output, jobs)
