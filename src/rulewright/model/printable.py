"""What every kind of model does with its words: print, show in a notebook, save."""

from pathlib import Path

import msgspec

from rulewright.files import PathLike, replacing, write_document
from rulewright.model.text.printing import Printout


class Printable(msgspec.Struct, frozen=True):
    def printout(self) -> Printout:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.printout().text()

    def _repr_html_(self) -> str:
        return self.printout().html()

    def to_text(self) -> str:
        """The printed rules, followed by the table's columns and classes."""
        return self.printout().file_text()

    def save(self, path: PathLike) -> None:
        """Write JSON, or text to edit if the name ends in .txt. `rulewright.load` opens either."""
        if Path(path).suffix.lower() != ".txt":
            write_document(path, "model", self)
            return
        with replacing(path) as stream:
            stream.write(self.to_text().encode())
