import numpy as np
import pytest
import torch

import sketchenv
from sketchenv.envs.easel.references import bundled
from sketchenv.training.differentiable import draw_stroke, similarity


@pytest.mark.parametrize("shape", [(16, 16), (50, 83)])
def test_pixels_are_those_of_the_numba_path(rng, device, shape):
    strokes = rng.random((96, 13), np.float32)
    strokes[:16, 4:6] = strokes[:16, :2]  # hairpins
    strokes[16:32, 2:6] = np.tile(strokes[16:32, :2], 2)  # dots
    strokes[8:24, 8] = strokes[8:24, 6]
    strokes[32:48] = strokes[32:48].round()
    canvases = rng.integers(0, 256, (96, *shape, 3), np.uint8)
    tracked = torch.tensor(strokes, device=device, requires_grad=True)
    drawn = draw_stroke(torch.tensor(canvases, device=device).float(), tracked)
    gaps = abs(drawn.detach().cpu().numpy() - list(map(sketchenv.draw_stroke, canvases, strokes)))
    assert (gaps > 0.01).mean() < 1e-3
    assert (gaps > 1.01).mean() < 1e-5  # where two cones tie to within rounding, either opacity may win
    assert torch.autograd.grad(drawn.sum(), tracked)[0].isfinite().all()


def test_the_score_is_that_of_the_numba_path(rng, device):
    images = np.stack([bundled("photos/test").load(index, (40, 57)) for index in range(8)])
    images[6:] = rng.integers(253, 256, images[6:].shape)
    ours = similarity(*(torch.tensor(side, device=device).float() for side in (images[::2], images[1::2])))
    expected = list(map(sketchenv.similarity, images[::2], images[1::2]))
    assert torch.stack(ours, 1).cpu().numpy() == pytest.approx(np.array(expected), abs=1e-5)


@pytest.mark.parametrize("softness", [1, 3])
def test_gradients_match_finite_differences(rng, device, softness):
    canvas, reference = torch.tensor(rng.random((2, 3, 18, 21, 3)) * 255, device=device)
    strokes = torch.tensor(rng.uniform(0.1, 0.9, (3, 13)), device=device, requires_grad=True)

    def score(strokes):
        return similarity(draw_stroke(canvas, strokes, softness, quantise=False), reference, edge_softness=0.2).score

    assert torch.autograd.gradcheck(score, strokes, eps=1e-7, atol=1e-6, nondet_tol=1e-9)
