"""Mark every object that the instruction names."""

import copy
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator
from typing_extensions import override

from sketchenv.canvas.images import ImageSource, load_image
from sketchenv.canvas.jit import for_fixed_types, kernel
from sketchenv.canvas.padded import canvas_shape, visible
from sketchenv.canvas.raster import END_RADIUS, STROKE_SIZE
from sketchenv.canvas.view import View
from sketchenv.chat.dialogue import Dialogue
from sketchenv.chat.messages import Part
from sketchenv.core import Outcome
from sketchenv.core.levels import DEFAULT_LEVEL, HoldoutOptions, read_levels
from sketchenv.core.options import Budget
from sketchenv.core.tasks import Problem, ProblemSource, Shape, joined
from sketchenv.envs.easel.brush import SCALE, stroke_space
from sketchenv.envs.easel.ink import SUBMIT
from sketchenv.envs.pencil import blobs, quality
from sketchenv.envs.pencil.annotate_baselines import BASELINES
from sketchenv.envs.pencil.annotate_tools import EXTEND, PAINT, POLYGON, REMOVE, as_written, polygon_call
from sketchenv.envs.pencil.blobs import Scatter
from sketchenv.envs.pencil.covering import Coverer
from sketchenv.envs.pencil.label_files import find_labelled, find_unlabelled
from sketchenv.envs.pencil.labels import MAX_OBJECTS, OUTSIDE, fit, labels_of, regions_of
from sketchenv.envs.pencil.own_pictures import OwnPictures
from sketchenv.envs.pencil.reviews import AnnotationReview
from sketchenv.envs.pencil.sheet import (
    MARKS,
    OBJECTS,
    STROKE,
    Sheet,
    add_shape,
    blank_sheet,
    mark_at,
    marks_at,
    remove_mark,
    washed,
    wipe,
)
from sketchenv.tools import InvalidCall, Tool, ToolCall
from sketchenv.util.options import check_choice, check_count
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.kernels import Work, next_env, row_of, show
from sketchenv.vector.making import batch_of

TEST_TASKS, MAX_BUDGET = 40, 20_000
SMALLEST_OWN_SIZE = 64
HOW_SCORED = (
    "Give each its own mark, which covers just the part of it that shows, and then submit. Marks show pale with a "
    "magenta rim, and a new one takes only pixels that no earlier one has. A mark matches an object if their "
    "intersection is over half of their union. You score for how closely the matches fit, and lose for each missed "
    "object and each other mark."
)


class Level(NamedTuple):
    """The blobs, budget and picture size of a level."""

    blobs: Scatter
    budget: int
    size: int = 256
    smallest_size: int = 128


LEVELS = {
    1: Level(Scatter((1, 1), 0, (0.39, 0.42)), 8, smallest_size=64),
    2: Level(Scatter((2, 3), 2, (0.09, 0.13)), 24),
    3: Level(Scatter((4, 7), 5, (0.07, 0.1), concavity=0.5, touching=0.7), 64),
    4: Level(Scatter((8, 12), 10, (0.05, 0.08), concavity=0.8, touching=0.8), 128, 512, 256),
    5: Level(Scatter((16, 22), 20, (0.035, 0.06), concavity=1, touching=0.8), 256, 512, 384),
    6: Level(Scatter((34, 44), 44, (0.024, 0.042), concavity=1, touching=0.8), 512, 768, 512),
}


@dataclass(frozen=True)
class Blobs(ProblemSource):
    """The generated pictures of one `split`."""

    split: str

    @override
    def problem(self, level: int, task: int, shape: Shape) -> Problem:
        return blobs.generate(Random(f"blobs/{self.split}/{level}/{task}"), shape[0], LEVELS[level].blobs)

    @override
    def names(self, level: int, task: int, shape: Shape) -> list[str]:
        """By number, because the pixels depend on the shape."""
        return [joined(["blobs", self.split, str(level), str(task)])]


class AnnotateOptions(HoldoutOptions):
    """What `gym.make` takes for annotation."""

    expert_follows_labels = True

    budget: Budget = Field(default=None, ge=1, le=MAX_BUDGET)
    """The most steps of an episode, at every level, up to 20,000. By default each level has its own."""
    tasks: Path | str | None = None
    """Your own labelled pictures: a COCO file, or a folder with one, with LabelMe's files, or with instance masks."""
    category: str | None = Field(default=None, min_length=1, coerce_numbers_to_str=True)
    """The one class of your own tasks to keep. By default, each class that a picture has is a task."""
    images: Path | str | None = None
    """The folder of the pictures that a COCO or LabelMe file names, if it is not within `tasks`."""
    unlabelled: str | None = Field(default=None, exclude=True)
    """For `sketchenv annotate`, and so not listed: pictures with no labels, on which every score is 0."""
    any_size: bool = Field(default=False, exclude=True)
    """For a record of a user's picture, and so not listed: the canvas may be smaller than blobs need."""

    @model_validator(mode="after")
    def _has_tasks(self) -> Self:
        if not (self.tasks or self.unlabelled) and (self.category or self.images):
            raise ValueError("category and images are for data of your own: pass tasks too")
        return self


def _own_pictures(options: AnnotateOptions) -> OwnPictures | None:
    if options.unlabelled:
        return OwnPictures(find_unlabelled(options.unlabelled, options.category), options)
    if options.tasks:
        return OwnPictures(find_labelled(options.tasks, options.category, options.images), options)
    return None


class AnnotateEnv(ArrayEnv):
    """Mark every object that the instruction names, each by itself.

    - Action: a stroke, of which the path and the two radii count, or a tool call. A stroke that starts on a mark
      extends it, and any other makes a new one. Calls can also draw polygons, and remove a mark.
    - Observation: `reference` is the picture, and `canvas` the picture with the marks. A generated picture's
      frame has the named colour, for agents that read no instruction.
    - Score: panoptic quality. That is the summed IoU of the marks and objects that match above 0.5, over the matches
      plus half of the missed objects and of the other marks.
    - End: on `submit`, or when the budget is spent.
    - Reset options: an `image` and an `instruction`. Its `labels`, if it has any, are integers of the same height and
      width: an object's number, 0 for the background, or -1 for a crowd.
    """

    Options = AnnotateOptions
    family = "annotation"
    tools = (POLYGON, EXTEND, REMOVE, PAINT, SUBMIT)
    baselines = BASELINES
    review = AnnotationReview()
    dialogue = Dialogue(history=2, calls=128, zoom=True, turns=32)
    image_keys = ("reference", "canvas")
    metric_names, state_terms, leading_terms = quality.METRICS, quality.TERMS, ("overlap",)
    # A preview's action writes only the next of the `shapes`, whole.
    constant_fields = ("reference", "labels", "areas", "shapes")
    used_values = END_RADIUS + 1
    state: Sheet

    def __init__(self, **given: Any) -> None:
        options = self.read_options(given)
        self._levels, own = LEVELS, _own_pictures(options)
        source = own or Blobs(options.split)
        if own or options.any_size:
            level = LEVELS[DEFAULT_LEVEL]._replace(smallest_size=SMALLEST_OWN_SIZE)
            if own:
                level = level._replace(budget=min(own.budget, MAX_BUDGET), size=max(own.size, SMALLEST_OWN_SIZE))
            self._levels = {DEFAULT_LEVEL: level}
        mixture = read_levels(options.level, self._levels, DEFAULT_LEVEL)
        size = options.size or max(self._levels[level].size for level in mixture)
        size = check_count("size", size, low=max(self._levels[level].smallest_size for level in mixture))
        settings: dict[str, Any] = {"size": size}
        if size < LEVELS[DEFAULT_LEVEL].smallest_size:  # or these settings could not make the env again
            settings |= {"any_size": True} if own or options.any_size else {"level": max(mixture)}
        super().__init__(
            options,
            shape=canvas_shape(size),
            action_space=stroke_space(),
            budgets={number: level.budget for number, level in self._levels.items()},
            mixture=mixture,
            test_tasks=TEST_TASKS,
            problem_source=source,
            settings=settings,
        )
        self.state = blank_sheet(size, self.longest_budget, len(self.state_terms))
        self._covering: tuple[Problem, Coverer] | None = None

    @override
    def describe_level(self, level: int) -> str:
        return self._levels[level].blobs.describe()

    @override
    def _needs_for(self, level: int) -> str:
        smallest = self._levels[level].smallest_size
        return f"size={smallest} or more" if self.shape[0] < smallest else ""

    @override
    def _read_problem(  # type: ignore[override]
        self, image: ImageSource, instruction: str, labels: Any = None, regions: Any = None, colour: str | None = None
    ) -> Problem:
        """A record has `regions` in place of `labels`, and the `colour` of a generated task."""
        if regions is None:
            return fit(image, labels, instruction, self.shape[0])
        problem: Problem = {"image": load_image(image), "regions": load_image(regions), "instruction": str(instruction)}
        numbers = labels_of(problem["regions"])
        is_fitted = problem["image"].shape[:2] == numbers.shape == self.shape
        if labels is not None or not is_fitted or numbers.min() < OUTSIDE or numbers.max() > MAX_OBJECTS:
            raise ValueError("regions are the labels of a record of this size: pass labels in their place")
        if colour is not None:
            check_choice("colour", colour, tuple(blobs.COLOURS))
            problem["colour"] = colour
        return problem

    @override
    def _begin(self, problem: Problem) -> None:
        sheet = self.state
        visible(sheet.reference, self.shape[0])[:] = problem["image"]
        sheet.labels[:] = labels_of(problem["regions"])
        sheet.areas[:] = np.bincount(sheet.labels[sheet.labels > 0], minlength=len(sheet.areas))
        sheet.counts[OBJECTS] = max(sheet.labels.max(), 0)
        wipe(sheet)
        sheet.terms[:] = 0

    @override
    def _apply(self, action: np.ndarray) -> Outcome:
        _paint_one(self.state, action)
        return self.outcomes[0]

    @override
    def play_batch(self, states: Sheet, work: Work) -> None:
        _paint_batch(states, work)

    @override
    def _call(self, tool: Tool, values: dict[str, Any]) -> Outcome:
        if tool is SUBMIT:
            return Outcome(finished=True)
        if tool is PAINT:
            return super()._call(tool, values)
        mark, feedback = self._mark_at(values["point"]) if "point" in values else 0, ""
        if tool is REMOVE:
            remove_mark(self.state, mark)
        else:
            corners = (np.array(values["points"]) / SCALE).astype(np.float32)
            if not add_shape(self.state, corners.ravel(), len(corners), mark):
                feedback = "That polygon covers no pixel that is free."
                feedback += "" if mark else " It still counts as a mark, and shows if the one over it is removed."
        quality.rescore(self.state)
        return Outcome(feedback)

    def _mark_at(self, point: list[float]) -> int:
        x, y = (min(int(value / SCALE * self.shape[0]), self.shape[0] - 1) for value in point)
        if not self.state.marks[y, x]:
            raise InvalidCall(f"There is no mark at {point}.")
        return int(self.state.marks[y, x])

    @override
    def _encode(self, tool: Tool, values: dict[str, Any]) -> Any:
        if tool is not PAINT:
            raise InvalidCall(f"{tool.name} has no array form.")
        return tool.to_array(values, STROKE_SIZE)

    @override
    def to_call(self, action: Any) -> ToolCall:
        return PAINT.from_array(self._read_action(action))

    @override
    def instruction(self) -> str:
        return f"{self.problem['instruction']} {HOW_SCORED}"

    @override
    def situation(self) -> list[Part]:
        return [*super().situation(), f"Marks so far: {self.state.counts[MARKS]}."]

    @override
    def draw_view(self, view: View) -> None:
        view.enlarge(self.uninked_picture())
        marks = copy.deepcopy(view)
        marks.enlarge(regions_of(self.state.marks), is_smooth=False)
        view.paste(washed(view.pixels, labels_of(marks.pixels)))

    @property
    @override
    def has_ink(self) -> bool:
        return True

    @override
    def uninked_picture(self) -> np.ndarray:
        return self.problem["image"].copy()

    def masks(self, height: int, width: int) -> np.ndarray:
        """The marks, drawn again at the picture's own `height` and `width`.

        Returns:
            int16 (height, width): each pixel's mark, numbered from 1 in the order in which they were made, or else 0.
        """
        return marks_at(self.state, height, width)

    @override
    def expert(self, seed: int = 0, effort: float = 1.0) -> ToolCall:
        if removal := self._removal():
            return removal
        strokes = self.expert_actions(seed, effort)
        return PAINT.from_array(strokes[0]) if strokes else ToolCall(SUBMIT.name)

    @override
    def expert_actions(self, seed: int = 0, effort: float = 1.0) -> list[np.ndarray]:
        return self._coverer().strokes(self.state, effort)

    @override
    def demonstration(self, seed: int = 0, effort: float = 1.0) -> ToolCall:
        if removal := self._removal():
            return removal
        calls = (polygon_call(corners, on_mark) for on_mark, corners in self._coverer().polygons(self.state))
        return next(calls, ToolCall(SUBMIT.name))

    def _removal(self) -> ToolCall | None:
        point = self._coverer().stray_point(self.state)
        return None if point is None else ToolCall(REMOVE.name, {"point": as_written(point)})

    def _coverer(self) -> Coverer:
        """Blobs are found from the pixels. On any other picture, the expert is a teacher that follows the labels."""
        self.require_running()
        if self._covering is None or self._covering[0] is not self.problem:
            if not self.state.counts[OBJECTS]:
                raise ValueError("this picture has no labels, so the expert has none to follow")
            is_generated = "colour" in self.problem
            found = blobs.find_named(self.problem["image"], self.problem["colour"]) if is_generated else None
            self._covering = self.problem, Coverer(self.state.labels.copy() if found is None else found)
        return self._covering[1]


annotate_batch = batch_of(AnnotateEnv)


@kernel
def _paint(sheet: Sheet, stroke: np.ndarray) -> None:
    add_shape(sheet, stroke, STROKE, mark_at(sheet.marks, stroke[0], stroke[1]))
    quality.rescore(sheet)


_paint_one = for_fixed_types(_paint)


@kernel
def _paint_batch(sheets: Sheet, work: Work) -> None:
    index = next_env(work)
    while index >= 0:
        sheet = row_of(sheets, work.rows[index])
        _paint(sheet, row_of(work.actions, index))
        show(sheet.reference, work, 0, index)
        show(sheet.canvas, work, 1, index)
        index = next_env(work)
