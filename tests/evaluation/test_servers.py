"""A fault of a server, or of how it is set up, never becomes a model's score."""

import itertools
import json

import pytest
from model_server import openai_answer, pictures, responses_answer, serving, words
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter

from sketchenv.evaluation import evaluate
from sketchenv.models import ProviderRefusal
from sketchenv.runs.folder import RunFolder

WALK = "VisuoThink-Navigation-v0"
BUMP = '{"tool": "move", "direction": "up", "steps": 8}'


def run(server, out, agent="openai:m", **settings):
    settings = {"limit": 1, "model": {"base_url": server.url}, **settings}
    return evaluate(WALK, agent, out, **settings)["all"]


def test_llama_cpps_full_cache_is_waited_out(tmp_path):
    full = 500, {"error": {"code": 500, "message": "Context size has been exceeded.", "type": "server_error"}}
    answers = itertools.chain([full] * 4, itertools.repeat("Hm."))
    with serving(lambda request: next(answers)) as server:
        total = run(server, tmp_path, limit=8, options={"budget": 1})
    assert (total["endings"]["budget"], total["calls"]) == (8, 8)


def test_a_model_that_is_served_without_vision_stops_the_run_at_once(tmp_path):
    blind = 500, {"error": {"code": 500, "message": "image input is not supported", "type": "server_error"}}
    with serving(lambda request: blind) as server, pytest.raises(ProviderRefusal, match="--mmproj"):
        run(server, tmp_path, limit=50, concurrency=1)
    assert server.count == 1


class Ollama:
    """Makes each block a message, and drops the oldest until the rest fit. Replies vary in length."""

    def __init__(self, context, picture=600):
        self.context, self.picture, self.lengths = context, picture, itertools.count()
        self.with_every_picture = 0

    def __call__(self, request):
        system, *later = [item["content"] for item in request["messages"]]
        parts = [part for content in later for part in ([{"text": content}] if isinstance(content, str) else content)]
        sizes = [4 + len(part["text"]) // 3 if "text" in part else self.picture for part in parts]
        while len(system) // 4 + sum(sizes) > self.context:
            sizes.pop(0)
        self.with_every_picture += sizes.count(self.picture) == len(pictures(request))
        usage = {"prompt_tokens": len(system) // 4 + sum(sizes), "completion_tokens": 9}
        return 200, openai_answer("Let me see. " * next(self.lengths) + BUMP, None) | {"usage": usage}


@pytest.mark.parametrize("context", [2048, 3000, 4096])
def test_a_prompt_that_stops_growing_stops_the_run_until_the_context_is_raised(tmp_path, context):
    with serving(ollama := Ollama(context)) as server:
        for _ in range(2):
            with pytest.raises(ProviderRefusal, match="OLLAMA_CONTEXT_LENGTH"):
                run(server, tmp_path)
            assert len(RunFolder(tmp_path).episode(WALK, 0).steps) == ollama.with_every_picture
        ollama.context = 32_768
        assert (run(server, tmp_path)["steps"], ollama.with_every_picture) == (10, 10)


@pytest.mark.parametrize("counts", [[800, 1550, 2300, 3050, 3800], [800, 1550], []])
def test_a_count_that_stays_at_the_contexts_size_stops_the_run(tmp_path, counts):
    counts = itertools.chain(counts, itertools.repeat(2050))

    def answer(request):
        return 200, openai_answer(BUMP, None) | {"usage": {"prompt_tokens": next(counts), "completion_tokens": 9}}

    with serving(answer) as server, pytest.raises(ProviderRefusal, match="num_ctx"):
        run(server, tmp_path)


@pytest.mark.parametrize(
    "settings",
    [
        {"chat": {"history": 2}},
        {"chat": {"history": 0}},
        {"chat": {"images": "joined"}},
        {"chat": {"few_shot": 1}},
        {"method": "executor"},
        {"method": "search", "agent_options": {"width": 2, "depth": 2, "rollout": 2}},
    ],
)
def test_a_server_that_drops_nothing_is_not_suspected(tmp_path, settings):
    with serving(Ollama(10**6, picture=64)) as server:
        assert run(server, tmp_path, options={"budget": 5}, **settings)["finished"] == 1


def test_a_gateways_hosts_may_count_differently(tmp_path):
    hosts = itertools.cycle([("A", Ollama(10**6, picture=1000)), ("B", Ollama(10**6, picture=64))])

    def answer(request):
        name, host = next(hosts)
        return 200, host(request)[1] | {"provider": name}

    with serving(answer) as server:
        assert run(server, tmp_path, options={"budget": 5})["finished"] == 1


def wordless(**fields):
    answer = openai_answer(None, None)
    answer["choices"][0]["message"] |= fields
    return 200, answer


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"reasoning_content": BUMP}, "--reasoning-parser"),
        ({"content": "\n", "reasoning": BUMP}, "--reasoning-parser"),
        ({"images": [{"type": "image_url"}]}, "only with pictures"),
        ({}, "only empty replies"),
    ],
)
def test_a_model_that_never_says_anything_stops_the_run_and_is_asked_afresh(tmp_path, fields, cause):
    with serving(lambda request: wordless(**fields)) as server:
        with pytest.raises(ProviderRefusal, match=cause):
            run(server, tmp_path, limit=5, options={"budget": 2})
        assert server.count <= 10
        assert not list(tmp_path.glob("episodes/*/*.jsonl"))
        server.script = lambda request: BUMP
        total = run(server, tmp_path, limit=5, options={"budget": 2})
    assert (total["finished"], total["figures"]["invalid_unreadable"]["mean"], total["calls"]) == (5, 0, server.count)


def test_an_empty_reply_of_a_model_that_can_speak_costs_its_turn_also_after_a_resume(tmp_path):
    with serving(lambda request: BUMP if server.count == 1 else wordless(reasoning_content="Hm")) as server:
        run(server, tmp_path, options={"budget": 4}, max_calls=1)
        assert (run(server, tmp_path, options={"budget": 4})["finished"], server.count) == (1, 4)


def test_an_episodes_empty_replies_search_the_runs_logs_once(tmp_path, monkeypatch):
    searches, names = [], RunFolder.names
    monkeypatch.setattr(RunFolder, "names", lambda folder, pattern: searches.append(pattern) or names(folder, pattern))
    with serving(lambda request: BUMP if server.count == 1 else wordless(reasoning_content="Hm")) as server:
        assert run(server, tmp_path, limit=2, options={"budget": 4}, concurrency=1)["finished"] == 2
    assert searches.count("calls/**/*.jsonl") == 1  # the first episode has words of its own


def test_a_judge_that_never_says_anything_gives_no_score(tmp_path):
    with serving(lambda request: wordless(reasoning_content="<text>a</text>")) as server:
        options = {"judge": "openai:j", "judge_url": server.url, "budget": 2}
        assert evaluate("Easel-Handwriting-v1", "expert", tmp_path, limit=1, options=options)["all"]["failed"] == 1


@pytest.mark.parametrize("method", ["cot", "vot", "search"])
def test_no_method_sends_a_system_message_when_the_prompt_is_empty(tmp_path, method):
    requests = []
    with serving(lambda request: requests.append(request) or BUMP) as server:
        run(server, tmp_path, method=method, chat={"system_prompt": ""}, options={"budget": 1})
    assert [item["role"] for item in requests[-1]["messages"]] == ["user"]
    assert "You are the blue disc" in words(requests[-1])
    assert pictures(requests[-1])
    assert ("VOTE" in words(requests[-1]), "draw the state" in words(requests[-1])) == (
        method == "search",
        method == "vot",
    )


def test_the_final_answer_is_played_and_phases_go_back_also_after_a_resume(tmp_path):
    def remark(turn):
        return json.dumps({"tool": "move", "direction": "left", "steps": turn})

    def answer(request):
        said = {"commentary": remark(server.count), "final_answer": BUMP}
        output = [responses_answer(text, None)["output"][0] | {"phase": phase} for phase, text in said.items()]
        return 200, responses_answer("", None) | {"output": output}

    with serving(answer) as server:
        for max_calls in (2, None):
            run(server, tmp_path, "openai-responses:m", options={"budget": 4}, chat={"history": 2}, max_calls=max_calls)
    assert [step.action["arguments"]["direction"] for step in RunFolder(tmp_path).episode(WALK, 0).steps] == ["up"] * 4
    history = [(item["phase"], item["content"]) for item in server.last_request["input"] if item["role"] == "assistant"]
    assert history == [pair for turn in (2, 3) for pair in (("commentary", remark(turn)), ("final_answer", BUMP))]
    TypeAdapter(ResponseCreateParamsNonStreaming).validate_python(server.last_request)
