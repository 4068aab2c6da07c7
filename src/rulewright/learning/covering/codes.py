"""Rules as a short list of numbers: their count, then each one's class, length and selectors.

Equal rules have equal codes, so these are how rules are kept, and how they are known again.
"""

import numpy as np

from rulewright.compiled import Ints, brief_kernel, helper
from rulewright.learning.covering.options import LONGEST_RULE
from rulewright.learning.covering.workspace import NONE, RULE, Rules


def empty_codes(rules: int) -> Ints:
    return np.empty(1 + rules * (2 + LONGEST_RULE), np.int32)


@helper
def write_codes(rules: Rules, codes: Ints) -> int:
    """Returns how many were written."""
    codes[0], at = len(rules), 1
    for index in range(len(rules)):
        rule = rules[index]
        codes[at], codes[at + 1] = rule.target, rule.length
        for position in range(rule.length):
            codes[at + 2 + position] = rule.selectors[position]
        at += 2 + rule.length
    return at


@brief_kernel
def _read_codes(codes: Ints, rules: Rules) -> None:
    at = 1
    for index in range(len(rules)):
        rule = rules[index]
        rule.target, rule.length = codes[at], codes[at + 1]
        for position in range(rule.length):
            rule.selectors[position], rule.ramp_ends[position] = codes[at + 2 + position], NONE
        at += 2 + rule.length


def rules_of(written: bytes) -> Rules:
    codes = np.frombuffer(written, np.int32)
    rules = np.empty(codes[0], RULE)
    _read_codes(codes, rules)
    return rules
