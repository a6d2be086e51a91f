"""Networks on a grid, with a given maximum flow."""

from random import Random
from typing import Any, NamedTuple

import numpy as np

from sketchenv.envs.sketchpad.generators.graphs import Matrix, grid_columns, grid_edges


class FlowLevel(NamedTuple):
    """The size of a level's networks, and the least of its answers."""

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
    """The capacities, source and sink of a network whose maximum flow is `flow`.

    One edge's capacity could give any of the level's answers.
    """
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
        for a, b in grid_edges(rng, size):
            is_reversed = rng.random() < (0.5 if b - a == columns else 0.1)  # most lead from left to right
            must_turn, may_turn = b == source or a == sink, a != source and b != sink
            if must_turn or (is_reversed and may_turn):
                a, b = b, a
            capacities[a, b] = rng.randint(1, CAPACITY)
            if size > 6 and (a == source or b == sink):  # those are wide, or they would be the answer
                capacities[a, b] += level.least_flow
        network = scipy.sparse.csr_array(capacities)
        if abs(flow_with(network, 0, network.data[0]) - level.least_flow - FLOWS // 2) > FLOWS:
            continue  # no one edge is likely to span the answers
        narrow = np.flatnonzero(network.data <= CAPACITY).tolist()
        for edge in rng.sample(narrow, len(narrow) // 2):
            without = flow_with(network, edge, 0)
            can_give_the_least = most_flow - CAPACITY <= without < level.least_flow
            if can_give_the_least and flow_with(network, edge, 2 * CAPACITY) > most_flow:
                network.data[edge] = flow - without
                return network.toarray().tolist(), source, sink


def _even_network(rng: Random, size: int, flow: int) -> tuple[Matrix, int, int]:
    """The outer columns are wide, and the inner edges alike. One edge of the least cut is narrowed to give `flow`."""
    import scipy.sparse

    columns = grid_columns(size)
    source, sink = rng.randrange(0, size, columns), rng.randrange(columns - 1, size, columns)
    capacities = np.zeros((size, size), np.int32)
    for a, b in grid_edges(rng, size):
        is_upright, is_outer = b - a == columns, a % columns in (0, columns - 1)
        if is_upright and is_outer:
            is_upwards = b <= source if a % columns == 0 else a >= sink
            capacities[(b, a) if is_upwards else (a, b)] = WIDE
        else:
            is_reversed = rng.random() < (0.5 if is_upright else 0.1)
            capacities[(b, a) if is_reversed else (a, b)] = 1
    network = scipy.sparse.csr_array(capacities)
    inner = np.flatnonzero(network.data == 1).tolist()
    for _ in range(40):
        network.data[inner] = rng.choices(range(1, 15), k=len(inner))
        found = scipy.sparse.csgraph.maximum_flow(network, source, sink)
        excess = found.flow_value - flow
        if 0 <= excess <= 8:
            capacities = network.toarray()
            room = scipy.sparse.csr_array(capacities > found.flow.toarray())
            is_near = np.isin(range(size), scipy.sparse.csgraph.breadth_first_order(room, source)[0])
            if in_least_cut := np.argwhere(is_near[:, None] & ~is_near & (capacities > excess)).tolist():
                capacities[*rng.choice(in_least_cut)] -= excess
                return capacities.tolist(), source, sink
    return _even_network(rng, size, flow)  # those directions may not allow such a flow
