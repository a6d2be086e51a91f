"""Plays a run's episodes concurrently, continuing whatever its folder already holds."""

import logging
import queue
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sketchenv.agents.names import is_model, make_agent
from sketchenv.core import SketchEnv
from sketchenv.core.episode import EpisodeError
from sketchenv.core.vector import available_cores
from sketchenv.evaluation.calls import Allowance, Journal, Stopped, read_calls
from sketchenv.evaluation.folder import RunError, RunFolder
from sketchenv.evaluation.results import write_results
from sketchenv.evaluation.session import Session
from sketchenv.evaluation.settings import RunSettings, choose_tasks, episode_seed, make_env
from sketchenv.models import Model, ProviderError, ProviderRefusal, connect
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
    seed: int = 0,
    concurrency: int | None = None,
    max_calls: int | None = None,
    on_progress: Callable[[int, int], None] = lambda steps, total: None,
) -> dict[str, Any]:
    """Run or resume `agent` on a suite or an env, and return the summary, as `sketchenv eval` does.

    `options` go to `gym.make`, `chat` to `ChatWrapper`, and `model` to `sketchenv.models.connect`.
    """
    if not is_model(agent) and (model or max_calls is not None):
        raise ValueError(f"{', '.join(model or ['max_calls'])}: only openai: and anthropic: agents take this")
    client = connect(agent, **(model or {})) if is_model(agent) else None
    settings = RunSettings(
        agent=agent,
        agent_options=agent_options or {},
        tasks=choose_tasks(target, options or {}, limit),
        options=options or {},
        chat=chat or {},
        model={name: getattr(client, name) for name in ("server", "max_tokens", "temperature", "extra") if client},
        seed=seed,
    )
    settings = RunSettings.model_validate_json(settings.model_dump_json())  # as it will read back
    runner = Runner(RunFolder(out), settings, client, on_progress)
    runner.try_agent()
    with runner.folder.claim(settings):
        waiting = runner.survey(max_calls)
        try:
            runner.play_all(waiting, concurrency or (MODEL_CONCURRENCY if client else available_cores()))
        finally:
            summary = write_results(runner.folder)
    if runner.allowance.ran_out:
        log.warning("The run has made the %d calls that --max-calls allows. Raise it to go on.", max_calls)
    return summary


class Runner:
    def __init__(
        self, folder: RunFolder, settings: RunSettings, model: Model | None, on_progress: Callable[[int, int], None]
    ) -> None:
        self.folder, self.settings, self.model, self.on_progress = folder, settings, model, on_progress
        self.allowance = Allowance(None)
        self._total_steps = 0

    def try_agent(self) -> None:
        """Find a wrong name or option before the folder is touched."""
        for env_id, tasks in self.settings.tasks.items():
            agent = self._make_agent(env_id, tasks[0])
            with ChatWrapper(env := make_env(env_id, self.settings.options), **self.settings.chat) as chat:
                env.check_ready()
                if self.settings.agent.partition(":")[0] in (
                    self.settings.agent,
                    "policy",
                ):  # a user's own reset may be costly
                    chat.reset(options={"task": tasks[0]})
                    agent.reset(env, 0)
            self.settings.fingerprint = getattr(agent, "fingerprint", "")
            self.settings.privileged = getattr(agent, "privileged", False)
            self._total_steps += env.budget * len(tasks)

    def survey(self, max_calls: int | None) -> list[tuple[str, int]]:
        """Check the records against their tasks, count what they spent, and list the episodes left to play."""
        waiting, calls, steps = [], 0, 0
        for env_id, tasks in self.settings.tasks.items():
            with (env := make_env(env_id, self.settings.options)):
                for task in tasks:
                    calls += len(read_calls(self.folder, env_id, task))
                    episode = self.folder.episode(env_id, task)
                    if episode:
                        Session(self.folder, self.settings, env, env_id, task)
                        steps += env.budget if episode.finished else len(episode.steps)
                    if not (episode and episode.finished):
                        waiting.append((env_id, task))
        self.allowance = Allowance(None if max_calls is None else max_calls - calls)
        self.on_progress(steps, self._total_steps)
        return waiting

    def play_all(self, waiting: list[tuple[str, int]], concurrency: int) -> None:
        jobs: queue.SimpleQueue[tuple[str, int] | None] = queue.SimpleQueue()
        for job in [*waiting, *[None] * concurrency]:
            jobs.put(job)
        with ThreadPoolExecutor(concurrency) as pool:
            workers = [pool.submit(self._work, jobs) for _ in range(min(concurrency, len(waiting)))]
            try:
                for worker in workers:
                    worker.result()
            except KeyboardInterrupt:
                log.warning("Saving the calls in flight. Press Ctrl-C again to abandon them.")
                raise
            finally:
                self.allowance.stopping.set()

    def _work(self, jobs: "queue.SimpleQueue[tuple[str, int] | None]") -> None:
        env: SketchEnv | None = None
        made_for = ""
        try:
            for env_id, task in iter(jobs.get, None):
                self.allowance.check()
                if env is None or env_id != made_for:  # making one can mean listing a large folder
                    if env:
                        env.close()
                    env, made_for = make_env(env_id, self.settings.options), env_id
                self._attempt(env, env_id, task)
        except Stopped:
            pass
        except BaseException:
            self.allowance.stopping.set()
            raise
        finally:
            if env:
                env.close()

    def _attempt(self, env: SketchEnv, env_id: str, task: int) -> None:
        self.folder.set_failure(env_id, task, "")
        try:
            self._play(env, env_id, task)
        except (Stopped, ProviderRefusal, RunError, EpisodeError, ImportError):
            raise
        except Exception as error:
            if isinstance(error, OSError) and str(error.filename).startswith(str(self.folder.path)):
                raise  # with nowhere to write, further calls would be paid for and lost
            reason = f"{type(error).__name__}: {error}"
            unexpected = not isinstance(error, ProviderError)
            log.warning("%s task %d failed. %s", env_id, task, reason, exc_info=unexpected)
            self.folder.set_failure(env_id, task, reason)

    def _play(self, env: SketchEnv, env_id: str, task: int) -> None:
        session, agent = Session(self.folder, self.settings, env, env_id, task), self._make_agent(env_id, task)
        session.catch_up()
        chats = getattr(agent, "chat", False)
        agent.reset(session.chat if chats else env, episode_seed(self.settings.seed, env_id, task))
        while env.running:
            self.allowance.check()
            start = time.monotonic()
            answer = agent.act(session.chat.messages() if chats else env.observe())
            session.play(answer, time.monotonic() - start)
            self.on_progress(1 if env.running else env.budget - env.steps + 1, self._total_steps)

    def _make_agent(self, env_id: str, task: int) -> Any:
        journal = Journal(self.model, self.allowance, self.folder, env_id, task)
        return make_agent(self.settings.agent, self.settings.agent_options, journal)
