"""The one way in which an episode is played and recorded. It knows no folder."""

import copy
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from sketchenv.canvas.images import png_base64
from sketchenv.chat.messages import Reply
from sketchenv.core import SketchEnv
from sketchenv.core.judge import NO_JUDGE
from sketchenv.envs.zoom import ZOOM
from sketchenv.models import Unanswerable
from sketchenv.records.episode import INTERRUPTIONS, Episode, Header, Step, Turn
from sketchenv.tools import ToolCall
from sketchenv.wrappers.chat import ChatSnapshot, ChatWrapper
from sketchenv.wrappers.turns import STOP, Orders, Played, Turns


class Move(NamedTuple):
    """An answer, with what lay behind it for the record."""

    answer: Any  # an array action, a `ToolCall`, a reply's text or a `Reply`
    source: Reply | None = None  # the reply that the answer was taken from
    search: dict[str, Any] | None = None  # the tree that chose it
    is_planned: bool = False  # if so it is part of one reply's plan, and no limit of turns applies


class SessionSnapshot(NamedTuple):
    """A session's env, conversation and record at one point."""

    chat: ChatSnapshot
    header: Header
    steps: tuple[Step, ...]
    info: dict[str, Any]
    first_try: Step | None = None
    looks: tuple[Step, ...] = ()


class Session:
    """Plays one episode and records it, with the conversation about it if there is one.

    Args:
        env: An env from `gym.make`, just reset to its task.
        agent: Who plays, for the record.
        chat: Options for `ChatWrapper`, or None if nobody will read messages.
        on_step: Called with the episode after each move or reply that took a step, to store it or to show progress.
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
        self._looks: tuple[Step, ...] = ()  # since the last step
        self._chat = None if chat is None else ChatWrapper(env, **chat)
        self._turns = self._chat.turns if self._chat else Turns(env)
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
        """Names the reply that is awaited, within its episode: "3" after three turns, or "3/again"."""
        return f"{self.chat.turns_taken}/again" if self._first_try else str(self.chat.turns_taken)

    def play(self, move: Any, seconds: float = 0, may_ask_again: bool = True) -> Step:
        """Play one move or reply, and return the record of its step, or of the first if it took several.

        `move` is an array action, a `ToolCall`, a reply's text or a `Reply`, and `seconds` the time that it took.

        In a conversation, a reply that only zooms takes no step. Nor does an answer that is not understood, if the
        session `may_ask_again`. The record that is returned is then kept by the next step.
        """
        return self.play_turn(move, seconds, may_ask_again).reply

    def play_turn(self, move: Any, seconds: float = 0, may_ask_again: bool = True) -> Turn:
        """As `play`, but returns all of the steps that were taken."""
        answer, source, search, is_planned = move if isinstance(move, Move) else Move(move)
        orders = self._turns.read(answer)
        request = self._chat.request_for(orders) if self._chat and may_ask_again else ""
        if request:
            self.info = self.chat.ask_again(request, orders._replace(said=source.text) if source else orders)
            turn = Turn(Step.of(self.episode.header, orders.actions[0], 0, False, self.info), ())
        else:
            turn = self._take(orders, is_limited=not is_planned)
        first = turn.reply
        first.reply, first.seconds, first.search = orders.said, round(seconds, 4), search or {}
        if isinstance(reply := source or answer, Reply):
            first.reply = orders.said or reply.text
            first.reasoning, first.truncated = reply.reasoning, reply.truncated
            first.input_tokens, first.output_tokens = reply.input_tokens, reply.output_tokens
            if reply.images:
                first.picture = png_base64(reply.images[-1], fast=True)
        if request:
            self._first_try = first
        elif turn.steps:
            self._complete(first)
        else:
            self._looks += (first,)
        return turn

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
            step = self._take(Orders((STOP,))).reply
        except Unanswerable:  # from the judge, whose silence leaves the score as it stands
            self.env.judge = NO_JUDGE
            step = self._take(Orders((STOP,))).reply
        step.ending, step.feedback = cause.ending, f"{cause} {step.feedback}".strip()
        self._complete(step)

    def resume(self, stored: Episode) -> None:
        """Play a record's steps again, which also rebuilds the conversation, and go on with that record."""
        closing = [Turn(stored.steps[-1], stored.steps[-1:])] if stored.ending in INTERRUPTIONS else []
        for turn in [*stored.turns, *closing]:
            if self._chat and (first := turn.reply.first_try):
                self._chat.ask_again(first.feedback, Orders((first.playable(),), first.reply))
            actions = [step.playable() for step in turn.steps]
            with turn.repeated_in(self.env):
                self._take(Orders(actions, turn.reply.reply, box=turn.reply.view, told=turn.reply.told))
            for step in turn.steps[-1:]:
                step.check(self.env)
        self.episode = stored

    def resume_look(self, look: Step) -> None:
        """Take again a turn that only zoomed, from the record that `play` returned for it."""
        self._take(Orders((), look.reply, box=look.view, told=look.told))
        self._looks += (look,)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start another episode, with its own record and conversation."""
        _, self.info = self.chat.reset(seed=seed, options=options)
        self.episode, self._first_try, self._looks = Episode.begin(self.env, self.episode.header.agent), None, ()

    def snapshot(self) -> SessionSnapshot:
        """Save the env, the conversation and the record, for `restore`."""
        steps = tuple(self.episode.steps)
        return SessionSnapshot(
            self.chat.snapshot(), self.episode.header, steps, self.info, self._first_try, self._looks
        )

    def restore(self, snapshot: SessionSnapshot) -> None:
        """Go back to a `snapshot` of this session."""
        self.chat.restore(snapshot.chat)
        self.episode = Episode(header=snapshot.header, steps=list(snapshot.steps))
        self.info, self._first_try, self._looks = snapshot.info, snapshot.first_try, snapshot.looks

    def fork(self) -> "Session":
        """A copy to look ahead in. It has no judge to ask, and reports its steps to nobody."""
        fork = copy.copy(self)
        fork.env, fork._chat, fork._turns = copy.deepcopy((self.env, self._chat, self._turns))
        fork.env.judge, fork._on_step = NO_JUDGE, None
        fork.env.render_mode = None  # no window should show what was only tried
        fork.episode = Episode(header=self.episode.header, steps=list(self.episode.steps))
        return fork

    def _take(self, orders: Orders, is_limited: bool = False) -> Turn:
        played = self._chat.play(orders, is_limited) if self._chat else self._turns.play(orders)
        self.info = played.info
        turn = self._record(played) if played.steps else Turn(self._look(orders), ())
        if orders.box:
            turn.reply.view = tuple(orders.box)
        if len(turn.steps) != 1 or self.info.get("feedback", "") != turn.reply.feedback:
            turn.reply.told = self.info.get("feedback", "")
        if self.env.has_previewed:
            turn.reply.previewed, self.env.has_previewed = True, False
        return turn

    def _record(self, played: Played) -> Turn:
        steps = [self.episode.add(each.action, each.reward, each.terminated, each.info) for each in played.steps]
        for step in steps[:-1]:
            step.goes_on = True
        if played.is_out_of_turns:
            steps[-1].ending = "turns"
        else:
            self.episode.note_ending(self.env)
        return Turn(steps[0], steps)

    def _look(self, orders: Orders) -> Step:
        call = ToolCall(ZOOM.name, {"box": orders.box} if orders.box else {})
        return Step.of(self.episode.header, call, 0, False, self.info)

    def _complete(self, first: Step) -> None:
        if self._first_try or self._looks:
            first.follow(self._first_try, self._looks)
            self._first_try, self._looks = None, ()
        if self._on_step:
            self._on_step(self.episode)


_NO_MORE = object()
