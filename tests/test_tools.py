import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sketchenv.core import InvalidCall
from sketchenv.envs.easel.brush import BRUSH

CALL = {
    "start": [120, 80],
    "control": [500, 300],
    "end": [880, 80],
    "radius": [200, 100],
    "opacity": [1000, 900],
    "color": [255, 51, 0],
}
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
)


def test_a_call_becomes_the_papers_vector_and_back():
    array = BRUSH.to_array(BRUSH.validate(CALL), 13)
    assert np.array_equal(array, np.float32([0.12, 0.08, 0.5, 0.3, 0.88, 0.08, 0.2, 1, 0.1, 0.9, 1, 0.2, 0]))
    assert BRUSH.from_array(array).arguments == CALL


def test_numbers_may_be_strings_or_whole_floats():
    assert BRUSH.validate({**CALL, "start": ["120", 80.0], "end": np.array([880, 80])}) == CALL


@pytest.mark.parametrize(
    ("change", "hint"),
    [
        ({"start": [1001, 0]}, "0 to 1000"),
        ({"start": [0.1, 0.9]}, "scale of 0 to 1"),
        ({"opacity": [1.0, 1.0]}, "scale of 0 to 1"),
        ({"start": [0, 0], "control": [0, 1], "end": [1, 1]}, "scale of 0 to 1"),
        ({"color": [1, 2]}, "3 integers"),
        ({"radius": [True, 5]}, "integers"),
        ({"radius": [10.5, 5]}, "integers"),
        ({"width": 3}, "unknown 'width'"),
    ],
)
def test_mistakes_are_explained(change, hint):
    with pytest.raises(InvalidCall, match=hint):
        BRUSH.validate({**CALL, **change})


@given(st.sampled_from(list(CALL)), json_values)
def test_any_value_is_either_in_range_or_refused(name, value):
    try:
        array = BRUSH.to_array(BRUSH.validate({**CALL, name: value}), 13)
    except InvalidCall as mistake:
        assert name in str(mistake)
    else:
        assert ((array >= 0) & (array <= 1)).all()


def test_schema_and_prompt_come_from_the_declaration():
    colour = BRUSH.schema()["properties"]["color"]
    assert (colour["minItems"], colour["items"]) == (3, {"type": "integer", "minimum": 0, "maximum": 255})
    assert all(name in BRUSH.prompt() for name in CALL)
