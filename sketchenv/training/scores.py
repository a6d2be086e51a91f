"""A training run's scores on the test split, beside those of its untrained network and of the env's shortcut."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
from pydantic import BaseModel, ValidationError

from sketchenv.core import SketchEnv
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.resuming import RunError
from sketchenv.runs.tasks import WrappedIdError, episode_seed
from sketchenv.session import Session
from sketchenv.training import checkpoint
from sketchenv.training.contents import OWN_DATA
from sketchenv.training.policy import Policy
from sketchenv.training.process import torch_threads
from sketchenv.training.provenance import data_of, env_of_run, require_same_data, seen_by, stored_env

NAME = "scores.json"


class Scores(BaseModel):
    """What `scores.json` holds: a score for each test task, in each list. The file only saves playing them again."""

    version: int = 2
    key: str = ""  # of the weights and the settings that were tested
    trained: list[float] = []
    untrained: list[float] = []
    shortcut: list[float] = []
    trained_on: int | None = None  # how many of the test tasks. Version 1 did not count them
    remark: str = ""


def scores_of(folder: Path) -> Scores:
    """The test scores of the run in `folder`: from its file if that is of the present weights, and otherwise by
    playing. Raises `RunError` if its paths now hold other data than it had.
    """
    stored = checkpoint.load(folder)
    tested = [checkpoint.weights_fingerprint(stored["state"]["policy"]), stored["settings"]]
    key = hashlib.sha256(json.dumps(tested, sort_keys=True).encode()).hexdigest()[:16]
    kept = None
    with contextlib.suppress(FileNotFoundError, ValidationError):
        kept = Scores.model_validate_json((folder / NAME).read_bytes())
    if kept and kept.key != key:
        kept = None
    try:
        _, data = data_of(*stored_env(stored["settings"]))
        require_same_data(folder, stored, data, "To test it on these, use `sketchenv eval`")
        # Version 1 had weaker shortcuts, but nothing tells whether a user's data is still what it tested on.
        if kept and (kept.version > 1 or stored["settings"]["options"].keys() & OWN_DATA):
            return kept
        with torch_threads(1):
            scores = _play(stored).model_copy(update={"key": key})
    except RunError:
        raise
    except WrappedIdError as error:  # any kept scores are of the env without its wrapper
        return Scores(remark=f"Not tested: {error}")
    except gym.error.UnregisteredEnv as error:
        return kept or Scores(remark=f"Not tested: {error} For an env of your own, add --import.")
    except (ValueError, OSError) as error:  # such as a folder of pictures that is on another machine
        return kept or Scores(remark=f"Not tested: {error}")
    RunFolder(folder).replace(NAME, scores.model_dump_json().encode())
    return scores


def _play(stored: dict[str, Any]) -> Scores:
    env_id, _ = stored_env(stored["settings"])
    with env_of_run(stored["settings"], "test") as env:
        if env.judge.is_paid:
            return Scores(remark="Not tested, because its judge is a model: use `sketchenv eval`.")
        seen = seen_by(stored)
        count = len(seen.among(env, range(env.num_tasks or 0)))
        remarks = [f"It trained on {count} of its {env.num_tasks} test tasks."] if count else []
        scores = Scores(trained_on=count, remark=" ".join([*remarks, *seen.caveats(env)]))
        scores.trained = _scores(env, Policy(stored).moves)
        scores.untrained = _scores(env, Policy(stored, is_trained=False).moves)
        if shortcut := env.baselines.controls.get("shortcut"):
            scores.shortcut = _scores(env, functools.partial(_seeded, shortcut, env_id))
    return scores


def _seeded(player: Callable[[SketchEnv, int], Iterator[Any]], env_id: str, env: SketchEnv) -> Iterator[Any]:
    return player(env, episode_seed(0, env_id, env.task))  # as in `sketchenv eval`


def _scores(env: SketchEnv, player: Callable[[SketchEnv], Iterator[Any]]) -> list[float]:
    scores = []
    for task in range(env.num_tasks or 0):
        env.reset(options={"task": task})
        Session(env).play_out(player(env))
        scores.append(env.metrics["score"])
    return scores
