"""Runs each page's `python` and `bash` blocks in order. Blocks marked `py` or `sh` need a key or a long time."""

import json
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from helpers import TESTS
from markdown_it import MarkdownIt
from model_server import serving

from sketchenv.agents.painting import SAMPLE_PHOTO
from sketchenv.cli import app
from sketchenv.sandbox.isolation import font_list
from sketchenv.studies.grid import read_study
from sketchenv.studies.models import plan_study

ROOT = TESTS.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))


def blocks(page, *languages):
    fences = (token for token in MarkdownIt().parse(page.read_text()) if token.type == "fence")
    return [(fence.info, fence.content) for fence in fences if fence.info in languages]


def run_script(*arguments, **variables):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=ROOT, env={**os.environ, **variables}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python", "bash")], ids=lambda page: page.name)
def test_examples_run(tmp_path, page):
    if page.name == "sketchpad.md":
        font_list()  # skips where there is no sandbox
    (tmp_path / "my/photos").mkdir(parents=True)
    for name in ("photos/cat.jpg", "half-done.png"):
        shutil.copy(SAMPLE_PHOTO, tmp_path / "my" / name)
    program = ["import subprocess"]
    for kind, code in blocks(page, "python", "bash"):
        code = re.sub(r"^scripts/(run |test.*)", "", code, flags=re.M)  # these two are what runs this test
        program.append(code if kind == "python" else f"subprocess.run(['bash', '-ec', {code!r}], check=True)")
    variables = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(program)], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]


def trained_scores(run):
    return [series["trained"]["mean"] for series in json.loads((run / "training.json").read_text())["series"]]


def has_three_styles(run):
    rows = {each["name"]: each for each in json.loads((run / "training.json").read_text())["series"]}
    ink = {name: row["terms"]["trained"]["ink"]["mean"] for name, row in rows.items()}
    as_poster = {name: row["rewards"]["trained"]["vine-poster"]["mean"] for name, row in rows.items()}
    return min(ink, key=ink.get) == "vine-thrifty" and max(as_poster, key=as_poster.get) == "vine-poster"


def figure(run, name):
    return json.loads((run / "summary.json").read_text())["all"]["figures"][name]["mean"]


# What each tutorial's prose claims, with room for another processor's rounding.
OUTCOMES = {
    "train-a-policy": lambda folder: trained_scores(folder / "runs/walker")[0] > 0.7,
    "study-a-reward": lambda folder: has_three_styles(folder / "runs/styles"),
    "evaluate-a-model": lambda folder: figure(folder / "runs/guesser", "score") < 0.1,
    "train-a-model": lambda folder: figure(folder / "results/demonstrations", "score") > 0.2,
    "annotate-your-pictures": lambda folder: len(json.loads((folder / "masks.json").read_text())["images"]) == 4,
    "add-an-env": lambda folder: trained_scores(folder / "runs/trained")[0] > 0.8,
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorial_gives_what_it_shows(tmp_path, page):
    with serving(lambda request: '{"tool": "move", "direction": "up", "steps": 1}') as server:
        provider = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "test"}
        run_script("scripts/tutorials.py", page, "--folder", tmp_path, **provider)
    assert OUTCOMES[page.stem](tmp_path)


def test_the_tutorials_env_is_the_example():
    (_, code), *_ = blocks(ROOT / "docs/tutorials/add-an-env.md", "python")
    assert code == (ROOT / "examples/new_env.py").read_text()


def test_the_generated_pages_are_up_to_date():
    run_script("scripts/reference", "--check")


def test_the_api_page_has_every_name_that_an_example_imports():
    paths = re.findall(r"^### `(.*)`", (ROOT / "docs/api.md").read_text(), re.M)
    documented = list(map(pkgutil.resolve_name, paths))
    texts = [file.read_text() for file in (*PAGES, *TUTORIALS, *ROOT.glob("examples/*.py"))]
    imports = re.findall(r"^from (sketchenv[\w.]*) import (.*)", "\n".join(texts), re.M)
    names = {f"{module}.{name}" for module, listed in imports for name in listed.split(", ") if "verl" not in module}
    assert [name for name in names if pkgutil.resolve_name(name) not in documented] == []


def test_every_picture_is_shown():
    shown = {
        (page.parent / target).resolve()
        for page in (*PAGES, *TUTORIALS)
        for target in re.findall(r"!\[.*\]\((.*)\)", page.read_text())
    }
    assert shown == {file for file in ROOT.glob("docs/images/**/*") if file.is_file()}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name)
def test_commands_that_are_not_run_parse(page):
    commands = typer.main.get_command(app).commands
    script = "\n".join(code for _, code in blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"(?:^|-m )sketchenv (.*)", script, re.M):
        name, *arguments = shlex.split(line, comments=True)
        assert commands[name].make_context(name, arguments).params


def test_the_study_files_are_sound(tmp_path):
    (_, models), (_, rewards) = blocks(ROOT / "docs/studies.md", "toml")
    (tmp_path / "models.toml").write_text(models)
    (tmp_path / "rewards.toml").write_text(rewards)
    assert len(plan_study(tmp_path / "models.toml", tmp_path / "out")) == 4 * 4  # three models, one with two methods
    assert len(read_study(tmp_path / "rewards.toml")) == 2 * (2 + 1) * 2 * 3  # imitation takes no reward
