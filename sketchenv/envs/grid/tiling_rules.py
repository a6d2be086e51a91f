"""The state of a tiling board, and the kernels that deal and play it."""

from typing import Any, NamedTuple

import numpy as np

from sketchenv.canvas.jit import for_fixed_types, inlined, kernel
from sketchenv.envs.grid.base import content_hash
from sketchenv.envs.grid.polyominoes import (
    EMPTY,
    ENDLESS_PATIENCE,
    Placements,
    cover,
    deal_board,
    has_bit,
)
from sketchenv.envs.grid.tiling_picture import (
    CELLS,
    EMPTY_TILE,
    FILLED_TILE,
    FIRST_PIECE_TILE,
    Artwork,
    clear_tray,
    draw_card,
    draw_cells,
)
from sketchenv.envs.grid.tiling_strokes import covered_cells
from sketchenv.vector.kernels import Work, next_env, row_of, show

OPEN, HAND = range(2)  # of Board.status: the cells still empty, and the pieces that were dealt
SCORE, COVERED = range(2)  # of Board.terms
FITTED, SOLVED, REMOVED, OCCUPIED, NOT_IN_HAND, NOT_THERE, NO_SHAPE, ALL_PLACED = range(8)


class Board(NamedTuple):
    """The state of a tiling env. Kernels change its arrays in place."""

    status: np.ndarray
    placed: np.ndarray  # each piece's cells, or 0
    terms: np.ndarray  # the score, and the share of the hand that is placed
    canvas: np.ndarray

    @property
    def pictures(self) -> tuple[np.ndarray, ...]:
        """The pictures of an observation."""
        return (self.canvas,)


@kernel
def set_up(board: Board, art: Artwork, grid: np.ndarray, hand: int) -> None:
    """Begin a puzzle on `board`: a `grid` of symbols, and a `hand` as a bit mask of pieces."""
    empty = 0
    for bit, symbol in enumerate(grid.ravel()):
        if symbol == EMPTY:
            empty |= 1 << bit
    whole = (1 << art.places[CELLS]) - 1
    board.status[OPEN], board.status[HAND] = empty, hand
    board.placed[:], board.terms[:] = 0, 0
    draw_cells(board.canvas, art, empty, EMPTY_TILE)
    draw_cells(board.canvas, art, whole & ~empty, FILLED_TILE)
    clear_tray(board.canvas, art)
    for piece in range(len(board.placed)):
        if has_bit(hand, piece):
            draw_card(board.canvas, art, hand, piece, True)


@kernel
def deal_boards(states: Board, art: Artwork, rows: np.ndarray, seeds: np.ndarray, deck: Any) -> np.ndarray:
    """Deal a puzzle from each of the `seeds`, and begin it in its row of `states`. Returns a hash of each."""
    table, stock, height, width, level, adjacent = deck
    hashes = np.empty(len(rows), np.int64)
    for index in range(len(rows)):
        grid, hand = deal_board(table, stock, height, width, level, adjacent, np.uint64(seeds[index]))
        if not hand:
            raise ValueError("no board was found that has so many different pieces to lift out")
        set_up(row_of(states, rows[index]), art, grid, hand)
        hashes[index] = content_hash(grid, hand)
    return hashes


@kernel
def _place(board: Board, table: Placements, art: Artwork, move: int) -> int:
    if move < 0:
        return NO_SHAPE
    is_removal, option = divmod(move, len(table.masks))
    mask, piece = table.masks[option], table.pieces[option]
    refusal = _refusal(board, mask, piece, is_removal)
    if refusal:
        return refusal
    board.status[OPEN] ^= mask
    board.placed[piece] ^= mask
    _count_terms(board)
    draw_cells(board.canvas, art, mask, EMPTY_TILE if is_removal else FIRST_PIECE_TILE + piece)
    draw_card(board.canvas, art, board.status[HAND], piece, is_removal == 1)
    if not board.terms[SCORE]:
        return REMOVED if is_removal else FITTED
    return ALL_PLACED if board.status[OPEN] else SOLVED


place_one = for_fixed_types(_place)


@inlined
def _count_terms(board: Board) -> None:
    dealt = placed = 0
    for piece in range(len(board.placed)):
        if has_bit(board.status[HAND], piece):
            dealt += 1
        if board.placed[piece]:
            placed += 1
    board.terms[SCORE] = 1.0 if placed == dealt else 0.0
    board.terms[COVERED] = placed / dealt


@inlined
def _refusal(board: Board, mask: int, piece: int, is_removal: int) -> int:
    if is_removal:
        return 0 if board.placed[piece] == mask else NOT_THERE
    if board.placed[piece] or not has_bit(board.status[HAND], piece):
        return NOT_IN_HAND
    return OCCUPIED if mask & ~board.status[OPEN] else 0


@kernel
def read_stroke(board: Board, table: Placements, art: Artwork, rows: int, stroke: np.ndarray) -> int:
    """The move that a `stroke` stands for on a board of this many `rows`, or -1.

    A stroke over a piece that is already there removes it.
    """
    mask = covered_cells(art, rows, stroke)
    for option in range(len(table.masks)):
        if table.masks[option] == mask:
            is_there = board.placed[table.pieces[option]] == mask
            return option + len(table.masks) if is_there else option
    return -1


@kernel
def legal_moves(states: Board, table: Placements, rows: np.ndarray) -> np.ndarray:
    """For each of these `rows` of stacked states, which moves would be accepted: bool (rows, moves)."""
    legal = np.empty((len(rows), 2, len(table.masks)), np.bool_)
    for index, is_removal in np.ndindex(len(rows), 2):
        board = row_of(states, rows[index])
        for option in range(len(table.masks)):
            refusal = _refusal(board, table.masks[option], table.pieces[option], is_removal)
            legal[index, is_removal, option] = refusal == 0
    return legal.reshape(len(rows), -1)


@kernel
def best_moves(board: Board, table: Placements, is_legal: np.ndarray) -> np.ndarray:
    """The placements after which the rest of the hand still fits, or else the removals that lead soonest to one."""
    count = len(table.masks)
    was_dealt = (board.status[HAND] >> np.arange(len(board.placed))) & 1
    stock = was_dealt * (board.placed == 0)
    is_best = np.zeros(2 * count, np.bool_)
    for option in np.flatnonzero(is_legal[:count]):
        stock[table.pieces[option]] = 0
        is_best[option] = _can_finish(table, board.status[OPEN] ^ table.masks[option], stock)
        stock[table.pieces[option]] = 1

    placed = np.flatnonzero(is_legal[count:])
    for size in range(1, len(placed) + 1):
        if is_best.any():
            break
        for subset in range(1, 1 << len(placed)):
            is_lifted = (subset >> np.arange(len(placed))) & 1 == 1
            lifted = placed[is_lifted]
            if len(lifted) == size:
                restocked = stock.copy()
                restocked[table.pieces[lifted]] = 1
                if _can_finish(table, board.status[OPEN] + table.masks[lifted].sum(), restocked):
                    is_best[count + lifted] = True
    return np.flatnonzero(is_best)


@kernel
def _can_finish(table: Placements, empty: int, stock: np.ndarray) -> bool:
    return not stock.any() or len(cover(table, empty, stock, np.zeros(1, np.uint64), ENDLESS_PATIENCE)) > 0


@inlined
def _move_of_action(board: Board, table: Placements, art: Artwork, height: int, actions: np.ndarray, index: int) -> int:
    if actions.ndim == 1:  # decided at compile time
        return actions[index]
    return read_stroke(board, table, art, height, actions[index])


@kernel
def place_batch(states: Board, table: Placements, art: Artwork, height: int, work: Work) -> None:
    """Do a step's `work` on stacked `states`, whose boards are `height` rows high."""
    index = next_env(work)
    while index >= 0:
        board = row_of(states, work.rows[index])
        move = _move_of_action(board, table, art, height, work.actions, index)
        work.outcomes[index] = _place(board, table, art, move)
        show(board.canvas, work, 0, index)
        index = next_env(work)
