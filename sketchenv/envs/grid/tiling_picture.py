"""Draws a tiling board, with numbered rows and columns, over a tray of the pieces in hand."""

import threading
from typing import NamedTuple

import cachetools
import numpy as np

from sketchenv.canvas.jit import inlined
from sketchenv.canvas.lettering import write
from sketchenv.canvas.shapes import Drawing
from sketchenv.canvas.simd import copy_bytes
from sketchenv.envs.easel.scenes.palette import hsv
from sketchenv.envs.grid.base import CACHE_BYTES, blit
from sketchenv.envs.grid.polyominoes import PIECES, has_bit, shape_of

PAPER, INK = (244, 244, 240), (40, 40, 48)
EMPTY_TILE, FILLED_TILE, FIRST_PIECE_TILE = range(3)
TOP, LEFT, TRAY_TOP, COLUMNS, CELLS = range(5)  # of Artwork.places: three in pixels, and two counts of the board's


class Artwork(NamedTuple):
    """The pictures that a tiling canvas is put together from, and where they go."""

    background: np.ndarray
    tiles: np.ndarray
    cards: np.ndarray  # a picture of each piece for the tray, and last an empty one
    places: np.ndarray


def _bytes_of(art: Artwork) -> int:
    return sum(part.nbytes for part in art)


@cachetools.cached(cachetools.LRUCache(CACHE_BYTES, _bytes_of), lock=threading.Lock())
def artwork(piece_set: str, height: int, width: int, tray: int, size: int) -> Artwork:
    """The artwork of a board at `size` pixels a side. `tray` is the most pieces that a hand can have."""
    card = size // tray
    cell = int(min((size - card) / (height + 0.8), size / (width + 1.4)))
    top, left = int(0.7 * cell), (size - width * cell) // 2
    background = Drawing(size, size)
    background.background(PAPER)
    digit_height = 0.35 * cell / size
    for column in range(width):
        write(background, str(column), (left + (column + 0.5) * cell) / size, top / 2 / size, digit_height, INK)
    for row in range(height):
        write(background, str(row), (left - 0.4 * cell) / size, (top + (row + 0.5) * cell) / size, digit_height, INK)

    names = list(PIECES[piece_set])
    colours = [_colour(index, len(names)) for index in range(len(names))]
    tiles = [_tile(cell, (255, 255, 255)), _tile(cell, (88, 92, 104))]
    tiles += [_tile(cell, colour, name) for name, colour in zip(names, colours, strict=True)]
    cards = [_card(card, PIECES[piece_set][name], colour, name) for name, colour in zip(names, colours, strict=True)]
    places = np.array([top, left, size - card, width, height * width])
    return Artwork(background.pixels, np.stack(tiles), np.stack([*cards, np.full_like(cards[0], PAPER)]), places)


def _colour(index: int, count: int) -> tuple[float, float, float]:
    return hsv(index / count, 0.7 - 0.25 * (index % 2), 0.95)


def _tile(cell: int, colour: tuple[float, float, float], name: str = "") -> np.ndarray:
    tile, gap = Drawing(cell, cell), 1 / cell if cell >= 8 else 0
    tile.background((160, 162, 170))
    tile.box(gap, gap, 1 - gap, 1 - gap, colour)
    write(tile, name, 0.5, 0.5, 0.4, INK)
    return tile.pixels


def _card(side: int, drawing: str, colour: tuple[float, float, float], name: str) -> np.ndarray:
    card, shape, pitch = Drawing(side, side), shape_of(drawing), 0.18
    card.background(PAPER)
    for row, column in np.argwhere(shape):
        x, y = 0.5 + (column - shape.shape[1] / 2) * pitch, 0.38 + (row - shape.shape[0] / 2) * pitch
        card.box(x, y, x + pitch, y + pitch, INK, grow=0.008)
        card.box(x + 0.012, y + 0.012, x + pitch - 0.012, y + pitch - 0.012, colour)
    write(card, name, 0.5, 0.84, 0.18, INK)
    return card.pixels


@inlined
def draw_cells(canvas: np.ndarray, art: Artwork, mask: int, tile: int) -> None:
    """Draw the tile of this index on every cell of a bit `mask`."""
    cell, bit = art.tiles.shape[1], 0
    while mask >> bit:
        if has_bit(mask, bit):
            row, column = divmod(bit, art.places[COLUMNS])
            blit(canvas, art.tiles[tile], art.places[TOP] + row * cell, art.places[LEFT] + column * cell)
        bit += 1


@inlined
def draw_card(canvas: np.ndarray, art: Artwork, hand: int, piece: int, is_held: bool) -> None:
    """Draw a `piece` at its place in the tray, or an empty card if it is not held.

    `hand` is the mask of those dealt.
    """
    slot = dealt = 0
    for other in range(len(art.cards) - 1):
        if has_bit(hand, other):
            dealt += 1
            if other < piece:
                slot += 1
    card = art.cards[piece if is_held else len(art.cards) - 1]
    blit(canvas, card, art.places[TRAY_TOP], (len(canvas) - dealt * len(card)) // 2 + slot * len(card))


@inlined
def clear_tray(canvas: np.ndarray, art: Artwork) -> None:
    """Wipe the whole tray, where the last hand may have been larger."""
    start = art.places[TRAY_TOP] * canvas.shape[1] * 3
    copy_bytes(canvas, start, art.background, start, canvas.size - start)
