import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sketchenv.canvas.resample import resample
from sketchenv.envs.easel.references import training_photo

share = st.floats(0, 1)


@given(st.integers(16, 300), st.integers(16, 300), st.floats(0.6, 1), share, share, st.booleans())
def test_equal_to_pillows_bilinear_resize(height, width, scale, down, across, mirror):
    photo = training_photo(5)
    zoom = min(photo.shape[0] / height, photo.shape[1] / width) * scale * 0.9999
    top, left = down * 0.999 * (photo.shape[0] - height * zoom), across * 0.999 * (photo.shape[1] - width * zoom)
    box = left, top, left + width * zoom, top + height * zoom
    expected = np.asarray(Image.fromarray(photo).resize((width, height), Image.Resampling.BILINEAR, box))
    ours = resample(photo, top, left, zoom, (height, width), mirror)
    assert abs(ours[:, :: -1 if mirror else 1].astype(int) - expected).max() <= 1
