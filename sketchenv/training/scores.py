"""A training run's results on the test split, beside those of its untrained network and of the env's shortcut."""

import contextlib
import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
from pydantic import BaseModel, ValidationError

from sketchenv.core.rewards import inert_options
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.resuming import RunError
from sketchenv.runs.tasks import WrappedIdError
from sketchenv.training import checkpoint
from sketchenv.training.contents import OWN_DATA
from sketchenv.training.plays import Play, TaskPlayer
from sketchenv.training.policy import Policy
from sketchenv.training.process import torch_threads
from sketchenv.training.provenance import data_of, env_of_run, require_same_data, seen_by, stored_env

NAME = "scores.json"
FORMAT_VERSION = 3  # which adds the fields from `plays` on


class Scores(BaseModel):
    """What `scores.json` holds: a score for each test task, in each list. The file only saves playing them again."""

    version: int = FORMAT_VERSION
    key: str = ""  # of the weights and the settings that were tested
    trained: list[float] = []
    untrained: list[float] = []
    shortcut: list[float] = []
    trained_on: int | None = None  # how many of the test tasks. Version 1 did not count them
    remark: str = ""
    plays: dict[str, Play] = {}  # by the names of the three lists
    references: list[str] = []  # of the plays' drawings
    functions: dict[str, str] = {}  # a fingerprint of each reward function among the plays' terms
    baselines_key: str = ""  # of all that decides the plays of the untrained network and the shortcut

    def terms(self, player: str) -> dict[str, list[float]]:
        """Each term on each task, for "trained", "untrained" or "shortcut". Earlier versions have the score alone."""
        if player in self.plays:
            return self.plays[player].terms
        return {"score": scores} if (scores := getattr(self, player)) else {}


def scores_of(folder: Path, functions: Mapping[str, str] | None = None, peers: Iterable[Path] = ()) -> Scores:
    """The test results of the run in `folder`: from its file if that is of the present weights, and otherwise by
    playing. Raises `RunError` if its paths now hold other data than it had.

    Args:
        folder: The run's.
        functions: The names of reward functions to import and to value its last states by, each with a fingerprint.
        peers: Runs that may differ from it only in their reward, and so may have played its untrained network.
    """
    stored, functions = checkpoint.load(folder), dict(functions or {})
    settings = without_empty_wrappers(stored["settings"])
    key = _digest(checkpoint.weights_fingerprint(stored["state"]["policy"]), settings)
    kept = _read(folder)
    if kept and kept.key != key:
        kept = None
    try:
        _, data = data_of(*stored_env(settings))
        require_same_data(folder, stored, data, "To test it on these, use `sketchenv eval`")
        # Nothing tells whether the files of a run that did not record its data are still what it was tested on.
        is_irreplaceable = "data" not in stored and settings["options"].keys() & OWN_DATA
        if kept and (is_irreplaceable or (kept.version >= 3 and functions.items() <= kept.functions.items())):
            return kept
        rewardless = settings | {name: inert_options(settings[name]) for name in ("options", "env_settings")}
        scores = Scores(key=key, functions=functions, baselines_key=_digest(rewardless, data, functions))
        with torch_threads(1):
            scores = _play(stored, scores, peers)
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


def without_empty_wrappers(settings: dict[str, Any]) -> dict[str, Any]:
    """A run's `settings` in one form, whether they have an empty list of wrappers or none."""
    return {name: value for name, value in settings.items() if value or name != "wrappers"}


def _digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def _read(folder: Path) -> Scores | None:
    with contextlib.suppress(FileNotFoundError, ValidationError):
        return Scores.model_validate_json((folder / NAME).read_bytes())
    return None


def _play(stored: dict[str, Any], blank: Scores, peers: Iterable[Path]) -> Scores:
    """`blank` has the keys and the functions, and is returned with the rest."""
    with env_of_run(stored["settings"], "test") as env:
        if env.judge.is_paid:
            remark = "Not tested, because its judge is a model: use `sketchenv eval`."
            return blank.model_copy(update={"remark": remark})
        split = TaskPlayer(env, stored["settings"], list(blank.functions))
        plays = {"trained": split.play_policy(Policy(stored))}
        peer = next((each for each in map(_read, peers) if each and each.baselines_key == blank.baselines_key), None)
        if peer:
            plays = peer.plays | plays
        else:
            plays["untrained"] = split.play_policy(Policy(stored, is_trained=False))
            if "shortcut" in env.baselines.controls:
                plays["shortcut"] = split.play_control("shortcut")
        seen = seen_by(stored)
        count = len(seen.among(env, range(env.num_tasks or 0)))
        remarks = [f"It trained on {count} of its {env.num_tasks} test tasks."] if count else []
        remark, references = " ".join([*remarks, *seen.caveats(env)]), split.references()
    found = {"trained_on": count, "remark": remark, "plays": plays, "references": references}
    return blank.model_copy(update=found | {player: play.terms.get("score", []) for player, play in plays.items()})
