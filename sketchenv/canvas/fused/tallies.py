"""The score's integer tallies for one row of 32 pixels, and the terms that their totals make.

A *pair* holds a value of the canvas in its low 16 bits, and the reference's in its high 16. Sums of a few dozen do not
carry from one half to the other, so one addition or shuffle serves both pictures.

A pixel's *tally* is the SSIM of the window about it, times four, plus 2 if both pictures have an edge there, plus 1 if
either has.
"""

import triton
import triton.language as tl

from sketchenv.canvas import raster, score
from sketchenv.canvas.fused.lanes import added, beside, quotient, rounded, shifted

WINDOW, AREA, EDGE_THRESHOLD = tl.constexpr(score.WINDOW), tl.constexpr(score.AREA), tl.constexpr(score.EDGE_THRESHOLD)
LUMINANCE_FLOOR, CONTRAST_FLOOR = tl.constexpr(score.LUMINANCE_FLOOR), tl.constexpr(score.CONTRAST_FLOOR)
SSIM_UNIT, INK_UNIT = tl.constexpr(score.SSIM_UNIT), tl.constexpr(raster.INK_UNIT)
SSIM_WEIGHT, L1_WEIGHT, EDGE_WEIGHT = (tl.constexpr(weight) for weight in score.WEIGHTS)
REACH = tl.constexpr(score.WINDOW // 2)
BYTES = tl.constexpr(0x00FF00FF)  # of a pair
TOTALS = tl.constexpr(6)  # those of `score.Painting.totals`, and then the ink. There are as many terms


@triton.jit
def slide(window: tl.tuple, sums: tl.tuple, pairs: tl.tuple) -> tl.tuple:
    """Move a window down by the row whose red, green and blue are `pairs`. Returns the new window and sums.

    `window` holds seven rows, each as two words: red with green, and blue with grey. `sums` holds each channel's
    moments, summed over those rows.
    """
    red_and_green, blue_and_grey = window[0]
    leaving, slid = (red_and_green & BYTES, red_and_green >> 8 & BYTES, blue_and_grey & BYTES), ()
    for channel in tl.static_range(3):
        values, products, squares = _moments(leaving[channel])
        slid += (added(added(sums[channel], _moments(pairs[channel])), (-values, -products, -squares)),)
    return shifted(window, (pairs[0] | pairs[1] << 8, pairs[2] | _luma(pairs) << 8)), slid


@triton.jit
def tally_of(window: tl.tuple, sums: tl.tuple, has_window: tl.tensor) -> tl.tensor:
    """The tallies of a window's middle row. SSIM counts where a pixel `has_window`, away from the borders."""
    ssim = tl.where(has_window, _window_ssim(sums[0]) + _window_ssim(sums[1]) + _window_ssim(sums[2]), 0)
    greys = ()
    for row in tl.static_range(REACH - 1, REACH + 2):
        greys += (window[row][1] >> 8 & BYTES,)
    in_both, in_either = _edges(greys[0], greys[1], greys[2])
    return 4 * ssim + 2 * in_both + in_either


@triton.jit
def tally_changes(old: tl.tensor, new: tl.tensor) -> tl.tuple:
    """What new tallies add to SSIM, to the edges in both pictures, and to those in either."""
    return (new >> 2) - (old >> 2), (new >> 1 & 1) - (old >> 1 & 1), (new & 1) - (old & 1)


@triton.jit
def _moments(pairs: tl.tensor) -> tl.tuple:
    """What SSIM sums over a window: the pairs, their products, and their squares' sums."""
    drawn, wanted = pairs & 0xFFFF, pairs >> 16
    return pairs, drawn * wanted, drawn * drawn + wanted * wanted


@triton.jit
def _window_ssim(columns: tl.tuple) -> tl.tensor:
    """One channel's SSIM in fixed point, for the window about each lane. `columns` sums the moments over its rows."""
    sums = _across_window(columns[0])
    drawn, wanted = sums & 0xFFFF, sums >> 16
    agreement, energy = 2 * drawn * wanted, drawn * drawn + wanted * wanted
    covariance = 2 * AREA * _across_window(columns[1]) - agreement
    variances = AREA * _across_window(columns[2]) - energy
    numerator = (agreement.to(tl.float32) + LUMINANCE_FLOOR) * (covariance.to(tl.float32) + CONTRAST_FLOOR)
    denominator = (energy.to(tl.float32) + LUMINANCE_FLOOR) * (variances.to(tl.float32) + CONTRAST_FLOOR)
    ssim = quotient(numerator, denominator) * SSIM_UNIT

    size = tl.abs(ssim)
    whole = tl.where(size < 8388608.0, (size + 8388608.0) - 8388608.0, size)  # as in `rounded`
    return tl.where(ssim < 0, -whole, whole).to(tl.int32)


@triton.jit
def _across_window(values: tl.tensor) -> tl.tensor:
    threes = beside(values, -1) + values + beside(values, 1)
    return beside(threes, -2) + values + beside(threes, 2)


@triton.jit
def _luma(channels: tl.tuple) -> tl.tensor:
    """The pairs of grey for pairs of red, green and blue."""
    drawn = _grey(channels[0] & 0xFFFF, channels[1] & 0xFFFF, channels[2] & 0xFFFF)
    return drawn | _grey(channels[0] >> 16, channels[1] >> 16, channels[2] >> 16) << 16


@triton.jit
def _grey(red: tl.tensor, green: tl.tensor, blue: tl.tensor) -> tl.tensor:
    return (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16


@triton.jit
def _edges(above: tl.tensor, level: tl.tensor, below: tl.tensor) -> tl.tuple:
    """From three rows of grey pairs: 1 where both pictures have an edge, and 1 where either has."""
    smoothed, fall = above + 2 * level + below, below - above
    bias: tl.constexpr = 1024  # keeps each half of a difference above zero
    across = beside(smoothed, 1) - beside(smoothed, -1) + bias * 0x10001
    down = beside(fall, -1) + 2 * fall + beside(fall, 1) + bias * 0x10001
    drawn = _is_edge((across & 0xFFFF) - bias, (down & 0xFFFF) - bias)
    wanted = _is_edge((across >> 16) - bias, (down >> 16) - bias)
    return (drawn & wanted).to(tl.int32), (drawn | wanted).to(tl.int32)


@triton.jit
def _is_edge(across: tl.tensor, down: tl.tensor) -> tl.tensor:
    return across * across + down * down > EDGE_THRESHOLD


@triton.jit
def ink_of(weights: tl.tensor) -> tl.tensor:
    """The ink that `weights` use, in fixed point."""
    return rounded(weights * INK_UNIT)


@triton.jit
def terms_of(totals: tl.tensor, height: tl.tensor, width: tl.tensor) -> tl.tuple:
    """The six float64 terms of `score.Painting`, for a pointer to a painting's totals, or a vector of pointers."""
    counted = ()
    for index in tl.static_range(TOTALS):
        counted += (tl.load(totals + index).to(tl.float64),)
    ssim_total, error, in_both, in_either, squared_error, ink = counted
    pixels, windows = (height * width).to(tl.float64), ((height - WINDOW + 1) * (width - WINDOW + 1)).to(tl.float64)
    ssim, l1 = ssim_total / (windows * (SSIM_UNIT * 3)), error / (pixels * (255 * 3))
    edge_iou = tl.where(in_either > 0, in_both / tl.maximum(in_either, 1.0), 1.0)
    weighted = ssim * SSIM_WEIGHT + (1 - l1) * L1_WEIGHT + edge_iou * EDGE_WEIGHT
    return weighted, ssim, l1, edge_iou, squared_error / (pixels * (255 * 255 * 3)), ink / (pixels * INK_UNIT)


@triton.jit(do_not_specialize=["count", "height", "width"])
def write_terms(
    totals: tl.tensor, terms: tl.tensor, count: tl.int64, height: tl.int32, width: tl.int32, BLOCK: tl.constexpr
) -> None:
    """Turn `count` rows of `totals` into rows of `terms`."""
    rows = tl.minimum(tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK), count - 1)
    found = terms_of(totals + rows * TOTALS, height, width)
    for index in tl.static_range(TOTALS):
        tl.store(terms + rows * TOTALS + index, found[index])
