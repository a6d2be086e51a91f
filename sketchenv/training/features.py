"""Small feature extractors for Stable-Baselines3, whose stock CNN would spend a laptop's whole budget."""

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn
from typing_extensions import override


class SmallCNN(BaseFeaturesExtractor):
    """A feature extractor for Stable-Baselines3 that is small enough for a CPU.

    It has two convolutions. Each channel's mean is passed on too, which gives the background's colour from the first
    update.

    Args:
        space: The space of stacked observations, channels first: (C, H, W). The features are (B, 128 + C).
    """

    def __init__(self, space: spaces.Box) -> None:
        channels, height, width = space.shape
        super().__init__(space, 128 + channels)
        self.layers = nn.Sequential(
            nn.Conv2d(channels, 16, 2, 2),
            nn.ReLU(),
            nn.Conv2d(16, 32, 2, 2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * (height // 4) * (width // 4), 128),
            nn.ReLU(),
        )

    @override
    def forward(self, images: Tensor) -> Tensor:
        centred = 2 * images - 1
        return torch.cat([self.layers(centred), 2 * centred.mean((2, 3))], 1)


class CentredMap(BaseFeaturesExtractor):
    """A navigation map at one pixel a cell, shifted so that the walker, the bluest pixel, is in the middle.

    A move then always means the same thing to the layers that follow, wherever the walker stands.
    """

    def __init__(self, space: spaces.Box) -> None:
        self.side = space.shape[1]
        view = 2 * self.side - 1
        super().__init__(space, view * view + 2 * view + 1)

    @override
    def forward(self, images: Tensor) -> Tensor:
        red, _, blue, progress = images.unbind(1)
        walker, goal = (blue - red).flatten(1).argmax(1), (red - blue).flatten(1).argmax(1)
        is_open = (torch.maximum(red, blue) > 0.6).float()
        reach = self.side - 1
        window = torch.arange(2 * reach + 1, device=images.device)
        rows, columns = walker[:, None] // self.side + window, walker[:, None] % self.side + window
        batch = torch.arange(len(images), device=images.device)[:, None, None]
        view = nn.functional.pad(is_open, (reach,) * 4)[batch, rows[:, :, None], columns[:, None]]
        goal_row = rows == goal[:, None] // self.side + reach
        goal_column = columns == goal[:, None] % self.side + reach
        return torch.cat([view.flatten(1), 3 * goal_row, 3 * goal_column, progress[:, 0, :1]], 1)
