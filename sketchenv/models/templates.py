"""Messages as a Hugging Face chat template must get them."""

import functools
import re
from typing import Any

from sketchenv.chat.messages import Message
from sketchenv.models.pictures import PictureLimits, within_limits


def for_template(item: Message, tokenizer: Any) -> Message:
    """The message with pictures of a usable size, and with text that stays text.

    Feedback quotes the model, and a quoted "<image>" would become the place of a picture that does not exist.
    """
    content = []
    for block in item["content"]:
        if block["type"] == "image":
            content.append({**block, "image": within_limits(block["image"], PictureLimits().side)})
        else:
            content.append({**block, "text": _control_tokens(tokenizer).sub(_spaced, block["text"])})
    return {"role": item["role"], "content": content}


@functools.lru_cache(maxsize=4)
def _control_tokens(tokenizer: Any) -> re.Pattern[str]:
    special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    return re.compile("|".join(map(re.escape, special)) or "(?!)")


def _spaced(token: re.Match[str]) -> str:
    return f"{token[0][0]} {token[0][1:]}"
