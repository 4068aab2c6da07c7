"""From what the user gives, and any run that the folder holds, to a search's settings, grammar and trials."""

from typing import Any, NamedTuple

from rulewright.data.dataset import Dataset
from rulewright.data.folds import FoldedTable
from rulewright.design.families.sites import split_by_site
from rulewright.design.families.trials import FamilyTrials, carries
from rulewright.design.rule_sets.population import can_breed
from rulewright.design.run_folder import RunFolder
from rulewright.design.run_record import Run, TableRecord
from rulewright.design.search.fitness import Trials
from rulewright.design.search.metrics import Scorer, loss_of, own_name
from rulewright.design.search.space import SearchSpace, for_sites, grammar_of, grammar_text
from rulewright.design.search.tables import (
    Purpose,
    Tables,
    checked_task,
    fold_tables,
    heat_tables,
    table_digest,
    verdict_tables,
)
from rulewright.design.search_settings import GRAMMARS, OWN_METRIC, beside_rule_sets, grammar_name, search_settings
from rulewright.design.sentences import Families, sentence_of
from rulewright.errors import InputError
from rulewright.files import PathLike
from rulewright.learning.guidance import make_loss
from rulewright.learning.named import named_learners


class Setup(NamedTuple):
    run: Run  # With nothing measured yet.
    space: SearchSpace
    trials: Trials


def set_up(
    tables: Tables,
    tests: Tables,
    grammar: PathLike,
    folder: RunFolder | None,
    families: Families,
    scorer: Scorer | None,
    choices: dict[str, Any],
) -> Setup:
    task, name, text = checked_task(tables, tests), grammar_name(grammar), grammar_text(grammar)
    # A run goes on with its own settings and grammar, whatever the defaults and the shipped grammars have become.
    stored = folder.begun() if folder else None
    stored = stored if stored and stored.settings.grammar == name else None
    asked = stored.settings.carry if stored and choices.get("carry") is None else choices.get("carry")
    carry = carries(asked, text, tables, tests)
    text = for_sites(text) if carry and name == "full" else text
    if stored and name in GRAMMARS:
        text = grammar_of(stored) or text
    tables, tests = ({key: each.with_positive() for key, each in part.items()} for part in (tables, tests))
    tables, tests = (tables, tests) if carry else (split_by_site(tables), split_by_site(tests))
    choices = _with_implied_loss(choices | {"carry": carry}, [*tables.values(), *tests.values()], stored)
    if scorer and str(choices.get("metric")).startswith(OWN_METRIC):
        choices["metric"] = own_name(choices["metric"], next(iter(tables.values())), scorer)
    settings = search_settings(name, task, stored.settings if stored else None, **choices)
    if settings.breed and not (stored and stored.settings.breed):
        settings = beside_rule_sets(settings, can_breed(tables, tests, settings), choices)
    if settings.metric.startswith(OWN_METRIC) and scorer is None:
        raise InputError("This run is scored by a function. To resume it, pass that to LearnerSearch as `metric`.")
    space = SearchSpace(text, str(grammar), settings, task, families)
    records = (TableRecord(key, len(t), len(t.schema.columns), table_digest(t, settings)) for key, t in tables.items())
    baseline = sentence_of(named_learners()["default"]) if settings.verdict else ""
    run = Run(settings, space.fingerprint, tuple(records), grammar_text=text, baseline=baseline)
    if carry:
        return Setup(run, space, FamilyTrials(tables, tests, settings, scorer))
    folded = _folded(tables, tests, run, with_models=bool(folder) and run.makes_models)
    return Setup(run, space, Trials(folded, settings.max_conditions, settings.metric, loss_of(settings), scorer))


def _folded(tables: Tables, tests: Tables, run: Run, with_models: bool) -> dict[Purpose, list[FoldedTable]]:
    sources: dict[Purpose, Tables] = {"search": tables, "fresh": tables, "test": tests}
    folded = {purpose: fold_tables(source, run.settings, purpose) for purpose, source in sources.items()}
    folded |= heat_tables(folded["search"], run.settings)
    folded["verdict"] = verdict_tables(folded["fresh"], run.settings)
    if with_models:
        folded["whole"] = [FoldedTable(name, dataset, []) for name, dataset in tables.items()]
    return folded


def _with_implied_loss(choices: dict[str, Any], datasets: list[Dataset], stored: Run | None) -> dict[str, Any]:
    """It must suit every table. A run that is resumed keeps its own, unless one is asked for."""
    name, quantile = choices.get("loss") or "auto", choices.get("quantile")
    if stored and name == "auto" and quantile is None:
        return choices | {"loss": None}
    losses = [make_loss(dataset.schema, name, quantile) for dataset in datasets]
    return choices | {"loss": next((each.name for each in losses if each.name != "auto"), "auto")}
