"""What every kind of model does with its words: print, show in a notebook, save."""

import re
import sys
from collections.abc import Sequence
from html import escape
from itertools import pairwise
from pathlib import Path
from textwrap import wrap
from typing import NamedTuple

import msgspec

from rulewright.files import PathLike, replacing, write_document
from rulewright.model.text.words import counted, name_text, printable

_WIDTH = 120
_NARROWEST_PREMISES = 56
# The spaces at which a line may break. Quoted text is matched too, so that the spaces in it are passed over.
_BEFORE_AND = re.compile(r'"(?:[^"\\]|\\.)*"| (?=AND )')
_WITHIN_LISTS = re.compile(r'"(?:[^"\\]|\\.)*"|(?<=,) | (?=or )')


class Line(NamedTuple):
    number: str
    premise: str
    outcome: str
    note: str = ""


def wrapped(text: str, width: int) -> list[str]:
    """Broken before AND where that is enough, and else within lists. The parser joins such lines again."""
    if len(text) <= width:
        return [text]
    lines: list[str] = []
    for condition in _pieces(text, _BEFORE_AND):
        for place, piece in enumerate(_pieces(condition, _WITHIN_LISTS) if len(condition) > width else [condition]):
            if lines and len(lines[-1]) + len(piece) < width and (place or len(condition) <= width):
                lines[-1] += f" {piece}"
            else:
                lines.append("    " * bool(place) + piece)
    return lines


def _pieces(text: str, space: re.Pattern[str]) -> list[str]:
    cuts = [-1, *(match.start() for match in space.finditer(text) if match[0] == " "), len(text)]
    return [text[start + 1 : stop] for start, stop in pairwise(cuts)]


def _aligned(lines: Sequence[Line]) -> list[str]:
    """Outcomes stand in one column. One that is too long for it goes below its premise."""
    if not lines:
        return []
    numbers, notes = max(1, *(len(line.number) for line in lines)), max(len(line.note) for line in lines)
    indent = " " * (numbers + 2)
    room = _WIDTH - len(indent) - len("   THEN    ") - notes  # For a premise and its outcome.
    longest_outcome = room - min(_NARROWEST_PREMISES, max(len(line.premise) for line in lines))
    outcomes = max((len(line.outcome) for line in lines if len(line.outcome) <= longest_outcome), default=0)
    if 4 * sum(len(line.outcome) > outcomes for line in lines) > len(lines):  # A column with many holes is no help.
        outcomes = 0
    widths = (room - outcomes if len(line.outcome) <= outcomes else _WIDTH - len(indent) for line in lines)
    broken = [wrapped(line.premise, max(width, _NARROWEST_PREMISES)) for line, width in zip(lines, widths, strict=True)]
    premises = max((len(part) for parts in broken for part in parts if len(part) <= room - outcomes), default=0)
    text = []
    for line, (*parts, last) in zip(lines, broken, strict=True):
        if not line.outcome:
            parts.append(last.ljust(premises + len("   THEN ") + outcomes) if outcomes else last)
        elif len(line.outcome) <= outcomes and len(last) <= premises:
            parts.append(f"{last:<{premises}}   THEN {line.outcome:<{outcomes}}")
        else:
            parts += [last, *(f"   {part}" for part in wrapped(f"THEN {line.outcome}", room + 5))]
        parts[-1] = f"{parts[-1]}   {line.note}".rstrip()
        text += [f"{line.number:<{numbers}}  {parts[0]}", *(indent + part for part in parts[1:])]
    return text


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
    # How the columns that the rules test are read. A file says that in `schema`.
    readings: Sequence[str] = ()

    def text(self) -> str:
        notes = wrap(" ".join(self.notes), _WIDTH, initial_indent="# ", subsequent_indent="# ")
        return "\n".join(
            [
                _broken(self.heading),
                *self.definitions,
                *(_aligned(self.lines) if self.lines else ()),
                *self.settings,
                *self.readings,
                *notes,
            ]
        )

    def file_text(self) -> str:
        return "\n".join([self._replace(readings=()).text(), "", *self.schema, ""])

    def html(self) -> str:
        rows = "".join(
            "<tr>"
            + "".join(
                f'<td style="text-align: left">{escape(cell)}</td>'
                for cell in (line.number, line.premise, line.outcome and f"THEN {line.outcome}", line.note)
            )
            + "</tr>"
            for line in self.lines
        )
        notes = "<br>".join(map(escape, [*self.settings, *self.readings, " ".join(self.notes)]))
        definitions = "".join(f"<p>{escape(line)}</p>" for line in self.definitions)
        # Without these classes, notebooks would typeset whatever stands between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(self.heading)}</strong></p>'
            f"{definitions}<table>{rows}</table><p><small>{notes}</small></p></div>"
        )


def _broken(heading: str) -> str:
    """A heading that is too long goes on after a comma, as any statement may."""
    comma = heading.rfind(", ", max(heading.rfind(": "), 0), _WIDTH)
    return heading if len(heading) <= _WIDTH or comma < 0 else f"{heading[: comma + 1]}\n    {heading[comma + 2 :]}"


def heading(target: str, n_rules: int, n_conditions: int, method: str) -> str:
    return f"{name_text(target)}: {counted(n_rules, 'rule')}, {counted(n_conditions, 'condition')}. {method}"


def coverage_note(coverage: float | None) -> str:
    if coverage is None:
        return ""
    return f"covers {100 * coverage:.1g}%" if coverage < 0.0095 else f"covers {coverage:.0%}"


def shown_coverage(coverage: float) -> float:
    """The share that `coverage_note` states, free of the error of dividing by 100."""
    return float(f"{float(coverage_note(coverage).split()[1][:-1]) / 100:.6g}")


class Printable(msgspec.Struct, frozen=True):
    def printout(self) -> Printout:
        raise NotImplementedError

    def __str__(self) -> str:
        return printable(self.printout().text(), getattr(sys.stdout, "encoding", None) or "utf-8")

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
