"""Runs jobs on local threads or on a Ray cluster.

A job is a function of a `Desk` and its own arguments. It reaches the run's folder and allowance through the desk
alone, so a worker needs no shared disk, and a job that starts again continues from what it had written.
"""

import contextlib
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from sketchenv.evaluation.desk import Desk, Stopped
from sketchenv.util.cores import available_cores
from sketchenv.util.extras import require

log = logging.getLogger("sketchenv")
Job = Callable[[Desk], None]


def check_ray_address(address: str | None) -> None:
    """A cluster is only ever joined. Starting one here would probe the cloud providers' metadata addresses."""
    meant = os.environ.get("RAY_ADDRESS", "") if address == "auto" else address or ""
    if meant.strip() == "local" or "://" in meant:
        source = "RAY_ADDRESS, which --ray auto follows," if address == "auto" else "--ray"
        raise ValueError(f"{source} must be a running cluster's HOST:PORT: sketchenv runs on one of its machines")


def run_jobs(
    jobs: Iterable[Job], desk: Desk, workers: int | None, ray: str | None, on_progress: Callable[[int], None]
) -> bool:
    """Run `workers` jobs at a time, by default one a core. Returns whether the allowance of calls ran out."""
    if ray:
        check_ray_address(ray)
        require("ray", "ray")
        from sketchenv.evaluation.ray_workers import ray_workers
    with ray_workers(ray, desk, workers) if ray else _threads(desk, workers) as (submit, desk, width):
        waiting, running = iter(jobs), set[Future[None]]()
        try:
            while running := running | {submit(job) for job in itertools.islice(waiting, width - len(running))}:
                done, running = wait(running, 0.2, FIRST_COMPLETED)
                on_progress(desk.collect_progress())
                for future in done:
                    with contextlib.suppress(Stopped):
                        future.result()
        except KeyboardInterrupt:
            log.warning("Saving the work in flight. Press Ctrl-C again to abandon it.")
            raise
        finally:
            desk.stop()
            wait(running)
        return desk.has_run_out()


@contextlib.contextmanager
def _threads(desk: Desk, workers: int | None) -> Iterator[tuple[Callable[[Job], Any], Desk, int]]:
    """The kernels, the image codecs and the network all release the GIL."""

    def run(job: Job) -> None:
        try:
            job(desk)
        except Stopped:
            raise
        except BaseException:
            desk.stop()  # at once, so that the other jobs spend nothing more
            raise

    width = workers or available_cores()
    with ThreadPoolExecutor(width) as pool:
        yield lambda job: pool.submit(run, job), desk, width
