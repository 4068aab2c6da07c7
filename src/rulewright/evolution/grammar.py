"""Grammars, and the BNF files that define them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from lark import Lark, Token, Tree, UnexpectedInput

from rulewright.errors import InputError, suggestion
from rulewright.evolution.ranges import range_values

MAX_CHARACTERS = 200_000
MAX_RULES = 1_000
MAX_CHOICES = 100_000
MAX_CHOICE_LENGTH = 250
# Of a derivation: the rules on a path from the start to a word, and the words of a sentence.
MAX_DEPTH = 100
MAX_WORDS = 2_000

Word = str | int | float
Words = tuple[Word, ...]

_BNF = r"""
start: rule*
rule: HEAD choice (_BAR choice)*
choice: (SYMBOL | QUOTED | WORD)*
HEAD.3: /<[^<>\s\[\]]+>\s*::=/
SYMBOL.2: /<[^<>\s\[\]]+(\[[^<>\[\]\n]*\])?>/
QUOTED.2: /"[^"\n]*"|'[^'\n]*'/
WORD: /(?!::=)(?:[^\s|#"'<]|<(?![^<>\s]+>))+/
_BAR: "|"
%ignore /\s+/
%ignore /#[^\n]*/
"""


@dataclass(frozen=True, slots=True)
class Symbol:
    """A reference to a rule, by its position in the grammar."""

    rule: int


Choice = tuple[Symbol | Word, ...]


@dataclass(frozen=True)
class Production:
    """One rule: a name and its choices."""

    name: str
    line: int
    choices: tuple[Choice, ...]
    # Whether the choices are numbers on a scale, so that neighbours are alike.
    ordered: bool = False


@dataclass(frozen=True)
class Grammar:
    """The first rule is the start."""

    rules: tuple[Production, ...]
    # For each rule and each of its choices, the depth of the shallowest derivation.
    depths: tuple[tuple[int, ...], ...]


def sentence(words: Iterable[Word]) -> str:
    return " ".join(map(str, words))


def pieces(word: Word) -> list[str | float]:
    """What a word is compared by: a number by its value, and `name=3` as `name=` followed by a number."""
    name, equals, rest = str(word).rpartition("=")
    try:
        last: str | float = float(rest)
    except ValueError:
        last = rest
    return [piece for piece in (name + equals, last) if piece != ""]


def _is_scale(choices: list[Choice]) -> bool:
    """Whether every choice is one number, or one `name=number` with the same name."""
    words = [pieces(choice[0]) for choice in choices if len(choice) == 1 and not isinstance(choice[0], Symbol)]
    return len(words) == len(choices) and all(
        isinstance(word[-1], float) and word[:-1] == words[0][:-1] for word in words
    )


def parse_grammar(text: str, source: str = "the grammar", sizes: Mapping[str, int] | None = None) -> Grammar:
    """Read BNF. `sizes` gives values to the names in ranges such as `<index[members]>`."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{source} is longer than {MAX_CHARACTERS:,} characters, the limit for a grammar.")
    try:
        parsed = _parser().parse(text)
    except UnexpectedInput as error:
        raise InputError(
            f"{source}, line {error.line}: cannot read this from column {error.column}. "
            "A rule looks like `<name> ::= word <other> | word`, and a quote closes on its own line."
        ) from None
    rules = _Reader(source, sizes or {}).read([rule.children for rule in parsed.find_data("rule")])
    _check_reachable(rules, source)
    return Grammar(rules, _shallowest(rules, source))


@cache
def _parser() -> Lark:
    return Lark(_BNF, parser="lalr", lexer="basic")


class _Reader:
    """Turns parsed rules into productions, adding one for each distinct range."""

    def __init__(self, source: str, sizes: Mapping[str, int]) -> None:
        self.source, self.sizes = source, sizes
        self.positions: dict[str, int] = {}
        self.ranges: list[Production] = []
        self.room = MAX_CHOICES

    def read(self, parsed: list[list]) -> tuple[Production, ...]:
        if not parsed:
            raise InputError(f"{self.source} has no rules. A rule looks like `<name> ::= word <other> | word`.")
        for head, *_ in parsed:
            name = head.removesuffix("::=").strip()
            if name in self.positions:
                raise self.error(head, f"{name} is already defined on line {parsed[self.positions[name]][0].line}.")
            self.register(name, head)
        rules = [self.production(name, *rule) for name, rule in zip(list(self.positions), parsed, strict=True)]
        return (*rules, *self.ranges)

    def register(self, name: str, token: Token) -> None:
        if len(self.positions) == MAX_RULES:
            raise self.error(token, f"a grammar may have at most {MAX_RULES:,} rules.")
        self.positions[name] = len(self.positions)

    def production(self, name: str, head: Token, *alternatives: Tree[Token]) -> Production:
        choices = []
        for alternative in alternatives:
            tokens = list(alternative.scan_values(bool))
            if not tokens:
                raise self.error(head, f'{name} has a blank choice. Write "" for a choice of no words.')
            choices.append(tuple(part for token in tokens for part in self.parts(token)))
            if len(choices[-1]) > MAX_CHOICE_LENGTH:
                raise self.error(tokens[0], f"a choice may have at most {MAX_CHOICE_LENGTH} words and symbols.")
        return Production(name, head.line or 0, tuple(choices), _is_scale(choices))

    def parts(self, token: Token) -> list[Symbol | Word]:
        name = str(token)
        if token.type != "SYMBOL":
            return [*(name[1:-1].split() if token.type == "QUOTED" else [name])]
        if name not in self.positions:
            if "[" not in name:
                raise self.error(token, f"{name} is not defined.{suggestion(name, self.positions)}")
            self.add_range(name, token)
        return [Symbol(self.positions[name])]

    def add_range(self, name: str, token: Token) -> None:
        kind, _, arguments = name[1:-2].partition("[")
        try:
            bounds = [float(self.sizes.get(part.strip(), part)) for part in arguments.split(",")]
            values = range_values(kind, bounds, self.room)
        except ValueError as error:
            raise self.error(token, f"{name} is not a range that can be used: {error}.") from None
        self.room -= len(values)
        self.register(name, token)
        self.ranges.append(Production(name, token.line or 0, tuple((value,) for value in values), kind != "index"))

    def error(self, token: Token, message: str) -> InputError:
        return InputError(f"{self.source}, line {token.line}: {message}")


def _children(choice: Choice) -> list[int]:
    return [part.rule for part in choice if isinstance(part, Symbol)]


def _check_reachable(rules: tuple[Production, ...], source: str) -> None:
    reached, pending = {0}, [0]
    while pending:
        found = {child for choice in rules[pending.pop()].choices for child in _children(choice)} - reached
        reached |= found
        pending += found
    for position, rule in enumerate(rules):
        if position not in reached:
            raise InputError(f"{source}, line {rule.line}: {rule.name} cannot be reached from {rules[0].name}.")


def _shallowest(rules: tuple[Production, ...], source: str) -> tuple[tuple[int, ...], ...]:
    """Each choice's least depth. Rules settle level by level, so those left over never end or are too deep."""
    children = [{tuple(_children(choice)) for choice in rule.choices} for rule in rules]
    depth: dict[int, int] = {}
    length: dict[int, float] = {}
    for level in range(1, MAX_DEPTH + 1):
        ready = [
            position
            for position, options in enumerate(children)
            if position not in depth and any(all(child in depth for child in option) for option in options)
        ]
        if not ready:
            break
        for position in ready:
            length[position] = min(_least_length(choice, length) for choice in rules[position].choices)
        depth |= dict.fromkeys(ready, level)
    if len(depth) < len(rules):
        rule = [rule for position, rule in enumerate(rules) if position not in depth][-1]
        fault = f"needs more than {MAX_DEPTH} levels of rules, the limit" if ready else "never ends in words alone"
        raise InputError(f"{source}, line {rule.line}: {rule.name} {fault}.")
    for position, least in length.items():
        if least > MAX_WORDS:
            rule = rules[position]
            raise InputError(f"{source}, line {rule.line}: {rule.name} expands to over {MAX_WORDS:,} words, the limit.")
    return tuple(
        tuple(1 + max((depth[child] for child in _children(choice)), default=0) for choice in rule.choices)
        for rule in rules
    )


def _least_length(choice: Choice, lengths: Mapping[int, float]) -> float:
    """An empty choice counts as a word, since it too costs a step to derive."""
    return sum(lengths.get(part.rule, math.inf) if isinstance(part, Symbol) else 1 for part in choice) or 1
