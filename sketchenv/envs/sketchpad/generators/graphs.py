"""Graphs that can be drawn without a tangle: their nodes are numbered along the rows of a grid, or around a ring."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from random import Random
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from sketchenv.canvas.jit import kernel

Edge = tuple[int, int]
Matrix = list[list[int]]


def matrix_of(size: int, edges: Iterable[Sequence[int]]) -> Matrix:
    matrix = [[0] * size for _ in range(size)]
    for a, b in edges:
        matrix[a][b] = matrix[b][a] = 1
    return matrix


def grid_columns(size: int) -> int:
    return math.ceil(math.sqrt(size))


def _grid_edges(rng: Random, size: int) -> list[Edge]:
    """The sides of a full grid's squares, and one diagonal of each, so that no two cross."""
    columns, edges = grid_columns(size), []
    for node in range(size):
        has_right, has_below = node % columns < columns - 1, node + columns < size
        edges += [(node, node + 1)] * has_right + [(node, node + columns)] * has_below
        if has_right and has_below:
            edges.append(rng.choice(((node, node + columns + 1), (node + columns, node + 1))))
    return edges


@functools.cache
def _crossing_edges(size: int) -> list[Edge]:
    """A king's and a knight's moves. Trees of these cross each other, and so do not keep to regions of their own."""
    places = [divmod(node, grid_columns(size)) for node in range(size)]
    return [
        (a, b)
        for a, b in itertools.combinations(range(size), 2)
        if is_short(places[a][0] - places[b][0], places[a][1] - places[b][1])
    ]


def is_short(down: int, across: int) -> bool:
    """Whether an edge that spans so many rows and columns of a grid is short, and passes through no other node."""
    return max(abs(down), abs(across)) <= 2 and math.gcd(down, across) == 1


def two_scattered_trees(rng: Random, are_joined: bool) -> tuple[Matrix, int, int]:
    """Always two trees, and nodes that are far apart if joined: no count or local look tells."""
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
    """A winding tree over a grid, less one edge: either on the long path between two nodes, or off it."""
    while True:
        parents = _winding_tree(rng, _crossing_edges(size) if has_crossings else _grid_edges(rng, size))
        ancestors = {node: set(_up_from(node, parents)) for node in range(size)}
        sizes = [sum(node in above for above in ancestors.values()) for node in range(size)]
        # An edge is named by its lower node. Cutting one of these leaves two sizeable trees.
        cuts = [node for node in parents if size // 5 <= sizes[node] <= size - size // 5]
        first, second = rng.sample(range(size), 2)
        path = ancestors[first] ^ ancestors[second]
        on_path, off_path = [cut for cut in cuts if cut in path], [cut for cut in cuts if cut not in path]
        if on_path and off_path and len(path) >= size // 3:
            cut = (rng.choice(on_path), rng.choice(off_path))[are_joined]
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


class FlowLevel(NamedTuple):
    nodes: int
    least_flow: int
    has_rival_cuts: bool = False  # many cuts across the middle are nearly the least


FLOW_LEVELS = {
    1: FlowLevel(4, 5),
    2: FlowLevel(6, 10),
    3: FlowLevel(12, 20),
    4: FlowLevel(16, 25),
    5: FlowLevel(25, 35),
    6: FlowLevel(100, 47, has_rival_cuts=True),
}
WIDE = 99
FLOWS, CAPACITY = 20, 30  # how many answers a level has, and the greatest capacity of an inner edge


def flow_network(rng: Random, level: FlowLevel, flow: int) -> tuple[Matrix, int, int]:
    """A network in which one edge's capacity can give each of the level's answers. It is set to give `flow`."""
    import scipy.sparse

    if level.has_rival_cuts:
        return _even_network(rng, level.nodes, flow)
    size, columns, most_flow = level.nodes, grid_columns(level.nodes), level.least_flow + FLOWS - 1

    def flow_with(network: Any, edge: int, capacity: int) -> int:
        kept, network.data[edge] = network.data[edge], capacity
        found = scipy.sparse.csgraph.maximum_flow(network, source, sink).flow_value
        network.data[edge] = kept
        return found

    while True:
        source, sink = rng.randrange(0, size, columns), rng.randrange(columns - 1, size, columns)
        capacities = np.zeros((size, size), np.int32)
        for a, b in _grid_edges(rng, size):
            is_reversed = rng.random() < (0.5 if b - a == columns else 0.1)  # most lead from left to right
            a, b = (b, a) if b == source or a == sink or (is_reversed and a != source and b != sink) else (a, b)
            is_outer = size > 6 and (a == source or b == sink)  # those are wide, or they would be the answer
            capacities[a, b] = rng.randint(1, CAPACITY) + is_outer * level.least_flow
        network = scipy.sparse.csr_array(capacities)
        if abs(flow_with(network, 0, network.data[0]) - level.least_flow - FLOWS // 2) > FLOWS:
            continue  # no one edge is likely to span the answers
        narrow = np.flatnonzero(network.data <= CAPACITY).tolist()
        for edge in rng.sample(narrow, len(narrow) // 2):
            without = flow_with(network, edge, 0)
            if (
                most_flow - CAPACITY <= without < level.least_flow
                and flow_with(network, edge, 2 * CAPACITY) > most_flow
            ):
                network.data[edge] = flow - without
                return network.toarray().tolist(), source, sink


def _even_network(rng: Random, size: int, flow: int) -> tuple[Matrix, int, int]:
    """The outer columns are wide, and the inner edges alike. One edge of the least cut is narrowed to give `flow`."""
    import scipy.sparse

    columns = grid_columns(size)
    source, sink = rng.randrange(0, size, columns), rng.randrange(columns - 1, size, columns)
    capacities = np.zeros((size, size), np.int32)
    for a, b in _grid_edges(rng, size):
        is_upright, is_outer = b - a == columns, a % columns in (0, columns - 1)
        if is_upright and is_outer:
            is_upwards = b <= source if a % columns == 0 else a >= sink
            capacities[(b, a) if is_upwards else (a, b)] = WIDE
        else:
            capacities[(b, a) if rng.random() < (0.5 if is_upright else 0.1) else (a, b)] = 1
    network = scipy.sparse.csr_array(capacities)
    inner = np.flatnonzero(network.data == 1).tolist()
    for _ in range(40):
        network.data[inner] = rng.choices(range(1, 15), k=len(inner))
        found = scipy.sparse.csgraph.maximum_flow(network, source, sink)
        if 0 <= (excess := found.flow_value - flow) <= 8:
            capacities = network.toarray()
            room = scipy.sparse.csr_array(capacities > found.flow.toarray())
            is_near = np.isin(range(size), scipy.sparse.csgraph.breadth_first_order(room, source)[0])
            if in_least_cut := np.argwhere(is_near[:, None] & ~is_near & (capacities > excess)).tolist():
                capacities[*rng.choice(in_least_cut)] -= excess
                return capacities.tolist(), source, sink
    return _even_network(rng, size, flow)  # those directions may not allow such a flow


def small_graph_pair(rng: Random, size: int, are_isomorphic: bool) -> tuple[Matrix, Matrix]:
    """Any graph, and the same one or the one that moving an edge makes, with other numbers."""
    pairs = list(itertools.combinations(range(size), 2))
    while True:
        spare, *edges = rng.sample(pairs, rng.randint(size - 1, size + 1))
        moved, names = [spare, *edges[1:]], rng.sample(range(size), size)
        if _walk_counts(size, edges) != _walk_counts(size, moved):
            second = [(names[a], names[b]) for a, b in (edges if are_isomorphic else moved)]
            return matrix_of(size, edges), matrix_of(size, second)


def cubic_graph_pair(
    rng: Random, size: int, shortest_cycle: int, shared_cycles: int, are_isomorphic: bool
) -> tuple[Matrix, Matrix]:
    """A ring with a chord at every node, and the same graph or the one that swapping two chords' ends makes.

    Both have as many cycles of each length up to `shared_cycles`. Each is numbered along another of its rings.
    """
    ring = [(node, (node + 1) % size) for node in range(size)]
    while True:
        chords = _chords(rng, size, shortest_cycle)
        walks = _walk_counts(size, ring + chords)
        for _ in range(size):
            (a, b), (c, d), *rest = rng.sample(chords, len(chords))
            swapped = [(a, c), (b, d), *rest]
            other_walks = _walk_counts(size, ring + swapped)  # a doubled edge changes the count of length 2
            if walks == other_walks or walks[: shared_cycles + 1] != other_walks[: shared_cycles + 1]:
                continue
            shown = _along_a_ring(rng, size, ring + chords)
            # The second graph's chords differ from the first's, and by as much for either answer.
            same, other = (_by_unlikeness(rng, shown, ring + each) for each in (chords, swapped))
            if shared := sorted(same.keys() & other.keys() - {0}):
                return shown, (same if are_isomorphic else other)[rng.choice(shared)]


def _chords(rng: Random, size: int, shortest_cycle: int) -> list[Edge]:
    """A chord at every node of a ring, none of which closes a shorter cycle. Short ones would be landmarks."""
    while True:
        neighbours = [{(node - 1) % size, (node + 1) % size} for node in range(size)]
        free, chords = rng.sample(range(size), size), []
        while free:
            near = {node := free.pop()}
            for _ in range(shortest_cycle - 2):
                near = near.union(*(neighbours[each] for each in near))
            if not (far := [other for other in free if other not in near]):
                break
            free.remove(far[0])
            neighbours[node].add(far[0])
            neighbours[far[0]].add(node)
            chords.append((node, far[0]))
        if 2 * len(chords) == size:
            return chords


def _by_unlikeness(rng: Random, shown: Matrix, edges: Sequence[Edge]) -> dict[int, Matrix]:
    """Some numberings of a graph along a ring, by how many of their chords have lengths that `shown` lacks."""
    numberings = (_along_a_ring(rng, len(shown), edges) for _ in range(2))
    return {(_chord_lengths(each) - _chord_lengths(shown)).total(): each for each in numberings}


def _walk_counts(size: int, edges: Sequence[Edge]) -> list[int]:
    """The closed walks of each length from 0. Graphs that differ in one are not isomorphic."""
    matrix = np.array(matrix_of(size, edges), float)  # exact for these counts, and faster than integers
    powers = itertools.accumulate([matrix] * 10, np.matmul, initial=np.eye(size))
    return [int(power.trace()) for power in powers]


def _along_a_ring(rng: Random, size: int, edges: Sequence[Edge]) -> Matrix:
    """The graph, renumbered along a random cycle through all of its nodes."""
    neighbours: list[list[int]] = [[] for _ in range(size)]
    for a, b in rng.sample(edges, len(edges)):
        neighbours[a].append(b)
        neighbours[b].append(a)
    numbers = _ring_numbers(np.array(neighbours), rng.randrange(size)).tolist()
    return matrix_of(size, [(numbers[a], numbers[b]) for a, b in edges])


@kernel
def _ring_numbers(neighbours: np.ndarray, start: int) -> np.ndarray:
    """Each node's place on the first cycle through all nodes that a depth-first search finds. One must exist."""
    size = len(neighbours)
    numbers, path, tried, depth = np.full(size, -1), np.full(size, start), np.zeros(size, np.int64), 0
    numbers[start] = 0
    while depth < size - 1 or start not in neighbours[path[depth]]:
        if tried[depth] == 3:
            numbers[path[depth]], tried[depth], depth = -1, 0, depth - 1
            continue
        node = neighbours[path[depth], tried[depth]]
        tried[depth] += 1
        if numbers[node] < 0:
            depth += 1
            path[depth], numbers[node] = node, depth
    return numbers


def _chord_lengths(matrix: Matrix) -> Counter[int]:
    gaps = abs(np.subtract(*np.array(matrix).nonzero()))
    return Counter(np.minimum(gaps, len(matrix) - gaps).tolist())
