"""The training loop: the budget, the curriculum, checkpoints and the curve, whatever the algorithm."""

import contextlib
import json
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from sketchenv.runs.folder import RunFolder
from sketchenv.runs.resuming import RunError, require_same_settings
from sketchenv.runs.tasks import make_env
from sketchenv.training import checkpoint, migrations
from sketchenv.training.algorithms import learner_for
from sketchenv.training.algorithms.hyper import OF_CURVE
from sketchenv.training.algorithms.learner import Learner
from sketchenv.training.batches import make_batch, sample_env
from sketchenv.training.curves import Curve, curve_tasks, next_point, plan_curve, plot_curves
from sketchenv.training.logs import Log
from sketchenv.training.networks.player import require_finite
from sketchenv.training.process import keep_freed_memory, torch_threads
from sketchenv.training.provenance import checked_provenance, with_holdout_renewed
from sketchenv.training.settings import (
    TrainingRequest,
    first_seed,
    ladder_for,
    misfit_explained,
    options_in_training,
    resolve,
    unmarked,
)
from sketchenv.util.options import check_count
from sketchenv.util.progress import Progress, deferred_interrupt, no_progress
from sketchenv.vector.devices import usable_device

DEFAULT_MINUTES = 5
SECONDS_BETWEEN_CHECKPOINTS = 5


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
    curriculum: bool = False,
    init: Path | str | None = None,
    wrappers: Sequence[Any] = (),
    device: str = "cpu",
    threads: int = 1,
    on_progress: Progress = no_progress,
    on_save: Callable[[], None] = lambda: None,
) -> Curve:
    """Train a policy, or continue a run, as `sketchenv train` does.

    Args:
        env_id: The env's id.
        algo: "imitate", "ppo", "sac", "vine" or "analytic".
        out: The run's folder.
        minutes: The time that the run is to have had in all. With no budget at all, it is 5.
        steps: The env steps that it is to have had in all.
        options: For `gym.make`.
        hyper: Hyperparameters, in place of the algorithm's defaults.
        seed: Decides the first weights and the tasks.
        curriculum: Starts at the lowest level, and climbs to the env's.
        init: Another run's folder or checkpoint, or "painter", whose policy this one starts from.
        wrappers: [Wrappers](training.md#wrappers) to train and test through, the innermost first. Each is a class, a
            name such as "MultiStroke(count=4)" or "module:Class", or a pair of either and a dict of arguments.
        device: A torch device.
        threads: For torch and the envs.
        on_progress: Gets the percents of the budget that were just spent, and 100.
        on_save: Called after each checkpoint.

    Returns:
        The learning curve: a list of `{"steps": ..., "score": ...}`, with the mean score on fixed training tasks. In
        a [short run](training.md#the-curve) they are fewer, and `"tasks"` says how many.
    """
    place = usable_device(device)
    folder, hyper = RunFolder(out), hyper or {}
    if place.type == "cuda" and not (folder.path / checkpoint.NAME).exists():
        hyper = _learner_of(algo, env_id, options or {}).Hyper.on_gpu | hyper
    seed = check_count("seed", seed, 0)
    request = TrainingRequest(env_id, algo, options or {}, hyper, seed, curriculum, init, wrappers or ())
    seconds = _seconds_allowed(minutes, steps)
    # Both checks come before a folder is made for it.
    provenance = checked_provenance(request, checked_settings(request, folder.path), folder.path)
    keep_freed_memory()
    with (
        folder.lock(),
        torch.cuda.device(place if place.type == "cuda" else -1),  # which graphs are recorded on
        torch_threads(check_count("threads", threads)),
        contextlib.closing(Run(request, provenance, folder, device, threads, steps, seconds)) as run,
        deferred_interrupt() as interrupted,
    ):
        shown, saved_at = 0, -math.inf
        while True:
            share_of_time = run.seconds / seconds if seconds else 1
            share_of_steps = run.steps / steps if steps else 0
            progress = min(1, max(share_of_time, share_of_steps))
            try:
                on_progress(int(100 * progress) - shown, 100)
            except Exception:  # which is how a study stops its runs
                run.save()
                raise
            shown = int(100 * progress)
            is_last = progress >= 1 or interrupted.is_set()
            run.measure_if_due(steps)
            if progress >= 1:
                run.finish({"steps": steps, "minutes": minutes})
            if is_last or run.seconds - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
                run.save()
                on_save()
                saved_at = run.seconds
            if is_last:
                break
            # The clock has no say in the learning rate, or a run would depend on its machine's speed.
            run.learn(decay(share_of_steps))
        folder.replace("curve.png", plot_curves({algo: run.curve + run.off_the_curve}, env_id))
    return run.curve


def _learner_of(algo: str, env_id: str, options: dict[str, Any]) -> type[Learner]:
    with contextlib.closing(make_env(env_id, {"split": "train", **options})) as env:
        return learner_for(algo, env)


def _seconds_allowed(minutes: float | None, steps: int | None) -> float:
    if minutes is not None:
        return 60 * minutes
    return math.inf if steps else 60 * DEFAULT_MINUTES


def decay(progress: float) -> float:
    """The factor on the learning rate: 1 for half of the steps, then down to a twentieth by their end."""
    return min(1, max(0.05, 2 * (1 - progress)))


def checked_settings(request: TrainingRequest, folder: Path) -> dict[str, Any]:
    """A request's settings. Raises if the folder holds a run with others."""
    stored = checkpoint.load(folder) if (folder / checkpoint.NAME).exists() else None
    if not stored and any(folder.glob(f"seed-*/{checkpoint.NAME}")):
        raise RunError(f"{folder} holds several seeds: add --seeds to continue them, or use another --out")
    if stored:
        migrations.require_trainable(folder, stored["settings"])
    settings = resolve(request, stored["settings"] if stored else None)
    if stored:
        require_same_settings(folder, _decisive(with_holdout_renewed(stored, request)), _decisive(settings))
    return settings


def _decisive(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that a run must keep. The run that it started from may have moved."""
    hyper = {name: value for name, value in settings["hyper"].items() if name not in OF_CURVE}
    options = options_in_training(unmarked(settings["options"]), hyper)
    settings = {"wrappers": []} | settings  # or to add one would pass as a setting that an earlier release lacked
    ignored = {"init_path": None, "reward_code": None}  # the second is a field of format 2
    return settings | ignored | {"hyper": hyper, "options": options}


class Run:
    """A learner in its envs, as the folder's checkpoint left it. Its `steps` and `seconds` size its curve."""

    def __init__(
        self,
        request: TrainingRequest,
        provenance: dict[str, Any],
        folder: RunFolder,
        device: str,
        threads: int,
        steps: int | None,
        seconds: float,
    ) -> None:
        self._folder, self._settings = folder, checked_settings(request, folder.path)
        stored = checkpoint.load(folder.path) if (folder.path / checkpoint.NAME).exists() else {}
        self.steps, self.seconds = stored.get("steps", 0), stored.get("seconds", 0.0)
        self.curve: Curve = stored.get("curve", [])
        self.off_the_curve: Curve = []
        self._ending: dict[str, Any] = {}
        hyper, options, seed = self._settings["hyper"], request.options, first_seed(request.seed, self.steps)

        learner, wrappers = _learner_of(request.algo, request.env_id, options), self._settings.get("wrappers", [])
        batch_device = device if learner.takes_tensors else "cpu"
        self._envs = make_batch(
            request.env_id, hyper["num_envs"], options_in_training(options, hyper), threads, batch_device, wrappers
        )
        self._facts = provenance | {"shape": list(sample_env(self._envs).shape)}
        self._ladder = ladder_for(sample_env(self._envs), hyper) if request.curriculum else None
        if self._ladder:
            self._ladder.level = stored.get("level", self._ladder.level)
            self._follow_ladder(self._ladder.level)

        torch.manual_seed(seed)
        self._learner = learner(self._envs, learner.Hyper.read(hyper), seed, device)
        if stored:
            with misfit_explained(folder.path, self._settings):
                self._learner.load(stored["state"])
        elif request.init:
            source = checkpoint.load(Path(request.init))
            with misfit_explained(request.init, source["settings"]):
                self._learner.start_from(source["state"]["policy"])
        self._plan = plan_curve(self._learner, sample_env(self._envs).budget, steps, seconds, self.curve)
        self._curve_tasks = curve_tasks(request.env_id, options, self._plan.tasks, self._learner, wrappers)
        self._log = Log(folder.path / "tensorboard", self.curve, stored.get("log", {}), self._learner.means)

    def _follow_ladder(self, level: int) -> None:
        self._envs.unwrapped.set_attr("level", level)  # type: ignore[attr-defined]

    def learn(self, rate_factor: float) -> None:
        """Train for one round, at `rate_factor` times the learning rate, and climb the curriculum if it is time."""
        start = time.monotonic()
        steps, episodes = self._learner.learn(rate_factor * self._settings["hyper"]["learning_rate"])
        for level, score in episodes:
            if self._ladder and self._ladder.record(level, score):
                self._follow_ladder(self._ladder.level)
        self.steps, self.seconds = self.steps + steps, self.seconds + time.monotonic() - start
        self._log.count_round(self.steps)

    def measure_if_due(self, last_step: int | None) -> None:
        """Add a point to the curve: at the start, at each fixed count, and where a budget of steps ends."""
        latest = int(self.curve[-1]["steps"]) if self.curve else -1
        is_at_next_point = self.steps >= next_point(latest, self._plan.spacing)
        has_just_ended = bool(last_step and latest < last_step <= self.steps)
        if not (is_at_next_point or has_just_ended):
            return
        start = time.monotonic()
        self.curve.append(self._plan.point(self.steps, self._curve_tasks.score(self._learner)) | self._level())
        self._log.add_point(self.curve[-1])
        if self.steps:  # a short budget is not spent before training begins
            self.seconds += time.monotonic() - start

    def finish(self, budget: dict[str, Any]) -> None:
        """Note the last score. Where the clock has ended the run, it is shown, but is no point of the stored curve."""
        if self.curve[-1]["steps"] != self.steps:
            self.off_the_curve = [self._plan.point(self.steps, self._curve_tasks.score(self._learner))]
            self._log.add_point(self.off_the_curve[0])
        score = (self.off_the_curve or self.curve)[-1]["score"]
        self._ending = {"score": score, "budget": budget}
        self._log.end_stretch(self.steps)

    def _level(self) -> dict[str, int]:
        return {"level": self._ladder.level} if self._ladder else {}

    def save(self) -> None:
        """Write the checkpoint and `curve.json`. Raises if training has diverged."""
        spent = {"steps": self.steps, "seconds": self.seconds, **self._level(), **self._ending}
        state = self._learner.state()
        require_finite(*state["policy"].values())
        history = {"curve": self.curve, "log": self._log.state()}
        checkpoint.save(self._folder.path, settings=self._settings, state=state, **history, **spent, **self._facts)
        self._folder.replace("curve.json", json.dumps(self.curve).encode())

    def close(self) -> None:
        """Close the envs and the TensorBoard log."""
        self._log.close()
        self._curve_tasks.close()
        self._envs.close()
