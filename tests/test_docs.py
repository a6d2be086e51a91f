"""Runs each page's `python` and `bash` blocks in order. Blocks marked `py` or `sh` need a key or a long time."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from helpers import TESTS

from sketchenv.agents.painting import SAMPLE_PHOTO
from sketchenv.cli import app
from sketchenv.sandbox.isolation import font_list

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, *languages):
    return [
        (kind, code)
        for kind, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)
        if kind in languages
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python", "bash")], ids=lambda page: page.name)
def test_examples_run(tmp_path, page):
    if page.name == "sketchpad.md":
        font_list()  # skips where there is no sandbox
    (tmp_path / "my/photos").mkdir(parents=True)
    for name in ("photos/cat.jpg", "half-done.png"):
        shutil.copy(SAMPLE_PHOTO, tmp_path / "my" / name)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    program = ["import subprocess"]
    for kind, code in blocks(page, "python", "bash"):
        code = re.sub(r"^scripts/(run |test.*)", "", code, flags=re.M)  # these two are what runs this test
        program.append(code if kind == "python" else f"subprocess.run(['bash', '-ec', {code!r}], check=True)")
    variables = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(program)], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_other_commands_parse(page):
    targets = re.findall(r"\]\(([^)#:]+)[^):]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
    commands = typer.main.get_command(app).commands
    for line in (line for _, code in blocks(page, "sh") for line in re.findall(r"(?:^|-m )sketchenv (.*)", code, re.M)):
        name, *arguments = shlex.split(line, comments=True)
        assert commands[name].make_context(name, arguments).params
