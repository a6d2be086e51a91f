"""Features as a user would write them, for `--hyper features=own_features:Cells`."""

from torch import nn


class Cells(nn.Sequential):
    def __init__(self, space):
        super().__init__(nn.Conv2d(space.shape[0], 16, 4, 4), nn.BatchNorm2d(16), nn.ReLU())
