"""One self-contained HTML page about a model, a combiner or a run."""
