"""What every registered env must do, at every level."""

import copy
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import (
    EVERY_LEVEL,
    TESTS,
    actions_for,
    make_a_start,
    play,
    play_expert,
    rollout,
    run_python,
    same,
    stored_facts,
    stored_name,
    task_digests,
)

from sketchenv import Episode, ToolCall

STORED = json.loads((TESTS / "stored" / "rollouts.json").read_text())


pytestmark = pytest.mark.parametrize(("env_id", "level"), EVERY_LEVEL)


@pytest.fixture
def env(env_id, level):
    with gym.make(env_id, level=level) as env:
        env.reset(seed=1)
        yield env


@pytest.fixture(scope="module")
def rollouts_of_another_process():
    code = "import json, helpers; print(json.dumps([helpers.rollout(*each, seed=5) for each in helpers.EVERY_LEVEL]))"
    return dict(zip(EVERY_LEVEL, json.loads(run_python(code, PYTHONHASHSEED="7").stdout), strict=True))


@pytest.mark.filterwarnings("error::UserWarning")
def test_gymnasiums_checker(env):
    check_env(env)
    assert env.spec.max_episode_steps is None
    assert json.loads(env.spec.to_json())["id"] == env.spec.id


def test_the_seed_decides_the_episode_in_any_process(env_id, level, rollouts_of_another_process):
    assert (
        rollout(env_id, level, seed=5) == rollouts_of_another_process[env_id, level] != rollout(env_id, level, seed=6)
    )


def test_rules_and_test_tasks_are_frozen_and_training_never_deals_one(env_id, level, env):
    facts, held_out = stored_facts(env_id, level)
    assert facts == STORED[stored_name(env_id, level)]
    assert len(set(held_out)) == len(held_out)
    assert env.num_tasks is None
    assert not set(held_out) & set(task_digests(env, range(100 if level <= 3 else 10)))


def test_restore_then_replay_gives_the_same_results(env, env_id, level):
    make_a_start(env)
    snapshot, actions = env.snapshot(), actions_for(env, 5)
    expected = play(env, actions), env.reset()
    for target in (env, env, gym.make(env_id, level=level)):
        target.restore(pickle.loads(pickle.dumps(snapshot)) if target is not env else snapshot)
        assert same((play(target, actions), target.reset()), expected)


def test_array_and_call_reach_the_same_state(env):
    twin, call = copy.deepcopy(env), env.expert(effort=0.05)
    assert same(env.step(call), twin.step(twin.to_action(call)))


def test_observations_are_the_callers_own(env):
    kept = env.observe()
    original, twin, actions = copy.deepcopy(kept), copy.deepcopy(env), actions_for(env, 4)
    for array in env.observe().values():
        array[...] = 0
    assert same(play(env, actions), play(twin, actions))
    env.reset()
    assert same(kept, original)


def test_copies_and_pickles_keep_the_state(env):
    make_a_start(env)
    copies, actions = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))], actions_for(env, 4)
    expected = play(env, actions)
    assert all(same(play(other, actions), expected) for other in copies)


def test_a_bad_call_costs_a_step_and_a_spent_budget_terminates(env_id, level):
    env = gym.make(env_id, level=level, budget=3)
    before, _ = env.reset(seed=0)
    for call in (ToolCall("nonsense"), ToolCall(env.tools[0].name, {"nonsense": 1}), ToolCall(error="Nonsense.")):
        observation, reward, terminated, truncated, info = env.step(call)
        assert (reward, info["invalid"]) == (0, True)
        assert "onsense" in info["feedback"]
        assert same(observation["canvas"], before["canvas"])
    assert (terminated, truncated, observation["progress"][0]) == (True, False, 1)
    with pytest.raises(gym.error.ResetNeeded, match="ended"):
        env.step(actions_for(env, 1)[0])


def test_a_programmers_mistake_raises_and_changes_nothing(env):
    before, valid = env.observe(), actions_for(env, 1)[0]
    for action in (np.zeros((2, 7)), valid * np.float32("nan"), valid + np.inf, "up", None):
        with pytest.raises((ValueError, TypeError), match="action"):
            env.step(action)
    for options in ({"task": -1}, {"task": 1.5}, {"tsak": 1}):
        with pytest.raises(ValueError, match="task"):
            env.reset(options=options)
    assert same(env.observe(), before)


def test_the_expert_solves_fixed_tasks_and_its_record_replays(env_id, level, tmp_path):
    env = gym.make(env_id, level=level, split="test")
    blank = env.reset(options={"task": 0})[1]["score"]
    if env.family == "painting" and level != 3:
        assert play_expert(env) > blank + 0.15
    elif (
        "Outline" in env_id and level == 6
    ) or env.family == "annotation":  # single tasks vary; test_levels.py holds the mean to 0.95
        assert play_expert(env) >= 0.9
    else:
        assert play_expert(env) >= (0.8 if env_id == "Easel-Natural-v0" else 0.95)

    _, first = env.reset(options={"task": 1})
    episode = Episode.begin(env)
    while env.running:
        call = env.expert(effort=0.05)
        _, reward, _, _, info = env.step(call)
        episode.add(call, reward, not env.running, info)
    assert sum(step.reward for step in episode.steps) == pytest.approx(info["score"] - first["score"])
    episode.save(tmp_path / "episode.jsonl")
    *_, replayed = Episode.load(tmp_path / "episode.jsonl").replay()
    assert (same(replayed.observe(), env.observe()), replayed.episode_level) == (True, level)


def test_info_has_the_same_numbers_at_reset_and_at_every_step(env):
    first, later = env.reset(seed=0)[1], [result[4] for result in play(env, actions_for(env, 3))]
    assert all(isinstance(value, int | float) for value in first.values())
    assert all(info.keys() - {"feedback"} == first.keys() and info["task"] == first["task"] for info in later)
