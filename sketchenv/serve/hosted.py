"""One session, as clients see it: it plays each request once, and keeps its snapshots to itself."""

import json
import secrets
import threading
from collections.abc import Callable
from typing import Any

from fastapi import HTTPException

from sketchenv.chat.messages import Message, Reply
from sketchenv.core.actions import read_actions
from sketchenv.core.code_runner import NO_CODE_RUNNER
from sketchenv.core.judge import NO_JUDGE
from sketchenv.records.episode import Step, to_line
from sketchenv.serve import wire
from sketchenv.serve.footprints import picture_bytes
from sketchenv.session import Session, SessionSnapshot
from sketchenv.tools import ToolCall
from sketchenv.vector.array_env import ArrayEnv

QUICK_PICTURE_BYTES, QUICK_REPLY = 5_000_000, 4000
USUAL_TEXT_BYTES = 1_000_000  # of an episode's replies and feedback


class HostedSession:
    """A `session` on the server. Hold `lock` while using it."""

    def __init__(self, session: Session) -> None:
        self.id, self.session, self.lock = secrets.token_urlsafe(16), session, threading.Lock()
        self.revision, self.is_broken = 0, False
        self.snapshots: dict[str, SessionSnapshot] = {}
        self._picture_bytes, self._text_bytes = picture_bytes(session.chat), 0
        self._last_change: tuple[wire.Change, bytes] | None = None

    @property
    def has_sandbox(self) -> bool:
        """Whether its env can run Python."""
        return self.session.env.code_runner is not NO_CODE_RUNNER

    @property
    def most_bytes(self) -> int:
        """The memory that a whole episode may take, as an estimate. Each snapshot may keep as much alive."""
        return self._picture_bytes + max(self._text_bytes, USUAL_TEXT_BYTES)

    def is_quick(self, step: wire.Step) -> bool:
        """True of a short reply to an env whose rules are kernels, on small pictures."""
        env, reply = self.session.env, step.reply or ""
        is_small = self._picture_bytes <= QUICK_PICTURE_BYTES and isinstance(reply, str) and len(reply) <= QUICK_REPLY
        return is_small and isinstance(env, ArrayEnv) and env.judge is NO_JUDGE

    def state(self, reward: float = 0, appended: list[Message] | None = None, kept: int = 0) -> bytes:
        """A `wire.State` as JSON. It has the whole conversation, unless the messages `appended` to it are given."""
        fields = {
            "session": self.id,
            "revision": self.revision,
            "kept": kept if appended else 0,
            "messages": [wire.packed(item) for item in appended or self.session.chat.messages()],
            "terminated": not self.session.env.running,
            **self._scores(reward),
        }
        return json.dumps(fields).encode()

    def step(self, request: wire.Step) -> bytes:
        """Play a client's move, and return the new `state`."""
        return self._once(request, self._step)

    def reset(self, request: wire.Reset) -> bytes:
        """Start another episode, and return its `state`."""
        return self._once(request, self._reset)

    def restore(self, request: wire.Restore) -> bytes:
        """Go back to a snapshot, and return that `state`."""
        return self._once(request, self._restore)

    def snapshot(self) -> str:
        """Save the session, and return only a name: the snapshot itself holds the task's label."""
        name = secrets.token_urlsafe(16)
        self.snapshots[name] = self.session.snapshot()
        return name

    def fork(self) -> "HostedSession":
        """A new session in the same state, without the snapshots."""
        fork = self.session.fork()
        fork.env.judge = self.session.env.judge  # which is free, and without which the fork's score would be wrong
        hosted = HostedSession(fork)
        hosted._text_bytes = self._text_bytes
        return hosted

    def _scores(self, reward: float) -> dict[str, Any]:
        return {"reward": reward, "info": self.session.info}

    def _once(self, request: Any, change: Callable[[Any], bytes]) -> bytes:
        """A client that lost an answer sends its request again, and must not lose a turn by that."""
        if self._last_change and self._last_change[0] == request:
            return self._last_change[1]
        if request.revision != self.revision:
            raise HTTPException(409, f"the session is at revision {self.revision}, not {request.revision}")
        self._last_change = request, change(request)
        return self._last_change[1]

    def _step(self, request: wire.Step) -> bytes:
        if not self.session.env.running:
            raise HTTPException(409, "the episode has ended: reset the session, or restore a snapshot")
        action, kept = self._action(request), self.session.chat.length
        self.is_broken = True  # stays so if the env raises, for then it may have taken half a step
        step = self._play(action)
        self.is_broken, self.revision = False, self.revision + 1
        self._text_bytes += 2 * len(to_line(step))  # in the record, and in the conversation
        return self.state(step.reward, self.session.chat.appended(), kept)

    def _play(self, action: Any) -> Step:
        return self.session.play(action)

    def _action(self, request: wire.Step) -> Any:
        if request.call:
            return ToolCall(**request.call.model_dump())
        if isinstance(request.reply, wire.WholeReply):
            return Reply(**request.reply.model_dump())
        if request.reply is not None:
            return request.reply
        try:
            return read_actions(self.session.env.action_space, request.array, ())[()]
        except (TypeError, ValueError) as error:
            raise HTTPException(422, str(error)) from None

    def _reset(self, request: wire.Reset) -> bytes:
        options = request.model_dump(include={"task", "level"}, exclude_none=True)
        try:
            self.session.reset(seed=request.seed, options=options)
        except ValueError as error:
            raise HTTPException(422, str(error)) from None
        self.revision += 1
        if not self.snapshots:  # which would keep the old episode's words alive
            self._text_bytes = 0
        return self.state()

    def _restore(self, request: wire.Restore) -> bytes:
        if request.snapshot not in self.snapshots:
            raise HTTPException(404, "this session has no such snapshot")
        self.session.restore(self.snapshots[request.snapshot])
        self.revision += 1
        return self.state()
