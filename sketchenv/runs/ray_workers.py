"""Jobs as Ray tasks. The context becomes an actor on this machine, beside the folder."""

import contextlib
import logging
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sketchenv.runs.context import RunContext

RETRIES = 5  # of a task whose worker died


class RemoteContext:
    """Stands for a `RunContext` that lives in a Ray `actor`: each method call goes there."""

    def __init__(self, actor: Any, path: Path) -> None:
        self.actor, self.path = actor, path

    def __getattr__(self, name: str) -> Any:
        if not hasattr(RunContext, name) or name.startswith("_"):
            raise AttributeError(name)
        return lambda *arguments: _get(getattr(self.actor, name).remote(*arguments))


@contextlib.contextmanager
def ray_workers(address: str, context: RunContext, workers: int | None) -> Iterator[tuple[Any, Any, int]]:
    """Join the cluster at `address`.

    Yields a function that submits a job, the jobs' context, and how many may run at once.
    """
    with contextlib.ExitStack() as cleanup:
        if not ray.is_initialized():
            ray.init(address, log_to_driver=False, logging_level=logging.WARNING)
            cleanup.callback(ray.shutdown)
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor = ray.remote(RunContext).options(num_cpus=0, max_concurrency=16, scheduling_strategy=here)
        path = context.path.absolute()
        remote_context = RemoteContext(actor.remote(path, context.allowance), path)
        cores = max(int(ray.cluster_resources().get("CPU", 1)), 1)
        width = workers or cores
        cores_for_each = min(1, int(100 * cores / width) / 100)  # rounded down, so that all of them fit
        task = ray.remote(_run).options(num_cpus=cores_for_each, max_retries=RETRIES)
        waiters = cleanup.enter_context(ThreadPoolExecutor(width))

        def submit(job: Callable[[RunContext], None]) -> Future[None]:
            # As plain bytes, because Ray would hand a job its arrays read-only.
            return waiters.submit(_get, task.remote(ray.cloudpickle.dumps(job), remote_context))

        yield submit, remote_context, width


def _run(job: bytes, context: Any) -> None:
    pickle.loads(job)(context)


def _get(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from None
    except ray.exceptions.RayError as error:
        raise ConnectionError(f"the cluster failed; the same command continues the run. {error}") from error
