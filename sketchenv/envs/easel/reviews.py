"""Why a painting, an outline, a word or a way through a maze scored as it did."""

from typing import Any

import numpy as np
from typing_extensions import override

from sketchenv.canvas.padded import visible
from sketchenv.canvas.score import EDGE_WEIGHT, L1_WEIGHT, SSIM_WEIGHT
from sketchenv.canvas.shapes import curve
from sketchenv.core.review import Explanation, Mark, Review
from sketchenv.envs.easel.brush import SCALE
from sketchenv.envs.easel.ink import PEN, SUBMIT, UNDO, InkEnv
from sketchenv.envs.easel.maze_layout import centre, route
from sketchenv.envs.easel.maze_progress import joined_ink
from sketchenv.envs.easel.page import DENSE, REFUSED
from sketchenv.tools import ToolCall

# For a pixel that is in neither region, in the target alone, in the loop alone, and in both.
REGION_COLOURS = np.array([(255, 255, 255, 150), (230, 159, 0, 220), (170, 70, 190, 200), (0, 158, 115, 220)], np.uint8)
STRAY_COLOUR = np.array((170, 70, 190, 140), np.uint8)


class PaintingReview(Review):
    """Splits a painting's score into its three terms, and shows where the canvas is wrong."""

    regret_steps = 12  # on a poor canvas the expert needs 50 ms a stroke, and less effort would halve its gains

    @override
    def explain(self, env: Any, feedback: str) -> Explanation:
        seen, terms = env.observe(), env.metrics
        error = np.abs(seen["canvas"].astype(int) - seen["reference"]).mean(2, keepdims=True)
        shades = np.clip(255 - 3 * error, 0, 255).astype(np.uint8).repeat(3, 2)
        return Explanation(
            "The score is the sum of three terms, each of which compares the canvas with the reference.",
            [
                ("Local patterns (SSIM)", f"{SSIM_WEIGHT * terms['ssim']:.3f} of {SSIM_WEIGHT}"),
                ("Colour (1 - L1)", f"{L1_WEIGHT * (1 - terms['l1']):.3f} of {L1_WEIGHT}"),
                ("Edges (IoU)", f"{EDGE_WEIGHT * terms['edge_iou']:.3f} of {EDGE_WEIGHT}"),
            ],
            picture=("Error at the end: darker is further off", shades),
        )


class InkReview(Review):
    """Measures an ink env's progress by its dense term."""

    @override
    def expert_move(self, env: InkEnv, seed: int) -> ToolCall:
        """Never an undo, which loses now to gain later, and would make any step look good beside it."""
        move = env.expert(seed)
        if move.tool != UNDO.name:
            return move
        strokes = env.expert_actions(seed)
        return env.to_call(strokes[0]) if strokes else ToolCall(SUBMIT.name)

    @override
    def progress(self, env: InkEnv) -> float | None:
        return float(env.state.terms[DENSE])


class OutlineReview(InkReview):
    """Colours what an outline enclosed, missed and took in by mistake."""

    figures = ("best", "gap", "repeated", "regret")  # an open outline scores nothing, however good so far
    progress_name = "the term traced, which counts ink on the object's edge"

    @override
    def explain(self, env: Any, feedback: str) -> Explanation:
        target, loop = env.state.goal.mask, env.enclosed_region()
        regions = target + 2 * loop
        _, missed, extra, both = np.bincount(regions.ravel(), minlength=4).tolist()
        overlap = "The score is twice the green area, over the areas of the loop and the target together."
        return Explanation(
            overlap if loop.any() else "The ink encloses nothing: it has no closed loop.",
            [
                ("Target, enclosed (green)", f"{both:,} pixels"),
                ("Target, missed (orange)", f"{missed:,} pixels"),
                ("Enclosed, but not the target (purple)", f"{extra:,} pixels"),
            ],
            overlay=REGION_COLOURS[regions],
        )


class HandwritingReview(InkReview):
    """Sets the judge's reading beside the word."""

    figures = ("repeated", "regret")

    @override
    def progress(self, env: InkEnv) -> float | None:
        """Words have no score until the judge has read them, and need not lie where the expert's would."""
        return env.metrics["score"] if "is_traced" in env.problem else None

    @override
    def explain(self, env: InkEnv, feedback: str) -> Explanation:
        if "is_traced" in env.problem:
            return Explanation("The score is the overlap of the ink with the grey letter.")
        reading = feedback if env.paths() else "Nothing was written."
        reason = "The score is the share of letters that the judge read in their right position."
        return Explanation(reason, [("To write", env.problem["word"]), ("Read", reading)])


class MazeReview(InkReview):
    """Marks where a stroke hit a wall, where ink strayed, and the part of the route that was left."""

    progress_name = "the term closeness, the share of the route that is behind, less what faults cost"

    @override
    def refusal_marks(self, env: InkEnv, call: ToolCall) -> list[Mark]:
        if call.tool != PEN.name:
            return []
        start, control, end = np.reshape(env.paths(REFUSED)[-1], (3, 2)).clip(0, 1).tolist()
        contact = (env.state.goal.contact / SCALE).tolist()
        return [Mark("line", curve(start, control, end, pieces=12)), Mark("cross", [contact])]

    @override
    def explain(self, env: Any, feedback: str) -> Explanation:
        terms, cells, course = env.metrics, route(env.problem["maze"]), env.state.goal
        progress = terms["route_progress"]
        way_left = [centre(env.problem, cell) for cell in cells[round(progress * len(cells)) :]]
        reason = f"Ink that is joined to the green dot came {progress:.0%} of the way. The last step shows the rest."
        if progress == 1:
            reason = "An unbroken line joins the two dots."
        marks = [Mark("line", way_left, is_fault=False)] if way_left else []
        if terms["score"] == progress:
            return Explanation(reason, marks=marks)
        ink = visible(env.state.ink, env.shape[0]) if progress == 1 else joined_ink(env.state.ink, course.start)
        inked = course.stages[ink > 0]
        is_stray = np.isin(course.stages, inked[inked < 0])
        return Explanation(
            f"{reason} Faults took {1 - terms['score'] / progress:.0%} off that.",
            [
                ("Cells off the route that hold ink (purple)", f"{terms['stray_cells']:.0f}"),
                ("Wall hits that were not free", f"{max(terms['wall_hits'] - env.free_hits, 0):.0f}"),
            ],
            marks=marks,
            overlay=STRAY_COLOUR * is_stray[..., None],
        )
