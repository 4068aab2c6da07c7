"""The page for a search."""

from rulewright.design.run_record import Measurement, Run
from rulewright.design.search.metrics import shown_metric
from rulewright.design.search.verdict import verdict_text, winner_differences
from rulewright.design.sentences import pseudocode, recipe_of
from rulewright.errors import InputError
from rulewright.export.plots.runs import plot_front, plot_progress
from rulewright.learning.additive.recipe import carried_by
from rulewright.model.text.words import counted
from rulewright.report.page import Card, Cell, Page, Section, Table


def _score(run: Run, scores: dict[str, float]) -> str:
    return shown_metric(run.settings.metric).text(scores[run.settings.metric])


def _measurements(run: Run) -> dict[str, Measurement]:
    """The winner's, by how fair they are. The folds that chose it stand in only until it is measured afresh."""
    fresh = run.winner.fresh
    searched = {f"searched, {run.fresh_name if fresh else 'the folds that chose it'}": fresh or run.winner.searched}
    return searched | ({"never searched": run.test} if run.test else {})


def _pseudocode(sentence: str) -> str:
    try:
        return pseudocode(recipe_of(sentence))
    except InputError:  # Only its author's program knows a family of their own.
        return ""


def _verdict_sections(run: Run) -> list[Section]:
    lines = winner_differences(run) if _pseudocode(run.winner.sentence) else []
    table = Table(["What the winner does differently"], [[Cell(line)] for line in lines]) if lines else None
    return [Section("The verdict", verdict_text(run).replace("`", ""), table)]


def _carried_sections(run: Run) -> list[Section]:
    carried = carried_by(run.recipe(run.winner.sentence)) if _pseudocode(run.winner.sentence) else None
    return [Section("The rules that it carries", code=str(carried.model))] if carried else []


def _winner_sections(run: Run) -> list[Section]:
    label = shown_metric(run.settings.metric).label
    tables = [
        [each.table, kind, f"{each.rows:,}", _score(run, each.scores), f"{each.conditions:.1f}"]
        for kind, measurement in _measurements(run).items()
        for each in measurement.tables
    ]
    front = [
        [
            entry.file + " (winner)" * (entry == run.winner),
            f"{(entry.fresh or entry.searched).conditions:.1f}",
            _score(run, entry.searched.scores),
            _score(run, entry.fresh.scores) if entry.fresh else "",
        ]
        for entry in run.front
    ]
    return [
        Section("The winner", code=_pseudocode(run.winner.sentence), footnote=run.winner.sentence),
        *_carried_sections(run),
        Section(
            "On each table",
            "Only tables that were never searched show what to expect on new ones.",
            Table(
                ["Table", "Measured on", "Rows", label.capitalize(), "Conditions"],
                [[*map(Cell, row)] for row in tables],
            ),
        ),
        Section(
            "Quality against size",
            "No learner that was tried is both smaller and better than one of these.",
            Table(
                ["Learner", "Conditions", "Search's folds", run.fresh_name.capitalize()],
                [[*map(Cell, row)] for row in front],
            ),
            {"The front of quality against size": plot_front(run)},
        ),
    ]


def run_page(run: Run, name: str) -> Page:
    settings, label = run.settings, shown_metric(run.settings.metric).label
    family = run.carried if settings.carry else None
    searched = counted(family.sites, "site") if family else counted(len(run.tables), "table")
    summary = (
        f"A search of the grammar {settings.grammar} on {searched}, "
        f"with a population of {settings.population}, {settings.folds} folds and seed {settings.seed}."
    )
    tried = run.history[-1].evaluated if run.history else 0
    page = Page(
        "run", name, summary, [Card(str(len(run.history)), "generations"), Card(f"{tried:,}", "candidates tried")], []
    )
    if run.front:
        page.cards += [Card(_score(run, each.scores), f"{label} ({kind})") for kind, each in _measurements(run).items()]
        page.sections += (_verdict_sections(run) if run.baseline else []) + _winner_sections(run)
    if run.history:
        text = "These scores come from the folds that chose the leader, so they flatter it."
        if any(each.spread for each in run.history):
            text += " The band holds the middle half of the population, with the price of work taken off."
        page.sections.append(Section("Progress", text, plots={"Progress by generation": plot_progress(run)}))
    else:
        page.summary += " No generation has finished."
    return page
