"""What a pointer means on an env's latest picture, so that a person can click where a model writes numbers.

It holds only what the prompt and the picture tell a model too.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Grid:
    """Cells in a square picture.

    Attributes:
        rows: How many cells down.
        columns: How many across.
        left: Where the cells begin, as a share of the picture's side.
        top: The same, from the top.
        pitch: A cell's side, as such a share.
        walker: The (row, column) from which a direction and a count of steps lead away.
        pieces: By a choice's name, the [row, column] cells of the piece that it stands for.
        placed: By the same names, the cells on which those pieces lie that are on the grid.
    """

    rows: int
    columns: int
    left: float
    top: float
    pitch: float
    walker: tuple[int, int] | None = None
    pieces: dict[str, list[list[int]]] = field(default_factory=dict)
    placed: dict[str, list[list[int]]] = field(default_factory=dict)


@dataclass(frozen=True)
class Surface:
    """What an env's `surface()` returns.

    Attributes:
        grid: The picture's cells, if it has any.
        view: The left, top, right and bottom of the part of a whole picture that a zoom shows, from 0 to 1.
        pen: The radius of a pen, as a share of the picture's side. With one, a winding drag becomes several strokes.
        has_walls: Whether those must keep close to the drag, even if the steps that are left then fall short of its
            end.
    """

    grid: Grid | None = None
    view: tuple[float, ...] = (0, 0, 1, 1)
    pen: float = 0
    has_walls: bool = False
