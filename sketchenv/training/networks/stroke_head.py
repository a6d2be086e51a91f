"""The head for strokes. It points at a cell for the start, then at one for the end, and then fills in the details."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from sketchenv.canvas.raster import STROKE_SIZE
from sketchenv.training.networks.heads import HIDDEN, Decision, Head, Noise, at_cells, perturb, pick, small_output

KEY_SIZE = 32
USUAL_LENGTH = 0.1  # of a fresh policy's strokes, as a share of the picture's side
BEND_UNIT = 2  # cells, for the control point's distance from the middle


class StrokeHead(Head):
    """Chooses a stroke, of which the first `values` count.

    A choice holds the two cells' numbers, and then the *details*: the start's and the end's offsets from their cells'
    centres and the control point's from the middle, in cells, and the brush's values from -1 to 1.

    With `has_fine_radii`, those are in cells too, for an env in which a radius counts as much as a place does.
    """

    bounded = slice(8, None)
    playing_noise = Noise(temperature=1, spread=0)  # neighbouring cells give nearly the same stroke
    centres: Tensor
    places: Tensor
    nearness: Tensor

    def __init__(self, values: int, grid: int, width: int, log_std: float, has_fine_radii: bool = False) -> None:
        super().__init__()
        self._grid, self.choice_size = grid, 2 + values
        # A radius of 1 is a quarter of the side. A fine one begins at two cells.
        self._brush_unit, self._brush_zero = (4 / grid, 2.0) if has_fine_radii else (0.5, 1.0)
        if has_fine_radii:
            self.bounded = slice(0)
        rows, columns = torch.arange(grid * grid).div(grid, rounding_mode="floor"), torch.arange(grid * grid) % grid
        # A shift is the way from one cell to another. Its number is the difference of their `places`, plus a constant.
        shifts = torch.cartesian_prod(*[torch.arange(1 - grid, grid)] * 2) / grid
        self.register_buffer("centres", (torch.stack([columns, rows], 1) + 0.5) / grid, persistent=False)
        self.register_buffer("places", rows * (2 * grid - 1) + columns, persistent=False)
        self.register_buffer("nearness", -2 * shifts.norm(dim=1) / USUAL_LENGTH, persistent=False)

        self.start_heat = small_output(width, 1)
        self.at_start = nn.Sequential(nn.Linear(width, HIDDEN), nn.ReLU())
        self.wanted_end = small_output(HIDDEN, width)
        self.wanted_shift = small_output(HIDDEN, KEY_SIZE)
        waves = 12 * torch.randn(2, KEY_SIZE)  # so that similar shifts begin with similar keys
        self.shift_keys = nn.Parameter(torch.sin(shifts @ waves + torch.randn(KEY_SIZE)))
        self.details = nn.Sequential(nn.Linear(2 * width + 2, HIDDEN), nn.ReLU(), small_output(HIDDEN, values))
        self.log_std = nn.Parameter(torch.full((values,), float(log_std)))

    def _end_logits(self, cells: Tensor, starts: Tensor) -> Tensor:
        """(batch, strokes, cells), for (batch, strokes) starts. A start says what its end looks like, and where."""
        start = self.at_start(at_cells(cells, starts))
        shift_logits = self.wanted_shift(start) @ self.shift_keys.T + self.nearness
        shifts = self.places - self.places[starts][..., None] + len(self.nearness) // 2
        likeness = cells @ self.wanted_end(start).transpose(1, 2)  # in this order, the cells' gradient has their layout
        return likeness.transpose(1, 2) + shift_logits.gather(2, shifts)

    def _detail_means(self, cells: Tensor, starts: Tensor, ends: Tensor) -> Tensor:
        shift = (self.centres[ends] - self.centres[starts]) / USUAL_LENGTH
        return self.details(torch.cat([at_cells(cells, starts), at_cells(cells, ends), shift.tanh()], 2))

    @override
    def decide(self, cells: Tensor, noise: Noise, choices: Tensor | None = None) -> Decision:
        given = (None, None, None) if choices is None else (choices[:, 0], choices[:, 1], choices[:, 2:])
        start = pick(self.start_heat(cells)[..., 0], noise, given[0])
        starts = start.choices[:, None]
        end = pick(self._end_logits(cells, starts)[:, 0], noise, given[1])
        ends = end.choices[:, None]
        details = perturb(self._detail_means(cells, starts, ends)[:, 0], self.log_std, noise, given[2])
        return Decision(
            torch.cat([starts, ends, details.choices], 1),
            start.log_prob + end.log_prob + details.log_prob,
            start.entropy + end.entropy + details.entropy,
        )

    @torch.no_grad()
    def sample(self, cells: Tensor, spreads: Tensor) -> tuple[Tensor, Tensor]:
        """Strokes for each state, (batch, count, 13), and the entropy of its two picks.

        `spreads`, (count,), is the standard deviation of each stroke's details.
        """
        start_odds = self.start_heat(cells)[..., 0].softmax(1)
        starts = _draw(start_odds, len(spreads))
        end_odds = self._end_logits(cells, starts).softmax(2)
        ends = _draw(end_odds, 1)[..., 0]
        details = self._detail_means(cells, starts, ends)
        details += spreads[:, None] * torch.randn_like(details)
        choices = torch.cat([starts[..., None], ends[..., None], details], 2)
        entropy = torch.special.entr(start_odds).sum(1) + torch.special.entr(end_odds[:, 0]).sum(1)
        return self.actions(choices.flatten(0, 1)).unflatten(0, starts.shape), entropy

    @override
    def actions(self, choices: Tensor) -> Tensor:
        start = self.centres[choices[:, 0].long()] + choices[:, 2:4] / self._grid
        end = self.centres[choices[:, 1].long()] + choices[:, 4:6] / self._grid
        control = (start + end) / 2 + BEND_UNIT * choices[:, 6:8] / self._grid
        brush = (choices[:, 8:] + self._brush_zero) * self._brush_unit
        stroke = torch.cat([start, control, end, brush], 1).clamp(0, 1)
        return functional.pad(stroke, (0, STROKE_SIZE - stroke.shape[1]))

    @override
    def imitation_loss(self, cells: Tensor, labels: Tensor) -> Tensor:
        start, control, end = labels[..., 0:2], labels[..., 2:4], labels[..., 4:6]
        starts, ends = self._cell_of(start), self._cell_of(end)
        offsets = start - self.centres[starts], end - self.centres[ends], (control - (start + end) / 2) / BEND_UNIT
        brush = labels[..., 6 : len(self.log_std)] / self._brush_unit - self._brush_zero
        details = torch.cat([self._grid * torch.cat(offsets, 2), brush], 2)

        start_loss = -self.start_heat(cells)[..., 0].log_softmax(1).gather(1, starts)
        end_loss = -self._end_logits(cells, starts).log_softmax(2).gather(2, ends[..., None])[..., 0]
        errors = functional.smooth_l1_loss(self._detail_means(cells, starts, ends), details, reduction="none", beta=0.1)
        return (start_loss + end_loss + errors.sum(2)).mean(1)

    def _cell_of(self, points: Tensor) -> Tensor:
        columns, rows = (points * self._grid).long().clamp(0, self._grid - 1).unbind(-1)
        return rows * self._grid + columns


def _draw(odds: Tensor, count: int) -> Tensor:
    """`count` indices for each row. `multinomial` would take a random number for every cell."""
    totals = odds.cumsum(-1)
    shares = torch.rand(*odds.shape[:-1], count, device=odds.device)
    return torch.searchsorted(totals, shares * totals[..., -1:]).clamp(max=odds.shape[-1] - 1)
