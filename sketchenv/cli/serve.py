"""`sketchenv serve`, `play` and `mcp`, which offer envs to a client, a person and an assistant."""

import contextlib
import os
import secrets
import sys
import tempfile
import threading
import time
import webbrowser
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from typer import Argument, Option

from sketchenv.cli.flags import Flags
from sketchenv.cli.options import Chat, Set, parse_assignments
from sketchenv.serve.limits import ServerLimits
from sketchenv.util.extras import require

Host = Annotated[str, Option(help="The address to listen on. Any but loopback needs a token.")]
Port = Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")]


def serve(
    target: Annotated[str, Argument(help="The envs to offer: an id, a suite, or several with commas.")] = "all",
    host: Host = "127.0.0.1",
    port: Port = 8000,
    options: Set = None,
    *,
    limits: Annotated[dict[str, Any], Flags(ServerLimits)],
) -> None:
    """Serve envs over HTTP. The variable SKETCHENV_TOKEN sets a token that clients must send."""
    require("serve", "fastapi", "isal", "uvicorn")
    from sketchenv.serve.app import build_app, run_app
    from sketchenv.serve.catalogue import catalogue_of
    from sketchenv.serve.store import SessionStore
    from sketchenv.serve.wire import TOKEN_VARIABLE

    store = SessionStore(ServerLimits(**limits))
    app = build_app(catalogue_of(target, parse_assignments(options)), store, host, os.environ.get(TOKEN_VARIABLE, ""))
    run_app(app, host, port, lambda url: print(f"Serving on {url}, as {url}/openapi.json describes.", flush=True))


def play(
    target: Annotated[str, Argument(metavar="ID", help="An env's id, a suite, or several with commas.")],
    out: Annotated[Path | None, Option(help="Record a run here. The same command continues it.")] = None,
    name: Annotated[str, Option(help="Who plays, for the run's row in a report.")] = "",
    limit: Annotated[int | None, Option(min=1, help="The first tasks of each env. Default: all of its tests.")] = None,
    task: Annotated[list[int] | None, Option(help="A task to play, in place of those. Repeatable.")] = None,
    options: Set = None,
    chat: Chat = None,
    host: Host = "127.0.0.1",
    port: Port = 0,
    browser: Annotated[bool, Option(help="Open the page.")] = True,
) -> None:
    """Play an env yourself, in a browser, with what a model would get."""
    require("serve", "fastapi", "isal", "uvicorn")
    from sketchenv.runs.folder import RunFolder
    from sketchenv.serve.app import run_app
    from sketchenv.serve.guards import is_loopback
    from sketchenv.serve.play import human_run, play_app, port_of
    from sketchenv.serve.wire import TOKEN_VARIABLE

    shown = parse_assignments(chat, read_files=True)
    settings = human_run(target, parse_assignments(options), shown, name, limit, task or [], out)
    token = os.environ.get(TOKEN_VARIABLE) or ("" if is_loopback(host) else secrets.token_urlsafe())

    def announce(url: str) -> None:
        page = f"{url}/#{quote(token, safe='')}" if token else f"{url}/"  # a browser sends no server that part
        saving = f"Each move is saved in {out}." if out else "Nothing is saved: for that, give --out."
        print(f"Play at {page}\n{saving} Ctrl-C ends the server.", flush=True)
        if browser:  # some browsers do not return until they close
            threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()

    with (
        contextlib.nullcontext(out) if out else tempfile.TemporaryDirectory() as folder,
        play_app(RunFolder(folder), settings, bool(out), host, token) as app,
        contextlib.suppress(KeyboardInterrupt),
    ):
        run_app(app, host, port_of(out, host) if out and not port else port, announce)
    if out:
        print(f"\nFor the scores, run: sketchenv report {out}")


def mcp(
    env_id: Annotated[str, Argument(metavar="ID", help="The env. See `sketchenv list`.")],
    task: Annotated[list[int] | None, Option(help="A task to serve. Repeatable. Default: 0.")] = None,
    out: Annotated[Path | None, Option(help="The run's folder. Default: runs/mcp-DATE-TIME.")] = None,
    options: Set = None,
    chat: Chat = None,
) -> None:
    """Serve an env as MCP tools on standard input and output, and record what the client does."""
    require("mcp", "mcp")
    from sketchenv.integrations import mcp_server

    out = out or Path("runs", time.strftime("mcp-%Y%m%d-%H%M%S"))
    print(f"Recording to {out.absolute()}", file=sys.stderr)
    mcp_server.serve(env_id, task or [0], out, parse_assignments(options), parse_assignments(chat, read_files=True))
