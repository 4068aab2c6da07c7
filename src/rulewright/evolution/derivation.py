"""Derivation trees, stored flat: how they are built from choices, grown at random, and found for a sentence."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import compress
from random import Random
from typing import NamedTuple

from rulewright.evolution.grammar import MAX_DEPTH, MAX_WORDS, Grammar, Symbol, Word, Words, pieces, sentence

# In `Tree.symbols`, a word; rule i is the character after this by i + 1.
LEAF = " "
_FIRST_RULE = ord(LEAF) + 1
_LEAF_MASK = bytes([1] + [0] * 255)


class Tree(NamedTuple):
    """Nodes in prefix order, in three parallel sequences whose searching and splicing all run in C."""

    symbols: str
    arities: bytes  # 0 for a word; for a rule, one more than its number of children.
    values: Words  # The word, or the index of the rule's choice.

    @property
    def words(self) -> Words:
        return tuple(compress(self.values, self.arities.translate(_LEAF_MASK)))

    @property
    def sentence(self) -> str:
        return sentence(self.words)

    def rule(self, node: int) -> int:
        return ord(self.symbols[node]) - _FIRST_RULE

    def choices(self) -> Iterator[tuple[int, int]]:
        """(rule, choice) for each step of the leftmost derivation."""
        return ((self.rule(node), int(self.values[node])) for node, arity in enumerate(self.arities) if arity)

    def end(self, node: int) -> int:
        """The position after the subtree at `node`."""
        arities, unfinished = self.arities, 1
        while unfinished:
            unfinished += (arities[node] or 1) - 2
            node += 1
        return node

    def graft(self, node: int, donor: "Tree", donor_node: int) -> "Tree":
        """A copy in which the donor's subtree replaces the one at `node`."""
        end, part = self.end(node), slice(donor_node, donor.end(donor_node))
        return Tree(
            self.symbols[:node] + donor.symbols[part] + self.symbols[end:],
            self.arities[:node] + donor.arities[part] + self.arities[end:],
            self.values[:node] + donor.values[part] + self.values[end:],
        )


def expand(grammar: Grammar, rule: int, choose: Callable[[int, int], int | None], max_words: int) -> Tree | None:
    """Expand leftmost first by `choose(rule, depth)`. None if it gives None, or past the limit on words or depth."""
    symbols: list[str] = []
    arities = bytearray()
    values: list[Word] = []
    pending: list[tuple[Symbol | Word, int]] = [(Symbol(rule), 1)]
    room, steps = max_words, 10 * MAX_WORDS
    while pending:
        part, depth = pending.pop()
        if isinstance(part, Symbol):
            index, steps = choose(part.rule, depth), steps - 1
            if index is None or depth > MAX_DEPTH or steps < 0:
                return None
            choice = grammar.rules[part.rule].choices[index]
            symbols.append(chr(_FIRST_RULE + part.rule))
            arities.append(len(choice) + 1)
            values.append(index)
            pending += [(child, depth + 1) for child in reversed(choice)]
        else:
            room -= 1
            if room < 0:
                return None
            symbols.append(LEAF)
            arities.append(0)
            values.append(part)
    return Tree("".join(symbols), bytes(arities), tuple(values))


class Grower:
    """Grows random trees. Past a target depth it takes only the choices that end soonest."""

    def __init__(self, grammar: Grammar, max_words: int) -> None:
        self.grammar, self.max_words = grammar, max_words
        self._allowed: dict[tuple[int, int], list[int]] = {}
        self._recursive = _recursive_rules(grammar)

    def grow(self, random: Random, rule: int, depth: int) -> Tree | None:
        def choose(rule: int, level: int) -> int:
            allowed = self._choices(rule, max(depth - level + 1, 0))
            return allowed[int(random.random() * len(allowed))]

        return expand(self.grammar, rule, choose, self.max_words)

    def _choices(self, rule: int, room: int) -> list[int]:
        """Only recursion needs holding back: limiting other rules would hide their deeper choices for good."""
        if (rule, room) not in self._allowed:
            depths = self.grammar.depths[rule]
            limit = max(room, min(depths)) if rule in self._recursive else max(depths)
            self._allowed[rule, room] = [index for index, depth in enumerate(depths) if depth <= limit]
        return self._allowed[rule, room]


def _recursive_rules(grammar: Grammar) -> set[int]:
    children = [
        {part.rule for choice in rule.choices for part in choice if isinstance(part, Symbol)} for rule in grammar.rules
    ]
    recursive = set()
    for rule, direct in enumerate(children):
        reached, newest = set(direct), direct
        while newest and rule not in reached:
            newest = set().union(*(children[child] for child in newest)) - reached
            reached |= newest
        if rule in reached:
            recursive.add(rule)
    return recursive


def derive(grammar: Grammar, text: str) -> Tree | None:
    """A tree whose sentence is `text`, numbers being compared by value; None if the grammar has none."""
    words = [piece for word in text.split() for piece in pieces(word)]
    steps = _Chart(grammar, words).complete().get(len(words))
    if steps is None:
        return None
    choices = iter(steps)
    return expand(grammar, 0, lambda _rule, _depth: next(choices), MAX_WORDS)


class _Chart:
    """For each rule and start, the positions where it can end, each with the choices that lead there."""

    def __init__(self, grammar: Grammar, words: list[str | float]) -> None:
        self.grammar, self.words, self.pieces = grammar, words, cache(pieces)
        self.ends: dict[tuple[int, int], dict[int, tuple[int, ...]]] = {}
        self.visited: set[tuple[int, int]] = set()

    def complete(self) -> dict[int, tuple[int, ...]]:
        """Left recursion sees an unfinished entry, so passes repeat until one adds nothing."""
        found = -1
        while found < (found := sum(map(len, self.ends.values()))):
            self.visited.clear()
            self.match_rule(0, 0, 1)
        return self.ends[0, 0]

    def match_rule(self, rule: int, start: int, depth: int) -> dict[int, tuple[int, ...]]:
        ends = self.ends.setdefault((rule, start), {})
        if (rule, start) not in self.visited and depth <= MAX_DEPTH:
            self.visited.add((rule, start))
            for index, choice in enumerate(self.grammar.rules[rule].choices):
                reached: dict[int, tuple[int, ...]] = {start: (index,)}
                for part in choice:
                    reached = {
                        end: steps + more
                        for position, steps in reached.items()
                        for end, more in self.match(part, position, depth).items()
                    }
                ends |= reached | ends
        return ends

    def match(self, part: Symbol | Word, position: int, depth: int) -> dict[int, tuple[int, ...]]:
        if isinstance(part, Symbol):
            return self.match_rule(part.rule, position, depth + 1)
        wanted = self.pieces(part)
        end = position + len(wanted)
        return {end: ()} if self.words[position:end] == wanted else {}
