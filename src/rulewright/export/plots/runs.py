"""A search's progress, and its front of quality against size."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rulewright.design.run_folder import read_run
from rulewright.design.run_record import Run
from rulewright.design.search_metrics import shown_metric
from rulewright.export.plots.style import MUTED, colour, panels
from rulewright.files import PathLike


def plot_progress(run: Run | PathLike) -> Figure:
    """`run` may be a run's folder."""
    run = run if isinstance(run, Run) else read_run(run)
    curves: dict[str, list[float]] = {
        f"Leader's {shown_metric(run.settings.metric).label}": [each.best_score for each in run.history],
        "Leader's conditions": [each.best_conditions for each in run.history],
        "Learners tried": [each.evaluated for each in run.history],
    }
    with panels(len(curves), width=3.5, height=2.6) as (figure, grid):
        for axes, (title, values) in zip(grid, curves.items(), strict=True):
            axes.plot([each.generation for each in run.history], values, ".-", color=colour(0))
            axes.set(title=title, xlabel="Generation")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        if spread := [(each.generation, *each.spread) for each in run.history if each.spread]:
            generations, better, median, worse = zip(*spread, strict=True)
            grid[0].fill_between(generations, better, worse, color=MUTED, alpha=0.25, linewidth=0)
            grid[0].plot(generations, median, "--", color=MUTED, label="Population's median")
            grid[0].legend()
    return figure


def plot_front(run: Run | PathLike) -> Figure:
    """`run` may be a run's folder."""
    run = run if isinstance(run, Run) else read_run(run)
    metric = run.settings.metric
    searched = [(entry.searched.conditions, entry.searched.scores[metric]) for entry in run.front]
    fresh = [(entry.fresh.conditions, entry.fresh.scores[metric]) for entry in run.front if entry.fresh]
    with panels(width=7) as (figure, (axes,)):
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
