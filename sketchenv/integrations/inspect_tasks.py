"""The suites as Inspect tasks: `inspect eval sketchenv/easel --model ...`."""

from collections.abc import Callable
from typing import Any

import anyio
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    ContentImage,
    ContentText,
    get_model,
)
from inspect_ai.scorer import Score, Scorer, Target, grouped, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver

from sketchenv.core import Episode
from sketchenv.core.messages import Message, Reply, text_of
from sketchenv.envs import SUITES
from sketchenv.evaluation.settings import choose_tasks, make_env
from sketchenv.evaluation.statistics import figures
from sketchenv.models.base import png_base64
from sketchenv.wrappers import ChatWrapper

Options = dict[str, Any] | None


def build_task(target: str, limit: int | None = None, options: Options = None, chat: Options = None) -> Task:
    """A suite or an env. `limit` counts tasks per env, `options` go to `gym.make` and `chat` to `ChatWrapper`."""
    samples = [
        Sample(f"{env_id}, task {number}", id=f"{env_id}/{number}", metadata={"env": env_id, "task": number})
        for env_id, numbers in choose_tasks(target, options or {}, limit).items()
        for number in numbers
    ]
    return Task(samples, solver=play(options or {}, chat or {}), scorer=final_score())


@solver
def play(options: dict[str, Any], chat: dict[str, Any]) -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        env = make_env(state.metadata["env"], options)
        with (conversation := ChatWrapper(env, **chat)):
            conversation.reset(options={"task": state.metadata["task"]})
            episode = Episode.begin(env, str(state.model))
            while env.running:
                messages = [_convert(item) for item in conversation.messages()]
                state.output = await get_model().generate(messages)
                state.messages = [*messages, state.output.message]
                truncated = state.output.stop_reason in ("max_tokens", "model_length")
                action, said = conversation.read(Reply(text=state.output.completion, truncated=truncated))
                reward, _, _, info = await anyio.to_thread.run_sync(conversation.play, action, said)
                episode.add(action, reward, not env.running, info).truncated = truncated
                state.store.set("figures", figures(episode))  # still there if one of Inspect's limits ends the sample
        return state

    return solve


@scorer(metrics=[mean(), stderr(), grouped(mean(), "env", all=False)])
def final_score() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        found = state.store.get("figures")
        return Score(value=found["score"], metadata=found)

    return score


def _convert(item: Message) -> ChatMessage:
    if item["role"] != "user":
        return (ChatMessageSystem if item["role"] == "system" else ChatMessageAssistant)(content=text_of(item))
    content: list[Any] = [
        ContentText(text=block["text"])
        if block["type"] == "text"
        else ContentImage(image=f"data:image/png;base64,{png_base64(block['image'])}")
        for block in item["content"]
    ]
    return ChatMessageUser(content=content)


def _register(name: str, default: str | None) -> Callable[..., Task]:
    @task(name=name)
    def suite(
        id: str | None = default, limit: int | None = None, options: Options = None, chat: Options = None
    ) -> Task:
        return build_task(id or "", limit, options, chat)

    return suite


TASKS = {name: _register(name.replace("-", "_"), name) for name in SUITES} | {"env": _register("env", None)}
