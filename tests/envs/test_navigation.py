import copy
import json

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
from helpers import mean_score, play_expert, public_tasks, same

from sketchenv import ToolCall
from sketchenv.core.task_files import TaskError, find_tasks
from sketchenv.envs.grid.base import as_rows

ENV = "VisuoThink-Navigation-v0"
TASK = {"initial_map": [["🏠", "⬜", "⬜"], ["🚧", "🚧", "🏢"]], "start_pos": [0, 0], "dest_pos": [2, 1]}


def move(direction, steps):
    return ToolCall("move", {"direction": direction, "steps": steps})


@pytest.mark.parametrize(
    ("preset", "level"), [("default", 1), ("default", 3), ("default", 8), ("paper", 1), ("paper", 5)]
)
def test_the_only_route_has_as_many_segments_as_the_level(preset, level):
    env, dead_ends = gym.make(ENV, level=level, preset=preset, size=64), []
    for task in range(100):
        env.reset(options={"task": task})
        cells = {(x, y): symbol for y, row in enumerate(as_rows(env.problem["map"])) for x, symbol in enumerate(row)}
        roads = nx.grid_2d_graph(13, 13).subgraph(cell for cell in cells if cells[cell] != "#")
        path = nx.shortest_path(roads, *(next(cell for cell in cells if cells[cell] == mark) for mark in "SG"))
        assert nx.is_tree(roads)
        assert 1 + np.diff(path, n=2, axis=0).any(1).sum() == level
        assert (play_expert(env), env.steps) == (1, level)
        dead_ends.append(len(roads) > len(path))
    assert np.mean(dead_ends) == (preset == "default")


def test_a_blocked_move_is_cancelled_whole_and_passing_the_goal_is_no_win():
    env = gym.make(ENV)
    start, _ = env.reset(options={"map": ["S.G.#.", "#....."]})
    for blocked in (move("right", 5), move("left", 1), move("down", 1)):
        observation, _, _, _, info = env.step(blocked)
        assert info["invalid"]
        assert same(observation["canvas"], start["canvas"])
    assert env.step(move("Right", "3"))[1:3] == (0, False)
    assert env.describe() == "You are at (3, 0)."
    assert env.step(move("left", 1))[1:3] == (1, True)


@pytest.mark.parametrize("env_id", [ENV, "VisuoThink-Tiling-v0"])
def test_the_mask_is_exactly_the_accepted_actions_and_pictures_follow_the_state(env_id):
    env = gym.make(env_id, size=64)
    env.reset(seed=0), env.reset(seed=1)
    for _ in range(3):
        snapshot, accepted = env.snapshot(), []
        for action in range(env.action_space.n):
            assert env.to_action(env.to_call(action)) == action
            accepted.append(not env.step(action)[4]["invalid"])
            env.restore(snapshot)
        assert accepted == env.action_masks().tolist()
        env.step(env.expert())
    assert same(env.reset(seed=5), gym.make(env_id, size=64).reset(seed=5))


@pytest.mark.parametrize("env_id", [ENV, "VisuoThink-Tiling-v0"])
def test_strokes_play_the_same_moves_as_calls(env_id):
    env = gym.make(env_id, actions="stroke")
    assert env.action_space.shape == (13,)
    for seed in range(20):
        env.reset(seed=seed)
        assert env.step(np.zeros(13))[4]["invalid"]
        twin = copy.deepcopy(env)
        while env.running:
            call = env.expert()
            assert same(env.step(env.to_action(call)), twin.step(call))
        assert env.metrics["score"] == 1


@pytest.mark.parametrize(("level", "wins"), [(3, 1), (4, 29 / 32), (5, 42 / 64)])
def test_the_papers_maps_fall_to_the_blind_navigator(level, wins):
    assert mean_score(gym.make(ENV, preset="paper", level=level, split="test", size=32), "shortcut") == wins


@pytest.mark.parametrize(("level", "wins"), [(3, 0.85), (4, 0.47), (5, 0.22), (9, 0)])
def test_what_the_shortcut_wins(level, wins):
    env = gym.make(ENV, level=level, split="test", size=64)
    assert mean_score(env, "shortcut") == pytest.approx(wins, abs=0.015)


@pytest.mark.parametrize("options", [{"level": 4}, {"level": 9}, {"preset": "paper", "level": 5}])
def test_the_shortcut_sees_no_wall_and_has_no_memory_of_its_own(options):
    env, paved = gym.make(ENV, **options), gym.make(ENV, **options)
    shortcut = env.baselines.controls["shortcut"]
    for task in range(5):
        env.reset(options={"task": task})
        for call in shortcut(env, 0):
            paved.reset(options={"map": [row.replace("#", ".") for row in as_rows(env.problem["map"])]})
            for name in ("trodden", "refused", "status"):
                getattr(paved.state, name)[:] = getattr(env.state, name)
            paved.standing = env.standing
            assert next(shortcut(paved, 0)) == call
            env.step(call)


def test_the_shortcut_plays_on_where_every_move_is_refused_or_old():
    env = gym.make(ENV, budget=200)
    env.reset(options={"map": ["S#G", ".#.", "..."]})
    for call in env.baselines.controls["shortcut"](env, 0):
        env.step(call)
    assert env.metrics["score"] == 1


def test_the_public_maps_are_the_papers_preset_and_their_routes_solve_them():
    folder = public_tasks("visuothink", "navigation", "level-3")
    env, preset = gym.make(ENV, tasks=folder), gym.make(ENV, preset="paper", split="test")
    public, ours = set(), set()
    for task, path in enumerate(find_tasks(folder, "solution.json")):
        assert path.parent.name == str(task + 1)
        fields = json.loads(path.read_text())
        env.reset(options={"task": task}), preset.reset(options={"task": task})
        for direction, length in zip(
            fields["solution"], abs(np.diff(fields["route_list"], axis=0)).sum(1), strict=True
        ):
            info = env.step(move(direction, int(length)))[4]
        assert info["score"] == 1
        public.add(str(env.problem)), ours.add(str(preset.problem))
    assert public == ours


def load(tmp_path, data):
    (tmp_path / "1").mkdir(exist_ok=True)
    (tmp_path / "1" / "solution.json").write_bytes(data)
    env = gym.make(ENV, tasks=tmp_path)
    env.reset()
    return as_rows(env.problem["map"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("rows", [TASK["initial_map"], ["🏠⬜\ufe0f⬜", "🚧🚧🏢"], "🏠⬜⬜\n🚧🚧🏢\n"])
def test_task_files_as_people_save_them(tmp_path, encoding, rows):
    text = json.dumps({**TASK, "initial_map": rows}, ensure_ascii=False)
    assert load(tmp_path, text.encode(encoding)) == ["S..", "##G"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"initial_map": None}, "initial_map is missing"),
        ({"initial_map": 5}, "initial_map must be a list"),
        ({"initial_map": ["🏠⬜", "🏢"]}, "rows of initial_map"),
        ({"initial_map": ["🏠x🏢"]}, "initial_map holds 'x'"),
        ({"initial_map": ["🏠🚧🏢"]}, "initial_map has no road"),
        ({"initial_map": ["🏠⬜"]}, "initial_map must have exactly one"),
        ({"initial_map": ["🏠🏢" + "⬜" * 70]}, "initial_map is over 64"),
        ({"dest_pos": [1, 2]}, "dest_pos is"),
    ],
)
def test_a_malformed_task_names_the_file_and_the_field(tmp_path, change, cause):
    with pytest.raises(TaskError, match=rf"1/solution\.json: .*{cause}"):
        load(tmp_path, json.dumps(TASK | change).encode())
