"""Tells which kind of labels a user has brought, and gives their tasks."""

import json
from collections.abc import Sequence
from pathlib import Path

from sketchenv.core.own_tasks import once_for_each_file
from sketchenv.envs.pencil import coco
from sketchenv.envs.pencil.own_pictures import Subject
from sketchenv.envs.pencil.picture_tree import PictureTree, files_under, normalised


def find_labelled(tasks: Path | str, category: str | None, images: Path | str | None) -> Sequence[Subject]:
    """The subjects that the env's options of these names give."""
    path = normalised(tasks)
    file = path if path.is_file() else files_under(path, {".json"})[0]
    subjects = _read(file, normalised(images) if images else file.parent)
    return [subject for subject in subjects if category in (None, subject.category)]


@once_for_each_file
def _read(file: Path, root: Path) -> list[Subject]:
    return coco.subjects_of(file, json.loads(file.read_bytes()), PictureTree(root))
