"""`rulewright explain`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from rulewright.cli.console import note
from rulewright.cli.inputs import files_of, read_long_rows, read_rows_keeping, refuse_overwrite
from rulewright.cli.options import FormatOptions, Output
from rulewright.errors import InputError
from rulewright.files import replacing

if TYPE_CHECKING:
    import pandas as pd

    from rulewright.export.explanations import Question
    from rulewright.model.storage import Model

_ROWS_SHOWN = 5


def explain(
    model: Path,
    table: Path,
    /,
    *,
    row: tuple[int, ...] = (),
    reasons: int | None = None,
    toward: str | None = None,
    reach: str | None = None,
    change: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    output: Output = None,
    keep: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    reading: FormatOptions = FormatOptions(),  # noqa: B008
) -> None:
    """Show why a model gives a row its answer: the rules that fit it, and each column's share of the answer.

    Parameters
    ----------
    model
        A saved model, as JSON or text.
    table
        The rows, or - for standard input.
    row
        The row to explain, counted from 1 below the header. Repeat for several. By default, the first five.
    reasons
        Name this many columns as each row's reasons, the largest share first.
    toward
        The class that shares and reasons count toward. By default the positive one of two, or else the row's own.
    reach
        Find the smallest change that gives the row this class.
    change
        A column that --reach may change. Repeat for several. By default it may change any.
    output
        A CSV file to write in place of the text. Without --row it explains every row.
    keep
        A column to copy into that file, such as an identifier. Repeat for several.
    """
    from rulewright.export.explanations import Question, write_explanations
    from rulewright.model.rule_model import RuleModel
    from rulewright.model.storage import load

    refuse_overwrite(output, model, *files_of(table))
    if change and reach is None:
        raise InputError("--change names a column for --reach. Add --reach CLASS.")
    if output is not None and toward is not None and reasons is None:
        raise InputError("In a file, --toward is for --reasons. Add --reasons N.")
    if keep and output is None:
        raise InputError("--keep copies a column into a file. Add -o FILE.csv.")
    loaded = load(model)
    if not isinstance(loaded, RuleModel) and (reasons, toward, reach) != (None, None, None):
        raise InputError("--reasons, --toward and --reach are for rule models, and this is a combiner.")
    if (rows := read_long_rows(table, loaded, reading)) is None:
        rows, kept = read_rows_keeping(keep, table, loaded.schema, loaded.used_columns, reading)
    elif keep:
        raise InputError("Forecasts in long form keep the columns that name their tasks, and take no --keep.")
    else:
        kept = rows[list(getattr(loaded, "tasks", ()))]
    # A frame without columns, which is all that a model without rules reads, would be taken for an array.
    rows = rows if len(rows.columns) else rows.assign(row=0)
    for number in row:
        if not 1 <= number <= len(rows):
            raise InputError(f"There is no row {number}: the table's rows are numbered from 1 to {len(rows):,}.")
    chosen = rows.iloc[[number - 1 for number in row]] if row else rows
    question = Question(reasons, toward, reach, change or None)
    if isinstance(loaded, RuleModel) and loaded.summary is None and (output is None or reasons is not None):
        if len(rows) == 1 and reasons is not None:
            raise InputError("This model holds no typical row, so its reasons need a table of more rows than one.")
        note("This model holds no typical row, so shares are measured from this table's average.")
        question = question._replace(typical=rows)
    if not isinstance(loaded, RuleModel) and loaded.sorts_quantiles:
        question = question._replace(answers=rows.assign(answer=loaded.predict(rows))["answer"])
    if output is None:
        shown = chosen if row else chosen[:_ROWS_SHOWN]
        print(*_texts(loaded, shown, question), sep="\n\n")
        if len(shown) < len(chosen):
            note(f"These are {len(shown)} of {len(rows):,} rows. Choose with --row, or write all with -o FILE.csv.")
        return
    with replacing(output) as stream:
        write_explanations(loaded, chosen, stream, question, kept)
    note(f"Wrote {output}.")


def _texts(model: "Model", rows: "pd.DataFrame", question: "Question") -> Iterator[str]:
    from rulewright.model.rule_model import RuleModel
    from rulewright.model.text.accounts import accounts
    from rulewright.model.text.reasons import reach_accounts, share_accounts

    parts = [accounts(model, rows, None if question.answers is None else question.answers[rows.index])]
    if isinstance(model, RuleModel):
        parts.append(share_accounts(model, rows, question.reasons, question.toward, question.typical))
        if question.reach is not None:
            parts.append(reach_accounts(model, rows, question.reach, question.change))
    for number, *texts in zip(rows.index + 1, *parts, strict=True):
        yield f"Row {number}: " + "\n".join(texts)
