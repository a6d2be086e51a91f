"""One client cannot starve the others, and the memory that a server counts is the memory that it holds."""

import contextlib
import gc
import json
import signal
import socket
import threading
import time
import tracemalloc
from urllib.parse import urlsplit

import gymnasium as gym
import httpx2
import numpy as np
import pytest
from helpers import ENV_IDS, id_of
from live_server import running, started

from sketchenv import ToolCall
from sketchenv.chat.options import MAX_SERVED_EXAMPLES
from sketchenv.envs.grid.base import CACHE_BYTES
from sketchenv.envs.grid.navigation_rules import cell_tiles
from sketchenv.envs.grid.tiling_picture import artwork
from sketchenv.serve import app, wire
from sketchenv.serve.catalogue import catalogue_of, new_session_model, open_session
from sketchenv.serve.client import RemoteChat, ServerRefusal
from sketchenv.serve.footprints import Ledger, check_affordable
from sketchenv.serve.limits import ORDINARY_SESSION_BYTES, ServerLimits
from sketchenv.serve.store import SessionStore
from sketchenv.wrappers import ChatWrapper

WALK, CATALOGUE = id_of("Navigation"), catalogue_of("all", {})
MORE_THAN_A_THREAD_POOL = 48


@contextlib.contextmanager
def serving(**limits):
    store = SessionStore(ServerLimits(**limits))
    with running(app.build_app(CATALOGUE, store)) as url:
        yield url, store


def opened(url, env_id=WALK, **options):
    (remote := RemoteChat(url, env_id, **options)).reset(seed=0)
    return remote


def hosted_session(env_id, chat=None, **options):
    request = new_session_model({env_id: {}})(env_id=env_id, seed=0, options=options, chat=chat or {})
    return open_session(CATALOGUE, request, lambda *needs: None)


def allocated_by(work):
    """What `work` returns, and the bytes that stay allocated after it."""
    tracemalloc.start()
    try:
        result = work()
        gc.collect(1)
        return result, tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def sent(url, path, body, missing_bytes=0):
    """A connection that has sent a request, and has not read the answer."""
    content, address = json.dumps(body), urlsplit(url)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    connection = socket.create_connection((address.hostname, address.port), timeout=60)
    connection.sendall(f"{head}Content-Length: {len(content) + missing_bytes}\r\n\r\n{content}".encode())
    return connection


def test_a_search_that_steps_and_restores_reserves_no_more_as_it_goes():
    with serving(max_megabytes=100) as (url, store):
        searcher = opened(url, size=64)
        snapshots = [searcher.snapshot() for _ in range(200)]
        reserved = []
        for snapshot in snapshots[:80]:
            searcher.step("x" * 20_000)
            searcher.restore(snapshot)
            reserved.append(store._reserved)
        assert max(reserved) - min(reserved) < 1000 and max(reserved) < 10_000_000
        searcher.close()
        assert store._reserved == 0


@pytest.mark.parametrize(
    ("name", "options"), [("Navigation", {}), ("Natural", {}), ("Tiling", {"size": 512}), ("Vision", {"pad": "tools"})]
)
def test_snapshots_count_as_much_as_they_keep_alive(name, options):
    hosted = hosted_session(id_of(name), **options)

    def branch_out():
        names = []
        for number in range(12):
            hosted.step(wire.StepBody(revision=hosted.revision, reply=f"{number}" + "x" * 20_000))
            names.append(hosted.snapshot())
            if number % 3 == 2:
                hosted.restore(wire.RestoreBody(revision=hosted.revision, snapshot=first))
        hosted._last_change = None
        return names

    first = hosted.snapshot()
    hosted.step(wire.StepBody(revision=0, reply="to fill the caches"))
    before = hosted._saved.bytes
    names, real = allocated_by(branch_out)
    assert hosted._saved.bytes - before == pytest.approx(real, rel=0.25)
    for name in names:
        hosted.forget(name)
    assert hosted._saved.bytes == before


def test_a_ledger_counts_each_shared_array_once_in_any_order():
    random, arrays = np.random.default_rng(0), [np.zeros(1_000_000 * 2**power, np.uint8) for power in range(4)]
    ledger, held = Ledger(), {}
    for name in map(str, random.integers(6, size=200)):
        if held.pop(name, None):
            ledger.remove(name)
        else:
            held[name] = [arrays[index] for index in random.integers(4, size=2)]
            ledger.add(name, {"nested": (held[name],)})
        distinct = {array.nbytes for value in held.values() for array in value}
        assert 0 <= ledger.bytes - sum(distinct) < 10_000


@pytest.mark.parametrize("name", ["Natural", "Maze", "Navigation", "Tiling", "Parity"])
def test_the_estimate_covers_a_large_session(name):
    hosted = hosted_session(id_of(name), {"history": 0}, size=1024)
    fork, real = allocated_by(hosted.fork)  # which shares no cache with the original
    assert real <= fork.most_bytes


@pytest.mark.parametrize("grow", [RemoteChat.snapshot, lambda remote: remote.step("x" * 900_000)])
def test_a_session_that_grows_without_end_leaves_room_for_others(grow):
    with serving(max_megabytes=30) as (url, _):
        greedy = opened(url, budget=100, chat={"history": 0})
        with pytest.raises(ServerRefusal, match=r"too little for others.*429"):
            for _ in range(200):
                grow(greedy)
        assert "Turn 2" in opened(url).step("nothing")[0][-1]["content"][-1]["text"]


def test_one_episode_cannot_reserve_the_whole_server():
    with serving() as (url, _), pytest.raises(ServerRefusal, match="lower size, budget"):
        opened(url, size=1024, budget=2500, chat={"history": 2500})


def test_a_reset_to_larger_pictures_is_refused_if_they_do_not_fit():
    with serving(max_megabytes=60) as (url, _):
        remote = opened(url, id_of("Vision"), level=1, size=512, pad="tools")
        messages = remote.step("I wonder.")[0]
        with pytest.raises(ServerRefusal, match="too little for others"):
            remote.reset(options={"level": 6})
        assert remote.step("I still wonder.")[0][: len(messages)] == messages


def test_a_full_server_lets_its_episodes_finish():
    with serving(max_megabytes=20) as (url, store):
        remote = opened(url)
        store.limits = ServerLimits(max_megabytes=1)
        assert [remote.step("I wonder. " * 200)[2] for _ in range(10)][-1]


def test_artwork_of_every_size_is_not_kept():
    for size in range(1020, 1025):
        artwork("pentominoes", 5, 6, 4, size)
    for cell in range(500, 507):
        cell_tiles(cell)
    assert sum(part.nbytes for art in artwork.cache.values() for part in art) <= CACHE_BYTES
    assert sum(tiles.nbytes for tiles in cell_tiles.cache.values()) <= CACHE_BYTES
    assert cell_tiles(506) is cell_tiles(506)


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_every_env_is_ordinary_at_its_defaults_and_may_have_all_examples(env_id):
    with gym.make(env_id) as env:
        env.reset(seed=0)
        check_affordable(ChatWrapper(env, few_shot=MAX_SERVED_EXAMPLES))
    hosted = hosted_session(env_id)
    hosted.session.env.close()
    assert hosted.most_bytes < ORDINARY_SESSION_BYTES


def test_slow_openings_hold_up_nobody_and_are_dropped_when_their_clients_leave(monkeypatch):
    begun, may_finish = [], threading.Event()

    def opening(catalogue, request, check_room):
        if request.chat.few_shot:
            begun.append(request.seed)
            may_finish.wait(60)
        return open_session(catalogue, request, check_room)

    monkeypatch.setattr(app, "open_session", opening)
    with serving() as (url, store):
        slow = {"env_id": WALK, "chat": {"few_shot": 1}}
        crowd = [sent(url, "/sessions", {**slow, "seed": 0}) for _ in range(MORE_THAN_A_THREAD_POOL)]
        with opened(url) as bystander:
            bystander.restore(bystander.snapshot())
            bystander.reset()
        assert begun == [0]
        for connection in crowd:
            connection.close()
        httpx2.get(f"{url}/envs")  # by its answer, the server has seen them leave
        may_finish.set()
        last = httpx2.post(f"{url}/sessions", json={**slow, "seed": 1}, timeout=60).json()["session"]
        while len(store._entries) > 1:
            time.sleep(0.01)
        assert (begun, list(store._entries)) == ([0, 1], [last])


def test_requests_that_wait_for_one_session_hold_up_no_other():
    with serving() as (url, store):
        busy, may_finish = opened(url, id_of("Parity"), pad="tools"), threading.Event()
        session = store.find(busy._session).session
        session.play_turn = lambda move, play=session.play_turn: may_finish.wait(60) and play(move)
        path, step = f"/sessions/{busy._session}/step", {"revision": 0, "reply": '{"tool": "nothing"}'}
        crowd = [sent(url, path, step) for _ in range(MORE_THAN_A_THREAD_POOL)]
        assert opened(url, id_of("Parity"), pad="tools").step(ToolCall(stop=True))[2]
        assert session.env.steps == 0
        may_finish.set()
        for connection in crowd:
            with connection:
                assert connection.recv(12) == b"HTTP/1.1 200"
        assert session.env.steps == 1


def test_the_command_ends_although_a_body_is_half_sent():
    with started("serve", WALK) as (process, url), sent(url, "/sessions", {}, missing_bytes=100):
        httpx2.get(f"{url}/envs", timeout=60)  # by its answer, the server has the other request too
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
