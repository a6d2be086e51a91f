"""Follows the tutorials as a reader would, in a new folder: scripts/run python scripts/tutorials.py [--update] PAGE

It runs a page's `python` and `bash` blocks, and saves a block that follows "Save this as `FILE`:". A `text` block holds
lines that the block before it prints, and a picture is a file that the page makes. Both are checked, but for the
numbers, which depend on the processor. With --update, they are replaced by this run's. Without, a study file
and the training of an annotator are cut down, so that a check is quick.
"""

import argparse
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCK = re.compile(r"(?:Save this as `(?P<file>[^`]+)`:\n\n)?^```(?P<language>\w+)\n(?P<code>.*?)^```", re.M | re.S)
RUNNERS = {"python": [sys.executable, "-c"], "bash": ["bash", "-ec"]}
QUICKER = {
    r"steps = \d+": "steps = 768",
    r"seeds = \d+": "seeds = 2",
    r"budget = \d+": "budget = 8",
    r"size = \d+": "size = 24",
}
SLOW_TRAINING = re.compile(r"(train Pencil-Annotate.*--steps) \d+")


def without_numbers(line):
    """Also without what follows from them: a count's plural, and the spaces and the rule of a table."""
    singular = re.sub(r"(\d [a-z]+)s\b", r"\1", line)
    return re.sub(r"[-+]?\d[\d.,]*|\s|(?<=─)─", "", singular)


def run(language, code, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {**os.environ, "PATH": path}
    done = subprocess.run([*RUNNERS[language], code], cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{code}\nfailed with:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def as_printed(shown, printed):
    """The lines of `printed` that the page shows. A table's rule comes only with its header."""
    wanted = set(map(without_numbers, shown.splitlines()))
    lines = [
        line.rstrip()
        for above, line in itertools.pairwise(["", *printed.splitlines()])
        if without_numbers(line) in wanted and ("─" not in line or without_numbers(above) in wanted)
    ]
    if wanted - set(map(without_numbers, lines)):
        sys.exit(f"The page shows:\n{shown}\nbut this was printed:\n{printed}")
    return "\n".join(lines) + "\n"


def cut_down(study):
    for pattern, smaller in QUICKER.items():
        study = re.sub(pattern, smaller, study)
    return study


def follow(page, folder, is_update):
    text = updated = page.read_text("utf-8")
    printed = ""
    for block in BLOCK.finditer(text):
        if block["file"]:
            is_whole = is_update or block["language"] != "toml"
            (folder / block["file"]).write_text(block["code"] if is_whole else cut_down(block["code"]), "utf-8")
        elif block["language"] in RUNNERS:
            code = block["code"] if is_update else SLOW_TRAINING.sub(r"\1 256 --hyper num_envs=16", block["code"])
            printed = run(block["language"], code, folder)
        elif block["language"] == "text":
            updated = updated.replace(block["code"], as_printed(block["code"], printed))
    for picture in re.findall(r"!\[.*\]\((.*)\)", text):
        made = folder / Path(picture).name
        if not made.exists():
            sys.exit(f"The page shows {made.name}, but does not make it.")
        if is_update:
            shutil.copy(made, page.parent / picture)
    if is_update:
        page.write_text(updated, "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("--update", action="store_true", help="write this run's output and pictures into the page")
    parser.add_argument("--folder", type=Path, help="the working folder, if it is to be kept")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        follow(arguments.page, arguments.folder or Path(scratch), arguments.update)
