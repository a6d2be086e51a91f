"""A spring layout in which no node covers another."""

import networkx as nx
import numpy as np

ROUNDS, ROUNDS_WITH_EDGES = 200, 150
SPACING = 0.75  # between nodes, as a share of that of a full grid
CLEARANCE = 0.55  # between a node and an edge that is not its own, as a share of the spacing


def spring_places(is_edge: np.ndarray) -> np.ndarray:
    """Each node's (x, y), from 0 to 1, given a symmetric matrix of booleans."""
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
