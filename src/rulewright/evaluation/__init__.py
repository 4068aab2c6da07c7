"""Metrics, cross-validation, baselines and the paired verdict, for every job."""
