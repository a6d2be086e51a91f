"""The batch of an env that has no native one."""

import functools
from collections.abc import Callable
from typing import Any

from gymnasium.vector import AutoresetMode, SyncVectorEnv
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.util.checks import check_count
from sketchenv.vector.specs import SharesItsSpec


class SyncBatch(SharesItsSpec, SyncVectorEnv):
    """A `SyncVectorEnv` whose envs know their id."""

    @override
    def _spec_holders(self) -> list[Any]:
        return self.envs


def sync_batch(env_class: Callable[..., SketchEnv]) -> Callable[..., SyncVectorEnv]:
    """A vector entry point for Gymnasium's own class, so that `make_vec` takes `autoreset_mode` for every id."""

    def make(
        num_envs: int = 1, autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP, **options: Any
    ) -> SyncVectorEnv:
        makers = [functools.partial(env_class, **options)] * check_count("num_envs", num_envs)
        return SyncBatch(makers, autoreset_mode=AutoresetMode(autoreset_mode))

    return make
