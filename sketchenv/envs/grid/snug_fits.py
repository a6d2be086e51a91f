"""Tiling's shortcut, which judges a placement by its own outline, and tries no further piece in thought."""

from collections.abc import Iterator

import numpy as np

from sketchenv.envs.grid.polyominoes import Placements


def trial_and_error(table: Placements, empty: np.ndarray, hand: list[int]) -> Iterator[frozenset[int]]:
    """The placements on the board after each move: the snuggest piece goes in, and the latest comes out when stuck.

    `empty` marks the board's empty cells, as bool (rows, columns), and `hand` holds the pieces' numbers.
    """
    cells = (table.masks[:, None] >> np.arange(empty.size) & 1).astype(bool).reshape(-1, *empty.shape)
    must_fill = len(hand) > 1

    def explore(placed: frozenset[int], empty: np.ndarray, options: np.ndarray) -> Iterator[frozenset[int]]:
        options = options[~(cells[options] & ~empty).any((1, 2))]
        snugness = (cells[options] * _closed_sides(empty)).sum((1, 2))
        options = options[np.argsort(-snugness, kind="stable")]
        for rank, option in enumerate(options.tolist()):
            untried = options[rank:]
            if must_fill and (cells[untried].any(0) != empty).any():  # nothing is left to try on some cell
                return
            rest = empty & ~cells[option]
            if must_fill and _has_odd_pocket(rest, int(cells[option].sum())):
                continue
            yield placed | {option}
            yield from explore(placed | {option}, rest, untried[table.pieces[untried] != table.pieces[option]])
            yield placed

    return explore(frozenset(), empty, np.flatnonzero(np.isin(table.pieces, hand)))


def _closed_sides(empty: np.ndarray) -> np.ndarray:
    """For each cell, how many of its four sides touch a filled cell or the board's edge."""
    closed = np.pad(~empty, 1, constant_values=True).astype(int)
    return closed[:-2, 1:-1] + closed[2:, 1:-1] + closed[1:-1, :-2] + closed[1:-1, 2:]


def _has_odd_pocket(empty: np.ndarray, piece_cells: int) -> bool:
    """Whether some group of empty cells has a size that no number of pieces has."""
    import scipy.ndimage  # here, so that making an env does not pay for it

    return bool((np.bincount(scipy.ndimage.label(empty)[0].ravel())[1:] % piece_cells).any())
