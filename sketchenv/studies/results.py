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
from sketchenv.evaluation.statistics import ALPHA, over_seeds, p_value_over_seeds, paired_p_value
from sketchenv.runs.tasks import episode_seed
from sketchenv.session import Session
from sketchenv.training import checkpoint
from sketchenv.training.curves import TASKS, Curve
from sketchenv.training.migrations import is_stock
from sketchenv.training.provenance import env_of_run, shared_by_seeds, stored_env
from sketchenv.training.reward_probe import Probe, is_same_reward
from sketchenv.training.scores import Scores, scores_of
from sketchenv.util.progress import Progress

PLAYERS = ("trained", "untrained", "shortcut")
NOT_OF_THE_TASK = (*REWARD_OPTIONS, "actions", "split")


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


@dataclasses.dataclass
class Series:
    """Training runs that differ only in their seed."""

    settings: dict[str, Any]  # without the seed
    runs: list[TrainedRun]
    name: str = ""

    @property
    def task(self) -> str:
        """The env and its options, in words. Series with the same are tested on the same tasks, and share a figure."""
        options = {name: value for name, value in self.settings["options"].items() if name not in NOT_OF_THE_TASK}
        return ", ".join([self.settings["env_id"], *(f"{name}={value}" for name, value in sorted(options.items()))])

    def curve(self) -> list[dict[str, Any]]:
        """The mean and its interval, at the step counts that every seed has."""
        by_steps = [{point["steps"]: point["score"] for point in run.curve} for run in self.runs]
        shared = sorted(set.intersection(*map(set, by_steps)))
        return [{"steps": steps, **over_seeds([scores[steps] for scores in by_steps])} for steps in shared]

    def test_score(self, player: str) -> dict[str, Any] | None:
        """The mean test score of one of `PLAYERS` over the seeds, with its interval, or None if some seed lacks it."""
        each_seed = [getattr(run.scores, player) for run in self.runs]
        if not all(each_seed):
            return None
        means = [float(np.mean(scores)) for scores in each_seed]
        return {**over_seeds(means), "seeds": means}

    @property
    def curve_split(self) -> str:
        """The split whose first tasks its curve is measured on."""
        return self.settings["options"].get("split", "train")

    def shortcut_on_curve(self) -> float | None:
        """The shortcut's score on the tasks of the curve, or None if it cannot play them here."""
        if not self.test_score("shortcut"):  # its env has none, or has a paid judge
            return None
        env_id, _ = stored_env(self.settings)
        try:
            env = env_of_run(self.settings, self.curve_split)
        except (gym.error.UnregisteredEnv, ValueError):  # the test scores may have been kept from another machine
            return None
        scores = []
        with env:
            for task in range(min(TASKS, env.num_tasks or TASKS)):
                env.reset(options={"task": task})
                moves = env.baselines.controls["shortcut"](env, episode_seed(0, env_id, task))
                scores.append(Session(env).play_out(moves).metrics["score"])
        return float(np.mean(scores))

    def comparisons(self, others: Sequence["Series"]) -> list[dict[str, Any]]:
        """Its tests against its untrained networks, the shortcut, and those of the `others` of its task that score
        less.
        """
        ours = [run.scores.trained for run in self.runs]
        tests = [_compare(ours, [getattr(run.scores, name) for run in self.runs], name) for name in PLAYERS[1:]]
        for other in (other for other in others if other.task == self.task and other is not self):
            if len({other.runs[0].data, self.runs[0].data} - {""}) > 1:  # one path, on two machines
                continue
            test = _compare(ours, [run.scores.trained for run in other.runs], other.name)
            if test and (test["difference"], other.name) > (0, self.name):  # the names settle a tie
                tests.append(test)
        return [test for test in tests if test]

    def help(self) -> list[str]:
        """What the learner got besides pixels and the score."""
        algo, options = self.settings["algo"], self.settings["options"]
        features = self.settings["hyper"].get("features")
        is_discrete = self.settings["env_settings"].get("actions") == "discrete"
        has_masks = algo == "ppo" and is_stock(self.settings) and is_discrete
        given = {
            "the expert's moves": algo == "imitate",
            "the renderer's gradients, hand-written inputs, and colours by least squares": algo == "analytic",
            "previews in training, hand-written inputs, and colours by least squares": algo == "vine",
            "a trained policy to start from": self.settings["init"],
            "a curriculum": self.settings["curriculum"],
            "action masks": has_masks,
            "a hand-written walker detector": features == "centred",
            f"the features {features}": ":" in (features or ""),
            "moves from the pen's tip": options.get("actions") == "pen",
            f"the reward {_plain(options.get('reward'))}": options.get("reward", "score") != "score",
            f"shaping by {_plain(options.get('shaping'))}": options.get("shaping"),
        }
        return [words for words, is_given in given.items() if is_given]

    def remarks(self) -> list[str]:
        """What a reader of its scores must know, as sentences."""
        remarks = [run.scores.remark for run in self.runs]
        if any(run.origin[0] != self.runs[0].origin[0] for run in self.runs):
            remarks.append("Its seeds have had different budgets, or some are unfinished.")
        return list(dict.fromkeys(filter(None, remarks)))

    def summary(self, others: Sequence["Series"]) -> dict[str, Any]:
        """Its row of `training.json`, in a report that also has the `others`."""
        return {
            "name": self.name,
            "task": self.task,
            "seeds": [run.seed for run in self.runs],
            "steps": [run.steps for run in self.runs],
            "seconds": [round(run.seconds, 1) for run in self.runs],
            **{player: self.test_score(player) for player in PLAYERS},
            "trained_on": [run.scores.trained_on for run in self.runs],
            "comparisons": self.comparisons(others),
            "help": self.help(),
            "remarks": self.remarks(),
            "curve": self.curve(),
            "settings": self.settings,
        }


def _compare(ours: list[list[float]], theirs: list[list[float]], name: str) -> dict[str, Any] | None:
    """Each has a list of the test tasks' scores for each seed. Luck in the tasks and in the seeds is tested apart."""
    counts = {len(scores) for scores in (*ours, *theirs)}
    if len(counts) > 1 or 0 in counts:
        return None
    differences = (np.mean(ours, axis=0) - np.mean(theirs, axis=0)).round(12)  # so that a tie stays one
    by_tasks = paired_p_value(differences.tolist())
    by_seeds = p_value_over_seeds(np.mean(ours, axis=1).tolist(), np.mean(theirs, axis=1).tolist())
    return {
        "against": name,
        "difference": float(differences.mean()),
        "p_over_tasks": by_tasks,
        "p_over_seeds": by_seeds,
        "is_significant": max(by_tasks, by_seeds or 0) <= ALPHA,
    }


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def gather(paths: Sequence[Path], on_progress: Progress) -> list[Series]:
    """The series in and under these folders. A run that has not been tested is tested now."""
    found = [folder for path in paths for folder in natsorted(checkpoint.folders_under(path.resolve()))]
    folders = list(dict.fromkeys(found))
    all_series: list[Series] = []
    for folder in folders:
        stored = checkpoint.load(folder)
        own, settings = stored["settings"], shared_by_seeds(stored["settings"])
        if own.get("reward_code"):  # all that tells two reward functions apart in format 2
            settings["reward_code"] = own["reward_code"]
        origin = stored.get("budget", stored["steps"]), own["init"]
        progress = stored["steps"], stored["seconds"], stored["curve"]
        run = TrainedRun(folder, own["seed"], *progress, scores_of(folder), origin)
        run = run._replace(data=stored.get("data", ""), reward=stored.get("reward"))
        series = next((each for each in all_series if each.settings == settings and _belongs(run, each)), None)
        if series:
            series.runs.append(run)
        else:
            all_series.append(Series(settings, [run]))
        on_progress(1, len(folders))
    _name_each(all_series)
    return all_series


def _belongs(run: TrainedRun, series: Series) -> bool:
    first = series.runs[0]
    if run.seed in [other.seed for other in series.runs]:
        return False
    for other in series.runs:  # runs before format 3 recorded neither
        if run.data and other.data and run.data != other.data:
            return False
        if run.reward and other.reward and not is_same_reward(other.reward, run.reward):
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
