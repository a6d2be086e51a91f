"""The pictures beside a public task file."""

from pathlib import Path

import numpy as np

from sketchenv.canvas.images import SUFFIXES, load_image, load_scaled
from sketchenv.sandbox.notebook import MAX_PICTURE_SIDE


def pictures_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and path.name[0] != ".")


def read_picture(path: Path) -> np.ndarray:
    picture = load_image(path)
    return picture if max(picture.shape) <= MAX_PICTURE_SIDE else load_scaled(picture, MAX_PICTURE_SIDE)
