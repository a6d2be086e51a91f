"""Finds a dataset's files, and the pictures that they name. No name leads out of the dataset's folder."""

import functools
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from natsort import natsorted

from sketchenv.canvas.images import SUFFIXES
from sketchenv.core.task_files import TaskError


def files_under(root: Path, suffixes: Collection[str]) -> list[Path]:
    """In natural order. Hidden files are passed over, and so are runs, whose overlays would pass for pictures."""
    found: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(root, followlinks=True):
        is_passed_over = "run.json" in names or (real := os.path.realpath(parent)) in visited
        folders[:] = (
            [] if is_passed_over else sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        )
        if not is_passed_over:
            visited.add(real)
            files = (Path(parent, name) for name in natsorted(sorted(names)) if not name.startswith("."))
            found += (file for file in files if file.suffix.lower() in suffixes)
    return found


def normalised(path: Path | str) -> Path:
    """An absolute path with no "..", in which links stay as they are."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


class PictureTree:
    """The pictures under `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def find(self, name: str, folders: Sequence[Path], named_in: Path) -> Path:
        """The picture of this `name` in the first of the `folders` that has it, or else wherever it is in the tree.

        Tools often write a path of the machine on which they ran. Then the picture whose path ends most like it counts.
        """
        for folder in folders:
            path = normalised(folder / name.replace("\\", "/"))
            if path.is_relative_to(self.root) and path.is_file():
                return path
        for spelling in (name, unquote(name)):
            parts = [part.lower() for part in PureWindowsPath(spelling).parts]
            for length in range(len(parts), 0, -1):
                alike = [path for path in self._by_name[parts[-1]] if _ending(path, length) == parts[-length:]]
                if len(alike) > 1:
                    raise TaskError(f"{named_in} names {name!r}, which may be {alike[0]} or {alike[1]}: set images")
                if alike:
                    return alike[0]
        raise TaskError(
            f"{named_in} names the picture {name!r}, which is not under {self.root}. "
            "If the pictures are elsewhere, set the option images to their folder"
        )

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for path in files_under(self.root, SUFFIXES):
            paths[path.name.lower()].append(path)
        return paths


def _ending(path: Path, length: int) -> list[str]:
    return [part.lower() for part in path.parts[-length:]]
