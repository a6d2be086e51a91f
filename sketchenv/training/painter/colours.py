"""Completes shapes to strokes. A colour is the one that leaves the least squared error, and is then tinted."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sketchenv.canvas import raster, tensors
from sketchenv.training.painter.gain_kernels import LEAST_MASS, TINT
from sketchenv.training.painter.windows import Scene

SAMPLES_ALONG, SAMPLES_ACROSS = 8, 3


def coloured(scene: Scene, shapes: Tensor) -> Tensor:
    """(B, 1, 13) strokes from (B, 1, 11) shapes, solved over every pixel."""
    shapes = shapes[:, 0]
    if shapes.device.type == "cpu":  # where the kernel is far faster
        each = [raster.stroke_weights(shape, scene.height, scene.width) for shape in shapes.numpy()]
        weights = torch.from_numpy(np.stack(each))
    else:
        weights = tensors.stroke_weights(shapes, scene.height, scene.width, is_exact=True)
    colours = solve_colours(scene.canvas, scene.reference, weights, shapes[:, TINT])
    return torch.cat([shapes[:, :TINT], colours], 1)[:, None]


def solve_colours(canvas: Tensor, reference: Tensor, weights: Tensor, tints: Tensor) -> Tensor:
    """(B, 3), from 0 to 1: the colours that leave the least squared error under (B, H, W) weights, and then tinted."""
    weights = weights.flatten(1)[:, None]
    wanted = weights @ reference.flatten(1, 2) - (weights * (1 - weights)) @ canvas.flatten(1, 2)
    colours = wanted[:, 0] / ((weights * weights).sum(2) + LEAST_MASS)
    return (colours / 255 + tints[:, None]).clamp(0, 1)


def coloured_by_samples(scene: Scene, shapes: Tensor) -> Tensor:
    """(B, n, 13) strokes from (B, n, 14) shapes, which end with a shift of red, green and blue.

    The colours are solved over 24 points of each, which is quick for thousands.
    """
    t = (torch.arange(SAMPLES_ALONG, device=shapes.device) + 0.5) / SAMPLES_ALONG
    sides = (2 * torch.arange(SAMPLES_ACROSS, device=shapes.device) + 1) / SAMPLES_ACROSS - 1
    controls = (shapes[..., :6].unflatten(2, (3, 2)) * scene.size).permute(3, 0, 1, 2)  # the axis comes first
    centres = controls @ torch.stack([(1 - t) ** 2, 2 * t * (1 - t), t * t])
    along_x, along_y = controls @ torch.stack([t - 1, 1 - 2 * t, t]) + 1e-3
    across = torch.stack([-along_y, along_x]) / torch.hypot(along_x, along_y)
    radii = raster.LEAST_RADIUS + torch.lerp(shapes[..., 6:7], shapes[..., 8:9], t) * scene.radius_range
    opacities = torch.lerp(shapes[..., 7:8], shapes[..., 9:10], t)

    offsets = (radii[..., None] + 0.3) * sides
    points = (centres[..., None] + across[..., None] * offsets).flatten(3).permute(1, 2, 3, 0)
    pictures = torch.cat([scene.reference, scene.canvas], 3).permute(0, 3, 1, 2)
    samples = functional.grid_sample(pictures, 2 * points / scene.size - 1, padding_mode="border", align_corners=False)
    weights = (radii[..., None] + 0.5 - offsets.abs()).clamp(0, 1) * opacities[..., None]
    masses = (weights * radii[..., None]).flatten(2)[:, None]  # a point stands for more pixels where the stroke is wide
    weights = weights.flatten(2)[:, None]
    colours = (masses * (samples[:, :3] - (1 - weights) * samples[:, 3:])).sum(3) / (masses * weights).sum(3)
    tinted = colours.transpose(1, 2) / 255 + shapes[..., TINT, None] + shapes[..., TINT + 1 :]
    return torch.cat([shapes[..., :TINT], tinted.clamp(0, 1)], 2)
