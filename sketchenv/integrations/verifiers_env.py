"""Any env for verifiers: a taskset, the env that plays its tasks, and a harness that only relays messages."""

import asyncio
from collections.abc import Iterator
from typing import Any

import openai
import verifiers.v1 as vf
from verifiers.v1.dialects.chat import message_to_wire
from verifiers.v1.runtimes import ProgramResult, SubprocessConfig

from sketchenv.canvas.images import png_base64, png_url
from sketchenv.chat.messages import Message, text_of
from sketchenv.rollouts import Rollout, appending_chat, tasks_of_split
from sketchenv.runs.tasks import check_ready, make_env


class SketchTasksetConfig(vf.TasksetConfig):
    """Which env and which of its tasks to play."""

    env_id: str = "VisuoThink-Navigation-v0"
    split: str = "train"
    count: int = 10_000  # of random training tasks, or at most of the test split's
    seed: int = 0
    options: dict[str, Any] = {}  # noqa: RUF012  # for gym.make
    chat: dict[str, Any] = {}  # noqa: RUF012  # for ChatWrapper


class SketchTaskData(vf.TaskData):
    """A task's number."""

    task: int


class SketchTask(vf.Task[SketchTaskData, vf.State, vf.TaskConfig]):
    """One task. It has no prompt: the env opens the conversation, so that no list of tasks holds pictures."""


class SketchTaskset(vf.Taskset[SketchTask, SketchTasksetConfig]):
    """The tasks of one env and split."""

    def load(self) -> Iterator[SketchTask]:
        """Yield the tasks that the config names."""
        config = self.config
        appending_chat(config.chat)  # a wrong option fails here, and not in every episode
        with _make_env(config) as env:
            check_ready(env)
            tasks = tasks_of_split(env, config.count, config.seed)
        for task in tasks:
            yield SketchTask(SketchTaskData(name=f"{config.env_id} {config.split} {task}", task=task), config.task)


class SketchEnvConfig(vf.EnvConfig):
    """Where the player runs."""

    # The default runtime is a paid one in the cloud, and this agent runs no program in it.
    player: vf.AgentConfig = vf.AgentConfig(runtime=SubprocessConfig())


class SketchEnv(vf.Env[SketchEnvConfig]):
    """Plays a task as a conversation with verifiers' agent."""

    async def run(self, task: SketchTask, agents: Any) -> None:
        """Play one episode of `task`, and record its reward, score and share of refusals."""
        config = self.taskset.config
        with await asyncio.to_thread(_make_env, config) as env:
            rollout = await asyncio.to_thread(Rollout, env, task.data.task, config.chat)
            async with agents.player.interaction(task) as interaction:
                segment = await interaction.turn([_for_openai(item) for item in rollout.opening])
                while not segment.terminated:  # by one of verifiers' limits
                    is_cut_off = interaction.trace.calls[-1].finish_reason == "length"
                    turn = await asyncio.to_thread(rollout.answer, segment.last_reply, is_cut_off)
                    if turn is None:
                        break
                    segment = await interaction.turn([_for_openai(turn)])
            if not interaction.trace.ok:  # a failed request says nothing about the model, so it earns no score
                return
            result = await asyncio.to_thread(rollout.finish)
        interaction.trace.record_reward("reward", result.reward, 1.0)
        interaction.trace.record_metrics({"score": result.score, "invalid": result.invalid})


class RelayHarness(vf.Harness[vf.HarnessConfig]):
    """One request a turn, from this process. The built-in harnesses start a program for each, or give it a shell."""

    APPENDS_SYSTEM_PROMPT = SUPPORTS_RESUME = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self, ctx: Any, trace: Any, runtime: Any, endpoint: str, secret: str, mcp_urls: Any, data: Any
    ) -> ProgramResult:
        """Send the conversation in `data` to the model at `endpoint`, once."""
        messages: Any = [message_to_wire(item) for item in data.prompt]
        async with openai.AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None, max_retries=0) as client:
            try:
                await client.chat.completions.create(model=ctx.model, messages=messages)
            except openai.APIError as error:  # also how a limit ends the episode, which verifiers tells apart
                return ProgramResult(exit_code=1, stdout="", stderr=str(error))
        return ProgramResult(exit_code=0, stdout="", stderr="")


def _make_env(config: SketchTasksetConfig) -> Any:
    return make_env(config.env_id, {**config.options, "split": config.split})


def _for_openai(item: Message) -> dict[str, Any]:
    if item["role"] != "user":
        return {"role": item["role"], "content": text_of(item)}
    content = [
        {"type": "image_url", "image_url": {"url": png_url(png_base64(block["image"], fast=True))}}
        if block["type"] == "image"
        else {"type": "text", "text": block["text"].replace("<|", "< |")}  # feedback may quote a control token
        for block in item["content"]
    ]
    return {"role": "user", "content": content}
