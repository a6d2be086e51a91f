"""Tiling puzzles: the pieces, every way to place them, and making and solving a board.

A set of cells is a bit mask, with bit `row * width + column`. A problem's board is a grid of # (filled) and . (empty).
"""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.rng import below
from sketchenv.core.splits import Splits
from sketchenv.core.tasks import Problem

FILLED, EMPTY = b"#."
MAX_CELLS = 60
ENDLESS_PATIENCE = -1  # for `cover`, which counts down to 0
FIRST_SCARCE_LEVEL = 9  # from here on, a board is tiled with each piece once, and a puzzle has one solution
LEAST_SEARCH = (1000, 3000)  # at those levels: the partial covers that a complete search must try
PIECES = {
    "tetrominoes": {"I": "####", "L": "### #..", "O": "## ##", "S": ".## ##.", "T": "### .#."},
    "pentominoes": {
        "F": ".## ##. .#.",
        "I": "#####",
        "L": "#### #...",
        "N": "###. ..##",
        "P": "### ##.",
        "T": "### .#. .#.",
        "U": "#.# ###",
        "V": "#.. #.. ###",
        "W": "#.. ##. .##",
        "X": ".#. ### .#.",
        "Y": "#### .#..",
        "Z": "##. .#. .##",
    },
}
PAPER_STOCK = "TTLII"


class Placements(NamedTuple):
    """Every way to put a piece on a board, sorted by first cell: those whose first cell is c are `starts[c]` to
    `starts[c + 1]`.
    """

    masks: np.ndarray
    pieces: np.ndarray
    starts: np.ndarray


def shape_of(drawing: str) -> np.ndarray:
    """A piece's `drawing`, such as "### #..", as a 2D array of booleans."""
    return np.array([[symbol == "#" for symbol in row] for row in drawing.split()])


def mask_of(cells: Iterable[tuple[int, int]], width: int) -> int:
    """The bit mask of `cells`, each (row, column), on a board of this `width`."""
    return sum({1 << int(row * width + column) for row, column in cells})


def cells_of(mask: int, width: int) -> list[list[int]]:
    """The [row, column] of each cell in a bit `mask`, on a board of this `width`."""
    return [list(divmod(bit, width)) for bit in range(int(mask).bit_length()) if mask >> bit & 1]


@functools.cache
def placements(piece_set: str, height: int, width: int) -> Placements:
    """Every way to put a piece of a `piece_set`, turned or flipped, on a board of this size."""
    found = set()
    for piece, drawing in enumerate(PIECES[piece_set].values()):
        shape = shape_of(drawing)
        for turned in (np.rot90(side, turns) for side in (shape, shape[::-1]) for turns in range(4)):
            mask = mask_of(zip(*turned.nonzero(), strict=True), width)
            for row in range(height - turned.shape[0] + 1):
                for column in range(width - turned.shape[1] + 1):
                    placed = mask << (row * width + column)
                    first_cell = (placed & -placed).bit_length() - 1  # the lowest bit that is set
                    found.add((first_cell, piece, placed))
    firsts, pieces, masks = np.array(sorted(found), np.int64).T.copy()
    return Placements(masks, pieces, np.searchsorted(firsts, np.arange(height * width + 1)))


class Deck(NamedTuple):
    """What decides the puzzles of one level."""

    piece_set: str
    height: int
    width: int
    level: int
    is_paper: bool

    def for_kernel(self) -> tuple[Placements, np.ndarray, int, int, int, bool]:
        """The arguments of `deal_board`, but for the seed."""
        return _kernel_arguments(self)


@functools.cache
def _kernel_arguments(deck: Deck) -> tuple[Placements, np.ndarray, int, int, int, bool]:
    most = 1 if deck.level >= FIRST_SCARCE_LEVEL else MAX_CELLS
    stock = np.array([PAPER_STOCK.count(name) if deck.is_paper else most for name in PIECES[deck.piece_set]])
    table = placements(deck.piece_set, deck.height, deck.width)
    return table, stock, deck.height, deck.width, deck.level, not deck.is_paper


@functools.lru_cache(64)
def splits(deck: Deck) -> Splits:
    """The training and test puzzles of a `deck`."""
    piece_set, height, width, level, is_paper = deck

    def deal(seed: int) -> Problem:
        board, hand = deal_board(*deck.for_kernel(), np.uint64(seed))
        if not hand:
            raise ValueError(f"no {height} by {width} board of {piece_set} has {level} different pieces to lift out")
        return {"board": board, "hand": "".join(name for bit, name in enumerate(PIECES[piece_set]) if hand >> bit & 1)}

    if level >= FIRST_SCARCE_LEVEL:
        return Splits(deal, 40, is_plentiful=True)
    return Splits(deal, 32 if is_paper else 100)


@inlined
def has_bit(mask: int, bit: int) -> bool:
    """Whether a `mask` of cells or of pieces holds the one numbered `bit`."""
    return (mask >> bit) & 1 == 1


@inlined
def _first_cell(mask: int) -> int:
    cell = 0
    while not has_bit(mask, cell):
        cell += 1
    return cell


@kernel
def cover(table: Placements, empty: int, stock: np.ndarray, rng: np.ndarray, patience: int) -> np.ndarray:
    """Placements that exactly cover `empty` with at most `stock` of each piece, or none within `patience` tries."""
    stock, depth, deepest = stock.copy(), 0, MAX_CELLS // 4 + 1
    chosen, tried, offsets = np.zeros(deepest, np.int64), np.zeros(deepest, np.int64), np.zeros(deepest, np.int64)
    while empty and depth >= 0 and patience:
        cell = _first_cell(empty)
        first, count = table.starts[cell], table.starts[cell + 1] - table.starts[cell]
        if tried[depth] == 0:
            offsets[depth] = below(rng, count)
        option = -1
        while option < 0 and tried[depth] < count:
            turn = offsets[depth] + tried[depth]
            option = first + (turn - count if turn >= count else turn)  # quicker than a remainder
            tried[depth] += 1
            if table.masks[option] & ~empty or not stock[table.pieces[option]]:
                option = -1
        if option >= 0:
            chosen[depth], tried[depth + 1] = option, 0
            depth, patience = depth + 1, patience - 1
            change = -1
        else:  # take the last piece back
            depth -= 1
            option, change = chosen[depth], 1
        if depth >= 0:
            empty ^= table.masks[option]
            stock[table.pieces[option]] += change
    return chosen[: 0 if empty else depth]


@kernel
def deal_board(
    table: Placements, stock: np.ndarray, height: int, width: int, level: int, adjacent: bool, seed: np.uint64
) -> tuple[np.ndarray, int]:
    """A puzzle's board, and its hand as a bit mask of pieces, which is 0 if none was found.

    The board is tiled, and then `level` pieces of different types are lifted out. `adjacent` ones leave a hole that
    hides their shapes. Level 0 leaves one piece on the board, and deals another.
    """
    rng, whole = np.full(1, seed), (1 << (height * width)) - 1
    is_scarce = level >= FIRST_SCARCE_LEVEL
    patience = height * width * (100 if is_scarce else 10)
    for _ in range(20_000):
        tiling = cover(table, whole, stock, rng, patience)
        if level == 0 and len(tiling):
            stays, dealt = below(rng, len(tiling)), 1 + below(rng, len(tiling) - 1)
            piece = table.pieces[tiling[(stays + dealt) % len(tiling)]]
            return _board(whole & ~table.masks[tiling[stays]], height, width), 1 << piece
        hole = hand = lifted = 0
        for _ in range(8 * len(tiling)):
            option = tiling[below(rng, len(tiling))]
            mask, piece = table.masks[option], 1 << table.pieces[option]
            if lifted == level or hand & piece:
                continue
            if not adjacent or not hole or _touch(hole, mask, height, width):
                hole, hand, lifted = hole | mask, hand | piece, lifted + 1
        if hand and lifted == level and (not is_scarce or _is_hard(table, hole, hand, level)):
            return _board(hole, height, width), hand
    return _board(0, height, width), 0


@kernel
def _board(empty: int, height: int, width: int) -> np.ndarray:
    board = np.empty((height, width), np.uint8)
    for row, column in np.ndindex(board.shape):
        board[row, column] = EMPTY if has_bit(empty, row * width + column) else FILLED
    return board


@kernel
def _is_hard(table: Placements, empty: int, hand: int, level: int) -> bool:
    """Whether the pieces whose bits `hand` has cover `empty` in just one way, which no nook gives away."""
    found, tried, waiting = 0, 0, [(empty, hand)]
    while waiting and found < 2:
        tried += 1
        empty, hand = waiting.pop()
        if not empty:
            found += 1
            continue
        cell = _first_cell(empty)
        for option in range(table.starts[cell], table.starts[cell + 1]):
            mask, piece = table.masks[option], 1 << table.pieces[option]
            if not mask & ~empty and hand & piece:
                waiting.append((empty ^ mask, hand ^ piece))
    return found == 1 and tried >= LEAST_SEARCH[level - FIRST_SCARCE_LEVEL]


@inlined
def _touch(first: int, second: int, height: int, width: int) -> bool:
    side_by_side = ((first >> 1) & second) | ((second >> 1) & first)
    for row in range(height):
        side_by_side &= ~(1 << (row * width + width - 1))  # a row's end is not next to the next row's start
    one_above = ((first >> width) & second) | ((second >> width) & first)
    return bool(side_by_side | one_above)
