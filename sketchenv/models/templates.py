"""Hugging Face chat templates: the messages and options that they take, and where they end a turn."""

import functools
import re
from collections.abc import Mapping
from typing import Any

from sketchenv.chat.markup import THINKING_TAG
from sketchenv.chat.messages import Message
from sketchenv.models.pictures import PictureLimits, within_limits

STAND_IN = "sketchenv-reply"  # for a reply, to find what a template puts after one


def check_template_options(processor: Any, options: Any) -> None:
    """Raise unless the template has each of these `options`. It would ignore any other in silence."""
    if not isinstance(options, Mapping):
        raise ValueError(f'chat_template_kwargs must be JSON such as {{"enable_thinking": false}}, not {options!r}')
    if unknown := set(options) - set(re.findall(r"\w+", str(processor.chat_template))):
        raise ValueError(f"chat_template_kwargs: this model's chat template has no option {min(unknown)}")


def can_think(processor: Any) -> bool:
    """Whether the template is that of a model which may think before it answers."""
    return bool(THINKING_TAG.search(str(processor.chat_template)))


def stop_tokens(processor: Any, declared: int | list[int] | None = None) -> list[int]:
    """The ids that end a reply: the template's end of a turn, the tokenizer's end of text, and any `declared`.

    A model's config may declare only the end of a text, as Qwen3.5's does. A text model's `processor` is its tokenizer.
    """
    tokenizer = getattr(processor, "tokenizer", processor)
    turns = {"user": "?", "assistant": STAND_IN}
    exchange = [
        {"role": role, "content": text if processor is tokenizer else [{"type": "text", "text": text}]}
        for role, text in turns.items()
    ]
    after_reply = processor.apply_chat_template(exchange, tokenize=False).partition(STAND_IN)[2]
    added = {number for number, token in tokenizer.added_tokens_decoder.items() if token.content.strip()}
    end_of_turn = next(
        (each for each in tokenizer.encode(after_reply, add_special_tokens=False) if each in added), None
    )
    ends = [*(declared if isinstance(declared, list) else [declared]), tokenizer.eos_token_id, end_of_turn]
    return [each for each in dict.fromkeys(ends) if each is not None]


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
