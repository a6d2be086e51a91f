"""`features=cnn`. It also suits Stable-Baselines3, whose stock CNN would spend a laptop's whole budget."""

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
