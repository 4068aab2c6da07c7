"""`rulewright compare`: learners on tables, under the same folds."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulewright.cli.options import Group, Output, Seed, TableOptions, Time
from rulewright.errors import InputError


def compare(
    *tables: Annotated[Path, Parameter(allow_leading_hyphen=False)],
    learner: tuple[str, ...] = (),
    output: Output = None,
    folds: int = 5,
    max_conditions: int | None = None,
    time: Time = None,
    group: Group = None,
    seed: Seed = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    reading: TableOptions = TableOptions(),  # noqa: B008
) -> None:
    """Compare learners on tables, under the same folds.

    Parameters
    ----------
    tables
        The tables' files.
    learner
        A name, a learner's file or a sentence. Repeat for several; the others are tested against the first. By
        default, every named learner that suits the task.
    output
        A CSV file for the results, with a row for each table and learner.
    folds
        The folds of each table.
    max_conditions
        A hard limit on the conditions of every model.
    jobs
        The number of threads. By default, one for each core.
    scheduler
        The address of a Dask scheduler to work on instead.
    """
    if not tables:
        raise InputError("Give at least one table, as in: rulewright compare table.csv --learner furia")
    # Numerical libraries load only now, so that help is quick.
    from rulewright.cli.compare_steps import ProgressLines, comparison_text, learners_for, named_tables, save_csv
    from rulewright.cli.inputs import read_problems, refuse_overwrite
    from rulewright.design.learner_files import resolve_learner
    from rulewright.evaluation.comparison import compare_learners
    from rulewright.learning.guidance import make_guidance
    from rulewright.learning.plan import Plan

    refuse_overwrite(output, *tables, *learner)
    chosen = [resolve_learner(each) for each in learner]
    problems = read_problems(tables, reading, time=time, group=group)
    prepared = named_tables(tables, problems, folds, seed)
    guidance = make_guidance(next(iter(prepared.values()))[0].schema, max_conditions)
    plans = {name: Plan(recipe, seed, guidance) for name, recipe in learners_for(problems[0].task, chosen).items()}
    comparison = compare_learners(prepared, plans, n_jobs=jobs, scheduler=scheduler, progress=ProgressLines())
    print(comparison_text(comparison))
    if output is not None:
        save_csv(comparison, output)
