import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchenv import draw_stroke

unit = st.sampled_from([0.0, 0.5, 1.0]) | st.floats(0, 1, width=32)
point = st.tuples(unit, unit)
sides = st.tuples(st.integers(16, 45), st.integers(16, 45))


@st.composite
def paths(draw):
    a, b, c = draw(point), draw(point), draw(point)
    dot, hairpin, line, curve = (a, a, a), (a, b, a), (a, a, b), (a, b, c)
    return [value for place in draw(st.sampled_from([dot, hairpin, line, curve, curve])) for value in place]


def white(height, width):
    return np.full((height, width, 3), 255, np.uint8)


def weights(stroke, height, width):
    return 1 - draw_stroke(white(height, width), [*stroke, 0, 0, 0])[..., 0] / 255


@given(paths(), unit, unit, unit, unit, sides)
def test_weights_are_those_of_a_curve_within_the_flattening_tolerance(path, r0, o0, r1, o1, shape):
    stroke = [*path, r0, o0, r1, o1]
    distances, opacity = oracles.stroke_field([*stroke, 0, 0, 0], *shape)
    nearest, slack = distances.min(0), 0.2 + 0.05  # flattening, and the oracle's own sampling
    could_win = distances <= nearest + 2 * slack
    least = np.clip(0.5 - nearest - slack, 0, 1) * np.where(could_win, opacity, 1).min(0)
    most = np.clip(0.5 - nearest + slack, 0, 1) * np.where(could_win, opacity, 0).max(0)
    drawn = weights(stroke, *shape)
    assert (least - 1 / 255 <= drawn).all()
    assert (drawn <= most + 1 / 255).all()


@pytest.mark.parametrize("shape", [(16, 16), (33, 70), (64, 21)])
def test_straight_strokes_need_no_flattening_and_match_brute_force(rng, shape):
    for _ in range(15):
        stroke, canvas = rng.random(13), rng.integers(0, 256, (*shape, 3), np.uint8)
        stroke[2:4] = (stroke[:2] + stroke[4:6]) / 2
        assert abs(draw_stroke(canvas, stroke).astype(int) - oracles.draw_stroke(canvas, stroke)).max() <= 1


def test_curved_strokes_are_close_to_brute_force_on_average(rng):
    for stroke in rng.random((10, 13)):
        canvas = white(64, 64)
        assert abs(draw_stroke(canvas, stroke).astype(int) - oracles.draw_stroke(canvas, stroke)).mean() < 0.6


def test_a_stroke_does_not_darken_where_it_overlaps_itself():
    assert np.unique(weights([0.1, 0.4, 1, 0.5, 0.1, 0.6, 0.8, 0.4, 0.8, 0.4], 64, 64)).max() == pytest.approx(0.4)


@pytest.mark.parametrize("size", [32, 129, 2048])
def test_the_return_leg_of_a_hairpin_wins_the_tie(size):
    drawn = weights([0.13, 0.21, 0.9, 0.77, 0.13, 0.21, 0.2, 0, 0.2, 1], size, size)
    inside = weights([0.13, 0.21, 0.9, 0.77, 0.13, 0.21, 0.2, 1, 0.2, 1], size, size) == 1
    assert drawn[inside].min() >= 0.49


def test_a_dot_takes_the_opacity_of_its_end():
    assert weights([0.5] * 6 + [0.5, 1, 0.5, 0.2], 32, 32)[16, 16] == pytest.approx(0.2)


def test_values_outside_the_box_are_clipped_and_the_input_is_kept(rng):
    canvas, stroke = white(20, 30), rng.normal(0.5, 1, 13) * [1e300, *[1] * 12]
    assert np.array_equal(draw_stroke(canvas, stroke), draw_stroke(canvas, stroke.clip(0, 1)))
    assert (canvas == 255).all()


@pytest.mark.parametrize(
    ("canvas", "stroke", "cause"),
    [
        (white(32, 32), [0.5] * 12, "13 finite"),
        (white(32, 32), [np.nan] * 13, "13 finite"),
        (white(15, 32), [0.5] * 13, "16 to 2048"),
        (white(32, 32) / 255, [0.5] * 13, "uint8"),
    ],
)
def test_bad_input_is_named(canvas, stroke, cause):
    with pytest.raises(ValueError, match=cause):
        draw_stroke(canvas, stroke)
