import json

import pytest
from model_server import anthropic_answer, blocks, serving

from sketchenv.evaluation import evaluate

WALK = "VisuoThink-Navigation-v0"


class Cache:
    """Bills as Anthropic does, with a block for a thousand tokens: it reads what an earlier mark has written."""

    def __init__(self, text="Hm."):
        self.text, self.written, self.marks = text, set(), []

    def __call__(self, request):
        sent = blocks(request)
        marks = [index + 1 for index, block in enumerate(sent) if block.pop("cache_control", None)]
        self.marks.append(len(marks))
        end = max(marks, default=0)
        read = max(length for length in range(end + 1) if not length or json.dumps(sent[:length]) in self.written)
        self.written |= {json.dumps(sent[:length]) for length in marks}
        counts = {"cache_read_input_tokens": read, "cache_creation_input_tokens": end - read}
        usage = {name: 1000 * count for name, count in (counts | {"input_tokens": len(sent) - end}).items()}
        return 200, anthropic_answer(self.text, None) | {"usage": usage | {"output_tokens": 1}}


def cost(out, cache, target=WALK, prompt_cache=True, **settings):
    with serving(cache) as server:
        model = {"base_url": server.url, "prompt_cache": prompt_cache}
        return evaluate(target, "anthropic:m", out, model=model, price="1,1", concurrency=1, **settings)["all"]["cost"]


@pytest.mark.parametrize(
    ("settings", "share"),
    [
        ({"limit": 1}, 0.4),
        ({"limit": 1, "chat": {"history": 2}}, 1.02),
        ({"limit": 1, "chat": {"history": 0}}, 1),
        ({"limit": 8, "chat": {"few_shot": 2}, "options": {"budget": 1}}, 0.55),
    ],
)
def test_the_cache_pays_on_what_comes_again_and_costs_little_elsewhere(tmp_path, settings, share):
    cached, plain = Cache(), Cache()
    assert cost(tmp_path / "a", cached, **settings) <= share * cost(tmp_path / "b", plain, WALK, False, **settings)
    assert (max(cached.marks) <= 2, max(plain.marks)) == (True, 0)


def test_a_one_turn_answer_writes_nothing(tmp_path):
    cost(tmp_path, cache := Cache("ANSWER: yes"), "Sketchpad-Connectivity-v0", limit=3, options={"pad": "tools"})
    assert cache.marks == [0, 0, 0]


def test_a_gateway_that_refuses_the_marks_is_asked_without_them(tmp_path):
    def gateway(request):
        is_marked = "cache_control" in json.dumps(request)
        return (400, {"error": "cache_control: Extra inputs are not permitted"}) if is_marked else "Hm."

    with serving(gateway) as server:
        summary = evaluate(WALK, "anthropic:m", tmp_path, limit=1, model={"base_url": server.url})["all"]
    assert (summary["finished"], summary["calls"], server.count) == (1, 10, 11)
