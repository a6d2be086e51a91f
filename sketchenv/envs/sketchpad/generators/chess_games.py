"""Chess positions from legal play, in which one side hunts the other's pieces and then its king.

A game stops where the hunter could give checkmate, give stalemate, or just miss either. Kernels play it, because that
takes thousands of moves. They never castle or take en passant, and end on no move that would allow it.

A board has 128 squares, `16 * rank + file`, so that a square is off it if `square & 0x88`. White pieces are positive.
"""

from typing import NamedTuple

import numpy as np

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.rng import below, uniform

PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING = range(1, 7)
LETTERS = ".PNBRQKkqrbnp"  # indexed by a piece, negative ones from the end
STEPS = (1, -1, 16, -16, 15, 17, -15, -17, 14, 18, 31, 33, -14, -18, -31, -33)  # a rook's, a bishop's, a knight's
FIRST_STEP, LAST_STEP = (0, 0, 8, 4, 0, 0, 0), (0, 0, 16, 8, 4, 8, 8)  # of those, for each piece
CHECKMATE, STALEMATE, CHECK_WITH_A_REPLY, ONE_MOVE_LEFT = range(4)
LONGEST_GAME, MOST_MOVES = 240, 256


class Level(NamedTuple):
    """What the positions of a level are like."""

    pieces: tuple[int, int]  # on the board at the end
    hunters: int = 0  # if not 0, play starts from two kings and this many more pieces
    is_subtle: bool = False  # the last move ends neither beside the king nor on its rank, where a FEN would show it
    hides_the_reply: bool = False  # after a near miss, the one legal move is not the king's


LEVELS = {
    1: Level((3, 4), hunters=2),
    2: Level((5, 7), hunters=4),
    3: Level((12, 32), is_subtle=True),
    4: Level((18, 32), is_subtle=True),
    5: Level((20, 32), is_subtle=True, hides_the_reply=True),
}


def position(seed: int, level: Level, ending: int) -> str:
    """The FEN after the last move that gives `ending`. The four endings of one seed differ in that move alone."""
    (fewest, most), hunters, is_subtle, hides_the_reply = level
    boards, side = _hunt(np.full(1, seed, np.uint64), fewest, most, hunters, is_subtle, hides_the_reply)
    ranks = ["".join(LETTERS[piece] for piece in rank[:8]) for rank in boards[ending].reshape(8, 16)[::-1]]
    placement = "/".join(ranks)
    for gap in range(8, 0, -1):
        placement = placement.replace("." * gap, str(gap))
    return f"{placement} {'w' if side > 0 else 'b'} - -"


@kernel
def _hunt(
    rng: np.ndarray, fewest: int, most: int, hunters: int, is_subtle: bool, hides_the_reply: bool
) -> tuple[np.ndarray, int]:
    """A board for each ending, and the side that is to move on them."""
    moves, replies = np.empty((MOST_MOVES, 2), np.int64), np.empty((MOST_MOVES, 2), np.int64)
    endings = np.empty((4, 128), np.int8)
    hunter = 1 if below(rng, 2) == 0 else -1
    while True:
        board, side = (_scattered(rng, hunter, hunters), hunter) if hunters else (_initial(), 1)
        for _ in range(LONGEST_GAME):
            count, pieces = _legal_moves(board, side, moves, MOST_MOVES), np.count_nonzero(board)
            if not count or pieces < fewest:
                break
            is_cornered = side == hunter and pieces <= most and _legal_moves(board, -side, replies, 5) < 5
            if is_cornered and _find_endings(rng, board, side, moves[:count], endings, is_subtle, hides_the_reply):
                return endings, -hunter
            start, end = moves[_choose(rng, board, moves[:count], side == hunter)]
            _move(board, start, end)
            side = -side


@kernel
def _initial() -> np.ndarray:
    board = np.zeros(128, np.int8)
    for file, piece in enumerate((ROOK, KNIGHT, BISHOP, QUEEN, KING, BISHOP, KNIGHT, ROOK)):
        board[file], board[16 + file], board[96 + file], board[112 + file] = piece, PAWN, -PAWN, -piece
    return board


@kernel
def _scattered(rng: np.ndarray, hunter: int, hunters: int) -> np.ndarray:
    """Two kings and the hunter's pieces, with the hunter to move and neither king in check."""
    while True:
        board = np.zeros(128, np.int8)
        for piece in (KING, -KING, QUEEN, ROOK, KNIGHT, BISHOP):
            if np.count_nonzero(board) < 2 + hunters:
                board[16 * below(rng, 8) + below(rng, 8)] = hunter * piece
        has_both_kings = np.count_nonzero(np.abs(board) == KING) == 2
        if has_both_kings and not _is_attacked(board, _king_of(board, -hunter), hunter):
            return board


@inlined
def _choose(rng: np.ndarray, board: np.ndarray, moves: np.ndarray, is_hunter: bool) -> int:
    """The hunter takes pieces and spares pawns, which can be blocked. The prey pushes its pawns, and seldom takes."""
    chosen, total = 0, 0.0
    for index in range(len(moves)):
        mover, taken = abs(board[moves[index, 0]]), abs(board[moves[index, 1]])
        if is_hunter and taken > PAWN:
            weight = 100.0
        elif taken:
            weight = 0.02
        elif not is_hunter and mover == PAWN:
            weight = 3.0
        else:
            weight = 1.0
        total += weight
        if uniform(rng) * total < weight:
            chosen = index
    return chosen


@kernel
def _find_endings(
    rng: np.ndarray,
    board: np.ndarray,
    side: int,
    moves: np.ndarray,
    endings: np.ndarray,
    is_subtle: bool,
    hides_the_reply: bool,
) -> bool:
    """Fill in `endings`, each from a random move that gives it, and say whether all four were found."""
    found, replies, king = np.zeros(4, np.int64), np.empty((MOST_MOVES, 2), np.int64), _king_of(board, -side)
    for start, end in moves:
        is_next_to_the_king = max(abs(end // 16 - king // 16), abs(end % 16 - king % 16)) == 1
        if board[end] or abs(board[start]) == PAWN or (is_subtle and (is_next_to_the_king or end // 16 == king // 16)):
            continue  # so the endings have the same pieces, and none allows en passant
        _move(board, start, end)
        count, is_check = _legal_moves(board, -side, replies, 2), _is_attacked(board, king, side)
        ending = -1
        if count == 0:
            ending = CHECKMATE if is_check else STALEMATE
        elif count == 1 and is_check:
            ending = CHECK_WITH_A_REPLY
        elif count == 1 and not (hides_the_reply and replies[0, 0] == king):
            ending = ONE_MOVE_LEFT
        if ending >= 0:
            found[ending] += 1
            if below(rng, found[ending]) == 0:
                endings[ending] = board
        _move(board, end, start)
    return found.min() > 0


@inlined
def _move(board: np.ndarray, start: int, end: int) -> None:
    promotes = abs(board[start]) == PAWN and end // 16 in (0, 7)
    board[end], board[start] = board[start] * (QUEEN if promotes else 1), 0


@inlined
def _king_of(board: np.ndarray, side: int) -> int:
    square = 0
    while board[square] != side * KING:
        square += 1
    return square


@kernel
def _is_attacked(board: np.ndarray, square: int, side: int) -> bool:
    """Whether a piece of `side` attacks the square."""
    for index, step in enumerate(STEPS):
        other = square + step
        while index < 8 and not other & 0x88 and not board[other]:
            other += step
        if other & 0x88 or board[other] * side <= 0:
            continue
        piece, is_adjacent = abs(board[other]), other == square + step
        if piece == PAWN and is_adjacent and step in (-15 * side, -17 * side):
            return True
        if FIRST_STEP[piece] <= index < LAST_STEP[piece] and (is_adjacent or piece != KING):
            return True
    return False


@kernel
def _legal_moves(board: np.ndarray, side: int, moves: np.ndarray, enough: int) -> int:
    """Write each move's start and end into `moves`, and return their number. It may stop at `enough`."""
    count, king = 0, _king_of(board, side)
    for start in range(128):
        piece = board[start] * side
        if piece <= 0 or count >= enough:
            continue
        if piece == PAWN:
            ahead = start + 16 * side
            for end in (ahead - 1, ahead + 1):
                if not end & 0x88 and board[end] * side < 0:
                    count = _add_if_safe(board, start, end, king, moves, count)
            if not board[ahead]:
                count = _add_if_safe(board, start, ahead, king, moves, count)
                if start // 16 == (1 if side > 0 else 6) and not board[ahead + 16 * side]:
                    count = _add_if_safe(board, start, ahead + 16 * side, king, moves, count)
        for index in range(FIRST_STEP[piece], LAST_STEP[piece]):
            end = start + STEPS[index]
            while not end & 0x88 and board[end] * side <= 0:
                count = _add_if_safe(board, start, end, end if piece == KING else king, moves, count)
                if board[end] or piece in (KNIGHT, KING):
                    break
                end += STEPS[index]
    return count


@inlined
def _add_if_safe(board: np.ndarray, start: int, end: int, king: int, moves: np.ndarray, count: int) -> int:
    """`king` is where the mover's king will stand."""
    piece, taken = board[start], board[end]
    board[start], board[end] = 0, piece
    is_safe = not _is_attacked(board, king, -1 if piece > 0 else 1)
    board[start], board[end] = piece, taken
    moves[count, 0], moves[count, 1] = start, end
    return count + 1 if is_safe else count
