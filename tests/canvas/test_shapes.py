import numpy as np
import pytest
import skimage.draw
import skimage.measure

from sketchenv.canvas.shapes import Drawing, Gradient, ring

BLACK = (0, 0, 0)


def ink(drawing):
    return 1 - drawing.pixels[..., 0] / 255


def test_a_concave_polygon_covers_what_scikit_image_says():
    drawing, star = Drawing(100, 100), ring(0.5, 0.5, [0.45, 0.2] * 5, 0.3)
    drawing.polygon(star, BLACK)
    inside = skimage.measure.grid_points_in_poly((100, 100), np.array(star)[:, ::-1] * 100 - 0.5)
    assert (ink(drawing)[inside] >= 0.49).all()
    assert (ink(drawing)[~inside] <= 0.51).all()


def test_a_turned_ellipse_covers_what_scikit_image_says():
    drawing, inside = Drawing(100, 100), np.zeros((100, 100), bool)
    drawing.ellipse(0.5, 0.4, 0.4, 0.15, BLACK, turn=0.5)
    inside[skimage.draw.ellipse(39.5, 49.5, 15, 40, rotation=-0.5)] = True
    assert (ink(drawing)[inside] >= 0.49).all()
    assert (ink(drawing)[~inside] <= 0.51).all()


def test_a_gradient_is_linear_and_the_square_covers_a_wide_canvas():
    drawing = Drawing(20, 100)
    drawing.background(Gradient(BLACK, (255, 255, 255), (0, 0), (1, 0)))
    assert abs(drawing.pixels[..., 0] - (np.arange(100) + 0.5) * 2.55).max() < 0.51


@pytest.mark.parametrize(
    ("points", "colour"),
    [([], (0, 0, 0)), ([(0, 0)], (0, 0)), ([(np.nan, 0), (1, 1)], (0, 0, 0)), ([(1e300, 0), (0, 1)], (0, 0, 0))],
)
def test_what_would_send_the_kernel_out_of_bounds_is_refused(points, colour):
    with pytest.raises(ValueError, match="a shape"):
        Drawing(16, 16).polygon(points, colour)
