"""OpenAI's image API, whose models edit one picture by a prompt."""

import base64
import io
from typing import Any

import openai
from PIL import Image
from typing_extensions import override

from sketchenv.chat.messages import Reply, text_of
from sketchenv.models.base import Failure, Model, ModelRequest, Room, raise_embedded_error
from sketchenv.models.errors import ProviderRefusal
from sketchenv.models.image_requests import SQUARE, most_picture_tokens
from sketchenv.models.openai_responses import read_usage
from sketchenv.models.reply_pictures import billed_as_picture, with_pictures
from sketchenv.models.server import OPENAI


class OpenAIImageModel(Model):
    """A model that edits the last picture of the messages, with all of their text as its prompt."""

    sdk = openai
    provider = OPENAI
    only_edits = True

    @override
    def _room(self, request: ModelRequest) -> Room:
        """No token limit can be sent, so a cap must pay for the largest picture."""
        return Room.of_limit(most_picture_tokens(self._fields(_page(request))))

    @override
    def _send(self, request: ModelRequest) -> Reply:
        page = _page(request)
        response = self.client.images.with_raw_response.edit(
            model=self.name,
            image=("page.png", page, "image/png"),
            prompt="\n".join(map(text_of, request.messages)),
            extra_body=self._fields(page),
        )
        return _read(response.http_response.json())

    def _fields(self, page: bytes) -> dict[str, Any]:
        """Left to choose the size, a model might give a square page another shape."""
        width, height = Image.open(io.BytesIO(page)).size
        return ({"size": SQUARE} if width == height else {}) | self.options.extra


def _page(request: ModelRequest) -> bytes:
    pictures = [block["png"] for item in request.messages for block in item["content"] if "png" in block]
    if not pictures:
        raise ProviderRefusal("an image model needs a picture to edit, and these messages hold none")
    return base64.b64decode(pictures[-1])


def _read(answer: dict[str, Any]) -> Reply:
    raise_embedded_error(answer)
    if not (answer.get("data") or answer.get("usage")):
        raise Failure(f"the answer holds no picture, but {answer!r:.500}")
    usage = read_usage(answer.get("usage") or {}, "input_tokens", "output_tokens")
    sources = [picture.get("b64_json") or picture.get("url") for picture in answer.get("data") or [{}]]
    return with_pictures(billed_as_picture(Reply(model=answer.get("model") or "", **usage)), sources)
