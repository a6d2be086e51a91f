"""Skill pays on every test split, and the best known way without it does not."""

import gymnasium as gym
import pytest
from helpers import mean_score

from sketchenv.envs import SUITES

CEILINGS = {"Navigation": 0.15, "AppleOutline": 0.45, "CircleOutline": 0.85}  # the circle is often the largest shape


@pytest.mark.parametrize("env_id", SUITES["easel-semantic"] + SUITES["visuothink"])
def test_the_expert_wins_and_the_shortcut_does_not(env_id):
    env = gym.make(env_id, split="test")
    assert env.num_tasks >= 20
    assert mean_score(env, "expert") >= 0.95
    assert mean_score(env, "shortcut") < CEILINGS.get(env_id.split("-")[1], 0.3)
    assert mean_score(env, "blank") == 0


@pytest.mark.parametrize("env_id", ["Easel-CircleOutline-v0", "Easel-AppleOutline-v0"])
def test_in_a_crowd_the_shortcut_beats_random_scribbles(env_id):
    env = gym.make(env_id, split="test", level=4)
    assert mean_score(env, "random") < mean_score(env, "shortcut") < 0.4
