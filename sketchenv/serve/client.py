"""An env on a server, with the interface of `ChatWrapper`."""

import contextlib
import copy
import dataclasses
import json
import os
from typing import Any, Self

import gymnasium as gym
import numpy as np
from typing_extensions import override

from sketchenv.chat.messages import Message, Reply
from sketchenv.tools import ToolCall
from sketchenv.util.extras import require
from sketchenv.wrappers.chat import Conversations

require("serve", "isal", "urllib3")
import urllib3  # noqa: E402

from sketchenv.serve import wire  # noqa: E402

RETRIES = urllib3.Retry(3, allowed_methods=None, backoff_factor=0.1, redirect=False)  # a repeat is played once
TIMEOUT = urllib3.Timeout(connect=10, read=600)  # a cell of code may run for minutes


class ServerRefusal(ValueError):
    """A server's answer to a request that it did not carry out."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(status, detail)
        self.status, self.detail = status, detail

    @override
    def __str__(self) -> str:
        return f"{self.detail} (HTTP {self.status})"


class RemoteChat(gym.Env[list[Message], Any]):
    """An env on a `sketchenv serve`, with the `reset` and `step` of `ChatWrapper`. The first `reset` opens its session.

    Args:
        url: The server, such as "http://127.0.0.1:8000".
        env_id: The env's id.
        chat: Options for `ChatWrapper`.
        token: The server's token. By default it is the variable SKETCHENV_TOKEN.
        **options: For `gym.make`, of those that a client may set.
    """

    def __init__(
        self, url: str, env_id: str, *, chat: dict[str, Any] | None = None, token: str | None = None, **options: Any
    ) -> None:
        self._url, self._token = url.rstrip("/"), os.environ.get(wire.TOKEN_VARIABLE, "") if token is None else token
        self._opening = {"env_id": env_id, "options": options, "chat": chat or {}}
        self._http = self._connect()
        self._session, self._revision, self._is_running = "", 0, False
        self._messages: list[Message] = []
        self.observation_space, self.action_space = Conversations(), gym.Space()

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[list[Message], dict[str, Any]]:
        """Start an episode, and return its messages and `info`.

        `options` may hold `task` and `level`. If the session has expired, another is opened.
        """
        start = {"seed": seed, **(options or {})}
        try:
            state = self._change("reset", start) if self._session else self._open(start)
        except ServerRefusal as refusal:
            if refusal.status != 404 or not self._session:
                raise
            state = self._open(start)
        return self.messages(), state["info"]

    @override
    def step(self, action: Any) -> tuple[list[Message], float, bool, bool, dict[str, Any]]:
        """Play a reply's text, a `Reply`, a `ToolCall` or an array. Returns what `ChatWrapper.step` does."""
        if not self._is_running:
            raise gym.error.ResetNeeded("no episode is running: call reset() or restore() before step()")
        state = self._change("step", _as_step(action))
        return self.messages(), state["reward"], state["terminated"], False, state["info"]

    def messages(self) -> list[Message]:
        """The conversation so far."""
        return [{"role": item["role"], "content": [*map(dict, item["content"])]} for item in self._messages]

    def tools(self) -> list[dict[str, Any]]:
        """Each tool's `name`, `description` and `parameters`, as a model's API takes them."""
        return self._send("GET", self._path("/tools"))

    def snapshot(self) -> str:
        """Save the session on the server, until `forget` or `close`. Returns the snapshot's name."""
        return self._send("POST", self._path("/snapshots"))["snapshot"]

    def restore(self, snapshot: str) -> None:
        """Go back to the `snapshot` of this name."""
        self._change("restore", {"snapshot": snapshot})

    def forget(self, snapshot: str) -> None:
        """Free the server's memory of the `snapshot` of this name."""
        self._send("DELETE", self._path(f"/snapshots/{snapshot}"))

    def fork(self) -> Self:
        """Another session, in the same state. Close it too."""
        state, fork = self._send("POST", self._path("/fork")), copy.copy(self)
        fork._http = self._connect()
        fork._adopt(state)
        return fork

    @override
    def close(self) -> None:
        """Close the session, with its snapshots."""
        if self._session:
            with contextlib.suppress(ServerRefusal, urllib3.exceptions.HTTPError):  # then it has expired, or it will
                self._send("DELETE", self._path(""))
        self._http.clear()
        self._session, self._is_running = "", False

    def _open(self, start: dict[str, Any]) -> dict[str, Any]:
        state = self._adopt(self._send("POST", "/sessions", {**self._opening, "seed": start["seed"]}))
        return self._change("reset", start) if len(start) > 1 else state

    def _connect(self) -> urllib3.PoolManager:
        headers = {"Content-Type": "application/json"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        return urllib3.PoolManager(headers=headers, retries=RETRIES, timeout=TIMEOUT)

    def _path(self, ending: str) -> str:
        if not self._session:
            raise gym.error.ResetNeeded("no episode has begun: call reset() first")
        return f"/sessions/{self._session}{ending}"

    def _change(self, kind: str, fields: dict[str, Any]) -> dict[str, Any]:
        return self._adopt(self._send("POST", self._path(f"/{kind}"), {**fields, "revision": self._revision}))

    def _adopt(self, state: dict[str, Any]) -> dict[str, Any]:
        self._session, self._revision, self._is_running = state["session"], state["revision"], not state["terminated"]
        self._messages = [*self._messages[: state["kept"]], *map(wire.unpacked, state["messages"])]
        return state

    def _send(self, method: str, path: str, body: Any = None) -> Any:
        content = None if body is None else json.dumps(body, default=_from_numpy).encode()
        answer = self._http.urlopen(method, self._url + path, body=content, redirect=False)
        is_json = answer.headers.get("content-type") == "application/json" and answer.data
        if answer.status >= 300:
            detail = answer.json().get("detail", "") if is_json else answer.data[:200].decode(errors="replace")
            raise ServerRefusal(answer.status, detail)
        return answer.json() if is_json else None


def _as_step(action: Any) -> dict[str, Any]:
    if isinstance(action, ToolCall):
        return {"call": dataclasses.asdict(action)}
    if isinstance(action, Reply):
        return {"reply": wire.WholeReply.of(action).model_dump()}
    return {"reply": action} if isinstance(action, str) else {"array": np.asarray(action)}


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be sent to a server")
