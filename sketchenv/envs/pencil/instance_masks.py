"""Pictures whose labels are pictures too: one mask with a value for each object, or one mask for each object."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from typing_extensions import override

from sketchenv.canvas.images import SUFFIXES, longer_side_of, open_image
from sketchenv.canvas.masks import MAX_LABELS, VOID, load_mask
from sketchenv.core.own_tasks import once_for_each_file
from sketchenv.core.task_files import TaskError
from sketchenv.core.tasks import Shape
from sketchenv.envs.pencil.labels import CROWD
from sketchenv.envs.pencil.own_pictures import UNNAMED, Subject, stacked
from sketchenv.envs.pencil.picture_tree import files_under

ROLE_FOLDER = re.compile(r"(?:(?P<mask>mask)|image|img)s?$", re.I)
ROLE_ENDING = re.compile(r"[_-](?:(?P<mask>(?:cp_)?masks?)|img)$", re.I)
Key = tuple[str, ...]  # a file's folders and stem, less what says whether it is a picture or a mask
Files = defaultdict[Key, list[Path]]
log = logging.getLogger("sketchenv")


@dataclass(frozen=True)
class MapSubject(Subject):
    """A picture with one `mask` of all its objects."""

    mask: Path

    @override
    def labels(self, shape: Shape) -> np.ndarray:
        return _labels_in(self.mask)

    @override
    def label_files(self) -> Sequence[Path]:
        return (self.mask,)


@dataclass(frozen=True)
class LayeredSubject(Subject):
    """A picture with `masks` of one object each."""

    masks: tuple[Path, ...]

    @override
    def labels(self, shape: Shape) -> np.ndarray:
        drawn_on = _object_in(self.masks[0]).shape
        return stacked(drawn_on, (_object_in(mask, drawn_on) for mask in self.masks))

    @override
    def label_files(self) -> Sequence[Path]:
        return self.masks


def subjects_under(root: Path) -> list[Subject]:
    """The tasks of the pictures under `root` that have a mask with an object in it."""
    pictures, masks = Files(list), Files(list)
    for file in files_under(root, SUFFIXES):
        key, is_mask = _key_of(file.relative_to(root))
        (masks if is_mask else pictures)[key].append(file)
    if not masks:
        return []
    for key in pictures.keys() & masks.keys():
        if twins := next((files for files in (pictures[key], masks[key]) if len(files) > 1), None):
            raise TaskError(f"{twins[0]} and {twins[1]} have the same name, so pictures and masks cannot be paired")
    layers = _layers_by_picture(pictures, masks)

    subjects: list[Subject] = []
    for key, (picture, *_) in pictures.items():
        if key in masks and (count := _count_in(masks[key][0])):
            subjects.append(MapSubject(picture, UNNAMED, _side_of(picture), count, masks[key][0]))
        elif key in layers:
            subjects.append(LayeredSubject(picture, UNNAMED, _side_of(picture), len(layers[key]), tuple(layers[key])))
    if bare := [files[0] for key, files in pictures.items() if key not in masks and key not in layers]:
        log.warning("Pictures that have no mask, and are left out: %d, such as %s.", len(bare), bare[0])
    return subjects


def _key_of(path: Path) -> tuple[Key, bool]:
    """Also whether it is a mask, which its name or else the nearest of its folders says."""
    roles = [role for name in path.parent.parts if (role := ROLE_FOLDER.search(name))]
    ending = ROLE_ENDING.search(path.stem)
    is_mask = bool((ending and ending["mask"]) or (roles and roles[-1]["mask"]))
    folders = [name for name in path.parent.parts if not ROLE_FOLDER.search(name)]
    return (*folders, ROLE_ENDING.sub("", path.stem)), is_mask


def _layers_by_picture(pictures: Files, masks: Files) -> Files:
    """Masks that lack a picture's name are in a folder that has it, or beside a folder with just one picture."""
    in_folder, layers = defaultdict(list), Files(list)
    for key in pictures:
        in_folder[key[:-1]].append(key)
    for key, files in masks.items():
        if key not in pictures:
            owners = [key[:-1]] if key[:-1] in pictures else in_folder[key[:-1]]
            if len(owners) != 1 or owners[0] in masks:
                raise TaskError(f"the mask {files[0]} has no picture of the same name")
            layers[owners[0]] += files
    return layers


_side_of = once_for_each_file(longer_side_of)


@once_for_each_file
def _count_in(mask: Path) -> int:
    return int(np.count_nonzero(np.unique(_labels_in(mask)) > 0))


def _object_in(mask: Path, shape: tuple[int, ...] | None = None) -> np.ndarray:
    found = load_mask(mask) > 0
    if shape and found.shape != shape:
        raise ValueError(f"its mask {mask.name} has another size than the first")
    return found if not found.all() else np.zeros_like(found)  # one flat colour marks nothing


def _labels_in(mask: Path) -> np.ndarray:
    """Each value is an object. If there is only one, each of its connected pieces is."""
    from skimage import measure

    is_lossy = mask.suffix.lower() in (".jpg", ".jpeg", ".jfif")
    labels = load_mask(mask).astype(np.int32) if is_lossy else open_image(mask, _values_of)
    pieces = measure.label(labels.clip(0), connectivity=2)
    count = np.count_nonzero(np.unique(labels) > 0)
    if count == 1:
        return np.where(labels > 0, pieces, labels).astype(np.int32)
    if count > MAX_LABELS and np.median(np.bincount(pieces.ravel())[1:]) <= 2 and pieces.max() > 1.5 * count:
        raise TaskError(
            f"{mask} has soft edges or noise, so its values are not objects: "
            "save it without loss, and scale it only by the nearest pixel"
        )
    return labels


def _values_of(image: Image.Image) -> np.ndarray:
    """0 is the background. Among colours that is transparent or black, or else the commonest one."""
    if len(image.getbands()) == 1:
        values = np.asarray(image)
        if values.min() < CROWD or (values % 1).any():
            raise ValueError("a mask holds whole numbers, with 0 for the background")
        labels = values.astype(np.int32)
        has_void = image.mode == "P" and VOID - 1 not in labels and ((labels > 0) & (labels < VOID)).any()
        return np.where(labels == VOID, CROWD, labels) if has_void else labels
    colours = np.asarray(image.convert("RGBA")).astype(np.int32)
    codes = np.where(colours[..., 3] > 127, 1 + (colours[..., :3] << (16, 8, 0)).sum(2), 0)
    kinds, counts = np.unique(codes, return_counts=True)
    background = kinds[0] if kinds[0] <= 1 else kinds[counts.argmax()]
    return np.where(codes == background, 0, codes).astype(np.int32)
