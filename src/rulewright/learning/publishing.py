"""From learned rules to the model that is handed out: it answers for blanks, and says little about any one row."""

from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from rulewright.compiled import Floats, read_only
from rulewright.data.dataset import Dataset, sampled_rows
from rulewright.learning.monotone import cells_by_name
from rulewright.learning.summarising import summary_of
from rulewright.model.explaining.shares import mean_fits
from rulewright.model.expressions import evaluate
from rulewright.model.fingerprint import fingerprint
from rulewright.model.rule_model import RuleModel
from rulewright.model.rules import Condition, Rule
from rulewright.model.sets import Categories, Known, Missing
from rulewright.model.summaries.profiles import profiled, rounded_share, with_categories

# Shares are stored to a hundredth, which so many rows settle.
_SAMPLE_ROWS = 20_000
# A fit of 1 is printed as `or missing`, which is for what was learned from missing values.
_LARGEST_SHARE = 0.99
_OF_BLANKS = (Missing, Known)


def published(
    model: RuleModel, learned: Dataset, table: Dataset, given: Collection[Rule], observed: Dataset | None = None
) -> RuleModel:
    """`learned` holds the rows as the learner saw them, and `table` as they came, with any forbidden columns.

    If the learner saw missing values filled in, `observed` holds its rows as they were.
    """
    cells = _cells_of(model, learned)
    complete = {name for name, column in cells.items() if not np.isnan(column.min())}
    if observed is not None and observed is not learned:
        cells = _cells_of(model, observed)
    stated = {condition for rule in given for condition in rule.conditions if condition.gap == 1}
    if len(learned) > _SAMPLE_ROWS:
        learned = learned.take(sampled_rows(len(learned), _SAMPLE_ROWS, 0))
    learned = learned.with_derived(
        [each for each in model.derived_columns if each.name not in learned.schema.positions]
    )
    sample = read_only(learned.values.take([learned.schema.positions[name] for name in cells], axis=1))
    means = mean_fits(model, sample).tolist()
    rules = tuple(
        replace(
            rule,
            conditions=conditions,
            coverage=rule.coverage and rounded_share(rule.coverage),
            precision=rule.precision and rounded_share(rule.precision),
        )
        for rule, conditions in zip(model.rules, _with_typical_blanks(model, means, complete, stated), strict=True)
    )
    named = _named_categories(model)
    schema = table.schema.with_derived(model.derived_columns)
    columns = tuple(
        profiled(column, cells[column.name], named.get(column.name, ()))
        if column.name in cells
        else with_categories(column, ())
        for column in schema.columns
    )
    summary = summary_of(model, sample, means)
    trace = fingerprint(table.values, table.schema.columns)
    return replace(model, schema=replace(schema, columns=columns), rules=rules, trained_on=trace, summary=summary)


def _cells_of(model: RuleModel, rows: Dataset) -> dict[str, Floats]:
    """Of each column that the model reads or derives, without a copy of the table."""
    cells, columns = cells_by_name(rows), model.schema.by_name()
    return {
        name: cells[name] if name in cells else evaluate(columns[name].expression or name, cells)
        for name in model.matrix_columns
    }


def _named_categories(model: RuleModel) -> dict[str, set[str]]:
    named: dict[str, set[str]] = {}
    for rule in model.rules:
        for condition in rule.conditions:
            if isinstance(condition.set, Categories):
                named.setdefault(condition.column, set()).update(condition.set.values)
    return named


def _with_typical_blanks(
    model: RuleModel, means: list[float], complete: set[str], stated: set[Condition]
) -> list[tuple[Condition, ...]]:
    """In a `complete` column nothing was learned of blanks, so one fits a condition as the training rows do on average.

    `means` are `mean_fits`, so conditions on one column, such as the ends of an interval, are averaged together.
    """
    shares = iter(means)
    return [
        tuple(
            replace(condition, gap=min(rounded_share(share), _LARGEST_SHARE))
            if condition.column in complete and not isinstance(condition.set, _OF_BLANKS) and condition not in stated
            else condition
            for condition, share in zip(rule.conditions, shares, strict=False)
        )
        for rule in model.rules
    ]
