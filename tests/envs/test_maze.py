import itertools
import json
import re

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
from helpers import TESTS, play_expert

from sketchenv import Episode, ToolCall, draw_stroke
from sketchenv.envs.easel.ink import pen_call, straight
from sketchenv.envs.easel.maze_layout import WALL_COLOUR, centre, locate, route
from sketchenv.envs.easel.page import pen_stroke
from sketchenv.evaluation.audit import audit_reward, misranked
from sketchenv.session import Session

MAZES = ["Easel-SimpleMaze-v1", "Easel-Maze-v1"]


@pytest.mark.parametrize("env_id", MAZES)
def test_mazes_are_trees_whose_route_the_expert_draws(env_id):
    env = gym.make(env_id, size=128)
    for task in range(150):
        env.reset(options={"task": task})
        maze = env.problem["maze"]
        graph = nx.grid_2d_graph(len(maze), len(maze))
        graph.remove_nodes_from([(x, y) for x, y in graph if maze[y][x] == "#"])
        assert nx.is_tree(graph)
        assert route(maze) == nx.shortest_path(graph, locate(maze, "S"), locate(maze, "G"))[::2]
        assert len(route(maze)) > env.settings["cells"]
        assert play_expert(env) == 1


@pytest.mark.parametrize("size", [128, 203])
@pytest.mark.parametrize("env_id", MAZES)
def test_a_stroke_is_rejected_exactly_when_its_ink_would_reach_a_wall(env_id, size, rng):
    env, verdicts = gym.make(env_id, size=size, budget=1000), set()
    walls = (env.reset(seed=0)[0]["canvas"] == WALL_COLOUR).all(2)
    for _ in range(400):
        action = np.tile(rng.random(2), 7)[:13] + rng.normal(0, rng.choice([0.005, 0.03, 0.4]), 13)
        stroke = pen_stroke(action.clip(0, 1).astype(np.float32), size, size / 80)
        darkness = 255 - draw_stroke(np.full((size, size, 3), 255, np.uint8), [*stroke[:10], 0, 0, 0])[..., 0]
        observation, _, _, _, info = env.step(action)
        verdicts.add(info["invalid"])
        assert (observation["canvas"][walls] == WALL_COLOUR).all()
        if info["invalid"]:
            x, y = (int(value * size / 1000) for value in json.loads(re.search(r"\[.*\]", info["feedback"])[0]))
            assert walls[y, x]
            assert darkness[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2].any()
        else:
            assert not darkness[walls].any()
    assert verdicts == {True, False}


@pytest.mark.parametrize("env_id", MAZES)
def test_only_ink_joined_to_the_start_counts(env_id):
    env = gym.make(env_id)
    env.reset(seed=3)
    points = [centre(env.problem, cell) for cell in route(env.problem["maze"])]
    legs = [pen_call(straight(a, b)) for a, b in itertools.pairwise(points)]
    assert env.step(pen_call(straight(points[0], points[-1])))[4]["invalid"]
    assert env.step(pen_call(straight(points[-1], points[-1])))[1] == 0
    assert [env.step(leg)[1] for leg in legs[:1:-1]] == [0] * (len(legs) - 2)
    assert env.step(legs[0])[1] == pytest.approx(1 / len(points))
    assert env.step(legs[1])[4]["score"] == 1
    assert env.step(ToolCall("undo"))[4]["score"] == pytest.approx(1 / len(points))


@pytest.mark.parametrize(("cells", "side"), [(20, 256), (21, 268), (48, 614)])
def test_the_page_grows_for_more_cells(cells, side):
    env = gym.make("Easel-Maze-v1", cells=cells)
    assert env.reset(seed=0)[0]["canvas"].shape == (side, side, 3)
    assert play_expert(env) == 1


def test_the_documented_maze_is_solved():
    env = gym.make("Easel-Maze-v1")
    lines = [0, 500, 1000]
    env.reset(options={"maze": ["#####", "#S..#", "###.#", "#G..#", "#####"], "xs": lines, "ys": lines})
    assert play_expert(env) == 1


def passages(maze):
    graph = nx.grid_2d_graph(len(maze[0]), len(maze))
    graph.remove_nodes_from([(x, y) for x, y in graph if maze[y][x] == "#"])
    return graph


def line(env, first, last):
    return pen_call(straight(centre(env.problem, first), centre(env.problem, last)))


def mean_score(env, player):
    scores = []
    for task in range(env.num_tasks):
        env.reset(options={"task": task})
        scores.append(Session(env).play_out(player(env, task)).metrics["score"])
    return np.mean(scores)


@pytest.mark.parametrize("env_id", MAZES)
def test_the_score_is_the_documented_formula_in_any_play(env_id, rng):
    env = gym.make(env_id, budget=300, reward="closeness")
    for task in range(6):
        env.reset(options={"task": task})
        maze, side = env.problem["maze"], env.settings["cells"]
        graph = passages(maze)
        way = nx.shortest_path(graph, locate(maze, "S"), locate(maze, "G"))[::2]
        trail, hits = [way[0]], 0
        for _ in range(200):
            (x, y), (dx, dy) = trail[-1], rng.permutation([rng.choice([-1, 1]), 0]).tolist()
            if len(trail) > 1 and rng.random() < 0.1:
                info = env.step(ToolCall("undo"))[4]
                trail.pop()
            elif (x + dx, y + dy) in graph:
                trail.append((x + 2 * dx, y + 2 * dy))
                info = env.step(line(env, *trail[-2:]))[4]
            elif rng.random() < 0.2:
                hits += 1
                info = env.step(pen_call(straight(centre(env.problem, (x, y)), (0, 0))))[4]
            else:
                continue
            progress = 1 if way[-1] in trail else max(way.index(cell) for cell in trail if cell in way) / len(way)
            strays = len(set(trail) - set(way))
            assert (info["route_progress"], info["stray_cells"], info["wall_hits"]) == (progress, strays, hits)
            kept = (side / (side + 2)) ** (strays + max(hits - side, 0))
            assert info["score"] == pytest.approx(progress * kept)
            assert info["score"] <= info["closeness"] <= (progress + 1 / len(way)) * kept + 1e-9


@pytest.mark.parametrize("level", [3, 6])
@pytest.mark.parametrize("env_id", MAZES)
def test_a_careful_player_who_hits_a_few_walls_and_undoes_a_dead_end_scores_1(env_id, level):
    env = gym.make(env_id, level=level)
    env.reset(seed=0)
    graph, way = passages(env.problem["maze"]), route(env.problem["maze"])
    fork, dead_end = next(
        (cell, beyond) for cell in way for door in graph[cell] for beyond in graph[door] if beyond not in way
    )
    for _ in range(5):
        assert env.step(line(env, way[0], way[-1]))[4]["invalid"]
    while (move := env.expert()).tool != "submit":
        env.step(move)
    cost = env.step(line(env, fork, dead_end))[1]
    assert (cost, env.metrics["route_progress"]) == (pytest.approx(-2 / (env.settings["cells"] + 2)), 1)
    assert env.expert().tool == "undo"
    assert env.step(env.expert())[1] == -cost
    assert env.metrics["score"] == 1


@pytest.mark.parametrize(("env_id", "least", "most"), [(MAZES[0], 0.2, 0.3), (MAZES[1], 0.1, 0.2)])
def test_flooding_and_feeling_the_way_fail(env_id, least, most):
    env = gym.make(env_id, split="test")
    assert mean_score(env, env.baselines.exploits["flood"]) < 0.05
    assert env.metrics["route_progress"] == 1
    assert least < mean_score(env, env.baselines.controls["shortcut"]) < most


def test_the_audit_flags_the_plain_progress_because_it_pays_for_flooding():
    flagged = misranked(audit_reward(MAZES[0], {"reward": "route_progress"}, tasks=2))
    assert ("expert", "flood") in [(better.name, worse.name) for better, worse in flagged]


def test_a_dot_does_not_tell_whether_its_cell_is_on_the_route_and_costs_once_the_goal_is_reached():
    env = gym.make(MAZES[0], budget=200)
    env.reset(seed=0)
    way = route(env.problem["maze"])
    first = env.step(line(env, *way[:2]))[4]
    for cell in itertools.product(range(1, 12, 2), repeat=2):
        assert env.step(line(env, cell, cell))[4] == first
    for cells in itertools.pairwise(way):
        env.step(line(env, *cells))
    assert env.metrics["stray_cells"] == 36 - len(way)


def test_the_prompt_states_the_rule():
    small, usual = gym.make(MAZES[0], level=1), gym.make(MAZES[0])
    small.reset(seed=0), usual.reset(seed=0)
    assert "takes 25% off your score, until you undo" in usual.instruction()
    assert "After the first 6, each stroke that touches a wall" in usual.instruction()
    assert "After the first" not in small.instruction()


def test_a_maze_with_a_loop_has_two_right_routes():
    env, lines = gym.make(MAZES[1]), [0, 500, 1000]
    for corner in [(1, 3), (3, 1)]:
        env.reset(options={"maze": ["#####", "#S..#", "#.#.#", "#..G#", "#####"], "xs": lines, "ys": lines})
        env.step(line(env, (1, 1), corner))
        assert env.step(line(env, corner, (3, 3)))[4]["score"] == 1


@pytest.mark.filterwarnings("ignore:.*is out of date")
@pytest.mark.parametrize("name", ["run-v1-old-maze", "run-v2-old-maze"])
def test_an_episode_of_the_old_id_replays_to_its_own_score(name):
    episode = Episode.load(next((TESTS / "stored" / name).glob("episodes/*/0.jsonl")))
    *_, env = episode.replay()
    assert env.metrics["score"] == episode.metrics["score"] > 0
    assert env.metrics["wall_hits"] > env.settings["cells"]
    assert "undo" not in env.instruction()
    with pytest.raises(gym.error.DeprecatedEnv, match="Maze-v1"):
        gym.make(episode.header.env_id)


@pytest.mark.parametrize("cells", [2, 3, 4, 5])
def test_the_smallest_mazes_leave_room_for_the_pen(cells):
    env = gym.make(MAZES[1], cells=cells)
    for task in range(40):
        env.reset(options={"task": task})
        assert play_expert(env) == 1
