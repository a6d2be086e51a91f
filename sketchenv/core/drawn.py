"""What an env offers if its canvas is strokes over a background. Its episodes can then leave as SVG, or be redrawn."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from sketchenv.canvas.view import View


class Drawn(ABC):
    """An env mixes this in to have its episodes saved as SVG, drawn again at another size, or shown uninked."""

    @abstractmethod
    def background(self) -> np.ndarray:
        """Returns the canvas before any stroke, uint8 (H, W, 3)."""

    @abstractmethod
    def update_strokes(self, strokes: list[np.ndarray], action: Any) -> None:
        """Bring `strokes` up to date with the latest step, whose valid `action` is given.

        `strokes` lists those that were on the canvas before that step, each as 13 values. Add one to its end, or take
        one off it.
        """

    def draw_background(self, view: View) -> None:
        """Gets the white `view` of a zoom, and draws the `background` on it. By default that is enlarged smoothly."""
        view.enlarge(self.background())

    def pen_tip(self) -> tuple[float, float] | None:
        """Returns the (x, y), from 0 to 1, at which a view marks the pen's tip, or None for no mark."""
        return None
