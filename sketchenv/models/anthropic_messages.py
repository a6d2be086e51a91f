"""Anthropic's messages API."""

from collections.abc import Sequence
from typing import Any

import anthropic
import httpx2

from sketchenv.core import Tool
from sketchenv.core.messages import Message, Reply, text_of
from sketchenv.models.base import GarbledAnswer, Model, png_base64

DEFAULT_MAX_TOKENS = 8192  # the API demands a limit
STREAM_ABOVE = 16_000  # tokens; a longer reply would outlast an idle connection


class AnthropicModel(Model):
    sdk = anthropic
    prefix = "ANTHROPIC"

    def _connect(self, **options: Any) -> anthropic.Anthropic:
        return anthropic.Anthropic(**options)

    def _request(self, messages: Sequence[Message], tools: Sequence[Tool], body: dict[str, Any]) -> Reply:
        request: dict[str, Any] = {
            "model": self.name,
            "max_tokens": self.max_tokens or DEFAULT_MAX_TOKENS,
            "messages": [_convert(item) for item in messages if item["role"] != "system"],
            "extra_body": body,  # the only way in for a temperature, which the SDK no longer takes
        }
        if system := "\n".join(text_of(item) for item in messages if item["role"] == "system"):
            request["system"] = system
        if tools:
            request["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.schema()} for t in tools
            ]
        try:
            streams = request["max_tokens"] > STREAM_ABOVE
            return _read(self._stream(request) if streams else self.client.messages.create(**request))
        except (AttributeError, TypeError, AssertionError, ValueError, RecursionError) as error:
            raise GarbledAnswer(f"the answer is not a message ({error})") from error

    def _stream(self, request: dict[str, Any]) -> Any:
        with self.client.messages.stream(**request) as stream:
            try:  # the SDK's retries end once the stream has begun
                answer = stream.get_final_message()
            except (anthropic.APIError, httpx2.TransportError) as error:
                raise GarbledAnswer(f"the stream broke off ({error})") from error
        if answer.stop_reason is None:
            raise GarbledAnswer("the stream ended early")
        return answer


def _convert(item: Message) -> dict[str, Any]:
    content = [_image(block) if block["type"] == "image" else block for block in item["content"]]
    return {"role": item["role"], "content": content}


def _image(block: dict[str, Any]) -> dict[str, Any]:
    source = {"type": "base64", "media_type": "image/png", "data": png_base64(block["image"])}
    return {"type": "image", "source": source}


def _read(answer: Any) -> Reply:
    def blocks(kind: str) -> list[Any]:
        return [block for block in answer.content if block.type == kind]

    inputs = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    truncated = answer.stop_reason in ("max_tokens", "model_context_window_exceeded", "pause_turn")
    # The input of a tool call that was cut off arrives looking whole.
    calls = [] if truncated else [{"name": block.name, "arguments": block.input} for block in blocks("tool_use")]
    return Reply(
        text="".join(block.text for block in blocks("text")),
        calls=calls,
        reasoning="".join(block.thinking for block in blocks("thinking")),
        truncated=truncated,
        input_tokens=sum(getattr(answer.usage, name, 0) or 0 for name in inputs),
        output_tokens=getattr(answer.usage, "output_tokens", 0) or 0,
    )
