import pytest
from model_server import anthropic_answer, openai_answer, serving

from sketchenv.core.messages import message
from sketchenv.models import ProviderError, ProviderRefusal, connect

HELLO = [message("system", ["Be brief."]), message("user", ["Hello"])]


@pytest.fixture(params=["openai", "anthropic"])
def provider(request, monkeypatch):
    monkeypatch.setenv(f"{request.param.upper()}_API_KEY", "sk-canary-123456")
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
    ("status", "text", "kind"),
    [
        (401, "Incorrect key sk-canary-123456", ProviderRefusal),
        (404, "no", ProviderRefusal),
        (400, "x is not a valid model ID", ProviderRefusal),
        (429, "insufficient_quota", ProviderRefusal),
        (400, "flagged by the content filter", ProviderError),
        (503, "busy", ProviderError),
        (200, "not a completion", ProviderError),
    ],
)
def test_failures_are_told_apart_and_never_quote_the_key(provider, status, text, kind):
    with serving(lambda request: (status, {"error": {"message": text}})) as server, pytest.raises(kind) as caught:
        connect(f"{provider}:m", base_url=server.url, retries=1).complete(HELLO)
    assert type(caught.value) is kind
    assert "canary" not in str(caught.value)
    assert server.count == (2 if status in (200, 429, 503) else 1)


def test_a_missing_key_is_named(provider, monkeypatch):
    monkeypatch.delenv(f"{provider.upper()}_API_KEY")
    monkeypatch.delenv(f"{provider.upper()}_BASE_URL", raising=False)
    with pytest.raises(ValueError, match=f"{provider.upper()}_API_KEY"):
        connect(f"{provider}:m")


def test_a_reply_that_ran_out_of_tokens_is_an_answer_not_a_failure(provider):
    answers = {"openai": openai_answer(None, None), "anthropic": anthropic_answer("", {"tool": "dot", "at": [1]})}
    answers["openai"]["choices"][0]["finish_reason"], answers["anthropic"]["stop_reason"] = "length", "max_tokens"
    with serving(lambda request: (200, answers[provider])) as server:
        reply = connect(f"{provider}:m", base_url=server.url).complete(HELLO)
    assert (reply.text, reply.calls, reply.truncated, server.count) == ("", [], True, 1)
