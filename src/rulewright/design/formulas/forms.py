"""Formulas over a table's columns as the evolution engine breeds them: their grammar, and their simplest form."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce

from rulewright.evolution.grammar import Grammar, Word, Words, parse_grammar
from rulewright.model.expressions import OPERATORS, Expression, Operation

# In prefix order. A column is given by its position.
_GRAMMAR = """
<term>     ::= <column> | <column> | <column> | <pair> | <pair> | <pair> | log <term>
<pair>     ::= <operator> <term> <term>
<operator> ::= sum | sum | difference | difference | product | product | ratio | ratio | min | max | distance
<column>   ::= <index[columns]>
"""
_INVERSES = (("sum", "difference"), ("product", "ratio"))


def formula_grammar(columns: int) -> Grammar:
    return parse_grammar(_GRAMMAR, sizes={"columns": columns})


def formula_of(words: Words, names: Sequence[str]) -> Expression | None:
    def read(rest: Iterator[Word]) -> Expression:
        word = next(rest)
        if isinstance(word, str):
            return Operation(word, tuple(read(rest) for _ in range(OPERATORS[word].arity)))
        return names[int(word)]

    return simplified(read(iter(words)))


def simplified(formula: Expression) -> Expression | None:
    """One form for those that differ by order, brackets or parts that cancel. None if it would need a constant."""
    if not isinstance(formula, Operation):
        return formula
    operands = [each for each in map(simplified, formula.operands) if each is not None]
    if len(operands) < len(formula.operands):
        return None
    operator = formula.operator
    for direct, inverse in _INVERSES:
        if operator in (direct, inverse):
            powers = _powers(Operation(operator, tuple(operands)), direct, inverse)
            if direct == "sum" and any(abs(count) > 1 for count in powers.values()):
                return None
            above, below = (_joined(direct, list(side.elements())) for side in (+powers, -powers))
            return above if above is None or below is None else Operation(inverse, (above, below))
    if OPERATORS[operator].variadic:
        parts = (
            each.operands if isinstance(each, Operation) and each.operator == operator else [each] for each in operands
        )
        return _joined(operator, list({each for part in parts for each in part}))
    return Operation(operator, tuple(sorted(operands, key=repr))) if len(set(operands)) == len(operands) else None


def _powers(formula: Expression, direct: str, inverse: str) -> Counter[Expression]:
    """How often each term is added, or each factor multiplied, less how often it is taken away."""
    if not isinstance(formula, Operation) or formula.operator not in (direct, inverse):
        return Counter([formula])
    powers: Counter[Expression] = Counter()
    for place, operand in enumerate(formula.operands):
        count = powers.subtract if place and formula.operator == inverse else powers.update
        count(_powers(operand, direct, inverse))
    return powers


def _joined(operator: str, operands: list[Expression]) -> Expression | None:
    operands = sorted(operands, key=repr)
    if len(operands) > 1 and OPERATORS[operator].variadic:
        return Operation(operator, tuple(operands))
    return reduce(lambda left, right: Operation(operator, (left, right)), operands) if operands else None


def shortenings(formula: Expression) -> Iterator[Expression]:
    """The formula with one part left out, in every way."""
    if not isinstance(formula, Operation):
        return
    operator, operands = formula.operator, formula.operands
    yield from operands
    for place, operand in enumerate(operands):
        before, after = operands[:place], operands[place + 1 :]
        if len(operands) > OPERATORS[operator].arity:
            yield Operation(operator, before + after)
        yield from (Operation(operator, (*before, shorter, *after)) for shorter in shortenings(operand))


def multiplied(formula: Expression) -> Expression:
    """With products and ratios for all its sums, differences and distances. Breeding seldom changes all at once."""
    if not isinstance(formula, Operation):
        return formula
    operands = [multiplied(each) for each in formula.operands]
    operator = {"sum": "product", "difference": "ratio", "distance": "ratio"}.get(formula.operator, formula.operator)
    if operator == "product":
        return reduce(lambda left, right: Operation(operator, (left, right)), operands)
    return Operation(operator, tuple(operands))


def upright(formula: Operation) -> Operation:
    """A ratio with its longer part on top."""
    if formula.operator != "ratio":
        return formula
    return Operation("ratio", tuple(sorted(formula.operands, key=leaves, reverse=True)))


def leaves(formula: Expression) -> int:
    return sum(map(leaves, formula.operands)) if isinstance(formula, Operation) else 1
