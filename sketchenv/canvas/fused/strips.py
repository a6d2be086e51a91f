"""The kernel that draws a stroke and recounts the score about it, in one pass and in registers.

A program is one warp. It walks down a *strip* of 32 columns, and only where the stroke's cones
reach. Each lane paints its own column, slides SSIM's sums down it, and gets its neighbours' by shuffles. So the middle
26 lanes see whole windows, and *own* their pixels: they alone count and store.

What the owned pixels' tallies change by is added to the totals. Those are integers, so the order does not matter.
"""

import triton
import triton.language as tl

from sketchenv.canvas.fused.cones import (
    END_OPACITY,
    FAR,
    RED,
    START_OPACITY,
    STROKE_SIZE,
    TIE,
    flatten,
    read_stroke,
    weigh_rows,
)
from sketchenv.canvas.fused.lanes import LANES, added, clip, repeated, rounded, shifted
from sketchenv.canvas.fused.tallies import REACH, TOTALS, WINDOW, ink_of, slide, tally_changes, tally_of

OWNED = tl.constexpr(LANES.value - 2 * REACH.value)
# Rows that share one pass over the cones. To unroll the loop over them makes Triton compile for a minute.
WEIGHED_ROWS = tl.constexpr(8)


@triton.jit(
    do_not_specialize=["height", "width", "per_canvas", "strips", "bands"], do_not_specialize_on_alignment=["strokes"]
)
def draw_and_recount(
    strokes: tl.tensor,
    canvases: tl.tensor,
    references: tl.tensor,
    tallies: tl.tensor,
    is_tallied: tl.tensor,
    steps: tl.tensor,
    budgets: tl.tensor,
    painted: tl.tensor,
    totals: tl.tensor,
    height: tl.int32,
    width: tl.int32,
    per_canvas: tl.int32,
    strips: tl.int32,
    bands: tl.int32,
    KEEPS_TALLIES: tl.constexpr,
    ROOM: tl.constexpr,
) -> None:
    """Try `per_canvas` strokes on each canvas, and add what each changes to its own row of `totals`.

    A stroke that is not finite draws nothing, nor does one on a canvas whose `steps` have reached its `budgets`. A
    canvas that is not yet tallied is counted whole. `painted`, unless it is None, holds a copy of the canvas for each
    stroke, and gets the new pixels. It cannot be `canvases`, which neighbouring strips still read.

    Each stroke has `strips * bands` programs. They take its strips in turn, and each takes one band of a strip's rows.
    """
    number, strip, band = tl.program_id(0) // strips, tl.program_id(0) % strips, tl.program_id(1)
    owner, pixels = number // per_canvas, (height * width).to(tl.int64)
    stroke, is_finite = read_stroke(strokes + number.to(tl.int64) * STROKE_SIZE)
    is_drawn = is_finite & (tl.load(steps + owner) < tl.load(budgets + owner))
    boxes, shapes = flatten(stroke, is_drawn, height, width, ROOM)
    opacity, opacity_change = stroke[START_OPACITY], stroke[END_OPACITY] - stroke[START_OPACITY]
    tie = tl.maximum(height, width).to(tl.float64) * TIE
    brush = opacity.to(tl.float32), opacity_change.to(tl.float32), tie.to(tl.float32)
    colour = ()
    for channel in tl.static_range(3):
        colour += ((255 * stroke[RED + channel]).to(tl.float32),)

    pictures = canvases + owner * pixels * 3, references + owner * pixels * 3
    tallies, was_tallied = tallies + owner * pixels, tl.load(is_tallied + owner)
    if painted is not None:
        painted += number * pixels * 3
    changes = repeated(tl.zeros([LANES], tl.int64), TOTALS)

    tops, bottoms, lefts, rights = boxes
    first, end = _affected(lefts, rights, width, was_tallied)
    first += strip * OWNED
    has_work = first < end
    while first < end:
        in_strip = (lefts < first + OWNED + REACH) & (rights > first - REACH)
        strip_tops, strip_bottoms = tl.where(in_strip, tops, FAR), tl.where(in_strip, bottoms, -FAR)
        top, bottom = _affected(strip_tops, strip_bottoms, height, was_tallied)
        rows = tl.maximum(bottom - top, 1)
        rows = tl.cdiv(rows, tl.cdiv(rows * bands, height))  # a band paints six spare rows, so short strips have few
        top, bottom = top + band * rows, tl.minimum(top + (band + 1) * rows, bottom)
        if top < bottom:
            xs = first - REACH + tl.arange(0, LANES)
            is_owned = (xs >= first) & (xs < tl.minimum(first + OWNED, end))
            region = xs, is_owned, top, bottom, height, width, was_tallied
            paint = strip_tops, strip_bottoms, shapes, brush, colour
            changes = added(changes, _walk_down(region, paint, pictures, painted, tallies, KEEPS_TALLIES))
        first += strips * OWNED

    if has_work:
        for index in tl.static_range(TOTALS):
            tl.atomic_add(totals + number.to(tl.int64) * TOTALS + index, tl.sum(changes[index], 0), sem="relaxed")


@triton.jit
def _affected(lows: tl.tensor, highs: tl.tensor, side: tl.tensor, was_tallied: tl.tensor) -> tl.tuple:
    """Along one axis, the range of the pixels whose windows hold any pixel of these boxes."""
    low, high = tl.maximum(tl.min(lows, 0) - REACH, 0), tl.minimum(tl.max(highs, 0) + REACH, side)
    return tl.where(was_tallied, low, 0), tl.where(was_tallied, high, side)


@triton.jit
def _walk_down(
    region: tl.tuple,
    paint: tl.tuple,
    pictures: tl.tuple,
    painted: tl.tensor,
    tallies: tl.tensor,
    KEEPS_TALLIES: tl.constexpr,
) -> tl.tuple:
    """Paint and recount a region of a strip. Returns what each lane adds to the totals.

    Row `y` is painted as it enters the window, whose middle row is then recounted. Past a border, the pictures repeat.
    """
    xs, is_owned, top, bottom, height, width, was_tallied = region
    tops, bottoms, shapes, brush, colour = paint
    columns, has_window = clip(xs, 0, width - 1), (xs >= REACH) & (xs < width - REACH)
    own_top, own_bottom = tl.where(is_owned, top, FAR), tl.where(is_owned, bottom, -FAR)
    tallied_top, zeros = tl.where(was_tallied, own_top, FAR), tl.zeros([LANES], tl.int32)
    window, sums = repeated((zeros, zeros), WINDOW), repeated((zeros, zeros, zeros), 3)
    ssim, error, in_both, in_either, squared_error, ink = zeros.to(tl.int64), zeros, zeros, zeros, zeros, zeros

    y = top - REACH
    following = _read_row(pictures, tallies, y, columns, tallied_top, region)
    while y < bottom + REACH:
        ys = ()
        for row in tl.static_range(WEIGHED_ROWS):
            ys += (clip(y + row, 0, height - 1),)
        weights = weigh_rows(shapes, (tops <= ys[WEIGHED_ROWS - 1]) & (bottoms > ys[0]), brush, columns, ys)
        last = tl.minimum(y + WEIGHED_ROWS, bottom + REACH)
        while y < last:
            at, pixels, old = following
            following = _read_row(pictures, tallies, y + 1, columns, tallied_top, region)  # it arrives meanwhile
            middle, is_kept = y - REACH, (y >= own_top) & (y < own_bottom)
            pairs, more, more_squares = _paint_row(pixels, painted, at, is_kept, colour, weights[0], was_tallied)
            error += tl.where(is_kept, more, 0)
            squared_error += tl.where(is_kept, more_squares, 0)
            ink += tl.where(is_kept, ink_of(weights[0]), 0)
            window, sums = slide(window, sums, pairs)

            if middle >= top:
                new = tally_of(window, sums, has_window & (middle >= REACH) & (middle < height - REACH))
                if KEEPS_TALLIES:
                    tl.store(tallies + (middle * width + xs), new, is_owned)
                ssim_change, both_change, either_change = tally_changes(old, tl.where(is_owned, new, 0))
                ssim, in_both, in_either = ssim + ssim_change, in_both + both_change, in_either + either_change
            weights, y = shifted(weights, weights[0]), y + 1
    return ssim, error, in_both, in_either, squared_error, ink


@triton.jit
def _read_row(
    pictures: tl.tuple, tallies: tl.tensor, y: tl.tensor, columns: tl.tensor, tallied_top: tl.tensor, region: tl.tuple
) -> tl.tuple:
    """Where row `y` lies in a picture, each channel's values in both pictures, and the tallies of the middle row."""
    _, _, _, bottom, height, width, _ = region
    at, middle, pixels = (clip(y, 0, height - 1) * width + columns) * 3, tl.minimum(y - REACH, bottom - 1), ()
    for channel in tl.static_range(3):
        drawn, wanted = tl.load(pictures[0] + at + channel), tl.load(pictures[1] + at + channel)
        pixels += ((drawn.to(tl.int32), wanted.to(tl.int32)),)
    return at, pixels, tl.load(tallies + (middle * width + columns), middle >= tallied_top, 0)


@triton.jit
def _paint_row(
    pixels: tl.tuple,
    painted: tl.tensor,
    at: tl.tensor,
    is_kept: tl.tensor,
    colour: tl.tuple,
    weights: tl.tensor,
    was_tallied: tl.tensor,
) -> tl.tuple:
    """Returns the row's pairs of red, green and blue, and what it adds to the error and to the squared error."""
    pairs, error, squared_error = (), 0, 0
    for channel in tl.static_range(3):
        old, wanted = pixels[channel]
        new = rounded(old.to(tl.float32) + (colour[channel] - old.to(tl.float32)) * weights)
        if painted is not None:
            tl.store(painted + at + channel, new.to(tl.uint8), is_kept)
        gap, old_gap = new - wanted, tl.where(was_tallied, old - wanted, 0)
        error += tl.abs(gap) - tl.abs(old_gap)
        squared_error += gap * gap - old_gap * old_gap
        pairs += (new | wanted << 16,)
    return pairs, error, squared_error
