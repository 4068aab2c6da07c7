"""What a report is made of. The template escapes every text, and only plots go in as markup."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from rulewright.evaluation.scoring import Overlap
from rulewright.export.plots.style import svg_panels

# In characters: the longest brief cell, and the most that the figures of a slim table take.
_BRIEF, _SLIM = 20, 34


class Card(NamedTuple):
    value: str
    label: str


class Cell(NamedTuple):
    text: str
    bar: float | None = None  # Drawn behind the text, from 0 to 1.
    colour: str = "#8a94a0"
    # A rule's conditions, each as its subject and the rest.
    conditions: tuple[tuple[str, str], ...] = ()
    joiner: str = "AND"
    aside: str = ""  # In small print below the text.
    alarm: bool = False

    @property
    def classes(self) -> str:
        """Those of the style sheet. A brief cell is never broken across lines."""
        brief = not self.conditions and len(self.text) <= _BRIEF
        kinds = {"premise": self.conditions, "bar": self.bar is not None, "brief": brief, "alarm": self.alarm}
        return " ".join(kind for kind, holds in kinds.items() if holds)


def share_cell(share: float | None) -> Cell:
    return Cell("") if share is None else Cell(f"{share:.1%}" if 0 < share < 0.01 else f"{share:.0%}", share)


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[Cell]]

    def filled(self) -> "Table":
        """Without the columns that are blank in every row."""
        kept = [at for at in range(len(self.headings)) if any(row[at].text for row in self.rows)]
        return Table([self.headings[at] for at in kept], [[row[at] for at in kept] for row in self.rows])

    @property
    def layout(self) -> str:
        """On a narrow page a slim table stays a table, and each row of a wide one becomes a block."""
        columns = list(zip(*self.rows, strict=True))[1:]
        figures = sum(2 + max(len(text) for cell in column for text in (cell.text, cell.aside)) for column in columns)
        wide = len(self.headings) > 4 or figures > _SLIM or any(cell.conditions for row in self.rows for cell in row)
        return "wide" if wide else "slim"


@dataclass
class Section:
    title: str
    text: str = ""
    table: Table | None = None
    # By a description, for those who cannot see them.
    plots: dict[str, Figure] = field(default_factory=dict)
    code: str = ""
    footnote: str = ""
    # Lines above the table, which it cannot be read without.
    definitions: Sequence[str] = ()


@dataclass
class Page:
    kind: str
    title: str
    summary: str
    cards: list[Card]
    sections: list[Section]
    overlap: Overlap | None = None
    warning: str = ""

    def html(self) -> str:
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        return environment.from_string(template).render(page=self, svg_panels=svg_panels)
