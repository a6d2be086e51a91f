"""Plays a run's episodes concurrently, continuing whatever its folder already holds."""

import contextlib
import copy
import functools
import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sketchenv.agents.names import METHODS, is_model, make_agent
from sketchenv.core import SketchEnv
from sketchenv.core.env import check_choice
from sketchenv.core.episode import EpisodeError
from sketchenv.evaluation.calls import Journal, read_calls
from sketchenv.evaluation.desk import Desk, Stopped
from sketchenv.evaluation.folder import RunError, log_name
from sketchenv.evaluation.results import write_results
from sketchenv.evaluation.session import Session
from sketchenv.evaluation.settings import RunSettings, choose_tasks, episode_seed, make_env
from sketchenv.evaluation.workers import Job, run_jobs
from sketchenv.models import ProviderError, ProviderRefusal, connect
from sketchenv.wrappers import ChatWrapper

MODEL_CONCURRENCY = 16
log = logging.getLogger("sketchenv")


def evaluate(
    target: str,
    agent: str,
    out: Path | str,
    *,
    limit: int | None = None,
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
    """Run or resume `agent` on a suite or an env, and return the summary, as `sketchenv eval` does.

    `options` go to `gym.make`, `chat` to `ChatWrapper`, and `model` to `sketchenv.models.connect`.
    """
    if not is_model(agent) and (model or max_calls is not None):
        raise ValueError(f"{', '.join(model or ['max_calls'])}: only a language model takes this")
    check_choice("method", method, tuple(METHODS) if is_model(agent) else ("interleaved",))
    chat = {**(chat or {}), "sketches": "none"} if method == "executor" else chat
    client = connect(agent, **(model or {})) if is_model(agent) else None
    settings = RunSettings(
        agent=agent,
        agent_options=agent_options or {},
        tasks=choose_tasks(target, options or {}, limit),
        options=options or {},
        chat=chat or {},
        model={name: getattr(client, name) for name in ("server", "max_tokens", "temperature", "extra") if client},
        method=method,
        seed=seed,
    )
    settings = RunSettings.model_validate_json(settings.model_dump_json())  # as it will read back
    desk = Desk(out)
    envs = {env_id: make_env(env_id, settings.options) for env_id in settings.tasks}
    total_steps = sum(envs[env_id].budget for env_id, _ in settings.episodes())
    _try_agent(settings, envs, Journal(client, desk, "none"))
    with desk.claim(settings):
        waiting, calls, steps = _survey(desk, settings, envs)
        desk.calls_left = None if max_calls is None else max_calls - calls
        on_progress(steps, total_steps)
        workers = concurrency or (MODEL_CONCURRENCY if client and not ray else None)
        try:
            jobs = _jobs(desk, settings, envs, client, waiting)
            ran_out = run_jobs(jobs, desk, workers, ray, lambda amount: on_progress(amount, total_steps))
        finally:
            summary = write_results(desk)
    if ran_out:
        log.warning("The run has made the %d calls that --max-calls allows. Raise it to go on.", max_calls)
    return summary


def _try_agent(settings: RunSettings, envs: dict[str, SketchEnv], journal: Journal) -> None:
    """Find a wrong name or option before the folder is touched, and note what the agent declares."""
    for env_id, env in envs.items():
        agent = make_agent(settings.agent, settings.agent_options, journal, settings.method)
        ChatWrapper(env, **settings.chat)
        only_answers = not getattr(agent, "chat", False) or settings.method in ("cot", "vot")
        if not (only_answers and any(tool.runs_code for tool in env.tools)):  # those need no sandbox
            env.check_ready()
        if settings.agent.partition(":")[0] in (settings.agent, "policy"):  # a user's own reset may be costly
            env.reset(options={"task": settings.tasks[env_id][0]})
            agent.reset(env, 0)
        settings.fingerprint = getattr(agent, "fingerprint", "")
        settings.privileged = getattr(agent, "privileged", False)


def _survey(desk: Desk, settings: RunSettings, envs: dict[str, SketchEnv]) -> tuple[list[tuple[str, int]], int, int]:
    """Check the records against their tasks. Returns the episodes left to play, and the calls and steps so far."""
    waiting, calls, steps = [], 0, 0
    for env_id, task in settings.episodes():
        calls += len(read_calls(desk, log_name("calls", env_id, task)))
        if episode := desk.episode(env_id, task):
            envs[env_id].reset(options={"task": task})
            Session(desk, settings, envs[env_id], env_id, task)
            steps += envs[env_id].budget if episode.finished else len(episode.steps)
        if not (episode and episode.finished):
            waiting.append((env_id, task))
    return waiting, calls, steps


def _jobs(
    desk: Desk, settings: RunSettings, envs: dict[str, SketchEnv], model: Any, waiting: list[tuple[str, int]]
) -> Iterator[Job]:
    """Tasks are read here and travel with the job, one at a time."""
    for env_id, task in waiting:
        with _counted_as_failed(desk, env_id, task):
            envs[env_id].reset(options={"task": task})
            yield functools.partial(_play, settings, copy.deepcopy(envs[env_id]), env_id, task, model)


def _play(settings: RunSettings, env: SketchEnv, env_id: str, task: int, model: Any, desk: Desk) -> None:
    desk.advance()
    with env, _counted_as_failed(desk, env_id, task):
        session, journal = (
            Session(desk, settings, env, env_id, task),
            Journal(model, desk, log_name("calls", env_id, task)),
        )
        session.catch_up()
        agent = make_agent(settings.agent, settings.agent_options, journal, settings.method)
        chats = getattr(agent, "chat", False)
        agent.reset(session.chat if chats else env, episode_seed(settings.seed, env_id, task))
        while env.running:
            start = time.monotonic()
            answer = agent.act(session.chat.messages() if chats else env.observe())
            session.play(answer, time.monotonic() - start, getattr(agent, "notes", None))
            desk.advance(1 if env.running else env.budget - env.steps + 1)


@contextlib.contextmanager
def _counted_as_failed(desk: Desk, env_id: str, task: int) -> Iterator[None]:
    """Record an error as one episode's failure, unless it would end every episode."""
    desk.set_failure(env_id, task, "")
    try:
        yield
    except (Stopped, ProviderRefusal, RunError, EpisodeError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and str(error.filename).startswith(str(desk.path)):
            raise  # with nowhere to write, further calls would be paid for and lost
        reason = f"{type(error).__name__}: {error}"
        log.warning(
            "%s task %d failed. %s", env_id, task, reason, exc_info=not isinstance(error, ProviderError | ValueError)
        )
        desk.set_failure(env_id, task, reason)
