"""The combiners' grammars."""

from importlib.resources import files

from rulewright.evolution.grammar import Grammar, parse_grammar


def combiner_grammar(name: str, **sizes: int) -> Grammar:
    text = (files(__name__) / f"{name}.bnf").read_text(encoding="utf-8")
    return parse_grammar(text, f"{name}.bnf", sizes)
