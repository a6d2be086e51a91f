"""The suites as Inspect tasks: `inspect eval sketchenv/easel --model ...`."""

import itertools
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
from inspect_ai.tool import ToolInfo, ToolParams

from sketchenv.canvas.images import png_base64, png_url
from sketchenv.chat.messages import Message, Reply, text_of
from sketchenv.evaluation.figures import figures
from sketchenv.models import ContextOverflow, Declined, Unanswerable
from sketchenv.models.reply_pictures import with_pictures
from sketchenv.runs.protocols import refuse_changes
from sketchenv.runs.suites import SUITE_NAMES, env_options
from sketchenv.runs.tasks import check_ready, choose_tasks, make_env
from sketchenv.session import Session
from sketchenv.tools import ToolCall
from sketchenv.util.secrets import without_credentials

Keywords = dict[str, Any] | None
ATTEMPTS = 3  # at a reply that a filter declines


def build_task(target: str, limit: int | None = None, options: Keywords = None, chat: Keywords = None) -> Task:
    """The Inspect task of a suite or an env.

    `limit` counts tasks per env, `options` go to `gym.make` and `chat` to `ChatWrapper`.
    """
    judge_url = (options or {}).get("judge_url")
    if without_credentials(judge_url) != judge_url:
        raise ValueError(
            "Inspect logs a task's options: give judge_url no password or query, and use judge_api_key_env"
        )
    refuse_changes(target, {"a chat option": chat})
    samples = []
    for env_id, chosen in choose_tasks(target, options or {}, limit).items():
        check_ready(make_env(env_id, env_options(options or {}, chosen.suite_options, chosen.unused_options)))
        for number, level in itertools.zip_longest(chosen.tasks, chosen.levels):
            metadata = {"env": env_id, "task": number, "level": level, "suite_options": chosen.suite_options}
            metadata |= {"unused_options": chosen.unused_options, "suite_chat": chosen.suite_chat}
            samples.append(Sample(f"{env_id}, task {number}", id=f"{env_id}/{number}", metadata=metadata))
    return Task(samples, solver=play(options or {}, chat or {}), scorer=final_score())


@solver
def play(options: dict[str, Any], chat: dict[str, Any]) -> Solver:
    """The solver that plays a sample's episode, in an env with these `options`, shown as `chat` says."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        own = env_options(options, state.metadata["suite_options"], state.metadata.get("unused_options", ()))
        with make_env(state.metadata["env"], own) as env:
            env.reset(options={"task": state.metadata["task"]})
            session = Session(env, str(state.model), chat | state.metadata.get("suite_chat", {}))
            try:
                while env.running:
                    await _take_turn(session, state)
            except Unanswerable as cause:
                session.interrupt(cause)
            finally:
                if env.running:  # one of Inspect's limits has ended the sample, which is scored as it stands
                    session.play(ToolCall(stop=True))
                state.store.set("figures", {**figures(session.episode), "ending": session.episode.ending})
        return state

    return solve


async def _take_turn(session: Session, state: TaskState) -> None:
    messages = [_convert(item) for item in session.chat.messages()]
    tools = [
        ToolInfo(name=tool.name, description=tool.description, parameters=ToolParams(**tool.schema()))
        for tool in session.chat.offered_tools
    ]
    for _ in range(ATTEMPTS):
        state.output = output = await get_model().generate(messages, tools)
        if output.stop_reason != "content_filter":
            break
    else:
        raise Declined(output.completion)
    if output.stop_reason == "model_length":
        raise ContextOverflow(output.completion)
    state.messages = [*messages, output.message]
    calls = [{"name": call.function, "arguments": call.arguments} for call in output.message.tool_calls or ()]
    sources = [block.image for block in output.message.content_list if isinstance(block, ContentImage)]
    reply = Reply(text=output.completion, calls=calls, truncated=output.stop_reason == "max_tokens")
    await anyio.to_thread.run_sync(session.play, with_pictures(reply, sources))


@scorer(metrics=[mean(), stderr(), grouped(mean(), "env", all=False)])
def final_score() -> Scorer:
    """The scorer that gives an episode's final score, with its other figures as metadata."""

    async def score(state: TaskState, target: Target) -> Score:
        found = state.store.get("figures")
        return Score(value=found["score"], metadata=found)

    return score


def _convert(item: Message) -> ChatMessage:
    if item["role"] == "system":
        return ChatMessageSystem(content=text_of(item))
    if item["role"] == "assistant":
        return ChatMessageAssistant(content=text_of(item))
    content: list[Any] = [
        ContentText(text=block["text"])
        if block["type"] == "text"
        else ContentImage(image=png_url(png_base64(block["image"], fast=True)))
        for block in item["content"]
    ]
    return ChatMessageUser(content=content)


def _register(name: str, default: str | None) -> Callable[..., Task]:
    @task(name=name)
    def suite(
        id: str | None = default, limit: int | None = None, options: Keywords = None, chat: Keywords = None
    ) -> Task:
        return build_task(id or "", limit, options, chat)

    return suite


TASKS = {name: _register(name.replace("-", "_"), name) for name in SUITE_NAMES} | {"env": _register("env", None)}
