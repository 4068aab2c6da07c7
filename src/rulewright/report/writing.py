"""From a model or a run to its page."""

import os
from pathlib import Path
from typing import Any

from rulewright.design.run_folder import read_run
from rulewright.errors import InputError
from rulewright.files import PathLike, replacing
from rulewright.model.storage import model_of
from rulewright.report.models import model_page
from rulewright.report.runs import run_page


def write_report(subject: Any, path: PathLike, rows: Any = None, target: Any = None) -> None:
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
    """
    if isinstance(subject, str | os.PathLike) and Path(subject).is_dir():
        if rows is not None:
            raise InputError("A run's report takes no table. To see a model on one, learn it with the run's learner.")
        page = run_page(read_run(subject), Path(subject).resolve().name)
    elif rows is None and target is not None:
        raise InputError("A target needs its rows.")
    else:
        page = model_page(model_of(subject), rows, target)
    html = page.html()
    with replacing(path) as stream:
        stream.write(html.encode())
