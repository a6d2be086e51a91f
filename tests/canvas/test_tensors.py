import numpy as np
import pytest
import torch
from tensor_batches import awkward_strokes

from sketchenv.canvas import raster, tensors
from sketchenv.canvas.score import apply_stroke, start_painting
from sketchenv.envs.easel.references import bundled


@pytest.mark.parametrize("shape", [(16, 16), (50, 83), (128, 128)])
def test_pixels_and_terms_are_those_of_the_kernels(rng, device, shape):
    strokes = awkward_strokes(rng, 36)
    pictures = np.stack([bundled("photos/test").load(index, shape) for index in range(37)])
    pictures[:3] = rng.integers(253, 256, pictures[:3].shape)  # bright, flat and without edges
    canvases, references = (torch.tensor(each, device=device) for each in (pictures[1:], pictures[:-1]))
    drawn, ink = tensors.paint(canvases, torch.tensor(strokes, device=device))
    terms = torch.cat([tensors.score_terms(drawn, references), ink[:, None]], 1)

    paintings = list(map(start_painting, pictures[:-1], pictures[1:]))
    for painting, stroke in zip(paintings, strokes, strict=True):
        apply_stroke(painting, stroke)
    expected = np.stack([painting.canvas[: shape[0], : shape[1]] for painting in paintings])
    gaps = abs(drawn.cpu().numpy().astype(int) - expected)
    assert gaps.max() <= 1
    assert gaps.mean() < 1e-5
    assert terms.cpu().numpy() == pytest.approx(np.array([painting.terms for painting in paintings]), abs=1e-5)


@pytest.mark.parametrize("shape", [(16, 2048), (300, 300), (2048, 2048)])
def test_no_stroke_has_more_cones_than_there_is_room_for(rng, shape):
    assert max(len(raster.flatten(stroke, *shape)) for stroke in awkward_strokes(rng, 600)) == tensors.most_cones(
        *shape
    )


def test_both_forms_give_the_same_weights(rng):
    strokes = awkward_strokes(rng, 24)
    expected = np.stack([raster.stroke_weights(stroke, 37, 45) for stroke in strokes])
    found = tensors.stroke_weights(torch.tensor(strokes), 37, 45, is_exact=True)
    assert found.numpy() == pytest.approx(expected, abs=1e-5)
