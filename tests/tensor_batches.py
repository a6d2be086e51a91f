"""Holds a tensor batch to the native batch: the same pixels, and numbers within 1e-5."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import sketchenv  # noqa: F401

NATURAL = "Easel-Natural-v0"
MODES = ["NextStep", "SameStep", "Disabled"]


def pair(env_id, device, count=3, bank_size=6, compile=None, **options):
    options = {"size": (24, 32), **options}
    ours = gym.make_vec(env_id, count, device=device, bank_size=bank_size, compile=compile, **options)
    return ours, gym.make_vec(env_id, count, **options)


def assert_close(ours, expected):
    if isinstance(expected, tuple):
        for part in zip(ours, expected, strict=True):
            assert_close(*part)
    elif isinstance(expected, dict):
        assert ours.keys() - {"final_obs", "_final_obs", "final_info", "_final_info"} <= expected.keys()
        for key in expected.keys() - {"final_obs"}:
            assert_close(ours[key], expected[key])
        for index in np.flatnonzero(expected.get("_final_obs", ())):
            last = ours["final_obs"]
            last = {key: each[index] for key, each in last.items()} if isinstance(last, dict) else last[index]
            assert_close(last, expected["final_obs"][index])
    elif expected.dtype.kind == "f":
        assert ours.cpu().numpy() == pytest.approx(expected, abs=1e-5)
    else:
        found = ours.cpu().numpy()
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert (found == expected).all()


def play_both(ours, expected, rng, steps, previews=0):
    for _ in range(steps):
        if previews:
            strokes = rng.uniform(-0.1, 1.1, (expected.num_envs, previews, 13)).astype(np.float32)
            assert_close(ours.preview(torch.tensor(strokes, device=ours.device)), expected.preview(strokes))
        actions = rng.uniform(-0.1, 1.1, expected.action_space.shape).astype(np.float32)
        results = expected.step(actions)
        assert_close(ours.step(torch.tensor(actions, device=ours.unwrapped.device)), results)
        if expected.metadata["autoreset_mode"].value == "Disabled" and results[2].any():
            options = {"reset_mask": results[2]}
            assert_close(ours.reset(options=options), expected.reset(options=options))


def redness(observations, terms):
    return observations["canvas"][..., 0].float().mean((1, 2)) / 255 + terms["mse"]


def awkward_strokes(rng, count):
    strokes = rng.random((count, 13), np.float32)
    sixth = count // 6
    strokes[:sixth, 4:6] = strokes[:sixth, :2]  # hairpins
    strokes[sixth : 2 * sixth, 2:6] = np.tile(strokes[sixth : 2 * sixth, :2], 2)  # dots
    strokes[2 * sixth : 4 * sixth] = strokes[2 * sixth : 4 * sixth].round()
    strokes[-1, :10], strokes[-2, :10] = (
        [0, 0, 1, 1, 0, 0, 0, 1, 0, 1],
        [0, 0, 0.5, 0.5, 1, 1, 0, 1, 0, 1],
    )  # most cones
    return strokes
