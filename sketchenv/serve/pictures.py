"""The pictures in a client's reply, which are measured before they are decoded."""

import base64
import contextlib
import io
import re
from collections.abc import Iterator

from fastapi import HTTPException
from PIL import Image

from sketchenv.canvas.images import load_image
from sketchenv.serve import wire
from sketchenv.serve.limits import ServerLimits

_IMAGES_FIELD = re.compile(rb'"images"\s*+:\s*+\[(?:\s*+"(?:[^"\\]++|\\.)*+"\s*+,?){1,%d}\s*+\]' % wire.MOST_IMAGES)


def check_body(body: bytes, limits: ServerLimits) -> None:
    """Refuse with 413 a request that is too long. It is not parsed, for a megabyte of numbers takes long."""
    field = _IMAGES_FIELD.search(body)
    of_pictures = field.end() - field.start() if field else 0
    if of_pictures > limits.max_picture_bytes:
        raise HTTPException(413, f"a reply's images may have {limits.max_picture_bytes:,} bytes, in base64")
    if len(body) - of_pictures > limits.max_body:
        raise HTTPException(413, f"a request may have {limits.max_body:,} bytes, beside {wire.MOST_IMAGES} images")


def check_pixels(step: wire.StepBody, limits: ServerLimits) -> None:
    """Refuse a `step` with too large a picture, by its file's header."""
    for encoded in step.images:
        with _opened(encoded) as picture:
            if picture.width * picture.height > limits.max_picture_pixels:
                size = f"{picture.width:,} by {picture.height:,}"
                raise HTTPException(413, f"an image may have {limits.max_picture_pixels:,} pixels, not {size}")


def decoded(encoded: str) -> Image.Image:
    """The picture of a file in base64. Refuses a damaged one with 422."""
    with _opened(encoded) as picture:
        return Image.fromarray(load_image(picture))


@contextlib.contextmanager
def _opened(encoded: str) -> Iterator[Image.Image]:
    try:
        yield Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG", "JPEG"])
    except Image.DecompressionBombError:
        raise HTTPException(413, "an image has far too many pixels") from None
    except (OSError, SyntaxError, ValueError):
        raise HTTPException(422, "an image must be a whole PNG or JPEG file, in base64") from None
