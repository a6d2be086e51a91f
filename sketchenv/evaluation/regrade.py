"""Reads a run's saved replies again with today's reader. No model is called.

A reply that now reads differently changes what the model would have seen next. Unless it ends the episode, the later
replies answer a conversation that no longer happens: the episode is cut there, and `sketchenv eval` can continue it.
"""

import contextlib
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sketchenv.agents.base import Agent
from sketchenv.chat.dialogue import PICTURE_NOTE, PLAYED_PICTURE_NOTE
from sketchenv.chat.messages import Reply
from sketchenv.chat.replies import with_typed_arguments
from sketchenv.core import SketchEnv
from sketchenv.core.code_runner import NO_CODE_RUNNER, CodeCannotRun
from sketchenv.core.judge import NO_JUDGE
from sketchenv.evaluation.plans import agent_for
from sketchenv.evaluation.results import write_results
from sketchenv.models import ProviderError, Unanswerable, is_model
from sketchenv.models.errors import kind_of_failure
from sketchenv.records.episode import INTERRUPTIONS, Episode, Step, Turn, to_line
from sketchenv.runs.bills import PaidCall, copy_calls
from sketchenv.runs.calls import CallCache
from sketchenv.runs.context import RunContext
from sketchenv.runs.folder import RunFolder, log_name
from sketchenv.runs.resuming import RunError
from sketchenv.runs.settings import EpisodeKey, RunSettings
from sketchenv.session import Move, Session
from sketchenv.tools import Tool, ToolCall
from sketchenv.util.progress import Progress, no_progress
from sketchenv.wrappers.turns import Orders


class ChangedEpisode(NamedTuple):
    """An episode that goes differently under today's reader."""

    env_id: str
    task: int
    turn: int  # the first that goes differently, counted from 1
    old_score: float | None  # None if the episode was unfinished
    new_score: float | None  # None if it cannot be settled
    repeat: int = 0


class Unsettled(Exception):
    """From this turn on, the record cannot say what would have happened."""


def regrade(
    run: Path | str, out: Path | str, on_progress: Progress = no_progress
) -> tuple[dict[str, Any], list[ChangedEpisode]]:
    """Write the run as today's reader sees it into the new folder `out`. Returns its summary, and what changed."""
    source, target = RunContext(run), RunFolder(out)
    settings = source.settings()
    if target.is_run:
        raise RunError(f"{target.path} already holds a run. Use another --out")
    planned, changes = list(settings.episodes()), []
    with target.lock():
        target.check_is_free()
        for key in planned:
            changes += _regrade_episode(source, target, settings, key)
            on_progress(1, len(planned))
        unsettled = [change._asdict() for change in changes if change.new_score is None]
        settled = [change._asdict() for change in changes if change.new_score is not None]
        target.write_json("regrade.json", {"changed": settled, "unsettled": unsettled})
        target.write_json("run.json", settings.storable())  # last: it makes this a run
        return write_results(target), changes


def _regrade_episode(
    source: RunContext, target: RunFolder, settings: RunSettings, key: EpisodeKey
) -> list[ChangedEpisode]:
    old, calls_log = source.episode(*key), log_name("calls", key)
    failure, change = source.failure(*key), None
    if old:
        agent = agent_for(settings, CallCache(None, source, calls_log)) if is_model(settings.agent) else None
        new, turn = _Rereading(old, settings, key, agent).play(failure)
        if new.steps:
            target.replace(log_name("episodes", key), map(to_line, [new.header, *new.steps]))
        if turn:
            old_score, new_score = (episode.metrics["score"] if episode.finished else None for episode in (old, new))
            change = ChangedEpisode(key.env_id, key.task, turn, old_score, new_score, key.repeat)
    copy_calls(source, target, calls_log, lambda call: change is None or _still_holds(call, change))
    if change:
        return [change]
    target.set_failure(key, failure)
    return []


def _still_holds(call: PaidCall, change: ChangedEpisode) -> bool:
    """Whether a saved answer belongs to the conversation as it now goes. A search's key is turn/branch/depth."""
    taken, *within = call.key.split("/")
    if not taken.isdecimal():
        return taken == "plan"
    turn = int(taken) + 1
    if turn != change.turn:
        return turn < change.turn
    is_settled, is_proposal = change.new_score is not None, within[1:] == ["0"]
    return is_settled or not within or is_proposal


class _Rereading:
    """Plays one episode again from its saved replies. `agent` has saved calls to answer from, or is None."""

    def __init__(self, old: Episode, settings: RunSettings, key: EpisodeKey, agent: Agent | None) -> None:
        self._old, self._env = old, old.make_env()
        self._session = Session(self._env, settings.agent, settings.chat_of(key.env_id), header=old.header)
        self._is_plan = settings.is_planned  # its moves do not depend on feedback
        self._env.code_runner = NO_CODE_RUNNER
        self._changed_turn: int | None = None
        self._moves = agent.moves(self._session, 0) if agent else None

    def play(self, failure: str) -> tuple[Episode, int | None]:
        """The new record, and the first turn that goes differently. `failure` is why the old one is unfinished."""
        env, old, new, chat = self._env, self._old, self._session.episode, self._session.chat
        may_run_longer, turns = self._is_plan and old.ending not in INTERRUPTIONS, old.turns
        with env:
            while env.running and (may_run_longer or chat.turns_taken < len(turns)):
                taken, steps = chat.turns_taken, len(new.steps)
                try:
                    self._play_turn(turns[taken] if taken < len(turns) else None)
                except (Unsettled, CodeCannotRun):
                    del new.steps[steps:]
                    return new, self._changed_turn or taken + 1
            if env.running and old.ending in INTERRUPTIONS:
                new.steps.append(old.steps[-1])
            elif env.running and not env.judge.is_paid and (cause := _unanswerable(failure)):
                self._session.interrupt(cause)
                self._changed_turn = chat.turns_taken
        return new, self._changed_turn

    def _play_turn(self, then: Turn | None) -> None:
        session, env = self._session, self._env
        move, orders = self._move_to_play(then.reply if then else None)
        repeated = then if then and not self._changed_turn and _begins_alike(orders, then, env) else None
        if not repeated and env.judge.is_paid:
            raise Unsettled  # the judge would have to read a new picture
        # What its code did and what a judge said still hold. An answer is read afresh.
        is_settled = repeated and (any(step.evidence for step in repeated.steps) or env.judge is not NO_JUDGE)
        with repeated.repeated_in(env) if repeated and is_settled else contextlib.nullcontext():
            now = session.play_turn(move, then.reply.seconds if then else 0, may_ask_again=False)
        if repeated and len(now.steps) != len(repeated.steps):
            repeated = None
            if env.judge is not NO_JUDGE:
                raise Unsettled  # the recorded verdict is of another page
        if repeated and _ends_in_refusal(now) and _ends_in_refusal(repeated):
            session.episode.steps[-len(now.steps) :] = repeated.steps  # as the model saw it, whatever today's wording
            return
        has_same_result = then and _result(now) == _result(then)
        if has_same_result and (repeated or (then and _has_ended(now) and _has_ended(then))):
            return
        if env.running and not self._is_plan:
            raise Unsettled
        self._changed_turn = self._changed_turn or session.chat.turns_taken

    def _move_to_play(self, then: Step | None) -> tuple[Move, Orders]:
        """This turn's move and its orders: the first reply's, or the second's if that one is not understood."""
        session = self._session
        move = self._saved_move(then.first_try or then if then else None)
        if then and self._moves and _tree(move.search or {}) != _tree(then.search):
            raise Unsettled
        orders = session.chat.turns.read(move.answer)
        if not session.chat.request_for(orders):
            return move, orders
        if then and then.first_try:
            session.play(move)
            move = self._saved_move(then)
            return move, session.chat.turns.read(move.answer)
        # The model was not asked again. That matters if it had no other turn, or ran out of them.
        if self._moves and (self._is_plan or self._old.ending in ("budget", "turns")):
            raise Unsettled
        return move, orders

    def _saved_move(self, then: Step | None) -> Move:
        """The next move, from the saved reply."""
        if self._moves is None:
            assert then
            return Move(_recorded_answer(then))
        try:
            answer = next(self._moves)
        except ProviderError:  # a search now asks something that was never asked
            raise Unsettled from None
        return answer if isinstance(answer, Move) else Move(answer)


def _recorded_answer(step: Step) -> Any:
    """What an agent without saved calls gave: its text if it wrote any, or else its action."""
    if not step.reply:
        return step.playable()
    kept = step.model_dump(include={"reasoning", "truncated", "input_tokens", "output_tokens"})
    if not step.picture:
        return Reply(text=step.reply, **kept)
    lines = step.reply.split("\n")
    notes = len(list(itertools.takewhile((PICTURE_NOTE, PLAYED_PICTURE_NOTE).__contains__, lines)))  # one a picture
    text, unstored = "\n".join(lines[notes:]), max(notes - 1, 0)
    return Reply(text=text, images=[step.picture], pictures=unstored, **kept)  # type: ignore[list-item]


def _begins_alike(orders: Orders, then: Turn, env: SketchEnv) -> bool:
    """Whether today's `orders` ask for the same view, and first for the steps that were taken."""
    if len(orders.actions) < len(then.own_steps) or tuple(orders.box) != then.reply.view:
        return False
    return all(
        (step.invalid and isinstance(action, ToolCall) and env.ask_again(action)) or _is_same(action, step, env.tools)
        for action, step in zip(orders.actions, then.own_steps, strict=False)
    )


def _ends_in_refusal(turn: Turn) -> bool:
    return bool(turn.own_steps) and turn.own_steps[-1].invalid


def _has_ended(turn: Turn) -> bool:
    return bool(turn.steps) and turn.steps[-1].terminated


def _result(turn: Turn) -> tuple[str, float]:
    return turn.told, (turn.steps[-1] if turn.steps else turn.reply).metrics["score"]


def _is_same(action: Any, then: Step, tools: Sequence[Tool]) -> bool:
    before = then.playable()
    if not isinstance(action, ToolCall) or not isinstance(before, ToolCall):
        return bool(action == before)
    if action.error or before.error:
        return bool(action.error and before.error)
    return action == before or (not then.invalid and action == with_typed_arguments(before, tools))


def _tree(search: dict[str, Any]) -> Any:
    """What a search showed the model, but for the wording of refusals."""
    branches = [
        [(step["invalid"] or step["feedback"], step["pictures"]) for step in branch]
        for branch in search.get("branches", ())
    ]
    return branches, search.get("chosen")


def _unanswerable(failure: str) -> Unanswerable | None:
    """A failure that today would have ended the episode."""
    status = re.match(r"ProviderError: .*?: status (\d+),", failure)
    kind = kind_of_failure(int(status[1]), failure[status.end() :]) if status else ProviderError
    return kind(failure.removeprefix("ProviderError: ")) if issubclass(kind, Unanswerable) else None
