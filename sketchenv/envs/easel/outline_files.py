"""A user's own outline tasks: a folder for each, with image.*, mask.* and instruction.txt."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from sketchenv.canvas.images import SUFFIXES, ImageError, ImageSource
from sketchenv.canvas.masks import HOW_TO_FIX, load_with_mask
from sketchenv.core.task_files import TaskError, find_tasks, read_text
from sketchenv.core.tasks import Problem


def find(folder: Path | str) -> tuple[Path, ...]:
    """The task folders under `folder`. Their files are read when the task comes up, but a missing one is found now."""
    parts = ("image", "mask", "instruction")
    folders = tuple(dict.fromkeys(path.parent for path in find_tasks(folder, "*") if path.stem.lower() in parts))
    if not folders:
        raise TaskError(f"{folder} holds no tasks: each is a folder with image.png, mask.png and instruction.txt")
    for task in folders:
        _files(task)
    return folders


def read(folder: Path, size: int) -> Problem:
    """The problem in a task's `folder`, at `size` pixels a side. Raises `TaskError`."""
    image, mask, instruction = _files(folder)
    try:
        return fit(image, mask, read_text(instruction), size)
    except ValueError as error:
        raise TaskError(f"{folder}: {error}") from error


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
    picture = ImageOps.pad(Image.fromarray(pixels), (size, size), Image.Resampling.LANCZOS, "white")
    scaled = np.asarray(ImageOps.pad(Image.fromarray(target * np.uint8(255)), (size, size), Image.Resampling.BILINEAR))
    if not (scaled > 127).any():
        raise ImageError(f"the mask is empty at {size} px: the object must be white on black")
    return {"image": np.array(picture), "mask": (scaled > 127).view(np.uint8), "instruction": instruction.strip()}


def _files(folder: Path) -> list[Path]:
    found = []
    for stem, suffixes in (("image", SUFFIXES), ("mask", SUFFIXES), ("instruction", {".txt"})):
        matches = [path for path in folder.iterdir() if path.stem.lower() == stem and path.suffix.lower() in suffixes]
        if len(matches) != 1:
            example = f"{stem}.txt" if stem == "instruction" else f"{stem}.png"
            raise TaskError(f"{folder} needs exactly one {stem} file, such as {example}, but has {len(matches)}")
        found += matches
    return found
