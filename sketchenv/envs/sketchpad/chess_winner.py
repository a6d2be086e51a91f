"""How does this game of chess stand, or who won it?"""

from pathlib import Path
from random import Random
from typing import Annotated, Any, ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import StringConstraints
from typing_extensions import override

from sketchenv.chat.answers.readers import AnswerReader, Choice
from sketchenv.core.tasks import Problem
from sketchenv.envs.sketchpad.generators.chess_games import (
    CHECK_WITH_A_REPLY,
    CHECKMATE,
    LEVELS,
    ONE_MOVE_LEFT,
    STALEMATE,
    position,
)
from sketchenv.envs.sketchpad.question import QuestionEnv
from sketchenv.envs.sketchpad.question_files import field, label_among
from sketchenv.envs.sketchpad.sketches.boards import draw_board
from sketchenv.envs.zoom import ZOOM
from sketchenv.tools import Argument, Tool, list_of
from sketchenv.util.extras import require
from sketchenv.vector.making import batch_of

VALUES = {"p": 1, "n": 3, "b": 3, "r": 5, "q": 9}
STATES, RESULTS = ("checkmate", "stalemate", "neither"), ("white", "black", "draw")
STATE, RESULT = Choice(*STATES), Choice(*RESULTS)
_SQUARE = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, pattern="^[a-hA-H][1-8]$")]
SHOW_BOARD = Tool(
    "show_board",
    "Draw the board, with some squares marked.",
    (Argument("squares", "to mark, or [] for none", 'a list of squares such as "e4"', list_of(_SQUARE, 0, 64)),),
)


def _last_mover_won(given: Problem) -> str:
    """Or else, if the FEN names no side to move, the side with more material."""
    fen = given["variables"]["fen"]
    if "generated" in given:
        return "checkmate"
    fields = fen.split()
    side_to_move = fields[1] if len(fields) > 1 else ""
    return {"w": "black", "b": "white"}.get(side_to_move) or _ahead(fen)


def _by_check(given: Problem) -> str:
    return "checkmate" if _chess().Board(given["variables"]["fen"]).is_check() else "stalemate"


def _by_check_and_pawns(given: Problem) -> str:
    """Out of check, "neither" if a pawn has a square to go to. It may be pinned."""
    board = _chess().Board(given["variables"]["fen"])
    can_move_a_pawn = any(board.generate_pseudo_legal_moves(from_mask=board.pawns))
    return "neither" if can_move_a_pawn and not board.is_check() else _by_check(given)


class ChessEnv(QuestionEnv):
    """Is the side to move in checkmate (action 0), in stalemate (1) or neither (2)?

    A task from the paper's files asks instead whether white (0) or black (1) won, or it was a draw (2).
    """

    top_level = max(LEVELS)
    drawing_tools = (SHOW_BOARD, ZOOM)
    rules: ClassVar = {
        "the last mover won": _last_mover_won,
        "check": _by_check,
        "check, then a pawn that can move": _by_check_and_pawns,
    }
    banned_solvers = r"\.(?:is_checkmate|is_stalemate|is_game_over|outcome|result)\s*\(|\.legal_moves\b"

    @property
    @override
    def answers(self) -> tuple[str, ...]:  # type: ignore[override]
        return STATES if self.is_generated else RESULTS

    @override
    def _answer_space(self) -> spaces.Discrete:
        return spaces.Discrete(len(STATES))

    @classmethod
    @override
    def _deal(cls, rng: Random, level: int, share: float, split: str) -> Problem:
        """Half of the near misses are checks, as every checkmate is."""
        ending = (CHECKMATE, CHECKMATE, STALEMATE, STALEMATE, CHECK_WITH_A_REPLY, ONE_MOVE_LEFT)[int(6 * share)]
        fen = position(rng.getrandbits(64), LEVELS[level], ending)
        return {"variables": {"fen": fen}, "generated": True, "label": STATES[int(3 * share)]}

    @override
    def describe_level(self, level: int) -> str:
        fewest, most = LEVELS[level].pieces
        pieces = f"{fewest} to {most} pieces"
        return (
            f"{pieces}, and a move that avoids stalemate is not the king's" if LEVELS[level].hides_the_reply else pieces
        )

    @override
    def _first_picture(self, given: Problem) -> np.ndarray:
        return draw_board(given["variables"]["fen"])

    @override
    def _draw(self, tool: Tool, values: dict[str, Any]) -> np.ndarray:
        return draw_board(self.problem["variables"]["fen"], values["squares"])

    @classmethod
    @override
    def _read_task(cls, fields: dict[str, Any], folder: Path) -> Problem:
        fen = field(fields, "fen", str).strip()
        try:
            _chess().Board(fen)
        except ValueError as error:
            raise ValueError(f"fen: {str(error)[:120]}") from error
        return {"variables": {"fen": fen}, "label": label_among(fields, RESULTS)}

    @override
    def _begin(self, problem: Problem) -> None:
        _chess()  # only the end needs it, but a missing extra must not cost a model's turns
        super()._begin(problem)

    @override
    def question(self, has_code: bool) -> str:
        fen = self.problem["variables"]["fen"]
        if self.is_generated:
            side = "White" if fen.split()[1] == "w" else "Black"
            asked = f"{side} is to move in this game of chess. Is it checkmate, stalemate, or neither?"
        else:
            asked = "A game of chess ended in this position. Who won: white, black, or is it a draw?"
        defined = ", and already defined as a variable" if has_code else ""
        return f'{asked} The position is in FEN{defined}:\nfen = "{fen}"'

    @override
    def _solve(self) -> list[str]:
        """Where the rules leave a game open, any result is possible. The one that material favours comes first."""
        fen = self.problem["variables"]["fen"]
        if self.is_generated:
            board = _chess().Board(fen)
            if board.is_checkmate():
                return ["checkmate"]
            return ["stalemate" if board.is_stalemate() else "neither"]
        return _results(fen) or sorted(self.answers, key=lambda answer: answer != _ahead(fen))

    @override
    def _reader(self) -> AnswerReader:
        return STATE if self.is_generated else RESULT


def _chess() -> Any:
    require("chess", "chess")
    import chess

    return chess


def _results(fen: str) -> list[str]:
    """What the rules say, with either side to move if the FEN names neither."""
    boards = [_chess().Board(text) for text in ([fen] if " " in fen else [f"{fen} w", f"{fen} b"])]
    outcomes = [board.outcome() for board in boards if not board.was_into_check()]
    return sorted({{True: "white", False: "black", None: "draw"}[outcome.winner] for outcome in outcomes if outcome})


def _ahead(fen: str) -> str:
    lead = sum(VALUES.get(letter.lower(), 0) * (1 if letter.isupper() else -1) for letter in fen.split()[0])
    if lead == 0:
        return "draw"
    return "white" if lead > 0 else "black"


chess_batch = batch_of(ChessEnv)
