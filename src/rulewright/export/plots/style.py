"""One look for every plot."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, ScalarFormatter

from rulewright.compiled import Floats

# Okabe and Ito's colours, which stay distinct with the common kinds of colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a68a6", "#8c6d31")
INK, MUTED = "#1f2933", "#8a94a0"
_STYLE: Any = {
    "axes.edgecolor": "#c5ccd3",
    "axes.formatter.useoffset": False,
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
def panels(count: int = 1, width: float = 3.5, height: float = 3.1) -> Iterator[tuple[Figure, list[Axes]]]:
    """A figure of `count` panels, each of the given size in inches."""
    across = max(1, min(count, _PANELS_ACROSS)) + (count == 4)
    down = max(1, -(-count // across))
    with mpl.rc_context(_STYLE):
        figure = Figure((width * min(across, _PANELS_ACROSS), height * down), layout="constrained")
        yield figure, [figure.add_subplot(down, across, position + 1) for position in range(count)]
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            if type(axis.get_major_formatter()) is ScalarFormatter and max(map(abs, axis.get_view_interval())) >= 1e4:
                axis.set_major_formatter(EngFormatter(sep=""))  # 250k, and not 2.5 with a 1e5 in the corner.


def binned_means(bins: Any, weights: Floats, *series: Floats) -> list[Floats]:
    _, position = np.unique(bins, return_inverse=True)
    return [np.bincount(position, weights * each) / np.bincount(position, weights) for each in series]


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


class Drawn(NamedTuple):
    """A figure in pieces of SVG, which a page can lay out at any width."""

    panels: list[str]
    inches: float  # The width of each.
    key: list[str]  # The entries of the figure's legend.


def _svg(figure: Figure, **options: Any) -> str:
    stream = io.StringIO()
    figure.savefig(stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")), **options)
    return stream.getvalue()[stream.getvalue().index("<svg") :]


def _key_entry(handle: Any, text: str) -> str:
    figure = Figure()
    figure.legend([handle], [f" {text.lstrip()}"])  # Matplotlib leaves out a label that starts with an underscore.
    return _svg(figure, bbox_inches="tight", pad_inches=0.03)


def svg_panels(figure: Figure) -> Drawn:
    """Takes the figure apart."""
    all_axes, drawn = figure.axes, []
    key: list[str] = []
    grid: Any = all_axes[0].get_gridspec()
    width, height = figure.get_size_inches() / (min(grid.ncols, _PANELS_ACROSS), grid.nrows)
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text, with its own fonts.
        for legend in list(figure.legends):
            key += map(_key_entry, legend.legend_handles, (text.get_text() for text in legend.get_texts()))
            legend.remove()
        for axes in all_axes:
            figure.delaxes(axes)
        figure.set_size_inches(width, height)
        for axes in all_axes:
            axes.set_subplotspec(figure.add_gridspec()[0])
            figure.add_axes(axes)
            drawn.append(_svg(figure))
            figure.delaxes(axes)
    return Drawn(drawn, width, key)
