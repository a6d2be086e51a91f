"""The pictures in a server's answer. A link is never fetched, and a bad picture costs the reply nothing else."""

import base64
import io
import re
from collections.abc import Sequence
from typing import Any

from PIL import Image

from sketchenv.canvas.images import load_image
from sketchenv.chat.messages import Reply
from sketchenv.models.pictures import SHORTEST_SIDE

MOST_PICTURES, MOST_PIXELS, MOST_BYTES = 4, 20_000_000, 50_000_000
FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
A_LINK = "A reply gave a link in place of a picture, and links are never fetched."
UNREADABLE = "A reply's picture was not kept: it was missing, corrupt, or not a PNG, JPEG, WebP or GIF."
TOO_LARGE = f"A reply's picture was not kept: it was over {MOST_PIXELS:,} pixels or {MOST_BYTES:,} bytes."
TOO_MANY = f"A reply held over {MOST_PICTURES} pictures, and only its last {MOST_PICTURES} were kept."
_INLINE_PICTURE = re.compile(r"data:image/\w+;base64,[\w+/=]{64,}")
_LINK = re.compile(r"\w+://")


class _NotKept(Exception):
    """Its text is the note that says why."""


def with_pictures(reply: Reply, sources: Sequence[Any]) -> Reply:
    """The `reply` with the pictures of these `sources`, which should each be base64 or a data URL.

    One that cannot be kept is counted in `pictures`, and `notes` says why.
    """
    images, notes = list(reply.images), list(reply.notes)
    if len(images) + len(sources) > MOST_PICTURES:
        notes.append(TOO_MANY)
    for source in sources[-MOST_PICTURES:]:
        try:
            images.append(_decoded(source))
        except _NotKept as cause:
            notes.append(str(cause))
    kept = images[-MOST_PICTURES:]
    lost = reply.pictures + len(reply.images) + len(sources) - len(kept)
    return reply.model_copy(update={"images": kept, "pictures": lost, "notes": list(dict.fromkeys(notes))})


def with_inline_pictures(reply: Reply) -> Reply:
    """The `reply` with the data URLs in its text, where some gateways put pictures, moved to its `images`."""
    sources = _INLINE_PICTURE.findall(reply.text)
    if not sources:
        return reply
    moved = with_pictures(reply.model_copy(update={"text": _INLINE_PICTURE.sub("", reply.text)}), sources)
    # A language model can recite a tiny picture, which is no drawing.
    drawn = [picture for picture in moved.images if min(picture.size) >= SHORTEST_SIDE]
    moved = moved.model_copy(update={"images": drawn, "pictures": moved.pictures + len(moved.images) - len(drawn)})
    return billed_as_picture(moved) if drawn else moved


def billed_as_picture(reply: Reply) -> Reply:
    """Unless the server has said how many output tokens are pictures', all but the reasoning count as that."""
    tokens = reply.image_output_tokens or max(reply.output_tokens - reply.reasoning_tokens, 0)
    return reply.model_copy(update={"image_output_tokens": tokens})


def _decoded(source: Any) -> Image.Image:
    if not isinstance(source, str):
        raise _NotKept(UNREADABLE)
    if _LINK.match(source):
        raise _NotKept(A_LINK)
    encoded = source.rpartition(",")[2]
    if len(encoded) * 3 // 4 > MOST_BYTES:
        raise _NotKept(TOO_LARGE)
    try:
        picture = Image.open(io.BytesIO(base64.b64decode(encoded)), formats=FORMATS)  # which reads just the header
        if picture.width * picture.height <= MOST_PIXELS:
            return Image.fromarray(load_image(picture))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        pass
    except Exception as error:  # a decoder may raise anything, and the answer has been paid for
        raise _NotKept(UNREADABLE) from error
    raise _NotKept(TOO_LARGE)
