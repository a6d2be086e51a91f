"""Lists of reference pictures: the bundled photos and test images, or a user's own."""

import functools
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from PIL import Image
from typing_extensions import override

from sketchenv.canvas.images import ImageError, ImageSource, find_images, load_covering, load_image, load_unconverted
from sketchenv.canvas.resample import SMALLEST_CROP, place_crop, resample
from sketchenv.core.levels import HoldoutOptions
from sketchenv.core.own_tasks import OwnTasks, lot_of, lot_of_file, name_of_file
from sketchenv.core.tasks import Problem, Shape, name_of

DATA = Path(__file__).parent / "data"
References = ImageSource | Iterable[ImageSource]
Picture = str | np.ndarray  # a file's path, or uint8 (H, W, 3)


class ImageList(OwnTasks[Picture]):
    """A folder, or a list of files, folders and arrays. A file is read only when its task comes up."""

    noun, error = "pictures", ImageError

    def __init__(self, references: References, options: HoldoutOptions | None = None) -> None:
        pictures = [picture for each in _listed(references) for picture in _expand(each)]
        if not pictures:
            raise ImageError("references holds no images")
        super().__init__(pictures, options)

    @staticmethod
    @override
    def read(item: Picture, shape: Shape) -> Problem:
        return {"reference": load_image(item, shape)}

    @override
    def lot(self, item: Picture) -> float:
        return lot_of_file(item) if isinstance(item, str) else lot_of(item.tobytes())

    @override
    def files(self, item: Picture) -> Sequence[str]:
        return (item,) if isinstance(item, str) else ()

    @override
    def name(self, item: Picture, shape: Shape) -> str:
        return name_of_file(item) if isinstance(item, str) else name_of({"pixels": item}, item.shape)

    @override
    def augment(self, item: Picture, rng: Random, shape: Shape) -> Problem:
        """A crop, mirrored half of the time."""
        photo, draws = self.load_for_crops(item, shape), (rng.random(), rng.random(), rng.random(), rng.random())
        top, left, zoom, mirror = place_crop(photo.shape, shape, draws)
        return {"reference": resample(photo, top, left, zoom, shape, mirror)}

    @override
    def unconverted_pictures(self, task: int, shape: Shape) -> Problem:
        return self.read(load_unconverted(self.item_of(task)), shape)

    def load(self, index: int, shape: Shape) -> np.ndarray:
        """A whole picture, scaled and cropped to a shape."""
        return self.read_once(self.read, self.items[index], shape)["reference"]

    def load_for_crops(self, item: Picture, shape: Shape) -> np.ndarray:
        """A whole picture, just large enough that its smallest crop to a shape is not enlarged."""
        return self.read_once(_read_for_crops, item, shape)["reference"]


class TrainingPhotos(ImageList):
    """Endless crops of the bundled training photographs, which are small enough to keep at their own size."""

    def __init__(self) -> None:
        super().__init__(DATA / "photos/train")
        self.is_augmented = True

    @override
    def load_for_crops(self, item: Picture, shape: Shape) -> np.ndarray:
        return _decoded(str(item))


@functools.cache
def bundled(folder: str) -> ImageList:
    """The pictures that ship in this `folder` of the package's data, such as "photos/test"."""
    return TrainingPhotos() if folder == "photos/train" else ImageList(DATA / folder)


def photo_crop(rng: Random, shape: Shape) -> np.ndarray:
    """A random crop of a training photo, mirrored half of the time."""
    photos = bundled("photos/train")
    return photos.augment(photos.draw_item(rng), rng, shape)["reference"]


def training_photo(index: int) -> np.ndarray:
    """The bundled training photograph of this `index`, uint8 (H, W, 3)."""
    return _decoded(str(bundled("photos/train").items[index]))


@functools.cache
def _decoded(path: str) -> np.ndarray:
    return load_image(path)


def _read_for_crops(item: Picture, shape: Shape) -> Problem:
    room = math.ceil(shape[0] / SMALLEST_CROP), math.ceil(shape[1] / SMALLEST_CROP)
    return {"reference": load_covering(item, room)}


def _listed(references: Any) -> Iterable[Any]:
    if isinstance(references, np.ndarray):
        return references if references.ndim == 4 else [references]
    if isinstance(references, str | os.PathLike | Image.Image):
        return [references]
    if not isinstance(references, Iterable):
        raise ImageError(f"references must be a folder, a file, an array or a list of them, not {references!r}")
    return references


def _expand(item: Any) -> Sequence[Picture]:
    if not isinstance(item, str | os.PathLike):
        return [load_image(item)]  # checked now, and copied so that later edits cannot change a task
    path = Path(item).expanduser().absolute()
    if not path.exists():
        raise ImageError(f"there is no file or folder at {item}")
    return find_images(path) if path.is_dir() else [str(path)]
