"""Finds a dataset's files, and the pictures that they name. No name leads out of the dataset's folder."""

import functools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from natsort import natsorted

from sketchenv.canvas.images import SUFFIXES
from sketchenv.core.task_files import TaskError

FOREIGN = re.compile(r"^[/\\]|^\.\.|:")  # an absolute path, one that leads upwards, or a URL


def files_under(root: Path, suffixes: Collection[str]) -> list[Path]:
    """In natural order. Hidden files are passed over, and so are runs, whose overlays would pass for pictures."""
    found: list[Path] = []
    visited: set[str] = set()  # links may go round in a circle
    for parent, folders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited or (visited and "run.json" in names):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = natsorted(name for name in sorted(folders) if not name.startswith((".", "__MACOSX")))
        files = (Path(parent, name) for name in natsorted(sorted(names)) if not name.startswith("."))
        found += (file for file in files if file.suffix.lower() in suffixes)
    return found


def normalised(path: Path | str) -> Path:
    """An absolute path with no "..", in which links stay as they are."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


@dataclass(frozen=True)
class PictureTree:
    """The pictures under `root`."""

    root: Path

    def find(self, names: Sequence[str], folders: Sequence[Path], named_in: Path) -> list[Path]:
        """The pictures that a file names, each from the first of the `folders` that has it.

        Tools often write a path of the machine on which they ran. Such a name is searched for, and so is each if the
        `folders` have none. A picture that is simply missing is not, since another split may have one of its name.
        """
        folders = [folder for folder in dict.fromkeys(folders) if folder.is_dir()]
        placed = [self._in_folders(name, folders) for name in names]
        has_any, found = any(placed), []
        for name, path in zip(names, placed, strict=True):
            if not path and (not has_any or FOREIGN.search(name)):
                path = self._most_alike(name, named_in) or self._most_alike(unquote(name), named_in)
            if not path:
                raise TaskError(
                    f"{named_in} names the picture {name!r}, which was not found under {self.root}. "
                    "If the pictures are elsewhere, set the option images to their folder"
                )
            found.append(path)
        return found

    def _in_folders(self, name: str, folders: Sequence[Path]) -> Path | None:
        spellings = [name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]  # macOS parts accents
        paths = (
            normalised(folder / each.replace("\\", "/")) for folder in folders for each in dict.fromkeys(spellings)
        )
        return next((path for path in paths if path.is_relative_to(self.root) and path.is_file()), None)

    def _most_alike(self, name: str, named_in: Path) -> Path | None:
        """The picture whose path ends with the most of a `name`."""
        parts = [part.lower() for part in PureWindowsPath(name).parts]
        for length in range(len(parts), 0, -1):
            alike = [path for path in self._by_name[parts[-1]] if _ending(path, length) == parts[-length:]]
            if len(alike) > 1:
                advice = "set the option images to the right folder"
                raise TaskError(f"{named_in} names {name!r}, which may be {alike[0]} or {alike[1]}: {advice}")
            if alike:
                return alike[0]
        return None

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        paths = defaultdict(list)
        for path in files_under(self.root, SUFFIXES):
            paths[path.name.lower()].append(path)
        return paths


def _ending(path: Path, length: int) -> list[str]:
    return [part.lower() for part in path.parts[-length:]]
