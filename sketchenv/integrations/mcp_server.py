"""Serves an env's tools over MCP, and records the episodes as a run."""

import functools
import threading
from pathlib import Path
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from sketchenv.canvas.images import png_base64
from sketchenv.chat.messages import Message, message
from sketchenv.chat.replies import with_typed_arguments
from sketchenv.evaluation.results import write_results
from sketchenv.evaluation.runner import reset_to_task
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.settings import EpisodeKey, RunSettings
from sketchenv.runs.tasks import check_ready, levels_of, make_env
from sketchenv.session import Session
from sketchenv.tools import Tool, ToolCall
from sketchenv.version import __version__

LOOK = Tool("look", "Show the task and its current state. Call this first. It costs no turn.")
NEXT_TASK = Tool("next_task", "Start the next task, once the current episode is over.")


class TaskQueue:
    """The tasks that one client plays, in order."""

    def __init__(self, folder: RunFolder, settings: RunSettings) -> None:
        [(self.env_id, tasks)] = settings.tasks.items()
        self.folder, self.settings, self.env = folder, settings, make_env(self.env_id, settings.options)
        self.tools = (LOOK, *self.env.tools, *[NEXT_TASK] * (len(tasks) > 1))
        self._waiting = [t for t in tasks if not ((stored := folder.episode(self.env_id, t)) and stored.finished)]
        self._lock = threading.Lock()  # clients send calls concurrently
        self._open(self._waiting.pop(0) if self._waiting else tasks[-1])

    def _open(self, task: int) -> None:
        key = EpisodeKey(self.env_id, task)
        stored, store_step = self.folder.episode(*key), functools.partial(self.folder.add_step, key)
        reset_to_task(self.folder, self.env, key, stored)
        self.session = Session(self.env, self.settings.agent, self.settings.chat, store_step)
        if stored:
            self.session.resume(stored)

    def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        with self._lock:
            if name == NEXT_TASK.name:
                if self.env.running or not self._waiting:
                    return _refusal("Finish this episode first." if self.env.running else "There are no more tasks.")
                self._open(self._waiting.pop(0))
            if name in (LOOK.name, NEXT_TASK.name):
                return _result(self.session.chat.messages()[-1])
            if not self.env.running:
                return _refusal("The episode is over." + " Call next_task." * bool(self._waiting))
            step = self.session.play(with_typed_arguments(ToolCall(name, arguments), self.env.tools))
            if step.terminated:
                write_results(self.folder)
            return _result(self.session.chat.latest(), is_error=step.invalid)


def build_server(queue: TaskQueue) -> Server[Any]:
    """The low-level server passes arguments on unchecked, so that a bad call costs a step as it does elsewhere."""

    async def list_tools(context: Any, request: Any) -> types.ListToolsResult:
        tools = [types.Tool(name=t.name, description=t.description, input_schema=t.schema()) for t in queue.tools]
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: Any, request: types.CallToolRequestParams) -> types.CallToolResult:
        return await anyio.to_thread.run_sync(queue.call, request.name, request.arguments or {})

    instructions = f"A visual task from {queue.env_id}. Call look to see it, then solve it with the other tools."
    return Server(
        "sketchenv", version=__version__, instructions=instructions, on_list_tools=list_tools, on_call_tool=call_tool
    )


def serve(env_id: str, tasks: list[int], out: Path, options: dict[str, Any], chat: dict[str, Any]) -> None:
    """Serve on standard input and output until the client leaves."""

    async def run(server: Server[Any]) -> None:
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    with (env := make_env(env_id, options)):
        check_ready(env)
        tasks = list(dict.fromkeys(tasks))
        for task in tasks:
            env.reset(options={"task": task})  # a wrong number fails before the folder is made
        levels = levels_of(env, tasks)
    if chat.get("history") or chat.get("few_shot") or "system_prompt" in chat:
        raise ValueError("an MCP client keeps its own history, examples and system prompt: leave those options out")
    chat = {**chat, "history": 0}
    settings = RunSettings(agent="mcp", tasks={env_id: tasks}, levels={env_id: levels}, options=options, chat=chat)
    folder = RunFolder(out)
    with folder.claim(settings):
        queue = TaskQueue(folder, settings)
        with queue.env:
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
