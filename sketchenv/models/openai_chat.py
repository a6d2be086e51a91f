"""OpenAI's chat completions, and the many servers that copy them."""

import re
from typing import Any

import openai
from typing_extensions import override

from sketchenv.canvas.images import png_url
from sketchenv.chat.messages import Message, Reply, text_of
from sketchenv.models import openai_responses
from sketchenv.models.base import Failure, Model, ModelRequest, Room, raise_embedded_error, with_extra
from sketchenv.models.errors import ContextOverflow
from sketchenv.models.reply_pictures import billed_as_picture, with_pictures
from sketchenv.models.server import OPENAI

_FILTERED = re.compile(r"content.filter|safety|sensitive|refusal|prohibited|recitation|guardrail", re.IGNORECASE)
_RESPONSES_ONLY = re.compile(
    r"only (?:supported|available) (?:in|on|via|through).{0,12}responses|not a chat model", re.I
)
_ABOUT_THE_LIMIT = re.compile(r"max.?(?:completion|output|new)?.?tokens", re.IGNORECASE)
_UNKNOWN_FIELD = re.compile(r"unsupported.param|not supported|unrecognized|unknown|not permitted", re.IGNORECASE)


class OpenAIModel(Model):
    """A model behind chat completions.

    It moves to the Responses API if the server says that the model is served only there.
    """

    sdk = openai
    provider = OPENAI
    uses_responses = False
    _limit_name = ""
    _refused_limit: int | None = None

    @override
    def _room(self, request: ModelRequest) -> Room:
        request.refused_limit = request.refused_limit or self._refused_limit
        return super()._room(request)

    @override
    def _send(self, request: ModelRequest) -> Reply:
        # With no breakpoint of ours, that mode writes nothing to the cache.
        extra = ({"prompt_cache_options": {"mode": "explicit"}} if self._turns_cache_off else {}) | self.options.extra
        request.turns_cache_off, request.limit_name = self._turns_cache_off, ""
        if self.uses_responses:
            body = openai_responses.write(request, extra)
            return openai_responses.read(self._post("/responses", body))
        return _read(self._post("/chat/completions", with_extra(self._write(request), extra)))

    def _post(self, path: str, body: dict[str, Any]) -> Any:
        # The SDK's typed methods would walk the request against its types: a third of a call's CPU time.
        answer = self.client.post(path, cast_to=object, body={"model": self.name, **body})
        if not isinstance(answer, dict):
            raise Failure(f"the answer is not a JSON object, but {str(answer)[:200]!r}")
        raise_embedded_error(answer)
        return answer

    @override
    def _adapt(self, request: ModelRequest, failure: Failure) -> bool:
        if _RESPONSES_ONLY.search(failure.text) and openai_responses.NOTE not in request.notes:
            self.uses_responses = True
            request.notes.append(openai_responses.NOTE)
            return True
        if request.turns_cache_off and failure.is_bad_request and "prompt_cache" in failure.text:
            self._turns_cache_off = False  # the model is an older one, whose cache costs nothing to write
            return True
        if request.limit_name == "max_tokens" and _wants_the_new_name(failure):  # a gateway to OpenAI
            self._limit_name = "max_completion_tokens"
            return True
        if request.cap_tokens and _is_limit_too_high(failure):
            # The server's own limit is lower, so none need be sent, and the reply is what it would be without a cap.
            request.refused_limit = request.cap_tokens
            if failure.kind is not ContextOverflow:  # the room left in the context differs from call to call
                self._refused_limit = request.cap_tokens
            return True
        return super()._adapt(request, failure)

    def _write(self, request: ModelRequest) -> dict[str, Any]:
        body: dict[str, Any] = {"messages": [_convert(item) for item in request.messages]}
        if request.limit:  # OpenAI's reasoning models refuse the old name, and other servers know no other
            is_openai = self._server.host.endswith(("openai.com", "azure.com"))
            request.limit_name = self._limit_name or ("max_completion_tokens" if is_openai else "max_tokens")
            body[request.limit_name] = request.limit
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.tools:
            functions = map(openai_responses.function_of, request.tools)
            body["tools"] = [{"type": "function", "function": function} for function in functions]
        return body


class OpenAIResponsesModel(OpenAIModel):
    """A model behind the Responses API."""

    uses_responses = True


def _wants_the_new_name(failure: Failure) -> bool:
    return failure.is_bad_request and "max_completion_tokens" in failure.text and "not supported" in failure.text


def _is_limit_too_high(failure: Failure) -> bool:
    blames_it = _ABOUT_THE_LIMIT.search(failure.text) and not _UNKNOWN_FIELD.search(failure.text)
    return failure.kind is ContextOverflow or (failure.is_bad_request and bool(blames_it))


def _convert(item: Message) -> dict[str, Any]:
    if item["role"] != "user":
        return {"role": item["role"], "content": text_of(item)}
    return {"role": "user", "content": [_image(block) if "png" in block else block for block in item["content"]]}


def _image(block: dict[str, Any]) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": png_url(block["png"])}}


def _source_of(picture: Any) -> Any:
    """Most gateways write a picture as a request does. Some leave out a level, or write it as the image API does."""
    for name in ("image_url", "url", "b64_json"):
        if isinstance(picture, dict) and picture.get(name):
            picture = picture[name]
    return picture


def _read(completion: dict[str, Any]) -> Reply:
    if not completion.get("choices"):
        raise Failure(f"the answer holds no reply, but {completion!r:.500}")
    choice = completion["choices"][0]
    raise_embedded_error(choice)
    ending, answer = choice.get("finish_reason") or "", choice.get("message") or {}
    if ending in ("error", "abort", "aborted", "cancelled", "network_error", "insufficient_system_resource"):
        raise Failure("the server failed in the middle of a reply")
    content = answer.get("content") or ""
    parts = content if isinstance(content, list) else [{"text": content}]
    functions = [call["function"] for call in answer.get("tool_calls") or ()]
    reply = Reply(
        text="".join(part.get("text", "") for part in parts),
        calls=[{"name": function["name"], "arguments": function.get("arguments")} for function in functions],
        reasoning=str(answer.get("reasoning_content") or answer.get("reasoning") or ""),
        truncated=ending in ("length", "model_length", "max_tokens"),
        model=completion.get("model") or "",
        host=str(completion.get("provider") or ""),
        service_tier=completion.get("service_tier") or "",
        **openai_responses.read_usage(completion.get("usage") or {}, "prompt_tokens", "completion_tokens"),
    )
    if pictures := [*(answer.get("images") or ()), *(part for part in parts if "image" in part.get("type", ""))]:
        reply = with_pictures(billed_as_picture(reply), list(map(_source_of, pictures)))
    if answer.get("refusal") or _FILTERED.search(ending):
        raise Failure(f"the reply was declined ({answer.get('refusal') or ending})", declined=reply)
    if not answer:
        raise Failure("the answer holds no message")
    return reply
