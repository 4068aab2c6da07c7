"""From a model or a run to its page."""

import os
from pathlib import Path
from typing import Any

from rulewright.design.run_folder import read_run
from rulewright.errors import InputError, option
from rulewright.evaluation.scoring import by_task
from rulewright.files import PathLike, replacing
from rulewright.model.storage import model_of
from rulewright.report.models import model_page
from rulewright.report.runs import run_page


def write_report(subject: Any, path: PathLike, rows: Any = None, target: Any = None, *, by: Any = None) -> None:
    """Write one self-contained HTML page about a model or a run.

    Parameters
    ----------
    subject : model, fitted estimator or path
        A path is a model's file or a run's folder.
    path : str or path
        The page to write.
    rows : frame or array, optional
        A model's sets are drawn over them.
    target : array-like, optional
        Their true answers, on which the model is then scored.
    by : array-like, optional
        A group for each row. Each group is scored as well.
    """
    if isinstance(subject, str | os.PathLike) and _is_part_of(Path(path).resolve(), Path(subject).resolve()):
        raise InputError(f"The page {path} would overwrite what it is about. Choose another name.")
    if isinstance(subject, str | os.PathLike) and Path(subject).is_dir():
        if rows is not None:
            raise InputError("A run's report takes no table. To see a model on one, learn it with the run's learner.")
        page = run_page(read_run(subject), Path(subject).resolve().name)
    elif rows is None and target is not None:
        raise InputError("A target needs its rows.")
    elif by is not None and target is None:
        raise InputError(f"Scores for the groups of {option('by')} need rows with their target.")
    else:
        model = model_of(subject)
        page = model_page(model, *by_task(model, rows, target, by))
    html = page.html()
    with replacing(path) as stream:
        stream.write(html.encode())


def _is_part_of(page: Path, subject: Path) -> bool:
    """A page may lie in a run's folder, beside the run's own files."""
    return page == subject or (page.is_relative_to(subject) and page.suffix == ".json")
