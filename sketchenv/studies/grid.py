"""Reads a study's file as a grid of training runs. docs/studies.md describes the file."""

import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from sketchenv.core.rewards import inert_options
from sketchenv.runs.folder import folder_name
from sketchenv.studies.files import MAX_RUNS, Name, OneOrMore, read_as
from sketchenv.training import checkpoint
from sketchenv.training.settings import IGNORES_REWARDS, TrainingRequest

SeedCount = Annotated[int, Field(ge=1, le=MAX_RUNS)]
SeedList = Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)]


@dataclasses.dataclass(frozen=True)
class Cell:
    """One run of a grid. `folder` is within the study's."""

    folder: str
    request: TrainingRequest
    steps: int | None = None
    minutes: float | None = None


class Variant(BaseModel):
    """What a variant may change."""

    model_config = ConfigDict(extra="forbid", strict=True)

    envs: Annotated[list[str], OneOrMore] = []
    algos: Annotated[list[Literal["ppo", "sac", "imitate", "vine", "analytic"]], OneOrMore] = []
    rewards: dict[Name, str | dict[str, float]] = {}
    steps: Annotated[int, Field(ge=1)] | None = None
    minutes: Annotated[float, Field(ge=0)] | None = None
    set: dict[str, Any] = {}
    hyper: dict[str, Any] = {}
    curriculum: bool = False
    init: str | None = None
    wrappers: Annotated[list[str | dict[str, Any]], OneOrMore] = []


class Study(Variant):
    """A file that describes a grid of training runs."""

    seeds: SeedCount | SeedList = 1
    variants: dict[Name, Variant] = {}


def read_study(file: Path) -> list[Cell]:
    """The runs that a study's `file` asks for. Raises ValueError."""
    study = read_as(Study, file, Variant)
    seeds = list(range(study.seeds)) if isinstance(study.seeds, int) else list(dict.fromkeys(study.seeds))
    cells: dict[str, Cell] = {}
    without_rewards: list[Cell] = []
    for name, variant in (study.variants or {"": Variant()}).items():
        for cell in _cells_of(_laid_over(study, variant), name, file):
            is_repeat = any(_is_same_run(cell, other) for other in without_rewards)
            if cell.request.algo in IGNORES_REWARDS:
                without_rewards.append(cell)
            if is_repeat:
                continue
            for seeded in for_each_seed(cell, seeds):
                if cells.setdefault(seeded.folder.casefold(), seeded) != seeded:
                    raise ValueError(f"{file}: two different runs would share the folder {cell.folder}: rename one")
                if len(cells) > MAX_RUNS:
                    raise ValueError(f"{file} has over {MAX_RUNS:,} runs")
    return list(cells.values())


def for_each_seed(cell: Cell, seeds: list[int]) -> list[Cell]:
    """A copy of a `cell` for each of the `seeds`.

    If the run to start from has several seeds too, each starts from its own.
    """
    cells = []
    for seed in seeds:
        init = cell.request.init
        if init and Path(init).is_dir() and not Path(init, checkpoint.NAME).exists():
            init = Path(init, f"seed-{seed}")
        request = dataclasses.replace(cell.request, seed=seed, init=init)
        cells.append(dataclasses.replace(cell, folder=Path(cell.folder, f"seed-{seed}").as_posix(), request=request))
    return cells


def _is_same_run(first: Cell, second: Cell) -> bool:
    return dataclasses.replace(first, folder=second.folder) == second


def _laid_over(study: Study, variant: Variant) -> Variant:
    changes = {name: getattr(variant, name) for name in variant.model_fields_set}
    if changes.keys() & {"steps", "minutes"}:  # a variant's budget replaces the whole of the study's
        changes = {"steps": None, "minutes": None} | changes
    return study.model_copy(update=changes | {"set": study.set | variant.set, "hyper": study.hyper | variant.hyper})


def _cells_of(variant: Variant, name: str, file: Path) -> Iterator[Cell]:
    if not (variant.envs and variant.algos) or (variant.steps is None and variant.minutes is None):
        which = f", for the variant {name}" if name else ""
        raise ValueError(f"{file} needs envs, algos, and steps or minutes{which}")
    if variant.rewards and "reward" in variant.set:
        raise ValueError(f"{file} has both a table of rewards and set.reward: leave one out")
    for env_id, algo in itertools.product(variant.envs, variant.algos):
        rewards = {} if algo in IGNORES_REWARDS else variant.rewards
        for reward_name, reward in rewards.items() or [("", None)]:
            options = variant.set | ({"reward": reward} if reward_name else {})
            if algo in IGNORES_REWARDS and not set(variant.algos) <= IGNORES_REWARDS.keys():
                options = inert_options(options)  # they are meant for the other algorithms
            request = TrainingRequest(
                env_id, algo, options, variant.hyper, 0, variant.curriculum, variant.init, tuple(variant.wrappers)
            )
            run_name = "-".join(filter(None, (algo, reward_name, name)))
            yield Cell(f"{folder_name(env_id)}/{run_name}", request, variant.steps, variant.minutes)
