"""A user's own outline tasks: a folder for each, with image.*, mask.* and instruction.txt."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps
from typing_extensions import override

from sketchenv.canvas.images import SUFFIXES, ImageError, ImageSource, load_unconverted
from sketchenv.canvas.masks import HOW_TO_FIX, load_with_mask
from sketchenv.core.own_tasks import OwnTasks, lot_of_file, name_of_file
from sketchenv.core.task_files import TaskError, find_tasks, read_text
from sketchenv.core.tasks import Problem, Shape, joined


class Files(NamedTuple):
    """Those of one task. Each is named as its field is."""

    image: Path
    mask: Path
    instruction: Path


class OutlineFiles(OwnTasks[Files]):
    """The tasks that `find` gives. They are not augmented: an instruction may name a place, a size or a colour."""

    noun = "pictures"

    @staticmethod
    @override
    def read(item: Files, shape: Shape) -> Problem:
        try:
            return fit(item.image, item.mask, read_text(item.instruction), shape[0])
        except ValueError as error:
            raise TaskError(f"{item.image.parent}: {error}") from error

    @override
    def lot(self, item: Files) -> float:
        return lot_of_file(item.image)

    @override
    def files(self, item: Files) -> Sequence[Path]:
        return item

    @override
    def name(self, item: Files, shape: Shape) -> str:
        return joined(map(name_of_file, item))

    @override
    def unconverted_pictures(self, task: int, shape: Shape) -> Problem:
        return {"image": _padded(load_unconverted(self.item_of(task).image), shape[0])}


def find(folder: Path | str) -> list[Files]:
    """The tasks under `folder`. Their files are read when the task comes up, but a missing one is found now."""
    folders = dict.fromkeys(path.parent for path in find_tasks(folder, "*") if path.stem.lower() in Files._fields)
    if not folders:
        raise TaskError(f"{folder} holds no tasks: each is a folder with image.png, mask.png and instruction.txt")
    return [_files(task) for task in folders]


def fit(image: ImageSource, mask: ImageSource, instruction: str, size: int) -> Problem:
    """The problem of an image and its mask, scaled to `size` pixels a side.

    It is padded, because a crop could cut the object.
    """
    pixels, target = load_with_mask(image, mask)
    is_fitted = (
        isinstance(mask, np.ndarray) and mask.dtype == np.uint8 and mask.shape == (size, size) and mask.max() == 1
    )
    if target.all() and not is_fitted:  # a record's own problem must open, whatever it holds
        raise ImageError(f"the mask is one colour all over, so it marks no object: {HOW_TO_FIX}")
    if not isinstance(instruction, str) or not instruction.strip():
        raise ValueError("the instruction is empty")
    scaled = np.asarray(ImageOps.pad(Image.fromarray(target * np.uint8(255)), (size, size), Image.Resampling.BILINEAR))
    if not (scaled > 127).any():
        raise ImageError(f"the mask is empty at {size} px: the object must be white on black")
    return {"image": _padded(pixels, size), "mask": (scaled > 127).view(np.uint8), "instruction": instruction.strip()}


def _padded(pixels: np.ndarray, size: int) -> np.ndarray:
    return np.array(ImageOps.pad(Image.fromarray(pixels), (size, size), Image.Resampling.LANCZOS, "white"))


def _files(folder: Path) -> Files:
    found = []
    for stem, suffixes in (("image", SUFFIXES), ("mask", SUFFIXES), ("instruction", {".txt"})):
        matches = [path for path in folder.iterdir() if path.stem.lower() == stem and path.suffix.lower() in suffixes]
        if len(matches) != 1:
            example = f"{stem}.txt" if stem == "instruction" else f"{stem}.png"
            raise TaskError(f"{folder} needs exactly one {stem} file, such as {example}, but has {len(matches)}")
        found += matches
    return Files(*found)
