"""LabelMe's files: one for each picture, with its shapes, and often with the picture itself."""

import base64
import io
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from typing_extensions import override

from sketchenv.canvas.images import load_image, longer_side_of
from sketchenv.core.own_tasks import lot_of
from sketchenv.core.tasks import Shape, joined
from sketchenv.envs.pencil.coco import checked_name, checked_points, checked_shape
from sketchenv.envs.pencil.own_pictures import Subject, stacked
from sketchenv.envs.pencil.picture_tree import PictureTree

IGNORED, BACKGROUND = "__ignore__", "_background_"  # labels that are no class
WITHOUT_AREA = ("point", "points", "line", "linestrip")
Fields = dict[str, Any]


@dataclass(frozen=True)
class LabelMeSubject(Subject):
    """One label of a `file`."""

    file: Path

    @override
    def labels(self, shape: Shape) -> np.ndarray:
        fields = json.loads(self.file.read_bytes())
        drawn_on, objects = _stated_shape(fields) or shape, _objects_by_label(fields)
        try:
            masks = ((_mask_of(parts, drawn_on) for parts in objects[label]) for label in (self.category, IGNORED))
            return stacked(drawn_on, *masks)
        except (ValueError, TypeError, KeyError, OSError) as error:
            raise ValueError(f"a shape in {self.file.name} is damaged: {error}") from error

    @override
    def label_files(self) -> Sequence[Path]:
        return (self.file,)


@dataclass(frozen=True)
class EmbeddedSubject(LabelMeSubject):
    """One whose `picture` is within its file. `content` is the name for that."""

    content: str

    @override
    def pixels(self) -> np.ndarray:
        return load_image(_opened(json.loads(self.file.read_bytes())["imageData"]))

    @override
    def orientation(self) -> int:
        return 1  # LabelMe has turned it

    @override
    def name_of_picture(self) -> str:
        return self.content

    @override
    def lot(self) -> float:
        return lot_of(self.content.encode())


def is_labelme(fields: Any) -> bool:
    """Whether these are the contents of one of LabelMe's files."""
    return isinstance(fields, dict) and "shapes" in fields and bool({"imagePath", "imageData"} & fields.keys())


def subjects_of(file: Path, fields: Fields, tree: PictureTree) -> list[Subject]:
    """The tasks of a `file` that holds these `fields`."""
    objects = sorted(_objects_by_label(fields).items())
    counts = {label: len(own) for label, own in objects if label not in (IGNORED, BACKGROUND)}
    if not counts:
        return []
    if data := fields.get("imageData"):
        side, content = max(_opened(data).size), joined([data])
        return [EmbeddedSubject(file, label, side, count, file, content) for label, count in counts.items()]
    (picture,) = tree.find([fields["imagePath"]], [file.parent, tree.root], file)
    side = longer_side_of(picture)
    return [LabelMeSubject(picture, label, side, count, file) for label, count in counts.items()]


def _stated_shape(fields: Fields) -> Shape | None:
    return checked_shape((fields["imageHeight"], fields["imageWidth"])) if fields.get("imageWidth") else None


def _objects_by_label(fields: Fields) -> dict[str, list[list[Fields]]]:
    """An object is a shape, or all those that have the same label and `group_id`."""
    groups = defaultdict(list)
    for place, part in enumerate(fields["shapes"]):
        if _kind_of(part) not in WITHOUT_AREA and len(part["points"]) >= (3 if _kind_of(part) == "polygon" else 2):
            group = part.get("group_id")
            groups[checked_name(part["label"]), place if group is None else f"group {group}"].append(part)
    objects = defaultdict(list)
    for (label, _), parts in groups.items():
        objects[label].append(parts)
    return objects


def _kind_of(part: Fields) -> str:
    return part.get("shape_type") or "polygon"  # early versions had no other


def _mask_of(parts: list[Fields], shape: Shape) -> np.ndarray:
    """Drawn with Pillow, as LabelMe's own export is."""
    mask = Image.new("1", shape[::-1])
    pen = ImageDraw.Draw(mask)
    for part in parts:
        kind, points = _kind_of(part), checked_points(part["points"], shape)
        if kind == "rectangle":
            pen.rectangle([*points.min(0), *points.max(0)], fill=1, outline=1)
        elif kind == "circle":
            radius = math.dist(points[0], points[1])
            pen.ellipse([*(points[0] - radius), *(points[0] + radius)], fill=1, outline=1)
        elif kind == "mask":
            patch = np.asarray(_opened(part["mask"]).convert("L")) > 0
            pen.bitmap(points[0].astype(int).tolist(), Image.fromarray(patch), fill=1)
        elif kind in ("polygon", "oriented_rectangle", "rotation"):
            pen.polygon(points.ravel().tolist(), fill=1, outline=1)
        else:
            raise ValueError(f"its shape_type, {kind!r}, is unknown")
    return np.asarray(mask)


def _opened(encoded: str) -> Image.Image:
    try:
        return Image.open(io.BytesIO(base64.b64decode(encoded)), formats=("PNG", "JPEG", "TIFF", "BMP", "WEBP"))
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError("an embedded picture is corrupt, or too large") from error
