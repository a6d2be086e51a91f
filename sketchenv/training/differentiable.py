"""The stroke and the score in torch: batched, differentiable, and on any device.

Images are float tensors (B, H, W, 3) from 0 to 255, and strokes (B, 13). With default arguments these give the
Numba path's pixels, but for a level in rare rounding ties, and its score.
"""

from typing import NamedTuple

from torch import Tensor

from sketchenv.canvas.raster import RED, STROKE_SIZE
from sketchenv.canvas.score import weighted_score
from sketchenv.canvas.tensors import edge_iou, ssim, stroke_weights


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
    if strokes.ndim != 2 or strokes.shape[1] != STROKE_SIZE:
        raise ValueError(f"strokes must have shape (B, {STROKE_SIZE}), not {tuple(strokes.shape)}")
    strokes = strokes.clamp(0, 1)
    weights = stroke_weights(strokes, canvas.shape[1], canvas.shape[2], softness)[..., None]
    blended = canvas + (255 * strokes[:, None, None, RED:] - canvas) * weights
    return blended + (blended.round() - blended).detach() if quantise else blended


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
    l1 = (canvas - reference).abs().mean((1, 2, 3)) / 255
    terms = ssim(canvas, reference), l1, edge_iou(canvas, reference, edge_softness)
    return Similarity(weighted_score(*terms), *terms)
