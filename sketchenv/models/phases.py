"""The Responses API labels a model's words as commentary or as its final answer, and wants those labels back."""

import json
from collections.abc import Sequence

from sketchenv.chat.messages import Message, Reply, text_of

COMMENTARY = "commentary"


def with_phases(messages: Sequence[Message], replies: Sequence[Reply]) -> list[Message]:
    """A conversation in which each of the model's earlier `replies` has its commentary, and a "phase" in each block.

    The replies are oldest first, and the conversation may show only the last of them.
    """
    restored, unmatched = list(messages), list(replies)
    if not any(reply.phase or reply.commentary for reply in replies):
        return restored
    for index, item in reversed(list(enumerate(messages))):
        if item["role"] != "assistant":
            continue
        said = text_of(item)
        place = next((place for place in reversed(range(len(unmatched))) if _is_in(unmatched[place], said)), None)
        if place is not None:
            reply, unmatched = unmatched[place], unmatched[:place]
            phases = ((COMMENTARY, reply.commentary), (reply.phase, said))
            blocks = [{"type": "text", "text": text, "phase": phase} for phase, text in phases if text]
            restored[index] = {"role": "assistant", "content": blocks}
    return restored


def _is_in(reply: Reply, said: str) -> bool:
    words = "\n".join(filter(None, [reply.text, *map(json.dumps, reply.calls)]))
    return bool(words) and words in said
