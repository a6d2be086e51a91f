"""A person plays a run's tasks in a browser, through the same requests as any client."""

import contextlib
import dataclasses
import itertools
import math
import os
import threading
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from fastapi import FastAPI, HTTPException
from fastapi.responses import FileResponse
from typing_extensions import override

from sketchenv.chat.messages import Part, Reply, pictures_in, text_of
from sketchenv.envs.easel.brush import SCALE
from sketchenv.envs.zoom import ZOOM
from sketchenv.evaluation.results import write_results
from sketchenv.evaluation.task_queue import TaskQueue
from sketchenv.models import ProviderError
from sketchenv.records.episode import Turn
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.settings import HUMAN, RunSettings
from sketchenv.runs.tasks import check_ready, make_env
from sketchenv.serve import wire
from sketchenv.serve.app import LOOPBACK, build_app, listening
from sketchenv.serve.controls import control_of, controls_of
from sketchenv.serve.hosted import HostedSession
from sketchenv.serve.limits import ServerLimits
from sketchenv.serve.store import SessionStore
from sketchenv.tools import InvalidCall, Tool, ToolCall, check_call
from sketchenv.util.text import encodable
from sketchenv.wrappers import ChatWrapper
from sketchenv.wrappers.chat import REAL_TASK
from sketchenv.wrappers.ticks import MARGIN

WEB = Path(__file__).with_name("web")
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}  # Windows may guess otherwise
RUN_PORTS = range(20_000, 32_000)  # below those that systems hand out at random
GESTURE_CALLS = 32  # the moves of a person's turn in an ink env, unless the chat option `calls` is given
GESTURE_TURNS = 1000  # in place of the few that a model gets, whose one reply can hold many gestures
PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}


class PlayedSession(HostedSession):
    """The session of a person, who like a model under test cannot go back or look ahead, and is not told the score."""

    def __init__(self, queue: TaskQueue) -> None:
        super().__init__(queue.session)
        self._queue, self._turn_began = queue, time.monotonic()

    def _refuse(self, *arguments: Any, **named: Any) -> NoReturn:
        raise HTTPException(403, "a person's episode only goes forward")

    reset = restore = snapshot = fork = _refuse

    @override
    def is_quick(self, step: Any) -> bool:
        return False  # it writes to the disk

    @override
    def _action(self, request: wire.StepBody) -> Any:
        action = super()._action(request)
        turns = self.session.chat.turns
        calls = [action] if isinstance(action, ToolCall) and not action.stop else []
        if isinstance(action, Reply) and action.calls:
            calls = self.session.env.dialogue.read_calls(action, turns.tools)
        for call in calls:
            try:
                check_call(call, turns.tools)  # a slip in the form says nothing of a person's skill
            except InvalidCall as slip:
                raise HTTPException(422, str(slip)) from None
        return action

    @override
    def _play(self, action: Any) -> Turn:
        try:
            turn = self._queue.play(action, time.monotonic() - self._turn_began)
        except (ProviderError, OSError) as error:  # such as a judge's wrong key, or a full disk
            raise HTTPException(503, encodable(str(error))) from None
        self._turn_began = time.monotonic()
        return turn

    @override
    def _scores(self, reward: float) -> dict[str, Any]:
        return {"reward": 0, "info": {}}

    def pictures(self) -> dict[str, int]:
        """How many pictures the examples, the task and the latest view have, and which of the task's is shown last."""
        env, chat = self.session.env, self.session.chat
        messages = chat.messages() if chat.options.few_shot else []
        examples = itertools.takewhile(lambda item: not text_of(item).startswith(REAL_TASK), messages)
        numbering = {(tool.name, a.name) for tool in env.tools for a in tool.arguments if control_of(a) == "picture"}
        calls = [step.playable() for step in self.session.episode.steps if numbering and not step.invalid]
        numbers = [
            int(call.arguments[name])
            for call in calls
            for tool, name in numbering
            if isinstance(call, ToolCall) and call.tool == tool
        ]
        return {
            "of_examples": len(pictures_in(examples)),
            "of_task": _count_pictures(env.briefing()),
            "of_view": len(pictures_in([chat.latest()])) - _count_pictures(chat.present()) if chat.view else 0,
            "in_view": numbers[-1] if numbers else 1,
        }


class Finished(wire.Body):
    """The page's request to go on from an episode that has ended."""

    session: str  # so that a request which is sent twice skips no task


class PlayPage:
    """Keeps the queue's present episode in the store. Without `is_test`, each score is shown as its episode ends."""

    def __init__(self, queue: TaskQueue, store: SessionStore, is_test: bool) -> None:
        self._queue, self._store, self._is_test, self._lock = queue, store, is_test, threading.Lock()
        self._host()

    def status(self) -> dict[str, Any]:
        """What the page needs beside the conversation."""
        with self._lock:
            if self._hosted.id not in self._store:
                self._queue.reopen()
                self._host()
            with self._store.using(self._hosted.id):
                return self._status()

    def next_task(self, finished: Finished) -> dict[str, Any]:
        """Go on from a finished episode."""
        with self._lock:
            if finished.session == self._hosted.id:
                with self._store.using(self._hosted.id):
                    if self._queue.session.env.running or not self._queue.waiting:
                        raise HTTPException(409, "there is no next task while this one runs, or after the last")
                    self._store.close(self._hosted)
                self._queue.advance()
                self._host()
        return self.status()

    def _host(self) -> None:
        self._hosted = PlayedSession(self._queue)
        self._store.add(self._hosted)

    def _status(self) -> dict[str, Any]:
        queue, env = self._queue, self._queue.session.env
        chat, info = queue.session.chat, queue.session.info
        shows_score = not env.running and not self._is_test
        return {
            "session": self._hosted.id,
            "revision": self._hosted.revision,
            "steps": env.steps,
            "budget": env.budget,
            "turns": chat.turns_taken,
            "turn_limit": chat.turn_limit,
            "calls": chat.turns.calls,
            "refusal": encodable(info.get("feedback", "")) if info.get("invalid") else "",
            "pictures": self._hosted.pictures(),
            "zoom": {"box": chat.view, "high": SCALE, "margin": MARGIN},
            "env_id": queue.key.env_id,
            "task": queue.key.task,
            "number": queue.count - len(queue.waiting),
            "count": queue.count,
            "score": env.metrics["score"] if shows_score else None,
            "tools": [controls_of(tool) | {"steps": _steps_of(tool, chat)} for tool in chat.turns.tools],
            "surface": dataclasses.asdict(env.surface()),
        }


def _count_pictures(parts: list[Part]) -> int:
    return sum(isinstance(part, np.ndarray) for part in parts)


def _steps_of(tool: Tool, chat: ChatWrapper) -> int | None:
    """What a call spends, or None if that is a step for each stroke that it stands for."""
    if tool in chat.task_env.dialogue.shorthands:
        return None
    return 0 if chat.turns.zoom and tool is ZOOM else 1


def human_run(
    target: str,
    options: dict[str, Any],
    chat: dict[str, Any],
    name: str,
    limit: int | None,
    tasks: list[int],
    out: Path | None = None,
) -> RunSettings:
    """The settings under which `sketchenv eval` would give a model the same tasks, or else the listed `tasks`.

    `out` may hold a run that they continue.
    """
    if chat.get("images") == "joined" or chat.get("native_tools"):
        raise ValueError("the page needs separate pictures and tools in the prompt: leave out images and native_tools")
    begun = RunFolder(out).begun() if out else None
    agent = f"{HUMAN}:{name}" if name else HUMAN  # so that two people's runs are neither merged nor continued as one
    settings = RunSettings.of_target(target, options, limit, tasks, begun, agent=agent, name=name, chat=chat)
    for env_id in settings.playable_ids:
        with make_env(env_id, settings.options_of(env_id)) as env:
            check_ready(env)
            for tool in ChatWrapper(env, **settings.chat_of(env_id)).turns.tools:
                controls_of(tool)
    return settings


def _with_gestures(settings: RunSettings, folder: RunFolder) -> RunSettings:
    """The `settings`, with room for a whole line in one turn, and for a turn for each gesture, if an env needs that.

    A run that began without gains none.
    """
    begun, needed = folder.begun(), {}
    for env_id in () if settings.protocol else settings.playable_ids:
        with make_env(env_id, settings.options_of(env_id)) as env:
            if env.dialogue.shorthands and env.dialogue.calls == 1:
                needed["calls"] = GESTURE_CALLS
            if env.dialogue.turns:
                needed["turns"] = GESTURE_TURNS
    added = {name: value for name, value in needed.items() if not begun or name in begun.chat}
    return settings.model_copy(update={"chat": added | settings.chat})


@contextlib.contextmanager
def play_app(
    folder: RunFolder, settings: RunSettings, is_test: bool, host: str = LOOPBACK, token: str = ""
) -> Iterator[FastAPI]:
    """The server, with the page and one session. It holds the folder until the block ends."""
    files = {"/": WEB / "index.html"} | {f"/{file.name}": file for file in WEB.iterdir() if file.suffix in MEDIA_TYPES}
    store = SessionStore(ServerLimits(idle_seconds=math.inf))
    app = build_app({}, store, host, token, public=tuple(files))
    for path, file in files.items():
        app.add_api_route(path, _serving(file), include_in_schema=False)
    settings = _with_gestures(settings, folder)
    with folder.claim(settings), contextlib.closing(TaskQueue(folder, settings)) as queue:
        page = PlayPage(queue, store, is_test)
        app.add_api_route("/play", page.status)
        app.add_api_route("/play/next", page.next_task, methods=["POST"])
        write_results(folder)
        yield app


def port_of(folder: Path, host: str) -> int:
    """The same port whenever a run is continued, so that its open page reconnects. It is 0 if that one is taken."""
    port = RUN_PORTS[zlib.crc32(os.fsencode(folder.resolve())) % len(RUN_PORTS)]
    try:
        with listening(host, port):
            return port
    except OSError:
        return 0


def _serving(file: Path) -> Any:
    return lambda: FileResponse(file, headers=PAGE_HEADERS, media_type=MEDIA_TYPES[file.suffix])
