"""`rulewright learn --out-of-fold`: each row's answer from the fold that did not learn from it."""

from pathlib import Path

import numpy as np
import pandas as pd

from rulewright.cli.console import note
from rulewright.errors import InputError
from rulewright.evaluation.cross_validation import HeldOut
from rulewright.files import replacing
from rulewright.tables.writing import csv_frame


def check_out_of_fold(path: Path, output: Path | None, *, validate: bool, survival: bool) -> None:
    if not validate or survival:
        raise InputError("--out-of-fold saves the cross-validation's answers. It takes no --no-validate or --event.")
    if output is not None and path.resolve() == output.resolve():
        raise InputError("--out-of-fold and -o each need a file of their own.")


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
