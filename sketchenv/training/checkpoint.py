"""A training run's one checkpoint file: tensors and plain values, which load without running code."""

import hashlib
import io
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from sketchenv.runs.folder import RunFolder
from sketchenv.training import migrations

FORMAT_VERSION = 3  # which adds the canvas's shape, the log, any wrappers, and the fields of `checked_provenance`
NAME = "checkpoint.pt"


def save(folder: Path, **contents: Any) -> None:
    """Write `contents` as the checkpoint in a run's `folder`."""
    buffer = io.BytesIO()
    torch.save({"format": "sketchenv-checkpoint", "version": FORMAT_VERSION, **contents}, buffer)
    RunFolder(folder).replace(NAME, buffer.getvalue())


def file_of(path: Path) -> Path:
    """The checkpoint's file, given that file or its folder."""
    return path / NAME if path.is_dir() else path


def folders_under(path: Path) -> list[Path]:
    """A run's folder, or else those of the runs under it."""
    return [path] if (path / NAME).exists() else [file.parent for file in path.rglob(NAME)]


def load(path: Path) -> dict[str, Any]:
    """The contents of the checkpoint at `path`, a file or its folder, in the present version's form.

    Raises ValueError.
    """
    file = file_of(path)
    if not file.is_file():
        seeds = sorted(path.glob(f"seed-*/{NAME}"))
        advice = f": name one seed, as in {seeds[0].parent}" if seeds else ""
        raise ValueError(f"there is no checkpoint at {file}{advice}")
    try:
        contents = torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError, OSError) as error:
        raise ValueError(f"{file} is damaged, or is not from `sketchenv train`") from error
    if not isinstance(contents, dict) or contents.get("format") != "sketchenv-checkpoint":
        raise ValueError(f"{file} is not from `sketchenv train`")
    if contents["version"] > FORMAT_VERSION:
        raise ValueError(f"{file} has format version {contents['version']}, which needs a newer sketchenv")
    migrations.upgrade(contents)
    return contents


def weights_fingerprint(weights: Mapping[str, torch.Tensor]) -> str:
    """A short digest of a network's `weights`."""
    return hashlib.sha256(b"".join(tensor.cpu().numpy().tobytes() for tensor in weights.values())).hexdigest()[:16]
