"""What the array batch and the tensor batch share: their spaces, their arguments, autoreset and infos."""

import copy
import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.core.levels import LevelledTasks
from sketchenv.core.standing import Standing
from sketchenv.core.window import WINDOW
from sketchenv.util.options import check_count
from sketchenv.vector.array_env import ArrayEnv

SHOWN_ENVS = 9


ARRAY_OPTIONS, TENSOR_OPTIONS = ("num_threads", "feedback", "copy"), ("device", "bank_size", "compile")
BATCH_OPTIONS = ("num_envs", "vectorization_mode", "autoreset_mode", *ARRAY_OPTIONS, *TENSOR_OPTIONS)


class SharesItsSpec:
    """Gives a batch's envs the `spec` that `make_vec` assigns it after making it. A record needs its id."""

    _spec: EnvSpec | None = None

    @abstractmethod
    def _spec_holders(self) -> list[Any]:
        """The envs that get the spec."""

    @property
    def spec(self) -> EnvSpec | None:
        """The batch's spec. To assign it gives each env a copy, without the batch's own options."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec) -> None:
        self._spec = spec
        options = {name: value for name, value in spec.kwargs.items() if name not in BATCH_OPTIONS}
        for env in self._spec_holders():
            env.spec = dataclasses.replace(spec, kwargs=options)


class Batch(SharesItsSpec, VectorEnv[Any, Any, Any]):
    """Many envs with the options of `env`."""

    def __init__(self, env: ArrayEnv, num_envs: int, autoreset_mode: AutoresetMode | str) -> None:
        self.env, self.num_envs = env, check_count("num_envs", num_envs)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self._info_terms = [*env.metric_names, *env.reward_rule.extra_terms]
        self.metadata = {**env.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = env.render_mode
        if self.render_mode == "human":  # the batch shows its envs together
            env.render_mode = "rgb_array"
        self.single_observation_space, self.single_action_space = env.observation_space, env.action_space
        boxes = {key: _repeated(box, self.num_envs) for key, box in env.observation_space.items()}
        self.observation_space = spaces.Dict(boxes)  # type: ignore[arg-type]
        self.action_space = batch_space(env.action_space, self.num_envs)

    @override
    def _spec_holders(self) -> list[Any]:
        return [self.env]

    def _read_reset(
        self, seed: int | Sequence[int | None] | None, options: dict[str, Any] | None
    ) -> tuple[Sequence[int | None], np.ndarray]:
        """Each env's seed, and the mask of those to reset."""
        if seed is None:
            seed = [None] * self.num_envs
        elif isinstance(seed, int | np.integer):
            seed = range(int(seed), int(seed) + self.num_envs)
        if len(seed) != self.num_envs:
            raise ValueError(f"got {len(seed)} seeds for {self.num_envs} envs")
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool or not mask.any():
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, not all false, but got {mask!r}")
        return seed, mask

    def _options_of(self, index: int, options: dict[str, Any]) -> dict[str, Any]:
        """One env's reset options. A list of tasks has one for each env."""
        tasks: Any = options.get("task")
        if not isinstance(tasks, list | tuple | range) and np.ndim(tasks) == 0:
            return options
        if len(tasks) != self.num_envs:
            raise ValueError(f"got {len(tasks)} tasks for {self.num_envs} envs")
        return options | {"task": check_count("task", tasks[index], 0)}

    def _restarting(self, played: Any, running: Any) -> Any:
        """The mask of the envs that a step resets, from those that `played` it and those still `running`."""
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            return ~played
        # Under same-step resets, an env whose last reset raised tries again.
        return ~running if self.autoreset_mode is AutoresetMode.SAME_STEP else played & False

    def _columns(self, terms: dict[str, Any], standing: Standing, invalid: Any) -> dict[str, Any]:
        """The numbers that `info` holds. The last two are the `standing`'s own arrays."""
        columns = {name: terms[name] for name in self._info_terms}
        columns["invalid"], columns["task"], columns["level"] = invalid, standing.task, standing.level
        return columns

    def set_attr(self, name: str, values: Any) -> None:
        """Set the "level" of the episodes to come. As in Gymnasium, a list holds one value for each env."""
        if name != "level":
            raise AttributeError(f"{name} cannot be set: a batch's options are fixed when it is made, so make another")
        if not isinstance(values, list | tuple):
            self._set_levels([self.env.tasks_of(values)] * self.num_envs)
        elif len(values) == self.num_envs:
            self._set_levels([self.env.tasks_of(level) for level in values])
        else:
            raise ValueError(
                f"got {len(values)} levels for {self.num_envs} envs. For a mixture in each, pass [{values}] * num_envs"
            )

    @override
    def render(self) -> Any:
        if self.render_mode is None:
            return (None,) * self.num_envs
        if self.render_mode == "rgb_array":
            return tuple(self._frames(self.num_envs))
        title = self.spec.id if self.spec else type(self.env).__name__
        return WINDOW.show(self._frames(min(self.num_envs, SHOWN_ENVS)), title, self.metadata["render_fps"])

    @override
    def close_extras(self, **options: Any) -> None:
        if self.render_mode == "human":
            WINDOW.close()

    @abstractmethod
    def _frames(self, count: int) -> list[np.ndarray]:
        """Returns the pictures of each of the first envs, side by side."""

    @abstractmethod
    def _set_levels(self, sources: list[LevelledTasks]) -> None:
        """Gets the tasks that each env is to deal from."""


def check_snapshots(env: SketchEnv, snapshots: Any, count: int) -> None:
    """Raise unless there are `count` snapshots that fit the `env`, so that no batch is left half restored."""
    if not (isinstance(snapshots, Sequence) and len(snapshots) == count):
        raise ValueError(f"restore takes a snapshot of a batch of {count} envs of this kind")
    for snapshot in snapshots:
        env.check_snapshot(snapshot)


def _repeated(box: spaces.Box, count: int) -> spaces.Box:
    """`batch_space`, without four arrays of bounds that are each as large as a batch of observations."""
    batched = copy.copy(box)
    batched._shape = (count, *box.shape)
    for bound in ("low", "high", "bounded_below", "bounded_above"):
        setattr(batched, bound, np.broadcast_to(getattr(box, bound), batched.shape))
    return batched
