"""Guesses and bounds a request's tokens. No provider's tokenizer works offline, and each counts differently."""

import functools
import json
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from sketchenv.chat.messages import Message, Reply
from sketchenv.tools import Tool

# A short word, up to three digits, the space before a number, a sign or two, or a line's end.
_TOKEN = re.compile(r"[A-Za-z]{1,8}|\d{1,3}| (?=\d)|[^\w\s]{1,2}|\n+|\w")
PER_MESSAGE = 4
PATCH, MOST_PATCHES = 28, 4784  # Anthropic's, and about those of open models
TILE, PER_TILE, PER_PICTURE = 512, 170, 85  # OpenAI's, after it has scaled a picture to fit 2,048 by 768
TEMPLATE, TOOL_TEMPLATE = 200, 800  # the most that a server adds to a prompt, and to one with native tools
FINEST_PATCH, FIXED_PICTURE = 16, 2500  # Pixtral's; and over what Gemini and Llama count for a picture of any size
EDITED_PICTURE = 8000  # over the 6,240 that an image model adds to a picture's tiles for high fidelity
MINI_FACTOR = 34  # by which gpt-4o-mini multiplies a picture's tokens


class Tokens(NamedTuple):
    """The tokens of a request."""

    prompt: int
    reply: int


def is_counted(reply: Reply) -> bool:
    """Whether the server has said how many tokens went in, and how many came out."""
    if reply.input_tokens <= 0:
        return False
    if reply.output_tokens > 0 or not reply.usage:
        return True
    is_empty = not (reply.text or reply.calls or reply.reasoning or reply.images or reply.pictures or reply.truncated)
    return is_empty and 0 in (reply.usage.get("completion_tokens"), reply.usage.get("output_tokens"))


def most_tokens(model: str, messages: Sequence[Message], tools: Sequence[Tool] = (), is_edit: bool = False) -> int:
    """A number that the input tokens of a request to a `model` will not pass. No token is shorter than a byte.

    `is_edit` is for a request to the image API.
    """
    count = TEMPLATE + 2 * PER_MESSAGE * len(messages) + (TOOL_TEMPLATE if tools else 0)
    count += sum(len(json.dumps([tool.name, tool.description, tool.schema()])) for tool in tools)
    for block in (block for item in messages for block in item["content"]):
        if "text" in block:
            count += len(block["text"].encode(errors="replace"))
            continue
        width, height = block["image"].size
        tiles = picture_tokens("openai", width, height) * (MINI_FACTOR if "gpt-4o-mini" in model else 1)
        patches = math.ceil(width / FINEST_PATCH) * math.ceil(height / FINEST_PATCH)
        count += max(tiles, patches, 0 if re.search("gpt-|claude", model) else FIXED_PICTURE, EDITED_PICTURE * is_edit)
    return count


def guess_tokens(name: str, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> int:
    """About how many input tokens a request to a model such as "openai:gpt-5" has."""
    count = PER_MESSAGE * len(messages)
    count += sum(text_tokens(tool.description + json.dumps(tool.schema())) for tool in tools)
    for block in (block for item in messages for block in item["content"]):
        count += text_tokens(block["text"]) if "text" in block else picture_tokens(name, *block["image"].size)
    return count


@functools.lru_cache(1024)  # a conversation's texts are counted again at every turn
def text_tokens(text: str) -> int:
    """About how many tokens `text` has."""
    return len(_TOKEN.findall(text))


def picture_tokens(name: str, width: int, height: int) -> int:
    """About how many tokens the model of this `name` counts for a picture of this size, in pixels."""
    if not name.startswith("openai"):
        return min(math.ceil(width / PATCH) * math.ceil(height / PATCH), MOST_PATCHES)
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    return PER_PICTURE + PER_TILE * math.ceil(width * scale / TILE) * math.ceil(height * scale / TILE)
