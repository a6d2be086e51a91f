"""What goes to a model, and what comes back."""

from collections.abc import Iterable
from typing import Any, Literal, TypedDict

import numpy as np
from PIL import Image
from pydantic import BaseModel

from sketchenv.util.text import encodable

Part = str | np.ndarray


class Message(TypedDict):
    """The layout of Hugging Face chat templates: {"type": "text", "text": ...} and {"type": "image", "image": ...}."""

    role: Literal["system", "user", "assistant"]
    content: list[dict[str, Any]]


class Reply(BaseModel):
    text: str = ""
    calls: list[dict[str, Any]] = []  # native tool calls, each a "name" and "arguments", still unchecked
    reasoning: str = ""  # what a provider returns apart from the answer; never searched for a call
    pictures: int = 0  # that came with the text, and cannot be played
    truncated: bool = False  # by the token limit
    input_tokens: int = 0  # cached ones included
    output_tokens: int = 0  # reasoning included
    cached_tokens: int = 0  # read from the provider's cache
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    usage: dict[str, Any] = {}  # the provider's own account of them
    model: str = ""  # as the server names it, often with a date
    notes: list[str] = []  # how the request had to differ from what was asked for


def message(role: Literal["system", "user", "assistant"], parts: Iterable[Part]) -> Message:
    """Neighbouring texts are joined, and empty ones dropped: some providers refuse them."""
    content: list[dict[str, Any]] = []
    for part in parts:
        if not isinstance(part, str):
            content.append({"type": "image", "image": Image.fromarray(part)})
        elif part.strip() and content and content[-1]["type"] == "text":
            content[-1]["text"] += "\n" + encodable(part)
        elif part.strip():
            content.append({"type": "text", "text": encodable(part)})
    return {"role": role, "content": content}


def text_of(item: Message) -> str:
    return "\n".join(block["text"] for block in item["content"] if block["type"] == "text")


def pictures_in(messages: Iterable[Message]) -> list[Image.Image]:
    return [block["image"] for item in messages for block in item["content"] if block["type"] == "image"]
