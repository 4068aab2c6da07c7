"""Which columns of a predictions table belong to which model."""

import numpy as np

from rulewright.data.dataset import Dataset
from rulewright.errors import InputError
from rulewright.model.combiner_inference import SUM_TOLERANCE
from rulewright.model.combiner_rules import Member
from rulewright.model.schema import Label


def find_members(dataset: Dataset) -> tuple[Member, ...]:
    """A model has one column; or for classes the columns MODEL_CLASS, which in an array stand side by side."""
    classes, names = dataset.schema.classes, [column.name for column in dataset.schema.columns]
    if not classes:
        return tuple(Member(name, (name,)) for name in names)
    unnamed = names == [f"x{position}" for position in range(len(names))]
    grouped = _side_by_side(names, len(classes)) if unnamed else _by_suffix(names, classes)
    if len(classes) == 2:
        return _pairs_and_singles(dataset, grouped, unnamed)
    taken = {column for member in grouped for column in member.columns}
    if stray := [name for name in names if name not in taken]:
        example = ", ".join(f"forest_{label}" for label in classes[:3]) + (", ..." if len(classes) > 3 else "")
        raise InputError(
            f"Column {stray[0]!r} is not part of a full set of class probabilities. The target has {len(classes)} "
            f"classes, so each model needs {len(classes)} columns, named as in {example}."
        )
    return tuple(grouped)


def _side_by_side(names: list[str], count: int) -> list[Member]:
    starts = range(0, len(names) - count + 1, count)
    return [Member(f"model{index}", tuple(names[start : start + count])) for index, start in enumerate(starts)]


def _split(name: str, suffixes: dict[str, int]) -> tuple[str, int] | None:
    """The model and the class in MODEL_CLASS. Both may hold underscores, so the longest class is taken."""
    for cut, character in enumerate(name):
        if character == "_" and cut:
            for suffix in (name[cut + 1 :], name[cut + 1 :].casefold()):
                if suffix in suffixes:
                    return name[:cut], suffixes[suffix]
    return None


def _suffixes(classes: tuple[Label, ...]) -> dict[str, int]:
    """Each class's spellings. The exact ones come last, to win over another class in a different case."""
    loose = {str(label).casefold(): index for index, label in enumerate(classes)}
    for index, label in enumerate(classes):
        if not isinstance(label, str) and label == int(label):
            loose |= {str(int(label)): index, str(float(label)): index}
    return loose | {str(label): index for index, label in enumerate(classes)}


def _by_suffix(names: list[str], classes: tuple[Label, ...]) -> list[Member]:
    """The models that have a column for every class."""
    suffixes = _suffixes(classes)
    found: dict[str, dict[int, str]] = {}
    for name in names:
        if parts := _split(name, suffixes):
            found.setdefault(parts[0], {}).setdefault(parts[1], name)
    return [
        Member(model, tuple(columns[index] for index in range(len(classes))))
        for model, columns in found.items()
        if len(columns) == len(classes)
    ]


def _pairs_and_singles(dataset: Dataset, pairs: list[Member], unnamed: bool) -> tuple[Member, ...]:
    """Of two classes, a model may give both probabilities or the later one alone."""
    classes = dataset.schema.classes
    cells = dict(zip((column.name for column in dataset.schema.columns), dataset.values.T, strict=True))

    def adds_up(pair: Member) -> bool:
        return not (np.abs(cells[pair.columns[0]] + cells[pair.columns[1]] - 1) > SUM_TOLERANCE).any()

    if unnamed:
        pairs = pairs if 2 * len(pairs) == len(cells) and all(map(adds_up, pairs)) else []
    elif len(pairs) == 1 and not isinstance(classes[0], str) and not adds_up(pairs[0]):
        pairs = []  # model_0 and model_1 are then two models, not the classes 0 and 1 of one.
    owners = {column: pair for pair in pairs for column in pair.columns}
    suffixes, paired = _suffixes(classes), {pair.name for pair in pairs}
    for name in (name for name in cells if name not in owners):
        if name in paired:
            raise InputError(f"Two models would be called {name!r}: one with that column, and one with {name}_CLASS.")
        if isinstance(classes[0], str) and (parts := _split(name, suffixes)) and parts[1] == 0:
            raise InputError(
                f"Column {name!r} looks like the probability of {classes[0]!r}, but a model with one column gives that "
                f"of {classes[1]!r}. Add the column {parts[0]}_{classes[1]}."
            )
    return tuple(dict.fromkeys(owners.get(name, Member(name, (name,))) for name in cells))
