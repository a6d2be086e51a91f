"""The drawing of a graph, with numbered nodes."""

import functools
import itertools
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np
from PIL import Image

from sketchenv.canvas.lettering import ADVANCE, write
from sketchenv.canvas.shapes import Drawing, Point, curve, ring
from sketchenv.envs.sketchpad.generators.graphs import Matrix, grid_columns, is_short
from sketchenv.envs.sketchpad.sketches import AMBER, BLUE, GREY, INK, RED, SIDE
from sketchenv.sandbox.notebook import MAX_PICTURE_SIDE

LAYOUTS = ("circle", "grid", "spring")
MARGIN, OUTLINE, CENTRE = 0.06, 0.003, 0.5 + 0.5j
NODE, PAPER = (225, 235, 250), (255, 255, 255)
ROUNDS, ROUNDS_WITH_EDGES = 200, 150  # of the spring layout
SPACING = 0.75  # between nodes, as a share of that of a full grid
CLEARANCE = 0.55  # between a node and an edge that is not its own, as a share of the spacing


def places_in(layout: str, matrix: Matrix) -> np.ndarray:
    """Each node's (x, y), from 0 to 1."""
    size, columns = len(matrix), grid_columns(len(matrix))
    if layout == "circle":
        places = np.array(ring(0, 0, [1] * size))
    elif layout == "grid":
        places = np.array([(node % columns, node // columns) for node in range(size)], float)
    else:
        places = _spring_places(np.array(matrix) + np.transpose(matrix) > 0)
    centred = places - (places.min(0) + places.max(0)) / 2
    return 0.5 + centred * (1 - 2 * MARGIN) / np.maximum(np.ptp(places, axis=0), 1e-9)


def standard_layout(matrix: Matrix) -> str:
    """A grid if every edge is then short, and otherwise a circle."""
    rows, columns = np.divmod(np.array(matrix).nonzero(), grid_columns(len(matrix)))
    return "grid" if all(map(is_short, (rows[0] - rows[1]).tolist(), (columns[0] - columns[1]).tolist())) else "circle"


def draw_graph(
    matrix: Matrix,
    layout: str,
    nodes: Collection[int] = (),
    edges: Sequence[Sequence[int]] = (),
    has_capacities: bool = False,
    title: str = "",
) -> np.ndarray:
    """The graph of an adjacency `matrix` in one of the `LAYOUTS`, as a uint8 picture.

    `nodes` and `edges` are marked. With `has_capacities`, edges are arrows that show the matrix's entries.
    """
    side = SIDE
    if len(matrix) > 36:
        side = SIDE * 2 if has_capacities else SIDE * 3 // 2
    places = [complex(*place) for place in places_in(layout, matrix)]
    radius = min(0.036, 0.7 / len(matrix) if layout == "circle" else 0.17 / math.sqrt(len(matrix)))
    radius = max(radius, 0.018)  # under that, a number cannot be read
    closest = min((abs(a - b) for a, b in itertools.combinations(places, 2)), default=1)
    shrink = min(1, closest / (2.2 * (radius + OUTLINE)))  # crowded nodes get a larger picture, and do not touch
    side, radius = min(round(side / shrink), MAX_PICTURE_SIDE), radius * shrink
    drawing, marked = Drawing(side, side), {frozenset(edge) for edge in edges}
    links = [(a, b) for a, b in np.argwhere(matrix).tolist() if places[a] != places[b]]
    if not has_capacities:
        links = sorted({(min(link), max(link)) for link in links})

    plain_colour = GREY if has_capacities else INK
    for a, b in links:
        path = [_xy(places[a]), _xy(places[b])]
        if layout == "circle" and not has_capacities and 1 < b - a < len(matrix) - 1:
            # A short chord bends inwards, or it would run through the nodes that it skips.
            middle = (places[a] + places[b]) / 2
            path = curve(path[0], _xy(CENTRE + (middle - CENTRE) * 0.6), path[1], pieces=12)
        if frozenset((a, b)) in marked:
            drawing.trace(path, 0.009 * shrink, RED)
        else:
            drawing.trace(path, 2 / side, plain_colour)
        if has_capacities:
            _draw_arrowhead(drawing, places[a], places[b], radius, 13 / side)

    labels: list[_Label] = []
    if has_capacities:
        labels += [_capacity_label(drawing, matrix[a][b], places[a], places[b], radius) for a, b in links]
    for node, place in enumerate(places):
        drawing.circle(*_xy(place), radius + OUTLINE * shrink, INK)
        drawing.circle(*_xy(place), radius, AMBER if node in nodes else NODE)
        labels.append(_Label(str(node), *_xy(place), radius * (0.85 if node < 100 else 0.6), INK))
    write(drawing, title, 0.04, 0.04, 0.05, RED)
    return _with_labels(drawing.pixels, labels)


class _Label(NamedTuple):
    text: str
    x: float
    y: float
    height: float
    colour: tuple[int, int, int]


def _capacity_label(drawing: Drawing, capacity: int, start: complex, end: complex, radius: float) -> _Label:
    """Clear a patch on an arrow, and return the label that goes there."""
    x, y = _xy(start + 0.42 * (end - start))  # off the middle, so that crossing or opposite arrows' labels stay apart
    text, height = str(capacity), 0.72 * radius
    half_width, half_height = 0.55 * height * len(text), 0.65 * height
    drawing.box(x - half_width, y - half_height, x + half_width, y + half_height, PAPER)
    return _Label(text, x, y, height, BLUE)


def _with_labels(pixels: np.ndarray, labels: list[_Label]) -> np.ndarray:
    picture, side = Image.fromarray(pixels), len(pixels)
    for text, x, y, height, colour in labels:
        mask = _text_mask(text, round(height * side, 1))
        picture.paste(colour, (round(x * side - mask.width / 2), round(y * side - mask.height / 2)), mask)
    return np.asarray(picture)


@functools.lru_cache(maxsize=1024)
def _text_mask(text: str, height: float) -> Image.Image:
    """A graph has hundreds of numbers, and pasting one is ten times faster than writing it. `height` is in pixels."""
    width = math.ceil(height * (ADVANCE * len(text) + 0.5))
    drawing = Drawing(math.ceil(1.5 * height), width)
    write(drawing, text, 0.5, 0.5, height / width, (0, 0, 0))
    return Image.fromarray(255 - drawing.pixels[..., 0])


def _draw_arrowhead(drawing: Drawing, start: complex, end: complex, radius: float, length: float) -> None:
    direction = (end - start) / abs(end - start)
    tip = end - direction * radius
    corners = [tip, tip + direction * length * complex(-1, 0.4), tip + direction * length * complex(-1, -0.4)]
    drawing.polygon([_xy(corner) for corner in corners], INK)


def _xy(place: complex) -> Point:
    return place.real, place.imag


def _spring_places(is_edge: np.ndarray) -> np.ndarray:
    """Each node's (x, y), from 0 to 1, so that none covers another. `is_edge` is a symmetric matrix of booleans."""
    size, graph = len(is_edge), nx.from_numpy_array(is_edge)
    hops = nx.floyd_warshall_numpy(graph)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() / 2 + 2  # or separate parts would drift off
    lengths = hops**0.7  # so a long path curls, where a straight one would not fit
    start = nx.spring_layout(graph, seed=0)
    settled = nx.kamada_kawai_layout(graph, {a: dict(enumerate(row)) for a, row in enumerate(lengths)}, start)
    places = np.array(list(settled.values()))
    places = (places - places.min(0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    places += np.random.default_rng(0).normal(0, 1e-3, places.shape)  # nodes in one place have no direction to part in

    edges, spacing = np.argwhere(np.triu(is_edge, 1)), SPACING / np.sqrt(size)
    is_sparse = len(edges) <= 3 * size  # a denser graph leaves no room between its edges
    for done in range(ROUNDS):
        points = places @ [1, 1j]
        moves = _pushes(points[:, None] - points, spacing).sum(1)
        if is_sparse and done < ROUNDS_WITH_EDGES:
            moves += _off_the_edges(points, edges, CLEARANCE * spacing)
        places = np.clip(places + np.column_stack([moves.real, moves.imag]) / 2, 0, 1)
    return places


def _pushes(offsets: np.ndarray, least: float) -> np.ndarray:
    """What each complex offset lacks of the `least` length."""
    lengths = abs(offsets)
    return offsets * np.maximum(least - lengths, 0) / np.maximum(lengths, 1e-9)


def _off_the_edges(points: np.ndarray, edges: np.ndarray, least: float) -> np.ndarray:
    """Moves that part each node from the edges that pass it, which would seem to end there."""
    starts, ends = points[edges.T]
    along = ((points[:, None] - starts) / (ends - starts + 1e-12)).real
    pushes = _pushes(points[:, None] - starts - along * (ends - starts), least) * ((along > 0.01) & (along < 0.99))
    moves = pushes.sum(1)
    np.subtract.at(moves, edges[:, 0], (pushes * (1 - along)).sum(0))
    np.subtract.at(moves, edges[:, 1], (pushes * along).sum(0))
    return moves
