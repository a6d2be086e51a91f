"""Draws a stroke: a quadratic Bezier curve whose radius and opacity change along it.

The curve is flattened into round cones, the shapes that a growing disc sweeps. Row by row, each pixel finds
its nearest cone and is then blended once. docs/stroke.md has the definition.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import ArrayLike

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.padded import pad, visible
from sketchenv.canvas.simd import (
    LANES,
    absolute,
    any_lane,
    lane_numbers,
    load,
    maximum,
    minimum,
    per_channel,
    rounded,
    splat,
    sqrt,
    store,
    store_bytes,
    to_float,
    total,
    where,
)

STROKE_SIZE = 13
# Places in a stroke. The x and y of its three points come before these, and green and blue after.
START_RADIUS, START_OPACITY, END_RADIUS, END_OPACITY, RED = range(6, 11)
LEAST_RADIUS = 0.5  # px
FLATNESS = 0.2  # px between the curve and its chords, at most
BAND = 8  # rows that a cone visits at a time: more would not fit in the CPU's first cache
INK_UNIT = 2**16
TIE = 4e-6  # distances within this share of the longer side are equal: a few float32 rounding errors

CONE = np.dtype(
    [(name, np.float32) for name in ("x", "y", "along_x", "along_y", "length", "per_length", "lean", "tie")]
    + [(name, np.float32) for name in ("radius", "radius_change", "t", "t_change", "opacity", "opacity_change")]
    + [(name, np.int32) for name in ("top", "bottom", "left", "right")]
    + [("fences", np.float32, (2, 2, 2))]  # at each end: a least and a greatest x, each as offset and slope in y
)


def draw_stroke(canvas: np.ndarray, stroke: ArrayLike) -> np.ndarray:
    """Draw one stroke on a copy of a canvas.

    Args:
        canvas: uint8 (H, W, 3), 16 to 2,048 pixels a side.
        stroke: 13 values, which are clipped to [0, 1]: x and y of the start, control and end points; radius and opacity
            at the start; radius and opacity at the end; red, green and blue. A radius of 0 is half a pixel, and of 1 a
            quarter of the shorter side.

    Returns:
        The new canvas, uint8 (H, W, 3).

    >>> white = np.full((32, 32, 3), 255, np.uint8)
    >>> draw_stroke(white, [0, .5, .5, .5, 1, .5, .3, 1, .3, 1, 1, 0, 0])[16, 16].tolist()
    [255, 0, 0]
    """
    values = np.asarray(stroke, np.float64)
    if values.shape != (STROKE_SIZE,) or not np.isfinite(values).all():
        raise ValueError(f"a stroke is {STROKE_SIZE} finite numbers, not {stroke!r}")
    padded = pad(canvas)
    width = np.shape(canvas)[1]
    paint(padded, width, values.clip(0, 1).astype(np.float32))
    return np.ascontiguousarray(visible(padded, width))


@inlined
def unit(value: float) -> float:
    """`value`, clipped to [0, 1]."""
    return min(max(np.float64(value), 0.0), 1.0)


@register_jitable
def radius_span(height: int, width: int) -> float:
    """The pixels by which a radius grows from a value of 0 to one of 1, where it is a quarter of the shorter side."""
    return min(height, width) / 4 - LEAST_RADIUS


@inlined
def radius_in_pixels(value: float, height: int, width: int) -> float:
    """The radius that a stroke's `value` means on a canvas of this size."""
    return LEAST_RADIUS + unit(value) * radius_span(height, width)


def radii_of(stroke: np.ndarray, height: int, width: int) -> np.ndarray:
    """A stroke's radius at its start and at its end, in pixels, as (2,)."""
    values = np.clip(stroke[[START_RADIUS, END_RADIUS]], 0, 1)
    return LEAST_RADIUS + values * radius_span(height, width)


@kernel
def flatten(stroke: np.ndarray, height: int, width: int) -> np.ndarray:
    """The cones of a stroke on a canvas of this size: an array of `CONE`, from the stroke's start to its end."""
    x0, y0 = unit(stroke[0]) * width, unit(stroke[1]) * height
    speed_x, speed_y = 2 * (unit(stroke[2]) * width - x0), 2 * (unit(stroke[3]) * height - y0)
    bend_x, bend_y = unit(stroke[4]) * width - x0 - speed_x, unit(stroke[5]) * height - y0 - speed_y
    r0 = radius_in_pixels(stroke[START_RADIUS], height, width)
    r1 = radius_in_pixels(stroke[END_RADIUS], height, width)
    o0, o1 = unit(stroke[START_OPACITY]), unit(stroke[END_OPACITY])

    # n equal steps of t leave a chord at most |bend| / 4n^2 from the curve. Long thin strokes are cut
    # further, so that the cones' boxes hug them.
    for_flatness = math.sqrt(math.sqrt(bend_x * bend_x + bend_y * bend_y) / (4 * FLATNESS))
    for_tight_boxes = min(abs(speed_x + bend_x), abs(speed_y + bend_y)) / (2 * max(r0, r1) + LANES)
    count = max(1, math.ceil(max(for_flatness, for_tight_boxes)))

    cones = np.empty(count, CONE)
    start = (x0, y0, r0, 0.0)
    for index in range(count):
        t = (index + 1) / count
        x, y = x0 + t * (speed_x + t * bend_x), y0 + t * (speed_y + t * bend_y)
        end = (x, y, r0 + t * (r1 - r0), t)
        _shape_cone(cones[index], start, end, height, width)
        cones[index]["opacity"], cones[index]["opacity_change"] = o0, o1 - o0  # of the whole stroke
        start = end
    for index in range(1, count):
        _fence_joint(cones[index - 1], cones[index])
    return cones


@inlined
def _shape_cone(cone: np.void, start: tuple, end: tuple, height: int, width: int) -> None:
    (x0, y0, r0, t0), (x1, y1, r1, t1) = start, end
    cone["top"] = max(0, math.floor(min(y0 - r0, y1 - r1)))
    cone["bottom"] = min(height, math.ceil(max(y0 + r0, y1 + r1)))
    cone["left"] = max(0, math.floor(min(x0 - r0, x1 - r1))) // LANES * LANES
    cone["right"] = min(width, math.ceil(max(x0 + r0, x1 + r1)))
    cone["tie"] = TIE * max(height, width)
    for side in range(2):
        fence = cone["fences"][side]
        fence[0, 0], fence[0, 1], fence[1, 0], fence[1, 1] = cone["left"], 0, cone["right"], 0

    length = math.sqrt((x1 - x0) * (x1 - x0) + (y1 - y0) * (y1 - y0))
    if length <= abs(r1 - r0) + 1e-6:  # one end's disc holds the other, and is nearest everywhere
        cone["x"], cone["y"], cone["radius"], cone["t"] = end if r1 >= r0 else start
        cone["along_x"], cone["along_y"] = 1.0, 0.0
        cone["length"] = cone["per_length"] = cone["lean"] = 0.0
        cone["radius_change"] = cone["t_change"] = 0.0
        return
    cone["x"], cone["y"], cone["radius"], cone["t"] = start
    cone["along_x"], cone["along_y"] = (x1 - x0) / length, (y1 - y0) / length
    cone["length"], cone["per_length"] = length, 1 / length
    # On a widening cone, the nearest disc lies ahead of a pixel's foot by `lean` times its offset.
    cone["lean"] = (r1 - r0) / math.sqrt(length * length - (r1 - r0) * (r1 - r0))
    cone["radius_change"], cone["t_change"] = r1 - r0, t1 - t0


@inlined
def _fence_joint(before: np.void, after: np.void) -> None:
    """A wide cone is much shorter than its radius, so most of its box is nearer to a neighbour. Past a line across
    their joint the neighbour wins by more than a tie, and the cone can skip those pixels without changing any.
    """
    across_x, across_y = before["along_x"] + after["along_x"], before["along_y"] + after["along_y"]
    cosine = math.sqrt(across_x * across_x + across_y * across_y) / 2  # of half the turn
    least_lean, most_lean = min(before["lean"], after["lean"], 0), max(before["lean"], after["lean"], 0)
    if cosine < 0.8 or most_lean - least_lean > 1 or before["length"] == 0 or after["length"] == 0:
        return
    reach = max(before["radius"], after["radius"], after["radius"] + after["radius_change"]) + 1
    slack = reach * math.sqrt(max(1 - cosine * cosine, 0)) + math.sqrt(16 * reach * after["tie"]) + 0.1
    nx, ny = across_x / (2 * cosine), across_y / (2 * cosine)
    _fence(before["fences"][1], after["x"], after["y"], -nx, -ny, (slack - least_lean * reach) / cosine)
    _fence(after["fences"][0], after["x"], after["y"], nx, ny, (slack + most_lean * reach) / cosine)


@inlined
def _fence(fence: np.ndarray, x: float, y: float, nx: float, ny: float, slack: float) -> None:
    """Keep the pixels that lie no more than `slack` behind (x, y), looking along (nx, ny)."""
    nx = math.copysign(max(abs(nx), 1e-4), nx)
    side = 0 if nx > 0 else 1
    fence[side, 0], fence[side, 1] = x + side - 0.5 - (slack + ny * (0.5 - y)) / nx, -ny / nx


@inlined
def row_range(cones: np.ndarray) -> tuple[int, int]:
    """The first row that the `cones` touch, and the row after their last."""
    top, bottom = cones[0]["top"], cones[0]["bottom"]
    for cone in cones:
        top, bottom = min(top, cone["top"]), max(bottom, cone["bottom"])
    return top, bottom


class Scratch(NamedTuple):
    """What is known so far about some rows. Between uses, the first two are as `row_scratch` made them."""

    nearest: np.ndarray  # (row, 2, x): each pixel's least distance, and the t of the cone that has it
    spans: np.ndarray  # (row, 2): the left and right of the pixels that any cone has visited
    blocks: np.ndarray  # for one cone: where in `nearest` each of its blocks lies
    discs: np.ndarray  # (block, 2, lane): the nearest disc's share of the way along the cone, and its squared distance


@kernel
def row_scratch(width: int, rows: int = 1) -> Scratch:
    """An empty `Scratch` for `rows` rows of a padded picture that is `width` pixels wide."""
    nearest, spans = np.empty((rows, 2, width + LANES), np.float32), np.empty((rows, 2), np.int64)
    for row in range(rows):
        for x in range(width + LANES):
            nearest[row, 0, x], nearest[row, 1, x] = 1, 0
        spans[row, 0], spans[row, 1] = width + LANES, 0
    most = rows * (width // LANES + 1)
    return Scratch(nearest, spans, np.empty(most, np.int64), np.empty((most, 2, LANES), np.float32))


@inlined
def weigh_row(cones: np.ndarray, y: int, scratch: Scratch, weights: np.ndarray) -> tuple[int, int]:
    """Write the stroke's weight on row `y` into `weights[left:right]`, and return that span.

    `weights` is as long as a padded row.
    """
    find_nearest(cones, y, y + 1, scratch)
    return take_weights(cones, scratch, 0, weights)


@inlined
def find_nearest(cones: np.ndarray, top: int, bottom: int, scratch: Scratch) -> None:
    """Note each pixel's nearest cone in `scratch`, for the rows from `top`, its first, up to `bottom`."""
    for index in range(np.uint64(len(cones))):
        cone = cones[index]
        if cone["top"] < bottom and top < cone["bottom"]:
            _keep_nearer(cone, _project(cone, top, bottom, scratch), scratch)


@inlined
def _project(cone: np.void, top: int, bottom: int, scratch: Scratch) -> int:
    """List the blocks of eight pixels that a cone may reach, with each pixel's nearest disc. Returns how many."""
    # Fields are read once here: inside the loop, every store would force LLVM to read them again.
    start_x, along_x, along_y, lean = cone["x"], cone["along_x"], cone["along_y"], cone["lean"]
    length, per_length = cone["length"], cone["per_length"]
    spans, count = scratch.spans, 0
    for y in range(max(top, cone["top"]), min(bottom, cone["bottom"])):
        left, right = _between_fences(cone, y)
        if left >= right:
            continue
        row = np.uint64(y - top)
        x = left & -LANES  # rounded down to a block
        spans[row, 0], spans[row, 1] = min(spans[row, 0], x), max(spans[row, 1], right)
        row_start = 2 * (y - top) * scratch.nearest.shape[2]
        dy = np.float32(y) + np.float32(0.5) - cone["y"]
        centres = to_float(lane_numbers() + x) + 0.5
        while x < right:  # a range would first work out its length, which shows in loops this short
            dx = centres - start_x
            along = dx * along_x + dy * along_y
            across = absolute(dx * along_y - dy * along_x)
            share = minimum(maximum((along + across * lean) * per_length, 0.0), 1.0)
            beyond = along - share * length
            scratch.blocks[np.uint64(count)] = row_start + x
            store(scratch.discs, 2 * LANES * count, share)
            store(scratch.discs, 2 * LANES * count + LANES, beyond * beyond + across * across)
            x, centres, count = x + LANES, centres + LANES, count + 1
    return count


@inlined
def _keep_nearer(cone: np.void, count: int, scratch: Scratch) -> None:
    """In one loop with `_project`, the chain of instructions would be too long for the CPU to overlap."""
    radius, radius_change, tie = cone["radius"], cone["radius_change"], cone["tie"]
    t, t_change = cone["t"], cone["t_change"]
    known, ts, index = scratch.nearest, scratch.nearest.shape[2], 0
    while index < count:
        at, share = scratch.blocks[np.uint64(index)], load(scratch.discs, 2 * LANES * index)
        distance = sqrt(load(scratch.discs, 2 * LANES * index + LANES)) - (share * radius_change + radius)
        nearest = load(known, at)
        wins = distance <= nearest + tie  # the later cone takes a tie
        # Cones come in order of t, so a maximum can stand in for a masked store, which is slow on AMD CPUs.
        store(known, ts + at, maximum(where(wins, share * t_change + t, 0.0), load(known, ts + at)))
        store(known, at, minimum(distance, nearest))
        index += 1


@inlined
def _between_fences(cone: np.void, y: int) -> tuple[int, int]:
    lines, row = cone["fences"], np.float32(y)
    least = max(lines[0, 0, 0] + lines[0, 0, 1] * row, lines[1, 0, 0] + lines[1, 0, 1] * row)
    most = min(lines[0, 1, 0] + lines[0, 1, 1] * row, lines[1, 1, 0] + lines[1, 1, 1] * row)
    return max(int(least), cone["left"]), min(int(most), cone["right"])


@inlined
def take_weights(cones: np.ndarray, scratch: Scratch, row: int, weights: np.ndarray) -> tuple[int, int]:
    """Turn one `row` of the scratch into `weights`, and clear that row. Returns the span (left, right) written."""
    known, plane = scratch.nearest, scratch.nearest.shape[2]
    left, right = scratch.spans[row, 0], scratch.spans[row, 1]
    scratch.spans[row, 0], scratch.spans[row, 1] = plane, 0
    opacity, opacity_change = cones[0]["opacity"], cones[0]["opacity_change"]
    distances, ts, x = 2 * row * plane, (2 * row + 1) * plane, left
    while x < right:
        coverage = minimum(maximum(0.5 - load(known, distances + x), 0.0), 1.0)
        store(weights, x, coverage * (load(known, ts + x) * opacity_change + opacity))
        store(known, distances + x, splat(1.0))
        store(known, ts + x, splat(0.0))
        x += LANES
    return left, right


@kernel
def stroke_weights(stroke: np.ndarray, height: int, width: int) -> np.ndarray:
    """The share of each pixel that a stroke's colour takes, as float32 (H, W). It reads the first ten values."""
    cones, scratch = flatten(stroke, height, width), row_scratch(width + LANES)
    weights = np.zeros((height, width + LANES), np.float32)
    top, bottom = row_range(cones)
    for y in range(top, bottom):
        weigh_row(cones, y, scratch, weights[y])
    return weights[:, :width]


@kernel
def colour_pattern(stroke: np.ndarray) -> np.ndarray:
    """The stroke's colour in 0-255, repeated for eight RGB pixels."""
    pattern = np.empty(3 * LANES, np.float32)
    for index in range(3 * LANES):
        pattern[index] = 255 * unit(stroke[RED + index % 3])
    return pattern


@inlined
def blend_row(
    padded: np.ndarray, y: int, left: int, right: int, weights: np.ndarray, pattern: np.ndarray
) -> tuple[int, int, int]:
    """Blend a colour into one row. Returns the span that took any ink, and how much, in `INK_UNIT`s."""
    first, last, ink = padded.shape[1], 0, splat(0)
    colours = load(pattern, 0), load(pattern, LANES), load(pattern, 2 * LANES)
    for x in range(left, right, LANES):
        weight = load(weights, x)
        is_inked, parts, at = any_lane(weight > 0.0), per_channel(weight), (y * padded.shape[1] + x) * 3
        first = min(first, x if is_inked else first)
        last = x + LANES if is_inked else last
        ink += rounded(weight * INK_UNIT)
        blended = (
            _blend(padded, at, colours[0], parts[0]),
            _blend(padded, at + LANES, colours[1], parts[1]),
            _blend(padded, at + 2 * LANES, colours[2], parts[2]),
        )
        store_bytes(padded, at, blended)
    return first, last, total(ink)


@inlined
def _blend(padded: np.ndarray, at: int, colour: np.ndarray, weight: np.ndarray) -> np.ndarray:
    old = to_float(load(padded, at))
    return rounded(old + (colour - old) * weight)


@kernel
def empty_spans(padded: np.ndarray) -> np.ndarray:
    """One (left, right) pair a row, each empty, in a form that `min` and `max` can merge."""
    spans = np.empty((padded.shape[0] - 1, 2), np.int64)
    for y in range(len(spans)):
        spans[y, 0], spans[y, 1] = padded.shape[1], 0
    return spans


@kernel
def paint(padded: np.ndarray, width: int, stroke: np.ndarray) -> tuple[np.ndarray, float]:
    """Draw a stroke in place, on a padded picture whose visible part is `width` pixels wide.

    Returns the (left, right) span of each row that the stroke touched, and the ink that it used: the sum of its
    weights.
    """
    cones = flatten(stroke, padded.shape[0] - 1, width)
    pattern, spans = colour_pattern(stroke), empty_spans(padded)
    scratch, weights = row_scratch(padded.shape[1], BAND), np.empty(padded.shape[1] + LANES, np.float32)
    top, bottom = row_range(cones)
    ink = 0
    for band in range(top, bottom, BAND):
        find_nearest(cones, band, band + BAND, scratch)
        for y in range(band, min(band + BAND, bottom)):
            left, right = take_weights(cones, scratch, y - band, weights)
            store(weights, width, splat(0.0))  # the padding takes no ink
            spans[y, 0], spans[y, 1], row_ink = blend_row(padded, y, left, right, weights, pattern)
            ink += row_ink
    return spans, ink / INK_UNIT
