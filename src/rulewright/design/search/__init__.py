"""The search for a learner: its tables and folds, the scoring of candidates, the generations and the verdict."""
