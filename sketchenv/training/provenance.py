"""What a run's reward does and what its data holds. Its settings only name them, and a name's meaning can change."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from sketchenv.canvas.images import ImageError
from sketchenv.core import SketchEnv
from sketchenv.core.ids import current_id
from sketchenv.core.rewards import inert_options
from sketchenv.core.tasks import joined
from sketchenv.envs.easel.references import ImageList
from sketchenv.runs.resuming import RunError
from sketchenv.runs.tasks import make_env
from sketchenv.training import checkpoint
from sketchenv.training.contents import OWN_DATA, all_contents, contents_of
from sketchenv.training.reward_probe import is_same_reward, probe_reward, probe_wrappers
from sketchenv.training.settings import TrainingRequest, ladder_for

UNRECORDED = "Part of its training did not record its data, so it may have trained on more of these tasks."
log = logging.getLogger("sketchenv")


class Seen(NamedTuple):
    """The pictures and tasks that a policy has trained on, in its own run and in those that it started from."""

    contents: frozenset[str] = frozenset()
    is_complete: bool = True

    def among(self, env: SketchEnv, tasks: Sequence[int]) -> list[int]:
        """Those of an env's `tasks` that it has trained on, in whole or in part."""
        if not self.contents:
            return []
        named = zip(tasks, contents_of(env, tasks), strict=True)
        return [task for task, names in named if not self.contents.isdisjoint(names)]

    def caveats(self, env: SketchEnv) -> list[str]:
        """Why `among` may miss some of this env's tasks, as sentences."""
        return [UNRECORDED] if not self.is_complete and env.spec and env.spec.kwargs.keys() & OWN_DATA else []


def stored_env(settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The id and the options in a checkpoint's `settings`, without anything that would import a module."""
    return current_id(settings["env_id"].rpartition(":")[2]), inert_options(settings["options"])


def env_of_run(settings: dict[str, Any], split: str) -> SketchEnv:
    """The env of a checkpoint's `settings` at this `split`, which scores as it did for that run's id."""
    env_id, options = stored_env(settings)
    env = make_env(env_id, {**options, "split": split})
    if env_id != settings["env_id"].rpartition(":")[2]:
        env.revert_rules()
    return env


def data_of(env_id: str, options: dict[str, Any]) -> tuple[list[str], str]:
    """The contents that a run trains on, and one name for those and its test tasks. Generated data has neither."""
    with make_env(env_id, {"split": "train", **options}) as env:
        training = all_contents(env)
    if not training:
        return [], ""
    with make_env(env_id, {**options, "split": "test"}) as env:
        test = all_contents(env)
    return training, joined([*training, *test])


def seen_by(stored: dict[str, Any]) -> Seen:
    """What a checkpoint's policy has trained on. Before format 3, the best guess is what its paths hold now."""
    if "seen" in stored:
        return Seen(frozenset(stored["seen"]), stored["is_seen_complete"])
    settings = stored["settings"]
    try:
        training, _ = data_of(*stored_env(settings))
    except (gym.error.UnregisteredEnv, ValueError, OSError):
        return Seen(is_complete=False)
    return Seen(frozenset(training), not (settings["init"] or settings["options"].keys() & OWN_DATA))


def require_same_data(folder: Path, stored: dict[str, Any], data: str, advice: str) -> None:
    """Raise, with this `advice`, if the run in `folder` had other `data`, as `data_of` names it."""
    if stored.get("data", data) != data:
        options = stored["settings"]["options"]
        source = ", ".join(f"{name}={options[name]}" for name in sorted(options.keys() & OWN_DATA)) or "its env"
        raise RunError(
            f"{folder} was trained with other pictures or tasks than {source} now gives, or with these in another "
            f"order. Go to the folder where it was trained, or put them back. {advice}"
        )


def checked_provenance(request: TrainingRequest, settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The checkpoint's fields on the reward and the data of a request, whose resolved `settings` are given.

    Raises if they are not those of the run in `folder`, or else of the other seeds beside it.
    """
    place, earlier = _earlier_run(settings, folder)
    training, data = data_of(request.env_id, request.options)
    require_same_data(place, earlier, data, "To train on these, use another --out, perhaps with --init")
    registered = _registered_options(request.env_id)
    if earlier.get("registered", registered) != registered:
        raise RunError(f"{place} was trained when {request.env_id} was registered with other kwargs. Use another --out")
    reward = probe_reward(request.env_id, request.options, earlier.get("reward"))
    wrappers = settings.get("wrappers", [])
    wrapped_reward = probe_wrappers(request.env_id, request.options, wrappers, earlier.get("wrapped_reward"))
    for key, probe, change in (
        ("reward", reward, "it now gives other values to the same states"),
        ("wrapped_reward", wrapped_reward, "its wrappers now pay, show or play otherwise for the same actions"),
    ):
        if not is_same_reward(earlier.get(key, probe), probe):
            advice = "Change it back, or use another --out, perhaps with --init"
            raise RunError(f"{place} was trained with another reward: {change}. {advice}")
    if earlier and "data" not in earlier and (reward or request.options.keys() & OWN_DATA):
        log.warning("%s did not record its reward or its data, so they are taken to be unchanged.", place)
    if training and request.curriculum:  # which also plays the levels below
        with make_env(request.env_id, {"split": "train", **request.options}) as env:
            env.set_wrapper_attr("level", ladder_for(env, settings["hyper"]).levels)
            training = all_contents(env)
    seen = Seen()
    if earlier and place == folder:
        seen = seen_by(earlier)
    elif request.init:
        seen = seen_by(checkpoint.load(Path(request.init)))
    return {
        "reward": earlier.get("reward", reward),  # the first, so that small changes cannot add up
        "wrapped_reward": earlier.get("wrapped_reward", wrapped_reward),
        "data": data,
        "registered": registered,
        "seen": sorted(seen.contents.union(training)),
        "is_seen_complete": seen.is_complete,
    }


def with_holdout_renewed(stored: dict[str, Any], request: TrainingRequest) -> dict[str, Any]:
    """A checkpoint's settings, with the request's `holdout` if that gives the split which the run has had.

    Format 2 lent one picture to a side that its own `holdout` left empty, and that value is now refused.
    """
    settings = stored["settings"]
    old, new = settings["options"].get("holdout"), request.options.get("holdout")
    if "data" in stored or not (old and new) or old == new:
        return settings
    pictures = ImageList(request.options["references"])
    try:
        pictures.split(old)
    except ImageError:
        training, test = pictures.split(new)
        if len(test if new > old else training) == 1:
            return settings | {"options": settings["options"] | {"holdout": new}}
    return settings


def shared_by_seeds(settings: dict[str, Any]) -> dict[str, Any]:
    """The `settings` that the seeds of one experiment have in common. Each may start from a policy of its own."""
    shared = {name: value for name, value in settings.items() if name not in ("seed", "init_path", "reward_code")}
    return shared | {"init": bool(settings["init"])}


def _registered_options(env_id: str) -> str:
    """One name for the options that an id sets itself, but for its reward, which is known by what it does."""
    options = inert_options(gym.spec(env_id.rpartition(":")[2]).kwargs)
    return joined([json.dumps(options, sort_keys=True, default=lambda value: type(value).__name__)])


def _earlier_run(settings: dict[str, Any], folder: Path) -> tuple[Path, dict[str, Any]]:
    """One other seed is enough, because each was checked against another when it began."""
    if (folder / checkpoint.NAME).exists():
        return folder, checkpoint.load(folder)
    for file in folder.parent.glob(f"seed-*/{checkpoint.NAME}") if folder.match("seed-*") else ():
        stored = checkpoint.load(file)
        if "data" in stored and shared_by_seeds(stored["settings"]) == shared_by_seeds(settings):
            return file.parent, stored
    return folder, {}
