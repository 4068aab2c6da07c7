"""Grammar-guided genetic programming: the genome is the derivation tree, so every offspring is a sentence."""

from random import Random

from rulewright.errors import InputError
from rulewright.evolution.derivation import LEAF, Grower, Tree, expand
from rulewright.evolution.grammar import MAX_WORDS, Grammar, Words

_TRIES = 8
# How often a number moves to a nearby value instead of anywhere, and how far as a share of its range.
_NUDGE_CHANCE = 0.75
_NUDGE_SPREAD = 0.12
_INSERTED_LEVELS = 2


class Trees:
    """`repeat` is the chance that a crossover or a mutation is followed by another, at a new place.

    `insertion` is the chance that a regrown subtree keeps the old one as a part, where the grammar allows that.
    """

    genome_type = Tree

    def __init__(
        self,
        grammar: Grammar,
        max_words: int = MAX_WORDS,
        initial_depth: int = 8,
        repeat: float = 0,
        insertion: float = 0,
    ) -> None:
        self.grammar, self.max_words, self.initial_depth = grammar, max_words, initial_depth
        self.repeat, self.insertion = repeat, insertion
        self._grower = Grower(grammar, max_words)

    def create(self, random: Random) -> Tree:
        """Depths are ramped, from the least that the grammar allows to `initial_depth`."""
        least = min(self.grammar.depths[0])
        for depth in [*(random.randint(least, max(least, self.initial_depth)) for _ in range(100)), *[0] * 100]:
            if tree := self._grower.grow(random, 0, depth):
                return tree
        raise InputError(f"The grammar gives no sentence of at most {self.max_words} words.")

    def encode(self, tree: Tree, random: Random) -> Tree:
        return tree

    def words(self, tree: Tree) -> Words:
        return tree.words

    def cross(self, tree: Tree, donor: Tree, random: Random) -> Tree:
        """Replace a subtree by one of the donor's that comes from the same rule."""
        for _ in range(_TRIES):
            node = _any_node(tree, random)
            symbol = tree.symbols[node]
            if count := donor.symbols.count(symbol):
                after = donor.symbols.split(symbol, 1 + int(random.random() * count))[-1]
                child = tree.graft(node, donor, len(donor.symbols) - len(after) - 1)
                if self._fits(child):
                    tree = child
                    if random.random() >= self.repeat:
                        break
        return tree

    def mutate(self, tree: Tree, rate: float, random: Random) -> Tree:
        """`rate` is the chance for the tree as a whole."""
        return self.change(tree, random) if random.random() < rate else tree

    def change(self, tree: Tree, random: Random) -> Tree:
        """Regrow a subtree, or move a number."""
        for _ in range(_TRIES):
            node = self._open_node(tree, random)
            branch = self._new_branch(tree.rule(node), int(tree.values[node]), random)
            if self.insertion and random.random() < self.insertion:
                branch = self._around(tree, node, random) or branch
            child = tree.graft(node, branch, 0) if branch else tree
            if self._fits(child) and child.values != tree.values:
                tree = child
                if random.random() >= self.repeat:
                    break
        return tree

    def _around(self, tree: Tree, node: int, random: Random) -> Tree | None:
        """A small new subtree, with the one at `node` inside it."""
        rule = tree.rule(node)
        for _ in range(_TRIES):
            if branch := self._grower.grow(random, rule, min(self.grammar.depths[rule]) + _INSERTED_LEVELS):
                places = [
                    place for place, symbol in enumerate(branch.symbols) if place and symbol == tree.symbols[node]
                ]
                if places:
                    return branch.graft(random.choice(places), tree, node)
        return None

    def _open_node(self, tree: Tree, random: Random) -> int:
        """A node with a choice to make, if one is found. Regrowing any other would redraw all the choices below it."""
        for _ in range(_TRIES):
            node = _any_node(tree, random)
            if len(self.grammar.rules[tree.rule(node)].choices) > 1:
                break
        return node

    def _new_branch(self, rule: int, choice: int, random: Random) -> Tree | None:
        production = self.grammar.rules[rule]
        if not production.ordered or random.random() >= _NUDGE_CHANCE:
            return self._grower.grow(random, rule, random.randint(1, self.initial_depth))
        count = len(production.choices)
        step = (1 + int(abs(random.gauss(0, _NUDGE_SPREAD * count)))) * random.choice((-1, 1))
        return expand(self.grammar, rule, lambda _rule, _depth: min(max(choice + step, 0), count - 1), 1)

    def _fits(self, tree: Tree) -> bool:
        return tree.symbols.count(LEAF) <= self.max_words and len(tree.symbols) <= 10 * MAX_WORDS


def _any_node(tree: Tree, random: Random) -> int:
    """A position that holds a rule, all being equally likely."""
    symbols = tree.symbols
    while symbols[node := int(random.random() * len(symbols))] == LEAF:
        pass
    return node
