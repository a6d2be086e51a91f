"""What each of many strokes would gain on one canvas, and that gain's gradient, worked out by hand.

Autograd through the torch renderer gives the same, but visits every pixel for every stroke. These kernels visit only
those near the stroke.

A picture's *value* is a sum over its pixels of three things: SSIM, less a weight on the absolute error, plus the
pixel's `edge_worth` if it lies on an edge. A *gain* is the change in that sum. A *shape* is a stroke's first ten
values and a tint: its colour is the one that leaves the least squared error, lightened by the tint.
"""

from typing import Any, NamedTuple

import numpy as np

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.raster import (
    BAND,
    END_OPACITY,
    START_OPACITY,
    START_RADIUS,
    Scratch,
    find_nearest,
    flatten,
    radius_span,
    row_range,
    row_scratch,
    take_weights,
)
from sketchenv.canvas.score import (
    AREA,
    EDGE_THRESHOLD,
    SSIM_C1,
    SSIM_C2,
    SSIM_WEIGHT,
    WINDOW,
    merged_span,
    touched_rows,
)
from sketchenv.canvas.simd import (
    LANES,
    absolute,
    any_lane,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    to_float,
    where,
)

SHAPE_SIZE = 11
TINT = 10  # its place in a shape; a tint of 1 is 255 levels
LEAST_MASS = 1e-4  # keeps the colour of a stroke that covers nothing finite
LUMA = (0.299, 0.587, 0.114)
REACH = WINDOW // 2
MARGIN = 2 * LANES  # of zeros about the picture, so that no loop meets a border

# The planes of a workspace. Those of colours come in threes, and of SSIM's slopes in three threes.
CANVAS, REFERENCE, PAINTED, PIXEL_SLOPE, SSIM_SLOPES = 0, 3, 6, 9, 12
PAINTED_LUMA, EDGE_WORTH, SSIM_WORTH, VALUE, OLD_VALUE, ACROSS_SLOPE, DOWN_SLOPE, WEIGHT, ALONG, SUMS = range(21, 31)
PLANES = SUMS + 4


class Workspace(NamedTuple):
    """The planes that the kernels share while they value strokes on one canvas."""

    planes: np.ndarray  # (row, plane, x), float32
    error_weight: float
    height: int
    width: int


@kernel
def stroke_gains(
    canvas: np.ndarray, reference: np.ndarray, edge_worth: np.ndarray, error_weight: float, shapes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Value n `shapes`, (n, 11), each on its own over `canvas`. The pictures are uint8 (H, W, 3), `edge_worth` (H, W).

    Returns each shape's gain, (n,), and the gain's gradient, (n, 11).
    """
    height, width = canvas.shape[:2]
    space = _workspace(canvas, reference, edge_worth, error_weight)
    gains, gradients = np.zeros(len(shapes), np.float32), np.zeros((len(shapes), SHAPE_SIZE), np.float32)
    scratch, spans = row_scratch(width + LANES, BAND), np.empty((height, 2), np.int64)
    for index, shape in enumerate(shapes):
        _weigh(space, flatten(shape, height, width), scratch, spans)
        solved, mass = _solve_colour(space, spans)
        colour = np.minimum(np.maximum(solved + np.float32(255) * shape[TINT], np.float32(0)), np.float32(255))
        _blend(space, spans, colour, 1.0)
        gains[index] = _revalue(space, spans)
        is_unclipped = (colour > 0) & (colour < 255)
        colour_slope = _find_pixel_slopes(space, spans) * is_unclipped
        _chain(space, spans, shape, colour, solved, colour_slope / mass, gradients[index])
        gradients[index, TINT] = 255 * colour_slope.sum()
        _blend(space, spans, colour, 0.0)
    return gains, gradients


@kernel
def _workspace(canvas: np.ndarray, reference: np.ndarray, edge_worth: np.ndarray, error_weight: float) -> Workspace:
    height, width = canvas.shape[:2]
    planes = np.zeros((height + 2 * MARGIN, PLANES, (width + 3 * MARGIN) // LANES * LANES), np.float32)
    per_window = SSIM_WEIGHT * height * width / (3 * (height - WINDOW + 1) * (width - WINDOW + 1))
    for y in range(height):
        row = planes[y + MARGIN]
        for x in range(width):
            for channel in range(3):
                row[CANVAS + channel, x + MARGIN] = canvas[y, x, channel]
                row[REFERENCE + channel, x + MARGIN] = reference[y, x, channel]
            row[EDGE_WORTH, x + MARGIN] = edge_worth[y, x]
        if REACH <= y < height - REACH:
            row[SSIM_WORTH, MARGIN + REACH : MARGIN + width - REACH] = per_window
    space, everywhere = Workspace(planes, error_weight, height, width), np.zeros((height, 2), np.int64)
    everywhere[:, 1] = width
    _blend(space, everywhere, np.zeros(3, np.float32), 0.0)
    _revalue(space, everywhere)
    for row in planes:
        for x in range(planes.shape[2]):
            row[OLD_VALUE, x] = row[VALUE, x]
    return space


@inlined
def _at(space: Workspace, plane: int, y: int, x: int) -> int:
    return ((y + MARGIN) * PLANES + plane) * space.planes.shape[2] + x + MARGIN


@inlined
def _get(space: Workspace, plane: int, y: int, x: int) -> Any:
    return load(space.planes, _at(space, plane, y, x))


@inlined
def _put(space: Workspace, plane: int, y: int, x: int, values: Any) -> None:
    store(space.planes, _at(space, plane, y, x), values)


@kernel
def _sum(vector: Any) -> float:
    lanes = np.empty(LANES, np.float32)
    store(lanes, 0, vector)
    return lanes.sum()


@kernel
def _weigh(space: Workspace, cones: np.ndarray, scratch: Scratch, spans: np.ndarray) -> None:
    """Find the span of each row that the stroke inks, and there each pixel's weight and its t along the curve."""
    spans[:, 0], spans[:, 1] = space.width, 0
    weights, (top, bottom) = np.empty(space.width + 2 * LANES, np.float32), row_range(cones)
    for y in range(top, bottom):
        row = (y - top) % BAND
        if row == 0:
            find_nearest(cones, y, y + BAND, scratch)
        for x in range(scratch.spans[row, 0], scratch.spans[row, 1], LANES):
            _put(space, ALONG, y, x, load(scratch.nearest, (2 * row + 1) * scratch.nearest.shape[2] + x))
        left, right = take_weights(cones, scratch, row, weights)
        store(weights, space.width, splat(0.0))
        for x in range(left, right, LANES):
            _put(space, WEIGHT, y, x, load(weights, x))
            if any_lane(load(weights, x) > 0.0):
                spans[y, 0], spans[y, 1] = min(spans[y, 0], x), x + LANES


@kernel
def _solve_colour(space: Workspace, spans: np.ndarray) -> tuple[np.ndarray, np.float32]:
    """The colour that leaves the least squared error, and the sum of the squared weights."""
    colour, mass = np.empty(3, np.float32), np.float32(0)
    top, bottom = touched_rows(spans)
    for channel in range(3):
        wanted, squares = splat(0.0), splat(0.0)
        for y in range(top, bottom):
            for x in range(spans[y, 0], spans[y, 1], LANES):
                weight, old = _get(space, WEIGHT, y, x), _get(space, CANVAS + channel, y, x)
                wanted += weight * (_get(space, REFERENCE + channel, y, x) - (1.0 - weight) * old)
                squares += weight * weight
        mass = _sum(squares) + np.float32(LEAST_MASS)
        colour[channel] = _sum(wanted) / mass
    return colour, mass


@inlined
def _blend(space: Workspace, spans: np.ndarray, colour: np.ndarray, strength: float) -> None:
    """Paint the stroke over the canvas or, with no strength, take it off again."""
    top, bottom = touched_rows(spans)
    for y in range(top, bottom):
        for x in range(spans[y, 0], spans[y, 1], LANES):
            weight, luma = strength * _get(space, WEIGHT, y, x), splat(0.0)
            for channel in range(3):
                old = _get(space, CANVAS + channel, y, x)
                new = old + (colour[channel] - old) * weight
                _put(space, PAINTED + channel, y, x, new)
                luma += LUMA[channel] * new
            _put(space, PAINTED_LUMA, y, x, luma)


@kernel
def _revalue(space: Workspace, spans: np.ndarray) -> float:
    """Value every pixel that the stroke can affect, and note the slopes there. Returns the gain."""
    (top, bottom), gain = touched_rows(spans), splat(0.0)
    for y in range(max(top - REACH, 0), min(bottom + REACH, space.height)):
        left, right = merged_span(spans, max(y - REACH, top), min(y + REACH + 1, bottom))
        left, right = max(left - REACH, 0), min(right + REACH, space.width)
        _value_edges(space, y, left, right)
        for channel in range(3):
            _value_channel(space, channel, y, left, right)
        for x in range(left, right, LANES):
            change = _get(space, VALUE, y, x) - _get(space, OLD_VALUE, y, x)
            gain += where(lane_numbers() < right - x, change, 0.0)
    return _sum(gain)


@inlined
def _sobel(space: Workspace, plane: int, y: int, x: int) -> tuple[Any, Any]:
    """Across, and down."""
    falling = _get(space, plane, y + 1, x + 1) - _get(space, plane, y - 1, x - 1)
    rising = _get(space, plane, y - 1, x + 1) - _get(space, plane, y + 1, x - 1)
    across = falling + rising + 2.0 * (_get(space, plane, y, x + 1) - _get(space, plane, y, x - 1))
    return across, falling - rising + 2.0 * (_get(space, plane, y + 1, x) - _get(space, plane, y - 1, x))


@inlined
def _value_edges(space: Workspace, y: int, left: int, right: int) -> None:
    """An edge counts by s^3 / (1 + s^3), where s is its strength as a share of the score's threshold."""
    for x in range(left, right, LANES):
        across, down = _sobel(space, PAINTED_LUMA, y, x)
        strength, worth = (across * across + down * down) * (1 / EDGE_THRESHOLD), _get(space, EDGE_WORTH, y, x)
        flatness = 1.0 / (1.0 + strength * strength * strength)
        _put(space, VALUE, y, x, worth * (1.0 - flatness))
        slope = worth * (strength * flatness) * (strength * flatness) * (6 / EDGE_THRESHOLD)
        _put(space, ACROSS_SLOPE, y, x, slope * across)
        _put(space, DOWN_SLOPE, y, x, slope * down)


@inlined
def _row_sum(space: Workspace, plane: int, x: int) -> Any:
    """Over a window's width. The sums of columns are always kept in row 0."""
    total = _get(space, plane, 0, x - REACH)
    for step in range(1 - REACH, REACH + 1):
        total += _get(space, plane, 0, x + step)
    return total


@inlined
def _value_channel(space: Workspace, channel: int, y: int, left: int, right: int) -> None:
    """Add one channel's SSIM and error to the value.

    A window's SSIM changes with one of its pixels by a + b * painted + c * reference. These are its three slopes.
    """
    for x in range(left - REACH, right + REACH, LANES):
        drawn_sum, wanted_sum, squares, products = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for step in range(-REACH, REACH + 1):
            drawn, wanted = _get(space, PAINTED + channel, y + step, x), _get(space, REFERENCE + channel, y + step, x)
            drawn_sum, wanted_sum = drawn_sum + drawn, wanted_sum + wanted
            squares, products = squares + (drawn * drawn + wanted * wanted), products + drawn * wanted
        for index, column_sum in enumerate((drawn_sum, wanted_sum, squares, products)):
            _put(space, SUMS + index, 0, x, column_sum * (1 / AREA))

    sample = AREA / (AREA - 1)
    for x in range(left, right, LANES):
        drawn, wanted = _row_sum(space, SUMS, x), _row_sum(space, SUMS + 1, x)
        agreement, energy = 2.0 * drawn * wanted, drawn * drawn + wanted * wanted
        per_energy = 1.0 / (energy + SSIM_C1)
        per_variance = 1.0 / (sample * (_row_sum(space, SUMS + 2, x) - energy) + SSIM_C2)
        luminance = (agreement + SSIM_C1) * per_energy
        contrast = (sample * (2.0 * _row_sum(space, SUMS + 3, x) - agreement) + SSIM_C2) * per_variance
        weight = _get(space, SSIM_WORTH, y, x)
        error = absolute(_get(space, PAINTED + channel, y, x) - _get(space, REFERENCE + channel, y, x))
        value = weight * luminance * contrast - error * (space.error_weight / (3 * 255))
        _put(space, VALUE, y, x, _get(space, VALUE, y, x) + value)

        by_luminance = weight * (2 / AREA) * contrast * per_energy * (wanted - luminance * drawn)
        by_reference = weight * (2 * sample / AREA) * luminance * per_variance
        slopes = SSIM_SLOPES + 3 * channel
        _put(space, slopes, y, x, by_luminance + by_reference * (contrast * drawn - wanted))
        _put(space, slopes + 1, y, x, 0.0 - by_reference * contrast)
        _put(space, slopes + 2, y, x, by_reference)


@kernel
def _find_pixel_slopes(space: Workspace, spans: np.ndarray) -> np.ndarray:
    """Note how the gain changes with each painted pixel. Returns how it changes with the stroke's colour."""
    top, bottom = touched_rows(spans)
    colour_slope = np.empty(3, np.float32)
    for channel in range(3):
        total = splat(0.0)
        for y in range(top, bottom):
            for index in range(3):
                for x in range(spans[y, 0] - REACH, spans[y, 1] + REACH, LANES):
                    column_sum = splat(0.0)
                    for step in range(-REACH, REACH + 1):
                        column_sum += _get(space, SSIM_SLOPES + 3 * channel + index, y + step, x)
                    _put(space, SUMS + index, 0, x, column_sum)
            for x in range(spans[y, 0], spans[y, 1], LANES):
                drawn, wanted = _get(space, PAINTED + channel, y, x), _get(space, REFERENCE + channel, y, x)
                by_ssim = _row_sum(space, SUMS, x) + _row_sum(space, SUMS + 1, x) * drawn
                by_ssim += _row_sum(space, SUMS + 2, x) * wanted
                error_sign = minimum(maximum(1e6 * (wanted - drawn), -1.0), 1.0)
                by_error = error_sign * (space.error_weight / (3 * 255))
                # The Sobel filter's transpose is its negative.
                by_edges = _sobel(space, ACROSS_SLOPE, y, x)[0] + _sobel(space, DOWN_SLOPE, y, x)[1]
                slope = by_ssim + by_error - LUMA[channel] * by_edges
                _put(space, PIXEL_SLOPE + channel, y, x, slope)
                total += slope * _get(space, WEIGHT, y, x)
        colour_slope[channel] = _sum(total)
    return colour_slope


@kernel
def _chain(
    space: Workspace,
    spans: np.ndarray,
    shape: np.ndarray,
    colour: np.ndarray,
    solved: np.ndarray,
    solved_slope: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """From the pixels' slopes to those of the shape's first ten values. Each pixel's t is held still."""
    height, width = space.height, space.width
    sums = np.zeros((TINT, LANES), np.float32)
    top, bottom = touched_rows(spans)
    for y in range(top, bottom):
        for x in range(spans[y, 0], spans[y, 1], LANES):
            weight, t, slope = _get(space, WEIGHT, y, x), _get(space, ALONG, y, x), splat(0.0)
            for channel in range(3):
                old, wanted = _get(space, CANVAS + channel, y, x), _get(space, REFERENCE + channel, y, x)
                slope += _get(space, PIXEL_SLOPE + channel, y, x) * (colour[channel] - old)
                slope += solved_slope[channel] * (wanted - old + 2.0 * weight * (old - solved[channel]))
            slope, rest = where(weight > 0.0, slope, 0.0), 1.0 - t
            opacity = maximum(rest * shape[START_OPACITY] + t * shape[END_OPACITY], 1e-6)
            coverage = weight / opacity
            outwards = where(coverage < 0.9999, slope * opacity, 0.0)  # only the rim moves with the path and radius

            blends = rest * rest, 2.0 * rest * t, t * t
            dx = to_float(lane_numbers() + x) + 0.5
            dy = splat(np.float32(y) + np.float32(0.5))
            for point in range(3):
                dx -= blends[point] * (shape[2 * point] * width)
                dy -= blends[point] * (shape[2 * point + 1] * height)
            pull = outwards / sqrt(dx * dx + dy * dy + 1e-6)
            for point in range(3):
                _add(sums, 2 * point, pull * blends[point] * dx * width)
                _add(sums, 2 * point + 1, pull * blends[point] * dy * height)
            for end, share in enumerate((rest, t)):
                _add(sums, START_RADIUS + 2 * end, outwards * share * radius_span(height, width))
                _add(sums, START_OPACITY + 2 * end, slope * coverage * share)
    for index in range(TINT):
        gradient[index] = sums[index].sum()


@inlined
def _add(sums: np.ndarray, row: int, values: Any) -> None:
    store(sums, row * LANES, load(sums, row * LANES) + values)
