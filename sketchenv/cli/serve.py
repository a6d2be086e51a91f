"""`sketchenv serve`."""

import os
from typing import Annotated, Any

from typer import Argument, Option

from sketchenv.cli.flags import Flags
from sketchenv.cli.options import Set, parse_assignments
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
