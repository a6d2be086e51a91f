"""Anthropic's messages API."""

import json
from typing import Any

import anthropic
from typing_extensions import override

from sketchenv.chat.messages import Message, Reply, text_of
from sketchenv.models.base import Failure, Model, ModelRequest, Room, raise_embedded_error, with_extra
from sketchenv.models.pictures import PictureLimits
from sketchenv.models.prompt_cache import Place
from sketchenv.models.server import ANTHROPIC

# The API demands a limit, and thinking counts against it. Other providers' models get none, so this is the most that
# any model allows. It is halved until the model at hand accepts it.
HIGHEST_MAX_TOKENS, LOWEST_MAX_TOKENS = 128_000, 1000
STREAM_ABOVE = 16_000  # tokens; a longer reply would outlast an idle connection


class AnthropicModel(Model):
    """A model behind Anthropic's API.

    It finds the highest token limit that the model takes, and streams long replies.
    """

    sdk = anthropic
    provider = ANTHROPIC
    picture_limits = PictureLimits(side_of_many=2000, characters=5 * 2**20)
    _default_max_tokens = HIGHEST_MAX_TOKENS

    @override
    def _room(self, request: ModelRequest) -> Room:
        request.max_tokens = request.max_tokens or self._default_max_tokens
        room, thinking = super()._room(request), self.options.extra.get("thinking") or {}
        return room._replace(shortest=max(room.shortest, thinking.get("budget_tokens", 0) + 1))  # the API's rule

    @override
    def _send(self, request: ModelRequest) -> Reply:
        if request.breakpoints is None:  # once, or a retry would pass for a prefix that comes again
            request.breakpoints = self._breakpoints.choose(request.messages) if self._breakpoints else set()
        fields: dict[str, Any] = {
            "model": self.name,
            "max_tokens": request.limit,
            "messages": _convert(request.messages, request.breakpoints),
        }
        if system := "\n".join(text_of(item) for item in request.messages if item["role"] == "system"):
            fields["system"] = system
        if request.tools:
            fields["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema()}
                for tool in request.tools
            ]
        # The only way in for a temperature, which the SDK no longer takes.
        extra = ({} if request.temperature is None else {"temperature": request.temperature}) | self.options.extra
        body = with_extra(fields, extra)
        if (request.limit or 0) > STREAM_ABOVE:
            return _read(self._stream({**fields, "extra_body": {name: body[name] for name in extra}}))
        return _read(self.client.post("/v1/messages", cast_to=object, body=body))

    def _stream(self, fields: dict[str, Any]) -> Any:
        with self.client.messages.stream(**fields) as stream:
            if "json" in stream.response.headers.get("content-type", ""):  # a gateway that does not stream
                return json.loads(stream.response.read())
            answer = stream.get_final_message()
        if answer.stop_reason is None:
            raise Failure("the stream ended early")
        return answer.to_dict(mode="json", warnings=False)

    @override
    def _adapt(self, request: ModelRequest, failure: Failure) -> bool:
        if request.breakpoints and failure.is_bad_request and "cache" in failure.text:  # a gateway without one
            self._breakpoints, request.breakpoints = None, set()
            return True
        is_ours = not self.options.max_tokens and "max_tokens" not in self.options.extra
        is_too_high = failure.is_bad_request and ("max_tokens" in failure.text or "completion" in failure.text)
        halved = (request.max_tokens or 0) // 2
        if is_ours and is_too_high and halved >= LOWEST_MAX_TOKENS:
            request.max_tokens = halved
            if "context" not in failure.text:  # the room left in the context differs from call to call
                self._default_max_tokens = min(self._default_max_tokens, halved)
            return True
        return super()._adapt(request, failure)


def _convert(messages: list[Message], breakpoints: set[Place]) -> list[dict[str, Any]]:
    contents = [[_image(block) if "png" in block else {**block} for block in item["content"]] for item in messages]
    for index, position in breakpoints:
        contents[index][position]["cache_control"] = {"type": "ephemeral"}
    roles = [item["role"] for item in messages]
    return [{"role": role, "content": blocks} for role, blocks in zip(roles, contents, strict=True) if role != "system"]


def _image(block: dict[str, Any]) -> dict[str, Any]:
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": block["png"]}}


def _read(answer: Any) -> Reply:
    def blocks(kind: str) -> list[dict[str, Any]]:
        return [block for block in answer["content"] if block["type"] == kind]

    raise_embedded_error(answer)
    usage, ending = answer.get("usage") or {}, answer.get("stop_reason")
    inputs = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    truncated = ending in ("max_tokens", "model_context_window_exceeded", "pause_turn")
    # The input of a tool call that was cut off arrives looking whole.
    calls = [] if truncated else [{"name": block["name"], "arguments": block["input"]} for block in blocks("tool_use")]
    reply = Reply(
        text="".join(block["text"] for block in blocks("text")),
        calls=calls,
        reasoning="".join(block["thinking"] for block in blocks("thinking")),
        pictures=len(blocks("image")),
        truncated=truncated,
        model=answer.get("model") or "",
        input_tokens=sum(usage.get(name) or 0 for name in inputs),
        output_tokens=usage.get("output_tokens") or 0,
        cached_tokens=usage.get("cache_read_input_tokens") or 0,
        cache_write_tokens=usage.get("cache_creation_input_tokens") or 0,
        reasoning_tokens=(usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0,
        usage=usage,
    )
    if ending == "refusal":
        raise Failure("the reply was declined (refusal)", declined=reply)
    return reply
