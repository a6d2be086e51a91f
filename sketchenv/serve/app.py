"""The HTTP interface to sessions."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable
from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from sketchenv.serve import wire
from sketchenv.serve.catalogue import Catalogue, open_session
from sketchenv.serve.guards import Guard, check_token
from sketchenv.serve.store import SessionStore
from sketchenv.util.text import encodable
from sketchenv.version import __version__

LOOPBACK = "127.0.0.1"
_AS_STATE: dict[str, Any] = {"response_model": wire.State}
_REFUSALS: dict[int | str, Any] = {"4XX": {"model": wire.Problem, "description": "A refusal, which changes nothing."}}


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
    app.include_router(_session_routes(catalogue, store))
    app.exception_handler(RequestValidationError)(_explain)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=store.limits.body_bytes)
    app.add_middleware(Guard, host=host, token=token, public=frozenset(public))
    return app


def run_app(app: FastAPI, host: str, port: int, on_listening: Callable[[str], None]) -> None:
    """Serve until interrupted. `on_listening` gets the server's address. Port 0 takes any that is free."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family, backlog=2048) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer's body waits 40 ms
        name = f"[{host}]" if ":" in host else host
        on_listening(f"http://{name}:{listener.getsockname()[1]}")
        config = uvicorn.Config(app, log_level="warning", timeout_keep_alive=60, proxy_headers=False, ws="none")
        uvicorn.Server(config).run([listener])


def _session_routes(catalogue: Catalogue, store: SessionStore) -> APIRouter:
    """A route that is not `async` runs in a thread, so a slow request holds up no other."""
    routes = APIRouter(responses=_REFUSALS, generate_unique_id_function=lambda route: route.name)

    @routes.get("/envs")
    def list_envs() -> list[str]:
        """The ids that this server offers."""
        return list(catalogue)

    @routes.post("/sessions", status_code=201, **_AS_STATE)
    def create(request: wire.NewSession) -> Response:
        """Make an env, and start an episode in it."""
        store.check_room()
        hosted = open_session(catalogue, request)
        store.add(hosted)
        return _json(hosted.state(), 201)

    @routes.get("/sessions/{session}", **_AS_STATE)
    def look(session: str) -> Response:
        """The whole conversation as it stands."""
        with store.using(session) as hosted:
            return _json(hosted.state())

    @routes.get("/sessions/{session}/tools")
    def tools(session: str) -> list[wire.ToolDescription]:
        """What a call can name."""
        with store.using(session) as hosted:
            declared = hosted.session.env.tools
        return [
            wire.ToolDescription(name=tool.name, description=tool.description, parameters=tool.schema())
            for tool in declared
        ]

    @routes.post("/sessions/{session}/step", **_AS_STATE)
    async def step(session: str, request: wire.Step) -> Response:
        """Play a model's reply, a tool call or an array. A bad reply or call costs a step, and a bad array none."""

        def play() -> bytes:
            with store.using(session) as hosted:
                store.reserve(hosted, len(hosted.snapshots))  # which changes only after very long replies
                return hosted.step(request)

        # Handing a quick step to a thread costs as much as playing it.
        return _json(play() if store.is_quick(session, request) else await run_in_threadpool(play))

    @routes.post("/sessions/{session}/reset", **_AS_STATE)
    def reset(session: str, request: wire.Reset) -> Response:
        """Start another episode."""
        with store.using(session) as hosted:
            return _json(hosted.reset(request))

    @routes.post("/sessions/{session}/snapshots", status_code=201)
    def snapshot(session: str) -> wire.SavedSnapshot:
        """Save the session's state on the server, until it is deleted or the session closes."""
        with store.using(session) as hosted:
            store.reserve(hosted, len(hosted.snapshots) + 1)
            return wire.SavedSnapshot(snapshot=hosted.snapshot())

    @routes.delete("/sessions/{session}/snapshots/{snapshot}", status_code=204)
    def delete_snapshot(session: str, snapshot: str) -> None:
        """Free a snapshot's memory."""
        with store.using(session) as hosted:
            hosted.snapshots.pop(snapshot, None)
            store.reserve(hosted, len(hosted.snapshots))

    @routes.post("/sessions/{session}/restore", **_AS_STATE)
    def restore(session: str, request: wire.Restore) -> Response:
        """Go back to one of this session's snapshots."""
        with store.using(session) as hosted:
            return _json(hosted.restore(request))

    @routes.post("/sessions/{session}/fork", status_code=201, **_AS_STATE)
    def fork(session: str) -> Response:
        """Make a new session in the same state."""
        store.check_room()
        with store.using(session) as hosted:
            copy = hosted.fork()
            store.add(copy)
        return _json(copy.state(), 201)

    @routes.delete("/sessions/{session}", status_code=204)
    def close(session: str) -> None:
        """Free the session, with its snapshots and its sandbox."""
        with store.using(session) as hosted:
            store.close(hosted)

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
