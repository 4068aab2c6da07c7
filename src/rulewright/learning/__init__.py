"""Recipes, and the compiled engine that runs one on a table."""
