"""Breeding the rules of one table. A fit's luck is then inherited, and so are the formulas that it found."""
