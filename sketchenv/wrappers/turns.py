"""A *turn* is one reply, and the steps that it stands for: those of its moves, its paths and its picture."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import gymnasium as gym
from PIL import Image

from sketchenv.canvas.images import load_image
from sketchenv.chat.layout import SEVERAL_CALLS
from sketchenv.chat.messages import Reply
from sketchenv.chat.replies import MAX_CALL_CHARACTERS
from sketchenv.core import SketchEnv
from sketchenv.core.judge import NO_JUDGE
from sketchenv.envs.easel.brush import SCALE
from sketchenv.envs.zoom import ZOOM
from sketchenv.tools import InvalidCall, Tool, ToolCall, check_call

STOP = ToolCall(stop=True)
OUT_OF_TURNS = "That was your last turn."


class Orders(NamedTuple):
    """What one reply asks for."""

    actions: Sequence[Any]  # for the env's `step`, in order
    said: str = ""  # the reply, as later turns and the record show it
    places: Sequence[str] = ()  # where the reply has each action, in words, unless it has just the one
    box: Sequence[int] = ()  # of its zoom
    refusal: str = ""  # of what follows the actions, where that spends no step
    told: str = ""  # in place of the feedback, for a turn that is played from its record


class Taken(NamedTuple):
    """An action, and what `step` returned for it."""

    action: Any
    reward: Any
    terminated: bool
    truncated: bool
    info: dict[str, Any]


class Played(NamedTuple):
    """What became of a reply."""

    steps: list[Taken]
    info: dict[str, Any]  # of the last step, with the whole turn's feedback and whether it ended in a refusal
    is_out_of_turns: bool = False  # if so, the last step is not the agent's, and only ends the episode


class Turns:
    """Reads and plays the replies to an `env`.

    A reply may make up to `calls` moves, and may hold a zoom if `zoom` is set.

    Attributes:
        tools: What a reply can call.
        is_plain: Whether a reply's text makes just one call, of the env's own tools.
    """

    def __init__(self, env: gym.Env[Any, Any], calls: int = 1, zoom: bool = False) -> None:
        self._env, self._task_env = env, cast(SketchEnv, env.unwrapped)
        dialogue, own_tools = self._task_env.dialogue, self._task_env.tools
        self.calls, self.zoom = calls, zoom and dialogue.can_zoom and all(tool.name != ZOOM.name for tool in own_tools)
        self.is_plain = calls == 1 and not self.zoom
        self._added = (*(dialogue.shorthands if calls > 1 else ()), *([ZOOM] if self.zoom else []))
        if calls > 1:
            own_tools = tuple(dataclasses.replace(t, description=self.reworded(t.description)) for t in own_tools)
        self.tools = (*own_tools, *self._added)

    @property
    def planning_tools(self) -> list[Tool]:
        """The `tools` of a reply that plans a whole episode, and so would never see a view."""
        return [tool for tool in self.tools if not (self.zoom and tool is ZOOM)]

    def rules(self) -> str:
        """What a reply may hold, in words for a model."""
        moves = "A reply may make one move, which spends one step of the budget."
        if self.calls > 1:
            moves = (
                f"A reply may make up to {self.calls} moves. Each spends one step of the budget, unless its tool says "
                "otherwise. They are played in order, and the first that is refused ends the turn."
            )
        zoom = " It may also hold one zoom, which spends no step. Its view shows how the turn ends."
        return f"{moves}{zoom if self.zoom else ''} A reply without a valid call wastes a step."

    def reworded(self, text: str) -> str:
        """An env's words, with none that take a turn to be one step where it is not."""
        for old, new in self._task_env.dialogue.rewordings if self.calls > 1 else ():
            text = text.replace(old, new)
        return text

    def read(self, answer: Any) -> Orders:
        """What an array, a `ToolCall`, a reply's text or a `Reply` asks for."""
        dialogue = self._task_env.dialogue
        reply = Reply(text=answer) if isinstance(answer, str) else answer
        if not isinstance(reply, Reply):
            if not (self._added and isinstance(answer, ToolCall)) or self._is_for_the_env(answer):
                return Orders((answer,))
            return self._orders([answer], str(answer))
        said, picture = dialogue.words_of(reply), reply.images[-1] if reply.images else None
        if picture and dialogue.read_picture and not reply.truncated:
            calls = dialogue.read_calls(reply, self.tools, may_have_none=True)
            return self._after_picture(picture, self._orders(calls, said, is_numbered=True))
        if self.is_plain:
            return Orders((dialogue.read_call(reply, self.tools),), said)
        return self._orders(dialogue.read_calls(reply, self.tools), said)

    def read_plan(self, reply: Reply) -> list[ToolCall]:
        """The actions of a reply that plans a whole episode. A plan goes on after a refusal, and sees no zoom."""
        dialogue, has_picture = self._task_env.dialogue, bool(reply.images and self._task_env.dialogue.read_picture)
        drawn = self._strokes_in(reply.images[-1]) if has_picture and not reply.truncated else []
        calls = dialogue.read_plan(reply, self.tools, may_have_none=bool(drawn))
        return [*drawn, *(action for call in calls if not self._is_zoom(call) for action in self._spelled_out(call))]

    def shortened(self, moves: Sequence[ToolCall]) -> Sequence[ToolCall]:
        """The same `moves`, in the fewest calls that a reply has."""
        return self._task_env.dialogue.abbreviate(moves) if self.calls > 1 else moves

    def write(self, moves: Sequence[ToolCall]) -> list[str]:
        """The fewest replies that make these `moves`, in order."""
        replies: list[list[str]] = []
        length = 0
        for line in map(self._task_env.dialogue.write, self.shortened(moves)):
            length += len(line)
            if not replies or len(replies[-1]) == self.calls or length > MAX_CALL_CHARACTERS:
                replies.append([])
                length = len(line)
            replies[-1].append(line)
        return ["\n".join(lines) for lines in replies]

    def play(self, orders: Orders, is_last: bool = False) -> Played:
        """Play a reply's actions until one is refused. If the turn `is_last`, then end the episode."""
        env = self._task_env
        if len(orders.actions) == 1 and not (orders.places or orders.refusal or orders.told or is_last):
            taken = Taken(orders.actions[0], *self._env.step(orders.actions[0])[1:])
            return Played([taken], taken.info)
        env.require_running()
        before = None if env.judge is NO_JUDGE else env.snapshot()
        try:
            return self._play_in_order(orders, is_last)
        except Exception:
            if before:  # a judge that fails costs no step, so that the same reply can be played again
                env.restore(before)
            raise

    def _play_in_order(self, orders: Orders, is_last: bool) -> Played:
        env = self._task_env
        steps: list[Taken] = []
        is_from_record = bool(orders.told)  # whose last refusal may be followed by the step that ended the episode
        for action in orders.actions:
            steps.append(Taken(action, *self._env.step(action)[1:]))
            if steps[-1].terminated or steps[-1].truncated or (steps[-1].info["invalid"] and not is_from_record):
                break
        is_refused = bool(steps and steps[-1].info["invalid"])
        goes_on = env.running and not (steps and steps[-1].truncated)
        refusal = orders.refusal if goes_on and not is_refused else ""
        told = [*_account(orders.places, steps, is_all_played=goes_on and not refusal), refusal]
        if is_out_of_turns := is_last and goes_on:
            steps.append(Taken(STOP, *self._env.step(STOP)[1:]))
            told += [OUT_OF_TURNS, steps[-1].info.get("feedback", "")]
        feedback = orders.told or "\n".join(filter(None, told))
        info = (steps[-1].info if steps else env.idle_info()) | {"invalid": is_refused or bool(refusal)}
        return Played(steps, info | {"feedback": feedback} if feedback else info, is_out_of_turns)

    def _orders(self, calls: Sequence[ToolCall], said: str, is_numbered: bool = False) -> Orders:
        if self.calls == 1:
            calls = self._with_one_move(calls)
        count = sum(not self._is_zoom(call) for call in calls)
        actions: list[ToolCall] = []
        places: list[str] = []
        number, box, refusal = 0, (), ""
        for call in calls:
            if self._is_zoom(call):
                try:
                    box = ZOOM.validate(_in_whole_numbers(call.arguments))["box"]
                    continue
                except InvalidCall as mistake:
                    refusal = f"Your zoom was refused, which ended the turn. {mistake}"
                    break
            number += 1
            if number <= self.calls:
                strokes, place = self._spelled_out(call), f"move {number} of {count}"
                actions += strokes
                places += [place] if len(strokes) == 1 else _places_along(call, len(strokes), place)
            else:
                refusal = f"A reply may make {self.calls} moves, so those after move {self.calls} were not played."
        return Orders(actions, said, places if is_numbered or len(actions) > 1 else (), box, refusal)

    def _with_one_move(self, calls: Sequence[ToolCall]) -> list[ToolCall]:
        """As in a plain reply, a move may be written many times, but two different ones are refused."""
        zooms = [call for call in calls if self._is_zoom(call)]
        moves = [call for call in calls if not self._is_zoom(call)]
        return [*(moves[:1] if all(move == moves[0] for move in moves) else [ToolCall(error=SEVERAL_CALLS)]), *zooms]

    def _after_picture(self, picture: Image.Image, written: Orders) -> Orders:
        strokes = self._strokes_in(picture)
        places = [f"stroke {number} of the {len(strokes)} in your picture" for number in range(1, len(strokes) + 1)]
        places = ["your picture"] if len(strokes) == 1 else places
        actions = [*strokes, *written.actions]
        return written._replace(actions=actions, places=[*places, *written.places])

    def _strokes_in(self, picture: Image.Image) -> list[ToolCall]:
        read_picture = self._task_env.dialogue.read_picture
        assert read_picture
        try:
            return read_picture(self._task_env, load_image(picture))
        except InvalidCall as mistake:
            return [ToolCall(error=str(mistake))]

    def _spelled_out(self, call: ToolCall) -> list[ToolCall]:
        """The env's own moves that a `call` stands for. A bad one keeps its name, and costs a step like any other."""
        if not self._added or self._is_for_the_env(call):
            return [call]
        try:
            return self._task_env.dialogue.spell_out(*check_call(call, self.tools))
        except InvalidCall as mistake:
            return [dataclasses.replace(call, error=str(mistake))]

    def _is_for_the_env(self, call: ToolCall) -> bool:
        return bool(call.error) or call.stop or any(tool.name == call.tool for tool in self._task_env.tools)

    def _is_zoom(self, call: ToolCall) -> bool:
        return self.zoom and call.tool == ZOOM.name and not call.error


def _in_whole_numbers(arguments: Any) -> Any:
    """A zoom's, since a model that may give points with decimals gives boxes so too."""
    box = arguments.get("box") if isinstance(arguments, dict) else None
    if not isinstance(box, list) or not all(isinstance(side, int | float) and 0 <= side <= SCALE for side in box):
        return arguments
    return arguments | {"box": [round(side) if side > 1 else side for side in box]}


def _places_along(call: ToolCall, strokes: int, place: str) -> list[str]:
    return [f"{place}, from point {point} to point {point + 1} of its {call.tool}," for point in range(1, strokes + 1)]


def _account(places: Sequence[str], steps: Sequence[Taken], is_all_played: bool) -> list[str]:
    """What the `steps` of a turn were told, each by its place in the reply."""
    if not places:
        return [step.info.get("feedback", "") for step in steps]
    lines: list[str] = []
    for place, step in zip(places, steps, strict=False):
        feedback, subject = step.info.get("feedback", ""), place.capitalize()
        if step.info["invalid"]:
            played = "" if len(steps) == 1 else "What came before it was played. "
            return [*lines, f"{subject} was refused, which ended the turn. {played}{feedback}".strip()]
        if feedback:
            lines.append(f"{subject.rstrip(',')}: {feedback}")
    return [*lines, "All of your reply was played."] if is_all_played else lines
