"""What `gym.make_vec` calls: it chooses the kind of batch, and deals out the options."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from typing_extensions import override

from sketchenv.core import SketchEnv, Snapshot
from sketchenv.util.options import check_count
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.batch import ARRAY_OPTIONS, TENSOR_OPTIONS, SharesItsSpec, check_snapshots
from sketchenv.vector.native import NativeVectorEnv


class SyncBatch(SharesItsSpec, SyncVectorEnv):
    """A `SyncVectorEnv` whose envs know their id."""

    @override
    def _spec_holders(self) -> list[Any]:
        return self.envs

    def snapshot(self) -> tuple[Snapshot, ...]:
        """As in `NativeVectorEnv`."""
        return self.call("snapshot")

    def restore(self, snapshot: Sequence[Snapshot]) -> None:
        """As in `NativeVectorEnv`."""
        envs = self._spec_holders()
        check_snapshots(envs[0], snapshot, self.num_envs)
        for index, (env, own) in enumerate(zip(envs, snapshot, strict=True)):
            env.restore(own)
            self._autoreset_envs[index] = not env.running
            self._env_obs[index] = env.observe()  # which a reset of other envs returns for this one


def batch_of(env_class: type[SketchEnv], native: type[NativeVectorEnv] = NativeVectorEnv) -> Callable[..., VectorEnv]:
    """A function to register as an env's `vector_entry_point`.

    It makes a `native` batch of an `ArrayEnv`, or with `device=` its tensor batch. Any other env gets a
    `SyncVectorEnv`.
    """
    return functools.partial(_make, env_class, native)


def batched_class(env_id: str) -> type:
    """The class of an env whose vector entry point came from `batch_of`, and otherwise `object`."""
    entry_point = gym.spec(env_id.rpartition(":")[2]).vector_entry_point
    creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    return creator.args[0] if isinstance(creator, functools.partial) and creator.func is _make else object


def _make(
    env_class: Any,
    native: type[NativeVectorEnv],
    num_envs: int = 1,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **options: Any,
) -> VectorEnv:
    """`num_envs` envs of `env_class`. The `options` are the batch's and the env's, together."""
    if not issubclass(env_class, ArrayEnv):
        copies = options.pop("copy", True)
        makers = [functools.partial(env_class, **options)] * check_count("num_envs", num_envs)
        return SyncBatch(makers, copy=copies, autoreset_mode=AutoresetMode(autoreset_mode))
    of_arrays = {name: options.pop(name) for name in ARRAY_OPTIONS if name in options}
    of_tensors = {name: options.pop(name) for name in TENSOR_OPTIONS if name in options}
    if of_tensors.get("device") is None:
        if unused := of_tensors.keys() - {"device"}:
            raise ValueError(f"{min(unused)} needs a device, such as device='cuda'")
        return native(env_class(**options), num_envs, autoreset_mode=autoreset_mode, **of_arrays)
    if of_arrays:
        raise ValueError(f"{min(of_arrays)} means nothing to a batch on a device: leave it out")
    return env_class(**options).tensor_batch(num_envs=num_envs, autoreset_mode=autoreset_mode, **of_tensors)
