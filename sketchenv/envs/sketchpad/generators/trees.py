"""Two trees, and two nodes that they do or do not join."""

import functools
import itertools
from collections.abc import Iterable
from random import Random

import networkx as nx

from sketchenv.envs.sketchpad.generators.graphs import Edge, Matrix, grid_columns, grid_edges, is_short, matrix_of


@functools.cache
def _crossing_edges(size: int) -> list[Edge]:
    """A king's and a knight's moves. Trees of these cross each other, and so do not keep to regions of their own."""
    places = [divmod(node, grid_columns(size)) for node in range(size)]
    return [
        (a, b)
        for a, b in itertools.combinations(range(size), 2)
        if is_short(places[a][0] - places[b][0], places[a][1] - places[b][1])
    ]


def two_scattered_trees(rng: Random, are_joined: bool) -> tuple[Matrix, int, int]:
    """The matrix of two trees, and two nodes, which are at least three edges apart if they are joined."""
    size = rng.randint(12, 16)
    while True:
        nodes, split = rng.sample(range(size), size), rng.randint(5, size - 5)
        trees = nodes[:split], nodes[split:]
        edges = [(tree[i], rng.choice(tree[max(i - 3, 0) : i])) for tree in trees for i in range(1, len(tree))]
        home = rng.randrange(2)
        # Both nodes are drawn alike for either answer, so their degrees say nothing.
        pairs = [(rng.choice(tree), rng.choice(tree)) for tree in trees]
        if all(nx.shortest_path_length(nx.Graph(edges), *pair) >= 3 for pair in pairs):
            return matrix_of(size, edges), pairs[home][0], pairs[home if are_joined else 1 - home][1]


def cut_tree(rng: Random, size: int, has_crossings: bool, are_joined: bool) -> tuple[Matrix, int, int]:
    """The matrix of a winding tree over a grid, less one edge, and two nodes.

    That edge is on the long path between them, or off it.
    """
    while True:
        parents = _winding_tree(rng, _crossing_edges(size) if has_crossings else grid_edges(rng, size))
        ancestors = {node: set(_up_from(node, parents)) for node in range(size)}
        sizes = [sum(node in above for above in ancestors.values()) for node in range(size)]
        # An edge is named by its lower node. Cutting one of these leaves two sizeable trees.
        cuts = [node for node in parents if size // 5 <= sizes[node] <= size - size // 5]
        first, second = rng.sample(range(size), 2)
        path = ancestors[first] ^ ancestors[second]
        on_path, off_path = [cut for cut in cuts if cut in path], [cut for cut in cuts if cut not in path]
        if on_path and off_path and len(path) >= size // 3:
            parting, harmless = rng.choice(on_path), rng.choice(off_path)  # both, so the pair shares its draws
            cut = harmless if are_joined else parting
            return matrix_of(size, [edge for edge in parents.items() if edge[0] != cut]), first, second


def _winding_tree(rng: Random, edges: list[Edge]) -> dict[int, int]:
    """Each node's parent in a depth-first spanning tree."""
    grid = nx.Graph(edges)
    trail, parents = [rng.randrange(len(grid))], {}
    seen = set(trail)
    while trail:
        if fresh := sorted(set(grid[trail[-1]]) - seen):
            node = rng.choice(fresh)
            parents[node] = trail[-1]
            seen.add(node)
            trail.append(node)
        else:
            trail.pop()
    return parents


def _up_from(node: int, parents: dict[int, int]) -> Iterable[int]:
    while node in parents:
        yield node
        node = parents[node]
