"""The ask-and-tell loop. Its whole state is plain data, and each generation's randomness comes from the seed alone."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from random import Random
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from rulewright.errors import InputError
from rulewright.evolution.derivation import Tree, derive
from rulewright.evolution.front import WORST, Key, Scored, front_of, front_order
from rulewright.evolution.grammar import Grammar, Words

Genes = TypeVar("Genes")

MAX_POPULATION = 100_000
# The oldest scores are forgotten beyond this many, which keeps memory and checkpoints flat on a long run.
REMEMBERED = 10_000
_RETRIES = 10


class Representation(Protocol[Genes]):
    def create(self, random: Random, /) -> Genes: ...
    def words(self, genes: Genes, /) -> Words | None: ...
    def cross(self, genes: Genes, donor: Genes, random: Random, /) -> Genes: ...
    def mutate(self, genes: Genes, rate: float, random: Random, /) -> Genes: ...
    def change(self, genes: Genes, random: Random, /) -> Genes: ...


class Grammatical(Representation[Genes], Protocol):
    grammar: Grammar

    def encode(self, tree: Tree, random: Random, /) -> Genes: ...


Starters = Callable[[Random], Iterable[Genes]]


def spelling(representation: Grammatical[Genes], sentences: Iterable[str]) -> Starters[Genes]:
    """The genes of these sentences. Those that the grammar cannot derive are passed over."""
    sentences = tuple(sentences)

    def starters(random: Random) -> list[Genes]:
        trees = (derive(representation.grammar, each) for each in sentences)
        return [representation.encode(tree, random) for tree in trees if tree]

    return starters


class Breeding(msgspec.Struct, frozen=True):
    """`elite` and `migrants` count on each island. The islands form a ring."""

    population: int = 150
    crossover: float = 0.8
    mutation: float = 0.01
    tournament: int = 3
    elite: int = 1
    islands: int = 1
    migrants: int = 7
    migration_interval: int = 7
    # Offspring are changed until at most this many individuals on their island share a key; 0 allows any number.
    copies: int = 0
    # Offspring are changed until their key has no score yet.
    unseen: bool = False
    # Above 0, rank along the front of loss against size, as `front_order` says. Otherwise rank by loss.
    front_reach: float = 0.0
    # Draw every offspring anew: the baseline that evolution has to beat.
    random_search: bool = False

    def __post_init__(self) -> None:
        if self.islands < 1 or not 2 * self.islands <= self.population <= MAX_POPULATION:
            raise InputError(f"The population must be from 2 for each island to {MAX_POPULATION:,} in all.")
        if not (0 <= self.crossover <= 1 and 0 <= self.mutation <= 1):
            raise InputError("The crossover and mutation rates must be from 0 to 1.")
        if min(self.tournament, self.migration_interval) < 1 or not 0 <= self.elite < self.population // self.islands:
            raise InputError("A tournament needs an entrant, and the elite must leave room for offspring.")


class Individual(msgspec.Struct, Generic[Genes, Key], array_like=True, gc=False):
    genes: Genes
    key: Key | None  # None if invalid.
    loss: float = WORST
    size: float = 0.0


class State(msgspec.Struct, Generic[Genes, Key]):
    """After `generation` finished generations. It can be written as JSON when keys are strings."""

    generation: int = 0
    evaluations: int = 0
    islands: list[list[Individual[Genes, Key]]] = []  # Each is sorted, best first.
    scores: dict[Key, tuple[float, float]] = {}
    front: list[Scored[Key]] = []


class Evolution(Generic[Genes]):
    """`key` turns words into what is scored and cached, or None if they are invalid."""

    def __init__(
        self,
        representation: Representation[Genes],
        breeding: Breeding,
        seed: int = 0,
        *,
        starters: Starters[Genes] = lambda _: (),
        key: Callable[[Words], Any] = tuple,
        state: State[Genes, Any] | None = None,
    ) -> None:
        self.representation, self.breeding, self.seed = representation, breeding, seed
        self.starters, self.key = starters, key
        self.state: State[Genes, Any] = state or State()
        self._brood: list[list[Individual[Genes, Any]]] = []
        self._asked: dict[Any, Genes] = {}

    @property
    def front(self) -> list[Scored[Any]]:
        """Over the whole run, smallest first."""
        return self.state.front

    @property
    def best(self) -> Scored[Any]:
        if not self.front:
            raise InputError("The search found no valid candidate.")
        return self.front[-1]

    @property
    def living(self) -> list[Any]:
        """The distinct keys of the population."""
        keys = (member.key for island in self.state.islands for member in island if member.key is not None)
        return list(dict.fromkeys(keys))

    def rescore(self, scored: list[Scored[Any]]) -> None:
        """Forget every score, and take these, which include all the `living`."""
        state = self.state
        state.scores, state.front = {key: (loss, size) for key, loss, size in scored}, front_of(scored)
        for island in state.islands:
            for member in island:
                member.loss, member.size = state.scores.get(member.key, (WORST, 0.0))
        state.islands = [self._ranked(island) for island in state.islands]

    def ask(self) -> list[Any]:
        """The next generation's distinct keys that have no score yet. The state changes only on `tell`."""
        random = Random(f"{self.seed} {self.state.generation}")
        self._asked = {}
        if self.state.islands:
            self._brood = [self._breed(island, random) for island in self.state.islands]
        else:
            self._brood = self._first_generation(random)
        return list(self._asked)

    def genes_of(self, key: Any) -> Genes:
        """Of one that was just asked for."""
        return self._asked[key]

    def tell_developed(self, adults: Iterable[Individual[Genes, Any]], alike: Callable[[Genes, Genes], bool]) -> None:
        """Finish a generation whose members changed while they were scored, and pass that on, as Lamarck had it.

        There is one of `adults` for each key asked. Of those that are `alike`, only the best keeps its rank
        (Pétrowski's clearing), so that one line of descent cannot fill the population.
        """
        state, became = self.state, dict(zip(self._asked, adults, strict=True))
        for place, island in enumerate(self._brood):
            kept: list[Individual[Genes, Any]] = []
            for each in self._ranked([became.get(each.key, each) for each in island]):
                crowded = any(other.key is not None and alike(other.genes, each.genes) for other in kept)
                kept.append(Individual(each.genes, None) if crowded else each)
            self._brood[place] = kept
        state.front = front_of([*state.front, *(Scored(each.key, each.loss, each.size) for each in became.values())])
        self._finish(len(became))

    def tell(self, losses: Iterable[float], sizes: Iterable[float] | None = None) -> None:
        """Finish the generation, given a loss for each key asked. A loss that is not finite marks an invalid one."""
        state = self.state
        sizes = [0.0] * len(self._asked) if sizes is None else sizes
        scored = [
            Scored(key, float(loss) if math.isfinite(loss) else WORST, float(size))
            for key, loss, size in zip(self._asked, losses, sizes, strict=True)
        ]
        state.scores.update((key, (loss, size)) for key, loss, size in scored)
        for island in self._brood:
            for individual in island:
                if individual.loss == WORST and individual.key is not None:
                    individual.loss, individual.size = state.scores.get(individual.key, (WORST, 0.0))
        for key in list(islice(state.scores, max(0, len(state.scores) - REMEMBERED))):
            del state.scores[key]
        state.front = front_of(state.front + scored)
        self._finish(len(scored))

    def _finish(self, evaluations: int) -> None:
        state = self.state
        state.generation += 1
        state.evaluations += evaluations
        state.islands = [self._ranked(island) for island in self._brood]
        if len(state.islands) > 1 and state.generation % self.breeding.migration_interval == 0:
            state.islands = self._migrated(state.islands)

    def _first_generation(self, random: Random) -> list[list[Individual[Genes, Any]]]:
        representation, count = self.representation, self.breeding.islands
        genomes = list(self.starters(random))[: self.breeding.population]
        genomes += [representation.create(random) for _ in range(self.breeding.population - len(genomes))]
        present: Counter[Any] = Counter()
        return [[self._admit(genes, present, random) for genes in genomes[island::count]] for island in range(count)]

    def _breed(self, island: list[Individual[Genes, Any]], random: Random) -> list[Individual[Genes, Any]]:
        breeding, representation = self.breeding, self.representation
        brood = island[: breeding.elite]
        present = Counter(individual.key for individual in brood)
        exponent = 1 / breeding.tournament

        def select() -> Genes:
            # The island is sorted, so a tournament's winner is the least of k uniform draws: one draw gives that.
            return island[int((1 - (1 - random.random()) ** exponent) * len(island))].genes

        while len(brood) < len(island):
            if breeding.random_search:
                genes = representation.create(random)
            else:
                genes = select()
                if random.random() < breeding.crossover:
                    genes = representation.cross(genes, select(), random)
                genes = representation.mutate(genes, breeding.mutation, random)
            brood.append(self._admit(genes, present, random))
        return brood

    def _admit(self, genes: Genes, present: Counter[Any], random: Random) -> Individual[Genes, Any]:
        """Make an individual, changing it a few times if it is a repeat that the settings forbid."""
        breeding, scores = self.breeding, self.state.scores
        key = self._key(genes)
        if breeding.copies or breeding.unseen:
            for _ in range(_RETRIES):
                crowded = 0 < breeding.copies <= present[key]
                if not (crowded or (breeding.unseen and (key is None or key in scores or key in self._asked))):
                    break
                genes = self.representation.change(genes, random)
                key = self._key(genes)
            present[key] += 1
        if score := scores.get(key):
            return Individual(genes, key, *score)
        if key is not None:
            self._asked[key] = genes
        return Individual(genes, key)

    def _key(self, genes: Genes) -> Any:
        words = self.representation.words(genes)
        return None if words is None else self.key(words)

    def _ranked(self, island: Sequence[Individual[Genes, Any]]) -> list[Individual[Genes, Any]]:
        if reach := self.breeding.front_reach:
            return [island[place] for place in front_order([(member.loss, member.size) for member in island], reach)]
        return sorted(island, key=lambda member: (member.loss, member.size))

    def _migrated(self, islands: list[list[Individual[Genes, Any]]]) -> list[list[Individual[Genes, Any]]]:
        """Copies of each island's best replace the worst of the next."""
        count = min(self.breeding.migrants, len(islands[-1]) - 1)
        return [
            self._ranked(island[: len(island) - count] + islands[place - 1][:count])
            for place, island in enumerate(islands)
        ]
