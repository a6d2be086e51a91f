"""Means of named numbers, which are summed where they arise, so that a GPU is not waited for."""

from collections.abc import Mapping

import torch
from torch import Tensor


class Means:
    """Sums tensors of this `device` in place, which a CUDA graph can record. Only `gather` and `take` wait for it."""

    def __init__(self, device: torch.device | str) -> None:
        self.device = torch.device(device)
        self.sums: dict[str, tuple[float, float]] = {}  # by name, the total and the count that have been gathered
        self._waiting: dict[tuple[str, ...], Tensor] = {}  # the totals of names that come together, and their count

    @torch.no_grad()
    def add(self, values: Mapping[str, Tensor], where: Tensor | None = None) -> None:
        """Count one number for each name. With the mask `where`, each name has a row, of which those count."""
        columns = [each.float() for each in values.values()]
        totals = torch.stack([*columns, torch.ones_like(columns[0])])
        if where is not None:
            totals = torch.where(where, totals, 0).sum(1)
        names = tuple(values)
        if names not in self._waiting:
            self._waiting[names] = torch.zeros_like(totals, dtype=torch.float64)
        self._waiting[names].add_(totals)

    def gather(self) -> dict[str, tuple[float, float]]:
        """`sums`, with all that has been added."""
        for names, waiting in self._waiting.items():
            *totals, count = waiting.tolist()
            waiting.zero_()
            for name, total in zip(names, totals, strict=True):
                total_before, count_before = self.sums.get(name, (0.0, 0.0))
                self.sums[name] = total_before + total, count_before + count
        return self.sums

    def take(self) -> dict[str, float]:
        """The mean of each name that has been added to since the last call."""
        sums, self.sums = self.gather(), {}
        return {name: total / count for name, (total, count) in sums.items() if count}

    def add_episodes(self, returns: Tensor, terms: Mapping[str, Tensor], where: Tensor | None = None) -> None:
        """As `add`, for the `returns` of episodes and the `terms` that they ended with."""
        self.add({"episodes/return": returns, **{f"terms/{name}": each for name, each in terms.items()}}, where)
