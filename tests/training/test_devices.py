"""Training in the tensor batch, which the device "cpu:0" selects where there is no GPU."""

import gymnasium as gym
import pytest
import torch
from helpers import id_of

from sketchenv import batched
from sketchenv.training import checkpoint, loop
from sketchenv.training.batches import Rollouts, make_batch
from sketchenv.training.cascade import Cascade, coloured
from sketchenv.training.policy import Policy
from sketchenv.training.windows import Scene, seed_shapes
from sketchenv.vector.tensor import TensorVectorEnv

PAINT = id_of("Programmatic")
HYPER = {
    "ppo": {"n_steps": 4, "batch_size": 16},
    "sac": {"learning_starts": 16, "batch_size": 8, "buffer_megabytes": 1},
    "analytic": {"width": 16, "stages": 2, "proposals": 4},
}


@pytest.mark.parametrize("algo", HYPER)
def test_a_run_trains_in_the_tensor_batch_and_its_policy_plays_anywhere(tmp_path, monkeypatch, device, algo):
    steps, step = [], TensorVectorEnv.step
    monkeypatch.setattr(TensorVectorEnv, "step", lambda self, actions: steps.append(actions) or step(self, actions))
    monkeypatch.setattr("sketchenv.vector.bank.USUAL_SIZE", 8)
    hyper = {**HYPER[algo], "num_envs": 4, "curriculum_threshold": 0, "curriculum_window": 4}
    settings = {"options": {"size": 16, "budget": 2}, "hyper": hyper, "curriculum": True}
    curve = loop.train(PAINT, algo, tmp_path, steps=64, device=f"{device}:0", **settings)
    assert [actions.device.type for actions in steps] == [device] * 16
    assert [point["level"] for point in curve] == [1, 3]

    env = gym.make(PAINT, size=16, budget=2)
    env.reset(seed=0)
    assert next(Policy(checkpoint.load(tmp_path)).moves(env)) in env.action_space
    assert loop.train(PAINT, algo, tmp_path, steps=80, **settings)[-1]["steps"] == 80  # in the array batch


def test_the_painters_pass_takes_nothing_from_the_host():
    """Tensors on the meta device have no values, and do not mix with the CPU's."""
    observations = gym.make_vec(PAINT, 2).reset(seed=0)[0]
    scene, network = Scene(observations, "meta"), Cascade(16, 2).to("meta")
    last = network(scene, seed_shapes(scene, torch.rand(2, 8, 4, device="meta")), noise=0.2)[-1]
    assert coloured(scene, last.shapes[:, 0].detach()).shape == (2, 13)


def test_a_reward_that_needs_the_host_keeps_the_array_batch():
    def score(observation, terms):
        return terms["score"]

    rewards = "ssim", batched(score, device="cpu"), batched(score), score
    made = [make_batch(PAINT, 2, {"reward": reward}, device="cpu:0") for reward in rewards]
    assert [isinstance(envs, TensorVectorEnv) for envs in made] == [True, True, False, False]


def test_training_refreshes_the_bank_before_it_repeats_a_task():
    envs = gym.make_vec(PAINT, 4, device="cpu", bank_size=12, size=16, budget=1, autoreset_mode="SameStep")
    rollouts, tasks = Rollouts(envs, 0, "cpu"), []
    for _ in range(10):
        rollouts.step(torch.rand(len(rollouts.observations["canvas"]), 13))
        tasks += envs.paintings.task.tolist()
        assert len(rollouts.take_episodes()) == 4
    assert len(set(tasks)) == 40


@pytest.mark.parametrize("device", ["cpu", "cpu:0"])
@pytest.mark.parametrize("algo", HYPER)
def test_a_run_that_diverges_stops_and_keeps_its_last_sound_checkpoint(tmp_path, monkeypatch, algo, device):
    monkeypatch.setattr("sketchenv.vector.bank.USUAL_SIZE", 8)
    settings = {"options": {"size": 16, "budget": 2}, "hyper": {**HYPER[algo], "num_envs": 4, "learning_rate": 1e30}}
    with pytest.raises(ValueError, match="NaN or infinity"):
        loop.train(PAINT, algo, tmp_path, steps=10**6, device=device, **settings)
    assert all(weights.isfinite().all() for weights in checkpoint.load(tmp_path)["state"]["policy"].values())
