from random import Random

import numpy as np

from sketchenv.canvas.rng import first_draws


def test_first_draws_are_pythons(rng):
    seeds = np.array([0, 1, 2**32 - 1, 2**32, 2**63 - 1, *rng.integers(2**53, size=70), *rng.integers(2**31, size=9)])
    expected = [[generator.random() for _ in range(100)] for generator in map(Random, seeds.tolist())]
    assert first_draws(seeds, 100).tolist() == expected
