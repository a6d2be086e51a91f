"""A user's folders of questions, in the form of the papers' task files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

from sketchenv.canvas.images import load_image, load_scaled
from sketchenv.core.own_tasks import OwnTasks, lot_of, lot_of_file
from sketchenv.core.task_files import TaskError, read_fields
from sketchenv.core.tasks import Problem, Shape, digest_of
from sketchenv.sandbox.notebook import MAX_PICTURE_SIDE


class QuestionFile(NamedTuple):
    """A task file, and what reads its fields: see `QuestionEnv._read_task`."""

    path: Path
    read_task: Callable[[dict[str, Any], Path], Problem]

    def read(self, read_picture: Callable[[Path], Any]) -> Problem:
        """The problem, with what `read_picture` makes of each picture's path."""
        fields = read_fields(self.path)
        try:
            problem = self.read_task(fields, self.path.parent)
            return {name: read_picture(value) if isinstance(value, Path) else value for name, value in problem.items()}
        except ValueError as error:
            raise TaskError(f"{self.path}: {error}") from error


class QuestionFiles(OwnTasks[QuestionFile]):
    """A user's questions. They are not augmented, since any change to one could change its answer."""

    noun = "questions"

    @staticmethod
    @override
    def read(item: QuestionFile, shape: Shape) -> Problem:
        return item.read(_read_picture)

    @override
    def lot(self, item: QuestionFile) -> float:
        """That of its first picture, or else of what is asked, so that correcting a label moves nothing."""
        problem = item.read(Path)
        if pictures := [value for value in problem.values() if isinstance(value, Path)]:
            return lot_of_file(pictures[0])
        return lot_of(digest_of(problem | {"label": None}).encode())

    @override
    def files(self, item: QuestionFile) -> Sequence[Path]:
        return sorted(item.path.parent.glob("*"))


def _read_picture(path: Path) -> np.ndarray:
    picture = load_image(path)
    return picture if max(picture.shape) <= MAX_PICTURE_SIDE else load_scaled(picture, MAX_PICTURE_SIDE)


def field(fields: dict[str, Any], name: str, kind: Any) -> Any:
    """The value of the field `name`, which must be of the type `kind`. A `ValueError` names the field."""
    value = fields.get(name)
    if not isinstance(value, kind):
        raise ValueError(f"the field {name} is missing" if value is None else f"{name} cannot be {value!r:.40}")
    return value


def label_among(fields: dict[str, Any], answers: Sequence[str]) -> str:
    """The "label", in any case. For two answers, yes and true mean the first, no and false the second."""
    label = str(field(fields, "label", str | int)).strip().lower()
    if tuple(answers) in (("yes", "no"), ("true", "false")):
        if label in ("yes", "true", "1"):
            return answers[0]
        if label in ("no", "false", "0"):
            return answers[1]
    if label not in answers:
        raise ValueError(f"label must be one of {', '.join(answers)}, not {label!r:.40}")
    return label
