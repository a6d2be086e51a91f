"""Batches with torch: its wrappers, and networks as rewards."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from helpers import NATIVE_IDS, same

from sketchenv import batched

torch = pytest.importorskip("torch")
PAINT = "Easel-Programmatic-v0"


@pytest.mark.parametrize("env_id", NATIVE_IDS)
def test_numpy_to_torch_takes_every_info_and_their_keys_never_change(env_id):
    pytest.importorskip("array_api_compat")
    envs = gym.wrappers.vector.NumpyToTorch(gym.make_vec(env_id, 3, budget=2, size=128))
    _, first = envs.reset(seed=0)
    for _ in range(5):
        observations, rewards, _, _, infos = envs.step(torch.as_tensor(envs.action_space.sample()))
        assert {key: value.dtype for key, value in infos.items()} == {key: value.dtype for key, value in first.items()}
        assert all(map(torch.is_tensor, [rewards, *observations.values(), *infos.values()]))


@pytest.mark.parametrize("env_id", NATIVE_IDS)
def test_torchrl_rolls_out_across_same_step_resets(env_id):
    libs = pytest.importorskip("torchrl.envs")
    envs = libs.GymWrapper(gym.make_vec(env_id, 3, budget=2, size=128, autoreset_mode="SameStep"))
    envs.set_seed(0)
    rollout = envs.rollout(5, break_when_any_done=False)
    assert rollout["next", "done"][..., 0].tolist() == [[False, True, False, True, False]] * 3
    assert rollout["progress"][0, :, 0].tolist() == [0, 0.5, 0, 0.5, 0]
    assert torch.equal(rollout["next", "task"], rollout["task"])
    gains = rollout["next", "score"] - rollout["score"]
    assert rollout["next", "reward"][..., 0].numpy() == pytest.approx(gains.numpy(), abs=1e-6)
    assert rollout["next", "canvas"].shape == (3, 5, 128, 128, 3)


class Critic(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.sizes = torch.nn.Linear(3, 1), []

    def forward(self, observations, terms):
        self.sizes.append(len(terms["ssim"]))
        return self.layer(observations["canvas"].float().mean((1, 2)) / 255)


def rewards_of(envs, steps):
    envs.reset(seed=0)
    return np.array([envs.step(actions)[1] for actions in np.random.default_rng(0).random((steps, 8, 13))])


@pytest.mark.parametrize(("reward_at", "calls"), [("step", 8), ("end", 2)])
def test_a_network_takes_the_whole_batch_and_is_weighed_with_terms(reward_at, calls):
    critic, options = Critic(), {"budget": 3, "autoreset_mode": "SameStep", "reward_at": reward_at}
    mixed = rewards_of(gym.make_vec(PAINT, 8, reward={batched(critic, device="cpu"): 2, "ssim": 1}, **options), 6)
    assert critic.sizes == [8] * calls  # one a step and one for the first states, or else just the last states

    def one_at_a_time(observation, terms):
        return critic.layer(torch.tensor(observation["canvas"].mean((0, 1)) / 255).float()).item()

    parts = [rewards_of(gym.make_vec(PAINT, 8, reward=part, **options), 6) for part in (one_at_a_time, "ssim")]
    assert mixed == pytest.approx(2 * parts[0] + parts[1], abs=1e-5)


def scribble(observations, terms):
    observations["canvas"][:] = 0
    return terms["score"]


@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_batched_function_may_not_change_what_the_agent_sees(device):
    with pytest.raises(ValueError, match="read-only"), torch.inference_mode():
        rewards_of(gym.make_vec(PAINT, 8, reward=batched(scribble, device=device)), 1)


def test_a_function_may_keep_what_it_was_shown():
    kept = []

    def keep(observations, terms):
        kept.append((observations, copy.deepcopy(observations)))
        return terms["score"]

    rewards_of(gym.make_vec(PAINT, 8, reward=batched(keep), budget=3, autoreset_mode="SameStep"), 7)
    assert all(same(*pair) for pair in kept)


@batched(device="cpu")
def score(observations, terms):
    return terms["score"]


def test_a_decorated_function_survives_copying_and_torch_keeps_its_thread_count():
    envs, plain = gym.make_vec(PAINT, 32, reward=score, num_threads=2), gym.make_vec(PAINT, 32)
    envs.reset(seed=0), plain.reset(seed=0)
    actions, threads = plain.action_space.sample(), torch.get_num_threads()
    copies, expected = [copy.deepcopy(envs), pickle.loads(pickle.dumps(envs)), envs], plain.step(actions)
    assert all(same(other.step(actions)[:4], expected[:4]) for other in copies)
    assert torch.get_num_threads() == threads
