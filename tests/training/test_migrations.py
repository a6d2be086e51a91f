"""The checkpoints here, and their moves, are from commit 139921d."""

import json
import shutil

import gymnasium as gym
import numpy as np
import pytest
from helpers import TESTS, id_of

import sketchenv
from sketchenv.evaluation import evaluate
from sketchenv.training.loop import train

STORED = TESTS / "stored" / "checkpoints-v1"
PLAYS = json.loads((STORED / "plays.json").read_text())


def test_the_grid_painter_scores_as_it_did(tmp_path):
    agent = f"policy:{TESTS / 'stored' / 'checkpoint-v1.pt'}"
    summary = evaluate(id_of("Programmatic"), agent, tmp_path, concurrency=1, limit=1)["all"]
    assert summary["score"] == pytest.approx(0.659, abs=0.02)


@pytest.mark.parametrize("name", PLAYS)
def test_a_stock_policy_plays_the_same(name):
    policy, env = sketchenv.load_policy(STORED / f"{name}.pt"), gym.make(PLAYS[name]["env_id"], split="test")
    observation, _ = env.reset(options={"task": 0})
    for expected, move in zip(PLAYS[name]["moves"], policy.moves(env), strict=False):
        np.testing.assert_allclose(move, expected, atol=2e-5)
        assert np.array_equal(policy(observation, None if name == "sac" else env.action_masks()), move)
        observation = env.step(move)[0]
    assert env.steps == len(PLAYS[name]["moves"])


def test_a_policy_that_had_masks_warns_without_them():
    env = gym.make(id_of("Navigation"))
    with pytest.warns(UserWarning, match="action_masks="):
        assert sketchenv.load_policy(STORED / "navigation.pt")(env.reset(seed=0)[0]) in env.action_space


@pytest.mark.parametrize(
    ("file", "algo"), [(STORED / "sac.pt", "sac"), (STORED.with_name("checkpoint-v1.pt"), "analytic")]
)
def test_a_retired_network_trains_no_further_and_is_left_as_it_was(tmp_path, file, algo):
    shutil.copy(file, tmp_path / "checkpoint.pt")
    for out, init in ((tmp_path, None), (tmp_path / "next", tmp_path)):
        with pytest.raises(ValueError, match="begin a new run"):
            train(id_of("Programmatic"), algo, out, steps=1, init=init)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [file.read_bytes()]
