"""Combining models from their predictions."""
