"""A search's progress, and its front of quality against size."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rulewright.design.run_folder import read_run
from rulewright.design.run_record import Run
from rulewright.design.search.metrics import shown_metric
from rulewright.export.plots.style import MUTED, colour, panels
from rulewright.files import PathLike


def plot_progress(run: Run | PathLike) -> Figure:
    """`run` may be a run's folder."""
    run = run if isinstance(run, Run) else read_run(run)
    curves: dict[str, list[float]] = {
        f"Leader's {shown_metric(run.settings.metric).label}": [each.best_score for each in run.history],
        "Leader's conditions": [each.best_conditions for each in run.history],
        "Candidates tried": [each.evaluated for each in run.history],
    }
    bred = [(each.generation, *each.rule_sets) for each in run.history if each.rule_sets]
    with panels(len(curves) + bool(bred), width=3.5, height=2.6) as (figure, grid):
        for axes, (title, values) in zip(grid, curves.items(), strict=False):
            axes.plot([each.generation for each in run.history], values, ".-", color=colour(0))
            axes.set(title=title, xlabel="Generation")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        if spread := [(each.generation, *each.spread) for each in run.history if each.spread]:
            _draw_spread(grid[0], *zip(*spread, strict=True))
        if bred:
            generations, best, *quartiles = zip(*bred, strict=True)
            grid[-1].plot(generations, best, ".-", color=colour(0))
            grid[-1].set(title="Rule sets' penalised loss a row", xlabel="Generation")
            _draw_spread(grid[-1], generations, *quartiles)
    return figure


def _draw_spread(axes: Axes, generations: Sequence[float], *quartiles: Sequence[float]) -> None:
    better, median, worse = quartiles
    axes.fill_between(generations, better, worse, color=MUTED, alpha=0.25, linewidth=0)
    axes.plot(generations, median, "--", color=MUTED, label="Population's median")
    axes.legend()


def plot_front(run: Run | PathLike) -> Figure:
    """`run` may be a run's folder."""
    run = run if isinstance(run, Run) else read_run(run)
    metric = run.settings.metric
    searched = [(entry.searched.conditions, entry.searched.scores[metric]) for entry in run.front]
    fresh = [(entry.fresh.conditions, entry.fresh.scores[metric]) for entry in run.front if entry.fresh]
    with panels(width=4.6, height=3.4) as (figure, (axes,)):
        for points, label, style, shade in (
            (searched, "On the folds that chose them", ".--", MUTED),
            (fresh, f"On {run.fresh_name}", "o", colour(0)),
        ):
            if points:
                axes.plot(*zip(*points, strict=True), style, color=shade, label=label)
        if run.front:
            best = run.winner.fresh or run.winner.searched
            axes.plot(best.conditions, best.scores[metric], "*", ms=15, color=colour(1), label="Winner")
            axes.legend()
        axes.set(xlabel="Conditions in a model", ylabel=shown_metric(metric).label)
    return figure
