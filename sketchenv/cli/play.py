"""`sketchenv play`."""

import contextlib
import os
import secrets
import tempfile
import threading
import webbrowser
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from typer import Argument, Option

from sketchenv.cli.options import Chat, Set, parse_assignments
from sketchenv.cli.serve import Host, Port
from sketchenv.util.extras import require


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
    settings = human_run(target, parse_assignments(options), shown, name, limit, task or [])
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
