"""Checks a grid's runs before the first is trained, and counts what is left of them."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sketchenv.core.rewards import inert_options
from sketchenv.core.tasks import joined
from sketchenv.runs.workers import check_ray_address
from sketchenv.studies.grid import Cell
from sketchenv.studies.results import reward_weights, task_name
from sketchenv.training import checkpoint
from sketchenv.training.loop import DEFAULT_MINUTES, checked_settings
from sketchenv.training.provenance import checked_provenance
from sketchenv.training.reward_probe import probe_reward
from sketchenv.training.settings import TrainingRequest
from sketchenv.vector.devices import usable_device


class PlannedRun(NamedTuple):
    """A cell that has been checked, with what its test needs to know of the other cells."""

    cell: Cell
    folder: Path
    functions: dict[str, str]  # a fingerprint of each reward function that any run on its task names
    peers: Sequence[Path]  # the runs that may have its untrained network


def plan_runs(cells: Sequence[Cell], out: Path) -> list[PlannedRun]:
    """Check every cell, so that a mistake in the last does not show hours later. Writes nothing under `out`."""
    if (out / checkpoint.NAME).exists():
        raise ValueError(f"{out} holds a single run. Use another --out")
    functions: dict[str, dict[str, str]] = defaultdict(dict)
    peers: dict[str, list[Path]] = defaultdict(list)
    runs, checked = [], set()
    for cell in cells:
        request, folder = cell.request, out / cell.folder
        of_its_task = functions[task_name(request.env_id, request.options)]
        try:
            settings = checked_settings(request, folder)
            if folder.parent.exists() or folder.parent not in checked:  # new seeds differ from nothing, and are alike
                checked_provenance(request, settings, folder)
            checked.add(folder.parent)
            for name in reward_weights(settings["options"]):
                if ":" in name and name not in of_its_task:
                    of_its_task[name] = _fingerprint(name, request)
        except ValueError as error:
            raise ValueError(f"{cell.folder}: {error}") from error
        alike = peers[repr([request.env_id, request.algo, inert_options(request.options), request.hyper, request.seed])]
        alike.append(folder)
        runs.append(PlannedRun(cell, folder, of_its_task, alike))  # later cells add to both
    return runs


def _fingerprint(function: str, request: TrainingRequest) -> str:
    """It changes if the function does, and then the runs that it has valued are tested again."""
    probe = probe_reward(request.env_id, inert_options(request.options) | {"reward": function})
    return joined([json.dumps(probe and probe["means"])])


class RunCount(NamedTuple):
    """Some runs, and their budgets added up."""

    runs: int = 0
    finished: int = 0
    steps: int = 0
    minutes: float = 0
    steps_left: int = 0
    minutes_left: float = 0

    @classmethod
    def of(cls, run: PlannedRun) -> "RunCount":
        """One `run`, as far as its checkpoint has come."""
        steps, minutes = run.cell.steps, run.cell.minutes
        if minutes is None and not steps:
            minutes = DEFAULT_MINUTES
        stored = checkpoint.load(run.folder) if (run.folder / checkpoint.NAME).exists() else {}
        steps_left = max(0, steps - stored.get("steps", 0)) if steps else None
        minutes_left = None if minutes is None else max(0, minutes - stored.get("seconds", 0) / 60)
        if stored and 0 in (steps_left, minutes_left):
            return cls(1, 1, steps or 0, minutes or 0)
        return cls(1, 0, steps or 0, minutes or 0, steps_left or 0, minutes_left or 0)

    @property
    def left(self) -> int:
        """The runs that have not begun, or have some of their budget left."""
        return self.runs - self.finished

    def plus(self, other: "RunCount") -> "RunCount":
        """These runs and the `other`'s."""
        return RunCount._make(ours + theirs for ours, theirs in zip(self, other, strict=True))

    def budgets(self) -> tuple[str, str]:
        """The whole budget and what is left of it, in words."""
        return _in_words(self.steps, self.minutes), _in_words(self.steps_left, self.minutes_left)


def _in_words(steps: int, minutes: float) -> str:
    amounts = {"steps": steps, "minutes": math.ceil(round(10 * minutes, 6)) / 10}
    return ", ".join(f"{amount:,.12g} {unit}" for unit, amount in amounts.items() if amount) or "none"


def count_runs(cells: Sequence[Cell], out: Path, device: str, ray: str | None) -> dict[str, RunCount]:
    """Check the `cells` as training would, and count the runs of each folder of seeds."""
    check_ray_address(ray)
    if not ray:  # whose devices are on other machines
        usable_device(device)
    counts: dict[str, RunCount] = {}
    for run in plan_runs(cells, out):
        name = run.folder.parent.as_posix()
        counts[name] = counts.get(name, RunCount()).plus(RunCount.of(run))
    return counts
