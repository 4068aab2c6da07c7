"""Fuzzy sets, rules and the models made of them: inference, explanation, text and JSON."""
