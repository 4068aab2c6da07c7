"""What `combine` says beside the model: notes on the table, the models' roles, and the backtest."""

from math import isfinite
from textwrap import wrap

import numpy as np
import pandas as pd

from rulewright.combining.backtest import BEST, FIXED, MEAN, MEDIAN, RULES, Backtest
from rulewright.combining.combination import Combination
from rulewright.combining.table import PredictionTable
from rulewright.evaluation.verdict import Verdict
from rulewright.model.combiner import CombinerModel
from rulewright.model.text.combiners import model_name
from rulewright.model.text.words import aligned_lines, counted

_WIDTH = 116


def table_notes(table: PredictionTable, n_rows: int) -> list[str]:
    notes = list(table.notes)
    if bare := n_rows - len(table):
        notes.append(f"Left out {bare:,} of {n_rows:,} rows, which have no prediction from any model.")
    if (classes := table.schema.classes) and any(len(member.columns) == 1 for member in table.members):
        notes.append(f"A model with one column gives the probability of {classes[1]}.")
    return [*(f"  {line}" for line in notes), *(f"Warning: {line}" for line in table.warnings)]


def print_comments(*paragraphs: list[str]) -> None:
    """All but the model prints as comments, so that the output loads as the model."""
    for lines in filter(None, paragraphs):
        wrapped = (part for line in lines for part in wrap(line, _WIDTH, break_on_hyphens=False))
        print("", *(f"# {part}" for part in wrapped), sep="\n", flush=True)


def role_lines(model: CombinerModel) -> list[str]:
    """A table of weights shows the roles itself."""
    if model.shares_missing:
        return [f"Not needed: {', '.join(map(model_name, model.dropped))}."] if model.dropped else []
    lines = ["Roles: a selector helps to choose the rule, and a contributor is blended."]
    for role in ("both", "selector", "contributor", "can be dropped"):
        if names := [model_name(name) for name, its_role in model.roles.items() if its_role == role]:
            lines.append(f"  {role:<16}{', '.join(names)}")
    return lines


def _difference(verdict: Verdict) -> str:
    if not verdict.gain or not verdict.baseline:
        return "" if verdict.gain else "the same"
    if (times := verdict.score / verdict.baseline) > 4:
        return f"{times:,.0f} times as much"
    error = f" ± {verdict.standard_error / abs(verdict.baseline):.1%}" if isfinite(verdict.standard_error) else ""
    return f"{(verdict.score - verdict.baseline) / abs(verdict.baseline):+.1%}{error}"


def _in_words(verdict: Verdict) -> str:
    share = (verdict.score - verdict.baseline) / abs(verdict.baseline)
    error = f" (± {verdict.standard_error / abs(verdict.baseline):.1%})" if isfinite(verdict.standard_error) else ""
    return f"{abs(share):.1%}{error} {'higher' if share > 0 else 'lower'}"


def _names(tested: Backtest) -> dict[str, str]:
    (best, times), n_folds = tested.best_models.most_common(1)[0], tested.best_models.total()
    return {
        RULES: "rules with conditions" if FIXED in tested.answers else "the fitted combiner",
        FIXED: "fixed weights",
        MEDIAN: "the median",
        MEAN: "the mean",
        BEST: f"best single model ({model_name(best)}{f' in {times} of {n_folds} folds' * (times < n_folds)})",
    }


def _verdict_line(tested: Backtest, winner: str, fitted: Combination) -> str:
    names, label = _names(tested), tested.table.metric.label
    if winner in (MEDIAN, MEAN):
        return f"Held out, fitted weights did not beat {names[winner]}, so the combiner is {names[winner]}."
    verdict = tested.verdict(winner)
    size = f": its {label} is {_in_words(verdict)}" if verdict.gain and verdict.baseline else ""
    comparison = {"better": "better than", "level": "level with", "worse": "worse than"}[verdict.word]
    line = f"Held out, the combiner is {comparison} the median{size}."
    if verdict.word == "level" and size:
        line += " A difference of under two standard errors may be luck."
    if winner == FIXED and tested.verdict(RULES, FIXED).gain > 0:
        line += " It has fixed weights. Some folds did better with conditions, but the fit on all rows chose none."
    elif winner == FIXED:
        line += " Rules with conditions did not beat fixed weights, so it has none."
    elif FIXED not in tested.answers and fitted.fixed is not None:
        line += " No fold chose conditions, so that is the figure of fixed weights, and its conditions are untested."
    return line


def backtest_lines(tested: Backtest, winner: str, fitted: Combination) -> list[str]:
    truth, metric, names = tested.table.truth, tested.table.metric, _names(tested)
    manner = ", by group" * (truth.groups is not None)
    if truth.time is not None and truth.known_at is not None:
        delay = int((truth.known_at - truth.time).max())
        manner += ", forward in time" + f", with truths up to {counted(delay, 'date')} late" * bool(delay)
    table = [["", metric.label, "against the median"]]
    for name in tested.answers:
        verdict, error = tested.verdict(name), tested.error(name)
        score = metric.text(verdict.score) + (f" ± {float(f'{error:.2g}'):,g}" if isfinite(error) else "")
        table.append([names[name], score, "" if name == MEDIAN else _difference(verdict)])
    size = f"{counted(len(truth), 'row')} in {counted(tested.best_models.total(), 'fold')}"
    return [
        _verdict_line(tested, winner, fitted),
        f"Backtest of {size}{manner}. Each ± is a standard error.",
        *(f"  {line}" for line in aligned_lines(table, 1)),
    ]


def backtest_frame(tested: Backtest, winner: str, rows: pd.DataFrame) -> pd.DataFrame:
    """The tested rows in their own order: what names them, the truth, and each contender's answer."""
    truth, classes = tested.table.truth, tested.table.schema.classes
    kept = np.arange(len(truth)) if truth.kept is None else truth.kept
    models = {column for member in tested.table.members for column in member.columns} | set(tested.table.all_models)
    lines = {"row": kept + 1, "fold": tested.folds + 1, "truth": truth.labels()}
    for label, name in {"prediction": winner, "median": MEDIAN, "mean": MEAN, "best_model": BEST}.items():
        names = [f"{label}_{each}" for each in classes] or [label]
        lines |= dict(zip(names, tested.answers[name].T, strict=True))
    others = rows.iloc[kept][[name for name in rows.columns if name not in models and name not in lines]]
    frame = pd.concat([others.reset_index(drop=True), pd.DataFrame(lines)], axis=1)
    return frame[["row", *frame.columns.drop("row")]].sort_values("row")
