"""Who won this game of chess?"""

from pathlib import Path
from random import Random
from typing import Any

from sketchenv.chat.answers.readers import AnswerReader, Choice, said_of
from sketchenv.core.tasks import Problem
from sketchenv.envs.sketchpad.question import QuestionEnv, field, guessing, label_among
from sketchenv.util.extras import require
from sketchenv.vector.sync import sync_batch

VALUES = {"p": 1, "n": 3, "b": 3, "r": 5, "q": 9}
_GAME = "it|the game|the result|the position|this"
_HOW = r"(?: (?:the|this) game)?(?: (?:by|via|with|through|on) [a-z]+(?: material| repetition)?)?"


def _wins(side: str, other: str, result: str) -> str:
    victory = rf"{side} (?:has |is )?(?:wins|won|the winner|(?:check)?mate[sd] {other}|beats? {other}){_HOW}"
    named = rf"the winner is {side}|{said_of(_GAME, f'(?:a )?(?:win for|won by) {side}')}"
    defeat = rf"{other} (?:loses|lost|resigns|resigned|(?:is|was|has been|got) (?:in )?(?:check)?mated?){_HOW}"
    return f"{result}|{victory}|{named}|{defeat}"


_DRAWN = said_of(_GAME, "(?:a )?(?:drawn?|stalemate|tied?)") + "|the game end(?:s|ed) in (?:a )?(?:draw|stalemate)"
_NO_WINNER = "(?:white|black) is (?:stalemated|in stalemate)|(?:there is )?no winner|(?:nobody|no one) (?:wins|won)"
RESULT = Choice(
    {
        "white": _wins("white", "black", "1-0"),
        "black": _wins("black", "white", "0-1"),
        "draw": rf"(?:{_DRAWN}){_HOW}|{_NO_WINNER}|1/2 ?- ?1/2|½ ?- ?½|0\.5-0\.5",
    }
)


def _guess_winner(problem: Problem) -> str:
    """The side that moved last, or else the side with more material."""
    fen = problem["variables"]["fen"]
    return {"w": "black", "b": "white"}.get("".join(fen.split()[1:2])) or _ahead(fen)


class ChessEnv(QuestionEnv):
    __doc__ = f"Did white (action 0) or black (1) win, or is it a draw (2)?\n\n    {QuestionEnv.__doc__}"
    answers = ("white", "black", "draw")
    baselines = guessing(_guess_winner)
    banned_solvers = r"\.(?:is_checkmate|is_stalemate|is_game_over|outcome|result)\s*\("

    def _deal(self, rng: Random, share: float) -> Problem:
        """Checkmates and stalemates with equal material. The side to move is withheld: a mated side always is."""
        label = self.answers[int(3 * share)]
        while True:
            board = _cornered_black_king(rng, with_check=label != "draw")
            if not board.is_valid() or not (board.is_stalemate() if label == "draw" else board.is_checkmate()):
                continue
            board = board.mirror() if label == "black" or (label == "draw" and rng.random() < 0.5) else board
            if _results(board.board_fen()) == [label]:
                return {"variables": {"fen": board.board_fen()}, "label": label}

    def _read_task(self, fields: dict[str, Any], folder: Path) -> Problem:
        fen = field(fields, "fen", str).strip()
        try:
            _chess().Board(fen)
        except ValueError as error:
            raise ValueError(f"fen: {str(error)[:120]}") from error
        return {"variables": {"fen": fen}, "label": label_among(fields, self.answers)}

    def _begin(self, problem: Problem) -> None:
        _chess()  # only the end needs it, but a missing extra must not cost a model's turns
        super()._begin(problem)

    def _question(self) -> str:
        return (
            "A game of chess ended in this position. Who won: white, black, or is it a draw? The position is in "
            f'FEN, and already defined as a variable:\nfen = "{self.problem["variables"]["fen"]}"'
        )

    def _solve(self) -> list[str]:
        """Where the rules leave a game open, any result is possible. The one that material favours comes first."""
        fen = self.problem["variables"]["fen"]
        return _results(fen) or sorted(self.answers, key=lambda answer: answer != _ahead(fen))

    def _reader(self) -> AnswerReader:
        return RESULT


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
    return "white" if lead > 0 else "black" if lead < 0 else "draw"


def _cornered_black_king(rng: Random, with_check: bool) -> Any:
    """A black king whose rook and bishop are pinned and whose pawns are blocked, perhaps with one piece moved."""
    while True:
        file, rank, other_file, other_rank = (rng.choice((0, 7)) for _ in range(4))
        dx, dy = (1 if file == 0 else -1), (1 if rank == 0 else -1)
        (ux, uy), far, near = rng.choice(((dx, 0), (0, dy))), rng.randint(2, 7), rng.randint(2, 6)
        pieces = [(file, rank, "k"), (other_file, other_rank, "K")]
        pieces += [(file + ux, rank + uy, "b"), (file + far * ux, rank + far * uy, "R")]
        pieces += [(file + dx, rank + dy, "r"), (file + near * dx, rank + near * dy, "B")]
        beside_king = file + dx * rng.randint(0, 2), min(max(rank + dy * rng.randint(1, 3), 2), 6)
        for x, y in [beside_king, *((rng.randrange(8), rng.randint(2, 6)) for _ in range(rng.randint(1, 3)))]:
            pieces += [(x, y, "p"), (x, y - 1, "P")]
        if with_check:
            index = rng.choice((3, 5))
            pieces[index] = rng.randrange(8), rng.randrange(8), pieces[index][2]
            pieces[index - 1] = (
                pieces[index - 1] if rng.random() < 0.5 else (rng.randrange(8), rng.randrange(8), pieces[index - 1][2])
            )
        if len({piece[:2] for piece in pieces}) == len(pieces):
            chess = _chess()
            board = chess.Board("8/8/8/8/8/8/8/8 b - - 0 1")
            board.set_piece_map({8 * y + x: chess.Piece.from_symbol(symbol) for x, y, symbol in pieces})
            return board


ChessVectorEnv = sync_batch(ChessEnv)
