"""Questions about graphs given as adjacency matrices: connectivity, maximum flow and isomorphism."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import networkx as nx
import numpy as np
from typing_extensions import override

from sketchenv.chat.answers.readers import AnswerReader, Choice, Number
from sketchenv.core.tasks import Problem
from sketchenv.envs.sketchpad.generators.flows import FLOW_LEVELS, FLOWS, flow_network
from sketchenv.envs.sketchpad.generators.graph_pairs import cubic_graph_pair, small_graph_pair
from sketchenv.envs.sketchpad.generators.graphs import Matrix, grid_columns
from sketchenv.envs.sketchpad.generators.trees import cut_tree, two_scattered_trees
from sketchenv.envs.sketchpad.question import TEST_TASKS, QuestionEnv
from sketchenv.envs.sketchpad.question_files import field, label_among
from sketchenv.envs.sketchpad.shortcuts import Rule
from sketchenv.envs.sketchpad.sketches.graphs import LAYOUTS, draw_graph, standard_layout
from sketchenv.envs.zoom import ZOOM
from sketchenv.tools import Argument, InvalidCall, Tool, list_of, whole_number
from sketchenv.vector.making import batch_of

MAX_NODES = 200
CONNECTED = Choice("yes", "no", spellings={"true": "yes", "false": "no"})
ISOMORPHIC = Choice("true", "false", spellings={"yes": "true", "no": "false"})
_NODE = whole_number(0, MAX_NODES)
DRAW_GRAPH = Tool(
    "draw_graph",
    "Draw the graph, with some nodes and edges marked.",
    (
        Argument.choice("layout", "circle and grid place the nodes in the order of their numbers", LAYOUTS),
        Argument("nodes", "to mark, or [] for none", "a list of node numbers", list_of(_NODE, 0, MAX_NODES)),
        Argument(
            "edges", "to mark, or [] for none", "a list of [node, node] pairs", list_of(list_of(_NODE, 2, 2), 0, 500)
        ),
    ),
)
DRAW_EITHER_GRAPH = Tool(
    DRAW_GRAPH.name,
    "Draw one of the graphs, with some nodes and edges marked.",
    (Argument.choice("graph", "which one", ("G", "H")), *DRAW_GRAPH.arguments),
)
# For each level: nodes, and whether edges cross. Level 3 has 12 to 16 scattered nodes.
TREES = {1: (4, False), 2: (9, False), 4: (42, False), 5: (64, False), 6: (100, True)}
SMALL_GRAPH_NODES = {1: 4, 2: 6}
# For each level: nodes, the shortest cycle allowed, and the length up to which both graphs have as many cycles.
CUBIC_GRAPHS = {3: (12, 3, 4), 4: (16, 3, 5), 5: (24, 4, 5), 6: (36, 6, 6)}


class GraphEnv(QuestionEnv):
    """The base of the questions about graphs. A problem's variables are a matrix and two nodes, or two matrices."""

    drawing_tools: ClassVar = (DRAW_GRAPH, ZOOM)
    small_levels: ClassVar = {1: 24, 2: TEST_TASKS}
    has_capacities: ClassVar[bool] = False

    @override
    def _first_picture(self, given: Problem) -> np.ndarray:
        matrix, *nodes = given["variables"].values()
        return draw_graph(matrix, standard_layout(matrix), nodes, has_capacities=self.has_capacities)

    @override
    def _draw(self, tool: Tool, values: dict[str, Any]) -> np.ndarray:
        name, nodes, edges = values.get("graph", ""), values["nodes"], values["edges"]
        matrix = self.problem["variables"][f"adjacency_matrix_{name}" if name else "adjacency_matrix"]
        if max([0, *nodes, *itertools.chain(*edges)]) >= len(matrix):
            raise InvalidCall(f"The nodes are numbered from 0 to {len(matrix) - 1}.")
        if missing := [[a, b] for a, b in edges if not (matrix[a][b] or matrix[b][a])]:
            raise InvalidCall(f"There is no edge {missing[0]} to mark.")
        return draw_graph(matrix, values["layout"], nodes, edges, self.has_capacities, name)

    def _listing(self, has_code: bool) -> str:
        lines = (f"{name} = {value}" for name, value in self.problem["variables"].items())
        heading = "Nodes count from 0. These variables are already defined:" if has_code else "Nodes count from 0."
        return "\n".join([heading, *lines])


def _guess_connected(problem: Problem) -> str:
    """Yes, unless one of the nodes has no edge."""
    matrix, *nodes = problem["variables"].values()
    return "yes" if all(any(matrix[node]) for node in nodes) else "no"


def _within(matrix: np.ndarray, node: int, edges: int) -> np.ndarray:
    """For each node, whether it is at most that many `edges` on from `node`."""
    is_near = np.arange(len(matrix)) == node
    for _ in range(edges):
        is_near |= matrix[is_near].any(0)
    return is_near


def joined_within(edges: int) -> Rule:
    """The rule that says yes only if a path of at most that many `edges` joins the nodes."""

    def rule(given: Problem) -> str:
        matrix, first, second = given["variables"].values()
        return "yes" if _within(np.array(matrix), first, edges)[second] else "no"

    return rule


def _guess_cut_off(given: Problem) -> str:
    """Yes, unless a node's whole tree is within two edges of it, and lacks the other node."""
    rows, first, second = given["variables"].values()
    for node, other in (first, second), (second, first):
        near, further = (_within(np.array(rows), node, edges) for edges in (2, 3))
        if (near == further).all() and not near[other]:
            return "no"
    return "yes"


class ConnectivityEnv(GraphEnv):
    """Does a path join two nodes of a graph: yes (action 0) or no (1)?"""

    answers = ("yes", "no")
    rules: ClassVar = {
        "a node with no edge": _guess_connected,
        "a path of up to 3 edges": joined_within(3),
        "a tree that ends within 2 edges": _guess_cut_off,
    }
    banned_solvers = r"\b(?:has_path|\w*shortest_path\w*|\w*connected_components?|descendants|node_connectivity)\b"

    @classmethod
    @override
    def _deal(cls, rng: Random, level: int, share: float, split: str) -> Problem:
        label = cls.answers[int(2 * share)]
        if level in TREES:
            matrix, first, second = cut_tree(rng, *TREES[level], label == "yes")
        else:
            matrix, first, second = two_scattered_trees(rng, label == "yes")
        return {
            "variables": {"adjacency_matrix": matrix, "query_node_1": first, "query_node_2": second},
            "label": label,
        }

    @override
    def describe_level(self, level: int) -> str:
        if level not in TREES:
            return "12 to 16 nodes, numbered at random"
        nodes, has_crossings = TREES[level]
        return f"{nodes} nodes on a grid, with edges that cross" if has_crossings else f"{nodes} nodes on a grid"

    @property
    @override
    def is_generated(self) -> bool:
        """Its tasks carry no mark, but they all have the edges of two trees."""
        matrix = self.problem["variables"]["adjacency_matrix"]
        return self.problem_source.is_generated and np.count_nonzero(matrix) == 2 * (len(matrix) - 2)

    @classmethod
    @override
    def _read_task(cls, fields: dict[str, Any], folder: Path) -> Problem:
        return {
            "variables": _read_graph(fields, "query_node_1", "query_node_2"),
            "label": label_among(fields, cls.answers),
        }

    @override
    def question(self, has_code: bool) -> str:
        _, first, second = self.problem["variables"].values()
        asked = f"Does a path join nodes {first} and {second} in this undirected graph, yes or no?"
        return f"{asked}\n{self._listing(has_code)}"

    @override
    def _solve(self) -> list[str]:
        matrix, *nodes = self.problem["variables"].values()
        return ["yes" if nx.has_path(_graph(matrix), *nodes) else "no"]

    @override
    def _reader(self) -> AnswerReader:
        return CONNECTED


def _guess_flow(problem: Problem) -> int:
    matrix, source, sink = problem["variables"].values()
    return min(sum(matrix[source]), sum(row[sink] for row in matrix))


def _least_plain_cut(given: Problem) -> int:
    """Of the cuts close round the source or the sink, and those between two columns of the grid."""
    rows, source, sink = given["variables"].values()
    matrix, nodes, columns = np.array(rows), np.arange(len(rows)), grid_columns(len(rows))
    sides = [*_surroundings(matrix, source), *(~side for side in _surroundings(matrix.T, sink))]
    sides += [nodes % columns <= column for column in range(columns - 1)]
    source_sides = ((side | (nodes == source)) & (nodes != sink) for side in sides)
    greatest_answer = [level.least_flow + FLOWS - 1 for level in FLOW_LEVELS.values() if level.nodes == len(rows)]
    return min(greatest_answer + [int(matrix[side][:, ~side].sum()) for side in source_sides])


def _surroundings(matrix: np.ndarray, node: int) -> list[np.ndarray]:
    """Masks of the nodes within 0, 1 and 2 edges of `node`, and of it with one or two of its neighbours."""
    pairs = itertools.combinations_with_replacement(np.flatnonzero(matrix[node]).tolist(), 2)
    with_a_pair = [np.isin(range(len(matrix)), [node, *pair]) for pair in pairs]
    return [_within(matrix, node, edges) for edges in range(3)] + with_a_pair


class MaxFlowEnv(GraphEnv):
    """What is the maximum flow through a network? The array action is that number, up to 99."""

    answers = range(100)
    rules: ClassVar = {"the source's or the sink's capacity": _guess_flow, "the least plain cut": _least_plain_cut}
    has_capacities = True
    small_levels: ClassVar = {1: TEST_TASKS, 2: TEST_TASKS}
    banned_solvers = r"\b(?:max(?:imum)?_flow\w*|min(?:imum)?_cut\w*|edmonds_karp|preflow_push|dinitz|linprog)\b"

    @classmethod
    @override
    def _deal(cls, rng: Random, level: int, share: float, split: str) -> Problem:
        label = FLOW_LEVELS[level].least_flow + int(FLOWS * share)
        matrix, source, sink = flow_network(rng, FLOW_LEVELS[level], label)
        variables = {"adjacency_matrix": matrix, "source_node": source, "sink_node": sink}
        return {"variables": variables, "generated": True, "label": label}

    @override
    def describe_level(self, level: int) -> str:
        nodes, _, has_rival_cuts = FLOW_LEVELS[level]
        return f"{nodes} nodes, with many narrow cuts" if has_rival_cuts else f"{nodes} nodes"

    @classmethod
    @override
    def _read_task(cls, fields: dict[str, Any], folder: Path) -> Problem:
        variables = _read_graph(fields, "source_node", "sink_node")
        if variables["source_node"] == variables["sink_node"]:
            raise ValueError("sink_node is the same as source_node")
        return {"variables": variables, "label": _whole(fields, "label", 10**12)}

    @override
    def question(self, has_code: bool) -> str:
        _, source, sink = self.problem["variables"].values()
        return (
            f"In this directed graph, entry [i][j] is the capacity from node i to node j. What is the maximum flow "
            f"from node {source} to node {sink}?\n{self._listing(has_code)}"
        )

    @override
    def _solve(self) -> list[int]:
        return [_maximum_flow(*self.problem["variables"].values())]

    @override
    def _reader(self) -> AnswerReader:
        return Number(whole=True)


def _comparing(invariant: Callable[[np.ndarray], Any]) -> Rule:
    def rule(given: Problem) -> str:
        first, second = (invariant(np.array(matrix)) for matrix in given["variables"].values())
        return "true" if first == second else "false"

    return rule


def equal_closed_walks(edges: int) -> Rule:
    """The rule that compares how many closed walks of that many `edges` the graphs have: the trace of a power."""
    return _comparing(lambda matrix: np.linalg.matrix_power(matrix.astype(float), edges).trace())


def _short_walks_by_node(matrix: np.ndarray) -> list[tuple[int, ...]]:
    return sorted(zip(*(np.linalg.matrix_power(matrix, edges).diagonal() for edges in (2, 3, 4)), strict=True))


class IsomorphismEnv(GraphEnv):
    """Are two graphs isomorphic: true (action 0) or false (1)?"""

    answers = ("true", "false")
    rules: ClassVar = {
        "equal degrees": _comparing(lambda matrix: sorted(matrix.sum(1).tolist())),
        "equal triangles": equal_closed_walks(3),
        "equal closed walks of four edges": equal_closed_walks(4),
        "equal triangles and squares at each node": _comparing(_short_walks_by_node),
    }
    small_levels: ClassVar = {1: 24, 2: TEST_TASKS, 3: TEST_TASKS}
    drawing_tools: ClassVar = (DRAW_EITHER_GRAPH, ZOOM)
    banned_solvers = r"\b(?:\w*isomorphi\w+\s*\(|GraphMatcher|weisfeiler_lehman\w*|vf2\w*)"

    @classmethod
    @override
    def _deal(cls, rng: Random, level: int, share: float, split: str) -> Problem:
        label = cls.answers[int(2 * share)]
        if level in CUBIC_GRAPHS:
            first, second = cubic_graph_pair(rng, *CUBIC_GRAPHS[level], label == "true")
        else:
            first, second = small_graph_pair(rng, SMALL_GRAPH_NODES[level], label == "true")
        variables = {"adjacency_matrix_G": first, "adjacency_matrix_H": second}
        return {"variables": variables, "generated": True, "label": label}

    @override
    def describe_level(self, level: int) -> str:
        if level in SMALL_GRAPH_NODES:
            return f"{SMALL_GRAPH_NODES[level]} nodes"
        nodes, shortest_cycle, _ = CUBIC_GRAPHS[level]
        graphs = f"{nodes} nodes of degree 3"
        return f"{graphs}, with no cycle under {shortest_cycle} edges" if shortest_cycle > 3 else graphs

    @override
    def _first_picture(self, given: Problem) -> np.ndarray:
        matrices = zip("GH", given["variables"].values(), strict=True)
        return np.hstack([draw_graph(matrix, "circle", title=name) for name, matrix in matrices])

    @classmethod
    @override
    def _read_task(cls, fields: dict[str, Any], folder: Path) -> Problem:
        variables = {name: _read_matrix(fields, name) for name in ("adjacency_matrix_G", "adjacency_matrix_H")}
        return {"variables": variables, "label": label_among(fields, cls.answers)}

    @override
    def question(self, has_code: bool) -> str:
        return f"Are the undirected graphs G and H isomorphic, true or false?\n{self._listing(has_code)}"

    @override
    def _solve(self) -> list[str]:
        return [str(nx.vf2pp_is_isomorphic(*map(_graph, self.problem["variables"].values()))).lower()]

    @override
    def _reader(self) -> AnswerReader:
        return ISOMORPHIC


def _graph(matrix: Matrix) -> nx.Graph:
    return nx.from_numpy_array(np.array(matrix))


def _maximum_flow(matrix: Matrix, source: int, sink: int) -> int:
    network = nx.from_numpy_array(np.array(matrix), create_using=nx.DiGraph)
    return int(nx.maximum_flow_value(network, source, sink, capacity="weight"))


def _read_graph(fields: dict[str, Any], *nodes: str) -> dict[str, Any]:
    matrix = _read_matrix(fields, "adjacency_matrix")
    return {"adjacency_matrix": matrix, **{name: _whole(fields, name, len(matrix) - 1) for name in nodes}}


def _read_matrix(fields: dict[str, Any], name: str) -> Matrix:
    value = field(fields, name, str | list)
    try:
        matrix = np.array(json.loads(value) if isinstance(value, str) else value, float)
        is_square = matrix.ndim == 2 and 0 < len(matrix) == matrix.shape[1] <= MAX_NODES
        if is_square and ((matrix >= 0) & (matrix < 1e9) & (matrix == matrix.round())).all():
            return matrix.astype(int).tolist()
    except (ValueError, TypeError, RecursionError, OverflowError):
        pass
    raise ValueError(f"{name} must be a square matrix of whole numbers from 0 up, with at most {MAX_NODES} rows")


def _whole(fields: dict[str, Any], name: str, most: int) -> int:
    text = str(field(fields, name, int | float | str)).strip().removesuffix(".0")
    if not text.isdecimal() or len(text) > 15 or int(text) > most:
        raise ValueError(f"{name} must be a whole number from 0 to {most}, not {text!r:.40}")
    return int(text)


connectivity_batch = batch_of(ConnectivityEnv)
max_flow_batch = batch_of(MaxFlowEnv)
isomorphism_batch = batch_of(IsomorphismEnv)
