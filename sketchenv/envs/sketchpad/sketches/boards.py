"""The drawing of a chess position. A piece is a white or black disc with its letter."""

import re
from collections.abc import Collection

import numpy as np

from sketchenv.canvas.lettering import write
from sketchenv.canvas.shapes import Drawing
from sketchenv.envs.sketchpad.sketches import INK, RED, SIDE

FILES, SQUARE, LEFT, TOP = "abcdefgh", 0.117, 0.056, 0.008
LIGHT, DARK, WHITE = (238, 220, 185), (180, 140, 100), (255, 255, 255)


def draw_board(fen: str, marked: Collection[str] = ()) -> np.ndarray:
    """The position of a `fen`, uint8 (512, 512, 3), with white playing upwards. `marked` are squares such as "e4"."""
    drawing = Drawing(SIDE, SIDE)
    ranks = re.sub(r"\d", lambda gap: " " * int(gap[0]), fen.split()[0].replace("~", "")).split("/")
    for row, rank in enumerate(ranks):
        write(drawing, str(8 - row), LEFT / 2, TOP + (row + 0.5) * SQUARE, 0.03, INK)
        write(drawing, FILES[row], LEFT + (row + 0.5) * SQUARE, 1 - LEFT / 2, 0.03, INK)
        for column, piece in enumerate(rank):
            left, top = LEFT + column * SQUARE, TOP + row * SQUARE
            is_marked = f"{FILES[column]}{8 - row}" in marked
            plain = DARK if (row + column) % 2 else LIGHT
            drawing.box(left, top, left + SQUARE, top + SQUARE, RED if is_marked else plain)
            if piece != " ":
                x, y, radius = left + SQUARE / 2, top + SQUARE / 2, SQUARE * (0.3 if piece in "Pp" else 0.4)
                body, letter = (WHITE, INK) if piece.isupper() else (INK, WHITE)
                drawing.circle(x, y, radius + 0.004, INK)
                drawing.circle(x, y, radius, body)
                write(drawing, piece, x, y, radius, letter)
    return drawing.pixels
