"""A preview, held to really playing each stroke from a snapshot."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from helpers import NATIVE_IDS, actions_for, id_of, same

from sketchenv import batched
from sketchenv.core.judge import NO_JUDGE
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.report import write_report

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
    monkeypatch.setattr("sketchenv.vector.previews.PIXELS_AT_ONCE", 4 * 21 * 35)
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


def brightness(observation, terms):
    return observation["canvas"].mean() / 255 + observation["progress"][0] * terms["refusals"]


OTHERS = [(env_id, {}) for env_id in NATIVE_IDS[4:]]
OTHERS += [(id_of("SimpleMaze"), {"actions": "pen"}), (id_of("Tiling"), {"actions": "stroke"})]


@pytest.mark.parametrize(("env_id", "options"), OTHERS)
def test_every_other_picture_env_previews_what_it_would_play_alone_and_in_a_batch(monkeypatch, env_id, options):
    monkeypatch.setattr("sketchenv.vector.previews.PIXELS_COPIED", 128 * 128)
    dense = gym.make(env_id).term_names[-1]
    options = {**options, "budget": 4, "reward": {dense: 1, brightness: 1}, "shaping": "refusals"}
    env, envs = gym.make(env_id, **options), gym.make_vec(env_id, 2, num_threads=2, **options)
    env.reset(seed=1), envs.reset(seed=0)
    while env.running:
        actions, twin = np.array([*env.expert_actions()[:1], *actions_for(env, 4)]), copy.deepcopy(env)
        twin.judge = NO_JUDGE
        expected = played(twin, actions)
        assert same(env.preview(actions), expected)
        rewards, terms = envs.preview([actions, actions])
        assert same((rewards[1], {name: values[1] for name, values in terms.items()}), expected)
        assert same(env.step(actions[0])[0], twin.step(actions[0])[0])
        envs.step(actions[[1, 0]])


def test_a_preview_asks_no_judge(monkeypatch):
    env = gym.make(id_of("Handwriting"), budget=1)
    env.reset(seed=0)
    monkeypatch.setattr(type(env.judge), "verdict", lambda *_: 1 / 0)
    assert env.preview(env.expert_actions()[:1])[1]["steps"] == [1]


class Greedy:
    def __init__(self, previews):
        self.previews = previews

    def reset(self, env, seed):
        self.env = env

    def act(self, observation):
        actions = np.arange(self.env.action_space.n)
        return int(self.env.preview(actions)[0].argmax()) if self.previews else 7


@pytest.mark.parametrize("previews", [False, True])
def test_an_agent_that_previews_is_marked_without_saying_so(tmp_path, previews):
    options = {"limit": 2, "options": {"level": 1}, "agent_options": {"previews": previews}}
    summary = evaluate(id_of("Navigation"), f"{__name__}:Greedy", tmp_path, **options)
    assert (summary["privileged"], summary["all"]["score"] == 1) == (previews, previews)
    assert ("previews: looks ahead" in write_report([tmp_path]).read_text()) == previews


@pytest.mark.parametrize("name", ["CircleOutline", "Handwriting", "SimpleMaze"])
def test_copies_that_are_used_again_start_afresh(monkeypatch, name):
    monkeypatch.setattr("sketchenv.vector.previews.PIXELS_COPIED", 2 * 128 * 128)
    env = gym.make(id_of(name), size=128, level=1, reward=likeness)
    env.reset(seed=0)
    actions = [env.to_action(env.expert()), *actions_for(env, 3)] * 2 + actions_for(env, 1, seed=1)
    assert same(env.preview(actions), played(env, actions))
