"""The work of `rulewright learn`. All but the model prints as comments, so that the output loads as the model."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from textwrap import fill, indent
from typing import Any

import numpy as np
import pandas as pd

from rulewright.cli.console import note, save_model
from rulewright.cli.progress import showing_progress
from rulewright.compiled import CancelFlag
from rulewright.data.dataset import Dataset
from rulewright.data.folds import Fold, FoldedTable
from rulewright.design.learner_files import Learner, resolve_learner
from rulewright.evaluation.cross_validation import HeldOut, PlanContender
from rulewright.evaluation.held_out_text import held_out_lines
from rulewright.evaluation.metrics import Metric
from rulewright.evaluation.resampling import resampled_lines, with_resamples
from rulewright.files import replacing
from rulewright.learning.additive.recipe import carried_by
from rulewright.learning.named import named_learners
from rulewright.learning.plan import Plan
from rulewright.model.rule_base import count_operators
from rulewright.model.rule_model import RuleModel
from rulewright.model.summaries.bands import takes_intervals
from rulewright.model.text.words import aligned_lines, counted
from rulewright.parallel.workers import open_workers
from rulewright.tables.writing import csv_frame

SIZES = (5, 10, 20, 40)


def print_learners(chosen: str | None) -> None:
    if chosen is not None:
        print(resolve_learner(chosen))
        return
    for name, recipe in named_learners().items():
        print(fill(Learner(recipe).sentence, 110, initial_indent=f"{name:<11} ", subsequent_indent=" " * 12))
    note("For a learner's pseudocode: rulewright learn --learner NAME")


def _fit(shared: tuple[Plan, FoldedTable], fold: Fold | None, cancel: CancelFlag) -> Any:
    plan, table = shared
    return plan.learn(table.dataset, cancel) if fold is None else PlanContender(plan)(table, fold, cancel)


def learn_and_print(
    plan: Plan,
    table: FoldedTable,
    learner: Learner | None,
    manner: str,
    metrics: list[Metric],
    output: Path | None,
    jobs: int | None,
) -> tuple[RuleModel, HeldOut]:
    with open_workers((plan, table), jobs) as workers:
        results = workers.map(_fit, [None, *table.folds])
        with showing_progress("Learning"):
            model = next(results)
        # Saved at once: whoever stops a long validation keeps the model.
        if output is not None:
            save_model(model, output)
        if learner is not None:
            print(_comment(learner.steps()), end="\n\n")
        print(model, flush=True)
        if (carried := carried_by(plan.method)) and carried.sites > 1 and model.rules:
            note(f"Of these {counted(model.n_rules, 'rule')}, the learner carried {carried.count_in(model)}.")
        with showing_progress(f"Cross-validating in {len(table.folds)} folds"):
            trials = list(results)
    held_out = HeldOut(table, trials)
    if trials:
        lines = held_out_lines(held_out, metrics, plan.loss, model.threshold, manner)
        if isinstance(plan.method, RuleModel) or plan.guidance.initial_rules:
            lines.append("If the given rules were made from these rows, this figure flatters them.")
        print("", *map(_comment, lines), sep="\n")
    if trials and takes_intervals(model) and output is not None and output.is_file():
        model = _with_held_out_errors(plan, model, held_out, jobs)
        model.save(output)
    return model, held_out


def _with_held_out_errors(plan: Plan, model: RuleModel, held_out: HeldOut, jobs: int | None) -> RuleModel:
    """Rules that add err otherwise than rules that multiply, so a fold that chose the other way is learned again."""
    multiplies, table = model.link == "log", held_out.table
    trials = list(held_out.trials)
    others = [at for at, trial in enumerate(trials) if (trial.link == "log") != multiplies]
    if others:
        with (
            open_workers((replace(plan, guidance=plan.guidance.linked(multiplies)), table), jobs) as workers,
            showing_progress("Taking errors"),
        ):
            for at, trial in zip(others, workers.map(_fit, [table.folds[at] for at in others]), strict=True):
                trials[at] = trial
    return HeldOut(table, trials).given_to(model)


def save_out_of_fold(held_out: HeldOut, path: Path) -> None:
    """As `combine` reads them, with the file's name as the model's. A row that no fold tested has empty cells."""
    dataset, answers = held_out.table.dataset, held_out.outcomes.answers
    cells = np.full((len(dataset), answers.shape[1]), np.nan)
    cells[np.concatenate([test for _, test in held_out.table.folds])] = answers
    # A rate becomes the count that it predicts, to stand beside the true count.
    cells *= 1 if dataset.exposure is None else dataset.exposure[:, None]
    target = dataset.schema.target
    model = f"{path.stem}_rules" if path.stem.casefold() == target.casefold() else path.stem
    frame = pd.DataFrame(cells, columns=[f"{model}_{label}" for label in dataset.schema.classes] or [model])
    with replacing(path) as stream:
        stream.write(csv_frame(frame.assign(**{target: dataset.labels()})))
    note(f"Saved the out-of-fold predictions to {path}.")


def print_resampled(
    plan: Plan, model: RuleModel, dataset: Dataset, count: int, output: Path | None, jobs: int | None
) -> None:
    if model.rules:
        with showing_progress(f"Learning from {count:,} resamples"):
            model = with_resamples(plan, model, dataset, count, jobs)
        print(_comment("\n".join(["", *resampled_lines(model)])))
        if output is not None and output.is_file():
            model.save(output)


def _fit_at_size(shared: tuple[Plan, FoldedTable], task: tuple[int, Fold], cancel: CancelFlag) -> Any:
    (plan, table), (size, fold) = shared, task
    return _fit((replace(plan, guidance=replace(plan.guidance, max_conditions=size)), table), fold, cancel)


def print_sizes(plan: Plan, table: FoldedTable, metrics: list[Metric], jobs: int | None) -> None:
    """Sizes that the given rules alone would exceed are left out."""
    given = sum(len(rule.conditions) for rule in plan.guidance.initial_rules)
    sizes = [size for size in SIZES if size >= given + count_operators(plan.guidance.derived) * bool(given)]
    with open_workers((plan, table), jobs) as workers, showing_progress("Cross-validating each size"):
        trials = iter(list(workers.map(_fit_at_size, [(size, fold) for size in sizes for fold in table.folds])))
    rows = [["--max-conditions", "used", *(metric.label for metric in metrics)]]
    for size in sizes:
        held_out = HeldOut(table, list(islice(trials, len(table.folds))))
        used = sum(trial.conditions for trial in held_out.trials) / len(table.folds)
        rows.append([str(size), f"{used:.1f}", *(metric.text(metric.score(held_out.outcomes)) for metric in metrics)])
    print(_comment("\n".join(["", "Held out, by size:", *aligned_lines(rows, 0)])))


def _comment(text: str) -> str:
    return "\n".join(line.rstrip() for line in indent(text, "# ", lambda line: True).splitlines())
