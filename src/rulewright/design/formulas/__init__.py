"""Breeding formulas over a table's columns, and choosing those that become a learner's derived columns."""
