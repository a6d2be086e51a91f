"""A small painter that sees the whole picture at 32 px: `analytic` with `features=grid`.

The network looks at the picture through a grid of cells. Each cell proposes strokes and rates them, and the policy
draws one by those ratings: one forward pass, and no search. One stroke for the whole
picture would have to average over all that is left to paint, and collapses to a constant; local proposals do not.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor, nn
from typing_extensions import override

from sketchenv.canvas.tensors import ssim, stroke_weights
from sketchenv.core import SketchEnv
from sketchenv.core.env import Observation
from sketchenv.training.algorithms.analytic import require_painting
from sketchenv.training.algorithms.learner import Round, TorchLearner, descend
from sketchenv.training.batches import stagger
from sketchenv.wrappers.curriculum import ended_episodes
from sketchenv.wrappers.stacked import Stacker

BRUSHES = ((0.05, -1.8), (0.15, 0.5))  # each cell's fine and broad proposal: half length, and the radius as a logit
SHARPNESS = 3  # how much more often than its merit says a good proposal is drawn


class ProposalNetwork(nn.Module):
    """A small convolutional network, in which each cell of a grid proposes two strokes."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.local = nn.Sequential(nn.Conv2d(12, width // 2, 4, 2, 1), nn.SiLU(), nn.Conv2d(width // 2, width, 4, 2, 1))
        self.context = nn.ModuleList(nn.Conv2d(width, width, 3, padding=reach, dilation=reach) for reach in (1, 2, 1))
        self.head = nn.Conv2d(width, 11 * len(BRUSHES), 1)

    @override
    def forward(self, canvas: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        """Strokes without their colour, (B, proposals, 10), and their merits, (B, proposals)."""
        gap = (reference - canvas) / 64
        hidden = self.local(torch.cat([canvas / 128 - 1, reference / 128 - 1, gap, gap.abs()], 3).permute(0, 3, 1, 2))
        for layer in self.context:
            hidden = hidden + layer(nn.functional.silu(hidden))
        raw = self.head(nn.functional.silu(hidden)).permute(0, 2, 3, 1).reshape(len(canvas), -1, len(BRUSHES), 11)

        side = hidden.shape[2]
        cells = torch.cartesian_prod(*[(torch.arange(side).to(raw) + 0.5) / side] * 2)[:, None]
        reach, radius = raw.new_tensor(BRUSHES).T[..., None]
        centre = cells.flip(2) + 0.1 * raw[..., :2]
        # Neighbours start at right angles, because a stroke of no length has no direction to grow in.
        is_odd = (cells.sum(2, keepdim=True) * side).round() % 2
        half = reach * (torch.cat([is_odd, 1 - is_odd], 2) + 2 * raw[..., 2:4])
        path = torch.cat([centre - half, centre + 2 * reach * raw[..., 4:6], centre + half], 3)
        path = path + (path.clamp(0, 1) - path).detach() * 0.999  # a point outside can still be drawn back in
        opacity = torch.full_like(radius, 2)  # as a logit too
        brush = torch.sigmoid(raw[..., 6:10] + torch.cat([radius, opacity, radius, opacity], 1))
        return torch.cat([path, brush], 3).flatten(1, 2), raw[..., 10].flatten(1)


def sample_proposals(merits: Tensor, count: int, generator: torch.Generator | None = None) -> Tensor:
    """The indices of `count` proposals for each canvas, drawn without replacement, in proportion to exp(merit)."""
    noise = torch.empty(merits.shape).exponential_(generator=generator).log().to(merits)
    return (merits.detach() - noise).topk(count).indices


def coloured(shapes: Tensor, canvas: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
    """Complete strokes with their least-squares colour. Returns them and the canvases that they leave."""
    weights = stroke_weights(shapes.clamp(0, 1), *canvas.shape[1:3])[..., None]
    wanted = (weights * (reference - (1 - weights) * canvas)).sum((1, 2))
    colour = (wanted / ((weights * weights).sum((1, 2)) + 1e-4)).clamp(0, 255)
    return torch.cat([shapes, colour / 255], 1), canvas + (colour[:, None, None] - canvas) * weights


class GridAnalytic(TorchLearner):
    """The algorithm `analytic` with `features=grid`, which trains a `ProposalNetwork`."""

    @staticmethod
    @override
    def defaults(env: SketchEnv) -> dict[str, Any]:
        require_painting(env)
        return {
            "features": "grid",
            "num_envs": 16,
            "resolution": min(32, *env.shape),  # at which the policy sees, and trains
            "width": 48,
            "proposals": 4,  # that learn from each canvas
            "ssim_weight": 0.25,
            "learning_rate": 1.5e-3,
        }

    def __init__(self, envs: VectorEnv, hyper: dict[str, Any], seed: int, device: str) -> None:
        super().__init__(envs, hyper, seed, device)
        self._rng = np.random.default_rng(seed)
        self.network = ProposalNetwork(hyper["width"]).to(device)
        self.optimiser = torch.optim.AdamW(self.network.parameters(), hyper["learning_rate"])
        self._stack = Stacker(envs.single_observation_space, hyper["resolution"])
        self._observations: Any = None

    def _images(self, observations: Observation) -> tuple[Tensor, Tensor]:
        stacked = torch.from_numpy(self._stack(observations)).to(self.device).float()
        stacked = stacked.reshape(-1, *stacked.shape[-3:])
        return stacked[..., :3], stacked[..., 3:6]

    def _loss(self, canvas: Tensor, reference: Tensor) -> Tensor:
        squared = ((canvas - reference) / 255).square().mean((1, 2, 3))
        return (squared + 1e-4).sqrt() - self.hyper["ssim_weight"] * ssim(canvas, reference)

    @override
    def learn(self, learning_rate: float) -> Round:
        if self._observations is None:
            self._observations, _ = self.envs.reset(seed=int(self._rng.integers(2**40)))
            stagger(self.envs, self._rng)
            self._is_cut_short = np.ones(self.envs.num_envs, bool)
        canvas, reference = self._images(self._observations)
        shapes, merits = self.network(canvas, reference)

        count = self.hyper["proposals"]
        chosen = sample_proposals(SHARPNESS * merits, count)
        rows = torch.arange(len(chosen), device=self.device).repeat_interleave(count)
        strokes, painted = coloured(shapes[rows, chosen.flatten()], canvas[rows], reference[rows])
        gains = self._loss(canvas, reference)[:, None] - self._loss(painted, reference[rows]).view(-1, count)
        # Measured against its own canvas's best, or the first strokes, which gain most, would drown out the rest.
        gains = gains / (gains.detach().abs().amax(1, keepdim=True) + 1e-3)
        ranking = nn.functional.cross_entropy(merits.gather(1, chosen), (3 * gains.detach()).softmax(1))
        descend(self.optimiser, ranking - gains.mean(), learning_rate)

        self._observations, _, ended, _, infos = self.envs.step(strokes[::count].detach().cpu().numpy())
        episodes = ended_episodes(ended & ~self._is_cut_short, infos)
        self._is_cut_short &= ~ended
        return Round(self.envs.num_envs, episodes)

    @torch.no_grad()
    @override
    def act(self, envs: Sequence[SketchEnv]) -> list[Any]:
        canvas, reference = map(torch.cat, zip(*(self._images(env.observe()) for env in envs), strict=True))
        shapes, merits = self.network(canvas, reference)
        # Always taking the favourite would repeat a stroke that changed nothing. The step number is the seed.
        chosen = sample_proposals(SHARPNESS * merits, 1, torch.Generator().manual_seed(envs[0].steps))
        strokes, _ = coloured(shapes[torch.arange(len(envs)), chosen[:, 0]], canvas, reference)
        return list(strokes.cpu().numpy())
