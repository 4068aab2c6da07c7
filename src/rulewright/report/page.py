"""What a report is made of. The template escapes every text, and only plots go in as markup."""

from dataclasses import dataclass, field
from importlib.resources import files
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from rulewright.evaluation.scoring import Overlap
from rulewright.export.plots.style import svg_text


class Card(NamedTuple):
    value: str
    label: str


class Cell(NamedTuple):
    text: str
    bar: float | None = None  # Drawn behind the text, from 0 to 1.
    colour: str = "#8a94a0"
    # A rule's conditions, each as its subject and the rest.
    conditions: tuple[tuple[str, str], ...] = ()


class Table(NamedTuple):
    headings: list[str]
    rows: list[list[Cell]]


@dataclass
class Section:
    title: str
    text: str = ""
    table: Table | None = None
    # By a description, for those who cannot see them.
    plots: dict[str, Figure] = field(default_factory=dict)
    code: str = ""
    footnote: str = ""


@dataclass
class Page:
    kind: str
    title: str
    summary: str
    cards: list[Card]
    sections: list[Section]
    overlap: Overlap | None = None

    def html(self) -> str:
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        return environment.from_string(template).render(page=self, svg=svg_text)
