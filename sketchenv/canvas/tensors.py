"""The stroke and the score in torch, for a batch on any device. Importing this module needs torch.

For uint8 pictures and exact weights, the arithmetic is that of `raster` and `score`, operation for operation. No shape
or loop then depends on a tensor's values, so nothing waits for the host, and `torch.compile` traces each function
whole. For float pictures and strokes, the same functions have gradients.
"""

import math

import torch
from torch import Tensor

from sketchenv.canvas.raster import (
    END_OPACITY,
    END_RADIUS,
    FLATNESS,
    LEAST_RADIUS,
    RED,
    START_OPACITY,
    START_RADIUS,
    TIE,
    radius_span,
)
from sketchenv.canvas.score import AREA, CONTRAST_FLOOR, EDGE_THRESHOLD, LUMINANCE_FLOOR, WINDOW, weighted_score
from sketchenv.canvas.simd import LANES

DISTANCES_AT_ONCE, DISTANCES_IN_A_CPUS_CACHE = 2**22, 2**17


def paint(canvases: Tensor, strokes: Tensor) -> tuple[Tensor, Tensor]:
    """Draw `strokes`, (B, 13), one on each of the `canvases`, uint8 (B, H, W, 3).

    Returns the new canvases, and the ink that each stroke used, (B,), where 1 would cover a canvas.
    """
    strokes = strokes.float().clamp(0, 1)
    weights, old = stroke_weights(strokes, canvases.shape[1], canvases.shape[2], is_exact=True), canvases.float()
    colours = (255 * strokes[:, None, None, RED:].double()).float()
    return (old + (colours - old) * weights[..., None]).round().to(torch.uint8), weights.mean((1, 2))


def stroke_weights(strokes: Tensor, height: int, width: int, softness: float = 1, is_exact: bool = False) -> Tensor:
    """The share of each pixel that a stroke's colour takes, (B, H, W), for `strokes`, (B, 10 or more), within [0, 1].

    `softness` is the width of a stroke's edge, in pixels. If `is_exact`, strokes are cut in float64, as the kernels cut
    them. Then, and anywhere but on a CPU, every stroke costs as much as the most bent one could.
    """
    room = most_cones(height, width) if is_exact or not strokes.is_cpu else None
    cones, counts = flatten(strokes.double() if is_exact else strokes, height, width, room)
    numbers = torch.arange(cones.shape[2], device=strokes.device)
    is_spare = numbers >= counts[:, None]
    cones = torch.where(is_spare, cones[..., :1], cones).to(strokes.dtype)  # to repeat the first changes nothing
    nearest, nearest_t = _nearest(cones, torch.where(is_spare, 0.0, numbers), height, width)
    opacity = strokes[:, START_OPACITY, None, None]
    opacity_change = strokes[:, END_OPACITY, None, None] - opacity
    return (0.5 - nearest / softness).clamp(0, 1) * (nearest_t * opacity_change + opacity)


def _nearest(cones: Tensor, numbers: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Each pixel's least distance, and its t there. The later cone, by its `numbers`, (B, room), takes a tie."""
    xs, ys = (torch.arange(side, dtype=cones.dtype, device=cones.device) + 0.5 for side in (width, height))
    # The compiler fuses a reduction with its input. Without it, every pixel's distance from every cone is in memory.
    room = DISTANCES_IN_A_CPUS_CACHE if cones.is_cpu else DISTANCES_AT_ONCE
    at_once = cones.shape[1] if torch.compiler.is_compiling() else max(1, room // (cones.shape[2] * height * width))
    leasts, latest = [], []
    for some, their_numbers in zip(cones.detach().split(at_once, 1), numbers.split(at_once), strict=True):
        distances, ts = to_cone(some[..., None, None], xs, ys[:, None])
        leasts.append(distances.amin(1))
        is_nearest = distances <= leasts[-1][:, None] + TIE * max(height, width)
        latest.append(torch.where(is_nearest, their_numbers[..., None, None] if cones.requires_grad else ts, 0).amax(1))
    if not cones.requires_grad:
        return torch.cat(leasts), torch.cat(latest)
    # Only each pixel's nearest cone joins the graph, so its memory does not grow with the number of cones.
    nearest = cones.gather(2, torch.cat(latest).long().flatten(1).expand(len(cones), -1, -1))
    return to_cone(nearest.unflatten(2, (height, width)), xs, ys[:, None])


def most_cones(height: int, width: int) -> int:
    """The most cones that a stroke can have at this size: those of a hairpin from corner to corner, or else of a
    hairline along a diagonal.
    """
    for_flatness = math.sqrt(2 * math.hypot(height, width) / (4 * FLATNESS))
    return math.ceil(max(for_flatness, min(height, width) / (1 + LANES)))


def flatten(strokes: Tensor, height: int, width: int, room: int | None = None) -> tuple[Tensor, Tensor]:
    """Cut `strokes`, (B, 13), as the rasterizer does.

    Returns their cones, (field, B, room), and how many each has, (B,).

    Without `room` there is just enough, which the host must wait to learn.
    """
    start, control, end = torch.stack([strokes[:, 0:6:2] * width, strokes[:, 1:6:2] * height], 2).unbind(1)
    radii = LEAST_RADIUS + strokes[:, START_RADIUS : END_RADIUS + 1 : 2] * radius_span(height, width)
    speed = 2 * (control - start)
    bend = end - start - speed
    with torch.no_grad():
        for_flatness = (bend.square().sum(1).sqrt() / (4 * FLATNESS)).sqrt()
        for_tight_boxes = (speed + bend).abs().amin(1) / (2 * radii.amax(1) + LANES)
        counts = torch.maximum(for_flatness, for_tight_boxes).ceil().clamp(min=1)
    joint_numbers = torch.arange((room or int(counts.max())) + 1, device=strokes.device)
    t = (joint_numbers / counts[:, None]).clamp(max=1)
    x, y = (start[:, axis, None] + t * (speed[:, axis, None] + t * bend[:, axis, None]) for axis in (0, 1))
    joints = torch.stack([x, y, radii[:, :1] + t * (radii[:, 1:] - radii[:, :1]), t])

    first, change = joints[..., :-1], joints.diff(dim=2)
    length = (change[0] ** 2 + change[1] ** 2 + 1e-20).sqrt()
    is_disc = length <= change[2].abs() + 1e-6  # one end's disc holds the other
    is_end_disc = is_disc & (change[2] >= 0)
    first = torch.where(is_end_disc, first + change, first)
    change = torch.where(is_disc, 0, change)
    length = torch.where(is_disc, 1, length)
    lean = change[2] / (length**2 - change[2] ** 2).clamp(min=1e-12).sqrt()
    along = torch.where(is_disc, 1, change[0] / length), change[1] / length
    return torch.stack([*first, *along, length * ~is_disc, ~is_disc / length, lean, change[2], change[3]]), counts


def to_cone(cone: Tensor, xs: Tensor, ys: Tensor) -> tuple[Tensor, Tensor]:
    """Each pixel's distance from a cone's surface, and the t of the disc that is nearest."""
    x, y, radius, t, along_x, along_y, length, per_length, lean, radius_change, t_change = cone
    dx, dy = xs - x, ys - y
    along, across = dx * along_x + dy * along_y, (dx * along_y - dy * along_x).abs()
    share = ((along + across * lean) * per_length).clamp(0, 1)
    beyond = along - share * length
    from_centre = (beyond * beyond + across * across + 1e-12).sqrt()  # which has no gradient at zero
    return from_centre - (share * radius_change + radius), share * t_change + t


def score_terms(canvases: Tensor, references: Tensor) -> Tensor:
    """Score uint8 (B, H, W, 3) pictures. Returns (B, 5): the score, SSIM, L1, edge IoU and the mean squared error."""
    x, y = canvases.int(), references.int()
    errors = (x - y).abs().float() / 255
    terms = ssim(x, y), errors.mean((1, 2, 3)), edge_iou(x.float(), y.float())
    return torch.stack([weighted_score(*terms), *terms, errors.square().mean((1, 2, 3))], 1)


def ssim(x: Tensor, y: Tensor) -> Tensor:
    """The mean SSIM of each pair of (B, H, W, 3) pictures, which are floats or int32."""
    # In float32, the differences below would cancel on bright, flat images. Integers do not, and floats first lose
    # their mean, which no variance depends on.
    means = [each.detach().mean((1, 2), keepdim=True) for each in (x, y)] if x.is_floating_point() else None
    if means:
        x, y = x - means[0], y - means[1]
    sum_x, sum_y = window_sums(x), window_sums(y)
    agreement, energy = _agreement_and_energy(sum_x, sum_y)
    covariance = 2 * AREA * window_sums(x * y) - agreement
    variances = AREA * window_sums(x * x + y * y) - energy
    if means:
        agreement, energy = _agreement_and_energy(sum_x + AREA * means[0], sum_y + AREA * means[1])
    else:
        agreement, energy, covariance, variances = (each.float() for each in (agreement, energy, covariance, variances))
    numerator = (agreement + LUMINANCE_FLOOR) * (covariance + CONTRAST_FLOOR)
    denominator = (energy + LUMINANCE_FLOOR) * (variances + CONTRAST_FLOOR)
    return (numerator / denominator).mean((1, 2, 3))


def _agreement_and_energy(sum_x: Tensor, sum_y: Tensor) -> tuple[Tensor, Tensor]:
    return 2 * sum_x * sum_y, sum_x * sum_x + sum_y * sum_y


def edge_iou(x: Tensor, y: Tensor, softness: float = 0) -> Tensor:
    """The overlap of the edges in each pair of float (B, H, W, 3) pictures.

    It has a gradient if the threshold of an edge is softened, over the share `softness` of itself.
    """
    drawn, wanted = _edges(x, softness), _edges(y, softness)
    both = (drawn * wanted).sum((1, 2)).to(x.dtype)
    either = drawn.sum((1, 2)) + wanted.sum((1, 2)) - both
    return torch.where(either > 0, both / either.clamp(min=1e-12), 1)


def _edges(pictures: Tensor, softness: float) -> Tensor:
    if softness:
        share_of_threshold = (edge_strength(luma(pictures)) / EDGE_THRESHOLD + 1e-12).sqrt()
        return torch.sigmoid((share_of_threshold - 1) / softness)
    return edge_strength((luma(pictures) + 0.5).floor()) > EDGE_THRESHOLD  # the grey is rounded as Pillow rounds it


def window_sums(values: Tensor) -> Tensor:
    """The sum over each 7 by 7 window of `values`, (B, H, W, ...).

    On a CPU, shifted slices are several times faster than pooling.
    """
    for axis in (1, 2):
        shifted = [values.narrow(axis, shift, values.shape[axis] - WINDOW + 1) for shift in range(WINDOW)]
        values = sum(shifted[1:], shifted[0])
    return values


def luma(pictures: Tensor) -> Tensor:
    """The grey of `pictures`, (..., 3), as Pillow's mode "L" before its rounding.

    It is exact for whole levels, which sum to under 2^24.
    """
    red, green, blue = pictures.unbind(-1)
    return (19595 * red + 38470 * green + 7471 * blue) / 65536


def edge_strength(grey: Tensor) -> Tensor:
    """The squared Sobel magnitude at each pixel of `grey`, (B, H, W), whose borders repeat."""
    grey = torch.nn.functional.pad(grey[:, None], (1, 1, 1, 1), "replicate")[:, 0]
    across, down = grey[:, :, 2:] - grey[:, :, :-2], grey[:, 2:] - grey[:, :-2]
    across = across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]
    down = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    return across * across + down * down


def shrink(pictures: Tensor, rows: int, columns: int) -> Tensor:
    """uint8 (B, rows, columns, 3): the mean of each block of (B, H, W, 3) pictures, with halves rounded up."""
    if pictures.shape[1:3] == (rows, columns):
        return pictures
    (high, spare_rows), (wide, spare_columns) = divmod(pictures.shape[1], rows), divmod(pictures.shape[2], columns)
    if not (spare_rows or spare_columns):  # the usual case, in a fifth of the kernels
        sums = pictures.reshape(-1, rows, high, columns, wide, 3).sum((2, 4), dtype=torch.int32)
        return ((sums + high * wide // 2) // (high * wide)).to(torch.uint8)
    sums, sides = pictures, []
    for axis, count in ((1, rows), (2, columns)):
        borders = torch.arange(count + 1, device=pictures.device) * pictures.shape[axis] // count
        up_to_borders = sums.cumsum(axis, dtype=torch.int32).index_select(axis, borders[1:] - 1)
        sums = up_to_borders.diff(dim=axis, prepend=torch.zeros_like(up_to_borders.narrow(axis, 0, 1)))
        sides.append(borders.diff())
    areas = torch.outer(*sides)[..., None]
    return ((sums + areas // 2) // areas).to(torch.uint8)
