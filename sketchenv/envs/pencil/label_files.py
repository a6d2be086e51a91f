"""Tells which kind of labels a user has brought, and gives their tasks."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sketchenv.canvas.images import SUFFIXES, longer_side_of
from sketchenv.core.own_tasks import once_for_each_file
from sketchenv.core.task_files import TaskError
from sketchenv.envs.pencil import coco, instance_masks, labelme
from sketchenv.envs.pencil.own_pictures import UNNAMED, Subject
from sketchenv.envs.pencil.picture_tree import PictureTree, files_under, normalised

LISTED = 12  # classes or files, in an error


def find_labelled(tasks: Path | str, category: str | None, images: Path | str | None) -> Sequence[Subject]:
    """The subjects that the env's options of these names give."""
    path = _existing(tasks)
    folder = path if path.is_dir() else path.parent
    home = folder.parent if folder.name.lower() == "annotations" else folder
    tree = PictureTree(_existing(images) if images else home)
    subjects = _in_folder(path, tree) if path.is_dir() else _in_file(path, tree)
    if subjects is None:
        if not (subjects := instance_masks.subjects_under(path) if path.is_dir() else []):
            raise TaskError(
                f"{tasks} has no labels to train or test on: those are a COCO file, LabelMe's files, or masks. "
                "To have an agent label pictures, use `sketchenv annotate`"
            )
        return [replace(subject, category=category) for subject in subjects] if category else subjects
    if not subjects:
        raise TaskError(f"{tasks} has no object: a task needs a polygon, a rectangle, a circle or a mask")
    if kept := [subject for subject in subjects if category in (None, subject.category)]:
        return kept
    classes = sorted({subject.category for subject in subjects})
    raise TaskError(f"{tasks} has no object of the category {category!r}. It has {_listed(classes)}")


def find_unlabelled(pictures: Path | str, category: str | None) -> list[Subject]:
    """A subject for one picture, or for each that is under a folder."""
    path = _existing(pictures)
    files = files_under(path, SUFFIXES) if path.is_dir() else [path]
    if not files:
        raise TaskError(f"{pictures} holds no pictures (looked for {', '.join(sorted(SUFFIXES))})")
    return [Subject(file, category or UNNAMED, longer_side_of(file), objects=0) for file in files]


def _existing(given: Path | str) -> Path:
    path = normalised(given)
    if not path.exists():
        raise TaskError(f"there is no file or folder at {given}")
    return path


def _in_folder(folder: Path, tree: PictureTree) -> list[Subject] | None:
    """LabelMe's files come first, because a COCO file that was made from them can be named by itself."""
    files = files_under(folder, {".json"})
    coco_files = [file for file in files if file.name.startswith("instances_") and file.parent.name == "annotations"]
    if not coco_files:  # COCO's own folder also has captions and keypoints, and each file takes seconds to read
        found = {file: subjects for file in files if (subjects := _in_file(file, tree)) is not None}
        coco_files = [
            file for file, subjects in found.items() if subjects and isinstance(subjects[0], coco.CocoSubject)
        ]
        if drawn := [subjects for file, subjects in found.items() if file not in coco_files]:
            return [subject for subjects in drawn for subject in subjects]
    if len(coco_files) > 1:
        names = [file.relative_to(folder).as_posix() for file in coco_files]
        raise TaskError(f"{folder} holds several COCO files, so name one of them: {_listed(names)}")
    return _in_file(coco_files[0], tree) if coco_files else None


@once_for_each_file
def _in_file(file: Path, tree: PictureTree) -> list[Subject] | None:
    """None for a file that holds no labels."""
    if file.suffix.lower() in SUFFIXES:
        return None
    try:
        fields = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise TaskError(f"{file} is not valid JSON in UTF-8: {error}") from error
    try:
        if coco.is_coco(fields):
            return coco.subjects_of(file, fields, tree)
        return labelme.subjects_of(file, fields, tree) if labelme.is_labelme(fields) else None
    except TaskError:
        raise
    except KeyError as error:
        raise TaskError(f"{file}: the field {error} is missing") from error
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise TaskError(f"{file} has a value that cannot be used: {error}") from error


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:LISTED]) + (f" and {len(names) - LISTED} more" if len(names) > LISTED else "")
