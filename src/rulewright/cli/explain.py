"""`rulewright explain`."""

from pathlib import Path

from rulewright.cli.console import note
from rulewright.cli.inputs import read_rows, refuse_overwrite
from rulewright.cli.options import FormatOptions, Output
from rulewright.errors import InputError
from rulewright.files import replacing

_ROWS_SHOWN = 5


def explain(
    model: Path,
    table: Path,
    /,
    *,
    row: tuple[int, ...] = (),
    output: Output = None,
    reading: FormatOptions = FormatOptions(),  # noqa: B008
) -> None:
    """Show why a model gives a row its answer: the row's values, the rules that fit it, and what each adds.

    Parameters
    ----------
    model
        A saved model, as JSON or text.
    table
        The rows, or - for standard input.
    row
        The row to explain, counted from 1 below the header. Repeat for several. By default, the first five.
    output
        A CSV file to write in place of the text. Without --row it explains every row.
    """
    from rulewright.export.explanations import write_explanations
    from rulewright.model.storage import load
    from rulewright.model.text.accounts import accounts

    refuse_overwrite(output, model, table)
    loaded = load(model)
    rows = read_rows(table, loaded.schema, loaded.used_columns, reading)
    for number in row:
        if not 1 <= number <= len(rows):
            raise InputError(f"There is no row {number}: the table's rows are numbered from 1 to {len(rows):,}.")
    chosen = rows.iloc[[number - 1 for number in row]] if row else rows
    if output is None:
        shown = chosen if row else chosen[:_ROWS_SHOWN]
        texts = zip(shown.index + 1, accounts(loaded, shown), strict=True)
        print(*(f"Row {number}: {text}" for number, text in texts), sep="\n\n")
        if len(shown) < len(chosen):
            note(f"These are {len(shown)} of {len(rows):,} rows. Choose with --row, or write all with -o FILE.csv.")
        return
    with replacing(output) as stream:
        write_explanations(loaded, chosen, stream)
    note(f"Wrote {output}.")
