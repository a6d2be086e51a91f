"""`--max-cost`, against servers that keep their own account of what they bill."""

import itertools
import json
import random
import threading

import pytest
from model_server import anthropic_answer, openai_answer, pictures, responses_answer, serving, words

from sketchenv.evaluation import evaluate
from sketchenv.evaluation.results import remarks
from sketchenv.models import ProviderRefusal
from sketchenv.runs.folder import RunFolder

WALK = "VisuoThink-Navigation-v0"
IN, OUT = 10, 100  # dollars for a million tokens
APIS = ("openai", "openai-responses", "anthropic")
MOVE = '{"tool": "move", "direction": "up", "steps": 1}'


def limit_of(request):
    return request.get("max_tokens") or request.get("max_completion_tokens") or request.get("max_output_tokens")


class Provider:
    """Writes `length(request)` tokens, or as many as the limit allows, and adds them to its `bill`."""

    def __init__(self, length, api="openai", is_lost=lambda: False):
        self.length, self.api, self.is_lost = length, api, is_lost
        self.bill, self.cut, self.lock = 0, 0, threading.Lock()

    def __call__(self, request):
        wanted = self.length(request)
        written = min(wanted, limit_of(request) or wanted) * request.get("n", 1)
        is_cut = written < wanted
        with self.lock:
            self.bill += (1000 * IN + written * OUT) / 1e6
            self.cut += is_cut
        if self.is_lost():
            return 504, {}
        usage = {"input_tokens": 1000, "output_tokens": written}
        if self.api == "openai":
            answer = openai_answer(MOVE, None) | {"usage": {"prompt_tokens": 1000, "completion_tokens": written}}
            answer["choices"][0]["finish_reason"] = "length" if is_cut else "stop"
            return 200, answer
        if self.api == "anthropic":
            ending = {"stop_reason": "max_tokens" if is_cut else "end_turn"}
            return 200, anthropic_answer(MOVE, None) | {"usage": usage} | ending
        return 200, responses_answer(MOVE, None) | {"usage": usage, "status": "incomplete" if is_cut else "completed"}


def run(server, out, max_cost, api="openai", limit=4, model=(), **settings):
    model = {"base_url": server.url, "retries": 0, **dict(model)}
    settings |= {"limit": limit, "options": {"budget": 2}, "model": model, "price": [IN, OUT], "max_cost": max_cost}
    return evaluate(WALK, f"{api}:m", out, **settings)["all"]


def steps_in(out):
    episodes = filter(None, (RunFolder(out).episode(*key) for key in RunFolder(out).settings().episodes()))
    return [(step.action, step.truncated, step.metrics) for episode in episodes for step in episode.steps]


@pytest.mark.parametrize("api", APIS)
def test_replies_far_longer_than_the_first_neither_pass_the_cap_nor_are_played_cut(tmp_path, api):
    lengths = itertools.chain([100], itertools.repeat(20_000))
    with serving(provider := Provider(lambda request: next(lengths), api)) as server:
        for _ in range(2):
            total = run(server, tmp_path, 1, api, limit=16)
            assert total["cost"] == pytest.approx(provider.bill)
            assert (provider.bill <= 1, provider.cut, server.count) == (True, 1, 2)
    assert (total["steps"], total["unfinished"], total["failed"]) == (1, 16, 0)


@pytest.mark.parametrize("seed", range(3))
def test_rising_caps_are_never_passed_and_end_in_the_episodes_of_a_run_without_one(tmp_path, seed):
    def length(request):
        return random.Random(f"{seed}{json.dumps(request.get('messages') or request['input'])}").choice(
            [50, 50, 3000, 50_000, 100_000]
        )

    api, rng = APIS[seed], random.Random(seed)
    with serving(Provider(length, api)) as server:
        run(server, tmp_path / "free", None, api)
        server.script = provider = Provider(length, api, is_lost=lambda: rng.random() < 0.2)
        for cap in (0.01, 0.5, 2, 2, 9, 30, 60, 1000):
            total = run(server, tmp_path / "capped", cap, api, model={"retries": 20})
            assert (total["cost"] or 0) - 1e-9 <= provider.bill <= (total["cost"] or 0) + total["unpriced_cost"] + 1e-9
            assert provider.bill <= cap
    assert (total["finished"], provider.cut > 0) == (4, True)
    assert steps_in(tmp_path / "capped") == steps_in(tmp_path / "free")


@pytest.mark.parametrize(
    "model",
    [{}, {"max_tokens": 20_000}, {"extra": {"max_tokens": 20_000}}, {"max_tokens": 10_000, "extra": {"n": 2}}],
)
@pytest.mark.parametrize("answered", [0, 1])
def test_what_is_set_aside_for_a_call_of_unknown_cost_stays_spent(tmp_path, model, answered):
    provider = Provider(lambda request: 100 if server.count <= answered else 10**6)
    provider.is_lost = lambda: server.count > answered
    with serving(provider) as server:
        for _ in range(3):
            total = run(server, tmp_path, 7, limit=3, model=model)
            assert 6 < provider.bill <= 7
    assert provider.bill <= (total["cost"] or 0) + total["unpriced_cost"] <= 7
    assert "may have been billed up to $" in remarks(total)[-1]


def test_a_cap_that_comes_later_counts_the_unknown_calls_before_it(tmp_path):
    with serving(Provider(lambda request: 20_000, is_lost=lambda: True)) as server:
        run(server, tmp_path, None, limit=3, model={"max_tokens": 20_000})
        run(server, tmp_path, 7, limit=3, model={"max_tokens": 20_000})
        for log in tmp_path.glob("calls/*/*.requests"):  # as version 2 wrote them
            log.write_text('{"key": "0", "event": "sent"}\n')
        run(server, tmp_path, 7, limit=3, model={"max_tokens": 20_000})
    assert server.count == 3


def test_other_settings_for_a_folder_without_answers_free_no_money(tmp_path):
    with serving(provider := Provider(lambda request: 10**6, is_lost=lambda: True)) as server:
        model = {"base_url": server.url, "max_tokens": 20_000, "retries": 0}
        for env_id, price in ((WALK, [IN, OUT]), ("VisuoThink-Tiling-v0", [IN, OUT]), (WALK, [IN, OUT / 2])):
            evaluate(env_id, "openai:m", tmp_path, limit=3, model=model, price=price, max_cost=7)
    assert (server.count, provider.bill <= 7) == (3, True)


def test_a_limit_that_the_user_gave_is_paid_for_whole_and_its_cut_is_played(tmp_path):
    with serving(Provider(lambda request: 20_000)) as server:
        run(server, tmp_path, 1, model={"max_tokens": 10_000})
        assert server.count == 0
        assert run(server, tmp_path, 9, model={"max_tokens": 10_000})["figures"]["truncated"]["mean"] == 1


def test_requests_go_side_by_side_under_a_cap(tmp_path):
    arrivals, together = itertools.count(), threading.Barrier(5, timeout=60)

    def length(request):
        if 1 <= next(arrivals) <= 5:  # the first goes alone
            together.wait()
        return 300

    with serving(Provider(length)) as server:
        assert run(server, tmp_path, 20, limit=8)["finished"] == 8


@pytest.mark.parametrize(
    ("words", "requests"),
    [
        ("max_tokens is too large: {}. This model supports at most 16384 completion tokens", 3),
        ("This model's maximum context length is 16384 tokens. However, you requested {} tokens", 4),
    ],
)
def test_a_server_that_refuses_the_caps_limit_is_left_to_its_own(tmp_path, words, requests):
    def answer(request):
        return (400, {"error": words.format(limit_of(request))}) if limit_of(request) else provider(request)

    provider = Provider(lambda request: 16_000)
    with serving(answer) as server:
        total = run(server, tmp_path, 100, limit=1)
    assert (total["steps"], total["endings"]["context"], server.count) == (2, 0, requests)


def test_a_gateway_gets_the_limit_under_the_name_that_it_wants(tmp_path):
    words = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    provider = Provider(lambda request: 20_000)
    with serving(lambda request: (400, {"error": words}) if "max_tokens" in request else provider(request)) as server:
        run(server, tmp_path, 1)
    assert (provider.cut, provider.bill <= 1) == (1, True)


def test_a_reply_that_the_servers_own_limit_cuts_is_played_as_without_a_cap(tmp_path):
    provider = Provider(lambda request: 5000)
    with serving(lambda request: provider(request | {"max_tokens": 1024})) as server:
        assert run(server, tmp_path, 10, limit=1)["figures"]["truncated"]["mean"] == 1


def test_a_server_that_ignores_the_limit_stops_the_run(tmp_path):
    provider = Provider(lambda request: 2000)
    with serving(lambda request: provider({})) as server, pytest.raises(ProviderRefusal, match="cannot hold"):
        run(server, tmp_path, 1, model={"max_tokens": 100}, concurrency=1)
    assert server.count == 1


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("ends", ["whole", "cut"])
def test_a_cap_that_such_a_server_has_passed_says_so_and_sends_nothing_more(tmp_path, api, ends):
    provider = Provider(lambda request: 60_000, api)
    with serving(lambda request: provider({"max_tokens": 50_000} if ends == "cut" else {})) as server:
        with pytest.raises(ProviderRefusal, match="cannot hold") as refusal:
            run(server, tmp_path, 1, api)
        assert f"passed by ${provider.bill - 1:.2f}" in str(refusal.value)
        with pytest.raises(ProviderRefusal, match="cannot hold"):
            run(server, tmp_path, 100, api)
        assert server.count == 1
        assert run(server, tmp_path, None, api, max_calls=20)["finished"] == 4


def test_the_dearest_prompt_is_set_aside(tmp_path):
    def answer(request):
        """As a tokenizer that needs a token for each byte, and gpt-4o-mini's pictures."""
        prompt = len((request["messages"][0]["content"] + words(request)).encode()) + 8500 * len(pictures(request))
        bill.append(prompt * IN / 1e6)
        return 200, openai_answer(MOVE, None) | {"usage": {"prompt_tokens": prompt, "completion_tokens": 1}}

    bill = []
    with serving(answer) as server:
        for cap in (0.05, 0.2, 0.5):
            model = {"base_url": server.url}
            evaluate(WALK, "openai:gpt-4o-mini", tmp_path, limit=2, model=model, price=[IN, 0], max_cost=cap)
            assert sum(bill) <= cap
    assert bill


@pytest.mark.parametrize("usage", [{"completion_tokens": None}, {"completion_tokens": 0}, {}])
def test_output_that_is_not_counted_is_unknown_and_not_free(tmp_path, usage):
    provider = Provider(lambda request: 10_000)

    def answer(request):
        status, body = provider(request)
        return status, body if server.count == 1 else body | {"usage": {"prompt_tokens": 1000, **usage}}

    with serving(answer) as server:
        for _ in range(2):
            total = run(server, tmp_path, 4, model={"max_tokens": 10_000})
    assert (server.count, total["unpriced_calls"], total["cost"]) == (3, 2, pytest.approx(1.01))


def test_an_error_inside_an_answer_stays_spent(tmp_path):
    provider = Provider(lambda request: 5000)

    def failing(request):
        return 200, provider(request)[1] | {"error": {"code": 502, "message": "Provider disconnected"}}

    with serving(failing) as server:
        for _ in range(3):
            run(server, tmp_path, max_cost=1)
    assert 0 < provider.bill <= 1


def test_a_reply_that_fills_the_caps_limit_is_not_played_whatever_the_server_calls_it(tmp_path):
    provider = Provider(lambda request: 50_000)

    def hiding_the_cut(request):
        status, answer = provider(request)
        answer["choices"][0]["finish_reason"] = "stop"
        return status, answer

    with serving(hiding_the_cut) as server:
        assert run(server, tmp_path, max_cost=1)["finished"] == 0
    assert (provider.cut, steps_in(tmp_path)) == (1, [])


def test_a_prompt_that_is_counted_far_over_its_bound_stops_the_run_and_says_so(tmp_path):
    answer = openai_answer(MOVE, None) | {"usage": {"prompt_tokens": 500_000, "completion_tokens": 9}}
    with serving(lambda request: (200, answer)) as server, pytest.raises(ProviderRefusal, match=r"passed by \$4"):
        run(server, tmp_path, max_cost=1)
