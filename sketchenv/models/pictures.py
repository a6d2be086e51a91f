"""Pictures as they are sent: always PNG, because JPEG would change the task, and at a size that servers accept."""

import hashlib
import math
import threading
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import cachetools
from PIL import Image, ImageOps

from sketchenv.canvas.images import png_base64
from sketchenv.chat.messages import Message, pictures_in

SHORTEST_SIDE = 32  # one patch of Qwen3-VL's. Ollama crashes on less
KEPT_CHARACTERS = 32_000_000  # of the latest pictures in base64
RESIZED = "Some pictures were resized, because the server would have refused them."


class PictureLimits(NamedTuple):
    """The largest picture that a server takes. Sides are in pixels."""

    side: int = 8000
    side_of_many: int = 8000  # in a request with more than `many`
    many: int = 20
    characters: int = 20_000_000  # of one picture in base64


def encode_pictures(messages: Sequence[Message], limits: PictureLimits) -> tuple[list[Message], bool]:
    """The messages with each picture as {"type": "image", "png": base64}, and whether any had to be resized."""
    count = len(pictures_in(messages))
    longest = limits.side if count <= limits.many else limits.side_of_many
    encoded: list[Message] = []
    is_resized = False
    for item in messages:
        content: list[dict[str, Any]] = []
        for block in item["content"]:
            if block["type"] == "image":
                picture = within_limits(block["image"], longest)
                png = _png(picture)
                while len(png) > limits.characters:
                    picture = within_limits(picture, round(0.85 * max(picture.size)))
                    png = _png(picture)
                is_resized |= picture is not block["image"]
                block = {"type": "image", "png": png}
            content.append(block)
        encoded.append({"role": item["role"], "content": content})
    return encoded, is_resized


def _content(picture: Image.Image) -> Hashable:
    return repr((picture.mode, picture.size, picture.getpalette(), picture.info)), hashlib.sha256(
        picture.tobytes()
    ).digest()


@cachetools.cached(cachetools.LRUCache(KEPT_CHARACTERS, len), _content, threading.Lock())
def _png(picture: Image.Image) -> str:
    """A conversation sends most of its pictures again at every turn."""
    return png_base64(picture, fast=True)


def within_limits(picture: Image.Image, longest: int) -> Image.Image:
    """The `picture` itself, or a copy with sides from `SHORTEST_SIDE` to `longest`.

    A thin one has its pixels repeated, and is padded if that would make it too long.
    """
    factor = min(math.ceil(SHORTEST_SIDE / min(picture.size)), min(longest, 2000) // max(picture.size))
    if factor > 1:
        picture = picture.resize((picture.width * factor, picture.height * factor), Image.Resampling.NEAREST)
    if max(picture.size) > longest:
        size = [max(round(side * longest / max(picture.size)), 1) for side in picture.size]
        picture = picture.resize((size[0], size[1]), Image.Resampling.LANCZOS)
    if min(picture.size) < SHORTEST_SIDE:
        right, bottom = (max(SHORTEST_SIDE - side, 0) for side in picture.size)
        picture = ImageOps.expand(picture, (0, 0, right, bottom), "white")
    return picture
