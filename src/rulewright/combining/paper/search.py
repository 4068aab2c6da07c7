"""The paper's island search, and its winning sentence as a model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from rulewright.combining.combination import Combination
from rulewright.combining.grammars import combiner_grammar
from rulewright.combining.paper.scoring import Scorer, tuned_set
from rulewright.combining.paper.simplest import rounded, simplest
from rulewright.combining.table import PredictionTable
from rulewright.compiled import Floats
from rulewright.evolution.engine import Breeding, Evolution
from rulewright.evolution.grammar import Words
from rulewright.evolution.trees import Trees
from rulewright.model.combiner import CombinerModel
from rulewright.model.combiner_inference import fill_gaps
from rulewright.model.combiner_rules import Average, BlendRule, Gate, Signal
from rulewright.model.rounding import rounded_to_grain
from rulewright.model.sets import Gaussian

# The paper's Table 2.
BREEDING = Breeding(
    population=150, islands=5, migrants=7, migration_interval=7, tournament=7, crossover=0.7, mutation=0.3
)
GENERATIONS = 50
MAX_WORDS = {"profess": 500, "gradient": 150}

_TERMS = ("LOW", "MEDIUM", "HIGH")
_FUNCTIONS = ("MEAN", "MEDIAN", "QUAD")
# Rows times outputs. A larger table is sampled.
_SEARCH_CELLS = 20_000


class Scale(NamedTuple):
    """The range that Low, Medium and High divide."""

    low: float
    span: float

    def rounded(self, value: float) -> float:
        return rounded_to_grain(value, self.span / 1000)


def scale_of(table: PredictionTable) -> Scale:
    if table.schema.classes:
        return Scale(0.0, 1.0)
    exact = Scale(float(table.target.min()), float(np.ptp(table.target)) or 1.0)
    return Scale(*map(exact.rounded, exact))


def make_scorer(table: PredictionTable, method: str, scale: Scale) -> Scorer:
    truth = np.eye(table.schema.n_outputs)[table.target] if table.schema.classes else table.target[:, None]
    predictions, truth = ((values - scale.low) / scale.span for values in (fill_gaps(table.predictions), truth))
    return Scorer(predictions, truth, MAX_WORDS[method])


def search(table: PredictionTable, method: str, seed: int, score: Callable[[Sequence[Words]], Floats]) -> Words:
    count = len(table.members)
    grammar = combiner_grammar(method, members=count, outputs=count * table.schema.n_outputs)
    evolution = Evolution(Trees(grammar, max_words=MAX_WORDS[method]), BREEDING, seed)
    for _ in range(GENERATIONS):
        asked = evolution.ask()
        evolution.tell(score(asked).tolist(), map(len, asked))
    return evolution.best.key


def fit_paper(table: PredictionTable, method: str, seed: int) -> Combination:
    scale = scale_of(table)
    sample = table.sample(_SEARCH_CELLS // table.schema.n_outputs, seed)
    words = search(sample, method, seed, make_scorer(sample, method, scale))
    verdict = f"This is the fittest of {GENERATIONS} generations on the training rows, with no validation."
    model = decoded_model(words, table, scale)
    return Combination(replace(model, rules=rounded(simplest(model.rules), scale.rounded)), verdict)


def decoded_model(sentence: Words, table: PredictionTable, scale: Scale) -> CombinerModel:
    names, words = table.names, iter(sentence)
    rules: list[BlendRule] = []
    gates: list[Gate] = []
    certainty = 1.0
    for word in words:
        if word == "RULE":
            certainty, gates = float(next(words)), []
        elif word == "IF":
            gates.append(_gate(words, table, scale))
        elif word in _FUNCTIONS:
            rules.append(BlendRule(tuple(gates), _average(word, words, names), certainty))
    return table.averaging(rules, scale.low if "QUAD" in sentence else 0.0)


def _gate(words: Iterator[Any], table: PredictionTable, scale: Scale) -> Gate:
    line, term, slide, skew = (next(words) for _ in range(4))
    member, output = divmod(line, table.schema.n_outputs)
    centre, width = tuned_set(_TERMS.index(term), float(slide), float(skew))
    fuzzy_set = Gaussian(scale.rounded(scale.low + scale.span * centre), scale.rounded(scale.span * width))
    return Gate(Signal("prediction", table.members[member].name, output), fuzzy_set, term.lower())


def _average(function: Any, words: Iterator[Any], names: Sequence[str]) -> Average:
    parts = [
        _average(word, words, names) if word in _FUNCTIONS else names[word] for word in iter(words.__next__, "END")
    ]
    return Average(function.lower(), tuple(parts))
