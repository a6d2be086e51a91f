"""OpenAI's chat completions, and the many servers that copy them."""

from collections.abc import Sequence
from typing import Any

import openai

from sketchenv.core import Tool
from sketchenv.core.messages import Message, Reply, text_of
from sketchenv.models.base import GarbledAnswer, Model, png_base64


class OpenAIModel(Model):
    sdk = openai
    prefix = "OPENAI"

    def _connect(self, **options: Any) -> openai.OpenAI:
        return openai.OpenAI(**options)

    def _request(self, messages: Sequence[Message], tools: Sequence[Tool], body: dict[str, Any]) -> Reply:
        request: dict[str, Any] = {"messages": [_convert(item) for item in messages]}
        if self.max_tokens:  # OpenAI's reasoning models refuse the old name, and other servers know no other
            is_openai = self.client.base_url.host.endswith(("openai.com", "azure.com"))
            request["max_completion_tokens" if is_openai else "max_tokens"] = self.max_tokens
        if tools:
            request["tools"] = [
                {
                    "type": "function",
                    "function": {"name": t.name, "description": t.description, "parameters": t.schema()},
                }
                for t in tools
            ]
        try:
            # As plain arguments, the SDK would walk the request against its types: a third of a call's CPU time.
            return _read(self.client.chat.completions.create(model=self.name, messages=[], extra_body=request | body))
        except (AttributeError, TypeError, IndexError, ValueError, RecursionError) as error:
            raise GarbledAnswer(f"the answer is not a chat completion ({error})") from error


def _convert(item: Message) -> dict[str, Any]:
    if item["role"] != "user":
        return {"role": item["role"], "content": text_of(item)}
    return {
        "role": "user",
        "content": [_image(block) if block["type"] == "image" else block for block in item["content"]],
    }


def _image(block: dict[str, Any]) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png_base64(block['image'])}"}}


def _read(completion: Any) -> Reply:
    choice, usage = completion.choices[0], completion.usage
    if choice.finish_reason == "error":
        raise GarbledAnswer("the server failed in the middle of a reply")
    answer = choice.message
    content = answer.content or answer.refusal or ""
    return Reply(
        text="".join(part.get("text", "") for part in content) if isinstance(content, list) else content,
        calls=[{"name": call.function.name, "arguments": call.function.arguments} for call in answer.tool_calls or ()],
        reasoning=str(getattr(answer, "reasoning_content", None) or getattr(answer, "reasoning", None) or ""),
        truncated=choice.finish_reason == "length",
        input_tokens=getattr(usage, "prompt_tokens", 0) or 0,
        output_tokens=getattr(usage, "completion_tokens", 0) or 0,
    )
