"""Guesses a request's tokens. No provider's tokenizer works offline, and each counts a little differently."""

import json
import math
import re
from collections.abc import Sequence

from sketchenv.chat.messages import Message
from sketchenv.tools import Tool

# A short word, up to three digits, the space before a number, a sign or two, or a line's end.
_TOKEN = re.compile(r"[A-Za-z]{1,8}|\d{1,3}| (?=\d)|[^\w\s]{1,2}|\n+|\w")
PER_MESSAGE = 4
PATCH, MOST_PATCHES = 28, 4784  # Anthropic's, and about those of open models
TILE, PER_TILE, PER_PICTURE = 512, 170, 85  # OpenAI's, after it has scaled a picture to fit 2,048 by 768


def guess_tokens(name: str, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> int:
    """About how many input tokens a request to a model such as "openai:gpt-5" has."""
    count = PER_MESSAGE * len(messages)
    count += sum(text_tokens(tool.description + json.dumps(tool.schema())) for tool in tools)
    for block in (block for item in messages for block in item["content"]):
        count += text_tokens(block["text"]) if "text" in block else picture_tokens(name, *block["image"].size)
    return count


def text_tokens(text: str) -> int:
    """About how many tokens `text` has."""
    return len(_TOKEN.findall(text))


def picture_tokens(name: str, width: int, height: int) -> int:
    """About how many tokens the model of this `name` counts for a picture of this size, in pixels."""
    if not name.startswith("openai"):
        return min(math.ceil(width / PATCH) * math.ceil(height / PATCH), MOST_PATCHES)
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    return PER_PICTURE + PER_TILE * math.ceil(width * scale / TILE) * math.ceil(height * scale / TILE)
