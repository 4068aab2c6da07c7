"""The `rulewright` command: finds the subcommand, and turns failures into one message and an exit code."""

import io
import os
import re
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from rulewright import __version__
from rulewright.cli.console import note, showing_library_notes
from rulewright.errors import InputError, spelling_options

# The summaries are here so that `--help` imports no command.
_COMMANDS = {
    "learn": "Learn a readable rule model from a table.",
    "predict": "Predict each row of a table with a saved model.",
    "explain": "Show why a model gives a row its answer.",
    "score": "Score a model on a table, and measure drift from its training rows.",
    "evolve": "Evolve a rule learner that suits a table, or a family of them.",
    "compare": "Compare learners on tables, under the same folds.",
    "combine": "Learn rules that combine several models' predictions.",
    "export": "Write a model as text, SQL, Python, ONNX, FLL or a scorecard.",
    "report": "Write an HTML page about a model or a run.",
}
_EXTRA_OF_PACKAGE = {
    "python_calamine": "files",
    "pyreadstat": "files",
    "onnx": "export",
    "jinja2": "report",
    "matplotlib": "report",
    "dask": "dask",
    "distributed": "dask",
}
_MISTAKE = 2
# As a shell reports a process that SIGINT or SIGPIPE ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def _app() -> App:
    app = App(
        name="rulewright",
        help="Small fuzzy rule models that people can read, designed by evolution.",
        version=f"rulewright {__version__}",
        help_format="plaintext",
        default_parameter=Parameter(negative_iterable=()),
        result_action="return_int_as_exit_code_else_zero",
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
    )
    for position, (name, summary) in enumerate(_COMMANDS.items()):
        app.command(f"rulewright.cli.{name}:{name}", name=name, help=summary, sort_key=position)
    return app


def _as_flag(name: str, value: object) -> str:
    flag = name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{flag}" if value is False else f"--{flag}"
    text = str(value) if re.fullmatch(r"[\w.,-]+", str(value)) else repr(value)
    # After a space, a value such as -x would be taken for another flag.
    return f"--{flag}{'=' if str(value).startswith('-') else ' '}{text}"


def _missing_extra(error: BaseException | None) -> str | None:
    """What to install, if an optional package is behind the failed import."""
    while isinstance(error, ImportError):
        package = (error.name or "").partition(".")[0]
        if extra := _EXTRA_OF_PACKAGE.get(package):
            return f"This needs the package {package}. Install it with: pip install 'rulewright[{extra}]'"
        error = error.__cause__
    return None


def _refuse(message: object) -> int:
    note(f"Error: {message}")
    return _MISTAKE


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Rules print with arrows, and must load back from a redirected file whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with showing_library_notes(), spelling_options(_as_flag):
            code = _app()(arguments)
        sys.stdout.flush()
    except (InputError, CycloptsError) as error:
        return _refuse(error)
    except BrokenPipeError:
        # Python flushes standard output again as it exits, which would print a second failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except OSError as error:
        return _refuse(f"{error.filename}: {error.strerror}." if error.filename else error.strerror or error)
    except ImportError as error:
        if advice := _missing_extra(error):
            return _refuse(advice)
        raise
    except MemoryError:
        return _refuse("There is not enough memory for this. Try fewer rows or columns.")
    except KeyboardInterrupt:
        note("Interrupted.")
        return _INTERRUPTED
    return code
