"""Rule-quality formulas. A heuristic is a formula, and a formula is a postfix program that the search kernel runs.

p and n are the positive and negative weight that a rule covers, P and N the totals, p0 and n0 what the rule covered
before this step, K the number of classes and `length` the number of selectors.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import MappingProxyType

import numpy as np

from rulewright.compiled import Floats, helper, read_only
from rulewright.errors import InputError, suggestion

HEURISTICS: Mapping[str, str] = MappingProxyType(
    {
        "laplace": "(p + 1) / (p + n + K)",
        "purity": "p / (p + n)",
        # One minus the entropy of the class against the rest, negated unless the class leads.
        "entropy": "sign(p - n) * (1 + (p * log(p / (p + n)) + n * log(n / (p + n))) / (p + n))",
        "lsContent": "(p + 1) * (N + 2) / ((n + 1) * (P + 2))",
        "accuracy": "p - n",
        "infoGain": "log(p * (P + N) / ((p + n) * P))",
        "foilGain": "p * log((p + 1) * (p0 + n0 + 1) / ((p + n + 1) * (p0 + 1)))",
        # The constants are Janssen and Fürnkranz's.
        "mEstimate": "(p + 22.466 * P / (P + N)) / (p + n + 22.466)",
        "relativeCost": "0.342 * p / P - 0.658 * n / N",
        "cost": "0.437 * p - 0.563 * n",
        "kloesgen": "((p + n) / (P + N)) ** 0.4323 * (p / (p + n) - P / (P + N))",
        "fMeasure": "1.25 * p / (p + n + 0.25 * P)",
        "correlation": "(p * N - P * n) / sqrt(P * N * (p + n) * (P + N - p - n))",
        "c2": "((P + N) * p / (p + n) - P) / N * (1 + p / P) / 2",
        "rss": "p / P - n / N",
    }
)

# An instruction is an operation and a number: the constant to push, or the index of the variable.
VARIABLES = ("p", "n", "length", "P", "N", "p0", "n0", "K")
P, N, LENGTH, TOTAL_P, TOTAL_N, PARENT_P, PARENT_N, CLASSES = range(8)
CONSTANT, VARIABLE, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, LOG, SQRT, SIGN = range(10)
LONGEST_FORMULA = 400  # Characters.
DEEPEST_STACK = 32
# The first three variables differ between candidates. They are rows of the measures, and the score is the next.
SCORE = 3
# Candidates scored at once: the stack stays in the first-level cache.
BATCH = 128
# Stands in for zero as a divisor and under a logarithm, so that 0 / 0 and 0 × log 0 are 0.
TINY = 1e-12
# Scoring runs on past the last candidate to a multiple of this, since part of a vector is slower than a whole one.
LANES = 8
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


_OPERATORS = {ast.Add: ADD, ast.Sub: SUBTRACT, ast.Mult: MULTIPLY, ast.Div: DIVIDE, ast.Pow: POWER}
_FUNCTIONS = {"log": LOG, "sqrt": SQRT, "sign": SIGN}
# Inverted, a refinement is judged by the negatives that it sheds against the positives that it loses.
_INVERSION = {"p": "(n0 - n)", "n": "(p0 - p)", "P": "n0", "N": "p0"}
_NAME = re.compile(r"[A-Za-z]\w*")


def is_relative(score: str) -> bool:
    """Whether the score is a gain over the step before. Gains add up along the search."""
    formula = HEURISTICS.get(score, score)
    return "p0" in formula or "n0" in formula


def _instructions(node: ast.expr) -> Iterator[tuple[int, float]]:
    match node:
        case ast.Constant(int() | float() as number) if abs(number) < 1e30:
            yield CONSTANT, number
        case ast.Name(name) if name in VARIABLES:
            yield VARIABLE, VARIABLES.index(name)
        case ast.UnaryOp(ast.USub(), operand):
            yield from _instructions(ast.BinOp(ast.Constant(0), ast.Sub(), operand))
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            yield from _instructions(left)
            yield from _instructions(right)
            yield _OPERATORS[type(operator)], 0
        case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
            yield from _instructions(argument)
            yield _FUNCTIONS[name], 0
        case _:
            text = ast.unparse(node)
            raise InputError(
                f"A formula cannot hold {text!r}: it takes numbers, + - * / **, {', '.join(_FUNCTIONS)} "
                f"and {', '.join(VARIABLES)}.{suggestion(text, [*VARIABLES, *_FUNCTIONS])}"
            )


def _parse(formula: str) -> ast.expr:
    try:
        return ast.parse(formula.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise InputError(f"The formula {formula!r} is not a complete expression.") from None


@lru_cache(maxsize=1024)
def program_of(score: str, inverted: bool = False) -> Floats:
    """The instructions of a heuristic or a formula, as (instructions, 2)."""
    formula = HEURISTICS.get(score, score)
    if len(formula) > LONGEST_FORMULA:
        raise InputError(f"A formula may have {LONGEST_FORMULA} characters, and this one has {len(formula)}.")
    if inverted:
        formula = _NAME.sub(lambda name: _INVERSION.get(name[0], name[0]), formula)
    program = np.array(list(_instructions(_parse(formula))), np.float64)
    depths = np.cumsum(np.select([program[:, 0] <= VARIABLE, program[:, 0] <= POWER], [1, -1], 0))
    # One place is kept free for inversion, which turns a variable into a difference.
    if depths.max() > DEEPEST_STACK - (not inverted):
        raise InputError(f"A formula may nest {DEEPEST_STACK - 1} deep, and {formula!r} nests deeper.")
    return read_only(program)


@lru_cache(maxsize=1024)
def tidy_formula(formula: str) -> str:
    """The formula, checked, without needless brackets."""
    tidy = ast.unparse(_parse(formula)) if len(formula) <= LONGEST_FORMULA else formula
    program_of(tidy)
    return tidy


@helper
def log2(value: float) -> float:
    """Of a positive number, to 12 digits. Unlike the library's, it vectorises and is the same on every machine."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    series = 1 / 9 + square * (1 / 11 + square * (1 / 13 + square * (1 / 15)))
    series = 1 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square * series)))
    return np.int32(exponent) + 2.8853900817779268 * ratio * series


@helper
def _combine(operation: int, left: Floats, right: Floats, count: int) -> None:
    if operation == ADD:
        for index in range(count):
            left[index] += right[index]
    elif operation == SUBTRACT:
        for index in range(count):
            left[index] -= right[index]
    elif operation == MULTIPLY:
        for index in range(count):
            left[index] *= right[index]
    elif operation == DIVIDE:
        for index in range(count):
            left[index] /= right[index] if abs(right[index]) > TINY else TINY
    else:
        for index in range(count):
            left[index] = abs(left[index]) ** right[index]


@helper
def _transform(operation: int, values: Floats, count: int) -> None:
    if operation == LOG:
        for index in range(count):
            values[index] = log2(values[index] if values[index] > TINY else TINY)
    elif operation == SQRT:
        for index in range(count):
            values[index] = np.sqrt(abs(values[index]))
    else:
        for index in range(count):
            values[index] = 1.0 if values[index] > 0 else (-1.0 if values[index] < 0 else 0.0)


@helper
def run_program(program: Floats, measures: Floats, variables: Floats, stack: Floats, total: int) -> None:
    """Fill in the score of the first `total` candidates, one instruction at a time, so that each vectorises."""
    for first in range(0, total, stack.shape[1]):
        count, depth = min(stack.shape[1], (total - first + LANES - 1) & -LANES), 0
        for step in range(len(program)):
            operation, number = int(program[step, 0]), program[step, 1]
            if operation == VARIABLE and number <= LENGTH:
                top, source = stack[depth], measures[int(number)][first:]
                for index in range(count):
                    top[index] = source[index]
                depth += 1
            elif operation <= VARIABLE:
                top, shared = stack[depth], number if operation == CONSTANT else variables[int(number)]
                for index in range(count):
                    top[index] = shared
                depth += 1
            elif operation <= POWER:
                depth -= 1
                _combine(operation, stack[depth - 1], stack[depth], count)
            else:
                _transform(operation, stack[depth - 1], count)
        scores = measures[SCORE][first:]
        for index in range(count):
            scores[index] = stack[0, index]
