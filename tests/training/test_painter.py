import types

import gymnasium as gym
import numpy as np
import pytest
import skimage.data
import torch
from helpers import cli, id_of

from sketchenv.evaluation import evaluate
from sketchenv.session import Session
from sketchenv.training import checkpoint
from sketchenv.training.agents import Painter
from sketchenv.training.painter import WEIGHTS, cascade

NATURAL = id_of("Natural")


def painted(player, picture, **options):
    env = gym.make(NATURAL, **options)
    env.reset(options={"reference": picture})
    session = Session(env)
    return session.play_out(player(session))


def test_it_is_small_and_scores_on_the_benchmark(tmp_path):
    summary = evaluate(NATURAL, "painter", tmp_path, limit=4, concurrency=1)
    assert WEIGHTS.stat().st_size < 2_000_000
    assert (summary["all"]["score"] > 0.72, summary["privileged"]) == (True, False)
    with pytest.raises(ValueError, match="the four painting envs"):
        evaluate(id_of("CircleOutline"), "painter", tmp_path / "other")


@pytest.mark.parametrize(("size", "budget"), [(16, 8), ((24, 200), 24), (64, 100), (384, 16)])
def test_it_keeps_near_the_expert_on_another_photograph_size_and_budget(size, budget):
    def expert(session):
        return (session.env.expert(effort=0.1) for _ in range(budget))

    players = expert, lambda session: Painter().moves(session, 0)
    episodes = [painted(player, skimage.data.astronaut(), size=size, budget=budget) for player in players]
    assert episodes[1].metrics["score"] > episodes[0].metrics["score"] - 0.02


def test_a_stroke_takes_one_pass_and_only_the_observation(monkeypatch):
    env, passes, forward = gym.make(NATURAL, size=32), [], cascade.Cascade.forward
    observation, _ = env.reset(seed=0)
    seen = types.SimpleNamespace(observe=lambda: observation, task=0, steps=0, running=True)
    monkeypatch.setattr(cascade.Cascade, "forward", lambda *given: passes.append(1) or forward(*given))
    first, again, other = (next(Painter().moves(types.SimpleNamespace(env=seen), seed)) for seed in (0, 0, 1))
    assert (len(passes), np.array_equal(first, again), np.array_equal(first, other)) == (3, True, False)
    assert first in env.action_space


def test_a_run_starts_from_it(tmp_path):
    settings = ["--set", "size=32", "--set", "budget=8", "--minutes", 0]
    cli("train", NATURAL, "--algo", "analytic", "--init", "painter", *settings, "--out", "run", cwd=tmp_path)
    weights = [checkpoint.load(path)["state"]["policy"] for path in (tmp_path / "run", WEIGHTS)]
    torch.testing.assert_close(*weights, check_dtype=False)
