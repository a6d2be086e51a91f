"""What the semantic tasks share: a fixed pen, undo and submit."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sketchenv.canvas.jit import kernel
from sketchenv.canvas.lettering import Path
from sketchenv.canvas.padded import canvas_shape, pad, visible
from sketchenv.canvas.raster import STROKE_SIZE, blend_row, colour_pattern, flatten, row_range, row_scratch, weigh_row
from sketchenv.canvas.simd import LANES, load, splat, store, where
from sketchenv.chat.dialogue import Dialogue
from sketchenv.core import Outcome, SketchEnv
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel.brush import COORDINATES, PATH, check_scale, stroke_space
from sketchenv.tools import Tool, ToolCall
from sketchenv.util.checks import check_count

PEN_RADIUS = 1 / 80  # of the canvas's side
PEN_COLOUR = (20, 30, 130)
PEN = Tool("brush_stroke", f"Draw one quadratic Bezier stroke in dark blue. {COORDINATES}", PATH, check_scale)
UNDO = Tool("undo", "Take back your latest stroke. This costs a turn.")
SUBMIT = Tool("submit", "Finish, and have the canvas scored as it is.")
Stroke = tuple[float, ...]  # the six path values


@dataclass
class Page:
    picture: np.ndarray  # padded, before any ink
    canvas: np.ndarray  # padded
    ink: np.ndarray  # 1 where the task counts a pixel as inked
    strokes: list[Stroke] = field(default_factory=list)
    refused: list[Stroke] = field(default_factory=list)
    score: float = 0.0
    undos: int = 0
    submitted_at: int | None = None


class InkEnv(SketchEnv):
    """The array action is the painting envs' stroke, of which only the path counts. `reference` is the page before
    any ink, with what an agent that reads no text needs to know.
    """

    tools = (PEN, UNDO, SUBMIT)
    image_keys = ("reference", "canvas")
    dialogue = Dialogue(history=3)
    term_names = (*SketchEnv.term_names, "undos", "submit_step")
    fixed = ("pen_radius",)
    state: Page
    ink_reach = 1.0  # the radius of `Page.ink`, in pen radii
    smallest_size = 64

    def __init__(self, *, size: int = 256, settings: dict[str, Any] | None = None, **common: Any) -> None:
        shape = canvas_shape(check_count("size", size, self.smallest_size))
        super().__init__(
            shape=shape, action_space=stroke_space(), settings={"size": shape[0], **(settings or {})}, **common
        )
        self.pen_radius = max(1.0, size * PEN_RADIUS)
        self._planned: tuple[Problem, list[ToolCall]] | None = None

    @abstractmethod
    def _rescore(self) -> float:
        """The score of the page as it now is."""

    @abstractmethod
    def _plan(self) -> Sequence[Path]:
        """The expert's strokes for an empty page, in coordinates from 0 to 1."""

    def _objection(self, stroke: np.ndarray) -> str:
        """Why a stroke may not be drawn, if it may not."""
        return ""

    def _new_page(self, picture: np.ndarray) -> Page:
        padded = pad(picture)
        return Page(padded, padded.copy(), np.zeros(padded.shape[:2], np.uint8))

    def _apply(self, action: np.ndarray) -> Outcome:
        path = tuple(action[:6].tolist())
        if objection := self._objection(action):
            self.state.refused.append(path)
            return Outcome(objection, invalid=True)
        self.state.strokes.append(path)
        self._draw(action)
        self.state.score = self._rescore()
        return Outcome()

    def _call(self, tool: Tool, values: dict[str, Any]) -> Outcome:
        page = self.state
        if tool is SUBMIT:
            page.submitted_at = self.steps + 1
            return Outcome(finished=True)
        if tool is not UNDO:
            return super()._call(tool, values)
        if not page.strokes:
            return Outcome("There is no stroke to undo.", invalid=True)
        page.strokes.pop()
        page.canvas[:], page.ink[:], page.undos = page.picture, 0, page.undos + 1
        for path in page.strokes:
            self._draw(np.array(path, np.float32))
        page.score = self._rescore()
        return Outcome()

    def _draw(self, path: np.ndarray) -> None:
        _draw_with_pen(self.state.canvas, self.state.ink, self.shape[0], path, self.pen_radius, self.ink_reach)

    def _images(self) -> tuple[np.ndarray, ...]:
        return visible(self.state.picture, self.shape[1]), visible(self.state.canvas, self.shape[1])

    def _measure(self) -> dict[str, float]:
        page = self.state
        submit_step = 100 * (page.submitted_at or self.budget) / self.budget
        return {"score": page.score, "undos": float(page.undos), "submit_step": submit_step}

    def expert(self, seed: int = 0, effort: float = 1.0) -> ToolCall:
        self.require_running()
        if self._planned is None or self._planned[0] is not self.problem:
            self._planned = self.problem, [pen_call(path) for path in self._plan()]
        return self.follow(self._planned[1])

    def follow(self, plan: Sequence[ToolCall]) -> ToolCall:
        """The next move towards a page that holds just these strokes."""
        drawn = [PEN.from_array(np.array(path)) for path in self.state.strokes]
        if drawn != list(plan[: len(drawn)]):
            return ToolCall(UNDO.name)
        return plan[len(drawn)] if len(drawn) < len(plan) else ToolCall(SUBMIT.name)


def pen_call(path: Path) -> ToolCall:
    return PEN.from_array(np.ravel(path))


def straight(start: Sequence[float], end: Sequence[float]) -> Path:
    return (start[0], start[1]), ((start[0] + end[0]) / 2, (start[1] + end[1]) / 2), (end[0], end[1])


@kernel
def pen_stroke(path: np.ndarray, size: int, radius: float) -> np.ndarray:
    """The painting stroke that follows a path with an opaque pen of `radius` pixels."""
    stroke = np.ones(STROKE_SIZE, np.float32)
    for index in range(6):
        stroke[index] = path[index]
    stroke[6] = stroke[8] = (radius - 0.5) / (size / 4 - 0.5)
    stroke[10], stroke[11], stroke[12] = PEN_COLOUR[0] / 255, PEN_COLOUR[1] / 255, PEN_COLOUR[2] / 255
    return stroke


@kernel
def _draw_with_pen(
    canvas: np.ndarray, ink: np.ndarray, size: int, path: np.ndarray, radius: float, reach: float
) -> None:
    scratch, weights = row_scratch(ink.shape[1]), np.empty(ink.shape[1], np.float32)
    stroke = pen_stroke(path, size, radius)
    cones, pattern = flatten(stroke, size, size), colour_pattern(stroke)
    top, bottom = row_range(cones)
    for y in range(top, bottom):
        left, right = weigh_row(cones, y, scratch, weights)
        blend_row(canvas, y, left, right, weights, pattern)

    cones = flatten(pen_stroke(path, size, radius * reach), size, size)
    top, bottom = row_range(cones)
    for y in range(top, bottom):
        left, right = weigh_row(cones, y, scratch, weights)
        for x in range(left, right, LANES):
            at = y * ink.shape[1] + x
            store(ink, at, load(ink, at) | where(load(weights, x) > 0.5, splat(1), 0))
