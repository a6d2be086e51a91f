"""COCO's files: their tasks, and their masks, which are polygons or *runs*.

Runs are the lengths of a mask's stretches of 0 and of 1 in turn, column by column. COCO calls them RLE.
"""

import json
import logging
import pickle
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import override

from sketchenv.canvas.images import MAX_PIXELS, longer_side_of
from sketchenv.core.task_files import TaskError
from sketchenv.core.tasks import Shape, joined
from sketchenv.envs.pencil.own_pictures import Subject, stacked
from sketchenv.envs.pencil.picture_tree import PictureTree

FOLDER_KEY = "image_folder"  # of "info" in our own files: the way from the file to its pictures
PACKED_RUN = re.compile(r"[P-o]{0,6}[0-O]")
log = logging.getLogger("sketchenv")


@dataclass(frozen=True)
class CocoSubject(Subject):
    """One class in one of a file's "images"."""

    stated_shape: Shape | None
    segmentations: bytes  # of the objects and of the crowds. Pickled, they take a quarter of the memory

    @override
    def labels(self, shape: Shape) -> np.ndarray:
        objects, crowds = pickle.loads(self.segmentations)
        try:
            sizes = (each["size"] for each in objects if isinstance(each, dict) and "size" in each)
            drawn_on = checked_shape(next(sizes, self.stated_shape or shape))
            return stacked(drawn_on, *((decode(each, drawn_on) for each in kind) for kind in (objects, crowds)))
        except (ValueError, TypeError, KeyError, OverflowError) as error:
            raise ValueError(f"a segmentation of {self.category!r} is damaged: {error}") from error

    @override
    def name_of_labels(self) -> str:
        return joined([json.dumps([self.stated_shape, pickle.loads(self.segmentations)], sort_keys=True)])


def is_coco(fields: Any) -> bool:
    """Whether these are the contents of a COCO file."""
    return isinstance(fields, dict) and {"images", "annotations"} <= fields.keys()


def subjects_of(file: Path, fields: dict[str, Any], tree: PictureTree) -> list[Subject]:
    """The tasks of a COCO `file` that holds these `fields`. Masks are decoded when their task comes up."""
    names = {str(category["id"]): checked_name(category["name"]) for category in fields["categories"]}
    images = {str(image["id"]): image for image in fields["images"]}
    if len(images) < len(fields["images"]):
        raise TaskError(f"{file}: two images have the same id")
    found: dict[str, dict[str, tuple[list[Any], list[Any]]]] = {
        image: defaultdict(lambda: ([], [])) for image in images
    }
    boxes = 0
    for annotation in fields["annotations"]:
        for key, known in (("image_id", images), ("category_id", names)):
            if str(annotation[key]) not in known:
                raise TaskError(
                    f"{file}: an annotation has the {key} {annotation[key]!r}, which the file does not list"
                )
        objects, crowds = found[str(annotation["image_id"])][names[str(annotation["category_id"])]]
        if segmentation := _segmentation_of(annotation):
            (crowds if _is_crowd(annotation) else objects).append(segmentation)
        elif annotation.get("bbox"):
            x, y, width, height = annotation["bbox"][:4]
            crowds.append([[x, y, x + width, y, x + width, y + height, x, y + height]])
            boxes += 1

    subjects: list[Subject] = []
    labelled = [number for number in images if any(objects for objects, _ in found[number].values())]
    file_names = [images[number]["file_name"] for number in labelled]
    pictures = tree.find(file_names, _picture_folders(file, fields, tree.root), file)
    for number, picture in zip(labelled, pictures, strict=True):
        image = images[number]
        shape = checked_shape((image["height"], image["width"])) if image.get("width") else None
        side = longer_side_of(picture)
        for name, masks in sorted(found[number].items()):
            if masks[0]:
                subjects.append(CocoSubject(picture, name, side, len(masks[0]), shape, pickle.dumps(masks)))
    if not subjects:
        held = "only boxes" if boxes else "only crowds" if fields["annotations"] else "no annotations"
        raise TaskError(f"{file} has {held}, and a task needs an object's segmentation: export polygons or masks")
    if boxes:
        log.warning("%s: annotations with a box and no mask, which count as crowds: %d.", file, boxes)
    return subjects


def _picture_folders(file: Path, fields: dict[str, Any], root: Path) -> list[Path]:
    """COCO's instances_val2017.json goes with val2017/, and CVAT's instances_default.json with images/default/."""
    subset, info = file.stem.removeprefix("instances_"), fields.get("info")
    stated = [file.parent / str(info[FOLDER_KEY])] if isinstance(info, dict) and FOLDER_KEY in info else []
    home = file.parent.parent if file.parent.name.lower() == "annotations" else file.parent
    return [*stated, file.parent, home / subset, home / "images" / subset, home / "images", home, root]


def _segmentation_of(annotation: dict[str, Any]) -> Any:
    """Its RLE, or those of its polygons that have three corners or more."""
    given = annotation.get("segmentation")
    if isinstance(given, dict):
        return given if given.get("counts") else None
    if not given:
        return None
    polygons = given if isinstance(given[0], list) else [given]
    return [each for each in polygons if len(each) >= 6 or (len(each) >= 3 and isinstance(each[0], list))]


def _is_crowd(annotation: dict[str, Any]) -> bool:
    """CVAT, which gives each annotation the attribute "occluded", sets `iscrowd` on every mask that a brush drew."""
    attributes = annotation.get("attributes")
    if isinstance(attributes, dict) and "occluded" in attributes:
        return str(attributes.get("is_crowd")).lower() in ("true", "1")
    return bool(int(annotation.get("iscrowd") or 0))


def checked_name(stated: Any) -> str:
    """The name of a class that a file has `stated`, which an instruction needs."""
    if stated is None or not str(stated).strip():
        raise ValueError("a class has no name")
    return str(stated).strip()


def checked_shape(stated: Any) -> Shape:
    """The height and width that a file has `stated`, if a picture can have them."""
    height, width = map(int, stated)
    if min(height, width) < 1 or height * width > MAX_PIXELS:
        raise ValueError(f"a picture has 1 to {MAX_PIXELS:,} pixels, and not {width} by {height}")
    return height, width


def checked_points(values: Any, shape: Shape) -> np.ndarray:
    """Some x and y in turn, as (n, 2). Drawing to a point far outside would take all the memory."""
    points = np.array(values, float)
    if points.size % 2 or not (np.abs(points) <= 4 * max(shape)).all():
        raise ValueError("its points are not pairs of numbers in or near the picture")
    return points.reshape(-1, 2)


def decode(segmentation: Any, shape: Shape) -> np.ndarray:
    """The boolean mask of an annotation's `segmentation`, on a picture of this `shape`."""
    from pycocotools import mask as coco_masks

    if not isinstance(segmentation, dict):
        polygons: Any = [checked_points(polygon, shape).ravel().tolist() for polygon in segmentation]
        segmentation = coco_masks.merge(coco_masks.frPyObjects(polygons, *shape))
    counts = segmentation["counts"]
    runs = np.array(counts if isinstance(counts, list) else _unpacked(counts), np.int64)
    pixels = shape[0] * shape[1]
    is_in_range = runs.ndim == 1 and ((runs >= 0) & (runs <= pixels)).all()
    if tuple(segmentation.get("size", shape)) != shape or not is_in_range or runs.sum() != pixels:
        raise ValueError(f"its RLE does not cover {shape[1]} by {shape[0]} px")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape, order="F")


def _unpacked(counts: str | bytes) -> list[int]:
    """pycocotools does not give these, and its decoder reads stray memory unless they are sound.

    A character holds five bits of a signed number, lowest first. From the fourth, that is added to the run two before.
    """
    text = counts.decode() if isinstance(counts, bytes) else counts
    words, runs = PACKED_RUN.findall(text), list[int]()
    if sum(map(len, words)) != len(text):
        raise ValueError("its counts are not compressed RLE")
    for word in words:
        value = sum((ord(letter) - 48 & 31) << 5 * place for place, letter in enumerate(word))
        if ord(word[-1]) - 48 & 16:
            value -= 1 << 5 * len(word)
        runs.append(value + (runs[-2] if len(runs) > 2 else 0))
    return runs


def encode(mask: np.ndarray) -> dict[str, Any]:
    """The "segmentation", "area" and "bbox" of an annotation, from its boolean `mask`."""
    from pycocotools import mask as coco_masks

    runs: Any = coco_masks.encode(np.asfortranarray(mask, np.uint8))
    segmentation = {"size": list(mask.shape), "counts": runs["counts"].decode()}
    return {"segmentation": segmentation, "area": int(mask.sum()), "bbox": coco_masks.toBbox(runs).tolist()}
