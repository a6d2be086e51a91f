"""A preview, held to really playing each stroke from a snapshot."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import id_of, same

from sketchenv import batched

NATURAL = id_of("Natural")


def redness(observation, terms):
    return observation["canvas"][..., 0].mean() / 255 + observation["progress"][0] * terms["mse"]


@batched
def likeness(observations, terms):
    return (observations["canvas"] > observations["reference"]).mean((1, 2, 3)) + terms["steps"]


REWARDS = [
    {},
    {"reward": {"ssim": 2, "ink": -0.1, "steps": -0.01}, "reward_at": "end"},
    {"reward": {"score": 1, redness: 0.5}, "shaping": {"l1": -1, likeness: 1}, "gamma": 0.9},
    {"reward": likeness, "reward_at": "end"},
]


def played(env, strokes):
    snapshot, rewards, terms = env.snapshot(), [], []
    for stroke in strokes:
        rewards.append(env.step(stroke)[1])
        terms.append(env.terms())
        env.restore(snapshot)
    return np.array(rewards), {name: np.array([each[name] for each in terms]) for name in terms[0]}


@pytest.mark.parametrize("options", REWARDS)
def test_it_gives_what_a_step_would_and_changes_nothing(rng, monkeypatch, options):
    monkeypatch.setattr("sketchenv.envs.easel.previews.PIXELS_AT_ONCE", 4 * 21 * 35)
    env, twin = (gym.make(NATURAL, size=(21, 35), budget=3, **options) for _ in range(2))
    env.reset(seed=0), twin.reset(seed=0)
    while env.running:
        strokes = rng.uniform(-0.1, 1.1, (9, 13))
        assert same(env.preview(strokes), played(twin, strokes))
        assert same(env.step(strokes[0]), twin.step(strokes[0]))


@pytest.mark.parametrize("options", REWARDS)
def test_a_batch_previews_as_its_envs_do(rng, options):
    envs = gym.make_vec(NATURAL, 5, size=16, level=[1, 4], num_threads=2, **options)
    envs.reset(seed=0)
    ended = 0
    for _ in range(18):
        strokes = rng.random((5, 8, 13))
        rewards, terms = envs.preview(strokes)
        for index in range(5):
            with envs.single(index) as env:
                ended += not env.running
                standing = np.zeros(8), {name: np.full(8, value) for name, value in env.terms().items()}
                expected = played(env, strokes[index]) if env.running else standing
            assert same((rewards[index], {name: values[index] for name, values in terms.items()}), expected)
        assert same(envs.step(strokes[:, 3])[1], rewards[:, 3].copy())
    assert ended


def test_bad_previews_are_refused():
    env, envs = gym.make(NATURAL, size=16), gym.make_vec(NATURAL, 2, size=16)
    for each, strokes in ((env, np.zeros((3, 13))), (envs, np.zeros((2, 3, 13)))):
        with pytest.raises(gym.error.ResetNeeded):
            each.preview(strokes)
        each.reset(seed=0)
        with pytest.raises(ValueError, match=r"K, 13\), not"):
            each.preview(strokes[0])
        with pytest.raises(ValueError, match="NaN"):
            each.preview(strokes + np.nan)
        assert each.preview(strokes[..., :0, :])[0].size == 0
