"""What the grid worlds share: discrete moves with masks, strokes as an alternative, and tiles."""

from abc import abstractmethod
from typing import Annotated, Any, Literal, cast

import numpy as np
from gymnasium import spaces
from typing_extensions import override

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.simd import copy_bytes
from sketchenv.chat.messages import Part
from sketchenv.core import Outcome
from sketchenv.core.levels import LevelOptions
from sketchenv.core.splits import Splits
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel.brush import stroke_space
from sketchenv.tools import Tool, ToolCall
from sketchenv.util.options import Served
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.native import NativeVectorEnv
from sketchenv.vector.states import as_one_row

CACHE_BYTES = 16_000_000  # of each env's artwork, since a server's clients may ask for every size
PresetName = Annotated[Literal["default", "paper"], Served()]
TEST_TASKS = 100  # of a level, unless it has too few tasks


class GridOptions(LevelOptions):
    """What `gym.make` takes for a grid world."""

    actions: Annotated[Literal["discrete", "stroke"], Served()] = "discrete"
    """Either "discrete" for a move's number, or "stroke" for the 13 values that the painting envs take."""


class GridEnv(ArrayEnv):
    """The base of the grid worlds. Their rules know numbered moves only, so calls and strokes are first read as one."""

    Options = GridOptions
    metric_names = ("score",)
    pixels_per_thread = 128 * 128 * 128  # a move changes few of them, so a step is little more than a copy

    def __init__(self, options: GridOptions, moves: int, settings: dict[str, Any], **common: Any) -> None:
        self.takes_strokes = options.actions == "stroke"
        space = stroke_space() if self.takes_strokes else spaces.Discrete(moves)
        settings = {**settings, "actions": options.actions}
        super().__init__(options, action_space=space, test_tasks=TEST_TASKS, settings=settings, **common)
        self._test_hashes: dict[int, frozenset[int]] = {}

    @abstractmethod
    def _play(self, move: int) -> int:
        """Apply a move, and return an index into `outcomes`. Move -1 stands for a stroke that is none."""

    @abstractmethod
    def _move_of_call(self, tool: Tool, values: dict[str, Any]) -> int:
        """The move that a tool's checked arguments stand for, or `InvalidCall`."""

    @abstractmethod
    def call_of_move(self, move: int) -> ToolCall:
        """The tool call that makes a numbered `move`."""

    @abstractmethod
    def _move_of_stroke(self, stroke: np.ndarray) -> int:
        """The move that a stroke stands for, or -1."""

    @abstractmethod
    def _stroke_of_move(self, move: int) -> np.ndarray:
        """A stroke that stands for the move."""

    @abstractmethod
    def legal_moves(self, states: Any, rows: np.ndarray) -> np.ndarray:
        """For each of these rows of stacked states, which of the discrete actions would be accepted."""

    @abstractmethod
    def _best_moves(self) -> list[int]:
        """Every move that begins a shortest way to win from here."""

    @abstractmethod
    def describe(self) -> str:
        """The state as text."""

    @abstractmethod
    def _splits(self, level: int) -> Splits:
        """The training and test tasks of a level."""

    @abstractmethod
    def _deal_into(self, states: Any, rows: np.ndarray, level: int, seeds: np.ndarray) -> np.ndarray:
        """In one kernel, generate a problem from each seed and begin it in its row. Returns a hash of each."""

    @abstractmethod
    def _hash(self, problem: Problem) -> int:
        """As `_deal_into` finds it."""

    def _deals_in_kernel(self) -> bool:
        return self.num_tasks is None

    @override
    def _count_test_tasks(self, level: int) -> int:
        return len(self._splits(level).test)

    @override
    def begin_batch(self, states: Any, rows: np.ndarray, level: int, tasks: np.ndarray) -> list[Problem | None]:
        if not self._deals_in_kernel():
            return super().begin_batch(states, rows, level, tasks)
        if level not in self._test_hashes:  # only a batch needs them
            self._test_hashes[level] = frozenset(map(self._hash, self._splits(level).test))
        hashes, held_out = self._deal_into(states, rows, level, tasks).tolist(), self._test_hashes[level]
        if not held_out.isdisjoint(hashes):  # `generate_at` knows how to avoid a test task
            clashes = [index for index, found in enumerate(hashes) if found in held_out]
            super().begin_batch(states, rows[clashes], level, tasks[clashes])
        return [None] * len(rows)

    def action_masks(self) -> np.ndarray:
        """Which of the discrete actions would be accepted now, as bool (actions,)."""
        return self.legal_moves(as_one_row(self.state), np.zeros(1, np.int64))[0]

    @override
    def expert_actions(self, seed: int = 0, effort: float = 1.0) -> list[Any]:
        self.require_running()
        moves = self._best_moves()
        return [self._stroke_of_move(moves[0])] if self.takes_strokes else moves

    @override
    def _apply(self, action: Any) -> Outcome:
        return self.outcomes[self._play(self._move_of_stroke(action) if self.takes_strokes else action)]

    @override
    def _call(self, tool: Tool, values: dict[str, Any]) -> Outcome:
        return self.outcomes[self._play(self._move_of_call(tool, values))]

    @override
    def _encode(self, tool: Tool, values: dict[str, Any]) -> Any:
        move = self._move_of_call(tool, values)
        return self._stroke_of_move(move) if self.takes_strokes else move

    @override
    def to_call(self, action: Any) -> ToolCall:
        action = self._read_action(action)
        move = self._move_of_stroke(action) if self.takes_strokes else action
        return self.call_of_move(move) if move >= 0 else ToolCall(error="That stroke stands for no move.")

    @override
    def _images(self) -> tuple[np.ndarray, ...]:
        return self.state.pictures  # which have no padding

    @override
    def _measure(self) -> dict[str, float]:
        return {"score": self.state.terms.item(0)}  # the general way is a tenth of a step

    @override
    def situation(self) -> list[Part]:
        return [self.describe(), self.state.canvas.copy()]


class GridVectorEnv(NativeVectorEnv):
    """The native batch of a grid world."""

    def action_masks(self) -> np.ndarray:
        """Which of the discrete actions each env would accept now, as bool (N, actions)."""
        return cast(GridEnv, self.episodes.env).legal_moves(self.episodes.states, self.episodes.rows)


def as_grid(rows: Any, symbols: str, name: str) -> np.ndarray:
    """A uint8 grid of character codes, from `rows` of text or such an array.

    Raises a ValueError about `name` for anything but these `symbols`.
    """
    if not isinstance(rows, np.ndarray):
        rows = rows.split() if isinstance(rows, str) else rows
        if not isinstance(rows, list | tuple) or not all(isinstance(row, str) for row in rows):
            raise ValueError(f"{name} must be rows of text")
        if len({len(row) for row in rows}) != 1:
            raise ValueError(f"the rows of {name} must all have one length")
        rows = np.array([[ord(symbol) for symbol in row] for row in rows])
    if rows.ndim != 2 or not rows.size or not np.isin(rows, list(symbols.encode())).all():
        raise ValueError(f"{name} must be a grid of the symbols {' '.join(symbols)}")
    return np.array(rows, np.uint8, order="C")


def as_rows(grid: np.ndarray) -> list[str]:
    """A grid of character codes, as rows of text."""
    return [row.tobytes().decode() for row in grid]


@inlined
def blit(canvas: np.ndarray, tile: np.ndarray, top: int, left: int) -> None:
    """Copy a `tile` onto an unpadded `canvas`, with its corner at (`left`, `top`). No bounds are checked."""
    row_bytes = tile.shape[1] * 3
    for y in range(len(tile)):
        target, source = ((top + y) * canvas.shape[1] + left) * 3, y * row_bytes
        if 16 <= row_bytes <= 32:  # two copies of a constant size, which overlap, need no call to memcpy
            copy_bytes(canvas, target, tile, source, 16)
            copy_bytes(canvas, target + row_bytes - 16, tile, source + row_bytes - 16, 16)
        else:
            copy_bytes(canvas, target, tile, source, row_bytes)


@kernel
def content_hash(grid: np.ndarray, salt: int) -> int:
    """A 64-bit hash of a `grid` of symbols and a number, `salt`."""
    found = np.uint64(salt)
    for symbol in grid.flat:
        found = found * np.uint64(0x100000001B3) + np.uint64(symbol)
    return np.int64(found)  # type: ignore[return-value]
