"""Turn the features of a grid's cells into actions. There is a head for each kind of action space, and none for an env.

Features are (batch, cells, width), row by row. A *choice* is an action together with any cells that were picked on
the way to it, which its probability depends on.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn import functional
from typing_extensions import override

HIDDEN = 128
MARKS = 16  # what a discrete action can look for in a cell


class Noise(NamedTuple):
    """How far a policy strays from its favourite action."""

    temperature: float = 1.0  # of a pick among cells or discrete actions
    spread: float = 1.0  # the factor on a continuous value's standard deviation
    generators: Sequence[torch.Generator] = ()  # one for each state, in place of torch's own

    def draw(self, like: Tensor, fill: Callable[..., Tensor]) -> Tensor:
        """Random values of the shape of `like`. `fill` is one of a tensor's methods that fill it at random."""
        if not self.generators:
            return fill(like.new_empty(like.shape))
        draws = torch.empty(like.shape)
        for row, generator in zip(draws, self.generators, strict=True):
            fill(row, generator=generator)
        return draws.to(like)


class Decision(NamedTuple):
    """A policy's choices, with their log probabilities and the policy's entropy."""

    choices: Tensor  # (batch, choice size)
    log_prob: Tensor  # (batch,)
    entropy: Tensor


class Head(nn.Module, ABC):
    """Turns the features of a grid's cells into a distribution over actions."""

    choice_size: int
    bounded = slice(None)  # the values of a continuous choice that are clipped to the range of -1 to 1
    # A policy stays random in play. Its favourite action alone would repeat after a refusal, as the picture stays.
    playing_noise = Noise(temperature=0.7, spread=0.7)

    @abstractmethod
    def decide(self, cells: Tensor, noise: Noise, choices: Tensor | None = None) -> Decision:
        """Make choices, or rate the given ones."""

    @abstractmethod
    def actions(self, choices: Tensor) -> Tensor:
        """The env's actions that choices stand for."""

    @abstractmethod
    def imitation_loss(self, cells: Tensor, labels: Tensor) -> Tensor:
        """For each state, how badly the head predicts its (batch, labels, ...) actions, which are equally good."""


def pick(logits: Tensor, noise: Noise, given: Tensor | None) -> Decision:
    """One index for each row, drawn from the softmax unless it is `given`."""
    if given is None:
        gumbel = -noise.draw(logits, Tensor.exponential_).log()
        given = (logits.detach() + noise.temperature * gumbel).argmax(1)
    log_probs, indices = logits.log_softmax(1), given.long()
    entropy = -(log_probs.exp() * log_probs).sum(1)
    return Decision(indices, log_probs.gather(1, indices[:, None])[:, 0], entropy)


def perturb(means: Tensor, log_std: Tensor, noise: Noise, given: Tensor | None) -> Decision:
    """Values drawn from a Gaussian unless they are `given`."""
    gaussian = Normal(means, log_std.exp(), validate_args=False)
    if given is None:
        given = means + noise.spread * gaussian.scale * noise.draw(means, Tensor.normal_)
    return Decision(given, gaussian.log_prob(given).sum(1), gaussian.entropy().sum(1))


def small_output(inputs: int, outputs: int) -> nn.Linear:
    """A last layer that starts near zero, so that a fresh policy has no favourite."""
    layer = nn.Linear(inputs, outputs)
    layer.weight.data *= 0.1
    nn.init.zeros_(layer.bias)
    return layer


def at_cells(cells: Tensor, indices: Tensor) -> Tensor:
    """The features of (batch, count) cells."""
    return cells.gather(1, indices[..., None].expand(-1, -1, cells.shape[2]))


class MaxOverCells(nn.Module):
    """One vector for the whole picture. Each of its values comes from the cell where it is greatest, so that one
    small thing, such as a walker or the pen's tip, is not averaged away.
    """

    def __init__(self, width: int, pooled: int = 64) -> None:
        super().__init__()
        self.in_each_cell = nn.Linear(width, pooled)
        self.layers = nn.Sequential(nn.LayerNorm(pooled), nn.Linear(pooled, HIDDEN), nn.ReLU())

    @override
    def forward(self, cells: Tensor) -> Tensor:
        if not (torch.is_grad_enabled() and cells.is_cpu):
            return self.layers(self.in_each_cell(cells).amax(1))
        # Only the winning cells get a gradient, so only they are worked out again for autograd.
        with torch.no_grad():
            planes = self.in_each_cell(cells)[:, None].permute(0, 3, 1, 2)
            _, winners = functional.max_pool2d(planes, planes.shape[2:], return_indices=True)  # `argmax` is slow
        weight, bias = self.in_each_cell.parameters()
        return self.layers((at_cells(cells, winners.flatten(1)) * weight).sum(2) + bias)


class DiscreteHead(Head):
    """Each action learns which cells it concerns, and what to look for there. Pooling serves actions with no fixed
    place. A `MultiDiscrete` action is several independent picks.
    """

    firsts: Tensor

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete, grid: int, width: int) -> None:
        super().__init__()
        self._counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        self._shape, self.choice_size, count = space.shape or (), len(self._counts), sum(self._counts)
        self.register_buffer("firsts", torch.tensor(np.ravel(space.start)), persistent=False)
        self.anywhere = nn.Sequential(MaxOverCells(width), small_output(HIDDEN, count))
        self.marks = nn.Linear(width, MARKS)
        self.looks_for = nn.Parameter(torch.randn(MARKS, count) / MARKS**0.5)
        self.places = nn.Parameter(torch.zeros(grid * grid, 1, count))

    def _logits(self, cells: Tensor) -> tuple[Tensor, ...]:
        weights = (self.places * self.looks_for).flatten(0, 1)
        return (self.anywhere(cells) + self.marks(cells).flatten(1) @ weights).split(self._counts, 1)

    @override
    def decide(self, cells: Tensor, noise: Noise, choices: Tensor | None = None) -> Decision:
        given = [None] * self.choice_size if choices is None else choices.unbind(1)
        picks = [pick(logits, noise, each) for logits, each in zip(self._logits(cells), given, strict=True)]
        indices, log_probs, entropies = (torch.stack(part, 1) for part in zip(*picks, strict=True))
        return Decision(indices.float(), log_probs.sum(1), entropies.sum(1))

    @override
    def actions(self, choices: Tensor) -> Tensor:
        return (choices.long() + self.firsts).view(-1, *self._shape)

    @override
    def imitation_loss(self, cells: Tensor, labels: Tensor) -> Tensor:
        indices = (labels.reshape(len(cells), -1, self.choice_size).long() - self.firsts).unbind(2)
        picks = zip(self._logits(cells), indices, strict=True)
        log_probs = [logits.log_softmax(1).gather(1, wanted).mean(1) for logits, wanted in picks]
        return -torch.stack(log_probs).sum(0)


class BoxHead(Head):
    """A Gaussian over values that name no place, such as a step from the pen's tip. A choice is from -1 to 1."""

    middle: Tensor
    reach: Tensor

    def __init__(self, space: spaces.Box, width: int, log_std: float) -> None:
        super().__init__()
        self._shape, self.choice_size = space.shape, int(np.prod(space.shape))
        low, high = (torch.tensor(bound, dtype=torch.float32).flatten() for bound in (space.low, space.high))
        if not space.is_bounded():
            raise ValueError("a policy needs bounds on its actions, and this env's Box has an open end")
        self.register_buffer("middle", (low + high) / 2, persistent=False)
        self.register_buffer("reach", (high - low) / 2, persistent=False)
        self.means = nn.Sequential(MaxOverCells(width), small_output(HIDDEN, self.choice_size))
        self.log_std = nn.Parameter(torch.full((self.choice_size,), float(log_std)))

    @override
    def decide(self, cells: Tensor, noise: Noise, choices: Tensor | None = None) -> Decision:
        return perturb(self.means(cells), self.log_std, noise, choices)

    @override
    def actions(self, choices: Tensor) -> Tensor:
        return (self.middle + self.reach * choices.clamp(-1, 1)).view(-1, *self._shape)

    @override
    def imitation_loss(self, cells: Tensor, labels: Tensor) -> Tensor:
        wanted = (labels[:, 0].flatten(1) - self.middle) / self.reach  # the mean of several actions may be a bad one
        return functional.smooth_l1_loss(self.means(cells), wanted, reduction="none", beta=0.1).sum(1)
