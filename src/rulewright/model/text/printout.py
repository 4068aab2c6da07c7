"""What every kind of model does with its words: print, show in a notebook, save."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from textwrap import wrap
from typing import NamedTuple

import msgspec

from rulewright.files import PathLike, replacing, write_document
from rulewright.model.text.words import counted, name_text

# One very long rule should not push every other rule's outcome off the screen.
_WIDEST_ALIGNED = 100


class Line(NamedTuple):
    number: str
    premise: str
    outcome: str
    note: str = ""


def _aligned(lines: Sequence[Line]) -> list[str]:
    def width(cells: Iterable[str]) -> int:
        return max((len(cell) for cell in cells if len(cell) <= _WIDEST_ALIGNED), default=0)

    numbers, premises = max(1, width(line.number for line in lines)), width(line.premise for line in lines)
    outcomes = width(line.outcome for line in lines if line.note)
    return [
        f"{line.number:<{numbers}}  {line.premise:<{premises}}   THEN {line.outcome:<{outcomes}}   {line.note}".rstrip()
        for line in lines
    ]


class Printout(NamedTuple):
    """A model of any kind in words, ready to be laid out."""

    heading: str
    lines: list[Line]
    settings: list[str]
    notes: list[str]
    # What only a file needs: the columns in order, used or not, with all their categories.
    schema: list[str]
    # The derived columns that the rules test.
    definitions: Sequence[str] = ()

    def text(self) -> str:
        notes = wrap(" ".join(self.notes), 120, initial_indent="# ", subsequent_indent="# ")
        return "\n".join([self.heading, *self.definitions, *_aligned(self.lines), *self.settings, *notes])

    def file_text(self) -> str:
        return "\n".join([self.text(), "", *self.schema, ""])

    def html(self) -> str:
        rows = "".join(
            "<tr>"
            + "".join(
                f'<td style="text-align: left">{escape(cell)}</td>'
                for cell in (line.number, line.premise, f"THEN {line.outcome}", line.note)
            )
            + "</tr>"
            for line in self.lines
        )
        notes = "<br>".join(map(escape, [*self.settings, " ".join(self.notes)]))
        definitions = "".join(f"<p>{escape(line)}</p>" for line in self.definitions)
        # Without these classes, notebooks would typeset whatever stands between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(self.heading)}</strong></p>'
            f"{definitions}<table>{rows}</table><p><small>{notes}</small></p></div>"
        )


def heading(target: str, n_rules: int, n_conditions: int, method: str) -> str:
    return f"{name_text(target)}: {counted(n_rules, 'rule')}, {counted(n_conditions, 'condition')}. {method}"


def coverage_note(coverage: float | None) -> str:
    if coverage is None:
        return ""
    return f"covers {100 * coverage:.1g}%" if coverage < 0.0095 else f"covers {coverage:.0%}"


class Printable(msgspec.Struct, frozen=True):
    def printout(self) -> Printout:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.printout().text()

    def _repr_html_(self) -> str:
        return self.printout().html()

    def to_text(self) -> str:
        """Write the model as text that `rulewright.load` opens.

        Returns
        -------
        str
            The printed rules, followed by the table's classes and columns.
        """
        return self.printout().file_text()

    def save(self, path: PathLike) -> None:
        """Save the model, for `rulewright.load` to open.

        Parameters
        ----------
        path : str or path-like
            Gets JSON, or text to edit if the name ends in .txt. A failed write leaves an old file as it was.
        """
        if Path(path).suffix.lower() != ".txt":
            write_document(path, "model", self)
            return
        with replacing(path) as stream:
            stream.write(self.to_text().encode())
