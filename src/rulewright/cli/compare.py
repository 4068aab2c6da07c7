"""`rulewright compare`: learners on tables, under the same folds."""

from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulewright.cli.options import Group, MetricName, Outcome, Output, Seed, TableOptions, Time
from rulewright.errors import InputError, concerning


def compare(
    *tables: Annotated[Path, Parameter(allow_leading_hyphen=False)],
    learner: tuple[str, ...] = (),
    output: Output = None,
    folds: int = 5,
    metric: MetricName = None,
    max_conditions: int | None = None,
    time: Time = None,
    group: Group = None,
    seed: Seed = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    outcome: Outcome = Outcome(),  # noqa: B008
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
    from rulewright.cli.compare_display import ProgressLines, comparison_text, save_csv
    from rulewright.cli.inputs import read_problems, refuse_overwrite, table_names
    from rulewright.cli.warm_up import compile_ahead
    from rulewright.data.folds import fold_table
    from rulewright.design.learner_files import named_recipes, resolve_learner
    from rulewright.evaluation.comparison import compare_contenders
    from rulewright.evaluation.cross_validation import PlanContender
    from rulewright.evaluation.metrics import metric_for
    from rulewright.learning.guidance import make_guidance
    from rulewright.learning.plan import Plan

    refuse_overwrite(output, *tables, *learner)
    if len({path.resolve() for path in tables}) < len(tables):
        raise InputError("A table is given twice, and would count twice in the ranks and tests.")
    chosen = {each.name or f"sentence {n}": each.recipe for n, each in enumerate(map(resolve_learner, learner), 1)}
    problems, folded = read_problems(tables, reading, time=time, group=group, outcome=outcome), []
    for name, problem in zip(table_names(tables, problems), problems, strict=True):
        with concerning(name):
            dataset = problem.dataset().with_positive()
        folded.append(fold_table(name, dataset, folds, seed))
    schema = folded[0].dataset.schema
    guidance = make_guidance(schema, max_conditions, loss=outcome.loss, quantile=outcome.quantile)
    recipes = chosen or named_recipes(schema.task)
    contenders = {name: PlanContender(Plan(recipe, seed, guidance)) for name, recipe in recipes.items()}
    compile_ahead([] if scheduler else recipes.values(), jobs)
    comparison = compare_contenders(
        folded,
        contenders,
        None if metric is None else partial(metric_for, metric, loss=guidance.loss),
        loss=guidance.loss,
        n_jobs=jobs,
        scheduler=scheduler,
        progress=ProgressLines(),
    )
    print(comparison_text(comparison))
    if output is not None:
        save_csv(comparison, output)
