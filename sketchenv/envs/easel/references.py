"""Where reference pictures come from: the bundled photos and test images, or a user's own."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path
from random import Random
from typing import Any, Self

import numpy as np
from PIL import Image

from sketchenv.canvas.images import ImageError, ImageSource, applies_profiles, find_images, load_image
from sketchenv.canvas.resample import resample

DATA = Path(__file__).parent / "data"
References = ImageSource | Iterable[ImageSource]


class ImageList:
    """A folder, or a list of files, folders and arrays. A file is read only when its task comes up."""

    def __init__(self, references: References) -> None:
        self.sources: list[Any] = [source for item in _items(references) for source in _expand(item)]
        if not self.sources:
            raise ImageError("references holds no images")

    def __len__(self) -> int:
        return len(self.sources)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # never changed, so a batch of envs shares one list

    def load(self, index: int, shape: tuple[int, int]) -> np.ndarray:
        source = self.sources[index]
        if not isinstance(source, str):
            return load_image(source, shape)
        # A small set is decoded once, not at every reset. The key notices a file that was replaced.
        small = shape[0] * shape[1] <= 256 * 256 and os.path.exists(source)  # noqa: PTH110
        if small and applies_profiles.get():
            return _load_cached(source, shape, Path(source).stat().st_mtime_ns)
        return load_image(source, shape)


@functools.cache
def bundled(folder: str) -> ImageList:
    return ImageList(DATA / folder)


def photo_crop(rng: Random, shape: tuple[int, int]) -> np.ndarray:
    """A random crop of a training photo, mirrored half of the time."""
    photo = training_photo(int(rng.random() * len(bundled("photos/train"))))
    zoom = min(photo.shape[0] / shape[0], photo.shape[1] / shape[1]) * rng.uniform(0.6, 1)
    top, left = (rng.random() * (photo.shape[axis] - shape[axis] * zoom) for axis in (0, 1))
    return resample(photo, top, left, zoom, shape, rng.random() < 0.5)


@functools.cache
def training_photo(index: int) -> np.ndarray:
    return load_image(bundled("photos/train").sources[index])


@functools.lru_cache(maxsize=256)
def _load_cached(path: str, shape: tuple[int, int], modified: int) -> np.ndarray:
    image = load_image(path, shape)
    image.flags.writeable = False  # every env that draws this task shares it
    return image


def _items(references: Any) -> Iterable[Any]:
    if isinstance(references, np.ndarray):
        return references if references.ndim == 4 else [references]
    if isinstance(references, str | os.PathLike | Image.Image):
        return [references]
    if not isinstance(references, Iterable):
        raise ImageError(f"references must be a folder, a file, an array or a list of them, not {references!r}")
    return references


def _expand(item: Any) -> list[Any]:
    if not isinstance(item, str | os.PathLike):
        return [load_image(item)]  # checked now, and copied so that later edits cannot change a task
    path = Path(item).expanduser().absolute()
    if not path.exists():
        raise ImageError(f"there is no file or folder at {item}")
    return find_images(path) if path.is_dir() else [str(path)]
