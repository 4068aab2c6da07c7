"""From frames to a Dataset, and its folds."""
