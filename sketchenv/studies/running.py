"""Trains and tests a grid's runs, each in a process of its own, here or on a Ray cluster."""

import dataclasses
import functools
import importlib
import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

from sketchenv.runs.allowance import Stopped
from sketchenv.runs.context import RunContext
from sketchenv.runs.workers import run_jobs
from sketchenv.studies.grid import Cell
from sketchenv.studies.planning import PlannedRun, plan_runs
from sketchenv.training import checkpoint, scores
from sketchenv.training.loop import train
from sketchenv.util.progress import Progress, no_progress
from sketchenv.util.threads import available_cores


@dataclasses.dataclass(frozen=True)
class Worker:
    """How each run is trained. `modules` register a user's envs."""

    device: str = "cpu"
    threads: int = 1
    modules: Sequence[str] = ()

    def train(self, run: PlannedRun, advance: Callable[[int], None], **hooks: Any) -> None:
        """Train and test one `run`. `advance` gets the percents of its budget that were just spent."""
        cell = run.cell
        for module in self.modules:
            importlib.import_module(module)
        train(
            **vars(cell.request),
            out=run.folder,
            steps=cell.steps,
            minutes=cell.minutes,
            device=self.device,
            threads=self.threads,
            on_progress=lambda percent, _: advance(percent),
            **hooks,
        )
        scores.scores_of(run.folder, run.functions, run.peers)

    def train_on_cluster(self, run: PlannedRun, init: bytes | None, context: RunContext) -> None:
        """As `train`, for a worker that shares no disk with the study: it trains in a folder of its own, and sends each
        file back.
        """
        cell = run.cell

        def send(*names: str) -> None:
            for name in names:
                context.replace(f"{cell.folder}/{name}", (folder / name).read_bytes())

        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary, "run")
            folder.mkdir()
            for name in (checkpoint.NAME, scores.NAME):
                if data := context.read_whole(f"{cell.folder}/{name}"):
                    (folder / name).write_bytes(data)
            if init:
                source = Path(temporary, "init.pt")
                source.write_bytes(init)
                cell = dataclasses.replace(cell, request=dataclasses.replace(cell.request, init=source))
            here = run._replace(cell=cell, folder=folder, peers=())
            self.train(here, context.advance, on_save=lambda: send(checkpoint.NAME, "curve.json"))
            send("curve.png", scores.NAME)


def run_cells(
    cells: Sequence[Cell],
    out: Path,
    worker: Worker = Worker(),
    workers: int | None = None,
    ray: str | None = None,
    on_progress: Progress = no_progress,
) -> list[Path]:
    """Train whatever is left of each run, `workers` at a time. Returns their folders."""
    runs = plan_runs(cells, out)

    def advance(percent: int) -> None:
        on_progress(percent, 100 * len(cells))

    context = RunContext(out)
    width = min(len(cells), workers or max(1, available_cores() // worker.threads))
    with context.lock():
        if ray:
            jobs = (functools.partial(worker.train_on_cluster, run, _init_bytes(run.cell)) for run in runs)
            run_jobs(jobs, context, workers, ray, advance)
        elif width == 1:
            for run in runs:
                worker.train(run, advance)
        else:
            _run_in_processes(runs, worker, width, advance)
    return [run.folder for run in runs]


def _init_bytes(cell: Cell) -> bytes | None:
    return checkpoint.file_of(Path(cell.request.init)).read_bytes() if cell.request.init else None


def _run_in_processes(runs: Sequence[PlannedRun], worker: Worker, width: int, advance: Callable[[int], None]) -> None:
    """Not threads, which would share torch's random numbers."""
    fresh = multiprocessing.get_context("spawn")
    percents, is_stopping, shown = fresh.Value("q", 0), fresh.Event(), 0
    with ProcessPoolExecutor(width, fresh, _set_up_process, (percents, is_stopping)) as pool:
        running = {pool.submit(_train_in_process, worker, run) for run in runs}
        try:
            while running:
                done, running = wait(running, 0.2, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                now = percents.value
                advance(now - shown)
                shown = now
        except BrokenProcessPool as error:
            raise ChildProcessError(
                "a run's process died, perhaps for want of memory. The same command goes on"
            ) from error
        finally:
            is_stopping.set()
            pool.shutdown(cancel_futures=True)


_shared: dict[str, Any] = {}  # with the study's process, in one of its workers


def _set_up_process(percents: Any, is_stopping: Any) -> None:
    def end_with_parent() -> None:
        """Or after a kill, this process would go on holding its run's lock."""
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    _shared.update(percents=percents, is_stopping=is_stopping)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study's process decides
    threading.Thread(target=end_with_parent, daemon=True).start()


def _train_in_process(worker: Worker, run: PlannedRun) -> None:
    def advance(percent: int) -> None:
        with _shared["percents"].get_lock():
            _shared["percents"].value += percent
        if _shared["is_stopping"].is_set():
            raise Stopped

    if not _shared["is_stopping"].is_set():
        worker.train(run, advance)
