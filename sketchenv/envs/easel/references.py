"""Where reference pictures come from: the bundled photos and test images, or a user's own."""

import copy
import functools
import hashlib
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random
from typing import Any, Self

import cachetools
import numpy as np
from PIL import Image

from sketchenv.canvas.images import ImageError, ImageSource, applies_profiles, find_images, load_covering, load_image
from sketchenv.canvas.resample import SMALLEST_CROP, place_crop, resample

DATA = Path(__file__).parent / "data"
References = ImageSource | Iterable[ImageSource]
Loader = Callable[[ImageSource, tuple[int, int]], np.ndarray]
CACHE_BYTES = 2**31  # of decoded pictures: 11,000 phone photos, for a canvas of 128 px
SAMPLE_BYTES = 2**18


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
        """A whole picture, scaled and cropped to a shape."""
        return _load(load_image, self.sources[index], shape)

    def load_for_crops(self, index: int, shape: tuple[int, int]) -> np.ndarray:
        """A whole picture, just large enough that its smallest crop to a shape is not enlarged."""
        room = math.ceil(shape[0] / SMALLEST_CROP), math.ceil(shape[1] / SMALLEST_CROP)
        return _load(load_covering, self.sources[index], room)

    def split(self, holdout: float) -> tuple["ImageList", "ImageList"]:
        """The pictures to train on, and about `holdout` of them to test on.

        A picture's own bytes decide its side. So a copy is on the same side, and renaming or adding files moves none.
        If that leaves a side empty, `ImageError` is raised: a picture that was lent to it would move back later.
        """
        if not (isinstance(holdout, float) and 0 < holdout < 1):
            raise ValueError(f"holdout is the share of the pictures to test on, between 0 and 1, not {holdout!r}")
        lots = np.array([_lot_of(source) for source in self.sources])
        if lots.min() == lots.max():
            raise ImageError("holdout needs at least two different pictures")
        is_test = lots < holdout
        if is_test.all() or not is_test.any():
            use, nearest = ("train", lots.max() - 0.001) if is_test.all() else ("test", lots.min() + 0.001)
            raise ImageError(
                f"holdout={holdout} leaves none of these {len(lots)} pictures to {use} on: "
                f"add pictures, or try holdout={nearest:.3f}"
            )
        train, test = copy.copy(self), copy.copy(self)
        train.sources = list(itertools.compress(self.sources, ~is_test))
        test.sources = list(itertools.compress(self.sources, is_test))
        return train, test


@functools.cache
def bundled(folder: str) -> ImageList:
    """The pictures that ship in this `folder` of the package's data, such as "photos/test"."""
    return ImageList(DATA / folder)


def photo_crop(rng: Random, shape: tuple[int, int]) -> np.ndarray:
    """A random crop of a training photo, mirrored half of the time."""
    index, draws = draw_crop(rng, len(bundled("photos/train")))
    return crop(training_photo(index), shape, draws)


def draw_crop(rng: Random, photos: int) -> tuple[int, tuple[float, ...]]:
    """Which of so many `photos` to crop, and the draws that `place_crop` takes."""
    return int(rng.random() * photos), (rng.random(), rng.random(), rng.random(), rng.random())


def crop(photo: np.ndarray, shape: tuple[int, int], draws: tuple[float, ...]) -> np.ndarray:
    """The crop of a `photo` that these `draws` choose."""
    top, left, zoom, mirror = place_crop(photo.shape, shape, draws)
    return resample(photo, top, left, zoom, shape, mirror)


@functools.cache
def training_photo(index: int) -> np.ndarray:
    """The bundled training photograph of this `index`, uint8 (H, W, 3)."""
    return load_image(bundled("photos/train").sources[index])


def _load(loader: Loader, source: Any, shape: tuple[int, int]) -> np.ndarray:
    """A file is decoded once, not at every reset, unless it is replaced."""
    if not (isinstance(source, str) and Path(source).exists()):
        return loader(source, shape)
    return _load_file(loader, source, shape, Path(source).stat().st_mtime_ns, applies_profiles.get())


@cachetools.cached(cachetools.LRUCache(CACHE_BYTES, lambda image: image.nbytes), lock=threading.Lock())
def _load_file(loader: Loader, path: str, shape: tuple[int, int], *also_in_the_key: Any) -> np.ndarray:
    image = loader(path, shape)
    image.flags.writeable = False  # every env that draws this task shares it
    return image


def _lot_of(source: Any) -> float:
    """A number from 0 to 1 that depends on a picture's bytes alone."""
    if isinstance(source, str):
        return _lot_of_file(source, Path(source).stat().st_mtime_ns)
    return _lot_of_bytes(source.tobytes())


@functools.cache
def _lot_of_file(path: str, modified: int) -> float:
    """Its middle is enough to tell it from others, and spares reading gigabytes."""
    size = Path(path).stat().st_size
    with Path(path).open("rb") as file:
        file.seek(max(0, (size - SAMPLE_BYTES) // 2))
        return _lot_of_bytes(b"%d %b" % (size, file.read(SAMPLE_BYTES)))


def _lot_of_bytes(data: bytes) -> float:
    return int.from_bytes(hashlib.sha256(data).digest()[:6]) / 2**48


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
