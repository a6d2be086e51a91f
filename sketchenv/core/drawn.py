"""What an env offers if its canvas is strokes over a background. Its episodes can then leave as SVG, or be redrawn."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np


class Drawn(ABC):
    @abstractmethod
    def background(self) -> np.ndarray:
        """Returns the canvas before any stroke, uint8 (H, W, 3)."""

    @abstractmethod
    def update_strokes(self, strokes: list[np.ndarray], action: Any) -> None:
        """Gets the strokes that were on the canvas before the latest step, and that step's valid action. Adds one to
        the list's end, or takes one off it, so that it holds those that are there now. A stroke is 13 values.
        """
