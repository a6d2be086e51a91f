"""Gives the envs of a batch the `spec` that `gym.make` would have given them. A record needs its id."""

import dataclasses
from abc import abstractmethod
from typing import Any

from gymnasium.envs.registration import EnvSpec

ARRAY_OPTIONS, TENSOR_OPTIONS = ("num_threads", "feedback"), ("device", "bank_size", "compile")
BATCH_OPTIONS = ("num_envs", "vectorization_mode", "autoreset_mode", *ARRAY_OPTIONS, *TENSOR_OPTIONS)


class SharesItsSpec:
    """`make_vec` assigns a batch its spec after making it."""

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
