"""What `rulewright evolve` shows during a search and after it."""

import shlex
import time
from dataclasses import asdict
from pathlib import Path
from textwrap import fill

from rulewright.cli.console import note
from rulewright.cli.options import Outcome
from rulewright.design.learner_files import LEARNER_FILE, Learner
from rulewright.design.run_folder import MODEL_FILE
from rulewright.design.run_record import Measurement, Run
from rulewright.design.search.metrics import shown_metric
from rulewright.design.search.verdict import verdict_text, winner_differences
from rulewright.model.text.words import aligned_lines, counted

_SECONDS_BETWEEN_LINES = 1.0
_WIDTH = 112


class ProgressLines:
    """Plain lines, which read as well in a log as in a terminal."""

    def __init__(self) -> None:
        self.start = time.monotonic()
        self.shown = -_SECONDS_BETWEEN_LINES
        self.first: int | None = None

    def __call__(self, run: Run, generations: int) -> None:
        done, elapsed, settings = len(run.history), time.monotonic() - self.start, run.settings
        if self.first is None:
            self.first = done
            length = "" if settings.effort else f"{counted(generations, 'generation')}, "
            plan = f"{settings.population} individuals, {length}{settings.folds} folds"
            note(f"Searching the {settings.grammar} grammar: {plan}.")
            if done:
                note(
                    f"Resuming after generation {done}." if done < generations else "The folder already holds them all."
                )
        elif done == generations or elapsed >= self.shown + _SECONDS_BETWEEN_LINES:
            self.shown, last = elapsed, run.history[-1]
            left = elapsed / (done - self.first) * (generations - done)
            about = "up to about" if settings.breed else "about"  # Breeding also ends when it stops gaining.
            note(
                f"Generation {done}/{generations}: {shown_metric(settings.metric).label} "
                f"{_score(settings.metric, last.best_score)} with {last.best_conditions:.1f} conditions; "
                f"{last.evaluated:,} candidates tried in {elapsed:.0f} s"
                + (f", {about} {left:.0f} s left" if left else "")
            )


def summary(run: Run, folder: Path, outcome: Outcome) -> str:
    metrics = _shown_metrics(run)
    parts = [_front(run, metrics), _winner(run)]
    if run.winner.fresh:
        tables = "Sites, each met as a new one" if run.settings.carry else "Searched tables"
        parts.append(_by_table(f"{tables}, on {run.fresh_name}", run.winner.fresh, metrics))
    if run.test:
        parts.append(_by_table("Test tables, which the search never saw", run.test, metrics))
    if not all(entry.fresh for entry in run.front):
        finish = f"Repeat the command with --generations {max(1, len(run.history))} to finish them."
        parts.append(f"The stop cut short the measurements on {run.fresh_name}. {finish}")
    if run.baseline:
        if lines := winner_differences(run):
            lines = [fill(line, _WIDTH, initial_indent="- ", subsequent_indent="  ") for line in lines]
            parts.append("\n".join(["What the winner does differently:", *lines]))
        parts.append(fill(verdict_text(run), _WIDTH))
    return "\n\n".join([*parts, _next_steps(run, folder, outcome)])


def _winner(run: Run) -> str:
    learner = Learner(run.recipe(run.winner.sentence))
    if learner.rules and any(each.rule_sets for each in run.history):  # Its settings are `default`'s.
        return f"The winner carries these rules, and tunes them to the table that it is given:\n{learner.rules}"
    if learner.rules and run.settings.grammar == "full" and run.baseline:  # Its other steps are `default`'s.
        return f"The winner carries these rules, and weighs them anew for each site:\n{learner.rules}"
    return f"The winner:\n{learner}"


def _learn_command(run: Run, folder: Path, outcome: Outcome) -> str:
    """With the options that a learner's file does not hold, and without which it would learn something else."""
    values = asdict(outcome) | {"max_conditions": run.settings.max_conditions}
    given = {name: value for name, value in values.items() if value != getattr(Outcome(), name, None)}
    words = ["rulewright", "learn", "TABLE", "--learner", str(folder / LEARNER_FILE)]
    for name, value in given.items():
        for text in map(str, value if isinstance(value, tuple) else [value]):
            flag = f"--{name.replace('_', '-')}"
            words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return shlex.join(words)


def _next_steps(run: Run, folder: Path, outcome: Outcome) -> str:
    lines = [f"To use it: {_learn_command(run, folder, outcome)}"]
    if run.settings.carry and run.verdict and not run.verdict.paid and run.verdict.carried is not None:
        lines.append(f"To carry the rules all the same, give it {shlex.quote(str(folder / run.winner.file))}.")
    if run.makes_models and (folder / MODEL_FILE).exists():
        lines.append(f"Its model of all the rows is {folder / MODEL_FILE}.")
        if all((folder / entry.model_file).exists() for entry in run.front):
            lines.append(f"Each learner on the front has its own, under the same name in {folder / 'models'}.")
    return "\n".join(lines)


def _shown_metrics(run: Run) -> list[str]:
    metric = run.settings.metric
    return [metric, *(name for name in run.winner.searched.scores if name not in (metric, "blend"))]


def _front(run: Run, metrics: list[str]) -> str:
    rows = [["", "file", "conditions", "work", "in search", *(shown_metric(name).label for name in metrics)]]
    for entry in run.front:
        size, fresh = entry.searched, entry.fresh
        rows.append(
            [
                *("*" if entry is run.winner else "", entry.file, f"{size.conditions:.1f}", f"{size.work:.3g}"),
                _score(metrics[0], size.scores[metrics[0]]),
                *(_score(name, fresh.scores[name]) if fresh else "-" for name in metrics),
            ]
        )
    title = f"The front, with the winner starred. A score in search flatters; the others are from {run.fresh_name}."
    return f"{title}\n{_aligned(rows, left=2)}"


def _by_table(title: str, measured: Measurement, metrics: list[str]) -> str:
    lines = [(row.table, f"{row.rows:,}", row.scores, row.conditions) for row in measured.tables]
    lines += [("mean", "", measured.scores, measured.conditions)] if len(lines) > 1 else []
    rows = [["table", "rows", *(shown_metric(name).label for name in metrics), "conditions"]]
    for table, count, scores, conditions in lines:
        rows.append([table, count, *(_score(name, scores[name]) for name in metrics), f"{conditions:.1f}"])
    return f"{title}:\n{_aligned(rows, left=1)}"


def _score(metric: str, value: float) -> str:
    return shown_metric(metric).text(value)


def _aligned(rows: list[list[str]], left: int) -> str:
    return "\n".join(aligned_lines(rows, left))
