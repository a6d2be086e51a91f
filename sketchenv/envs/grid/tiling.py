"""Fill a board's holes with the pieces in hand."""

import dataclasses
import functools
import math
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from typing_extensions import override

from sketchenv.canvas.padded import canvas_shape
from sketchenv.canvas.view import View
from sketchenv.chat.dialogue import WHOLE_CONVERSATION, Dialogue
from sketchenv.core import Outcome
from sketchenv.core.levels import read_levels
from sketchenv.core.splits import Splits
from sketchenv.core.surface import Grid, Surface
from sketchenv.core.tasks import Problem
from sketchenv.envs.grid import polyominoes
from sketchenv.envs.grid.base import GridEnv, GridOptions, GridVectorEnv, PresetName, as_grid, content_hash
from sketchenv.envs.grid.baselines import TILING_BASELINES
from sketchenv.envs.grid.polyominoes import (
    EMPTY,
    ENDLESS_PATIENCE,
    FILLED,
    FIRST_SCARCE_LEVEL,
    MAX_CELLS,
    PIECES,
    Deck,
    cells_of,
    cover,
    mask_of,
    shape_of,
)
from sketchenv.envs.grid.reviews import TilingReview
from sketchenv.envs.grid.tiling_picture import EMPTY_TILE, FILLED_TILE, FIRST_PIECE_TILE, LEFT, TOP, artwork, draw_board
from sketchenv.envs.grid.tiling_rules import (
    OPEN,
    Board,
    best_moves,
    deal_boards,
    legal_moves,
    place_batch,
    place_one,
    read_stroke,
    set_up,
)
from sketchenv.envs.grid.tiling_strokes import stroke_covering
from sketchenv.tools import Argument, InvalidCall, Tool, ToolCall, list_of, whole_number
from sketchenv.util.options import Served, check_count
from sketchenv.vector.kernels import Work
from sketchenv.vector.making import batch_of


class Preset(NamedTuple):
    """The defaults that a value of the option `preset` stands for."""

    pieces: str
    board: tuple[int, int]
    level: int


DEFAULTS = {"default": Preset("pentominoes", (5, 6), 4), "paper": Preset("tetrominoes", (5, 4), 2)}
LARGE_BOARD = (10, 6)  # for the levels whose pentominoes the default board cannot hold
TOP_LEVEL = 10
SMALLEST_TRAY = 4  # pieces


def _checked_board(board: Any, piece_cells: int) -> tuple[int, int]:
    if np.shape(board) != (2,):
        raise ValueError(f"board must be (rows, columns), not {board!r}")
    rows, columns = (check_count("a board's side", side, 3, 10) for side in board)
    if rows * columns > MAX_CELLS or rows * columns % piece_cells:
        raise ValueError(f"the board's cells must be a multiple of {piece_cells}, and at most {MAX_CELLS}")
    return rows, columns


def _board_as_text(env: "TilingEnv") -> str:
    symbols = env.problem["board"].view("S1").astype(str)
    for name, mask in zip(env.names, env.state.placed, strict=True):
        for row, column in cells_of(mask, env.columns):
            symbols[row, column] = name
    return "\n".join(["The board (. empty, # filled, letters your pieces):", *map(" ".join, symbols)])


class TilingOptions(GridOptions):
    """What `gym.make` takes for tiling."""

    preset: PresetName = "default"
    """Either "default", or "paper" for VisuoThink's tetrominoes T, T, L, I and I on a board of 5 by 4."""
    pieces: Annotated[Literal["tetrominoes", "pentominoes"] | None, Served()] = None
    """Either "pentominoes", the default, or "tetrominoes"."""
    board: Annotated[Any, Served(tuple[int, int])] = None
    """(rows, columns), with at most 60 cells. By default it is (5, 6), or (10, 6) from level 7, or (6, 6) for
    tetrominoes."""


class TilingEnv(GridEnv):
    """Cover a board's empty cells exactly with the pieces in hand, turned or flipped as you like.

    - Action: of the `n` placements that the board allows, `i` fits a piece and `i + n` removes it. Or a tool call. With
      `actions="stroke"`, a stroke stands for the cells whose centres it covers.
    - Observation: `canvas` shows the board over the pieces in hand.
    - Score: 1 once every piece is placed, and else 0.
    - End: when every piece is placed, or the budget is spent.
    - Reset options: a `board`, as rows of `#` (filled) and `.` (empty), with a `hand` such as "LT".
    """

    Options = TilingOptions
    outcomes = (
        Outcome("The piece fits."),
        Outcome("The board is full.", finished=True),
        Outcome("The piece is back in your hand."),
        Outcome("One of those cells is occupied.", invalid=True),
        Outcome("That piece is not in your hand.", invalid=True),
        Outcome("You have not placed that piece on those cells.", invalid=True),
        Outcome("That stroke covers the wrong shape for any piece.", invalid=True),
        Outcome("The piece fits, and your hand is empty.", finished=True),
    )
    dialogue = Dialogue(history=WHOLE_CONVERSATION, text_picture=_board_as_text)
    baselines = TILING_BASELINES
    review = TilingReview()
    state_terms = ("score", "covered")
    fixed = (*GridEnv.fixed, "piece_set", "names", "rows", "columns", "table")
    state: Board

    def __init__(self, **given: Any) -> None:
        options = self.read_options(given)
        preset, pieces, board, size = options.preset, options.pieces, options.board, options.size
        if preset == "paper" and (pieces or board):
            raise ValueError("the paper's preset fixes the pieces and the board: leave one of them out")
        self.piece_set = pieces or DEFAULTS[preset].pieces
        self.names = "".join(PIECES[self.piece_set])
        self._is_paper = preset == "paper"
        self._piece_cells = 5 if self.piece_set == "pentominoes" else 4
        usual_board = (6, 6) if pieces == "tetrominoes" else DEFAULTS[preset].board
        self._board = _checked_board(board or usual_board, self._piece_cells)
        self._can_grow = board is None and self.piece_set == "pentominoes"
        room = math.prod(LARGE_BOARD if self._can_grow else self._board) // self._piece_cells
        top = 3 if self._is_paper else min(TOP_LEVEL, len(self.names), room)
        budgets = {each: max(10, 2 * each) if each else 24 for each in range(top + 1)}
        mixture = read_levels(options.level, budgets, DEFAULTS[preset].level)
        _, self.rows, self.columns, hand_size, _ = self._deck(max(mixture))
        self._tray = max(hand_size, SMALLEST_TRAY)
        self.table = polyominoes.placements(self.piece_set, self.rows, self.columns)
        if size is None:
            size = 256 if (self.rows, self.columns) == self._board else 512
        shape = canvas_shape(check_count("size", size, 36))
        super().__init__(
            options,
            moves=2 * len(self.table.masks),
            shape=shape,
            budgets=budgets,
            mixture=mixture,
            settings={
                "size": shape[0],
                "pieces": self.piece_set,
                "board": [self.rows, self.columns],
                "level": hand_size,
            },
        )
        if board and hand_size < FIRST_SCARCE_LEVEL:
            self._splits(hand_size)  # raises now if this board cannot hold so many different pieces
        self._art = artwork(self.piece_set, self.rows, self.columns, self._tray, shape[0])
        self.state = Board(
            status=np.zeros(2, np.int64),
            placed=np.zeros(len(self.names), np.int64),
            terms=np.zeros(2),
            canvas=self._art.background.copy(),
        )

    @property
    @override
    def tools(self) -> tuple[Tool, ...]:  # type: ignore[override]
        return _tools(self.names)

    def _deck(self, level: int) -> Deck:
        is_too_small = self._can_grow and level * self._piece_cells > math.prod(self._board)
        return Deck(self.piece_set, *(LARGE_BOARD if is_too_small else self._board), level, self._is_paper)

    @override
    def _needs_for(self, level: int) -> str:
        is_too_large = level > self._tray or self._deck(level).height > self.rows
        return f"a larger board or room for {level} pieces under it" if is_too_large else ""

    @override
    def _splits(self, level: int) -> Splits:
        return polyominoes.splits(self._deck(level))

    @override
    def generate_at(self, level: int, task: int) -> Problem:
        problem = self._splits(level).problem(self.split, task)
        if spare_rows := self.rows - len(problem["board"]):  # a small board in a mixture with large ones
            return {**problem, "board": np.pad(problem["board"], ((0, spare_rows), (0, 0)), constant_values=FILLED)}
        return problem

    @override
    def describe_level(self, level: int) -> str:
        if level == 0:
            return "One piece, which wins wherever it fits"
        deck = self._deck(level)
        puzzle = f"As many {deck.piece_set} as the level, on a board of {deck.height} by {deck.width}"
        return f"{puzzle}, with exactly one solution" if level >= FIRST_SCARCE_LEVEL else puzzle

    @override
    def _read_problem(self, board: Any, hand: str) -> Problem:  # type: ignore[override]
        grid = as_grid(board, "#.", "the board")
        if grid.shape != (self.rows, self.columns):
            raise ValueError(f"the board must have {self.rows} rows of {self.columns}, not {grid.shape}")
        if len(set(hand)) != len(hand) or not set(hand) <= set(self.names) or not 0 < len(hand) <= self._tray:
            raise ValueError(f"the hand must be 1 to {self._tray} different pieces of {self.names}, not {hand!r}")
        if len(self._solve(mask_of(np.argwhere(grid == EMPTY), self.columns), hand)) != len(hand):
            raise ValueError("the hand does not cover the board's empty cells")
        return {"board": grid, "hand": "".join(sorted(hand))}

    @override
    def _begin(self, problem: Problem) -> None:
        set_up(self.state, self._art, problem["board"], self._hand_mask(problem))

    def _hand_mask(self, problem: Problem) -> int:
        return sum([1 << self.names.index(name) for name in problem["hand"]])

    @override
    def _deal_into(self, states: Board, rows: np.ndarray, level: int, seeds: np.ndarray) -> np.ndarray:
        return deal_boards(states, self._art, rows, seeds, self._deck(level).for_kernel())

    @override
    def _hash(self, problem: Problem) -> int:
        return content_hash(problem["board"], self._hand_mask(problem))

    @override
    def _play(self, move: int) -> int:
        return place_one(self.state, self.table, self._art, move)

    @override
    def play_batch(self, states: Board, work: Work) -> None:
        place_batch(states, self.table, self._art, self.rows, work)

    @property
    def empty_cells(self) -> int:
        """The cells that are still empty, as a bit mask."""
        return self.state.status.item(OPEN)

    def corners_of(self, row: int, column: int) -> list[list[float]]:
        """A cell's top left and bottom right in the picture, as (x, y) from 0 to 1."""
        cells = np.array([[column, row], [column + 1, row + 1]])
        return ((self._art.places[[LEFT, TOP]] + cells * self._art.tiles.shape[1]) / self.shape[0]).tolist()

    @override
    def surface(self) -> Surface:
        (left, top), (right, _) = self.corners_of(0, 0)
        pieces = {name: np.argwhere(shape_of(PIECES[self.piece_set][name])).tolist() for name in self.problem["hand"]}
        masks = zip(self.names, self.state.placed.tolist(), strict=True)
        placed = {name: cells_of(mask, self.columns) for name, mask in masks if mask}
        return Surface(Grid(self.rows, self.columns, left, top, right - left, pieces=pieces, placed=placed))

    @override
    def draw_view(self, view: View) -> None:
        tiles = np.where(self.problem["board"] == EMPTY, EMPTY_TILE, FILLED_TILE)
        for piece, mask in enumerate(self.state.placed):
            for row, column in cells_of(mask, self.columns):
                tiles[row, column] = FIRST_PIECE_TILE + piece
        dealt = sorted(map(self.names.index, self.problem["hand"]))
        tray = [None if self.state.placed[piece] else piece for piece in dealt]
        draw_board(view, self._art, self.piece_set, tiles, tray)

    @override
    def legal_moves(self, states: Board, rows: np.ndarray) -> np.ndarray:
        return legal_moves(states, self.table, rows)

    @override
    def _move_of_call(self, tool: Tool, values: dict[str, Any]) -> int:
        name, cells = values["piece"], values["cells"]
        if strays := [cell for cell in cells if not (0 <= cell[0] < self.rows and 0 <= cell[1] < self.columns)]:
            raise InvalidCall(
                f"The cell {strays[0]} is off the board, which ends at {[self.rows - 1, self.columns - 1]}."
            )
        matches = (self.table.masks == mask_of(cells, self.columns)) & (self.table.pieces == self.names.index(name))
        if len(cells) != self._piece_cells or not matches.any():
            raise InvalidCall(f"Those cells are the wrong shape for {name}, however it is turned or flipped.")
        placement = int(matches.argmax())
        return placement + len(matches) if tool.name == "remove" else placement

    @override
    def call_of_move(self, move: int) -> ToolCall:
        is_removal, option = divmod(int(move), len(self.table.masks))
        name, cells = self.names[self.table.pieces[option]], cells_of(self.table.masks[option], self.columns)
        return ToolCall("remove" if is_removal else "fit", {"piece": name, "cells": cells})

    @override
    def _move_of_stroke(self, stroke: np.ndarray) -> int:
        return read_stroke(self.state, self.table, self._art, self.rows, stroke)

    @override
    def _stroke_of_move(self, move: int) -> np.ndarray:
        stroke = stroke_covering(self._art, self.rows, self.table.masks[move % len(self.table.masks)])
        if not stroke.any():
            raise InvalidCall("No stroke was found that covers exactly those cells.")
        return stroke

    @override
    def instruction(self) -> str:
        shapes = "\n".join(
            f"{name}:\n" + "\n".join(PIECES[self.piece_set][name].split()) for name in self.problem["hand"]
        )
        board = f"this board, {self.rows} rows by {self.columns} columns,"
        if np.count_nonzero(self.problem["board"] == EMPTY) > self._piece_cells * len(self.problem["hand"]):
            aim = f"Put the piece in your hand, which is shown below {board} on any white cells that it fits."
        else:
            aim = f"Cover the white cells of {board} exactly with the pieces in your hand, which are shown below it."
        return (
            f"{aim} A piece may be turned or flipped. Cells are [row, column], from [0, 0] at the top left. "
            f"The pieces' shapes, marked with #:\n{shapes}"
        )

    def _held(self) -> list[str]:
        return [name for name in self.problem["hand"] if not self.state.placed[self.names.index(name)]]

    @override
    def describe(self) -> str:
        return f"In your hand: {', '.join(self._held()) or 'nothing'}."

    def _solve(self, empty: int, hand: Any) -> list[int]:
        """Placements of all of a hand. Only a single piece may leave cells empty."""
        stock = np.array([name in hand for name in self.names], np.int64)
        if len(hand) == 1:
            fits = (self.table.masks & ~empty) == 0
            return np.flatnonzero(stock[self.table.pieces] & fits)[:1].tolist()
        return cover(self.table, empty, stock, np.zeros(1, np.uint64), ENDLESS_PATIENCE).tolist()

    @override
    def expert(self, seed: int = 0, effort: float = 1.0) -> ToolCall:
        self.require_running()
        if solution := self._solve(self.empty_cells, self._held()):
            return self.call_of_move(solution[0])
        return self.call_of_move(len(self.table.masks) + self.misplaced()[0])

    def misplaced(self) -> list[int]:
        """If the hand cannot finish the board, the placements on it that the expert's own solution lacks."""
        if not self._held() or self._solve(self.empty_cells, self._held()):
            return []
        solution = self._solve(mask_of(np.argwhere(self.problem["board"] == EMPTY), self.columns), self.problem["hand"])
        placed = np.flatnonzero(self.action_masks()[len(self.table.masks) :]).tolist()
        return [placement for placement in placed if placement not in solution]

    @override
    def _best_moves(self) -> list[int]:
        return best_moves(self.state, self.table, self.action_masks()).tolist()


tiling_batch = batch_of(TilingEnv, GridVectorEnv)


@functools.cache
def _tools(names: str) -> tuple[Tool, ...]:
    cells = list_of(list_of(whole_number(-99, 99), 2, 2), 1, 10)  # wide, so that the rules can say what is wrong
    piece = Argument.choice("piece", "the piece's name", tuple(names))
    on = Argument("cells", "every cell that the piece covers", "a list of [row, column] pairs", cells, control="cells")
    fit = Tool("fit", "Put a piece on empty cells.", (piece, on))
    remove = Tool("remove", "Take back a piece of yours.", (piece, dataclasses.replace(on, control="placed")))
    return fit, remove
