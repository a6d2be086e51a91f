"""Random numbers for kernels. Numba's own generator is shared by all callers on a thread."""

import numpy as np

from sketchenv.canvas.jit import inlined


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
