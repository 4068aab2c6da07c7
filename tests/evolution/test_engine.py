import math
import operator
from collections import Counter
from random import Random

import msgspec
import pytest

from rulewright.errors import InputError
from rulewright.evolution import engine
from rulewright.evolution.codons import Codons
from rulewright.evolution.engine import Breeding, Evolution, Individual, State, spelling
from rulewright.evolution.front import Scored, front_of, front_order
from rulewright.evolution.grammar import parse_grammar, sentence
from rulewright.evolution.trees import Trees

DIGITS = parse_grammar(
    "<all> ::= " + " ".join(f"<d{i}>" for i in range(10)) + "".join(f"\n<d{i}> ::= <index[10]>" for i in range(10))
)
LISTS = parse_grammar("<list> ::= <int[0,9]> | <int[0,9]> <list> <list>")


def total(text):
    return sum(map(int, text.split()))


def advance(evolution, generations, loss=total):
    asked = []
    for _ in range(generations):
        keys = evolution.ask()
        evolution.tell(map(loss, keys), [len(key) for key in keys])
        asked += keys
    return asked


@pytest.mark.parametrize(("representation", "mutation"), [(Codons, 0.05), (Trees, 0.7)])
def test_evolution_beats_random_search_and_scores_nothing_twice(representation, mutation):
    best = {}
    for random_search in (False, True):
        breeding = Breeding(population=60, mutation=mutation, random_search=random_search)
        evolution = Evolution(representation(DIGITS), breeding, key=sentence)
        asked = advance(evolution, 30)
        assert len(set(asked)) == len(asked) == evolution.state.evaluations
        assert evolution.best.loss == min(map(total, asked)) == evolution.state.islands[0][0].loss
        best[random_search] = evolution.best.loss
    assert best[False] + 8 < best[True]


@pytest.mark.parametrize("representation", [Codons(LISTS, initialisation="random"), Trees(LISTS, 40)])
def test_a_run_continued_from_json_is_the_same_run(representation):
    breeding = Breeding(population=24, islands=3, migrants=2, migration_interval=2, mutation=0.3, copies=2)

    def start(state=None):
        return Evolution(representation, breeding, 5, key=sentence, state=state)

    def loss(text):
        return abs(total(text) - 70)

    whole, stored = start(), msgspec.json.encode(State())
    advance(whole, 6, loss)
    for _ in range(6):
        part = start(msgspec.json.decode(stored, type=State[representation.genome_type, str]))
        part.ask()  # A generation that was begun and dropped leaves no trace.
        advance(part, 1, loss)
        stored = msgspec.json.encode(part.state)
    assert stored == msgspec.json.encode(whole.state)


def test_the_best_travel_round_the_ring():
    breeding = Breeding(population=40, islands=4, migrants=1, migration_interval=2, crossover=0, mutation=0)
    evolution = Evolution(
        Trees(DIGITS), breeding, key=sentence, starters=spelling(Trees(DIGITS), ["0 " * 10, "not a sentence"])
    )
    holders = []
    for _ in range(6):
        advance(evolution, 1)
        holders.append([place for place, island in enumerate(evolution.state.islands) if island[0].loss == 0])
    assert holders == [[0], [0, 1], [0, 1], [0, 1, 2], [0, 1, 2], [0, 1, 2, 3]]


def test_selection_has_a_tournaments_odds():
    evolution = Evolution(Trees(DIGITS), Breeding(4000, crossover=0, mutation=0, tournament=3, elite=0), key=sentence)
    advance(evolution, 1)
    upper_half = {member.key for member in evolution.state.islands[0][:2000]}
    advance(evolution, 1)
    share = sum(member.key in upper_half for member in evolution.state.islands[0]) / 4000
    assert share == pytest.approx(1 - 0.5**3, abs=0.02)


def test_invalid_individuals_rank_last_and_never_win():
    evolution = Evolution(Trees(DIGITS), Breeding(50), key=lambda words: sentence(words) if words[0] else None)
    asked = advance(evolution, 1, lambda text: math.nan if text[0] == "1" else total(text))
    kinds = [member.key is None or member.key[0] == "1" for member in evolution.state.islands[0]]
    assert None not in asked
    assert kinds == sorted(kinds) and any(kinds) and not all(kinds)
    with pytest.raises(InputError, match="no valid candidate"):
        _ = Evolution(Trees(DIGITS), Breeding()).best


def test_copies_and_unseen_keep_a_population_varied():
    def run(**options):
        evolution = Evolution(Codons(DIGITS), Breeding(40, **options), key=sentence)
        advance(evolution, 25)
        return max(Counter(member.key for member in evolution.state.islands[0]).values()), evolution.state.evaluations

    assert run()[0] >= 10
    assert run(copies=2)[0] <= 2
    assert run(unseen=True)[1] == 40 + 24 * 39


def test_memory_of_scores_is_bounded(monkeypatch):
    monkeypatch.setattr(engine, "REMEMBERED", 30)
    evolution = Evolution(Trees(DIGITS), Breeding(50, mutation=0.5), key=sentence)
    advance(evolution, 10)
    assert len(evolution.state.scores) == 30
    assert all(member.loss == total(member.key) for member in evolution.state.islands[0])


def test_the_front_is_what_nothing_dominates():
    random = Random(0)
    points = list({(random.randrange(30), random.randrange(30)) for _ in range(80)})
    naive = [p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)]
    assert {scored[1:] for scored in front_of(Scored("", *point) for point in points)} == set(naive)


def test_ranking_along_the_front_prefers_a_new_size_to_a_runner_up():
    # Places: the best 0; half its size 0.5; its runner-up 1.1; twice its size 2.2; tiny but far behind 9.
    assert front_order([(10, 1), (1.1, 17), (1.2, 32), (1, 16), (1.5, 8)], reach=1) == [3, 4, 1, 2, 0]


@pytest.mark.parametrize("options", [{"population": 1}, {"mutation": 2}, {"elite": 150}, {"islands": 0}])
def test_senseless_settings_are_refused(options):
    with pytest.raises(InputError):
        Breeding(**options)


class Counts:
    def create(self, random):
        return 0, random.random()

    def words(self, genes):
        return genes

    def cross(self, genes, donor, random):
        return genes

    def mutate(self, genes, rate, random):
        return genes[0], random.random()


def test_what_an_individual_learns_is_inherited_and_twins_do_not_breed():
    evolution = Evolution(Counts(), Breeding(6, tournament=6, elite=2))
    for _ in range(5):
        learned = [evolution.genes_of(key)[0] + 1 for key in evolution.ask()]
        evolution.tell_developed([Individual((count, 0.0), count, -count) for count in learned], operator.eq)
    assert evolution.best.key == 5 and evolution.state.evaluations == 6 + 4 * 4
    keys = [each.key for each in evolution.state.islands[0] if each.key is not None]
    assert keys == sorted(set(keys), reverse=True)


def test_only_the_best_of_those_that_are_alike_keeps_its_rank():
    evolution = Evolution(Counts(), Breeding(6, elite=2))
    evolution.ask()
    adults = [Individual((count, 0.0), count, -count) for count in (10, 21, 19, 20, 9, 18)]
    evolution.tell_developed(adults, lambda one, other: abs(one[0] - other[0]) <= 2)
    # 18 is near 19 and 20, but those have lost their places to 21.
    assert [each.key for each in evolution.state.islands[0]] == [21, 18, 10, None, None, None]
