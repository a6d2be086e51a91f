"""The pictures beside a public task file."""

from pathlib import Path

import numpy as np

from sketchenv.canvas.images import SUFFIXES, load_image, load_scaled
from sketchenv.sandbox.notebook import MAX_PICTURE_SIDE


def picture_files(folder: Path) -> list[Path]:
    """The image files in a `folder`, by name, without hidden ones."""
    return sorted(path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and path.name[0] != ".")


def read_picture(path: Path) -> np.ndarray:
    """The picture at `path`, uint8 (H, W, 3), scaled down if it is over 2,048 pixels a side."""
    picture = load_image(path)
    return picture if max(picture.shape) <= MAX_PICTURE_SIDE else load_scaled(picture, MAX_PICTURE_SIDE)
