"""Any env for TRL's GRPO trainer, whose environments are classes with a method for each tool."""

import inspect
import logging
from collections.abc import Callable
from typing import Any, Literal

from sketchenv.chat.messages import Message, text_of
from sketchenv.chat.replies import with_typed_arguments
from sketchenv.runs.tasks import check_ready, make_env
from sketchenv.session import Session
from sketchenv.tools import Tool, ToolCall
from sketchenv.wrappers.chat import NATIVE_SYSTEM_PROMPT, ChatWrapper


class _Tally:
    """Counts the episodes that TRL ends early, of which it tells an env nothing."""

    def __init__(self) -> None:
        self._episodes, self._cut, self._next_warning = 0, 0, 1

    def add(self, is_cut: bool) -> None:
        self._episodes, self._cut = self._episodes + 1, self._cut + is_cut
        if self._cut == self._next_warning:
            self._next_warning *= 10
            logging.getLogger("sketchenv").warning(
                "Episodes that ended with turns left: %d of %d so far. Either the model made no call, or TRL cut them "
                "at GRPOConfig's max_completion_length, which must hold all turns and their results.",
                self._cut,
                self._episodes,
            )


def environment_factory(env_id: str, chat: dict[str, Any] | None = None, **options: Any) -> type:
    """An env as the class that TRL's `GRPOTrainer(environment_factory=...)` takes.

    Args:
        env_id: The env's id.
        chat: Options for `ChatWrapper`.
        **options: For `gym.make`, such as `level` and `reward`.

    Returns:
        A class with `reset`, `get_reward`, and a method for each tool. Each call of one is a turn.
    """
    options, shown = {"split": "train", **options}, {**(chat or {}), "native_tools": True, "history": 0}
    if shown.get("few_shot"):
        raise ValueError("the trainer keeps the conversation, which cannot take examples: leave out few_shot")
    with make_env(env_id, options) as first:
        check_ready(first)  # the trainer would swallow the error, and train on
        tools = ChatWrapper(first, **shown).turns.tools
    tally = _Tally()

    class Environment:
        def __init__(self) -> None:
            self._env = make_env(env_id, options)
            self._error: Exception | None = None

        def reset(self, task: int, **other_columns: Any) -> Any:
            """The rollouts that GRPO compares must share a task, so it comes from the dataset's row."""
            self._env.reset(options={"task": task})
            self._session, self._error = Session(self._env, chat=shown), None
            return _content(self._session.chat.conversation()[-1])

        def get_reward(self) -> float:
            """A rollout that was abandoned or cut is ended here, and paid like any other."""
            if self._error:
                raise self._error
            tally.add(is_cut=self._env.running)
            if self._env.running:
                self._session.play(ToolCall(stop=True))
            return sum(step.reward for step in self._session.episode.steps)

        def _play(self, call: ToolCall) -> Any:
            if not self._env.running:
                return "The episode is over."
            try:
                self._session.play(with_typed_arguments(call, tools))
            except Exception as error:  # never the model's mistake, and the trainer would show it to the model
                self._error = error
                raise
            return _content(self._session.chat.latest())

    return type("sketchenv", (Environment,), {tool.name: _method(tool) for tool in tools})


def task_prompts(count: int) -> list[dict[str, Any]]:
    """Rows for `datasets.Dataset.from_list`, for the first `count` tasks.

    The trainer appends each task's own opening to the last message.
    """
    prompt = [{"role": "system", "content": NATIVE_SYSTEM_PROMPT}, {"role": "user", "content": ""}]
    return [{"prompt": prompt, "task": task} for task in range(count)]


def _content(shown: Message) -> Any:
    """Plain text where there is no picture, which a text-only model's template needs."""
    return shown["content"] if any(block["type"] == "image" for block in shown["content"]) else text_of(shown)


def _method(tool: Tool) -> Callable[..., Any]:
    """It takes any arguments, so that a bad call costs a step. The signature and docstring give TRL the schema."""

    def method(self: Any, /, **arguments: Any) -> Any:
        return self._play(ToolCall(tool.name, arguments))

    types = {name: _python_type(schema) for name, schema in tool.schema()["properties"].items()}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [
        inspect.Parameter("self", kind),
        *(inspect.Parameter(name, kind, annotation=annotation) for name, annotation in types.items()),
    ]
    described = "".join(f"\n    {a.name}: {a.description}; {a.expected}" for a in tool.arguments)
    method.__name__, method.__annotations__ = tool.name, types
    method.__doc__ = tool.description + (f"\n\nArgs:{described}" if described else "")
    method.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return method


def _python_type(schema: dict[str, Any]) -> Any:
    if "enum" in schema:
        return Literal[tuple(schema["enum"])]
    if schema["type"] == "array":
        return list[_python_type(schema["items"])]  # type: ignore[misc]
    return {"integer": int, "number": float, "string": str, "boolean": bool}[schema["type"]]
