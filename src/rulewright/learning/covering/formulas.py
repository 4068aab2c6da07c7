"""Rule-quality formulas. A heuristic is a formula, and a formula is a program that the search kernel runs.

p and n are the positive and negative weight that a rule covers, P and N the totals, p0 and n0 what the rule covered
before this step, K the number of classes and `length` the number of selectors.
"""

import ast
import re
from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType

import numpy as np

from rulewright.compiled import Floats, helper, hot_helper, read_only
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

# An instruction is an operation and two operands. CONSTANT takes its number, and VARIABLE the variable's index.
# Any other names a row of the measures or, from _RESULTS on, the result of an earlier instruction.
VARIABLES = ("p", "n", "length", "P", "N", "p0", "n0", "K")
P, N, LENGTH, TOTAL_P, TOTAL_N, PARENT_P, PARENT_N, CLASSES = range(8)
CONSTANT, VARIABLE, ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, LOG, SQRT, SIGN = range(10)
LONGEST_FORMULA = 400  # Characters.
# The first three variables differ between candidates. They are rows of the measures, and the score is the next.
SCORE = 3
_RESULTS = 4
# Candidates scored at once: the results stay in the first-level cache.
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


def simplest_alike(score: str, classes: int) -> str:
    """The cheapest score that puts the rules for one class in the same order."""
    two_class_laplace = "laplace" if classes == 2 else "(p + 1) / (p + n + 2)"
    return {"entropy": "purity", "infoGain": "purity", "lsContent": two_class_laplace}.get(score, score)


def _operand(node: ast.expr, program: dict[tuple[int, float, float], int]) -> int:
    """Append the instructions that the node needs, and that `program` lacks. Returns where its value then is."""
    instruction: tuple[int, float, float]
    match node:
        case ast.Constant(int() | float() as number) if abs(number) < 1e30:
            instruction = CONSTANT, number, 0
        case ast.Name(name) if name in VARIABLES[:SCORE]:
            return VARIABLES.index(name)
        case ast.Name(name) if name in VARIABLES:
            instruction = VARIABLE, VARIABLES.index(name), 0
        case ast.UnaryOp(ast.USub(), operand):
            instruction = SUBTRACT, _operand(ast.Constant(0), program), _operand(operand, program)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            instruction = _OPERATORS[type(operator)], _operand(left, program), _operand(right, program)
        case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
            instruction = _FUNCTIONS[name], _operand(argument, program), 0
        case _:
            text = ast.unparse(node)
            raise InputError(
                f"A formula cannot hold {text!r}: it takes numbers, + - * / **, {', '.join(_FUNCTIONS)} "
                f"and {', '.join(VARIABLES)}.{suggestion(text, [*VARIABLES, *_FUNCTIONS])}"
            )
    return program.setdefault(instruction, _RESULTS + len(program))


def _parse(formula: str) -> ast.expr:
    try:
        return ast.parse(formula.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        raise InputError(f"The formula {formula!r} is not a complete expression.") from None


@lru_cache(maxsize=1024)
def program_of(score: str, inverted: bool = False) -> Floats:
    """The instructions of a heuristic or a formula, as (instructions, 3). The last gives the score."""
    formula = HEURISTICS.get(score, score)
    if len(formula) > LONGEST_FORMULA:
        raise InputError(f"A formula may have {LONGEST_FORMULA} characters, and this one has {len(formula)}.")
    if inverted:
        formula = _NAME.sub(lambda name: _INVERSION.get(name[0], name[0]), formula)
    program: dict[tuple[int, float, float], int] = {}
    if _operand(_parse(formula), program) < _RESULTS:  # A measure as it stands would take no instruction.
        _operand(_parse(f"({formula}) + 0"), program)
    return read_only(np.array(list(program), np.float64))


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


@hot_helper
def _apply(operation: int, left: Floats, right: Floats, into: Floats, count: int) -> None:
    if operation == ADD:
        for index in range(count):
            into[index] = left[index] + right[index]
    elif operation == DIVIDE:
        for index in range(count):
            into[index] = left[index] / (right[index] if abs(right[index]) > TINY else TINY)
    elif operation == SUBTRACT:
        for index in range(count):
            into[index] = left[index] - right[index]
    elif operation == MULTIPLY:
        for index in range(count):
            into[index] = left[index] * right[index]
    elif operation == LOG:
        for index in range(count):
            into[index] = log2(left[index] if left[index] > TINY else TINY)
    elif operation == SQRT:
        for index in range(count):
            into[index] = np.sqrt(abs(left[index]))
    elif operation == SIGN:
        for index in range(count):
            into[index] = 1.0 if left[index] > 0 else (-1.0 if left[index] < 0 else 0.0)
    else:
        for index in range(count):
            into[index] = abs(left[index]) ** right[index]


@helper
def run_program(program: Floats, measures: Floats, variables: Floats, results: Floats, total: int) -> None:
    """Fill in the score of the first `total` candidates, one instruction at a time, so that each vectorises."""
    for first in range(0, total, BATCH):
        count = min(BATCH, (total - first + LANES - 1) & -LANES)
        for step in range(len(program)):
            operation, number = int(program[step, 0]), program[step, 1]
            into = results[step] if step < len(program) - 1 else measures[SCORE][first:]
            if operation <= VARIABLE:
                shared = number if operation == CONSTANT else variables[int(number)]
                for index in range(count):
                    into[index] = shared
            else:
                one, other = int(number), int(program[step, 2])
                left = measures[np.uint64(one)][first:] if one < _RESULTS else results[np.uint64(one - _RESULTS)]
                right = measures[np.uint64(other)][first:] if other < _RESULTS else results[np.uint64(other - _RESULTS)]
                _apply(operation, left, right, into, count)
