import shutil
import subprocess
import sys
import time

import pytest
import torch
from helpers import TESTS
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sketchenv import batched
from sketchenv.evaluation import evaluate
from sketchenv.runs.resuming import RunError
from sketchenv.training import checkpoint, loop
from sketchenv.training.fingerprint import fingerprint
from sketchenv.training.learner import make_batch
from sketchenv.training.loop import train

PAINT, WALK = "Easel-Programmatic-v0", "VisuoThink-Navigation-v0"
SMALL = {"num_envs": 4, "n_steps": 16, "batch_size": 32}


def held_out_score(env_id, agent, out, **options):
    summary = evaluate(env_id, agent, out, concurrency=1, **options)["all"]
    assert summary["finished"] == summary["episodes"]
    return summary["score"]


def test_ppo_learns_to_navigate(tmp_path):
    options = {"level": 1, "size": 36}
    train(WALK, "ppo", tmp_path, steps=16_000, options=options)
    assert held_out_score(WALK, f"policy:{tmp_path}", tmp_path / "test", options=options) > 0.8


def test_the_analytic_painter_learns(tmp_path):
    scores = []
    for steps in (1, 4000):
        train(PAINT, "analytic", tmp_path, steps=steps)
        scores.append(held_out_score(PAINT, f"policy:{tmp_path}", tmp_path / str(steps)))
    assert scores[1] > scores[0] + 0.02


@pytest.mark.parametrize(
    ("env_id", "algo", "hyper"),
    [
        (PAINT, "ppo", SMALL),
        (PAINT, "sac", {"num_envs": 4, "learning_starts": 16, "buffer_megabytes": 1}),
        (PAINT, "analytic", {"num_envs": 2}),
        ("Easel-CircleOutline-v0", "ppo", SMALL),
        ("VisuoThink-Tiling-v0", "ppo", SMALL),
    ],
)
def test_a_run_logs_continues_and_evaluates(tmp_path, env_id, algo, hyper):
    settings, agent = {"options": {"budget": 4}, "hyper": hyper}, f"policy:{tmp_path}"
    first = train(env_id, algo, tmp_path, steps=64, **settings)
    assert train(env_id, algo, tmp_path, steps=64, **settings) == first
    held_out_score(env_id, agent, tmp_path / "test", limit=1)

    both = train(env_id, algo, tmp_path, steps=128, **settings)
    assert (both[: len(first)], checkpoint.load(tmp_path)["steps"]) == (first, 128)
    logged = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("train/score")
    assert [event.value for event in logged] == pytest.approx([point["score"] for point in both])
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(RunError, match="fingerprint"):
        evaluate(env_id, agent, tmp_path / "test", limit=1)
    with pytest.raises(ValueError, match="seed was 0"):
        train(env_id, algo, tmp_path, steps=256, seed=1, **settings)


def test_a_killed_run_resumes_from_its_weights(tmp_path):
    command = [sys.executable, "-m", "sketchenv", "train", PAINT, "--algo", "analytic", "--out", tmp_path]
    with subprocess.Popen(command) as process:
        while not (tmp_path / "checkpoint.pt").exists() and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    before = checkpoint.load(tmp_path)
    train(PAINT, "analytic", tmp_path, steps=before["steps"] + 1)
    after = checkpoint.load(tmp_path)
    updates = [run["state"]["optimiser"]["state"][0]["step"] for run in (before, after)]
    assert updates[1] == updates[0] + 1
    torch.testing.assert_close(after["state"]["policy"], before["state"]["policy"], atol=1e-3, rtol=0)


def test_a_checkpoint_that_holds_code_is_refused(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "canary"), "w")

    torch.save(Payload(), tmp_path / "checkpoint.pt")
    with pytest.raises(ValueError, match="not from"):
        checkpoint.load(tmp_path)
    assert not (tmp_path / "canary").exists()


def test_a_stored_version_1_checkpoint_plays_and_resumes(tmp_path):
    shutil.copy(TESTS / "stored" / "checkpoint-v1.pt", tmp_path / "checkpoint.pt")
    assert held_out_score(PAINT, f"policy:{tmp_path}", tmp_path / "test", limit=1) == pytest.approx(0.659, abs=0.02)
    train(PAINT, "analytic", tmp_path, steps=2000, hyper={"width": 8, "resolution": 16})
    assert checkpoint.load(tmp_path)["steps"] == 2000


def test_shaping_takes_the_learners_discount(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(loop, "make_batch", lambda *arguments: made.append(arguments[2]) or make_batch(*arguments))
    train(WALK, "ppo", tmp_path / "a", minutes=0, options={"shaping": "closeness"}, hyper=SMALL)
    assert (made[0]["gamma"], checkpoint.load(tmp_path / "a")["steps"]) == (0.7, 0)
    with pytest.raises(ValueError, match="learner's discount"):
        train(WALK, "ppo", tmp_path / "b", minutes=0, options={"shaping": "closeness", "gamma": 0.99})


def test_a_run_continues_only_under_the_same_reward_function(tmp_path):
    def weighted(weight):
        return lambda observation, terms: weight * terms["score"]

    def go(reward):
        train(WALK, "ppo", tmp_path, minutes=0, options={"reward": reward}, hyper=SMALL)

    go(weighted(1)), go(weighted(1))
    with pytest.raises(ValueError, match="reward_code"):
        go(weighted(2))
    with pytest.raises(ValueError, match="reward_code"):
        go({"score": 1, batched(weighted(1)): 1})
    network = torch.nn.Linear(1, 1)
    variants = [lambda o, t: t["l1"], lambda o, t: t["ssim"], lambda o, t: -t["l1"], lambda o, t: network(o)]
    prints = set(map(fingerprint, variants))
    torch.nn.init.ones_(network.bias)
    assert len(prints | {fingerprint(variants[-1])}) == 5
