"""The stroke and the score in torch: batched, differentiable, and on any device.

Images are float tensors (B, H, W, 3) from 0 to 255, and strokes (B, 13). With default arguments these give the
Numba path's pixels, but for a level in rare rounding ties, and its score.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from sketchenv.canvas.raster import END_OPACITY, RED, START_OPACITY, STROKE_SIZE, TIE
from sketchenv.canvas.score import AREA, EDGE_THRESHOLD, SSIM_C1, SSIM_C2, weighted_score
from sketchenv.canvas.tensors import (
    edge_strength,
    flatten,
    luma,
    most_cones,
    pixel_centres,
    to_cone,
    whole_luma,
    window_sums,
)


class Similarity(NamedTuple):
    """The score and its terms, as in `sketchenv.canvas.Similarity`. Each is a tensor (B,)."""

    score: Tensor
    ssim: Tensor
    l1: Tensor
    edge_iou: Tensor


def draw_stroke(canvas: Tensor, strokes: Tensor, softness: float = 1.0, quantise: bool = True) -> Tensor:
    """Draw one stroke on each canvas of a batch, differentiably.

    Args:
        canvas: float (B, H, W, 3), from 0 to 255.
        strokes: float (B, 13), from 0 to 1.
        softness: The width of a stroke's edge, in pixels. Above 1, gradients reach further from it.
        quantise: Rounds to whole levels, with a straight-through gradient.

    Returns:
        The new canvases, float (B, H, W, 3).
    """
    weights = stroke_weights(strokes, canvas.shape[1], canvas.shape[2], softness)[..., None]
    blended = canvas + (255 * strokes[:, None, None, RED:].clamp(0, 1) - canvas) * weights
    return blended + (blended.round() - blended).detach() if quantise else blended


def stroke_weights(strokes: Tensor, height: int, width: int, softness: float = 1.0) -> Tensor:
    """The share of each pixel that each of the `strokes` takes, (B, H, W). `softness` is as in `draw_stroke`."""
    if strokes.ndim != 2 or strokes.shape[1] != STROKE_SIZE:
        raise ValueError(f"strokes must have shape (B, {STROKE_SIZE}), not {tuple(strokes.shape)}")
    strokes = strokes.clamp(0, 1)
    cones, counts = flatten(strokes, height, width, None if strokes.is_cpu else most_cones(height, width))
    xs, ys = pixel_centres(strokes, height, width)

    # Only each pixel's nearest cone joins the graph, so memory does not grow with the number of cones.
    with torch.no_grad():
        least = strokes.new_full((len(strokes), height, width), torch.inf)
        winner = torch.zeros_like(least, dtype=torch.long)
        for index in range(cones.shape[2]):
            distance, _ = to_cone(cones[:, :, index, None, None], xs, ys)
            distance += torch.where(index < counts, 0, torch.inf)[:, None, None]
            winner.masked_fill_(distance <= least + TIE * max(height, width), index)
            torch.minimum(least, distance, out=least)
    nearest = cones.gather(2, winner.flatten(1).expand(len(cones), -1, -1)).unflatten(2, (height, width))
    distance, t = to_cone(nearest, xs, ys)
    opacity = torch.lerp(strokes[:, START_OPACITY, None, None], strokes[:, END_OPACITY, None, None], t)
    return (0.5 - distance / softness).clamp(0, 1) * opacity


def similarity(canvas: Tensor, reference: Tensor, edge_softness: float = 0.0) -> Similarity:
    """Score a batch of canvases, differentiably.

    Args:
        canvas: float (B, H, W, 3), from 0 to 255.
        reference: The same shape.
        edge_softness: Gives edge IoU a gradient, by softening the edge threshold over this share of itself, such as
            0.2. At 0 a pixel is on an edge or not, and the score is exact.

    Returns:
        The score and its terms, each (B,).
    """
    drawn, wanted = _edges(canvas, edge_softness), _edges(reference, edge_softness)
    both = (drawn * wanted).sum((1, 2))
    either = (drawn + wanted).sum((1, 2)) - both
    edge_iou = torch.where(either > 0, both / either.clamp(min=1e-12), 1)
    structure, l1 = ssim(canvas, reference), (canvas - reference).abs().mean((1, 2, 3)) / 255
    return Similarity(weighted_score(structure, l1, edge_iou), structure, l1, edge_iou)


def ssim(canvas: Tensor, reference: Tensor) -> Tensor:
    """The mean SSIM of each `canvas` with its `reference`, (B,)."""
    # Variances ignore an offset. Taking one out keeps float32 from cancelling on bright, flat images.
    offsets = [image.detach().mean((1, 2), keepdim=True) for image in (canvas, reference)]
    x, y = canvas - offsets[0], reference - offsets[1]
    mean_x, mean_y, squares, products = (window_sums(each) / AREA for each in (x, y, x * x + y * y, x * y))
    sample = AREA / (AREA - 1)
    twice_covariance = 2 * sample * (products - mean_x * mean_y)
    variances = sample * (squares - mean_x**2 - mean_y**2)
    contrast = (twice_covariance + SSIM_C2) / (variances + SSIM_C2)
    mean_x, mean_y = mean_x + offsets[0], mean_y + offsets[1]
    luminance = (2 * mean_x * mean_y + SSIM_C1) / (mean_x**2 + mean_y**2 + SSIM_C1)
    return (luminance * contrast).mean((1, 2, 3))


def _edges(image: Tensor, softness: float) -> Tensor:
    if softness:
        share_of_threshold = (edge_strength(luma(image)) / EDGE_THRESHOLD + 1e-12).sqrt()
        return torch.sigmoid((share_of_threshold - 1) / softness)
    return (edge_strength(whole_luma(image)) > EDGE_THRESHOLD).to(image)
