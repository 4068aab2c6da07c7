"""Evolving learners: their grammars, sentences, and fitness over tables."""
