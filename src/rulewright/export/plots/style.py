"""One look for every plot."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rulewright.compiled import Floats

# Okabe and Ito's colours, which stay distinct with the common kinds of colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a68a6", "#8c6d31")
INK, MUTED = "#1f2933", "#8a94a0"
_STYLE: Any = {
    "axes.edgecolor": "#c5ccd3",
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "figure.constrained_layout.h_pad": 0.08,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "rulewright",
    "text.color": INK,
    "text.parse_math": False,  # A dollar sign in a user's name is text.
    "xtick.color": "#5b6673",
    "ytick.color": "#5b6673",
}
_PANELS_ACROSS = 3


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def short(name: object, width: int = 28) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= width else f"{text[: width - 1]}…"


@contextmanager
def panels(count: int = 1, width: float = 5.0, height: float = 3.6) -> Iterator[tuple[Figure, list[Axes]]]:
    """A figure of `count` panels, each of the given size in inches."""
    across = max(1, min(count, _PANELS_ACROSS)) + (count == 4)
    down = max(1, -(-count // across))
    with mpl.rc_context(_STYLE):
        figure = Figure((width * min(across, _PANELS_ACROSS), height * down), layout="constrained")
        yield figure, [figure.add_subplot(down, across, position + 1) for position in range(count)]


def draw_matrix(axes: Axes, shades: Floats, texts: Any, rows: Sequence[str], columns: Sequence[str]) -> None:
    """Cells shaded from -1 (red) to 1 (blue), each with its text."""
    axes.pcolormesh(shades, cmap="RdBu", vmin=-1.2, vmax=1.2, edgecolors="white", linewidth=1)
    for (row, column), text in np.ndenumerate(texts):
        if text:
            ink = "white" if abs(shades[row, column]) > 0.7 else INK
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=ink, in_layout=False)
    slant: Any = (
        {"rotation": 35, "ha": "right"}
        if len(columns) * max(map(len, columns)) > 10 * axes.figure.bbox.width / axes.figure.dpi - 5
        else {}
    )
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, **slant)
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def svg_text(figure: Figure) -> str:
    stream = io.StringIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text, with its own fonts.
        figure.savefig(stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return stream.getvalue()[stream.getvalue().index("<svg") :]
