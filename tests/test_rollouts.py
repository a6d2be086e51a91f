"""Rollouts whose turns are not single steps."""

import gymnasium as gym
import pytest
from helpers import id_of

from sketchenv.core.baselines import expert_moves
from sketchenv.rollouts import Rollout


def test_the_invalid_share_counts_turns_and_the_last_turn_ends_the_rollout():
    env = gym.make(id_of("Maze")).unwrapped
    rollout = Rollout(env, 0, {"calls": 4, "zoom": True, "turns": 4})
    [route] = rollout.session.chat.turns.write(expert_moves(env)[:-1])
    replies = ['{"tool": "zoom", "box": [0, 0, 500, 500]}', '{"tool": "zoom"}', "Hmm.", route]
    assert [rollout.answer(reply) is None for reply in replies] == [False, False, False, True]
    assert rollout.finish() == pytest.approx((1, 1, 0.5))
