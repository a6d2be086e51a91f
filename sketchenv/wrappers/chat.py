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

NATIVE_SYSTEM_PROMPT = "You solve a visual task. Make exactly one tool call in each turn."
REAL_TASK = "That was the last example. Now your own task:"
SHOWN_TURNS = 4  # of an example, spread evenly from its first to its last
MAX_UPSCALED_SIDE = 4096


class Exchange(NamedTuple):
    """What a model was shown for one reply, and what it said."""

    shown: list[Part]
    said: str = ""
    number: int = 0  # of the replies before it
    asks_again: bool = False
    built: tuple[Message, ...] = ()  # both as messages, once `step` has had to show them again


class ChatSnapshot(NamedTuple):
    """An env's snapshot, with the conversation at that point."""

    env: Snapshot
    turns: tuple[Exchange, ...]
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
    An answer to a question that is not understood is asked for once more, and then the env takes no step.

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
        dialogue = self.task_env.dialogue
        self.history = dialogue.history if chosen.history is None else chosen.history
        usual_prompt = NATIVE_SYSTEM_PROMPT if chosen.native_tools else dialogue.system_prompt
        self.system_prompt = usual_prompt if chosen.system_prompt is None else chosen.system_prompt
        self.observation_space = Conversations()
        self._examples: list[Message] = []
        self._start: list[Part] = []
        self._turns: tuple[Exchange, ...] = ()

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
        self._turns, self._examples = (self._new_turn("", 0),), self._deal_examples()

    @override
    def step(self, action: Any) -> tuple[list[Message], Any, bool, bool, dict[str, Any]]:
        action, said = self.read(action)
        if request := self.request_for(action):
            info = self.ask_again(request, action, said)
            return self.messages(), 0.0, False, False, info
        result = self.play(action, said)
        if len(self._turns) > 2 and self.options.images == "separate":
            first, *between, latest = self._turns
            self._turns = first, *[turn if turn.built else self._with_messages(turn) for turn in between], latest
        return self.messages(), *result

    def read(self, reply: Any) -> tuple[Any, str]:
        """The action that a reply stands for, and the reply as later turns will show it."""
        return self.task_env.dialogue.read(reply, self.task_env.tools)

    @property
    def is_asking_again(self) -> bool:
        """Whether the latest message asks once more for an answer that was not understood."""
        return bool(self._turns) and self._turns[-1].asks_again

    def request_for(self, action: Any) -> str:
        """The words that ask once more for an `action`, or "" if it is to be played."""
        may_ask = isinstance(action, ToolCall) and self.task_env.running and not self.is_asking_again
        return self.task_env.ask_again(action) if may_ask else ""

    def ask_again(self, request: str, action: Any, said: str = "") -> dict[str, Any]:
        """Answer a reply with a `request`, and leave the env as it is. Returns the `info`.

        The reply stays in view, whatever the `history`.
        """
        turns = self._answered(said if said.strip() else self._written(action))
        self._turns = *turns, Exchange([request, self._turn_prompt()], number=turns[-1].number + 1, asks_again=True)
        return self.task_env.refusal_info(request)

    def play(self, action: Any, said: str = "") -> tuple[Any, bool, bool, dict[str, Any]]:
        """Step the env with a reply that is already read, without building the next messages."""
        if self.history and not said.strip():  # first, since what an array stands for may depend on the state
            said = self._written(action)
        _, reward, terminated, truncated, info = self.env.step(action)
        earlier = self._answered(said)[-self.history :] if self.history else ()
        self._turns = *earlier, self._new_turn(info.get("feedback", ""), self._turns[-1].number + 1)
        return reward, terminated, truncated, info

    def messages(self, as_plan: bool = False) -> list[Message]:
        """The system prompt, unless it is empty, and then the `conversation` so far."""
        if not self.system_prompt:
            return self.conversation(as_plan)
        prompt = _filled(self.system_prompt, tools=describe_tools(self.task_env.tools))
        return [message("system", [prompt]), *self.conversation(as_plan)]

    def conversation(self, as_plan: bool = False) -> list[Message]:
        """Any examples, the task, and the turns that `history` keeps.

        With `as_plan`, each example is solved in one reply.
        """
        opening = self._opening()
        messages: list[Message] = []
        for index, turn in enumerate(self._turns):
            if turn.built and index:
                messages += map(copy_of, turn.built)
                continue
            is_latest = index == len(self._turns) - 1
            parts = [*opening, *turn.shown] if index == 0 else turn.shown
            if self.options.images == "joined":
                parts = _joined(parts, [*opening, *turn.shown] if is_latest else [])
            messages.append(message("user", map(self._as_shown, parts)))
            if not is_latest:
                messages.append(message("assistant", [turn.said]))
        examples = self._deal_examples(as_plan=True) if as_plan else self._examples
        return [*examples, preceded_by(REAL_TASK, messages[0]), *messages[1:]] if examples else messages

    @property
    def offered_tools(self) -> Sequence[Tool]:
        """The tools that go with a request to a model's API: none, unless `native_tools` is set."""
        return self.task_env.tools if self.options.native_tools else ()

    def latest(self) -> Message:
        """The newest turn alone, for a client that keeps its own history."""
        return message("user", map(self._as_shown, self._turns[-1].shown))

    def appended(self) -> list[Message] | None:
        """The reply and the turn that the last step added to `messages`, or None if earlier messages changed too."""
        keeps_every_turn = self._turns[0].number == 0
        if self.options.images == "joined" or len(self._turns) == 1 or not keeps_every_turn:
            return None
        return [message("assistant", [self._turns[-2].said]), self.latest()]

    @property
    def length(self) -> int:
        """How many messages `messages()` returns."""
        return bool(self.system_prompt) + len(self._examples) + 2 * len(self._turns) - 1

    def present(self) -> list[Part]:
        """The env's situation, less what `sketches` withholds."""
        parts = self.task_env.situation()
        if self.options.sketches == "none":
            as_text = self.task_env.dialogue.text_picture
            texts = [part for part in parts if isinstance(part, str)]
            return [*texts, as_text(self.task_env) if as_text else ""]
        if self.options.sketches == "blank":
            return [part if isinstance(part, str) else np.full_like(part, 255) for part in parts]
        return parts

    def overview(self) -> list[Part]:
        """The task and its present state."""
        return [*self._opening(), *self.present()]

    def as_message(self, parts: list[Part]) -> Message:
        """A user message, with pictures treated as in any other."""
        arranged = _joined(parts, parts) if self.options.images == "joined" else parts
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
                messages.append(message("assistant", [example.dialogue.write_plan(moves)]))
            else:
                messages += chat._demonstrate(moves)
        return messages

    def _demonstrate(self, moves: list[ToolCall]) -> Iterator[Message]:
        """Play an example's `moves`, and yield some of its turns, from the first reply on."""
        shown = np.linspace(0, len(moves) - 1, SHOWN_TURNS).round()
        for turn, move in enumerate(moves):
            if turn in shown:
                if turn - 1 in shown:
                    yield self.latest()
                elif turn > 0:
                    yield preceded_by("(Some turns are left out.)", self.latest())
                yield message("assistant", [self.task_env.dialogue.write(move)])
            self.play(move)

    def _opening(self) -> list[Part]:
        env = self.task_env
        return [
            _filled(self.options.instruction, instruction=env.instruction(), tools=describe_tools(env.tools)),
            env.dialogue.scoring if self.options.explain_score else "",
            *env.briefing(),
            *self._start,
        ]

    def snapshot(self) -> ChatSnapshot:
        """Save the episode and its conversation, for `restore`."""
        turns = tuple(turn._replace(built=()) if turn.built else turn for turn in self._turns)
        return ChatSnapshot(self.task_env.snapshot(), turns, self._start, self._examples)

    def restore(self, snapshot: ChatSnapshot) -> None:
        """Go back to a `snapshot` of the episode and its conversation."""
        self.task_env.restore(snapshot.env)
        self._turns, self._start, self._examples = snapshot.turns, snapshot.start, snapshot.examples

    def _written(self, action: Any) -> str:
        call = action if isinstance(action, ToolCall) else self.task_env.to_call(action)
        return "(no reply)" if call.error else self.task_env.dialogue.write(call)

    def _answered(self, said: str) -> tuple[Exchange, ...]:
        return *self._turns[:-1], self._turns[-1]._replace(said=said)

    def _with_messages(self, turn: Exchange) -> Exchange:
        shown = message("user", map(self._as_shown, turn.shown))
        return turn._replace(built=(shown, message("assistant", [turn.said])))

    def _new_turn(self, feedback: str, number: int) -> Exchange:
        score = f"Score so far: {self.task_env.metrics['score']:.4f}" if self.options.show_score else ""
        return Exchange([feedback, *self.present(), score, self._turn_prompt()], number=number)

    def _turn_prompt(self) -> str:
        env = self.task_env
        if not env.running:
            return "The episode is over."
        return _filled(self.options.turn_prompt, turn=env.steps + 1, budget=env.budget)

    def _as_shown(self, part: Part) -> Part:
        if isinstance(part, str):
            return part
        picture = np.full_like(part, 255) if self.options.blind else part
        return picture if self.options.upscale == 1 else enlarge(picture, self.options.upscale)


@functools.lru_cache(256)
def _filled(prompt: str, **values: object) -> str:
    return Template(prompt).safe_substitute(values)


def _joined(parts: list[Part], with_pictures: list[Part]) -> list[Part]:
    """The text of `parts`, then the pictures of `with_pictures` as one."""
    pictures = [part for part in with_pictures if isinstance(part, np.ndarray)]
    texts: list[Part] = [part if isinstance(part, str) else "(see the picture)" for part in parts]
    note = "The picture shows them in that order, from left to right." if len(pictures) > 1 else ""
    return [*texts, note, side_by_side(pictures)] if pictures else texts
