"""What a user can say about a table. The docstrings are also the help of the commands and of `read_table`."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from rulewright.model.schema import LossName, Task

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
LetterCase = Literal["keep", "ignore"]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How a file is laid out and spelled. Each is worked out from the file unless given.

    Parameters
    ----------
    header
        Whether the first row holds the column names. Without one they are column1, column2, ...
    sheet
        The Excel sheet, by name or by number from 1.
    separator
        The character between cells, or "tab", or "spaces" for any run of them.
    skip_lines
        The number of lines above the table.
    pad_rows
        Read a row with too few cells as ending in gaps.
    encoding
        The text encoding, such as utf-8 or cp1252.
    decimal
        The decimal mark, "." or ",".
    date_order
        Whether 01/02/2024 starts with the day or the month, or 24/02/01 with the year.
    missing
        A further word that marks a gap, such as -999. There may be several.
    case
        Whether short codes such as AA, Aa and aa are different (keep) or the same (ignore).
    rename_duplicates
        Number the columns that share a name: x, x_2, x_3.
    """

    header: bool | None = None
    sheet: str | None = None
    separator: str | None = None
    skip_lines: int | None = None
    pad_rows: bool = False
    encoding: str | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    missing: tuple[str, ...] = ()
    case: LetterCase | None = None
    rename_duplicates: bool = False


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(FileOptions):
    """What the columns mean. A column is given by its name, or by its number from 1.

    Parameters
    ----------
    target
        The column to predict. By default the file's declared output, else one named target, class or label, else
        the last.
    task
        By default regression for a numeric target with many values, else classification. Ordinal is for classes
        that have an order.
    ignore
        A column to leave out. There may be several.
    use
        A column to learn from although it looks like an identifier, free text or a copy of the target.
    categorical
        A column to read as categories, whatever it holds.
    numeric
        A column to read as numbers. Its other cells become gaps.
    """

    target: str | None = None
    task: Task | None = None
    ignore: tuple[str, ...] = ()
    use: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class OutcomeOptions:
    """What kind of outcome the target is, and the columns that go with it.

    Parameters
    ----------
    positive
        Of two classes, the event whose risk the rules state; by default the rarer. With --event, the value which
        means that the event came.
    loss
        For a number. By default squared error, with rules that add or multiply as held-out rows decide.
    quantile
        The share of true values that the prediction should lie above, such as 0.9.
    exposure
        A column of how long each row was at risk. The rules then predict the target's rate.
    event
        A column of whether the event came. The target is then the time of the event, or of the last observation.
    order
        A column's or the target's categories from the lowest, as in "grade=I,II,III". Repeat for several.
    weight
        A column of how much each row matters.
    """

    positive: str | None = None
    loss: LossName = "auto"
    quantile: float | None = None
    exposure: str | None = None
    event: str | None = None
    order: tuple[str, ...] = ()
    weight: str | None = None


def documenting_options(function: Function) -> Function:
    """Ends the Parameters of a function's docstring with the entries above for the options that it takes."""
    described = "\n".join(inspect.getdoc(options) or "" for options in (FileOptions, ReadingOptions))
    entries = dict(re.findall(r"^(\w+)((?:\n    .+)+)", described, re.MULTILINE))
    added = "".join(f"\n{name}{entries[name]}" for name in inspect.signature(function).parameters if name in entries)
    function.__doc__ = (inspect.getdoc(function) or "").replace("\n\nReturns\n", f"{added}\n\nReturns\n")
    return function
