"""The interface to levels, and what the easiest and hardest ones promise."""

import collections

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
from helpers import ENV_IDS, NATIVE_IDS, id_of, mean_score, play_expert, same, task_digests

from sketchenv import Episode
from sketchenv.core.baselines import play_at_random
from sketchenv.envs.grid.polyominoes import EMPTY, mask_of
from sketchenv.session import Session

MAZE, WALK, TILING = "Easel-Maze-v1", "VisuoThink-Navigation-v0", "VisuoThink-Tiling-v0"


def lowest_three(env_id):
    return list(gym.make(env_id).levels[:3])


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_a_mixture_deals_each_of_its_levels_with_that_levels_budget(env_id):
    levels = lowest_three(env_id)
    env, budgets = gym.make(env_id, level=levels), {level: gym.make(env_id, level=level).budget for level in levels}
    dealt = set()
    for seed in range(20):
        observation, info = env.reset(seed=seed)
        assert observation in env.observation_space
        assert env.budget == budgets[info["level"]] == Episode.begin(env).header.options["budget"]
        dealt.add(info["level"])
    assert (dealt, env.level) == (set(levels), levels)


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_a_mixtures_test_split_is_its_levels_splits_in_turn(env_id):
    levels = lowest_three(env_id)
    mixed, alone = (
        gym.make(env_id, level=levels, split="test"),
        [gym.make(env_id, level=level, split="test") for level in levels],
    )
    assert mixed.num_tasks == sum(env.num_tasks for env in alone)
    digests = task_digests(mixed, range(6))
    assert digests == [task_digests(env, [task])[0] for task in range(2) for env in alone]
    assert len(set(digests)) == 6


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_a_new_level_holds_from_the_next_episode_on(env_id):
    env, lowest = gym.make(env_id), lowest_three(env_id)[0]
    default, budget = env.reset(seed=0)[1]["level"], env.budget
    snapshot, env.level = env.snapshot(), lowest
    assert (env.step(env.action_space.sample())[4]["level"], env.budget) == (default, budget)
    assert [env.reset()[1]["level"], env.reset(options={"level": 2})[1]["level"], env.reset()[1]["level"]] == [
        lowest,
        2,
        2,
    ]
    env.restore(snapshot)
    assert (env.budget, env.episode_level, env.reset()[1]["level"]) == (budget, default, default)


@pytest.mark.parametrize("name", ["CircleOutline", "Handwriting", "Maze", "Navigation", "Tiling"])
def test_a_level_that_does_not_fit_raises_and_changes_nothing(name):
    env, top = gym.make(id_of(name)), gym.make(id_of(name)).levels[-1]
    before, default = env.reset(seed=0)[0], env.level
    with pytest.raises(ValueError, match=f"level {top} does not fit"):
        env.reset(options={"level": top})
    with pytest.raises(ValueError, match="task"):
        env.reset(options={"level": 1, "task": -5})
    assert same((env.observe(), env.level), (before, default))
    roomy = gym.make(id_of(name), level=[1, top])
    for level in (top, default, 1):
        assert roomy.reset(seed=0, options={"level": level})[0] in roomy.observation_space
        assert play_expert(roomy) > 0.9


@pytest.mark.parametrize("level", [0, 7, 1.5, True, "3", [], [1, 99], [[1]]])
def test_a_level_that_does_not_exist_is_refused(level):
    with pytest.raises(ValueError, match="level"):
        gym.make(MAZE, level=level)


def test_all_levels_and_a_budget_of_ones_own():
    env = gym.make(MAZE, level="all", budget=5)
    assert env.level == list(env.levels)
    assert {(env.reset(seed=seed), env.budget)[1] for seed in range(5)} == {5}
    with pytest.raises(ValueError, match="tasks of your own"):
        gym.make("Easel-Handwriting-v1", words="cat", level=1)


@pytest.mark.parametrize("env_id", NATIVE_IDS)
def test_a_random_policy_earns_something_at_the_lowest_level(env_id):
    env, gains = gym.make(env_id, level=lowest_three(env_id)[0]), []
    for task in range(1000 if env_id == WALK else 200):
        env.reset(options={"task": task})
        gains.append(sum(step.reward for step in Session(env).play_out(play_at_random(env, task)).steps))
    assert np.mean(np.array(gains) > 0) >= 0.2


@pytest.mark.parametrize("name", ["CircleOutline", "AppleOutline"])
def test_the_expert_finds_a_named_object_in_the_thickest_crowd(name):
    assert mean_score(gym.make(id_of(name), level=6, split="test"), "expert") >= 0.95


@pytest.mark.parametrize("level", [9, 20, 40])
def test_high_navigation_levels_have_loops_and_need_just_so_many_moves(level):
    env = gym.make(WALK, level=level)
    env.reset(seed=0)
    grid = env.problem["map"]
    roads = nx.grid_2d_graph(*grid.shape).subgraph(map(tuple, np.argwhere(grid != ord("#"))))
    moves = nx.Graph()
    for axis in (0, 1):
        for line in nx.connected_components(nx.Graph((a, b) for a, b in roads.edges if a[axis] == b[axis])):
            moves.add_edges_from(nx.complete_graph(line).edges)
    start, goal = (tuple(np.argwhere(grid == ord(mark))[0]) for mark in "SG")
    assert nx.shortest_path_length(moves, start, goal) == level == env.budget - 1
    assert len(nx.cycle_basis(roads)) >= 8


def test_a_hard_tiling_has_one_solution():
    env = gym.make(TILING, level=9)
    by_cell = collections.defaultdict(list)
    for mask, piece in zip(env.table.masks.tolist(), env.table.pieces.tolist(), strict=True):
        by_cell[mask & -mask].append((mask, env.names[piece]))

    def covers(empty, hand):
        fits = ((mask, name) for mask, name in by_cell[empty & -empty] if name in hand and mask & empty == mask)
        return sum(covers(empty ^ mask, hand - {name}) for mask, name in fits) if empty else 1

    for seed in range(3):
        env.reset(seed=seed)
        assert covers(mask_of(np.argwhere(env.problem["board"] == EMPTY), env.columns), set(env.problem["hand"])) == 1


def test_a_users_pictures_get_simpler_and_busier_too(rng):
    pictures = rng.integers(0, 256, (5, 40, 40, 3), np.uint8).cumsum(1, np.uint8)
    env = gym.make("Easel-Natural-v0", references=pictures, size=40, level="all")
    flat, simple, whole, collage = (env.reset(options={"task": task})[0]["reference"] for task in range(4))
    assert [len(np.unique(each.reshape(-1, 3), axis=0)) for each in (flat, simple)] == [2, 8]
    assert same(whole, pictures[0])
    assert abs(collage[:20, :20] - pictures[0].reshape(20, 2, 20, 2, 3).mean((1, 3))).max() <= 0.5


def test_more_cells_get_a_budget_that_suffices():
    assert mean_score(gym.make("Easel-SimpleMaze-v1", cells=16, split="test"), "expert") == 1
    with pytest.raises(ValueError, match="leave out cells"):
        gym.make(MAZE, cells=5, level=[1, 2])
