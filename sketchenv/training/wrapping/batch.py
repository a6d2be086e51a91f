"""A batch in a run's wrappers: the native one if each has a vector form, and otherwise one of single envs."""

import functools
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from typing_extensions import override

from sketchenv import wrappers as ours
from sketchenv.runs.tasks import make_env
from sketchenv.training.wrapping.names import Named
from sketchenv.training.wrapping.previews import with_previews
from sketchenv.training.wrapping.rehearsal import showing_every_term
from sketchenv.vector.previews import Preview

VECTOR_FORMS: dict[str, Any] = {
    "MultiStroke": ours.VectorMultiStroke,
    "StackedObservation": ours.VectorStackedObservation,
    "StrokeWindow": ours.VectorStrokeWindow,
}


def have_vector_forms(wrappers: Sequence[Named]) -> bool:
    """Whether `in_vector_forms` takes these. That of `MultiStroke` can only be the innermost."""
    names = [wrapper["name"] for wrapper in wrappers]
    return set(names) <= VECTOR_FORMS.keys() and "MultiStroke" not in names[1:]


def in_vector_forms(envs: VectorEnv, wrappers: Sequence[Named]) -> VectorEnv:
    """A native batch in the `wrappers`."""
    for wrapper in wrappers:
        envs = VECTOR_FORMS[wrapper["name"]](envs, **wrapper["options"])
    return envs


class BatchOfSingles(SyncVectorEnv):
    """`count` envs, each in `wrappers` of its own. Its infos are the envs' own, whatever the wrappers say."""

    def __init__(self, env_id: str, count: int, options: dict[str, Any], wrappers: Sequence[Named]) -> None:
        makers = [functools.partial(_single, env_id, options, wrappers)] * count
        super().__init__(makers, autoreset_mode=AutoresetMode.SAME_STEP)

    def preview(self, actions: np.ndarray) -> Preview:
        """As in `NativeVectorEnv`, through the wrappers. `require_previews` tells whether they can."""
        envs: list[Any] = self.envs
        rewards, terms = zip(*(env.env.preview(own) for env, own in zip(envs, actions, strict=True)), strict=True)
        return np.stack(rewards), {name: np.stack([each[name] for each in terms]) for name in terms[0]}


def _single(env_id: str, options: dict[str, Any], wrappers: Sequence[Named]) -> gym.Env[Any, Any]:
    return _OwnInfo(with_previews(showing_every_term(make_env(env_id, {"split": "train", **options})), wrappers))


class _OwnInfo(gym.Wrapper[Any, Any, Any, Any]):
    """The outermost wrapper. The log and the curriculum read its `info`, which it takes from the env."""

    @override
    def reset(self, **options: Any) -> Any:
        return self.env.reset(**options)[0], self._info()

    @override
    def step(self, action: Any) -> Any:
        *results, _ = self.env.step(action)
        return *results, self._info()

    @override
    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """The curriculum's level is the env's, even if a wrapper has an attribute of that name."""
        return self.unwrapped.set_wrapper_attr(name, value, force=force)

    def _info(self) -> dict[str, Any]:
        env: Any = self.unwrapped
        terms = {name: float(value) for name, value in env.terms().items()}
        return terms | {"task": env.task, "level": env.episode_level or 0}
