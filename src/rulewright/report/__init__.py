"""One self-contained HTML page about a model, a combiner or a run."""

from rulewright.report.writing import write_report

__all__ = ["write_report"]
