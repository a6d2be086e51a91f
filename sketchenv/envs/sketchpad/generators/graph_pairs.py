"""Two graphs that are isomorphic, or nearly so."""

import itertools
from collections import Counter
from collections.abc import Sequence
from random import Random

import numpy as np

from sketchenv.canvas.jit import kernel
from sketchenv.envs.sketchpad.generators.graphs import Edge, Matrix, matrix_of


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
            if shared := sorted((same.keys() & other.keys()) - {0}):
                return shown, (same if are_isomorphic else other)[rng.choice(shared)]


def _chords(rng: Random, size: int, shortest_cycle: int) -> list[Edge]:
    """A chord at every node of a ring, none of which closes a shorter cycle. Short ones would be landmarks."""
    while True:
        neighbours = [{(node - 1) % size, (node + 1) % size} for node in range(size)]
        free, chords = rng.sample(range(size), size), []
        while free:
            node = free.pop()
            near = {node}
            for _ in range(shortest_cycle - 2):
                near = near.union(*(neighbours[each] for each in near))
            far = [other for other in free if other not in near]
            if not far:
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
    numbers, path = np.full(size, -1), np.full(size, start)
    tried, depth = np.zeros(size, np.int64), 0  # at each depth, how many of the three neighbours
    numbers[start] = 0
    while depth < size - 1 or start not in neighbours[path[depth]]:
        if tried[depth] == 3:
            numbers[path[depth]], tried[depth] = -1, 0
            depth -= 1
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
