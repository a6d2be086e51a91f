"""A step of the tensor batch in plain torch, for any device. `fused_step` does the same in two kernels."""

from typing import Any, NamedTuple

import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor

from sketchenv.canvas.tensors import paint, score_terms
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.bank import Bank
from sketchenv.vector.infos import Infos

Observations = dict[str, Tensor]
PIXELS_AT_ONCE = 2**22


class Paintings(NamedTuple):
    """Each env's episode: the fields of `Starts`, and what else a step changes."""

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

    def observe(self) -> Observations:
        """The observations, whose pictures are these very tensors."""
        progress = self.steps.float() / self.budget.clamp(min=1)
        return {"reference": self.reference, "canvas": self.canvas, "progress": progress[:, None]}

    def overwrite(self, new: "Paintings") -> None:
        """Take the values of `new`, in place, which lets a CUDA graph record it."""
        for kept, field in zip(self, new, strict=True):
            kept.copy_(field)


class Stepped(NamedTuple):
    """What a step gives, in fresh tensors. Without `rewards`, the batch works them out."""

    observations: Observations
    rewards: Tensor | None
    terminated: Tensor
    truncated: Tensor
    infos: Infos


class TorchRules:
    """The painting `env`'s rules on tensors. Every env draws, scores and restarts, and masks choose what is kept."""

    crop: Any = None  # photographs are cropped on the host
    pays = False  # whether `step` gives the rewards

    def __init__(self, env: ArrayEnv, info_terms: list[str], mode: AutoresetMode) -> None:
        self.env, self.info_terms, self.mode = env, info_terms, mode

    def score_blank(self, references: Tensor) -> Tensor:
        """The terms of a white canvas against each of the `references`."""
        parts = references.split(max(1, PIXELS_AT_ONCE // references[0, ..., 0].numel()))
        scores = torch.cat([score_terms(torch.full_like(some, 255), some) for some in parts])
        return torch.nn.functional.pad(scores, (0, 1)).double()

    def follow_reset(self, paintings: Paintings, chosen: Tensor) -> None:
        """Gets the paintings, in which the `chosen` envs have just begun an episode."""

    def step(self, paintings: Paintings, strokes: Tensor, bank: Bank) -> Stepped:
        """Draw `strokes`, (N, 13), and restart envs from the `bank` as the autoreset mode says."""
        playing = paintings.running
        # To raise at a NaN, the host would have to wait for this check. So the stroke is refused, and costs a step.
        invalid = playing & ~strokes.isfinite().all(1)
        terms, canvas = _drawn(paintings, strokes)
        counts = {"steps": paintings.steps + playing, "refusals": paintings.refusals + invalid}
        played = paintings._replace(canvas=canvas, terms=terms, **counts)
        terminated = playing & ~played.running
        final: Infos = {}
        if self.mode == AutoresetMode.SAME_STEP:
            restarted, last = terminated, played._replace(reference=played.reference.clone())
            final = {"final_obs": last.observe(), "final_info": self.infos(last, invalid, terminated)}
            final |= {"_final_obs": terminated.clone(), "_final_info": terminated.clone()}
        else:
            restarted = ~playing & (self.mode == AutoresetMode.NEXT_STEP)
        following = where(restarted, begun(bank), played)
        paintings.overwrite(following)
        bank.dealt.add_(restarted)
        infos = self.infos(following, invalid & ~restarted, torch.ones_like(playing)) | final
        return Stepped(following.observe(), None, terminated, torch.zeros_like(terminated), infos)

    def try_strokes(self, paintings: Paintings, strokes: Tensor, shows: bool) -> tuple[Tensor, Tensor | None]:
        """The terms that (N, K, 13) `strokes` would leave, (N, K, 6), and, if it `shows` them, the canvases."""
        at_once, terms, canvases = max(1, PIXELS_AT_ONCE // paintings.canvas[..., 0].numel()), [], []
        for some in strokes.split(at_once, 1):
            copies = Paintings(*(field.repeat_interleave(some.shape[1], 0) for field in paintings))
            found, drawn = (each.unflatten(0, some.shape[:2]) for each in _drawn(copies, some.flatten(0, 1)))
            terms.append(found)
            canvases += [drawn] if shows else []
        return torch.cat(terms, 1), torch.cat(canvases, 1) if shows else None

    def named_terms(self, terms: Tensor, steps: Tensor, refusals: Tensor) -> dict[str, Tensor]:
        """All that a reward can weigh, by name, in float64. The last axis of `terms` holds the state's own."""
        named = dict(zip(self.env.state_terms, terms.unbind(-1), strict=True))
        return named | {"steps": steps.double(), "refusals": refusals.double()}

    def infos(self, paintings: Paintings, invalid: Tensor, chosen: Tensor) -> Infos:
        """As in Gymnasium, each key has a `_key` mask, here `chosen`, and its values are zero outside that."""
        terms = self.named_terms(paintings.terms, paintings.steps, paintings.refusals)
        columns = {name: terms[name].float() for name in self.info_terms}
        columns |= {"invalid": invalid, "task": paintings.task, "level": paintings.level}
        infos = {name: column * chosen for name, column in columns.items()}
        return infos | dict.fromkeys((f"_{name}" for name in columns), chosen.clone())


def _drawn(before: Paintings, strokes: Tensor) -> tuple[Tensor, Tensor]:
    """The terms and the canvases after a stroke on each."""
    is_drawn = (before.running & strokes.isfinite().all(1))[:, None]
    canvas, ink = paint(before.canvas, torch.where(is_drawn, strokes, 0))
    terms = torch.cat([score_terms(canvas, before.reference).double(), before.terms[:, -1:] + ink[:, None]], 1)
    return torch.where(is_drawn, terms, before.terms), canvas


def begun(bank: Bank) -> Paintings:
    """Each env's next episode at its start, on a white canvas."""
    rows = bank.upcoming
    reference, terms, task, level, budget = (field[rows] for field in bank.starts)
    counts = torch.zeros_like(task), torch.zeros_like(task)
    return Paintings(reference, terms, task, level, budget, torch.full_like(reference, 255), *counts)


def where(chosen: Tensor, these: Paintings, others: Paintings) -> Paintings:
    """The episodes of `these` for the envs of the mask `chosen`, and of `others` for the rest."""
    fields = []
    for this, other in zip(these, others, strict=True):
        mask = chosen.view(-1, *[1] * (other.ndim - 1))  # with an axis for each of the field's
        fields.append(torch.where(mask, this, other))
    return Paintings(*fields)
