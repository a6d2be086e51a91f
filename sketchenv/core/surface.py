"""What a pointer means on an env's latest picture, so that a person can click where a model writes numbers.

It holds only what the prompt and the picture tell a model too.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Grid:
    """Cells in a square picture. `left`, `top` and `pitch`, a cell's side, are shares of the picture's side."""

    rows: int
    columns: int
    left: float
    top: float
    pitch: float
    walker: tuple[int, int] | None = None  # the (row, column) from which a direction and a count lead away
    pieces: dict[str, list[list[int]]] = field(default_factory=dict)  # by a choice's name, its [row, column] cells


@dataclass(frozen=True)
class Surface:
    """What `surface()` returns: the picture's `grid`, if it has cells, and the part of a whole that it shows."""

    grid: Grid | None = None
    view: tuple[float, ...] = (0, 0, 1, 1)  # the left, top, right and bottom of the whole picture that a zoom shows
