"""Painting's rules in plain torch, for any device. `fused` does the same in two kernels."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from sketchenv.canvas.tensors import paint, score_terms
from sketchenv.envs.easel.device.supply import Supply
from sketchenv.vector.bank import Delivery
from sketchenv.vector.tensor import TensorVectorEnv

PIXELS_AT_ONCE = 2**22


class Starts(NamedTuple):
    """What the bank keeps of each task."""

    reference: Tensor  # uint8 (H, W, 3)
    terms: Tensor  # float64, as `PaintingEnv.state_terms` names them


class Paintings(NamedTuple):
    """Each env's state."""

    reference: Tensor
    terms: Tensor
    canvas: Tensor

    @property
    def pictures(self) -> tuple[Tensor, ...]:
        """The pictures of an observation, in its order."""
        return self.reference, self.canvas


class PaintingTensorEnv(TensorVectorEnv):
    """Painting envs on a torch device."""

    state: Paintings
    _crop: Any = None  # photographs are cropped on the host

    @override
    def _set_up(self) -> None:
        self._supply = Supply(self.env.pictures, self.num_envs, self.device, self._crop)  # type: ignore[attr-defined]

    @override
    def blank_starts(self, count: int) -> Starts:
        references = torch.zeros(count, *self.env.shape, 3, dtype=torch.uint8, device=self.device)
        return Starts(references, references.new_zeros(count, len(self.env.state_terms), dtype=torch.float64))

    @override
    def order_starts(self, levels: np.ndarray, numbers: np.ndarray) -> list[Delivery]:
        def scored(take: Callable[[], Tensor]) -> Callable[[], Starts]:
            return lambda: Starts(references := take(), self._score_blank(references))

        return [Delivery(places, scored(take)) for places, take in self._supply.order(levels, numbers)]

    @override
    def drop_orders(self) -> None:
        self._supply.close()

    def _score_blank(self, references: Tensor) -> Tensor:
        """The terms of a white canvas against each of the `references`."""
        parts = references.split(max(1, PIXELS_AT_ONCE // math.prod(self.env.shape)))
        scores = torch.cat([score_terms(torch.full_like(some, 255), some) for some in parts])
        return torch.nn.functional.pad(scores, (0, 1)).double()

    @override
    def _begin(self, starts: Starts) -> Paintings:
        return Paintings(*starts, torch.full_like(starts.reference, 255))

    @override
    def _state_of_env(self) -> Paintings:
        observation = self.env.observe()
        return Paintings(*map(torch.as_tensor, (observation["reference"], self.env.state.terms, observation["canvas"])))

    @override
    def _apply(self, state: Paintings, actions: Tensor, is_played: Tensor) -> Paintings:
        canvas, ink = paint(state.canvas, torch.where(is_played[:, None], actions, 0))
        terms = torch.cat([score_terms(canvas, state.reference).double(), state.terms[:, -1:] + ink[:, None]], 1)
        return Paintings(state.reference, torch.where(is_played[:, None], terms, state.terms), canvas)
