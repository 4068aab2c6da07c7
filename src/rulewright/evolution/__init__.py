"""Grammar-guided evolution. It knows nothing of fuzzy rules."""
