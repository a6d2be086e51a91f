"""What the graph generators share. Their nodes are numbered along a grid's rows or a ring, so they draw untangled."""

import math
from collections.abc import Iterable, Sequence
from random import Random

Edge = tuple[int, int]
Matrix = list[list[int]]


def matrix_of(size: int, edges: Iterable[Sequence[int]]) -> Matrix:
    """The adjacency matrix of an undirected graph with `size` nodes and these `edges`."""
    matrix = [[0] * size for _ in range(size)]
    for a, b in edges:
        matrix[a][b] = matrix[b][a] = 1
    return matrix


def grid_columns(size: int) -> int:
    """How many columns a grid of `size` nodes has."""
    return math.ceil(math.sqrt(size))


def grid_edges(rng: Random, size: int) -> list[Edge]:
    """The sides of a full grid's squares, and one diagonal of each, so that no two cross."""
    columns, edges = grid_columns(size), []
    for node in range(size):
        has_right, has_below = node % columns < columns - 1, node + columns < size
        if has_right:
            edges.append((node, node + 1))
        if has_below:
            edges.append((node, node + columns))
        if has_right and has_below:
            edges.append(rng.choice(((node, node + columns + 1), (node + columns, node + 1))))
    return edges


def is_short(down: int, across: int) -> bool:
    """Whether an edge that spans so many rows and columns of a grid is short, and passes through no other node."""
    return max(abs(down), abs(across)) <= 2 and math.gcd(down, across) == 1
