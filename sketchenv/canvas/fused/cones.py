"""A stroke's cones, one in each element of a vector, and the weights that they give a few rows of pixels."""

import triton
import triton.language as tl

from sketchenv.canvas import raster, simd
from sketchenv.canvas.fused.lanes import LANES, broadcast, clip, repeated, square_root

STROKE_SIZE, RED = tl.constexpr(raster.STROKE_SIZE), tl.constexpr(raster.RED)
START_RADIUS, END_RADIUS = tl.constexpr(raster.START_RADIUS), tl.constexpr(raster.END_RADIUS)
START_OPACITY, END_OPACITY = tl.constexpr(raster.START_OPACITY), tl.constexpr(raster.END_OPACITY)
LEAST_RADIUS, FLATNESS, TIE = tl.constexpr(raster.LEAST_RADIUS), tl.constexpr(raster.FLATNESS), tl.constexpr(raster.TIE)
CPU_LANES = tl.constexpr(simd.LANES)  # which take part in deciding where the curve is cut
FAR = tl.constexpr(1 << 20)  # beyond every canvas


@triton.jit
def read_stroke(pointer: tl.tensor) -> tl.tuple:
    """A stroke's 13 values, clipped, as float64, and whether they are all finite."""
    lanes = tl.arange(0, LANES)
    values = tl.load(pointer + lanes, lanes < STROKE_SIZE, 0.0)
    is_finite = tl.min((tl.abs(values) < float("inf")).to(tl.int32), 0) == 1
    stroke = ()
    for index in tl.static_range(STROKE_SIZE):
        stroke += (clip(tl.where(is_finite, tl.load(pointer + index), 0.0), 0.0, 1.0).to(tl.float64),)
    return stroke, is_finite


@triton.jit
def flatten(stroke: tl.tuple, is_drawn: tl.tensor, height: tl.tensor, width: tl.tensor, ROOM: tl.constexpr) -> tl.tuple:
    """As `raster.flatten`. Returns the cones' boxes and their shapes, each a tuple of vectors of length `ROOM`.

    A spare cone's box is empty, and so is every box unless the stroke `is_drawn`.
    """
    high, wide = height.to(tl.float64), width.to(tl.float64)
    x, y = stroke[0] * wide, stroke[1] * high
    speed_x, speed_y = 2 * (stroke[2] * wide - x), 2 * (stroke[3] * high - y)
    bend_x, bend_y = stroke[4] * wide - x - speed_x, stroke[5] * high - y - speed_y
    span = tl.minimum(high, wide) * 0.25 - LEAST_RADIUS
    first_radius, last_radius = stroke[START_RADIUS] * span + LEAST_RADIUS, stroke[END_RADIUS] * span + LEAST_RADIUS

    for_flatness = tl.sqrt(tl.sqrt(bend_x * bend_x + bend_y * bend_y) / (4 * FLATNESS))
    shorter_reach = tl.minimum(tl.abs(speed_x + bend_x), tl.abs(speed_y + bend_y))
    for_tight_boxes = shorter_reach / (2 * tl.maximum(first_radius, last_radius) + CPU_LANES)
    count = tl.maximum(tl.ceil(tl.maximum(for_flatness, for_tight_boxes)), 1.0)

    numbers = tl.arange(0, ROOM).to(tl.float64)
    t0, t1 = numbers / count, (numbers + 1) / count
    x0, y0 = x + t0 * (speed_x + t0 * bend_x), y + t0 * (speed_y + t0 * bend_y)
    x1, y1 = x + t1 * (speed_x + t1 * bend_x), y + t1 * (speed_y + t1 * bend_y)
    r0, r1 = first_radius + t0 * (last_radius - first_radius), first_radius + t1 * (last_radius - first_radius)

    is_used = (numbers < count) & is_drawn
    top, bottom = _extent(y0, r0, y1, r1, is_used)
    left, right = _extent(x0, r0, x1, r1, is_used)
    return (top, bottom, left, right), _shapes(x0, y0, r0, t0, x1, y1, r1, t1)


@triton.jit
def _extent(start: tl.tensor, r0: tl.tensor, end: tl.tensor, r1: tl.tensor, is_used: tl.tensor) -> tl.tuple:
    low, high = tl.floor(tl.minimum(start - r0, end - r1)), tl.ceil(tl.maximum(start + r0, end + r1))
    return tl.where(is_used, low.to(tl.int32), FAR), tl.where(is_used, high.to(tl.int32), -FAR)


@triton.jit
def _shapes(
    x0: tl.tensor,
    y0: tl.tensor,
    r0: tl.tensor,
    t0: tl.tensor,
    x1: tl.tensor,
    y1: tl.tensor,
    r1: tl.tensor,
    t1: tl.tensor,
) -> tl.tuple:
    length = tl.sqrt((x1 - x0) * (x1 - x0) + (y1 - y0) * (y1 - y0))
    is_disc = length <= tl.abs(r1 - r0) + 1e-6  # one end's disc holds the other
    is_end_disc = is_disc & (r1 >= r0)
    divisor = tl.where(is_disc, 1.0, length)
    slant = tl.sqrt(tl.where(is_disc, 1.0, length * length - (r1 - r0) * (r1 - r0)))
    return (
        tl.where(is_end_disc, x1, x0).to(tl.float32),
        tl.where(is_end_disc, y1, y0).to(tl.float32),
        tl.where(is_end_disc, r1, r0).to(tl.float32),
        tl.where(is_end_disc, t1, t0).to(tl.float32),
        tl.where(is_disc, 1.0, (x1 - x0) / divisor).to(tl.float32),
        tl.where(is_disc, 0.0, (y1 - y0) / divisor).to(tl.float32),
        tl.where(is_disc, 0.0, length).to(tl.float32),
        tl.where(is_disc, 0.0, 1 / divisor).to(tl.float32),
        tl.where(is_disc, 0.0, (r1 - r0) / slant).to(tl.float32),
        tl.where(is_disc, 0.0, r1 - r0).to(tl.float32),
        tl.where(is_disc, 0.0, t1 - t0).to(tl.float32),
    )


@triton.jit
def weigh_rows(shapes: tl.tuple, is_near: tl.tensor, brush: tl.tuple, xs: tl.tensor, ys: tl.tuple) -> tl.tuple:
    """The stroke's weight at the columns `xs` of each row of `ys`, from the cones that the mask `is_near` picks."""
    opacity, opacity_change, tie = brush
    numbers = tl.arange(0, is_near.shape[0])
    index, last = tl.min(tl.where(is_near, numbers, FAR), 0), tl.max(tl.where(is_near, numbers, -1), 0)
    nearest = repeated(tl.full([LANES], 1.0, tl.float32), len(ys))
    nearest_t = repeated(tl.zeros([LANES], tl.float32), len(ys))

    while index <= last:
        cone = ()
        for field in tl.static_range(len(shapes)):
            cone += (broadcast(shapes[field], index),)
        nearer, nearer_t = (), ()
        for row in tl.static_range(len(ys)):
            distance, t = _to_cone(cone, xs.to(tl.float32) + 0.5, ys[row].to(tl.float32) + 0.5)
            nearer += (tl.minimum(distance, nearest[row]),)
            wins = distance <= nearest[row] + tie  # the greater t takes a tie
            nearer_t += (tl.where(wins, tl.maximum(t, nearest_t[row]), nearest_t[row]),)
        nearest, nearest_t, index = nearer, nearer_t, index + 1

    weights = ()
    for row in tl.static_range(len(ys)):
        weights += (tl.clamp(0.5 - nearest[row], 0.0, 1.0) * (nearest_t[row] * opacity_change + opacity),)
    return weights


@triton.jit
def _to_cone(cone: tl.tuple, xs: tl.tensor, y: tl.tensor) -> tl.tuple:
    start_x, start_y, radius, t, along_x, along_y, length, per_length, lean, radius_change, t_change = cone
    dx, dy = xs - start_x, y - start_y
    along, across = dx * along_x + dy * along_y, tl.abs(dx * along_y - dy * along_x)
    share = tl.clamp((along + across * lean) * per_length, 0.0, 1.0)
    beyond = along - share * length
    from_centre = square_root(tl.maximum(beyond * beyond + across * across, 1e-30))
    return from_centre - (share * radius_change + radius), share * t_change + t
