"""Requests wait in queues by their kind, so that many slow ones hold up no request of another kind."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from fastapi import HTTPException, Request

from sketchenv.serve import wire
from sketchenv.serve.hosted import HostedSession
from sketchenv.serve.limits import ORDINARY_SESSION_BYTES
from sketchenv.util.threads import in_own_thread

LARGEST_ORDINARY_SIZE = 512
CLIENT_HAS_LEFT = 499  # nginx's status, for an answer that nobody reads

Result = TypeVar("Result")


class Lane(NamedTuple):
    """A queue, of whose requests `width` run at a time."""

    name: tuple[object, ...]
    width: int = 1


def lane_to_open(request: wire.NewSession) -> Lane:
    """The lane of a request for a new session."""
    options, chat = request.options.given(), request.chat.given()
    if chat.get("few_shot"):
        return Lane((request.env_id, "examples"))
    has_own_tasks = bool(options.keys() & {"cells", "side", "board"})  # whose test split must be dealt first
    is_large = has_own_tasks or options.get("size", 0) > LARGEST_ORDINARY_SIZE or chat.get("upscale", 1) > 1
    return Lane((request.env_id, "open", is_large), 2)


def lane_of_session(hosted: HostedSession) -> Lane:
    """The lane in which the requests to one session take turns."""
    return Lane((hosted.id,))


def lanes_to_use(hosted: HostedSession, job: str) -> list[Lane]:
    """The lanes of a request to an open session. `job` is its kind, such as "step", or "picture" for a step with
    one."""
    session, own = hosted.session, lane_of_session(hosted)
    env_id = session.episode.header.env_id
    if job == "picture":  # of any env, which also bounds the memory of those that are decoded at once
        return [own, Lane((job,), 2)]
    if job == "step" and hosted.has_sandbox:  # its cell runs in a process of its own, and those have their own limit
        return [own]
    if job == "reset" and session.chat.options.few_shot:
        return [own, Lane((env_id, "examples"))]
    is_large = hosted.episode_bytes > ORDINARY_SESSION_BYTES
    return [own, Lane((env_id, job, is_large, session.chat.turns.is_plain), 2)]


class Lanes:
    """The queues of a server. A request that waits in one holds no thread. Only the event loop may call this."""

    def __init__(self) -> None:
        self._in_use: weakref.WeakValueDictionary[Lane, asyncio.Semaphore] = weakref.WeakValueDictionary()

    def is_full(self, lane: Lane) -> bool:
        """Whether a request would have to wait in this `lane`."""
        places = self._in_use.get(lane)
        return places is not None and places.locked()

    async def run(self, lanes: list[Lane], client: Request, work: Callable[[], Result]) -> Result:
        """Wait for a place in each of the `lanes`, and then do the `work` in a thread, unless the `client` has left."""
        async with contextlib.AsyncExitStack() as taken:
            for lane in lanes:
                await taken.enter_async_context(self._in_use.setdefault(lane, asyncio.Semaphore(lane.width)))
            if await client.is_disconnected():
                raise HTTPException(CLIENT_HAS_LEFT, "the client has left")
            return await asyncio.wrap_future(in_own_thread(work))
