"""Opening a saved model."""

import os
from codecs import BOM_UTF8
from pathlib import Path
from typing import Any

from rulewright.errors import InputError, concerning
from rulewright.files import PathLike, read_document
from rulewright.model.combiner import CombinerModel
from rulewright.model.rule_model import RuleModel
from rulewright.model.schema import Schema
from rulewright.model.validation import check_combiner, check_rule_model

Model = RuleModel | CombinerModel


def load(path: PathLike, *, schema: Schema | None = None) -> Model:
    """Open a model saved as JSON or as text.

    Parameters
    ----------
    path : str or path-like
        A file that `save` or the command wrote, or a printout. It is checked whole, and no code in it is run.
    schema : Schema, optional
        For a rule model's text: the columns and classes to check its rules against, in place of those that it lists.

    Returns
    -------
    RuleModel or CombinerModel

    Raises
    ------
    InputError
        If the file is not a model, is damaged, or has a newer format. For text, the message names the line.
    """
    raw = Path(path).read_bytes()
    if not raw.removeprefix(BOM_UTF8).lstrip().startswith(b"{"):
        # The parser is imported only for text, which keeps `predict` quick to start.
        from rulewright.model.text.parsing import parse_model

        try:
            return parse_model(raw.decode("utf-8-sig"), str(path), schema)
        except UnicodeDecodeError:
            raise InputError(f"{path} is not a Rulewright model, or is text that is not saved as UTF-8.") from None
    model = read_document(path, "model", Model)
    with concerning(f"{path} is damaged"):
        if isinstance(model, RuleModel):
            check_rule_model(model)
        else:
            check_combiner(model)
    return model


def model_of(source: Any) -> Model:
    """The model itself, a fitted estimator's, or the one in a file."""
    model = load(source) if isinstance(source, str | os.PathLike) else getattr(source, "model_", source)
    if not isinstance(model, Model):
        raise InputError(f"A model or a fitted estimator is needed, and this {type(source).__name__} is neither.")
    return model
