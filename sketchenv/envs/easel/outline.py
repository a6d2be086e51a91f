"""Draw around an object."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path as FilePath
from random import Random
from typing import Any

import numpy as np

from sketchenv.canvas.images import ImageSource
from sketchenv.canvas.jit import for_fixed_types, kernel
from sketchenv.canvas.lettering import Path
from sketchenv.core import Outcome
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel import outline_files
from sketchenv.envs.easel.ink import InkEnv
from sketchenv.envs.easel.ink_baselines import always_drawing, ink_baselines, large_loop
from sketchenv.envs.easel.page import ACCEPTED, SCORE, Page, Pen, add_stroke, play_pages
from sketchenv.envs.easel.regions import dice, enclosed
from sketchenv.envs.easel.scenes import apples, circles
from sketchenv.vector.kernels import Work
from sketchenv.vector.native import NativeVectorEnv

TEST_TASKS = 40
ARCS = 16


class OutlineEnv(InkEnv):
    """Draw a closed outline around the object that the instruction names.

    Action: a stroke, of which the six path values count, or a `brush_stroke`, `undo` or `submit` call.
    Observation: `reference`, the picture without ink; `canvas`; `progress`.
    Reward: the change in the score, the Dice overlap of the enclosed region with the object's mask. Gaps up to
        the pen's width are closed; an open curve encloses nothing.
    End: on `submit`, or when the budget is spent.
    Options: `split`, `size`, `budget`, and `tasks` for a folder of your own.
    Reset options: `task`, or an `image`, a `mask` and an `instruction`.
    """

    baselines = ink_baselines(shortcut=always_drawing(large_loop()))
    ink_reach = 2.0  # ink counts at twice its width, which closes the gaps

    def __init__(self, *, tasks: FilePath | str | None = None, budget: int = 64, **common: Any) -> None:
        self._folders = outline_files.find(tasks) if tasks else ()
        super().__init__(budget=budget, test_tasks=TEST_TASKS, own_tasks=len(self._folders), **common)

    @abstractmethod
    def _scene(self, rng: Random) -> Problem: ...

    @abstractmethod
    def _find_object(self) -> np.ndarray:
        """The object's pixels, found from the picture and the instruction alone."""

    def _generate(self, task: int) -> Problem:
        if self._folders:
            return outline_files.read(self._folders[task], self.shape[0])
        return self._scene(Random(f"test/{task}" if self.split == "test" else task))

    def _read_problem(self, image: ImageSource, mask: ImageSource, instruction: str) -> Problem:  # type: ignore[override]
        return outline_files.fit(image, mask, instruction, self.shape[0])

    def _blank_goal(self) -> np.ndarray:
        return np.zeros(self.shape, np.uint8)  # the object's mask

    def _begin(self, problem: Problem) -> None:
        self._turn_page(problem["image"])
        self.state.goal[:] = problem["mask"]

    def _apply(self, action: np.ndarray) -> Outcome:
        return self.outcomes[_outline_one(self.state, self.pen, action)]

    def play_batch(self, states: Page, work: Work) -> None:
        _outline_batch(states, self.pen, work)

    def _rescore(self) -> float:
        return _overlap(self.state, self.pen)

    def instruction(self) -> str:
        return (
            f"{self.problem['instruction']} Follow its edge with strokes that join into one closed loop, then submit. "
            "You are scored on how well the region inside your loop matches it."
        )

    def _plan(self) -> Sequence[Path]:
        return trace(self._find_object())


class CircleOutlineEnv(OutlineEnv):
    __doc__ = f"The one circle among other shapes.\n\n    {OutlineEnv.__doc__}"

    def _scene(self, rng: Random) -> Problem:
        return circles.generate(rng, self.shape[0])

    def _find_object(self) -> np.ndarray:
        return circles.find_circle(self.problem["image"])


class AppleOutlineEnv(OutlineEnv):
    __doc__ = f"One of several apples. A caption names it, for agents that read no text.\n\n    {OutlineEnv.__doc__}"

    def _scene(self, rng: Random) -> Problem:
        return apples.generate(rng, self.shape[0])

    def _find_object(self) -> np.ndarray:
        return apples.find_apple(self.problem["image"], self.problem["instruction"])


class CircleOutlineVectorEnv(NativeVectorEnv):
    env_class = CircleOutlineEnv


class AppleOutlineVectorEnv(NativeVectorEnv):
    env_class = AppleOutlineEnv


def trace(mask: np.ndarray) -> list[Path]:
    """Curves along a mask's longest contour, each through the ends and the middle of an equal arc."""
    import skimage.measure

    contours = skimage.measure.find_contours(np.pad(mask, 1), 0.5)
    if not contours:
        return []
    points = (max(contours, key=len)[:, ::-1] - 0.5) / len(mask)
    along = np.concatenate([[0], np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()])
    stops = np.linspace(0, along[-1], 2 * ARCS + 1)
    marks = np.column_stack([np.interp(stops, along, points[:, axis]) for axis in (0, 1)])
    arcs = zip(marks[:-1:2], marks[1::2], marks[2::2], strict=True)
    return [(tuple(start), tuple(2 * middle - (start + end) / 2), tuple(end)) for start, middle, end in arcs]


@kernel
def _overlap(page: Page, pen: Pen) -> float:
    # Growing the holes by the ink's radius puts their border on the pen's centre line.
    return dice(enclosed(page.ink, pen.size, pen.radius * pen.reach + 0.5), page.goal)


@kernel
def _outline(page: Page, pen: Pen, path: np.ndarray) -> int:
    add_stroke(page, pen, path)
    page.terms[SCORE] = _overlap(page, pen)
    return ACCEPTED


_outline_one = for_fixed_types(_outline)


@kernel
def _outline_batch(pages: Page, pen: Pen, work: Work) -> None:
    play_pages(_outline, pages, pen, work)
