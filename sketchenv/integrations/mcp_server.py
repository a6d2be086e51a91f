"""Serves an env's tools over MCP, and records the episodes as a run."""

import contextlib
import threading
from pathlib import Path
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from sketchenv.canvas.images import png_base64
from sketchenv.chat.messages import Message, Reply, message
from sketchenv.chat.options import MAX_CALLS
from sketchenv.chat.replies import with_typed_arguments
from sketchenv.evaluation.results import write_results
from sketchenv.evaluation.task_queue import TaskQueue
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.settings import RunSettings
from sketchenv.runs.suites import SUITE_NAMES
from sketchenv.runs.tasks import check_ready, make_env
from sketchenv.tools import Argument, InvalidCall, Tool, ToolCall, list_of
from sketchenv.version import __version__

LOOK = Tool("look", "Show the task and its current state. Call this first. It costs no turn.")
NEXT_TASK = Tool("next_task", "Start the next task, once the current episode is over.")
CALLS = list_of(dict[str, Any], 1, MAX_CALLS + 1)  # one may be a zoom
IN_ONE_TURN = Tool(
    "in_one_turn",
    "Make several calls of the task's tools as one reply, in one turn. Any other call takes a turn of its own.",
    (Argument("calls", "in order", 'a list of objects, each a tool\'s "name" and its "arguments"', CALLS),),
)


class Tools:
    """The tools of a reply and our own, on the tasks that one client plays."""

    def __init__(self, queue: TaskQueue) -> None:
        turns = queue.session.chat.turns
        self.queue, self.declared = queue, [LOOK, *turns.tools, *([] if turns.is_plain else [IN_ONE_TURN])]
        if queue.count > 1:
            self.declared.append(NEXT_TASK)
        self._lock = threading.Lock()  # clients send calls concurrently

    def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Carry out a client's call of the tool `name`, and return what it is shown next."""
        with self._lock:
            queue, env = self.queue, self.queue.session.env
            if name == NEXT_TASK.name:
                if env.running or not queue.waiting:
                    return _refusal("Finish this episode first." if env.running else "There are no more tasks.")
                queue.advance()
            if name in (LOOK.name, NEXT_TASK.name):
                return _result(queue.session.chat.conversation()[0])
            if not env.running:
                return _refusal("The episode is over. Call next_task." if queue.waiting else "The episode is over.")
            call = with_typed_arguments(ToolCall(name, arguments), self.declared)
            queue.play(_reply_in(call) if name == IN_ONE_TURN.name and IN_ONE_TURN in self.declared else call)
            return _result(queue.session.chat.latest(), is_error=queue.session.info["invalid"])


def _reply_in(call: ToolCall) -> Reply | ToolCall:
    """The reply that a call of `IN_ONE_TURN` stands for. A malformed one costs a step, like any other bad call."""
    try:
        return Reply(calls=IN_ONE_TURN.validate(call.arguments)["calls"])
    except InvalidCall as mistake:
        return ToolCall(error=str(mistake))


def build_server(queue: TaskQueue) -> Server[Any]:
    """The MCP server of a `queue`.

    It is the low-level one, which passes arguments on unchecked, so that a bad call costs a step as it does elsewhere.
    """
    tools = Tools(queue)

    async def list_tools(context: Any, request: Any) -> types.ListToolsResult:
        listed = [
            types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema())
            for tool in tools.declared
        ]
        return types.ListToolsResult(tools=listed)

    async def call_tool(context: Any, request: types.CallToolRequestParams) -> types.CallToolResult:
        return await anyio.to_thread.run_sync(tools.call, request.name, request.arguments or {})

    instructions = f"A visual task from {queue.key.env_id}. Call look to see it, then solve it with the other tools."
    if not (turns := queue.session.chat.turns).is_plain:
        instructions += f" Each call is one reply. {turns.rules()}"
    return Server(
        "sketchenv", version=__version__, instructions=instructions, on_list_tools=list_tools, on_call_tool=call_tool
    )


def serve(env_id: str, tasks: list[int], out: Path, options: dict[str, Any], chat: dict[str, Any]) -> None:
    """Serve on standard input and output until the client leaves."""

    async def run(server: Server[Any]) -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    if env_id in SUITE_NAMES:
        raise ValueError(f"{env_id} is a suite, and an MCP server has the tools of one env: name its id")
    with make_env(env_id, options) as env:
        check_ready(env)
    if chat.get("history") or chat.get("few_shot") or "system_prompt" in chat:
        raise ValueError("an MCP client keeps its own history, examples and system prompt: leave those options out")
    settings = RunSettings.of_target(env_id, options, None, tasks, agent="mcp", chat={**chat, "history": 0})
    folder = RunFolder(out)
    with folder.claim(settings), contextlib.closing(TaskQueue(folder, settings)) as queue:
        anyio.run(run, build_server(queue))
        write_results(folder)


def _result(shown: Message, is_error: bool = False) -> types.CallToolResult:
    content: list[Any] = [
        types.TextContent(type="text", text=block["text"])
        if block["type"] == "text"
        else types.ImageContent(type="image", data=png_base64(block["image"], fast=True), mime_type="image/png")
        for block in shown["content"]
    ]
    return types.CallToolResult(content=content, is_error=is_error)


def _refusal(text: str) -> types.CallToolResult:
    return _result(message("user", [text]), is_error=True)
