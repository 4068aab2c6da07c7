"""Options are keywords to a program and flags to a command, in help and in messages alike."""

import inspect
from dataclasses import fields

import pytest

from rulewright import InputError, read_table
from rulewright.cli.main import main
from rulewright.data.limits import MAX_CATEGORIES
from rulewright.tables.options import ReadingOptions

MISTAKES = {
    "a number": ("a,b\n" + "4,2,8,4,5\n9,7,3,2,1\n" * 3, "skip_lines=1", "--skip-lines 1"),
    "a switch": ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "pad_rows=True", "--pad-rows if"),
    "on or off": ("0,1,2\n7,1.5,3\n8,2.5,1\n", "header=True or header=False", "--header or --no-header"),
    "no value": ("a,b\n1,2\n3,4,5\n6,7\n", "pass `separator`.", "pass --separator."),
    "two words": ("a,b\n1.5,x\nnot known,y\n3,x\n", "missing='not known'", "--missing 'not known'"),
    "a leading dash": ("a,b\n1.5,x\n-x,y\n3,x\n", "missing='-x'", "--missing=-x"),
    "found in another thread": ("a,b\n" + "AA,1\nAa,2\n" * (MAX_CATEGORIES // 2 + 1), "case='keep'", "--case keep"),
    "a cell like a flag": ("a,b\n1.5,x\n--pad-rows,y\n3,x\n", "'--pad-rows' is not a", "'--pad-rows' is not a"),
    "a cell like a keyword": ("a,b\n1.5,x\npad_rows=True,y\n3,x\n", "'pad_rows=True' is", "'pad_rows=True' is"),
}


@pytest.mark.parametrize("kind", MISTAKES)
def test_a_message_spells_options_as_its_reader_types_them(saved, capsys, kind):
    text, in_python, in_a_command = MISTAKES[kind]
    assert main(["learn", str(saved(text))]) == 2
    assert in_a_command in capsys.readouterr().err
    with pytest.raises(InputError) as raised:
        read_table(saved(text))
    assert in_python in str(raised.value)


def test_so_does_a_note(saved, capsys):
    path = saved("a,b\n" + "007,x\n012,y\n" * 10)
    assert "See `numeric`." in read_table(path).attrs["notes"][0]
    assert main(["learn", str(path), "--learner", "ripper"]) == 0
    assert "See --numeric." in capsys.readouterr().err


def test_read_table_takes_and_documents_every_option_but_those_of_a_fit():
    _, *keywords = inspect.signature(read_table).parameters
    assert keywords == [each.name for each in fields(ReadingOptions) if each.name not in ("target", "task", "use")]
    parameters = read_table.__doc__.partition("\nParameters\n----------\n")[2].partition("\n\nReturns\n")[0]
    assert [line for line in parameters.splitlines() if not line.startswith(" ")] == ["path", *keywords]
    assert "skip_lines\n    The number of lines above the table." in parameters
