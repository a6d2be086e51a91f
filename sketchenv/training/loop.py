"""The training loop: the budget, checkpoints and logs, whatever the algorithm."""

import io
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from torch.utils.tensorboard import SummaryWriter

from sketchenv.runs.folder import RunFolder
from sketchenv.runs.resuming import require_same_settings
from sketchenv.runs.tasks import make_env
from sketchenv.training import checkpoint
from sketchenv.training.analytic import Analytic
from sketchenv.training.fingerprint import reward_fingerprints
from sketchenv.training.learner import Learner, make_batch
from sketchenv.training.reinforcement import PPOLearner, SACLearner
from sketchenv.util.checks import check_choice
from sketchenv.util.interrupts import deferred_interrupt
from sketchenv.util.secrets import without_credentials

LEARNERS: dict[str, type[Learner]] = {"ppo": PPOLearner, "sac": SACLearner, "analytic": Analytic}
DEFAULT_MINUTES = 5
SECONDS_BETWEEN_CHECKPOINTS = 5
Curve = list[dict[str, float]]


def train(
    env_id: str,
    algo: str,
    out: Path | str,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    options: dict[str, Any] | None = None,
    hyper: dict[str, Any] | None = None,
    seed: int = 0,
    device: str = "cpu",
    on_progress: Callable[[int, int], None] = lambda percent, total: None,
) -> Curve:
    """Train, or continue, until the run has had `minutes` or `steps` in all. Returns the learning curve."""
    check_choice("algo", algo, tuple(LEARNERS))
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise ValueError("torch finds no CUDA device here")
    settings = _settings(env_id, algo, options or {}, hyper or {}, seed)
    seconds = 60 * (minutes if minutes is not None else np.inf if steps else DEFAULT_MINUTES)
    folder = RunFolder(out)
    with folder.lock():
        stored = _stored_run(folder.path, settings)
        done, spent, curve = stored.get("steps", 0), stored.get("seconds", 0.0), stored.get("curve", [])
        fresh_seed = int(np.random.SeedSequence([seed, done]).generate_state(1)[0])  # no task is dealt twice
        torch.manual_seed(fresh_seed)
        discount = {"gamma": settings["hyper"]["gamma"]} if (options or {}).get("shaping") is not None else {}
        envs = make_batch(env_id, settings["hyper"]["num_envs"], (options or {}) | discount)
        learner = LEARNERS[algo](envs, settings["hyper"], fresh_seed, device)
        if stored:
            learner.load(stored["state"])

        def progress() -> float:
            return min(1, max(spent / seconds if seconds else 1, done / steps if steps else 0))

        def save() -> None:
            state = learner.state()
            checkpoint.save(folder.path, settings=settings, steps=done, seconds=spent, curve=curve, state=state)
            folder.replace("curve.json", json.dumps(curve).encode())

        shown, saved_at, scores = 0, spent, []
        with deferred_interrupt() as interrupted, _fresh_log(folder.path / "tensorboard", curve) as log:
            if not stored and progress() >= 1:
                save()  # the untrained policy, to compare with
            while progress() < 1 and not interrupted.is_set():
                start = time.monotonic()
                taken, ended = learner.learn(progress())
                done, spent = done + taken, spent + time.monotonic() - start
                scores += ended
                if progress() >= 1 or interrupted.is_set() or spent - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                    if scores:
                        curve.append({"steps": done, "seconds": spent, "score": float(np.mean(scores))})
                        log.add_scalar("train/score", curve[-1]["score"], done)
                        log.flush()
                    save()
                    saved_at, scores = spent, []
                on_progress(int(100 * progress()) - shown, 100)
                shown = int(100 * progress())
        folder.replace("curve.png", plot_curves({algo: curve}, env_id))
        envs.close()
    return curve


def _settings(env_id: str, algo: str, options: dict[str, Any], hyper: dict[str, Any], seed: int) -> dict[str, Any]:
    with (env := make_env(env_id, {"split": "train", **options})):
        defaults = LEARNERS[algo].defaults(env)
    if unknown := set(hyper) - set(defaults):
        raise ValueError(f"{algo} has no hyperparameter {min(unknown)}; its defaults are {defaults}")
    if algo == "analytic" and {"reward", "reward_at", "shaping"} & set(options):
        raise ValueError("analytic follows the renderer's gradients and would ignore a reward: use ppo or sac")
    hyper = defaults | hyper
    if options.get("shaping") is not None and options.get("gamma", hyper["gamma"]) != hyper["gamma"]:
        raise ValueError(
            f"shaping needs the learner's discount, {hyper['gamma']}, but the env's gamma is {options['gamma']}: "
            f"leave it out, or add --hyper gamma={options['gamma']}"
        )
    settings = {"env_id": env_id, "algo": algo, "options": _storable(options), "hyper": hyper, "seed": seed}
    settings |= {"env_settings": env.settings, "reward_code": reward_fingerprints(options)}
    return json.loads(json.dumps(settings, default=_name_of))


def _storable(options: dict[str, Any]) -> dict[str, Any]:
    """The options without credentials, and with a name for each function that a reward weighs."""
    return {
        option: {_name_of(key): item for key, item in value.items()} if isinstance(value, dict) else value
        for option, value in without_credentials(options).items()
    }


def _name_of(value: Any) -> str:
    """Not a callable object's text, which holds its address."""
    return getattr(value, "__qualname__", type(value).__qualname__ if callable(value) else str(value))


def _stored_run(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    if not (folder / checkpoint.NAME).exists():
        return {}
    stored = checkpoint.load(folder)
    require_same_settings(folder, _without_gamma(stored["settings"]), _without_gamma(settings))
    return stored


def _without_gamma(settings: dict[str, Any]) -> dict[str, Any]:
    """The env's discount is always the learner's, whether or not the command repeats it."""
    return {**settings, "options": {name: value for name, value in settings["options"].items() if name != "gamma"}}


def _fresh_log(folder: Path, curve: Curve) -> SummaryWriter:
    """Rewritten from the checkpoint's curve, so that it holds nothing that a kill took back."""
    for stale in folder.glob("events.out.tfevents.*.sketchenv"):
        stale.unlink()
    log = SummaryWriter(folder, filename_suffix=".sketchenv")
    for point in curve:
        log.add_scalar("train/score", point["score"], point["steps"])
    return log


def plot_curves(curves: dict[str, Curve], title: str) -> bytes:
    """A PNG of true score against env steps."""
    figure, buffer = Figure(figsize=(6, 3.6), layout="constrained"), io.BytesIO()
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot([point["steps"] for point in curve], [point["score"] for point in curve], ".-", label=name)
    axes.set(title=title, xlabel="env steps", ylabel="true score of training episodes")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
