"""Draws a tiling board, with numbered rows and columns, over a tray of the pieces in hand."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import cachetools
import numpy as np

from sketchenv.canvas.jit import inlined
from sketchenv.canvas.lettering import write
from sketchenv.canvas.shapes import Colour, Drawing
from sketchenv.canvas.simd import copy_bytes
from sketchenv.canvas.view import View
from sketchenv.envs.easel.scenes.palette import hsv
from sketchenv.envs.grid.base import CACHE_BYTES, blit
from sketchenv.envs.grid.polyominoes import PIECES, has_bit, shape_of

PAPER, INK = (244, 244, 240), (40, 40, 48)
EMPTY_TILE, FILLED_TILE, FIRST_PIECE_TILE = range(3)
CELL_COLOURS, LINE_COLOUR = ((255, 255, 255), (88, 92, 104)), (160, 162, 170)  # the first two by their tiles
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
    places = np.array([top, left, size - card, width, height * width])
    background = Drawing(size, size)
    _draw_paper(background, places, cell, size)

    pieces = len(PIECES[piece_set])
    tiles = [Drawing(cell, cell) for _ in range(FIRST_PIECE_TILE + pieces)]
    for kind, tile in enumerate(tiles):
        tile.background(LINE_COLOUR)
        _draw_tile(tile, piece_set, kind, gap=1 / cell if cell >= 8 else 0)
    cards = [Drawing(card, card) for _ in range(pieces + 1)]
    for piece, each in enumerate(cards):
        each.background(PAPER)
        if piece < pieces:
            _draw_piece(each, piece_set, piece)
    return Artwork(background.pixels, _stacked(tiles), _stacked(cards), places)


def _stacked(drawings: Sequence[Drawing]) -> np.ndarray:
    return np.stack([drawing.pixels for drawing in drawings])


def draw_board(view: View, art: Artwork, piece_set: str, tiles: np.ndarray, tray: Sequence[int | None]) -> None:
    """Draw a board in a `view` of its canvas.

    `tiles` has each cell's index in `art.tiles`, and `tray` each dealt piece's index, or None where it is not held.
    """
    size, cell, card = len(art.background), art.tiles.shape[1], art.cards.shape[1]
    _draw_paper(view, art.places, cell, size)
    board = view.within(art.places[LEFT] / size, art.places[TOP] / size, cell / size)
    board.box(0, 0, tiles.shape[1], tiles.shape[0], LINE_COLOUR)
    for (row, column), kind in np.ndenumerate(tiles):
        _draw_tile(board.within(column, row, 1), piece_set, kind, gap=1 / max(cell, 16))
    cards = view.within((size - len(tray) * card) // 2 / size, art.places[TRAY_TOP] / size, card / size)
    for slot, piece in enumerate(tray):
        if piece is not None:
            _draw_piece(cards.within(slot, 0, 1), piece_set, piece)


def _draw_paper(page: Drawing, places: np.ndarray, cell: int, size: int) -> None:
    top, left, _, columns, cells = places.tolist()
    page.background(PAPER)
    digit_height = 0.35 * cell / size
    for column in range(columns):
        write(page, str(column), (left + (column + 0.5) * cell) / size, top / 2 / size, digit_height, INK)
    for row in range(cells // columns):
        write(page, str(row), (left - 0.4 * cell) / size, (top + (row + 0.5) * cell) / size, digit_height, INK)


def _name_and_colour(piece_set: str, piece: int) -> tuple[str, Colour]:
    names = list(PIECES[piece_set])
    return names[piece], hsv(piece / len(names), 0.7 - 0.25 * (piece % 2), 0.95)


def _draw_tile(tile: Drawing, piece_set: str, kind: int, gap: float) -> None:
    is_piece = kind >= FIRST_PIECE_TILE
    name, colour = _name_and_colour(piece_set, kind - FIRST_PIECE_TILE) if is_piece else ("", CELL_COLOURS[kind])
    tile.box(gap, gap, 1 - gap, 1 - gap, colour)
    write(tile, name, 0.5, 0.5, 0.4, INK)


def _draw_piece(card: Drawing, piece_set: str, piece: int) -> None:
    name, colour = _name_and_colour(piece_set, piece)
    shape, pitch = shape_of(PIECES[piece_set][name]), 0.18
    for row, column in np.argwhere(shape):
        x, y = 0.5 + (column - shape.shape[1] / 2) * pitch, 0.38 + (row - shape.shape[0] / 2) * pitch
        card.box(x, y, x + pitch, y + pitch, INK, grow=0.008)
        card.box(x + 0.012, y + 0.012, x + pitch - 0.012, y + pitch - 0.012, colour)
    write(card, name, 0.5, 0.84, 0.18, INK)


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
