"""A step of the tensor batch, as one function of tensors. Each has a row for each env, or for each banked task."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor

from sketchenv.canvas.tensors import paint, score_terms


class Starts(NamedTuple):
    """How episodes begin."""

    reference: Tensor  # uint8 (H, W, 3)
    terms: Tensor  # float32, as `PaintingEnv.state_terms` names them
    task: Tensor
    level: Tensor
    budget: Tensor


class Paintings(NamedTuple):
    """The fields of `Starts`, and what else an episode changes."""

    reference: Tensor
    terms: Tensor
    task: Tensor
    level: Tensor
    budget: Tensor
    canvas: Tensor
    steps: Tensor
    refusals: Tensor

    @property
    def running(self) -> Tensor:
        """For each env, whether it has steps left."""
        return self.steps < self.budget


class Stepped(NamedTuple):
    """What `step` returns. `restarted` and `invalid` are masks of envs."""

    played: Paintings  # after the strokes
    following: Paintings  # and after any resets
    restarted: Tensor
    invalid: Tensor


def step(before: Paintings, strokes: Tensor, bank: Starts, upcoming: Tensor, mode: AutoresetMode) -> Stepped:
    """Draw `strokes`, (N, 13), on the paintings `before`, and reset envs as `mode` says.

    `upcoming` is each env's next row of the `bank`. The results share no memory with the arguments.
    """
    # To raise at a NaN, the host would have to wait for this check. So the stroke is refused, and costs a step.
    is_finite = strokes.isfinite().all(1)
    invalid, is_drawn = before.running & ~is_finite, before.running & is_finite
    canvas, ink = paint(before.canvas, torch.where(is_drawn[:, None], strokes, 0))
    terms = torch.cat([score_terms(canvas, before.reference), before.terms[:, -1:] + ink[:, None]], 1)
    played = before._replace(
        canvas=canvas,
        terms=torch.where(is_drawn[:, None], terms, before.terms),
        steps=before.steps + before.running,
        refusals=before.refusals + invalid,
    )
    if mode == AutoresetMode.SAME_STEP:
        restarted, played = ~played.running, Paintings(*(field.clone() for field in played))
    else:
        restarted = ~before.running & (mode == AutoresetMode.NEXT_STEP)
    following = where(restarted, begun(bank, upcoming), played)
    return Stepped(played if mode == AutoresetMode.SAME_STEP else following, following, restarted, invalid)


@functools.cache
def compiled_step() -> Callable[..., Stepped]:
    """`step`, through `torch.compile`."""
    return torch.compile(step, dynamic=False)


def begun(bank: Starts, rows: Tensor) -> Paintings:
    """Episodes at their start, on white canvases, for these `rows` of the `bank`."""
    starts = Starts(*(field[rows] for field in bank))
    zeros = torch.zeros_like(starts.task)
    return Paintings(*starts, canvas=torch.full_like(starts.reference, 255), steps=zeros, refusals=zeros.clone())


def where(chosen: Tensor, these: Paintings, others: Paintings) -> Paintings:
    """The episodes of `these` for the envs of the mask `chosen`, and of `others` for the rest."""
    fields = []
    for this, other in zip(these, others, strict=True):
        mask = chosen.view(-1, *[1] * (other.ndim - 1))  # with an axis for each of the field's
        fields.append(torch.where(mask, this, other))
    return Paintings(*fields)
