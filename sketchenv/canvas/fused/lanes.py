"""What kernels of a single warp are made of. Their vectors have 32 lanes, and a gather across those is one shuffle."""

import triton
import triton.language as tl

LANES = tl.constexpr(32)
IS_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def beside(values: tl.tensor, offset: tl.constexpr) -> tl.tensor:
    """For each lane, the value that lies `offset` lanes to its right. The ends wrap round."""
    return tl.gather(values, (tl.arange(0, LANES) + offset) & (LANES - 1), 0)


@triton.jit
def broadcast(values: tl.tensor, index: tl.tensor) -> tl.tensor:
    """`values[index]`, in every lane."""
    return tl.gather(values, tl.zeros([LANES], tl.int32) + index, 0)


@triton.jit
def clip(values: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    """`values`, kept from `low` to `high`."""
    return tl.minimum(tl.maximum(values, low), high)


@triton.jit
def rounded(values: tl.tensor) -> tl.tensor:
    """The nearest int32 to float32 `values` from 0 to 2^23. Halves go to the even neighbour.

    From 2^23 on a float32 has no fraction, so the sum is rounded, and its low bits are the result.
    """
    return (values + 8388608.0).to(tl.int32, bitcast=True) & 0x7FFFFF


@triton.jit
def square_root(values: tl.tensor) -> tl.tensor:
    """`tl.sqrt_rn`, for values of at least 1e-30, without the branch that keeps rows from overlapping."""
    if IS_INTERPRETED:  # where `fma` rounds twice
        root = tl.sqrt_rn(values)
    else:
        inverse = tl.rsqrt(values)
        root = values * inverse
        root = tl.fma(tl.fma(-root, root, values), 0.5 * inverse, root)
    return root


@triton.jit
def quotient(numerator: tl.tensor, denominator: tl.tensor) -> tl.tensor:
    """`tl.div_rn` in the same way, for values far from the ends of float32's range."""
    if IS_INTERPRETED:
        result = tl.div_rn(numerator, denominator)
    else:
        inverse = 1 / denominator
        inverse = tl.fma(tl.fma(-denominator, inverse, 1.0), inverse, inverse)
        result = numerator * inverse
        result = tl.fma(tl.fma(-denominator, result, numerator), inverse, result)
    return result


@triton.jit
def repeated(item: tl.tensor, count: tl.constexpr) -> tl.tuple:
    """A tuple that holds `item` `count` times."""
    items = ()
    for _ in tl.static_range(count):
        items += (item,)
    return items


@triton.jit
def shifted(items: tl.tuple, last: tl.tensor) -> tl.tuple:
    """`items` without the first, and then `last`."""
    rest = ()
    for index in tl.static_range(1, len(items)):
        rest += (items[index],)
    rest += (last,)
    return rest


@triton.jit
def added(these: tl.tuple, those: tl.tuple) -> tl.tuple:
    """The sums of two tuples, item by item."""
    sums = ()
    for index in tl.static_range(len(these)):
        sums += (these[index] + those[index],)
    return sums
