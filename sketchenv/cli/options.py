"""Options that several commands share."""

import importlib
import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

Assignments = list[str] | None
Set = Annotated[Assignments, Option("--set", metavar="KEY=VALUE", help="An option for gym.make. Repeatable.")]
Chat = Annotated[
    Assignments,
    Option(metavar="KEY=VALUE", help="An option for ChatWrapper, such as history=3 or system_prompt=@FILE."),
]
Hyper = Annotated[Assignments, Option(metavar="KEY=VALUE", help="A hyperparameter. Repeatable.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="A running Ray cluster, in place of this machine's cores.")]
BaseUrl = Annotated[str | None, Option(help="The server, if not the provider's own.", rich_help_panel="Models")]
ApiKeyEnv = Annotated[str | None, Option(help="The key's variable, if not the usual one.", rich_help_panel="Models")]


def _import_each(modules: list[str] | None) -> list[str]:
    return [importlib.import_module(module).__name__ for module in modules or ()]


Import = Annotated[
    list[str] | None,
    Option("--import", metavar="MODULE", callback=_import_each, help="A module that registers an env of your own."),
]
_PYTHON_WORDS = {"True": True, "False": False, "None": None}


def parse_assignments(assignments: Assignments, read_files: bool = False) -> dict[str, Any]:
    """Values are JSON where they can be, and otherwise text. With `read_files`, @FILE is that file's text."""
    parsed: dict[str, Any] = {}
    for assignment in assignments or ():
        key, equals, text = assignment.partition("=")
        if not key or not equals:
            raise ValueError(f"expected KEY=VALUE, got {assignment!r}")
        if read_files and text.startswith("@"):
            parsed[key] = Path(text[1:]).read_text(encoding="utf-8-sig")
            continue
        try:
            parsed[key] = json.loads(text)
        except ValueError:
            parsed[key] = _PYTHON_WORDS.get(text, text)
    return parsed


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
