"""Whether a search paid: its winner against `default`, on rows that it never saw."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from rulewright.design.families.trials import FamilyTrials, on_sites_stacked, prepare_rules
from rulewright.design.run_record import Judgement, Run, Stacking
from rulewright.design.search.fitness import Trials, held_out
from rulewright.design.search.metrics import shown_metric
from rulewright.design.search.tables import Purpose
from rulewright.design.sentences import Families, recipe_of
from rulewright.evaluation.cross_validation import HeldOut
from rulewright.evaluation.metrics import Metric
from rulewright.evaluation.verdict import Verdict
from rulewright.learning.additive.recipe import AdditiveRecipe, carried_by
from rulewright.learning.family import Recipe, differences
from rulewright.model.expressions import sources
from rulewright.model.rule_model import RuleModel
from rulewright.model.text.declarations import expression_text
from rulewright.model.text.words import counted
from rulewright.parallel.workers import Workers

# In standard errors. Only "better" changes anything, and a winner that is no better gets that once in twenty runs.
_CLEAR = 1.645
# Of the loss. A smaller difference is level however sure it is: it does not repay leaving a well-tried learner.
_SLIGHT = 0.01


def judge(workers: Workers, trials: Trials, run: Run, families: Families) -> Judgement:
    """On the test tables if there are any, since new tables are then what the learner is for."""
    purpose: Purpose = "test" if trials.tables["test"] else "verdict"
    if isinstance(trials, FamilyTrials) and carried_by(run.recipe(run.winner.sentence, families)):
        prepare_rules(workers, trials, purpose)
    sentences = dict.fromkeys((run.winner.sentence, run.baseline))
    results = held_out(workers, trials, [run.recipe(sentence, families) for sentence in sentences], purpose)
    ours, theirs = results[0], results[-1]
    metrics = [trials.metric_on(each.table, run.settings.metric) for each in ours]
    verdict = _over_tables(ours, theirs, metrics)
    if purpose == "verdict" or run.settings.carry:
        verdict = _with_luck(verdict, ours, theirs, metrics)
    judgement = Judgement(
        sentence=run.winner.sentence,
        on_test_tables=purpose == "test",
        rows=sum(len(np.unique(np.concatenate([test for _, test in each.table.folds]))) for each in ours),
        score=verdict.score,
        baseline_score=verdict.baseline,
        standard_error=verdict.standard_error if math.isfinite(verdict.standard_error) else None,
        word="level" if _is_slight(ours, theirs, metrics) else verdict.word_at(_CLEAR),
        beats_guessing=_over_tables(ours, [each.constant(trials.guidance.loss.level) for each in ours], metrics).word
        == "better",
        conditions=_conditions(ours),
        baseline_conditions=_conditions(theirs),
        carried=carried_by(run.recipe(run.winner.sentence, families)),
    )
    if not isinstance(trials, FamilyTrials):
        return judgement
    stacked = on_sites_stacked(workers, trials, recipe_of(run.baseline), purpose)
    verdict = _with_luck(_over_tables(ours, stacked, metrics), ours, stacked, metrics)
    error = verdict.standard_error if math.isfinite(verdict.standard_error) else None
    return replace(
        judgement,
        sites=len(ours) * (purpose == "test" or trials.holds_out_sites),
        site_rows=max(len(each.table.folds[0][0]) for each in ours),
        stacked=Stacking(verdict.baseline, error, verdict.word),
    )


def _with_luck(
    verdict: Verdict, ours: Sequence[HeldOut], theirs: Sequence[HeldOut], metrics: Sequence[Metric]
) -> Verdict:
    return verdict._replace(standard_error=math.hypot(verdict.standard_error, _luck(ours, theirs, metrics)))


def _over_tables(ours: Sequence[HeldOut], theirs: Sequence[HeldOut], metrics: Sequence[Metric]) -> Verdict:
    """Each table counts equally, as in the search."""
    _, scores, baselines, errors = zip(*map(HeldOut.against, ours, theirs, metrics), strict=True)
    return Verdict(metrics[0], float(np.mean(scores)), float(np.mean(baselines)), math.hypot(*errors) / len(errors))


def _luck(ours: Sequence[HeldOut], theirs: Sequence[HeldOut], metrics: Sequence[Metric]) -> float:
    """The standard error that comes of the fits. Both sides learn from the same rows, and are tested on one set."""
    gaps = np.array(
        [
            [metric.score(a.outcomes) - metric.score(b.outcomes) for a, b in zip(own.trials, other.trials, strict=True)]
            for own, other, metric in zip(ours, theirs, metrics, strict=True)
        ]
    )
    tables, fits = gaps.shape
    return math.sqrt(gaps.var(axis=1, ddof=1).sum() / fits) / tables


def _is_slight(ours: Sequence[HeldOut], theirs: Sequence[HeldOut], metrics: Sequence[Metric]) -> bool:
    loss, baseline = (
        sum(metric.loss(each.outcomes) for each, metric in zip(side, metrics, strict=True)) for side in (ours, theirs)
    )
    return abs(loss - baseline) < _SLIGHT * abs(baseline)


def _conditions(results: Sequence[HeldOut]) -> float:
    """A geometric mean of the count plus 1, less 1, since a model may have none."""
    return float(np.expm1(np.log1p([np.mean([trial.conditions for trial in each.trials]) for each in results]).mean()))


def verdict_text(run: Run) -> str:
    """For a run that has a baseline."""
    verdict = run.verdict
    if verdict is None or verdict.sentence != run.winner.sentence or verdict.carried not in (None, run.carried):
        kept = "`default`" if run.chosen == run.baseline else "an earlier winner, which was better"
        return f"The winner has not yet been compared with `default`, so the run's learner is {kept}."
    if verdict.sentence == run.baseline:
        return "Evolving did not pay: nothing that was tried beat `default`, so that is the run's learner."
    figures = _figures(verdict, shown_metric(run.settings.metric))
    if verdict.paid:
        return f"Evolving paid: the winner is better than `default`. {figures}"
    finding = {
        "better": "not clearly better than a guess that ignores the columns",
        "level": "not clearly better than `default`",
        "worse": "worse than `default`",
    }[verdict.word]
    return f"Evolving did not pay: the winner is {finding}, so the run's learner is `default`. {figures}"


def _figures(verdict: Judgement, metric: Metric) -> str:
    rows = f"{verdict.rows:,} rows" + " of the test tables" * verdict.on_test_tables
    rows = f"{verdict.rows:,} rows of {counted(verdict.sites, 'site')}" if verdict.sites else rows
    few = f" learning from {verdict.site_rows:,} rows of a site at most," * bool(verdict.site_rows)
    margin = "by an amount that one group or date cannot vouch for"
    if verdict.standard_error is not None:
        gap = abs(verdict.score - verdict.baseline_score)
        margin = f"by {metric.text(gap)} ± {metric.text(_CLEAR * verdict.standard_error)} (a 90% interval)"
    return (
        f"On {rows} that the search never saw,{few} its {metric.label} is {metric.text(verdict.score)} with "
        f"{counted(round(verdict.conditions), 'condition')}, and `default`'s is {metric.text(verdict.baseline_score)} "
        f"with {round(verdict.baseline_conditions)}. They differ {margin}.{_on_stacking(verdict.stacked, metric)}"
    )


def _on_stacking(stacked: Stacking | None, metric: Metric) -> str:
    if stacked is None:
        return ""
    finding = {
        "better": "The winner is better than that, and needs no other site's rows",
        "level": "The winner is level with that, and needs no other site's rows",
        "worse": "That is better than the winner, so pool the rows if you may",
    }[stacked.word]
    return f" On all the sites' rows stacked, `default` gets {metric.text(stacked.score)}. {finding}."


def winner_differences(run: Run, families: Families = ()) -> list[str]:
    """What the winner does that the baseline does not, a step of the algorithm to a line."""
    winner, lines = run.recipe(run.winner.sentence, families), []
    if isinstance(winner, AdditiveRecipe) and winner.retune and winner.carried:
        return _bred_differences(winner.carried.model, run)
    if isinstance(winner, AdditiveRecipe) and winner.derived:
        lines = [f"invent the column {formula.strip()}" for formula in winner.derived.split(";")]
        winner = replace(winner, derived="")
    rows = max(table.rows for table in run.tables)
    return lines + differences(_as_used(winner, rows), _as_used(recipe_of(run.baseline), rows), "default")


def _as_used(recipe: Recipe, rows: int) -> Recipe:
    """Without a deep search that no table was large enough for."""
    return replace(recipe, deep_rows=0) if isinstance(recipe, AdditiveRecipe) and recipe.deep_rows > rows else recipe


def _bred_differences(model: RuleModel, run: Run) -> list[str]:
    generations = counted(sum(bool(each.rule_sets) for each in run.history), "generation")
    rules = counted(model.n_rules, "rule") + ", whose effects multiply," * (model.link == "log")
    formulas = [each.expression for each in model.derived_columns if each.expression]
    return [
        f"start from {rules} bred on this table over {generations}, where default starts from none",
        *(f"invent the column {expression_text(each)}" for each in formulas if "date" not in sources(each).values()),
    ]
