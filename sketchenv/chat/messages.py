"""What goes to a model, and what comes back."""

import base64
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, TypedDict

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field, PlainSerializer, PlainValidator

from sketchenv.canvas.images import decode_png, load_image, png_base64
from sketchenv.util.text import encodable

Part = str | np.ndarray


def _as_picture(value: Any) -> Image.Image:
    """Text is a stored picture, and never the name of a file."""
    if isinstance(value, str):
        try:
            value = decode_png(base64.b64decode(value))
        except (OSError, ValueError) as error:
            raise ValueError("a picture that is given as text must be a PNG in base64") from error
    if not isinstance(value, Image.Image | np.ndarray):
        raise ValueError(f"a picture is a Pillow image or an array, not {type(value).__name__}")
    return Image.fromarray(load_image(value))


Picture = Annotated[
    Image.Image, PlainValidator(_as_picture), PlainSerializer(lambda picture: png_base64(picture, True))
]


class Message(TypedDict):
    """One turn of a conversation: a dict in the layout of Hugging Face chat templates.

    Attributes:
        role: "system", "user" or "assistant".
        content: Blocks, each `{"type": "text", "text": str}` or `{"type": "image", "image": a Pillow image}`.
    """

    role: Literal["system", "user", "assistant"]
    content: list[dict[str, Any]]


class Reply(BaseModel):
    """What a model answered. An agent may return one in place of plain text.

    Give its attributes by name, as in `Reply(text="...", truncated=True)`. Each is optional.

    Attributes:
        text: The answer, which is searched for a call.
        calls: Native tool calls, each a "name" and "arguments", still unchecked.
        reasoning: What the provider returns apart from the answer. It is never searched for a call.
        commentary: What the Responses API marks as said on the way to the answer. It is not searched either.
        phase: That API's label for `text`, such as "final_answer".
        images: Pictures, as Pillow images or arrays. In an ink env the last one is played, as the page with drawing on
            it.
        pictures: How many more pictures came that could not be kept, such as links.
        truncated: Whether the token limit cut the reply off.
        input_tokens: The request's tokens, cached ones included.
        output_tokens: The reply's tokens, reasoning included.
        cached_tokens: The input tokens that were read from the provider's cache.
        cache_write_tokens: The input tokens that were written to it.
        reasoning_tokens: The output tokens that were spent on reasoning.
        image_input_tokens: The input tokens that were pictures', where the server says so.
        image_output_tokens: The output tokens that were pictures'.
        usage: The provider's own account of the tokens.
        model: The model as the server names it, often with a date.
        host: Who ran the model, where a gateway says so.
        service_tier: The tier that the server says it used, which sets the price.
        notes: How the request had to differ from what was asked for, and why a picture was not kept.
    """

    text: str = ""
    calls: list[dict[str, Any]] = Field(default_factory=list)  # a plain default would be deep-copied for each reply
    reasoning: str = ""
    commentary: str = ""
    phase: str = ""
    images: list[Picture] = Field(default_factory=list)
    pictures: int = 0
    truncated: bool = False
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    image_input_tokens: int = 0
    image_output_tokens: int = 0
    usage: dict[str, Any] = Field(default_factory=dict)
    model: str = ""
    host: str = ""
    service_tier: str = ""
    notes: list[str] = Field(default_factory=list)


def message(role: Literal["system", "user", "assistant"], parts: Iterable[Part]) -> Message:
    """A message of texts and uint8 (H, W, 3) pictures.

    Neighbouring texts are joined, and empty ones dropped: some providers refuse them.
    """
    content: list[dict[str, Any]] = []
    for part in parts:
        if not isinstance(part, str):
            content.append({"type": "image", "image": Image.fromarray(part)})
        elif part.strip() and content and content[-1]["type"] == "text":
            content[-1]["text"] += "\n" + encodable(part)
        elif part.strip():
            content.append({"type": "text", "text": encodable(part)})
    return {"role": role, "content": content}


def copy_of(item: Message) -> Message:
    """A copy that can be changed freely. It shares its pictures' pixels until then."""
    content = list(map(dict.copy, item["content"]))
    for block in content:
        if "image" in block:
            block["image"] = shared = block["image"]._new(block["image"].im)
            shared.readonly = 1  # so Pillow copies the pixels before it writes to them
    return {"role": item["role"], "content": content}


def preceded_by(text: str, item: Message) -> Message:
    """A copy of the message `item` that begins with `text`."""
    return {"role": item["role"], "content": [{"type": "text", "text": f"{text}\n"}, *item["content"]]}


def without_system_role(messages: Sequence[Message]) -> list[Message]:
    """The conversation with the text of any system message moved to the start of its first user message."""
    first, *later = [item for item in messages if item["role"] != "system"]
    moved = [block for item in messages if item["role"] == "system" for block in item["content"]]
    return [{"role": first["role"], "content": moved + first["content"]}, *later]


def text_of(item: Message) -> str:
    """A message's texts, joined by line breaks."""
    return "\n".join(block["text"] for block in item["content"] if block["type"] == "text")


def pictures_in(messages: Iterable[Message]) -> list[Image.Image]:
    """Every picture of the `messages`, in order."""
    return [block["image"] for item in messages for block in item["content"] if block["type"] == "image"]
