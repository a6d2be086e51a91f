import itertools
import math
import subprocess
import sys
import time
import types

import gymnasium as gym
import platformdirs
import pytest
import torch
from helpers import id_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sketchenv import batched
from sketchenv.envs.easel.references import DATA
from sketchenv.evaluation import evaluate
from sketchenv.runs.resuming import RunError
from sketchenv.session import Session
from sketchenv.training import checkpoint, loop
from sketchenv.training.algorithms import LEARNERS
from sketchenv.training.batches import make_batch
from sketchenv.training.curves import CurveTasks, next_point, plan_curve
from sketchenv.training.loop import train
from sketchenv.training.policy import Policy

PAINT, WALK, CIRCLE, MAZE = map(id_of, ("Programmatic", "Navigation", "CircleOutline", "SimpleMaze"))
SMALL = {"num_envs": 4, "n_steps": 16, "batch_size": 32}
LOSSES = {
    "ppo": ("policy", "value", "entropy", "approx_kl", "clip_fraction"),
    "sac": ("policy", "critic", "entropy"),
    "imitate": ("move", "stop", "entropy"),
    "analytic": ("shape", "rating", "excess"),
}


def held_out_score(env_id, agent, out, **options):
    summary = evaluate(env_id, agent, out, concurrency=1, **options)["all"]
    assert summary["finished"] == summary["episodes"]
    return summary["score"]


def test_ppo_begins_to_learn_from_pixels(tmp_path):
    options = {"level": 1, "size": 64, "reward": "traced"}
    curve = train(CIRCLE, "ppo", tmp_path, steps=16_384, options=options, hyper={"gamma": 0.3, "resolution": 16})
    assert curve[-1]["score"] > curve[0]["score"] + 0.15


def test_imitation_learns_a_maze_and_every_algorithm_starts_from_it(tmp_path):
    options, source = {"level": 1, "size": 128}, tmp_path / "imitate"
    hyper = {"resolution": 32, "patch": 2, "width": 16, "num_envs": 64, "curve_tasks": 32}
    curve = train(MAZE, "imitate", source, steps=3000, options=options, hyper=hyper)
    assert curve[0]["score"] < 0.3 < 0.7 < curve[-1]["score"]
    for algo in ("ppo", "sac", "imitate"):
        started = train(
            MAZE, algo, tmp_path / f"{algo}-2", minutes=0, options=options, init=source, hyper={"num_envs": 16}
        )
        assert started == [{"steps": 0, "score": curve[-1]["score"]}]
    with pytest.raises(ValueError, match="resolution comes from"):
        train(MAZE, "ppo", tmp_path / "a", minutes=0, init=source, hyper={"resolution": 64})
    with pytest.raises(ValueError, match="other pictures or actions"):
        train(WALK, "ppo", tmp_path / "b", minutes=0, init=source, hyper=SMALL)
    with pytest.raises(ValueError, match="not the one that this run trains"):
        train(PAINT, "analytic", tmp_path / "c", minutes=0, init=source)
    train(MAZE, "imitate", source, steps=3100, options=options, hyper=hyper)
    train(MAZE, "ppo", tmp_path / "ppo-2", minutes=0, options=options, init=source, hyper={"num_envs": 16})
    with pytest.raises(ValueError, match="init was"):
        train(MAZE, "ppo", tmp_path / "ppo-2", minutes=0, options=options, hyper={"num_envs": 16})


def test_a_curve_depends_on_the_seed_and_not_on_the_clock(tmp_path, monkeypatch):
    hyper = SMALL | {"curve_every": 128, "curve_tasks": 32}

    def run(name, seed=0):
        return train(WALK, "ppo", tmp_path / name, steps=512, hyper=hyper, seed=seed, options={"level": 1, "size": 36})

    fast, other_seed = run("fast"), run("other", seed=1)
    slow_clock = itertools.count(step=3)
    monkeypatch.setattr(loop, "time", types.SimpleNamespace(monotonic=lambda: next(slow_clock)))
    assert run("slow") == fast != other_seed
    assert [point["steps"] for point in fast] == [0, 128, 256, 384, 512]
    weights = [checkpoint.load(tmp_path / name)["state"]["policy"] for name in ("fast", "slow")]
    torch.testing.assert_close(*weights, atol=0, rtol=0)


def test_a_run_that_the_clock_ends_has_its_last_score_beside_the_curve(tmp_path, monkeypatch):
    clock = itertools.count()
    monkeypatch.setattr(loop, "time", types.SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(CurveTasks, "score", lambda self, learner: 128 * bool(learner.optimiser.state))
    curve = train(WALK, "ppo", tmp_path, minutes=2 / 60, hyper=SMALL)
    assert (curve, checkpoint.load(tmp_path)["score"]) == ([{"steps": 0, "score": 0}], 128)


def test_a_policy_is_not_tested_on_a_wider_holdout_than_it_trained_with(tmp_path):
    options = {"references": str(DATA / "programmatic"), "holdout": 0.2, "budget": 2}
    train(PAINT, "analytic", tmp_path, minutes=0, options=options)
    held_out_score(PAINT, f"policy:{tmp_path}", tmp_path / "test", options=options, limit=1)
    with pytest.raises(ValueError, match="tasks that it saw"):
        evaluate(PAINT, f"policy:{tmp_path}", tmp_path / "wider", options={**options, "holdout": 0.5})


def test_the_curves_points_thin_out():
    points = [0]
    while points[-1] < 32:
        points.append(next_point(points[-1], 1))
    assert points == [*range(8), 8, 10, 12, 14, 16, 20, 24, 28, 32]


@pytest.mark.parametrize("algo", LEARNERS)
@pytest.mark.parametrize("budget", [8, 128])
def test_a_longer_run_has_the_points_of_a_shorter_one_and_in_time_all_the_tasks(algo, budget):
    kind, unset = LEARNERS[algo], types.SimpleNamespace(curve_tasks=None, curve_every=None)
    learner = types.SimpleNamespace(device="cpu", pace=kind.pace, curve_spacing=kind.curve_spacing, hyper=unset)
    plans = [plan_curve(learner, budget, 4**power, math.inf, []) for power in range(13)]
    assert len({plan.spacing for plan in plans}) == 1
    assert plans[0].spacing % kind.curve_spacing == 0
    assert plans[-1] == plan_curve(learner, budget, None, 300, []) == (32, plans[0].spacing)


def test_a_short_run_scores_its_first_tasks_and_says_so_and_never_scores_fewer_later(tmp_path):
    options = {"size": 16, "budget": 64}

    def go(steps, **more):
        return train(PAINT, "ppo", tmp_path, steps=steps, options=options, hyper=SMALL | more)

    first, last = go(64)
    assert first["tasks"] == last["tasks"] < 32
    env, policy, scores = gym.make(PAINT, split="train", **options), Policy.load(tmp_path), []
    for task in range(last["tasks"]):
        env.reset(options={"task": task})
        scores.append(Session(env).play_out(policy.moves(env)).metrics["score"])
    assert last["score"] == pytest.approx(sum(scores) / len(scores), abs=1e-4)
    assert go(128, curve_tasks=9)[-1]["tasks"] == go(192)[-1]["tasks"] == 9


@pytest.mark.parametrize(("algo", "hyper"), [("ppo", SMALL), ("imitate", {"num_envs": 8, "width": 8})])
def test_a_curriculum_climbs_and_resumes_where_it_stood(tmp_path, algo, hyper):
    hyper = {**hyper, "curriculum_threshold": 0, "curriculum_window": 2}
    settings = {"options": {"level": 4, "size": 36}, "hyper": hyper, "curriculum": True}
    curve = train(WALK, algo, tmp_path, steps=512, **settings)
    assert [point["level"] for point in curve] == [1, 4]
    assert train(WALK, algo, tmp_path, steps=513, **settings)[-1]["level"] == 4
    for level in (5, 6):  # which it never saw; the second has more actions
        held_out_score(WALK, f"policy:{tmp_path}", tmp_path / str(level), limit=2, options={"level": level})


@pytest.mark.parametrize("algo", ["ppo", "imitate"])
@pytest.mark.parametrize("features", ["own_features:Cells", "sketchenv.training.features:SmallCNN"])
def test_a_users_features_train_and_play_only_where_the_user_has_named_them(tmp_path, monkeypatch, algo, features):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "this machine")
    hyper = {"features": features, "resolution": 16, "num_envs": 4, "batch_size": 4}
    train(PAINT, algo, tmp_path / "run", steps=8, options={"budget": 2}, hyper=hyper)
    stored = checkpoint.load(tmp_path / "run")
    assert type(Policy(stored).player.features.layers).__name__ == features.partition(":")[2]

    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "another machine")
    with pytest.raises(ValueError, match="SKETCHENV_FEATURES"):
        Policy(stored)
    with pytest.raises(ValueError, match="SKETCHENV_FEATURES"):
        train(PAINT, algo, tmp_path / "next", minutes=0, init=tmp_path / "run")
    monkeypatch.setenv("SKETCHENV_FEATURES", features)
    held_out_score(PAINT, f"policy:{tmp_path / 'run'}", tmp_path / "test", limit=1)


@pytest.mark.parametrize(
    ("algo", "settings", "message"),
    [
        ("imitate", {"options": {"reward": "closeness"}}, "would ignore a reward"),
        ("ppo", {"hyper": {"features": "centred"}}, "no longer trained: leave it out"),
        ("analytic", {"hyper": {"features": "grid"}}, "no longer trained: leave it out"),
        ("ppo", {"hyper": {"features": "cnn", "width": 8}}, "sizes the U-Net"),
        ("ppo", {"hyper": {"features": "cnn", "layers": [8]}}, "no hyperparameter layers"),
        ("ppo", {"hyper": {"curriculum_window": 8}}, "no hyperparameter curriculum_window"),
        ("ppo", {"hyper": {"features": 3}}, "features cannot be 3"),
        ("ppo", {"hyper": {"batch_size": 1}}, "at least 2"),
        ("ppo", {"hyper": {"gamma": "0.5"}}, "must be a number"),
        ("ppo", {"hyper": {"features": "resnet"}}, "module:Class"),
        ("ppo", {"hyper": {"features": "os:getcwd"}}, "torch.nn.Module"),
        ("ppo", {"hyper": {"width": 0}}, "whole number from 1 to 1024"),
        ("ppo", {"hyper": {"gamma": "high"}}, "must be a number"),
        ("ppo", {"hyper": {"learning_rate": float("nan")}}, "must be a number"),
        ("imitate", {"hyper": {"solo_share": 75}}, "from 0 to 1"),
        ("imitate", {"hyper": {"resolution": 999}}, "resolution must be"),
        ("ppo", {"hyper": {"features": "stable_baselines3.common.torch_layers:NatureCNN"}}, "resolution"),
        ("ppo", {"hyper": {"curriculum_threshold": 80}, "curriculum": True}, "from 0 to 1"),
    ],
)
def test_a_bad_request_is_refused_before_a_folder_is_made(tmp_path, monkeypatch, algo, settings, message):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    with pytest.raises(ValueError, match=message):
        train(WALK, algo, tmp_path / "run", steps=1, **settings)
    assert not (tmp_path / "run").exists()


def test_the_analytic_painter_learns(tmp_path):
    hyper = {"width": 48, "stages": 2}
    first, last = train(PAINT, "analytic", tmp_path, steps=1600, options={"size": 32, "budget": 12}, hyper=hyper)
    assert last["score"] > first["score"] + 0.2


@pytest.mark.parametrize(
    ("env_id", "algo", "hyper"),
    [
        (PAINT, "ppo", SMALL),
        (PAINT, "sac", {"num_envs": 4, "learning_starts": 16, "buffer_megabytes": 1}),
        (PAINT, "analytic", {"num_envs": 4, "width": 16, "stages": 2}),
        (PAINT, "sac", {"num_envs": 4, "learning_starts": 16, "buffer_megabytes": 1, "features": "cnn"}),
        (PAINT, "imitate", {"num_envs": 4, "resolution": 16}),
        (CIRCLE, "ppo", SMALL),
        ("VisuoThink-Tiling-v0", "imitate", {"num_envs": 8}),
        ("VisuoThink-Tiling-v0", "ppo", SMALL),
        (WALK, "ppo", {**SMALL, "features": "cnn"}),
    ],
)
def test_a_run_logs_continues_and_evaluates(tmp_path, env_id, algo, hyper):
    settings, agent = {"options": {"budget": 4}, "hyper": hyper}, f"policy:{tmp_path}"
    first = train(env_id, algo, tmp_path, steps=64, **settings)
    assert train(env_id, algo, tmp_path, steps=64, **settings) == first
    held_out_score(env_id, agent, tmp_path / "test", limit=1)

    both = train(env_id, algo, tmp_path, steps=128, **settings)
    assert (both[: len(first)], checkpoint.load(tmp_path)["steps"]) == (first, 128)
    log = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.value for event in log.Scalars("train/score")] == pytest.approx([point["score"] for point in both])
    terms = [f"terms/{name}" for name in gym.make(env_id).term_names]
    for name in ["episodes/return", *terms, *(f"losses/{name}" for name in LOSSES[algo])]:
        assert [event.step for event in log.Scalars(name)] == [64, 128]
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(RunError, match="fingerprint"):
        evaluate(env_id, agent, tmp_path / "test", limit=1)
    with pytest.raises(ValueError, match="seed was 0"):
        train(env_id, algo, tmp_path, steps=256, seed=1, **settings)


@pytest.mark.parametrize(("algo", "sizes"), [("ppo", {"patch": 2}), ("imitate", {"resolution": 128})])
def test_a_run_keeps_the_sizes_that_were_the_defaults_when_it_began(tmp_path, algo, sizes):
    options, hyper = {"size": 128, "budget": 2}, {"num_envs": 2, "curve_tasks": 1}
    train(PAINT, algo, tmp_path, minutes=0, options=options, hyper=hyper | sizes)
    train(PAINT, algo, tmp_path, steps=1, options=options, hyper=hyper)
    assert checkpoint.load(tmp_path)["settings"]["hyper"].items() >= sizes.items()


def test_a_killed_run_resumes_from_its_weights(tmp_path):
    command = [sys.executable, "-m", "sketchenv", "train", PAINT, "--algo", "analytic", "--out", tmp_path]
    command += ["--set", "budget=4"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (
            (tmp_path / "curve.json").exists() and checkpoint.load(tmp_path)["steps"]
        ):
            time.sleep(0.2)
        process.kill()
    before = checkpoint.load(tmp_path)
    train(PAINT, "analytic", tmp_path, steps=before["steps"] + 1, options={"budget": 4})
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
    with pytest.raises(ValueError, match="another reward"):
        go(weighted(2))
    with pytest.raises(ValueError, match="options was"):
        go({"score": 1, batched(weighted(1)): 1})
