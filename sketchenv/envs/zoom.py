"""The tool `zoom`, which the question envs have and a conversation can add to any other."""

from typing import Any

from sketchenv.envs.easel.brush import SCALE
from sketchenv.tools import Argument, InvalidCall, Tool

WHOLE = (0, 0, SCALE, SCALE)
ZOOMED_SIDE = 1024


def _check_box(values: dict[str, Any]) -> None:
    left, top, right, bottom = values["box"]
    if min(right - left, bottom - top) < 10:
        raise InvalidCall("A box is [left, top, right, bottom], and at least 10 wide and 10 high.")


BOX = Argument.scaled(
    "box",
    f"[left, top, right, bottom] in the whole picture, even after a zoom; {list(WHOLE)} is all of it",
    SCALE,
    (0, 1, 2, 3),
)
ZOOM = Tool("zoom", "Show a part of the latest picture, enlarged.", (BOX,), _check_box)
