import gymnasium as gym
import numpy as np
import pytest
from helpers import actions_for, same
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from sketchenv.training.sb3 import SB3VecEnv


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("env_id", ["Easel-Programmatic-v0", "VisuoThink-Navigation-v0"])
def test_equal_to_dummy_vec_env_across_episode_ends(env_id, copy):
    ours = SB3VecEnv(gym.make_vec(env_id, 3, budget=3, autoreset_mode="SameStep", feedback=True, copy=copy))
    dummy = DummyVecEnv([lambda: gym.make(env_id, budget=3)] * 3)
    results = {}
    for envs in (ours, dummy):
        envs.seed(4)
        envs.set_options([{}, {"task": 7}, {}])
        results[envs] = [dict(envs.reset())]
        for actions in np.reshape(actions_for(envs, 24), (8, 3, *envs.action_space.shape)):
            observations, *rest = envs.step(actions)
            results[envs].append((dict(observations), *rest, list(envs.reset_infos)))
    assert same(results[ours], results[dummy])
    assert ours.get_attr("steps", [1]) == dummy.get_attr("steps", [1])


def test_a_time_limit_ends_episodes_as_in_dummy_vec_env():
    def limited(env):
        return gym.wrappers.TimeLimit(env, 2)

    env_id, mode = "Easel-Programmatic-v0", {"autoreset_mode": "SameStep"}
    ours, dummy = (
        SB3VecEnv(gym.make_vec(env_id, 2, "sync", mode, [limited])),
        DummyVecEnv([lambda: limited(gym.make(env_id))] * 2),
    )
    for envs in (ours, dummy):
        envs.seed(0), envs.reset()
    for _ in range(4):
        assert same(*(envs.step(np.zeros((2, 13)))[1:] for envs in (ours, dummy)))


def test_stock_ppo_trains_on_a_plain_env():
    model = PPO("MultiInputPolicy", gym.make("Easel-Programmatic-v0"), n_steps=64, n_epochs=1).learn(64)
    assert len(model.ep_info_buffer) == 2
