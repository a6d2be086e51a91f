"""Training in the tensor batch, which the device "cpu:0" selects where there is no GPU."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import id_of

from sketchenv import batched
from sketchenv.envs.easel.painting import PaintingEnv
from sketchenv.training import checkpoint, loop
from sketchenv.training.algorithms import LEARNERS
from sketchenv.training.batches import Collector, make_batch
from sketchenv.training.curves import CurveTasks, DeviceCurveTasks
from sketchenv.training.means import Means
from sketchenv.training.painter.cascade import Cascade
from sketchenv.training.painter.colours import coloured
from sketchenv.training.painter.windows import Scene, seed_shapes
from sketchenv.training.policy import Policy
from sketchenv.vector.tensor import TensorVectorEnv

PAINT = id_of("Programmatic")
HYPER = {
    "ppo": {"n_steps": 4, "batch_size": 16},
    "sac": {"learning_starts": 16, "batch_size": 8, "buffer_megabytes": 1},
    "analytic": {"width": 16, "stages": 2, "proposals": 4},
    "vine": {"width": 16, "stages": 2, "proposals": 4},
}


@pytest.mark.parametrize("algo", HYPER)
def test_a_run_trains_in_the_tensor_batch_and_its_policy_plays_anywhere(tmp_path, monkeypatch, device, algo):
    steps, step = [], TensorVectorEnv.step
    monkeypatch.setattr(TensorVectorEnv, "step", lambda self, actions: steps.append(actions) or step(self, actions))
    monkeypatch.setattr(PaintingEnv, "step", None)  # so the curve cannot be played on the host
    monkeypatch.setattr("sketchenv.vector.bank.USUAL_SIZE", 8)
    hyper = {**HYPER[algo], "num_envs": 4, "curriculum_threshold": 0, "curriculum_window": 4}
    settings = {"options": {"size": 16, "budget": 2}, "hyper": hyper, "curriculum": True}
    curve = loop.train(PAINT, algo, tmp_path, steps=64, device=f"{device}:0", **settings)
    assert [actions.device.type for actions in steps if len(actions) == 4] == [device] * 16
    monkeypatch.undo()
    assert checkpoint.load(tmp_path)["log"]["points"]["terms/steps"].tolist() == [[64, 2]]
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
    assert coloured(scene, last.shapes[:, :1].detach()).shape == (2, 1, 13)


def test_a_reward_that_needs_the_host_keeps_the_array_batch():
    def score(observation, terms):
        return terms["score"]

    rewards = "ssim", batched(score, device="cpu"), batched(score), score
    made = [make_batch(PAINT, 2, {"reward": reward}, device="cpu:0") for reward in rewards]
    assert [isinstance(envs, TensorVectorEnv) for envs in made] == [True, True, False, False]


def test_every_ended_episode_is_reported_and_by_a_gpu_a_round_later(device):
    envs = gym.make_vec(PAINT, 4, device=device, size=16, budget=1, level=[1, 2], autoreset_mode="SameStep")
    twin = gym.make_vec(PAINT, 4, size=16, budget=1, level=[1, 2], autoreset_mode="SameStep")
    means, due = (Means(device), Means(device)), [[]] if device == "cuda" else []
    ours, expected = Collector(envs, 0, means[0]), Collector(twin, 0, means[1])
    for _ in range(4):
        assert torch.equal(ours.observations["reference"], expected.observations["reference"])
        actions = torch.rand(4, 13, device=device)
        ours.step(actions), expected.step(actions)
        due.append(expected.take_episodes())
        assert np.ravel(ours.take_episodes()) == pytest.approx(np.ravel(due.pop(0)), abs=1e-5)
    logged = means[0].take()
    assert logged == pytest.approx(means[1].take(), abs=1e-5)
    assert logged.keys() > {"episodes/return", "terms/score"}


def learner_on(device, algo, **hyper):
    envs = make_batch(PAINT, 4, {"size": 16, "budget": 3}, device=device)
    torch.manual_seed(0)
    model = LEARNERS[algo].Hyper
    return LEARNERS[algo](envs, model.read(model.defaults(envs.env) | HYPER.get(algo, {}) | hyper), 0, device)


@pytest.mark.parametrize("algo", ["ppo", "vine", "imitate"])
def test_the_curve_on_a_device_repeats_and_agrees_with_the_hosts(device, algo):
    learner, options = learner_on(f"{device}:0", algo), {"size": 16, "budget": 6, "level": [1, 3]}
    tasks, random_state = DeviceCurveTasks(PAINT, options, 32, learner), torch.get_rng_state()
    first, second = tasks.score(learner), tasks.score(learner)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert first == pytest.approx(second, abs=1e-3)
    assert first == pytest.approx(CurveTasks(PAINT, options, 32).score(learner), abs=0.04)  # with other random numbers


@pytest.mark.cuda
@pytest.mark.parametrize("algo", HYPER)
def test_a_round_never_waits_for_the_gpu_and_its_graphs_learn_as_plain_calls_do(monkeypatch, algo):
    def weights_of(learner):
        return torch.cat([each.detach().flatten() for each in learner.network.parameters()])

    def weights_after(sync_mode):
        learner = learner_on("cuda", algo)
        for _ in range(6):
            learner.learn(1e-3)
        early = weights_of(learner)
        torch.cuda.set_sync_debug_mode(sync_mode)
        try:
            for rate in (2e-3, 0.0, 5e-4):
                learner.learn(rate)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        return weights_of(learner) - early

    replayed = weights_after("error")
    monkeypatch.setattr("sketchenv.training.graphs.PLAIN_CALLS", 10**9)
    plain = weights_after("default")
    assert (replayed - plain).norm() < 0.1 * plain.norm()


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("name", "algo", "hyper"),
    [
        ("Programmatic", "imitate", {"batch_size": 4}),
        ("Programmatic", "sac", {"features": "cnn", "learning_starts": 16, "buffer_megabytes": 1}),
        ("Programmatic", "ppo", {"features": "own_features:Cells", "n_steps": 4, "batch_size": 8}),
        ("CircleOutline", "imitate", {"batch_size": 4}),
        ("CircleOutline", "vine", {"samples": 4}),
        ("Trace", "imitate", {"batch_size": 4}),
        ("Annotate", "imitate", {"batch_size": 4}),
        ("SimpleMaze", "sac", HYPER["sac"]),
        ("Tiling", "ppo", HYPER["ppo"]),
        ("Navigation", "ppo", {"features": "cnn", "n_steps": 4, "batch_size": 8}),
    ],
)
def test_every_other_learner_moves_between_a_gpu_and_a_cpu(tmp_path, name, algo, hyper):
    settings = {"options": {"budget": 2}, "hyper": {**hyper, "num_envs": 4}}
    for steps, device in ((64, "cuda"), (128, "cpu"), (192, "cuda")):
        assert loop.train(id_of(name), algo, tmp_path, steps=steps, device=device, **settings)[-1]["steps"] == steps


@pytest.mark.parametrize("device", ["cpu", "cpu:0", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("algo", HYPER)
def test_a_run_that_diverges_stops_and_keeps_its_last_sound_checkpoint(tmp_path, monkeypatch, algo, device):
    monkeypatch.setattr("sketchenv.vector.bank.USUAL_SIZE", 8)
    settings = {"options": {"size": 16, "budget": 2}, "hyper": {**HYPER[algo], "num_envs": 4, "learning_rate": 1e30}}
    with pytest.raises(ValueError, match="NaN or infinity"):
        loop.train(PAINT, algo, tmp_path, steps=10**6, device=device, **settings)
    assert all(weights.isfinite().all() for weights in checkpoint.load(tmp_path)["state"]["policy"].values())
