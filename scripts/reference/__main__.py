"""Writes the pages that come from the code: scripts/run python scripts/reference [--check]"""

import argparse
import difflib
import sys

import api
import commands
import gallery
import hyperparameters
from layout import DOCS

NOTICE = "<!-- Written by scripts/reference from the code. Change the code, and run it again. -->\n\n"
PAGES = {"gallery.md": gallery, "api.md": api, "commands.md": commands, "hyperparameters.md": hyperparameters}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--check", action="store_true", help="write nothing, and fail if a page is out of date")
is_check = parser.parse_args().check

for name, writer in PAGES.items():
    file, text = DOCS / name, NOTICE + "\n\n".join(block for block in writer.page() if block) + "\n"
    if not is_check:
        file.write_text(text, "utf-8")
    elif changes := list(difflib.unified_diff(file.read_text("utf-8").splitlines(), text.splitlines(), n=0)):
        sys.exit("\n".join([f"docs/{name} is out of date: run python scripts/reference", *changes[2:20]]))
