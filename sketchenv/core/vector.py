"""Steps many envs with one kernel call on each thread."""

import copy
import functools
import os
from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from sketchenv.canvas.jit import inlined
from sketchenv.canvas.simd import take_ticket
from sketchenv.core.actions import read_actions
from sketchenv.core.env import Observation, Outcome, SketchEnv
from sketchenv.util.checks import check_count
from sketchenv.util.cores import available_cores

Infos = list[dict[str, Any]]
# Waking a thread takes about as long as stepping this many pixels, so smaller batches run inline.
PIXELS_PER_THREAD = 4 * 128 * 128


class Batch(NamedTuple):
    """One step's work. Threads take envs from the queue one at a time, so a large stroke holds up no other."""

    queue: np.ndarray
    ticket: np.ndarray
    actions: np.ndarray
    images: np.ndarray  # out: (image key, env, H, W, 3)
    outcomes: np.ndarray  # out: indices into the env's `outcomes`


@inlined
def next_env(batch: Batch) -> int:
    """The index of an env that no thread has taken yet, or -1."""
    ticket = take_ticket(batch.ticket)
    return batch.queue[ticket] if ticket < len(batch.queue) else -1


class KernelEnv(SketchEnv):
    """An env whose state is a named tuple of arrays, allocated once and changed only in place.

    That lets a vector env stack the arrays, and leave each env a view of its own row.
    """

    outcomes: ClassVar[tuple[Outcome, ...]] = (Outcome(),)

    @abstractmethod
    def step_batch(self, states: Any, batch: Batch) -> None:
        """Run the kernel of `_apply` over stacked states, without the GIL."""

    def restore(self, snapshot: Any) -> None:
        own = self.state
        super().restore(snapshot)
        for mine, theirs in zip(own, self.state, strict=True):
            mine[...] = theirs
        self.state = own


class NativeVectorEnv(VectorEnv[Observation, np.ndarray, np.ndarray]):
    """Equal to `SyncVectorEnv` step for step, with the rules and drawing on `num_threads` threads.

    Other keywords go to the envs. Observations are always fresh arrays.
    """

    env_class: ClassVar[Callable[..., KernelEnv]]

    def __init__(
        self,
        num_envs: int = 1,
        num_threads: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        self.num_envs = check_count("num_envs", num_envs)
        self.num_threads = available_cores() if num_threads is None else check_count("num_threads", num_threads)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        first = type(self).env_class(**options)
        shared = {id(first.observation_space): first.observation_space}  # its bounds outweigh an env's state
        self.envs = [first, *(copy.deepcopy(first, dict(shared)) for _ in range(num_envs - 1))]
        self._stack_states()
        self.metadata = {**first.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = first.render_mode
        self.single_observation_space, self.single_action_space = first.observation_space, first.action_space
        self.observation_space = spaces.Dict(
            {key: _repeated(box, num_envs) for key, box in first.observation_space.items()}
        )
        self.action_space = batch_space(first.action_space, num_envs)

    def _stack_states(self) -> None:
        kind = type(self.envs[0].state)
        self._states = kind(*map(np.stack, zip(*(env.state for env in self.envs), strict=True)))
        for index, env in enumerate(self.envs):
            env.state = kind(*(array[index] for array in self._states))

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._stack_states()  # copying and pickling turn views into separate arrays

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        if seed is None or isinstance(seed, int | np.integer):
            seed = [None if seed is None else int(seed) + index for index in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise ValueError(f"got {len(seed)} seeds for {self.num_envs} envs")
        mask = np.asarray((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool or not mask.any():
            raise ValueError(f"reset_mask must be {self.num_envs} booleans, not all false, but got {mask!r}")
        results = [
            env.reset(seed=own_seed, options=options) if chosen else (env.observe(), {})
            for env, own_seed, chosen in zip(self.envs, seed, mask, strict=True)
        ]
        observations = {key: np.stack([single[key] for single, _ in results]) for key in results[0][0]}
        return observations, merge_infos([info for _, info in results])

    def step(self, actions: np.ndarray) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        observations, rewards, terminated, infos = self.step_each(actions)
        return observations, rewards, terminated, np.zeros(self.num_envs, bool), merge_infos(infos)

    def step_each(
        self, actions: np.ndarray, paused: np.ndarray | None = None
    ) -> tuple[Observation, np.ndarray, np.ndarray, Infos]:
        """`step`, with one info for each env and without the truncations, which are always false.

        Envs that are `paused` neither step nor reset.
        """
        first, running = self.envs[0], np.array([env.running for env in self.envs])
        paused = np.zeros(self.num_envs, bool) if paused is None else paused
        ended, running = ~running & ~paused, running & ~paused
        for index in np.flatnonzero(ended).tolist():
            if self.autoreset_mode == AutoresetMode.DISABLED or not self.envs[index].metrics:
                self.envs[index].require_running()
        batch = Batch(
            queue=np.flatnonzero(running),
            ticket=np.zeros(1, np.int64),
            actions=read_actions(self.single_action_space, actions, (self.num_envs,), running),
            # One block, which the allocator then reuses: separate ones go back to the system on every step.
            images=np.empty((len(first.image_keys), self.num_envs, *first.shape, 3), np.uint8),
            outcomes=np.zeros(self.num_envs, np.int64),
        )
        before = {env: env.valuation or env._valuate() for env in self.envs if env.running}
        self._run(batch)

        settled = [
            env.settle(first.outcomes[outcome], before[env]) if stepped else (0.0, {})
            for env, outcome, stepped in zip(self.envs, batch.outcomes.tolist(), running.tolist(), strict=True)
        ]
        rewards, infos = np.array([reward for reward, _ in settled]), [info for _, info in settled]
        terminated = running & ~np.array([env.running for env in self.envs])
        observations = dict(zip(first.image_keys, batch.images, strict=True))
        observations["progress"] = np.array([[env.steps / env.budget] for env in self.envs], np.float32)

        same_step = self.autoreset_mode == AutoresetMode.SAME_STEP
        # In either mode, an env whose reset raised tries again here.
        for index in np.flatnonzero(ended | paused | (terminated & same_step)).tolist():
            fresh, info = (self.envs[index].observe(), {}) if paused[index] else self.envs[index].reset()
            if terminated[index]:
                last = {key: value[index].copy() for key, value in observations.items()}
                info |= {"final_obs": last, "final_info": infos[index]}
            infos[index] = info
            for key, value in fresh.items():
                observations[key][index] = value
        return observations, rewards, terminated, infos

    def _run(self, batch: Batch) -> None:
        first = self.envs[0]
        worth_waking = len(batch.queue) * first.shape[0] * first.shape[1] // PIXELS_PER_THREAD
        helpers = [
            _thread_pool(os.getpid(), self.num_threads - 1).submit(first.step_batch, self._states, batch)
            for _ in range(min(self.num_threads, len(batch.queue), worth_waking) - 1)
        ]
        try:
            first.step_batch(self._states, batch)
        finally:
            wait(helpers)
        for helper in helpers:
            helper.result()

    def render(self) -> tuple[Any, ...]:
        return self.call("render")

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Call a method, or read an attribute, of each env."""
        found = (getattr(env, name) for env in self.envs)
        return tuple(item(*args, **kwargs) if callable(item) else item for item in found)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        raise AttributeError(f"{name} cannot be set: a batch's options are fixed when it is made, so make another")


def merge_infos(infos: Infos) -> dict[str, Any]:
    """Gymnasium's layout: an array for each key, and a `_key` mask of the envs that have it.

    `VectorEnv._add_info` does the same one value at a time, which would cost more than a grid env's step.
    """
    merged: dict[str, Any] = {}
    for key in {key: None for info in infos for key in info}:
        values = [info[key] for info in infos if key in info]
        mask = np.ones(len(infos), bool) if len(values) == len(infos) else np.array([key in i for i in infos])
        if key == "final_info":
            merged[key] = merge_infos([info.get(key, {}) for info in infos])
        else:
            is_number = isinstance(values[0], int | float)
            merged[key] = np.zeros(len(infos), type(values[0])) if is_number else np.full(len(infos), None)
            merged[key][mask] = values
        merged[f"_{key}"] = mask
    return merged


def split_infos(merged: dict[str, Any], count: int) -> Infos:
    """The inverse of `merge_infos`."""
    infos: Infos = [{} for _ in range(count)]
    for key in (key for key in merged if f"_{key}" in merged):
        values = split_infos(merged[key], count) if isinstance(merged[key], dict) else merged[key].tolist()
        for index in np.flatnonzero(merged[f"_{key}"]).tolist():
            infos[index][key] = values[index]
    return infos


def _repeated(box: spaces.Box, count: int) -> spaces.Box:
    """`batch_space`, without four arrays of bounds that are each as large as a batch of observations."""
    batched = copy.copy(box)
    batched._shape = (count, *box.shape)
    for bound in ("low", "high", "bounded_below", "bounded_above"):
        setattr(batched, bound, np.broadcast_to(getattr(box, bound), batched.shape))
    return batched


@functools.cache
def _thread_pool(process: int, threads: int) -> ThreadPoolExecutor:
    """A pool for each process, because a forked child inherits its parent's pool without the threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="sketchenv")
