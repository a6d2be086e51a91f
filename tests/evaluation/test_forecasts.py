import dataclasses
import os

import gymnasium as gym
import pytest
from helpers import cli, folder_bytes
from model_server import openai_answer, pictures, serving, words

from sketchenv.evaluation import evaluate, forecast
from sketchenv.models.tokens import picture_tokens, text_tokens
from sketchenv.wrappers import ChatWrapper

WALK, CIRCLE = "VisuoThink-Navigation-v0", "Easel-CircleOutline-v0"


def test_a_dry_run_needs_no_key_and_writes_nothing(tmp_path):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("OPENAI")}
    done = cli("eval", "easel", "--agent", "openai:gpt-5", "--dry-run", "--out", "run", cwd=tmp_path, env=variables)
    assert all(text in done.stdout for text in ("10,880", "$", "gpt-5")), done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("method", ["interleaved", "cot", "search"])
def test_the_calls_are_those_of_the_expert_and_of_a_whole_budget(tmp_path, method):
    env, moves = gym.make(WALK, split="test"), {}
    for task in range(2):
        env.reset(options={"task": task})
        while env.running:
            moves[env.observe()["canvas"].tobytes()] = str(env.expert())
            env.step(env.expert())

    def expert(request):
        return "VOTE: 1" if "Candidate" in words(request) else moves[pictures(request)[-1].tobytes()]

    settings = {"limit": 2, "repeats": 2, "method": method, "options": {"budget": 5}}
    settings["agent_options"] = {"width": 2, "depth": 2, "rollout": 1} if method == "search" else {}
    calls = []
    for name, script in (("low", expert), ("high", lambda request: "Hm.")):
        with serving(script) as server:
            settings["model"] = {"base_url": server.url}
            total = forecast(WALK, "openai:m", **settings).total
            assert server.count == 0
            calls.append(evaluate(WALK, "openai:m", tmp_path / name, **settings)["all"]["calls"])
    assert [total.low.calls, total.high.calls] == pytest.approx(calls)


@pytest.mark.parametrize("env_id", [WALK, "Easel-Maze-v1", "Easel-Programmatic-v0"])
def test_after_a_pilot_the_forecast_is_close_to_what_the_rest_costs(tmp_path, env_id):
    def model(request):
        """It counts in a way of its own, and reasons at length."""
        prompt = len(words(request)) // 2 + 500 * len(pictures(request)) + len(request["messages"][0]["content"]) // 2
        usage = {"prompt_tokens": prompt + 160 * (len(request["messages"]) // 2 - 1), "completion_tokens": 3000}
        return 200, openai_answer("I cannot see. " * 20, None) | {"usage": usage}

    with serving(model) as server:
        settings = {"limit": 4, "options": {"budget": 8}, "model": {"base_url": server.url}, "price": "10,1"}
        pilot = evaluate(env_id, "openai:m", tmp_path, max_calls=11, concurrency=1, **settings)["all"]
        files, rest = folder_bytes(tmp_path), forecast(env_id, "openai:m", tmp_path, **settings).total
        assert folder_bytes(tmp_path) == files
        whole = evaluate(env_id, "openai:m", tmp_path, **settings)["all"]
    assert (rest.episodes, rest.high.calls) == (3, pytest.approx(21))
    assert rest.high.cost == pytest.approx(whole["cost"] - pilot["cost"], rel=0.1)
    assert forecast(env_id, "openai:m", tmp_path, **settings).total.high.calls == 0


def test_a_judges_calls_are_forecast_and_an_unlisted_model_has_no_cost():
    options = {"judge": "openai:gpt-4o", "level": 4}
    judged = forecast("Easel-Handwriting-v1", "expert", limit=3, options=options).total.high
    assert (judged.calls, judged.cost > 0) == (pytest.approx(6), True)
    assert forecast(WALK, "openai:m", limit=1).total.high.cost is None


@pytest.mark.parametrize("method", ["interleaved", "cot", "search"])
def test_the_most_calls_include_asking_again_for_each_answer(tmp_path, method):
    question, settings = "Sketchpad-Connectivity-v0", {"limit": 1, "method": method}
    with serving(lambda request: "ANSWER: a banana") as server:
        settings |= {"options": {"budget": 3, "pad": "tools"}, "model": {"base_url": server.url}}
        evaluate(question, "openai:m", tmp_path, **settings)
    assert forecast(question, "openai:m", **settings).total.high.calls == server.count


@pytest.mark.parametrize(
    "chat",
    [
        {"zoom": True},
        {"zoom": True, "history": 0, "calls": 4, "turns": 9},
        {"zoom": True, "images": "joined", "turns": 5},
        {"turns": 4},
        {"turns": 99, "calls": 4},
    ],
)
def test_the_high_end_is_every_turn_with_its_view(tmp_path, chat):
    reply = '{"tool": "zoom", "box": [0, 0, 250, 250]}' if chat.get("zoom") else "Hm."
    settings = {"limit": 1, "options": {"budget": 6}, "chat": chat}
    counted = []

    def model(request):
        seen = sum(picture_tokens("openai", *picture.shape[1::-1]) for picture in pictures(request))
        written = [item["content"] for item in request["messages"] if isinstance(item["content"], str)]
        counted.append(seen + sum(map(text_tokens, [words(request), *written])))
        return reply

    with serving(model) as server:
        settings["model"] = {"base_url": server.url, "max_tokens": text_tokens(reply)}
        evaluate(CIRCLE, "openai:m", tmp_path, **settings)
    high = forecast(CIRCLE, "openai:m", **settings).total.high
    assert (high.calls, high.input_tokens) == (server.count, pytest.approx(sum(counted), rel=0.08))


def test_the_low_end_is_the_experts_packed_replies_with_their_text(monkeypatch):
    chat = ChatWrapper(gym.make(CIRCLE, split="test"), calls=4)
    chat.reset(options={"task": 0})
    env, moves = chat.unwrapped, []
    while env.running:
        moves.append(env.expert(effort=0.02))
        env.step(moves[-1])
    replies = chat.turns.write(moves)
    given = forecast(CIRCLE, "openai:m", limit=1, chat={"calls": 4, "zoom": True, "turns": 20}).total
    assert (given.low.calls, given.high.calls) == (len(replies), 20)
    assert given.low.output_tokens == pytest.approx(sum(500 + text_tokens(reply) for reply in replies), rel=0.01)
    assert given.high.output_tokens > 20 * 500 + env.budget * 20
    assert forecast(CIRCLE, "openai:m", limit=1, chat={"turns": 2}).total.low.calls == 2
    monkeypatch.setattr(type(env), "dialogue", dataclasses.replace(env.dialogue, calls=4, zoom=True, turns=20))
    assert forecast(CIRCLE, "openai:m", limit=1).total == given
