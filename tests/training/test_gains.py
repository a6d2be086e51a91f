"""The hand-written gradient, held to autograd and to the score."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import sketchenv
from sketchenv.training.painter import gains
from sketchenv.training.painter.colours import coloured
from sketchenv.training.painter.windows import Scene


def half_painted(shape, device="cpu"):
    env = gym.make("Easel-Natural-v0", size=shape, budget=12, split="test")
    observations = []
    for task in (3, 6):
        env.reset(options={"task": task})
        observations.append([env.step(env.expert(effort=0.02))[0] for _ in range(2 * task)][-1])
    return Scene({key: np.stack([each[key] for each in observations]) for key in observations[0]}, device)


def random_shapes(rng, count):
    shapes = rng.random((2, count, 11), np.float32)
    shapes[..., 6:9:2] **= 3
    shapes[..., 7:10:2] = 0.3 + 0.7 * shapes[..., 7:8]  # the kernel holds t still, which is exact at an even opacity
    shapes[..., 10] = rng.normal(0, 0.1, (2, count))
    return torch.tensor(shapes)


@pytest.mark.parametrize("shape", [(16, 16), (41, 59)])
def test_the_kernel_agrees_with_autograd(rng, device, monkeypatch, shape):
    monkeypatch.setattr(gains, "PIXELS_AT_ONCE", 17 * shape[0] * shape[1])
    shapes = random_shapes(rng, 30)
    found, slopes = gains.gains_by_kernel(half_painted(shape), shapes)
    expected, expected_slopes = gains.gains_by_autograd(half_painted(shape, device), shapes.to(device))
    assert found.numpy() == pytest.approx(expected.cpu().numpy(), abs=0.05, rel=1e-3)
    assert slopes[..., 6:].numpy() == pytest.approx(expected_slopes[..., 6:].cpu().numpy(), abs=1, rel=0.02)
    # Along the path they differ a little: the kernel follows the curve, and the renderer its chords.
    agreement = torch.cosine_similarity(slopes[..., :6], expected_slopes[..., :6].cpu(), dim=2)
    assert agreement.median() > 0.995
    assert agreement.mean() > 0.97


def test_at_the_end_a_gain_is_about_the_change_in_the_score(rng):
    scene, shapes = half_painted((48, 48)), random_shapes(rng, 40)
    canvas, reference = (each[1].numpy().astype(np.uint8) for each in (scene.canvas, scene.reference))
    strokes = [coloured(scene, pair)[1, 0].numpy() for pair in shapes.split(1, 1)]
    scores = [sketchenv.similarity(sketchenv.draw_stroke(canvas, stroke), reference).score for stroke in strokes]
    changes = np.array(scores) - sketchenv.similarity(canvas, reference).score
    assert gains.gains_by_kernel(scene, shapes)[0][1].numpy() / 48**2 == pytest.approx(changes, abs=0.005, rel=0.15)
