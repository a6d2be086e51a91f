import subprocess
import sys


def test_a_models_odd_python_prints_no_warning():
    """In a process of its own, because pytest replaces the filters of warnings."""
    program = "from sketchenv.chat.syntax import *; parse_expression('2or 3'); parse_statements('x = 1if y else 2')"
    done = subprocess.run([sys.executable, "-W", "always", "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
