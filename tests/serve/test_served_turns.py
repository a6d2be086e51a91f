"""Turns of several moves, zooms and pictures on a real server, against `ChatWrapper` in this process."""

import base64
import dataclasses
import io

import gymnasium as gym
import httpx2
import numpy as np
import pytest
from helpers import id_of
from live_server import running
from PIL import Image

from sketchenv import Reply, ToolCall
from sketchenv.canvas.images import png_base64
from sketchenv.core.baselines import expert_moves
from sketchenv.envs.easel.ink import InkEnv
from sketchenv.serve import wire
from sketchenv.serve.app import build_app
from sketchenv.serve.catalogue import catalogue_of
from sketchenv.serve.client import RemoteChat, ServerRefusal
from sketchenv.serve.footprints import bytes_of
from sketchenv.serve.lanes import lanes_to_use
from sketchenv.serve.limits import ServerLimits
from sketchenv.serve.store import SessionStore
from sketchenv.wrappers import ChatWrapper

MAZE, OUTLINE = id_of("Maze"), id_of("CircleOutline")
ZOOM = ToolCall("zoom", {"box": [0, 0, 500, 500]})
NOISE = np.random.default_rng(0).integers(256, size=(640, 640, 3), dtype=np.uint8)  # over a megabyte, as a PNG


@pytest.fixture(scope="module")
def store():
    return SessionStore(ServerLimits(max_picture_bytes=2_000_000, max_picture_pixels=640**2))


@pytest.fixture(scope="module")
def url(store):
    with running(build_app(catalogue_of("all", {}), store)) as address:
        yield address


def started(url, env_id, **chat):
    remote, local = RemoteChat(url, env_id, chat=chat), ChatWrapper(gym.make(env_id), **chat)
    assert remote.reset(seed=0) == local.reset(seed=0)
    return remote, local


def opened(url, env_id, **chat):
    session = httpx2.post(f"{url}/sessions", json={"env_id": env_id, "seed": 0, "chat": chat}).json()["session"]
    return session, f"{url}/sessions/{session}/step"


def as_jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.parametrize("history", [0, 1000])
def test_paths_zooms_and_the_last_turn_give_what_the_chat_wrapper_gives(url, history):
    remote, local = started(url, MAZE, calls=8, zoom=True, turns=4, history=history)
    [route] = local.turns.write(expert_moves(local.unwrapped)[:-1])
    with remote:
        assert [tool["name"] for tool in remote.tools()] == ["brush_stroke", "undo", "submit", "path", "zoom"]
        rewards = []
        for reply in (ZOOM, '{"tool": "zoom"}', f"{route}\n{ZOOM}", ZOOM):
            result = remote.step(reply)
            assert result == local.step(reply)
            rewards.append(result[1])
    assert result[2] and rewards[:2] == [0, 0] and sum(rewards) == pytest.approx(1)


def test_a_turn_of_many_steps_that_is_sent_again_is_played_once(url, store):
    session, path = opened(url, OUTLINE, calls=2)
    step = {"revision": 0, "call": {"tool": "path", "arguments": {"points": [[9, 9], [90, 9], [90, 90], [9, 90]]}}}
    first, again = (httpx2.post(path, json=step).json() for _ in range(2))
    assert (first, store.find(session).session.env.steps) == (again, 3)


@pytest.mark.parametrize("name", ["CircleOutline", "Navigation"])
def test_a_picture_arrives_to_the_pixel_and_is_not_kept(url, store, monkeypatch, name):
    seen = []

    def read_picture(env, picture):
        seen.append(picture)
        return expert_moves(env)[:3]

    env_class = type(gym.make(id_of(name)).unwrapped)
    if issubclass(env_class, InkEnv):
        monkeypatch.setattr(env_class, "dialogue", dataclasses.replace(env_class.dialogue, read_picture=read_picture))
    remote, local = started(url, id_of(name))
    reply = Reply(text="Here.", images=[NOISE[:9]] * 5 + [NOISE], pictures=1)
    with remote:
        assert remote.step(reply) == local.step(reply)
        assert bytes_of(store.find(remote._session).session.episode.steps) < 100_000
    assert [np.array_equal(picture, NOISE) for picture in seen] == [True] * 2 * issubclass(env_class, InkEnv)


@pytest.mark.parametrize(
    ("reply", "status", "cause"),
    [
        ({"images": [png_base64(NOISE[:9])] * 5}, 422, "at most 4"),
        ({"images": [png_base64(NOISE), png_base64(NOISE[:300])]}, 413, "2,000,000 bytes"),
        ({"images": [png_base64(NOISE[:9])], "text": "x" * 1_000_000}, 413, "1,000,000 bytes"),
        ({"images": [png_base64(np.zeros((641, 640), np.uint8))[:100]]}, 413, "640 by 641"),  # by its header alone
        ({"images": [png_base64(NOISE[:9])[:1000]]}, 422, "whole PNG or JPEG"),
        ({"images": ["picture.png"]}, 422, "whole PNG or JPEG"),
    ],
)
def test_a_bad_picture_is_refused_and_costs_no_turn(url, reply, status, cause):
    _, path = opened(url, id_of("Navigation"))
    refusal = httpx2.post(path, json={"revision": 0, "reply": reply})
    assert (refusal.status_code, cause in refusal.text) == (status, True)
    assert httpx2.post(path, json={"revision": 0, "reply": {"images": [as_jpeg(NOISE)]}}).json()["revision"] == 1


@pytest.mark.parametrize("name", ["Natural", "Maze", "Tiling"])
def test_the_estimate_covers_the_views_that_a_conversation_keeps(url, store, name):
    with RemoteChat(url, id_of(name), chat={"zoom": True, "turns": 4, "history": 1000}) as remote:
        remote.reset(seed=0)
        hosted = store.find(remote._session)
        estimate = hosted.episode_bytes
        for _ in range(4):
            remote.step(ZOOM)
        assert bytes_of(hosted.session.snapshot()) < estimate < 60e6


def test_views_that_cannot_fit_are_refused_at_the_start(url):
    with pytest.raises(ServerRefusal, match="lower size, budget, history"):
        RemoteChat(url, MAZE, chat={"zoom": True, "history": 9999, "turns": 9999}).reset(seed=0)


def test_long_turns_and_pictures_wait_apart_from_single_steps(url, store):
    plain, long = (store.find(opened(url, MAZE, calls=calls)[0]) for calls in (1, 2))
    words, picture = (wire.StepBody(revision=0, reply=reply) for reply in ("Hmm.", {"images": [""]}))
    assert [plain.is_quick(words), long.is_quick(words), plain.is_quick(picture)] == [True, False, False]
    assert len({lanes_to_use(*each)[-1] for each in [(plain, "step"), (long, "step"), (plain, "picture")]}) == 3
