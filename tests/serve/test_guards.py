"""What a client cannot do."""

import json
import sys

import gymnasium as gym
import httpx2
import pytest
from helpers import id_of
from hypothesis import given, settings
from hypothesis import strategies as st
from live_server import running
from starlette.testclient import TestClient

from sketchenv.chat.options import ChatOptions
from sketchenv.envs.grid.navigation import NavigationOptions
from sketchenv.serve import wire
from sketchenv.serve.app import build_app
from sketchenv.serve.catalogue import catalogue_of
from sketchenv.serve.limits import ServerLimits
from sketchenv.serve.store import SessionStore

WALK, TOKEN = id_of("Navigation"), "a-secret-of-some-length"
AS_JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def http():
    app = build_app(catalogue_of("all", {}), SessionStore(ServerLimits(max_body=100_000)))
    with running(app) as url, httpx2.Client(base_url=url, timeout=None) as client:
        yield client


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:8000", "Origin": "http://[::1]:8000"}, 200),
        ({"Host": "example.org"}, 403),
        ({"Host": "127.0.0.1.example.org"}, 403),
        ({"Host": "example.org@localhost"}, 403),
        ({"Host": "[::1"}, 403),
        ({"Origin": "https://example.org"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_foreign_hosts_and_origins_are_refused(http, headers, status):
    assert http.get("/envs", headers=headers).status_code == status


def test_any_other_address_needs_a_token():
    for host in ("0.0.0.0", "", "::", "example.org"):
        with pytest.raises(ValueError, match="SKETCHENV_TOKEN"):
            build_app({}, SessionStore(ServerLimits()), host)
    with pytest.raises(ValueError, match="16 or more"):
        build_app({}, SessionStore(ServerLimits()), "0.0.0.0", "short")
    client = TestClient(build_app({}, SessionStore(ServerLimits()), "0.0.0.0", TOKEN))  # which listens nowhere
    offers = ["", TOKEN, f"Bearer {TOKEN}x", f"Bearer {TOKEN}"]
    assert [client.get("/openapi.json", headers={"Authorization": o}).status_code for o in offers] == [401] * 3 + [200]


@pytest.mark.parametrize(
    "request_body",
    [
        {"env_id": "planted:Any-v0"},
        {"env_id": "CartPole-v1"},
        {"options": {"reward": "planted:function"}},
        {"options": {"reward": {"planted:function": 1}}},
        {"options": {"shaping": "planted:function"}},
        {"options": {"tasks": "."}},
        {"options": {"render_mode": "human"}},
        {"options": {"size": 100_000}},
        {"env_id": id_of("Natural"), "options": {"references": "."}},
        {"env_id": id_of("Natural"), "reference": "picture.png"},
        {"env_id": id_of("Handwriting"), "options": {"judge": "openai:any"}},
        {"env_id": id_of("Parity"), "options": {"limits": {"seconds": 1e9}}},
    ],
)
def test_no_file_module_or_judge_can_be_named(http, request_body, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("def function(observation, terms): return 0")
    monkeypatch.syspath_prepend(tmp_path)
    answer = http.post("/sessions", json={"env_id": WALK, **request_body})
    assert answer.status_code in (404, 422) and "planted" not in sys.modules


@pytest.mark.parametrize(
    ("name", "options", "chat"),
    [
        ("Natural", {"size": 1024, "budget": 4096}, {"few_shot": 8}),
        ("Natural", {"size": 16, "budget": 4096}, {"few_shot": 8}),
        ("Natural", {"size": 1024, "budget": 8}, {"few_shot": 1}),
        ("Vision", {"size": 16, "pad": "tools"}, {"upscale": 256}),
        ("Natural", {}, {"system_prompt": "$tools" * 3000}),
        ("Navigation", {"reward": {"steps": 1e308}}, {}),
    ],
)
def test_a_small_request_cannot_ask_for_endless_work(http, name, options, chat):
    assert http.post("/sessions", json={"env_id": id_of(name), "options": options, "chat": chat}).status_code == 422


def test_a_prompt_that_names_a_file_stays_text(http, tmp_path):
    (file := tmp_path / "secret.txt").write_text("the secret")
    answer = http.post("/sessions", json={"env_id": WALK, "chat": {"system_prompt": f"@{file}"}}).json()
    assert answer["messages"][0]["content"] == [{"type": "text", "text": f"@{file}"}]


def test_not_even_the_owner_can_offer_a_paid_judge():
    with pytest.raises(ValueError, match="never calls a paid judge"):
        catalogue_of(id_of("Handwriting"), {"judge": "openai:any", "judge_url": "http://127.0.0.1:9/v1"})


def test_nothing_before_the_end_depends_on_the_label(monkeypatch):
    env_id, answers = id_of("Connectivity"), []
    env_class = type(gym.make(env_id).unwrapped)
    generate = env_class.generate_at
    for label in env_class.answers:
        monkeypatch.setattr(env_class, "generate_at", lambda *task, label=label: {**generate(*task), "label": label})
        client = TestClient(build_app(catalogue_of(env_id, {}), SessionStore(ServerLimits())), "http://localhost")
        options = {"pad": "tools", "reward": {"score": 1, "disputed_label": 1}}
        body = {"env_id": env_id, "task": 0, "options": options, "chat": {"show_score": True}}
        path = f"/sessions/{(created := client.post('/sessions', json=body).json())['session']}"
        stepped = client.post(f"{path}/step", json={"revision": 0, "reply": "I wonder."}).json()
        assert list(client.post(f"{path}/snapshots").json()) == ["snapshot"]
        states = [created, stepped, client.get(path).json(), client.post(f"{path}/fork").json()]
        answers.append([{**state, "session": ""} for state in states])
    assert answers[0] == answers[1]


def test_large_and_deep_bodies_are_refused(http):
    path = f"/sessions/{http.post('/sessions', json={'env_id': WALK}).json()['session']}/step"
    assert http.post(path, json={"revision": 0, "reply": "x" * 100_000}).status_code == 413
    assert http.post(path, content=iter([b" " * 60_000] * 2), headers=AS_JSON).status_code == 413
    for depth in (400, 40_000):
        deep = '{"revision": 0, "call": {"tool": "move", "arguments": {"steps": ' + "[" * depth + "]" * depth + "}}}"
        assert http.post(path, content=deep, headers=AS_JSON).status_code in (400, 422)
    assert http.post(path, json={"revision": 0, "reply": "x"}).json()["revision"] == 1


TEXT = st.text(st.characters(), max_size=6) | st.sampled_from(["move", "up", "all", "closeness", "\ud800"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 80) | st.integers() | st.floats() | TEXT,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["tool", "arguments", "steps"]) | TEXT, inner, max_size=3)
    ),
    max_leaves=5,
)


def one_of_the_fields(model):
    return st.dictionaries(st.sampled_from(list(model.model_fields)), JSON, max_size=1)


@settings(max_examples=150)
@given(
    one_of_the_fields(wire.served_model("Options", [NavigationOptions])),
    one_of_the_fields(wire.served_model("Chat", [ChatOptions])),
    one_of_the_fields(wire.StepBody),
)
def test_no_request_makes_the_server_fail(http, options, chat, step):
    def post(path, body):
        answer = http.post(path, content=json.dumps(body), headers=AS_JSON)
        assert answer.status_code < 500
        return answer.json()

    post("/sessions", {"env_id": WALK, "options": {"size": 36, **options}})
    state = post("/sessions", {"env_id": WALK, "options": {"size": 36}, "chat": chat})
    if "session" in state:
        post(f"/sessions/{state['session']}/step", {"revision": 0, **step})


def test_the_description_has_every_route_and_chat_option(http):
    description = http.get("/openapi.json").json()
    operations = {route["operationId"] for path in description["paths"].values() for route in path.values()}
    assert operations >= {"create", "step", "reset", "snapshot", "restore", "fork", "close"}
    assert set(description["components"]["schemas"]["ChatOptions"]["properties"]) == set(ChatOptions.model_fields)
    wire.State.model_validate(http.post("/sessions", json={"env_id": WALK}).json())
