"""One session, as clients see it: it plays each request once, and keeps its snapshots to itself."""

import functools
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
from sketchenv.records.episode import Turn
from sketchenv.serve import wire
from sketchenv.serve.footprints import (
    Ledger,
    bytes_of,
    check_affordable,
    picture_bytes,
    unforeseen_bytes,
    usual_record_bytes,
)
from sketchenv.serve.pictures import decoded
from sketchenv.session import Session, SessionSnapshot
from sketchenv.tools import ToolCall
from sketchenv.vector.array_env import ArrayEnv

QUICK_EPISODE_BYTES, QUICK_MOVE = 8_000_000, 4000


class HostedSession:
    """A `session` on the server. Hold `lock` while using it."""

    def __init__(self, session: Session) -> None:
        self.id, self.session, self.lock = secrets.token_urlsafe(16), session, threading.Lock()
        self.revision, self.is_broken = 0, False
        self._snapshots: dict[str, tuple[SessionSnapshot, int]] = {}  # each with the bytes of its record
        self._picture_bytes, self._record_bytes, self._saved = picture_bytes(session.chat), 0, Ledger()
        self._last_change: tuple[wire.ChangeBody, bytes] | None = None
        self._last_change_bytes, self._usual_record_bytes = 0, usual_record_bytes(session.chat)

    @property
    def has_sandbox(self) -> bool:
        """Whether its env can run Python."""
        return self.session.env.code_runner is not NO_CODE_RUNNER

    @property
    def episode_bytes(self) -> int:
        """An estimate of the memory for a whole episode, or more if this one's record has outgrown that."""
        return self._picture_bytes + max(self._record_bytes, self._usual_record_bytes)

    @property
    def most_bytes(self) -> int:
        """That, and what the snapshots and the answer to the latest change keep alive."""
        return self.episode_bytes + self._saved.bytes + self._last_change_bytes

    def bytes_after(self, step: wire.StepBody) -> int:
        """What `most_bytes` will be once the record has a `step`. One that is sent again adds nothing."""
        room = max(self._usual_record_bytes - self._record_bytes, 0)
        return self.most_bytes + (0 if self.repeats(step) else max(bytes_of(step) - room, 0))

    def repeats(self, request: wire.ChangeBody) -> bool:
        """Whether the latest change was made by the same `request`."""
        return self._last_change is not None and self._last_change[0] == request

    def is_quick(self, step: wire.StepBody) -> bool:
        """True of one short move in an env whose rules are kernels, with small pictures and a short record."""
        if step.images or not self.session.chat.turns.is_plain:
            return False
        env, is_small = self.session.env, self.episode_bytes <= QUICK_EPISODE_BYTES
        return is_small and isinstance(env, ArrayEnv) and env.judge is NO_JUDGE and len(repr(step)) <= QUICK_MOVE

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

    def step(self, request: wire.StepBody) -> bytes:
        """Play a client's turn, and return the new `state`."""
        return self._once(request, self._step)

    def reset(self, request: wire.ResetBody, reserve: Callable[[int], None]) -> bytes:
        """Start another episode, and return its `state`. If that needs more bytes, `reserve` may refuse them."""
        return self._once(request, functools.partial(self._reset, reserve=reserve))

    def restore(self, request: wire.RestoreBody) -> bytes:
        """Go back to a snapshot, and return that `state`."""
        return self._once(request, self._restore)

    def snapshot(self) -> str:
        """Save the session, and return only a name: the snapshot itself holds the task's label."""
        name = secrets.token_urlsafe(16)
        self._snapshots[name] = self.session.snapshot(), self._record_bytes
        self._saved.add(name, self._snapshots[name])
        return name

    def forget(self, snapshot: str) -> None:
        """Drop the `snapshot` of this name, if there is one."""
        if self._snapshots.pop(snapshot, None):
            self._saved.remove(snapshot)

    def fork(self) -> "HostedSession":
        """A new session in the same state, without the snapshots."""
        fork = self.session.fork()
        fork.env.judge = self.session.env.judge  # which is free, and without which the fork's score would be wrong
        hosted = HostedSession(fork)
        hosted._record_bytes = self._record_bytes
        return hosted

    def _scores(self, reward: float) -> dict[str, Any]:
        return {"reward": reward, "info": self.session.info}

    def _once(self, request: Any, change: Callable[[Any], bytes]) -> bytes:
        """A client that lost an answer sends its request again, and must not lose a turn by that."""
        if self._last_change and self.repeats(request):
            return self._last_change[1]
        if request.revision != self.revision:
            raise HTTPException(409, f"the session is at revision {self.revision}, not {request.revision}")
        self._last_change = request, change(request)
        self._last_change_bytes = bytes_of(self._last_change)
        return self._last_change[1]

    def _step(self, request: wire.StepBody) -> bytes:
        if not self.session.env.running:
            raise HTTPException(409, "the episode has ended: reset the session, or restore a snapshot")
        action, kept = self._action(request), self.session.chat.length
        self.is_broken = True  # stays so if the env raises, for then it may have taken half a step
        turn = self._play(action)
        self.is_broken, self.revision = False, self.revision + 1
        turn.reply.picture = ""  # no request reads it back, and it may take megabytes
        self._record_bytes += bytes_of(turn)
        if any(step.evidence for step in turn.steps):
            self._record_bytes += unforeseen_bytes(self.session.env.situation())
        return self.state(sum(step.reward for step in turn.steps), self.session.chat.appended(), kept)

    def _play(self, action: Any) -> Turn:
        return self.session.play_turn(action)

    def _action(self, request: wire.StepBody) -> Any:
        if request.call:
            return ToolCall(**request.call.model_dump())
        if isinstance(request.reply, wire.WholeReply):
            return Reply(**request.reply.model_dump(exclude={"images"}), images=[*map(decoded, request.images)])
        if request.reply is not None:
            return request.reply
        try:
            return read_actions(self.session.env.action_space, request.array, ())[()]
        except (TypeError, ValueError) as error:
            raise HTTPException(422, str(error)) from None

    def _reset(self, request: wire.ResetBody, reserve: Callable[[int], None]) -> bytes:
        options, before = request.model_dump(include={"task", "level"}, exclude_none=True), self.session.snapshot()
        try:
            self.session.reset(seed=request.seed, options=options)
        except ValueError as error:
            raise HTTPException(422, str(error)) from None
        pictures = picture_bytes(self.session.chat)
        if pictures > self._picture_bytes:  # another task may have larger ones
            try:
                check_affordable(self.session.chat)
                reserve(self.most_bytes + pictures - self._picture_bytes)
            except HTTPException:
                self.session.restore(before)
                raise
        self.revision, self._picture_bytes, self._record_bytes = self.revision + 1, pictures, 0
        return self.state()

    def _restore(self, request: wire.RestoreBody) -> bytes:
        if request.snapshot not in self._snapshots:
            raise HTTPException(404, "this session has no such snapshot")
        snapshot, self._record_bytes = self._snapshots[request.snapshot]
        self.session.restore(snapshot)
        self._picture_bytes = picture_bytes(self.session.chat)
        self.revision += 1
        return self.state()
