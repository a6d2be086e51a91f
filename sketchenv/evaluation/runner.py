"""Plays a run's episodes concurrently, continuing whatever its folder already holds."""

import contextlib
import copy
import functools
import itertools
import logging
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sketchenv.agents.base import Agent, UserAgent
from sketchenv.core import SketchEnv
from sketchenv.evaluation.caps import Caps
from sketchenv.evaluation.plans import RunPlan, agent_for, plan_run
from sketchenv.evaluation.results import write_results
from sketchenv.models import ProviderError, ProviderRefusal, connect, is_model
from sketchenv.records.episode import Episode, Step
from sketchenv.records.replaying import EpisodeError
from sketchenv.runs.allowance import Stopped
from sketchenv.runs.calls import CallCache
from sketchenv.runs.context import RunContext
from sketchenv.runs.folder import RunFolder, log_name
from sketchenv.runs.prices import RunPrices
from sketchenv.runs.resuming import RunError
from sketchenv.runs.settings import EpisodeKey, RunSettings
from sketchenv.runs.tasks import episode_seed
from sketchenv.runs.workers import Job, check_ray_address, run_jobs
from sketchenv.session import Session
from sketchenv.util.progress import Progress, no_progress

MODEL_CONCURRENCY = 16
ALIKE = 4  # first episodes that, failing in the same way, stop a run
AT_THE_CAP = {
    "calls": "The calls that --max-calls allows have been made. Raise it to go on.",
    "dollars": "One more request might pass --max-cost. Raise it to go on.",
}
log = logging.getLogger("sketchenv")


def evaluate(
    target: str,
    agent: str,
    out: Path | str,
    *,
    concurrency: int | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
    ray: str | None = None,
    on_progress: Progress = no_progress,
    **settings: Any,
) -> dict[str, Any]:
    """Play an agent on the test tasks, or continue a run, as `sketchenv eval` does.

    Args:
        target: An id, a suite, or several with commas between them.
        agent: As `--agent` takes it, such as "expert", "policy:PATH", "openai:MODEL" or "module:Class".
        out: The run's folder.
        concurrency: Episodes at once. By default it is 16 for a model, and else one for each core.
        max_calls: Stops after this many billed requests, over all invocations.
        max_cost: Stops short of this many dollars, over all invocations.
        ray: The address of a running Ray cluster, in place of this machine's cores.
        on_progress: Gets the steps that were just played, and their total.
        **settings: Those of `plan_run`, such as `limit`, `options`, `chat` and `model`.

    Returns:
        The contents of `summary.json`. `summary["all"]["score"]` is the mean score.
    """
    check_ray_address(ray)
    plan = plan_run(target, agent, out, **settings)
    summary, ran_out_of = play_plan(plan, concurrency, Caps(max_calls, max_cost), ray, on_progress)
    if ran_out_of:
        log.warning(AT_THE_CAP[ran_out_of])
    return summary


def play_plan(
    plan: RunPlan, concurrency: int | None, caps: Caps, ray: str | None, on_progress: Progress
) -> tuple[dict[str, Any], str]:
    """Play what is left of a run. Returns its summary, and the key in `AT_THE_CAP` of any cap that stopped it."""
    context, settings, envs = RunContext(plan.out), plan.settings, plan.envs
    caps.check(plan)
    plan.check_ready()
    client = connect(settings.agent, **plan.connection) if is_model(settings.agent) else None
    RunPrices(settings).source()  # loads the table now, and not while the first answers wait
    with context.claim(settings):
        waiting, steps = _survey(context, settings, envs)
        context.allowance = caps.allowance_of(context)
        total_steps = plan.total_steps()
        on_progress(steps, total_steps)
        workers = concurrency or (MODEL_CONCURRENCY if client and not ray else None)
        try:
            jobs = _jobs(context, plan, client, waiting)
            ran_out_of = run_jobs(jobs, context, workers, ray, lambda amount: on_progress(amount, total_steps))
        finally:
            summary = write_results(context)
    return summary, ran_out_of


def _survey(context: RunContext, settings: RunSettings, envs: dict[str, SketchEnv]) -> tuple[list[EpisodeKey], int]:
    """Check the records against their tasks. Returns the episodes left to play, and the steps so far."""
    waiting, steps = [], 0
    for key in settings.playable_episodes():
        if episode := context.episode(*key):
            reset_to_task(context, envs[key.env_id], key, episode)
            steps += envs[key.env_id].budget if episode.finished else len(episode.steps)
        if not (episode and episode.finished):
            waiting.append(key)
    return waiting, steps


def reset_to_task(folder: RunFolder, env: SketchEnv, key: EpisodeKey, stored: Episode | None) -> None:
    """Start a task, which must be the one that its record holds."""
    if stored is None:
        env.reset(options={"task": key.task})
    elif not stored.reset_to_task(env, key.task):
        raise RunError(
            f"task {key.task} of {key.env_id} has changed since {folder.path} recorded it. Use another --out"
        )


def _jobs(context: RunContext, plan: RunPlan, model: Any, waiting: list[EpisodeKey]) -> Iterator[Job]:
    """Tasks are read here and travel with the job, one job at a time. Those that have failed before come last."""
    fresh = [key for key in waiting if not context.failure(*key)]
    for env_id, keys in itertools.groupby(dict.fromkeys([*fresh, *waiting]), lambda key: key.env_id):
        settings, env = plan.settings, plan.envs[env_id]
        while batch := list(itertools.islice(keys, plan.agent.batch_size(env))):
            _stop_if_alike([context.failure(*first) for first in fresh[:ALIKE]])
            begun = {}
            for key in batch:
                with _counted_as_failed(context, key):
                    reset_to_task(context, env, key, context.episode(*key))
                    begun[key] = copy.deepcopy(env)
            if len(begun) > 1:
                yield functools.partial(_play_together, settings, begun)
            else:
                yield from (functools.partial(_play, settings, each, key, model) for key, each in begun.items())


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
        agent, session = _begin(settings, env, key, model, context)
        session.play_out(agent.moves(session, episode_seed(settings.seed, *key)), timed=True)


def _play_together(settings: RunSettings, envs: dict[EpisodeKey, SketchEnv], context: RunContext) -> None:
    """As `_play`, for an agent that is quicker on a batch. Each step records its share of the batch's time."""
    context.advance()
    with contextlib.ExitStack() as stack:
        sessions = {}
        for key, env in envs.items():
            with _counted_as_failed(context, key):
                agent, sessions[key] = _begin(settings, stack.enter_context(env), key, None, context)
        while keys := [key for key in sessions if envs[key].running]:
            start, seeds, moves = time.monotonic(), [episode_seed(settings.seed, *key) for key in keys], {}
            with _counted_as_failed(context, *keys):
                moves = dict(zip(keys, agent.moves_together([envs[key] for key in keys], seeds), strict=True))
            seconds, played = (time.monotonic() - start) / len(keys), {}
            for key, move in moves.items():
                with _counted_as_failed(context, key):
                    sessions[key].play(move, seconds)
                    played[key] = sessions[key]
            sessions = played


def _begin(
    settings: RunSettings, env: SketchEnv, key: EpisodeKey, model: Any, context: RunContext
) -> tuple[Agent, Session]:
    """An episode's agent, and its session as far as it has been recorded, which stores each new turn."""
    cache = CallCache(model, context, log_name("calls", key), RunPrices(settings), bool(env.dialogue.read_picture))
    env.judge = env.judge.asking_through(cache.ask)
    agent, stored = agent_for(settings, cache), context.episode_to_resume(key)
    resumed_at = len(stored.steps) if stored else 0

    def on_step(episode: Episode) -> None:
        steps = episode.latest_steps
        context.add_turn(key, episode, not all(_can_be_made_again(step, agent) for step in steps))
        if env.steps == resumed_at + len(steps):
            context.set_failure(key, "")  # not sooner: until now, that was why the episode stood here
        context.advance(len(steps) if env.running else env.budget - env.steps + len(steps))

    session = Session(env, settings.agent, settings.chat_of(key.env_id) if agent.chats else None, on_step)
    if stored:
        session.resume(stored)
    return agent, session


def _can_be_made_again(step: Step, agent: Agent) -> bool:
    """Whether a resumed episode would repeat a step at no cost, by its seed or from answers that are on disk.

    Such a step need not wait for the disk. A user's agent may have paid for its move, code may not run the same way
    twice, and the last step takes all before it to the disk.
    """
    return not (isinstance(agent, UserAgent) or step.evidence or step.search or step.terminated)


@contextlib.contextmanager
def _counted_as_failed(context: RunContext, *keys: EpisodeKey) -> Iterator[None]:
    """Record an error as the failure of the episodes with these `keys`, unless it would end every episode."""
    try:
        yield
    except (Stopped, ProviderRefusal, RunError, EpisodeError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and str(error.filename).startswith(str(context.path)):
            raise  # with nowhere to write, further calls would be paid for and lost
        reason = f"{type(error).__name__}: {error}"
        is_expected = isinstance(error, ProviderError | ValueError)
        log.warning("%s failed. %s", ", ".join(map(str, keys)), reason, exc_info=not is_expected)
        for key in keys:
            context.set_failure(key, reason)
