"""A training run's one checkpoint file: tensors and plain values, which load without running code."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch

from sketchenv.runs.folder import RunFolder

FORMAT_VERSION = 1
NAME = "checkpoint.pt"


def save(folder: Path, **contents: Any) -> None:
    buffer = io.BytesIO()
    torch.save({"format": "sketchenv-checkpoint", "version": FORMAT_VERSION, **contents}, buffer)
    RunFolder(folder).replace(NAME, buffer.getvalue())


def load(path: Path) -> dict[str, Any]:
    """`path` is the file or its folder."""
    file = path / NAME if path.is_dir() else path
    if not file.is_file():
        raise ValueError(f"there is no checkpoint at {file}")
    try:
        contents = torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, OSError) as error:
        raise ValueError(f"{file} is damaged, or is not from `sketchenv train`") from error
    if not isinstance(contents, dict) or contents.get("format") != "sketchenv-checkpoint":
        raise ValueError(f"{file} is not from `sketchenv train`")
    if contents["version"] > FORMAT_VERSION:
        raise ValueError(f"{file} has format version {contents['version']}, which needs a newer sketchenv")
    return contents
