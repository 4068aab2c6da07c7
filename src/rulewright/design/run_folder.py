"""A run's folder. `checkpoint.json` alone is needed to resume; the other files are written from it, for readers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic

import msgspec
from filelock import FileLock, Timeout

from rulewright.design.learner_files import LEARNER_FILE, check_carried, save_sentence
from rulewright.design.rule_sets.population import Genes as RuleGenes
from rulewright.design.run_record import Run
from rulewright.design.search.racing import Outcome
from rulewright.errors import InputError
from rulewright.evolution.engine import Genes, State
from rulewright.files import PathLike, read_document, write_document
from rulewright.learning.carried import Carried
from rulewright.model.rule_model import RuleModel

RUN_FILE = "run.json"
CHECKPOINT_FILE = "checkpoint.json"
MODEL_FILE = "model.json"
_LOCK_FILE = ".lock"
_FRONT_FILES = f"front/{'[0-9a-f]' * 8}.json"
_FRONT_MODELS = _FRONT_FILES.replace("front/", "models/")
# The folder cannot parse the sentences of a user's own families.
_CARRIES = re.compile(r"\bcarry=")


class Checkpoint(msgspec.Struct, Generic[Genes]):
    run: Run  # Without its front, which follows from the rest.
    state: State[Genes, str]
    front: list[Outcome]
    unfinished: list[Outcome]  # What was settled in a generation that was cut short.
    code: str = ""  # A digest of the code that gave the scores.
    rule_sets: State[RuleGenes, str] | None = None
    bred: Outcome | None = None  # Of the learner that carries the best of them.


class _CheckpointHead(msgspec.Struct):
    run: Run
    unfinished: list[Outcome]


def read_run(folder: PathLike) -> Run:
    """Open a run's `run.json`, which can be read while the search goes on.

    Parameters
    ----------
    folder : str or path

    Returns
    -------
    Run
        Its front is empty until a learner has been measured.
    """
    if not Path(folder, RUN_FILE).is_file():
        raise InputError(f"{folder} is not a run's folder: it has no {RUN_FILE}.")
    return _checked(read_document(Path(folder, RUN_FILE), "run", Run), Path(folder, RUN_FILE))


def model_files(folder: Path) -> list[Path]:
    """Those that a run has made."""
    return [*folder.glob(MODEL_FILE), *folder.glob(_FRONT_MODELS)]


def _checked(run: Run, file: Path) -> Run:
    for carried in (run.carried, run.verdict.carried if run.verdict else None):
        check_carried(carried, file)
    return run


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._written: dict[Path, tuple[str, Carried | None]] = {}

    @contextmanager
    def claim(self, blank: Run, genome_type: Any) -> Iterator[Checkpoint[Any] | None]:
        """Hold the folder for this process, giving its checkpoint if it has one. A refusal touches nothing."""
        self._check(blank)
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / _LOCK_FILE).acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another process is running the search in {self.path}.") from None
        with held:
            resumable = self._check(blank)  # A run may have begun and ended here since the first look.
            for name in (RUN_FILE, CHECKPOINT_FILE, LEARNER_FILE, MODEL_FILE, _FRONT_FILES, _FRONT_MODELS):
                for draft in self.path.glob(str(Path(name).with_name(f".{Path(name).name}.*.tmp"))):
                    draft.unlink()
            content_type = Checkpoint[genome_type]
            yield read_document(self.path / CHECKPOINT_FILE, "checkpoint", content_type) if resumable else None

    def save(self, checkpoint: Checkpoint[Any]) -> None:
        write_document(self.path / CHECKPOINT_FILE, "checkpoint", checkpoint, indent=-1)

    def publish(self, run: Run) -> None:
        """A learner's file is written before `run.json` lists it, and removed only after."""
        listed = {self.path / entry.file: entry.sentence for entry in run.front}
        for file, sentence in listed.items():
            self._save_learner(file, sentence, run.carried)
        if run.front:
            self._save_learner(self.path / LEARNER_FILE, run.chosen, run.chosen_rules)
        write_document(self.path / RUN_FILE, "run", run)
        for file in set(self.path.glob(_FRONT_FILES)) - set(listed):
            file.unlink()
        if run.makes_models and run.front:
            for file in set(self.path.glob(_FRONT_MODELS)) - {self.path / entry.model_file for entry in run.front}:
                file.unlink()

    def _save_learner(self, file: Path, sentence: str, carried: Carried | None) -> None:
        learner = sentence, carried if _CARRIES.search(sentence) else None
        if self._written.get(file) != learner or not file.exists():
            file.parent.mkdir(exist_ok=True)
            save_sentence(file, *learner)
            self._written[file] = learner

    def save_model(self, file: str, model: RuleModel) -> None:
        (self.path / file).parent.mkdir(exist_ok=True)
        model.save(self.path / file)

    def begun(self) -> Run | None:
        """The run to resume, without its front. One that has measured nothing may be replaced."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, but a run needs a folder.")
        if not (self.path / CHECKPOINT_FILE).exists():
            if found := [name for name in (LEARNER_FILE, RUN_FILE, "front") if (self.path / name).exists()]:
                raise InputError(f"{self.path} holds {found[0]} but no {CHECKPOINT_FILE}. Choose another folder.")
            return None
        stored = read_document(self.path / CHECKPOINT_FILE, "checkpoint", _CheckpointHead)
        return _checked(stored.run, self.path / CHECKPOINT_FILE) if stored.run.history or stored.unfinished else None

    def _check(self, blank: Run) -> bool:
        """Whether there is a run to resume."""
        stored = self.begun()
        if stored and (differences := _differences(stored, blank)):
            raise InputError(
                f"{self.path} holds another run: {'; '.join(differences)}. "
                "Repeat its tables and settings to resume it, or choose another folder."
            )
        found = [name for name in (MODEL_FILE, "models") if (self.path / name).exists()]
        if found and blank.makes_models and not stored:
            raise InputError(f"{self.path} holds {found[0]}, which this run would replace. Choose another folder.")
        return stored is not None


def _differences(stored: Run, wanted: Run) -> list[str]:
    old, new = msgspec.structs.asdict(stored.settings), msgspec.structs.asdict(wanted.settings)
    changed = ["grammar"] if old["grammar"] != new["grammar"] else [name for name in old if old[name] != new[name]]
    differences = [f"its {name} setting is {old[name]}, not {new[name]}" for name in changed]
    if stored.grammar_fingerprint != wanted.grammar_fingerprint and "grammar" not in changed:
        differences.append("its grammar has other rules")
    if [table.fingerprint for table in stored.tables] != [table.fingerprint for table in wanted.tables]:
        if [table.name for table in stored.tables] == [table.name for table in wanted.tables]:
            names = [was.name for was, now in zip(stored.tables, wanted.tables, strict=True) if was != now]
            differences.append(f"it searched other data in {', '.join(names)}")
        else:
            differences.append(f"its tables are {', '.join(table.name for table in stored.tables)}, in that order")
    return differences
