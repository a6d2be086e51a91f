"""Draw around an object."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, ClassVar, NamedTuple

import numpy as np
from typing_extensions import override

from sketchenv.canvas.images import ImageSource
from sketchenv.canvas.jit import for_fixed_types, kernel
from sketchenv.canvas.lettering import Curve
from sketchenv.core import Outcome
from sketchenv.core.baselines import Baselines, Moves
from sketchenv.core.levels import DEFAULT_LEVEL, HoldoutOptions
from sketchenv.core.tasks import NO_TASK, Problem, ProblemSource, Shape, joined
from sketchenv.envs.easel import outline_files
from sketchenv.envs.easel.dialogue import InkDialogue
from sketchenv.envs.easel.drawn_answers.reader import PictureReader
from sketchenv.envs.easel.ink import FINE_PEN_RADIUS, PEN_RADIUS, InkEnv, InkOptions, always_drawing, ink_baselines
from sketchenv.envs.easel.page import ACCEPTED, DENSE, INK_RADIUS, SCORE, SIZE, Page, add_stroke, play_pages
from sketchenv.envs.easel.pen_tip import play_action
from sketchenv.envs.easel.regions import dice, enclosed, mark_edge, overlap
from sketchenv.envs.easel.reviews import OutlineReview
from sketchenv.envs.easel.scenes import apples, circles, crowds
from sketchenv.envs.easel.scenes.crowds import Crowd
from sketchenv.envs.easel.scenes.objects import Scatter, largest_object
from sketchenv.envs.easel.tracing import ARCS, FEWEST_ARCS, INK_REACH, trace, trace_one
from sketchenv.util.options import check_choice
from sketchenv.vector.kernels import Work
from sketchenv.vector.making import batch_of

TEST_TASKS = 40
SAME_OBJECT = 0.97  # the overlap of what the expert finds in a picture with its mask, at every level


class Level(NamedTuple):
    """The objects, budget and page size of a level."""

    objects: Scatter | Crowd
    budget: int
    size: int = 256


class Target(NamedTuple):
    """An outline's `Page.goal`."""

    mask: np.ndarray  # of the object
    edge: np.ndarray  # the ink of a perfect outline


def _levels(default: Scatter) -> dict[int, Level]:
    return {
        1: Level(Scatter((1, 1), (0.2, 0.3)), 24),
        2: Level(Scatter((2, 2), (0.14, 0.18)), 32),
        3: Level(default, 64),
        4: Level(Crowd(things=9, radius=0.14, bites=1), 32, 512),
        5: Level(Crowd(things=18, radius=0.1, bites=3), 20, 512),
        6: Level(Crowd(things=36, radius=0.068, bites=3), 17, 512),
    }


def _guessing(find: Callable[[np.ndarray], list[np.ndarray]]) -> Baselines:
    """Baselines whose shortcut outlines what `find` picks in a picture of separate objects."""

    def outline(env: "OutlineEnv", seed: int) -> Moves:
        """Outlines separate objects whatever the instruction says. In a crowd, it guesses where it should count."""
        image, objects = env.problem["image"], env.level_table[env.episode_level].objects
        if isinstance(objects, Crowd):
            guesses = crowds.guess_named(image, env.problem["instruction"], objects)
        else:
            guesses = find(image)
        guesses = guesses[: max(1, env.budget // FEWEST_ARCS)]
        arcs = min(ARCS, env.budget // max(1, len(guesses)))
        return always_drawing([arc for guess in guesses for arc in trace_one(guess, arcs)])(env, seed)

    return ink_baselines(shortcut=outline)


@dataclass(frozen=True)
class OutlineScenes(ProblemSource):
    """The generated scenes of one class of env, in one split."""

    env_class: type["OutlineEnv"]
    split: str

    @override
    def problem(self, level: int, task: int, shape: Shape) -> Problem:
        seed = f"test/{task}" if self.split == "test" else task
        if level != DEFAULT_LEVEL:
            seed = f"{self.env_class.__name__}/{level}/{seed}"
        objects = self.env_class.level_table[level].objects
        scene = self.env_class._scene(Random(seed), shape[0], objects)
        return {**scene, "pen": FINE_PEN_RADIUS} if isinstance(objects, Crowd) else scene

    @override
    def names(self, level: int, task: int, shape: Shape) -> list[str]:
        """By number, because the pixels depend on the shape."""
        return [joined([self.env_class.__name__, self.split, str(level), str(task)])]


class OutlineOptions(InkOptions, HoldoutOptions):
    """What `gym.make` takes for an outline env."""

    expert_follows_labels = True

    tasks: Path | str | None = None
    """A folder of your own tasks, each a subfolder with an image, a mask and an instruction."""


class OutlineEnv(InkEnv):
    """Draw a closed outline around the object that the instruction names.

    - Action: a stroke, of which the six values of the path count, or a tool call.
    - Observation: `reference` is the picture without ink, and `canvas` the picture with it.
    - Score: the Dice overlap of the enclosed region with the object. Gaps up to the pen's width are closed, and an open
      curve encloses nothing.
    - End: on `submit`, or when the budget is spent.
    - Reset options: an `image`, a `mask` of the object, and an `instruction`.
    """

    Options = OutlineOptions
    review = OutlineReview()
    dialogue = InkDialogue(read_picture=PictureReader(encloses=True, flaw=1.5))
    constant_fields = ("reference", "goal")
    ink_reach = INK_REACH
    level_table: ClassVar[dict[int, Level]]

    def __init__(self, **given: Any) -> None:
        options = self.read_options(given)
        source: ProblemSource = OutlineScenes(type(self), options.split)
        levels = self.level_table
        if options.tasks:
            source = outline_files.OutlineFiles(outline_files.find(options.tasks), options)
            levels = {DEFAULT_LEVEL: levels[DEFAULT_LEVEL]}
        super().__init__(options, levels, test_tasks=TEST_TASKS, problem_source=source)

    @override
    def _smallest_size(self, level: int) -> int:
        return 384 if isinstance(self.level_table[level].objects, Crowd) else 64  # a rim must part two objects

    @staticmethod
    @abstractmethod
    def _scene(rng: Random, size: int, objects: Scatter | Crowd) -> Problem:
        """A random picture of these objects, with the mask of one and an instruction that names it."""

    @abstractmethod
    def _find_object(self) -> np.ndarray:
        """The object's pixels, found from the picture and the instruction alone."""

    @override
    def describe_level(self, level: int) -> str:
        return self.level_table[level].objects.describe()

    @override
    def _read_problem(  # type: ignore[override]
        self, image: ImageSource, mask: ImageSource, instruction: str, pen: float | None = None
    ) -> Problem:
        problem = outline_files.fit(image, mask, instruction, self.shape[0])
        if pen is None:
            return problem
        check_choice("pen", pen, (PEN_RADIUS, FINE_PEN_RADIUS))
        return {**problem, "pen": pen}

    @override
    def _blank_goal(self) -> Target:
        return Target(np.zeros(self.shape, np.uint8), np.zeros(self.shape, np.uint8))

    @override
    def _begin(self, problem: Problem) -> None:
        self._turn_page(problem["image"], problem.get("pen", PEN_RADIUS))
        target = self.state.goal
        target.mask[:] = problem["mask"]
        mark_edge(target.mask, self.state.pen[INK_RADIUS], target.edge)

    @override
    def _apply(self, action: np.ndarray) -> Outcome:
        return self.outcomes[_outline_one(self.state, action)]

    @override
    def play_batch(self, states: Page, work: Work) -> None:
        _outline_batch(states, work)

    @override
    def _rescore(self) -> None:
        _score(self.state)

    def enclosed_region(self) -> np.ndarray:
        """The mask that is scored."""
        return _loop(self.state)

    @override
    def _task(self) -> str:
        return (
            f"{self.problem['instruction']} Follow its edge with strokes that join into one closed loop, then submit. "
            "You are scored on how well the region inside your loop matches it."
        )

    @override
    def _plan(self) -> Sequence[Curve]:
        if self.problem_source.is_generated:
            named = crowds.find_named(self.problem["image"], self.problem["instruction"])
            found = self._find_object() if named is None else named
            # A problem that was passed to `reset` may be a user's, or one of ours that is being replayed.
            if self.task != NO_TASK or dice(found.astype(np.uint8), self.problem["mask"]) > SAME_OBJECT:
                return trace_one(found)
        return trace(self.problem["mask"], max(1, self.budget - 1), self.problem.get("pen", PEN_RADIUS))


class CircleOutlineEnv(OutlineEnv):
    """Outline the one circle among other shapes. From level 4, outline the circle that the instruction names."""

    level_table = _levels(Scatter((4, 5), (0.11, 0.17)))
    baselines = _guessing(lambda image: [largest_object(image)])

    @staticmethod
    @override
    def _scene(rng: Random, size: int, objects: Scatter | Crowd) -> Problem:
        if isinstance(objects, Crowd):
            return crowds.generate(rng, size, objects, crowds.Kind("circle", lambda angle: 1, has_stem=False))
        return circles.generate(rng, size, objects)

    @override
    def _find_object(self) -> np.ndarray:
        return circles.find_circle(self.problem["image"])


class AppleOutlineEnv(OutlineEnv):
    """Outline the apple that the instruction names. A caption names it too, for agents that read no text."""

    level_table = _levels(Scatter((2, 4), (0.1, 0.16)))
    baselines = _guessing(apples.likeliest_apples)

    @staticmethod
    @override
    def _scene(rng: Random, size: int, objects: Scatter | Crowd) -> Problem:
        if isinstance(objects, Crowd):
            return crowds.generate(rng, size, objects, crowds.Kind("apple", apples.silhouette, has_stem=True))
        return apples.generate(rng, size, objects)

    @override
    def _find_object(self) -> np.ndarray:
        return apples.find_apple(self.problem["image"], self.problem["instruction"])


circle_outline_batch = batch_of(CircleOutlineEnv)


apple_outline_batch = batch_of(AppleOutlineEnv)


@kernel
def _loop(page: Page) -> np.ndarray:
    # Growing the holes by the ink's radius puts their border on the pen's centre line.
    return enclosed(page.ink, int(page.pen[SIZE]), page.pen[INK_RADIUS] + 0.5)


@kernel
def _score(page: Page) -> None:
    score = dice(_loop(page), page.goal.mask)
    page.terms[SCORE], page.terms[DENSE] = score, (score + overlap(page.ink, page.goal.edge)) / 2


@kernel
def _draw(page: Page, path: np.ndarray) -> int:
    add_stroke(page, path)
    _score(page)
    return ACCEPTED


@kernel
def _outline(page: Page, action: np.ndarray) -> int:
    return play_action(_draw, page, action)


_outline_one = for_fixed_types(_outline)


@kernel
def _outline_batch(pages: Page, work: Work) -> None:
    play_pages(_outline, pages, work)
