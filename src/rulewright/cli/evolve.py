"""`rulewright evolve`."""

import signal
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

import cyclopts
from cyclopts import Parameter

from rulewright.cli.console import note
from rulewright.cli.options import Group, Outcome, Seed, TableOptions, Time
from rulewright.errors import InputError


@Parameter(name="*", group=cyclopts.Group("Search settings (defaults depend on the grammar)", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The fields of `SearchSettings` that a user can set.

    Parameters
    ----------
    population
        Individuals in each generation.
    folds
        Folds of each table that a candidate is cross-validated on.
    repeats
        Times that the folds are drawn. More cost more, and leave less to luck.
    metric
        Any of `learn`'s. By default log loss, concordance, r2, or the loss's own. An error in the target's units is
        divided by the best constant's.
    max_conditions
        A limit on every model that a candidate makes.
    max_rows
        Larger tables are sampled down to this many rows.
    start
        Begin from all named learners, from those that were not themselves evolved, or from none.
    strategy
        Evolve derivation trees or codon genomes, or search at random for comparison.
    initialisation
        How the first codon genomes are made.
    crossover
        The chance that an offspring has two parents.
    mutation
        The chance of a change: for a tree as a whole, or for each codon.
    racing
        Drop hopeless candidates on small samples, or after a few folds.
    verdict
        Keep a quarter of the rows from the search, and give the default learner unless the winner beats it there.
    invent
        Begin by breeding derived columns, such as ratios, from the numbers that all the tables have.
    breed
        On one table, spend most of the work on breeding its rules and their formulas.
    carry
        On sites with the same columns, evolve a learner that carries their rules to a new site. It is on for those.
    site_rows
        The rows that a new site is expected to learn from, by default 200.
    size_price
        The score that the winner gives up to halve its conditions.
    work_price
        The score that a candidate gives up to halve its fitting work.
    max_work
        A cap on the work of a fit, in the unit that the front shows.
    """

    population: int | None = None
    folds: int | None = None
    repeats: int | None = None
    metric: str | None = None
    max_conditions: int | None = None
    max_rows: int | None = None
    start: Literal["named", "classic", "none"] | None = None
    strategy: Literal["trees", "codons", "random"] | None = None
    initialisation: Literal["sensible", "random"] | None = None
    crossover: float | None = None
    mutation: float | None = None
    racing: bool | None = None
    verdict: bool | None = None
    invent: bool | None = None
    breed: bool | None = None
    carry: bool | None = None
    site_rows: int | None = None
    size_price: float | None = None
    work_price: float | None = None
    max_work: float | None = None


def evolve(
    *tables: Path,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    # Takes several, or `--test unseen/*.csv` would quietly search all but the first.
    test: Annotated[tuple[Path, ...], Parameter(consume_multiple=True, show_default=False)] = (),
    table_by: str | None = None,
    grammar: str = "full",
    generations: int | None = None,
    time_limit: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    seed: Seed = 0,
    time: Time = None,
    group: Group = None,
    search: SearchOptions = SearchOptions(),
    outcome: Outcome = Outcome(),  # noqa: B008
    reading: TableOptions = TableOptions(),  # noqa: B008
) -> int:
    """Evolve a rule learner that suits a table, or a family of them.

    Parameters
    ----------
    tables
        The tables to search on.
    output
        The run's folder. It gets learner.json and, from one table, model.json. The same command again resumes the run.
    test
        Tables that the search never sees, to measure the winner on.
    table_by
        A column that divides a table into the sites of a family, such as hospitals, regions or months.
    grammar
        full, fuagge, agge, or a BNF file of your own.
    generations
        In all. A higher number extends a finished run. By default, about a minute's work.
    time_limit
        Seconds to search for, in place of that minute.
    jobs
        Threads; by default one for each core. The result does not depend on it.
    scheduler
        The address of a Dask scheduler to work on instead.
    """
    from rulewright.cli.evolve_display import ProgressLines, summary
    from rulewright.cli.inputs import read_problems, table_names
    from rulewright.cli.warm_up import compile_ahead
    from rulewright.design.search.loop import Budget, Search
    from rulewright.design.search_settings import PAPER_GRAMMARS
    from rulewright.learning.named import named_learners

    budget = Budget(generations, time_limit)
    if not tables:
        raise InputError("Name at least one table to search on, before any --test.")
    paths = [*tables, *test]
    problems = read_problems(paths, reading, time=time, group=group, table_by=table_by, outcome=outcome)
    named = list(zip(table_names(paths, problems), (each.dataset() for each in problems), strict=True))
    to_search, to_test = dict(named[: len(tables)]), dict(named[len(tables) :])
    searcher = Search(
        to_search, to_test, grammar, output, seed=seed, loss=outcome.loss, quantile=outcome.quantile, **asdict(search)
    )
    classifies = all(each.schema.task == "classification" for each in to_search.values())
    covers = grammar in PAPER_GRAMMARS or (grammar == "full" and classifies and not searcher.settings.carry)
    uses = {"default": grammar == "full", "furia": covers}
    compile_ahead([named_learners()[name] for name in uses if uses[name] and not scheduler], jobs)
    run = searcher.execute(budget, jobs, scheduler, ProgressLines())
    if searcher.stopped:
        note(f"Stopped by {searcher.stopped}, with the best learner so far. The same command resumes the search.")
    print(summary(run, output, outcome))
    return 128 + signal.Signals[searcher.stopped] if searcher.stopped in ("SIGINT", "SIGTERM") else 0
