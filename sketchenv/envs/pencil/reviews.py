"""Why a tracing or an annotation scored as it did."""

from typing import Any

import numpy as np
from typing_extensions import override

from sketchenv.core.review import Explanation, Mark, Review
from sketchenv.envs.easel.reviews import InkReview
from sketchenv.envs.pencil import tangles
from sketchenv.envs.pencil.following import ARCS, FOLLOWED
from sketchenv.envs.pencil.quality import MATCH_ABOVE, OVERLAP, ious
from sketchenv.envs.pencil.sheet import MARKS, NEAREST, OBJECTS

CLEAR, MATCHED, MISSED, EXTRA = (0, 0, 0, 0), (0, 158, 115, 200), (230, 159, 0, 220), (60, 60, 60, 220)


class TraceReview(InkReview):
    """Marks where the count ended, and the rest of the curve."""

    regret_steps = 64

    @override
    def progress(self, env: Any) -> float | None:
        return float(env.metrics["score"])

    @override
    def explain(self, env: Any, feedback: str) -> Explanation:
        target = env.state.goal
        followed, arcs = target.counts[[FOLLOWED, ARCS]].tolist()
        facts = [("Arcs followed", f"{followed} of {arcs}")]
        if followed == arcs:
            return Explanation("The ink follows the curve from the dot to its end.", facts)
        joints = tangles.follow_curve(tangles.tiles_of(env.problem), *env.problem["start"])
        rest = tangles.on_page(target.warp, joints[followed:]).tolist()
        cause = "left the curve for another" if env.metrics["strayed"] else "stops"
        reason = f"The ink {cause} at the cross. The last step shows the rest of the curve."
        return Explanation(reason, facts, [Mark("line", rest, is_fault=False), Mark("cross", rest[:1])])


class AnnotationReview(Review):
    """Colours what was matched, missed and marked by mistake."""

    figures = ("best", "gap", "repeated", "regret")
    progress_name = "the term overlap, which is the score with credit for marks that do not yet match"
    regret_steps = 64

    @override
    def progress(self, env: Any) -> float | None:
        return float(env.state.terms[OVERLAP]) if env.state.counts[OBJECTS] else None

    @override
    def explain(self, env: Any, feedback: str) -> Explanation:
        sheet, terms = env.state, env.metrics
        if not sheet.counts[OBJECTS]:
            return Explanation("The picture has no labels, so there is no score.")
        partners = np.zeros(sheet.counts[MARKS] + 1, np.int16)
        fits = ious(sheet)
        matched = np.flatnonzero(fits > MATCH_ABOVE)
        partners[matched] = sheet.tallies[matched, NEAREST]
        is_shared = (sheet.labels > 0) & (partners[sheet.marks] == sheet.labels)
        shown = [is_shared, sheet.labels > 0, (sheet.marks > 0) & (sheet.labels >= 0)]
        overlay = np.array([CLEAR, MATCHED, MISSED, EXTRA], np.uint8)[np.select(shown, [1, 2, 3])]
        objects = int(sheet.counts[OBJECTS])
        return Explanation(
            "Green is where a mark and its object agree. Orange is the rest of the objects, and grey of the marks.",
            [
                ("Objects matched", f"{len(matched)} of {objects}"),
                ("Their mean IoU", f"{fits[matched].sum() / max(len(matched), 1):.3f}"),
                ("Marks that match nothing", f"{terms['extras']:.0f}"),
                ("Mask AP", f"{terms['mask_ap']:.3f}"),
            ],
            overlay=overlay,
        )
