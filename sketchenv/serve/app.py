"""The HTTP interface to sessions."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import AsyncIterator, Callable
from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect
from typing_extensions import override

from sketchenv.serve import wire
from sketchenv.serve.catalogue import Catalogue, new_session_model, open_session
from sketchenv.serve.guards import Guard, check_token
from sketchenv.serve.hosted import HostedSession
from sketchenv.serve.lanes import CLIENT_HAS_LEFT, Lanes, Result, lane_of_session, lane_to_open, lanes_to_use
from sketchenv.serve.limits import SECONDS_TO_END, ServerLimits
from sketchenv.serve.pictures import check_body, check_pixels
from sketchenv.serve.store import SessionStore
from sketchenv.util.text import encodable
from sketchenv.version import __version__

LOOPBACK = "127.0.0.1"
_AS_STATE: dict[str, Any] = {"response_model": wire.State}
_REFUSALS: dict[int | str, Any] = {"4XX": {"model": wire.Refusal, "description": "A refusal, which changes nothing."}}


def build_app(
    catalogue: Catalogue, store: SessionStore, host: str = LOOPBACK, token: str = "", public: tuple[str, ...] = ()
) -> FastAPI:
    """The app that offers the envs of a `catalogue`.

    `host` is where it will listen. With a `token`, every path but the `public` ones asks for it.
    """
    check_token(host, token)

    @contextlib.asynccontextmanager
    async def closing_idle_sessions(app: FastAPI) -> AsyncIterator[None]:
        sweeper = asyncio.create_task(_sweep(store))
        yield
        sweeper.cancel()
        store.close_idle(0)

    # FastAPI's pages for reading the description load scripts from the internet.
    app = FastAPI(title="sketchenv", version=__version__, docs_url=None, redoc_url=None, lifespan=closing_idle_sessions)
    app.router.route_class = _measuring_route(store.limits)
    app.include_router(_session_routes(catalogue, store, app.router.route_class))
    app.exception_handler(RequestValidationError)(_explain)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=store.limits.max_body + store.limits.max_picture_bytes)
    app.add_middleware(Guard, host=host, token=token, public=frozenset(public))
    return app


def listening(host: str, port: int) -> socket.socket:
    """A socket that listens on this address."""
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048)


def run_app(app: FastAPI, host: str, port: int, on_listening: Callable[[str], None]) -> None:
    """Serve until interrupted. `on_listening` gets the server's address. Port 0 takes any that is free."""
    with listening(host, port) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms
        name = f"[{host}]" if ":" in host else host
        on_listening(f"http://{name}:{listener.getsockname()[1]}")
        timeouts: dict[str, Any] = {"timeout_keep_alive": 60, "timeout_graceful_shutdown": SECONDS_TO_END}
        config = uvicorn.Config(app, log_level="warning", proxy_headers=False, ws="none", **timeouts)
        logging.getLogger("uvicorn.error").addFilter(_is_no_cancellation)
        uvicorn.Server(config).run([listener])


def _is_no_cancellation(record: logging.LogRecord) -> bool:
    """A request that is cut off at the end is no fault, and needs no traceback."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def _measuring_route(limits: ServerLimits) -> type[APIRoute]:
    """The kind of route that checks a body's length before it is parsed."""

    class MeasuringRoute(APIRoute):
        @override
        def get_route_handler(self) -> Callable[[Request], Any]:
            handle = super().get_route_handler()

            async def measure_and_handle(request: Request) -> Response:
                try:
                    check_body(await request.body(), limits)
                except ClientDisconnect:
                    raise HTTPException(CLIENT_HAS_LEFT, "the client has left") from None
                return await handle(request)

            return measure_and_handle if self.body_field else handle

    return MeasuringRoute


def _session_routes(catalogue: Catalogue, store: SessionStore, route_class: type[APIRoute]) -> APIRouter:
    routes = APIRouter(
        responses=_REFUSALS, route_class=route_class, generate_unique_id_function=lambda route: route.name
    )
    lanes, new_session = Lanes(), new_session_model(catalogue)

    def use(session: str, work: Callable[[HostedSession], Result]) -> Result:
        with store.using(session) as hosted:
            return work(hosted)

    async def in_turn(session: str, client: Request, job: str, work: Callable[[HostedSession], Result]) -> Result:
        return await lanes.run(lanes_to_use(store.find(session), job), client, lambda: use(session, work))

    def admit(hosted: HostedSession) -> tuple[str, bytes]:
        store.add(hosted)
        return hosted.id, use(hosted.id, HostedSession.state)

    async def hand_over(client: Request, session: str, state: bytes) -> Response:
        if await client.is_disconnected():  # then nobody knows the new session's id, so nobody could close it
            await asyncio.to_thread(use, session, store.close)
        return _json(state, 201)

    @routes.get("/envs")
    async def list_envs() -> list[str]:
        """The ids that this server offers."""
        return list(catalogue)

    @routes.post("/sessions", status_code=201, **_AS_STATE)
    async def create(request: new_session, client: Request) -> Response:  # type: ignore[valid-type]
        """Make an env, and start an episode in it."""

        def make() -> tuple[str, bytes]:
            store.check_room()
            return admit(open_session(catalogue, request, store.check_room))

        return await hand_over(client, *await lanes.run([lane_to_open(request)], client, make))

    @routes.get("/sessions/{session}", **_AS_STATE)
    async def look(session: str, client: Request) -> Response:
        """The whole conversation as it stands."""
        return _json(await in_turn(session, client, "look", HostedSession.state))

    @routes.get("/sessions/{session}/tools")
    async def tools(session: str, client: Request) -> list[wire.ToolDescription]:
        """What a call can name."""
        return [
            wire.ToolDescription(name=tool.name, description=tool.description, parameters=tool.schema())
            for tool in await in_turn(session, client, "tools", lambda hosted: hosted.session.chat.turns.tools)
        ]

    @routes.post("/sessions/{session}/step", **_AS_STATE)
    async def step(session: str, request: wire.StepBody, client: Request) -> Response:
        """Play a model's reply, a tool call or an array, as one turn.

        A bad reply or call costs a step. A bad array or image file costs none.
        """

        def play(hosted: HostedSession) -> bytes:
            check_pixels(request, store.limits)
            store.reserve(hosted, hosted.bytes_after(request))
            return hosted.step(request)

        hosted = store.find(session)
        if hosted.is_quick(request) and not lanes.is_full(lane_of_session(hosted)):
            return _json(use(session, play))  # handing a quick step to a thread costs as much as playing it
        return _json(await in_turn(session, client, "picture" if request.images else "step", play))

    @routes.post("/sessions/{session}/reset", **_AS_STATE)
    async def reset(session: str, request: wire.ResetBody, client: Request) -> Response:
        """Start another episode."""

        def begin(hosted: HostedSession) -> bytes:
            return hosted.reset(request, lambda needed: store.reserve(hosted, needed))

        return _json(await in_turn(session, client, "reset", begin))

    @routes.post("/sessions/{session}/snapshots", status_code=201)
    async def snapshot(session: str, client: Request) -> wire.SavedSnapshot:
        """Save the session's state on the server, until it is deleted or the session closes."""

        def save(hosted: HostedSession) -> str:
            name = hosted.snapshot()  # first, to measure it
            try:
                store.reserve(hosted, hosted.most_bytes)
            except HTTPException:
                hosted.forget(name)
                raise
            return name

        return wire.SavedSnapshot(snapshot=await in_turn(session, client, "snapshot", save))

    @routes.delete("/sessions/{session}/snapshots/{snapshot}", status_code=204)
    async def delete_snapshot(session: str, snapshot: str, client: Request) -> None:
        """Free a snapshot's memory."""
        await in_turn(session, client, "forget", lambda hosted: hosted.forget(snapshot))

    @routes.post("/sessions/{session}/restore", **_AS_STATE)
    async def restore(session: str, request: wire.RestoreBody, client: Request) -> Response:
        """Go back to one of this session's snapshots."""
        return _json(await in_turn(session, client, "restore", lambda hosted: hosted.restore(request)))

    @routes.post("/sessions/{session}/fork", status_code=201, **_AS_STATE)
    async def fork(session: str, client: Request) -> Response:
        """Make a new session in the same state."""

        def copy(hosted: HostedSession) -> tuple[str, bytes]:
            store.check_room(hosted.episode_bytes, hosted.has_sandbox)
            return admit(hosted.fork())

        return await hand_over(client, *await in_turn(session, client, "fork", copy))

    @routes.delete("/sessions/{session}", status_code=204)
    async def close(session: str, client: Request) -> None:
        """Free the session, with its snapshots and its sandbox."""
        await in_turn(session, client, "close", store.close)

    return routes


async def _sweep(store: SessionStore) -> None:
    while True:
        await asyncio.sleep(min(store.limits.idle_seconds / 4, 5))
        await asyncio.to_thread(store.close_idle, store.limits.idle_seconds)


def _json(body: bytes, status: int = 200) -> Response:
    return Response(body, status, media_type="application/json")


async def _explain(request: Request, error: RequestValidationError) -> JSONResponse:
    """In one sentence. FastAPI's own answer repeats the input, and fails on a NaN."""
    if "json" not in request.headers.get("content-type", ""):
        return JSONResponse({"detail": "send JSON, with the header Content-Type: application/json"}, 422)
    problems = []
    for problem in error.errors()[:3]:
        place = ".".join(map(str, problem["loc"][1:6])) or "the body"
        is_option = problem["type"] == "extra_forbidden" and problem["loc"][1] == "options"
        problems.append(f"{place}: {'no option that a client can set' if is_option else problem['msg']}"[:300])
    return JSONResponse({"detail": encodable("; ".join(problems))}, 422)
