import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import id_of

import sketchenv
from sketchenv.envs.easel.painting import PaintingEnv
from sketchenv.evaluation import evaluate
from sketchenv.records.episode import Episode
from sketchenv.training import agents, checkpoint
from sketchenv.training.algorithms.learner import Learner
from sketchenv.training.loop import train
from sketchenv.training.policy import Policy

WALK, NATURAL = id_of("Navigation"), id_of("Natural")
OPTIONS = {"level": 1, "size": 36, "budget": 2}


@pytest.fixture(scope="module")
def walker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walker")
    train(WALK, "ppo", folder, minutes=0, options=OPTIONS, hyper={"num_envs": 2})
    return folder


def test_a_batch_moves_as_its_observations_would_alone_with_no_learner_and_no_batch(walker, monkeypatch):
    envs = gym.make_vec(WALK, 16, **OPTIONS)
    batch, random_state = envs.reset(seed=0)[0], torch.get_rng_state()
    monkeypatch.setattr(Learner, "__init__", None)
    monkeypatch.setattr(gym, "make_vec", None)
    policy = sketchenv.load_policy(str(walker))
    singles = [{key: value[index] for key, value in batch.items()} for index in range(16)]
    actions = policy(batch)
    assert actions in envs.action_space
    assert len(set(actions)) > 1
    assert actions.tolist() == [policy(each) for each in singles] == policy(singles).tolist()
    assert np.array_equal(policy({key: torch.from_numpy(value) for key, value in batch.items()}), actions)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_policy_that_would_stop_says_so_and_still_gives_an_action(walker):
    env, stored = gym.make(WALK, **OPTIONS), checkpoint.load(walker)
    observation, _ = env.reset(seed=0)
    assert Policy(stored).would_stop(observation) is False
    stored["state"]["policy"]["stop.1.bias"] += 10
    policy = Policy(stored)
    assert (policy.would_stop(observation), next(policy.moves(env))) == (True, sketchenv.ToolCall(stop=True))
    assert policy(observation) in env.action_space


def test_the_painter_gives_the_strokes_of_an_evaluation():
    policy, env = sketchenv.load_policy("painter"), gym.make(NATURAL, size=32, budget=128)
    observation, info = env.reset(seed=0)
    for _, move in zip(range(4), policy.moves(env), strict=False):
        assert np.array_equal(policy(observation), move)
        observation = env.step(move)[0]
    assert env.metrics["score"] > info["score"]


def test_what_is_not_its_observation_is_refused(walker):
    policy, good = sketchenv.load_policy(walker), gym.make(WALK, **OPTIONS).reset(seed=0)[0]
    for bad, message in [
        (good["canvas"], "dicts of canvas, progress"),
        ([], "dicts of canvas, progress"),
        (good | {"reference": good["canvas"]}, "dicts of canvas, progress"),
        (good | {"canvas": good["canvas"] / 255}, "uint8"),
        (good | {"canvas": good["canvas"].transpose(2, 0, 1)}, "uint8"),
        (good | {"canvas": good["canvas"][:8]}, "has only 8"),
    ]:
        with pytest.raises(ValueError, match=message):
            policy(bad)


def test_a_policy_can_be_sent_to_another_process_and_plays_a_wrapped_env():
    policy = sketchenv.load_policy("painter")
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("Easel-Natural-v0", size=16))
    observation, _ = env.reset(seed=0)
    assert (pickle.loads(pickle.dumps(policy))(observation) == policy(observation)).all()
    assert env.action_space.contains(next(policy.moves(env)))


def paintings_of(run):
    return [Episode.load(file) for file in sorted(run.glob("episodes/*/*.jsonl"))]


@pytest.mark.parametrize("algo", ["ppo", "painter"])
def test_an_evaluation_in_batches_scores_as_one_episode_after_another(tmp_path, monkeypatch, algo):
    options, agent = {"size": 32, "budget": 3}, "painter" if algo == "painter" else f"policy:{tmp_path / algo}"
    if algo != "painter":
        train(NATURAL, algo, tmp_path / algo, steps=1, options=options, hyper={"num_envs": 2, "curve_tasks": 1})
    scores = {}
    for largest in (1, 4):  # of six episodes, so that one batch is short
        monkeypatch.setattr(agents, "LARGEST_BATCH", largest)
        evaluate(NATURAL, agent, tmp_path / str(largest), limit=3, repeats=2, options=options)
        scores[largest] = [episode.metrics["score"] for episode in paintings_of(tmp_path / str(largest))]
    assert scores[4] == pytest.approx(scores[1], abs=1e-5)
    assert len(set(scores[4])) == (6 if algo == "painter" else 3)  # only its strokes depend on the episode's seed


def test_an_episode_that_fails_in_a_batch_fails_alone_and_goes_on_later(tmp_path, monkeypatch):
    settings, step = {"limit": 3, "options": {"size": 16, "budget": 3}}, PaintingEnv.step

    def step_or_fail(env, action):
        if (env.task, env.steps) == (1, 1):
            raise ValueError("on purpose")
        return step(env, action)

    with monkeypatch.context() as patch:
        patch.setattr(PaintingEnv, "step", step_or_fail)
        assert evaluate(NATURAL, "painter", tmp_path / "run", **settings)["all"]["finished"] == 2
    continued, whole = (evaluate(NATURAL, "painter", tmp_path / name, **settings)["all"] for name in ("run", "whole"))
    assert (continued["finished"], continued["score"]) == (3, pytest.approx(whole["score"], abs=1e-5))
