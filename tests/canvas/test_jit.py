import shutil
from pathlib import Path

from helpers import run_python

import sketchenv

CALLEE = """from sketchenv.canvas.jit import kernel
from sketchenv.constant import (
    SCALE,
)
@kernel
def inner():
    return {} * SCALE
"""
CALLER = "from sketchenv.canvas.jit import kernel\nfrom sketchenv.callee import inner\n@kernel\ndef outer():\n    return inner()\n"  # noqa: E501
CALL = "from sketchenv.caller import outer; print(outer())"


def test_the_cache_is_reused_but_never_stale(tmp_path, monkeypatch):
    package = tmp_path / "sketchenv"
    shutil.copytree(Path(sketchenv.__file__).parent, package, ignore=shutil.ignore_patterns("data", "__pycache__"))
    (package / "caller.py").write_text(CALLER)
    (package / "callee.py").write_text(CALLEE.format(1))
    (package / "constant.py").write_text("SCALE = 1")
    monkeypatch.chdir(tmp_path)
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    cold, warm = run_python(CALL, **cache), run_python(CALL, **cache)
    assert (cold.stdout, warm.stdout) == ("1\n", "1\n")
    assert "compiling" in cold.stderr
    assert warm.stderr == ""
    (package / "callee.py").write_text(CALLEE.format(22))
    assert run_python(CALL, **cache).stdout == "22\n"
    (package / "constant.py").write_text("SCALE = 100")
    assert run_python(CALL, **cache).stdout == "2200\n"
    assert run_python(CALL, NUMBA_CACHE_DIR="/dev/null/nowhere").stdout == "2200\n"


def test_import_is_light():
    code = "import sys, sketchenv; print({'torch', 'openai', 'anthropic', 'skimage'} & set(sys.modules))"
    done = run_python(code + "; print(sketchenv.canvas.score.rescore.signatures)")
    assert (done.stdout, done.stderr) == ("set()\n[]\n", "")
