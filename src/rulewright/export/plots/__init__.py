"""The report's plots, as Matplotlib figures. Each function takes a model or a fitted estimator, or a run."""

from rulewright.export.plots.effects import plot_effects
from rulewright.export.plots.quality import plot_calibration, plot_confusion, plot_residuals, plot_roc
from rulewright.export.plots.runs import plot_front, plot_progress
from rulewright.export.plots.sets import plot_importances, plot_sets
from rulewright.export.plots.trust import plot_blends, plot_trust

__all__ = [
    "plot_blends",
    "plot_calibration",
    "plot_confusion",
    "plot_effects",
    "plot_front",
    "plot_importances",
    "plot_progress",
    "plot_residuals",
    "plot_roc",
    "plot_sets",
    "plot_trust",
]
