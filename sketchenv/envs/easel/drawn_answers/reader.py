"""An ink env's `read_picture`."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from sketchenv.canvas.shapes import Colour
from sketchenv.envs.easel.brush import SCALE
from sketchenv.envs.easel.page import RADIUS
from sketchenv.tools import InvalidCall, ToolCall

TOLERANCE = 0.15  # of the pen's radius, while there are steps to spare
LEAST_OF_ONE_LINE = 0.9  # of all the ink, which leaves room for specks
LOOSEST = 2  # pen radii. Past that, letters are better left out than all made illegible


@dataclass(frozen=True)
class PictureReader:
    """Gets an ink env and a picture of its page, and returns the strokes that were drawn on that.

    It uses only what the agent sees: the canvas, its background, the pen's width and the steps that are left.

    Attributes:
        encloses: Whether the task is to draw around things. A filled region then stands for its edge.
        dots: The colours of the background's dots at which a line begins or ends. Strokes run outwards from the first.
        walls: The colour of what the pen may not touch.
        flaw: The largest gap, spur or speck that is taken for a slip, in widths of the pen. With 0, every detail
            counts.
        is_one_line: Whether the task is to pick one line among many. A picture that inks others too is then refused,
            or putting its lines in order would do the picking.
    """

    encloses: bool = False
    dots: tuple[Colour, ...] = ()
    walls: Colour | None = None
    flaw: float = 0
    is_one_line: bool = False

    def __call__(self, env: Any, pixels: np.ndarray) -> list[ToolCall]:
        """Raises `InvalidCall` if the picture, uint8 (H, W, 3), is not of this page or has no new ink."""
        from sketchenv.envs.easel.drawn_answers.fitting import fit_lines
        from sketchenv.envs.easel.drawn_answers.sheet import Sheet, new_lines
        from sketchenv.envs.easel.drawn_answers.walls import Walls

        radius, steps_left = SCALE * env.state.pen[RADIUS] / env.shape[0], env.budget - env.steps
        sheet = Sheet(env.observe()["canvas"], np.ascontiguousarray(env.background()), radius)
        wall_mask = sheet.painted(self.walls) if self.walls else None
        lines = new_lines(sheet, pixels, list(map(sheet.dot, self.dots)), wall_mask, self.encloses, self.flaw)
        if self.is_one_line:
            _require_one_line(lines, widest_gap=3 * radius)
        room = None if self.encloses else lambda line: np.full(len(line), LOOSEST * radius)
        if wall_mask is not None:
            walls = Walls(wall_mask, radius)
            lines, room = list(map(walls.eased, lines)), walls.room
        return fit_lines(lines, max(1, steps_left - 1), TOLERANCE * radius, room)[: max(1, steps_left)]


def _require_one_line(lines: list[np.ndarray], widest_gap: float) -> None:
    from sketchenv.envs.easel.drawn_answers.fitting import length_of

    lengths = [length_of(line) for line in lines]
    is_joined = [np.hypot(*(later[0] - earlier[-1])) <= widest_gap for earlier, later in itertools.pairwise(lines)]
    if sum(lengths[: [*is_joined, False].index(False) + 1]) < LEAST_OF_ONE_LINE * sum(lengths):
        raise InvalidCall(
            "The picture has several new lines. Draw just one, unbroken, and leave the other curves alone."
        )
