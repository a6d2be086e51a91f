"""What the painter learns from: each proposal's gain, and its gradient. `gain_kernels` defines the terms.

The value is the score times the number of pixels, with two changes. Edges are soft, and edge IoU is linear about the
present canvas. And, as for the expert, colour counts more and edges less while many strokes remain.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sketchenv.canvas.score import EDGE_THRESHOLD, EDGE_WEIGHT, L1_WEIGHT, SSIM_WEIGHT
from sketchenv.canvas.tensors import edge_strength, luma, ssim, stroke_weights
from sketchenv.training.painter.colours import solve_colours
from sketchenv.training.painter.gain_kernels import TINT, stroke_gains
from sketchenv.training.painter.windows import Scene

EARLY_ERROR_WEIGHT, EARLY_EDGE_DISCOUNT = 2.5, 0.08
PIXELS_AT_ONCE = 2**22  # for autograd, which keeps dozens of tensors of that size


def gains_by_kernel(scene: Scene, shapes: Tensor) -> tuple[Tensor, Tensor]:
    """The gain of each of the `shapes`, (B, n), and its gradient, (B, n, 11), on the CPU."""
    inputs = scene.canvas, scene.reference, _edge_worth(scene), _error_weight(scene), shapes.detach()
    results = map(stroke_gains, *(each.contiguous().numpy() for each in inputs))
    gains, gradients = (torch.from_numpy(np.stack(parts)) for parts in zip(*results, strict=True))
    return gains, gradients


def gains_by_autograd(scene: Scene, shapes: Tensor) -> tuple[Tensor, Tensor]:
    """As `gains_by_kernel`, through the torch renderer, on any device."""
    inputs = scene.canvas, scene.reference, _edge_worth(scene), _error_weight(scene)
    owners = torch.arange(len(shapes), device=shapes.device).repeat_interleave(shapes.shape[1])
    at_once, values, gradients = max(1, PIXELS_AT_ONCE // (scene.height * scene.width)), [], []
    for rows, some in zip(owners.split(at_once), shapes.detach().flatten(0, 1).split(at_once), strict=True):
        canvas, reference, edge_worth, error_weight = (each[rows] for each in inputs)
        some = some.clone().requires_grad_()
        value = _value(_painted(canvas, reference, some), reference, edge_worth, error_weight)
        values.append(value.detach())
        gradients.append(torch.autograd.grad(value.sum(), some)[0])
    return torch.cat(values).view(shapes.shape[:2]) - _value(*inputs)[:, None], torch.cat(gradients).view_as(shapes)


def _error_weight(scene: Scene) -> Tensor:
    return L1_WEIGHT + EARLY_ERROR_WEIGHT * scene.share_left


def _edge_worth(scene: Scene) -> Tensor:
    """(B, H, W). An edge where one is wanted widens the intersection, and one elsewhere the union."""
    weight = (EDGE_WEIGHT - EARLY_EDGE_DISCOUNT * scene.share_left) * scene.edge_rarity
    worth = weight[:, None, None] * torch.where(scene.wanted_edges, 1, -scene.edge_iou[:, None, None])
    return functional.pad(worth[:, 1:-1, 1:-1], (1, 1, 1, 1))  # the kernel does not repeat borders


def _painted(canvas: Tensor, reference: Tensor, shapes: Tensor) -> Tensor:
    weights = stroke_weights(shapes[:, :TINT].clamp(0, 1), canvas.shape[1], canvas.shape[2])
    colours = 255 * solve_colours(canvas, reference, weights, shapes[:, TINT])
    return canvas + (colours[:, None, None] - canvas) * weights[..., None]


def _value(canvas: Tensor, reference: Tensor, edge_worth: Tensor, error_weight: Tensor) -> Tensor:
    edges = 1 - 1 / (1 + (edge_strength(luma(canvas)) / EDGE_THRESHOLD) ** 3)
    error = (canvas - reference).abs().mean((1, 2, 3)) / 255
    per_pixel = SSIM_WEIGHT * ssim(canvas, reference) - error_weight * error + (edge_worth * edges).mean((1, 2))
    return per_pixel * edge_worth[0].numel()
