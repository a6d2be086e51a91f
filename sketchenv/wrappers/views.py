"""What a zoom shows."""

from collections.abc import Sequence

import numpy as np

from sketchenv.chat.messages import Part
from sketchenv.core import SketchEnv
from sketchenv.envs.sketchpad.pad import Pad


def view_of(env: SketchEnv, box: Sequence[int]) -> list[Part]:
    """The text and pictures that show a `box` of the env's present state, from 0 to 1000."""
    pictures = [part for part in env.situation() if isinstance(part, np.ndarray)]
    return [f"The view of {list(box)}:", Pad(pictures[-1]).zoomed(list(box)).view()]
