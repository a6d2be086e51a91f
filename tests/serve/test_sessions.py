"""A real server, against `ChatWrapper` in this process."""

import concurrent.futures
import os
import threading

import gymnasium as gym
import httpx2
import numpy as np
import pytest
import urllib3
from helpers import ENV_IDS, TESTS, actions_for, id_of
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from live_server import command, running
from PIL import Image

from sketchenv import ToolCall
from sketchenv.canvas.images import decode_png
from sketchenv.chat.messages import Reply
from sketchenv.serve.app import build_app
from sketchenv.serve.catalogue import catalogue_of
from sketchenv.serve.client import RemoteChat, ServerRefusal
from sketchenv.serve.limits import ServerLimits
from sketchenv.serve.png import quick_png
from sketchenv.serve.store import SessionStore
from sketchenv.wrappers import ChatWrapper

WALK = id_of("Navigation")


@pytest.fixture(scope="module")
def url():
    with running(build_app(catalogue_of("all", {}), SessionStore(ServerLimits()))) as address:
        yield address


def pair(url, env_id, chat=None, **options):
    return RemoteChat(url, env_id, chat=chat, **options), ChatWrapper(gym.make(env_id, **options), **chat or {})


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_every_kind_of_step_gives_what_the_chat_wrapper_gives(url, env_id):
    remote, local = pair(url, env_id, level=1)
    with remote:
        for kind in ("reply", "call", "array"):
            assert remote.reset(seed=3) == local.reset(seed=3)
            assert remote.step("Let me think.") == local.step("Let me think.")
            call = local.unwrapped.expert(effort=0.02)
            action = {"reply": local.unwrapped.dialogue.write(call), "call": call, "array": actions_for(local, 1)[0]}
            assert remote.step(action[kind]) == local.step(action[kind])
        assert [tool["parameters"] for tool in remote.tools()] == [tool.schema() for tool in local.turns.tools]


@pytest.mark.parametrize(
    "chat", [{"history": 0}, {"history": 2}, {"images": "joined"}, {"few_shot": 1, "upscale": 2}, {"sketches": "blank"}]
)
def test_the_conversation_is_the_same_under_any_chat_options(url, chat):
    remote, local = pair(url, WALK, chat, size=36, budget=5, reward={"closeness": 1, "refusals": -0.5})
    native = Reply(calls=[{"name": "move", "arguments": {"direction": "up", "steps": 1}}])
    with remote:
        start = {"seed": 1, "options": {"level": 2}}
        assert (remote.reset(**start), remote.reset()) == (local.reset(**start), local.reset())
        for action in (
            native,
            Reply(text="{", truncated=True),
            "\ud800 <b>",
            ToolCall("move", {"direction": "up", "steps": np.nan}),
            ToolCall(stop=True),
        ):
            assert remote.step(action) == local.step(action)
        with pytest.raises(gym.error.ResetNeeded):
            remote.step("more")


def test_snapshots_and_forks_go_their_own_ways(url):
    remote, local = pair(url, id_of("Tiling"), size=64)
    with remote:
        remote.reset(seed=0), local.reset(seed=0)
        first = local.unwrapped.expert()
        remote.step(first), local.step(first)
        name, snapshot = remote.snapshot(), local.snapshot()
        with remote.fork() as fork:
            remote.reset(seed=9)
            assert fork.step(second := local.unwrapped.expert()) == local.step(second)
            with pytest.raises(ServerRefusal, match="no such snapshot"):
                fork.restore(name)
        remote.restore(name), local.restore(snapshot)
        assert remote.messages() == local.messages()
        assert remote.step("nothing") == local.step("nothing")
        remote.forget(name)
        with pytest.raises(ServerRefusal, match="no such snapshot"):
            remote.restore(name)


def test_a_fork_is_judged_and_keeps_its_variables(url):
    remote, local = pair(url, id_of("Handwriting"))
    with remote:
        remote.reset(seed=0), local.reset(seed=0)
        while (call := local.unwrapped.expert()).tool != "submit":
            remote.step(call), local.step(call)
        with remote.fork() as fork:
            assert fork.step(call)[1] == local.step(call)[1] > 0
    with RemoteChat(url, id_of("Parity")) as remote:
        remote.reset(seed=0)
        remote.step(ToolCall("python", {"code": "x = 6"}))
        with remote.fork() as fork:
            assert fork.step(ToolCall("python", {"code": "print(x * 7)"}))[4]["feedback"] == "Output:\n42"


def test_a_step_that_is_sent_many_times_is_played_once(url):
    state = httpx2.post(f"{url}/sessions", json={"env_id": WALK, "seed": 0}).json()
    path, step = f"{url}/sessions/{state['session']}", {"revision": 0, "reply": "nothing"}
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: httpx2.post(f"{path}/step", json=step), range(8)))
    assert {(answer.status_code, answer.content) for answer in answers} == {(200, answers[0].content)}
    assert httpx2.post(f"{path}/step", json={**step, "reply": "another"}).status_code == 409
    assert httpx2.post(f"{path}/step", json={**step, "revision": 1}).json()["revision"] == 2
    assert httpx2.post(f"{path}/step", json=step).status_code == 409  # a copy that came late
    assert httpx2.get(path).json()["messages"][-1]["content"][-1]["text"] == "Turn 3 of 10."


def test_the_client_sends_a_step_again_whose_answer_was_lost(url, monkeypatch):
    remote, local = pair(url, WALK, size=36)
    with remote:
        remote.reset(seed=0), local.reset(seed=0)
        send, losses = urllib3.connection.HTTPConnection.getresponse, [ConnectionResetError()]

        def losing_an_answer(*arguments, **options):
            answer = send(*arguments, **options)
            if losses:
                raise losses.pop()
            return answer

        monkeypatch.setattr(urllib3.connection.HTTPConnection, "getresponse", losing_an_answer)
        assert remote.step("nothing") == local.step("nothing") and not losses


@pytest.mark.parametrize("array", [[0.5] * 12, [float("nan")] * 13, 3, [[0.5], [0.5, 0.5]], [10**400] * 13])
def test_a_bad_array_is_refused_and_costs_no_turn(url, array):
    remote, local = pair(url, id_of("Programmatic"))
    with remote:
        remote.reset(seed=0), local.reset(seed=0)
        with pytest.raises(ServerRefusal) as refusal:
            remote._change("step", {"array": array})
        assert refusal.value.status == 422
        assert remote.step(np.full(13, 0.5)) == local.step(np.full(13, 0.5))


def test_sessions_sandboxes_and_memory_are_capped_and_freed():
    store = SessionStore(ServerLimits(max_sessions=3, max_sandboxes=1, max_megabytes=50))
    with running(build_app(catalogue_of("all", {}), store)) as url:

        def opened(env_id, **options):
            (remote := RemoteChat(url, env_id, **options)).reset()
            return remote

        question, walk = opened(id_of("Parity")), opened(WALK)
        for refused, reason in [
            (question.fork, "run Python.*429"),
            (lambda: opened(WALK, size=600), "50 MB.*429"),
            (lambda: opened(WALK, size=1024), "50 MB.*lower size"),
            (lambda: [walk.snapshot() for _ in range(50)], "50 MB.*429"),
            (lambda: [walk.step("x" * 400_000) for _ in range(10)], "50 MB.*429"),
        ]:
            with pytest.raises(ServerRefusal, match=reason):
                refused()
        walk.close()
        walk, _ = opened(WALK), opened(WALK, size=36)
        with pytest.raises(ServerRefusal, match="3 sessions"):
            opened(WALK, size=36)
        question.close(), walk.close()
        opened(id_of("Parity")), opened(WALK)


def test_an_idle_session_is_closed_with_its_sandbox():
    now, is_closed = [0.0], threading.Event()
    store = SessionStore(ServerLimits(idle_seconds=0.2), clock=lambda: now[0])
    with running(build_app(catalogue_of("all", {}), store)) as url:
        idle, busy = RemoteChat(url, id_of("Parity")), RemoteChat(url, WALK)
        idle.reset(), busy.reset()
        with store.using(idle._session) as hosted:
            hosted.session.env.code_runner.close = is_closed.set
        now[0] = 0.15
        busy.step("nothing")
        now[0] = 0.3
        assert is_closed.wait(60)
        with pytest.raises(ServerRefusal, match=r"idle for 0\.2 seconds"):
            idle.step("nothing")
        assert idle.reset(options={"task": 4})[1]["task"] == 4
        assert "Turn 3" in busy.step("nothing")[0][-1]["content"][-1]["text"]


def test_the_command_serves_a_users_env_behind_a_token():
    variables = {**os.environ, "SKETCHENV_TOKEN": "a-secret-of-some-length"}
    with command(
        "serve", "new_env:LargerDisc-v0", "--set", "budget=2", cwd=TESTS.parent / "examples", env=variables
    ) as url:
        with pytest.raises(ServerRefusal, match="needs its token"):
            RemoteChat(url, "new_env:LargerDisc-v0").reset()
        with pytest.raises(ServerRefusal, match="fixes the option budget"):
            RemoteChat(url, "new_env:LargerDisc-v0", token=variables["SKETCHENV_TOKEN"], budget=9).reset()
        with RemoteChat(url, "new_env:LargerDisc-v0", token=variables["SKETCHENV_TOKEN"]) as remote:
            remote.reset()
            assert [remote.step([0, 0])[2] for _ in range(2)] == [False, True]


@given(hnp.arrays(np.uint8, st.tuples(st.integers(1, 40), st.integers(1, 40), st.just(3))))
def test_pillow_reads_our_quick_png_back(pixels):
    assert np.array_equal(decode_png(quick_png(Image.fromarray(pixels))), pixels)
