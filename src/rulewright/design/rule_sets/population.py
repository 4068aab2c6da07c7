"""Generations of rule sets. The engine pairs them and picks their moves; the workers carry those out."""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace as with_fields
from random import Random
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from rulewright.compiled import CancelFlag
from rulewright.design.formulas.breeding import Request, breed_formulas, shared_numbers
from rulewright.design.formulas.selection import with_formulas
from rulewright.design.rule_sets.bench import Bench, RuleSet, Specimen, bench_for, links_of
from rulewright.design.rule_sets.moves import Moves
from rulewright.design.search.fitness import Trials
from rulewright.design.search.tables import Tables
from rulewright.design.search_settings import SearchSettings
from rulewright.evolution.engine import Breeding, Evolution, Individual, State
from rulewright.evolution.front import WORST
from rulewright.learning.additive.derived import named
from rulewright.learning.additive.recipe import AdditiveRecipe
from rulewright.learning.additive.search import Search
from rulewright.learning.carried import same_columns
from rulewright.learning.family import Recipe
from rulewright.learning.monotone import cells_by_name
from rulewright.learning.named import SHIPPED
from rulewright.model.expressions import Operation, evaluate
from rulewright.model.packed import unpack_conditions
from rulewright.model.rules import Condition
from rulewright.model.sets import Rising
from rulewright.model.text.declarations import expression_text
from rulewright.parallel.workers import Workers

# How often each is chosen. Those that upset most come first: they take longest, so workers should begin with them.
_MOVES = {
    "rebuilt": 1.0,
    "regrown": 4.0,
    "absorbed": 0.7,
    "enriched": 1.6,
    "reshaped": 3.0,
    "relinked": 0.2,
    "nudged": 1.2,
}
# These seldom beat their parent, but often find a rule that it lacks. So they are made on one of a few
# samples, which is quicker and more varied, and then crossed with the parent on all the rows.
_EXPLORING = ("rebuilt", "regrown", "enriched", "absorbed")
_SAMPLES = 6
_CROSSOVER, _TOURNAMENT = 0.3, 4
# Rule sets with so much in common compete for one place.
_KIN = 0.6
# The chance that ramps with whole ends are let loose before a move.
_THAW = 0.3
# The least population, and in its first generation the leading learners' rule sets and those built from nothing.
_FEWEST, _LEADERS, _BUILT = 6, 1, 8
# With fewer, breeding would mostly fit their noise.
_FEWEST_ROWS = 700
# In log likelihood. The best of many rule sets gains so much by chance.
_TIE = 4.0
# Nanoseconds of Python for each offspring.
_OVERHEAD = 8_000_000


class Genes(msgspec.Struct, frozen=True, omit_defaults=True):
    """A rule set, and in an offspring what is still to be done to it."""

    rules: RuleSet
    move: str = ""
    donor: RuleSet | None = None
    seed: int = 0


class _Pairing:
    def __init__(self, links: Sequence[bool], inventing: bool) -> None:
        idle = {"relinked": len(links) < 2, "reshaped": not inventing, "absorbed": not inventing}
        self.links, self.moves = links, {name: share for name, share in _MOVES.items() if not idle.get(name)}

    def create(self, random: Random) -> Genes:
        return Genes(RuleSet(multiplies=random.choice(self.links)), "rebuilt", seed=random.getrandbits(48))

    def words(self, genes: Genes) -> tuple[str, int] | None:
        return (genes.move, 2 * genes.seed + genes.rules.multiplies) if genes.move else None

    def cross(self, genes: Genes, donor: Genes, random: Random) -> Genes:
        return genes if donor.rules == genes.rules else replace(genes, donor=donor.rules)

    def mutate(self, genes: Genes, rate: float, random: Random) -> Genes:
        """Every offspring changes, whatever the rate."""
        move = "crossed" if genes.donor else random.choices([*self.moves], [*self.moves.values()])[0]
        return replace(genes, move=move, seed=random.getrandbits(48))

    def change(self, genes: Genes, random: Random) -> Genes:
        return self.mutate(genes, 1.0, random)


def _alike(one: Genes, other: Genes) -> bool:
    return one.rules.overlap(other.rules) >= _KIN


class _Order(NamedTuple):
    genes: Genes
    founder: Recipe | Request | None
    borrowed: list[Operation]
    inventing: bool


def _founded(trials: Trials, founder: Recipe | Request, bench: Bench, search: Search) -> RuleSet:
    """A request is for formulas that no single column need hint at. One for the target itself stands alone at first."""
    rows = bench.training.dataset
    if isinstance(founder, Request):
        formulas, work = breed_formulas(trials, founder, search.cancel)
        search.work += work
        if formulas and founder.recipe is None:
            (column,) = named(formulas[:1], rows.schema.positions)
            ends = np.nanquantile(evaluate(formulas[0], cells_by_name(rows)), [0.02, 0.98]).tolist()
            return RuleSet(((Condition(column.name, Rising(*ends)),),), (column,))
        founder = with_formulas(SHIPPED["default"], [*map(expression_text, formulas)])
    fit = founder.fit(bench.training, search.cancel)
    search.work += fit.work
    return RuleSet(tuple(unpack_conditions(fit.rules.conditions, (*rows.schema.columns, *fit.derived))), fit.derived)


def _moved(moves: Moves, move: str, parent: RuleSet) -> Specimen | None:
    specimen = moves.bench.specimen(moves.search, parent)
    if move != "nudged" and moves.random.random() < _THAW:
        specimen.draft.rules["fixed"] = False
    child: Specimen | None = getattr(moves, move)(specimen)
    return child


def _grown_up(trials: Trials, moves: Moves, order: _Order) -> Specimen | None:
    genes, parent, bench, search = order.genes, order.genes.rules, moves.bench, moves.search
    if order.founder:
        return moves.crossed(_founded(trials, order.founder, bench, search))
    if genes.move in ("crossed", "relinked"):
        return moves.crossed(*filter(None, (parent, genes.donor)))
    if genes.move not in _EXPLORING:
        return _moved(moves, genes.move, parent)
    sample = bench.on_sample(moves.random.randrange(_SAMPLES))
    scout = with_fields(moves, bench=sample, search=sample.search(search.cancel))
    found = _moved(scout, genes.move, parent)
    search.work += scout.search.work
    if not found or (rules := sample.rule_set(found)).shape == parent.shape:
        return None
    if not parent.premises:
        return moves.crossed(rules)
    children = filter(None, (moves.settled(rules), moves.crossed(parent, rules)))
    return min(children, key=lambda each: bench.cost(search, each))


def _develop(trials: Trials, order: _Order, cancel: CancelFlag) -> tuple[Individual[Genes, Any], int]:
    """The adult, which is invalid if it came to nothing, and the work."""
    genes = order.genes
    bench = bench_for(trials.searched_whole(), genes.rules.multiplies != (genes.move == "relinked"))
    search = bench.search(cancel)
    child = _grown_up(trials, Moves(bench, search, Random(genes.seed), order.borrowed, order.inventing), order)
    adult: Individual[Genes, Any] = Individual(Genes(genes.rules), None)
    if child and child.draft.conditions <= bench.budget and math.isfinite(cost := bench.cost(search, child)):
        rules = bench.rule_set(child)
        adult = Individual(Genes(rules), rules.shape, cost, child.draft.conditions)
    return adult, int(search.work) + _OVERHEAD


def can_breed(searched: Tables, tested: Tables, settings: SearchSettings) -> bool:
    """Bred rules have seen all the searched rows, so only a verdict can measure them. They suit no other columns."""
    first, *others = searched.values()
    alike = (
        len(same_columns(first.schema, each.schema)) == len(first.schema.source_positions) for each in tested.values()
    )
    return settings.verdict and not others and all(alike) and min(len(first), settings.max_rows) >= _FEWEST_ROWS


class Population:
    """`default` and the first few `leaders` whose rules add up make the first rule sets. Others start from nothing."""

    def __init__(
        self, trials: Trials, settings: SearchSettings, leaders: Iterable[Recipe], state: State[Genes, str] | None
    ) -> None:
        training, count = trials.searched_whole(), max(_FEWEST, settings.population)
        links, self.rows = links_of(training), float(training.dataset.weights.sum())
        others = [each for each in leaders if type(each) is AdditiveRecipe and each != SHIPPED["default"]]
        self.founders: list[Recipe | Request] = [SHIPPED["default"], *others[:_LEADERS]]
        if not state and settings.invent and len(numbers := shared_numbers([training.dataset])) > 1:
            self.founders += [Request(each, numbers, settings, settings.seed) for each in (None, SHIPPED["default"])]
        first = [Genes(RuleSet(multiplies=link), "founded") for link in links]
        for number, founder in enumerate(self.founders[1:], 1):
            alone = isinstance(founder, Request) and founder.recipe is None  # Its formula has the products in it.
            first.append(Genes(RuleSet(multiplies=min(links) if alone else links[0]), "founded", seed=number))
        # To build from nothing is slow, so a large first generation has empty places.
        first += [Genes(first[0].rules)] * (count - len(first) - _BUILT)
        breeding = Breeding(
            count, _CROSSOVER, tournament=_TOURNAMENT, elite=count // 3, random_search=settings.strategy == "random"
        )
        self.inventing, pairing = settings.invent, _Pairing(links, settings.invent)
        self.evolution = Evolution(
            pairing, breeding, settings.seed, starters=lambda _: first, key=repr, state=copy(state)
        )

    @property
    def ranked(self) -> list[Individual[Genes, Any]]:
        """The best first."""
        return [each for island in self.evolution.state.islands for each in island if each.loss < WORST]

    @property
    def best(self) -> RuleSet | None:
        """The smallest of those that are as good as any."""
        ranked = self.ranked
        level = [each for each in ranked if each.loss <= ranked[0].loss + _TIE]
        return min(level, key=lambda each: each.size).genes.rules if level else None

    def spread(self) -> tuple[float, ...]:
        """The least penalised loss for each row, and then the quartiles."""
        losses = [each.loss / self.rows for each in self.ranked] or [0.0]
        return tuple(np.quantile(losses, [0, 0.25, 0.5, 0.75]).tolist())

    def generation(self, workers: Workers) -> tuple[int, int]:
        """Gives the number of offspring, and the work."""
        asked = [self.evolution.genes_of(key) for key in self.evolution.ask()]
        formulas = (column.expression for each in self.ranked for column in each.genes.rules.derived)
        borrowed = [each for each in dict.fromkeys(formulas) if each]
        slowest_first = ["founded", *_MOVES, "crossed"]
        orders = {
            place: _Order(
                genes, self.founders[genes.seed] if genes.move == "founded" else None, borrowed, self.inventing
            )
            for place, genes in sorted(enumerate(asked), key=lambda each: slowest_first.index(each[1].move))
        }
        results = dict(zip(orders, workers.map(_develop, orders.values()), strict=True))
        self.evolution.tell_developed([results[place][0] for place in range(len(asked))], _alike)
        return len(asked), sum(work for _, work in results.values())
