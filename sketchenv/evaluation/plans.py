"""A run before it begins: its settings and envs, checked. Planning needs no key, calls nobody and writes nothing."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sketchenv.agents.base import Agent
from sketchenv.agents.factory import METHODS, check_takes_connection, make_agent
from sketchenv.agents.image_model import chat_for_image_model
from sketchenv.core import SketchEnv
from sketchenv.models import decisive_options, is_image_model, is_model
from sketchenv.models.prices import read_rates
from sketchenv.models.tuning import chat_for_testing
from sketchenv.runs.calls import CallCache
from sketchenv.runs.context import RunContext
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.protocols import protocol_of, refuse_changes
from sketchenv.runs.settings import RunSettings
from sketchenv.runs.tasks import check_ready, make_env
from sketchenv.util.options import check_choice
from sketchenv.wrappers import ChatWrapper

LISTED = "listed"  # as a price, goes back to the table's


@dataclasses.dataclass
class RunPlan:
    """A run that has been checked and not begun."""

    out: Path
    settings: RunSettings
    envs: dict[str, SketchEnv]  # those that can be played
    agent: Agent  # one that can ask no model
    connection: dict[str, Any]  # for `connect`

    @property
    def has_paid_judge(self) -> bool:
        """Whether any of its envs is scored by a model."""
        return any(env.judge.is_paid for env in self.envs.values())

    @property
    def calls_models(self) -> bool:
        """Whether the agent or a judge is a language model."""
        return is_model(self.settings.agent) or self.has_paid_judge

    def total_steps(self) -> int:
        """The sum of its episodes' budgets."""
        return sum(self.envs[key.env_id].budget_of(key.task) for key in self.settings.playable_episodes())

    def check_ready(self) -> None:
        """Raise now if a judge or the sandbox would fail later."""
        for env in self.envs.values():
            check_ready(env, self.agent.may_run_code)


def plan_run(
    target: str,
    agent: str,
    out: Path | str,
    *,
    limit: int | None = None,
    repeats: int = 1,
    options: dict[str, Any] | None = None,
    agent_options: dict[str, Any] | None = None,
    chat: dict[str, Any] | None = None,
    model: dict[str, Any] | None = None,
    method: str = "interleaved",
    seed: int = 0,
    price: str | Sequence[float] | None = None,
    name: str = "",
) -> RunPlan:
    """Check a run's settings, without a key, a call or a write. `evaluate` and `forecast` pass theirs on to this.

    Args:
        target: An id, a suite, or several with commas between them.
        agent: As `--agent` takes it, such as "expert", "policy:PATH" or "openai:MODEL".
        out: The run's folder.
        limit: How many tasks of each env to play. By default it is the whole test split.
        repeats: How many episodes of each task.
        options: For `gym.make`.
        agent_options: For the agent's constructor.
        chat: For `ChatWrapper`, over those that a fine-tuned model keeps.
        model: For the model's client: those of `Connection`.
        method: How a model reasons: "interleaved", "cot", "vot", "executor" or "search".
        seed: For agents that draw random numbers.
        price: Dollars for a million tokens, in and out, in place of the listed price. The folder keeps it.
        name: The run's name in a report. The folder keeps it.

    Returns:
        The checked run.
    """
    check_takes_connection(agent, model or {})
    check_choice("method", method, tuple(METHODS))
    refuse_changes(target, {f"the method {method}": method != "interleaved", "an image model": is_image_model(agent)})
    if not is_model(agent) and method != "interleaved":
        raise ValueError(f"the method {method} needs a model that sketchenv calls itself, such as openai:MODEL")
    if is_image_model(agent):
        if method != "interleaved":
            raise ValueError(f"the method {method} needs a model that writes text, and {agent} only edits pictures")
        chat = chat_for_image_model(chat or {})
    folder = RunFolder(out)
    stored = folder.settings() if folder.is_run else None
    begun_with = stored.chat if stored and stored.agent == agent else None
    if protocol_of(target):
        begun_with = {}  # so that a tuned model brings no chat options of its own
    settings = RunSettings.of_target(
        target,
        options or {},
        limit,
        begun=folder.begun(),
        agent=agent,
        agent_options=agent_options or {},
        repeats=repeats,
        chat=chat_for_testing(agent, _chat_for(method, chat or {}), begun_with),
        model=decisive_options(agent, model or {}) if is_model(agent) else {},
        method=method,
        seed=seed,
        price=None if price is None or price == LISTED else read_rates(price),
        name=name,
    )
    if stored and stored.agent == agent:
        settings.name = name or stored.name
        settings.price = stored.price if price is None else settings.price
    envs = {env_id: make_env(env_id, settings.options_of(env_id)) for env_id in settings.playable_ids}
    player = agent_for(settings, CallCache(None, RunContext(out), "none"))
    settings.fingerprint, settings.privileged = player.fingerprint, player.privileged
    for env_id, env in envs.items():
        ChatWrapper(env, **settings.chat_of(env_id))
        player.check(env)
        if trained_on := player.trained_on(env, settings.tasks[env_id]):
            settings.trained_on[env_id] = trained_on
        if caveats := player.caveats(env):
            settings.caveats[env_id] = caveats
    folder.check(settings)
    return RunPlan(folder.path, settings, envs, player, model or {})


def _chat_for(method: str, chat: dict[str, Any]) -> dict[str, Any]:
    """The chat options with the method's own. One that the method would override or ignore is refused."""
    if method == "executor" and chat.get("sketches", "none") != "none":
        raise ValueError("--method executor shows no sketches: leave out the option sketches")
    if method in ("cot", "vot") and chat.get("sketches") == "uninked":
        raise ValueError(f"--method {method} never shows a model its strokes: leave out sketches=uninked")
    if method in ("cot", "vot") and chat.get("native_tools"):
        raise ValueError(f"--method {method} reads its plan from text: leave out native_tools")
    return {**chat, "sketches": "none"} if method == "executor" else chat


def agent_for(settings: RunSettings, cache: CallCache) -> Agent:
    """A new agent for one episode of a run. A model reaches its server through `cache`."""
    options = settings.agent_options
    if settings.method == "search" and settings.model.get("temperature") is not None:
        options = {"temperature": settings.model["temperature"], **options}  # for the proposals
    return make_agent(settings.agent, options, cache, settings.method)
