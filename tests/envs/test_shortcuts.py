"""Skill pays on every test split, and the best known way without it does not."""

import gymnasium as gym
import pytest
from helpers import mean_score

from sketchenv.envs import SUITES

# The tests of these envs hold their shortcuts to a figure, level by level.
HELD_ELSEWHERE = ("Navigation", "Tiling", "AppleOutline", "CircleOutline")


@pytest.mark.parametrize("env_id", SUITES["easel-semantic"] + SUITES["visuothink"])
def test_the_expert_wins_and_the_shortcut_does_not(env_id):
    env = gym.make(env_id, split="test")
    assert env.num_tasks >= 20
    assert mean_score(env, "expert") >= 0.95
    if env_id.split("-")[1] not in HELD_ELSEWHERE:
        assert mean_score(env, "shortcut") < 0.3
    assert mean_score(env, "blank") == 0
