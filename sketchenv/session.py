"""The one way in which an episode is played and recorded. It knows no folder."""

import copy
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from sketchenv.chat.messages import Reply
from sketchenv.core import SketchEnv
from sketchenv.core.judge import NO_JUDGE
from sketchenv.models import Unanswerable
from sketchenv.records.episode import Episode, Header, Step
from sketchenv.tools import ToolCall
from sketchenv.wrappers.chat import ChatSnapshot, ChatWrapper


class Move(NamedTuple):
    """An answer, with what lay behind it for the record."""

    answer: Any  # an array action, a `ToolCall`, a reply's text or a `Reply`
    source: Reply | None = None  # the reply that the answer was taken from
    search: dict[str, Any] | None = None  # the tree that chose it


class SessionSnapshot(NamedTuple):
    """A session's env, conversation and record at one point."""

    chat: ChatSnapshot
    header: Header
    steps: tuple[Step, ...]
    info: dict[str, Any]
    first_try: Step | None = None


class Session:
    """Plays one episode and records it, with the conversation about it if there is one.

    Args:
        env: An env from `gym.make`, just reset to its task.
        agent: Who plays, for the record.
        chat: Options for `ChatWrapper`, or None if nobody will read messages.
        on_step: Called with the episode after each new step, to store it or to show progress.
        header: That of an earlier record of the same task, which saves encoding its pictures again.

    Attributes:
        episode: The record so far.
        info: What the latest step or `reset` returned.
    """

    def __init__(
        self,
        env: SketchEnv,
        agent: str = "",
        chat: Mapping[str, Any] | None = None,
        on_step: Callable[[Episode], None] | None = None,
        header: Header | None = None,
    ) -> None:
        self.env, self._on_step = env, on_step
        self.info: dict[str, Any] = {}  # that the latest step or `reset` returned
        self.episode = Episode(header=header) if header else Episode.begin(env, agent)
        self._first_try: Step | None = None  # while an answer is being asked for again
        self._chat = None if chat is None else ChatWrapper(env, **chat)
        if self._chat:
            self._chat.begin()

    @property
    def chat(self) -> ChatWrapper:
        """The conversation. Raises ValueError if the session was made without one."""
        if self._chat is None:
            raise ValueError("this session has no conversation: make it with chat={}")
        return self._chat

    @property
    def turn_key(self) -> str:
        """Names the reply that is awaited, within its episode: "3" after three steps, or "3/again"."""
        return f"{self.env.steps}/again" if self._first_try else str(self.env.steps)

    def play(self, move: Any, seconds: float = 0, may_ask_again: bool = True) -> Step:
        """Take one step, and return its record.

        `move` is an array action, a `ToolCall`, a reply's text or a `Reply`, and `seconds` the time that it took.

        In a conversation, and if it `may_ask_again`, an answer that is not understood takes no step. The record that
        is returned then becomes the `first_try` of the next one.
        """
        answer, source, search = move if isinstance(move, Move) else Move(move)
        action, said = self.env.dialogue.read(answer, self.env.tools)
        request = self._chat.request_for(action) if self._chat and may_ask_again else ""
        if request:
            self.info = self.chat.ask_again(request, action, source.text if source else said)
            step = Step.of(self.episode.header, action, 0, False, self.info)
        else:
            step = self._take(action, said)
        step.reply, step.seconds, step.search = said, round(seconds, 4), search or {}
        reply = source or answer
        if isinstance(reply, Reply):
            step.reply = said or reply.text
            step.reasoning, step.truncated = reply.reasoning, reply.truncated
            step.input_tokens, step.output_tokens = reply.input_tokens, reply.output_tokens
        if request:
            self._first_try = step
        else:
            self._complete(step)
        return step

    def play_out(self, moves: Iterable[Any], timed: bool = False) -> Episode:
        """Play `moves` until they or the episode end, and return the record.

        Each move is asked for only once the last has been played. If `timed`, each step records how long its move took,
        and so the record differs from run to run.
        """
        remaining = iter(moves)
        while self.env.running:
            start = time.monotonic()
            try:
                move = next(remaining, _NO_MORE)
                if move is _NO_MORE:
                    break
                self.play(move, time.monotonic() - start if timed else 0)
            except Unanswerable as cause:
                self.interrupt(cause)
        return self.episode

    def interrupt(self, cause: Unanswerable) -> None:
        """End the episode with the score that it has, because a model cannot be asked."""
        try:
            step = self._take(ToolCall(stop=True))
        except Unanswerable:  # from the judge, whose silence leaves the score as it stands
            self.env.judge = NO_JUDGE
            step = self._take(ToolCall(stop=True))
        step.ending, step.feedback = cause.ending, f"{cause} {step.feedback}".strip()
        self._complete(step)

    def resume(self, stored: Episode) -> None:
        """Play a record's steps again, which also rebuilds the conversation, and go on with that record."""
        for step in stored.steps:
            if self._chat and (first := step.first_try):
                self._chat.ask_again(first.feedback, first.playable(), first.reply)
            with step.repeated_in(self.env):
                self._take(step.playable(), step.reply)
            step.check(self.env)
        self.episode = stored

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start another episode, with its own record and conversation."""
        _, self.info = self.chat.reset(seed=seed, options=options)
        self.episode, self._first_try = Episode.begin(self.env, self.episode.header.agent), None

    def snapshot(self) -> SessionSnapshot:
        """Save the env, the conversation and the record, for `restore`."""
        steps = tuple(self.episode.steps)
        return SessionSnapshot(self.chat.snapshot(), self.episode.header, steps, self.info, self._first_try)

    def restore(self, snapshot: SessionSnapshot) -> None:
        """Go back to a `snapshot` of this session."""
        self.chat.restore(snapshot.chat)
        self.episode = Episode(header=snapshot.header, steps=list(snapshot.steps))
        self.info, self._first_try = snapshot.info, snapshot.first_try

    def fork(self) -> "Session":
        """A copy to look ahead in. It has no judge to ask, and reports its steps to nobody."""
        fork = copy.copy(self)
        fork.env, fork._chat = copy.deepcopy((self.env, self._chat))
        fork.env.judge, fork._on_step = NO_JUDGE, None
        fork.env.render_mode = None  # no window should show what was only tried
        fork.episode = Episode(header=self.episode.header, steps=list(self.episode.steps))
        return fork

    def _take(self, action: Any, said: str = "") -> Step:
        if self._chat:
            reward, terminated, _, self.info = self._chat.play(action, said)
        else:
            _, reward, terminated, _, self.info = self.env.step(action)
        step = self.episode.add(action, reward, terminated, self.info)
        self.episode.note_ending(self.env)
        step.previewed, self.env.has_previewed = self.env.has_previewed, False
        return step

    def _complete(self, step: Step) -> None:
        if self._first_try:
            step.follow(self._first_try)
            self._first_try = None
        if self._on_step:
            self._on_step(self.episode)


_NO_MORE = object()
