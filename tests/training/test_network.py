import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import NATIVE_IDS

from sketchenv.training.algorithms.learner import descend
from sketchenv.training.algorithms.muon import Muon, _orthogonal
from sketchenv.training.networks.heads import BoxHead, DiscreteHead, MaxOverCells, Noise
from sketchenv.training.networks.network import Network
from sketchenv.training.networks.stroke_head import StrokeHead

HEADS = {
    "stroke": lambda: StrokeHead(13, 4, 16, -1),
    "path": lambda: StrokeHead(6, 4, 16, -1),
    "discrete": lambda: DiscreteHead(gym.spaces.Discrete(5, start=-2), 4, 16),
    "several": lambda: DiscreteHead(gym.spaces.MultiDiscrete([3, 4], start=[1, 0]), 4, 16),
    "box": lambda: BoxHead(gym.spaces.Box(-3, 5, (2,)), 16, -1),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("env_id", NATIVE_IDS)
def test_it_plays_every_picture_env_and_a_batch_moves_as_its_envs_would_alone(env_id):
    envs = [gym.make(env_id) for _ in range(2)]
    for seed, env in enumerate(envs):
        env.reset(seed=seed)
    network = Network(envs[0], 30, "unet", {"patch": 4, "width": 8, "depth": 1}, -3)  # an odd grid
    for env, move in zip(envs, network.play(envs), strict=True):
        assert env.action_space.contains(move)
        np.testing.assert_allclose(network.play([env])[0], move, atol=1e-5)


@pytest.mark.parametrize("kind", HEADS)
def test_a_choice_is_rated_as_it_was_drawn(kind):
    head, cells = HEADS[kind](), torch.randn(6, 16, 16)
    drawn = head.decide(cells, Noise())
    torch.testing.assert_close(head.decide(cells, Noise(), drawn.choices), drawn)


@pytest.mark.parametrize("kind", HEADS)
def test_log_probabilities_average_to_the_entropy(kind):
    drawn = HEADS[kind]().decide(torch.randn(1, 16, 16).expand(4000, -1, -1), Noise())
    assert -drawn.log_prob.mean().item() == pytest.approx(drawn.entropy.mean().item(), abs=0.15)


@pytest.mark.parametrize("kind", HEADS)
def test_a_head_learns_to_make_its_labels(kind):
    head, cells = HEADS[kind](), torch.randn(2, 16, 16)
    with torch.no_grad():
        labels = head.actions(HEADS[kind]().decide(cells, Noise()).choices)
    optimiser = Muon(head)
    for update in range(300):
        descend(optimiser, head.imitation_loss(cells, labels[:, None]).mean(), 0.005 * (1 - update / 300))
    made = head.actions(head.decide(cells, Noise(0, 0)).choices)
    torch.testing.assert_close(made, labels, atol=0.02, rtol=0)


def test_pooling_has_the_values_and_the_gradients_of_a_plain_maximum():
    pool, cells = MaxOverCells(8), torch.randn(3, 25, 8, requires_grad=True)
    ours, plain = pool(cells), pool.layers(pool.in_each_cell(cells).max(1).values)
    inputs = [cells, *pool.parameters()]
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), inputs) for each in (ours, plain)))


@pytest.mark.parametrize("shape", [(32, 40), (32, 300), (300, 32)])
def test_muon_puts_each_singular_value_through_its_polynomial(shape):
    matrix = torch.randn(shape[0], 4) @ torch.randn(4, shape[1]) + 1e-3 * torch.randn(
        shape
    )  # as lopsided as a gradient
    left, values, right = torch.linalg.svd(matrix.double() / matrix.norm(), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    torch.testing.assert_close(_orthogonal(matrix).double(), left * values @ right, atol=1e-4, rtol=0)


def test_muons_first_step_is_near_the_gradients_orthogonal_factor():
    layer = torch.nn.Linear(64, 32)
    before = layer.weight.detach().clone()
    gradient = torch.randn(32, 64)
    descend(Muon(layer), (layer.weight * gradient).sum(), 1e-3)
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    assert torch.cosine_similarity((before - layer.weight).flatten(), (left @ right).flatten(), 0) > 0.97
