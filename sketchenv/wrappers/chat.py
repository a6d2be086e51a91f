"""Any env as a conversation."""

import functools
from collections.abc import Iterator, Sequence
from string import Template
from typing import Any, NamedTuple, cast

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from typing_extensions import override

from sketchenv.canvas.images import enlarge, side_by_side
from sketchenv.chat.messages import Message, Part, copy_of, message, preceded_by
from sketchenv.chat.options import ChatOptions
from sketchenv.core import SketchEnv, Snapshot
from sketchenv.tools import Tool, ToolCall, describe_tools
from sketchenv.util.options import check_count
from sketchenv.wrappers.examples import worked_examples
from sketchenv.wrappers.turns import Orders, Played, Turns
from sketchenv.wrappers.views import ViewPicture, uninked_situation, view_of

NATIVE_SYSTEM_PROMPT = "You solve a visual task. Make exactly one tool call in each turn."
NATIVE_SEVERAL_PROMPT = "You solve a visual task with tool calls."
TURN_PROMPT, STEPS_PROMPT = "Turn $turn of $turns.", "Turn $turn of $turns. You have spent $steps of $budget steps."
REAL_TASK = "That was the last example. Now your own task:"
INK_IS_HIDDEN = "Your strokes are drawn, but they are hidden from you: no picture will show them."
NO_VIEW = "You are shown no views, so a zoom does not help."
SHOWN_TURNS = 4  # of an example, spread evenly from its first to its last
MAX_UPSCALED_SIDE = 4096


class Exchange(NamedTuple):
    """What a model was shown for one reply, and what it said."""

    shown: list[Part]
    said: str = ""
    number: int = 0  # of the replies before it
    turn: int = 0  # the same, less those that were asked for again
    box: Sequence[int] = ()  # of the view among those shown
    asks_again: bool = False
    built: tuple[Message, ...] = ()  # both as messages, once `step` has had to show them again


class ChatSnapshot(NamedTuple):
    """An env's snapshot, with the conversation at that point."""

    env: Snapshot
    exchanges: tuple[Exchange, ...]
    start: list[Part]
    examples: list[Message]


class Conversations(gym.Space[list[Message]]):
    """The space of all lists of messages."""

    @override
    def contains(self, x: Any) -> bool:
        return isinstance(x, list) and all(isinstance(item, dict) and set(item) == {"role", "content"} for item in x)

    @override
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Conversations)


class ChatWrapper(gym.Wrapper[list[Message], Any, Any, Any], RecordConstructorArgs):
    """Any env as a conversation.

    Observations become lists of `Message`, and `step` takes a reply's text, a `Reply`, a `ToolCall` or an array.
    A *turn* is one reply. Where that stands for several steps, `step` returns the sum of their rewards and the last
    `info`. An answer to a question that is not understood is asked for once more, and then the env takes no step.

    Args:
        env: The env.
        **options: Those of `ChatOptions`.
    """

    def __init__(self, env: gym.Env[Any, Any], **options: Any) -> None:
        self.options = chosen = ChatOptions.read(options)
        RecordConstructorArgs.__init__(self, **options)
        gym.Wrapper.__init__(self, env)
        self.task_env = cast(SketchEnv, env.unwrapped)
        check_count("upscale", chosen.upscale, 1, MAX_UPSCALED_SIDE // max(self.task_env.shape))
        if chosen.sketches == "uninked" and not self.task_env.has_ink:
            raise ValueError(
                f"sketches=uninked hides a model's strokes, but {type(self.task_env).__name__} has none that can be "
                "told from its task: use sketches=blank, or in a question env set pad=tools"
            )
        dialogue = self.task_env.dialogue
        self.history = dialogue.history if chosen.history is None else chosen.history
        self.turns = Turns(env, chosen.calls or dialogue.calls, dialogue.zoom if chosen.zoom is None else chosen.zoom)
        self._most_turns = chosen.turns or (dialogue.turns if self.turns.calls > 1 else None)
        self._has_turn_limit = bool(self._most_turns or self.turns.zoom)  # or the budget is the limit
        self.system_prompt = self._usual_prompt() if chosen.system_prompt is None else chosen.system_prompt
        self.observation_space = Conversations()
        self._examples: list[Message] = []
        self._start: list[Part] = []
        self._exchanges: tuple[Exchange, ...] = ()

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[list[Message], dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        self.begin()
        return self.messages(), info

    def begin(self) -> None:
        """Start the conversation on an env that has already been reset."""
        sketches, dialogue = self.options.sketches, self.task_env.dialogue
        # Where later pictures are withheld, the first ones stay in view: without them there would be no task.
        is_withheld = sketches == "blank" or (sketches == "none" and not dialogue.text_picture)
        first = [part for part in self.task_env.situation() if isinstance(part, np.ndarray)]
        self._start = ["At the start:", *first] if is_withheld and first else []
        if sketches == "given" and dialogue.standard_sketch:
            self._start = ["A sketch of the question:", dialogue.standard_sketch(self.task_env)]
        if sketches == "uninked":  # or a model would take its strokes to have failed, and draw them again
            self._start = [INK_IS_HIDDEN]
        self._exchanges, self._examples = (self._exchange_after("", 0, self.task_env.steps),), self._deal_examples()

    @override
    def step(self, action: Any) -> tuple[list[Message], Any, bool, bool, dict[str, Any]]:
        orders = self.turns.read(action)
        if request := self.request_for(orders):
            info = self.ask_again(request, orders)
            return self.messages(), 0.0, False, False, info
        steps, info, _ = self.play(orders)
        if len(self._exchanges) > 2 and self.options.images == "separate":
            first, *between, latest = self._exchanges
            self._exchanges = first, *[each if each.built else self._with_messages(each) for each in between], latest
        if not steps:
            return self.messages(), 0.0, False, False, info
        reward = steps[0].reward if len(steps) == 1 else sum(step.reward for step in steps)
        return self.messages(), reward, steps[-1].terminated, steps[-1].truncated, info

    @property
    def turns_taken(self) -> int:
        """How many replies this episode has had, less those that were asked for again."""
        return self._exchanges[-1].turn

    @property
    def turn_limit(self) -> int:
        """The most turns of this episode."""
        usual = self.task_env.budget * (2 if self.turns.zoom else 1)
        return self._most_turns or usual

    @property
    def view(self) -> Sequence[int]:
        """The box whose view the latest message shows, if any."""
        return self._exchanges[-1].box

    @property
    def is_asking_again(self) -> bool:
        """Whether the latest message asks once more for an answer that was not understood."""
        return bool(self._exchanges) and self._exchanges[-1].asks_again

    def request_for(self, orders: Orders) -> str:
        """The words that ask once more for a reply with these `orders`, or "" if it is to be played."""
        is_one_call = len(orders.actions) == 1 and isinstance(orders.actions[0], ToolCall)
        may_ask = is_one_call and self.task_env.running and not self.is_asking_again
        return self.task_env.ask_again(orders.actions[0]) if may_ask else ""

    def ask_again(self, request: str, orders: Orders) -> dict[str, Any]:
        """Answer a reply with a `request`, and leave the env as it is. Returns the `info`.

        The reply stays in view, whatever the `history`.
        """
        *earlier, latest = self._answered(self._words_of(orders))
        shown: list[Part] = [request, self._turn_prompt(latest.turn)]
        self._exchanges = *earlier, latest, Exchange(shown, "", latest.number + 1, latest.turn, asks_again=True)
        return self.task_env.idle_info(request)

    def play(self, orders: Orders, is_limited: bool = True) -> Played:
        """Play a reply that is already read, without building the next messages.

        If it `is_limited`, the last turn that is allowed ends the episode.
        """
        if not self._exchanges:
            raise gym.error.ResetNeeded("no episode has begun: call reset() first")
        said = self._words_of(orders) if self.history else ""  # first: what an array stands for may depend on the state
        latest = self._exchanges[-1]
        is_last = is_limited and self._has_turn_limit and latest.turn + 1 >= self.turn_limit
        played = self.turns.play(orders, is_last)
        earlier = self._answered(said)[-self.history :] if self.history else ()
        feedback = played.info.get("feedback", "")
        self._exchanges = *earlier, self._exchange_after(feedback, latest.number + 1, latest.turn + 1, orders.box)
        return played

    def messages(self, as_plan: bool = False) -> list[Message]:
        """The system prompt, unless it is empty, and then the `conversation` so far."""
        if not self.system_prompt:
            return self.conversation(as_plan)
        prompt = _filled(self.system_prompt, tools=describe_tools(self.turns.tools))
        return [message("system", [prompt]), *self.conversation(as_plan)]

    def conversation(self, as_plan: bool = False) -> list[Message]:
        """Any examples, the task, and the turns that `history` keeps.

        With `as_plan`, each example is solved in one reply.
        """
        opening = self._opening()
        messages: list[Message] = []
        for index, turn in enumerate(self._exchanges):
            if turn.built and index:
                messages += map(copy_of, turn.built)
                continue
            is_latest = index == len(self._exchanges) - 1
            parts = [*opening, *turn.shown] if index == 0 else turn.shown
            if self.options.images == "joined":
                parts = _joined(parts, [*opening, *turn.shown] if is_latest else [], self.options.upscale)
            messages.append(message("user", map(self._as_shown, parts)))
            if not is_latest:
                messages.append(message("assistant", [turn.said]))
        examples = self._deal_examples(as_plan=True) if as_plan else self._examples
        return [*examples, preceded_by(REAL_TASK, messages[0]), *messages[1:]] if examples else messages

    @property
    def offered_tools(self) -> Sequence[Tool]:
        """The tools that go with a request to a model's API: none, unless `native_tools` is set."""
        return self.turns.tools if self.options.native_tools else ()

    def latest(self) -> Message:
        """The newest turn alone, for a client that keeps its own history."""
        return message("user", map(self._as_shown, self._exchanges[-1].shown))

    def appended(self) -> list[Message] | None:
        """The reply and the turn that the last step added to `messages`, or None if earlier messages changed too."""
        keeps_every_turn = self._exchanges[0].number == 0
        if self.options.images == "joined" or len(self._exchanges) == 1 or not keeps_every_turn:
            return None
        return [message("assistant", [self._exchanges[-2].said]), self.latest()]

    @property
    def length(self) -> int:
        """How many messages `messages()` returns."""
        return bool(self.system_prompt) + len(self._examples) + 2 * len(self._exchanges) - 1

    def present(self, box: Sequence[int] = ()) -> list[Part]:
        """The env's situation and the view of any `box`, less what `sketches` withholds."""
        is_inked = self.options.sketches != "uninked"
        parts = self.task_env.situation() if is_inked else uninked_situation(self.task_env)
        if self.options.sketches == "none":
            as_text = self.task_env.dialogue.text_picture
            texts = [part for part in parts if isinstance(part, str)]
            return [*texts, as_text(self.task_env) if as_text else "", *([NO_VIEW] if box else [])]
        if box:
            parts = [*parts, *view_of(self.task_env, box, is_inked)]
        if self.options.sketches == "blank":
            return [part if isinstance(part, str) else np.full_like(part, 255) for part in parts]
        return parts

    def overview(self) -> list[Part]:
        """The task and its present state."""
        return [*self._opening(), *self.present()]

    def as_message(self, parts: list[Part]) -> Message:
        """A user message, with pictures treated as in any other."""
        arranged = _joined(parts, parts, self.options.upscale) if self.options.images == "joined" else parts
        return message("user", map(self._as_shown, arranged))

    def _deal_examples(self, as_plan: bool = False) -> list[Message]:
        if not self.options.few_shot:
            return []
        messages: list[Message] = []
        for number, (example, moves) in enumerate(worked_examples(self.task_env, self.options.few_shot), 1):
            chat = ChatWrapper(example, **self.options.model_dump() | {"history": 0, "few_shot": 0})
            chat.begin()
            messages.append(preceded_by(f"Example {number}, as an expert plays it:", chat.conversation()[-1]))
            if as_plan:
                messages.append(message("assistant", [example.dialogue.write_plan(chat.turns.shortened(moves))]))
            else:
                messages += chat._demonstrate(moves)
        return messages

    def _demonstrate(self, moves: list[ToolCall]) -> Iterator[Message]:
        """Play an example's `moves`, and yield some of its turns, from the first reply on."""
        replies = self.turns.write(moves)[: self.turn_limit]
        shown = np.linspace(0, len(replies) - 1, SHOWN_TURNS).round()
        for turn, reply in enumerate(replies):
            if turn in shown and self.task_env.running:
                if turn - 1 in shown:
                    yield self.latest()
                elif turn > 0:
                    yield preceded_by("(Some turns are left out.)", self.latest())
                yield message("assistant", [reply])
            if self.task_env.running:
                self.play(Orders((moves[turn],)) if self.turns.calls == 1 else self.turns.read(reply))

    def _usual_prompt(self) -> str:
        dialogue = self.task_env.dialogue
        if self.options.native_tools:
            return NATIVE_SYSTEM_PROMPT if self.turns.is_plain else f"{NATIVE_SEVERAL_PROMPT} {self.turns.rules()}"
        return dialogue.system_prompt if self.turns.is_plain else dialogue.prompt_with(self.turns.rules())

    def _opening(self) -> list[Part]:
        env, instruction = self.task_env, self.turns.reworded(self.task_env.instruction())
        return [
            _filled(self.options.instruction, instruction=instruction, tools=describe_tools(self.turns.tools)),
            env.dialogue.scoring if self.options.explain_score else "",
            *env.briefing(),
            *self._start,
        ]

    def snapshot(self) -> ChatSnapshot:
        """Save the episode and its conversation, for `restore`."""
        exchanges = tuple(each._replace(built=()) if each.built else each for each in self._exchanges)
        return ChatSnapshot(self.task_env.snapshot(), exchanges, self._start, self._examples)

    def restore(self, snapshot: ChatSnapshot) -> None:
        """Go back to a `snapshot` of the episode and its conversation."""
        self.task_env.restore(snapshot.env)
        self._exchanges, self._start, self._examples = snapshot.exchanges, snapshot.start, snapshot.examples

    def _words_of(self, orders: Orders) -> str:
        if orders.said.strip():
            return orders.said
        action = orders.actions[0]
        call = action if isinstance(action, ToolCall) else self.task_env.to_call(action)
        return "(no reply)" if call.error else self.task_env.dialogue.write(call)

    def _answered(self, said: str) -> tuple[Exchange, ...]:
        return *self._exchanges[:-1], self._exchanges[-1]._replace(said=said)

    def _with_messages(self, turn: Exchange) -> Exchange:
        shown = message("user", map(self._as_shown, turn.shown))
        return turn._replace(built=(shown, message("assistant", [turn.said])))

    def _exchange_after(self, feedback: str, number: int, turn: int, box: Sequence[int] = ()) -> Exchange:
        score = f"Score so far: {self.task_env.metrics['score']:.4f}" if self.options.show_score else ""
        return Exchange([feedback, *self.present(box), score, self._turn_prompt(turn)], "", number, turn, box)

    def _turn_prompt(self, turns_taken: int) -> str:
        standing, limit, prompt = self.task_env.standing, self.turn_limit, self.options.turn_prompt
        if not standing.running:
            return "The episode is over."
        if prompt is None:
            turns_are_steps = self.turns.is_plain and (turns_taken, limit) == (standing.steps, standing.budget)
            prompt = TURN_PROMPT if turns_are_steps else STEPS_PROMPT
        return _filled(prompt, turn=turns_taken + 1, turns=limit, steps=standing.steps, budget=standing.budget)

    def _as_shown(self, part: Part) -> Part:
        if isinstance(part, str):
            return part
        picture = np.full_like(part, 255) if self.options.blind else part
        return _upscaled(picture, self.options.upscale)


@functools.lru_cache(256)
def _filled(prompt: str, **values: object) -> str:
    return Template(prompt).safe_substitute(values)


def _upscaled(picture: np.ndarray, upscale: int) -> np.ndarray:
    return picture if upscale == 1 or isinstance(picture, ViewPicture) else enlarge(picture, upscale)


def _joined(parts: list[Part], with_pictures: list[Part], upscale: int) -> list[Part]:
    """The text of `parts`, then the pictures of `with_pictures` as one."""
    pictures = [part for part in with_pictures if isinstance(part, np.ndarray)]
    texts: list[Part] = [part if isinstance(part, str) else "(see the picture)" for part in parts]
    note = "The picture shows them in that order, from left to right." if len(pictures) > 1 else ""
    if any(isinstance(picture, ViewPicture) for picture in pictures):  # then the whole is not upscaled later
        return [*texts, note, side_by_side([_upscaled(picture, upscale) for picture in pictures]).view(ViewPicture)]
    return [*texts, note, side_by_side(pictures)] if pictures else texts
