import itertools
import re
import threading

import numpy as np
import pytest
from model_server import anthropic_answer, blocks, openai_answer, pictures, serving
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter

from sketchenv.chat.messages import message
from sketchenv.core import Tool
from sketchenv.models import ContextOverflow, Declined, ProviderError, ProviderRefusal, connect

HELLO = [message("system", ["Be brief."]), message("user", ["Hello"])]


@pytest.fixture(params=["openai", "anthropic"])
def provider(request, monkeypatch):
    monkeypatch.setenv(f"{request.param.upper()}_API_KEY", "sk-canary-123456")
    monkeypatch.delenv(f"{request.param.upper()}_BASE_URL", raising=False)
    return request.param


def test_only_what_was_asked_for_is_sent(provider):
    with serving(lambda request: "Hi") as server:
        reply = connect(f"{provider}:a:b", base_url=server.url).complete(HELLO)
        assert (reply.text, reply.input_tokens, reply.output_tokens) == ("Hi", 100, 7)
        assert server.last_request["model"] == "a:b"
        assert not {"temperature", "tools"} & set(server.last_request)
        assert ("max_tokens" in server.last_request) == (provider == "anthropic")
        model = connect(f"{provider}:a", base_url=server.url, temperature=0, max_tokens=30_000, extra={"top_k": 3})
        assert model.complete(HELLO).text == "Hi"
        assert {"temperature": 0, "max_tokens": 30_000, "top_k": 3}.items() <= server.last_request.items()


@pytest.mark.parametrize(
    ("status", "text", "kind", "requests"),
    [
        (401, "Incorrect key sk-canary-123456", ProviderRefusal, 1),
        (404, "no", ProviderRefusal, 1),
        (400, "x is not a valid model ID", ProviderRefusal, 1),
        (429, "insufficient_quota", ProviderRefusal, 1),
        (400, "You have reached your specified API usage limits. You will regain access soon", ProviderRefusal, 1),
        (429, "enforced_spend_limit_reached", ProviderRefusal, 1),
        (400, "Function tools with reasoning_effort are not supported. Please use /v1/responses", ProviderRefusal, 1),
        (400, "At most 1 image(s) may be provided in one request.", ProviderRefusal, 1),
        (400, "context_length_exceeded", ContextOverflow, 1),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", ContextOverflow, 1),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8)", ContextOverflow, 1),
        (500, "the request exceeds the available context size", ContextOverflow, 1),
        (400, "exceed_context_size_error: context size has been exceeded", ContextOverflow, 1),
        (500, "Context size has been exceeded.", ProviderError, 2),
        (400, "Context size has been exceeded.", ProviderError, 2),
        (500, "image input is not supported - hint: you may need to provide the mmproj", ProviderRefusal, 1),
        (500, 'Failed to parse messages: Unsupported content part type: "image_url"', ProviderRefusal, 1),
        (400, "Multimodal data provided, but model does not support multimodal requests.", ProviderRefusal, 1),
        (400, "this model does not support image input", ProviderRefusal, 1),
        (400, "facebook/opt-125m is not a multimodal model", ProviderRefusal, 1),
        (400, "At most 0 image(s) may be provided in one request.", ProviderRefusal, 1),
        (400, "Invalid content type. image_url is only supported by certain models.", ProviderRefusal, 1),
        (413, "413 Request Entity Too Large nginx", ProviderRefusal, 1),
        (500, "input is too large to process. increase the physical batch size", ProviderRefusal, 1),
        (413, "<html>", ContextOverflow, 1),
        (200, "This endpoint's maximum context length is 8 tokens", ContextOverflow, 1),
        (400, "content_filter: the prompt triggered the content management policy", Declined, 2),
        (403, "The model requires moderation. Your input was flagged for violence", Declined, 2),
        (429, "Request too large: the limit on tokens per min is 30000", ProviderError, 2),
        (400, "Something else", ProviderError, 1),
        (503, "busy", ProviderError, 2),
        (200, "The upstream is down", ProviderError, 2),
    ],
)
def test_failures_are_told_apart_in_the_servers_words_but_without_the_key(provider, status, text, kind, requests):
    with serving(lambda request: (status, {"error": {"message": text}})) as server, pytest.raises(kind) as caught:
        connect(f"{provider}:m", base_url=server.url, api_key_env=f"{provider.upper()}_API_KEY", retries=1).complete(
            HELLO
        )
    assert (type(caught.value), server.count) == (kind, requests)
    assert text[:10] in str(caught.value)
    assert "canary" not in str(caught.value)
    assert ("--api-key-env" in str(caught.value)) == (status == 401)
    assert ("--chat images=joined" in str(caught.value)) == ("At most 1" in text)


def test_a_key_goes_only_where_its_owner_sent_it(provider, monkeypatch):
    prefix = provider.upper()
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "canary-account")
    monkeypatch.setenv(f"{prefix}_CUSTOM_HEADERS", "X-Team: canary-team\nAuthorization: Bearer canary-gateway")
    monkeypatch.setenv("OTHER_KEY", "other-key-123")

    def headers(server, **options):
        connect(f"{provider}:m", **options).complete(HELLO)
        return str(server.last_headers)

    with serving(lambda request: "Hi") as usual, serving(lambda request: "Hi") as other:
        assert "canary" not in headers(other, base_url=other.url)
        monkeypatch.setenv(f"{prefix}_BASE_URL", usual.url)
        assert "canary" not in headers(other, base_url=other.url)
        sent = headers(other, base_url=other.url, api_key_env="OTHER_KEY")
        assert ("canary" in sent, "other-key-123" in sent) == (False, True)
        assert "canary-team" in headers(usual)
        monkeypatch.delenv(f"{prefix}_CUSTOM_HEADERS")
        assert all("sk-canary" in headers(usual, **options) for options in ({}, {"base_url": f"{usual.url}/"}))
        usual.script = lambda request: (307, {}, {"Location": other.url + usual.last_path})
        assert "canary" not in headers(other)


def test_a_query_in_the_base_url_stays_a_query(provider):
    with serving(lambda request: "Hi") as server:
        model = connect(f"{provider}:m", base_url=f"{server.url}/deployments/m?api-version=2026-01-01")
        assert model.complete(HELLO).text == "Hi"
    assert re.fullmatch(r"/deployments/m/[\w/]+\?api-version=2026-01-01", server.last_path)


def test_a_declined_reply_is_asked_for_again(provider):
    declined = {"openai": openai_answer("", None), "anthropic": anthropic_answer("", None)}
    declined["openai"]["choices"][0]["finish_reason"], declined["anthropic"]["stop_reason"] = (
        "content_filter",
        "refusal",
    )
    answers = [(200, declined[provider]), "Hi", *[(200, declined[provider])] * 2]
    with serving(lambda request: answers.pop(0)) as server:
        model = connect(f"{provider}:m", base_url=server.url, retries=1)
        assert model.complete(HELLO).text == "Hi"
        with pytest.raises(Declined):
            model.complete(HELLO)


def test_a_methods_temperature_gives_way_but_the_users_does_not(provider):
    refusal = 400, {"error": {"message": "`temperature` is deprecated for this model."}}
    with serving(lambda request: refusal if "temperature" in request else "Hi") as server:
        model = connect(f"{provider}:m", base_url=server.url)
        assert ["temperature" in model.complete(HELLO, (), 0.8).notes[0] for _ in range(2)] == [True, True]
        assert server.count == 3
        with pytest.raises(ProviderRefusal, match="temperature"):
            connect(f"{provider}:m", base_url=server.url, temperature=0.5).complete(HELLO)


def test_anthropics_limit_is_the_most_that_the_model_allows():
    def answer(request):
        too_high = {"message": f"max_tokens: {request['max_tokens']} > 32000, which is the maximum allowed"}
        return "Hi" if request["max_tokens"] <= 32_000 else (400, {"error": too_high})

    with serving(answer) as server:
        model = connect("anthropic:m", base_url=server.url)
        assert [model.complete(HELLO).text for _ in range(2)] == ["Hi", "Hi"]
    assert (server.count, server.last_request["max_tokens"], server.last_request["stream"]) == (4, 32_000, True)


def test_a_model_of_the_responses_api_alone():
    refusal = (
        404,
        {"error": {"message": "This model is only supported in v1/responses and not in v1/chat/completions."}},
    )
    picture = [*HELLO, message("user", [np.zeros((32, 32, 3), np.uint8)])]
    with serving(lambda request: '{"tool": "undo"}' if "input" in request else refusal) as server:
        for name in ("openai:m", "openai-responses:m"):
            model = connect(name, base_url=server.url, max_tokens=99, extra={"reasoning_effort": "low"})
            assert model.complete(HELLO).text == '{"tool": "undo"}'
            assert model.complete(picture, [Tool("undo", "")]).calls == [{"name": "undo", "arguments": "{}"}]
    assert server.count == 5
    TypeAdapter(ResponseCreateParamsNonStreaming).validate_python(server.last_request)
    assert (server.last_request["reasoning"], server.last_request["max_output_tokens"]) == ({"effort": "low"}, 99)


def test_usage_counts_hidden_thinking_and_a_picture_is_noted():
    usage = {"prompt_tokens": 20, "completion_tokens": 198, "total_tokens": 623}
    usage["prompt_tokens_details"] = {"cached_tokens": 8}
    answer = openai_answer(None, None) | {"usage": usage, "model": "m-2026-01-01"}
    answer["choices"][0]["message"]["images"] = [{"type": "image_url"}]
    with serving(lambda request: (200, answer)) as server:
        reply = connect("openai:m", base_url=server.url).complete(HELLO)
    assert (reply.input_tokens, reply.output_tokens, reply.cached_tokens, reply.reasoning_tokens) == (20, 603, 8, 405)
    assert (reply.usage, reply.model, reply.pictures) == (usage, "m-2026-01-01", 1)


def test_pictures_are_sent_at_a_size_that_is_accepted(rng):
    def sent(*shapes):
        parts = [rng.integers(0, 256, (*shape, 3), np.uint8) for shape in shapes]
        with serving(lambda request: "Hi") as server:
            notes = connect("anthropic:m", base_url=server.url).complete([message("user", parts)]).notes
        assert max(len(block["source"]["data"]) for block in blocks(server.last_request)) <= 5 * 2**20
        return [picture.shape[:2] for picture in pictures(server.last_request)], bool(notes)

    assert sent((64, 2048), (32, 32)) == ([(64, 2048), (32, 32)], False)
    assert sent((64, 2048), *[(32, 32)] * 20)[0][0] == (62, 2000)
    assert sent((5, 100), (1, 1024), (30, 305)) == ([(35, 700), (32, 1024), (60, 610)], True)
    assert sent((1300, 1300))[1]


@pytest.mark.parametrize(
    "words",
    [
        "System role not supported",
        "Developer instruction is not enabled for models/gemma-3-27b-it",
        "Conversation roles must alternate user/assistant/user/assistant/...",
        "Only user, assistant and tool roles are supported, got system",
    ],
)
def test_a_system_message_that_is_refused_begins_the_users(words):
    def answer(request):
        return (500, {"error": words}) if request["messages"][0]["role"] == "system" else "Hi"

    with serving(answer) as server:
        model = connect("openai:m", base_url=server.url)
        assert all("system message" in model.complete(HELLO).notes[0] for _ in range(2))
    assert ([block["text"] for block in blocks(server.last_request)], server.count) == (["Be brief.", "Hello"], 3)


@pytest.mark.parametrize("api", ["openai", "openai-responses", "anthropic"])
@pytest.mark.parametrize("opening", [[], [message("system", [""])]])
def test_a_conversation_needs_no_system_message(api, opening):
    with serving(lambda request: "Hi") as server:
        assert connect(f"{api}:m", base_url=server.url).complete([*opening, HELLO[1]]).text == "Hi"
    assert "system" not in str(server.last_request)


@pytest.mark.parametrize(
    "head",
    [b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n", b"HTTP/1.1 200 OK\r\nX-Slow: "],
    ids=["body", "headers"],
)
def test_the_timeout_is_on_the_whole_call(provider, head):
    hung_up, over = threading.Event(), threading.Event()

    def trickle():
        try:
            yield from itertools.chain([head], iter(lambda: over.wait(0.02) or b" ", True))
        finally:
            hung_up.set()

    with serving(lambda request: trickle()) as server:
        with pytest.raises(ProviderError, match="timed out"):
            connect(f"{provider}:m", base_url=server.url, timeout=0.2, retries=0).complete(HELLO)
        assert b"X-Slow" in head or hung_up.wait(30)
        over.set()


@pytest.mark.parametrize("api", ["openai", "openai-responses"])
def test_openais_cache_is_turned_off_where_the_model_allows(api):
    refusal = 400, {"error": {"message": "prompt_cache_options is not supported on this model"}}
    with serving(lambda request: "Hi") as server:
        connect(f"{api}:m", base_url=server.url).complete(HELLO)
        assert "prompt_cache_options" not in server.last_request
        model = connect(f"{api}:m", base_url=server.url, prompt_cache=False)
        model.complete(HELLO)
        assert server.last_request["prompt_cache_options"] == {"mode": "explicit"}
        server.script = lambda request: refusal if "prompt_cache_options" in request else "Hi"
        assert [model.complete(HELLO).text for _ in range(2)] == ["Hi", "Hi"]
    assert server.count == 5


def test_a_missing_key_is_named(provider, monkeypatch):
    monkeypatch.delenv(f"{provider.upper()}_API_KEY")
    with pytest.raises(ValueError, match=f"{provider.upper()}_API_KEY"):
        connect(f"{provider}:m")


def test_a_reply_that_ran_out_of_tokens_is_an_answer_not_a_failure(provider):
    answers = {"openai": openai_answer(None, None), "anthropic": anthropic_answer("", {"tool": "dot", "at": [1]})}
    answers["openai"]["choices"][0]["finish_reason"], answers["anthropic"]["stop_reason"] = "length", "max_tokens"
    with serving(lambda request: (200, answers[provider])) as server:
        reply = connect(f"{provider}:m", base_url=server.url).complete(HELLO)
    assert (reply.text, reply.calls, reply.truncated, server.count) == ("", [], True, 1)
