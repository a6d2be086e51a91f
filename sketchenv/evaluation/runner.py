"""Plays a run's episodes concurrently, continuing whatever its folder already holds."""

import contextlib
import copy
import functools
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sketchenv.agents.base import Agent
from sketchenv.core import SketchEnv
from sketchenv.evaluation.agent_names import METHODS, is_model, make_agent
from sketchenv.evaluation.results import write_results
from sketchenv.models import ProviderError, ProviderRefusal, connect
from sketchenv.records.episode import Episode
from sketchenv.records.replaying import EpisodeError
from sketchenv.runs.calls import CallCache, read_bill
from sketchenv.runs.context import RunContext, Stopped
from sketchenv.runs.folder import RunFolder, log_name
from sketchenv.runs.resuming import RunError
from sketchenv.runs.settings import EpisodeKey, RunSettings
from sketchenv.runs.tasks import check_ready, choose_tasks, episode_seed, make_env
from sketchenv.runs.workers import Job, check_ray_address, run_jobs
from sketchenv.session import Session
from sketchenv.util.checks import check_choice
from sketchenv.wrappers import ChatWrapper

MODEL_CONCURRENCY = 16
ALIKE = 4  # first episodes that, failing in the same way, stop a run
log = logging.getLogger("sketchenv")


def evaluate(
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
    concurrency: int | None = None,
    max_calls: int | None = None,
    ray: str | None = None,
    on_progress: Callable[[int, int], None] = lambda steps, total: None,
) -> dict[str, Any]:
    """Run or resume `agent` on a suite, an env or a list of those, and return the summary, as `sketchenv eval` does.

    `options` go to `gym.make`, `chat` to `ChatWrapper`, and `model` to `sketchenv.models.connect`.
    """
    if not is_model(agent) and model:
        raise ValueError(f"{', '.join(model)}: only a language model takes this")
    check_choice("method", method, tuple(METHODS) if is_model(agent) else ("interleaved",))
    check_ray_address(ray)
    chat = _chat_for(method, chat or {})
    client = connect(agent, **(model or {})) if is_model(agent) else None
    chosen = choose_tasks(target, options or {}, limit)
    settings = RunSettings(
        agent=agent,
        agent_options=agent_options or {},
        tasks={env_id: each.tasks for env_id, each in chosen.items()},
        levels={env_id: each.levels for env_id, each in chosen.items()},
        suite_options={env_id: each.suite_options for env_id, each in chosen.items() if each.suite_options},
        repeats=repeats,
        options=options or {},
        chat=chat,
        model={name: getattr(client, name) for name in ("server", "max_tokens", "temperature", "extra") if client},
        method=method,
        seed=seed,
    )
    settings = RunSettings.model_validate_json(settings.model_dump_json())  # as it will read back
    context = RunContext(out)
    envs = {env_id: make_env(env_id, settings.options_of(env_id)) for env_id in settings.tasks}
    if max_calls is not None and not client and not any(env.judge.is_paid for env in envs.values()):
        raise ValueError("max_calls: this run calls no language model")
    total_steps = sum(envs[key.env_id].budget_of(key.task) for key in settings.episodes())
    _try_agent(settings, envs, CallCache(client, context, "none"))
    with context.claim(settings):
        waiting, calls, steps = _survey(context, settings, envs)
        context.calls_left = None if max_calls is None else max_calls - calls
        on_progress(steps, total_steps)
        workers = concurrency or (MODEL_CONCURRENCY if client and not ray else None)
        try:
            jobs = _jobs(context, settings, envs, client, waiting)
            ran_out = run_jobs(jobs, context, workers, ray, lambda amount: on_progress(amount, total_steps))
        finally:
            summary = write_results(context)
    if ran_out:
        log.warning("The run has made the %d calls that --max-calls allows. Raise it to go on.", max_calls)
    return summary


def _chat_for(method: str, chat: dict[str, Any]) -> dict[str, Any]:
    """The chat options with the method's own. One that the method would override or ignore is refused."""
    if method == "executor" and chat.get("sketches", "none") != "none":
        raise ValueError("--method executor shows no sketches: leave out the option sketches")
    if method in ("cot", "vot") and chat.get("native_tools"):
        raise ValueError(f"--method {method} reads its plan from text: leave out native_tools")
    return {**chat, "sketches": "none"} if method == "executor" else chat


def agent_for(settings: RunSettings, cache: CallCache) -> Agent:
    options = settings.agent_options
    if settings.method == "search" and settings.model.get("temperature") is not None:
        options = {"temperature": settings.model["temperature"], **options}  # for the proposals
    return make_agent(settings.agent, options, cache, settings.method)


def _try_agent(settings: RunSettings, envs: dict[str, SketchEnv], cache: CallCache) -> None:
    """Find a wrong name or option before the folder is touched, and note what the agent declares."""
    agent = agent_for(settings, cache)
    settings.fingerprint, settings.privileged = agent.fingerprint, agent.privileged
    for env in envs.values():
        ChatWrapper(env, **settings.chat)
        check_ready(env, agent.may_run_code)
        agent.check(env)


def _survey(
    context: RunContext, settings: RunSettings, envs: dict[str, SketchEnv]
) -> tuple[list[EpisodeKey], int, int]:
    """Check the records against their tasks. Returns the episodes left to play, and the calls and steps so far."""
    waiting, calls, steps = [], 0, 0
    for key in settings.episodes():
        calls += read_bill(context, log_name("calls", key)).requests
        if episode := context.episode(*key):
            reset_to_task(context, envs[key.env_id], key, episode)
            steps += envs[key.env_id].budget if episode.finished else len(episode.steps)
        if not (episode and episode.finished):
            waiting.append(key)
    return waiting, calls, steps


def reset_to_task(folder: RunFolder, env: SketchEnv, key: EpisodeKey, stored: Episode | None) -> None:
    """Start a task, which must be the one that its record holds."""
    if stored is None:
        env.reset(options={"task": key.task})
    elif not stored.reset_to_task(env, key.task):
        raise RunError(
            f"task {key.task} of {key.env_id} has changed since {folder.path} recorded it. Use another --out"
        )


def _jobs(
    context: RunContext, settings: RunSettings, envs: dict[str, SketchEnv], model: Any, waiting: list[EpisodeKey]
) -> Iterator[Job]:
    """Tasks are read here and travel with the job, one at a time. Those that have failed before come last."""
    fresh = [key for key in waiting if not context.failure(*key)]
    for key in dict.fromkeys([*fresh, *waiting]):
        _stop_if_alike([context.failure(*first) for first in fresh[:ALIKE]])
        with _counted_as_failed(context, key):
            reset_to_task(context, envs[key.env_id], key, context.episode(*key))
            yield functools.partial(_play, settings, copy.deepcopy(envs[key.env_id]), key, model)


def _stop_if_alike(first_failures: list[str]) -> None:
    kinds = {re.sub(r"[\w-]*\d[\w-]*", "", failure) for failure in first_failures}  # less numbers and request ids
    if len(first_failures) == ALIKE and all(first_failures) and len(kinds) == 1:
        raise ProviderRefusal(
            f"the first {ALIKE} episodes all failed alike, so the run has stopped. The same command tries the others. "
            + first_failures[0]
        )


def _play(settings: RunSettings, env: SketchEnv, key: EpisodeKey, model: Any, context: RunContext) -> None:
    context.advance()
    with env, _counted_as_failed(context, key):
        cache = CallCache(model, context, log_name("calls", key))
        env.judge = env.judge.asking_through(cache.ask)
        agent, stored = agent_for(settings, cache), context.episode(*key)
        resumed_at = len(stored.steps) if stored else 0

        def on_step(episode: Episode) -> None:
            context.add_step(key, episode)
            if env.steps == resumed_at + 1:
                context.set_failure(key, "")  # not sooner: until now, that was why the episode stood here
            context.advance(1 if env.running else env.budget - env.steps + 1)

        session = Session(env, settings.agent, settings.chat if agent.chats else None, on_step)
        if stored:
            session.resume(stored)
        session.play_out(agent.moves(session, episode_seed(settings.seed, *key)), timed=True)


@contextlib.contextmanager
def _counted_as_failed(context: RunContext, key: EpisodeKey) -> Iterator[None]:
    """Record an error as one episode's failure, unless it would end every episode."""
    try:
        yield
    except (Stopped, ProviderRefusal, RunError, EpisodeError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and str(error.filename).startswith(str(context.path)):
            raise  # with nowhere to write, further calls would be paid for and lost
        reason = f"{type(error).__name__}: {error}"
        is_expected = isinstance(error, ProviderError | ValueError)
        log.warning("%s failed. %s", key, reason, exc_info=not is_expected)
        context.set_failure(key, reason)
