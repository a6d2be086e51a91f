"""Runs jobs on local threads or on a Ray cluster.

A job is a function of a `RunContext` and its own arguments. It reaches the run's folder and allowance through that
context alone, so a worker needs no shared disk, and a job that starts again continues from what it had written.
"""

import contextlib
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from sketchenv.runs.allowance import Stopped
from sketchenv.runs.context import RunContext
from sketchenv.util.extras import require
from sketchenv.util.threads import available_cores

log = logging.getLogger("sketchenv")
Job = Callable[[RunContext], None]


def check_ray_address(address: str | None) -> None:
    """Raise unless `address` is that of a running cluster.

    To start one here would probe the cloud providers' metadata addresses.
    """
    meant = os.environ.get("RAY_ADDRESS", "") if address == "auto" else address or ""
    if meant.strip() == "local" or "://" in meant:
        source = "RAY_ADDRESS, which --ray auto follows," if address == "auto" else "--ray"
        raise ValueError(f"{source} must be a running cluster's HOST:PORT: sketchenv runs on one of its machines")


def run_jobs(
    jobs: Iterable[Job], context: RunContext, workers: int | None, ray: str | None, on_progress: Callable[[int], None]
) -> str:
    """Run `workers` jobs at a time, by default one a core. Returns what the allowance ran out of, if anything."""
    if ray:
        check_ray_address(ray)
        require("ray", "ray")
        from sketchenv.runs.ray_workers import ray_workers
    pool = ray_workers(ray, context, workers) if ray else _threads(context, workers)
    with pool as (submit, context, width):
        waiting = iter(jobs)
        running: set[Future[None]] = set()
        try:
            while True:
                for job in itertools.islice(waiting, width - len(running)):
                    running.add(submit(job))
                if not running:
                    break
                done, running = wait(running, 0.2, FIRST_COMPLETED)
                on_progress(context.collect_progress())
                for future in done:
                    with contextlib.suppress(Stopped):
                        future.result()
        except KeyboardInterrupt:
            log.warning("Saving the work in flight. Press Ctrl-C again to abandon it.")
            raise
        finally:
            context.stop()
            wait(running)
        return context.allowance_left().ran_out_of


@contextlib.contextmanager
def _threads(context: RunContext, workers: int | None) -> Iterator[tuple[Callable[[Job], Any], RunContext, int]]:
    """The kernels, the image codecs and the network all release the GIL."""

    def run(job: Job) -> None:
        try:
            job(context)
        except Stopped:
            raise
        except BaseException:
            context.stop()  # at once, so that the other jobs spend nothing more
            raise

    width = workers or available_cores()
    with ThreadPoolExecutor(width) as pool:
        yield lambda job: pool.submit(run, job), context, width
