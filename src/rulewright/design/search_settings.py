"""Everything that decides the course of a search for a learner, with the defaults that suit each grammar."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from rulewright.errors import InputError
from rulewright.evaluation.metrics import METRICS, named_metric
from rulewright.evolution.engine import Breeding
from rulewright.files import PathLike
from rulewright.model.schema import LossName, Task

PAPER_GRAMMARS = ("fuagge", "agge")
GRAMMARS = ("full", *PAPER_GRAMMARS)
# Each fit is scored by all of its task's, in this order, and then by any other that was asked for.
SEARCH_METRICS: Mapping[Task, tuple[str, ...]] = {
    "classification": ("accuracy", "balanced_accuracy", "log_loss", "blend"),
    "regression": ("r2",),
    "ordinal": ("log_loss", "accuracy"),
    "survival": ("concordance",),
}
# Opens the name of a user's function or scorer.
OWN_METRIC = "own:"
MAX_FOLDS = 1_000
# A smaller learner this far behind in score is as welcome a parent as a runner-up of the best size.
REACH = 0.012


class SearchSettings(msgspec.Struct, frozen=True, kw_only=True):
    """A run can be resumed only with the same ones. How long it lasts and who does the work are not among them."""

    grammar: str  # A shipped grammar's name, or "custom".
    metric: str
    seed: int = 0
    population: int = 48
    strategy: Literal["trees", "codons", "random"] = "trees"
    initialisation: Literal["sensible", "random"] = "sensible"  # Of codons.
    crossover: float = 0.8
    mutation: float = 0.7  # For a tree as a whole, or for each codon.
    # "classic" leaves out the named learners that were themselves evolved.
    start: Literal["named", "classic", "none"] = "named"
    folds: int = 5
    repeats: int = 2
    max_rows: int = 2_000
    max_conditions: int | None = None
    racing: bool = True
    # Score given up for each doubling: of conditions when the winner is picked from the front, of work throughout.
    size_price: float = 0.002
    work_price: float = 0.0005
    max_work: float | None = None  # Millions of cells visited by a fit, as a geometric mean over the tables.
    # Keep a quarter of the rows from the search, and on them compare the winner with `default`.
    verdict: bool = False
    # On large tables, run candidates on small samples first, and test on only as many folds as it takes.
    heats: bool = False
    # The work, in millions of cells, at which a search ends that has no other budget. None is a number of generations.
    effort: float | None = None
    # Begin by breeding derived columns, which the learners then carry.
    invent: bool = False
    # On one table with a verdict, spend most of the work on breeding its rules, which the learner then carries.
    breed: bool = False
    # Take the tables as the sites of a family, whose rules the learners carry to a new site of so many rows.
    carry: bool = False
    site_rows: int = 200
    loss: LossName = "auto"
    quantile: float | None = None

    def breeding(self) -> Breeding:
        rates: dict[str, Any] = {"crossover": self.crossover, "mutation": self.mutation}
        if self.strategy == "random":
            return Breeding(self.population, elite=0, unseen=True, random_search=True)
        if self.grammar in PAPER_GRAMMARS:
            return Breeding(self.population, **rates, elite=max(1, self.population // 10), copies=3)
        return Breeding(
            self.population, **rates, tournament=6, elite=self.population * 2 // 5, unseen=True, front_reach=REACH
        )


# A stored run that lacks a setting gets the field's own default, so what `full` has gained since is listed here.
_FULL_DEFAULTS = {
    "verdict": True,
    "heats": True,
    "invent": True,
    "breed": True,
    "max_rows": 100_000,
    "effort": 60_000.0,
}
# A few blocks are to be chosen, and their effects are smooth. Size matters little beside what few rows can gain.
_FAMILY_DEFAULTS = {
    "population": 16,
    "folds": 4,
    "max_rows": 50_000,
    "size_price": 0.0005,
    "work_price": 0.0,
    "effort": None,
} | dict.fromkeys(("heats", "invent", "breed"), False)
_PAPER_DEFAULTS = {
    "population": 150,
    "strategy": "codons",
    "start": "none",
    "folds": 10,
    "repeats": 1,
    "racing": False,
    "size_price": 0.0,
    "work_price": 0.0,
}
_LOSS_METRICS: dict[Any, str] = {"absolute_error": "mae", "quantile": "pinball"}
_LOSS_METRICS |= dict.fromkeys(("poisson", "gamma", "tweedie"), "deviance")
_CODON_MUTATION = 0.01
# A smaller population has more generations, and their work takes less time than learners' does.
_BREEDING_DEFAULTS = {"population": 18, "effort": 80_000.0}
_LEAST = {
    "seed": 0,
    "folds": 2,
    "repeats": 1,
    "max_rows": 20,
    "site_rows": 10,
    "max_conditions": 1,
    "size_price": 0,
    "work_price": 0,
    "max_work": 0,
    "effort": 0,
}


def default_generations(settings: SearchSettings) -> int:
    """With an `effort`, this ends a search on tables so small that more would only fit their noise."""
    if settings.carry and settings.grammar == "full":
        return 4
    if settings.breed:
        return 120
    return 60 if settings.grammar in PAPER_GRAMMARS else 40 if settings.effort else 14


def beside_rule_sets(settings: SearchSettings, possible: bool, choices: Mapping[str, Any]) -> SearchSettings:
    """For a new run that is to breed if its tables allow."""
    usual = {name: value for name, value in _BREEDING_DEFAULTS.items() if possible and choices.get(name) is None}
    return msgspec.structs.replace(settings, breed=possible, **usual)


def grammar_name(grammar: PathLike) -> str:
    return str(grammar) if grammar in GRAMMARS else "custom"


def search_settings(name: str, task: Task, stored: SearchSettings | None = None, **choices: Any) -> SearchSettings:
    """Those `choices` that are not None; otherwise a stored run's settings, or else the grammar's defaults."""
    if task != "classification" and name in PAPER_GRAMMARS:
        raise InputError(f"The {name} grammar's learners only classify. Use the full grammar to predict a number.")
    values: dict[str, Any] = {"grammar": name, "metric": SEARCH_METRICS[task][0]}
    values |= _PAPER_DEFAULTS if name in PAPER_GRAMMARS else {}
    if name == "full":
        values |= _FULL_DEFAULTS | ({"metric": "log_loss"} if task == "classification" else {})
        values |= _FAMILY_DEFAULTS if choices.get("carry") else {}
    values["metric"] = _LOSS_METRICS.get(choices.get("loss"), values["metric"])
    if stored and (stored.metric not in METRICS or task in METRICS[stored.metric].tasks):
        values |= msgspec.structs.asdict(stored)
    values |= {key: getattr(value, "item", lambda v=value: v)() for key, value in choices.items() if value is not None}
    if values.get("strategy") == "codons":
        values.setdefault("mutation", _CODON_MUTATION)
    if not str(values["metric"]).startswith(OWN_METRIC):
        values["metric"] = named_metric(str(values["metric"]), task).name
    try:
        settings = msgspec.convert(values, SearchSettings)
    except msgspec.ValidationError as error:
        raise InputError(f"A search setting cannot be used: {str(error).replace('$.', '')}.") from None
    _check(settings)
    return settings


def _check(settings: SearchSettings) -> None:
    for name, least in _LEAST.items():
        value = getattr(settings, name)
        if value is not None and not least <= value < math.inf:
            raise InputError(f"{name} must be at least {least} and finite, not {value}.")
    if settings.folds * settings.repeats > MAX_FOLDS:
        raise InputError(f"Folds times repeats may be at most {MAX_FOLDS:,}.")
    if settings.carry and (settings.invent or settings.breed):
        raise InputError("A search over sites neither invents columns nor breeds rule sets. Turn either side off.")
    settings.breeding()
