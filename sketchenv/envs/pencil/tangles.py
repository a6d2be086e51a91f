"""A *tangle*: a page of tiles, each with two arcs, which is warped so that it shows no lattice.

Arcs meet at *joints*, the middles of the tiles' sides. On the lattice a tile is 2 wide, so a joint is a pair of
integers (x, y), of which one is odd.
"""

from random import Random

import numpy as np

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.core.tasks import Problem

TILES = "/\\-|"  # two turns as each leans, or a crossing with that line on top
RISING, FALLING, ACROSS_ON_TOP, DOWN_ON_TOP = range(4)
AMPLITUDE, WAVELENGTH, PHASE = range(3)  # of each of a warp's shears, which take turns along x and y
SHEARS = 6
SLOPES = (0.27, 0.27, 0.2)  # the most by which each pair of shears tilts a line
LONGEST = 1.2  # of the lengths of a level's curves, over the least
MARGIN = 0.03


def generate(side: int, arcs: int, crossings: float, seed: int) -> Problem:
    """A tangle of `side` by `side` tiles, in which the curve from `start` has `arcs` arcs, or up to a fifth more."""
    rng = Random(f"tangle/{side}/{seed}")
    bounds, starts = np.cumsum([1 - crossings, 1 - crossings, crossings]) / 2, _border(side)
    while True:
        draws = np.frombuffer(rng.randbytes(side * side), np.uint8).reshape(side, side) / 256
        tiles = np.searchsorted(bounds, draws, "right").astype(np.uint8)
        lengths = _lengths(tiles, starts)
        if len(fitting := starts[(arcs <= lengths) & (lengths <= LONGEST * arcs)]):
            break
    warp = []
    for slope, shortest in zip(SLOPES, (10, 18, max(side, 30)), strict=True):
        for _ in "xy":
            wavelength = shortest * rng.uniform(1, 1.5)
            warp.append([round(value, 3) for value in (slope * wavelength / 8, wavelength, rng.random())])
    rows = [row.tobytes().decode() for row in np.frombuffer(TILES.encode(), np.uint8)[tiles]]
    return {"tiles": rows, "start": fitting[int(rng.random() * len(fitting))].tolist(), "warp": warp}


def tiles_of(problem: Problem) -> np.ndarray:
    """A problem's tiles as uint8 (side, side), each an index into `TILES`."""
    indices = "".join(problem["tiles"]).encode().translate(bytes.maketrans(TILES.encode(), bytes(range(len(TILES)))))
    return np.frombuffer(bytearray(indices), np.uint8).reshape(len(problem["tiles"]), -1)


def is_on_border(joint: list[int], side: int) -> bool:
    """Whether a curve can start at this `joint`, on a page of `side` tiles."""
    return joint in _border(side).tolist()


def _border(side: int) -> np.ndarray:
    along = range(1, 2 * side, 2)
    return np.array([joint for at in along for edge in (0, 2 * side) for joint in ((at, edge), (edge, at))])


@kernel
def follow_curve(tiles: np.ndarray, x: int, y: int) -> np.ndarray:
    """The joints, (arcs + 1, 2), of the curve that enters the page at the joint (`x`, `y`)."""
    edge, joints = 2 * len(tiles), [(x, y)]
    across, down = (x == 0) - (x == edge), (y == 0) - (y == edge)
    while 0 < x + across < edge and 0 < y + down < edge:
        x, y = x + across, y + down  # the tile's middle
        tile = tiles[y // 2, x // 2]
        if tile == RISING:
            across, down = -down, -across
        elif tile == FALLING:
            across, down = down, across
        x, y = x + across, y + down
        joints.append((x, y))
    return np.array(joints)


@kernel
def _lengths(tiles: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.array([len(follow_curve(tiles, x, y)) - 1 for x, y in starts])


@inlined
def _shift(shear: np.ndarray, place: float) -> float:
    """A wave made of parabolas. Unlike a sine, it has the same bits on every machine."""
    turns = place / shear[WAVELENGTH] + shear[PHASE]
    offset = turns - np.floor(turns) - 0.5
    return shear[AMPLITUDE] * 8 * offset * (1 - 2 * abs(offset))


@inlined
def to_page(warp: np.ndarray, x: float, y: float) -> tuple[float, float]:
    """Where a point of the lattice lies on the page, from 0 to 1. `warp` is as `fitted_warp` gives it."""
    for index in range(0, SHEARS, 2):
        x += _shift(warp[index], y)
        y += _shift(warp[index + 1], x)
    scale, left, top = warp[SHEARS]
    return left + scale * x, top + scale * y


@inlined
def to_lattice(warp: np.ndarray, x: float, y: float) -> tuple[float, float]:
    """The exact inverse of `to_page`. Shears can be undone one by one, and crowd no part of the page."""
    scale, left, top = warp[SHEARS]
    x, y = (x - left) / scale, (y - top) / scale
    for index in range(SHEARS - 2, -1, -2):
        y -= _shift(warp[index + 1], x)
        x -= _shift(warp[index], y)
    return x, y


@kernel
def on_page(warp: np.ndarray, points: np.ndarray) -> np.ndarray:
    """`to_page` for (n, 2) `points`."""
    placed = np.empty(points.shape)
    for index in range(len(points)):
        placed[index, 0], placed[index, 1] = to_page(warp, float(points[index, 0]), float(points[index, 1]))
    return placed


def fitted_warp(problem: Problem) -> np.ndarray:
    """A problem's shears, and then a row with the scale and the offsets that centre the tangle on the page."""
    side = len(problem["tiles"])
    warp = np.array([*problem["warp"], (1, 0, 0)], np.float64)
    border = on_page(warp, _border(side))
    low, high = border.min(0) - 0.3, border.max(0) + 0.3  # an arc may bulge past its joints
    scale = (1 - 2 * MARGIN) / (high - low).max()
    warp[SHEARS] = scale, *(0.5 - scale * (low + high) / 2)
    return warp


@inlined
def along_arc(x0: int, y0: int, x1: int, y1: int, share: float) -> tuple[float, float]:
    """The lattice's point at a `share` of the way along the arc between two joints: nearly a quarter circle."""
    if x0 == x1 or y0 == y1:
        return x0 + share * (x1 - x0), y0 + share * (y1 - y0)
    middle_x, middle_y = (x0, y1) if x0 % 2 else (x1, y0)
    first, bend, last = (1 - share) ** 2, 1.4142 * share * (1 - share), share**2
    total = first + bend + last
    return (first * x0 + bend * middle_x + last * x1) / total, (first * y0 + bend * middle_y + last * y1) / total


def strokes_along(warp: np.ndarray, arcs: np.ndarray) -> np.ndarray:
    """For each of (n, 4) `arcs`, given by their joints, the quadratic curve on the page that follows it: (n, 3, 2)."""
    start, middle, end = (on_page(warp, _along_each(arcs, share)) for share in (0.0, 0.5, 1.0))
    return np.stack([start, 2 * middle - (start + end) / 2, end], 1)


@kernel
def _along_each(arcs: np.ndarray, share: float) -> np.ndarray:
    points = np.empty((len(arcs), 2))
    for index, (x0, y0, x1, y1) in enumerate(arcs):
        points[index, 0], points[index, 1] = along_arc(x0, y0, x1, y1, share)
    return points


@kernel
def arcs_of(tiles: np.ndarray) -> np.ndarray:
    """Every arc's joints, (2 * tiles, 4), row by row. Of a crossing's two, the second passes under."""
    arcs = np.empty((2 * tiles.size, 4), np.int64)
    for row, column in np.ndindex(tiles.shape):
        x, y, tile = 2 * column + 1, 2 * row + 1, tiles[row, column]
        left, top, right, bottom = (x - 1, y), (x, y - 1), (x + 1, y), (x, y + 1)
        if tile == RISING:
            first, second = left + top, right + bottom
        elif tile == FALLING:
            first, second = left + bottom, right + top
        else:
            first, second = (left + right, top + bottom) if tile == ACROSS_ON_TOP else (top + bottom, left + right)
        index = 2 * (row * len(tiles) + column)
        for place in range(4):
            arcs[index, place], arcs[index + 1, place] = first[place], second[place]
    return arcs
