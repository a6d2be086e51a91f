"""Crops, scales and mirrors many photographs at once."""

import triton
import triton.language as tl

from sketchenv.canvas.fused.lanes import clip, rounded

CROP_FIELDS = tl.constexpr(7)


@triton.jit(do_not_specialize=["height", "width"])
def resample(crops: tl.tensor, pictures: tl.tensor, height: tl.int32, width: tl.int32, BLOCK: tl.constexpr) -> None:
    """As `canvas.resample`, for each row of `crops`, into `pictures`. A program makes a square of one picture's values.

    A crop is float64: its photograph's address (as the bits of an int64), height and width, and then `top`, `left`,
    `zoom` and `mirror`.
    """
    number = tl.program_id(0).to(tl.int64)
    crop = crops + number * CROP_FIELDS
    photo = tl.load(crop).to(tl.int64, bitcast=True).to(tl.pointer_type(tl.uint8))
    photo_height, photo_width = tl.load(crop + 1).to(tl.int32), tl.load(crop + 2).to(tl.int32)
    top, left, zoom, mirror = tl.load(crop + 3), tl.load(crop + 4), tl.load(crop + 5), tl.load(crop + 6)

    ys = tl.minimum(tl.program_id(1) * BLOCK + tl.arange(0, BLOCK), height - 1)[:, None]
    values = tl.minimum(tl.program_id(2) * BLOCK + tl.arange(0, BLOCK), 3 * width - 1)[None, :]
    xs = tl.where(mirror > 0, width - 1 - values // 3, values // 3)
    first_row, row_taps, row_triangle, row_mass = _taps(top, zoom, ys, photo_height)
    first_column, column_taps, column_triangle, column_mass = _taps(left, zoom, xs, photo_width)

    blend, column = tl.zeros([BLOCK, BLOCK], tl.float32), first_column
    while column_taps > 0:
        line, row, rows_left = tl.zeros([BLOCK, BLOCK], tl.float32), first_row, row_taps
        while rows_left > 0:
            source = tl.load(photo + (row * photo_width + column) * 3 + values % 3).to(tl.float32)
            line += source * (_weight(row, row_triangle) / row_mass).to(tl.float32)
            row, rows_left = row + 1, rows_left - 1
        blend += line * (_weight(column, column_triangle) / column_mass).to(tl.float32)
        column, column_taps = column + 1, column_taps - 1
    tl.store(pictures + (number * height + ys) * width * 3 + values, rounded(blend).to(tl.uint8))


@triton.jit
def _taps(start: tl.tensor, zoom: tl.tensor, places: tl.tensor, length: tl.tensor) -> tl.tuple:
    """Each new pixel's first source pixel, how many it reads, its triangle of weights, and the sum of those."""
    reach = tl.maximum(zoom, 1.0)
    taps = tl.minimum(tl.ceil(2 * reach).to(tl.int32), length)
    centres = start + (places.to(tl.float64) + 0.5) * zoom - 0.5
    firsts = clip(tl.floor(centres - reach).to(tl.int32) + 1, 0, length - taps)
    mass, tap = tl.zeros_like(centres), 0
    while tap < taps:
        mass += _weight(firsts + tap, (centres, reach))
        tap += 1
    return firsts, taps, (centres, reach), mass


@triton.jit
def _weight(sources: tl.tensor, triangle: tl.tuple) -> tl.tensor:
    centres, reach = triangle
    return tl.maximum(1 - tl.abs(sources.to(tl.float64) - centres) / reach, 0.0).to(tl.float32).to(tl.float64)
