import csv
import json
import shutil

import genai_prices
import pytest
from helpers import TESTS, cli
from model_server import anthropic_answer, openai_answer, responses_answer, serving

from sketchenv import Reply
from sketchenv.evaluation import evaluate
from sketchenv.evaluation.results import write_results
from sketchenv.models import ProviderRefusal
from sketchenv.models.prices import listed_price, read_rates
from sketchenv.runs.folder import RunFolder

WALK, WRITE = "VisuoThink-Navigation-v0", "Easel-Handwriting-v1"
OPENAI_USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 300,
    "prompt_tokens_details": {"cached_tokens": 600},
    "completion_tokens_details": {"reasoning_tokens": 250},
}
ANTHROPIC_USAGE = {
    "input_tokens": 100,
    "cache_read_input_tokens": 600,
    "cache_creation_input_tokens": 300,
    "cache_creation": {"ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 100},
    "output_tokens": 300,
}
ANSWERS = {
    "openai": openai_answer("Hm.", None) | {"usage": OPENAI_USAGE, "model": "gpt-5"},
    "anthropic": anthropic_answer("Hm.", None) | {"usage": ANTHROPIC_USAGE, "model": "claude-sonnet-4-5"},
}


def run(server, out, agent="openai:m", limit=2, budget=3, model=(), **settings):
    model = {"base_url": server.url, "retries": 0, **dict(model)}
    return evaluate(WALK, agent, out, limit=limit, options={"budget": budget}, model=model, **settings)


@pytest.mark.parametrize(("api", "flavour"), [("openai", "chat"), ("anthropic", "default")])
def test_the_cost_is_what_the_table_makes_of_the_servers_own_usage(tmp_path, api, flavour):
    answer = ANSWERS[api]
    each = float(genai_prices.extract_usage(answer, provider_id=api, api_flavor=flavour).calc_price().total_price)
    with serving(lambda request: (200, answer)) as server:
        summary = run(server, tmp_path, f"{api}:{answer['model']}")
    assert summary["envs"][WALK]["cost"] == summary["all"]["cost"] == pytest.approx(6 * each)
    assert answer["model"] in summary["price"]
    rows = csv.DictReader((tmp_path / "episodes.csv").read_text().splitlines())
    assert [float(row["cost"]) for row in rows] == pytest.approx([3 * each] * 2)


@pytest.mark.parametrize(
    ("agent", "price", "millionths"),
    [
        ("openai:m", "10,20", 1000 * 10 + 300 * 20),
        ("openai:m", "10, 20, 1", 400 * 10 + 600 * 1 + 300 * 20),
        ("openai:gpt-4o", "$10,$20", 400 * 10 + 600 * 5 + 300 * 20),  # whose cache is at half price
        ("anthropic:m", [10, 20], 100 * 10 + 600 * 1 + 300 * 12.5 + 300 * 20),
    ],
)
def test_a_price_can_be_given_afterwards_and_is_kept(tmp_path, agent, price, millionths):
    with serving(lambda request: (200, ANSWERS[agent.partition(":")[0]])) as server:
        assert (run(server, tmp_path, agent)["all"]["cost"] is None) == agent.endswith(":m")
        run(server, tmp_path, agent, price=price)
        assert run(server, tmp_path, agent)["all"]["cost"] == pytest.approx(6 * millionths / 1e6)
    assert server.count == 6


@pytest.mark.parametrize("price", ["3", "1,2,3,4,5", "a,b", "-1,2", "nan,1", "inf,1", "", 3])
def test_a_bad_price_is_explained(price):
    with pytest.raises(ValueError, match="IN,OUT"):
        read_rates(price)


def test_the_table_follows_the_server_and_the_tier():
    reply = Reply(input_tokens=1000, output_tokens=1000)
    assert "OpenRouter" in listed_price("openai:openai/gpt-4o", "openrouter.ai/api/v1").source
    flex, usual = (listed_price("openai:gpt-5", extra=extra).dollars(reply) for extra in ({"service_tier": "flex"}, {}))
    assert flex == usual / 2
    assert listed_price("transformers:gpt-4o") is listed_price("openai:nobody") is None


def test_a_stored_cost_outlives_a_change_of_prices_and_an_old_run_is_priced(tmp_path, monkeypatch):
    old = shutil.copytree(TESTS / "stored" / "run-v1", tmp_path / "old")
    (old / "run.json").write_text(json.dumps(json.loads((old / "run.json").read_text()) | {"agent": "openai:gpt-4o"}))
    total = write_results(RunFolder(old))["all"]
    assert 0 < total["cost"] == pytest.approx((2.5 * total["input_tokens"] + 10 * total["output_tokens"]) / 1e6)
    with serving(lambda request: (200, ANSWERS["openai"])) as server:
        cost = run(server, tmp_path / "new", "openai:gpt-5")["all"]["cost"]
    monkeypatch.setattr("sketchenv.models.prices.ListedPrice.dollars", lambda price, reply: 1.0)
    assert write_results(RunFolder(tmp_path / "new"))["all"]["cost"] == cost


def test_a_tier_that_was_not_asked_for_is_priced(tmp_path):
    costs = {}
    for api, answer in (("openai", ANSWERS["openai"]), ("openai-responses", responses_answer("Hm.", None))):
        for tier in ("default", "priority"):
            with serving(lambda request, body=answer | {"service_tier": tier}: (200, body)) as server:
                costs[tier] = run(server, tmp_path / api / tier, f"{api}:gpt-5", 1, 1)["all"]["cost"]
        assert costs["priority"] == pytest.approx(2 * costs["default"])


def test_a_cap_that_could_not_hold_is_refused(tmp_path):
    with serving(lambda request: (200, ANSWERS["openai"] | {"usage": None})) as server:
        with pytest.raises(ValueError, match="needs a price"):
            run(server, tmp_path, max_cost=1)
        with pytest.raises(ProviderRefusal, match="does not count tokens"):
            run(server, tmp_path, price="1,1", max_cost=1, concurrency=1)
    assert server.count == 1
    with pytest.raises(ValueError, match="no language model"):
        evaluate(WALK, "expert", tmp_path / "free", max_cost=1)


def test_a_judge_is_priced_as_itself(tmp_path):
    with serving(lambda request: "<text>a</text>") as server:
        arguments = ["--set", "judge=openai:gpt-4o", "--set", f"judge_url={server.url}", "--price", "99,99"]
        done = cli("eval", WRITE, "--agent", "expert", "--limit", 1, *arguments, "--max-cost", 1, "--out", tmp_path)
    assert "Cost: $0.00032" in done.stdout, done.stderr
