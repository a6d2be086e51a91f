import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchenv import similarity
from sketchenv.canvas.score import apply_stroke, start_painting
from sketchenv.envs.easel.references import bundled

unit = st.sampled_from([0.0, 1.0]) | st.floats(0, 1, width=32)
strokes = st.lists(st.lists(unit, min_size=13, max_size=13), min_size=1, max_size=6)


@given(strokes, st.integers(16, 70), st.integers(16, 70), st.integers(0, 39))
def test_rescoring_equals_scoring_afresh_and_scikit_image(strokes, height, width, photo):
    reference = bundled("photos/test").load(photo, (height, width))
    painting = start_painting(reference, np.full_like(reference, 255))
    for stroke in strokes:
        apply_stroke(painting, np.array(stroke, np.float32))
    canvas = painting.canvas[:height, :width].copy()
    assert tuple(painting.terms[:4]) == similarity(canvas, reference)
    assert painting.terms[:4] == pytest.approx(oracles.similarity(canvas, reference), abs=1e-6)


def test_the_score_does_not_drift(rng):
    reference = bundled("photos/test").load(3, (128, 128))
    painting = start_painting(reference, np.full_like(reference, 255))
    for stroke in rng.random((20_000, 13), np.float32) ** 2:
        apply_stroke(painting, stroke)
    assert tuple(painting.terms[:4]) == similarity(painting.canvas[:128], reference)


@pytest.mark.parametrize("shape", [(16, 16), (16, 2048), (2048, 17), (1024, 1280)])
def test_extreme_sizes(rng, shape):
    canvas, reference = rng.integers(0, 2, (2, *shape, 3), np.uint8) * 255
    assert similarity(canvas, reference) == pytest.approx(oracles.similarity(canvas, reference), abs=1e-6)


@pytest.mark.parametrize(("low", "high"), [(253, 256), (0, 2), (255, 256)])
def test_nearly_flat_images_lose_no_precision(rng, low, high):
    canvas, reference = rng.integers(low, high, (2, 40, 40, 3), np.uint8)
    assert similarity(canvas, reference) == pytest.approx(oracles.similarity(canvas, reference), abs=1e-6)


def test_strided_and_read_only_images_work(rng):
    canvas, reference = rng.integers(0, 256, (2, 40, 60, 3), np.uint8)[:, ::-1, ::2]
    canvas.flags.writeable = False
    assert similarity(canvas, reference) == similarity(canvas.copy(), reference.copy())


def test_unequal_shapes_are_refused():
    with pytest.raises(ValueError, match="shape"):
        similarity(np.zeros((16, 16, 3), np.uint8), np.zeros((16, 17, 3), np.uint8))
