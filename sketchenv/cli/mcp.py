"""`sketchenv mcp`."""

import sys
import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sketchenv.cli.options import Chat, Set, parse_assignments
from sketchenv.util.extras import require


def mcp(
    env_id: Annotated[str, Argument(metavar="ID", help="The env. See `sketchenv list`.")],
    task: Annotated[list[int] | None, Option(help="A task to serve. Repeatable. Default: 0.")] = None,
    out: Annotated[Path | None, Option(help="The run's folder. Default: runs/mcp-DATE-TIME.")] = None,
    options: Set = None,
    chat: Chat = None,
) -> None:
    """Serve an env as MCP tools on standard input and output, and record what the client does."""
    require("mcp", "mcp")
    from sketchenv.integrations.mcp_server import serve

    out = out or Path("runs", time.strftime("mcp-%Y%m%d-%H%M%S"))
    print(f"Recording to {out.absolute()}", file=sys.stderr)
    serve(env_id, task or [0], out, parse_assignments(options), parse_assignments(chat, read_files=True))
