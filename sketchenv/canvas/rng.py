"""Random numbers for kernels. Numba's own generator is shared by all callers on a thread."""

import numpy as np

from sketchenv.canvas.jit import inlined


@inlined
def uniform(rng: np.ndarray) -> float:
    """SplitMix64. `rng` holds one uint64, which any seed may start."""
    rng[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = (rng[0] ^ rng[0] >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) / 2.0**53


@inlined
def below(rng: np.ndarray, count: int) -> int:
    return int(uniform(rng) * count)
