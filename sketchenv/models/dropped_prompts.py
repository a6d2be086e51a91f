"""Finds a server that drops part of a prompt in silence, as Ollama does, from the tokens that it counts."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from sketchenv.chat.messages import Message, Reply, pictures_in, text_of
from sketchenv.models.errors import ProviderRefusal
from sketchenv.models.tokens import guess_tokens, text_tokens

SMALLEST_CONTEXT = 2000  # tokens. A lower count that never moves is made up, and says nothing
SLACK = 4  # times by which a tokenizer may differ from our guess of a text


class PromptSize(NamedTuple):
    """What a prompt holds. Tokens are guessed."""

    lineage: str  # a digest of the system prompt and the replies, by which a later prompt knows this one for its start
    text: int  # tokens, less the replies', whose thinking a chat template may remove
    replies: int  # tokens
    pixels: int


class _Counted(NamedTuple):
    size: PromptSize
    tokens: int


def size_of(messages: Sequence[Message]) -> PromptSize:
    """The size of a prompt of these `messages`."""
    replies = sum(text_tokens(text_of(item)) for item in messages if item["role"] == "assistant")
    text = sum(text_tokens(text_of(item)) for item in messages if item["role"] != "assistant")
    pixels = sum(picture.width * picture.height for picture in pictures_in(messages))
    return PromptSize(_lineages(messages)[-1], text, replies, pixels)


def check_nothing_dropped(
    messages: Sequence[Message], reply: Reply, earlier: Sequence[tuple[PromptSize, Reply]]
) -> None:
    """Raise `ProviderRefusal` if a `reply` counts too few tokens for its prompt, going by `earlier` ones."""
    now = _Counted(size_of(messages), reply.input_tokens)
    comparable = {
        size.lineage: _Counted(size, then.input_tokens)
        for size, then in earlier
        if then.input_tokens and (then.model, then.host) == (reply.model, reply.host)
    }
    starts = [comparable[lineage] for lineage in _lineages(messages)[:-1] if lineage in comparable]
    never_moved = all(start.tokens == now.tokens for start in starts)
    if not now.tokens or (never_moved and not SMALLEST_CONTEXT <= now.tokens < guess_tokens("openai", messages)):
        return
    if now.tokens < now.size.text / SLACK or (starts and _has_stalled(now, *reversed(starts[-2:]))):
        before = f", after {starts[-1].tokens:,} for a shorter one" if starts else ""
        raise ProviderRefusal(
            f"the server seems to drop part of the prompt: it counted only {now.tokens:,} tokens{before}. Raise its "
            "context length (for Ollama, OLLAMA_CONTEXT_LENGTH or num_ctx), and the same command continues. "
            "An episode's last turn may have lost its instruction unseen: another --out starts clean"
        )


def _has_stalled(now: _Counted, last: _Counted, before: _Counted | None = None) -> bool:
    """Whether a prompt has grown by less than its new text and its new pictures must have added."""
    text, pixels = now.size.text - last.size.text, now.size.pixels - last.size.pixels
    if text < 0 or pixels < 0 or now.size.replies <= last.size.replies:  # the history slides, or pictures are joined
        return False
    least = text / SLACK
    if before and 0 < last.size.pixels - before.size.pixels <= pixels:
        words = last.size.text + last.size.replies - before.size.text - before.size.replies
        least = max(least, (last.tokens - before.tokens - SLACK * words) / 2)  # half of what the last pictures added
    return now.tokens - last.tokens <= least


def _lineages(messages: Sequence[Message]) -> list[str]:
    """The lineage of the prompt at each turn of a conversation."""
    running, lineages = hashlib.sha256(), []
    for item in messages:
        if item["role"] == "user":
            lineages.append(running.hexdigest()[:16])
        else:
            running.update(f"{item['role']}\0{text_of(item)}\0".encode(errors="replace"))
    return lineages or [""]
