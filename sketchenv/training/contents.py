"""Names an env's pictures and tasks by their content, whatever their path, their split or the canvas's size."""

import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from sketchenv.core import SketchEnv
from sketchenv.core.tasks import digest_of
from sketchenv.envs.easel import outline_files
from sketchenv.envs.easel.outline import OutlineEnv
from sketchenv.envs.easel.painting import PaintingEnv
from sketchenv.envs.easel.pictures import Photographs

OWN_DATA = frozenset({"references", "tasks", "words"})  # the options that bring it


def all_contents(env: SketchEnv) -> list[str]:
    """A name for each picture or task that an env deals from. Endless generated ones have none."""
    if photographs := _photographs(env):
        return list(map(_name_of, photographs.images.sources))
    return [name for names in contents_of(env, range(env.num_tasks or 0)) for name in names]


def contents_of(env: SketchEnv, tasks: Iterable[int]) -> list[list[str]]:
    """The names of what each of the `tasks` is made from. A collage has four."""
    if isinstance(env, PaintingEnv) and (photographs := _photographs(env)):
        return [list(map(_name_of, photographs.sources_of(*env.task_source.locate(task)))) for task in tasks]
    if not (isinstance(env, OutlineEnv) and type(env).generate_at is OutlineEnv.generate_at):
        return [[digest_of(env._generate(task))[:16]] for task in tasks]
    # An outline's problem is drawn or scaled at the canvas's size.
    if env.spec and (own := env.spec.kwargs.get("tasks")):
        folders = outline_files.find(own)
        return [[joined(map(_name_of, outline_files._files(folders[task])))] for task in tasks]
    return [[joined([type(env).__name__, env.split, *map(str, env.task_source.locate(task))])] for task in tasks]


def joined(names: Iterable[str]) -> str:
    """One name for these `names`, in their order."""
    return hashlib.sha256(" ".join(names).encode()).hexdigest()[:16]


def _photographs(env: SketchEnv) -> Photographs | None:
    is_stock = isinstance(env, PaintingEnv) and type(env).generate_at is PaintingEnv.generate_at
    pictures = getattr(env, "pictures", None)
    return pictures if is_stock and isinstance(pictures, Photographs) else None


def _name_of(source: Any) -> str:
    if isinstance(source, np.ndarray):
        return digest_of({"pixels": source}, source.shape)[:16]
    status = Path(source).stat()
    return _name_of_file(Path(source), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.cache
def _name_of_file(path: Path, *also_in_the_key: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
