"""Grammatical evolution: the genome is a list of integers, and each choice is a codon modulo the number of choices."""

from random import Random
from typing import Literal, NamedTuple

from rulewright.evolution.derivation import Tree, expand
from rulewright.evolution.grammar import MAX_WORDS, Grammar, Words
from rulewright.evolution.trees import Trees

CODON_RANGE = 2**31
_RANDOM_LENGTH = 200


class Genome(NamedTuple):
    codons: tuple[int, ...]
    used: int  # How many leading codons the mapping reads.
    words: Words | None  # None if the mapping does not end.


class Codons:
    """As in GEVA, a rule with one choice reads no codon."""

    genome_type = Genome

    def __init__(
        self, grammar: Grammar, wraps: int = 3, initialisation: Literal["sensible", "random"] = "sensible"
    ) -> None:
        self.grammar, self.wraps, self.initialisation = grammar, wraps, initialisation
        self._counts = [len(rule.choices) for rule in grammar.rules]
        self._trees = Trees(grammar)

    def map(self, codons: tuple[int, ...]) -> Genome:
        read, available = 0, len(codons) * (self.wraps + 1)

        def choose(rule: int, _depth: int) -> int | None:
            nonlocal read
            if self._counts[rule] == 1:
                return 0
            read += 1
            return codons[(read - 1) % len(codons)] % self._counts[rule] if read <= available else None

        tree = expand(self.grammar, 0, choose, MAX_WORDS)
        return Genome(codons, max(1, min(read, len(codons))), tree.words if tree else None)

    def create(self, random: Random) -> Genome:
        if self.initialisation == "random":
            return self.map(_random_codons(_RANDOM_LENGTH, random))
        return self.encode(self._trees.create(random), random)

    def encode(self, tree: Tree, random: Random) -> Genome:
        """Codons that map to `tree`, and a random tail for offspring that need more."""
        steps = [(self._counts[rule], choice) for rule, choice in tree.choices() if self._counts[rule] > 1]
        codons = tuple(choice + count * random.randrange(CODON_RANGE // count) for count, choice in steps)
        return self.map(codons + _random_codons(len(codons) // 2 + 1, random))

    def words(self, genome: Genome) -> Words | None:
        return genome.words

    def cross(self, genome: Genome, donor: Genome, random: Random) -> Genome:
        """One cut, within the used codons. It is at the same place in both, which keeps most codons' meaning."""
        cut = random.randint(1, min(genome.used, donor.used))
        codons = genome.codons[:cut] + donor.codons[cut:]
        return genome if codons == genome.codons else self.map(codons)

    def mutate(self, genome: Genome, rate: float, random: Random) -> Genome:
        """`rate` is the chance for each codon."""
        codons = tuple(random.randrange(CODON_RANGE) if random.random() < rate else codon for codon in genome.codons)
        return genome if codons == genome.codons else self.map(codons)

    def change(self, genome: Genome, random: Random) -> Genome:
        """Redraw one used codon."""
        place = random.randrange(genome.used)
        return self.map((*genome.codons[:place], random.randrange(CODON_RANGE), *genome.codons[place + 1 :]))


def _random_codons(count: int, random: Random) -> tuple[int, ...]:
    return tuple(random.randrange(CODON_RANGE) for _ in range(count))
