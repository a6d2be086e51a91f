"""Reads the folders of tasks that users bring."""

import json
from pathlib import Path
from typing import Any

import charset_normalizer
from natsort import natsorted

MAX_TASK_FILE_BYTES = 1_000_000


class TaskError(ValueError):
    """A task file cannot be used. The message names the file and the field."""


def find_tasks(folder: Path | str, pattern: str) -> list[Path]:
    """The files that match under a folder, in natural order, without hidden ones."""
    root = Path(folder).expanduser().absolute()
    if not root.is_dir():
        raise TaskError(f"there is no folder at {folder}")
    found = [
        path
        for path in root.rglob("*")
        if Path(path.name.lower()).match(pattern)
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts)
    ]
    if not found:
        raise TaskError(f"{folder} holds no tasks: each is a folder with a file {pattern}")
    return natsorted(sorted(found), key=lambda path: path.parts)


def read_text(path: Path) -> str:
    """The text of a task file, saved in UTF-8, UTF-16 or Windows-1252. Raises `TaskError` if it cannot be used."""
    if not path.is_file():
        raise TaskError(f"{path} is missing")
    if path.stat().st_size > MAX_TASK_FILE_BYTES:
        raise TaskError(f"{path} is over {MAX_TASK_FILE_BYTES:,} bytes long")
    text = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None:
        raise TaskError(f"{path} is not text: save it as UTF-8")
    return str(text).removeprefix("\ufeff").replace("\r\n", "\n")


def read_fields(path: Path, *required: str) -> dict[str, Any]:
    """The JSON object in a task file. Raises `TaskError` if it lacks one of the `required` fields."""
    text = read_text(path)
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise TaskError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(fields, dict):
        raise TaskError(f"{path} must hold one JSON object, with the fields {', '.join(required)}")
    if missing := [name for name in required if fields.get(name) is None]:
        raise TaskError(f"{path}: the field {missing[0]} is missing")
    return fields


def read_if_named(value: Any) -> Any:
    """The text of the file that a `value` of the form @FILE names, or else the value itself."""
    return read_text(Path(value[1:]).expanduser()) if isinstance(value, str) and value.startswith("@") else value
