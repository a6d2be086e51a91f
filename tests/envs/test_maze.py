import itertools
import json
import re

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
from helpers import play_expert

from sketchenv import ToolCall, draw_stroke
from sketchenv.envs.easel.ink import pen_call, straight
from sketchenv.envs.easel.maze_layout import WALL_COLOUR, centre, locate, route
from sketchenv.envs.easel.page import pen_stroke

MAZES = ["Easel-SimpleMaze-v0", "Easel-Maze-v0"]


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
    env = gym.make("Easel-Maze-v0", cells=cells)
    assert env.reset(seed=0)[0]["canvas"].shape == (side, side, 3)
    assert play_expert(env) == 1


def test_the_documented_maze_is_solved():
    env = gym.make("Easel-Maze-v0")
    lines = [0, 500, 1000]
    env.reset(options={"maze": ["#####", "#S..#", "###.#", "#G..#", "#####"], "xs": lines, "ys": lines})
    assert play_expert(env) == 1
