"""Random numbers for kernels. Numba's own generator is shared by all callers on a thread."""

import numpy as np

from sketchenv.canvas.jit import inlined, kernel


@inlined
def uniform(rng: np.ndarray) -> float:
    """A float in [0, 1), by SplitMix64. `rng` holds the state: one uint64, which any seed may start."""
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (rng[0] ^ (rng[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return (bits >> np.uint64(11)) / 2.0**53  # a float64 holds 53 bits


@inlined
def below(rng: np.ndarray, count: int) -> int:
    """A whole number from 0 to `count - 1`, each as likely as the others."""
    return int(uniform(rng) * count)


@kernel
def first_draws(seeds: np.ndarray, count: int) -> np.ndarray:
    """For each of the `seeds`, from 0 to 2^63, the first `count` values of Python's `Random(seed).random()`, up to 100.

    To seed a `Random` takes 7 microseconds, which a GPU would wait for. This is its Mersenne Twister, for many at once.
    """
    draws, size = np.empty((len(seeds), count)), 624
    for first in range(0, len(seeds), 32):
        some = seeds[first : first + 32]
        low, high = (some & 0xFFFFFFFF).astype(np.uint32), (some >> 32).astype(np.uint32)
        keys = low, np.where(high > 0, high + np.uint32(1), low).astype(np.uint32)  # each word, plus its place
        state, word = np.empty((size, len(some)), np.uint32), 19650218
        for index in range(size):
            state[index], word = word, (1812433253 * (word ^ word >> 30) + index + 1) & 0xFFFFFFFF
        for turn in range(2 * size - 1):
            index = turn % (size - 1) + 1
            before, row, key = state[index - 1 if index > 1 or turn == 0 else size - 1], state[index], keys[turn % 2]
            for lane in range(len(some)):
                mixed = np.uint32(before[lane] ^ before[lane] >> 30)
                if turn < size:
                    row[lane] = (row[lane] ^ np.uint32(mixed * 1664525)) + key[lane]
                else:
                    row[lane] = (row[lane] ^ np.uint32(mixed * 1566083941)) - index
        state[0] = 0x80000000
        for lane, index in np.ndindex(len(some), count):
            upper, lower = _twisted(state, 2 * index, lane) >> 5, _twisted(state, 2 * index + 1, lane) >> 6
            draws[first + lane, index] = (upper * 2**26 + lower) / 2.0**53
    return draws


@inlined
def _twisted(state: np.ndarray, index: int, lane: int) -> int:
    """Output number `index` of a freshly seeded Mersenne Twister."""
    joined = np.int64(state[index, lane] & 0x80000000 | state[index + 1, lane] & 0x7FFFFFFF)
    word = np.int64(state[index + 397, lane]) ^ joined >> 1 ^ (joined & 1) * 0x9908B0DF
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return int(word ^ word >> 18)
