"""Gathers training folders into series: the runs that differ only in their seed."""

import dataclasses
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from natsort import natsorted

from sketchenv.core.rewards import REWARD_OPTIONS
from sketchenv.evaluation.statistics import over_seeds
from sketchenv.runs.tasks import episode_seed
from sketchenv.session import Session
from sketchenv.training import checkpoint
from sketchenv.training.curves import TASKS, Curve, tasks_of
from sketchenv.training.migrations import is_stock
from sketchenv.training.provenance import env_of_run, shared_by_seeds, stored_env
from sketchenv.training.reward_probe import Probe, is_same_reward
from sketchenv.training.scores import Scores, scores_of, without_empty_wrappers
from sketchenv.training.wrapping.names import described
from sketchenv.util.progress import Progress

PLAYERS = ("trained", "untrained", "shortcut")
NOT_OF_THE_TASK = (*REWARD_OPTIONS, "actions", "split")


def task_name(env_id: str, options: dict[str, Any]) -> str:
    """An env and its `options`, in words. Runs with the same are tested on the same tasks, and share a figure."""
    named = (f"{name}={value}" for name, value in sorted(options.items()) if name not in NOT_OF_THE_TASK)
    return ", ".join([env_id, *named])


def reward_weights(options: dict[str, Any]) -> dict[str, float]:
    """The weight of each term or function in the reward of a run's `options`."""
    reward = options.get("reward") or "score"
    return reward if isinstance(reward, dict) else {reward: 1}


class WeightedTerms(NamedTuple):
    """A figure of an episode's end: one term, or the value of a reward."""

    weights: dict[str, float]
    functions: dict[str, str | None]  # the fingerprint of each term that is a function, since its code may change

    @classmethod
    def term(cls, name: str) -> "WeightedTerms":
        """The term of this `name` alone."""
        return cls({name: 1}, {})

    def on_each_task(self, scores: Scores, player: str) -> np.ndarray | None:
        """Its values for one of a run's `PLAYERS`, or None if the run's `scores` lack a part of it."""
        terms = scores.terms(player)
        has_its_functions = all(mark and scores.functions.get(name) == mark for name, mark in self.functions.items())
        if not (has_its_functions and all(terms.get(name) for name in self.weights)):
            return None
        return np.dot(list(self.weights.values()), [terms[name] for name in self.weights])


SCORE = WeightedTerms.term("score")


class TrainedRun(NamedTuple):
    """What a report needs of one training folder."""

    folder: Path
    seed: int
    steps: int
    seconds: float
    curve: Curve
    scores: Scores
    origin: Any  # its budget, and the policy that it started from
    data: str = ""  # names the content of its own tasks
    reward: Probe | None = None
    wrapped_reward: Probe | None = None  # what its wrappers pay


@dataclasses.dataclass
class Series:
    """Training runs that differ only in their seed."""

    settings: dict[str, Any]  # without the seed
    runs: list[TrainedRun]
    name: str = ""

    @property
    def task(self) -> str:
        """Its `task_name`."""
        return task_name(self.settings["env_id"], self.settings["options"])

    @property
    def shown_run(self) -> TrainedRun:
        """The run whose drawings are shown: that of the lowest seed, however well it did."""
        return min(self.runs, key=lambda run: run.seed)

    @property
    def reward(self) -> WeightedTerms:
        """The value that its reward pays for, without any shaping."""
        weights, known = reward_weights(self.settings["options"]), self.shown_run.scores.functions
        return WeightedTerms(weights, {name: known.get(name) for name in weights if ":" in name})

    @property
    def term_names(self) -> list[str]:
        """The env's terms that any of its runs has kept."""
        names = (name for run in self.runs for name in run.scores.terms("trained") if name not in run.scores.functions)
        return list(dict.fromkeys(names))

    def curve(self) -> list[dict[str, Any]]:
        """The mean and its interval, at the step counts where every seed has a point on the `curve_tasks`."""
        tasks = self.curve_tasks
        by_steps = [{at["steps"]: at["score"] for at in run.curve if tasks_of(at) == tasks} for run in self.runs]
        shared = sorted(set.intersection(*map(set, by_steps)))
        return [{"steps": steps, **over_seeds([scores[steps] for scores in by_steps])} for steps in shared]

    def values(self, player: str, figure: WeightedTerms = SCORE) -> np.ndarray | None:
        """A `figure` for one of `PLAYERS`, (seeds, test tasks), or None if some seed lacks it."""
        rows = [row for run in self.runs if (row := figure.on_each_task(run.scores, player)) is not None]
        return np.array(rows) if len(rows) == len(self.runs) and len(set(map(len, rows))) == 1 else None

    def at_test(self, player: str, figure: WeightedTerms = SCORE) -> dict[str, Any] | None:
        """The mean of those `values`, with its interval over the seeds, and each seed's."""
        if (values := self.values(player, figure)) is None:
            return None
        means = values.mean(1).tolist()
        scale = 0 if values.min() >= 0 else -np.inf, 1 if figure == SCORE else np.inf
        return {**over_seeds(means, scale), "seeds": means}

    def has_the_tasks_of(self, other: "Series") -> bool:
        """Whether the two can be paired. One path may hold different files on two machines."""
        return other.task == self.task and len({other.runs[0].data, self.runs[0].data} - {""}) < 2

    @property
    def curve_split(self) -> str:
        """The split whose first tasks its curve is measured on."""
        return self.settings["options"].get("split", "train")

    @property
    def curve_tasks(self) -> int:
        """How many of those: the most that any point has played. A score on fewer is not to be compared with it."""
        return max((tasks_of(point) for run in self.runs for point in run.curve), default=TASKS)

    def shortcut_on_curve(self) -> float | None:
        """The shortcut's score on the tasks of the curve, or None if it cannot play them here."""
        if not self.at_test("shortcut"):  # its env has none, or has a paid judge
            return None
        env_id, _ = stored_env(self.settings)
        try:
            env = env_of_run(self.settings, self.curve_split)
        except (gym.error.UnregisteredEnv, ValueError):  # the test scores may have been kept from another machine
            return None
        scores = []
        with env:
            for task in range(min(self.curve_tasks, env.num_tasks or self.curve_tasks)):
                env.reset(options={"task": task})
                moves = env.baselines.controls["shortcut"](env, episode_seed(0, env_id, task))
                scores.append(Session(env).play_out(moves).metrics["score"])
        return float(np.mean(scores))

    def help(self) -> list[str]:
        """What the learner got besides pixels and the score."""
        algo, options = self.settings["algo"], self.settings["options"]
        features = self.settings["hyper"].get("features")
        is_discrete = self.settings["env_settings"].get("actions") == "discrete"
        has_masks = algo == "ppo" and is_stock(self.settings) and is_discrete
        given = {
            "the expert's moves": algo == "imitate",
            "the renderer's gradients, hand-written inputs, and colours by least squares": algo == "analytic",
            "looking ahead at test": any(play.looks_ahead for run in self.runs for play in run.scores.plays.values()),
            "previews in training": algo == "vine",
            "hand-written inputs, and colours by least squares": algo == "vine" and features == "windows",
            "a trained policy to start from": self.settings["init"],
            "a curriculum": self.settings["curriculum"],
            "action masks": has_masks,
            "a hand-written walker detector": features == "centred",
            f"the features {features}": ":" in (features or ""),
            "moves from the pen's tip": options.get("actions") == "pen",
            f"the reward {_plain(options.get('reward'))}": options.get("reward", "score") != "score",
            f"shaping by {_plain(options.get('shaping'))}": options.get("shaping"),
        }
        wrappers = [f"the wrapper {described([each])}" for each in self.settings.get("wrappers", ())]
        return [words for words, is_given in given.items() if is_given] + wrappers

    def remarks(self) -> list[str]:
        """What a reader of its scores must know, as sentences."""
        remarks = [run.scores.remark for run in self.runs]
        if any(run.origin[0] != self.runs[0].origin[0] for run in self.runs):
            remarks.append("Its seeds have had different budgets, or some are unfinished.")
        if any(run.scores.trained and not run.scores.plays for run in self.runs):
            remarks.append(
                "An earlier release kept its scores, and no terms or drawings. To test it again on what its paths "
                "now hold, delete its scores.json."
            )
        return list(dict.fromkeys(filter(None, remarks)))


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def gather(paths: Sequence[Path], on_progress: Progress) -> list[Series]:
    """The series in and under these folders. A run that has not been tested is tested now."""
    found = [folder for path in paths for folder in natsorted(checkpoint.folders_under(path.resolve()))]
    folders = list(dict.fromkeys(found))
    all_series: list[Series] = []
    for folder in folders:
        stored = checkpoint.load(folder)
        own, settings = stored["settings"], shared_by_seeds(without_empty_wrappers(stored["settings"]))
        if own.get("reward_code"):  # all that tells two reward functions apart in format 2
            settings["reward_code"] = own["reward_code"]
        origin = stored.get("budget", stored["steps"]), own["init"]
        progress = stored["steps"], stored["seconds"], stored["curve"]
        run = TrainedRun(folder, own["seed"], *progress, scores_of(folder), origin)
        run = run._replace(data=stored.get("data", ""), reward=stored.get("reward"))
        run = run._replace(wrapped_reward=stored.get("wrapped_reward"))
        series = next((each for each in all_series if each.settings == settings and _belongs(run, each)), None)
        if series:
            series.runs.append(run)
            _forget_unshown_pictures(series)
        else:
            all_series.append(Series(settings, [run]))
        on_progress(1, len(folders))
    _name_each(all_series)
    return all_series


def _forget_unshown_pictures(series: Series) -> None:
    """They are most of a run's scores, and a study may have thousands of runs."""
    shown = series.shown_run
    for run in (run for run in series.runs if run is not shown):
        run.scores.references = []
        for play in run.scores.plays.values():
            play.drawings = []


def _belongs(run: TrainedRun, series: Series) -> bool:
    first = series.runs[0]
    if run.seed in [other.seed for other in series.runs]:
        return False
    for other in series.runs:  # runs before format 3 recorded neither
        if run.data and other.data and run.data != other.data:
            return False
        for theirs, ours in ((other.reward, run.reward), (other.wrapped_reward, run.wrapped_reward)):
            if ours and theirs and not is_same_reward(theirs, ours):
                return False
    are_single_runs = _home(run) == run.folder and _home(first) == first.folder
    return run.origin == first.origin if are_single_runs else _home(run) == _home(first)


def _home(run: TrainedRun) -> Path:
    return run.folder.parent if re.fullmatch(r"seed-\d+", run.folder.name) else run.folder


def _name_each(all_series: list[Series]) -> None:
    """By as much of its folder's path as tells it from the others of its task."""
    for series in all_series:
        homes = [_home(other.runs[0]) for other in all_series if other.task == series.task]
        shared = os.path.commonpath([home.parent for home in homes])
        series.name = _home(series.runs[0]).relative_to(shared).as_posix()
        if homes.count(_home(series.runs[0])) > 1:  # seeds in one folder, with other rewards, data or settings
            series.name += f" (seed {', '.join(str(run.seed) for run in series.runs)})"
