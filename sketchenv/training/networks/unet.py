"""The default features: a small U-Net, which describes each cell of a grid over the picture."""

import itertools

import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

COARSEST_GRID = 4
WIDTH_STEP = 16  # more at each halving of the grid, where channels cost a quarter as much
SUMMARY_SIZE = 128


class Residual(nn.Module):
    """Adds a convolution of its input to that input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(width, width, 3, padding=1)

    @override
    def forward(self, cells: Tensor) -> Tensor:
        return cells + self.convolution(cells.relu())


class Rise(nn.Module):
    """One stage of the way up: joins a coarse grid to the next finer one, under the whole picture's summary."""

    def __init__(self, coarse_width: int, width: int, depth: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(coarse_width, width, 1)
        self.modulation = nn.Linear(SUMMARY_SIZE, width)
        self.layers = nn.Sequential(*(Residual(width) for _ in range(depth)))

    @override
    def forward(self, coarse: Tensor, fine: Tensor, summary: Tensor) -> Tensor:
        gain = 1 + self.modulation(summary)[:, :, None, None]  # so that a caption can say what to look for
        enlarged = functional.interpolate(self.narrow(coarse), fine.shape[2:])
        return self.layers(torch.addcmul(enlarged, fine, gain))


class UNet(nn.Module):
    """Maps (batch, channels, side, side) pictures from 0 to 1 to (batch, width, grid, grid) features.

    A cell of the grid is `patch` pixels wide, and `depth` is the number of layers at each stage.
    """

    coordinates: Tensor

    def __init__(self, space: spaces.Box, patch: int = 4, width: int = 32, depth: int = 1) -> None:
        super().__init__()
        channels, side, _ = space.shape
        grids = [side // patch]
        while grids[-1] > COARSEST_GRID:
            grids.append((grids[-1] + 1) // 2)
        widths = [WIDTH_STEP * stage + width for stage in range(len(grids))]
        self.patches = nn.Conv2d(channels, width, patch, patch)
        self.position = nn.Linear(2, width)
        line = torch.linspace(-1, 1, grids[0])
        self.register_buffer("coordinates", torch.stack(torch.meshgrid(line, line, indexing="xy"), 2), persistent=False)
        self.first = nn.Sequential(*(Residual(width) for _ in range(depth)))
        self.falls = nn.ModuleList(
            nn.Sequential(nn.ReLU(), nn.Conv2d(fine, coarse, 3, 2, 1), *(Residual(coarse) for _ in range(depth)))
            for fine, coarse in itertools.pairwise(widths)
        )
        flat_size = widths[-1] * grids[-1] ** 2
        self.summarise = nn.Sequential(nn.Flatten(), nn.Linear(flat_size, SUMMARY_SIZE), nn.ReLU())
        self.spread = nn.Linear(SUMMARY_SIZE, flat_size)
        self.rises = nn.ModuleList(Rise(coarse, fine, depth) for fine, coarse in itertools.pairwise(widths))

    @override
    def forward(self, images: Tensor) -> Tensor:
        position = self.position(self.coordinates).permute(2, 0, 1)
        # The layer sees 4 * images - 3, which centres a mostly white page. That is cheaper to apply to its weights.
        weight, bias = self.patches.parameters()
        patches = functional.conv2d(images, 4 * weight, bias - 3 * weight.sum((1, 2, 3)), self.patches.stride)
        stages = [self.first(patches + position)]
        for fall in self.falls:
            stages.append(fall(stages[-1]))
        cells = stages.pop()
        summary = self.summarise(cells.relu())
        cells = cells + self.spread(summary).view(cells.shape)
        for rise, fine in zip(reversed(self.rises), reversed(stages), strict=True):
            cells = rise(cells, fine, summary)
        return cells
