"""The bodies of OpenAI's Responses API. It labels words as commentary or as the answer, and wants the labels back."""

import json
from collections.abc import Sequence
from typing import Any

from sketchenv.canvas.images import png_url
from sketchenv.chat.messages import Message, Reply, text_of
from sketchenv.models.base import Failure, ModelRequest, with_extra
from sketchenv.models.errors import Declined, kind_of_failure
from sketchenv.models.reply_pictures import billed_as_picture, with_pictures
from sketchenv.tools import Tool

NOTE = "The model is served only by the Responses API, which was used."
UNCOUNTED_TOOL = "The server did not count the tokens of its image tool, so the cost of those replies is unknown."
TOOL_FAILED = "The image tool failed to make a picture."
COMMENTARY = "commentary"
IMAGE_TOOL = "image_gen"  # the key in `Reply.usage` of that tool's own usage, which is empty if it is unknown


def write(request: ModelRequest, extra: dict[str, Any]) -> dict[str, Any]:
    """The body that makes a `request`, with any `extra` fields."""
    body: dict[str, Any] = {"input": [each for item in request.messages for each in _convert(item)], "store": False}
    if request.limit:
        body["max_output_tokens"] = request.limit
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.tools:
        body["tools"] = [{"type": "function", **function_of(tool), "strict": False} for tool in request.tools]
    body = with_extra(body, extra)
    if effort := body.pop("reasoning_effort", None):  # its name in chat completions
        body["reasoning"] = {"effort": effort, **body.get("reasoning", {})}
    return body


def function_of(tool: Tool) -> dict[str, Any]:
    """A tool, as both of OpenAI's APIs declare a function."""
    return {"name": tool.name, "description": tool.description, "parameters": tool.schema()}


def _convert(item: Message) -> list[dict[str, Any]]:
    if any(block.get("phase") for block in item["content"]):
        return [
            {"role": item["role"], "content": block["text"], "phase": block["phase"] or None}
            for block in item["content"]
        ]
    if item["role"] != "user":
        return [{"role": item["role"], "content": text_of(item)}]
    content = [
        {"type": "input_image", "image_url": png_url(block["png"]), "detail": "auto"}
        if "png" in block
        else {"type": "input_text", "text": block["text"]}
        for block in item["content"]
    ]
    return [{"role": "user", "content": content}]


def read(response: dict[str, Any]) -> Reply:
    """The reply in a `response`. Raises `Failure` if it was declined."""

    def items(kind: str) -> list[dict[str, Any]]:
        return [item for item in response["output"] if item["type"] == kind]

    def words(messages: list[dict[str, Any]]) -> str:
        return "\n".join(part["text"] for item in messages for part in item["content"] if part["type"] == "output_text")

    remarks = [item for item in items("message") if item.get("phase") == COMMENTARY]
    answers = [item for item in items("message") if item.get("phase") != COMMENTARY]
    if not answers:  # then the commentary is all that the model said
        answers, remarks = remarks, []
    parts = [part for item in items("message") for part in item["content"]]
    thoughts = [part for item in items("reasoning") for part in item.get("summary") or item.get("content") or ()]
    cause = (response.get("incomplete_details") or {}).get("reason")
    reply = Reply(
        text=words(answers),
        commentary=words(remarks),
        phase=(answers[-1].get("phase") if answers else None) or "",
        calls=[{"name": call["name"], "arguments": call["arguments"]} for call in items("function_call")],
        reasoning="\n".join(part["text"] for part in thoughts),
        truncated=response.get("status") == "incomplete",
        model=response.get("model") or "",
        service_tier=response.get("service_tier") or "",
        **read_usage(response.get("usage") or {}, "input_tokens", "output_tokens"),
    )
    drawings = items("image_generation_call")
    reply = _with_drawings(reply, drawings, (response.get("tool_usage") or {}).get(IMAGE_TOOL) or {})
    refusals = [part["refusal"] for part in parts if part["type"] == "refusal"]
    if not (reply.text or reply.calls or reply.images):
        errors = [str(call["error"]) for call in drawings if call.get("error")]
        refusals += [error for error in errors if kind_of_failure(400, error) is Declined]
    if refusals or cause == "content_filter":
        raise Failure(f"the reply was declined ({' '.join(refusals) or cause})", declined=reply)
    return reply


def _with_drawings(reply: Reply, calls: list[dict[str, Any]], usage: dict[str, Any]) -> Reply:
    """The `reply` with the pictures of the image tool's `calls`, and with its `usage`, which is billed apart."""
    is_counted = bool(usage.get("output_tokens"))  # zeros may stand for a count that is missing
    if not (calls or is_counted):
        return reply
    results = [call["result"] for call in calls if call.get("result")]
    notes = [*([] if is_counted else [UNCOUNTED_TOOL]), *([TOOL_FAILED] if len(results) < len(calls) else [])]
    changes = {"usage": reply.usage | {IMAGE_TOOL: usage if is_counted else {}}, "notes": notes}
    return with_pictures(reply.model_copy(update=changes | {"pictures": len(calls) - len(results)}), results)


def image_tool_tokens(reply: Reply) -> Reply | None:
    """What the image tool used for a `reply`, as a reply of the tool's own model, or None if it was not called."""
    if IMAGE_TOOL not in reply.usage:
        return None
    return billed_as_picture(Reply(**read_usage(reply.usage[IMAGE_TOOL], "input_tokens", "output_tokens")))


def read_usage(usage: dict[str, Any], inputs: str, outputs: str) -> dict[str, Any]:
    """The token fields of a `Reply`, from a response's `usage`.

    OpenAI's APIs differ only in what they call the `inputs` and `outputs`.
    """
    sent, written = usage.get(inputs) or 0, usage.get(outputs) or 0
    unlisted = max((usage.get("total_tokens") or 0) - sent - written, 0)  # Gemini bills thinking in the total alone
    of_input, of_output = usage.get(f"{inputs}_details") or {}, usage.get(f"{outputs}_details") or {}
    return {
        "input_tokens": sent,
        "output_tokens": written + unlisted,
        "cached_tokens": of_input.get("cached_tokens") or 0,
        "cache_write_tokens": of_input.get("cache_write_tokens") or 0,
        "reasoning_tokens": of_output.get("reasoning_tokens") or unlisted,
        "image_input_tokens": of_input.get("image_tokens") or 0,
        "image_output_tokens": of_output.get("image_tokens") or 0,
        "usage": usage,
    }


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
