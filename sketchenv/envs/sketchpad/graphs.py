"""Questions about graphs given as adjacency matrices: connectivity, maximum flow and isomorphism."""

import itertools
import json
from pathlib import Path
from random import Random
from typing import Any

import networkx as nx
import numpy as np

from sketchenv.chat.answers.quantities import Number
from sketchenv.chat.answers.readers import AnswerReader, Choice, said_of
from sketchenv.core.tasks import Problem
from sketchenv.envs.sketchpad.question import QuestionEnv, field, guessing, label_among
from sketchenv.vector.sync import sync_batch

Matrix = list[list[int]]
MAX_NODES = 200
_NODE = r"(?:nodes? )?\d+"
_NODES = rf"they|them|(?:the |these )?(?:two |query )*nodes|{_NODE}(?: and {_NODE})?"
_BETWEEN = rf"(?: (?:between|joining|connecting|that joins|that connects) (?:{_NODES})| from {_NODE} to {_NODE})?"
_TO = rf"(?: (?:to|with|from) (?:{_NODE}|each other)| by (?:a|any) path)?"
_PATH = rf"(?:such )?(?:valid )?(?:path|route){_BETWEEN}"
_EXISTS = rf"(?:exists|does exist|can be found|(?:joins|connects) (?:{_NODES})){_BETWEEN}"
_THERE_IS = "there (?:is|exists|does exist)"
_LIE_IN = rf"(?:(?:{_NODES}) (?:are|lie|belong) )?(?:in |to )?"
CONNECTED = Choice(
    {
        "yes": "|".join(
            [
                "true",
                said_of(_NODES, "connected|reachable|joined") + _TO,
                rf"{_THERE_IS} an?y? {_PATH}|(?:a )?{_PATH} {_EXISTS}",
                rf"{_LIE_IN}the same (?:connected )?component",
            ]
        ),
        "no": "|".join(
            [
                "false",
                said_of(_NODES, "disconnected|unconnected|unreachable") + _TO,
                rf"(?:{_THERE_IS} )?no {_PATH}(?: {_EXISTS})?",
                rf"{_LIE_IN}(?:different|separate) (?:connected )?components",
            ]
        ),
    },
    two_sided=True,
)
_GRAPHS = "they|g|(?:the |these )?(?:two )?graphs(?: g and h)?|g and h"
_MAPPING = "isomorphism(?: between (?:them|g and h))?"
ISOMORPHIC = Choice(
    {
        "true": "|".join(
            [
                "yes|isomorphic = true",
                said_of(_GRAPHS, "isomorphic(?: to h)?"),
                rf"{_THERE_IS} an {_MAPPING}|an {_MAPPING} (?:exists|does exist)",
            ]
        ),
        "false": "|".join(
            [
                "no|isomorphic = false",
                said_of(_GRAPHS, "non[ -]?isomorphic"),
                rf"(?:{_THERE_IS} )?no {_MAPPING}(?: exists)?",
            ]
        ),
    },
    two_sided=True,
)


def _guess_connected(problem: Problem) -> str:
    """Yes, unless one of the nodes has no edge."""
    matrix, *nodes = problem["variables"].values()
    return "yes" if all(any(matrix[node]) for node in nodes) else "no"


class ConnectivityEnv(QuestionEnv):
    __doc__ = f"Does a path join two nodes: yes (action 0) or no (1)?\n\n    {QuestionEnv.__doc__}"
    answers = ("yes", "no")
    baselines = guessing(_guess_connected)
    banned_solvers = r"\b(?:has_path|\w*shortest_path\w*|\w*connected_components?|descendants|node_connectivity)\b"

    def _deal(self, rng: Random, share: float) -> Problem:
        """Always two trees, and nodes that are far apart if joined: no count or local look tells."""
        label, size = self.answers[int(2 * share)], rng.randint(12, 16)
        while True:
            nodes, split = rng.sample(range(size), size), rng.randint(5, size - 5)
            trees = nodes[:split], nodes[split:]
            matrix = _matrix(
                size, [(tree[i], rng.choice(tree[max(i - 3, 0) : i])) for tree in trees for i in range(1, len(tree))]
            )
            home = rng.randrange(2)
            # Both nodes are drawn alike for either answer, so their degrees say nothing.
            pairs = [(rng.choice(tree), rng.choice(tree)) for tree in trees]
            if all(nx.shortest_path_length(_graph(matrix), *pair) >= 3 for pair in pairs):
                first, second = pairs[home][0], pairs[home if label == "yes" else 1 - home][1]
                return {
                    "variables": {"adjacency_matrix": matrix, "query_node_1": first, "query_node_2": second},
                    "label": label,
                }

    def _read_task(self, fields: dict[str, Any], folder: Path) -> Problem:
        return {
            "variables": _read_graph(fields, "query_node_1", "query_node_2"),
            "label": label_among(fields, self.answers),
        }

    def _question(self) -> str:
        _, first, second = self.problem["variables"].values()
        return f"Does a path join nodes {first} and {second} in this undirected graph, yes or no?\n{_listing(self)}"

    def _solve(self) -> list[str]:
        matrix, *nodes = self.problem["variables"].values()
        return ["yes" if nx.has_path(_graph(matrix), *nodes) else "no"]

    def _reader(self) -> AnswerReader:
        return CONNECTED


def _guess_flow(problem: Problem) -> int:
    return _outer_cut(*problem["variables"].values())


class MaxFlowEnv(QuestionEnv):
    __doc__ = f"What is the maximum flow? The action is the number, up to 99.\n\n    {QuestionEnv.__doc__}"
    answers = range(100)
    baselines = guessing(_guess_flow)
    banned_solvers = r"\b(?:max(?:imum)?_flow\w*|min(?:imum)?_cut\w*|edmonds_karp|preflow_push|dinitz|linprog)\b"

    def _deal(self, rng: Random, share: float) -> Problem:
        """The minimum cut is inside the graph, so the source's and the sink's edges overstate the flow."""
        label = 5 + int(20 * share)
        while True:
            size = rng.randint(6, 8)
            source, *inner, sink = rng.sample(range(size), size)
            near, far, matrix = inner[: len(inner) // 2], inner[len(inner) // 2 :], [[0] * size for _ in range(size)]
            crossing = rng.sample(list(itertools.product(near, far)), 3)
            marks = [0, *sorted(rng.sample(range(1, label), 2)), label]
            others: list[Any] = [*((source, node) for node in near), *((node, sink) for node in far)]
            others += [rng.sample(near, 2), rng.sample(far, 2), (rng.choice(far), rng.choice(near))]
            for a, b in others:
                matrix[a][b] = rng.randint(2, label + 3)
            for (a, b), (low, high) in zip(crossing, itertools.pairwise(marks), strict=True):
                matrix[a][b] = high - low
            if _outer_cut(matrix, source, sink) > label == _maximum_flow(matrix, source, sink):
                return {
                    "variables": {"adjacency_matrix": matrix, "source_node": source, "sink_node": sink},
                    "label": label,
                }

    def _read_task(self, fields: dict[str, Any], folder: Path) -> Problem:
        variables = _read_graph(fields, "source_node", "sink_node")
        if variables["source_node"] == variables["sink_node"]:
            raise ValueError("sink_node is the same as source_node")
        return {"variables": variables, "label": _whole(fields, "label", 10**12)}

    def _question(self) -> str:
        _, source, sink = self.problem["variables"].values()
        return (
            f"In this directed graph, entry [i][j] is the capacity from node i to node j. What is the maximum flow "
            f"from node {source} to node {sink}?\n{_listing(self)}"
        )

    def _solve(self) -> list[int]:
        return [_maximum_flow(*self.problem["variables"].values())]

    def _reader(self) -> AnswerReader:
        return Number(whole=True)


def _guess_isomorphic(problem: Problem) -> str:
    """Compares the degree sequences."""
    first, second = (sorted(map(sum, matrix)) for matrix in problem["variables"].values())
    return str(first == second).lower()


class IsomorphismEnv(QuestionEnv):
    __doc__ = f"Are two graphs isomorphic: true (action 0) or false (1)?\n\n    {QuestionEnv.__doc__}"
    answers = ("true", "false")
    baselines = guessing(_guess_isomorphic)
    banned_solvers = r"\b(?:\w*isomorphi\w+\s*\(|GraphMatcher|weisfeiler_lehman\w*|vf2\w*)"

    def _deal(self, rng: Random, share: float) -> Problem:
        """Swapping the ends of edges keeps every degree, and may or may not change the graph."""
        label, size = self.answers[int(2 * share)], rng.randint(7, 9)
        while True:
            edges = rng.sample(list(itertools.combinations(range(size), 2)), size + rng.randint(2, 5))
            (a, b), (c, d), *rest = edges
            first, swapped = _matrix(size, edges), [(a, d), (c, b), *rest]
            is_simple = len({a, b, c, d}) == 4 and not (first[a][d] or first[c][b])
            graphs = _graph(first), _graph(_matrix(size, swapped))
            if is_simple and all(map(nx.is_connected, graphs)) and not nx.is_isomorphic(*graphs):
                names = rng.sample(range(size), size)
                second = _matrix(size, [(names[u], names[v]) for u, v in (edges if label == "true" else swapped)])
                return {"variables": {"adjacency_matrix_G": first, "adjacency_matrix_H": second}, "label": label}

    def _read_task(self, fields: dict[str, Any], folder: Path) -> Problem:
        variables = {name: _read_matrix(fields, name) for name in ("adjacency_matrix_G", "adjacency_matrix_H")}
        return {"variables": variables, "label": label_among(fields, self.answers)}

    def _question(self) -> str:
        return f"Are the undirected graphs G and H isomorphic, true or false?\n{_listing(self)}"

    def _solve(self) -> list[str]:
        return [str(nx.vf2pp_is_isomorphic(*map(_graph, self.problem["variables"].values()))).lower()]

    def _reader(self) -> AnswerReader:
        return ISOMORPHIC


def _listing(env: QuestionEnv) -> str:
    lines = (f"{name} = {value}" for name, value in env.problem["variables"].items())
    return "\n".join(["Nodes count from 0. These variables are already defined:", *lines])


def _matrix(size: int, edges: list[tuple[int, int]]) -> Matrix:
    matrix = [[0] * size for _ in range(size)]
    for a, b in edges:
        matrix[a][b] = matrix[b][a] = 1
    return matrix


def _graph(matrix: Matrix) -> nx.Graph:
    return nx.from_numpy_array(np.array(matrix))


def _maximum_flow(matrix: Matrix, source: int, sink: int) -> int:
    network = nx.from_numpy_array(np.array(matrix), create_using=nx.DiGraph)
    return int(nx.maximum_flow_value(network, source, sink, capacity="weight"))


def _outer_cut(matrix: Matrix, source: int, sink: int) -> int:
    return min(sum(matrix[source]), sum(row[sink] for row in matrix))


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


ConnectivityVectorEnv = sync_batch(ConnectivityEnv)
MaxFlowVectorEnv = sync_batch(MaxFlowEnv)
IsomorphismVectorEnv = sync_batch(IsomorphismEnv)
