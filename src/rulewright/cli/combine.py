"""`rulewright combine`: rules that say when to trust which models, and how they do on rows they have not seen."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from rulewright.cli.console import note, save_model
from rulewright.cli.options import Group, Output, Seed, TableOptions, Time
from rulewright.errors import InputError


def combine(
    table: Path,
    *more: Annotated[Path, Parameter(name="MORE")],
    output: Output = None,
    truth: Path | None = None,
    method: Literal["auto", "profess", "gradient"] = "auto",
    metric: str | None = None,
    quantile: float | None = None,
    weight: str | None = None,
    context: Annotated[tuple[str, ...], Parameter(show_default=False, negative=())] = (),
    time: Time = None,
    group: Group = None,
    known_at: str | None = None,
    gap: int | None = None,
    validate: bool = True,
    backtest: Path | None = None,
    seed: Seed = 0,
    reading: TableOptions = TableOptions(),  # noqa: B008
) -> None:
    """Combine several models from a table of their predictions and the truth.

    Parameters
    ----------
    table
        The table's file, or - for standard input. Each model has a column, or for classes the columns MODEL_CLASS.
        Or forecasts in long form, with the columns model_id and value: a file, or a hub's folder.
    more
        Further files of forecasts in long form, such as one for each team.
    output
        Where to save the combiner.
    truth
        For forecasts in long form: a table of the true values, joined on the columns that the two share.
    method
        auto starts from the median, and adds weights and rules where they help. The others evolve averages.
    metric
        What to fit and judge by: rmse (the default), mae, rmsle, pinball; for classes log_loss, brier or auc.
    quantile
        The quantile that the predictions are of, if the table does not say. The metric is then pinball.
    weight
        A column that says how much each row counts.
    context
        A column that rules may test and that is never blended, such as a place or a date. Repeat for several.
    known_at
        A column that says when each truth arrived. Validation keeps it out until then.
    gap
        How many later dates are issued before a truth is known. By default the table's target dates or horizons
        say, or else errors that overlap.
    validate
        Run a backtest beside the median, the mean and the best single model. What loses to a simpler one is not kept.
    backtest
        A CSV file for the backtest's predictions.
    """
    # Numerical libraries load only now, so that help is quick.
    from rulewright.cli import combine_display as display
    from rulewright.cli.combine_inputs import read_combining
    from rulewright.cli.inputs import refuse_overwrite, refuse_table_name
    from rulewright.combining.backtest import RULES, kept_model
    from rulewright.combining.backtest import backtest as run_backtest
    from rulewright.combining.fit import fit_combiner
    from rulewright.combining.table import prediction_table
    from rulewright.evaluation.metrics import named_metric
    from rulewright.files import replacing
    from rulewright.model.summaries.bands import with_bands
    from rulewright.tables.forecasts import forecast_files
    from rulewright.tables.writing import csv_frame

    files = forecast_files([table, *more])
    for written in (output, backtest):
        refuse_overwrite(written, *files, truth)
    refuse_table_name(output)
    if backtest is not None and (not validate or (output is not None and backtest.resolve() == output.resolve())):
        raise InputError("--backtest needs a file of its own, and cannot go with --no-validate.")
    roles = {"time": time, "groups": group, "sample_weight": weight, "known_at": known_at}
    given = read_combining(files, truth, reading, roles, context)
    chosen = None if metric is None else named_metric(metric, given.dataset.schema.task)
    predictions = prediction_table(
        given.dataset, metric=chosen, quantile=quantile, context=given.context, gap=gap, tasks=given.tasks
    )
    note(*display.table_notes(predictions, len(given.dataset)))
    fitted = fit_combiner(predictions, method, seed)
    model, lines, tested = fitted.model, [fitted.verdict], None
    if validate and len(predictions) > 1:
        tested = run_backtest(predictions, method, seed, given.rows[list(given.tasks)] if given.tasks else None)
        # The paper's methods are asked for by name, so their result is kept whatever the verdict.
        winner = tested.winner(conditions=fitted.fixed is not None) if method == "auto" else RULES
        model, lines = kept_model(winner, fitted, predictions), display.backtest_lines(tested, winner, fitted)
        held_out = tested.outcomes(winner)
        model = with_bands(model, held_out.truth, held_out.predicted, held_out.weights)
    if output is not None:
        save_model(model, output, "combiner")
    print(model)
    display.print_comments(display.role_lines(model), lines)
    if backtest is not None and tested is not None:
        with replacing(backtest) as stream:
            stream.write(csv_frame(display.backtest_frame(tested, winner, given.rows)))
        note(f"Saved the backtest to {backtest}.")
