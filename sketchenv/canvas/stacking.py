"""Lays pictures over each other as the channels of one image, averaged down if it is smaller than they are."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from numba.np.arrayobj import populate_array

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.simd import INTEGERS, LANES, lane_numbers, load, take_ticket, where

BLOCK = 16  # pixels that are interleaved at once
SHUFFLED = 16  # bytes, which any CPU shuffles in one instruction. LLVM's code for longer vectors is slower
HALF = LANES // 2  # a vector holds one pixel: the canvas's in its first half, and the reference's in its second
ROUNDS_UP = 1 + 1e-12  # lifts a mean that ends in exactly a half, and no other, over the next whole number
_LINE = types.Array(types.uint8, 1, "C")


@register_jitable
def half_difference(reference: Any, canvas: Any) -> Any:
    """From 0 to 255, and 128 where the two agree. `reference` must have a signed type that is wider than a byte."""
    return (256 + reference - canvas) >> 1


@kernel
def stack(
    canvases: np.ndarray, references: np.ndarray, progress: np.ndarray, stacked: np.ndarray, ticket: np.ndarray
) -> None:
    """Fill `stacked`, uint8 (N, rows, columns, C), from pictures (N, H, W, 3) whose rows are each contiguous.

    C says what it holds before the progress: 4 the canvas, 7 the reference too, and 10 their difference as well.
    Several threads may call it at once, with one `ticket`.
    """
    count, rows, columns, channels = stacked.shape
    height, width = canvases.shape[1], canvases.shape[2]
    ends, per_column = np.empty(columns, np.int64), np.empty(columns)  # where each block ends, and 1 / its width
    for column in range(columns):
        left, right = column * width // columns, (column + 1) * width // columns
        ends[column], per_column[column] = 3 * right, ROUNDS_UP / (right - left)
    sums, lines = np.zeros((2, 3 * width + 2 * LANES), np.int32), np.empty((3, 3 * columns + 1), np.uint8)
    canvas_sums, reference_sums, differences = sums[0], sums[1], lines[2]
    means = lines[0], lines[1]
    index = take_ticket(ticket)
    while index < count:
        level = np.uint8(np.rint(np.float32(255) * progress[index, 0]))
        for row in range(rows):
            pixels = _line(stacked, index, row)
            if rows == height and columns == width:
                canvas, reference = _line(canvases, index, row), _line(references, index, row)
                _stack_line(canvas, reference, differences, level, pixels, channels)
                continue
            top, bottom = row * height // rows, (row + 1) * height // rows
            _sum_rows(canvases, index, top, bottom, canvas_sums)
            if channels > 4:
                _sum_rows(references, index, top, bottom, reference_sums)
            _average_columns(canvas_sums, reference_sums, ends, per_column, 1 / (bottom - top), means)
            _stack_line(means[0], means[1], differences, level, pixels, channels)
        index = take_ticket(ticket)


@inlined
def _sum_rows(pictures: np.ndarray, index: int, top: int, bottom: int, sums: np.ndarray) -> None:
    """The sums begin half a vector into `sums`, so that a load can put the first pixel in its second half."""
    line = _line(pictures, index, top)
    for at in range(np.uint64(len(line))):
        sums[at + np.uint64(HALF)] = line[at]
    for y in range(top + 1, bottom):
        line = _line(pictures, index, y)
        for at in range(np.uint64(len(line))):
            sums[at + np.uint64(HALF)] += line[at]


@inlined
def _average_columns(
    canvas: np.ndarray, reference: np.ndarray, ends: np.ndarray, per_column: np.ndarray, per_row: float, means: Any
) -> None:
    at = 0
    for column in range(np.uint64(len(ends))):
        total, at = _pixel(canvas, reference, at), at + 3
        while at < ends[column]:
            total, at = total + _pixel(canvas, reference, at), at + 3
        _store_scaled(means, 3 * np.int64(column), total, per_column[column] * per_row)


@inlined
def _pixel(canvas: np.ndarray, reference: np.ndarray, at: int) -> Any:
    return where(lane_numbers() < HALF, load(canvas, at + HALF), load(reference, at))


@inlined
def _stack_line(
    canvas: np.ndarray,
    reference: np.ndarray,
    differences: np.ndarray,
    level: np.uint8,
    pixels: np.ndarray,
    channels: int,
) -> None:
    columns = len(pixels) // channels
    if channels == 4:
        _interleave((canvas,), level, pixels, columns)
    elif channels == 7:
        _interleave((canvas, reference), level, pixels, columns)
    else:
        for at in range(np.uint64(3 * columns)):
            differences[at] = half_difference(np.int16(reference[at]), canvas[at])
        _interleave((canvas, reference, differences), level, pixels, columns)


@inlined
def _interleave(lines: Any, level: np.uint8, pixels: np.ndarray, columns: int) -> None:
    if columns < BLOCK:
        for x in range(columns):
            _interleave_pixel(lines, level, pixels, x)
        return
    for x in range(0, columns, BLOCK):
        _interleave_block(lines, level, pixels, min(x, columns - BLOCK))  # the last may overlap the one before


def _bytes_at(context: Any, builder: Any, line: Any, index: Any, count: int) -> Any:
    address = builder.gep(context.make_array(_LINE)(context, builder, line).data, [index])
    return builder.bitcast(address, ir.VectorType(ir.IntType(8), count).as_pointer())


def _picked(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


def _repeated(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, ir.IntType(32)(0))
    return _picked(builder, one, one, [0] * count)


def _interleaver(count: int) -> Any:
    """An intrinsic that writes `count` pixels from `x` on. Each has three bytes of each line, and then the `level`."""

    def interleave(typing: Any, lines: Any, level: Any, pixels: Any, x: Any) -> Any:
        channels = 3 * len(lines) + 1

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            def bytes_at(line: Any, per_pixel: int, offset: int, length: int) -> Any:
                index = builder.add(builder.mul(args[3], args[3].type(per_pixel)), args[3].type(offset))
                return _bytes_at(context, builder, line, index, length)

            written, read = min(SHUFFLED, channels * count), min(SHUFFLED, 3 * count)
            for first in range(0, channels * count, written):
                places = [divmod(place, channels) for place in range(first, first + written)]
                start, result = min(3 * places[0][0], 3 * count - read), _repeated(builder, args[1], written)
                for number, line in enumerate(cgutils.unpack_tuple(builder, args[0])):
                    rgb = builder.load(bytes_at(line, 3, start, read), align=1)
                    spread = _picked(builder, rgb, rgb, [3 * pixel + channel % 3 - start for pixel, channel in places])
                    is_its = [channel // 3 == number for _, channel in places]
                    result = _picked(builder, result, spread, [at + written * own for at, own in enumerate(is_its)])
                builder.store(result, bytes_at(args[2], channels, first, written), align=1)

        return types.void(lines, types.uint8, pixels, types.intp), emit

    return intrinsic(interleave)


_interleave_block, _interleave_pixel = _interleaver(BLOCK), _interleaver(1)


@intrinsic
def _store_scaled(typing: Any, lines: Any, at: Any, vector: Any, factor: Any) -> Any:
    """Round `vector * factor` to bytes, and write a half to each of two lines. A large block's sum needs float64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        doubles = ir.VectorType(ir.DoubleType(), LANES)
        scaled = builder.fmul(builder.sitofp(args[2], doubles), _repeated(builder, args[3], LANES))
        whole = builder.fptosi(builder.fadd(scaled, ir.Constant(doubles, [0.5] * LANES)), args[2].type)
        narrow = builder.trunc(whole, ir.VectorType(ir.IntType(8), LANES))
        for line, first in zip(cgutils.unpack_tuple(builder, args[0]), (0, HALF), strict=True):
            half = _picked(builder, narrow, narrow, [*range(first, first + HALF)])
            builder.store(half, _bytes_at(context, builder, line, args[1], HALF), align=1)

    return types.void(lines, types.intp, INTEGERS, types.float64), emit


@intrinsic
def _line(typing: Any, images: Any, index: Any, y: Any) -> Any:
    """The bytes of a contiguous row of (N, H, W, C) `images`, as a borrowed view over which loops vectorise."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole, view = context.make_array(images)(context, builder, args[0]), context.make_array(_LINE)(context, builder)
        shape, strides = cgutils.unpack_tuple(builder, whole.shape), cgutils.unpack_tuple(builder, whole.strides)
        offset = builder.add(builder.mul(args[1], strides[0]), builder.mul(args[2], strides[1]))
        data, length = cgutils.pointer_add(builder, whole.data, offset), builder.mul(shape[2], shape[3])
        populate_array(view, data=data, shape=[length], strides=[whole.itemsize], itemsize=whole.itemsize, meminfo=None)
        return view._getvalue()

    return _LINE(images, types.intp, types.intp), emit
