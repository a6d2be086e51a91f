"""Messages as a Hugging Face chat template must get them."""

import functools
import re
from typing import Any

from sketchenv.chat.messages import Message
from sketchenv.models.pictures import PictureLimits, within_limits


def for_template(item: Message, tokenizer: Any) -> Message:
    """The message with pictures of a usable size, and with text that stays text.

    Feedback quotes the model, and a quoted "<image>" would become the place of a picture that does not exist. The
    model's own replies keep their other control tokens, by which a template finds their thinking.
    """
    control_tokens = _control_tokens(tokenizer, only_media=item["role"] == "assistant")
    content = []
    for block in item["content"]:
        if block["type"] == "image":
            content.append({**block, "image": within_limits(block["image"], PictureLimits().side)})
        else:
            content.append({**block, "text": control_tokens.sub(_spaced, block["text"])})
    return {"role": item["role"], "content": content}


@functools.lru_cache(maxsize=4)
def _control_tokens(tokenizer: Any, only_media: bool) -> re.Pattern[str]:
    special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    chosen = [token for token in special if not only_media or re.search("(?i)image|img|video|audio|vision", token)]
    return re.compile("|".join(map(re.escape, chosen)) or "(?!)")


def _spaced(token: re.Match[str]) -> str:
    return f"{token[0][0]} {token[0][1:]}"
