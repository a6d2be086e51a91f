import io
import json

import gymnasium as gym
import numpy as np
import pytest
from helpers import folder_bytes
from model_server import pictures, serving
from picture_answers import IMAGE_USAGE, as_part, chat_answer, data_part, edit_answer, encoded, tool_answer
from PIL import Image, ImageDraw

from sketchenv.agents.factory import connected_agent, make_agent
from sketchenv.envs import SUITES
from sketchenv.evaluation import evaluate, forecast
from sketchenv.evaluation.caps import Caps
from sketchenv.evaluation.regrade import regrade
from sketchenv.models import ProviderRefusal
from sketchenv.runs.folder import RunFolder
from sketchenv.session import Session
from sketchenv.studies.evaluating import play_study
from sketchenv.studies.models import plan_study

ENV, MAZE, EDITOR = "Easel-CircleOutline-v0", "Easel-SimpleMaze-v1", "openai-image:gpt-image-2"
GEMINI, WITH_PICTURES = "openai:gemini-2.5-flash-image", {"modalities": ["image", "text"]}
TOOL = {"tools": [{"type": "image_generation", "model": "gpt-image-2"}]}
EDIT = (200 * 5 + 1000 * 8 + 4000 * 30) / 1e6  # dollars, at OpenAI's rates for gpt-image-2
REPLY = (500 * 1.25 + 50 * 10) / 1e6  # and for gpt-5


def drawn_on(page, lines):
    """As an image model answers: at another size. `lines` are in thousandths of a side."""
    picture = page.convert("RGB").resize((500, 500), Image.Resampling.LANCZOS)
    for line in lines:
        ImageDraw.Draw(picture).line([(x / 2, y / 2) for x, y in line], (20, 30, 160), 6, "curve")
    return picture


@pytest.fixture(scope="module")
def solved():
    """The expert's drawing on each of the first test pages, by that page's pixels."""
    env, drawings, along = gym.make(ENV, split="test"), {}, np.linspace(0, 1, 8)[:, None]
    for task in range(4):
        env.reset(options={"task": task})
        page, lines = env.observe()["canvas"].copy(), []
        while (move := env.expert()).tool != "submit":
            start, control, end = (np.array(move.arguments[name]) for name in ("start", "control", "end"))
            lines.append((1 - along) ** 2 * start + 2 * along * (1 - along) * control + along**2 * end)
            env.step(move)
        drawings[page.tobytes()] = drawn_on(Image.fromarray(page), lines)
    return drawings


@pytest.fixture
def server(solved):
    def answer(request):
        if "prompt" in request:
            return edit_answer({"b64_json": encoded(solved[page_of(request).tobytes()], "JPEG")})
        if "input" in request:
            return tool_answer(encoded(next(iter(solved.values()))))
        return chat_answer(images=[data_part(solved[pictures(request)[-1].tobytes()])])

    with serving(answer) as server:
        yield server


def page_of(request):
    return Image.open(io.BytesIO(request["image"]))


def run(server, out, agent=EDITOR, env=ENV, extra=None, limit=1, **settings):
    model = {"base_url": server.url, "extra": extra, "retries": 1}
    if agent != EDITOR:
        settings.setdefault("chat", {"turns": 1})
    return evaluate(env, agent, out, limit=limit, model=model, **settings)


def test_an_image_model_is_scored_on_one_picture_and_regraded_alike(server, tmp_path):
    summary = run(server, tmp_path / "run", limit=2, extra={"quality": "low"})
    total = summary["all"]
    assert (total["finished"], total["calls"], server.count, server.last_request["quality"]) == (2, 2, 2, "low")
    assert (total["score"] > 0.9, total["cost"]) == (True, pytest.approx(2 * EDIT))
    assert RunFolder(tmp_path / "run").episode(ENV, 0).steps[0].picture
    regraded, changes = regrade(tmp_path / "run", tmp_path / "regraded")
    assert (regraded["all"]["score"], regraded["all"]["cost"], changes) == (total["score"], total["cost"], [])


def test_later_turns_get_the_inked_page_and_the_feedback_also_after_a_kill(tmp_path):
    requests = []

    def through_the_walls(request):
        requests.append(request)
        return edit_answer({"b64_json": encoded(drawn_on(page_of(request), [[(50, 100 * len(requests)), (950, 800)]]))})

    with serving(through_the_walls) as server:
        once = run(server, tmp_path / "once", env=MAZE)["all"]
        assert (once["finished"], once["calls"], RunFolder(tmp_path / "once").episode(MAZE, 0).turns[0].told != "") == (
            1,
            1,
            True,
        )
        requests.clear()
        run(server, tmp_path / "whole", env=MAZE, chat={"turns": 3})
        whole = list(requests)
        requests.clear()
        for calls in (1, 2, 3):
            total = run(server, tmp_path / "stopped", env=MAZE, chat={"turns": 3}, max_calls=calls)["all"]
            assert (total["calls"], total["finished"]) == (calls, calls == 3)
        (tmp_path / "stopped" / "episodes" / MAZE / "0.jsonl").unlink()
        assert run(server, tmp_path / "stopped", env=MAZE, chat={"turns": 3})["all"]["score"] == total["score"]
    assert requests == whole
    assert ["was refused" in request["prompt"] for request in whole] == [False, True, True]


def test_outside_a_run_it_also_gets_one_turn_and_a_second_page_shows_its_ink(server, solved):
    agent, env = connected_agent(EDITOR, {}, {"base_url": server.url}), gym.make(ENV, split="test")
    env.reset(options={"task": 0})
    session = Session(env, chat={})
    assert (session.play_out(agent.moves(session, 0)).metrics["score"] > 0.9, server.count) == (True, 1)
    env.reset(options={"task": 0})
    session = Session(env, chat={"turns": 2, "upscale": 2, "instruction": "Please. $instruction"})
    before = agent.prompt(session)[0]["content"]
    session.play('{"tool": "brush_stroke", "start": [9, 9], "control": [50, 9], "end": [90, 9]}')
    after = agent.prompt(session)[0]["content"]
    assert before[0]["text"].startswith("Please. Do this")
    assert not np.array_equal(before[1]["image"], after[1]["image"])
    assert np.array_equal(np.asarray(after[1]["image"])[::2, ::2], env.observe()["canvas"])


def test_no_prompt_of_an_image_model_talks_of_tools():
    agent, envs = make_agent(EDITOR, {}, None), [gym.make(env_id) for env_id in SUITES["easel-semantic"]]
    envs += [gym.make(env_id) for env_id in SUITES.get("pencil", ())]
    prompts = []
    for env in (env for env in envs if env.dialogue.read_picture):
        env.reset(seed=0)
        prompts.append(agent.prompt(Session(env, chat={}))[0]["content"][0]["text"])
    assert len(prompts) >= 5
    assert [word for word in ("submit", "undo", "tool", "zoom", "JSON") if word in " ".join(prompts)] == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"target": f"{ENV},Easel-Programmatic-v0"}, "Easel-Programmatic-v0 cannot read"),
        ({"method": "cot"}, "writes text"),
        ({"chat": {"zoom": True}}, "chat option zoom"),
        ({"chat": {"turns": 0}}, "turns"),
        ({"agent_options": {"quality": "low"}}, "cannot make the agent"),
        ({"model": {"temperature": 0}}, "no temperature"),
        ({"model": {"max_tokens": 9}}, "no max_tokens"),
        ({"model": {"extra": {"n": 2}}}, "n can only be 1"),
        ({"model": {"extra": {"output_format": "svg"}}}, "png or jpeg or webp"),
        ({"model": {"extra": {"prompt": "A cat"}}}, "leave prompt out"),
        ({"agent": "openai-image:new", "max_cost": 1}, "Give --price"),
        ({"agent": "openai:gpt-5-image", "model": {"extra": WITH_PICTURES}, "max_cost": 1}, "the pictures of"),
        ({"agent": "openai-responses:gpt-5", "model": {"extra": TOOL}, "max_cost": 1}, "image_generation tool"),
        ({"agent": "blank", "model": None, "target": "Easel-Handwriting-v1", "options": {"judge": EDITOR}}, "judge"),
    ],
)
def test_what_cannot_work_is_refused_before_a_call_or_a_write(server, tmp_path, settings, cause):
    settings = {"target": ENV, "agent": EDITOR, "model": {}} | settings
    if settings["model"] is not None:
        settings["model"] = settings["model"] | {"base_url": server.url}
    with pytest.raises(ValueError, match=cause):
        evaluate(out=tmp_path / "run", limit=1, **settings)
    assert (server.count, list(tmp_path.iterdir())) == (0, [])


def test_a_blocked_page_is_declined_and_a_broken_picture_is_paid_for_but_never_scored(server, tmp_path):
    good = server.script
    server.script = lambda request: (400, {"error": {"code": "moderation_blocked"}})
    assert run(server, tmp_path / "blocked")["all"]["endings"]["declined"] == 1
    server.script = good
    run(server, tmp_path / "run")
    server.script = lambda request: edit_answer({"b64_json": "AAAA"})
    summary = run(server, tmp_path / "run", limit=2)
    assert (summary["all"]["failed"], summary["all"]["cost"]) == (1, pytest.approx(3 * EDIT))
    assert "corrupt" in summary["notes"][0]
    server.script = good
    assert run(server, tmp_path / "run", limit=2)["all"]["finished"] == 2


def test_a_cap_holds_if_every_picture_is_the_dearest(server, solved, tmp_path):
    usage = {"input_tokens": 7000, "output_tokens": 7024, "total_tokens": 14_024}
    usage["input_tokens_details"] = {"image_tokens": 6800, "text_tokens": 200}
    server.script = lambda request: edit_answer({"b64_json": encoded(solved[page_of(request).tobytes()])}, usage=usage)
    for cap, calls in ((0.26, 0), (0.7, 2), (2, 4)):
        total = run(server, tmp_path, limit=4, max_cost=cap)["all"]
        assert (server.count, total["finished"], total["cost"] <= cap) == (calls, calls, True)


def test_pictures_without_a_count_or_a_price_are_unpriced_and_stop_a_cap(server, solved, tmp_path):
    total = run(server, tmp_path / "rate", "openai:gpt-5-image", extra=WITH_PICTURES)["all"]
    assert (total["cost"], total["unpriced_calls"]) == (None, 1)
    total = run(server, tmp_path / "rate", "openai:gpt-5-image", extra=WITH_PICTURES, price="1,2,1,1,1,40")["all"]
    assert (total["cost"], server.count) == (pytest.approx((500 + 10 * 2 + 1290 * 40) / 1e6), 1)
    with pytest.raises(ProviderRefusal, match="pictures have no price"):
        run(server, tmp_path / "unasked", "openai:gpt-5-image", max_cost=9)
    server.script = lambda request: edit_answer({"b64_json": encoded(solved[page_of(request).tobytes()])}, usage=None)
    with pytest.raises(ProviderRefusal, match="does not count tokens"):
        run(server, tmp_path / "count", max_cost=9)
    total = run(server, tmp_path / "count")["all"]
    assert (total["finished"], total["calls"], total["cost"], total["unpriced_cost"] > EDIT) == (1, 1, None, True)


def test_a_chat_models_picture_is_played_where_it_can_be(server, solved, tmp_path):
    chat = {"turns": 1, "native_tools": True}
    total = run(server, tmp_path / "ink", GEMINI, extra=WITH_PICTURES, chat=chat, max_cost=1)["all"]
    assert (total["score"] > 0.9, total["cost"]) == (True, pytest.approx((500 * 0.3 + 10 * 2.5 + 1290 * 30) / 1e6))
    assert (server.count, server.last_request["modalities"]) == (1, ["image", "text"])
    assert server.last_request["max_tokens"] * 30 / 1e6 < 1  # even if all of the reply is pictures
    server.script = lambda request: chat_answer(images=[data_part(next(iter(solved.values())))])
    with pytest.raises(ProviderRefusal, match="only with pictures, which cannot be played"):
        run(server, tmp_path / "paint", GEMINI, "Easel-Programmatic-v0", limit=3)
    server.script = lambda request: chat_answer(images=[as_part(f"{server.url}/page.png")])
    with pytest.raises(ProviderRefusal, match="links are never fetched"):
        run(server, tmp_path / "links", GEMINI, limit=3)


@pytest.mark.parametrize(
    ("extra", "usage", "price", "cost"),
    [
        (TOOL, IMAGE_USAGE, None, REPLY + EDIT),
        (TOOL, None, None, None),
        (TOOL, IMAGE_USAGE | {"output_tokens": 0}, None, None),
        ({"tools": [{"type": "image_generation"}]}, IMAGE_USAGE, "1.25,10", None),
        (
            {"tools": [{"type": "image_generation"}]},
            IMAGE_USAGE,
            "1.25,10,1,1,8,30",
            REPLY + (1200 * 8 + 4000 * 30) / 1e6,
        ),
    ],
)
def test_the_image_tool_is_billed_apart_or_is_unpriced(server, solved, tmp_path, extra, usage, price, cost):
    server.script = lambda request: tool_answer(encoded(next(iter(solved.values()))), usage)
    total = run(server, tmp_path, "openai-responses:gpt-5", extra=extra, price=price)["all"]
    assert (total["score"] > 0.9, total["cost"], total["unpriced_calls"]) == (True, pytest.approx(cost), cost is None)


def test_a_dry_run_counts_pictures_and_learns_from_a_pilot(server, tmp_path):
    def cost(agent, **extra):
        return forecast(ENV, agent, limit=1, chat={"turns": 1}, model={"extra": extra}).total.high.cost

    assert cost(EDITOR) == pytest.approx(0.211, abs=0.01)  # OpenAI's price for a picture of high quality
    assert cost(EDITOR, quality="medium") == pytest.approx(0.053, abs=0.01)
    assert cost(GEMINI, **WITH_PICTURES) - cost(GEMINI) == pytest.approx(0.039, abs=0.001)
    assert cost("openai-responses:gpt-5", **TOOL) > 0.211
    assert forecast(ENV, EDITOR, limit=2, chat={"turns": 3}).total.high.calls == pytest.approx(6)
    run(server, tmp_path)
    files, rest = folder_bytes(tmp_path), forecast(ENV, EDITOR, tmp_path, limit=3, model={"base_url": server.url}).total
    assert (rest.low, rest.high.cost) == (rest.high, pytest.approx(2 * EDIT, rel=0.02))
    assert folder_bytes(tmp_path) == files


def test_a_study_spares_an_image_model_what_is_meant_for_text(server, tmp_path):
    file = tmp_path / "study.toml"
    file.write_text(
        f'envs = "{ENV}"\nlimit = 1\nbase_url = "{server.url}"\nmodels = {json.dumps([EDITOR, GEMINI])}\n'
        'methods = ["interleaved", "cot"]\ntemperature = 0.0\nchat = {calls = 8, turns = 1}\n'
        'extra = {quality = "low", reasoning_effort = "low"}'
    )
    plans = plan_study(file, tmp_path / "out")
    assert [plan.settings.agent for plan in plans] == [EDITOR, GEMINI, GEMINI]
    assert (plans[0].settings.chat, plans[0].settings.model["extra"]) == ({"turns": 1}, {"quality": "low"})
    assert play_study(plans, tmp_path / "out", Caps(dollars=5), None, None, lambda *progress: None)
    scores = [json.loads((plan.out / "summary.json").read_text())["all"]["score"] for plan in plans]
    assert (min(scores) > 0.9, server.count) == (True, 3)
