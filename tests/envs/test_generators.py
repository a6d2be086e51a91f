"""The generated questions, at every level, against independent solvers."""

import collections
import itertools
import re

import chess
import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
import sympy
from helpers import EVERY_LEVEL, id_of

from sketchenv.envs import SUITES
from sketchenv.envs.sketchpad.generators import chess_games
from sketchenv.envs.sketchpad.generators.constructions import NOTE, _rebuild, plainly

CHANCE = {"Geometry": 0, "MaxFlow": 1 / 20, "Vision": 1 / 6, "Connectivity": 1 / 2, "Isomorphism": 1 / 2}
# The shortcut's score on each level's test split, in percent. Less would flatter every agent's scaled score.
SHORTCUTS = {
    "Geometry": (49, 35, 32, 20, 6, 2),
    "Parity": (100, 100, 67, 67, 67, 67),
    "Convexity": (100, 94, 80, 78, 67, 67),
    "Connectivity": (100, 96, 87, 48, 55, 49),
    "MaxFlow": (100, 99, 62, 48, 40, 7),
    "Isomorphism": (100, 100, 68, 58, 51, 50),
    "Chess": (67, 67, 72, 75, 82),
    "Vision": (98, 21, 17, 17, 19, 16),
}
X = sympy.Symbol("x", real=True)


def problems(name, count):
    """Training tasks, with the levels in turn."""
    env = gym.make(id_of(name), level="all", size=16)
    return [(env.reset(options={"task": task}), env.problem)[1] for task in range(count)]


@pytest.mark.parametrize(("env_id", "level"), [each for each in EVERY_LEVEL if each[0] in SUITES["sketchpad"]])
def test_labels_are_balanced_and_the_expert_and_the_shortcut_earn_their_scores_without_them(env_id, level):
    name = env_id.split("-")[1]
    env, chance = gym.make(env_id, level=level, split="test"), CHANCE.get(name, 1 / 3)
    labels, guessed = collections.Counter(), 0
    for task in range(env.num_tasks):
        env.reset(options={"task": task})
        labels[env.problem["label"]] += 1
        start = env.snapshot()
        env.problem = {**env.problem, "label": "hidden"}
        guess, answer = next(env.baselines.controls["shortcut"](env, 0)), env.expert()
        env.restore(start)
        assert env.step(answer)[1] == 1
        env.restore(start)
        guessed += env.step(guess)[1]
    assert max(labels.values()) / env.num_tasks <= chance + 0.03
    assert 100 * guessed / env.num_tasks == pytest.approx(SHORTCUTS[name][level - 1], abs=1.5)


def test_function_labels_agree_with_sympy():
    for problem in problems("Parity", 36):
        f, x = sympy.lambdify(X, sympy.parse_expr(problem["formula"], {"x": X})), np.array([0.77, 1.3, 2.1])
        gaps = {"even": f(x) - f(-x), "odd": f(x) + f(-x)}
        assert next((name for name in gaps if abs(gaps[name]).max() < 1e-11), "neither") == problem["label"]
    for problem in problems("Convexity", 24):
        bend = sympy.lambdify(X, sympy.parse_expr(problem["formula"], {"x": X}).diff(X, 2))
        low, _, high = problem["domain"].split("<")
        signs = set(np.sign(bend(np.linspace(float(low), float(high), 5000))))
        assert signs == {"convex": {1}, "concave": {-1}, "neither": {1, -1}}[problem["label"]]


def test_a_flow_is_the_optimum_of_its_linear_program_and_no_outer_cut():
    for task, problem in enumerate(problems("MaxFlow", 36)):
        matrix, source, sink = problem["variables"].values()
        graph = nx.from_numpy_array(np.array(matrix), create_using=nx.DiGraph)
        inflows = nx.incidence_matrix(graph, oriented=True).toarray()
        inner = np.delete(inflows, [source, sink], 0)
        bounds = [(0, capacity) for *_, capacity in graph.edges(data="weight")]
        best = scipy.optimize.linprog(inflows[source], A_eq=inner, b_eq=np.zeros(len(inner)), bounds=bounds)
        assert round(-best.fun) == problem["label"]
        assert task % 6 < 2 or problem["label"] < min(sum(matrix[source]), np.sum(matrix, 0)[sink])


def test_connectivity_agrees_with_scipy_and_always_has_two_trees():
    for problem in problems("Connectivity", 60):
        matrix, first, second = problem["variables"].values()
        count, parts = scipy.sparse.csgraph.connected_components(np.array(matrix))
        assert (count, parts[first] == parts[second]) == (2, problem["label"] == "yes")


def test_isomorphism_agrees_with_brute_force_and_large_graphs_share_their_short_cycles():
    for problem in problems("Isomorphism", 36):
        first, second = map(np.array, problem["variables"].values())
        if len(first) <= 6:
            orders = map(list, itertools.permutations(range(len(first))))
            is_same = any((first[order][:, order] == second).all() for order in orders)
        else:
            graphs = nx.Graph(first), nx.Graph(second)
            is_same = nx.is_isomorphic(*graphs)
            assert {*first.sum(0), *second.sum(0)} == {3}
            assert len({tuple(sorted(map(len, nx.simple_cycles(graph, 4)))) for graph in graphs}) == 1
        assert is_same == (problem["label"] == "true")


@pytest.mark.parametrize("level", chess_games.LEVELS.values())
def test_the_four_chess_endings_are_legal_and_differ_in_one_move(level):
    kings = set()
    for seed in range(12):
        boards = [chess.Board(chess_games.position(seed, level, ending)) for ending in range(4)]
        assert all(
            board.is_valid() and level.pieces[0] <= len(board.piece_map()) <= level.pieces[1] for board in boards
        )
        replies = [sum(move.promotion in (None, chess.QUEEN) for move in board.legal_moves) for board in boards]
        assert list(zip(map(chess.Board.is_check, boards), replies, strict=True)) == [(1, 0), (0, 0), (1, 1), (0, 1)]
        assert all(len(boards[0].piece_map().items() ^ board.piece_map().items()) <= 4 for board in boards)
        kings.add(boards[0].king(boards[0].turn))
    assert len(kings) >= 5


def test_the_chess_kernel_finds_the_moves_that_python_chess_finds(rng):
    board, moves = chess.Board(), np.empty((256, 2), np.int64)
    for _ in range(600):
        board = chess.Board() if board.is_game_over() else board
        board.castling_rights, board.ep_square, squares = 0, None, np.zeros(128, np.int8)
        for square, piece in board.piece_map().items():
            squares[square + (square & ~7)] = piece.piece_type * (1 if piece.color else -1)
        count = chess_games._legal_moves(squares, 1 if board.turn else -1, moves, 256)
        legal = list(board.legal_moves)
        assert set(map(tuple, (moves[:count] + (moves[:count] & 7)) // 2)) == {
            (m.from_square, m.to_square) for m in legal
        }
        board.push(legal[rng.integers(len(legal))])


def test_geometry_figures_meet_their_statements():
    """Each sentence, as conditions on the drawn points, which are rounded to hundredths."""

    def cross(a, b, c, d):
        return abs(np.sin(np.angle((b - a) / (d - c))))

    def dot(a, b, c, d):
        return abs(np.cos(np.angle((b - a) / (d - c))))

    conditions = {
        "midpoint": lambda m, a, b: [abs(a + b - 2 * m) / 10],
        "third": lambda m, a, b, _: [abs(3 * (m - a) - (b - a)) / 10],
        "foot": lambda f, p, a, b: [dot(f, p, a, b), cross(f, a, a, b)],
        "reflection": lambda r, p, a, b: [dot(r, p, a, b), abs(r - a) / abs(p - a) - 1],
        "lines": lambda a, b, c, d, m: [cross(a, m, a, b), cross(c, m, c, d)],
        "bisector": lambda a, v, b, _, __, m: [np.angle((m - v) ** 2 / (a - v) / (b - v)), cross(a, m, a, b)],
        "meets the line": lambda a, b, c, d, m: [cross(a, m, a, b), cross(c, m, c, d)],
        "parallel": lambda p, a, b, c, d, m: [cross(p, m, a, b), cross(c, m, c, d)],
        "tangent": lambda p, o, t, m, *_: [
            dot(p, m, o, m),
            abs(m - o) / abs(t - o) - 1,
            ((m - o) / (p - o)).imag * ((t - o) / (p - o)).imag < 0,
        ],
    }
    env, used = gym.make(id_of("Geometry"), level="all", size=16), set()
    for task in range(120):
        env.reset(options={"task": task})
        points = {name: complex(*place) for name, place in env.problem["figure"]["points"].items()}
        for sentence in env.instruction().splitlines()[0].split(". ")[1:-2]:
            kind = [word for word in conditions if word in sentence][-1]
            names = "".join(re.findall(r"\b[A-Z]+\b", sentence.removeprefix("A tangent")))
            assert np.abs(conditions[kind](*(points[name] for name in names))).max() < 0.02, sentence
            used.add(kind)
    assert used == set(conditions)


@pytest.mark.parametrize("level", [3, 6])
def test_no_line_is_called_parallel_to_itself(level):
    env, parallels = gym.make(id_of("Geometry"), level=level, split="test", size=16), 0
    for task in range(env.num_tasks):
        env.reset(options={"task": task})
        points, _ = _rebuild(env.problem["question"])
        for names in re.findall(r"through (.) parallel to (.)(.)", env.instruction()):
            point, a, b = (points[name] for name in names)
            assert abs(((point - a) / (b - a)).imag * (b - a)) > 1e-5, (task, names)
            parallels += 1
    assert parallels


def test_a_parallel_through_a_point_of_its_own_line_is_that_line():
    opening, end = "In triangle ABC, AB = 20, BC = 21 and CA = 22. D is the midpoint of AB.", "Find CE. " + NOTE
    for line, other in ("CD", "AB"), ("DC", "AB"), ("AB", "BC"):
        question = f"{opening} The line through D parallel to {line} meets the line {other} at E. {end}"
        assert plainly(question) == f"{opening} The line {line} meets the line {other} at E. {end}"
    question = f"{opening} The line through D parallel to AC meets the line BC at E. {end}"
    assert plainly(question) == question


def test_no_two_hard_geometry_tasks_share_a_construction():
    env, chains = gym.make(id_of("Geometry"), level=6, split="test"), set()
    for task in range(env.num_tasks):
        env.reset(options={"task": task})
        chains.add(re.sub(r"\d+|\b[A-Z]+\b", "", env.problem["question"].partition(" Find")[0]))
    assert len(chains) == env.num_tasks


def test_a_mosaic_has_every_colour_and_shape_alike_and_a_small_record():
    env = gym.make(id_of("Vision"), level=6)
    env.reset(seed=0)
    for column in (2, 3):
        assert set(collections.Counter(badge[column] for badge in env.problem["mosaic"]["badges"]).values()) == {240}
    assert env.briefing()[1].shape == (2048, 2048, 3)
    assert len(str(env.problem)) < 40_000
