import os
import subprocess
import sys
from pathlib import Path

from rulewright import compiled

PROGRAM = "from rulewright.caller import call; print(call())"


def run(package, **environment):
    environment = os.environ | {"PYTHONPATH": str(package.parent), "PYTHONDONTWRITEBYTECODE": "1"} | environment
    return subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True).stdout


def test_the_cache_notices_an_edit_to_a_callee_in_another_file(tmp_path):
    package, header = tmp_path / "rulewright", "from rulewright.compiled import kernel\n"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "compiled.py").write_bytes(Path(compiled.__file__).read_bytes())
    (package / "caller.py").write_text(
        f"{header}from rulewright.callee import answer\n@kernel\ndef call(): return answer()"
    )
    for answer in (1, 2):
        (package / "callee.py").write_text(f"{header}@kernel\ndef answer(): return {answer}")
        assert run(package, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == f"{answer}\n"
    assert list((tmp_path / "cache").rglob("caller*.nbc"))
