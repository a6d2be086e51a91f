"""The stroke and the score in torch: batched, differentiable, and on any device.

Images are float tensors (B, H, W, 3) from 0 to 255, and strokes (B, 13). With default arguments these give the
Numba path's pixels, but for a level in rare rounding ties, and its score.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from sketchenv.canvas.raster import FLATNESS, STROKE_SIZE, TIE
from sketchenv.canvas.score import AREA, EDGE_THRESHOLD
from sketchenv.canvas.simd import LANES


class Similarity(NamedTuple):
    score: Tensor
    ssim: Tensor
    l1: Tensor
    edge_iou: Tensor


def draw_stroke(canvas: Tensor, strokes: Tensor, softness: float = 1.0, quantise: bool = True) -> Tensor:
    """New canvases. `quantise` rounds to whole levels, with a straight-through gradient."""
    weights = stroke_weights(strokes, canvas.shape[1], canvas.shape[2], softness)[..., None]
    blended = canvas + (255 * strokes[:, None, None, 10:].clamp(0, 1) - canvas) * weights
    return blended + (blended.round() - blended).detach() if quantise else blended


def stroke_weights(strokes: Tensor, height: int, width: int, softness: float = 1.0) -> Tensor:
    """(B, H, W). `softness` is the edge's width in pixels: above 1, gradients reach further from it."""
    if strokes.ndim != 2 or strokes.shape[1] != STROKE_SIZE:
        raise ValueError(f"strokes must have shape (B, {STROKE_SIZE}), not {tuple(strokes.shape)}")
    strokes = strokes.clamp(0, 1)
    cones, counts = _flatten(strokes, height, width)
    ys, xs = (torch.arange(side).to(strokes) + 0.5 for side in (height, width))
    ys = ys[:, None]

    # Only each pixel's nearest cone joins the graph, so memory does not grow with the number of cones.
    with torch.no_grad():
        least = torch.full((len(strokes), height, width), torch.inf).to(strokes)
        winner = torch.zeros_like(least, dtype=torch.long)
        for index in range(cones.shape[2]):
            distance, _ = _to_cone(cones[:, :, index, None, None], xs, ys)
            distance += torch.where(index < counts, 0, torch.inf)[:, None, None]
            winner.masked_fill_(distance <= least + TIE * max(height, width), index)
            torch.minimum(least, distance, out=least)
    nearest = cones.gather(2, winner.flatten(1).expand(len(cones), -1, -1)).unflatten(2, (height, width))
    distance, t = _to_cone(nearest, xs, ys)
    opacity = torch.lerp(strokes[:, 7, None, None], strokes[:, 9, None, None], t)
    return (0.5 - distance / softness).clamp(0, 1) * opacity


def _flatten(strokes: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Cones as (field, B, cone), cut as the rasterizer cuts them, and how many each stroke really has."""
    start, control, end = (strokes[:, :6].unflatten(1, (3, 2)) * strokes.new_tensor([width, height])).unbind(1)
    radii = 0.5 + strokes[:, [6, 8]] * (min(height, width) / 4 - 0.5)
    speed, bend = 2 * (control - start), start - 2 * control + end
    with torch.no_grad():
        for_flatness = (bend.norm(dim=1) / (4 * FLATNESS)).sqrt()
        for_tight_boxes = (end - start).abs().amin(1) / (2 * radii.amax(1) + LANES)
        counts = torch.maximum(for_flatness, for_tight_boxes).ceil().clamp(min=1)
    t = (torch.arange(int(counts.max()) + 1).to(strokes) / counts[:, None]).clamp(max=1)
    x, y = (start[:, axis, None] + t * (speed[:, axis, None] + t * bend[:, axis, None]) for axis in (0, 1))
    joints = torch.stack([x, y, torch.lerp(radii[:, :1], radii[:, 1:], t), t])

    first, change = joints[..., :-1], joints.diff(dim=2)
    length = (change[0] ** 2 + change[1] ** 2 + 1e-20).sqrt()
    is_disc = length <= change[2].abs() + 1e-6  # one end's disc holds the other
    first, change = first + change * (is_disc & (change[2] >= 0)), change * ~is_disc
    length = torch.where(is_disc, 1, length)
    lean = change[2] / (length**2 - change[2] ** 2).clamp(min=1e-12).sqrt()
    along = torch.where(is_disc, 1, change[0] / length), change[1] / length
    return torch.stack([*first, *along, length * ~is_disc, ~is_disc / length, lean, change[2], change[3]]), counts


def _to_cone(cone: Tensor, xs: Tensor, ys: Tensor) -> tuple[Tensor, Tensor]:
    x, y, radius, t, along_x, along_y, length, per_length, lean, radius_change, t_change = cone
    dx, dy = xs - x, ys - y
    along, across = dx * along_x + dy * along_y, (dx * along_y - dy * along_x).abs()
    share = (torch.addcmul(along, across, lean) * per_length).clamp(0, 1)
    beyond = along - share * length
    distance = (beyond * beyond + across * across + 1e-12).sqrt() - torch.addcmul(radius, share, radius_change)
    return distance, torch.addcmul(t, share, t_change)


def similarity(canvas: Tensor, reference: Tensor, edge_softness: float = 0.0) -> Similarity:
    """The score and its terms, each (B,). Edges are yes or no, and have no gradient, unless `edge_softness` (a share
    of the threshold, such as 0.2) is given.
    """
    drawn, wanted = _edges(canvas, edge_softness), _edges(reference, edge_softness)
    both = (drawn * wanted).sum((1, 2))
    either = (drawn + wanted).sum((1, 2)) - both
    edge_iou = torch.where(either > 0, both / either.clamp(min=1e-12), 1)
    structure, l1 = ssim(canvas, reference), (canvas - reference).abs().mean((1, 2, 3)) / 255
    return Similarity(0.5 * structure + 0.3 * (1 - l1) + 0.2 * edge_iou, structure, l1, edge_iou)


def ssim(canvas: Tensor, reference: Tensor) -> Tensor:
    # Variances ignore an offset. Taking one out keeps float32 from cancelling on bright, flat images.
    offsets = [image.detach().mean((1, 2), keepdim=True) for image in (canvas, reference)]
    x, y = canvas - offsets[0], reference - offsets[1]
    mean_x, mean_y, squares, products = (_window_means(values) for values in (x, y, x * x + y * y, x * y))
    sample, floors = AREA / (AREA - 1), ((0.01 * 255) ** 2, (0.03 * 255) ** 2)
    contrast = (2 * sample * (products - mean_x * mean_y) + floors[1]) / (
        sample * (squares - mean_x**2 - mean_y**2) + floors[1]
    )
    mean_x, mean_y = mean_x + offsets[0], mean_y + offsets[1]
    return ((2 * mean_x * mean_y + floors[0]) / (mean_x**2 + mean_y**2 + floors[0]) * contrast).mean((1, 2, 3))


def _window_means(values: Tensor) -> Tensor:
    """Sums of shifted slices: on a CPU, several times faster than pooling, forwards and backwards."""
    for axis in (1, 2):
        length = values.shape[axis]
        pairs = values.narrow(axis, 0, length - 1) + values.narrow(axis, 1, length - 1)
        fours = pairs.narrow(axis, 0, length - 3) + pairs.narrow(axis, 2, length - 3)
        values = (
            fours.narrow(axis, 0, length - 6) + fours.narrow(axis, 3, length - 6) - values.narrow(axis, 3, length - 6)
        )
    return values / AREA


def _edges(image: Tensor, softness: float) -> Tensor:
    luma = (image * image.new_tensor([19595, 38470, 7471])).sum(3) / 65536
    luma = functional.pad((luma if softness else (luma + 0.5).floor())[:, None], (1, 1, 1, 1), "replicate")[:, 0]
    across, down = luma[:, :, 2:] - luma[:, :, :-2], luma[:, 2:] - luma[:, :-2]
    across = across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]
    strength = across**2 + (down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]) ** 2
    if softness:
        return torch.sigmoid(((strength / EDGE_THRESHOLD + 1e-12).sqrt() - 1) / softness)
    return (strength > EDGE_THRESHOLD).to(image)
