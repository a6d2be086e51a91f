"""The two scores that fix an env's scale: the shortcut's and the expert's, on a level's whole test split."""

import random
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sketchenv.core import SketchEnv
from sketchenv.core.ids import SUCCESSORS
from sketchenv.core.rewards import REWARD_OPTIONS, inert_options
from sketchenv.evaluation.headlines import stored_anchors
from sketchenv.evaluation.report.entries import EnvPart, strongest_control
from sketchenv.evaluation.statistics import Scale
from sketchenv.records.episode import Episode
from sketchenv.runs.tasks import levels_of, make_env

LEAST_GAP = 0.1  # between shortcut and expert. Under it, scaling would blow up differences that mean nothing
MOST_TASKS = 200  # of a level that has to be measured. No built-in one has more
OTHER_RULES = frozenset({"budget", "size", "actions"})  # for the same tasks, which keep their level's scale
VISION_TOOLS = ("detector", "segmenter", "depth_model", "detection_threshold")
SAME_TASKS = OTHER_RULES | REWARD_OPTIONS | {"level", "split", "render_mode", "pad", "limits", *VISION_TOOLS}

Scores = Mapping[str, float]  # of the references, by name
PlayReferences = Callable[[SketchEnv, Sequence[int]], list[Scores]]  # on some of an env's tasks


class _NoAnchorsError(Exception):
    """Its message completes "Left out of the scaled means, because"."""


def anchors_of(means: Scores) -> Scale | None:
    """The anchors that the references' mean scores give, or None without a control. With no expert, the top is 1."""
    control = strongest_control(means)
    return Scale(means[control], means.get("expert", 1.0)) if control else None


def has_stored_anchors(part: EnvPart) -> bool:
    """Whether a `part` played the tasks of a built-in level, and not others that an option chose."""
    return part.env_id.rpartition(":")[2] in stored_anchors() and part.options.keys() <= SAME_TASKS


def set_anchors(part: EnvPart, sample: Episode, play: PlayReferences) -> None:
    """Give a `part` its anchors, or the reason why it has no scale. `sample` is one of its episodes.

    In a mixture, each task brings the anchors of its own level.
    """
    try:
        of_tasks = _anchors_of_tasks(part, sample, play)
    except _NoAnchorsError as reason:
        part.why_unscaled = str(reason)
        return
    part.anchors = Scale(*np.mean(of_tasks, axis=0).tolist())
    if part.anchors.top - part.anchors.bottom < LEAST_GAP:
        part.why_unscaled = f"at this level the expert is less than {LEAST_GAP} ahead of a shortcut"


def _anchors_of_tasks(part: EnvPart, sample: Episode, play: PlayReferences) -> list[Scale]:
    env_id, options = sample.header.env_id, inert_options(part.options) | {"render_mode": None}
    if env_id in SUCCESSORS:
        raise _NoAnchorsError("a newer version has replaced its id, and with it the test split")
    tasks = sorted({played.result.key.task for played in part.finished})
    with sample.make_env() as recorded:
        if recorded.judge.is_paid:
            raise _NoAnchorsError("its judge is paid, so no control was played")
    try:
        with make_env(env_id, options) as env:
            levels = _levels(env, tasks)
            if has_stored_anchors(part):
                return [Scale(*stored_anchors()[env_id][str(level)]) for level in levels]
            if not sample.reset_to_task(env, sample.header.task or 0):
                raise _NoAnchorsError("its tasks have changed since the run, so its test split cannot be played")
        with make_env(env_id, options | {"split": "test"}) as env:
            measured = {level: _measure(env, level, play) for level in set(levels)}
    except (ValueError, OSError) as error:  # such as a folder of tasks that is on another machine
        raise _NoAnchorsError(f"its test split cannot be played here ({error})") from error
    return [measured[level] for level in levels]


def _levels(env: SketchEnv, tasks: list[int]) -> Sequence[int | None]:
    return levels_of(env, tasks) or [None] * len(tasks)


def _measure(env: SketchEnv, level: int | None, play: PlayReferences) -> Scale:
    every_task = list(range(env.num_tasks or 0))
    tasks = [task for task, own in zip(every_task, _levels(env, every_task), strict=True) if own == level]
    tasks = sorted(random.Random(0).sample(tasks, min(len(tasks), MOST_TASKS)))
    scores = defaultdict(list)
    for on_task in play(env, tasks):
        for name, score in on_task.items():
            scores[name].append(score)
    anchors = anchors_of({name: float(np.mean(own)) for name, own in scores.items() if len(own) == len(tasks)})
    if anchors is None:
        raise _NoAnchorsError("no control played its test split")
    return anchors
