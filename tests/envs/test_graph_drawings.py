"""A drawn graph can be read: no node covers another."""

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
import scipy.ndimage
from helpers import id_of

from sketchenv.envs.sketchpad.sketches.graphs import LAYOUTS, NODE, draw_graph, places_in


def whole_nodes(picture):
    """The patches of a node's colour that are about as large as the largest, with their digits filled in."""
    patches, _ = scipy.ndimage.label(scipy.ndimage.binary_fill_holes((picture == NODE).all(2)))
    spans = [min(part.stop - part.start for part in box) for box in scipy.ndimage.find_objects(patches)]
    return sum(span >= 0.85 * max(spans) for span in spans)


@pytest.mark.parametrize("level", range(1, 7))
@pytest.mark.parametrize("name", ["Connectivity", "MaxFlow", "Isomorphism"])
def test_springs_keep_nodes_apart_and_off_the_edges_of_others(name, level):
    matrix = next(iter(gym.make(id_of(name), split="test").generate_at(level, 7)["variables"].values()))
    points, (starts, ends) = places_in("spring", matrix) @ [1, 1j], np.nonzero(matrix)
    assert np.sort(abs(points[:, None] - points))[:, 1].min() > 0.6 / np.sqrt(len(matrix))
    for start, end in zip(starts, ends, strict=True):
        others = np.delete(points, [start, end])
        assert abs(others[:, None] - np.linspace(points[start], points[end], 50)).min() > 0.2 / np.sqrt(len(matrix))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "graph",
    [nx.empty_graph(1), nx.path_graph(2), nx.empty_graph(9), nx.complete_graph(20), nx.star_graph(99)],
    ids=str,
)
def test_every_node_shows_whole_in_every_layout(graph, layout):
    assert whole_nodes(draw_graph(nx.to_numpy_array(graph, dtype=int).tolist(), layout)) == len(graph)
