"""The four reconstruction envs."""

import dataclasses
import functools
from collections.abc import Callable
from random import Random
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv
from typing_extensions import override

from sketchenv.canvas.images import ImageSource, load_image
from sketchenv.canvas.jit import for_fixed_types, kernel
from sketchenv.canvas.padded import canvas_shape
from sketchenv.canvas.raster import paint
from sketchenv.canvas.score import WEIGHTS, Painting, apply_stroke, blank_painting, score_afresh
from sketchenv.canvas.simd import take_ticket
from sketchenv.canvas.trials import try_strokes
from sketchenv.canvas.view import View
from sketchenv.chat.dialogue import Dialogue
from sketchenv.chat.messages import Part
from sketchenv.core import Outcome, Snapshot
from sketchenv.core.drawn import Drawn
from sketchenv.core.levels import DEFAULT_LEVEL, SERVED_SIZE, HoldoutOptions, read_levels
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel.brush import BRUSH, stroke_space
from sketchenv.envs.easel.expert import best_stroke
from sketchenv.envs.easel.fills import PAINTING_BASELINES
from sketchenv.envs.easel.painting_levels import LEVELS
from sketchenv.envs.easel.pictures import Photographs, Pictures, Scenes
from sketchenv.envs.easel.references import ImageList, bundled
from sketchenv.envs.easel.reviews import PaintingReview
from sketchenv.envs.easel.scenes import abstract, programmatic, spatial
from sketchenv.tools import ToolCall
from sketchenv.util.extras import require
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.kernels import Work, next_env, row_of, show
from sketchenv.vector.making import batch_of
from sketchenv.vector.previews import Present, Trials, Trier
from sketchenv.vector.threads import run_together


class Category(NamedTuple):
    """A kind of picture: its default size and budget, its test pictures, and the generator of its training ones."""

    size: int
    budget: int
    test_folder: str
    generate: Callable[[Random, tuple[int, int]], np.ndarray] | None  # None for crops of photographs


CATEGORIES = {
    "programmatic": Category(64, 32, "programmatic", programmatic.generate),
    "spatial": Category(128, 96, "spatial", spatial.generate),
    "abstract": Category(128, 96, "abstract", abstract.generate),
    "natural": Category(128, 128, "photos/test", None),
}
STROKES_PER_THREAD = 16  # fewer are tried sooner than another thread wakes
SCORING = (
    "The canvas is scored against the reference as {} SSIM + {} (1 - the mean absolute error) + {} edge IoU. SSIM "
    "compares local patterns of colour. Edge IoU is the overlap of the pixels where brightness changes sharply."
).format(*WEIGHTS)


class PaintingOptions(HoldoutOptions):
    """What `gym.make` takes for a painting env."""

    own_data = "references"

    category: Literal["programmatic", "spatial", "abstract", "natural"] = "natural"
    """Plain shapes, layouts of objects, cartoons or photographs. The id sets it."""
    size: Annotated[Any, SERVED_SIZE] = None
    """A side or (height, width), from 16 to 2,048 pixels. By default it is the category's own."""
    references: Any = None
    """Your own pictures: a folder, a file, an array, or a list of those. They replace the split."""


def _pictures_of(options: PaintingOptions, category: Category) -> Pictures:
    shape = canvas_shape(category.size if options.size is None else options.size)
    if options.references is not None:
        return Photographs(shape, ImageList(options.references, options))
    if options.split == "test":
        return Photographs(shape, bundled(category.test_folder))
    return Scenes(shape, category.generate) if category.generate else Photographs(shape, bundled("photos/train"))


class StrokeTrier(Trier):
    """Draws and rescores only about each stroke, and then rolls that back."""

    @override
    def try_actions(self, env: Any, present: Present, trials: Trials, threads: int) -> None:
        queue, ticket = present.standing.running.nonzero()[0], np.zeros(1, np.int64)
        work = functools.partial(_try_batch, present.states, present.rows, queue, ticket, trials.actions, trials.terms)
        run_together(work, min(threads, len(queue), len(queue) * trials.actions.shape[1] // STROKES_PER_THREAD))

    @override
    def pictures_after(self, env: Any, state: Painting, actions: np.ndarray) -> Any:
        height, width = env.shape
        canvases = np.repeat(state.canvas[None], len(actions), 0)
        for canvas, stroke in zip(canvases, actions, strict=True):
            paint(canvas, width, stroke)
        references = np.repeat(state.reference[None, :height, :width], len(actions), 0)
        return references, np.ascontiguousarray(canvases[:, :height, :width])


class PaintingEnv(ArrayEnv, Drawn):
    """Paint a copy of a reference picture on a white canvas.

    - Action: a stroke, as 13 values from 0 to 1 or as a tool call.
    - Observation: `reference` is the picture to copy, and `canvas` the painting so far.
    - Score: `0.5 * ssim + 0.3 * (1 - l1) + 0.2 * edge_iou`.
    - End: when the budget is spent.
    - Reset options: a `reference`, and optionally a `canvas` to start from.
    """

    Options = PaintingOptions
    family = "painting"
    tools = (BRUSH,)
    baselines = PAINTING_BASELINES
    review = PaintingReview()
    trier = StrokeTrier()
    dialogue = Dialogue(scoring=SCORING, rewordings=(("in each turn", "in each step"),))
    image_keys = ("reference", "canvas")
    metric_names = ("score", "ssim", "l1", "edge_iou")
    state_terms = (*metric_names, "mse", "ink")
    state: Painting
    pictures: Pictures

    def __init__(self, **given: Any) -> None:
        options = self.read_options(given)
        self.category = CATEGORIES[options.category]
        self.pictures = _pictures_of(options, self.category)
        shape = self.pictures.shape
        super().__init__(
            options,
            shape=shape,
            action_space=stroke_space(),
            budgets={number: each.budget(self.category.budget) for number, each in LEVELS.items()},
            mixture=read_levels(options.level, LEVELS, DEFAULT_LEVEL),
            test_tasks=len(bundled(self.category.test_folder)),
            problem_source=self.pictures,
            settings={"size": list(shape)},
        )
        self.state = blank_painting(*shape)
        self._strokes: list[bytes] = []  # for views alone, so a batch's state and kernels are spared them

    @override
    def describe_level(self, level: int) -> str:
        return LEVELS[level].describe()

    @override
    def _read_problem(self, reference: ImageSource, canvas: ImageSource | None = None) -> Problem:  # type: ignore[override]
        images = {"reference": reference, "canvas": canvas}
        return {name: load_image(image, self.shape) for name, image in images.items() if image is not None}

    @override
    def _begin(self, problem: Problem) -> None:
        reference, canvas = self._images()
        reference[:], canvas[:] = problem["reference"], problem.get("canvas", 255)
        score_afresh(self.state)
        self._strokes = []

    @override
    def _apply(self, action: np.ndarray) -> Outcome:
        _paint_one(self.state, action)
        self._strokes.append(action.tobytes())
        return self.outcomes[0]

    @override
    def play_batch(self, states: Painting, work: Work) -> None:
        _paint_batch(states, work)

    @override
    def tensor_batch(self, **options: Any) -> VectorEnv:
        require("train", "torch", "loky")
        from sketchenv.envs.easel.device.choice import painting_tensors

        if not self.plays_its_source:
            raise ValueError("a batch on a device cannot call a subclass's generate_at: pass references=")
        return painting_tensors(self, **options)

    @override
    def background(self) -> np.ndarray:
        return self.problem.get("canvas", np.full((*self.shape, 3), 255, np.uint8))

    @override
    def update_strokes(self, strokes: list[np.ndarray], action: Any) -> None:
        if not isinstance(action, ToolCall):
            strokes.append(self._read_action(action))
        elif not action.stop:
            strokes.append(self.to_action(action))

    @override
    def draw_view(self, view: View) -> None:
        if len(self._strokes) != self.steps - self.refusals - self.standing.finished:  # a batch painted some of them
            super().draw_view(view)
            return
        self.draw_background(view)
        for stroke in self._strokes:
            view.stroke(np.frombuffer(stroke, np.float32))

    @override
    def snapshot(self) -> Snapshot:
        return dataclasses.replace(super().snapshot(), strokes=tuple(self._strokes))

    @override
    def restore(self, snapshot: Snapshot) -> None:
        super().restore(snapshot)
        self._strokes = list(snapshot.strokes)

    @override
    def instruction(self) -> str:
        return "Paint the canvas, one stroke in each turn, until it matches the reference as closely as possible."

    @override
    def briefing(self) -> list[Part]:
        return ["Reference:", self.problem["reference"]]

    @override
    def expert(self, seed: int = 0, effort: float = 1.0) -> ToolCall:
        self.require_running()
        stroke = best_stroke(self.state, 1 - (self.steps + 1) / self.budget, (seed, self.steps), effort)
        return BRUSH.from_array(stroke)


painting_batch = batch_of(PaintingEnv)
_paint_one = for_fixed_types(apply_stroke)


@kernel
def _paint_batch(states: Painting, work: Work) -> None:
    index = next_env(work)
    while index >= 0:
        painting = row_of(states, work.rows[index])
        show(painting.reference, work, 0, index)  # first, since the copy brings it into the cache for the score
        apply_stroke(painting, row_of(work.actions, index))
        show(painting.canvas, work, 1, index)
        index = next_env(work)


@kernel
def _try_batch(
    paintings: Painting, rows: np.ndarray, queue: np.ndarray, ticket: np.ndarray, strokes: np.ndarray, terms: np.ndarray
) -> None:
    place = take_ticket(ticket)
    while place < len(queue):
        index = queue[place]
        try_strokes(row_of(paintings, rows[index]), row_of(strokes, index), row_of(terms, index))
        place = take_ticket(ticket)
