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
from sketchenv.training import checkpoint, scores
from sketchenv.training.loop import checked_settings, train
from sketchenv.training.provenance import checked_provenance
from sketchenv.util.progress import Progress, no_progress
from sketchenv.util.threads import available_cores


@dataclasses.dataclass(frozen=True)
class Worker:
    """How each run is trained. `modules` register a user's envs."""

    device: str = "cpu"
    threads: int = 1
    modules: Sequence[str] = ()

    def train(self, cell: Cell, folder: Path, advance: Callable[[int], None], **hooks: Any) -> None:
        """Train and test one `cell` in its `folder`. `advance` gets the percents of its budget that were just spent."""
        for module in self.modules:
            importlib.import_module(module)
        train(
            **vars(cell.request),
            out=folder,
            steps=cell.steps,
            minutes=cell.minutes,
            device=self.device,
            threads=self.threads,
            on_progress=lambda percent, _: advance(percent),
            **hooks,
        )
        scores.scores_of(folder)

    def train_on_cluster(self, cell: Cell, init: bytes | None, context: RunContext) -> None:
        """As `train`, for a worker that shares no disk with the study: it trains in a folder of its own, and sends each
        file back.
        """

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
            self.train(cell, folder, context.advance, on_save=lambda: send(checkpoint.NAME, "curve.json"))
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
    if (out / checkpoint.NAME).exists():
        raise ValueError(f"{out} holds a single run. Use another --out")
    for cell in cells:  # so that a mistake in the last does not show hours later
        try:
            settings = checked_settings(cell.request, out / cell.folder)
            if (out / cell.folder).parent.exists():  # or it has no earlier run to differ from
                checked_provenance(cell.request, settings, out / cell.folder)
        except ValueError as error:
            raise ValueError(f"{cell.folder}: {error}") from error

    def advance(percent: int) -> None:
        on_progress(percent, 100 * len(cells))

    context = RunContext(out)
    width = min(len(cells), workers or max(1, available_cores() // worker.threads))
    with context.lock():
        if ray:
            jobs = (functools.partial(worker.train_on_cluster, cell, _init_bytes(cell)) for cell in cells)
            run_jobs(jobs, context, workers, ray, advance)
        elif width == 1:
            for cell in cells:
                worker.train(cell, out / cell.folder, advance)
        else:
            _run_in_processes(cells, out, worker, width, advance)
    return [out / cell.folder for cell in cells]


def _init_bytes(cell: Cell) -> bytes | None:
    return checkpoint.file_of(Path(cell.request.init)).read_bytes() if cell.request.init else None


def _run_in_processes(
    cells: Sequence[Cell], out: Path, worker: Worker, width: int, advance: Callable[[int], None]
) -> None:
    """Not threads, which would share torch's random numbers."""
    fresh = multiprocessing.get_context("spawn")
    percents, is_stopping, shown = fresh.Value("q", 0), fresh.Event(), 0
    with ProcessPoolExecutor(width, fresh, _set_up_process, (percents, is_stopping)) as pool:
        running = {pool.submit(_train_in_process, worker, cell, out / cell.folder) for cell in cells}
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


def _train_in_process(worker: Worker, cell: Cell, folder: Path) -> None:
    def advance(percent: int) -> None:
        with _shared["percents"].get_lock():
            _shared["percents"].value += percent
        if _shared["is_stopping"].is_set():
            raise Stopped

    if not _shared["is_stopping"].is_set():
        worker.train(cell, folder, advance)
